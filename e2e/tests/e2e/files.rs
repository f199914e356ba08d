//! What users write: it is read as kubectl reads it, and a mistake is named and costs nothing.

use fairlead_e2e::{Workspace, eventually, shared_hub};
use serde_json::{Value, json};

use crate::scene::*;

const GOOD: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  key: good\n";

#[tokio::test]
async fn a_bad_file_is_named_with_its_line_and_the_last_revision_stays() {
    let scene = Scene::new("bad-files").await;
    let config = ("fairlead.yaml", "defaultNamespace: bad-files\n");
    scene.write("app", &[config, ("a.yaml", GOOD)]);
    scene.hubctl(&["apply", "app", "--to", "env=prod", "--wait"]).await;

    let changed = GOOD.replace("good", "changed");
    let mistakes = [
        (("b.yaml", "# b\nkind: ConfigMap\ndata:\n  a: [1\nb: 2\n"), "b.yaml:5: "),
        (
            ("b.yaml", &format!("# again\n---\n{GOOD}")),
            "b.yaml:3: duplicate object: ConfigMap bad-files/a is also at a.yaml:1",
        ),
        (("b.yaml", &GOOD.replace("name: a", "generateName: a-")), "b.yaml:1: metadata.generateName cannot be used"),
        (
            ("b.yaml", &GOOD.replace("name: a", "name: b\n  lables: {}")),
            "b.yaml:1: ConfigMap b: unknown field metadata.lables",
        ),
        (("b.json", "{}\n{\"kind\": }"), "b.json:2: expected value"),
        (
            ("fairlead.yaml", "defaultNamespace: x\npolicy:\n  onRemoval: Keep\n"),
            "fairlead.yaml:3: policy.onRemoval: unknown field",
        ),
        (("a.yaml", "# nothing left\n"), "there are no objects here"),
    ];
    for (file, error) in mistakes {
        scene.write("app", &[config, ("a.yaml", &changed), file]);
        assert_has(scene.try_hubctl(&["apply", "app"]).await.unwrap_err(), error);
    }
    assert_eq!(scene.get("bundles", "app").await.unwrap()["metadata"]["generation"], 1);
    assert_eq!(scene.live("configmaps/a").await["data"]["key"], "good");
}

#[tokio::test]
async fn a_field_that_the_member_does_not_know_stops_the_whole_upgrade() {
    let scene = Scene::new("unknown-field").await;
    let config = ("fairlead.yaml", "defaultNamespace: unknown-field\n");
    scene
        .write("app", &[config, ("a.yaml", GOOD), ("web.yaml", &documents(&[config_map("b", "1"), deployment("v1")]))]);
    scene.hubctl(&["apply", "app", "--to", "env=prod", "--wait"]).await;

    let misspelt = documents(&[with(deployment("v2"), "/spec/replicaz", 2)]);
    scene.write("app", &[config, ("a.yaml", &GOOD.replace("good", "changed")), ("web.yaml", &misspelt)]);
    let error = scene.try_hubctl(&["apply", "app", "--wait"]).await.unwrap_err();
    assert_has(error, "Deployment unknown-field/web: web.yaml:2: .spec.replicaz: field not declared in schema");
    assert_eq!(scene.app_reaches("Failed/DecodingErred").await["attention"]["first"][0]["apply"], "DecodingErred");
    assert!(scene.find("configmaps/b").await.is_some());
    scene.edit("configmaps/a", json!({"data": {"key": "edited"}})).await;
    scene.becomes("configmaps/a", "/data/key", "good").await;

    scene.write(
        "app",
        &[config, ("a.yaml", &GOOD.replace("good", "changed")), ("web.yaml", &documents(&[deployment("v2")]))],
    );
    scene.hubctl(&["apply", "app", "--wait"]).await;
    assert_eq!(
        (scene.live("configmaps/a").await["data"]["key"].clone(), scene.find("configmaps/b").await),
        (json!("changed"), None)
    );
}

