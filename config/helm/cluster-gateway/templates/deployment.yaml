{{- $login := include "gateway.login" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "gateway.name" . }}
  labels: {{- include "gateway.labels" . | nindent 4 }}
  annotations:
    # The next upgrade reads this, and refuses values that have lost the login.
    cluster-gateway/login: {{ $login }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if .Values.database.existingSecret }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- else if gt (int .Values.replicas) 1 }}
    {{- fail "More than one replica needs PostgreSQL: set database.existingSecret." }}
    {{- else }}
    # One gateway uses an SQLite file at a time. Clusters keep running in between.
    type: Recreate
    {{- end }}
  selector:
    matchLabels: {{- include "gateway.selector" . | nindent 6 }}
  template:
    metadata:
      {{- $labels := merge (include "gateway.labels" . | fromYaml) (.Values.gateway.podLabels | default dict) }}
      {{- if eq $login "jupyterhub" }}
      {{- /* The network policy of JupyterHub's chart lets only such pods reach the hub. */}}
      {{- $_ := set $labels "hub.jupyter.org/network-access-hub" "true" }}
      {{- end }}
      labels: {{ toJson $labels }}
      annotations:
        checksum/config: {{ include "gateway.needsNewPod" . | sha256sum }}
        {{- with .Values.gateway.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ include "gateway.serviceAccount" . }}
      enableServiceLinks: false
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ . | quote }}
        {{- end }}
      {{- end }}
      nodeSelector: {{ toJson .Values.gateway.nodeSelector }}
      tolerations: {{ toJson .Values.gateway.tolerations }}
      {{- with .Values.gateway.affinity }}
      affinity: {{ toJson . }}
      {{- else }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "gateway.selector" . | nindent 20 }}
      {{- end }}
      {{- $context := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
      {{- if not (include "gateway.hasAssignedIds" .) }}
      {{- $context = merge $context (dict "runAsUser" 1000 "runAsGroup" 1000 "fsGroup" 1000) }}
      {{- end }}
      {{- range $name, $value := .Values.gateway.securityContext }}{{ $_ := set $context $name $value }}{{ end }}
      securityContext: {{ toJson $context }}
      containers:
        - name: gateway
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [gateway-server, -f, /etc/gateway/config.py]
          # A mistake in the config then shows in `kubectl describe pod`.
          terminationMessagePolicy: FallbackToLogsOnError
          env:
            - name: GATEWAY_PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ include "gateway.secret" . | quote }}, key: password}
            - name: DASK_GATEWAY_ENCRYPT_KEYS
              valueFrom:
                secretKeyRef: {name: {{ include "gateway.secret" . | quote }}, key: encryption-keys}
            {{- with .Values.database.existingSecret }}
            - name: GATEWAY_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: {{ . | quote }}, key: url}
            {{- end }}
            {{- if and (eq $login "jupyterhub") (not (contains `"name":"JUPYTERHUB_API_TOKEN"` (toJson .Values.gateway.env))) }}
            {{- $hub := (include "gateway.auth" . | fromJson).jupyterhub }}
            - name: JUPYTERHUB_API_TOKEN
              valueFrom:
                {{- if $hub.apiToken }}
                secretKeyRef: {name: {{ include "gateway.name" . }}-config, key: jupyterhub-api-token}
                {{- else }}
                secretKeyRef: {name: {{ $hub.apiTokenFromSecretName | quote }}, key: {{ $hub.apiTokenFromSecretKey | quote }}}
                {{- end }}
            {{- end }}
            {{- with .Values.gateway.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: gateway, containerPort: 8000}
          {{- $get := printf "port: gateway, scheme: %s, path: %s/api" (include "gateway.scheme" . | upper) (include "gateway.prefix" .) }}
          startupProbe:
            httpGet: { {{- $get }}/version}
            periodSeconds: 1
            failureThreshold: 300
          # Neither asks the health route. Without its database a gateway still carries its
          # clusters' traffic, and a restart would not bring the database back.
          readinessProbe:
            httpGet: { {{- $get }}/version}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { {{- $get }}/version}
            timeoutSeconds: 10
            failureThreshold: 6
          {{- if .Values.database.existingSecret }}
          # Time for the Service to stop sending it new connections.
          lifecycle:
            preStop:
              exec: {command: [python3, -c, "import time; time.sleep(3)"]}
          {{- end }}
          resources: {{ toJson .Values.gateway.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/gateway, readOnly: true}
            - {name: state, mountPath: /var/lib/gateway}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.gateway.tlsSecret }}
            - {name: tls, mountPath: /etc/gateway-tls, readOnly: true}
            {{- end }}
            {{- with .Values.gateway.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: config
          secret:
            secretName: {{ include "gateway.name" . }}-config
        - name: state
          {{- if .Values.database.existingSecret }}
          emptyDir: {}
          {{- else }}
          persistentVolumeClaim:
            claimName: {{ .Values.database.volume.existingClaim | default (include "gateway.name" .) }}
          {{- end }}
        - name: tmp
          emptyDir: {medium: Memory}
        {{- with .Values.gateway.tlsSecret }}
        - name: tls
          secret:
            secretName: {{ . | quote }}
        {{- end }}
        {{- with .Values.gateway.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
