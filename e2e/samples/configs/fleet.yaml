name: shop
labels: {team: web}
defaultNamespace: shop
namespaceLabels: {tier: gold}
serviceAccount: deployer
correctDrift: {enabled: true}
diff:
  comparePatches:
    - {apiVersion: apps/v1, kind: Deployment, name: web, operations: [{op: remove, path: /spec/replicas}]}
    - {kind: ConfigMap, jsonPointers: [/data]}
ignore:
  conditions: [{type: Ready, reason: Paused}]
dependsOn: [{name: base, acceptedStates: [Ready]}]
rolloutStrategy:
  maxUnavailable: 15%
  partitions: [{name: canary, maxUnavailable: 1, clusterSelector: {matchLabels: {ring: canary}}}]
imageScans:
  - {image: "r.test/web:1", tagName: web, interval: 5m, policy: {semver: {range: ^1}}}
targetCustomizations:
  - {name: prod, clusterSelector: {matchLabels: {env: prod}}, yaml: {overlays: [small]}}
  - name: lab
    clusterName: lab-1
    helm:
      repo: https://charts.test
      chart: db
      version: 1.2
      releaseName: db
      timeoutSeconds: 60
      valuesFiles: [values.yaml]
      values: {name: "${ .ClusterName }", env: global.fleet.clusterLabels.env}
      valuesFrom: [{secretKeyRef: {name: db, namespace: shop, key: values.yaml}}]
  - {name: bare, clusterGroup: bare, doNotDeploy: true}
