//! Runs one phase.

use crate::abi::{RunInput, RunOutput, Stage};
use crate::merge::merged;
use crate::meta::group_of;
use crate::patch::{json_patch, status_patch};
use crate::{Context, Error, Object, Phase, Plugin, Result, Value};
use serde_json::to_value;

/// A phase with the type of its object erased.
pub(crate) type Run = Box<dyn Fn(&RunInput, &mut RunOutput) -> Result>;

pub(crate) struct Handler {
    pub group: String,
    /// It is empty for an entry that is bound at run time.
    pub kind: String,
    /// It is `None` where any will do.
    pub provider: Option<String>,
    pub stage: Stage,
    pub name: String,
    pub run: Run,
}

impl Handler {
    fn takes(&self, input: &RunInput) -> bool {
        let group = group_of(input.object["apiVersion"].as_str().unwrap_or_default());
        let is_for_kind = self.kind.is_empty() || self.group == group && input.object["kind"] == self.kind;
        let is_for_provider = self.provider.iter().all(|name| *name == input.provider);
        is_for_kind && is_for_provider && self.stage == input.stage && self.name == input.phase
    }
}

impl Plugin {
    pub(crate) fn run(&self, input: RunInput) -> Result<RunOutput> {
        let handler = self.handlers.iter().find(|handler| handler.takes(&input)).ok_or_else(|| {
            let (name, kind) = (&self.description.name, &input.object["kind"]);
            Error::retry("", format!("plugin {name} has no phase {:?} in stage {:?} for kind {kind}", input.phase, input.stage))
        })?;
        let mut output = RunOutput::default();
        if let Err(error) = (handler.run)(&input, &mut output) {
            error.end(&mut output);
        }
        Ok(output)
    }
}

pub(crate) fn decode<T: Object>(object: &Value) -> Result<T> {
    T::deserialize(object).map_err(|error| {
        Error::stop("InvalidObject", format!("the object does not fit the plugin's type {}: {error}", std::any::type_name::<T>()))
    })
}

pub(crate) fn erase<T: Object>(phase: Phase<T>) -> Run {
    Box::new(move |input, output| {
        let object: T = decode(&input.object)?;
        let before = to_value(&object)?;
        let mut context = Context::new(object, input, output);
        let outcome = phase(&mut context);
        let after = to_value(context.object)?;
        note_changes(input, &before, &after, output);
        outcome
    })
}

/// `before` and `after` are the object as the plugin's type sees it.
fn note_changes(input: &RunInput, before: &Value, after: &Value, output: &mut RunOutput) {
    let stored = &input.object;
    match input.stage {
        Stage::Validate => {}
        Stage::Mutate => output.patch = json_patch(stored, &merged(stored, before, after)).into(),
        Stage::Convert => output.object = merged(stored, before, after),
        _ => output.status = status_patch(&stored["status"], &before["status"], &after["status"]).unwrap_or_default(),
    }
}
