targets:
  - clusterSelector: {matchExpressions: [{key: env, operator: In, values: [prod]}]}
  - {clusterGroup: eu, clusterName: edge}
defaultNamespace: shop-${{ cluster.labels.env }}
components:
  - {name: files, path: a.yaml, template: true, timeout: 2m, overlays: [small], exclude: [values.yaml]}
  - name: inline
    namespace: web
    policy: {mode: ReportDrift, ignore: [{kind: ConfigMap, paths: [/data/a]}]}
    resources:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: b, labels: {a: b}, annotations: {c: d}}, data: {a: b}}
      - {apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Secret, metadata: {name: c}, data: {a: YQ==}}]}
    amend:
      - target: {apiVersion: v1, kind: ConfigMap, namespace: mon, name: sources}
        set: {data: {shop: "on"}, list: [{a: 1}]}
        copy: [{to: /list/0/a, from: {apiVersion: v1, kind: Service, name: shop, path: /spec/clusterIP}}]
  - name: db
    helm:
      repo: https://charts.test
      chart: db
      version: ^16
      values: {name: "${{ cluster.name }}"}
      valuesFrom: [{secretKeyRef: {name: db}, from: Member}]
overrides:
  - {clusterName: edge, component: db, values: {replicas: 1}, set: {helm: {version: 17.x}}}
  - {clusterSelector: {matchLabels: {env: dev}}, skip: true}
dependsOn: [{name: base}]
health: [{kind: Widget, ready: "status.phase == 'Up'"}]
rollout:
  maxUnavailable: 25%
  stages: [{name: canary, clusterName: edge, minReady: 1, soak: 10m}, {name: rest, requireApproval: true}]
  windows: [{cron: "0 2 * * MON-THU", duration: 3h, timeZone: Europe/Berlin}]
serviceAccount: {namespace: shop, name: deployer}
