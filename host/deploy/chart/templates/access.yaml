apiVersion: v1
kind: ServiceAccount
metadata:
  name: stagehost
  namespace: {{ .Release.Namespace | toJson }}
  labels: {app.kubernetes.io/name: stagehost}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stagehost
  labels: {app.kubernetes.io/name: stagehost}
rules:
  - {apiGroups: [stagehost.dev], resources: [plugins], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [stagehost.dev], resources: [providertypes], verbs: [get, list, watch, create, update]}
  - {apiGroups: [stagehost.dev], resources: [explanations], verbs: [get, list, watch, delete]}
  - {apiGroups: [stagehost.dev], resources: [plugins/status, providertypes/status, explanations/status], verbs: [update]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list, watch]}
  - {apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  {{- if .Values.webhooks }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [get, list, watch, create, update, patch, delete]
  {{- end }}
  {{- if .Values.fleet }}
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}
  {{- end }}
  {{- if eq .Values.fleet "cluster-api" }}
  - {apiGroups: [cluster.x-k8s.io], resources: [clusters], verbs: [get, list, watch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: stagehost
  labels: {app.kubernetes.io/name: stagehost}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stagehost}
subjects:
  - {kind: ServiceAccount, name: stagehost, namespace: {{ .Release.Namespace | toJson }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: stagehost
  namespace: {{ .Release.Namespace | toJson }}
  labels: {app.kubernetes.io/name: stagehost}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, watch, create, update]}
  # Pull secrets and client certificates.
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  {{- if .Values.webhooks }}
  # The certificate authorities. RBAC cannot hold a create to a name.
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [stagehost-webhook], verbs: [update]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: stagehost
  namespace: {{ .Release.Namespace | toJson }}
  labels: {app.kubernetes.io/name: stagehost}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: stagehost}
subjects:
  - {kind: ServiceAccount, name: stagehost, namespace: {{ .Release.Namespace | toJson }}}
