# There is no status subresource, so that a revision takes one write.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: graphrevisions.internal.kro.run
spec:
  group: internal.kro.run
  scope: Cluster
  names: {kind: GraphRevision, plural: graphrevisions, shortNames: [gr]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      selectableFields: [{jsonPath: .spec.snapshot.name}]
      additionalPrinterColumns:
        - {name: RGD, type: string, jsonPath: .spec.snapshot.name, priority: 1}
        - {name: Revision, type: integer, jsonPath: .spec.revision}
        - {name: Hash, type: string, jsonPath: '.metadata.labels.kro\.run/graph-revision-hash', priority: 1}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A spec that a ResourceGraphDefinition has served with.
          type: object
          properties:
            spec:
              type: object
              required: [revision, snapshot]
              x-kubernetes-validations: [{rule: self == oldSelf, message: spec is immutable}]
              properties:
                revision: {description: It counts from 1 for each definition., type: integer, format: int64, minimum: 1}
                snapshot:
                  type: object
                  required: [name, generation, spec]
                  properties:
                    name: {type: string}
                    generation: {type: integer, format: int64}
                    spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status:
              description: The definition's order and dependencies, and conditions.
              type: object
              x-kubernetes-preserve-unknown-fields: true
