apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: native}
rules:
- {apiGroups: [bench.stagehost.dev], resources: [bundle00s], verbs: [get, list, watch]}
- {apiGroups: [bench.stagehost.dev], resources: [bundle00s/status], verbs: [patch]}
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, update, patch]}
