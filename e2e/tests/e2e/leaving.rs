//! Tokens that are taken back, clusters that leave, and what agents keep that the hub does not know.

use fairlead_e2e::{Agent, Caller, Workspace, eventually, shared_hub, shared_member};
use fairlead_shared::json::{items, text};
use serde_json::json;

use crate::scene::*;

/// Joins the same agent again, with a new token.
async fn rejoin<'a>(scene: &Scene<'a>) -> Agent<'a> {
    let token = scene.token(&["--label", "env=prod"]).await;
    let agent = Agent::spawn_in(&scene.agent.namespace, scene.member, &scene.hub.listen, EDGE, &token, &[]);
    // As in a rolling update, it has to be ready while the old one still holds the Lease.
    agent.process.wait_until_ready(|| async { agent.admin("/readyz").await.is_some() }).await;
    scene.agent.process.terminate();
    agent.process.wait_until_ready(|| async { agent.metric("connected").await == 1 }).await;
    agent
}

#[tokio::test]
async fn a_token_is_listed_without_its_text_and_is_useless_once_revoked() {
    let workspace = Workspace::new(shared_hub().await, "revoked").await;
    let (first, second) =
        (workspace.token(&["--label", "env=prod", "--uses", "3"]).await, workspace.token(&["--ttl", "1ms"]).await);
    let listed = yaml(&workspace.hubctl(&["token", "list", "-o", "json"]).await);
    assert_eq!(Vec::from_iter(items(&listed).iter().map(|it| text(&it["state"]))), ["Expired", "Valid"]);
    let table = workspace.hubctl(&["token", "list"]).await;
    assert!(table.contains("env=prod") && !table.contains(first.split('.').nth(2).unwrap()));

    workspace.hubctl(&["token", "revoke", text(&listed[1]["id"])]).await;
    workspace.hubctl(&["token", "revoke", &second]).await;
    assert_has(workspace.try_hubctl(&["token", "revoke", &second]).await.unwrap_err(), "there is no token");
    let agent = Agent::spawn(shared_member(0).await, &workspace.hub.listen, EDGE, &first, &[]);
    eventually("it is refused", || async { agent.process.log().contains("does not know this token") }).await;
}

#[tokio::test]
async fn a_cluster_that_leaves_keeps_its_workloads_until_it_joins_again_and_is_purged() {
    let scene = Scene::new("leaver").await;
    scene.ship(json!([config_map("a", "1"), config_map("b", "1")]), "Ready").await;
    for name in ["deleted", "forgotten", "purged"] {
        scene.ship_as(name, json!([config_map(name, "1")]), "Ready").await;
    }
    let uid = scene.uid("configmaps/a").await;
    assert_has(scene.hubctl(&["cluster", "leave", EDGE]).await, "Its workloads stay");
    eventually("its Works go", || async { items(&scene.get("works", "").await.unwrap()["items"]).is_empty() }).await;
    for name in ["deleted", "forgotten", "purged"] {
        scene.remove(name).await;
    }
    scene.order("app", json!([config_map("a", "2")])).await;

    let _agent = rejoin(&scene).await;
    scene.goes("configmaps/b").await;
    scene.assert_survives("configmaps/a", &uid).await;
    scene.shows("clusters", EDGE, "/status/orphans/total", 3).await;
    assert_eq!(
        scene.hubctl(&["cluster", "orphans"]).await,
        "CLUSTER  BUNDLE\nedge     deleted\nedge     forgotten\nedge     purged\n"
    );
    assert_has(
        scene.try_hubctl(&["cluster", "orphans", EDGE, "--delete", "app"]).await.unwrap_err(),
        "not among the orphans",
    );
    scene.hubctl(&["cluster", "orphans", EDGE, "--delete", "deleted"]).await;
    scene.hubctl(&["cluster", "orphans", EDGE, "--forget", "forgotten"]).await;
    assert_eq!(scene.find("configmaps/deleted").await, None);
    scene.edit("configmaps/forgotten", json!({"data": {"key": "mine"}})).await;
    scene.stays("configmaps/forgotten", "/data/key", "mine").await;

    scene.hubctl(&["cluster", "leave", EDGE, "--purge"]).await;
    let left = scene.live("configmaps/?fieldSelector=metadata.name!%3Dkube-root-ca.crt").await;
    assert_eq!(Vec::from_iter(items(&left["items"]).iter().map(|it| text(&it["metadata"]["name"]))), ["forgotten"]);
    assert_eq!(scene.get("clusters", EDGE).await, None);
}

