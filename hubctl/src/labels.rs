//! Labels and selectors on the command line, in kubectl's syntax.

use fairlead_shared::api::{Labels, Operator, Requirement, Selector};

/// `key=value`
pub fn label(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("give KEY=VALUE, such as env=prod")?;
    Ok((checked_key(key)?, checked_value(value)?))
}

/// `a=1,b=2`
pub fn list(labels: &Labels) -> String {
    labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
}

/// Terms such as `env=prod`, `env!=dev`, `zone in (a,b)`, `zone notin (c)`, `gpu` and `!edge`, between commas.
pub fn selector(text: &str) -> Result<Selector, String> {
    let mut depth = 0;
    let terms = text.split(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && depth == 0
    });
    let mut selector = Selector::default();
    for term in terms {
        match requirement(term.trim())? {
            Requirement { key, operator: Operator::In, mut values }
                if values.len() == 1 && !selector.match_labels.contains_key(&key) =>
            {
                selector.match_labels.insert(key, values.remove(0));
            }
            requirement => selector.match_expressions.push(requirement),
        }
    }
    Ok(selector)
}

fn requirement(term: &str) -> Result<Requirement, String> {
    let with_set = term.strip_suffix(')').and_then(|term| term.split_once('('));
    let (key, operator, values) = if let Some((head, set)) = with_set {
        match head.split_whitespace().collect::<Vec<_>>()[..] {
            [key, "in"] => (key, Operator::In, set.split(',').collect()),
            [key, "notin"] => (key, Operator::NotIn, set.split(',').collect()),
            _ => return Err(format!("{term:?} is not like `zone in (a,b)` or `zone notin (a,b)`")),
        }
    } else if let Some((key, value)) = term.split_once("!=") {
        (key, Operator::NotIn, vec![value])
    } else if let Some((key, value)) = term.split_once("==").or(term.split_once('=')) {
        (key, Operator::In, vec![value])
    } else {
        term.strip_prefix('!')
            .map_or((term, Operator::Exists, Vec::new()), |key| (key, Operator::DoesNotExist, Vec::new()))
    };
    let values = values.into_iter().map(checked_value).collect::<Result<_, _>>()?;
    Ok(Requirement { key: checked_key(key)?, operator, values })
}

fn is_word(text: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|c| plain(c) || "-_.".contains(c))
}

fn checked_key(key: &str) -> Result<String, String> {
    let key = key.trim();
    let is_domain = |domain: &str| {
        domain.len() <= 253 && domain.split('.').all(|part| part.parse::<fairlead_shared::name::ClusterName>().is_ok())
    };
    match key.split_once('/') {
        None if is_word(key) => Ok(key.into()),
        Some((domain, name)) if is_domain(domain) && is_word(name) => Ok(key.into()),
        _ => Err(format!("{key:?} is not a label's key")),
    }
}

fn checked_value(value: &str) -> Result<String, String> {
    let value = value.trim();
    if value.is_empty() || is_word(value) { Ok(value.into()) } else { Err(format!("{value:?} is not a label's value")) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn every_form_of_kubectls_is_read() {
        let read = selector("env=prod, a.dev/tier==web,zone in (a, b),x!=1,gpu,!edge,env=dev").unwrap();
        let expected = json!({
            "matchLabels": {"a.dev/tier": "web", "env": "prod"},
            "matchExpressions": [
                {"key": "zone", "operator": "In", "values": ["a", "b"]},
                {"key": "x", "operator": "NotIn", "values": ["1"]},
                {"key": "gpu", "operator": "Exists"},
                {"key": "edge", "operator": "DoesNotExist"},
                {"key": "env", "operator": "In", "values": ["dev"]},
            ],
        });
        assert_eq!(json!(read), expected);
    }

    #[test]
    fn an_unset_variable_or_a_slip_never_selects_the_whole_fleet() {
        for bad in ["", " ", "env=prod,", "=prod", "env: prod", "env=a b", "zone on (a)", "zone in (a"] {
            assert!(selector(bad).is_err(), "{bad:?}");
        }
    }
}
