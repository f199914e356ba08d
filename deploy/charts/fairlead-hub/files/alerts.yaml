# Prometheus rules for the hub.
groups:
  - name: fairlead
    rules:
      - alert: FairleadHubAbsent
        expr: absent(fairlead_hub_leader)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: 'No hub is running. Agents keep what they have, and nothing new is delivered.'
      - alert: FairleadNoLeader
        expr: max by (shard) (fairlead_hub_leader) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'No replica leads shard "{{ $labels.shard }}". Check that the hub can reach its API server.'
      - alert: FairleadShardUnserved
        expr: max(fairlead_hub_bundles{state="ShardUnserved"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: '{{ $value }} Bundles are on a shard that has no hub. See `hubctl status`.'
      - alert: FairleadHubBehind
        expr: max by (queue) (fairlead_hub_queue_delay_seconds) > 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'The hub is over a minute behind with {{ $labels.queue }}. Give it more workers or CPU.'
      - alert: FairleadConfigRefused
        expr: max(fairlead_hub_config_refused) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'ConfigMap fairlead-config has a fault, which its annotation names.'
      - alert: FairleadBundlesFailed
        expr: max by (state) (fairlead_hub_bundles{state=~"Failed|RenderFailed|Halted|RolledBack"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value }} Bundles are {{ $labels.state }}. See `hubctl status`.'
      - alert: FairleadRemovalBraked
        expr: max(fairlead_hub_bundles{state="Braked"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'A mass withdrawal waits for approval. See `hubctl status`.'
      - alert: FairleadDrift
        expr: max(fairlead_hub_works{state="Drifted"}) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: 'Drift is not being repaired in {{ $value }} places. See `hubctl status`.'
      - alert: FairleadGitRepoFailed
        expr: max(fairlead_hub_gitrepos{state="Failed"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value }} GitRepos cannot be synced. See `hubctl status`.'
      - alert: FairleadClustersOffline
        expr: max(fairlead_hub_clusters{state="Offline"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value }} clusters are offline.'
      - alert: FairleadDuplicateIdentity
        expr: max(fairlead_hub_clusters{state="Duplicated"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'Two agents present one identity. See the condition Duplicated of the Clusters.'
