image:
  # Required: where you have pushed the agent's image.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

# Required: HOST:PORT of the hub, and this cluster's name there.
hub: ""
cluster: ""
# From `hubctl token create`, and needed only to join. Or put it into the key `token` of the Secret fairlead-agent-token.
token: ""

# Or DaemonSet. One pod acts, and the others stand by.
kind: Deployment
replicas: 1

# What the agent may do. With less than cluster-admin, Bundles are limited to that.
clusterRole: cluster-admin
# NAMESPACE/NAME of the account for Bundles that name none, and of the only ones that they may name.
defaultServiceAccount: ""
allowedServiceAccounts: []

logLevel: info
# For a cluster whose network plugin is itself a Bundle. A second pod then needs a second node.
hostNetwork: false
adminPort: 8081
monitoring:
  # It needs the Prometheus Operator.
  podMonitor: false
  labels: {}

# For about 2,000 objects. Each further one takes 8 KiB.
resources:
  requests: {cpu: 20m, memory: 32Mi}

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
