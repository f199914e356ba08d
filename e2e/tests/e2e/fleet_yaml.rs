//! Directories that were written for Rancher Fleet.

use fairlead_e2e::{Workspace, shared_hub};
use serde_json::{Value, json};

use crate::scene::*;

#[tokio::test]
async fn the_first_matching_customization_applies_its_overlays() {
    let workspace = Workspace::new(shared_hub().await, "fleet-overlays").await;
    let customizations = "
targetCustomizations:
- {name: lab, clusterSelector: {matchLabels: {env: lab}}, doNotDeploy: true}
- {name: prod, clusterSelector: {matchLabels: {env: prod}}, yaml: {overlays: [big, lean]}}
- {name: all, clusterSelector: {}, namespace: other, yaml: {overlays: [added]}}
";
    let (web, a) =
        (documents(&[with(deployment("v1"), "/metadata/namespace", "elsewhere")]), documents(&[config_map("a", "1")]));
    let files = [
        ("web.yaml", &*web),
        ("a.yaml", &a),
        ("b.yaml", &documents(&[config_map("b", "1")])),
        ("notes.yaml", "just: data"),
        (".fleetignore", "# drafts\n*.draft.yaml\nold/*\n"),
        ("x/a.draft.yaml", "["),
        ("old/a.yaml", "["),
        ("nested/fleet.yaml", ""),
        ("nested/a.yaml", "["),
        ("overlays/big/web_patch.yaml", "spec: {template: {spec: {containers: [{name: sidecar, image: s}]}}}"),
        ("overlays/big/a_patch.yaml", "- {op: replace, path: /data/key, value: patched}"),
        ("overlays/lean/b.yaml", ""),
        ("overlays/added/c.yaml", &documents(&[config_map("c", "1")])),
    ];
    let write = |mode: &str| {
        workspace.write(
            "app",
            &[&files[..], &[("fleet.yaml", &format!("namespace: shop\n{mode}{customizations}"))]].concat(),
        )
    };
    write("");
    let prod = rendered(&workspace, &["app", "--label", "env=prod"]).await;
    assert_eq!(Vec::from_iter(prod.keys()), ["ConfigMap a", "Deployment web"]);
    assert_eq!(
        (&prod["ConfigMap a"]["data"]["key"], &prod["Deployment web"]["metadata"]["namespace"]),
        (&json!("patched"), &json!("shop"))
    );
    assert_eq!(prod["Deployment web"]["spec"]["template"]["spec"]["containers"].as_array().unwrap().len(), 2);
    assert_eq!(
        rendered(&workspace, &["app", "--label", "env=dev"]).await["ConfigMap c"]["metadata"]["namespace"],
        "other"
    );
    assert!(rendered(&workspace, &["app", "--label", "env=lab"]).await.is_empty());
    write("targetCustomizationMode: AllMatches");
    assert!(rendered(&workspace, &["app", "--label", "env=prod"]).await.contains_key("ConfigMap c"));
}

#[tokio::test]
async fn values_merge_in_fleets_order_and_its_templates_are_evaluated() {
    let workspace = Workspace::new(shared_hub().await, "fleet-values").await;
    let config = r#"
helm:
  values:
    order: {a: values, b: values, c: values, d: values}
    name: ${ .ClusterName | upper }-{{ kept }}
    replicas: ${ add 1 (get .ClusterLabels "size") }
    guarded: ${ if hasKey .ClusterLabels "none" }${ .ClusterLabels.none }${ else }fallback${ end }
    zone: global.fleet.clusterLabels.a.dev/zone
  valuesFiles: [more.yaml]
  templateValues:
    order: "d: ${ .ClusterLabels.size }"
targetCustomizations:
- {clusterName: edge, helm: {values: {order: {c: customization, d: customization}}}}
"#;
    let data = template("{{ .Release.Name }}", &["values: {{ toJson .Values | quote }}"]);
    let files = [
        CHART,
        ("fleet.yaml", config),
        ("more.yaml", "order: {b: file, c: file}\n${ .ClusterName }: from-a-file"),
        ("templates/a.yaml", &data),
    ];
    workspace.write("app", &files);
    let render = ["app", "--cluster-name", "edge", "--label", "size=2,a.dev/zone=eu"];
    let values = yaml(rendered(&workspace, &render).await["ConfigMap app"]["data"]["values"].as_str().unwrap());
    let order = json!({"a": "values", "b": "file", "c": "customization", "d": 2});
    assert_eq!(
        values,
        json!({"order": order, "name": "EDGE-{{ kept }}", "replicas": 3, "guarded": "fallback", "zone": "eu", "edge": "from-a-file"})
    );
    assert_has(
        workspace.try_hubctl(&["render", "app", "--label", "a.dev/zone=eu"]).await.unwrap_err(),
        "this cluster has no .ClusterLabels.size",
    );
}

