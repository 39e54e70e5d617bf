// make generate writes this file from api/abi. Edit that.

/** ApplyFailure is one object that kube_apply could not apply. */
export interface ApplyFailure {
  apiVersion: string;
  /** Cluster defaults to the reconciled object's. */
  cluster?: string;
  /** Index is the object's place in ApplyRequest.Objects. */
  index: number;
  kind: string;
  message: string;
  name?: string;
  /** Namespace defaults to the reconciled object's, for a namespaced kind. */
  namespace?: string;
  reason: string;
}

/** ApplyOptions hold for every object of an ApplyRequest. */
export interface ApplyOptions {
  /** Adopt takes over an existing object that is nobody's child. It needs the adopt verb. */
  adopt?: boolean;
  /** CheckFirst has the API server try all the writes before any is made, if one would change an existing object. If any fails, none is made. */
  checkFirst?: boolean;
  /** CreateOnly never updates the object, and returns what is stored. A later pass that reads the child by name keeps it, with no need to apply it again. */
  createOnly?: boolean;
  /** DropUnknownFields leaves out the fields that the API server does not know, which an apply is refused for. */
  dropUnknownFields?: boolean;
  /** IgnoreFields are set at creation only. Each is a dotted path (spec.replicas) or a JSON pointer. */
  ignoreFields?: string[];
  /** Independent is for an apply in another cluster. If it fails, the children in that cluster are kept, and the phase's others are pruned as if it had not. */
  independent?: boolean;
  /** KeepStoredFields is for a CustomResourceDefinition. If the new schema would drop a field that stored objects hold, or leave them invalid, the host applies one that has room for them, and sets AnnotationWouldLose. It defaults to true for a change that came with a new version of the plugin, and otherwise to false. */
  keepStoredFields?: boolean;
  /** OwnerReference defaults to true wherever Kubernetes allows one. */
  ownerReference?: boolean;
  /** PreviousManagers are field managers whose fields an adoption takes over too. */
  previousManagers?: string[];
  /** Recreate deletes and creates a child that cannot be changed in place, unless it is retained or holds data. A StatefulSet's Pods and claims outlive it. It needs the delete verb. */
  recreate?: boolean;
  /** Retain means no owner reference, and never pruned or deleted. It defaults to true for CRDs and Namespaces. */
  retain?: boolean;
}

/** ApplyRequest is the request of kube_apply. */
export interface ApplyRequest {
  /** Adopt takes over an existing object that is nobody's child. It needs the adopt verb. */
  adopt?: boolean;
  /** CheckFirst has the API server try all the writes before any is made, if one would change an existing object. If any fails, none is made. */
  checkFirst?: boolean;
  cluster?: string;
  /** CreateOnly never updates the object, and returns what is stored. A later pass that reads the child by name keeps it, with no need to apply it again. */
  createOnly?: boolean;
  /** DropUnknownFields leaves out the fields that the API server does not know, which an apply is refused for. */
  dropUnknownFields?: boolean;
  /** IgnoreFields are set at creation only. Each is a dotted path (spec.replicas) or a JSON pointer. */
  ignoreFields?: string[];
  /** Independent is for an apply in another cluster. If it fails, the children in that cluster are kept, and the phase's others are pruned as if it had not. */
  independent?: boolean;
  /** KeepStoredFields is for a CustomResourceDefinition. If the new schema would drop a field that stored objects hold, or leave them invalid, the host applies one that has room for them, and sets AnnotationWouldLose. It defaults to true for a change that came with a new version of the plugin, and otherwise to false. */
  keepStoredFields?: boolean;
  /** NoResult leaves the objects out of the result. Others' changes to their status, labels and annotations then cause no pass. */
  noResult?: boolean;
  objects?: unknown[];
  /** ObjectsFrom is a state key that holds the list, in place of Objects. The result then has no objects either. */
  objectsFrom?: string;
  /** OwnerReference defaults to true wherever Kubernetes allows one. */
  ownerReference?: boolean;
  /** PreviousManagers are field managers whose fields an adoption takes over too. */
  previousManagers?: string[];
  /** Recreate deletes and creates a child that cannot be changed in place, unless it is retained or holds data. A StatefulSet's Pods and claims outlive it. It needs the delete verb. */
  recreate?: boolean;
  /** Retain means no owner reference, and never pruned or deleted. It defaults to true for CRDs and Namespaces. */
  retain?: boolean;
}

