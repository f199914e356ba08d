//! An agent whose hub is away, empty or behind.

use std::sync::Arc;

use fairlead_e2e::{ControlPlane, Hub, Relay, Workspace, eventually, shared_hub, shared_member};
use fairlead_shared::json::{items, text};
use serde_json::{Value, json};

use crate::scene::*;

#[tokio::test]
async fn with_the_hub_away_a_restarted_agent_repairs_what_happened_while_it_was_down() {
    let (hub, member) = tokio::join!(shared_hub(), shared_member(0));
    let (workspace, relay) = (Workspace::new(hub, "alone").await, Relay::to(hub.listen.number()));
    let agent = workspace.join_with(member, relay.addr(), EDGE, "env=prod", &[]).await;
    let scene = Scene { workspace, agent, member };
    scene.ship(json!([config_map("edited", "1"), config_map("deleted", "1"), config_map("later", "1")]), "Ready").await;
    relay.cut();
    scene.agent.process.kill();
    scene.edit("configmaps/edited", json!({"data": {"key": "edited"}})).await;
    scene.delete("configmaps/deleted").await;

    scene.agent.process.start();
    scene.becomes("configmaps/edited", "/data/key", "1").await;
    scene.becomes("configmaps/deleted", "/data/key", "1").await;
    scene.edit("configmaps/later", json!({"data": {"key": "edited"}})).await;
    scene.becomes("configmaps/later", "/data/key", "1").await;
    assert_eq!(scene.agent.metric("connected").await, 0);
    relay.restore();
    scene.app_until("the repairs are told", |status| status["repairs"] == 3).await;
}

/// Everything in the workspace and the hub's namespace, as a backup tool or `kubectl get -o yaml` would keep it.
async fn back_up(scene: &Scene<'_>) -> Value {
    let mut objects = Vec::new();
    for (namespace, kinds) in [("fairlead-system", "secrets"), (&scene.name, "secrets,configmaps,flb,flc,flw")] {
        for kinds in kinds.split(',') {
            let list: Value =
                serde_json::from_str(&scene.hub.plane.kubectl(&["-n", namespace, "get", kinds, "-o", "json"]).await)
                    .unwrap();
            objects.extend(
                items(&list["items"])
                    .iter()
                    .map(|object| without(without(object.clone(), "/metadata/uid"), "/metadata/resourceVersion")),
            );
        }
    }
    json!({"apiVersion": "v1", "kind": "List", "items": objects})
}

#[tokio::test]
async fn a_hub_restored_from_an_old_backup_downgrades_and_prunes_nothing() {
    let hub = Hub::on(Arc::new(ControlPlane::bare().await)).await;
    let scene = Scene::on(&hub, shared_member(1).await, "restored", &[]).await;
    scene.ship(json!([config_map("a", "old")]), "Ready").await;
    scene.ship_as("same", json!([config_map("same", "1")]), "Ready").await;
    let backup = back_up(&scene).await;
    scene.ship(json!([config_map("a", "new"), config_map("b", "new")]), "Ready").await;
    scene.ship_as("later", json!([config_map("c", "1"), config_map("d", "1")]), "Ready").await;
    let (uid, requests) = (scene.uid("configmaps/c").await, scene.settled().await);

    // The second time the hub has to write the Works afresh, and the third time the histories.
    for lost in ["nothing", "Work", "ConfigMap"] {
        hub.process.kill();
        for bundle in items(&scene.get("bundles", "").await.unwrap()["items"]) {
            hub.plane
                .merge_patch(
                    &scene.path("bundles", text(&bundle["metadata"]["name"])),
                    "admin",
                    json!({"metadata": {"finalizers": null}}),
                )
                .await;
        }
        hub.plane.kubectl(&["-n", "restored", "delete", "--all", "secrets,configmaps,flb,flc,flw"]).await;
        hub.plane.kubectl(&["-n", "fairlead-system", "delete", "--all", "secrets"]).await;
        let mut backup = backup.clone();
        backup["items"].as_array_mut().unwrap().retain(|object| object["kind"] != lost);
        hub.plane.kubectl_with(&["create", "-f", "-"], &backup.to_string()).await;
        hub.restart().await;

        scene.app_reaches("Pending/HubBehind").await;
        scene.reaches("same", EDGE, "Ready").await;
        let orphans = json!({"total": 1, "first": ["later"]});
        eventually("the orphan is reported", || async {
            scene.get("clusters", EDGE).await.unwrap()["status"]["orphans"] == orphans
        })
        .await;
    }
    assert_eq!(scene.writes_since(requests), [""; 0]);
    scene.edit("configmaps/c", json!({"data": {"key": "edited"}})).await;
    scene.becomes("configmaps/c", "/data/key", "1").await;

    assert_has(
        scene.hubctl(&["approve", "restore", "app"]).await,
        "has revision 2, and would get the hub's revision 1",
    );
    scene.app_reaches("Ready").await;
    scene.becomes("configmaps/a", "/data/key", "old").await;

    // A Bundle that ships an orphan's objects takes them on.
    scene.ship(json!([config_map("a", "newer"), config_map("c", "2")]), "Ready").await;
    scene.without_agent(async {}).await;
    scene.stays("configmaps/c", "/data/key", "2").await;
    scene.assert_survives("configmaps/c", &uid).await;
    scene.ship(json!([config_map("d", "2")]), "Ready").await;
    assert_eq!((scene.find("configmaps/b").await, scene.find("configmaps/c").await), (None, None));
    eventually("the orphan is no more", || async {
        scene.get("clusters", EDGE).await.unwrap()["status"]["orphans"].is_null()
    })
    .await;
}

#[tokio::test]
async fn a_record_that_cannot_be_read_is_left_alone_and_stops_no_other_bundle() {
    let scene = Scene::new("bad-record").await;
    scene.ship(json!([config_map("a", "1")]), "Ready").await;
    scene.ship_as("other", json!([config_map("b", "1")]), "Ready").await;
    let record = format!("/api/v1/namespaces/{}/secrets/fairlead-record-app", scene.agent.namespace);
    scene.without_agent(scene.edit(&record, json!({"data": {"frame": "AAAA"}}))).await;
    assert_has(
        &scene.ship(json!([config_map("a", "2")]), "Failed/RecordUnreadable").await["message"],
        "fairlead-record-app",
    );
    // What the other drops could be shared with it.
    let status = scene.ship_as("other", json!([config_map("c", "1")]), "Ready").await;
    assert_has(&status["message"], "pruning waits: Bundle app may share objects");
    assert!(scene.find("configmaps/b").await.is_some());
    assert_eq!(scene.live(&record).await["data"]["frame"], "AAAA");

    scene.without_agent(scene.delete(&record)).await;
    scene.becomes("configmaps/a", "/data/key", "2").await;
    scene.goes("configmaps/b").await;
}
