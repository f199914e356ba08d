//! The labels and annotations by which an object says whose it is and how it may be treated.
//!
//! They are on the object, and not only in the record, so that they outlast a reinstalled agent.

use std::collections::BTreeMap;

use fairlead_shared::{
    api::{OnRemove, Terms},
    json::{self, map_at, text},
    name::{BundleName, Workspace},
    object::{ObjectId, keep_mark},
};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{delete::Hold, record::Hash};

/// The label that our watches select.
pub const MANAGED: &str = "fairlead.dev/managed";
/// Names the holder and the object itself, so that a copy of the object is not taken for ours.
const WORK: &str = "fairlead.dev/work";
/// The holder's workspace. Release 0.1.0 did not write it, and a mark without it counts for any.
const WORKSPACE: &str = "fairlead.dev/workspace";
/// The hash of the manifest.
const APPLIED: &str = "fairlead.dev/applied";
const ADOPTED: &str = "fairlead.dev/adopted";
/// The most cautious `onRemove` of the Bundles that shared the object and have gone.
const ON_REMOVE: &str = "fairlead.dev/on-remove";
/// On a namespace that was made only because an object needed it. A Bundle that ships it later may take it over.
pub const MADE_FOR: &str = "fairlead.dev/made-for";
pub const HOLD_UNTIL: &str = "fairlead.dev/hold-until";

#[derive(Clone, Debug, Default)]
pub struct Marks {
    pub holder: Option<BundleName>,
    pub workspace: Option<Workspace>,
    /// It has a holder, but under another identity: a copy, or the same object seen through another API group.
    pub is_alias: bool,
    pub applied: Option<Hash>,
    pub adopted: bool,
    pub on_remove: Option<OnRemove>,
    /// The annotation that forbids deleting it.
    pub keep: Option<&'static str>,
}

impl Marks {
    pub fn of(id: &ObjectId, object: &Value) -> Self {
        Self::read(id, |key| text(&object["metadata"]["annotations"][key]))
    }

    pub fn of_annotations(id: &ObjectId, annotations: &BTreeMap<String, String>) -> Self {
        Self::read(id, |key| annotations.get(key).map_or("", String::as_str))
    }

    fn read<'a>(id: &ObjectId, annotation: impl Fn(&str) -> &'a str) -> Self {
        let work = annotation(WORK).split_once(':');
        let holder = work.filter(|(_, named)| *named == address(id)).and_then(|(bundle, _)| bundle.parse().ok());
        Self {
            is_alias: work.is_some() && holder.is_none(),
            applied: holder.as_ref().and_then(|_| annotation(APPLIED).to_owned().try_into().ok()),
            workspace: holder.as_ref().and_then(|_| annotation(WORKSPACE).parse().ok()),
            holder,
            adopted: annotation(ADOPTED) == "true",
            on_remove: OnRemove::deserialize(Value::from(annotation(ON_REMOVE))).ok(),
            keep: keep_mark(&annotation),
        }
    }
}

fn address(id: &ObjectId) -> String {
    format!("{}/{}/{}/{}", id.group, id.kind, id.namespace, id.name)
}

pub fn stamp(object: &mut Value, id: &ObjectId, holder: &BundleName, applied: Hash, adopted: bool) {
    map_at(object, &["metadata", "labels"]).insert(MANAGED.into(), "true".into());
    let annotations = map_at(object, &["metadata", "annotations"]);
    annotations.insert(WORK.into(), format!("{holder}:{}", address(id)).into());
    annotations.insert(APPLIED.into(), applied.to_string().into());
    annotations.extend(adopted.then(|| (ADOPTED.into(), "true".into())));
}

pub fn stamp_workspace(object: &mut Value, workspace: &Workspace) {
    map_at(object, &["metadata", "annotations"]).insert(WORKSPACE.into(), workspace.to_string().into());
}

/// Whether a JSON pointer leads to the mark of the workspace, which objects from release 0.1.0 lack without having drifted.
pub fn is_workspace(pointer: &str) -> bool {
    json::steps(pointer) == ["metadata", "annotations", WORKSPACE]
}

/// What a person does to let this agent have an object of another workspace's.
pub fn how_to_release() -> String {
    format!("if that no longer ships it, remove its annotation {WORKSPACE}")
}

/// The merge patch with which a Bundle leaves a shared object to the others. `heir` is given if it was the holder.
pub fn bequeath(id: &ObjectId, version: &str, heir: Option<&BundleName>, on_remove: OnRemove) -> Value {
    let mut annotations = json!({ON_REMOVE: on_remove});
    heir.inspect(|heir| annotations[WORK] = format!("{heir}:{}", address(id)).into());
    json!({"metadata": {"resourceVersion": version, "annotations": annotations}})
}

pub fn is_labelled(object: &Value) -> bool {
    !object["metadata"]["labels"][MANAGED].is_null()
}

/// Whether a JSON pointer leads to what [`stamp`] writes.
pub fn is_stamp(pointer: &str) -> bool {
    matches!(&json::steps(pointer)[..], [metadata, _, key]
        if metadata == "metadata" && [MANAGED, WORK, WORKSPACE, APPLIED, ADOPTED].contains(&key.as_str()))
}

/// Until when someone has suspended repair, if they have. An error if they meant to, but wrote something else.
pub fn held_until(object: &Value) -> Result<Option<Timestamp>, String> {
    let Some(written) = object["metadata"]["annotations"][HOLD_UNTIL].as_str() else { return Ok(None) };
    let until: Timestamp =
        written.trim().parse().map_err(|_| format!("{HOLD_UNTIL} is not a time such as 2030-01-31T18:00:00Z"))?;
    Ok(Some(until).filter(|until| *until > Timestamp::now()))
}

/// The hold on an object, by its own annotation or by the order's terms.
pub fn hold(object: &Value, terms: &Terms) -> Option<Hold> {
    let Ok(own) = held_until(object) else { return Some(Hold::Indefinitely) };
    own.max(terms.hold_until.filter(|until| *until > Timestamp::now())).map(Hold::Until)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_of_our_object_is_not_ours() {
        let (id, mut object) =
            (ObjectId::new("v1", "ConfigMap", "a", "system:x"), json!({"metadata": {"labels": null}}));
        stamp(&mut object, &id, &"shop".parse().unwrap(), Hash::of(b""), false);
        assert_eq!(Marks::of(&id, &object).holder.as_deref(), Some("shop"));
        let copy = Marks::of(&ObjectId { namespace: "b".into(), ..id }, &object);
        assert!(copy.holder.is_none() && copy.applied.is_none() && copy.is_alias);
    }
}
