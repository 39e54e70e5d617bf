use crate::{abi, Error, Result, Value};
use serde::{de::DeserializeOwned, Serialize};
use serde_json::{from_value, to_value};

/// Reaches the API server under the plugin's grants. When the answer to a read changes, the object gets a pass.
#[derive(Clone, Debug, Default)]
pub struct Kube {
    cluster: String,
}

fn decode_all<T: DeserializeOwned>(objects: Vec<Value>) -> Result<Vec<T>> {
    objects.into_iter().map(|object| Ok(from_value(object)?)).collect()
}

impl Kube {
    /// Returns a client for a cluster of the fleet. A request that names a cluster itself still goes there.
    pub fn for_cluster(&self, cluster: &str) -> Self {
        Self { cluster: cluster.into() }
    }

    fn cluster_or(&self, named: &str) -> String {
        if named.is_empty() { &self.cluster } else { named }.into()
    }

    /// Returns the clusters of the fleet that the selector picks and the plugin is granted.
    pub fn clusters(&self, label_selector: &str) -> Result<Vec<abi::Cluster>> {
        Ok(abi::kube_clusters(&abi::ClustersRequest { label_selector: label_selector.into() })?.items)
    }

    /// Returns an object, or `None` if it does not exist.
    pub fn get<T: DeserializeOwned>(&self, object: &abi::ObjectRef) -> Result<Option<T>> {
        match abi::kube_get(&abi::ObjectRef { cluster: self.cluster_or(&object.cluster), ..object.clone() }) {
            Ok(found) => Ok(Some(from_value(found)?)),
            Err(error) if error.reason() == "NotFound" => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Returns the matching objects, sorted by namespace and name.
    pub fn list<T: DeserializeOwned>(&self, request: abi::ListRequest) -> Result<Vec<T>> {
        Ok(self.list_page(request)?.0)
    }

    /// Is [`Kube::list`] for a request with a limit. It also returns the token for the next page, which after the last is empty.
    pub fn list_page<T: DeserializeOwned>(&self, mut request: abi::ListRequest) -> Result<(Vec<T>, String)> {
        request.cluster = self.cluster_or(&request.cluster);
        let result = abi::kube_list(&request)?;
        if !request.field_selector.is_empty() && result.field_selector.is_empty() {
            return Err(Error::retry("BadRequest", "this host is too old to know field selectors; upgrade it"));
        }
        Ok((decode_all(result.items)?, result.r#continue))
    }

    /// Makes objects children. The host keeps them as given, and prunes them once a complete pass no longer applies them.
    pub fn apply<T: Serialize>(&self, objects: &[T]) -> Result {
        self.apply_with(objects, abi::ApplyRequest { no_result: true, ..Default::default() }).map(drop)
    }

    /// Is [`Kube::apply`] with the options of a request. Unless that has `no_result`, it returns the objects as stored, and
    /// any change to them, their status included, then brings a pass.
    pub fn apply_with<T: Serialize>(&self, objects: &[T], mut request: abi::ApplyRequest) -> Result<Vec<Value>> {
        request.cluster = self.cluster_or(&request.cluster);
        for object in objects {
            // An error could be ignored, and the host, which has seen no apply fail, would then prune the child.
            request.objects.push(to_value(object).expect("an object to apply cannot be written as JSON"));
        }
        Ok(abi::kube_apply(&request)?.objects)
    }

    /// Is [`Kube::apply`] for the list of objects in a state key. They do not pass through the plugin.
    pub fn apply_state(&self, key: &str) -> Result {
        assert!(!key.is_empty(), "the state key to apply is empty");
        self.apply_with::<Value>(&[], abi::ApplyRequest { objects_from: key.into(), ..Default::default() }).map(drop)
    }

    /// Returns this plugin's children of the object, with only their kind and metadata.
    pub fn children<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        decode_all(abi::kube_children(&abi::ChildrenRequest { cluster: self.cluster.clone() })?.items)
    }

    /// Creates an object that the host does not track, and returns it as stored.
    pub fn create(&self, object: &impl Serialize) -> Result<Value> {
        abi::kube_create(&abi::CreateRequest { cluster: self.cluster.clone(), object: to_value(object)? })
    }

    /// Changes an object at once. A provider may patch its own object with no grant. For another, the result needs the get verb.
    pub fn merge_patch(&self, object: &abi::ObjectRef, patch: &impl Serialize) -> Result<Value> {
        let abi::ObjectRef { api_version, cluster, kind, name, namespace } = object.clone();
        let patch = to_value(patch)?;
        self.patch(abi::PatchRequest { api_version, cluster, kind, name, namespace, patch, ..Default::default() })
    }

    /// Is [`Kube::merge_patch`] with a subresource, or another type of patch.
    pub fn patch(&self, mut request: abi::PatchRequest) -> Result<Value> {
        request.cluster = self.cluster_or(&request.cluster);
        abi::kube_patch(&request)
    }

    /// Deletes an object, and returns whether it is gone. If it is not, its going brings a pass.
    pub fn delete(&self, object: &abi::ObjectRef) -> Result<bool> {
        let abi::ObjectRef { api_version, cluster, kind, name, namespace } = object.clone();
        self.delete_with(abi::DeleteRequest { api_version, cluster, kind, name, namespace, ..Default::default() })
    }

    /// Is [`Kube::delete`] with a UID or a propagation.
    pub fn delete_with(&self, mut request: abi::DeleteRequest) -> Result<bool> {
        request.cluster = self.cluster_or(&request.cluster);
        Ok(abi::kube_delete(&request)?.gone)
    }

    /// Looks a kind up. One that is not served fails with reason `NoKindMatch`.
    pub fn discover(&self, api_version: &str, kind: &str) -> Result<abi::DiscoverResult> {
        abi::kube_discover(&abi::ObjectRef { cluster: self.cluster.clone(), ..abi::ObjectRef::new(api_version, kind, "") })
    }
}