/** ApplyResult is the result of kube_apply: the objects as stored, in the order of the request. */
export interface ApplyResult {
  objects: unknown[] | null;
}

/** Bytes is the request of yaml_decode, and the request and result of gzip_decode and gzip_encode. */
export interface Bytes {
  data: string | null;
}

/** CELChecked is the result of cel_check. */
export interface CELChecked {
  /** Results are in the order of the expressions. */
  results: CELType[] | null;
  /** Schemas hold, by variable, the part of its schema that cel_eval needs to tell floats and timestamps. */
  schemas?: Record<string, unknown>;
}

/** CELEvaluated is the result of cel_eval. */
export interface CELEvaluated {
  /** Results are in the order of the expressions. */
  results: CELValue[] | null;
}

/** CELOptions say how JSON becomes CEL values. Give cel_eval those that cel_check had. */
export interface CELOptions {
  /** Doubles makes a double of every number from json.unmarshal. Otherwise a whole one is an int. */
  doubles?: boolean;
  /** Formats makes bytes, a timestamp or a duration of a string whose schema has format byte, date or duration, as Kubernetes' own CEL does. A Secret's values are then bytes. A timestamp comes out in whole seconds of UTC. */
  formats?: boolean;
}

/** CELRequest is the request of cel_check and cel_eval. */
export interface CELRequest {
  /** Doubles makes a double of every number from json.unmarshal. Otherwise a whole one is an int. */
  doubles?: boolean;
  expressions: string[] | null;
  /** Formats makes bytes, a timestamp or a duration of a string whose schema has format byte, date or duration, as Kubernetes' own CEL does. A Secret's values are then bytes. A timestamp comes out in whole seconds of UTC. */
  formats?: boolean;
  variables?: CELVariable[];
}

/** CELType is what an expression gives, or what is wrong with it. */
export interface CELType {
  error?: string;
  /** Functions are those that it calls, sorted, apart from methods and operators. */
  functions?: string[];
  /** Schema is structural, so it can stand in a CRD. */
  schema?: unknown;
  /** Variables are those that it uses, sorted. */
  variables?: string[];
}

/** CELValue is what an expression gave. An empty optional is null. */
export interface CELValue {
  error?: string;
  /** HasBytes is set, under CELOptions.Formats, if the value is or holds bytes that have been turned into base64. */
  hasBytes?: boolean;
  /** Missing is set if the error is that a variable, field, key or index is not there. */
  missing?: boolean;
  /** Omitted is set if the value is null because it is omit(). */
  omitted?: boolean;
  /** Schema tells the types that JSON does not, if the value has any, under CELOptions.Formats. It is fit for a variable. */
  schema?: unknown;
  value?: unknown;
}

/** CELVariable is a name that expressions may use. With no kind and no schema it may hold anything. */
export interface CELVariable {
  /** APIVersion and Kind tell cel_check that it is a Kubernetes object. The host knows the schemas of built-in kinds. */
  apiVersion?: string;
  kind?: string;
  /** List tells cel_check that it is a list of what the other fields describe. */
  list?: boolean;
  name: string;
  /** Outline has cel_check know only the fields that this value has, and all within one that it has as a string. The schema of a whole kind is slow for a guest to read. */
  outline?: unknown;
  /** Schema is an OpenAPI schema, as in a CRD. */
  schema?: unknown;
  /** Value is for cel_eval. */
  value?: unknown;
}

/** ChildrenRequest is the request of kube_children. */
export interface ChildrenRequest {
  cluster?: string;
}

/** Cluster is one of the host's fleet. */
export interface Cluster {
  /** Connected is false while calls to it would fail. */
  connected: boolean;
  deleting?: boolean;
  labels?: Record<string, string>;
  message?: string;
  /** Name is what a request's cluster takes. */
  name: string;
  /** Reason and Message say why it is not connected, or why it is with an earlier kubeconfig. */
  reason?: string;
}

