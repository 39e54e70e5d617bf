---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
    helm.sh/resource-policy: keep
  name: explanations.stagehost.dev
spec:
  group: stagehost.dev
  names:
    kind: Explanation
    listKind: ExplanationList
    plural: explanations
    singular: explanation
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Explanation asks the running host about the last pass of an object. The host answers once, in the status, and
          deletes an Explanation that is left for a minute. stagehost explain creates and reads one.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: ExplanationSpec names the object.
            properties:
              cluster:
                description: Cluster is one of the fleet, or empty for the host's
                  own.
                type: string
              group:
                description: Group is the API group of the object.
                type: string
              kind:
                description: Kind is the kind of the object.
                type: string
              name:
                description: Name is the name of the object.
                type: string
              namespace:
                description: Namespace is the namespace of the object, if it has one.
                type: string
            required:
            - kind
            - name
            type: object
          status:
            description: ExplanationStatus is the host's answer.
            properties:
              answered:
                description: Answered is set with the rest.
                type: boolean
              passes:
                description: |-
                  Passes has the last pass under each provider of the kind. It is empty if there has been none since the host
                  started.
                items:
                  description: PassReport is how one pass of an object went.
                  properties:
                    apiVersion:
                      type: string
                    began:
                      format: date-time
                      type: string
                    cluster:
                      type: string
                    generation:
                      format: int64
                      type: integer
                    kind:
                      type: string
                    message:
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                    outcome:
                      description: Outcome is continue, wait, retry, stop or skip.
                      type: string
                    phases:
                      description: Phases are those that ran, in order.
                      items:
                        description: PhaseReport is how one phase went.
                        properties:
                          memoized:
                            description: Memoized is set if the guest did not run,
                              because nothing that it saw had changed.
                            type: boolean
                          message:
                            type: string
                          name:
                            type: string
                          outcome:
                            description: Outcome is continue, wait, retry, stop or
                              skip.
                            type: string
                          plugin:
                            type: string
                          reason:
                            type: string
                          stage:
                            type: string
                          took:
                            type: string
                        required:
                        - name
                        - outcome
                        - plugin
                        - stage
                        - took
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    reason:
                      type: string
                    recording:
                      description: Recording is the file, on the host, of the object's
                        last recorded pass.
                      type: string
                    requeue:
                      description: Requeue is how long after this pass the next is
                        due if nothing changes.
                      type: string
                    took:
                      type: string
                    type:
                      description: Type is the name of the ProviderType.
                      type: string
                    watches:
                      description: Watches are what the pass read, whose change brings
                        the next. Past 100, the last says how many more there are.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    writes:
                      description: Writes are such as "create ConfigMap default/hello".
                        Past 100, the last says how many more there were.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - apiVersion
                  - began
                  - kind
                  - name
                  - outcome
                  - took
                  - type
                  type: object
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
