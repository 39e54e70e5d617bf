---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
    helm.sh/resource-policy: keep
  name: plugins.stagehost.dev
spec:
  group: stagehost.dev
  names:
    categories:
    - stagehost
    kind: Plugin
    listKind: PluginList
    plural: plugins
    singular: plugin
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.serving.version
      name: Version
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.file
      name: File
      type: string
    - jsonPath: .status.serving.source
      name: Source
      priority: 1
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
        description: Plugin is one wasm module, under the name that it gives itself.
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
            description: PluginSpec is what an administrator decides about a plugin.
            properties:
              config:
                description: Config is given to every phase. A change reloads the
                  plugin like a new version.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              grants:
                description: |-
                  Grants is what the plugin may do. Without it, a file in the plugin directory gets what it asks for, and a
                  module with a source gets nothing.
                properties:
                  http:
                    description: HTTP are the origins that the plugin may send requests
                      to.
                    items:
                      description: HTTPGrant allows http_fetch to reach an origin.
                      properties:
                        optional:
                          description: Optional marks, in status.requested, what the
                            plugin can load without. A grant ignores it.
                          type: boolean
                        origin:
                          description: Origin is scheme://host[:port], or * for every
                            origin with a public address. A label of the host may
                            be * or hold {namespace}.
                          pattern: ^(\*|https?://[^/?#@]+/?)$
                          type: string
                      required:
                      - origin
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  kinds:
                    description: |-
                      Kinds are the kinds that the plugin may take part in reconciling. If this is left out, a file in the plugin
                      directory gets the kinds that it asks for, and a module with a source gets none.
                    items:
                      description: KindGrant allows a plugin a part in reconciling
                        a kind.
                      properties:
                        group:
                          description: Group is an API group, or *.
                          type: string
                        kind:
                          description: Kind is a kind, or *.
                          minLength: 1
                          type: string
                        kubeSystem:
                          description: KubeSystem has mutate and validate hold in
                            namespace kube-system too.
                          type: boolean
                        optional:
                          description: Optional marks, in status.requested, what the
                            plugin can load without. A grant ignores it.
                          type: boolean
                        verbs:
                          description: |-
                            Verbs: provide the kind, extend its pipeline, replace one of its phases, be bound to it, install its CRD,
                            provide it in every cluster of the fleet, and mutate, validate or convert its objects for the API server.
                            An imported operator needs operate too, which gives its kube verbs the meaning that they have in RBAC.
                          items:
                            enum:
                            - provide
                            - extend
                            - replace
                            - bind
                            - install
                            - fleet
                            - mutate
                            - validate
                            - convert
                            - operate
                            - '*'
                            type: string
                          minItems: 1
                          type: array
                      required:
                      - group
                      - kind
                      - verbs
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  kube:
                    description: Kube are the requests that the plugin may make of
                      the API server.
                    items:
                      description: KubeGrant allows verbs on resources, by default
                        only in the reconciled object's namespace.
                      properties:
                        apiGroups:
                          description: APIGroups are as in an RBAC rule. The core
                            group is "".
                          items:
                            type: string
                          minItems: 1
                          type: array
                        clusters:
                          description: |-
                            Clusters are where the grant holds, in place of the reconciled object's cluster. Each is a name, in which * is
                            any text and {namespace} the object's namespace.
                          items:
                            type: string
                          type: array
                        namespaces:
                          description: Namespaces are where the grant holds, in place
                            of the reconciled object's namespace.
                          items:
                            type: string
                          type: array
                        optional:
                          description: Optional marks, in status.requested, what the
                            plugin can load without. A grant ignores it.
                          type: boolean
                        resourceNames:
                          description: ResourceNames narrow the grant to objects with
                            these names.
                          items:
                            type: string
                          type: array
                        resources:
                          description: Resources are plural names, as in an RBAC rule.
                          items:
                            type: string
                          minItems: 1
                          type: array
                        scope:
                          description: Scope "cluster" covers every namespace, and
                            cluster-scoped objects.
                          enum:
                          - cluster
                          - namespace
                          type: string
                        verbs:
                          description: Verbs are get, list, apply, adopt, create,
                            patch, delete or *. An imported operator also has update
                            and deletecollection.
                          items:
                            enum:
                            - get
                            - list
                            - apply
                            - adopt
                            - create
                            - patch
                            - delete
                            - update
                            - deletecollection
                            - '*'
                            type: string
                          minItems: 1
                          type: array
                      required:
                      - apiGroups
                      - resources
                      - verbs
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  state:
                    description: State are the keys of other plugins' state that the
                      plugin may use.
                    items:
                      description: StateGrant allows access to another plugin's state.
                        Writing to it borrows that plugin's rights.
                      properties:
                        key:
                          description: Key is "plugin/key".
                          pattern: ^[^/]+/.+$
                          type: string
                        optional:
                          description: Optional marks, in status.requested, what the
                            plugin can load without. A grant ignores it.
                          type: boolean
                        write:
                          description: Write lets the plugin set the key as well as
                            read it.
                          type: boolean
                      required:
                      - key
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  tcp:
                    description: TCP are the addresses that the plugin may connect
                      to.
                    items:
                      description: TCPGrant allows tcp_open to reach an address.
                      properties:
                        address:
                          description: Address is host:port, or * for every public
                            address. A label of the host may be * or hold {namespace}.
                          pattern: ^(\*|[^/?#@]+:[0-9]{1,5})$
                          type: string
                        optional:
                          description: Optional marks, in status.requested, what the
                            plugin can load without. A grant ignores it.
                          type: boolean
                      required:
                      - address
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              http:
                description: HTTPSettings configure the client behind http_fetch.
                properties:
                  caBundle:
                    description: CABundle holds PEM certificates to trust besides
                      the system's.
                    type: string
                  clientCertificate:
                    description: ClientCertificate names a Secret with tls.crt and
                      tls.key. The plugin cannot read it through this.
                    properties:
                      name:
                        description: Name is the name of the Secret.
                        minLength: 1
                        type: string
                      namespace:
                        description: Namespace is the namespace of the Secret.
                        minLength: 1
                        type: string
                    required:
                    - name
                    - namespace
                    type: object
                  proxy:
                    description: Proxy is the URL of a proxy. It defaults to the host's
                      HTTPS_PROXY, HTTP_PROXY and NO_PROXY.
                    pattern: ^(https?|socks5)://.+
                    type: string
                type: object
              limits:
                description: Limits bound what a plugin may use. Each has a finite
                  default.
                properties:
                  cache:
                    anyOf:
                    - type: integer
                    - type: string
                    description: Cache bounds what the plugin keeps with cache_set
                      and in memoized phases, over all namespaces. The default is
                      32Mi.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  celCost:
                    description: CELCost bounds the work of the CEL imports in one
                      pass. The default is 10000000.
                    format: int32
                    minimum: 1
                    type: integer
                  codec:
                    anyOf:
                    - type: integer
                    - type: string
                    description: Codec bounds the bytes that go into and come out
                      of the YAML and gzip imports in one pass. The default is 32Mi.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  events:
                    description: Events bounds the Events of one pass. The default
                      is 20.
                    format: int32
                    minimum: 1
                    type: integer
                  execOutput:
                    anyOf:
                    - type: integer
                    - type: string
                    description: ExecOutput bounds the output of one kube_exec. The
                      default is 1Mi.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  execTimeout:
                    description: ExecTimeout bounds one kube_exec. The default is
                      30s.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a positive duration such as 30s
                      rule: self.matches('^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$')
                        && duration(self) > duration('0s')
                  hostCalls:
                    description: HostCalls bounds the host calls of one pass. Each
                      object of a kube_apply counts as one. The default is 10000.
                    format: int32
                    minimum: 1
                    type: integer
                  httpBody:
                    anyOf:
                    - type: integer
                    - type: string
                    description: HTTPBody bounds the body of an http_fetch request
                      or response. The default is 16Mi.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  httpTimeout:
                    description: HTTPTimeout bounds one http_fetch, redirects included.
                      The default is 30s.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a positive duration such as 30s
                      rule: self.matches('^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$')
                        && duration(self) > duration('0s')
                  logs:
                    anyOf:
                    - type: integer
                    - type: string
                    description: Logs bounds the log output of one pass. The default
                      is 256Ki.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  memory:
                    anyOf:
                    - type: integer
                    - type: string
                    description: Memory bounds the linear memory, tables and host
                      buffers of one pass. The default is 128Mi.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  metricSeries:
                    description: MetricSeries bounds the plugin's own Prometheus series,
                      over all objects. The default is 10000.
                    format: int32
                    minimum: 1
                    type: integer
                  moduleSize:
                    anyOf:
                    - type: integer
                    - type: string
                    description: ModuleSize bounds the wasm file. The default is 64Mi.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  output:
                    anyOf:
                    - type: integer
                    - type: string
                    description: Output bounds the output of one phase. The default
                      is 1Mi.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  stack:
                    anyOf:
                    - type: integer
                    - type: string
                    description: Stack bounds the call stack, as estimated from the
                      functions on it. The default is 32Mi.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  state:
                    anyOf:
                    - type: integer
                    - type: string
                    description: State bounds the state that the plugin sets in one
                      pass. The default is 16Mi.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  tcpBytes:
                    anyOf:
                    - type: integer
                    - type: string
                    description: TCPBytes bounds the bytes that the connections of
                      one pass send and receive. The default is 32Mi.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  tcpConnections:
                    description: TCPConnections bounds the connections that are open
                      at once in one pass. The default is 16.
                    format: int32
                    minimum: 1
                    type: integer
                  tcpTimeout:
                    description: TCPTimeout bounds the time that one pass waits for
                      its connections. The default is 30s.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a positive duration such as 30s
                      rule: self.matches('^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$')
                        && duration(self) > duration('0s')
                  timeout:
                    description: Timeout bounds the time that one phase runs, not
                      counting time spent in host calls. The default is 10s.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a positive duration such as 30s
                      rule: self.matches('^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$')
                        && duration(self) > duration('0s')
                  watches:
                    description: Watches bounds the watches that the plugin's reads
                      and applies need in one pass. The default is 50.
                    format: int32
                    minimum: 1
                    type: integer
                type: object
              rollout:
                description: Rollout says how a new version replaces the last good
                  one.
                properties:
                  approved:
                    description: |-
                      Approved lets the version with this digest do what status.awaitingApproval lists. Set it to status.wanted.digest,
                      or run stagehost approve. It counts for one rollout.
                    pattern: ^(sha256:[0-9a-f]{64})?$
                    type: string
                  maxPrunePercent:
                    description: |-
                      MaxPrunePercent is how much smaller a new version may make the number of children with no approval, if it deletes
                      10 or more. The default is 50, and 100 turns the check off.
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                  probation:
                    description: Probation is the least time for which a new version
                      is watched, with its pruning held. The default is 10s.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 30s
                      rule: self.matches('^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$')
                        && duration(self) >= duration('0s')
                  selector:
                    description: Selector gives a new version only to the objects
                      it picks. Remove it to give that version to all.
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
                              type: string
                            operator:
                              description: |-
                                operator represents a key's relationship to a set of values.
                                Valid operators are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: |-
                                values is an array of string values. If the operator is In or NotIn,
                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced during a strategic
                                merge patch.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: |-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                type: object
              serviceAccount:
                description: ServiceAccount is whom the plugin acts as in the host's
                  cluster, within its grants. Without it that is the host.
                properties:
                  name:
                    description: Name is the name of the ServiceAccount.
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  namespace:
                    description: Namespace is the namespace of the ServiceAccount.
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                - namespace
                type: object
              source:
                description: Source is where the module is pulled from. Without it,
                  the module is a file in the plugin directory.
                properties:
                  caBundle:
                    description: CABundle holds PEM certificates to trust besides
                      the system's.
                    type: string
                  https:
                    description: HTTPSSource is a module on a web server. If it must
                      be signed, its bundle is at the same path plus .sigstore.json.
                    properties:
                      digest:
                        description: Digest is the module's.
                        pattern: ^sha256:[0-9a-f]{64}$
                        type: string
                      url:
                        description: URL is where the module is downloaded from.
                        maxLength: 2048
                        pattern: ^https://[^/@#]+/[^#]*$
                        type: string
                    required:
                    - digest
                    - url
                    type: object
                  oci:
                    description: OCISource is a wasm artifact in a registry.
                    properties:
                      interval:
                        description: Interval is how often a tag is polled. The default
                          is 5m.
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration of at least 1s
                          rule: self.matches('^([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+$')
                            && duration(self) >= duration('1s')
                      plainHTTP:
                        description: PlainHTTP reaches the registry with no TLS.
                        type: boolean
                      pullSecret:
                        description: PullSecret is of type kubernetes.io/dockerconfigjson.
                        properties:
                          name:
                            description: Name is the name of the Secret.
                            minLength: 1
                            type: string
                          namespace:
                            description: Namespace is the namespace of the Secret.
                            minLength: 1
                            type: string
                        required:
                        - name
                        - namespace
                        type: object
                      reference:
                        description: Reference is registry/repository with :tag, @sha256:digest
                          or both. A tag alone is polled.
                        maxLength: 1024
                        minLength: 1
                        type: string
                    required:
                    - reference
                    type: object
                type: object
                x-kubernetes-validations:
                - message: set one of oci and https
                  rule: has(self.oci) != has(self.https)
              verification:
                description: Verification names the signers of which one must have
                  signed a module before it is put into service.
                properties:
                  identities:
                    description: Identities are for keyless signatures. The host needs
                      --trusted-root for them.
                    items:
                      description: SignerIdentity is whom a signing certificate was
                        issued to.
                      properties:
                        issuer:
                          description: Issuer is the URL of the OpenID Connect provider.
                          minLength: 1
                          type: string
                        subject:
                          description: Subject is a regular expression that must match
                            the whole of the certificate's subject alternative name.
                          minLength: 1
                          type: string
                      required:
                      - issuer
                      - subject
                      type: object
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                  publicKeys:
                    description: PublicKeys are PEM, as in cosign.pub.
                    items:
                      type: string
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
                x-kubernetes-validations:
                - message: set publicKeys or identities
                  rule: has(self.publicKeys) || has(self.identities)
            type: object
            x-kubernetes-validations:
            - message: verification needs a source; a file in the plugin directory
                is not verified
              rule: has(self.source) || !has(self.verification)
          status:
            description: PluginStatus is what the host knows of a plugin.
            properties:
              awaitingApproval:
                description: AwaitingApproval lists what the serving version would
                  delete or drop, and may not until spec.rollout.approved is set.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              conditions:
                description: Conditions are Ready and, for a plugin with a source,
                  Pulled.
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
              file:
                description: File is the name of the module in the plugin directory.
                type: string
              lastGood:
                description: LastGood is the newest version that has proved itself,
                  and what the host falls back to. During a canary it serves the objects
                  that are not picked.
                properties:
                  config:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  digest:
                    description: Digest is the SHA-256 of the module.
                    type: string
                  limits:
                    description: Limits bound what a plugin may use. Each has a finite
                      default.
                    properties:
                      cache:
                        anyOf:
                        - type: integer
                        - type: string
                        description: Cache bounds what the plugin keeps with cache_set
                          and in memoized phases, over all namespaces. The default
                          is 32Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      celCost:
                        description: CELCost bounds the work of the CEL imports in
                          one pass. The default is 10000000.
                        format: int32
                        minimum: 1
                        type: integer
                      codec:
                        anyOf:
                        - type: integer
                        - type: string
                        description: Codec bounds the bytes that go into and come
                          out of the YAML and gzip imports in one pass. The default
                          is 32Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      events:
                        description: Events bounds the Events of one pass. The default
                          is 20.
                        format: int32
                        minimum: 1
                        type: integer
                      execOutput:
                        anyOf:
                        - type: integer
                        - type: string
                        description: ExecOutput bounds the output of one kube_exec.
                          The default is 1Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      execTimeout:
                        description: ExecTimeout bounds one kube_exec. The default
                          is 30s.
                        type: string
                        x-kubernetes-validations:
                        - message: must be a positive duration such as 30s
                          rule: self.matches('^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$')
                            && duration(self) > duration('0s')
                      hostCalls:
                        description: HostCalls bounds the host calls of one pass.
                          Each object of a kube_apply counts as one. The default is
                          10000.
                        format: int32
                        minimum: 1
                        type: integer
                      httpBody:
                        anyOf:
                        - type: integer
                        - type: string
                        description: HTTPBody bounds the body of an http_fetch request
                          or response. The default is 16Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      httpTimeout:
                        description: HTTPTimeout bounds one http_fetch, redirects
                          included. The default is 30s.
                        type: string
                        x-kubernetes-validations:
                        - message: must be a positive duration such as 30s
                          rule: self.matches('^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$')
                            && duration(self) > duration('0s')
                      logs:
                        anyOf:
                        - type: integer
                        - type: string
                        description: Logs bounds the log output of one pass. The default
                          is 256Ki.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      memory:
                        anyOf:
                        - type: integer
                        - type: string
                        description: Memory bounds the linear memory, tables and host
                          buffers of one pass. The default is 128Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      metricSeries:
                        description: MetricSeries bounds the plugin's own Prometheus
                          series, over all objects. The default is 10000.
                        format: int32
                        minimum: 1
                        type: integer
                      moduleSize:
                        anyOf:
                        - type: integer
                        - type: string
                        description: ModuleSize bounds the wasm file. The default
                          is 64Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      output:
                        anyOf:
                        - type: integer
                        - type: string
                        description: Output bounds the output of one phase. The default
                          is 1Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      stack:
                        anyOf:
                        - type: integer
                        - type: string
                        description: Stack bounds the call stack, as estimated from
                          the functions on it. The default is 32Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      state:
                        anyOf:
                        - type: integer
                        - type: string
                        description: State bounds the state that the plugin sets in
                          one pass. The default is 16Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      tcpBytes:
                        anyOf:
                        - type: integer
                        - type: string
                        description: TCPBytes bounds the bytes that the connections
                          of one pass send and receive. The default is 32Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      tcpConnections:
                        description: TCPConnections bounds the connections that are
                          open at once in one pass. The default is 16.
                        format: int32
                        minimum: 1
                        type: integer
                      tcpTimeout:
                        description: TCPTimeout bounds the time that one pass waits
                          for its connections. The default is 30s.
                        type: string
                        x-kubernetes-validations:
                        - message: must be a positive duration such as 30s
                          rule: self.matches('^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$')
                            && duration(self) > duration('0s')
                      timeout:
                        description: Timeout bounds the time that one phase runs,
                          not counting time spent in host calls. The default is 10s.
                        type: string
                        x-kubernetes-validations:
                        - message: must be a positive duration such as 30s
                          rule: self.matches('^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$')
                            && duration(self) > duration('0s')
                      watches:
                        description: Watches bounds the watches that the plugin's
                          reads and applies need in one pass. The default is 50.
                        format: int32
                        minimum: 1
                        type: integer
                    type: object
                  source:
                    description: 'Source is where it was pulled from: an OCI reference
                      with the manifest''s digest, or a URL with # and the module''s.'
                    type: string
                  version:
                    description: Version is what the module calls itself.
                    type: string
                type: object
              migrations:
                description: Migrations are the CRDs whose objects are being rewritten
                  in a new storage version.
                items:
                  description: Migration is how far the objects of a CRD have been
                    rewritten.
                  properties:
                    crd:
                      type: string
                    migrated:
                      description: Migrated counts the objects that are done, of Total.
                      format: int32
                      type: integer
                    problem:
                      description: Problem is what holds the migration up.
                      type: string
                    to:
                      description: To is the storage version.
                      type: string
                    total:
                      format: int32
                      type: integer
                  required:
                  - crd
                  - migrated
                  - to
                  - total
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              requestCrash:
                description: |-
                  RequestCrash is a crash of a version on probation on a request of the API server's. Any replica may set it, and
                  the leader then rolls that version back.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              requested:
                description: Requested is what the wanted version asks for, in the
                  form of spec.grants.
                properties:
                  http:
                    description: HTTP are the origins that the plugin may send requests
                      to.
                    items:
                      description: HTTPGrant allows http_fetch to reach an origin.
                      properties:
                        optional:
                          description: Optional marks, in status.requested, what the
                            plugin can load without. A grant ignores it.
                          type: boolean
                        origin:
                          description: Origin is scheme://host[:port], or * for every
                            origin with a public address. A label of the host may
                            be * or hold {namespace}.
                          pattern: ^(\*|https?://[^/?#@]+/?)$
                          type: string
                      required:
                      - origin
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  kinds:
                    description: |-
                      Kinds are the kinds that the plugin may take part in reconciling. If this is left out, a file in the plugin
                      directory gets the kinds that it asks for, and a module with a source gets none.
                    items:
                      description: KindGrant allows a plugin a part in reconciling
                        a kind.
                      properties:
                        group:
                          description: Group is an API group, or *.
                          type: string
                        kind:
                          description: Kind is a kind, or *.
                          minLength: 1
                          type: string
                        kubeSystem:
                          description: KubeSystem has mutate and validate hold in
                            namespace kube-system too.
                          type: boolean
                        optional:
                          description: Optional marks, in status.requested, what the
                            plugin can load without. A grant ignores it.
                          type: boolean
                        verbs:
                          description: |-
                            Verbs: provide the kind, extend its pipeline, replace one of its phases, be bound to it, install its CRD,
                            provide it in every cluster of the fleet, and mutate, validate or convert its objects for the API server.
                            An imported operator needs operate too, which gives its kube verbs the meaning that they have in RBAC.
                          items:
                            enum:
                            - provide
                            - extend
                            - replace
                            - bind
                            - install
                            - fleet
                            - mutate
                            - validate
                            - convert
                            - operate
                            - '*'
                            type: string
                          minItems: 1
                          type: array
                      required:
                      - group
                      - kind
                      - verbs
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  kube:
                    description: Kube are the requests that the plugin may make of
                      the API server.
                    items:
                      description: KubeGrant allows verbs on resources, by default
                        only in the reconciled object's namespace.
                      properties:
                        apiGroups:
                          description: APIGroups are as in an RBAC rule. The core
                            group is "".
                          items:
                            type: string
                          minItems: 1
                          type: array
                        clusters:
                          description: |-
                            Clusters are where the grant holds, in place of the reconciled object's cluster. Each is a name, in which * is
                            any text and {namespace} the object's namespace.
                          items:
                            type: string
                          type: array
                        namespaces:
                          description: Namespaces are where the grant holds, in place
                            of the reconciled object's namespace.
                          items:
                            type: string
                          type: array
                        optional:
                          description: Optional marks, in status.requested, what the
                            plugin can load without. A grant ignores it.
                          type: boolean
                        resourceNames:
                          description: ResourceNames narrow the grant to objects with
                            these names.
                          items:
                            type: string
                          type: array
                        resources:
                          description: Resources are plural names, as in an RBAC rule.
                          items:
                            type: string
                          minItems: 1
                          type: array
                        scope:
                          description: Scope "cluster" covers every namespace, and
                            cluster-scoped objects.
                          enum:
                          - cluster
                          - namespace
                          type: string
                        verbs:
                          description: Verbs are get, list, apply, adopt, create,
                            patch, delete or *. An imported operator also has update
                            and deletecollection.
                          items:
                            enum:
                            - get
                            - list
                            - apply
                            - adopt
                            - create
                            - patch
                            - delete
                            - update
                            - deletecollection
                            - '*'
                            type: string
                          minItems: 1
                          type: array
                      required:
                      - apiGroups
                      - resources
                      - verbs
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  state:
                    description: State are the keys of other plugins' state that the
                      plugin may use.
                    items:
                      description: StateGrant allows access to another plugin's state.
                        Writing to it borrows that plugin's rights.
                      properties:
                        key:
                          description: Key is "plugin/key".
                          pattern: ^[^/]+/.+$
                          type: string
                        optional:
                          description: Optional marks, in status.requested, what the
                            plugin can load without. A grant ignores it.
                          type: boolean
                        write:
                          description: Write lets the plugin set the key as well as
                            read it.
                          type: boolean
                      required:
                      - key
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  tcp:
                    description: TCP are the addresses that the plugin may connect
                      to.
                    items:
                      description: TCPGrant allows tcp_open to reach an address.
                      properties:
                        address:
                          description: Address is host:port, or * for every public
                            address. A label of the host may be * or hold {namespace}.
                          pattern: ^(\*|[^/?#@]+:[0-9]{1,5})$
                          type: string
                        optional:
                          description: Optional marks, in status.requested, what the
                            plugin can load without. A grant ignores it.
                          type: boolean
                      required:
                      - address
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              rolledBack:
                description: RolledBack is set from an automatic rollback until another
                  version is wanted.
                properties:
                  cause:
                    description: Cause names an object that the version crashed on,
                      and how.
                    type: string
                  config:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  digest:
                    description: Digest is the SHA-256 of the module.
                    type: string
                  limits:
                    description: Limits bound what a plugin may use. Each has a finite
                      default.
                    properties:
                      cache:
                        anyOf:
                        - type: integer
                        - type: string
                        description: Cache bounds what the plugin keeps with cache_set
                          and in memoized phases, over all namespaces. The default
                          is 32Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      celCost:
                        description: CELCost bounds the work of the CEL imports in
                          one pass. The default is 10000000.
                        format: int32
                        minimum: 1
                        type: integer
                      codec:
                        anyOf:
                        - type: integer
                        - type: string
                        description: Codec bounds the bytes that go into and come
                          out of the YAML and gzip imports in one pass. The default
                          is 32Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      events:
                        description: Events bounds the Events of one pass. The default
                          is 20.
                        format: int32
                        minimum: 1
                        type: integer
                      execOutput:
                        anyOf:
                        - type: integer
                        - type: string
                        description: ExecOutput bounds the output of one kube_exec.
                          The default is 1Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      execTimeout:
                        description: ExecTimeout bounds one kube_exec. The default
                          is 30s.
                        type: string
                        x-kubernetes-validations:
                        - message: must be a positive duration such as 30s
                          rule: self.matches('^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$')
                            && duration(self) > duration('0s')
                      hostCalls:
                        description: HostCalls bounds the host calls of one pass.
                          Each object of a kube_apply counts as one. The default is
                          10000.
                        format: int32
                        minimum: 1
                        type: integer
                      httpBody:
                        anyOf:
                        - type: integer
                        - type: string
                        description: HTTPBody bounds the body of an http_fetch request
                          or response. The default is 16Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      httpTimeout:
                        description: HTTPTimeout bounds one http_fetch, redirects
                          included. The default is 30s.
                        type: string
                        x-kubernetes-validations:
                        - message: must be a positive duration such as 30s
                          rule: self.matches('^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$')
                            && duration(self) > duration('0s')
                      logs:
                        anyOf:
                        - type: integer
                        - type: string
                        description: Logs bounds the log output of one pass. The default
                          is 256Ki.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      memory:
                        anyOf:
                        - type: integer
                        - type: string
                        description: Memory bounds the linear memory, tables and host
                          buffers of one pass. The default is 128Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      metricSeries:
                        description: MetricSeries bounds the plugin's own Prometheus
                          series, over all objects. The default is 10000.
                        format: int32
                        minimum: 1
                        type: integer
                      moduleSize:
                        anyOf:
                        - type: integer
                        - type: string
                        description: ModuleSize bounds the wasm file. The default
                          is 64Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      output:
                        anyOf:
                        - type: integer
                        - type: string
                        description: Output bounds the output of one phase. The default
                          is 1Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      stack:
                        anyOf:
                        - type: integer
                        - type: string
                        description: Stack bounds the call stack, as estimated from
                          the functions on it. The default is 32Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      state:
                        anyOf:
                        - type: integer
                        - type: string
                        description: State bounds the state that the plugin sets in
                          one pass. The default is 16Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      tcpBytes:
                        anyOf:
                        - type: integer
                        - type: string
                        description: TCPBytes bounds the bytes that the connections
                          of one pass send and receive. The default is 32Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      tcpConnections:
                        description: TCPConnections bounds the connections that are
                          open at once in one pass. The default is 16.
                        format: int32
                        minimum: 1
                        type: integer
                      tcpTimeout:
                        description: TCPTimeout bounds the time that one pass waits
                          for its connections. The default is 30s.
                        type: string
                        x-kubernetes-validations:
                        - message: must be a positive duration such as 30s
                          rule: self.matches('^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$')
                            && duration(self) > duration('0s')
                      timeout:
                        description: Timeout bounds the time that one phase runs,
                          not counting time spent in host calls. The default is 10s.
                        type: string
                        x-kubernetes-validations:
                        - message: must be a positive duration such as 30s
                          rule: self.matches('^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$')
                            && duration(self) > duration('0s')
                      watches:
                        description: Watches bounds the watches that the plugin's
                          reads and applies need in one pass. The default is 50.
                        format: int32
                        minimum: 1
                        type: integer
                    type: object
                  source:
                    description: 'Source is where it was pulled from: an OCI reference
                      with the manifest''s digest, or a URL with # and the module''s.'
                    type: string
                  version:
                    description: Version is what the module calls itself.
                    type: string
                required:
                - cause
                type: object
              serving:
                description: Serving is the newest version that objects get.
                properties:
                  config:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  digest:
                    description: Digest is the SHA-256 of the module.
                    type: string
                  limits:
                    description: Limits bound what a plugin may use. Each has a finite
                      default.
                    properties:
                      cache:
                        anyOf:
                        - type: integer
                        - type: string
                        description: Cache bounds what the plugin keeps with cache_set
                          and in memoized phases, over all namespaces. The default
                          is 32Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      celCost:
                        description: CELCost bounds the work of the CEL imports in
                          one pass. The default is 10000000.
                        format: int32
                        minimum: 1
                        type: integer
                      codec:
                        anyOf:
                        - type: integer
                        - type: string
                        description: Codec bounds the bytes that go into and come
                          out of the YAML and gzip imports in one pass. The default
                          is 32Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      events:
                        description: Events bounds the Events of one pass. The default
                          is 20.
                        format: int32
                        minimum: 1
                        type: integer
                      execOutput:
                        anyOf:
                        - type: integer
                        - type: string
                        description: ExecOutput bounds the output of one kube_exec.
                          The default is 1Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      execTimeout:
                        description: ExecTimeout bounds one kube_exec. The default
                          is 30s.
                        type: string
                        x-kubernetes-validations:
                        - message: must be a positive duration such as 30s
                          rule: self.matches('^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$')
                            && duration(self) > duration('0s')
                      hostCalls:
                        description: HostCalls bounds the host calls of one pass.
                          Each object of a kube_apply counts as one. The default is
                          10000.
                        format: int32
                        minimum: 1
                        type: integer
                      httpBody:
                        anyOf:
                        - type: integer
                        - type: string
                        description: HTTPBody bounds the body of an http_fetch request
                          or response. The default is 16Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      httpTimeout:
                        description: HTTPTimeout bounds one http_fetch, redirects
                          included. The default is 30s.
                        type: string
                        x-kubernetes-validations:
                        - message: must be a positive duration such as 30s
                          rule: self.matches('^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$')
                            && duration(self) > duration('0s')
                      logs:
                        anyOf:
                        - type: integer
                        - type: string
                        description: Logs bounds the log output of one pass. The default
                          is 256Ki.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      memory:
                        anyOf:
                        - type: integer
                        - type: string
                        description: Memory bounds the linear memory, tables and host
                          buffers of one pass. The default is 128Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      metricSeries:
                        description: MetricSeries bounds the plugin's own Prometheus
                          series, over all objects. The default is 10000.
                        format: int32
                        minimum: 1
                        type: integer
                      moduleSize:
                        anyOf:
                        - type: integer
                        - type: string
                        description: ModuleSize bounds the wasm file. The default
                          is 64Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      output:
                        anyOf:
                        - type: integer
                        - type: string
                        description: Output bounds the output of one phase. The default
                          is 1Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      stack:
                        anyOf:
                        - type: integer
                        - type: string
                        description: Stack bounds the call stack, as estimated from
                          the functions on it. The default is 32Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      state:
                        anyOf:
                        - type: integer
                        - type: string
                        description: State bounds the state that the plugin sets in
                          one pass. The default is 16Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      tcpBytes:
                        anyOf:
                        - type: integer
                        - type: string
                        description: TCPBytes bounds the bytes that the connections
                          of one pass send and receive. The default is 32Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      tcpConnections:
                        description: TCPConnections bounds the connections that are
                          open at once in one pass. The default is 16.
                        format: int32
                        minimum: 1
                        type: integer
                      tcpTimeout:
                        description: TCPTimeout bounds the time that one pass waits
                          for its connections. The default is 30s.
                        type: string
                        x-kubernetes-validations:
                        - message: must be a positive duration such as 30s
                          rule: self.matches('^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$')
                            && duration(self) > duration('0s')
                      timeout:
                        description: Timeout bounds the time that one phase runs,
                          not counting time spent in host calls. The default is 10s.
                        type: string
                        x-kubernetes-validations:
                        - message: must be a positive duration such as 30s
                          rule: self.matches('^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$')
                            && duration(self) > duration('0s')
                      watches:
                        description: Watches bounds the watches that the plugin's
                          reads and applies need in one pass. The default is 50.
                        format: int32
                        minimum: 1
                        type: integer
                    type: object
                  source:
                    description: 'Source is where it was pulled from: an OCI reference
                      with the manifest''s digest, or a URL with # and the module''s.'
                    type: string
                  version:
                    description: Version is what the module calls itself.
                    type: string
                type: object
              shards:
                description: Shards holds what each shard says of the plugin. The
                  rest of the status then follows from these.
                items:
                  description: ShardStatus is how a plugin stands in one shard. Its
                    versions have the form of those in the status itself.
                  properties:
                    awaitingApproval:
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    conditions:
                      items:
                        description: Condition contains details for one aspect of
                          the current state of this API Resource.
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
                            description: status of the condition, one of True, False,
                              Unknown.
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
                    lastGood:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    lease:
                      description: Lease is the shard's, as namespace/name. The entry
                        is dropped once that is gone or long expired.
                      type: string
                    name:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    rolledBack:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    serving:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    tried:
                      description: Tried is set once the serving version has been
                        through its probation in this shard.
                      type: boolean
                    usedApprovals:
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    wanted:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    wantedSince:
                      description: WantedSince is when the shard came to want that
                        module. It is unset if it joined the others with it.
                      format: date-time
                      type: string
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              usedApprovals:
                description: |-
                  UsedApprovals are the last values of spec.rollout.approved that have had their effect. To give one again, remove
                  that field first.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              wanted:
                description: Wanted is the version that the file or source, and the
                  spec, ask for.
                properties:
                  config:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  digest:
                    description: Digest is the SHA-256 of the module.
                    type: string
                  limits:
                    description: Limits bound what a plugin may use. Each has a finite
                      default.
                    properties:
                      cache:
                        anyOf:
                        - type: integer
                        - type: string
                        description: Cache bounds what the plugin keeps with cache_set
                          and in memoized phases, over all namespaces. The default
                          is 32Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      celCost:
                        description: CELCost bounds the work of the CEL imports in
                          one pass. The default is 10000000.
                        format: int32
                        minimum: 1
                        type: integer
                      codec:
                        anyOf:
                        - type: integer
                        - type: string
                        description: Codec bounds the bytes that go into and come
                          out of the YAML and gzip imports in one pass. The default
                          is 32Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      events:
                        description: Events bounds the Events of one pass. The default
                          is 20.
                        format: int32
                        minimum: 1
                        type: integer
                      execOutput:
                        anyOf:
                        - type: integer
                        - type: string
                        description: ExecOutput bounds the output of one kube_exec.
                          The default is 1Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      execTimeout:
                        description: ExecTimeout bounds one kube_exec. The default
                          is 30s.
                        type: string
                        x-kubernetes-validations:
                        - message: must be a positive duration such as 30s
                          rule: self.matches('^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$')
                            && duration(self) > duration('0s')
                      hostCalls:
                        description: HostCalls bounds the host calls of one pass.
                          Each object of a kube_apply counts as one. The default is
                          10000.
                        format: int32
                        minimum: 1
                        type: integer
                      httpBody:
                        anyOf:
                        - type: integer
                        - type: string
                        description: HTTPBody bounds the body of an http_fetch request
                          or response. The default is 16Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      httpTimeout:
                        description: HTTPTimeout bounds one http_fetch, redirects
                          included. The default is 30s.
                        type: string
                        x-kubernetes-validations:
                        - message: must be a positive duration such as 30s
                          rule: self.matches('^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$')
                            && duration(self) > duration('0s')
                      logs:
                        anyOf:
                        - type: integer
                        - type: string
                        description: Logs bounds the log output of one pass. The default
                          is 256Ki.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      memory:
                        anyOf:
                        - type: integer
                        - type: string
                        description: Memory bounds the linear memory, tables and host
                          buffers of one pass. The default is 128Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      metricSeries:
                        description: MetricSeries bounds the plugin's own Prometheus
                          series, over all objects. The default is 10000.
                        format: int32
                        minimum: 1
                        type: integer
                      moduleSize:
                        anyOf:
                        - type: integer
                        - type: string
                        description: ModuleSize bounds the wasm file. The default
                          is 64Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      output:
                        anyOf:
                        - type: integer
                        - type: string
                        description: Output bounds the output of one phase. The default
                          is 1Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      stack:
                        anyOf:
                        - type: integer
                        - type: string
                        description: Stack bounds the call stack, as estimated from
                          the functions on it. The default is 32Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      state:
                        anyOf:
                        - type: integer
                        - type: string
                        description: State bounds the state that the plugin sets in
                          one pass. The default is 16Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      tcpBytes:
                        anyOf:
                        - type: integer
                        - type: string
                        description: TCPBytes bounds the bytes that the connections
                          of one pass send and receive. The default is 32Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      tcpConnections:
                        description: TCPConnections bounds the connections that are
                          open at once in one pass. The default is 16.
                        format: int32
                        minimum: 1
                        type: integer
                      tcpTimeout:
                        description: TCPTimeout bounds the time that one pass waits
                          for its connections. The default is 30s.
                        type: string
                        x-kubernetes-validations:
                        - message: must be a positive duration such as 30s
                          rule: self.matches('^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$')
                            && duration(self) > duration('0s')
                      timeout:
                        description: Timeout bounds the time that one phase runs,
                          not counting time spent in host calls. The default is 10s.
                        type: string
                        x-kubernetes-validations:
                        - message: must be a positive duration such as 30s
                          rule: self.matches('^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$')
                            && duration(self) > duration('0s')
                      watches:
                        description: Watches bounds the watches that the plugin's
                          reads and applies need in one pass. The default is 50.
                        format: int32
                        minimum: 1
                        type: integer
                    type: object
                  source:
                    description: 'Source is where it was pulled from: an OCI reference
                      with the manifest''s digest, or a URL with # and the module''s.'
                    type: string
                  version:
                    description: Version is what the module calls itself.
                    type: string
                type: object
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
