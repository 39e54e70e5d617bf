//! The wire types of the ABI, and the host's functions.
//!
//! Later releases add fields, so end a struct literal with `..Default::default()`.

// make generate writes this file from api/abi. Edit that.

use crate::wire::{base64, is_default, null_as_default};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

/// ApplyFailure is one object that kube_apply could not apply.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ApplyFailure {
    pub api_version: String,
    /// Cluster defaults to the reconciled object's.
    #[serde(skip_serializing_if = "is_default")]
    pub cluster: String,
    /// Index is the object's place in ApplyRequest.Objects.
    pub index: i64,
    pub kind: String,
    pub message: String,
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    /// Namespace defaults to the reconciled object's, for a namespaced kind.
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: String,
    pub reason: String,
}

/// ApplyOptions hold for every object of an ApplyRequest.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ApplyOptions {
    /// Adopt takes over an existing object that is nobody's child. It needs the adopt verb.
    #[serde(skip_serializing_if = "is_default")]
    pub adopt: bool,
    /// CheckFirst has the API server try all the writes before any is made, if one would change an existing object. If any fails, none is made.
    #[serde(skip_serializing_if = "is_default")]
    pub check_first: bool,
    /// CreateOnly never updates the object, and returns what is stored. A later pass that reads the child by name keeps it, with no need to apply it again.
    #[serde(skip_serializing_if = "is_default")]
    pub create_only: bool,
    /// DropUnknownFields leaves out the fields that the API server does not know, which an apply is refused for.
    #[serde(skip_serializing_if = "is_default")]
    pub drop_unknown_fields: bool,
    /// IgnoreFields are set at creation only. Each is a dotted path (spec.replicas) or a JSON pointer.
    #[serde(skip_serializing_if = "is_default")]
    pub ignore_fields: Vec<String>,
    /// Independent is for an apply in another cluster. If it fails, the children in that cluster are kept, and the phase's others are pruned as if it had not.
    #[serde(skip_serializing_if = "is_default")]
    pub independent: bool,
    /// KeepStoredFields is for a CustomResourceDefinition. If the new schema would drop a field that stored objects hold, or leave them invalid, the host applies one that has room for them, and sets AnnotationWouldLose. It defaults to true for a change that came with a new version of the plugin, and otherwise to false.
    #[serde(skip_serializing_if = "is_default")]
    pub keep_stored_fields: Option<bool>,
    /// OwnerReference defaults to true wherever Kubernetes allows one.
    #[serde(skip_serializing_if = "is_default")]
    pub owner_reference: Option<bool>,
    /// PreviousManagers are field managers whose fields an adoption takes over too.
    #[serde(skip_serializing_if = "is_default")]
    pub previous_managers: Vec<String>,
    /// Recreate deletes and creates a child that cannot be changed in place, unless it is retained or holds data. A StatefulSet's Pods and claims outlive it. It needs the delete verb.
    #[serde(skip_serializing_if = "is_default")]
    pub recreate: bool,
    /// Retain means no owner reference, and never pruned or deleted. It defaults to true for CRDs and Namespaces.
    #[serde(skip_serializing_if = "is_default")]
    pub retain: Option<bool>,
}

