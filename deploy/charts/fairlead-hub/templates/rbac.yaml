apiVersion: v1
kind: ServiceAccount
metadata:
  name: fairlead-hub
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "fairlead-hub.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fairlead-hub
  labels:
    {{- include "fairlead-hub.labels" . | nindent 4 }}
rules:
  # A GitRepo makes Bundles and ImageScans, and a join makes a Cluster.
  - {apiGroups: [fairlead.dev], resources: [bundles], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [fairlead.dev], resources: [imagescans, works], verbs: [list, watch, create, update, delete]}
  - {apiGroups: [fairlead.dev], resources: [clusters], verbs: [get, list, watch, create, update, patch]}
  - {apiGroups: [fairlead.dev], resources: [gitrepos], verbs: [list, watch, patch]}
  - {apiGroups: [fairlead.dev], resources: [clustergroups], verbs: [list, watch]}
  - {apiGroups: [fairlead.dev], resources: [clusters/status, works/status], verbs: [update]}
  - apiGroups: [fairlead.dev]
    resources: [bundles/status, clustergroups/status, gitrepos/status, imagescans/status]
    verbs: [update, patch]
  # Content, histories, tokens, credentials and values are in each workspace, and any namespace can be one.
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, update, delete]}
  # To tell a deleted Bundle from one that goes with its namespace or CRD.
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [bundles.fairlead.dev]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fairlead-hub
  labels:
    {{- include "fairlead-hub.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fairlead-hub}
subjects:
  - {kind: ServiceAccount, name: fairlead-hub, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fairlead-hub
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "fairlead-hub.labels" . | nindent 4 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [fairlead-config], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fairlead-hub
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "fairlead-hub.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fairlead-hub}
subjects:
  - {kind: ServiceAccount, name: fairlead-hub, namespace: {{ .Release.Namespace | quote }}}
---
# Making a token needs the hub's pin and address, and hubctl tells from the Leases whether a hub runs. None is a secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fairlead-hub-public
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "fairlead-hub.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [fairlead-hub], verbs: [get]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fairlead-hub-public
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "fairlead-hub.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fairlead-hub-public}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
---
# The hub's own binding names its namespace, which is how hubctl finds that.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fairlead-hub-public
  labels:
    {{- include "fairlead-hub.labels" . | nindent 4 }}
rules:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    resourceNames: [fairlead-hub]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fairlead-hub-public
  labels:
    {{- include "fairlead-hub.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fairlead-hub-public}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