/** ClustersRequest is the request of kube_clusters. */
export interface ClustersRequest {
  labelSelector?: string;
}

/** ClustersResult is the result of kube_clusters: those that the plugin is granted, by name. */
export interface ClustersResult {
  items: Cluster[] | null;
}

/** Condition is a status condition as a phase sets it. The host adds the time and the generation. */
export interface Condition {
  message?: string;
  reason?: string;
  /** Status is True, False or Unknown. */
  status: string;
  type: string;
}

/** Connection is the result of tcp_open, and the request of tcp_close. */
export interface Connection {
  connection: number;
}

/** CreateRequest is the request of kube_create. */
export interface CreateRequest {
  cluster?: string;
  object: unknown;
}

/** DeleteRequest is the request of kube_delete. */
export interface DeleteRequest {
  apiVersion: string;
  /** Cluster defaults to the reconciled object's. */
  cluster?: string;
  kind: string;
  name?: string;
  /** Namespace defaults to the reconciled object's, for a namespaced kind. */
  namespace?: string;
  /** Propagation defaults to PropagationBackground. */
  propagation?: Propagation;
  /** UID, if set, deletes only the object that has it. */
  uid?: string;
}

/** DeleteResult is the result of kube_delete. */
export interface DeleteResult {
  /** Gone is false while finalizers or a grace period hold the object. */
  gone: boolean;
}

/** Description is the output of stagehost_describe. */
export interface Description {
  abi: number;
  /** CRDs holds YAML or JSON texts, each with one or more CustomResourceDefinitions to install. */
  crds?: string[];
  extends?: Extends[];
  name: string;
  permissions?: Permissions;
  provides?: Provides[];
  version?: string;
}

/** DiscoverResult is the result of kube_discover. */
export interface DiscoverResult {
  namespaced: boolean;
  resource: string;
}

/** Documents is the result of yaml_decode. */
export interface Documents {
  documents: unknown[] | null;
}

/** Error is a failed import call. */
export interface Error {
  /** Failures lists each object that kube_apply could not apply. The others were applied, unless ApplyOptions.CheckFirst held them back. */
  failures?: ApplyFailure[];
  message: string;
  /** Reason is a Kubernetes status reason, ReasonNoKindMatch, ReasonNoSuchCluster or ReasonOverBudget. */
  reason: string;
}

/** EventRequest is the request of event. */
export interface EventRequest {
  message: string;
  reason: string;
  /** Type is Normal, the default, or Warning. */
  type?: string;
}

/** ExecRequest is the request of kube_exec. */
export interface ExecRequest {
  /** Cluster is for later. The host refuses any of its fleet. */
  cluster?: string;
  /** Command is run with no shell. The API server's audit log shows it, so a secret belongs in Stdin. */
  command: string[] | null;
  container?: string;
  /** Name is the Pod's. Container may be left out if it has only one. */
  name: string;
  /** Namespace defaults to the reconciled object's. */
  namespace?: string;
  stdin?: string;
}

/** ExecResult is the result of kube_exec, whatever the exit code. */
export interface ExecResult {
  exitCode: number;
  stderr: string | null;
  stdout: string | null;
}

/** Extends adds one phase to the type of another plugin. */
export interface Extends {
  after?: string;
  /** At most one of Before, After and Replace is set, to "phase" or "plugin/phase". With none the phase goes last. */
  before?: string;
  group: string;
  kind: string;
  memoize?: Memoize;
  name: string;
  onFailure?: FailurePolicy;
  /** Operations and Optional are as in Phase. */
  operations?: Operation[];
  optional?: boolean;
  /** Provider picks one of several providers of the kind by Provides.Name. Empty extends them all. */
  provider?: string;
  replace?: string;
  stage: Stage;
}

/** FailurePolicy says what becomes of a pass, or of a request, when a phase fails. */
export type FailurePolicy = "fail" | "ignore";

/** FetchRequest is the request of http_fetch. */
export interface FetchRequest {
  body?: string;
  headers?: Record<string, string[]>;
  /** Method defaults to GET. */
  method?: string;
  /** NoRedirects returns a redirect, which the host otherwise follows. */
  noRedirects?: boolean;
  /** TimeoutMillis can shorten the plugin's limit. */
  timeoutMillis?: number;
  url: string;
}

