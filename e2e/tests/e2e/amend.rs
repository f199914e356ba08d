//! Fields on objects that a Bundle does not own.

use fairlead_shared::json::items;
use serde_json::{Value, json};

use crate::scene::*;

fn amending(amendment: Value) -> Value {
    json!({"components": [{"name": "wire", "amend": [amendment]}]})
}

fn target(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "name": name})
}

#[tokio::test]
async fn an_amendment_waits_for_its_target_keeps_its_fields_and_restores_them() {
    let scene = Scene::new("amend").await;
    const SOURCES: &str = "configmaps/sources";
    let set = |data: Value| amending(json!({"target": target("v1", "ConfigMap", "sources"), "set": {"data": data}}));
    let status = scene.ship(set(json!({"key": "ours", "added": "1"})), "Progressing").await;
    assert_eq!(
        (&status["attention"]["first"][0]["apply"], scene.find(SOURCES).await),
        (&json!("PreparingToProcess"), None)
    );

    scene.kubectl_apply(&with(config_map("sources", "theirs"), "/data/other", "theirs")).await;
    scene.app_reaches("Ready").await;
    scene.edit(SOURCES, json!({"data": {"key": "edited", "added": null}})).await;
    scene.becomes(SOURCES, "/data", json!({"key": "ours", "added": "1", "other": "theirs"})).await;

    // A field that the amendment drops is restored then, and the rest on removal, by an agent that has restarted.
    scene.ship(set(json!({"added": "2", "other": "ours"})), "Ready").await;
    assert_eq!(scene.live(SOURCES).await["data"], json!({"key": "theirs", "added": "2", "other": "ours"}));
    scene.without_agent(scene.edit(SOURCES, json!({"data": {"added": "edited"}}))).await;
    scene.becomes(SOURCES, "/data/added", "2").await;
    scene.remove("app").await;
    let live = scene.live(SOURCES).await;
    assert_eq!(
        (&live["data"], &live["metadata"]["labels"]),
        (&json!({"key": "theirs", "other": "theirs"}), &Value::Null)
    );
    assert!(items(&live["metadata"]["managedFields"]).iter().all(|manager| manager["manager"] != "fairlead-amend-app"));
}

#[tokio::test]
async fn lists_merge_by_their_keys_and_only_our_items_go() {
    let scene = Scene::new("amend-lists").await;
    const CONTAINERS: &str = "/spec/template/spec/containers";
    scene
        .kubectl_apply(&with(
            deployment("v1"),
            &format!("{CONTAINERS}/0/env"),
            json!([{"name": "THEIRS", "value": "1"}]),
        ))
        .await;
    let before = scene.live(WEB).await["spec"].clone();
    let containers = json!([{"name": "main", "image": "v2", "env": [{"name": "OURS", "value": "1"}]}, {"name": "sidecar", "image": "v1"}]);
    scene.ship(amending(json!({"target": target("apps/v1", "Deployment", "web"), "set": with(json!({}), CONTAINERS, containers)})), "Ready").await;
    let live = scene.live(WEB).await.pointer(CONTAINERS).unwrap().clone();
    assert_eq!((items(&live).len(), items(&live[0]["env"]).len(), &live[0]["image"]), (2, 2, &json!("v2")));
    scene.remove("app").await;
    assert_eq!(scene.live(WEB).await["spec"], before);
}

#[tokio::test]
async fn a_copied_value_follows_its_source_and_a_secrets_stays_hidden() {
    let scene = Scene::new("amend-copy").await;
    scene.kubectl_apply(&config_map("sources", "theirs")).await;
    let copy = |to: &str, from: Value, path: &str| json!({"to": to, "from": with(from, "/path", path)});
    let copies = [
        copy("/data/address", target("v1", "Service", "shop"), "/spec/clusterIP"),
        copy("/data/token", target("v1", "Secret", "s"), "/data/key"),
    ];
    let service = with(object("v1", "Service", "shop"), "/spec/ports", json!([{"port": 80}]));
    let wire = json!({"name": "wire", "amend": [{"target": target("v1", "ConfigMap", "sources"), "copy": copies}]});
    let status =
        scene.ship(json!({"components": [{"name": "app", "resources": [service]}, wire]}), "Progressing").await;
    assert_eq!(status["message"], "ConfigMap amend-copy/sources: waiting for /data/key of Secret amend-copy/s");

    scene.kubectl_apply(&secret("s", "first")).await;
    scene
        .becomes("configmaps/sources", "/data/address", scene.live("services/shop").await["spec"]["clusterIP"].clone())
        .await;
    scene.kubectl_apply(&secret("s", "second")).await;
    scene.becomes("configmaps/sources", "/data/token", "c2Vjb25k").await;
    scene.edit("configmaps/sources", json!({"data": {"token": "edited"}})).await;
    assert_eq!(scene.app_until("repaired", |status| status["repairs"] == 1).await["lastRepair"]["wanted"], "(hidden)");
}

#[tokio::test]
async fn a_target_that_is_made_anew_is_amended_again_and_gets_its_own_values_back() {
    let scene = Scene::new("amend-anew").await;
    scene.kubectl_apply(&config_map("sources", "first")).await;
    scene
        .ship(
            amending(json!({"target": target("v1", "ConfigMap", "sources"), "set": {"data": {"key": "ours"}}})),
            "Ready",
        )
        .await;
    scene.delete("configmaps/sources").await;
    scene.app_reaches("Progressing").await;
    scene.kubectl_apply(&config_map("sources", "second")).await;
    scene.becomes("configmaps/sources", "/data/key", "ours").await;
    scene.remove("app").await;
    assert_eq!(scene.live("configmaps/sources").await["data"]["key"], "second");
}

#[tokio::test]
async fn two_bundles_that_amend_the_same_fields_leave_them_as_they_were() {
    let scene = Scene::new("amend-twice").await;
    scene.kubectl_apply(&config_map("sources", "theirs")).await;
    let spec = amending(
        json!({"target": target("v1", "ConfigMap", "sources"), "set": {"data": {"key": "ours", "added": "1"}}}),
    );
    for bundle in ["one", "two"] {
        scene.ship_as(bundle, spec.clone(), "Ready").await;
    }
    scene.remove("one").await;
    scene.until("two", EDGE, "it has put its value back", |status| status["repairs"] == 1).await;
    scene.remove("two").await;
    assert_eq!(scene.live("configmaps/sources").await["data"], json!({"key": "theirs"}));
}
