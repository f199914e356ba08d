# For people. Bind them within a workspace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fairlead-viewer
  labels:
    {{- include "fairlead-hub.labels" . | nindent 4 }}
rules:
  - {apiGroups: [fairlead.dev], resources: ["*"], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fairlead-operator
  labels:
    {{- include "fairlead-hub.labels" . | nindent 4 }}
rules:
  - apiGroups: [fairlead.dev]
    resources: [bundles, clusters, clustergroups, gitrepos, imagescans]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - {apiGroups: [fairlead.dev], resources: [works], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, create, update, patch, delete]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get]}
