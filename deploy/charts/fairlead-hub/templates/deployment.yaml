{{- $any := ternary "[::]" "0.0.0.0" .Values.ipv6 }}
{{- range $shard := prepend .Values.shards "" }}
{{- $name := printf "fairlead-hub-%s" $shard | trimSuffix "-" }}
{{- $selector := dict "app.kubernetes.io/name" "fairlead-hub" "app.kubernetes.io/component" $name }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "fairlead-hub.labels" $ | nindent 4 }}
spec:
  replicas: {{ int $.Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ merge (dict) $selector $.Values.podLabels | toJson }}
      annotations: {{ toJson $.Values.podAnnotations }}
    spec:
      {{- include "fairlead-hub.pod" $ | nindent 6 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ toJson $selector }}
      containers:
        - name: hub
          {{- include "fairlead-hub.container" $ | nindent 10 }}
          args:
            - --listen={{ $any }}:8443
            - --admin-listen={{ $any }}:8080
            - --replica-address=$(POD_IP):8443
            - {{ printf "--advertise=%s" (include "fairlead-hub.advertise" $) | quote }}
            - --system-namespace={{ $.Release.Namespace }}
            {{- with include "fairlead-hub.agentImage" $ }}
            - {{ printf "--agent-image=%s" . | quote }}
            {{- end }}
            {{- with $shard }}
            - --shard={{ . }}
            {{- end }}
            {{- if $.Values.webhooks.enabled }}
            - --webhook-listen={{ $any }}:8444
            {{- end }}
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            {{- range $.Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: agents, containerPort: 8443}
            - {name: admin, containerPort: 8080}
            {{- if $.Values.webhooks.enabled }}
            - {name: webhooks, containerPort: 8444}
            {{- end }}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: scratch, emptyDir: {sizeLimit: {{ $.Values.scratchSize | quote }}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "fairlead-hub.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ toJson $selector }}
{{- end }}
