//! Sorts a release's objects into those that it owns, its hooks, and what Helm never runs by itself.

use std::collections::HashSet;

use fairlead_shared::{
    content::{Hook, HookDeletion, HookEvent, Manifest, Release},
    json::{map_at, take, text},
    object::{CRD, ObjectId},
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::manifest::Document;

/// Hooks of equal weight go by name, and those of one name as Helm would install them.
const KINDS: [&str; 12] = [
    "Namespace",
    "NetworkPolicy",
    "ServiceAccount",
    "Secret",
    "ConfigMap",
    "PersistentVolumeClaim",
    "CustomResourceDefinition",
    "ClusterRole",
    "ClusterRoleBinding",
    "Role",
    "RoleBinding",
    "Service",
];

pub struct Sorter {
    name: String,
    namespace: String,
    hooks: Vec<((i64, String, usize), Hook)>,
}

/// Those of a list between commas that are known. Tests and rollbacks are not.
fn known<T: DeserializeOwned>(list: &Value) -> Vec<T> {
    text(list).split(',').filter_map(|word| serde_json::from_value(word.trim().to_lowercase().into()).ok()).collect()
}

/// Drops what Helm would not apply: hooks only for tests or rollbacks, and a CRD that another `crds/` has already.
pub fn sift(documents: &mut Vec<Document>) {
    let mut crds = HashSet::new();
    documents.retain_mut(|Document { origin, object }| {
        if is_from_crds(&origin.to_string()) && ObjectId::of(object).is(CRD) {
            // Helm reads no annotation there, and charts from the time of `crd-install` still have one.
            take(object, "/metadata/annotations/helm.sh~1hook");
            return crds.insert(ObjectId::of(object));
        }
        let events = &object["metadata"]["annotations"]["helm.sh/hook"];
        events.is_null() || !known::<HookEvent>(events).is_empty()
    });
}

impl Sorter {
    pub fn new(name: &str, namespace: &str) -> Self {
        Self { name: name.into(), namespace: namespace.into(), hooks: Vec::new() }
    }

    /// Keeps a hook, and gives back any other object with the marks that Helm would put on it.
    pub fn sort(&mut self, mut document: Document) -> Option<Document> {
        let (id, annotations) = (ObjectId::of(&document.object), &document.object["metadata"]["annotations"]);
        if annotations["helm.sh/hook"].is_null() {
            // Helm does not own what it installs from `crds/`.
            if !(id.is(CRD) && is_from_crds(&document.origin.to_string())) {
                map_at(&mut document.object, &["metadata", "labels"])
                    .insert("app.kubernetes.io/managed-by".into(), "Helm".into());
                let marks =
                    [("meta.helm.sh/release-name", &self.name), ("meta.helm.sh/release-namespace", &self.namespace)];
                map_at(&mut document.object, &["metadata", "annotations"])
                    .extend(marks.map(|(key, value)| (key.into(), value.clone().into())));
            }
            return Some(document);
        }
        let (events, mut deletions): (Vec<HookEvent>, _) =
            (known(&annotations["helm.sh/hook"]), known(&annotations["helm.sh/hook-delete-policy"]));
        if deletions.is_empty() {
            deletions.push(HookDeletion::BeforeHookCreation);
        }
        let weight = text(&annotations["helm.sh/hook-weight"]).trim().parse().unwrap_or_default();
        let order = (weight, id.name.clone(), KINDS.iter().position(|kind| *kind == id.kind).unwrap_or(KINDS.len()));
        if !events.is_empty() {
            self.hooks
                .push((order, Hook { events, deletions, manifest: Manifest::new(document.origin, &document.object) }));
        }
        None
    }

    pub fn finish(mut self) -> Release {
        self.hooks.sort_by(|a, b| a.0.cmp(&b.0));
        Release { name: self.name, hooks: self.hooks.into_iter().map(|(_, hook)| hook).collect() }
    }
}

fn is_from_crds(origin: &str) -> bool {
    origin.contains("/crds/") && !origin.contains("/templates/")
}