/** FetchResult is the result of http_fetch, whatever the status code. */
export interface FetchResult {
  body: string | null;
  headers: Record<string, string[]> | null;
  status: number;
}

/** FieldError is one thing that is wrong with an object. */
export interface FieldError {
  /** Field is a path such as spec.ports[0].name. */
  field: string;
  message: string;
}

/** HTTPRule allows http_fetch to reach an origin. */
export interface HTTPRule {
  optional?: boolean;
  /** Origin is scheme://host[:port], or AnyOrigin. A label of the host may be * or hold {namespace}. */
  origin: string;
}

/** KeyRequest is the request of state_get, state_set, cache_get and cache_set. */
export interface KeyRequest {
  key: string;
  /** TTLMillis is for cache_set. Zero keeps the value until there is no room for it. */
  ttlMillis?: number;
  value?: unknown;
}

/** KubeRule allows verbs on resources. It holds only in the reconciled object's namespace unless it lists Namespaces or has ScopeCluster. */
export interface KubeRule {
  apiGroups: string[] | null;
  /** Clusters are where the rule holds, in place of the reconciled object's cluster. Each is a name, in which * is any text and {namespace} the object's namespace. */
  clusters?: string[];
  namespaces?: string[];
  /** Optional lets the plugin load with as much of the rule as the administrator grants. */
  optional?: boolean;
  resourceNames?: string[];
  resources: string[] | null;
  scope?: string;
  /** Verbs are get, list, apply, adopt, create, patch, delete, or *. */
  verbs: string[] | null;
}

/** ListRequest is the request of kube_list. */
export interface ListRequest {
  allNamespaces?: boolean;
  apiVersion: string;
  cluster?: string;
  continue?: string;
  /** FieldSelector is as kubectl writes it, for any field: "spec.cluster=db,status.phase!=Failed". A path that leads through a list has the value of each item. */
  fieldSelector?: string;
  kind: string;
  labelSelector?: string;
  limit?: number;
  namespace?: string;
}

/** ListResult is the result of kube_list and kube_children. */
export interface ListResult {
  continue?: string;
  /** FieldSelector repeats that of the request. A host that leaves it out is too old to know it, and has listed everything. */
  fieldSelector?: string;
  items: unknown[] | null;
}

/** Memoize lets the host skip a phase, and replay its effects, while its input and the answers to its calls stay the same. The phase must not depend on the clock, on randomness, or on what other phases leave in memory. */
export interface Memoize {
  /** Fields are the dotted paths of the object that the phase is given, besides its apiVersion, kind, name, namespace and UID. */
  fields?: string[];
}

/** MetricRequest is the request of metric. */
export interface MetricRequest {
  labels?: Record<string, string>;
  name: string;
  type: MetricType;
  value: number;
}

/** MetricType says what a value does to its series. */
export type MetricType = "counter" | "gauge";

/** ObjectRef names an object, and is the request of kube_get and kube_discover. */
export interface ObjectRef {
  apiVersion: string;
  /** Cluster defaults to the reconciled object's. */
  cluster?: string;
  kind: string;
  name?: string;
  /** Namespace defaults to the reconciled object's, for a namespaced kind. */
  namespace?: string;
}

/** Operation is what a request does to its object. */
export type Operation = "CREATE" | "UPDATE" | "DELETE";

/** Outcome is how a phase ended. */
export type Outcome = "continue" | "wait" | "retry" | "stop" | "skip";

/** PatchRequest is the request of kube_patch. */
export interface PatchRequest {
  apiVersion: string;
  /** Cluster defaults to the reconciled object's. */
  cluster?: string;
  kind: string;
  name?: string;
  /** Namespace defaults to the reconciled object's, for a namespaced kind. */
  namespace?: string;
  patch: unknown;
  subresource?: string;
  /** Type defaults to PatchMerge. */
  type?: PatchType;
}

/** PatchType is the format of a patch. */
export type PatchType = "merge" | "json";