/// ApplyRequest is the request of kube_apply.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ApplyRequest {
    /// Adopt takes over an existing object that is nobody's child. It needs the adopt verb.
    #[serde(skip_serializing_if = "is_default")]
    pub adopt: bool,
    /// CheckFirst has the API server try all the writes before any is made, if one would change an existing object. If any fails, none is made.
    #[serde(skip_serializing_if = "is_default")]
    pub check_first: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub cluster: String,
    /// CreateOnly never updates the object, and returns what is stored. A later pass that reads the child by name keeps it, with no need to apply it again.
    #[serde(skip_serializing_if = "is_default")]
    pub create_only: bool,
    /// DropUnknownFields leaves out the fields that the API server does not know, which an apply is refused for.
    #[serde(skip_serializing_if = "is_default")]
    pub drop_unknown_fields: bool,
    /// IgnoreFields are set at creation only. Each is a dotted path (spec.replicas) or a JSON pointer.
    #[serde(skip_serializing_if = "is_default")]
    pub ignore_fields: Vec<String>,
    /// Independent is for an apply in another cluster. If it fails, the children in that cluster are kept, and the phase's others are pruned as if it had not.
    #[serde(skip_serializing_if = "is_default")]
    pub independent: bool,
    /// KeepStoredFields is for a CustomResourceDefinition. If the new schema would drop a field that stored objects hold, or leave them invalid, the host applies one that has room for them, and sets AnnotationWouldLose. It defaults to true for a change that came with a new version of the plugin, and otherwise to false.
    #[serde(skip_serializing_if = "is_default")]
    pub keep_stored_fields: Option<bool>,
    /// NoResult leaves the objects out of the result. Others' changes to their status, labels and annotations then cause no pass.
    #[serde(skip_serializing_if = "is_default")]
    pub no_result: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub objects: Vec<Value>,
    /// ObjectsFrom is a state key that holds the list, in place of Objects. The result then has no objects either.
    #[serde(skip_serializing_if = "is_default")]
    pub objects_from: String,
    /// OwnerReference defaults to true wherever Kubernetes allows one.
    #[serde(skip_serializing_if = "is_default")]
    pub owner_reference: Option<bool>,
    /// PreviousManagers are field managers whose fields an adoption takes over too.
    #[serde(skip_serializing_if = "is_default")]
    pub previous_managers: Vec<String>,
    /// Recreate deletes and creates a child that cannot be changed in place, unless it is retained or holds data. A StatefulSet's Pods and claims outlive it. It needs the delete verb.
    #[serde(skip_serializing_if = "is_default")]
    pub recreate: bool,
    /// Retain means no owner reference, and never pruned or deleted. It defaults to true for CRDs and Namespaces.
    #[serde(skip_serializing_if = "is_default")]
    pub retain: Option<bool>,
}

/// ApplyResult is the result of kube_apply: the objects as stored, in the order of the request.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ApplyResult {
    #[serde(deserialize_with = "null_as_default")]
    pub objects: Vec<Value>,
}

/// Bytes is the request of yaml_decode, and the request and result of gzip_decode and gzip_encode.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Bytes {
    #[serde(with = "base64")]
    pub data: Vec<u8>,
}

/// CELChecked is the result of cel_check.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CelChecked {
    /// Results are in the order of the expressions.
    #[serde(deserialize_with = "null_as_default")]
    pub results: Vec<CelType>,
    /// Schemas hold, by variable, the part of its schema that cel_eval needs to tell floats and timestamps.
    #[serde(skip_serializing_if = "is_default")]
    pub schemas: BTreeMap<String, Value>,
}

/// CELEvaluated is the result of cel_eval.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CelEvaluated {
    /// Results are in the order of the expressions.
    #[serde(deserialize_with = "null_as_default")]
    pub results: Vec<CelValue>,
}

/// CELOptions say how JSON becomes CEL values. Give cel_eval those that cel_check had.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CelOptions {
    /// Doubles makes a double of every number from json.unmarshal. Otherwise a whole one is an int.
    #[serde(skip_serializing_if = "is_default")]
    pub doubles: bool,
    /// Formats makes bytes, a timestamp or a duration of a string whose schema has format byte, date or duration, as Kubernetes' own CEL does. A Secret's values are then bytes. A timestamp comes out in whole seconds of UTC.
    #[serde(skip_serializing_if = "is_default")]
    pub formats: bool,
}

/// CELRequest is the request of cel_check and cel_eval.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CelRequest {
    /// Doubles makes a double of every number from json.unmarshal. Otherwise a whole one is an int.
    #[serde(skip_serializing_if = "is_default")]
    pub doubles: bool,
    #[serde(deserialize_with = "null_as_default")]
    pub expressions: Vec<String>,
    /// Formats makes bytes, a timestamp or a duration of a string whose schema has format byte, date or duration, as Kubernetes' own CEL does. A Secret's values are then bytes. A timestamp comes out in whole seconds of UTC.
    #[serde(skip_serializing_if = "is_default")]
    pub formats: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub variables: Vec<CelVariable>,
}

