//! What a real render has and its decoy render has not.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use fairlead_shared::{
    content::Source,
    json,
    object::{ObjectId, SECRET},
};
use serde_json::Value;

/// Each scalar of `real` that `decoy` does not have at the same place, as text, and each map key likewise.
///
/// An object's identity is left out, since nothing could be said of it otherwise. So is the data of a Secret, which is
/// hidden anyway. So is a key that stands elsewhere in `decoy` or is written in `chart`: it is no secret, and hiding a
/// word such as `name` would garble every message.
pub fn between(real: &[&Value], decoy: &[&Value], chart: &Source) -> BTreeSet<String> {
    let mut found = Found::default();
    for (object, twin) in real.iter().zip(twins(real, decoy)) {
        found.compare_objects(object, twin);
    }
    if !found.keys.is_empty() {
        let mut public = HashSet::new();
        decoy.iter().for_each(|object| collect_keys(object, &mut public));
        let texts = chart.files.values().filter_map(|bytes| str::from_utf8(bytes).ok());
        public.extend(texts.flat_map(written_keys));
        found.keys.retain(|key| !public.contains(key.as_str()));
    }
    found.scalars.into_iter().chain(found.keys).filter(|text| !text.is_empty()).collect()
}

/// The decoy of each object, or null. A name may be derived too, so objects that are left over pair up by kind, in order.
fn twins<'a>(real: &[&Value], decoy: &[&'a Value]) -> Vec<&'a Value> {
    let real_ids: HashSet<_> = real.iter().map(|object| ObjectId::of(object)).collect();
    let mut by_id = HashMap::<_, VecDeque<_>>::new();
    let mut by_kind = HashMap::<_, VecDeque<_>>::new();
    for object in decoy {
        let id = ObjectId::of(object);
        if real_ids.contains(&id) {
            by_id.entry(id).or_default().push_back(*object);
        } else {
            by_kind.entry(id.kind).or_default().push_back(*object);
        }
    }
    let twin = |object: &&Value| {
        let id = ObjectId::of(object);
        let candidates = by_id.get_mut(&id).or(by_kind.get_mut(&id.kind));
        candidates.and_then(VecDeque::pop_front).unwrap_or(&Value::Null)
    };
    real.iter().map(twin).collect()
}

#[derive(Default)]
struct Found {
    scalars: BTreeSet<String>,
    keys: BTreeSet<String>,
}

impl Found {
    fn compare_objects(&mut self, real: &Value, decoy: &Value) {
        let is_secret = ObjectId::of(real).is(SECRET);
        for (field, value) in real.as_object().into_iter().flatten() {
            match field.as_str() {
                "apiVersion" | "kind" => {}
                "data" | "stringData" if is_secret => {}
                "metadata" => {
                    for (key, value) in value.as_object().into_iter().flatten() {
                        if key != "name" && key != "namespace" {
                            self.compare(value, &decoy[field][key]);
                        }
                    }
                }
                _ => self.compare(value, &decoy[field]),
            }
        }
    }

    fn compare(&mut self, real: &Value, decoy: &Value) {
        match real {
            _ if real == decoy => {}
            Value::Null => {}
            Value::String(text) => _ = self.scalars.insert(text.clone()),
            Value::Bool(_) | Value::Number(_) => _ = self.scalars.insert(real.to_string()),
            Value::Object(map) => {
                for (key, value) in map {
                    if decoy.get(key).is_none() {
                        self.keys.insert(key.clone());
                    }
                    self.compare(value, &decoy[key]);
                }
            }
            Value::Array(items) => {
                let named = json::items(decoy).iter().filter_map(|item| Some((item["name"].as_str()?, item)));
                let by_name: HashMap<_, _> = named.collect();
                for (index, item) in items.iter().enumerate() {
                    // Names need not be unique, as among a container's mounts, so the same position comes first.
                    let twin = match item["name"].as_str().and_then(|name| by_name.get(name)) {
                        Some(namesake) if decoy[index]["name"] != item["name"] => namesake,
                        _ => &decoy[index],
                    };
                    self.compare(item, twin);
                }
            }
        }
    }
}

fn collect_keys<'a>(value: &'a Value, keys: &mut HashSet<&'a str>) {
    for (key, inner) in value.as_object().into_iter().flatten() {
        keys.insert(key);
        collect_keys(inner, keys);
    }
    json::items(value).iter().for_each(|item| collect_keys(item, keys));
}

/// The words that stand before a colon.
fn written_keys(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|it: char| it.is_whitespace() || "{[,".contains(it));
    words.filter_map(|word| Some(word.split_once(':')?.0.trim_matches(['"', '\''])))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(kind: &str, name: &str, data: Value) -> Value {
        json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "data": data})
    }

    fn derived(real: &[Value], decoy: &[Value]) -> Vec<String> {
        let chart = Source { files: [("templates/a.yaml".into(), "data: {written: 1}".into())].into() };
        Vec::from_iter(between(&Vec::from_iter(real), &Vec::from_iter(decoy), &chart))
    }

    #[test]
    fn scalars_of_any_length_and_keys_are_derived_and_what_both_renders_have_is_not() {
        let real = object("ConfigMap", "a", json!({"plain": "same", "pin": 42, "short": "x", "hunter2": "on"}));
        let decoy = object("ConfigMap", "a", json!({"plain": "same", "pin": 17, "short": "d", "decoy": "on"}));
        assert_eq!(derived(&[real], &[decoy]), ["42", "hunter2", "on", "x"]);
    }

    #[test]
    fn items_pair_up_by_name_and_objects_with_derived_names_by_kind() {
        let plain = json!({"name": "PLAIN", "value": "same"});
        let real = object("Pod", "job-1a", json!([{"name": "URL", "value": "x://real"}, plain]));
        let decoy = object("Pod", "job-2b", json!([plain, {"name": "URL", "value": "x://decoy"}]));
        assert_eq!(derived(&[real], &[decoy]), ["x://real"]);
    }

    #[test]
    fn with_no_decoy_all_is_derived_but_identities_the_charts_keys_and_the_data_of_secrets() {
        let real = [
            object("ConfigMap", "a", json!({"written": "one", "made": 2})),
            object("Secret", "b", json!({"c": "eA=="})),
        ];
        assert_eq!(derived(&real, &[]), ["2", "made", "one"]);
    }
}
