//! The one YAML reader and writer. Its dialect is kubectl's: `yes` is true, `0644` is 420, and a repeated key's last
//! value wins.

use std::borrow::Cow;

use fairlead_shared::{content::Origin, limits};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Options, Spanned};

use crate::{Fault, manifest::Document};

/// Each document of a YAML file that is not empty.
pub(crate) fn documents(file: &str, bytes: &[u8]) -> Result<Vec<Document>, Fault> {
    let text = decode(file, bytes)?;
    let documents: Vec<Spanned<Value>> =
        serde_saphyr::from_str_multiple_with_options(&text, options()).map_err(|error| fault(file, &error))?;
    let place = |document: Spanned<Value>| Document {
        origin: Origin::line(file, document.referenced.line()),
        object: document.value,
    };
    Ok(documents.into_iter().map(place).collect())
}

/// A file of one document with a known shape. `None` if it has only comments.
pub fn read<T: DeserializeOwned>(file: &str, bytes: &[u8]) -> Result<Option<T>, Fault> {
    let text = decode(file, bytes)?;
    let mut documents: Vec<T> =
        serde_saphyr::from_str_multiple_with_options(&text, options()).map_err(|error| fault(file, &error))?;
    match documents.len() {
        0 | 1 => Ok(documents.pop()),
        many => Err(Fault::at(file, format!("it has {many} documents, and can have only one"))),
    }
}

/// YAML that kubectl, and [`read`], turn back into the same value.
pub fn write(value: &impl Serialize) -> String {
    serde_saphyr::to_string(value).expect("JSON values are YAML values")
}

/// UTF-8, or whatever a byte-order mark says.
pub(crate) fn decode<'a>(file: &str, bytes: &'a [u8]) -> Result<Cow<'a, str>, Fault> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        let line = text.split('\n').take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count() + 1;
        return Err(Fault::new(Origin::line(file, line as u64), "this is not valid text: save the file as UTF-8"));
    }
    Ok(text)
}

fn options() -> Options {
    let mut options = Options::default();
    options.legacy_octal_numbers = true;
    options.duplicate_keys = DuplicateKeyPolicy::LastWins;
    options.block_scalar_indent_at_least_one = true;
    // A snippet could show a Secret's value.
    options.with_snippet = false;
    if let Some(budget) = &mut options.budget {
        budget.max_depth = limits::NESTING;
        budget.flow_nesting_limit = limits::NESTING;
        budget.max_total_scalar_bytes = limits::BUNDLE_BYTES;
        // A node takes at least two bytes of a file, and real ones ten.
        budget.max_nodes = limits::BUNDLE_BYTES / 8;
        budget.max_events = limits::BUNDLE_BYTES / 4;
        budget.max_documents = usize::MAX;
        budget.enforce_alias_anchor_ratio = false;
    }
    options
}

fn fault(file: &str, error: &serde_saphyr::Error) -> Fault {
    let cause = error.to_string();
    match error.location() {
        Some(at) => {
            let place = format!(" at line {}, column {}", at.line(), at.column());
            Fault::new(Origin::line(file, at.line()), cause.replace(&place, ""))
        }
        None => Fault::at(file, cause),
    }
}