/// CELType is what an expression gives, or what is wrong with it.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CelType {
    #[serde(skip_serializing_if = "is_default")]
    pub error: String,
    /// Functions are those that it calls, sorted, apart from methods and operators.
    #[serde(skip_serializing_if = "is_default")]
    pub functions: Vec<String>,
    /// Schema is structural, so it can stand in a CRD.
    #[serde(skip_serializing_if = "is_default")]
    pub schema: Value,
    /// Variables are those that it uses, sorted.
    #[serde(skip_serializing_if = "is_default")]
    pub variables: Vec<String>,
}

/// CELValue is what an expression gave. An empty optional is null.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CelValue {
    #[serde(skip_serializing_if = "is_default")]
    pub error: String,
    /// HasBytes is set, under CELOptions.Formats, if the value is or holds bytes that have been turned into base64.
    #[serde(skip_serializing_if = "is_default")]
    pub has_bytes: bool,
    /// Missing is set if the error is that a variable, field, key or index is not there.
    #[serde(skip_serializing_if = "is_default")]
    pub missing: bool,
    /// Omitted is set if the value is null because it is omit().
    #[serde(skip_serializing_if = "is_default")]
    pub omitted: bool,
    /// Schema tells the types that JSON does not, if the value has any, under CELOptions.Formats. It is fit for a variable.
    #[serde(skip_serializing_if = "is_default")]
    pub schema: Value,
    #[serde(skip_serializing_if = "is_default")]
    pub value: Value,
}

/// CELVariable is a name that expressions may use. With no kind and no schema it may hold anything.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CelVariable {
    /// APIVersion and Kind tell cel_check that it is a Kubernetes object. The host knows the schemas of built-in kinds.
    #[serde(skip_serializing_if = "is_default")]
    pub api_version: String,
    #[serde(skip_serializing_if = "is_default")]
    pub kind: String,
    /// List tells cel_check that it is a list of what the other fields describe.
    #[serde(skip_serializing_if = "is_default")]
    pub list: bool,
    pub name: String,
    /// Outline has cel_check know only the fields that this value has, and all within one that it has as a string. The schema of a whole kind is slow for a guest to read.
    #[serde(skip_serializing_if = "is_default")]
    pub outline: Value,
    /// Schema is an OpenAPI schema, as in a CRD.
    #[serde(skip_serializing_if = "is_default")]
    pub schema: Value,
    /// Value is for cel_eval.
    #[serde(skip_serializing_if = "is_default")]
    pub value: Value,
}

/// ChildrenRequest is the request of kube_children.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ChildrenRequest {
    #[serde(skip_serializing_if = "is_default")]
    pub cluster: String,
}

/// Cluster is one of the host's fleet.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Cluster {
    /// Connected is false while calls to it would fail.
    pub connected: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub deleting: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
    /// Name is what a request's cluster takes.
    pub name: String,
    /// Reason and Message say why it is not connected, or why it is with an earlier kubeconfig.
    #[serde(skip_serializing_if = "is_default")]
    pub reason: String,
}

/// ClustersRequest is the request of kube_clusters.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClustersRequest {
    #[serde(skip_serializing_if = "is_default")]
    pub label_selector: String,
}

/// ClustersResult is the result of kube_clusters: those that the plugin is granted, by name.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClustersResult {
    #[serde(deserialize_with = "null_as_default")]
    pub items: Vec<Cluster>,
}

/// Condition is a status condition as a phase sets it. The host adds the time and the generation.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
    #[serde(skip_serializing_if = "is_default")]
    pub reason: String,
    /// Status is True, False or Unknown.
    pub status: String,
    pub r#type: String,
}

/// Connection is the result of tcp_open, and the request of tcp_close.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Connection {
    pub connection: i64,
}

/// CreateRequest is the request of kube_create.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CreateRequest {
    #[serde(skip_serializing_if = "is_default")]
    pub cluster: String,
    pub object: Value,
}

/// DeleteRequest is the request of kube_delete.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeleteRequest {
    pub api_version: String,
    /// Cluster defaults to the reconciled object's.
    #[serde(skip_serializing_if = "is_default")]
    pub cluster: String,
    pub kind: String,
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    /// Namespace defaults to the reconciled object's, for a namespaced kind.
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: String,
    /// Propagation defaults to PropagationBackground.
    #[serde(skip_serializing_if = "is_default")]
    pub propagation: Option<Propagation>,
    /// UID, if set, deletes only the object that has it.
    #[serde(skip_serializing_if = "is_default")]
    pub uid: String,
}

