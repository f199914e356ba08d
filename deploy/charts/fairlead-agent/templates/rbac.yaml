apiVersion: v1
kind: ServiceAccount
metadata:
  name: fairlead-agent
  namespace: {{ .Release.Namespace }}
  {{- include "fairlead-agent.metadata" . | nindent 2 }}
---
# Named for its namespace, so that a release into another cannot take the rights away from the running agent.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ printf "fairlead-agent:%s" .Release.Namespace | quote }}
  {{- include "fairlead-agent.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .Values.clusterRole | quote }}}
subjects:
  - {kind: ServiceAccount, name: fairlead-agent, namespace: {{ .Release.Namespace | quote }}}
