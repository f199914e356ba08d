//! Overlays change a source file by file, as Rancher Fleet's do.
//!
//! `overlays/N/p` replaces or adds `p`, and removes it if it is empty. `overlays/N/x_patch.yaml` patches `x.yaml`: a list
//! is a JSON patch, and a map is a strategic merge patch that needs no kind or name.

use std::borrow::Cow;

use fairlead_shared::{api::Patch, content::Source, json};
use serde_json::Value;

use crate::{Fault, kustomize, manifest::Document, sandbox::Deadline, tree, yaml};

pub const FOLDER: &str = "overlays";

/// The files of each named overlay.
pub fn each(names: &[String], source: &Source) -> impl Iterator<Item = Source> {
    names.iter().filter_map(|name| tree::resolve(FOLDER, name).ok()).map(|folder| tree::subtree(source, &folder))
}

pub fn apply<'a>(
    field: &str,
    names: &[String],
    source: &'a Source,
    deadline: Deadline,
) -> Result<Cow<'a, Source>, Fault> {
    let mut result = Cow::Borrowed(source);
    for name in names {
        let folder = tree::resolve(FOLDER, name).map_err(|cause| Fault::at(field, cause))?;
        let files: Vec<_> = tree::within(source, &folder).collect();
        if files.is_empty() {
            return Err(Fault::at(field, format!("there is no overlay {folder}")));
        }
        let (patches, whole): (Vec<_>, Vec<_>) = files.into_iter().partition(|(file, _)| patched_by(file).is_some());
        for (file, bytes) in whole {
            match bytes.trim_ascii().is_empty() {
                true => result.to_mut().files.remove(file),
                false => result.to_mut().files.insert(file.into(), bytes.clone()),
            };
        }
        for (file, bytes) in patches {
            let (place, target) = (tree::join(&folder, file), patched_by(file).unwrap_or_default());
            let original =
                result.files.get(&target).ok_or_else(|| Fault::at(&place, format!("there is no {target} to patch")))?;
            let (Some(object), Some(patch)) = (yaml::read(&target, original)?, yaml::read(&place, bytes)?) else {
                continue;
            };
            let patched = patch_one(&place, object, patch, deadline)?;
            result.to_mut().files.insert(target, json::bytes(&patched).into());
        }
    }
    Ok(result)
}

/// Whether a file of a source patches or removes another, and so needs no object of its own.
pub fn is_change(file: &str, bytes: &[u8]) -> bool {
    tree::below(FOLDER, file).is_some() && (patched_by(file).is_some() || bytes.trim_ascii().is_empty())
}

fn patched_by(file: &str) -> Option<String> {
    let (stem, extension) = file.rsplit_once('.')?;
    Some(format!("{}.{extension}", stem.strip_suffix("_patch")?))
}

fn patch_one(place: &str, mut object: Value, mut patch: Value, deadline: Deadline) -> Result<Value, Fault> {
    if patch.is_array() {
        // serde would read a step from a list too.
        let has_only_maps = json::items(&patch).iter().all(Value::is_object);
        let steps: json_patch::Patch = match serde_json::from_value(patch) {
            Ok(steps) if has_only_maps => steps,
            _ => return Err(Fault::at(place, "this list is not a JSON patch")),
        };
        return json_patch::patch(&mut object, &steps).map(|()| object).map_err(|error| Fault::at(place, error));
    } else if object["kind"].is_null() || object["metadata"]["name"].is_null() {
        json_patch::merge(&mut object, &patch);
        return Ok(object);
    }
    for pointer in ["/apiVersion", "/kind", "/metadata/name"] {
        json::set(&mut patch, pointer, object.pointer(pointer).cloned().unwrap_or_default());
    }
    let patch =
        Patch { target: [("kind".into(), json::text(&object["kind"]).into())].into(), patch: patch.to_string() };
    let document = Document { origin: fairlead_shared::content::Origin::at(place), object };
    let patched = kustomize::patch(place, vec![document], &[patch], deadline)?;
    Ok(patched.into_iter().next().map(|document| document.object).unwrap_or_default())
}
