{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "gateway.serviceAccount" . }}
  labels: {{- include "gateway.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
{{- end }}
{{- $namespaces := include "gateway.clusterNamespaces" . | fromJsonArray }}
{{- $kind := ternary "ClusterRole" "Role" .Values.rbac.clusterWide }}
{{- if .Values.rbac.create }}
{{- range ternary (list "") $namespaces .Values.rbac.clusterWide }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ include "gateway.uniqueName" $ }}
  {{- with . }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "gateway.labels" $ | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete, get, list, patch, watch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # OpenShift lets only those who may delete a Secret give it an owner.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, delete, deletecollection, patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ include "gateway.uniqueName" $ }}
  {{- with . }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "gateway.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ include "gateway.uniqueName" $ }}
subjects:
  - kind: ServiceAccount
    name: {{ include "gateway.serviceAccount" $ }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
