//! Carries a change over from the plugin's view of an object to the stored one, so that what its type lacks is not lost.

use serde_json::{Map, Value};

/// Returns a stored value with the change from `before` to `after`. Null stands for none.
pub(crate) fn merged(stored: &Value, before: &Value, after: &Value) -> Value {
    match (stored, before, after) {
        _ if before == after => stored.clone(),
        (_, _, Value::Object(_)) => merged_object(stored, before, after).into(),
        (Value::Array(stored), Value::Array(before), Value::Array(after)) if stored.len() == before.len() => {
            let merge = |(item, from): (&Value, Option<usize>)| from.map_or_else(|| item.clone(), |i| merged(&stored[i], &before[i], item));
            after.iter().zip(pair_up(before, after)).map(merge).collect()
        }
        _ => after.clone(),
    }
}

fn merged_object(stored: &Value, before: &Value, after: &Value) -> Map<String, Value> {
    let mut fields = stored.as_object().cloned().unwrap_or_default();
    let keys = [before, after].into_iter().filter_map(Value::as_object).flat_map(Map::keys);
    for key in keys.filter(|&key| before[key] != after[key]) {
        match merged(&stored[key], &before[key], &after[key]) {
            Value::Null => fields.remove(key),
            value => fields.insert(key.clone(), value),
        };
    }
    fields
}

/// Returns, for each item of `after`, the index of the same item in `before`. An item is known by being unchanged, then by its
/// name, and then by its place, unless it has a new name and other changes too.
pub(crate) fn pair_up(before: &[Value], after: &[Value]) -> Vec<Option<usize>> {
    let is_only_renamed = |i: usize, j: usize| {
        let mut renamed = before[j].clone();
        renamed["name"] = after[i]["name"].clone();
        renamed == after[i]
    };
    let tests: [&dyn Fn(usize, usize) -> bool; 4] = [
        &|i, j| i == j && after.len() == before.len() && after[i] == before[j],
        &|i, j| after[i] == before[j],
        &|i, j| !after[i]["name"].is_null() && after[i]["name"] == before[j]["name"],
        &|i, j| i == j && (before[j]["name"].is_null() || is_only_renamed(i, j)),
    ];
    let (mut pairs, mut taken) = (vec![None; after.len()], vec![false; before.len()]);
    for is_same in tests {
        for (i, pair) in pairs.iter_mut().enumerate().filter(|(_, pair)| pair.is_none()) {
            *pair = (0..before.len()).find(|&j| !taken[j] && is_same(i, j));
            if let Some(j) = *pair {
                taken[j] = true;
            }
        }
    }
    pairs
}

#[cfg(test)]
mod tests {
    use super::merged;
    use serde_json::json;

    #[test]
    fn what_the_type_lacks_stays_with_its_item() {
        let stored = json!({"hidden": 1, "list": [{"name": "a", "v": 1, "hidden": "a"}, {"name": "b", "v": 2, "hidden": "b"}]});
        let before = json!({"zero": 0, "list": [{"name": "a", "v": 1}, {"name": "b", "v": 2}]});
        for (after, want) in [
            (json!([{"name": "b", "v": 3}]), json!([{"name": "b", "v": 3, "hidden": "b"}])),
            (json!([{"name": "c", "v": 1}]), json!([{"name": "c", "v": 1, "hidden": "a"}])),
            (json!([{"name": "c", "v": 9}]), json!([{"name": "c", "v": 9}])),
            (json!([{"name": "b", "v": null}, {"name": "a", "v": 1}]), json!([{"name": "b", "hidden": "b"}, stored["list"][0]])),
        ] {
            assert_eq!(merged(&stored, &before, &json!({"zero": 0, "list": after})), json!({"hidden": 1, "list": want}));
        }
        assert_eq!(merged(&stored, &before, &json!({"zero": 0})), json!({"hidden": 1}));
    }
}
