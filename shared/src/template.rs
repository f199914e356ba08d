//! `${{ cluster.labels.region }}`: CEL in the strings of parsed values, so that what it gives can never become YAML.

use serde_json::Value;

use crate::{json, rule::Rule};

const OPEN: &str = "${{";
const CLOSE: &str = "}}";
/// An expression may have `}}` in it, in a map or a string. This bounds the search for its true end.
const ENDS_TRIED: usize = 8;

pub fn is_used(text: &str) -> bool {
    text.contains(OPEN)
}

/// Whether the templates in this text may read one of the cluster's facts, such as `labels`.
pub fn may_read(text: &str, fact: &str) -> bool {
    let lines = text.split(OPEN).skip(1).map(|rest| rest.rsplit_once(CLOSE).map_or(rest, |(inside, _)| inside));
    let mut uses = lines.flat_map(|inside| inside.split("cluster").skip(1));
    uses.any(|after| {
        after.strip_prefix('.').is_none_or(|field| field.starts_with(fact) || !field.starts_with(char::is_alphabetic))
    })
}

/// A string that is one template becomes its value, of whatever type. In any other, each template becomes text.
pub fn expand(value: &mut Value, cluster: &Value) -> Result<(), String> {
    expand_with(value, cluster, &mut |_| Ok(()))
}

/// As [`expand`]. `spend` is told the size of each template's value, and may refuse to go on.
pub fn expand_with(
    value: &mut Value,
    cluster: &Value,
    spend: &mut impl FnMut(usize) -> Result<(), String>,
) -> Result<(), String> {
    json::each_string(value, &mut |string| {
        let (mut rest, mut text) = (json::text(string), String::new());
        let is_whole = rest.starts_with(OPEN);
        let mut is_first = true;
        while let Some((before, inside)) = rest.split_once(OPEN) {
            let (value, after) = evaluate(inside, cluster)?;
            spend(json::bytes(&value).len())?;
            if is_whole && is_first && after.is_empty() {
                *string = value;
                return Ok(());
            }
            text.push_str(before);
            text.push_str(&value.as_str().map_or_else(|| value.to_string(), Into::into));
            (rest, is_first) = (after, false);
        }
        if !is_first {
            *string = (text + rest).into();
        }
        Ok(())
    })
}

fn evaluate<'a>(inside: &'a str, cluster: &Value) -> Result<(Value, &'a str), String> {
    let ends = (0..inside.len()).filter(|at| inside.as_bytes()[*at..].starts_with(CLOSE.as_bytes())).take(ENDS_TRIED);
    let mut first_error = None;
    for end in ends {
        let about = |cause: String| format!("{OPEN}{}{CLOSE}: {cause}", &inside[..end]);
        match Rule::compile(&inside[..end]) {
            Ok(rule) => return Ok((rule.evaluate("cluster", cluster).map_err(about)?, &inside[end + CLOSE.len()..])),
            Err(cause) => _ = first_error.get_or_insert(about(cause)),
        }
    }
    Err(first_error
        .unwrap_or_else(|| format!("a {OPEN} has no {CLOSE}. To mean it as text, write {OPEN} '{OPEN}' {CLOSE}")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn expanded(text: &str) -> Result<Value, String> {
        let mut value = json!([text]);
        expand(&mut value, &json!({"name": "edge", "values": {"size": 3, "evil": "a\nb: ${{ 1 }}"}}))?;
        Ok(value[0].take())
    }

    #[test]
    fn a_whole_template_keeps_its_type_and_a_part_becomes_text() {
        assert_eq!(expanded("${{ cluster.values.size + 1 }}"), Ok(json!(4)));
        assert_eq!(expanded("${{ {'a': {'b': cluster.name}} }}"), Ok(json!({"a": {"b": "edge"}})));
        assert_eq!(expanded("${{ cluster.name }}-${{cluster.values.size}}"), Ok(json!("edge-3")));
        assert_eq!(expanded("${{ '${{' }} x }} ${HOME}"), Ok(json!("${{ x }} ${HOME}")));
    }

    #[test]
    fn data_is_never_evaluated_or_parsed_and_a_missing_key_is_an_error() {
        assert_eq!(expanded("x ${{ cluster.values.evil }}"), Ok(json!("x a\nb: ${{ 1 }}")));
        assert!(expanded("${{ cluster.values.none }}").unwrap_err().starts_with("${{ cluster.values.none }}: "));
        assert!(expanded("${{ cluster.name").unwrap_err().contains("has no }}"));
    }
}
