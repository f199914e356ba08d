//! Go templates between `${` and `}` in values, as Rancher Fleet has them. Helm speaks that language, so they are
//! evaluated as the templates of a small chart.

use std::collections::HashMap;

use fairlead_shared::{
    content::Source,
    facts::Facts,
    json::{self, items, text},
};
use serde_json::{Value, json};

use crate::{
    sandbox::{Deadline, Network, Sandbox},
    yaml,
};

const OPEN: &str = "${";

/// A value that is this and a label's key becomes that label.
const LABEL: &str = "global.fleet.clusterLabels.";

/// Whether the templates in this text may read one of the cluster's facts, such as `labels`.
pub fn may_read(text: &str, fact: &str) -> bool {
    let actions = text.split(OPEN).skip(1).map(|rest| rest.split('}').next().unwrap_or(rest));
    let mut words = actions.flat_map(|action| action.split(|c: char| !c.is_alphanumeric() && !"._$".contains(c)));
    let name = format!("cluster{fact}");
    words.any(|word| [".", "$"].contains(&word) || word.to_lowercase().contains(&name))
        || fact == "labels" && text.contains(LABEL)
}

/// Every key and string.
pub fn texts_of(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(texts_of).collect(),
        Value::Object(map) => {
            map.iter().flat_map(|(key, value)| texts_of(value).into_iter().chain([key.as_str()])).collect()
        }
        leaf => vec![text(leaf)],
    }
}

fn fill(value: Value, results: &HashMap<String, String>, retypes: bool) -> Value {
    let key = |key: String| results.get(&key).cloned().unwrap_or(key);
    match value {
        Value::Array(items) => items.into_iter().map(|item| fill(item, results, retypes)).collect(),
        Value::Object(map) => map.into_iter().map(|(name, value)| (key(name), fill(value, results, retypes))).collect(),
        Value::String(template) => {
            let Some(result) = results.get(&template) else { return template.into() };
            // Fleet evaluates the YAML text of the values, where an unquoted string becomes whatever its result spells.
            let is_unquoted = template.starts_with(|c: char| c == '$' || c.is_alphanumeric())
                && ![": ", " #", "\n"].iter().any(|it| template.contains(it));
            let retyped = (retypes && is_unquoted)
                .then(|| yaml::read::<Value>("", format!("- {result}").as_bytes()).ok().flatten());
            retyped.flatten().map_or_else(|| result.clone().into(), |mut list| list[0].take())
        }
        other => other,
    }
}

/// Evaluates the templates in the strings of `values`, and in `texts`.
pub fn evaluate(values: &mut Value, texts: &mut Value, facts: &Facts, deadline: Deadline) -> Result<(), String> {
    let context = json!({
        "ClusterName": facts.name, "ClusterNamespace": facts.namespace, "ClusterLabels": facts.labels,
        "ClusterAnnotations": facts.annotations, "ClusterValues": facts.values,
    });
    json::each_string(values, &mut |string| {
        if let Some(label) = text(string).strip_prefix(LABEL) {
            *string = facts.labels.get(label).cloned().unwrap_or_default().into();
        }
        Ok::<_, String>(())
    })?;
    let templates: Vec<String> =
        [&*values, &*texts].into_iter().flat_map(texts_of).filter(|text| text.contains(OPEN)).map(Into::into).collect();
    if templates.is_empty() {
        return Ok(());
    }
    let sources: Vec<String> =
        templates.iter().map(|template| translate(template, &context)).collect::<Result<_, _>>()?;
    let defines: String = sources
        .iter()
        .enumerate()
        .map(|(index, body)| format!("{{{{ define \"t{index}\" }}}}{body}{{{{ end }}}}"))
        .collect();
    let calls: String =
        (0..sources.len()).map(|index| format!("\n- {{{{ include \"t{index}\" .Values | toJson }}}}")).collect();
    let files = [
        ("Chart.yaml", "{apiVersion: v2, name: values, version: 1.0.0}".to_owned()),
        ("values.yaml", context.to_string()),
        ("templates/_values.tpl", defines),
        ("templates/results.yaml", format!("results:{calls}")),
    ];
    let sandbox = Sandbox::new(deadline)?;
    sandbox.unpack("chart", &Source { files: files.map(|(file, text)| (file.into(), text.into())).into() })?;
    let output = sandbox.run(sandbox.command("helm", Network::Closed)?.args(["template", "./chart"]))?;
    let output: Value = yaml::read("values", &output).map_err(|fault| fault.cause)?.unwrap_or_default();
    let results =
        templates.into_iter().zip(items(&output["results"]).iter().map(|result| text(result).into())).collect();
    (*values, *texts) = (fill(values.take(), &results, true), fill(texts.take(), &results, false));
    Ok(())
}

/// The same template with Helm's delimiters. Helm gives nothing for a missing key, so each becomes a call that fails.
fn translate(mut template: &str, context: &Value) -> Result<String, String> {
    let literal = |text: &str| text.replace("{{", "{{ `{{` }}").replace('\0', "");
    let mut translated = String::new();
    while let Some((before, rest)) = template.split_once(OPEN) {
        // A brace right before ours would otherwise open the action one character early.
        translated.push_str(&literal(before.strip_suffix('{').unwrap_or(before)));
        translated.push_str(if before.ends_with('{') { "{{ `{` }}{{" } else { "{{" });
        let (mut quote, mut is_escaped, mut word) = (None, false, String::new());
        let mut end = None;
        for (at, c) in rest.char_indices() {
            if quote.is_none() && (c.is_alphanumeric() || "._$".contains(c)) {
                word.push(c);
                continue;
            }
            translated.push_str(&checked(&std::mem::take(&mut word), context));
            match (quote, c) {
                (None, '}') => {
                    end = Some(at);
                    break;
                }
                (None, '"' | '`') => quote = Some(c),
                (Some(open), _) if c == open && !is_escaped => quote = None,
                _ => {}
            }
            is_escaped = quote == Some('"') && c == '\\' && !is_escaped;
            translated.push(c);
        }
        translated.push_str("}}");
        template = &rest[end.ok_or("a ${ has no }")? + 1..];
    }
    Ok(translated + &literal(template))
}

fn checked(word: &str, context: &Value) -> String {
    let chain = word.trim_start_matches('$');
    let is_missing =
        chain.starts_with(".Cluster") && chain[1..].split('.').try_fold(context, |value, key| value.get(key)).is_none();
    if is_missing { format!("(fail \"this cluster has no {chain}\")") } else { word.into() }
}
