//! Groups, dependencies, and the brake on withdrawals.

use fairlead_e2e::{Hub, eventually};
use serde_json::{Value, json};

use crate::{scene::*, several::*};

fn one_map() -> Value {
    json!([config_map("a", "1")])
}

#[tokio::test]
async fn groups_are_targets_by_name_and_by_label_and_a_missing_one_withdraws_nothing() {
    let fleet = Several::new("groups", &["east", "north", "west"]).await;
    for group in ["east", "west"] {
        fleet.store("ClusterGroup", group, json!({"selector": env(group)})).await;
    }
    let label = async |tier: &str| {
        fleet
            .hub
            .plane
            .merge_patch(&fleet.path("clustergroups", "west"), "admin", json!({"metadata": {"labels": {"tier": tier}}}))
            .await
    };
    label("gold").await;
    let targets = json!([{"clusterGroup": "east"}, {"clusterGroupSelector": {"matchLabels": {"tier": "gold"}}}]);
    fleet.order("app", one_map(), json!({"targets": targets})).await;
    fleet.state_is("RolledOut").await;
    assert_eq!(fleet.revisions().await, [1, 0, 1]);
    fleet.why("app", "north", "NotTargeted").await;
    fleet.shows("clustergroups", "east", "/status/ready", "1/1").await;
    fleet.stop("east").await;
    fleet.shows("clustergroups", "east", "/status/notReady/first/0/state", "Offline").await;

    for group in ["east", "west"] {
        fleet.hub.plane.delete(&fleet.path("clustergroups", group)).await;
        fleet.why("app", group, "GroupMissing").await;
    }
    fleet.stops_at(&[1, 0, 1]).await;
    fleet.store("ClusterGroup", "west", json!({"selector": env("west")})).await;
    fleet.stops_at(&[1, 0, 0]).await;
}

#[tokio::test]
async fn a_bundle_waits_for_its_dependency_on_each_cluster_and_is_removed_before_it() {
    let fleet = Several::new("depends", &["one", "two"]).await;
    fleet.order("app", one_map(), json!({"dependsOn": [{"name": "base"}]})).await;
    assert_has(&fleet.why("app", "one", "DependencyMissing").await["message"], "Bundle base, which does not exist");
    fleet.order("base", json!([deployment("slow")]), json!({"dependsOn": [{"name": "app"}]})).await;
    assert_has(&fleet.why("app", "one", "DependencyCycle").await["message"], "app → base → app");
    fleet.shows("bundles", "base", "/status/notReady/first/0/reason", "DependencyCycle").await;

    fleet.order("base", json!([deployment("slow")]), json!({})).await;
    assert_has(fleet.follow_advice("app", "one", "DependencyNotReady").await, "base on one");
    fleet.let_through("two").await;
    fleet.stops_at(&[0, 1]).await;
    fleet.let_through("one").await;
    fleet.state_is("RolledOut").await;

    // It gates new revisions only.
    fleet.order("base", json!([deployment("missing")]), json!({})).await;
    fleet.reaches("base", "one", "Progressing").await;
    fleet.reaches("app", "one", "Ready").await;

    let (map, web) = (fleet.at("one", "/api/v1", "configmaps/a"), fleet.at("one", "/apis/apps/v1", "deployments/web"));
    fleet.member.merge_patch(&map, "test", json!({"metadata": {"finalizers": ["example.com/slow"]}})).await;
    fleet.hubctl(&["delete", "base"]).await;
    assert_has(&fleet.reaches("base", "one", "Removing/Held").await["message"], "Bundle app depends on it");
    fleet.hubctl(&["delete", "app"]).await;
    eventually("both have left the other cluster", || async { fleet.work("base", "two").await.is_none() }).await;
    assert!(fleet.member.get(&web).await.unwrap()["metadata"]["deletionTimestamp"].is_null());
    fleet.member.merge_patch(&map, "test", json!({"metadata": {"finalizers": null}})).await;
    eventually("the dependency has gone", || async { fleet.member.get(&web).await.is_none() }).await;
}

#[tokio::test]
async fn a_dependency_by_selector_is_waited_for_and_its_held_removal_can_be_approved() {
    let fleet = Several::new("selected", &["one"]).await;
    fleet.order("app", one_map(), json!({"dependsOn": [{"selector": {"matchLabels": {"role": "base"}}}]})).await;
    fleet.order("base", json!([config_map("b", "1")]), json!({})).await;
    fleet.why("app", "one", "DependencyMissing").await;
    fleet
        .hub
        .plane
        .merge_patch(&fleet.path("bundles", "base"), "admin", json!({"metadata": {"labels": {"role": "base"}}}))
        .await;
    fleet.state_is("RolledOut").await;
    fleet.hubctl(&["delete", "base"]).await;
    fleet.reaches("base", "one", "Removing/Held").await;
    fleet.follow_advice("base", "one", "Held").await;
    eventually("it has gone", || async { fleet.work("base", "one").await.is_none() }).await;
    assert_eq!(fleet.audited("approval", &["bundle", "what", "by"]), ["base prune admin"]);
}

