//! How two renders differ, object by object, with no value from a Secret in it.

use std::{collections::BTreeMap, convert::Infallible};

use fairlead_render::yaml;
use fairlead_shared::{
    api::{Mode, OnRemove, Policy},
    content::{Component, Manifest, Rendered},
    json::{self, text},
    object::{ObjectId, SECRET, keep_mark},
    redact::{HIDDEN, Redactor},
};
use serde::Serialize;
use serde_json::{Value, json};
use similar::TextDiff;

const CHANGED: &str = "(hidden, changed)";

#[derive(Serialize)]
pub struct Change {
    pub action: Action,
    /// An object, or the settings of the Bundle or a component.
    pub what: String,
    /// For an update a unified diff, and for what is kept the reason.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Action {
    Delete,
    Keep,
    Update,
    Create,
}

impl Change {
    /// Without the lines around a difference, which may be each cluster's own.
    pub fn gist(&self) -> (Action, String, Vec<String>) {
        let lines = self.detail.lines().filter(|line| !line.starts_with([' ', '@']));
        (self.action, self.what.clone(), lines.map(Into::into).collect())
    }
}

struct Placed<'a> {
    manifest: &'a Manifest,
    component: &'a Component,
}

/// By identity, and whether it is a hook: a chart may have one object as both.
fn objects(rendered: Option<&Rendered>) -> BTreeMap<(ObjectId, bool), Placed<'_>> {
    let components = rendered.into_iter().flat_map(|rendered| &rendered.components);
    let all = components.flat_map(|component| component.with_hooks().enumerate().map(move |it| (component, it)));
    all.map(|(component, (index, manifest))| {
        let is_hook = index >= component.manifests.len();
        ((ObjectId::of(&manifest.object()), is_hook), Placed { manifest, component })
    })
    .collect()
}

pub fn changes(before: Option<&Rendered>, after: Option<&Rendered>) -> Vec<Change> {
    let mut redactor = Redactor::default();
    before.into_iter().chain(after).for_each(|rendered| rendered.teach(&mut redactor));
    let (old, new, mut changes) = (objects(before), objects(after), Vec::new());
    let mut note = |action, what: String, detail| changes.push(Change { action, what: redactor.scrub(what), detail });
    for (key @ (id, is_hook), placed) in &new {
        let what = format!("{id}{}", if *is_hook { " (hook)" } else { "" });
        match old.get(key) {
            None => note(Action::Create, what, String::new()),
            Some(was) if was.manifest.text() != placed.manifest.text() => {
                note(Action::Update, what, diff([was, placed].map(|it| it.manifest.object()), id.is(SECRET), &redactor))
            }
            Some(_) => {}
        }
    }
    for ((id, _), was) in old.iter().filter(|(key, _)| !new.contains_key(key) && !key.1) {
        // The more cautious of the policy that it came with and the one that it goes under.
        let now = after.map(|it| {
            it.components.iter().find(|it| it.name == was.component.name).map_or(&it.policy, |it| &it.policy)
        });
        let caution = |it: &Policy| if it.mode() == Mode::DryRun { OnRemove::Keep } else { it.on_remove_of(id) };
        let (on_remove, object) =
            (now.into_iter().map(caution).fold(caution(&was.component.policy), Ord::max), was.manifest.object());
        match on_remove.spares(id, keep_mark(|key| text(&object["metadata"]["annotations"][key]))) {
            Some(why) => note(Action::Keep, id.to_string(), why),
            None => note(Action::Delete, id.to_string(), String::new()),
        }
    }
    if let Some(mut both) = before.zip(after).map(|(old, new)| [old, new].map(settings)).filter(|[a, b]| a != b) {
        let components = both.iter_mut().filter_map(|it| it["components"].as_array_mut()).flatten();
        let amendments = components.filter_map(|it| it.get_mut("amend")?.as_array_mut()).flatten();
        for amendment in amendments.filter(|it| it["target"]["kind"] == SECRET.1) {
            amendment.get_mut("set").into_iter().for_each(|set| hide_values(set, &Value::Null, HIDDEN));
        }
        note(Action::Update, "Components and policies".into(), diff(both, false, &redactor));
    }
    changes.sort_by_key(|change| change.action);
    changes
}

