//! Plain manifests: the YAML and JSON files at a path of the source.

use fairlead_shared::content::Source;

use crate::{Fault, manifest::Document, yaml};

/// Files that make their directory something other than plain manifests. Applying the rest of such a directory as it
/// stands would deliver templates and patches.
const FOREIGN: [(&str, &str); 6] = [
    ("Chart.yaml", "a Helm chart: deliver the output of `helm template`"),
    ("kustomization.yaml", "a kustomization: deliver the output of `kustomize build`"),
    ("kustomization.yml", "a kustomization: deliver the output of `kustomize build`"),
    ("Kustomization", "a kustomization: deliver the output of `kustomize build`"),
    ("fleet.yaml", "a Rancher Fleet bundle: write a fairlead.yaml in its place"),
    ("fleet.yml", "a Rancher Fleet bundle: write a fairlead.yaml in its place"),
];

fn extension(file: &str) -> String {
    file.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase()).unwrap_or_default()
}

fn foreign(file: &str) -> Option<&'static str> {
    FOREIGN.iter().find(|(name, _)| file.rsplit('/').next() == Some(name)).map(|(_, what)| *what)
}

/// Whether a render could read this file. No other needs to leave the user's machine.
pub fn is_input(file: &str) -> bool {
    ["yaml", "yml", "json"].contains(&extension(file).as_str()) || foreign(file).is_some()
}

pub fn read(field: &str, path: &str, allow_empty: bool, source: &Source, faults: &mut Vec<Fault>) -> Vec<Document> {
    let parts: Vec<_> = path.split('/').filter(|part| !["", "."].contains(part)).collect();
    if path.starts_with('/') || parts.contains(&"..") {
        faults.push(Fault::at(format!("{field}.path"), format!("{path:?} leaves the Bundle's directory")));
        return Vec::new();
    }
    let is_below = |file: &str| file.split('/').take(parts.len()).eq(parts.iter().copied());
    let files: Vec<_> = source.files.iter().filter(|(file, _)| is_below(file) && is_input(file)).collect();
    if let Some((file, what)) = files.iter().find_map(|(file, _)| Some((file, foreign(file)?))) {
        faults.push(Fault::at(*file, format!("only plain manifests can be delivered, and this is {what}")));
        return Vec::new();
    } else if files.is_empty() && !allow_empty {
        faults.push(Fault::at(format!("{field}.path"), format!("there is no YAML or JSON file at {path:?}")));
    }
    let (mut documents, mut aliases) = (Vec::new(), yaml::Aliases::default());
    for (file, bytes) in files {
        match yaml::documents(file, bytes, &mut aliases) {
            Ok(read) => documents.extend(read),
            Err(fault) => faults.push(fault),
        }
    }
    documents
}
