//! The one reader and writer of users' files. It reads them as kubectl does, which is not as any YAML specification says:
//! `yes` is true, `0644` is 420, a repeated key's last value wins, and a file that begins as JSON is a stream of JSON.

mod scalar;
mod tree;

use std::borrow::Cow;

use fairlead_shared::{content::Origin, json, limits};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};
use serde_path_to_error::Segment;

pub(crate) use self::tree::Budget;
use crate::{Fault, manifest::Document, typed};

/// Each document of a YAML or JSON file.
pub(crate) fn documents(file: &str, bytes: &[u8], budget: &mut Budget) -> Result<Vec<Document>, Fault> {
    let text = decode(file, bytes)?;
    let first_value = serde_json::Deserializer::from_str(&text).into_iter::<&RawValue>().next();
    let is_json = text.trim_start().starts_with('{') && first_value.is_some_and(|first| first.is_ok());
    if is_json && !text.contains("\n---") {
        return json_documents(file, &text, budget);
    }
    let trees = tree::parse(file, &text, budget, None)?;
    Ok(trees.into_iter().map(|(line, object)| Document { origin: Origin::line(file, line), object }).collect())
}

/// A file of one document with a known shape. `None` if it has only comments.
pub fn read<T: DeserializeOwned>(file: &str, bytes: &[u8]) -> Result<Option<T>, Fault> {
    read_one(file, bytes, |_| {})
}

/// A file of Helm values.
pub(crate) fn read_map(file: &str, bytes: &[u8]) -> Result<serde_json::Map<String, Value>, Fault> {
    read(file, bytes).map(Option::unwrap_or_default)
}

/// A spec, in which a key with nothing after it says nothing: its entries may all be commented out. Only within Helm's
/// values and within objects does `null` have a meaning.
pub(crate) fn read_config<T: DeserializeOwned + Default>(file: &str, bytes: &[u8]) -> Result<T, Fault> {
    fn drop_nulls(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(drop_nulls),
            Value::Object(map) => {
                map.retain(|_, value| !value.is_null());
                let fields = map.iter_mut().filter(|(key, _)| !["values", "resources", "set"].contains(&key.as_str()));
                fields.for_each(|(_, value)| drop_nulls(value));
            }
            _ => {}
        }
    }
    read_one(file, bytes, drop_nulls).map(Option::unwrap_or_default)
}

fn read_one<T: DeserializeOwned>(file: &str, bytes: &[u8], prepare: fn(&mut Value)) -> Result<Option<T>, Fault> {
    let mut lines = tree::Lines::new();
    let mut documents = tree::parse(file, &decode(file, bytes)?, &mut Budget::default(), Some(&mut lines))?;
    documents.retain(|(_, document)| !document.is_null());
    if let Some((line, _)) = documents.get(1) {
        return Err(Fault::new(Origin::line(file, *line), "this file can have only one document"));
    }
    let Some((start, mut document)) = documents.pop() else { return Ok(None) };
    prepare(&mut document);
    typed::read(document).map(Some).map_err(|error| {
        let pointers = error.path.iter().scan(String::new(), |pointer, segment| {
            match segment {
                Segment::Seq { index } => pointer.push_str(&format!("/{index}")),
                Segment::Map { key } | Segment::Enum { variant: key } => pointer.push_str(&json::step(key)),
                Segment::Unknown => {}
            }
            Some(pointer.clone())
        });
        let line = pointers.filter_map(|pointer| lines.get(&pointer)).last().unwrap_or(&start);
        Fault::new(Origin::line(file, *line), error)
    })
}

/// The line of a file that has the value at a JSON pointer, or else the file.
pub(crate) fn origin_of(file: &str, bytes: &[u8], pointer: &str) -> Origin {
    let mut lines = tree::Lines::new();
    let parsed =
        decode(file, bytes).and_then(|text| tree::parse(file, &text, &mut Budget::default(), Some(&mut lines)));
    match lines.get(pointer) {
        Some(line) if parsed.is_ok() => Origin::line(file, *line),
        _ => Origin::at(file),
    }
}

/// Helm and Kustomize read their own files as Go does, without regard to the case of a key. So must a check of them.
pub(crate) fn is_spelling(key: &str, field: &str) -> bool {
    key.to_lowercase().to_uppercase() == field.to_uppercase()
}

