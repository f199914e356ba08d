//! Takes every secret value out of the two versions of an object, before they are compared as text.

use std::collections::{BTreeMap, BTreeSet};

use fairlead_shared::{
    content::Rendered,
    json::{self, text},
    redact::{HIDDEN, Redactor},
};
use serde_json::{Map, Value, json};

const CHANGED: &str = "(hidden, changed)";

/// The keys that lead to a value. An item of a list is known by its `name`, if both versions have that name. The other
/// items share a path, since an item's position says nothing of what it was before.
type FieldPath = Vec<String>;
type Names = BTreeSet<String>;

/// The values that came from Secrets, in either of two renders.
#[derive(Default)]
pub struct Secrets {
    /// Finds a value inside a longer text, unless the value is very short.
    redactor: Redactor,
    whole: BTreeSet<String>,
}

impl Secrets {
    pub fn of<'a>(renders: impl Iterator<Item = &'a Rendered>) -> Self {
        let mut secrets = Self::default();
        for rendered in renders {
            rendered.teach(&mut secrets.redactor);
            secrets.whole.extend(rendered.sensitive.iter().map(|value| value.trim().to_owned()));
            for component in &rendered.components {
                let manifests = component.with_hooks().filter(|it| it.text().to_lowercase().contains("secret"));
                for manifest in manifests {
                    each_secret(&mut manifest.object(), &mut |secret| secrets.learn(secret));
                }
                for amendment in component.amend.iter().filter(|it| is_secret_kind(&it.target.kind)) {
                    secrets.learn(&json!(amendment.set));
                }
            }
        }
        secrets.whole.remove("");
        secrets
    }

    /// Whatever a Secret has beside its usual fields is taken for its data, under a name that may be misspelt.
    fn learn(&mut self, secret: &Value) {
        let usual = ["apiVersion", "kind", "metadata", "type", "immutable"];
        for (_, field) in secret.as_object().into_iter().flatten().filter(|(key, _)| !usual.contains(&key.as_str())) {
            for value in json::leaves(field).into_iter().filter(|value| value.is_string()) {
                self.redactor.learn_secret(&json!({"data": {"key": value}, "stringData": {"key": value}}));
            }
        }
    }

    pub fn scrub(&self, words: String) -> String {
        if self.is_whole(&words) { HIDDEN.into() } else { self.redactor.scrub(words) }
    }

    fn is_whole(&self, value: &str) -> bool {
        self.whole.contains(value.trim())
    }

    fn is_in(&self, value: &str) -> bool {
        self.is_whole(value) || self.redactor.finds(value)
    }

    pub fn hide(&self, old: &mut Value, new: &mut Value) {
        if is_secret(old) && is_secret(new) {
            *new = outline(new, old, &[]);
            *old = outline(old, &Value::Null, &[]);
            return;
        }
        for object in [&mut *old, &mut *new] {
            each_secret(object, &mut |secret| *secret = outline(secret, &Value::Null, &[]));
        }
        let names: Names = item_names(old).intersection(&item_names(new)).cloned().collect();
        let old_values = values(old, &names);
        let new_values = values(new, &names);
        let fields = old_values.iter().chain(&new_values);
        let secret_paths: BTreeSet<_> =
            fields.filter(|(_, values)| values.iter().any(|it| self.is_in(it))).map(|(path, _)| path).collect();
        for (object, other, mark) in [(old, &new_values, HIDDEN), (new, &old_values, CHANGED)] {
            each_leaf(object, &names, &mut Vec::new(), &mut |path, leaf| {
                // A secret field may have been a map or a list in the other version.
                if secret_paths.iter().any(|secret| path.starts_with(secret) || secret.starts_with(path)) {
                    self.hide_leaf(leaf, other.get(path).map_or(&[], Vec::as_slice), mark);
                }
            });
        }
    }

    /// `others` are the field's values in the other version. Nobody has said which part of a changed value is secret,
    /// so it is shown only if it is one of those but for the secrets that are known.
    fn hide_leaf(&self, leaf: &mut Value, others: &[String], mark_of_change: &str) {
        let value = as_text(leaf);
        let shown = self.scrub(value.clone());
        let is_unchanged = others.contains(&value);
        if is_unchanged && shown == value {
            return;
        }
        *leaf = if is_unchanged || shown != HIDDEN && others.iter().any(|other| self.scrub(other.clone()) == shown) {
            shown.into()
        } else if others.is_empty() {
            HIDDEN.into()
        } else {
            mark_of_change.into()
        };
    }
}

/// The API server would refuse `secret` or `Secrets`, but a plan is printed before it has had its say.
pub fn is_secret_kind(kind: &str) -> bool {
    ["secret", "secrets", "secretlist"].contains(&kind.trim().to_lowercase().as_str())
}

/// A reference to a Secret has its kind too, but neither metadata nor data.
fn is_secret(value: &Value) -> bool {
    let Some(fields) = value.as_object() else { return false };
    let has = |name: &str| fields.keys().any(|key| key.eq_ignore_ascii_case(name));
    let has_its_kind = fields.iter().any(|(key, kind)| key.eq_ignore_ascii_case("kind") && is_secret_kind(text(kind)));
    has("stringData") || has_its_kind && (has("metadata") || has("data"))
}

/// Visits the object if it is a Secret, and else each Secret inside it, as in a list or a template.
fn each_secret(value: &mut Value, visit: &mut impl FnMut(&mut Value)) {
    if is_secret(value) {
        return visit(value);
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| each_secret(item, visit)),
        Value::Object(fields) => fields.values_mut().for_each(|field| each_secret(field, visit)),
        _ => {}
    }
}

