{{- $gateway := dict "backend_class" "kubernetes" "state_directory" "/var/lib/gateway/state" "log_level" .Values.gateway.logLevel }}
{{- $_ := set $gateway "reload_on_change" (list "/etc/gateway" "/etc/gateway-tls") }}
{{- $proxy := dict "address" ":8000" "prefix" .Values.gateway.prefix }}
{{- if .Values.gateway.tlsSecret }}
{{- $proxy = merge $proxy (dict "tls_cert" "/etc/gateway-tls/tls.crt" "tls_key" "/etc/gateway-tls/tls.key") }}
{{- end }}
{{- $labels := dict "cluster-gateway/release" (include "gateway.uniqueName" .) }}
{{- $backend := merge (deepCopy .Values.backend) (dict "api_url" (include "gateway.url" .) "common_labels" $labels) }}
{{- $clusters := deepCopy (.Values.clusterConfig | default dict) }}
{{- if include "gateway.hasAssignedIds" . }}
{{- $context := $clusters.security_context | default dict }}
{{- range list "runAsUser" "runAsGroup" }}
{{- if not (or (hasKey $context .) (hasKey $context (snakecase .))) }}{{ $_ := set $context . nil }}{{ end }}
{{- end }}
{{- $_ := set $clusters "security_context" $context }}
{{- end }}
{{- $settings := include "gateway.loginSettings" . | fromJson }}
{{- $_ = set $settings "DaskGateway" (merge $gateway ($settings.DaskGateway | default dict)) }}
{{- $_ = set (set (set $settings "Proxy" $proxy) "KubeBackend" $backend) "KubeClusterConfig" $clusters }}
# A Secret, since environments and extra config often hold some.
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "gateway.name" . }}-config
  labels: {{- include "gateway.labels" . | nindent 4 }}
data:
  config.py: {{ .Files.Get "files/config.py" | b64enc }}
  settings.json: {{ toJson $settings | b64enc }}
  extra.json: {{ include "gateway.extraConfig" . | b64enc }}
  login: {{ include "gateway.login" . | b64enc }}
  {{- with (include "gateway.auth" . | fromJson).jupyterhub.apiToken }}
  jupyterhub-api-token: {{ b64enc . }}
  {{- end }}
