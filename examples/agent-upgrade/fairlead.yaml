# Upgrades every agent, by delivering the agent's own chart. Set `image` and `hub` below, and then:
#
#   cp -r deploy/charts/fairlead-agent examples/agent-upgrade/chart
#   hubctl apply examples/agent-upgrade --wait --timeout 1h
#
# A new pod replaces the old one only after the hub has accepted it, so a mistake here cuts no cluster off.
targets:
  - clusterSelector: {}
defaultNamespace: fairlead-agent
components:
  - name: agent
    timeout: 5m
    helm:
      chart: chart
      # The release that `hubctl join` made. Repeat here any values that you gave it.
      releaseName: fairlead-agent
      values:
        image: {repository: registry.example.com/fairlead-agent, tag: 0.1.0}
        hub: hub.example.com:8443
        cluster: ${{ cluster.name }}
        logLevel: info
rollout:
  maxUnavailable: 10%
  onFailure: Rollback
  stages:
    - {name: canary, clusterSelector: {matchLabels: {ring: canary}}, soak: 10m}
