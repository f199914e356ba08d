state: Drifted
reason: FoundDrifts
message: 1 object has drifted
revision: 1
components: [{name: main, state: Drifted, reason: FoundDrifts}]
objects: {total: 2, applied: 2, available: 2, drifted: 1}
attention:
  total: 1
  first:
    - kind: ConfigMap
      namespace: shop
      name: a
      component: main
      apply: FoundDrifts
      availability: Available
      diff: NotEnabled
      message: edited
      heldUntil: "2027-01-01T00:00:00Z"
      drift: {total: 1, first: [{path: /data/key, wanted: "1", found: "2", by: kubectl, at: "2027-01-01T00:00:00Z"}]}
kept: {total: 1, first: [{kind: Namespace, name: shop, message: deleting it could lose data}]}
repairs: 1
lastRepair: {kind: ConfigMap, name: a, path: /data/key, at: "2027-01-01T00:00:00Z"}
