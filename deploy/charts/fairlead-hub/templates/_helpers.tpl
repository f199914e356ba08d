{{/* Names do not depend on the release's, so a second release in one namespace conflicts instead of competing. */}}
{{- define "fairlead-hub.labels" -}}
app.kubernetes.io/name: fairlead-hub
app.kubernetes.io/part-of: fairlead
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "fairlead-hub.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "fairlead-hub.pod" -}}
serviceAccountName: fairlead-hub
# The variables for a Service named fairlead-something would be taken for flags.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  {{- with .Values.runAsUser }}
  runAsUser: {{ int . }}
  runAsGroup: {{ int . }}
  {{- end }}
  seccompProfile: {type: RuntimeDefault}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $.Values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "fairlead-hub.container" -}}
image: {{ include "fairlead-hub.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
readinessProbe: {httpGet: {path: /readyz, port: admin}, periodSeconds: 3, timeoutSeconds: 3}
livenessProbe: {httpGet: {path: /healthz, port: admin}, periodSeconds: 20, timeoutSeconds: 10}
{{- end }}

{{- define "fairlead-hub.advertise" -}}
{{ append .Values.advertise (printf "fairlead-hub.%s.svc:%d" .Release.Namespace (int .Values.service.port)) | join "," }}
{{- end }}

{{- define "fairlead-hub.agentImage" -}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion | splitList "@" | first }}
{{- if .Values.agentImage }}{{ .Values.agentImage }}
{{- else if hasSuffix "fairlead-hub" .Values.image.repository }}
{{- trimSuffix "hub" .Values.image.repository }}agent:{{ $tag }}
{{- end }}
{{- end }}
