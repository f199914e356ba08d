{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: fairlead-agent
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "fairlead-agent.labels" . | nindent 4 }}
    {{- range $key, $value := .Values.monitoring.labels }}
    {{ $key | quote }}: {{ $value | quote }}
    {{- end }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: fairlead-agent}
  podMetricsEndpoints:
    - port: admin
{{- end }}
