//! One object in several Bundles.

use serde_json::json;

use crate::scene::*;

#[tokio::test]
async fn a_shared_object_goes_with_its_last_bundle_and_a_namespace_stays() {
    let scene = Scene::new("shared").await;
    let namespace = "/api/v1/namespaces/shared-extra";
    let both = json!([object("v1", "Namespace", "shared-extra"), config_map("a", "1")]);
    for bundle in ["one", "two"] {
        scene.ship_as(bundle, both.clone(), "Ready").await;
    }
    let uids = (scene.uid("configmaps/a").await, scene.uid(namespace).await);
    scene.remove("one").await;
    scene.edit("configmaps/a", json!({"data": {"key": "edited"}})).await;
    scene.becomes("configmaps/a", "/data/key", "1").await;
    scene.assert_survives("configmaps/a", &uids.0).await;
    scene.remove("two").await;
    assert_eq!(scene.find("configmaps/a").await, None);
    scene.assert_survives(namespace, &uids.1).await;
}

#[tokio::test]
async fn the_most_cautious_on_remove_holds_whichever_bundle_goes_last() {
    let scene = Scene::new("cautious").await;
    let under = |on_remove: &str| json!({"policy": {"onRemove": on_remove}, "resources": [config_map("a", "1")]});
    scene.ship_as("bold", under("DeleteAll"), "Ready").await;
    scene.ship_as("wary", under("Keep"), "Ready").await;
    scene.remove("wary").await;
    scene.without_agent(async {}).await;
    scene.remove("bold").await;
    assert!(scene.find("configmaps/a").await.is_some());
}

#[tokio::test]
async fn bundles_removed_at_once_leak_nothing() {
    let scene = Scene::new("at-once").await;
    let maps: Vec<_> = (0..20).map(|index| config_map(&format!("map-{index}"), "1")).collect();
    let bundles = ["one", "two", "three"];
    futures::future::join_all(bundles.map(|bundle| scene.ship_as(bundle, json!(maps), "Ready"))).await;
    futures::future::join_all(bundles.map(|bundle| scene.remove(bundle))).await;
    assert_eq!(scene.live("configmaps/?labelSelector=fairlead.dev%2Fmanaged").await["items"], json!([]));
}

#[tokio::test]
async fn a_user_that_differs_is_pending_and_an_upgrade_cannot_deadlock() {
    let scene = Scene::new("upgrade-shared").await;
    let in_order = |names: &[&str], value| json!({"components": names.iter().map(|name| json!({"name": name, "resources": [config_map(name, value)]})).collect::<Vec<_>>()});
    // Each holds the object that the other needs first.
    scene.ship_as("one", in_order(&["x"], "1"), "Ready").await;
    scene.ship_as("two", in_order(&["x", "y"], "1"), "Ready").await;
    scene.ship_as("one", in_order(&["y", "x"], "1"), "Ready").await;

    let status = scene.ship_as("one", in_order(&["y", "x"], "2"), "Pending/SharedDiffers").await;
    assert_eq!(status["message"], "ConfigMap upgrade-shared/y: Bundle two holds it, and ships another version");
    scene.stays("configmaps/y", "/data/key", "1").await;
    scene.ship_as("two", in_order(&["x", "y"], "2"), "Ready").await;
    scene.reaches("one", EDGE, "Ready").await;
    for object in ["configmaps/x", "configmaps/y"] {
        assert_eq!(scene.live(object).await["data"]["key"], "2");
    }

    // The holder may change it, and when the holder goes the other's version holds.
    scene.ship_as("one", in_order(&["x"], "3"), "Ready").await;
    scene.reaches("two", EDGE, "Pending/SharedDiffers").await;
    scene.remove("one").await;
    scene.becomes("configmaps/x", "/data/key", "2").await;
}

#[tokio::test]
async fn deleting_the_holders_work_does_not_settle_a_disagreement() {
    let scene = Scene::new("blip").await;
    scene.ship_as("one", json!([config_map("a", "1")]), "Ready").await;
    scene.ship_as("two", json!([config_map("a", "2")]), "Pending/SharedDiffers").await;
    scene.hub.plane.kubectl(&["-n", "blip", "delete", "works", "-l", "fairlead.dev/bundle=one"]).await;
    scene.stays("configmaps/a", "/data/key", "1").await;
    scene.reaches("one", EDGE, "Ready").await;
}

#[tokio::test]
async fn what_another_bundle_left_behind_is_not_overwritten() {
    let scene = Scene::new("left-behind").await;
    scene
        .ship_as("one", json!({"policy": {"onRemove": "Keep"}, "resources": [secret("s", "precious")]}), "Ready")
        .await;
    scene.remove("one").await;
    scene.ship_as("two", json!([secret("s", "another")]), "Failed/NotTakenOver").await;
    scene.ship_as("one", json!([secret("s", "rotated")]), "Ready").await;
}
