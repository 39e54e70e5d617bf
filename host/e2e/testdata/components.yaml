# A small provider release. The tests replace NAME and VERSION, and switch on the lines that begin with #<word>.
apiVersion: v1
kind: Namespace
metadata: {name: origin}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gadgets.NAME.test
  annotations: {cert-manager.io/inject-ca-from: origin/NAME-cert}
spec:
  group: NAME.test
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  versions:
#<alpha>  - {name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, description: costs $$5}}}
#<beta>  - {name: v1beta1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
#<both>  - {name: v1alpha1, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
#<converted>  conversion:
#<converted>    strategy: Webhook
#<converted>    webhook: {conversionReviewVersions: [v1], clientConfig: {service: {name: NAME-webhook, namespace: origin}}}
status: {acceptedNames: {kind: "", plural: ""}, storedVersions: []}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: NAME-manager, namespace: origin}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: NAME-role}
aggregationRule: {clusterRoleSelectors: [{matchLabels: {kubernetes.io/bootstrapping: rbac-defaults, rbac.authorization.k8s.io/aggregate-to-view: "true"}}]}
rules: []
#<old>---
#<old>apiVersion: rbac.authorization.k8s.io/v1
#<old>kind: ClusterRole
#<old>metadata: {name: NAME-old-role}
#<shared>---
#<shared>apiVersion: rbac.authorization.k8s.io/v1
#<shared>kind: ClusterRole
#<shared>metadata: {name: shared-role}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: NAME-binding}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: NAME-role}
subjects:
  - {kind: ServiceAccount, name: NAME-manager, namespace: origin}
  - {kind: ServiceAccount, name: prometheus, namespace: monitoring}
---
apiVersion: v1
kind: Secret
metadata: {name: NAME-credentials, namespace: origin}
stringData:
  token: ${TOKEN:=none}
  blank: ${BLANK:= }
---
apiVersion: v1
kind: Service
metadata: {name: NAME-webhook, namespace: origin}
spec:
  ports: [{port: 443}]
#<invalid>  type: Mistaken
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ca-NAME-controller-manager, namespace: origin}
spec:
  selector:
    matchLabels: &labels
      app: NAME
#<reselected>      generation: second
#<reshaped>  strategy: {type: Recreate}
  template:
    metadata: {labels: *labels, creationTimestamp: null}
    spec:
      serviceAccountName: NAME-manager
#<old>      terminationGracePeriodSeconds: 7
      containers:
        - name: manager
          image: registry.k8s.io/NAME/manager:VERSION
          args: [--leader-elect]
#<probed>          ports: [{name: health, containerPort: 9440}]
#<probed>          livenessProbe: {httpGet: {port: health}}
#<reshaped>          ports: [{name: health, containerPort: 9441}]
#<reshaped>          livenessProbe: {tcpSocket: {port: health}}
#<sloppy>          imagePullPolicyy: Always
#<old>          env: [{name: OLD, value: x}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: NAME-validation}
webhooks:
  - name: validation.NAME.test
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {caBundle: Cg==, service: {name: NAME-webhook, namespace: origin}}
