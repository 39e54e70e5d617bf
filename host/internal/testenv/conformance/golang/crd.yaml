apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: probes.LANGUAGE.test}
spec:
  group: LANGUAGE.test
  scope: Namespaced
  names: {kind: Probe, plural: probes}
  versions:
    - {name: v2, served: true, storage: true, subresources: {status: {}}, schema: &open {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
    - {name: v1, served: true, storage: false, subresources: {status: {}}, schema: *open}
