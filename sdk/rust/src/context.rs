use crate::{abi, store::millis, Cache, Error, Kube, Result, State};
use serde::{de::DeserializeOwned, Deserialize};
use std::time::Duration;

/// What a phase works with. The host's other functions, such as [`abi::http_fetch`] and [`abi::metric`], need none of it.
pub struct Context<'a, T> {
    /// The reconciled object. Changes to its status are stored at the end of the pass, whatever the phase returns. In the
    /// stages mutate and convert every change is kept. Fields that `T` lacks are left as they are.
    pub object: T,
    pub kube: Kube,
    pub state: State,
    pub cache: Cache,
    input: &'a abi::RunInput,
    output: &'a mut abi::RunOutput,
}

impl<'a, T> Context<'a, T> {
    pub(crate) fn new(object: T, input: &'a abi::RunInput, output: &'a mut abi::RunOutput) -> Self {
        Self { object, kube: Kube::default(), state: State, cache: Cache, input, output }
    }

    /// Names the reconciled object.
    pub fn object_ref(&self) -> abi::ObjectRef {
        let text = |path| self.input.object.pointer(path).and_then(|value| value.as_str()).unwrap_or_default();
        abi::ObjectRef {
            cluster: self.input.cluster.clone(),
            namespace: text("/metadata/namespace").into(),
            ..abi::ObjectRef::new(text("/apiVersion"), text("/kind"), text("/metadata/name"))
        }
    }

    /// Decodes the Plugin's `spec.config`, which is `{}` if it has none.
    pub fn config<C: DeserializeOwned>(&self) -> Result<C> {
        let empty = serde_json::json!({});
        let config = if self.input.config.is_null() { &empty } else { &self.input.config };
        C::deserialize(config).map_err(|error| Error::stop("InvalidConfig", format!("the plugin's config does not fit: {error}")))
    }

    /// How the earlier stages ended, in the status stage.
    pub fn previous(&self) -> Option<&'a abi::Previous> {
        self.input.previous.as_ref()
    }

    /// The API server's request, in the stages mutate, validate and convert.
    pub fn request(&self) -> Option<&'a abi::Request> {
        self.input.request.as_ref()
    }

    /// The stored object, on UPDATE and DELETE.
    pub fn old(&self) -> Result<Option<T>>
    where
        T: DeserializeOwned,
    {
        self.request().map_or(Ok(None), |request| Ok(Option::deserialize(&request.old_object)?))
    }

    /// Sets a condition, whose status is Unknown for `None`. Setting Ready overrides the host's own.
    pub fn set_condition(&mut self, r#type: &str, status: impl Into<Option<bool>>, reason: &str, message: &str) {
        let status = match status.into() {
            Some(true) => "True",
            Some(false) => "False",
            None => "Unknown",
        };
        let condition = abi::Condition { r#type: r#type.into(), status: status.into(), reason: reason.into(), message: message.into() };
        self.output.conditions.push(condition);
    }

    pub fn remove_condition(&mut self, r#type: &str) {
        self.output.conditions.retain(|condition| condition.r#type != r#type);
        self.output.remove_conditions.push(r#type.into());
    }

    /// For a provider's preflight phase. Once that stage has passed, the host stores the label, in the request that adds the finalizer.
    pub fn set_label(&mut self, key: &str, value: &str) {
        self.output.set_labels.insert(key.into(), value.into());
    }

    /// As [`Self::set_label`], for an annotation.
    pub fn set_annotation(&mut self, key: &str, value: &str) {
        self.output.set_annotations.insert(key.into(), value.into());
    }

    /// Keeps the host from setting `observedGeneration`, Ready and Stalled in this pass.
    pub fn omit_host_status(&mut self) {
        self.output.omit_host_status = true;
    }

    /// Asks for another pass within the delay. If this phase ends the pass, that takes the place of its outcome's delay.
    pub fn requeue_after(&self, delay: Duration) -> Result {
        abi::requeue(&abi::RequeueRequest { after_millis: millis(delay) }).map(drop)
    }

    /// Records a Normal Event on the object.
    pub fn event(&self, reason: &str, message: &str) -> Result {
        record("Normal", reason, message)
    }

    /// Records a Warning Event. In the stages mutate and validate, it is shown to whoever made the request.
    pub fn warning(&mut self, reason: &str, message: &str) -> Result {
        if self.input.request.is_none() {
            return record("Warning", reason, message);
        }
        self.output.warnings.push(message.into());
        Ok(())
    }
}

fn record(r#type: &str, reason: &str, message: &str) -> Result {
    abi::event(&abi::EventRequest { r#type: r#type.into(), reason: reason.into(), message: message.into() }).map(drop)
}