/// What may be shown of a Secret, or of a part of one: its name and its keys.
pub fn without_values(secret: &Value) -> Value {
    outline(secret, &Value::Null, &[])
}

/// Of the part of a Secret at `path`. A value that was another in `earlier` is said to have changed.
fn outline(value: &Value, earlier: &Value, path: &[&str]) -> Value {
    let is_name = matches!(path, ["apiVersion" | "kind"] | ["metadata", "name" | "namespace"]);
    let has_keys = matches!(path, [] | [_] | ["metadata", "labels" | "annotations"]);
    match value {
        Value::String(_) if is_name => value.clone(),
        Value::Object(fields) if has_keys => {
            let mut shown = Map::new();
            for (key, field) in fields {
                // `{password:hunter2}`, with no space, is a key with no value.
                let is_key = key.chars().all(|c| c.is_ascii_alphanumeric() || "-._/".contains(c));
                let inside = outline(field, &earlier[key], &[path, &[key]].concat());
                shown.insert(if is_key { key.clone() } else { HIDDEN.into() }, inside);
            }
            shown.into()
        }
        _ if earlier.is_null() || earlier == value => HIDDEN.into(),
        _ => CHANGED.into(),
    }
}

fn as_text(leaf: &Value) -> String {
    leaf.as_str().map_or_else(|| leaf.to_string(), Into::into)
}

fn item_names(value: &Value) -> Names {
    match value {
        Value::Array(items) => {
            let own = items.iter().filter_map(|item| item["name"].as_str()).map(String::from);
            own.chain(items.iter().flat_map(item_names)).collect()
        }
        Value::Object(fields) => fields.values().flat_map(item_names).collect(),
        _ => Names::new(),
    }
}

fn values(object: &mut Value, names: &Names) -> BTreeMap<FieldPath, Vec<String>> {
    let mut values = BTreeMap::<_, Vec<_>>::new();
    each_leaf(object, names, &mut Vec::new(), &mut |path, leaf| {
        values.entry(path.clone()).or_default().push(as_text(leaf))
    });
    values
}

fn each_leaf(value: &mut Value, names: &Names, path: &mut FieldPath, visit: &mut impl FnMut(&FieldPath, &mut Value)) {
    let step_to = |item: &Value| format!("[{}]", names.get(text(&item["name"])).map_or("", String::as_str));
    let children: Vec<(String, &mut Value)> = match value {
        Value::Array(items) => items.iter_mut().map(|item| (step_to(item), item)).collect(),
        Value::Object(fields) => fields.iter_mut().map(|(key, field)| (key.clone(), field)).collect(),
        leaf => return visit(path, leaf),
    };
    for (step, child) in children {
        path.push(step);
        each_leaf(child, names, path, visit);
        path.pop();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hidden(sensitive: &[&str], mut old: Value, mut new: Value) -> [Value; 2] {
        let mut rendered = Rendered::new(Vec::new());
        rendered.sensitive = sensitive.iter().map(ToString::to_string).collect();
        Secrets::of([&rendered].into_iter()).hide(&mut old, &mut new);
        [old, new]
    }

    #[test]
    fn a_field_is_hidden_in_both_versions_if_either_value_is_secret_however_short() {
        let expected = [json!({"pin": HIDDEN, "size": 1}), json!({"pin": CHANGED, "size": 2})];
        for secret in ["12", "34"] {
            assert_eq!(hidden(&[secret], json!({"pin": 12, "size": 1}), json!({"pin": "34", "size": 2})), expected);
        }
    }

    #[test]
    fn a_field_stays_hidden_when_it_moves_in_its_list_or_changes_its_shape() {
        let old = json!({"env": [{"name": "PIN", "value": "12"}], "args": ["-v", "12"], "a": "12", "b": {"c": "12"}});
        let env = json!([{"name": "LEVEL", "value": "debug"}, {"name": "PIN", "value": "34"}]);
        let [_, new] = hidden(&["12"], old, json!({"env": env, "args": ["34", "-v"], "a": ["34"], "b": "34"}));
        assert!(!new.to_string().contains("34"), "{new}");
        assert_eq!((&new["env"][0]["value"], &new["args"][1]), (&json!("debug"), &json!("-v")));
    }

    #[test]
    fn a_field_stays_hidden_when_its_item_is_renamed() {
        let [_, new] =
            hidden(&["12"], json!([{"name": "PIN", "value": "12"}]), json!([{"name": "KEY", "value": "34"}]));
        assert_eq!(new, json!([{"name": "KEY", "value": CHANGED}]));
    }

    #[test]
    fn no_line_is_shown_of_a_changed_text_that_has_a_secret_in_either_version() {
        let both = hidden(&["hunter2"], json!({"file": "a=1\nkey=hunter2\n"}), json!({"file": "a=1\nkey=other\n"}));
        assert_eq!(both, [json!({"file": HIDDEN}), json!({"file": CHANGED})]);
    }

    #[test]
    fn a_secret_inside_another_object_shows_only_its_name_and_keys() {
        let secret = json!({"kind": "SECRET", "metadata": {"name": "a"}, "dta": {"a": {"b": 1}, "pin:12": null}});
        let [old, _] = hidden(&[], json!({"items": [secret], "from": {"kind": "Secret", "name": "b"}}), json!({}));
        let outline = json!({"kind": "SECRET", "metadata": {"name": "a"}, "dta": {"a": HIDDEN, HIDDEN: HIDDEN}});
        assert_eq!(old, json!({"items": [outline], "from": {"kind": "Secret", "name": "b"}}));
    }
}