/** Permissions is what a plugin asks to be allowed. */
export interface Permissions {
  http?: HTTPRule[];
  kube?: KubeRule[];
  state?: StateRule[];
  tcp?: TCPRule[];
}

/** Phase is a named step of a stage. */
export interface Phase {
  memoize?: Memoize;
  name: string;
  /** OnFailure is for a mutate or validate phase. */
  onFailure?: FailurePolicy;
  /** Operations are those that a validate phase runs on. The default is CREATE and UPDATE. */
  operations?: Operation[];
  /** Optional leaves a mutate or validate phase out where the host cannot be reached, or the verb is not granted. */
  optional?: boolean;
}

/** Previous is how a pass stood before its status stage. */
export interface Previous {
  message?: string;
  outcome: Outcome;
  phase?: string;
  reason?: string;
}

/** Propagation is what becomes of the objects that a deleted one owns. */
export type Propagation = "background" | "foreground" | "orphan";

/** Provides declares a provider type. */
export interface Provides {
  /** APIVersion and Kind are empty for an entry that ProviderTypes bind to kinds at run time. */
  apiVersion?: string;
  /** Finalizer defaults to stagehost.dev/finalizer, or stagehost.dev/finalizer-NAME for a named entry. */
  finalizer?: string;
  /** Fleet has the kind reconciled in every cluster of the host's fleet, and not in the host's own. */
  fleet?: boolean;
  kind?: string;
  /** Name lets several providers serve one kind. It qualifies the ProviderType, finalizer and children. */
  name?: string;
  /** OwnsStatus defaults to whether the plugin ships the kind's CRD, and to true for a bound entry. */
  ownsStatus?: boolean;
  /** PreviousFinalizers count as Finalizer, and are replaced by it. */
  previousFinalizers?: string[];
  /** Selector limits the type to objects with these labels. An object that leaves it runs the delete stage. */
  selector?: string;
  stages: Record<string, Phase[]> | null;
}

/** Request is what the API server asks about. */
export interface Request {
  /** APIVersion is the one that the convert stage is to give. */
  apiVersion?: string;
  dryRun: boolean;
  /** OldObject is the stored object, on UPDATE and DELETE. */
  oldObject?: unknown;
  /** Operation is empty in the convert stage. */
  operation?: Operation;
  userInfo?: UserInfo;
}

/** RequeueRequest is the request of requeue. */
export interface RequeueRequest {
  /** AfterMillis of 0 means at once, rate-limited. */
  afterMillis: number;
}

/** Response is what every import returns: a result or an error. */
export interface Response {
  error?: Error;
  result?: unknown;
}

/** RunInput is the input of stagehost_run. */
export interface RunInput {
  /** Cluster names the object's cluster. It is empty for the host's own. */
  cluster: string;
  config?: unknown;
  /** Object has no managedFields, and includes the changes of earlier phases. */
  object: unknown;
  phase: string;
  /** Previous tells the status stage how the stages before it ended. */
  previous?: Previous;
  /** Provider is the Provides.Name of the type being reconciled. */
  provider: string;
  /** Request is set in the stages mutate, validate and convert. */
  request?: Request;
  stage: Stage;
}

/** RunOutput is the output of stagehost_run. The zero value means continue. */
export interface RunOutput {
  conditions?: Condition[];
  /** Fields are what a stop finds wrong with the object, in those stages. */
  fields?: FieldError[];
  message?: string;
  /** Object is what a convert phase has made of the object. */
  object?: unknown;
  /** OmitHostStatus keeps the host from setting observedGeneration and the conditions Ready and Stalled in this pass, and from mending the reasons of Conditions. */
  omitHostStatus?: boolean;
  outcome?: Outcome;
  /** Patch is a mutate phase's change, as an RFC 6902 list. */
  patch?: unknown;
  reason?: string;
  /** RemoveConditions are the types to take off the object, before Conditions are set. */
  removeConditions?: string[];
  /** SetAnnotations are stored in the same way as the labels. */
  setAnnotations?: Record<string, string>;
  /** SetLabels are for a provider's preflight phase. Once that stage has passed, the host stores them on the object, in the request that adds the finalizer. */
  setLabels?: Record<string, string>;
  /** Status is a JSON merge patch to the object's status. */
  status?: unknown;
  /** Warnings are shown to whoever made the request, in the stages mutate and validate. */
  warnings?: string[];
}