#[tokio::test]
async fn a_mass_withdrawal_waits_for_an_approval_of_exactly_those_clusters_across_a_restart() {
    let hub = Hub::start().await;
    let fleet = Several::on(&hub, "brake", &["prod1", "prod2", "prod3", "prod4", "prod5", "prod6"]).await;
    fleet.order("app", one_map(), json!({"targets": [{"clusterSelector": env("prod")}]})).await;
    fleet.state_is("RolledOut").await;
    let relabel = async |cluster| fleet.edit_cluster(cluster, json!({"metadata": {"labels": {"env": "other"}}})).await;
    for cluster in ["prod1", "prod2", "prod3"] {
        relabel(cluster).await;
    }
    fleet.gets_to(&[0, 0, 0, 1, 1, 1]).await;
    hub.process.kill();
    relabel("prod4").await;
    hub.restart().await;
    fleet.state_is("Braked").await;
    let stale = fleet.why("app", "prod4", "Braked").await;
    assert_has(&stale["message"], "it would leave 4 of its 6 clusters within ten minutes");
    relabel("prod5").await;
    fleet.stops_at(&[0, 0, 0, 1, 1, 1]).await;
    let command: Vec<_> = stale["next"].as_str().unwrap().split(' ').skip(1).collect();
    assert_has(fleet.try_hubctl(&command).await.unwrap_err(), "no longer");
    fleet.follow_advice("app", "prod5", "Braked").await;
    fleet.gets_to(&[0, 0, 0, 0, 0, 1]).await;
    assert_eq!(fleet.audited("approval", &["what", "by"]), ["removal admin"]);

    // However few clusters it has, an edit that matches none of them is taken for a slip.
    fleet.order("app", one_map(), json!({"targets": [{"clusterSelector": env("prdo")}]})).await;
    fleet.state_is("Braked").await;
    fleet.stops_at(&[0, 0, 0, 0, 0, 1]).await;
    fleet.order("app", one_map(), json!({"targets": [{"clusterSelector": env("prod")}]})).await;
    fleet.state_is("RolledOut").await;
    assert_eq!(fleet.audited("removal", &["cluster"]).len(), 5);
}

#[tokio::test]
async fn pausing_and_resuming_a_cluster_does_not_release_the_brake() {
    let fleet = Several::new("paused-brake", &["prod1"]).await;
    fleet.order("app", json!([config_map("a", "1")]), json!({})).await;
    fleet.state_is("RolledOut").await;
    fleet.hubctl(&["pause", "cluster", "prod1"]).await;
    fleet.order("app", json!([config_map("a", "1")]), json!({"targets": [{"clusterName": "prdo1"}]})).await;
    for step in ["resume", "pause", "resume"] {
        fleet.state_is("Braked").await;
        fleet.hubctl(&[step, "cluster", "prod1"]).await;
    }
    fleet.stops_at(&[1]).await;
}

#[tokio::test]
async fn a_stage_waits_for_a_group_that_it_picks_by_label_until_that_is_back_under_any_name() {
    let fleet = Several::new("lost-stage", &["canary1", "prod1"]).await;
    let group = async |name: &str| {
        let group = with(object("fairlead.dev/v1alpha1", "ClusterGroup", name), "/metadata/labels/env", "first");
        fleet.hub.plane.create(&fleet.path("clustergroups", ""), with(group, "/spec/selector", env("canary"))).await;
    };
    let rollout = json!({"stages": [{"name": "first", "clusterGroupSelector": env("first")}]});
    group("old").await;
    fleet.release("v1", &rollout).await;
    fleet.state_is("RolledOut").await;
    fleet.hub.plane.delete(&fleet.path("clustergroups", "old")).await;
    fleet.release("v2", &rollout).await;
    fleet.stops_at(&[1, 1]).await;
    group("new").await;
    fleet.gets_to(&[2, 2]).await;
}

#[tokio::test]
async fn the_approval_of_a_stage_does_not_cover_clusters_that_have_entered_it_since() {
    let mut fleet = Several::new("widened", &["prod1"]).await;
    fleet.release("v1", &json!({"stages": [{"name": "all", "requireApproval": true}]})).await;
    let shown = fleet.why("app", "prod1", "AwaitingApproval").await["next"].as_str().unwrap().to_owned();
    fleet.add(&["prod2"]).await;
    fleet.shows("bundles", "app", "/status/awaiting/0/names/total", 2).await;
    assert_has(fleet.try_hubctl(&shown.split(' ').skip(1).collect::<Vec<_>>()).await.unwrap_err(), "no longer");
}