#[tokio::test]
async fn a_standby_that_could_not_do_the_work_never_calls_itself_ready() {
    let (scene, nowhere) = (Scene::new("unfit").await, fairlead_e2e::Port::reserve());
    let standby = |hub, name| Agent::spawn_in(&scene.agent.namespace, scene.member, hub, name, "", &[]);
    let (lost, misnamed) = (standby(&nowhere, EDGE), standby(&scene.hub.listen, "other"));
    eventually("it says why", || async { lost.process.log().contains("not ready to take over") }).await;
    assert_eq!(lost.admin("/readyz").await, None);
    assert_eq!(eventually("it gives up", || async { misnamed.process.exited() }).await.code(), Some(1));
}

#[tokio::test]
async fn a_name_cannot_join_again_while_its_earlier_works_are_there() {
    let workspace = Workspace::new(shared_hub().await, "rejoin").await;
    let (plane, token) = (&workspace.hub.plane, workspace.token(&["--uses", "2"]).await);
    Caller::join(workspace.hub, &token, EDGE).await;
    workspace.put("app", json!({"targets": [{"clusterName": EDGE}], "resources": [config_map("a", "1")]})).await;
    let work = eventually("it has a Work", || workspace.work("app", EDGE)).await;
    let work = workspace.path("works", text(&work["metadata"]["name"]));
    plane.merge_patch(&work, "admin", json!({"metadata": {"finalizers": ["example.com/wait"]}})).await;
    workspace.hubctl(&["cluster", "leave", EDGE]).await;
    assert_has(Caller::try_join(workspace.hub, &token, EDGE).await.err().unwrap().message(), "still leaving");
    plane.merge_patch(&work, "admin", json!({"metadata": {"finalizers": null}})).await;
    let caller = eventually("it joins", || async { Caller::try_join(workspace.hub, &token, EDGE).await.ok() }).await;

    // A token for its name is used, also by the key that has the name.
    caller.join_again(&workspace.token(&["--cluster", EDGE, "--label", "env=lab"]).await).await;
    assert_eq!(workspace.get("clusters", EDGE).await.unwrap()["metadata"]["labels"]["env"], "lab");
}

#[tokio::test]
async fn a_purge_takes_a_bundle_whose_group_is_missing_and_a_work_that_has_lost_its_bundle() {
    let scene = Scene::new("purge-strays").await;
    scene.store("ClusterGroup", "all", json!({"selector": {}})).await;
    let spec = json!({"targets": [{"clusterGroup": "all"}], "defaultNamespace": "purge-strays", "resources": [config_map("a", "1")]});
    scene.put("grouped", spec).await;
    scene.reaches("grouped", EDGE, "Ready").await;
    scene.hub.plane.delete(&scene.path("clustergroups", "all")).await;
    scene.ship(json!([config_map("b", "1")]), "Ready").await;
    // No hub has this shard, and so none puts the finalizer back.
    let bare = json!({"metadata": {"finalizers": null, "labels": {"fairlead.dev/shard": "nobodys"}}});
    scene.hub.plane.merge_patch(&scene.path("bundles", "app"), "admin", bare).await;
    scene.hub.plane.delete(&scene.path("bundles", "app")).await;
    scene.stays("configmaps/b", "/data/key", "1").await;

    scene.hubctl(&["cluster", "leave", EDGE, "--purge"]).await;
    assert_eq!((scene.find("configmaps/a").await, scene.find("configmaps/b").await), (None, None));
}
