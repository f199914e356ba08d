//! Absence means nothing: only an order deletes.

use fairlead_e2e::{Hub, consistently, eventually, shared_member};
use fairlead_shared::json::{items, text};
use serde_json::{Value, json};

use crate::scene::*;

/// The ConfigMap `a` is still the same object, and is still repaired.
async fn assert_kept_in_place(scene: &Scene<'_>, uid: &Value) {
    scene.stays("configmaps/a", "/metadata/uid", uid.clone()).await;
    scene.edit("configmaps/a", json!({"data": {"key": "edited"}})).await;
    scene.becomes("configmaps/a", "/data/key", "1").await;
    scene.assert_survives("configmaps/a", uid).await;
}

#[tokio::test]
async fn a_deleted_work_comes_back_and_touches_nothing() {
    let scene = Scene::new("work-deleted").await;
    scene.ship(json!([config_map("a", "1")]), "Ready").await;
    let (uid, requests) = (scene.uid("configmaps/a").await, scene.settled().await);
    scene.hub.plane.kubectl(&["-n", "work-deleted", "delete", "works", "--all"]).await;
    scene.app_reaches("Ready").await;
    assert_eq!(scene.writes_since(requests), [""; 0]);
    assert_kept_in_place(&scene, &uid).await;
}

#[tokio::test]
async fn deleting_the_workspace_leaves_workloads_running() {
    let scene = Scene::new("workspace-deleted").await;
    scene.ship(json!([config_map("a", "1")]), "Ready").await;
    let uid = scene.uid("configmaps/a").await;
    scene.hub.plane.delete("/api/v1/namespaces/workspace-deleted").await;
    // The namespace controller takes its time and its own order. This is the order that looks most like a user's delete.
    scene.hub.plane.delete(&scene.path("bundles", "app")).await;
    eventually("the Bundle goes", || async { scene.get("bundles", "app").await.is_none() }).await;
    eventually("the namespace goes", || async {
        scene.hub.plane.get("/api/v1/namespaces/workspace-deleted").await.is_none()
    })
    .await;
    assert_kept_in_place(&scene, &uid).await;
}

#[tokio::test]
async fn deleting_our_crds_leaves_workloads_running_and_a_new_start_takes_them_on() {
    let hub = Hub::start().await;
    let scene = Scene::on(&hub, shared_member(1).await, "crds-deleted", &[]).await;
    scene.ship(json!([config_map("a", "1"), config_map("b", "1")]), "Ready").await;
    let (uid, cluster) = (scene.uid("configmaps/a").await, scene.get("clusters", EDGE).await.unwrap());
    // Bundles first, while their Works and Clusters are still there to be ordered about.
    for plural in ["bundles", "works", "clusters"] {
        hub.plane.kubectl(&["delete", "crd", &format!("{plural}.fairlead.dev")]).await;
    }
    assert_kept_in_place(&scene, &uid).await;
    assert_has(scene.try_hubctl(&["status"]).await.unwrap_err(), "hubctl crds");

    fairlead_e2e::install_crds(&hub.plane).await;
    hub.plane
        .create(
            &scene.path("clusters", ""),
            with(object("fairlead.dev/v1alpha1", "Cluster", EDGE), "/spec", cluster["spec"].clone()),
        )
        .await;
    scene.ship(json!([config_map("a", "1")]), "Ready").await;
    scene.assert_survives("configmaps/a", &uid).await;
    assert_eq!(scene.find("configmaps/b").await, None);
}

#[tokio::test]
async fn a_removal_waits_visibly_for_an_offline_cluster_and_never_hangs_on_it() {
    let scene = Scene::new("offline-removal").await;
    let spec = |name| json!({"targets": [{"clusterSelector": {"matchLabels": {"env": "prod"}}}], "defaultNamespace": "offline-removal", "resources": [config_map(name, "1")]});
    scene.put("app", spec("a")).await;
    scene.app_reaches("Ready").await;
    scene
        .without_agent(async {
            scene.hub.plane.kubectl(&["-n", &scene.name, "label", "cluster.fairlead.dev", EDGE, "env-"]).await;
            eventually("it says so", || async { scene.hubctl(&["status", "app"]).await.contains("edge     Removing") })
                .await;
        })
        .await;
    scene.goes("configmaps/a").await;

    // Now the member is gone for good.
    scene.ship(json!([config_map("b", "1")]), "Ready").await;
    scene.agent.process.kill();
    scene.hub.plane.kubectl(&["-n", &scene.name, "delete", "bundle", "app"]).await;
    consistently("its Work stays", A_WHILE, || scene.work("app", EDGE)).await;
    scene.hub.plane.kubectl(&["-n", &scene.name, "delete", "cluster.fairlead.dev", EDGE]).await;
    eventually("its Work goes", || async { scene.work("app", EDGE).await.is_none() }).await;
}

#[tokio::test]
async fn content_that_is_missing_or_fails_its_digest_is_refused_and_everything_survives() {
    let hub = Hub::start().await;
    let scene = Scene::on(&hub, shared_member(1).await, "bad-content", &[]).await;
    scene.ship(json!([config_map("a", "1")]), "Ready").await;
    let uid = scene.uid("configmaps/a").await;
    let secrets = "/api/v1/namespaces/bad-content/secrets";
    let work = scene.path("works", text(&scene.work("app", EDGE).await.unwrap()["metadata"]["name"]));
    let stored = hub.plane.get(&format!("{secrets}?labelSelector=fairlead.dev/content")).await.unwrap();

    // On a shard that nobody serves, the Work stays as we write it.
    let shard = |shard: Value| json!({"metadata": {"labels": {"fairlead.dev/shard": shard}}});
    hub.plane.merge_patch(&scene.path("bundles", "app"), "admin", shard("nobody".into())).await;
    let mut mislabelled = items(&stored["items"])[0].clone();
    mislabelled["metadata"] = json!({"name": format!("fairlead-content-{}", "2".repeat(40))});
    hub.plane.create(secrets, mislabelled).await;
    for (digit, year) in [("1", 2100), ("2", 2101)] {
        let spec = json!({"content": format!("sha256:{}", digit.repeat(64)), "orderedAt": format!("{year}-01-01T00:00:00.000000Z")});
        hub.plane.merge_patch(&work, "admin", json!({"spec": spec})).await;
        scene.app_reaches("Failed/ContentUnavailable").await;
        assert_kept_in_place(&scene, &uid).await;
    }
    hub.plane.merge_patch(&scene.path("bundles", "app"), "admin", shard(Value::Null)).await;
    scene.app_reaches("Ready").await;

    // Content that has been deleted is rendered and stored again.
    hub.process.kill();
    hub.plane.kubectl(&["-n", "bad-content", "delete", "secrets", "-l", "fairlead.dev/content"]).await;
    hub.restart().await;
    let rebuilt = shared_member(0).await;
    let _agent = scene.join(rebuilt, EDGE, "env=prod").await;
    eventually("it is delivered", || rebuilt.get("/api/v1/namespaces/bad-content/configmaps/a")).await;
}
