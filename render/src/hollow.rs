//! Files that were manifests, and are still there with no object in them.
//!
//! A failed download leaves `404: Not Found` in a file, and a failed script leaves nothing. Neither can be told from a
//! `renovate.json` by its content, but both can by what the file was before.

use fairlead_shared::{content::Source, json::items};
use serde_json::Value;

use crate::{overlay, plain, yaml};

pub const CAUSE: &str = "this file had Kubernetes objects, and now no document in it has a `kind`. \
                         Restore it, or remove the file to have its objects deleted";

/// The YAML and JSON files that have no object, and that a render could pass over without a word.
pub(crate) fn files(source: &Source) -> Vec<String> {
    // A kustomization needs no kind.
    let may_be_manifest = |file: &str, bytes: &[u8]| {
        plain::is_manifest(file) && plain::other_tool(file).is_none() && !overlay::is_change(file, bytes)
    };
    let hollow = source.files.iter().filter(|(file, bytes)| may_be_manifest(file, bytes) && is_hollow(file, bytes));
    hollow.map(|(file, _)| file.clone()).collect()
}

/// What cannot be parsed is not hollow: it is a template, or its render will fail.
fn is_hollow(file: &str, bytes: &[u8]) -> bool {
    // This spares nearly every manifest from being parsed.
    if has_line(bytes, "kind: ") && has_line(bytes, "apiVersion: ") {
        return false;
    }
    let is_json_patch = |document: &Value| items(document).first().is_some_and(|step| step["op"].is_string());
    let has_content = |document: &Value| !document["kind"].is_null() || is_json_patch(document);
    let documents = yaml::documents(file, bytes, &mut Default::default());
    documents.is_ok_and(|documents| !documents.iter().any(|document| has_content(&document.object)))
}

/// Whether a file of a source has an object, or looks like a template for one.
pub fn is_manifest_in(source: &Source, file: &str) -> bool {
    let Some(bytes) = source.files.get(file) else { return false };
    let is_object = |document: &Value| document["apiVersion"].is_string() && document["kind"].is_string();
    match yaml::documents(file, bytes, &mut Default::default()) {
        Ok(documents) => documents.iter().any(|document| is_object(&document.object)),
        Err(_) => has_line(bytes, "apiVersion:") && has_line(bytes, "kind:"),
    }
}

fn has_line(bytes: &[u8], start: &str) -> bool {
    bytes.split(|byte| *byte == b'\n').any(|line| line.starts_with(start.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source(files: &[(&str, &'static str)]) -> Source {
        Source { files: files.iter().map(|(file, text)| (file.to_string(), (*text).into())).collect() }
    }

    #[test]
    fn a_file_is_hollow_if_it_can_be_read_and_has_neither_an_object_nor_a_patch() {
        let hollow = [
            ("a.json", r#"{"message": "Not Found"}"#),
            ("b.yaml", "404: Not Found"),
            ("c.yaml", ""),
            ("d.yaml", "# kind: A\n---\n"),
            ("e.yaml", "<html></html>"),
            ("overlays/small/a.yaml", "404: Not Found"),
        ];
        assert_eq!(files(&source(&hollow)), hollow.map(|(file, _)| file));
        let others = [
            ("a.yaml", "{apiVersion: v1, kind: List, items: []}"),
            ("patch.yaml", "- {op: remove, path: /a}"),
            ("templates/a.yaml", "{{ include \"a\" . }}"),
            ("kustomization.yaml", "resources: []"),
            ("overlays/small/a.yaml", ""),
        ];
        assert_eq!(files(&source(&others)), [""; 0]);
    }

    #[test]
    fn values_with_a_kind_and_a_broken_file_of_another_tool_were_never_manifests() {
        let before = source(&[
            ("a.yaml", "{apiVersion: v1, kind: A}"),
            ("template.yaml", "{{ if .Values.a }}\napiVersion: v1\nkind: A\n{{ end }}"),
            ("values.yaml", "kind: Deployment"),
            ("renovate.json", "{"),
        ]);
        let files = ["a.yaml", "template.yaml", "values.yaml", "renovate.json", "new.yaml"];
        assert_eq!(files.map(|file| is_manifest_in(&before, file)), [true, true, false, false, false]);
    }
}
