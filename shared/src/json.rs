//! Reading and writing JSON that may nest as deeply as [`limits::NESTING`] allows.

use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, Error as _},
};
use serde_json::{Map, Value};

use crate::limits;

/// An object at the limit still has to fit inside a Bundle, a record or its own `managedFields`.
const DEEPEST: usize = limits::NESTING + 16;

pub fn parse<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> serde_json::Result<T> {
    let depth = depth(bytes);
    if depth > DEEPEST {
        return Err(serde_json::Error::custom(format!("nested {depth} deep; the limit is {}", limits::NESTING)));
    }
    // The library's own limit is fixed at 128.
    let mut reader = serde_json::Deserializer::from_slice(bytes);
    reader.disable_recursion_limit();
    let value = T::deserialize(&mut reader)?;
    reader.end()?;
    Ok(value)
}

/// Compact JSON. The keys of a [`Value`] come out sorted, so equal values give equal bytes.
pub fn bytes(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("our types have string keys and infallible serializers")
}

/// JSON that reads the same as YAML, which forbids some characters that JSON need not escape, and breaks lines at others.
pub fn as_yaml(value: &impl Serialize) -> Vec<u8> {
    let is_unsafe =
        |it: char| matches!(it, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    let mut text = String::from_utf8(bytes(value)).expect("JSON is text");
    while let Some(found) = text.chars().find(|it| is_unsafe(*it)) {
        text = text.replace(found, &format!("\\u{:04x}", u32::from(found)));
    }
    text.into_bytes()
}

/// As [`parse`], with `null` for whatever nests too deeply. What is left is past the limit too, and so is refused when
/// it is used, but the object around it can still be told so, and be deleted.
pub fn parse_clipped<T: DeserializeOwned>(bytes: &[u8]) -> serde_json::Result<T> {
    parse(bytes).or_else(|_| {
        let mut clipped = Vec::new();
        let mut was_within = true;
        for (byte, depth) in bytes.iter().zip(depths(bytes)) {
            match (depth <= DEEPEST, was_within) {
                (true, _) => clipped.push(*byte),
                (false, true) => clipped.extend(b"null"),
                (false, false) => {}
            }
            was_within = depth <= DEEPEST;
        }
        parse(&clipped)
    })
}

/// How deeply the brackets of a JSON text nest.
pub fn depth(bytes: &[u8]) -> usize {
    depths(bytes).max().unwrap_or_default()
}

/// About how many keys and values a JSON text has.
pub fn count(bytes: &[u8]) -> usize {
    1 + syntax(bytes).filter(|byte| matches!(byte, b'{' | b'[' | b',' | b':')).count()
}

/// At each byte. A bracket counts as inside itself.
fn depths(bytes: &[u8]) -> impl Iterator<Item = usize> {
    syntax(bytes).scan(0usize, |depth, byte| {
        let before = *depth;
        match byte {
            b'{' | b'[' => *depth += 1,
            b'}' | b']' => *depth = depth.saturating_sub(1),
            _ => {}
        }
        Some(before.max(*depth))
    })
}

/// A JSON text with a space for each byte of its strings.
fn syntax(bytes: &[u8]) -> impl Iterator<Item = u8> {
    let (mut quoted, mut escaped) = (false, false);
    bytes.iter().map(move |byte| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => quoted = !quoted,
            _ if quoted => {}
            _ => return *byte,
        }
        b' '
    })
}

/// The items of a list. Anything else has none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The text of a string. Anything else is empty.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The map at `path`, made where it is missing. Whatever else is in the way is replaced.
pub fn map_at<'a>(value: &'a mut Value, path: &[&str]) -> &'a mut Map<String, Value> {
    if !value.is_object() {
        *value = Value::Object(Map::new());
    }
    let map = value.as_object_mut().expect("made a map above");
    match path.split_first() {
        None => map,
        Some((key, rest)) => map_at(map.entry(*key).or_insert(Value::Null), rest),
    }
}

/// Merges maps deeply. Anything else in `over` replaces what was there, `null` included, as Helm merges values files.
pub fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (base, over) => *base = over,
    }
}

/// Every value that is neither a map nor a list, in order.
pub fn leaves(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(items) => items.iter().flat_map(leaves).collect(),
        Value::Object(map) => map.values().flat_map(leaves).collect(),
        leaf => vec![leaf],
    }
}

/// Calls `visit` with each string in a value, to read or to replace, until it fails.
pub fn each_string<E>(value: &mut Value, visit: &mut impl FnMut(&mut Value) -> Result<(), E>) -> Result<(), E> {
    match value {
        Value::String(_) => visit(value),
        Value::Array(items) => items.iter_mut().try_for_each(|item| each_string(item, visit)),
        Value::Object(map) => map.values_mut().try_for_each(|item| each_string(item, visit)),
        _ => Ok(()),
    }
}

/// One step of a JSON pointer (RFC 6901), with its leading slash.
pub fn step(key: &str) -> String {
    format!("/{}", key.replace('~', "~0").replace('/', "~1"))
}

/// The keys that a JSON pointer passes through.
pub fn steps(pointer: &str) -> Vec<String> {
    pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect()
}

/// Sets the value at a JSON pointer, making missing maps on the way. False if it leads past the end of a list or
/// into a scalar.
pub fn set(root: &mut Value, pointer: &str, value: Value) -> bool {
    let mut at = root;
    for key in steps(pointer) {
        if at.is_null() {
            *at = Value::Object(Map::new());
        }
        let next = match at {
            Value::Object(map) => Some(map.entry(key).or_insert(Value::Null)),
            Value::Array(list) => key.parse().ok().and_then(|index: usize| list.get_mut(index)),
            _ => None,
        };
        let Some(next) = next else { return false };
        at = next;
    }
    *at = value;
    true
}

/// Removes and returns the value at a JSON pointer.
pub fn take(root: &mut Value, pointer: &str) -> Option<Value> {
    let (parent, last) = pointer.split_at(pointer.rfind('/')?);
    let key = steps(last).pop()?;
    match root.pointer_mut(parent)? {
        Value::Object(map) => map.remove(&key),
        Value::Array(list) => key.parse().ok().filter(|index| *index < list.len()).map(|index| list.remove(index)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn nested(depth: usize) -> Vec<u8> {
        format!("{}{}", "[".repeat(depth), "]".repeat(depth)).into_bytes()
    }

    #[test]
    fn the_nesting_limit_is_readable_and_far_past_it_is_refused() {
        assert!(parse::<Value>(&nested(limits::NESTING)).is_ok());
        let error = parse::<Value>(&nested(100_000)).unwrap_err().to_string();
        assert_eq!(error, "nested 100000 deep; the limit is 256");
    }

    #[test]
    fn brackets_in_strings_do_not_nest() {
        assert_eq!(depth(br#"{"a":"[[\"[[\\","b":[1]}"#), 2);
    }

    #[test]
    fn pointers_escape_slashes_and_tildes() {
        let mut value = json!({"list": [1]});
        let pointer = format!("/labels{}", step("a.dev/~b"));
        assert!(set(&mut value, &pointer, json!("x")));
        assert_eq!(value["labels"]["a.dev/~b"], "x");
        assert!(!set(&mut value, "/list/1", json!(2)));
        assert_eq!(take(&mut value, &pointer), Some(json!("x")));
        assert_eq!(value, json!({"labels": {}, "list": [1]}));
    }
}
