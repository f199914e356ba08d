//! How two renders differ, object by object, with no value from a Secret in it.

use std::collections::BTreeMap;

use fairlead_render::yaml;
use fairlead_shared::{
    content::{Component, Manifest, Rendered},
    json,
    object::ObjectId,
};
use serde::Serialize;
use serde_json::{Value, json};
use similar::TextDiff;

use super::hide::{self, Secrets};

#[derive(Clone, Serialize)]
pub struct Change {
    pub action: Action,
    /// An object, or the settings of the Bundle or a component.
    pub what: String,
    /// For an update a unified diff, for what is kept the reason, and for a deletion what else there is to know.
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

/// By identity, and whether it is a hook: a chart may have one object as both.
fn objects(rendered: Option<&Rendered>) -> BTreeMap<(ObjectId, bool), &Manifest> {
    let components = rendered.into_iter().flat_map(|rendered| &rendered.components);
    let all = components.flat_map(|component| component.with_hooks().enumerate().map(move |it| (component, it)));
    all.map(|(component, (index, manifest))| {
        let is_hook = index >= component.manifests.len();
        ((ObjectId::of(&manifest.object()), is_hook), manifest)
    })
    .collect()
}

/// An object's name, which may have come from a Secret too.
pub fn name(id: &ObjectId, secrets: &Secrets) -> String {
    secrets.scrub(ObjectId { name: secrets.scrub(id.name.clone()), ..id.clone() }.to_string())
}

/// What is created and updated. [`pruning`](super::pruning) has the rest.
pub fn changes(before: Option<&Rendered>, after: Option<&Rendered>, secrets: &Secrets) -> Vec<Change> {
    let old = objects(before);
    let mut changes = Vec::new();
    for (key @ (id, is_hook), manifest) in &objects(after) {
        let what = format!("{}{}", name(id, secrets), if *is_hook { " (hook)" } else { "" });
        match old.get(key) {
            None => changes.push(Change { action: Action::Create, what, detail: String::new() }),
            Some(was) if was.text() != manifest.text() => {
                let detail = diff(was.object(), manifest.object(), secrets);
                changes.push(Change { action: Action::Update, what, detail });
            }
            Some(_) => {}
        }
    }
    if let Some([old, new]) = before.zip(after).map(|(old, new)| [old, new].map(settings))
        && old != new
    {
        let detail = diff(without_secret_amendments(old), without_secret_amendments(new), secrets);
        changes.push(Change { action: Action::Update, what: "Components and policies".into(), detail });
    }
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

fn without_secret_amendments(mut settings: Value) -> Value {
    let components = settings["components"].as_array_mut().into_iter().flatten();
    for amendment in components.filter_map(|it| it.get_mut("amend")?.as_array_mut()).flatten() {
        if hide::is_secret_kind(json::text(&amendment["target"]["kind"]))
            && let Some(set) = amendment.get_mut("set")
        {
            *set = hide::without_values(set);
        }
    }
    settings
}

fn diff(mut old: Value, mut new: Value, secrets: &Secrets) -> String {
    secrets.hide(&mut old, &mut new);
    // A key may have come from a Secret too.
    let [old, new] = [old, new].map(|object| secrets.scrub(yaml::write(&object)));
    match TextDiff::from_lines(&old, &new).unified_diff().context_radius(2).missing_newline_hint(false).to_string() {
        lines if lines.is_empty() => " only a hidden value changes\n".into(),
        lines => lines,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use fairlead_render::{Inputs, Recipe};

    fn changes(before: Option<&Rendered>, after: Option<&Rendered>) -> Vec<Change> {
        super::changes(before, after, &Secrets::of(before.into_iter().chain(after)))
    }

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