#[tokio::test]
async fn a_bundle_that_does_not_render_says_why_and_changes_nothing_not_even_its_targets() {
    let scene = Scene::new("bad-inline").await;
    scene.ship(json!([config_map("a", "1")]), "Ready").await;
    let broken = [
        (json!({"resources": [config_map("b", "1"), config_map("b", "2")]}), "spec.resources[1]: duplicate object"),
        (json!({}), "there are no objects here"),
        (json!({"source": {"digest": format!("sha256:{}", "0".repeat(64))}}), "is missing from the content store"),
        (
            json!({"resources": [config_map("b", "1")], "health": [{"kind": "A", "ready": "1 +"}]}),
            "spec.health[0].ready: ",
        ),
    ];
    for (spec, error) in broken {
        scene.put("app", with(spec, "/targets", json!([{"clusterName": "another"}]))).await;
        eventually(error, || async { scene.hubctl(&["status", "app"]).await.contains(error) }).await;
        assert_has(scene.hubctl(&["status"]).await, "app     1    1/1    RenderFailed");
    }
    // A Work that is lost meanwhile comes back at the last good revision.
    let work = scene.work("app", EDGE).await.unwrap();
    scene.hub.plane.delete(&scene.path("works", work["metadata"]["name"].as_str().unwrap())).await;
    assert_eq!(scene.app_reaches("Ready").await["revision"], 1);
    assert_eq!(scene.live("configmaps/a").await["data"]["key"], "1");
}

#[tokio::test]
async fn the_schema_rejects_bad_values_at_kubectl_apply() {
    let workspace = Workspace::new(shared_hub().await, "schema").await;
    let selector = |expression: Value| json!({"targets": [{"clusterSelector": {"matchExpressions": [expression]}}]});
    let bad = [
        ("app", json!({"tragets": []}), "unknown field"),
        ("app", json!({"targets": [{}]}), "at least 1 properties"),
        ("app", selector(json!({"key": "a", "operator": "In"})), "In and NotIn need values"),
        ("app", json!({"policy": {"mode": "Force"}}), "Unsupported value"),
        ("app", json!({"components": [{"name": "a", "timeout": "soon"}]}), "timeout"),
        ("app", json!({"components": [{"name": "a"}, {"name": "a"}]}), "Duplicate value"),
        ("app", json!({"defaultNamespace": "Shop"}), "defaultNamespace"),
        (&"a".repeat(64), json!({}), "metadata.name"),
    ];
    for (name, spec, error) in bad {
        let bundle = with(object("fairlead.dev/v1alpha1", "Bundle", name), "/spec", spec).to_string();
        assert_has(
            workspace.hub.plane.try_kubectl_with(&["-n", "schema", "apply", "-f", "-"], &bundle).await.unwrap_err(),
            error,
        );
    }
}

