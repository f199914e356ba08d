image:
  # Required: where you have pushed the hub's image.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

# What `hubctl join` installs. Defaults to the hub's image, with fairlead-agent for fairlead-hub.
agentImage: ""

# The HOST:PORT addresses that agents dial. `hubctl join` uses the first. The Service's own name is always added.
advertise: []

# For each shard.
replicas: 2
# Further shards, each with a Deployment of its own, for the objects labelled fairlead.dev/shard=NAME.
shards: []

service:
  # Whatever leads to it must pass TLS through.
  type: ClusterIP
  port: 8443
  nodePort: null
  annotations: {}

# Push webhooks, on the Service fairlead-hub-webhooks. Put an ingress with TLS in front of it.
webhooks:
  enabled: false

# The ConfigMap fairlead-config. A change restarts nothing.
config: {}

crds:
  # They stay when the release is uninstalled.
  install: true

monitoring:
  # These two need the Prometheus Operator.
  podMonitor: false
  rules: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  labels: {}

# For about 1,000 clusters with 30 Bundles each. A cluster takes 60 KiB, and each Bundle on it 4 KiB.
resources:
  requests: {cpu: 200m, memory: 256Mi}
# For repositories and renders.
scratchSize: 10Gi

# Listen on [::], for a cluster whose pods have IPv6 addresses.
ipv6: false
imagePullSecrets: []
# For HTTPS_PROXY and NO_PROXY, say.
env: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
# The user that the image has. Set it to null where the platform assigns one, as OpenShift does.
runAsUser: 65532
