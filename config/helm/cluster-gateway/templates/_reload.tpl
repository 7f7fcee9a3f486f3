{{/*
All of the values that a running gateway cannot reload, so that only their change replaces its pod.
A block of extraConfig counts unless every use of `c` in it names a setting that is reloaded.
Blocks share their names, so beside one that counts, those that never use `c` count too.
*/}}
{{- define "gateway.needsNewPod" -}}
{{- $ofBackends := list "cluster_options" "builtin_options" "concurrent_options" "cluster_config_class" "allowed_groups" "engines" "drained" "warm_pools" "spare_lifetime" -}}
{{- $ofGateway := list "backend_class" "backends" "authenticator_class" "authenticators" "allow_gateway_user" "token_max_lifetime" "session_lifetime" "public_metrics" "allow_joining" "max_workers_per_cluster" "max_running_jobs" "max_unfinished_jobs" "max_schedules" "max_secrets" -}}
{{- $reloaded := printf `\bc\.(Quotas|Costs|\w*Authenticator|\w*ClusterConfig|\w*Backend\.(%s)|DaskGateway\.(%s))\b` (join "|" $ofBackends) (join "|" $ofGateway) -}}
{{- $usesConfig := `\bc\s*[.\[,)]|\bget_config\b|\bload_subconfig\b` -}}
{{- $blocks := dict -}}
{{- $helpers := dict -}}
{{- range $name, $text := include "gateway.extraConfig" . | fromJson -}}
{{- if regexMatch $usesConfig (regexReplaceAll $reloaded $text "") -}}
{{- $_ := set $blocks $name $text -}}
{{- else if not (regexMatch $usesConfig $text) -}}
{{- $_ := set $helpers $name $text -}}
{{- end -}}
{{- end -}}
{{- if $blocks }}{{ $blocks = merge $blocks $helpers }}{{ end -}}
{{- $backend := deepCopy .Values.backend -}}
{{- range $ofBackends }}{{ $_ := unset $backend . }}{{ end -}}
{{- $gateway := pick .Values.gateway "prefix" "logLevel" "tlsSecret" -}}
{{- $secrets := list (include "gateway.password" .) (include "gateway.auth" . | fromJson).jupyterhub.apiToken -}}
{{- $namespace := (.Values.clusterConfig | default dict).namespace -}}
{{ toJson (list $blocks $backend $gateway $secrets $namespace (include "gateway.url" .) (.Files.Get "files/config.py")) }}
{{- end -}}
