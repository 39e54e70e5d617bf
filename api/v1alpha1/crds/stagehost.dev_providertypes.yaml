---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
    helm.sh/resource-policy: keep
  name: providertypes.stagehost.dev
spec:
  group: stagehost.dev
  names:
    categories:
    - stagehost
    kind: ProviderType
    listKind: ProviderTypeList
    plural: providertypes
    singular: providertype
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.kind
      name: Kind
      type: string
    - jsonPath: .status.plugin
      name: Plugin
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          ProviderType is a kind that the host reconciles. It is named <plural>.<group>, or <provider>.<plural>.<group>
          for a provides entry that has a name.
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
            description: ProviderTypeSpec is what an administrator decides about a
              type.
            properties:
              binding:
                description: Binding serves a kind with a provides entry that names
                  no kind.
                properties:
                  apiVersion:
                    description: APIVersion is the group and version of the bound
                      kind.
                    maxLength: 317
                    pattern: ^([a-z0-9.-]+/)?[a-z0-9]+$
                    type: string
                  config:
                    description: Config is merged over the plugin's config for this
                      type's phases.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  kind:
                    description: Kind is the bound kind.
                    maxLength: 63
                    minLength: 1
                    type: string
                  plugin:
                    description: Plugin is the name of the plugin that provides the
                      kind.
                    maxLength: 63
                    minLength: 1
                    type: string
                  provider:
                    description: Provider is the name of the provides entry.
                    maxLength: 63
                    minLength: 1
                    type: string
                required:
                - apiVersion
                - kind
                - plugin
                - provider
                type: object
                x-kubernetes-validations:
                - message: only config may change
                  rule: self.plugin == oldSelf.plugin && self.provider == oldSelf.provider
                    && self.kind == oldSelf.kind && self.apiVersion == oldSelf.apiVersion
              disabledPhases:
                description: DisabledPhases do not run, and keep their children. Each
                  is "phase" or "plugin/phase".
                items:
                  minLength: 1
                  type: string
                type: array
                x-kubernetes-list-type: set
              workers:
                description: Workers is how many objects are reconciled at once. It
                  defaults to the host's --workers.
                format: int32
                maximum: 256
                minimum: 1
                type: integer
            type: object
          status:
            description: ProviderTypeStatus is the host's record of a type. Members,
              Plugins and ChildKinds outlive the plugins they came from.
            properties:
              apiVersion:
                description: APIVersion is the group and version in which objects
                  are reconciled.
                type: string
              childKinds:
                description: ChildKinds says where to look for children. An entry
                  is stored before the first child that it covers.
                items:
                  description: ChildKind is a kind that a type has applied, and where.
                  properties:
                    apiVersion:
                      type: string
                    fleet:
                      description: Fleet is set if it was applied in other clusters
                        than the parent's.
                      type: boolean
                    kind:
                      type: string
                    name:
                      description: Name is set where the grant covers one name only.
                      type: string
                    namespace:
                      description: Namespace is a namespace, * for the whole cluster,
                        or empty for the parent's own.
                      type: string
                    serviceAccount:
                      description: ServiceAccount is the one that it was applied as,
                        if any, as namespace/name.
                      type: string
                  required:
                  - apiVersion
                  - kind
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              conditionOwners:
                description: ConditionOwners says which conditions extensions have
                  set, so that they go when the extension does.
                items:
                  description: ConditionOwner is a type of condition, and a plugin
                    that has set it on an object.
                  properties:
                    plugin:
                      type: string
                    type:
                      type: string
                  required:
                  - plugin
                  - type
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              conditions:
                description: Conditions say whether the type is served, and if not,
                  why.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              finalizers:
                description: Finalizers are the type's finalizer, then those that
                  count as it.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              kind:
                description: Kind is the kind of the objects.
                type: string
              members:
                description: |-
                  Members are the phases that extensions add. One is stored before it first runs, and stays until its
                  plugin drops it or the Plugin is deleted.
                items:
                  description: Member is an extension's phase, as the plugin declared
                    it.
                  properties:
                    after:
                      type: string
                    before:
                      type: string
                    name:
                      type: string
                    onFailure:
                      type: string
                    operations:
                      description: Operations are those of a validate phase that names
                        them, such as CREATE,DELETE.
                      type: string
                    optional:
                      type: boolean
                    plugin:
                      type: string
                    replace:
                      type: string
                    stage:
                      type: string
                  required:
                  - name
                  - plugin
                  - stage
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              pipeline:
                description: Pipeline lists the phases in the order in which they
                  run.
                items:
                  description: PipelinePhase is one step of a resolved pipeline.
                  properties:
                    disabled:
                      type: boolean
                    leftOut:
                      description: LeftOut says why a mutate or validate phase is
                        not called, if it is not.
                      type: string
                    name:
                      type: string
                    plugin:
                      type: string
                    replaces:
                      description: Replaces is the "plugin/phase" that this one runs
                        in place of.
                      type: string
                    stage:
                      type: string
                    unavailable:
                      description: Unavailable is set while the phase's plugin is
                        not loaded.
                      type: boolean
                  required:
                  - name
                  - plugin
                  - stage
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              plugin:
                description: Plugin provides the type.
                type: string
              plugins:
                description: Plugins are all that have had a part in the type, and
                  so may have children under it.
                items:
                  description: PluginRecord is what a type remembers of a plugin,
                    for when its Plugin is gone.
                  properties:
                    deleted:
                      description: Deleted is set once its Plugin and its file are
                        both gone. Only then are its children pruned.
                      type: boolean
                    name:
                      type: string
                    restricted:
                      description: Restricted is set if its Plugin gave it fewer rights
                        than a file in the plugin directory has by default.
                      type: boolean
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              provider:
                description: Provider is the name of the provides entry, if it has
                  one.
                type: string
            type: object
        type: object
        x-kubernetes-validations:
        - message: spec.binding cannot be added or removed
          rule: (has(self.spec) && has(self.spec.binding)) == (has(oldSelf.spec) &&
            has(oldSelf.spec.binding))
    served: true
    storage: true
    subresources:
      status: {}
