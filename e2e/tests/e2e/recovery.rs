//! What follows when a history, a Bundle or a member's etcd is lost or goes back in time.

use std::time::Duration;

use fairlead_e2e::{ControlPlane, Hub, admission::Backend, eventually, shared_hub, shared_member};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{scene::*, several::*};

#[tokio::test]
async fn a_halted_revision_whose_history_is_lost_starts_at_its_first_stage_again() {
    let hub = Hub::start().await;
    let fleet = Several::on(&hub, "lost-history", &["canary", "prod1"]).await;
    let release = async |image: &str| {
        let rollout = json!({"stages": [{"name": "canary", "clusterSelector": env("canary")}]});
        fleet.order("app", json!([job("work", image)]), json!({"rollout": rollout})).await;
    };
    release("v1").await;
    fleet.state_is("RolledOut").await;
    release("crash").await;
    fleet.state_is("Halted").await;
    hub.process.kill();
    hub.plane.delete("/api/v1/namespaces/lost-history/configmaps/fairlead-history-app").await;
    hub.restart().await;
    fleet.stops_at(&[3, 1]).await;
    fleet.state_is("Halted").await;
}

#[tokio::test]
async fn a_bundle_that_is_restored_without_its_history_downgrades_nothing() {
    let hub = Hub::start().await;
    let scene = Scene::on(&hub, shared_member(0).await, "bundle-alone", &[]).await;
    scene.ship(json!([config_map("a", "1")]), "Ready").await;
    let backup = scene.get("bundles", "app").await.unwrap();
    scene.ship(json!([config_map("a", "2"), config_map("b", "1")]), "Ready").await;

    hub.process.kill();
    hub.plane.merge_patch(&scene.path("bundles", "app"), "admin", json!({"metadata": {"finalizers": null}})).await;
    hub.plane.kubectl(&["-n", &scene.name, "delete", "bundles,works", "--all"]).await;
    hub.plane.delete("/api/v1/namespaces/bundle-alone/configmaps/fairlead-history-app").await;
    hub.plane
        .create(&scene.path("bundles", ""), without(without(backup, "/metadata/resourceVersion"), "/metadata/uid"))
        .await;
    hub.restart().await;
    scene.app_reaches("Pending/HubBehind").await;
    scene.stays("configmaps/a", "/data/key", "2").await;
    scene.hubctl(&["approve", "restore", "app"]).await;
    tokio::join!(scene.becomes("configmaps/a", "/data/key", "1"), scene.goes("configmaps/b"));
}

#[tokio::test]
async fn a_bundle_whose_deletion_began_before_its_finalizer_was_added_is_removed() {
    let hub = Hub::start().await;
    let scene = Scene::on(&hub, shared_member(0).await, "quick-delete", &[]).await;
    // The API server has looked for finalizers by the time that it waits for this.
    let backend = Backend::hanging();
    let mut delay = with(backend.webhook("delay", &["bundles"]), "/webhooks/0/rules/0/operations", json!(["DELETE"]));
    delay = with(with(delay, "/webhooks/0/failurePolicy", "Ignore"), "/webhooks/0/timeoutSeconds", 4);
    hub.plane.apply(&delay.to_string()).await;
    hub.process.signal(Signal::STOP);
    scene.order("app", json!([config_map("a", "1")])).await;
    let deliver = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        hub.process.signal(Signal::CONT);
        scene.becomes("configmaps/a", "/data/key", "1").await;
    };
    let path = scene.path("bundles", "app");
    tokio::join!(hub.plane.delete(&path), deliver);
    scene.goes("configmaps/a").await;
    eventually("its Work goes", || async { scene.work("app", EDGE).await.is_none() }).await;
}

#[tokio::test]
async fn a_work_without_a_bundle_is_an_orphan_that_can_be_deleted() {
    let hub = Hub::start().await;
    let scene = Scene::on(&hub, shared_member(0).await, "stray-work", &[]).await;
    scene.ship(json!([config_map("a", "1")]), "Ready").await;
    hub.process.kill();
    hub.plane.merge_patch(&scene.path("bundles", "app"), "admin", json!({"metadata": {"finalizers": null}})).await;
    hub.plane.delete(&scene.path("bundles", "app")).await;
    hub.restart().await;
    scene.shows("clusters", EDGE, "/status/orphans/first/0", "app").await;
    assert_eq!(scene.get("clusters", EDGE).await.unwrap()["status"]["ready"], "0/0");
    scene.stays("configmaps/a", "/data/key", "1").await;
    scene.hubctl(&["cluster", "orphans", EDGE, "--delete", "app"]).await;
    scene.goes("configmaps/a").await;
    scene.shows("clusters", EDGE, "/status/orphans", Value::Null).await;
}

#[tokio::test]
async fn what_a_restore_of_the_member_brings_back_is_pruned_again_or_shown_as_an_orphan() {
    let (hub, member) = tokio::join!(shared_hub(), ControlPlane::apart());
    let scene = Scene::on(hub, &member, "member-restored", &[]).await;
    scene.ship(json!([config_map("a", "1"), config_map("pruned", "1")]), "Ready").await;
    scene.ship_as("deleted", json!([config_map("deleted", "1")]), "Ready").await;
    let snapshot = member.snapshot().await;
    scene.ship(json!([config_map("a", "2")]), "Ready").await;
    scene.ship_as("later", json!([config_map("later", "1")]), "Ready").await;
    scene.remove("deleted").await;

    member.restore(&snapshot).await;
    scene.goes("configmaps/pruned").await;
    tokio::join!(scene.becomes("configmaps/a", "/data/key", "2"), scene.becomes("configmaps/later", "/data/key", "1"));
    scene.shows("clusters", EDGE, "/status/orphans/first/0", "deleted").await;
    scene.stays("configmaps/deleted", "/data/key", "1").await;
}

#[tokio::test]
async fn a_removal_waits_while_the_crd_of_works_is_too_old_to_hold_its_policy() {
    let hub = Hub::on(std::sync::Arc::new(ControlPlane::bare().await)).await;
    let scene = Scene::on(&hub, shared_member(0).await, "old-crd", &[]).await;
    let path = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/terms/properties/policy";
    let patch = json!([{"op": "remove", "path": path}]).to_string();
    let crd = hub.plane.kubectl(&["get", "crd", "works.fairlead.dev", "-o", "json"]).await;
    let schema = yaml(&crd).pointer(path).cloned();
    hub.plane.kubectl(&["patch", "crd", "works.fairlead.dev", "--type=json", "-p", &patch]).await;
    scene.ship(json!([config_map("a", "1")]), "Ready").await;
    let uid = scene.uid("configmaps/a").await;

    let meanwhile = async {
        scene.order("app", json!({"resources": [config_map("a", "1")], "policy": {"onRemove": "Keep"}})).await;
        hub.plane.delete(&scene.path("bundles", "app")).await;
        eventually("the hub says why", || async { hub.process.log().contains("apply `hubctl crds`") }).await;
    };
    scene.without_agent(meanwhile).await;
    let patch = json!([{"op": "add", "path": path, "value": schema}]).to_string();
    hub.plane.kubectl(&["patch", "crd", "works.fairlead.dev", "--type=json", "-p", &patch]).await;
    hub.process.kill();
    hub.restart().await;
    eventually("the Work goes", || async { scene.work("app", EDGE).await.is_none() }).await;
    scene.assert_survives("configmaps/a", &uid).await;
}
