//! Kustomize, and what differs from cluster to cluster.

use fairlead_e2e::{Caller, Hub, Workspace, eventually, shared_hub, shared_member};
use fairlead_shared::json::items;
use serde_json::{Value, json};

use crate::scene::*;

#[tokio::test]
async fn templates_and_overrides_follow_the_cluster_and_a_failed_render_changes_nothing() {
    let scene = Scene::new("templates").await;
    let cluster = async |patch| scene.hub.plane.merge_patch(&scene.path("clusters", EDGE), "admin", patch).await;
    cluster(json!({"spec": {"values": {"motd": "a: [b\n---", "size": 2}}})).await;
    let small = json!({"matchLabels": {"size": "small"}});
    let patch = json!({"target": {"kind": "Deployment"}, "patch": "- op: replace\n  path: /spec/replicas\n  value: ${{ cluster.values.size }}"});
    let spec = json!({
        "components": [
            {"name": "templated", "template": true, "resources": [config_map("a", "${{ cluster.name }}: ${{ cluster.values.motd }}")]},
            {"name": "plain", "resources": [config_map("b", "${{ cluster.name }}"), deployment("v1")]},
            {"name": "extra", "resources": [config_map("extra", "1")]},
        ],
        "overrides": [{"clusterSelector": small, "component": "plain", "patches": [patch]}, {"clusterSelector": small, "component": "extra", "skip": true}],
    });
    scene.ship(spec, "Ready").await;
    assert_eq!(scene.live("configmaps/a").await["data"]["key"], "edge: a: [b\n---");
    assert_eq!(scene.live("configmaps/b").await["data"]["key"], "${{ cluster.name }}");

    cluster(json!({"metadata": {"labels": {"size": "small"}}})).await;
    scene.becomes(WEB, "/spec/replicas", 2).await;
    scene.goes("configmaps/extra").await;
    cluster(json!({"spec": {"values": {"motd": null, "size": 3}}})).await;
    scene.says("spec.components[0].resources[0]: ${{ cluster.values.motd }}").await;
    scene.stays(WEB, "/spec/replicas", 2).await;

    scene
        .order(
            "app",
            json!({"resources": [config_map("a", "1")], "overrides": [{"clusterSelector": small, "skip": true}]}),
        )
        .await;
    scene.says("hubctl approve removal app").await;
    scene.hubctl(&["approve", "removal", "app"]).await;
    eventually("it is no target", || async { scene.work("app", EDGE).await.is_none() }).await;
}

#[tokio::test]
async fn clusters_with_equal_inputs_share_a_render_and_a_failure_stops_no_other() {
    let hub = Hub::start().await;
    let workspace = Workspace::new(&hub, "equal").await;
    for (index, zone) in ["zone=a", "zone=a", "zone=a", "zone=b", "zone=b", "other=x"].into_iter().enumerate() {
        Caller::join(&hub, &workspace.token(&["--label", zone]).await, &format!("c{index}")).await;
    }
    let filler = incompressible(1).remove(0);
    let component = json!({"name": "a", "resources": [config_map("a", "1"), filler], "patches": [{"target": {"name": "a"}, "patch": "[{op: add, path: /data/zone, value: '${{ cluster.labels.zone }}'}]"}]});
    workspace.put("app", json!({"targets": [{"clusterSelector": {}}], "components": [component]})).await;
    let works = eventually("five have Works", || async {
        workspace.get("works", "").await.filter(|works| items(&works["items"]).len() == 5)
    })
    .await;
    let mut contents: Vec<_> = items(&works["items"]).iter().map(|work| &work["spec"]["content"]).collect();
    contents.dedup();
    assert_eq!((contents.len(), hub.metric("renders").await), (2, 2));

    hub.process.kill();
    hub.restart().await;
    Caller::join(&hub, &workspace.token(&["--label", "zone=a"]).await, "later").await;
    assert_eq!(eventually("it has a Work", || workspace.work("app", "later")).await["spec"]["content"], *contents[0]);
    assert_eq!(hub.metric("renders").await, 0);

    // The snapshot and the first render are whole, and each further render is a small difference.
    Caller::join(&hub, &workspace.token(&["--label", "zone=c"]).await, "last").await;
    let digest =
        eventually("it has a Work", || workspace.work("app", "last")).await["spec"]["content"].as_str().unwrap()[7..47]
            .to_owned();
    let stored = hub.plane.get(&format!("/api/v1/namespaces/equal/secrets/fairlead-content-{digest}")).await.unwrap();
    assert!(stored["data"].to_string().len() < 1024);
}

#[tokio::test]
async fn a_kustomization_is_recognised_and_delivered_alone_or_after_a_chart() {
    let scene = Scene::new("kustomized").await;
    let kustomization = "resources: [base]\nnamePrefix: x-\nconfigMapGenerator:\n- {name: env, envs: [.env], options: {disableNameSuffixHash: true}}\n";
    let base = documents(&[config_map("a", "1")]);
    let files = [
        ("kustomization.yaml", kustomization),
        (".env", "A=1\n"),
        (".private", "no"),
        ("base/kustomization.yaml", "resources: [a.yaml]"),
        ("base/a.yaml", &base),
    ];
    scene.apply(json!({}), &files).await;
    scene.app_reaches("Ready").await;
    assert_eq!(
        (scene.live("configmaps/x-env").await["data"].clone(), scene.find("configmaps/x-a").await.is_some()),
        (json!({"A": "1"}), true)
    );

    scene
        .apply(
            json!({}),
            &[&files[..], &[CHART, ("templates/b.yaml", &template("b", &["key: {{ .Chart.Name }}"]))]].concat(),
        )
        .await;
    scene.becomes("configmaps/x-b", "/data/key", "shop").await;
    scene.apply(json!({}), &[&files[..], &[("base/kustomization.yaml", "resorces: [a.yaml]")]].concat()).await;
    scene.says("resorces").await;
}