/// DeleteResult is the result of kube_delete.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeleteResult {
    /// Gone is false while finalizers or a grace period hold the object.
    pub gone: bool,
}

/// Description is the output of stagehost_describe.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Description {
    pub abi: i64,
    /// CRDs holds YAML or JSON texts, each with one or more CustomResourceDefinitions to install.
    #[serde(skip_serializing_if = "is_default")]
    pub crds: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub extends: Vec<Extends>,
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub permissions: Permissions,
    #[serde(skip_serializing_if = "is_default")]
    pub provides: Vec<Provides>,
    #[serde(skip_serializing_if = "is_default")]
    pub version: String,
}

/// DiscoverResult is the result of kube_discover.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DiscoverResult {
    pub namespaced: bool,
    pub resource: String,
}

/// Documents is the result of yaml_decode.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Documents {
    #[serde(deserialize_with = "null_as_default")]
    pub documents: Vec<Value>,
}

/// Error is a failed import call.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Error {
    /// Failures lists each object that kube_apply could not apply. The others were applied, unless ApplyOptions.CheckFirst held them back.
    #[serde(skip_serializing_if = "is_default")]
    pub failures: Vec<ApplyFailure>,
    pub message: String,
    /// Reason is a Kubernetes status reason, ReasonNoKindMatch, ReasonNoSuchCluster or ReasonOverBudget.
    pub reason: String,
}

/// EventRequest is the request of event.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EventRequest {
    pub message: String,
    pub reason: String,
    /// Type is Normal, the default, or Warning.
    #[serde(skip_serializing_if = "is_default")]
    pub r#type: String,
}

/// ExecRequest is the request of kube_exec.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ExecRequest {
    /// Cluster is for later. The host refuses any of its fleet.
    #[serde(skip_serializing_if = "is_default")]
    pub cluster: String,
    /// Command is run with no shell. The API server's audit log shows it, so a secret belongs in Stdin.
    #[serde(deserialize_with = "null_as_default")]
    pub command: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub container: String,
    /// Name is the Pod's. Container may be left out if it has only one.
    pub name: String,
    /// Namespace defaults to the reconciled object's.
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: String,
    #[serde(skip_serializing_if = "is_default")]
    #[serde(with = "base64")]
    pub stdin: Vec<u8>,
}

/// ExecResult is the result of kube_exec, whatever the exit code.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ExecResult {
    pub exit_code: i64,
    #[serde(with = "base64")]
    pub stderr: Vec<u8>,
    #[serde(with = "base64")]
    pub stdout: Vec<u8>,
}

/// Extends adds one phase to the type of another plugin.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Extends {
    #[serde(skip_serializing_if = "is_default")]
    pub after: String,
    /// At most one of Before, After and Replace is set, to "phase" or "plugin/phase". With none the phase goes last.
    #[serde(skip_serializing_if = "is_default")]
    pub before: String,
    pub group: String,
    pub kind: String,
    #[serde(skip_serializing_if = "is_default")]
    pub memoize: Option<Memoize>,
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub on_failure: Option<FailurePolicy>,
    /// Operations and Optional are as in Phase.
    #[serde(skip_serializing_if = "is_default")]
    pub operations: Vec<Operation>,
    #[serde(skip_serializing_if = "is_default")]
    pub optional: bool,
    /// Provider picks one of several providers of the kind by Provides.Name. Empty extends them all.
    #[serde(skip_serializing_if = "is_default")]
    pub provider: String,
    #[serde(skip_serializing_if = "is_default")]
    pub replace: String,
    pub stage: Stage,
}

/// FailurePolicy says what becomes of a pass, or of a request, when a phase fails.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub enum FailurePolicy {
    #[default]
    #[serde(rename = "fail")]
    Fail,
    #[serde(rename = "ignore")]
    Ignore,
}

/// FetchRequest is the request of http_fetch.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FetchRequest {
    #[serde(skip_serializing_if = "is_default")]
    #[serde(with = "base64")]
    pub body: Vec<u8>,
    #[serde(skip_serializing_if = "is_default")]
    pub headers: BTreeMap<String, Vec<String>>,
    /// Method defaults to GET.
    #[serde(skip_serializing_if = "is_default")]
    pub method: String,
    /// NoRedirects returns a redirect, which the host otherwise follows.
    #[serde(skip_serializing_if = "is_default")]
    pub no_redirects: bool,
    /// TimeoutMillis can shorten the plugin's limit.
    #[serde(skip_serializing_if = "is_default")]
    pub timeout_millis: i64,
    pub url: String,
}

