//! From documents to objects: lists are opened, and what no cluster could accept is refused here, with its place.
//!
//! Only the member knows its kinds' schemas, so a field unknown below the metadata is the agent's to report.

use base64::{Engine, prelude::BASE64_STANDARD};
use fairlead_shared::{
    content::Origin,
    json::text,
    limits,
    object::{ObjectId, SECRET},
};
use serde_json::Value;

use crate::Fault;

const METADATA: [&str; 7] =
    ["name", "generateName", "namespace", "labels", "annotations", "finalizers", "ownerReferences"];

/// What a server writes. A manifest that was exported from a cluster has these, and they mean nothing on another.
const SERVER_METADATA: [&str; 8] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
];

#[derive(Clone)]
pub struct Document {
    pub origin: Origin,
    pub object: Value,
}

pub fn objects(documents: Vec<Document>, faults: &mut Vec<Fault>) -> Vec<Document> {
    let mut objects = Vec::new();
    let mut pending: Vec<_> = documents.into_iter().rev().collect();
    while let Some(Document { origin, mut object }) = pending.pop() {
        if object.is_null() {
            continue;
        } else if let Some(items) = open_list(&mut object) {
            let items = items.into_iter().enumerate().rev();
            pending.extend(
                items
                    .map(|(index, object)| Document { origin: Origin::at(format!("{origin} items[{index}]")), object }),
            );
            continue;
        }
        match check(&mut object) {
            Ok(()) => objects.push(Document { origin, object }),
            Err(cause) => faults.push(Fault::new(origin, cause)),
        }
    }
    objects
}

/// An empty document, or a list with nothing in it.
pub fn is_nothing(document: &Value) -> bool {
    let is_empty = |items: &Value| fairlead_shared::json::items(items).is_empty();
    document.is_null() || text(&document["kind"]).ends_with("List") && document.get("items").is_some_and(is_empty)
}

/// The items of a `List`, or of a typed list such as `ConfigMapList`, whose items may leave their type unsaid.
fn open_list(document: &mut Value) -> Option<Vec<Value>> {
    let kind = text(&document["kind"]).strip_suffix("List")?.to_owned();
    let api_version = document["apiVersion"].clone();
    let mut items = match document.get_mut("items")? {
        Value::Array(items) => std::mem::take(items),
        Value::Null => Vec::new(),
        _ => return None,
    };
    for item in items.iter_mut().filter_map(Value::as_object_mut) {
        if !item.contains_key("kind") && !item.contains_key("apiVersion") {
            item.extend([("kind".into(), kind.clone().into()), ("apiVersion".into(), api_version.clone())]);
        }
    }
    Some(items)
}

fn check(object: &mut Value) -> Result<(), String> {
    if !object.is_object() {
        return Err("this is not a Kubernetes object: it should be a map with apiVersion, kind and metadata".into());
    }
    let depth = height(object);
    if depth > limits::NESTING {
        return Err(format!("this is nested at least {depth} deep; the limit is {}", limits::NESTING));
    }
    let string = |field: &str| match object.pointer(&format!("/{}", field.replace('.', "/"))) {
        None | Some(Value::Null) => Ok(""),
        Some(Value::String(text)) => Ok(text.as_str()),
        Some(_) => Err(format!("{field} must be a string: put it in quotes")),
    };
    let name = string("metadata.name")?;
    if name.is_empty() && !string("metadata.generateName")?.is_empty() {
        return Err("metadata.generateName cannot be used, since each delivery would make another object: \
                    give the object a metadata.name"
            .into());
    }
    check_identity(string("apiVersion")?, string("kind")?, string("metadata.namespace")?, name)?;

    let id = ObjectId::of(object);
    let metadata = fairlead_shared::json::map_at(object, &["metadata"]);
    metadata.retain(|key, value| !SERVER_METADATA.contains(&key.as_str()) && !value.is_null());
    if let Some(unknown) = metadata.keys().find(|key| !METADATA.contains(&key.as_str())) {
        return Err(format!("{id}: unknown field metadata.{unknown}"));
    }
    let secret_fields = if id.is(SECRET) { &["data", "stringData"][..] } else { &[] };
    for field in ["metadata.labels", "metadata.annotations"].iter().chain(secret_fields) {
        check_strings(object, field).map_err(|cause| format!("{id}: {cause}"))?;
    }
    Ok(())
}

fn height(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(height).max().unwrap_or_default(),
        Value::Object(map) => 1 + map.values().map(height).max().unwrap_or_default(),
        _ => 0,
    }
}

pub fn check_identity(api_version: &str, kind: &str, namespace: &str, name: &str) -> Result<(), String> {
    let fields = [("apiVersion", api_version), ("kind", kind), ("metadata.name", name)];
    if let Some((field, _)) = fields.iter().find(|(_, value)| value.is_empty()) {
        return Err(format!("{field} is missing"));
    }
    // These are all that Kubernetes forbids in every kind's names.
    let is_segment = |text: &str| !["", ".", ".."].contains(&text) && !text.contains(['/', '%']);
    if !api_version.splitn(2, '/').all(is_segment) {
        Err(format!("{api_version:?} is not an apiVersion, such as v1 or apps/v1"))
    } else if !is_segment(name) {
        Err(format!("{name:?} is not a valid name"))
    } else if !namespace.is_empty() && !is_segment(namespace) {
        Err(format!("{namespace:?} is not a valid namespace"))
    } else {
        Ok(())
    }
}

/// Never quotes a value: it may be a Secret's.
fn check_strings(object: &Value, field: &str) -> Result<(), String> {
    let entries = match field.split('.').fold(object, |value, key| &value[key]) {
        Value::Null => return Ok(()),
        Value::Object(entries) => entries,
        _ => return Err(format!("{field} must be a map")),
    };
    for (key, value) in entries {
        if !value.is_string() && !value.is_null() {
            return Err(format!("{field}.{key} must be a string: put it in quotes"));
        } else if field == "data" && BASE64_STANDARD.decode(text(value).replace(['\r', '\n'], "")).is_err() {
            return Err(format!("data.{key} is not base64: encode it, or move it to stringData"));
        }
    }
    Ok(())
}
