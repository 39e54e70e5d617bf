//! Converts an object between versions, by way of the provider's own.

use crate::merge::{merged, pair_up};
use crate::run::{decode, Run};
use crate::{Error, Object, Result, Value};
use serde_json::{to_value, Map};

type Step = Box<dyn Fn(&Value) -> Result<Value>>;

pub(crate) struct Spoke {
    api_version: String,
    to_hub: Step,
    from_hub: Step,
}

impl Spoke {
    pub fn new<S: Object, H: Object>(api_version: &str, to_hub: fn(S) -> Result<H>, from_hub: fn(H) -> Result<S>) -> Self {
        Self { api_version: api_version.into(), to_hub: step(to_hub), from_hub: step(from_hub) }
    }
}

fn step<A: Object, B: Object>(convert: fn(A) -> Result<B>) -> Step {
    Box::new(move |stored| {
        // Server-side apply leaves a null where it has taken out every field, and serde takes no null for a struct.
        let from: A = decode(stored).or_else(|_| decode(&without_nulls(stored)))?;
        let seen = to_value(&from)?;
        Ok(converted(stored, &seen, to_value(convert(from)?)?))
    })
}

fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let present = fields.iter().filter(|(_, field)| !field.is_null());
            Value::Object(present.map(|(key, field)| (key.clone(), without_nulls(field))).collect())
        }
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        other => other.clone(),
    }
}

/// `seen` is the stored object as the type of its version sees it.
fn converted(stored: &Value, seen: &Value, result: Value) -> Value {
    let mut metadata = stored["metadata"].clone();
    if result["metadata"].is_object() {
        let editable = |object: &Value| -> Value {
            let of = |key: &str| object["metadata"][key].as_object().cloned().unwrap_or_default();
            serde_json::json!({"labels": of("labels"), "annotations": of("annotations")})
        };
        // Metadata with no name was not carried over, so what it lacks has not been removed.
        let before = if result["metadata"]["name"].is_null() { &Value::Null } else { seen };
        metadata = merged(&metadata, &editable(before), &editable(&result));
    }
    let mut object = with_unseen(stored, seen, result);
    object["metadata"] = metadata;
    object["kind"] = stored["kind"].clone();
    object
}

/// Adds the fields that the conversion could not see. It leaves out a null unless that is stored, since it stands for a `None`.
fn with_unseen(stored: &Value, seen: &Value, result: Value) -> Value {
    let mut fields = match result {
        Value::Object(fields) if stored.is_null() => return fields.into(), // it has moved here, and its nulls may be the user's
        Value::Object(fields) => fields,
        Value::Null if stored.is_object() => Map::new(),
        Value::Array(items) => return items_with_unseen(stored, seen, items),
        other => return other,
    };
    for (key, value) in stored.as_object().into_iter().flatten() {
        let own = fields.remove(key).unwrap_or_default();
        let field = match seen.get(key) {
            None if own.is_null() => value.clone(),
            None => own,
            Some(inner) => match with_unseen(value, inner, own.clone()) {
                Value::Object(unseen) if unseen.is_empty() => own,
                both => both,
            },
        };
        fields.insert(key.clone(), field);
    }
    fields.retain(|key, value| !value.is_null() || stored.get(key) == Some(&Value::Null));
    fields.into()
}

fn items_with_unseen(stored: &Value, seen: &Value, items: Vec<Value>) -> Value {
    let pairs = pair_up(seen.as_array().map_or(&[], Vec::as_slice), &items);
    let carry = |(item, from): (Value, Option<usize>)| match from {
        Some(i) => with_unseen(&stored[i], &seen[i], item),
        None => item,
    };
    items.into_iter().zip(pairs).map(carry).collect()
}

pub(crate) fn through_hub(hub: String, spokes: Vec<Spoke>) -> Run {
    Box::new(move |input, output| {
        let spoke_of = |api_version: &str| {
            let found = spokes.iter().find(|spoke| spoke.api_version == api_version);
            found.ok_or_else(|| Error::stop("UnknownVersion", format!("the plugin has no conversion for {api_version}")))
        };
        let has = input.object["apiVersion"].as_str().unwrap_or_default();
        let wanted = input.request.as_ref().map_or(has, |request| &request.api_version);
        let mut object = input.object.clone();
        if has != wanted && has != hub {
            object = (spoke_of(has)?.to_hub)(&object)?;
            object["apiVersion"] = hub.as_str().into();
        }
        if has != wanted && wanted != hub {
            object = (spoke_of(wanted)?.from_hub)(&object)?;
        }
        object["apiVersion"] = wanted.into();
        output.object = object;
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::converted;
    use serde_json::json;

    #[test]
    fn what_a_conversion_cannot_see_is_carried_over() {
        let stored = json!({
            "kind": "K", "metadata": {"name": "a", "uid": "1", "labels": {"l": "1"}},
            "spec": {"old": {"x": 1}, "hidden": 2, "values": {"a": null}}, "status": {"conditions": [1]},
        });
        let seen = json!({"metadata": {"name": "a", "labels": {"l": "1"}}, "spec": {"old": {"x": 1}, "values": {"a": null}}});
        let result = json!({"metadata": {"name": "b", "labels": {"l": "1"}, "annotations": {"k": "v"}}, "spec": {"new": {"a": null}, "none": null, "values": {"a": null}}});
        let want = json!({
            "kind": "K", "metadata": {"name": "a", "uid": "1", "labels": {"l": "1"}, "annotations": {"k": "v"}},
            "spec": {"new": {"a": null}, "hidden": 2, "values": {"a": null}}, "status": {"conditions": [1]},
        });
        assert_eq!(converted(&stored, &seen, result), want);
    }

    #[test]
    fn new_metadata_removes_no_label() {
        let stored = json!({"kind": "K", "metadata": {"name": "a", "labels": {"l": "1"}}});
        let result = converted(&stored, &stored, json!({"metadata": {"annotations": {"k": "v"}}}));
        assert_eq!(result["metadata"], json!({"name": "a", "labels": {"l": "1"}, "annotations": {"k": "v"}}));
    }
}
