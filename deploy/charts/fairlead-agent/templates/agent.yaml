apiVersion: apps/v1
kind: {{ .Values.kind }}
metadata:
  name: fairlead-agent
  namespace: {{ .Release.Namespace }}
  {{- include "fairlead-agent.metadata" . | nindent 2 }}
spec:
  # The old pod goes only once the new one has shown that the hub takes it. On the host's network two cannot share a port.
  {{- if eq .Values.kind "Deployment" }}
  replicas: {{ int .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  {{- else if not .Values.hostNetwork }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  {{- end }}
  minReadySeconds: 5
  selector:
    matchLabels: {app.kubernetes.io/name: fairlead-agent}
  template:
    metadata:
      labels: {{ merge (dict "app.kubernetes.io/name" "fairlead-agent") .Values.podLabels | toJson }}
      {{- $annotations := deepCopy .Values.podAnnotations }}
      {{- with .Values.token }}{{ $_ := set $annotations "fairlead.dev/token-hash" (sha256sum . | trunc 16) }}{{ end }}
      annotations: {{ toJson $annotations }}
    spec:
      {{- include "fairlead-agent.pod" . | nindent 6 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      containers:
        - name: agent
          {{- include "fairlead-agent.container" . | nindent 10 }}
          args:
            - {{ printf "--hub=%s" .Values.hub | quote }}
            - --cluster={{ .Values.cluster }}
            - --admin-listen={{ ternary "[::]" "0.0.0.0" .Values.ipv6 }}:{{ int .Values.adminPort }}
            - --system-namespace={{ .Release.Namespace }}
            {{- with .Values.defaultServiceAccount }}
            - {{ printf "--default-service-account=%s" . | quote }}
            {{- end }}
            {{- with .Values.allowedServiceAccounts }}
            - {{ printf "--allowed-service-accounts=%s" (join "," .) | quote }}
            {{- end }}
          env:
            - {name: RUST_LOG, value: "warn,kube_client=off,fairlead={{ .Values.logLevel }}"}
            - {name: FAIRLEAD_TOKEN, valueFrom: {secretKeyRef: {name: fairlead-agent-token, key: token, optional: true}}}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: admin, containerPort: {{ int .Values.adminPort }}}
