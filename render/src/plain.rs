//! Plain manifests: the YAML and JSON files at a path of the source.

use fairlead_shared::content::{Origin, Source};
use serde_json::value::RawValue;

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
    let mut documents = Vec::new();
    for (file, bytes) in files {
        match if extension(file) == "json" { json_documents(file, bytes) } else { yaml::documents(file, bytes) } {
            Ok(read) => documents.extend(read),
            Err(fault) => faults.push(fault),
        }
    }
    documents
}

/// One JSON value after another, as `kubectl get -o json` and `jq` write them.
fn json_documents(file: &str, bytes: &[u8]) -> Result<Vec<Document>, Fault> {
    let text = yaml::decode(file, bytes)?;
    let mut values = serde_json::Deserializer::from_str(&text).into_iter::<&RawValue>();
    let (mut documents, mut line, mut counted) = (Vec::new(), 1, 0);
    while let Some(value) = values.next() {
        let value = value.map_err(|error| Fault::new(Origin::line(file, error.line() as u64), error))?.get();
        let start = values.byte_offset() - value.len();
        line += text[std::mem::replace(&mut counted, start)..start].matches('\n').count() as u64;
        let origin = Origin::line(file, line);
        let object =
            fairlead_shared::json::parse(value.as_bytes()).map_err(|error| Fault::new(origin.clone(), error))?;
        documents.push(Document { origin, object });
    }
    Ok(documents)
}
