//! Kustomize, through the real program.
//!
//! It would follow a kustomization's references anywhere on this machine or the network, so each is checked first.

mod slips;

use std::collections::{BTreeSet, HashMap};

use fairlead_shared::{
    api::Patch,
    content::{Origin, Source},
    json::{self, items},
    object::ObjectId,
    redact::HIDDEN,
};
use serde_json::{Value, json};

use crate::{
    Fault,
    manifest::Document,
    sandbox::{Deadline, Network, Sandbox},
    secrecy::errors,
    tree, yaml,
};

pub const FILES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// The fields whose entries are files, or directories with kustomizations of their own.
const LISTS: [&str; 6] = ["resources", "bases", "components", "generators", "transformers", "validators"];
/// The fields, at any depth of a kustomization or a built-in plugin's configuration, whose strings are files.
const PATHS: [&str; 9] =
    ["path", "paths", "files", "envs", "env", "crds", "configurations", "patchesStrategicMerge", "targetFilePath"];
/// The file that brings the objects from before Kustomize into its resources.
const JOINED: &str = "fairlead-objects.yaml";

/// Builds the kustomization in `dir`, with `joined` among its resources.
pub fn build(
    field: &str,
    dir: &str,
    source: &Source,
    joined: Vec<Document>,
    deadline: Deadline,
) -> Result<Vec<Document>, Fault> {
    let dir = tree::resolve("", dir).map_err(|cause| Fault::at(field, cause))?;
    let (file, mut kustomization) =
        find(source, &dir)?.ok_or_else(|| Fault::at(field, format!("there is no kustomization in {dir:?}")))?;
    let mut reached = BTreeSet::new();
    confine(source, &file, &kustomization, &mut reached)?;
    // Lines are those of the files as they were written.
    let explain = |error: &str| slips::explain(&file, error, source, &reached);
    let mut source = source.clone();
    if !joined.is_empty() {
        let resources: Value =
            yaml::field(&kustomization, "resources").flat_map(items).cloned().chain([JOINED.into()]).collect();
        let fields = json::map_at(&mut kustomization, &[]);
        fields.retain(|key, _| !yaml::is_spelling(key, "resources"));
        fields.insert("resources".into(), resources);
        source.files.insert(file.clone(), yaml::write(&kustomization).into());
    }
    run(&file, &dir, source, joined, deadline, &explain)
}

pub fn patch(
    field: &str,
    objects: Vec<Document>,
    patches: &[Patch],
    deadline: Deadline,
) -> Result<Vec<Document>, Fault> {
    let kustomization = json!({"resources": [JOINED], "patches": patches});
    let source = Source { files: [(FILES[0].into(), yaml::write(&kustomization).into())].into() };
    let explain = |error: &str| {
        let slip = patches.iter().enumerate().find_map(|(index, patch)| {
            Some(Fault::at(format!("{field}[{index}]"), slips::bad_object(field, patch.patch.as_bytes())?.cause))
        });
        match slip {
            Some(slip) if error.contains("unable to parse SM or JSON patch") => slip,
            _ => Fault::at(field, errors::kind_only(error)),
        }
    };
    run(field, "", source, objects, deadline, &explain)
}

/// `explain` stands in for Kustomize's own error, if that may quote a Secret.
fn run(
    place: &str,
    dir: &str,
    mut source: Source,
    joined: Vec<Document>,
    deadline: Deadline,
    explain: &dyn Fn(&str) -> Fault,
) -> Result<Vec<Document>, Fault> {
    let text: String = joined.iter().map(|document| format!("---\n{}", yaml::write(&document.object))).collect();
    source.files.insert(tree::join(dir, JOINED), text.into());
    let build = || {
        let sandbox = Sandbox::new(deadline)?;
        sandbox.unpack("source", &source)?;
        sandbox.run(sandbox.command("kustomize", Network::Closed)?.arg("build").arg(tree::join("source", dir)))
    };
    let built = build().map_err(|error| {
        let error = error.replace("source/", "");
        if slips::has_secrets(&source) {
            return explain(&error);
        }
        // From a brace on, it quotes a whole object.
        Fault::at(place, error.split('{').next().unwrap_or_default())
    })?;
    let origins: HashMap<_, _> =
        joined.into_iter().map(|document| (ObjectId::of(&document.object), document.origin)).collect();
    let documents = yaml::documents(place, &built, &mut Default::default())?.into_iter();
    let origin = |object: &Value| origins.get(&ObjectId::of(object)).cloned().unwrap_or_else(|| Origin::at(place));
    Ok(documents.map(|Document { object, .. }| Document { origin: origin(&object), object }).collect())
}

fn find(source: &Source, dir: &str) -> Result<Option<(String, Value)>, Fault> {
    let Some((file, bytes)) = FILES.iter().find_map(|name| source.files.get_key_value(&tree::join(dir, name))) else {
        return Ok(None);
    };
    Ok(Some((file.clone(), yaml::read(file, bytes)?.unwrap_or_else(|| json!({})))))
}

/// Refuses a kustomization that refers, itself or through another, to anything that is not in the source.
fn confine(source: &Source, file: &str, kustomization: &Value, seen: &mut BTreeSet<String>) -> Result<(), Fault> {
    if !seen.insert(file.into()) {
        return Ok(());
    }
    let refuse = |cause: String| Fault::at(file, cause);
    check_paths(kustomization, false).map_err(refuse)?;
    for list in LISTS {
        for entry in yaml::field(kustomization, list).flat_map(items).map(json::text) {
            // A plugin's configuration may stand in the list itself.
            let mut text = entry.as_bytes();
            if !is_inline(entry) {
                let leaves = |_| refuse(format!("{} leaves the Bundle's directory", quoted(entry)));
                let path = tree::resolve(tree::folder(file), entry).map_err(leaves)?;
                if let Some((inner, kustomization)) = find(source, &path)? {
                    confine(source, &inner, &kustomization, seen)?;
                    continue;
                }
                text = source.files.get(&path).ok_or_else(|| {
                    refuse(format!("{list}: there is no {} in the Bundle's directory", quoted(entry)))
                })?;
            }
            let place = if is_inline(entry) {
                file.into()
            } else {
                tree::resolve(tree::folder(file), entry).unwrap_or_default()
            };
            for document in yaml::documents(&place, text, &mut Default::default())? {
                if document.object["apiVersion"] == "builtin" {
                    check_paths(&document.object, false).map_err(|cause| Fault::new(document.origin, cause))?;
                }
            }
        }
    }
    Ok(())
}

/// Whether an entry is a patch or a plugin's configuration, and not the name of a file that has one.
fn is_inline(entry: &str) -> bool {
    entry.contains('\n')
}

/// An entry as an error may give it. One with a brace is an object on one line, and may be a Secret.
fn quoted(entry: &str) -> String {
    if entry.contains('{') { HIDDEN.into() } else { format!("{entry:?}") }
}

/// Kustomize itself keeps files within their kustomization's directory, but fetches any that is a URL.
fn check_paths(value: &Value, is_path: bool) -> Result<(), String> {
    match value {
        Value::String(text) if is_path && text.contains("://") && !is_inline(text) => {
            Err(format!("{} leaves the Bundle's directory", quoted(text)))
        }
        Value::Array(items) => items.iter().try_for_each(|item| check_paths(item, is_path)),
        Value::Object(map) => map
            .iter()
            .try_for_each(|(key, value)| check_paths(value, PATHS.iter().any(|path| yaml::is_spelling(key, path)))),
        _ => Ok(()),
    }
}
