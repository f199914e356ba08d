//! From a manifest to the object that is applied: less what controllers fill in, and with the values that stand.

use base64::{Engine, prelude::BASE64_STANDARD};
use fairlead_shared::{
    fields::{self, FieldPath, Manager, Visit},
    json::{self, items, map_at, text},
    object::{CRD, DEPLOYMENT, Kind, ObjectId, SECRET, STATEFUL_SET},
};
use serde_json::{Value, json};

use super::MANAGER;

const CA_INJECTORS: [&str; 4] = [
    "cert-manager.io/inject-ca-from",
    "cert-manager.io/inject-ca-from-secret",
    "cert-manager.io/inject-apiserver-ca",
    "service.beta.openshift.io/inject-cabundle",
];
/// `Cg==` is a line end, which generators write where the field may not be empty.
const CA_PLACEHOLDERS: [&str; 2] = ["", "Cg=="];

/// Where the server's default for one `type` is invalid for another.
const STRATEGIES: [(Kind, &str); 2] = [(DEPLOYMENT, "/spec/strategy"), (STATEFUL_SET, "/spec/updateStrategy")];

/// How the managers' names begin whose claim on a field we set says only that they delivered it before us.
const PREDECESSORS: [&str; 8] =
    ["kubectl", "helm", "before-first-apply", "argocd", "fleetagent", "kustomize-controller", "work-agent", "work-api"];

pub fn normalise(id: &ObjectId, mut object: Value) -> Value {
    json::take(&mut object, "/status");
    if id.namespace.is_empty() {
        json::take(&mut object, "/metadata/namespace");
    }
    // The server moves `stringData` into `data`, where we would own nothing: no drift would show, and no key would go.
    if id.is(SECRET)
        && let Some(Value::Object(plain)) = json::take(&mut object, "/stringData")
    {
        let encoded = plain.into_iter().map(|(key, value)| (key, BASE64_STANDARD.encode(text(&value)).into()));
        map_at(&mut object, &["data"]).extend(encoded);
    }
    for pointer in left_to_controllers(id, &object) {
        json::take(&mut object, &pointer);
    }
    object
}

/// The fields that a manifest has only as placeholders.
fn left_to_controllers(id: &ObjectId, object: &Value) -> Vec<String> {
    let is_injected = CA_INJECTORS.iter().any(|key| !object["metadata"]["annotations"][key].is_null());
    let unfilled = |mut bundles: Vec<String>| {
        let is_placeholder = |bundle: &Value| is_injected || CA_PLACEHOLDERS.contains(&text(bundle).trim());
        bundles.retain(|pointer| object.pointer(pointer).is_some_and(is_placeholder));
        bundles
    };
    match id.group_kind() {
        ("admissionregistration.k8s.io", _) => {
            let webhooks = 0..items(&object["webhooks"]).len();
            unfilled(webhooks.map(|index| format!("/webhooks/{index}/clientConfig/caBundle")).collect())
        }
        ("apiregistration.k8s.io", _) => unfilled(vec!["/spec/caBundle".into()]),
        CRD => unfilled(vec!["/spec/conversion/webhook/clientConfig/caBundle".into()]),
        ("rbac.authorization.k8s.io", "ClusterRole") if object["aggregationRule"].is_object() => vec!["/rules".into()],
        ("", "ServiceAccount") => {
            let empty = ["imagePullSecrets", "secrets"].into_iter().filter(|list| items(&object[list]).is_empty());
            empty.map(json::step).collect()
        }
        _ => Vec::new(),
    }
}

/// Gives `object` the live value at each pointer, or none where the live object has none.
pub fn let_stand(object: &mut Value, live: &Value, pointers: &[String]) {
    for pointer in pointers {
        match live.pointer(pointer) {
            Some(value) if object.pointer(pointer).is_some() => _ = json::set(object, pointer, value.clone()),
            Some(_) => {}
            None => _ = json::take(object, pointer),
        }
    }
}

/// A ServiceAccount's pull secrets are one value to the server, so a controller that adds its own takes all of them.
pub fn added_pull_secrets(id: &ObjectId, manifest: &Value, live: &Value) -> Option<String> {
    const FIELD: &str = "imagePullSecrets";
    let is_added_to = id.is(("", "ServiceAccount"))
        && items(&manifest[FIELD]).iter().all(|secret| items(&live[FIELD]).contains(secret))
        && Manager::all(live).any(|manager| manager.owns(&[format!("f:{FIELD}")]) && !is_delivery_tool(manager));
    is_added_to.then(|| json::step(FIELD))
}

/// The strategy that has to be replaced whole before `wanted` can be applied to `live`.
pub fn outgrown_strategy(id: &ObjectId, wanted: &Value, live: &Value) -> Option<&'static str> {
    let (_, pointer) = STRATEGIES.into_iter().find(|(kind, _)| id.is(*kind))?;
    let (wanted, live) = (wanted.pointer(pointer)?, live.pointer(pointer)?);
    let is_other_type = wanted["type"].as_str().is_some_and(|kind| kind != "RollingUpdate");
    (is_other_type && wanted["rollingUpdate"].is_null() && !live["rollingUpdate"].is_null()).then_some(pointer)
}

fn is_delivery_tool(manager: Manager) -> bool {
    manager.name() == MANAGER || PREDECESSORS.iter().any(|tool| manager.name().starts_with(tool))
}

/// The live `managedFields`, less our predecessors' claims on the fields that `wanted` drops, if they have any.
///
/// A field that is dropped from an apply goes only if nobody else owns it. Taking over just these claims, and only now,
/// means that a takeover never removes what the earlier owner had set and we never did.
pub fn absorbed(wanted: &Value, live: &Value) -> Option<Value> {
    let mut dropped: Vec<FieldPath> = Vec::new();
    fields::walk(Manager::applied(live, MANAGER), &mut |path, is_leaf| {
        if fields::resolve(wanted, path).is_some() || !is_leaf && fields::is_bag(path) {
            return Visit::Children;
        }
        dropped.push(path.to_vec());
        Visit::Skip
    });
    let mut managed = json!(items(&live["metadata"]["managedFields"]));
    let mut is_changed = false;
    for (index, manager) in Manager::all(live).enumerate() {
        if is_delivery_tool(manager) && !manager.is_applier(MANAGER) {
            dropped.iter().for_each(|path| is_changed |= fields::remove(&mut managed[index]["fieldsV1"], path));
        }
    }
    is_changed.then_some(managed)
}

/// Whether `new` has a field that `old` does not. Only then can it have one that the server does not know.
pub fn has_new_fields(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            new.iter().any(|(key, new)| old.get(key).is_none_or(|old| has_new_fields(new, old)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() > old.len() || new.iter().zip(old).any(|(new, old)| has_new_fields(new, old))
        }
        _ => std::mem::discriminant(new) != std::mem::discriminant(old),
    }
}
