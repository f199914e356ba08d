apiVersion: v1
kind: ConfigMap
metadata:
  name: fairlead-config
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "fairlead-hub.labels" . | nindent 4 }}
{{- with .Values.config }}
data:
  {{- range $key, $value := . }}
  {{ $key }}: {{ if kindIs "string" $value }}{{ toJson $value }}{{ else }}{{ int $value | quote }}{{ end }}
  {{- end }}
{{- end }}
