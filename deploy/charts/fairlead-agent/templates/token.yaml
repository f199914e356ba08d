{{- if .Values.token }}
apiVersion: v1
kind: Secret
metadata:
  name: fairlead-agent-token
  namespace: {{ .Release.Namespace }}
  {{- include "fairlead-agent.metadata" . | nindent 2 }}
data:
  token: {{ b64enc .Values.token }}
{{- end }}
