//! Moving from Rancher Fleet, as docs/fleet.md describes it.

use fairlead_e2e::{GitServer, Workspace, eventually, shared_hub, shared_member};
use fairlead_shared::json::items;
use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::{scene::*, shop::transcript};

#[tokio::test]
async fn what_fleet_has_deployed_is_imported_rehearsed_and_taken_over_with_no_object_recreated() {
    let (hub, member) = tokio::join!(shared_hub(), shared_member(1));
    let (workspace, server) = (Workspace::new(hub, "cutover").await, GitServer::start());
    let (tree, web) = (server.repository("site").await, deployment("v1").to_string());
    let (settings, config) = (config_map("settings", "1").to_string(), "defaultNamespace: cutover");
    let chart = [("web/Chart.yaml", CHART.1), ("web/templates/web.yaml", &web), ("web/fleet.yaml", config)];
    tree.push(&[&chart[..], &[("plain/settings.yaml", &settings), ("plain/fleet.yaml", config)]].concat()).await;
    workspace.hub_secret("git", server.credentials()).await;

    // Fleet's agent installs every bundle as a Helm release of the bundle's name, and marks its objects.
    for (release, object) in [("site-web", deployment("v1")), ("site-plain", config_map("settings", "1"))] {
        let marked = with(object, "/metadata/labels/objectset.rio.cattle.io~1hash", "0a1b");
        let marked = with(marked, "/metadata/annotations/objectset.rio.cattle.io~1id", format!("default-{release}"));
        let folder = workspace.write(release, &[CHART, ("templates/a.yaml", &marked.to_string())]);
        member
            .helm(&[
                "install",
                release,
                folder.to_str().unwrap(),
                "-n",
                "cutover",
                "--create-namespace",
                "--server-side=false",
                "--wait",
            ])
            .await;
    }
    let repo = json!({
        "repo": tree.url, "branch": "trunk", "clientSecretName": "git", "pollingInterval": "1m0s", "helmSecretName": "charts",
        "correctDrift": {"enabled": true}, "targets": [{"name": "all", "clusterGroup": "prod"}],
    });
    let cluster = json!({"clientID": "abc", "templateValues": {"size": 3}});
    for (kind, name, spec) in [
        ("Cluster", EDGE, cluster),
        ("ClusterGroup", "prod", json!({"selector": {"matchLabels": {"env": "prod"}}})),
        ("GitRepo", "site", repo),
    ] {
        let plural = format!("{}s", kind.to_lowercase());
        let crd = with(
            widget_crd("fleet.cattle.io", "Namespaced", &[("v1alpha1", true)]),
            "/spec/names",
            json!({"kind": kind, "plural": plural}),
        );
        hub.plane.apply(&with(crd, "/metadata/name", format!("{plural}.fleet.cattle.io")).to_string()).await;
        let path = format!("/apis/fleet.cattle.io/v1alpha1/namespaces/cutover/{plural}");
        eventually("it is served", || hub.plane.get(&path)).await;
        let labels = if kind == "Cluster" { json!({"env": "prod"}) } else { Value::Null };
        hub.plane
            .create(
                &path,
                with(with(object("fleet.cattle.io/v1alpha1", kind, name), "/metadata/labels", labels), "/spec", spec),
            )
            .await;
    }
    assert_snapshot!("import", transcript(&workspace, &["import fleet"]).await);
    hub.plane.kubectl_with(&["-n", "cutover", "apply", "-f", "-"], &workspace.hubctl(&["import", "fleet"]).await).await;
    let scene = Scene { agent: workspace.join(member, EDGE, "moved=yes").await, workspace, member };
    let identities = async || {
        let (pods, web) = (scene.live("pods/").await, scene.live(WEB).await);
        let pods: Vec<_> = items(&pods["items"]).iter().map(|pod| pod["metadata"]["uid"].clone()).collect();
        json!([web["metadata"]["uid"], pods, scene.uid("configmaps/settings").await])
    };
    let before = identities().await;

    scene.hubctl(&["sync", "site", "--wait"]).await;
    assert_eq!(
        (scene.hubctl(&["drift", "--exit-code"]).await, scene.writes_since(0)),
        ("Nothing differs now.\n".into(), vec![])
    );
    scene
        .hub
        .plane
        .merge_patch(&scene.path("gitrepos", "site"), "admin", json!({"spec": {"policy": {"mode": "Enforce"}}}))
        .await;
    scene.hubctl(&["sync", "site", "--wait"]).await;
    assert_eq!(identities().await, before);
    scene.edit("configmaps/settings", json!({"data": {"key": "edited"}})).await;
    scene.becomes("configmaps/settings", "/data/key", "1").await;
    scene.becomes(WEB, "/metadata/labels/fairlead.dev~1managed", "true").await;
}