/// FetchResult is the result of http_fetch, whatever the status code.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FetchResult {
    #[serde(with = "base64")]
    pub body: Vec<u8>,
    #[serde(deserialize_with = "null_as_default")]
    pub headers: BTreeMap<String, Vec<String>>,
    pub status: i64,
}

/// FieldError is one thing that is wrong with an object.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FieldError {
    /// Field is a path such as spec.ports[0].name.
    pub field: String,
    pub message: String,
}

/// HTTPRule allows http_fetch to reach an origin.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HttpRule {
    #[serde(skip_serializing_if = "is_default")]
    pub optional: bool,
    /// Origin is scheme://host[:port], or AnyOrigin. A label of the host may be * or hold {namespace}.
    pub origin: String,
}

/// KeyRequest is the request of state_get, state_set, cache_get and cache_set.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct KeyRequest {
    pub key: String,
    /// TTLMillis is for cache_set. Zero keeps the value until there is no room for it.
    #[serde(skip_serializing_if = "is_default")]
    pub ttl_millis: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub value: Value,
}

/// KubeRule allows verbs on resources. It holds only in the reconciled object's namespace unless it lists Namespaces or has ScopeCluster.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct KubeRule {
    #[serde(deserialize_with = "null_as_default")]
    pub api_groups: Vec<String>,
    /// Clusters are where the rule holds, in place of the reconciled object's cluster. Each is a name, in which * is any text and {namespace} the object's namespace.
    #[serde(skip_serializing_if = "is_default")]
    pub clusters: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub namespaces: Vec<String>,
    /// Optional lets the plugin load with as much of the rule as the administrator grants.
    #[serde(skip_serializing_if = "is_default")]
    pub optional: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub resource_names: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub resources: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub scope: String,
    /// Verbs are get, list, apply, adopt, create, patch, delete, or *.
    #[serde(deserialize_with = "null_as_default")]
    pub verbs: Vec<String>,
}

/// ListRequest is the request of kube_list.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ListRequest {
    #[serde(skip_serializing_if = "is_default")]
    pub all_namespaces: bool,
    pub api_version: String,
    #[serde(skip_serializing_if = "is_default")]
    pub cluster: String,
    #[serde(skip_serializing_if = "is_default")]
    pub r#continue: String,
    /// FieldSelector is as kubectl writes it, for any field: "spec.cluster=db,status.phase!=Failed". A path that leads through a list has the value of each item.
    #[serde(skip_serializing_if = "is_default")]
    pub field_selector: String,
    pub kind: String,
    #[serde(skip_serializing_if = "is_default")]
    pub label_selector: String,
    #[serde(skip_serializing_if = "is_default")]
    pub limit: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: String,
}

/// ListResult is the result of kube_list and kube_children.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ListResult {
    #[serde(skip_serializing_if = "is_default")]
    pub r#continue: String,
    /// FieldSelector repeats that of the request. A host that leaves it out is too old to know it, and has listed everything.
    #[serde(skip_serializing_if = "is_default")]
    pub field_selector: String,
    #[serde(deserialize_with = "null_as_default")]
    pub items: Vec<Value>,
}

/// Memoize lets the host skip a phase, and replay its effects, while its input and the answers to its calls stay the same. The phase must not depend on the clock, on randomness, or on what other phases leave in memory.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Memoize {
    /// Fields are the dotted paths of the object that the phase is given, besides its apiVersion, kind, name, namespace and UID.
    #[serde(skip_serializing_if = "is_default")]
    pub fields: Vec<String>,
}

/// MetricRequest is the request of metric.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MetricRequest {
    #[serde(skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    pub name: String,
    pub r#type: MetricType,
    pub value: f64,
}

/// MetricType says what a value does to its series.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub enum MetricType {
    #[default]
    #[serde(rename = "counter")]
    Counter,
    #[serde(rename = "gauge")]
    Gauge,
}

