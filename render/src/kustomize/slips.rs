//! Says why a build has failed, when its files hold Secrets and Kustomize's own words may quote them.
//!
//! For the usual slips Kustomize gives the text at fault and not its place, so the place is looked for here.

use std::collections::BTreeSet;

use fairlead_shared::{
    content::{Origin, Source},
    json::{items, text},
};
use serde_json::Value;

use crate::{Fault, secrecy::errors, tree, yaml};

const GENERATORS: [&str; 2] = ["secretGenerator", "configMapGenerator"];

/// Whether any file may hold a Secret, a part of one, or what one is generated from.
pub fn has_secrets(source: &Source) -> bool {
    source.files.values().any(|bytes| {
        let text = encoding_rs::UTF_8.decode(bytes).0.to_lowercase();
        let words: Vec<_> = text.split(|it: char| !it.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        // In JSON, a patch's line ends are `\n`, which joins the next word.
        words.iter().any(|word| word.ends_with("secretgenerator") || word.ends_with("stringdata"))
            || words.windows(2).any(|pair| pair[0].ends_with("kind") && pair[1] == "secret")
    })
}

/// `kustomizations` are the files that the build has reached, and `place` is for an error that is in none of them.
pub fn explain(place: &str, error: &str, source: &Source, kustomizations: &BTreeSet<String>) -> Fault {
    let find = |file: &String| {
        let content = yaml::read(file, source.files.get(file)?).ok()??;
        let kustomization = Kustomization { source, file, content };
        if error.contains("invalid literal source") {
            kustomization.bad_literal()
        } else if error.contains("invalid utf8 bytes") {
            kustomization.bad_env_file()
        } else if error.contains("unable to parse SM or JSON patch") || error.contains("missing metadata.name") {
            kustomization.bad_document()
        } else {
            None
        }
    };
    kustomizations.iter().find_map(find).unwrap_or_else(|| Fault::at(place, errors::kind_only(error)))
}

/// What is wrong with the objects or strategic merge patches in a text.
pub fn bad_object(file: &str, bytes: &[u8]) -> Option<Fault> {
    let documents = match yaml::documents(file, bytes, &mut Default::default()) {
        Ok(documents) => documents,
        Err(fault) => return Some(fault),
    };
    let is_object = |object: &Value| object.is_object() && !text(&object["kind"]).ends_with("List");
    documents.into_iter().filter(|document| is_object(&document.object)).find_map(|document| {
        let fields = [("kind", &document.object["kind"]), ("metadata.name", &document.object["metadata"]["name"])];
        let (field, _) = fields.into_iter().find(|(_, value)| value.is_null())?;
        Some(Fault::new(document.origin, format!("{field} is missing")))
    })
}

struct Kustomization<'a> {
    source: &'a Source,
    file: &'a str,
    content: Value,
}

impl Kustomization<'_> {
    fn origin(&self, pointer: &str) -> Origin {
        yaml::origin_of(self.file, &self.source.files[self.file], pointer)
    }

    /// The path and the bytes of a file that it names.
    fn named(&self, entry: &Value) -> Option<(&String, &bytes::Bytes)> {
        self.source.files.get_key_value(&tree::resolve(tree::folder(self.file), entry.as_str()?).ok()?)
    }

    /// Each entry of a list, with its JSON pointer.
    fn entries(&self, list: &str) -> Vec<(String, &Value)> {
        let entries = self.content.pointer(list).map(items).unwrap_or_default();
        entries.iter().enumerate().map(|(index, entry)| (format!("{list}/{index}"), entry)).collect()
    }

    fn in_generators(&self, list: &str) -> Vec<(String, &Value)> {
        let generators = GENERATORS.iter().flat_map(|kind| self.entries(&format!("/{kind}")));
        generators.flat_map(|(pointer, _)| self.entries(&format!("{pointer}/{list}"))).collect()
    }

    fn bad_literal(&self) -> Option<Fault> {
        let is_bad = |literal: &Value| text(literal).find('=').is_none_or(|at| at == 0);
        let (pointer, _) = self.in_generators("literals").into_iter().find(|(_, literal)| is_bad(literal))?;
        Some(Fault::new(self.origin(&pointer), "this literal is not KEY=VALUE"))
    }

    fn bad_env_file(&self) -> Option<Fault> {
        self.in_generators("envs").into_iter().find_map(|(_, entry)| {
            let (file, bytes) = self.named(entry)?;
            let index = bytes.split(|byte| *byte == b'\n').position(|line| str::from_utf8(line).is_err())?;
            Some(Fault::new(Origin::line(file, index + 1), "this is not valid text: save the file as UTF-8"))
        })
    }

    /// An entry of these lists is a file's name or, for a patch, its text.
    fn bad_document(&self) -> Option<Fault> {
        let lists = ["/patches", "/patchesStrategicMerge", "/resources"];
        lists.iter().flat_map(|list| self.entries(list)).find_map(|(pointer, entry)| {
            let entry = entry.get("path").or(entry.get("patch")).unwrap_or(entry);
            if let Some((file, bytes)) = self.named(entry) {
                return bad_object(file, bytes);
            }
            let fault = bad_object(self.file, text(entry).as_bytes())?;
            Some(Fault::new(self.origin(&pointer), format!("in this patch, {}", fault.cause)))
        })
    }
}
