//! The files that are generated from the code. `make generate` runs these tests so that they write them.

use expect_test::expect_file;
use fairlead_e2e::{command, in_checkout, output, program};
use fairlead_shared::json::{items, text};
use serde_json::{Value, json};

const NOTICE: &str = "<!-- Generated from the code by `make generate`. -->";

async fn said_by(words: &[String]) -> String {
    let mut program = command(program(&words[0]));
    program.args(&words[1..]).env("COLUMNS", "120");
    let ended = output(program, "").await;
    assert!(ended.status.success(), "{words:?}: {}", String::from_utf8_lossy(&ended.stderr));
    String::from_utf8(ended.stdout).unwrap()
}

#[tokio::test]
async fn the_hubs_chart_has_todays_crds() {
    let crds = said_by(&["hubctl".into(), "crds".into()]).await;
    expect_file![in_checkout("deploy/charts/fairlead-hub/files/crds.yaml")].assert_eq(&crds);
}

#[tokio::test]
async fn the_command_reference_is_what_the_programs_say() {
    let mut page = format!(
        "# Command reference\n\n{NOTICE}\n\n\
         Each program reads `KUBECONFIG` or `~/.kube/config`, or else uses its pod's service account. The flags under\n\
         `hubctl` hold for all of its commands.\n"
    );
    let mut pending = Vec::from(["hubctl", "fairlead-agent", "fairlead-hub"].map(|name| vec![name.to_owned()]));
    while let Some(words) = pending.pop() {
        let help = said_by(&[&words[..], &["-h".into()]].concat()).await;
        let is_repeated = |part: &&str| words.len() > 1 && part.starts_with("Connection:");
        let parts: Vec<_> = help.trim_end().split("\n\n").filter(|part| !is_repeated(part)).collect();
        let commands = parts.iter().filter_map(|part| part.strip_prefix("Commands:\n")).flat_map(str::lines);
        let names = commands.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        let names = names.filter(|name| !["", "help"].contains(name));
        pending.extend(names.rev().map(|name| [&words[..], &[name.into()]].concat()));
        let lines: Vec<_> = parts.join("\n\n").lines().map(|line| line.trim_end().to_owned()).collect();
        page += &format!("\n## {}\n\n```text\n{}\n```\n", words.join(" "), lines.join("\n"));
    }
    expect_file![in_checkout("docs/commands.md")].assert_eq(&page);
}

#[test]
fn the_api_reference_is_what_the_schemas_say() {
    let mut page = format!(
        "# API reference\n\n{NOTICE}\n\n\
         Every kind is `fairlead.dev/v1alpha1`, is namespaced, and is in the category `fairlead`. `[]` marks the entries\n\
         of a list. Objects of one shape are described once.\n"
    );
    let mut described = Vec::new();
    for crd in fairlead_shared::api::crds().iter().map(|crd| json!(crd)) {
        let (names, schema) = (&crd["spec"]["names"], &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]);
        let (kind, short) = (text(&names["kind"]), text(&names["shortNames"][0]));
        page += &format!("\n## {kind}\n\n{} Short name: `{short}`.\n\n", text(&schema["description"]));
        page += "| Field | Type | Meaning |\n|---|---|---|\n";
        for part in ["spec", "status"] {
            page.extend(rows(kind, part, &schema["properties"][part], &mut described));
        }
    }
    expect_file![in_checkout("docs/api.md")].assert_eq(&page);
}

/// `described` has the fields of each object so far, with its place.
fn rows(kind: &str, path: &str, object: &Value, described: &mut Vec<(Value, String)>) -> Vec<String> {
    let mut table = Vec::new();
    for (name, field) in object["properties"].as_object().into_iter().flatten() {
        let (path, inner) = match field.get("items") {
            Some(entry) => (format!("{path}.{name}[]"), entry),
            None => (format!("{path}.{name}"), field),
        };
        let required = if items(&object["required"]).contains(&json!(name)) { ", required" } else { "" };
        let meaning = text(&field["description"]).replace('\n', " ").replace('|', "\\|");
        let earlier = described.iter().find(|(fields, _)| *fields == inner["properties"]);
        let (shape, below) = match earlier.map(|(_, place)| format!("as {place}")) {
            _ if name == "conditions" => ("standard condition".into(), Vec::new()),
            Some(shape) => (shape, Vec::new()),
            None => {
                described.extend(inner.get("properties").map(|it| (it.clone(), format!("{kind}'s `{path}`"))));
                (type_of(inner), rows(kind, &path, inner, described))
            }
        };
        table.push(format!("| `{path}` | {shape}{required} | {meaning} |\n"));
        table.extend(below);
    }
    table
}

fn type_of(field: &Value) -> String {
    let choices: Vec<_> = items(&field["enum"]).iter().filter_map(Value::as_str).map(|it| format!("`{it}`")).collect();
    match text(&field["type"]) {
        _ if !choices.is_empty() => choices.join(", "),
        "" => "number or percentage".into(),
        "object" if field.get("additionalProperties").is_some() => "map of strings".into(),
        "object" if field.get("properties").is_none() => "any map".into(),
        plain => plain.into(),
    }
}