/// ObjectRef names an object, and is the request of kube_get and kube_discover.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ObjectRef {
    pub api_version: String,
    /// Cluster defaults to the reconciled object's.
    #[serde(skip_serializing_if = "is_default")]
    pub cluster: String,
    pub kind: String,
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    /// Namespace defaults to the reconciled object's, for a namespaced kind.
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: String,
}

/// Operation is what a request does to its object.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub enum Operation {
    #[default]
    #[serde(rename = "CREATE")]
    Create,
    #[serde(rename = "UPDATE")]
    Update,
    #[serde(rename = "DELETE")]
    Delete,
}

/// Outcome is how a phase ended.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub enum Outcome {
    #[default]
    #[serde(rename = "continue")]
    Continue,
    #[serde(rename = "wait")]
    Wait,
    #[serde(rename = "retry")]
    Retry,
    #[serde(rename = "stop")]
    Stop,
    #[serde(rename = "skip")]
    Skip,
}

/// PatchRequest is the request of kube_patch.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PatchRequest {
    pub api_version: String,
    /// Cluster defaults to the reconciled object's.
    #[serde(skip_serializing_if = "is_default")]
    pub cluster: String,
    pub kind: String,
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    /// Namespace defaults to the reconciled object's, for a namespaced kind.
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: String,
    pub patch: Value,
    #[serde(skip_serializing_if = "is_default")]
    pub subresource: String,
    /// Type defaults to PatchMerge.
    #[serde(skip_serializing_if = "is_default")]
    pub r#type: Option<PatchType>,
}

/// PatchType is the format of a patch.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub enum PatchType {
    #[default]
    #[serde(rename = "merge")]
    Merge,
    #[serde(rename = "json")]
    Json,
}

/// Permissions is what a plugin asks to be allowed.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Permissions {
    #[serde(skip_serializing_if = "is_default")]
    pub http: Vec<HttpRule>,
    #[serde(skip_serializing_if = "is_default")]
    pub kube: Vec<KubeRule>,
    #[serde(skip_serializing_if = "is_default")]
    pub state: Vec<StateRule>,
    #[serde(skip_serializing_if = "is_default")]
    pub tcp: Vec<TcpRule>,
}

/// Phase is a named step of a stage.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Phase {
    #[serde(skip_serializing_if = "is_default")]
    pub memoize: Option<Memoize>,
    pub name: String,
    /// OnFailure is for a mutate or validate phase.
    #[serde(skip_serializing_if = "is_default")]
    pub on_failure: Option<FailurePolicy>,
    /// Operations are those that a validate phase runs on. The default is CREATE and UPDATE.
    #[serde(skip_serializing_if = "is_default")]
    pub operations: Vec<Operation>,
    /// Optional leaves a mutate or validate phase out where the host cannot be reached, or the verb is not granted.
    #[serde(skip_serializing_if = "is_default")]
    pub optional: bool,
}

/// Previous is how a pass stood before its status stage.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Previous {
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
    pub outcome: Outcome,
    #[serde(skip_serializing_if = "is_default")]
    pub phase: String,
    #[serde(skip_serializing_if = "is_default")]
    pub reason: String,
}

/// Propagation is what becomes of the objects that a deleted one owns.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub enum Propagation {
    #[default]
    #[serde(rename = "background")]
    Background,
    #[serde(rename = "foreground")]
    Foreground,
    #[serde(rename = "orphan")]
    Orphan,
}

/// Provides declares a provider type.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Provides {
    /// APIVersion and Kind are empty for an entry that ProviderTypes bind to kinds at run time.
    #[serde(skip_serializing_if = "is_default")]
    pub api_version: String,
    /// Finalizer defaults to stagehost.dev/finalizer, or stagehost.dev/finalizer-NAME for a named entry.
    #[serde(skip_serializing_if = "is_default")]
    pub finalizer: String,
    /// Fleet has the kind reconciled in every cluster of the host's fleet, and not in the host's own.
    #[serde(skip_serializing_if = "is_default")]
    pub fleet: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub kind: String,
    /// Name lets several providers serve one kind. It qualifies the ProviderType, finalizer and children.
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    /// OwnsStatus defaults to whether the plugin ships the kind's CRD, and to true for a bound entry.
    #[serde(skip_serializing_if = "is_default")]
    pub owns_status: Option<bool>,
    /// PreviousFinalizers count as Finalizer, and are replaced by it.
    #[serde(skip_serializing_if = "is_default")]
    pub previous_finalizers: Vec<String>,
    /// Selector limits the type to objects with these labels. An object that leaves it runs the delete stage.
    #[serde(skip_serializing_if = "is_default")]
    pub selector: String,
    #[serde(deserialize_with = "null_as_default")]
    pub stages: BTreeMap<String, Vec<Phase>>,
}

