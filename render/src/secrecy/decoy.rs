//! Stand-ins for secret values. Each depends only on its place, so equal inputs still give equal renders.

use std::collections::HashMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use fairlead_shared::{content::Digest, json};
use serde_json::Value;

use crate::Member;

/// Long enough for a chart's check of a password, and not a length that passwords often have.
const DIGITS: usize = 27;
/// Small, since a chart may loop that many times. The second is for a value that equals the first.
const NUMBERS: [u8; 2] = [17, 19];

/// It is fit for a name, a label and unquoted YAML.
fn text(place: &str, real: &[u8]) -> String {
    let digits = Digest::of(place.as_bytes()).short(DIGITS);
    let decoy = format!("d{digits}");
    if decoy.as_bytes() == real { format!("c{digits}") } else { decoy }
}

/// The same shape with other strings and numbers. An empty string stays: it hides nothing, and charts take it for "unset".
pub fn values(place: &str, real: &Value) -> Value {
    match real {
        Value::String(real) if !real.is_empty() => text(place, real.as_bytes()).into(),
        Value::Number(real) if real.as_f64() == Some(NUMBERS[0].into()) => NUMBERS[1].into(),
        Value::Number(_) => NUMBERS[0].into(),
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| values(&format!("{place}/{index}"), item)).collect()
        }
        Value::Object(map) => {
            map.iter().map(|(key, value)| (key.clone(), values(&format!("{place}/{key}"), value))).collect()
        }
        other => other.clone(),
    }
}

fn disguise(secret: &mut Value) {
    let name = json::text(&secret["metadata"]["name"]).to_owned();
    for (key, value) in secret.get_mut("data").and_then(Value::as_object_mut).into_iter().flatten() {
        let real = BASE64_STANDARD.decode(json::text(value)).unwrap_or_default();
        if !real.is_empty() {
            *value = BASE64_STANDARD.encode(text(&format!("{name}/{key}"), &real)).into();
        }
    }
    // kubectl keeps a copy of the data there.
    json::take(secret, "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration");
}

/// What a member answered to one run of Helm, by path. As a member itself it has nothing else, and asks no cluster.
#[derive(Default)]
pub struct Replay {
    /// Each is a Secret or a list of them.
    pub secrets: HashMap<String, Value>,
    pub others: HashMap<String, Vec<u8>>,
}

impl Replay {
    pub fn each_secret(&self) -> impl Iterator<Item = &Value> {
        self.secrets.values().flat_map(|answer| match answer.get("items") {
            Some(items) => json::items(items),
            None => std::slice::from_ref(answer),
        })
    }

    pub fn with_decoys(&self) -> Self {
        let mut secrets = self.secrets.clone();
        for answer in secrets.values_mut() {
            match answer.get_mut("items").and_then(Value::as_array_mut) {
                Some(items) => items.iter_mut().for_each(disguise),
                None => disguise(answer),
            }
        }
        Self { secrets, others: self.others.clone() }
    }

    pub fn without_secrets(&self) -> Self {
        Self { secrets: HashMap::new(), others: self.others.clone() }
    }
}

impl Member for Replay {
    fn get(&self, path: &str) -> Result<Option<Vec<u8>>, String> {
        Ok(self.secrets.get(path).map(json::bytes).or_else(|| self.others.get(path).cloned()))
    }

    fn has_release(&self, _namespace: &str, _name: &str) -> Result<bool, String> {
        Err("only the member itself knows its releases".into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_decoy_says_nothing_of_its_value_and_never_equals_it() {
        let decoy = values("", &json!({"a": ["x", 1], "on": true, "unset": ""}));
        assert_eq!(decoy, values("", &json!({"a": ["another password", 2.5], "on": true, "unset": ""})));
        let second = values("", &decoy);
        assert!(second["a"][0] != decoy["a"][0] && second["a"][1] != decoy["a"][1], "{second}");
        assert_eq!((&decoy["on"], &decoy["unset"]), (&json!(true), &json!("")));
    }
}
