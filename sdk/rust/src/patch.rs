use crate::merge::merged;
use serde_json::{json, Map, Value};

/// Returns the merge patch for what a phase has changed. A value that did not change is included only if it is not stored
/// yet, such as a count of 0.
pub(crate) fn status_patch(stored: &Value, before: &Value, after: &Value) -> Option<Value> {
    let fields = match after {
        Value::Object(fields) => fields,
        Value::Null => return (!before.is_null()).then_some(Value::Null),
        _ if stored.is_null() => return Some(after.clone()),
        _ => return (after != before).then(|| merged(stored, before, after)),
    };
    let removed = before.as_object().into_iter().flat_map(Map::keys).filter(|&key| !fields.contains_key(key));
    let patch: Map<_, _> = fields
        .keys()
        .chain(removed)
        .filter_map(|key| Some((key.clone(), status_patch(&stored[key], &before[key], &after[key])?)))
        .collect();
    (!patch.is_empty() || !before.is_object()).then_some(patch.into())
}

/// Returns the RFC 6902 list that leads from one object to another. It replaces a list whole.
pub(crate) fn json_patch(from: &Value, to: &Value) -> Vec<Value> {
    let mut operations = Vec::new();
    add_operations("", from, to, &mut operations);
    operations
}

fn add_operations(path: &str, from: &Value, to: &Value, operations: &mut Vec<Value>) {
    let path_to = |key: &str| format!("{path}/{}", key.replace('~', "~0").replace('/', "~1"));
    match (from, to) {
        _ if from == to => {}
        (Value::Object(old), Value::Object(new)) => {
            operations.extend(old.keys().filter(|&key| !new.contains_key(key)).map(|key| json!({"op": "remove", "path": path_to(key)})));
            for (key, value) in new {
                add_operations(&path_to(key), &from[key], value, operations);
            }
        }
        _ => operations.push(json!({"op": "add", "path": path, "value": to})),
    }
}

#[cfg(test)]
mod tests {
    use super::{json_patch, status_patch};
    use serde_json::json;

    #[test]
    fn a_status_patch_has_what_changed_or_is_not_stored() {
        let stored = json!({"same": 1, "changed": 1, "removed": 1, "hidden": 1});
        let before = json!({"same": 1, "changed": 1, "removed": 1, "zero": 0, "none": null});
        let after = json!({"same": 1, "changed": 2, "zero": 0, "none": null, "new": {}});
        assert_eq!(status_patch(&stored, &before, &after), Some(json!({"changed": 2, "removed": null, "zero": 0, "new": {}})));
        assert_eq!(status_patch(&stored, &stored, &stored), None);
    }

    #[test]
    fn the_items_of_a_status_list_keep_what_the_type_lacks() {
        let (stored, before) = (json!({"peers": [{"name": "a", "hidden": 1}]}), json!({"peers": [{"name": "a"}]}));
        let patch = status_patch(&stored, &before, &json!({"peers": [{"name": "b"}, {"name": "a"}]}));
        assert_eq!(patch, Some(json!({"peers": [{"name": "b"}, {"name": "a", "hidden": 1}]})));
    }

    #[test]
    fn a_json_patch_escapes_keys() {
        let patch = json_patch(&json!({"m": {"a/b": 1, "same": [1]}}), &json!({"m": {"c~": [2], "same": [1]}}));
        assert_eq!(patch, [json!({"op": "remove", "path": "/m/a~1b"}), json!({"op": "add", "path": "/m/c~0", "value": [2]})]);
    }
}