/// Request is what the API server asks about.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Request {
    /// APIVersion is the one that the convert stage is to give.
    #[serde(skip_serializing_if = "is_default")]
    pub api_version: String,
    pub dry_run: bool,
    /// OldObject is the stored object, on UPDATE and DELETE.
    #[serde(skip_serializing_if = "is_default")]
    pub old_object: Value,
    /// Operation is empty in the convert stage.
    #[serde(skip_serializing_if = "is_default")]
    pub operation: Option<Operation>,
    #[serde(skip_serializing_if = "is_default")]
    pub user_info: UserInfo,
}

/// RequeueRequest is the request of requeue.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RequeueRequest {
    /// AfterMillis of 0 means at once, rate-limited.
    pub after_millis: i64,
}

/// Response is what every import returns: a result or an error.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Response {
    #[serde(skip_serializing_if = "is_default")]
    pub error: Option<Error>,
    #[serde(skip_serializing_if = "is_default")]
    pub result: Value,
}

/// RunInput is the input of stagehost_run.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RunInput {
    /// Cluster names the object's cluster. It is empty for the host's own.
    pub cluster: String,
    #[serde(skip_serializing_if = "is_default")]
    pub config: Value,
    /// Object has no managedFields, and includes the changes of earlier phases.
    pub object: Value,
    pub phase: String,
    /// Previous tells the status stage how the stages before it ended.
    #[serde(skip_serializing_if = "is_default")]
    pub previous: Option<Previous>,
    /// Provider is the Provides.Name of the type being reconciled.
    pub provider: String,
    /// Request is set in the stages mutate, validate and convert.
    #[serde(skip_serializing_if = "is_default")]
    pub request: Option<Request>,
    pub stage: Stage,
}

/// RunOutput is the output of stagehost_run. The zero value means continue.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RunOutput {
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    /// Fields are what a stop finds wrong with the object, in those stages.
    #[serde(skip_serializing_if = "is_default")]
    pub fields: Vec<FieldError>,
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
    /// Object is what a convert phase has made of the object.
    #[serde(skip_serializing_if = "is_default")]
    pub object: Value,
    /// OmitHostStatus keeps the host from setting observedGeneration and the conditions Ready and Stalled in this pass, and from mending the reasons of Conditions.
    #[serde(skip_serializing_if = "is_default")]
    pub omit_host_status: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub outcome: Option<Outcome>,
    /// Patch is a mutate phase's change, as an RFC 6902 list.
    #[serde(skip_serializing_if = "is_default")]
    pub patch: Value,
    #[serde(skip_serializing_if = "is_default")]
    pub reason: String,
    /// RemoveConditions are the types to take off the object, before Conditions are set.
    #[serde(skip_serializing_if = "is_default")]
    pub remove_conditions: Vec<String>,
    /// SetAnnotations are stored in the same way as the labels.
    #[serde(skip_serializing_if = "is_default")]
    pub set_annotations: BTreeMap<String, String>,
    /// SetLabels are for a provider's preflight phase. Once that stage has passed, the host stores them on the object, in the request that adds the finalizer.
    #[serde(skip_serializing_if = "is_default")]
    pub set_labels: BTreeMap<String, String>,
    /// Status is a JSON merge patch to the object's status.
    #[serde(skip_serializing_if = "is_default")]
    pub status: Value,
    /// Warnings are shown to whoever made the request, in the stages mutate and validate.
    #[serde(skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
}

/// Stage names one of the four parts of a pass, or one of the three questions that the API server asks.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub enum Stage {
    #[default]
    #[serde(rename = "preflight")]
    Preflight,
    #[serde(rename = "normal")]
    Normal,
    #[serde(rename = "status")]
    Status,
    #[serde(rename = "delete")]
    Delete,
    #[serde(rename = "mutate")]
    Mutate,
    #[serde(rename = "validate")]
    Validate,
    #[serde(rename = "convert")]
    Convert,
}

