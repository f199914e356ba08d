//! The order of components, and of kinds within one.

use fairlead_e2e::RELEASE_ANNOTATION;
use fairlead_shared::json::{items, text};
use serde_json::{Value, json};

use crate::scene::*;

fn states(status: &Value) -> Vec<&str> {
    items(&status["components"]).iter().map(|component| text(&component["state"])).collect()
}

async fn release_pods(scene: &Scene<'_>) {
    scene.kubectl(&["annotate", "pods", "--all", "--overwrite", &format!("{RELEASE_ANNOTATION}=yes")]).await;
}

#[tokio::test]
async fn each_component_starts_when_the_one_before_is_ready_on_install_and_on_upgrade() {
    let scene = Scene::new("ordered").await;
    let revision = |version: &str| {
        json!({"components": [
            {"name": "db", "resources": [deployment(&format!("slow-{version}"))]},
            {"name": "migrate", "resources": [job("migrate", &format!("slow-{version}"))]},
            {"name": "app", "resources": [config_map("app", version)]},
        ]})
    };
    let waits_for = async |wanted: [&str; 3]| scene.app_until("the next", |status| states(status) == wanted).await;
    for (version, before) in [("1", Value::Null), ("2", json!("1"))] {
        scene.order("app", revision(version)).await;
        assert_eq!(waits_for(["Progressing", "Pending", "Pending"]).await["state"], "Progressing");
        release_pods(&scene).await;
        waits_for(["Ready", "Progressing", "Pending"]).await;
        assert_eq!(scene.find("configmaps/app").await.unwrap_or_default()["data"]["key"], before);
        if !before.is_null() {
            // While it waits its turn, what it had is still enforced, by an agent that has restarted too.
            scene.without_agent(scene.delete("configmaps/app")).await;
            scene.becomes("configmaps/app", "/data/key", before).await;
        }
        release_pods(&scene).await;
        scene.app_reaches("Ready").await;
        assert_eq!(scene.live("configmaps/app").await["data"]["key"], version);
    }
}

#[tokio::test]
async fn a_failed_job_stops_what_follows_and_a_timeout_fails_until_it_recovers() {
    let scene = Scene::new("timeouts").await;
    let after = json!({"name": "app", "resources": [config_map("app", "1")]});
    let status = scene
        .ship(json!({"components": [{"name": "migrate", "resources": [job("migrate", "crash")]}, after]}), "Failed")
        .await;
    assert_eq!((states(&status), scene.find("configmaps/app").await), (vec!["Failed", "Pending"], None));

    let slow = json!({"components": [{"name": "db", "timeout": "2s", "resources": [deployment("slow")]}, after]});
    assert_has(
        &scene.ship(slow, "Failed/TimedOut").await["message"],
        "component db is not ready after 2s: Deployment timeouts/web: 0 of 1",
    );
    let failures = async || scene.events().await.iter().filter(|event| event.starts_with("Failed")).count();
    fairlead_e2e::eventually("each failure has an Event", || async { failures().await == 2 }).await;
    scene.without_agent(async {}).await;
    assert_eq!(scene.app_until("any answer", |status| status["state"] != "Offline").await["state"], "Failed");
    release_pods(&scene).await;
    scene.app_reaches("Ready").await;
}

#[tokio::test]
async fn removal_goes_in_reverse_and_waits_for_each_component_to_be_gone() {
    let scene = Scene::new("reverse").await;
    let component = |name: &str| json!({"name": name, "resources": [config_map(name, "1")]});
    scene.ship(json!({"components": [component("first"), component("second"), component("third")]}), "Ready").await;
    scene.edit("configmaps/second", json!({"metadata": {"finalizers": ["example.com/wait"]}})).await;
    scene.hubctl(&["delete", "app"]).await;
    scene.goes("configmaps/third").await;
    scene.stays("configmaps/first", "/metadata/deletionTimestamp", Value::Null).await;
    scene.edit("configmaps/second", json!({"metadata": {"finalizers": null}})).await;
    scene.goes("configmaps/first").await;
}

#[tokio::test]
async fn a_components_policy_and_namespace_replace_the_bundles() {
    let scene = Scene::new("nested-policy").await;
    let components = json!([
        {"name": "watched", "resources": [config_map("watched", "1")]},
        {"name": "enforced", "namespace": "nested-policy-2", "policy": {"mode": "Enforce"}, "resources": [config_map("enforced", "1")]},
    ]);
    scene.ship(json!({"policy": {"mode": "ReportDrift"}, "components": components}), "Ready").await;
    let enforced = "/api/v1/namespaces/nested-policy-2/configmaps/enforced";
    for object in ["configmaps/watched", enforced] {
        scene.edit(object, json!({"data": {"key": "edited"}})).await;
    }
    scene.becomes(enforced, "/data/key", "1").await;
    assert_eq!(states(&scene.app_reaches("Drifted").await), ["Drifted", "Ready"]);

    // A namespace that we made only because it was missing may be shipped later.
    let namespace = with(object("v1", "Namespace", "nested-policy-2"), "/metadata/labels/team", "a");
    scene.ship_as("other", json!([namespace]), "Ready").await;
}

#[tokio::test]
async fn an_instance_before_its_namespace_and_its_crd_is_ready_with_no_failure_on_the_way() {
    let scene = Scene::new("waves").await;
    let instance = with(widget("waves.test/v1", "w"), "/metadata/namespace", "waves-2");
    scene
        .ship(
            json!([
                instance,
                object("v1", "Namespace", "waves-2"),
                widget_crd("waves.test", "Namespaced", &[("v1", true)])
            ]),
            "Ready",
        )
        .await;
    let writes: Vec<_> = scene.agent.requests().into_iter().filter(|request| request.verb == "patch").collect();
    assert!(writes.len() == 3 && writes.iter().all(|write| write.code == 201), "{writes:#?}");
}

#[tokio::test]
async fn a_replaced_secret_value_stays_hidden_while_a_waiting_component_still_has_it() {
    let scene = Scene::new("rotation").await;
    let revision = |password: &str, image: &str| {
        json!({"components": [
            {"name": "db", "resources": [secret("db", password), deployment(image)]},
            {"name": "app", "resources": [config_map("app", password)]},
        ]})
    };
    scene.ship(revision("hunter2", "v1"), "Ready").await;
    scene.ship(revision("letmein", "slow"), "Progressing").await;
    scene.without_agent(scene.edit("configmaps/app", json!({"data": {"key": "edited"}}))).await;
    let status = scene.app_until("it is repaired", |status| status["repairs"] == 1).await;
    assert_eq!(status["lastRepair"]["wanted"], "(hidden)");
}