/// The value of each spelling of a field.
pub(crate) fn field<'a>(map: &'a Value, field: &'a str) -> impl Iterator<Item = &'a Value> {
    map.as_object().into_iter().flatten().filter(move |(key, _)| is_spelling(key, field)).map(|(_, value)| value)
}

/// YAML that kubectl, and this module, turn back into the same value.
pub fn write(value: &impl Serialize) -> String {
    serde_saphyr::to_string(value).expect("JSON values are YAML values")
}

/// UTF-8, or whatever a byte-order mark says.
fn decode<'a>(file: &str, bytes: &'a [u8]) -> Result<Cow<'a, str>, Fault> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        let line = text.split('\n').take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count() + 1;
        return Err(Fault::new(Origin::line(file, line), "this is not valid text: save the file as UTF-8"));
    }
    Ok(text)
}

fn json_documents(file: &str, text: &str, budget: &mut Budget) -> Result<Vec<Document>, Fault> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let (mut documents, mut line, mut counted) = (Vec::new(), 1, 0);
    while let Some(value) = values.next() {
        let value = value.map_err(|error| Fault::new(Origin::line(file, error.line()), error))?.get();
        let start = values.byte_offset() - value.len();
        line += text[std::mem::replace(&mut counted, start)..start].matches('\n').count();
        let origin = Origin::line(file, line);
        if json::depth(value.as_bytes()) > limits::NESTING {
            return Err(Fault::new(origin, tree::too_deep()));
        }
        budget.count(json::count(value.as_bytes())).map_err(|cause| Fault::new(origin.clone(), cause))?;
        let object: Value = json::parse(value.as_bytes()).map_err(|error| Fault::new(origin.clone(), error))?;
        documents.push(Document { origin, object });
    }
    Ok(documents)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{collection, prelude::*, test_runner::RngSeed};

    fn error(text: &str) -> String {
        documents("a.yaml", text.as_bytes(), &mut Budget::default()).err().unwrap().to_string()
    }

    #[test]
    fn a_bomb_of_aliases_or_of_nesting_is_refused() {
        let level = |level: usize| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9));
        let bomb = format!("a0: &a0 x\n{}", (1..30).map(level).collect::<String>());
        assert!(error(&bomb).contains("aliases expand to more than"));
        let long = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(100));
        assert!(error(&long).contains("aliases expand to more than"));

        let nested = |depth: usize, inner: &str| format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth));
        for deep in [
            nested(100_000, ""),
            format!("{{\"a\": {}}}", nested(300, "")),
            format!("a: &a {}\nb: {}", nested(200, ""), nested(200, "*a")),
        ] {
            assert!(error(&deep).contains("limit"), "{}", error(&deep));
        }
    }

    fn values() -> impl Strategy<Value = Value> {
        let text = || "[-+0-9._exob:yYnNsOFf~# \n\t\"'\\\\|>&*!%@<=,\u{85}é]{0,6}";
        let leaf = prop_oneof![
            text().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            any::<bool>().prop_map(Value::from)
        ];
        leaf.prop_recursive(3, 20, 4, move |inner| {
            let map = collection::btree_map(text(), inner.clone(), 0..4).prop_map(Value::from_iter);
            prop_oneof![collection::vec(inner, 0..4).prop_map(Value::from), map]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 3000, ..Default::default() })]

        #[test]
        fn what_is_written_reads_back_the_same(value in values()) {
            let value = serde_json::json!({"a": value});
            prop_assert_eq!(read::<Value>("a.yaml", write(&value).as_bytes()), Ok(Some(value)));
        }
    }

    #[test]
    fn too_many_values_or_brackets_are_refused_by_the_name_of_their_limit() {
        for text in ["a: [1, 2, 3]", r#"{"a": [1, 2, 3]}"#] {
            let mut budget = Budget::default();
            budget.count(limits::VALUES - 6).unwrap();
            assert!(documents("a", text.as_bytes(), &mut budget).is_ok());
            assert!(documents("a", b"{}", &mut budget).err().unwrap().cause.ends_with("the limit of 5000000"));
        }
        let error = read::<Value>("a", "[".repeat(100_000).as_bytes()).unwrap_err();
        assert!(error.cause.ends_with("the limit of 256"), "{error}");
    }
}
