//! Differences found without the API server's help, for an object that its manifest no longer applies to.

use fairlead_shared::{
    fields::{Difference, FieldPath},
    json,
};
use serde_json::{Value, json};

use crate::apply::marks;

/// The fields of a manifest that the live object lacks or has with another value.
///
/// The server may have rewritten a value, so this can find more than has drifted. It drops empty ones, which are left out.
pub fn plain_differences(wanted: &Value, live: &Value) -> Vec<Difference> {
    let mut found = Vec::new();
    compare(wanted, Some(live), &mut Vec::new(), "", &mut found);
    // An item of a list of objects comes without its kind.
    let is_its_type = |pointer: &str| ["/apiVersion", "/kind"].contains(&pointer);
    found.retain(|difference| !marks::is_stamp(&difference.pointer) && !is_its_type(&difference.pointer));
    found
}

fn compare(wanted: &Value, live: Option<&Value>, path: &mut FieldPath, pointer: &str, found: &mut Vec<Difference>) {
    let mut below = |key: String, step: String, wanted: &Value, live: Option<&Value>| {
        path.push(key);
        compare(wanted, live, path, &format!("{pointer}{step}"), found);
        path.pop();
    };
    match (wanted, live) {
        (Value::Object(wanted), Some(Value::Object(live))) => {
            wanted.iter().for_each(|(key, value)| below(format!("f:{key}"), json::step(key), value, live.get(key)));
        }
        (Value::Array(wanted), Some(Value::Array(live))) => {
            for (index, item) in wanted.iter().enumerate() {
                let (key, position) = match item.get("name") {
                    Some(name) => {
                        (format!("k:{}", json!({"name": name})), live.iter().position(|it| it["name"] == *name))
                    }
                    None => (format!("i:{index}"), Some(index)),
                };
                below(key, format!("/{}", position.unwrap_or(index)), item, position.and_then(|at| live.get(at)));
            }
        }
        (_, None) if [json!(null), json!(""), json!(false), json!(0), json!([]), json!({})].contains(wanted) => {}
        (_, live) if live == Some(wanted) || wanted.is_null() => {}
        (_, live) => found.push(Difference {
            path: path.clone(),
            pointer: pointer.into(),
            wanted: Some(wanted.clone()),
            found: live.cloned(),
        }),
    }
}
