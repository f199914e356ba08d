//! What the manual and the examples show is what the product takes.

use std::{fs, path::PathBuf};

use fairlead_e2e::{Workspace, in_checkout, output, shared_hub};
use regex::Regex;
use serde_json::json;

use crate::scene::*;

const DRY_RUN: [&str; 6] = ["apply", "--server-side", "--dry-run=server", "--validate=strict", "-f", "-"];

fn entries(folder: &str) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(in_checkout(folder)).unwrap().map(|entry| entry.unwrap().path())
}

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    let files = entries("docs").chain(["README.md", "CONTRIBUTING.md"].map(|name| in_checkout(name).into()));
    let pages = files.filter(|file| file.extension().is_some_and(|it| it == "md"));
    pages.map(|file| (file.clone(), fs::read_to_string(file).unwrap()))
}

/// The text of each fenced block in these languages.
fn blocks(languages: &str) -> Vec<String> {
    let fence = Regex::new(&format!(r"(?s)```(?:{languages})\n(.*?)```")).unwrap();
    let found = |(_, page): (_, String)| fence.captures_iter(&page).map(|it| it[1].to_owned()).collect::<Vec<_>>();
    let blocks: Vec<_> = pages().flat_map(found).collect();
    assert!(!blocks.is_empty());
    blocks
}

#[tokio::test]
async fn every_yaml_block_is_taken_by_the_program_that_it_is_for() {
    let workspace = Workspace::new(shared_hub().await, "manual").await;
    let plane = &workspace.hub.plane;
    for block in blocks("yaml") {
        let value = yaml(&block);
        if value.get("apiVersion").is_some() {
            plane.kubectl_with(&DRY_RUN, &block).await;
        } else if block.starts_with("# A file for -f") {
            let values = workspace.write("values", &[("a.yaml", &block)]).join("a.yaml");
            let (chart, rest) =
                (in_checkout("deploy/charts/fairlead-agent"), "--set=image.repository=x,hub=h:1,cluster=c");
            plane.helm(&["template", &chart, rest, "-f", values.to_str().unwrap()]).await;
        } else if block.contains("$imagescan") {
            let image = fairlead_hub::Image::new("web", "2.0", &format!("sha256:{}", "0".repeat(64))).unwrap();
            let (_, marks) = fairlead_hub::rewrite(block.as_bytes(), &[("web".into(), image)].into()).unwrap();
            assert_eq!(marks, vec![("web".into(), true); block.lines().count()]);
        } else {
            let mut spec = value.clone();
            // Overrides are shown without the components that they change.
            if spec.get("overrides").is_some() && spec.get("components").is_none() {
                spec["components"] = json!([{"name": "db", "helm": {}}, {"name": "monitoring"}]);
            }
            fairlead_render::check(&serde_json::from_value(spec).expect(&block)).expect(&block);
            let bundle = with(object("fairlead.dev/v1alpha1", "Bundle", "shown"), "/spec", value);
            plane.kubectl_with(&DRY_RUN, &bundle.to_string()).await;
        }
    }
}

#[tokio::test]
async fn every_hubctl_command_line_is_understood() {
    // No such file, so none of them gets further than its arguments.
    let (workspace, nowhere) = (Workspace::existing(shared_hub().await, "manual"), "KUBECONFIG=/nowhere");
    let (line, optional) = (Regex::new(r"(?m)^(?:\$ )?hubctl ([^#|>\n]+)").unwrap(), ['[', ']', '"', '\'']);
    let text = blocks("sh|console").join("\n").replace("\\\n", "");
    for found in line.captures_iter(&text) {
        let arguments = found[1].replace(optional, "").replace("NAME", "name");
        let words: Vec<_> = arguments.split_whitespace().chain([nowhere]).collect();
        let ended = output(workspace.command(&words), "").await;
        assert!(matches!(ended.status.code(), Some(0 | 1)), "{}", String::from_utf8_lossy(&ended.stderr));
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading_that_exist() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let anchor = |heading: &str| -> String {
        let kept = heading.to_lowercase().replace(|it: char| !it.is_alphanumeric() && !" -".contains(it), "");
        kept.trim().replace(' ', "-")
    };
    for (file, page) in pages() {
        for found in link.captures_iter(&page) {
            let target = if found[1].is_empty() { file.clone() } else { file.with_file_name(&found[1]) };
            let has_heading = |wanted: regex::Match| {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted.as_str())
            };
            assert!(target.exists() && found.get(2).is_none_or(has_heading), "{}: {}", file.display(), &found[0]);
        }
    }
}

#[tokio::test]
async fn every_example_is_a_bundle_and_renders_objects_that_a_cluster_takes() {
    let workspace = Workspace::new(shared_hub().await, "examples").await;
    for example in entries("examples") {
        let (name, copy) = (example.file_name().unwrap().to_str().unwrap(), workspace.write("example", &[]));
        let mut prepare = fairlead_e2e::command("bash");
        // As its own comment says, where it says so.
        let script = r#"cp -r "$1"/. . && if grep -q 'cp -r deploy' fairlead.yaml; then cp -r "$2" chart; fi"#;
        prepare.current_dir(&copy).args(["-c", script, "prepare"]).arg(&example);
        prepare.arg(in_checkout("deploy/charts/fairlead-agent"));
        assert!(output(prepare, "").await.status.success());

        workspace.hubctl(&["apply", "example", "--name", name, "--to", "env=prod"]).await;
        let objects = workspace.hubctl(&["render", "example", "--cluster-name", EDGE]).await;
        let plane = &workspace.hub.plane;
        let namespace = yaml(&fs::read_to_string(copy.join("fairlead.yaml")).unwrap())["defaultNamespace"].take();
        plane.apply(&with(object("v1", "Namespace", ""), "/metadata/name", namespace).to_string()).await;
        assert_has(plane.kubectl_with(&DRY_RUN, &objects).await, "deployment.apps/");
    }
}
