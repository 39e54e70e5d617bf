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
    T::deserialize(object)
        .map_err(|error| Error::retry("", format!("the object does not fit the plugin's type {}: {error}", std::any::type_name::<T>())))
}

pub(crate) fn erase<T: Object>(phase: Phase<T>, is_memoized: bool) -> Run {
    Box::new(move |input, output| {
        let object: T = decode(&input.object).map_err(|error| match input.request {
            Some(_) => error, // a stop would refuse the request even for a phase that ignores its failures
            None => Error::stop("InvalidObject", error.to_string()),
        })?;
        let before = to_value(&object)?;
        let mut context = Context::new(object, input, output);
        let outcome = phase(&mut context);
        let after = to_value(context.object)?;
        // A field that a memoized phase was not given may well be stored.
        let stored = if is_memoized { &before } else { &input.object };
        note_changes(input.stage, stored, &before, &after, output);
        outcome
    })
}

/// `before` and `after` are the object as the plugin's type sees it.
fn note_changes(stage: Stage, stored: &Value, before: &Value, after: &Value, output: &mut RunOutput) {
    match stage {
        Stage::Validate => {}
        Stage::Mutate => output.patch = json_patch(stored, &merged(stored, before, after)).into(),
        Stage::Convert => output.object = merged(stored, before, after),
        _ => {
            let emptied = serde_json::json!({});
            let status = if after["status"].is_null() && before["status"].is_object() { &emptied } else { &after["status"] };
            output.status = status_patch(&stored["status"], &before["status"], status).unwrap_or_default();
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::abi::{self, Outcome, Stage};
    use crate::{json, testing::Host, Context, Plugin, Provider, Result, Value};
    use serde::{Deserialize, Serialize};

    #[derive(Deserialize, Serialize)]
    struct Thing {
        size: u32,
        #[serde(default = "zero")]
        status: Option<Value>,
    }

    fn zero() -> Option<Value> {
        Some(json!({"count": 0}))
    }

    fn run(stage: Stage, phase: &str, mut object: Value) -> abi::RunOutput {
        let clear = |cx: &mut Context<Thing>| -> Result {
            cx.object.status = None;
            Ok(())
        };
        let memoized = abi::Phase { name: "memoized".into(), memoize: Some(Default::default()), ..Default::default() };
        let provider = Provider::new("a.test/v1", "Thing")
            .normal("idle", |_| Ok(()))
            .normal("clear", clear)
            .phase(Stage::Normal, memoized, |_| Ok(()))
            .validate("idle", |_| Ok(()));
        (object["apiVersion"], object["kind"]) = (json!("a.test/v1"), json!("Thing"));
        Host::new().run(&Plugin::new("p", "").provide(provider), stage, phase, object)
    }

    #[test]
    fn only_a_phase_that_sees_the_status_stores_its_zero_values() {
        assert_eq!(run(Stage::Normal, "idle", json!({"size": 1})).status, json!({"count": 0}));
        assert_eq!(run(Stage::Normal, "memoized", json!({"size": 1})).status, Value::Null);
    }

    #[test]
    fn a_status_of_none_removes_its_fields() {
        assert_eq!(run(Stage::Normal, "clear", json!({"size": 1, "status": {"count": 2}})).status, json!({ "count": null }));
    }

    #[test]
    fn an_object_that_does_not_fit_stops_a_pass_and_fails_a_review() {
        assert_eq!(run(Stage::Normal, "idle", json!({})).outcome, Some(Outcome::Stop));
        assert_eq!(run(Stage::Validate, "idle", json!({})).outcome, Some(Outcome::Retry));
    }
}
