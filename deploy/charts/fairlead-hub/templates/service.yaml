apiVersion: v1
kind: Service
metadata:
  name: fairlead-hub
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "fairlead-hub.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {app.kubernetes.io/name: fairlead-hub}
  ports:
    - name: agents
      port: {{ int .Values.service.port }}
      targetPort: agents
      {{- with .Values.service.nodePort }}
      nodePort: {{ int . }}
      {{- end }}
{{- if .Values.webhooks.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  name: fairlead-hub-webhooks
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "fairlead-hub.labels" . | nindent 4 }}
spec:
  selector: {app.kubernetes.io/name: fairlead-hub}
  ports:
    - {name: http, port: 80, targetPort: webhooks}
{{- end }}
