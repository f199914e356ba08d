//! Keeps the values of Secrets out of everything that is said, whichever object the words are about.

use std::{cmp::Reverse, collections::BTreeSet};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::json::text;

pub const HIDDEN: &str = "(hidden)";
/// Replacing every `1` or `no` would only garble a message. What is said of a Secret itself never has values at all.
const SHORTEST: usize = 4;

#[derive(Clone, Default)]
pub struct Redactor {
    /// The texts to take out of a message. Longest first, so that one that contains another goes whole.
    texts: BTreeSet<(Reverse<usize>, String)>,
    /// The whole values, of any length, that a render has made from a Secret.
    derived: BTreeSet<String>,
}

fn secret_values(secret: &Value) -> impl Iterator<Item = Vec<u8>> {
    let values = |field: &str| secret[field].as_object().into_iter().flat_map(|map| map.values()).map(text);
    let decode =
        |encoded: &str| BASE64_STANDARD.decode(encoded.replace(['\r', '\n'], "")).unwrap_or_else(|_| encoded.into());
    values("stringData").map(Vec::from).chain(values("data").map(decode))
}

/// Those of a Secret's values that are text.
pub fn plain_values(secret: &Value) -> impl Iterator<Item = String> {
    secret_values(secret).filter_map(|value| String::from_utf8(value).ok())
}

/// A line of a configuration file such as `http:`, which would otherwise be hidden in every URL.
fn is_bare_key(line: &str) -> bool {
    line.strip_suffix(':').is_some_and(|key| key.chars().all(|c| c.is_ascii_lowercase() || c == '_'))
}

impl Redactor {
    pub fn learn_secret(&mut self, secret: &Value) {
        secret_values(secret).for_each(|value| self.learn(&value));
    }

    /// For a value of a manifest that a render has made from a Secret, in whatever way.
    pub fn learn_derived(&mut self, value: &str) {
        self.learn(value.as_bytes());
        self.derived.insert(value.into());
    }

    /// Whether this part of a manifest has a value or a key that was made from a Secret.
    pub fn is_derived(&self, part: &Value) -> bool {
        self.has_derived(part, 1)
    }

    /// As [`Redactor::is_derived`], less the values that are so short that any object may have them by chance.
    pub fn is_derived_and_long(&self, part: &Value) -> bool {
        self.has_derived(part, SHORTEST)
    }

    fn has_derived(&self, part: &Value, shortest: usize) -> bool {
        let is_known = |text: &str| text.len() >= shortest && self.derived.contains(text);
        match part {
            _ if self.derived.is_empty() => false,
            Value::Object(map) => map.iter().any(|(key, value)| is_known(key) || self.has_derived(value, shortest)),
            Value::Array(items) => items.iter().any(|item| self.has_derived(item, shortest)),
            Value::String(text) => is_known(text),
            Value::Number(_) | Value::Bool(_) => is_known(&part.to_string()),
            Value::Null => false,
        }
    }

    pub fn learn(&mut self, value: &[u8]) {
        let plain = String::from_utf8_lossy(value);
        let quoted = Value::from(plain.trim()).to_string();
        let forms = [plain.trim(), &quoted[1..quoted.len() - 1], &BASE64_STANDARD.encode(value)];
        // A program that quotes a value may indent, trim or join its lines.
        let lines = plain.lines().map(str::trim).filter(|line| line.len() >= SHORTEST && !is_bare_key(line));
        self.texts.extend(lines.map(|line| (Reverse(line.len()), line.to_owned())));
        if plain.trim().len() >= SHORTEST {
            self.texts.extend(forms.map(|form| (Reverse(form.len()), form.to_owned())));
        }
    }

    /// The values that only this one hides.
    pub fn beyond<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a str> {
        self.texts.difference(&other.texts).map(|(_, value)| value.as_str())
    }

    pub fn finds(&self, text: &str) -> bool {
        self.texts.iter().any(|(_, value)| text.contains(value))
    }

    pub fn scrub(&self, mut message: String) -> String {
        for (_, value) in self.texts.range((Reverse(message.len()), String::new())..) {
            if message.contains(value) {
                message = message.replace(value, HIDDEN);
            }
        }
        message
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_value_is_hidden_plain_encoded_and_quoted_whichever_way_it_was_given() {
        let mut redactor = Redactor::default();
        redactor
            .learn_secret(&json!({"data": {"a": "aHVudGVyMgo="}, "stringData": {"b": "say \"x\"\nnow", "c": "no"}}));
        let message = r#"hunter2 aHVudGVyMgo= "say \"x\"\nnow" c2F5ICJ4Igpub3c= is not valid"#;
        assert_eq!(redactor.scrub(message.into()), r#"(hidden) (hidden) "(hidden)" (hidden) is not valid"#);
    }

    #[test]
    fn a_value_is_hidden_when_its_lines_have_been_joined() {
        let mut redactor = Redactor::default();
        redactor.learn(b"line-one\n  line-two\n");
        assert_eq!(redactor.scrub("bad key line-one line-two".into()), "bad key (hidden) (hidden)");
    }

    #[test]
    fn a_key_on_a_line_of_its_own_is_no_secret_but_a_whole_value_of_that_form_is() {
        let mut redactor = Redactor::default();
        redactor.learn(b"http:\n  secret: abcdef\n");
        redactor.learn(b"swordfish:");
        assert_eq!(redactor.scrub("http://a swordfish:".into()), "http://a (hidden)");
    }
}