#[tokio::test]
async fn nothing_reaches_outside_the_source_but_a_link_that_stays_inside_works() {
    let workspace = Workspace::new(shared_hub().await, "confined").await;
    workspace.write("outside", &[("kustomization.yaml", "resources: []"), ("a.yaml", "a: 1")]);
    let url = format!("http://{}/a.yaml", fairlead_e2e::Port::reserve());
    let transformer =
        json!({"apiVersion": "builtin", "kind": "PatchTransformer", "metadata": {"name": "a"}, "path": url})
            .to_string();
    let outside = [
        json!({"resources": ["../outside"]}),
        json!({"components": ["/etc"]}),
        json!({"Resources": ["../outside"]}),
        json!({"patches": [{"PATH": url}]}),
        json!({"resources": [url]}),
        json!({"resources": ["example.invalid/org/repo"]}),
        json!({"patches": [{"path": url}]}),
        json!({"configMapGenerator": [{"name": "a", "files": [format!("a={url}")]}]}),
        json!({"transformers": ["t.yaml"]}),
    ];
    for kustomization in outside {
        workspace.write(
            "app",
            &[
                ("kustomization.yaml", "resources: [inner]"),
                ("inner/kustomization.yaml", &kustomization.to_string().replace("../", "../../")),
                ("inner/t.yaml", &transformer),
            ],
        );
        assert_has(workspace.try_hubctl(&["render", "app"]).await.unwrap_err(), "the Bundle's directory");
    }
    let dependent = "{apiVersion: v2, name: a, version: 1.0.0, dependencies: [{name: shop, version: 1.0.0, repository: 'file://../lib'}]}";
    for dependent in [dependent, &dependent.replace("repository", "Repository")] {
        workspace.write("app", &[("Chart.yaml", dependent)]);
        assert_has(workspace.try_hubctl(&["render", "app"]).await.unwrap_err(), "leaves the Bundle's directory");
    }

    let spec = chart(json!({"chart": "parent", "valuesFiles": ["link.yaml"]})).to_string();
    let files = [
        ("fairlead.yaml", &*spec),
        ("parent/Chart.yaml", dependent),
        ("lib/Chart.yaml", CHART.1),
        ("lib/templates/a.yaml", &template("a", &["key: {{ .Values.a }}"])),
        ("values/real.yaml", "shop: {a: linked}"),
    ];
    std::os::unix::fs::symlink("values/real.yaml", workspace.write("app", &files).join("link.yaml")).unwrap();
    assert_eq!(rendered(&workspace, &["app"]).await["ConfigMap a"]["data"]["key"], "linked");
}

#[tokio::test]
async fn past_a_limit_the_refusal_names_the_size_and_the_limit() {
    let workspace = Workspace::new(shared_hub().await, "limits").await;
    let many: Vec<Value> = (0..20_001).map(|index| object("v1", "ConfigMap", &format!("m{index}"))).collect();
    let large = std::fs::File::create(workspace.write("large", &[]).join("a.yaml")).unwrap();
    large.set_len(65 << 20).unwrap();
    workspace.write("many", &[("a.json", &json!({"kind": "List", "items": many}).to_string())]);
    workspace.write("output", &[CHART, ("templates/a.yaml", &template("a", &["key: {{ repeat 68000000 \"x\" }}"]))]);
    for (directory, error) in [
        ("large", "65.0 MiB; the limit is 64 MiB"),
        ("many", "20001 objects; the limit is 20000"),
        ("output", "the limit"),
    ] {
        assert_has(workspace.try_hubctl(&["render", directory]).await.unwrap_err(), error);
    }
}

#[tokio::test]
async fn a_lookup_that_an_overlay_adds_to_a_chart_sees_the_member() {
    let scene = Scene::new("overlaid-lookup").await;
    scene.kubectl_apply(&config_map("theirs", "found")).await;
    let lookup = r#"key: {{ lookup "v1" "ConfigMap" .Release.Namespace "theirs" | dig "data" "key" "nothing" }}"#;
    let files = [
        ("shop/Chart.yaml", CHART.1),
        ("shop/templates/a.yaml", &template("a", &["key: plain"])),
        ("overlays/prod/shop/templates/a.yaml", &template("a", &[lookup])),
    ];
    scene.apply(with(chart(json!({"chart": "shop"})), "/overrides", json!([{"overlays": ["prod"]}])), &files).await;
    scene.app_reaches("Ready").await;
    assert_eq!(scene.live("configmaps/a").await["data"]["key"], "found");
}

#[tokio::test]
async fn clusters_do_not_share_a_password_that_an_overlay_generates() {
    let scene = Scene::new("overlaid-random").await;
    let other = shared_member(1).await;
    let _agent = scene.join(other, "other", "env=dev").await;
    let files = [
        ("shop/Chart.yaml", CHART.1),
        ("shop/templates/a.yaml", &template("a", &["key: plain"])),
        ("overlays/prod/shop/templates/a.yaml", &template("a", &["key: x{{ randAlpha 16 }}"])),
    ];
    scene.apply(with(chart(json!({"chart": "shop"})), "/overrides", json!([{"overlays": ["prod"]}])), &files).await;
    scene.hubctl(&["apply", "app", "--wait"]).await;
    assert_ne!(scene.live("configmaps/a").await["data"], other.get(&scene.at("configmaps/a")).await.unwrap()["data"]);
}
