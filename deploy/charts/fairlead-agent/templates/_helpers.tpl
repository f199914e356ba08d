{{/* Names do not depend on the release's, so a second release in one namespace conflicts instead of competing. */}}
{{- define "fairlead-agent.labels" -}}
app.kubernetes.io/name: fairlead-agent
app.kubernetes.io/part-of: fairlead
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "fairlead-agent.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "fairlead-agent.pod" -}}
serviceAccountName: fairlead-agent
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

{{- define "fairlead-agent.container" -}}
image: {{ include "fairlead-agent.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
readinessProbe: {httpGet: {path: /readyz, port: admin}, periodSeconds: 3, timeoutSeconds: 3}
livenessProbe: {httpGet: {path: /healthz, port: admin}, periodSeconds: 20, timeoutSeconds: 10}
{{- end }}

{{/* When this chart is a Bundle, neither a prune nor a removal may take away the agent that carries them out. */}}
{{- define "fairlead-agent.metadata" -}}
labels:
  {{- include "fairlead-agent.labels" . | nindent 2 }}
annotations:
  fairlead.dev/keep: "true"
{{- end }}