/// All of a render but its objects, and what differs between two renders of the same.
fn settings(rendered: &Rendered) -> Value {
    let component = |it: &Component| {
        let mut settings = json!(Component { manifests: Vec::new(), release: None, ..it.clone() });
        json::take(&mut settings, "/manifests");
        settings
    };
    let Rendered { policy, service_account, health, ignore_conditions, .. } = rendered;
    let components: Vec<_> = rendered.components.iter().map(component).collect();
    json!({"policy": policy, "serviceAccount": service_account, "health": health, "ignoreConditions": ignore_conditions, "components": components})
}

/// However short they are. Those that `other` has otherwise become `differing`.
fn hide_values(secret: &mut Value, other: &Value, differing: &str) {
    for field in ["data", "stringData"] {
        for (key, value) in secret.get_mut(field).and_then(Value::as_object_mut).into_iter().flatten() {
            *value = if other[field].get(key).is_none_or(|other| other == value) { HIDDEN } else { differing }.into();
        }
    }
}

fn diff([mut old, mut new]: [Value; 2], is_secret: bool, redactor: &Redactor) -> String {
    if is_secret {
        hide_values(&mut new, &old, CHANGED);
        hide_values(&mut old, &Value::Null, HIDDEN);
    }
    let [old, new] = [old, new].map(|mut object| {
        let Ok(()) = json::each_string(&mut object, &mut |it| {
            *it = redactor.scrub(text(it).into()).into();
            Ok::<_, Infallible>(())
        });
        redactor.scrub(yaml::write(&object))
    });
    match TextDiff::from_lines(&old, &new).unified_diff().context_radius(2).missing_newline_hint(false).to_string() {
        lines if lines.is_empty() => " only a hidden value changes\n".into(),
        lines => lines,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use fairlead_render::{Inputs, Recipe};

    fn rendered(password: &str) -> Rendered {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "stringData": {"a": password, "pin": "12"}});
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"url": format!("x://{password}@db\n")}});
        let spec = serde_json::from_value(json!({"resources": [secret, map]})).unwrap();
        fairlead_render::render(&Inputs::default(), &Recipe::new(&spec, &Default::default()).unwrap(), None, None)
            .unwrap()
    }

    #[test]
    fn a_changed_value_of_a_secret_is_said_to_change_and_shown_nowhere() {
        let changes = changes(Some(&rendered("old \"one\"")), Some(&rendered("new\nlines")));
        assert_eq!(changes[0].detail, " only a hidden value changes\n");
        assert!(
            changes[1].detail.contains("+  a: (hidden, changed)")
                || changes[1].detail.contains(r#"+  a: "(hidden, changed)""#),
            "{}",
            changes[1].detail
        );
        assert!(["old", "new", "lines", "12"].iter().all(|part| !changes[1].detail.contains(part)));
    }

    #[test]
    fn a_change_that_shows_in_no_object_is_still_a_change() {
        let of = |pin: &str, ignored: Value| {
            let amend = json!([{"target": {"apiVersion": "v1", "kind": "Secret", "name": "a"}, "set": {"stringData": {"pin": pin}}}]);
            let spec = json!({"components": [{"name": "a", "amend": amend}], "ignoreConditions": ignored});
            let recipe = Recipe::new(&serde_json::from_value(spec).unwrap(), &Default::default()).unwrap();
            fairlead_render::render(&Inputs::default(), &recipe, None, None).unwrap()
        };
        let detail = |after| changes(Some(&of("12", json!([]))), Some(&after)).remove(0).detail;
        assert_eq!(detail(of("34", json!([]))), " only a hidden value changes\n");
        assert!(detail(of("12", json!([{"type": "Ready"}]))).contains("type: Ready"));
    }
}
