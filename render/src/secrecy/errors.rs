//! Errors without values.
//!
//! Helm and Kustomize quote whatever they stumble over, in any form. So nothing is searched for and cut out. An error is
//! recognised by its kind, and told in words that are known to hold no value.

use fairlead_shared::redact::HIDDEN;

/// The errors of Go's YAML reader that quote a file's text, each with what is said instead.
const YAML_QUOTES: [(&str, &str); 5] = [
    ("unknown anchor '", "a value starts with `*`, and is no alias: put it in quotes"),
    ("anchor '", "an anchor contains itself"),
    ("cannot decode !!", "a value does not fit its tag"),
    ("cannot unmarshal !!", "a value has the wrong type"),
    ("invalid map key", "a key is a map or a list: put a value that starts with `{` or `[` in quotes"),
];

/// Other errors that quote values, likewise. The first that fits counts.
const QUOTES: [(&str, &str); 15] = [
    ("execution error at (", "the chart refuses its values"),
    ("error calling tpl", "a value is not a valid template"),
    ("error calling ", "a function of the template fails"),
    ("nil pointer evaluating", "the template reads a field of a value that is not set"),
    ("can't evaluate field", "the template reads a field of a value that is not a map"),
    ("range can't iterate over", "the template ranges over a value that is not a list or a map"),
    ("wrong type for value", "the template passes a value of the wrong type"),
    ("invalid literal source", "a generator's literal is not KEY=VALUE"),
    ("invalid utf8 bytes", "a generator's env file is not UTF-8"),
    ("must specify a target for JSON patch", "a JSON patch needs a `target`"),
    ("is out of bounds for value", "a replacement's `options.index` is out of bounds"),
    ("missing metadata.name", "an object has no metadata.name"),
    ("missing kind", "an object has no kind"),
    ("does not exist; cannot merge or replace", "a generator merges into, or replaces, an object that is not there"),
    ("is not a valid name", "an object's name is not valid"),
];

/// From each of these on, an error has only the names of files, objects and fields. The first that fits counts.
const NAMES_ONLY: [&str; 34] = [
    "unable to parse SM or JSON patch from [path:",
    "yaml: line ",
    "yaml: mapping values are not allowed",
    "mapping key \"",
    "json: unknown field \"",
    "json: cannot unmarshal ",
    "no resource matches strategic merge patch",
    "no matches for Id",
    "multiple matches for ",
    "may not add resource with an already registered id",
    "illegally repeats the key",
    "add operation does not apply",
    "remove operation does not apply",
    "replace operation does not apply",
    "move operation does not apply",
    "copy operation does not apply",
    "testing value /",
    "unable to find field \"",
    "unable to find or create field \"",
    "fieldPath `",
    "nothing selected by",
    "namespace transformation produces ID conflict",
    "cycle detected",
    "security; file",
    "evalsymlink failure on",
    "expected kind '",
    "kustomization.yaml is empty",
    "must specify --enable-helm",
    "external plugins disabled",
    "it has run for the limit",
    "it has used the limit",
    "the size of its output",
    "kustomize is needed for this",
    "cannot use a temporary folder",
];

const SCHEMA: &str = "values don't meet the specifications of the schema";
/// What a schema says of a value without quoting it.
const SCHEMA_RULES: [&str; 6] =
    ["does not match pattern", "is not valid ", "value must be", "missing propert", "additional propert", "want "];

/// Helm's error, less any text that its YAML reader quotes. Any values file or manifest may have a password in it.
pub fn without_yaml(error: String) -> String {
    let Some(start) = error.find("yaml: ") else { return error };
    for (sign, kind) in YAML_QUOTES {
        if let Some(at) = error[start..].find(sign) {
            return format!("{}{kind}", &error[..start + at]);
        }
    }
    error
}

/// The template and line that an error names, and its kind.
pub fn kind_only(error: &str) -> String {
    if error.starts_with(SCHEMA) {
        return schema_errors(error);
    }
    match template_in(error) {
        Some(template) => format!("{template}: {}", kind(error)),
        None => kind(error),
    }
}

fn kind(error: &str) -> String {
    let reworded = YAML_QUOTES.iter().find(|(sign, kind)| error.contains(sign) || error.contains(kind));
    if let Some((_, kind)) = QUOTES.iter().find(|(sign, _)| error.contains(sign)).or(reworded) {
        return format!("{kind}: {HIDDEN}");
    }
    let cause = innermost(error);
    if let Some(start) = NAMES_ONLY.iter().find_map(|sign| cause.rfind(sign)) {
        // An object is quoted from its brace on.
        return cause[start..].split('{').next().unwrap_or_default().trim_end().into();
    }
    if error.contains("unable to parse SM or JSON patch") {
        return format!(
            "a patch is neither a strategic merge patch with a kind and a name, nor a JSON patch: {HIDDEN}"
        );
    }
    format!("it cannot be rendered, and the error may quote a Secret: {HIDDEN}")
}

/// Kustomize first says why a base is not a file, and quotes the configuration of the step that has failed.
fn innermost(error: &str) -> &str {
    let wrappers = ["recursed accumulation of path", "recursed merging from path", "couldn't make target for", "`: "];
    &error[wrappers.iter().filter_map(|wrapper| error.rfind(wrapper)).max().unwrap_or_default()..]
}

/// Such as `shop/templates/a.yaml:8:3`. Helm names it within its first words, before anything that it quotes.
fn template_in(error: &str) -> Option<&str> {
    let mut words = error.split(' ').take(5).map(|word| word.trim_matches(['(', ')', ':']));
    words.find(|word| word.contains("/templates/"))
}

/// Helm lists them as `- at '/a/b': 'value' does not match pattern '^x'`.
fn schema_errors(error: &str) -> String {
    let mut described = Vec::new();
    for (pointer, cause) in error.split("- at '").skip(1).filter_map(|entry| entry.split_once("': ")) {
        let rule = SCHEMA_RULES.iter().find_map(|sign| cause.rfind(sign)).map_or("is not allowed", |at| &cause[at..]);
        // After the name of a format comes its parser's error.
        let rule = if rule.starts_with("is not valid ") { rule.split(':').next().unwrap_or_default() } else { rule };
        described.push(format!("at '{pointer}': {}", rule.trim_end()));
    }
    format!("the values do not meet the chart's schema: {}", described.join("; "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_keeps_its_place_and_its_kind_and_no_value() {
        let told = [
            (
                "execution error at (shop/templates/a.yaml:1:6): hunter2",
                "shop/templates/a.yaml:1:6: the chart refuses its values: (hidden)",
            ),
            (
                "YAML parse error on shop/templates/a.yaml: error converting YAML to JSON: yaml: line 5: found a tab",
                "shop/templates/a.yaml: yaml: line 5: found a tab",
            ),
            (
                "values don't meet the specifications of the schema(s) in the following chart(s): shop: \
                 - at '/p': 'hunter2' does not match pattern '^x' - at '/pin': minimum: got 1234, want 10000",
                "the values do not meet the chart's schema: at '/p': does not match pattern '^x'; at '/pin': want 10000",
            ),
            (
                "accumulation err='security; file 'base' is not in 'app'': recursed accumulation of path 'base': hunter2",
                "it cannot be rendered, and the error may quote a Secret: (hidden)",
            ),
            ("a new error about hunter2", "it cannot be rendered, and the error may quote a Secret: (hidden)"),
        ];
        for (error, expected) in told {
            assert_eq!(kind_only(error), expected);
        }
    }
}
