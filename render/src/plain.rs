//! Plain manifests: the YAML and JSON files at a path of the source.

use fairlead_shared::{api::ComponentSpec, content::Source};

use crate::{Fault, kustomize, manifest::Document, tree, yaml};

pub fn is_manifest(file: &str) -> bool {
    let extension = file.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase()).unwrap_or_default();
    ["yaml", "yml", "json"].contains(&extension.as_str()) && !file.split('/').any(|part| part.starts_with('.'))
}

/// What this file makes of its directory, if it makes it something other than plain manifests. Applying the rest of such
/// a directory as it stands would deliver templates and patches.
pub fn other_tool(file: &str) -> Option<&'static str> {
    match tree::name(file) {
        "Chart.yaml" => Some("a chart: give it a component with `helm`"),
        name if kustomize::FILES.contains(&name) => Some("a kustomization: give it a component with `kustomize`"),
        _ => None,
    }
}

pub fn read(field: &str, component: &ComponentSpec, source: &Source, faults: &mut Vec<Fault>) -> Vec<Document> {
    let Some(written) = &component.path else { return Vec::new() };
    let paths = [written].into_iter().chain(&component.exclude).map(|path| tree::resolve("", path));
    let paths = match paths.collect::<Result<Vec<_>, _>>() {
        Ok(paths) => paths,
        Err(cause) => {
            faults.push(Fault::at(format!("{field}.path"), cause));
            return Vec::new();
        }
    };
    let is_chosen = |file: &str| {
        tree::below(&paths[0], file).is_some() && paths[1..].iter().all(|it| tree::below(it, file).is_none())
    };
    let mut files: Vec<_> = source.files.iter().filter(|(file, _)| is_chosen(file)).collect();
    if let Some((file, what)) = files.iter().find_map(|(file, _)| Some((file, other_tool(file)?))) {
        faults.push(Fault::at(*file, format!("this is among plain manifests, but is {what}, or `exclude` it")));
        return Vec::new();
    }
    files.retain(|(file, _)| is_manifest(file));
    if files.is_empty() && !component.allow_empty {
        faults.push(Fault::at(format!("{field}.path"), format!("there is no YAML or JSON file at {written:?}")));
    }
    let (mut documents, mut budget) = (Vec::new(), yaml::Budget::default());
    for (file, bytes) in files {
        match yaml::documents(file, bytes, &mut budget) {
            Ok(read) => documents.extend(read),
            Err(fault) => faults.push(fault),
        }
    }
    documents.retain(|document| !component.skip_non_objects || !document.object["kind"].is_null());
    documents
}