#[tokio::test]
async fn files_as_people_save_them_give_what_kubectl_would_send() {
    let workspace = Workspace::new(shared_hub().await, "dialect").await;
    let object = |spec: &str| {
        format!("apiVersion: x.test/v1\nkind: Thing\nmetadata:\n  name: a\n  namespace: n1\nspec:\n{spec}")
    };
    let utf16: Vec<_> =
        format!("\u{feff}{}", object("  text: Grüße\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: Vec<(&str, Vec<u8>)> = vec![
        ("scalars.yaml", object("  a: [yes, No, on, OFF, y, n, ~, null, 0644, 0o17, 0x1F, 1_000, 1e3, 1.0, 1.50, .5, +1, 089]\n").into()),
        ("text.yaml", object("  a: ['yes', \"0644\", 1:30, 2001-01-01, 1.2.3, 500m, =, yEs, 12e03f, '', \"a\\tb\", 'it''s']\n").into()),
        ("keys.yaml", object("  80: a\n  on: b\n  1.5: c\n  twice: 1\n  twice: 2\n").into()),
        ("blocks.yaml", object("  a: |\n    one\n      two\n\n  b: >-\n    x\n    y\n  c: |+\n    kept\n\n  d: \" lead\\n\"\n").into()),
        ("anchors.yaml", object("  base: &b {x: 1, z: 2}\n  more:\n    <<: *b\n    z: 3\n").into()),
        ("merges.yaml", object("  a: &a {x: 1}\n  b: &b {x: 2, z: 2}\n  c: {z: 0, <<: [*a, *b]}\n").into()),
        ("tags.yaml", object("  a: [!!str 1, !!int \"2\", !!float 3, !!binary aGk=, !mine 4, -0x10, 0b11, 1e400, 9223372036854775807]\n").into()),
        ("yaml.json", object("  a: no\n").into()),
        ("end.yaml", object("  a: |\n    no line end").into()),
        ("windows.yaml", format!("\u{feff}{}", object("  a: |\n    one\n    two\n")).replace('\n', "\r\n").into()),
        ("utf16.yaml", utf16),
        ("empty.yaml", format!("---\n# nothing\n---\n{}---\n\n---\n", object("  a: 1\n")).into()),
        ("list.yaml", format!("apiVersion: v1\nkind: List\nitems:\n- {}\n", yaml(&object("  a: 1\n"))).into()),
        ("stream.json", format!("{0}\n{1}", yaml(&object("  a: 1\n")), yaml(&object("  a: 2\n").replace("name: a", "name: b"))).into()),
    ];
    let read = async |path: &std::path::Path| -> Vec<Value> {
        let sent = workspace
            .hub
            .plane
            .kubectl(&["patch", "--local", "--type=merge", "-p={}", "-o=json", "-f", path.to_str().unwrap()])
            .await;
        serde_json::Deserializer::from_str(&sent).into_iter().map(Result::unwrap).collect()
    };
    let directory = workspace.write("files", &[]);
    for (name, bytes) in files {
        let (original, rendered) = (directory.join(name), directory.join("rendered.yaml"));
        std::fs::write(&original, bytes).unwrap();
        std::fs::write(&rendered, workspace.hubctl(&["render", original.to_str().unwrap()]).await).unwrap();
        assert_eq!(read(&rendered).await, read(&original).await, "{name}");
    }
}

#[tokio::test]
async fn render_gives_nothing_for_a_cluster_that_is_no_target_and_reads_nothing_outside_its_directory() {
    let workspace = Workspace::new(shared_hub().await, "render").await;
    let config =
        ("fairlead.yaml", "defaultNamespace: shop\ntargets: [{clusterSelector: {matchLabels: {env: prod}}}]\n");
    let directory = workspace.write("app", &[config, ("a.yaml", GOOD), (".hidden/b.yaml", "["), ("README.md", "[")]);
    let rendered = workspace.hubctl(&["render", "app", "--label", "env=prod"]).await;
    assert_eq!(yaml(&rendered), with(yaml(GOOD), "/metadata/namespace", "shop"));
    assert_eq!(workspace.hubctl(&["render", "app", "--label", "env=dev"]).await, "");

    let outside = workspace.write("outside", &[("b.yaml", GOOD)]);
    std::os::unix::fs::symlink(outside.join("b.yaml"), directory.join("link.yaml")).unwrap();
    assert_has(workspace.try_hubctl(&["render", "app"]).await.unwrap_err(), "link.yaml: this link leads out");
}

#[tokio::test]
async fn characters_that_yaml_forbids_or_breaks_lines_at_arrive_as_they_are() {
    let (scene, value) =
        (Scene::new("characters").await, "a\u{7f}\u{80}\u{85} \u{9f}\u{2028} \u{feff}\u{ffff}😀\\u007f");
    scene.write("app", &[("a.json", &with(config_map("a", value), "/metadata/namespace", "characters").to_string())]);
    scene.hubctl(&["apply", "app", "--to", "env", "--wait"]).await;
    assert_eq!(scene.live("configmaps/a").await["data"]["key"], value);
}

#[tokio::test]
async fn a_bundle_that_nests_too_deeply_says_so_and_can_be_deleted() {
    let scene = Scene::new("too-deep").await;
    scene.ship(json!([config_map("a", "1")]), "Ready").await;
    let deep = format!("{}{}", "[".repeat(400), "]".repeat(400));
    let patch = json!({"spec": {"resources": [config_map("a", "DEEP")]}}).to_string().replace("\"DEEP\"", &deep);
    scene.hub.plane.kubectl(&["-n", "too-deep", "patch", "flb", "app", "--type=merge", "-p", &patch]).await;
    eventually("it is refused", || async { scene.hubctl(&["status"]).await.contains("the limit is 256") }).await;
    scene.hub.plane.kubectl(&["-n", "too-deep", "delete", "flb", "app", "--timeout=60s"]).await;
    scene.goes("configmaps/a").await;
}

#[tokio::test]
async fn a_hidden_file_is_stored_only_if_it_is_named_and_a_pointer_to_git_lfs_is_refused() {
    let workspace = Workspace::new(shared_hub().await, "hidden-files").await;
    let kustomization = ("kustomization.yaml", "configMapGenerator: [{name: a, envs: [app.env], files: [.named]}]");
    let folder = workspace.write("app", &[kustomization, ("app.env", "A=1"), (".env", "B=2"), (".named", "")]);
    let source = fairlead_render::directory::read(&folder, None).unwrap().source;
    assert_eq!(Vec::from_iter(source.files.into_keys()), [".named", "app.env", "kustomization.yaml"]);
    workspace.write("app", &[kustomization, ("app.env", "version https://git-lfs.github.com/spec/v1\noid sha256:0\n")]);
    assert_has(workspace.try_hubctl(&["render", "app"]).await.unwrap_err(), "app.env: this is a Git LFS pointer");
}
