# It accepts and refuses what kro's does, and has spec.schema.versions besides.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resourcegraphdefinitions.kro.run
spec:
  group: kro.run
  scope: Cluster
  names: {kind: ResourceGraphDefinition, plural: resourcegraphdefinitions, shortNames: [rgd]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: APIVersion, type: string, jsonPath: .spec.schema.apiVersion}
        - {name: Kind, type: string, jsonPath: .spec.schema.kind}
        - {name: State, type: string, jsonPath: .status.state}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: TopologicalOrder, type: string, jsonPath: .status.topologicalOrder, priority: 1}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message', priority: 1}
      schema:
        openAPIV3Schema:
          description: A new kind, and the resources that each of its instances stands for.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [schema]
              properties:
                schema:
                  description: The new kind.
                  type: object
                  required: [apiVersion, kind]
                  properties:
                    group:
                      type: string
                      default: kro.run
                      x-kubernetes-validations: &fixed [{rule: self == oldSelf, message: it is immutable}]
                    apiVersion:
                      description: The version alone, such as v1alpha1.
                      type: string
                      pattern: &version ^v[0-9]+((alpha|beta)[0-9]+)?$
                      x-kubernetes-validations: *fixed
                    kind: {type: string, pattern: '^[A-Z][a-zA-Z0-9]{0,62}$', x-kubernetes-validations: *fixed}
                    scope: {type: string, enum: [Namespaced, Cluster], default: Namespaced, x-kubernetes-validations: *fixed}
                    shortNames: &names
                      type: array
                      maxItems: 32
                      x-kubernetes-list-type: set
                      items: {type: string, maxLength: 63, pattern: '^[a-z]([-a-z0-9]*[a-z0-9])?$'}
                    categories: *names
                    metadata:
                      description: Labels and annotations for the CRD.
                      type: object
                      properties:
                        labels: &strings {type: object, additionalProperties: {type: string}}
                        annotations: *strings
                    spec:
                      description: Fields, each a map of fields or "type | marker=value ...".
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    types:
                      description: Named types, written as the fields of spec are.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    status:
                      description: Fields, each with a ${...} expression.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    additionalPrinterColumns: &columns
                      description: Columns in place of State, Ready and Age.
                      type: array
                      items:
                        type: object
                        required: [name, type, jsonPath]
                        properties:
                          name: {type: string}
                          type: {type: string}
                          jsonPath: {type: string}
                          description: {type: string}
                          format: {type: string}
                          priority: {type: integer, format: int32}
                    versions:
                      description: More API versions of the kind. Instances are stored, and seen by the graph, in apiVersion.
                      type: array
                      items:
                        type: object
                        required: [apiVersion]
                        properties:
                          apiVersion: {description: The version alone., type: string, pattern: *version}
                          served: {description: Set it to false to retire the version., type: boolean}
                          additionalPrinterColumns: *columns
                          spec:
                            description: Its fields, written as those of the stored version are.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          toStored:
                            description: Fields of the stored version, each with a ${...} expression over an instance of this one.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          fromStored:
                            description: Fields of this version, each with a ${...} expression over a stored instance.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                resources:
                  type: array
                  items:
                    type: object
                    required: [id]
                    x-kubernetes-validations: [{rule: has(self.template) != has(self.externalRef), message: it needs exactly one of template and externalRef}]
                    properties:
                      id: {description: The name by which expressions know the resource., type: string}
                      template:
                        description: The object to make. Its strings may hold ${...} expressions.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      externalRef:
                        description: In place of a template, the object or objects to read.
                        type: object
                        required: [apiVersion, kind, metadata]
                        properties:
                          apiVersion: {type: string}
                          kind: {type: string}
                          metadata:
                            type: object
                            properties:
                              name: {type: string, minLength: 1}
                              namespace: {description: Defaults to the instance's for a name and to all for a selector., type: string}
                              selector:
                                description: In place of a name, a label selector. It, or any part of it, may be a ${...} expression.
                                x-kubernetes-preserve-unknown-fields: true
                      includeWhen: {description: Expressions that must all be true for it to exist., type: array, items: {type: string}}
                      readyWhen: {description: Expressions that must all be true before others use it., type: array, items: {type: string}}
                      forEach:
                        description: Names with an expression that gives a list. There is one object for each combination of items.
                        type: array
                        items: {type: object, minProperties: 1, maxProperties: 1, additionalProperties: {type: string}}
            status:
              type: object
              properties:
                state: {description: Active or Inactive., type: string}
                observedGeneration: {type: integer, format: int64}
                lastIssuedRevision: {description: The number of the latest GraphRevision., type: integer, format: int64}
                topologicalOrder: {description: The ids in the order in which they are applied., type: array, items: {type: string}}
                resources:
                  description: The resources that depend on others.
                  type: array
                  items:
                    type: object
                    properties:
                      id: {type: string}
                      dependencies: {type: array, items: {type: object, properties: {id: {type: string}}}}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