/// StateRule allows access to another plugin's state.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StateRule {
    /// Key is "plugin/key".
    pub key: String,
    #[serde(skip_serializing_if = "is_default")]
    pub optional: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub write: bool,
}

/// TCPOpenRequest is the request of tcp_open.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TcpOpenRequest {
    /// Address is host:port.
    pub address: String,
    /// TimeoutMillis bounds the dial and the handshake. Zero leaves that to the host.
    #[serde(skip_serializing_if = "is_default")]
    pub timeout_millis: i64,
    /// TLS, if set, has the host do the handshake. The other calls then carry the plain bytes.
    #[serde(skip_serializing_if = "is_default")]
    pub tls: Option<TlsOptions>,
}

/// TCPReadRequest is the request of tcp_read.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TcpReadRequest {
    pub connection: i64,
    /// Max is the most bytes to return.
    pub max: i64,
    /// TimeoutMillis of zero waits as long as the plugin's limit allows.
    #[serde(skip_serializing_if = "is_default")]
    pub timeout_millis: i64,
}

/// TCPReadResult is the result of tcp_read. With no data and no EOF, the timeout has passed.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TcpReadResult {
    #[serde(with = "base64")]
    pub data: Vec<u8>,
    pub eof: bool,
}

/// TCPRule allows tcp_open to reach an address.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TcpRule {
    /// Address is host:port, or AnyOrigin. A label of the host may be * or hold {namespace}.
    pub address: String,
    #[serde(skip_serializing_if = "is_default")]
    pub optional: bool,
}

/// TCPWriteRequest is the request of tcp_write.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TcpWriteRequest {
    pub connection: i64,
    #[serde(with = "base64")]
    pub data: Vec<u8>,
    /// TimeoutMillis of zero waits as long as the plugin's limit allows. A write that times out closes its connection.
    #[serde(skip_serializing_if = "is_default")]
    pub timeout_millis: i64,
}

/// TLSOptions say how the host checks a server's certificate.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TlsOptions {
    /// CABundle is PEM, and is trusted in place of the system's roots.
    #[serde(skip_serializing_if = "is_default")]
    pub ca_bundle: String,
    /// ServerName defaults to the host of the address.
    #[serde(skip_serializing_if = "is_default")]
    pub server_name: String,
}

/// UserInfo says who made a request.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct UserInfo {
    #[serde(skip_serializing_if = "is_default")]
    pub extra: BTreeMap<String, Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub groups: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub uid: String,
    #[serde(skip_serializing_if = "is_default")]
    pub username: String,
}

imports! {
    cache_get(KeyRequest) -> Value;
    cache_set(KeyRequest) -> Value;
    cel_check(CelRequest) -> CelChecked;
    cel_eval(CelRequest) -> CelEvaluated;
    event(EventRequest) -> Value;
    gzip_decode(Bytes) -> Bytes;
    gzip_encode(Bytes) -> Bytes;
    http_fetch(FetchRequest) -> FetchResult;
    kube_apply(ApplyRequest) -> ApplyResult;
    kube_children(ChildrenRequest) -> ListResult;
    kube_clusters(ClustersRequest) -> ClustersResult;
    kube_create(CreateRequest) -> Value;
    kube_delete(DeleteRequest) -> DeleteResult;
    kube_discover(ObjectRef) -> DiscoverResult;
    kube_exec(ExecRequest) -> ExecResult;
    kube_get(ObjectRef) -> Value;
    kube_list(ListRequest) -> ListResult;
    kube_patch(PatchRequest) -> Value;
    metric(MetricRequest) -> Value;
    requeue(RequeueRequest) -> Value;
    state_get(KeyRequest) -> Value;
    state_set(KeyRequest) -> Value;
    tcp_close(Connection) -> Value;
    tcp_open(TcpOpenRequest) -> Connection;
    tcp_read(TcpReadRequest) -> TcpReadResult;
    tcp_write(TcpWriteRequest) -> Value;
    yaml_decode(Bytes) -> Documents;
}