/** Stage names one of the four parts of a pass, or one of the three questions that the API server asks. */
export type Stage = "preflight" | "normal" | "status" | "delete" | "mutate" | "validate" | "convert";

/** StateRule allows access to another plugin's state. */
export interface StateRule {
  /** Key is "plugin/key". */
  key: string;
  optional?: boolean;
  write?: boolean;
}

/** TCPOpenRequest is the request of tcp_open. */
export interface TCPOpenRequest {
  /** Address is host:port. */
  address: string;
  /** TimeoutMillis bounds the dial and the handshake. Zero leaves that to the host. */
  timeoutMillis?: number;
  /** TLS, if set, has the host do the handshake. The other calls then carry the plain bytes. */
  tls?: TLSOptions;
}

/** TCPReadRequest is the request of tcp_read. */
export interface TCPReadRequest {
  connection: number;
  /** Max is the most bytes to return. */
  max: number;
  /** TimeoutMillis of zero waits as long as the plugin's limit allows. */
  timeoutMillis?: number;
}

/** TCPReadResult is the result of tcp_read. With no data and no EOF, the timeout has passed. */
export interface TCPReadResult {
  data: string | null;
  eof: boolean;
}

/** TCPRule allows tcp_open to reach an address. */
export interface TCPRule {
  /** Address is host:port, or AnyOrigin. A label of the host may be * or hold {namespace}. */
  address: string;
  optional?: boolean;
}

/** TCPWriteRequest is the request of tcp_write. */
export interface TCPWriteRequest {
  connection: number;
  data: string | null;
  /** TimeoutMillis of zero waits as long as the plugin's limit allows. A write that times out closes its connection. */
  timeoutMillis?: number;
}

/** TLSOptions say how the host checks a server's certificate. */
export interface TLSOptions {
  /** CABundle is PEM, and is trusted in place of the system's roots. */
  caBundle?: string;
  /** ServerName defaults to the host of the address. */
  serverName?: string;
}

/** UserInfo says who made a request. */
export interface UserInfo {
  extra?: Record<string, string[]>;
  groups?: string[];
  uid?: string;
  username?: string;
}

/** Imports are the host's functions. Bytes are base64. */
export interface Imports {
  cache_get: { request: KeyRequest; result: unknown };
  cache_set: { request: KeyRequest; result: unknown };
  cel_check: { request: CELRequest; result: CELChecked };
  cel_eval: { request: CELRequest; result: CELEvaluated };
  event: { request: EventRequest; result: unknown };
  gzip_decode: { request: Bytes; result: Bytes };
  gzip_encode: { request: Bytes; result: Bytes };
  http_fetch: { request: FetchRequest; result: FetchResult };
  kube_apply: { request: ApplyRequest; result: ApplyResult };
  kube_children: { request: ChildrenRequest; result: ListResult };
  kube_clusters: { request: ClustersRequest; result: ClustersResult };
  kube_create: { request: CreateRequest; result: unknown };
  kube_delete: { request: DeleteRequest; result: DeleteResult };
  kube_discover: { request: ObjectRef; result: DiscoverResult };
  kube_exec: { request: ExecRequest; result: ExecResult };
  kube_get: { request: ObjectRef; result: unknown };
  kube_list: { request: ListRequest; result: ListResult };
  kube_patch: { request: PatchRequest; result: unknown };
  metric: { request: MetricRequest; result: unknown };
  requeue: { request: RequeueRequest; result: unknown };
  state_get: { request: KeyRequest; result: unknown };
  state_set: { request: KeyRequest; result: unknown };
  tcp_close: { request: Connection; result: unknown };
  tcp_open: { request: TCPOpenRequest; result: Connection };
  tcp_read: { request: TCPReadRequest; result: TCPReadResult };
  tcp_write: { request: TCPWriteRequest; result: unknown };
  yaml_decode: { request: Bytes; result: Documents };
}
