{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: fairlead-hub
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "fairlead-hub.labels" . | nindent 4 }}
    {{- range $key, $value := .Values.monitoring.labels }}
    {{ $key | quote }}: {{ $value | quote }}
    {{- end }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: fairlead-hub}
  podMetricsEndpoints:
    - port: admin
{{- end }}
{{- if .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: fairlead-hub
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "fairlead-hub.labels" . | nindent 4 }}
    {{- range $key, $value := .Values.monitoring.labels }}
    {{ $key | quote }}: {{ $value | quote }}
    {{- end }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: fairlead-dashboard
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "fairlead-hub.labels" . | nindent 4 }}
    grafana_dashboard: "1"
data:
  fairlead.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
