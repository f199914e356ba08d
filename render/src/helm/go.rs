//! Go templates between `${` and `}` in values, as Rancher Fleet has them. Helm speaks that language, so they are
//! evaluated as the templates of a small chart.

use fairlead_shared::{
    api::Helm,
    content::Source,
    json::{self, items, text},
};
use serde_json::{Value, json};

use crate::{
    Facts,
    sandbox::{Deadline, Network, Sandbox},
    yaml,
};

const OPEN: &str = "${";

pub fn has_go_templates(helm: &Helm) -> bool {
    helm.go_templates && json!([helm.values, helm.template_values]).to_string().contains(OPEN)
}

/// Evaluates the templates in the strings of `values`, and in `texts`.
pub fn evaluate(values: &mut Value, texts: &mut Value, facts: &Facts, deadline: Deadline) -> Result<(), String> {
    let context = json!({
        "ClusterName": facts.name, "ClusterNamespace": facts.namespace, "ClusterLabels": facts.labels,
        "ClusterAnnotations": facts.annotations, "ClusterValues": facts.values,
    });
    let templates = [&*values, &*texts].into_iter().flat_map(json::leaves).map(text).filter(|text| text.contains(OPEN));
    let sources: Vec<String> = templates.map(|template| translate(template, &context)).collect::<Result<_, _>>()?;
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
    let mut results = items(&output["results"]).iter().map(text);

    // Fleet evaluates the YAML text of the values, where an unquoted string then becomes whatever its result spells.
    let mut fill = |string: &mut Value, retypes: bool| {
        let template = text(string);
        if let Some(result) = template.contains(OPEN).then(|| results.next()).flatten() {
            let is_unquoted = retypes
                && template.starts_with(|c: char| c == '$' || c.is_alphanumeric())
                && ![": ", " #", "\n"].iter().any(|it| template.contains(it));
            let retyped =
                is_unquoted.then(|| yaml::read::<Value>("", format!("- {result}").as_bytes()).ok().flatten()).flatten();
            *string = retyped.map_or_else(|| result.into(), |mut list| list[0].take());
        }
        Ok::<_, String>(())
    };
    json::each_string(values, &mut |string| fill(string, true))?;
    json::each_string(texts, &mut |string| fill(string, false))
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