#[tokio::test]
async fn the_release_is_named_by_the_flag_then_the_file_then_the_directory() {
    let workspace = Workspace::new(shared_hub().await, "fleet-names").await;
    let data = template("{{ .Release.Name }}", &["a: b"]);
    let cases: [(_, &[_], _); 3] =
        [("name: file", &["app", "--name", "flag"], "flag"), ("name: file", &["app"], "file"), ("{}", &["app"], "app")];
    for (config, arguments, name) in cases {
        workspace.write("app", &[CHART, ("fleet.yaml", config), ("templates/a.yaml", &data)]);
        assert_eq!(rendered(&workspace, arguments).await[&format!("ConfigMap {name}")]["metadata"]["name"], name);
    }
}

#[tokio::test]
async fn a_key_that_cannot_be_honoured_is_named() {
    let workspace = Workspace::new(shared_hub().await, "fleet-errors").await;
    let role = documents(&[object("rbac.authorization.k8s.io/v1", "ClusterRole", "a")]);
    let errors = [
        ("helm:\n  valeus: {}", "fleet.yaml:2: helm.valeus: unknown field"),
        ("dependsOn: [{name: a, acceptedStates: [Fine]}]", "fleet.yaml: dependsOn: \"Fine\" is not"),
        (
            "targetCustomizations: [{serviceAccount: a}]",
            "targetCustomizations[0].serviceAccount: Fairlead cannot honour",
        ),
        (
            "targetCustomizations: [{clusterSelector: {}, yaml: {overlays: [none]}}]",
            "there is no overlay overlays/none",
        ),
        ("namespace: shop", "a.yaml:2: ClusterRole has no namespace"),
    ];
    for (config, error) in errors {
        workspace.write("app", &[("fleet.yaml", config), ("a.yaml", &role)]);
        assert_has(workspace.try_hubctl(&["render", "app"]).await.unwrap_err(), error);
    }
}

#[tokio::test]
async fn drift_and_removal_are_as_fleet_has_them() {
    let scene = Scene::new("fleet-policy").await;
    install_widgets(scene.member, "fleet.test").await;
    let at = |object: &str| scene.at(object).replace("fleet-policy", "fleet-own");
    let apply = async |config: Value| {
        let base = json!({"name": "app", "labels": {"team": "a"}, "defaultNamespace": "fleet-own", "namespaceLabels": {"tier": "gold"}, "overrideTargets": [{"clusterName": EDGE}]});
        let config =
            Value::from_iter(base.as_object().unwrap().clone().into_iter().chain(config.as_object().unwrap().clone()));
        let objects = documents(&[
            with(config_map("a", "1"), "/data/free", "1"),
            config_map("whole", "1"),
            widget("fleet.test/v1", "w"),
        ]);
        scene.write("any", &[("fleet.yaml", &config.to_string()), ("all.yaml", &objects)]);
        scene.hubctl(&["apply", "any", "--wait"]).await;
    };
    apply(json!({})).await;
    assert_eq!(scene.live("/api/v1/namespaces/fleet-own").await["metadata"]["labels"]["tier"], "gold");
    assert_eq!(scene.get("bundles", "app").await.unwrap()["metadata"]["labels"]["team"], "a");
    scene.edit(&at("configmaps/a"), json!({"data": {"key": "edited", "free": "edited"}})).await;
    scene.delete(&at("configmaps/whole")).await;
    scene.app_reaches("Drifted").await;
    scene
        .edit(&at("fleet.test/v1/widgets/w"), json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}))
        .await;

    let patches = json!([
        {"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "operations": [{"op": "remove", "path": "/data/free"}]},
        {"kind": "ConfigMap", "name": "whole", "operations": [{"op": "ignore"}]},
    ]);
    apply(json!({"correctDrift": {"enabled": true}, "diff": {"comparePatches": patches}, "ignore": {"conditions": [{"type": "Ready"}]}, "deleteNamespace": true})).await;
    assert_eq!(
        (scene.live(&at("configmaps/a")).await["data"].clone(), scene.find(&at("configmaps/whole")).await),
        (json!({"key": "1", "free": "edited"}), None)
    );
    scene.remove("app").await;
    assert_eq!(scene.find("/api/v1/namespaces/fleet-own").await, None);
}

#[tokio::test]
async fn top_level_values_count_where_only_a_customization_names_the_chart_and_files_stay_out_of_the_bundle() {
    let workspace = Workspace::new(shared_hub().await, "fleet-layers").await;
    let config = "helm: {values: {top: 1}, valuesFiles: [secrets.yaml]}\ntargetCustomizations: [{clusterSelector: {}, helm: {chart: c, values: {own: 2}}}]";
    let data = template("a", &["values: {{ toJson .Values | quote }}"]);
    workspace.write(
        "app",
        &[
            ("fleet.yaml", config),
            ("secrets.yaml", "password: hunter2"),
            ("c/Chart.yaml", CHART.1),
            ("c/templates/a.yaml", &data),
        ],
    );
    assert_eq!(
        rendered(&workspace, &["app"]).await["ConfigMap a"]["data"]["values"],
        r#"{"own":2,"password":"hunter2","top":1}"#
    );
    workspace.hubctl(&["apply", "app", "--to", "env"]).await;
    assert!(!workspace.get("bundles", "app").await.unwrap().to_string().contains("hunter2"));
}
