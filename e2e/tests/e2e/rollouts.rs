//! Stages, budgets, windows, and what follows a failure.

use fairlead_e2e::{Hub, eventually};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{scene::*, several::*};

const FIVE: [&str; 5] = ["prod1", "prod2", "prod3", "prod4", "prod5"];

fn canary_first() -> Value {
    json!({"stages": [{"name": "canary", "clusterSelector": env("canary")}]})
}

#[tokio::test]
async fn a_cluster_that_was_offline_uses_no_budget_and_goes_straight_to_the_latest() {
    let (fleet, rollout) = (Several::new("one-away", &FIVE).await, json!({"maxUnavailable": 1}));
    fleet.release("v1", &rollout).await;
    fleet.state_is("RolledOut").await;
    fleet.stop("prod1").await;
    for (image, revision) in [("v2", 2), ("v3", 3)] {
        fleet.release(image, &rollout).await;
        fleet.state_is("RolledOut").await;
        assert_eq!(fleet.revisions().await, [1, revision, revision, revision, revision]);
    }
    assert_has(&fleet.why("app", "prod1", "Disconnected").await["message"], "last seen");
    fleet.agents["prod1"].process.start();
    fleet.shows("bundles", "app", "/status/ready", "5/5").await;
    let web = fleet.member.get(&fleet.at("prod1", "/apis/apps/v1", "deployments/web")).await.unwrap();
    assert_eq!(web["metadata"]["annotations"]["deployment.kubernetes.io/revision"], "2");
    assert_eq!(web["spec"]["template"]["spec"]["containers"][0]["image"], "v3");
}

#[tokio::test]
async fn a_release_that_cuts_its_clusters_off_stops_at_its_budget() {
    let (fleet, rollout) = (Several::new("cut-off", &FIVE).await, json!({"maxUnavailable": "40%"}));
    fleet.release("v1", &rollout).await;
    fleet.state_is("RolledOut").await;
    fleet.release("slow", &rollout).await;
    fleet.gets_to(&[2, 2, 1, 1, 1]).await;
    tokio::join!(fleet.stop("prod1"), fleet.stop("prod2"));
    fleet.stops_at(&[2, 2, 1, 1, 1]).await;
    assert_has(fleet.follow_advice("app", "prod5", "Budget").await, "app on prod1: Offline");
}

#[tokio::test]
async fn production_waits_for_the_canary_at_the_new_revision_its_soak_and_an_approval_across_restarts() {
    let hub = Hub::start().await;
    let mut fleet = Several::on(&hub, "stages", &["canary", "prod1"]).await;
    fleet.release("v1", &canary_first()).await;
    fleet.state_is("RolledOut").await;
    let stages = json!([{"name": "canary", "clusterSelector": env("canary"), "soak": "6s"}, {"name": "rest", "requireApproval": true}]);
    fleet.release("slow", &json!({"stages": stages})).await;
    fleet.stops_at(&[2, 1]).await;
    assert_has(
        &fleet.why("app", "prod1", "EarlierStage").await["message"],
        "stage canary needs 1 cluster Ready at revision 2",
    );

    fleet.let_through("canary").await;
    let soak = fleet.why("app", "prod1", "Soaking").await["message"].as_str().unwrap().to_owned();
    let ends: Timestamp = soak.rsplit(' ').next().unwrap().parse().unwrap();
    let stored = async || hub.plane.get("/api/v1/namespaces/stages/configmaps/fairlead-history-app").await.unwrap();
    let since = |map: Value| {
        yaml(map["data"]["history.json"].as_str().unwrap())["revisions"][1]["stages"]["canary"]["readySince"].clone()
    };
    let before = since(stored().await);
    hub.process.kill();
    hub.restart().await;
    let stale = fleet.why("app", "prod1", "AwaitingApproval").await;
    assert!(Timestamp::now() >= ends && before.is_string());
    assert_eq!(since(stored().await), before);
    fleet.stops_at(&[2, 1]).await;

    fleet.release("v3", &json!({"stages": without(stages, "/0/soak")})).await;
    fleet.gets_to(&[3, 1]).await;
    eventually("another approval is awaited", || async {
        fleet.why("app", "prod1", "AwaitingApproval").await != stale
    })
    .await;
    let command: Vec<_> = stale["next"].as_str().unwrap().split(' ').skip(1).collect();
    assert_has(fleet.try_hubctl(&command).await.unwrap_err(), "no longer");
    assert_has(fleet.follow_advice("app", "prod1", "AwaitingApproval").await, "revision 3 is to start in stage rest");
    fleet.state_is("RolledOut").await;
    assert_has(fleet.hubctl(&["history", "app"]).await, "admin approved stage rest");
    assert_eq!(fleet.audited("approval", &["revision", "stage", "by"]), ["3 rest admin"]);
    assert_eq!(fleet.audited("stage", &["revision", "stage"]), ["1 canary", "1 ", "2 canary", "3 canary", "3 rest"]);
    assert_eq!(fleet.audited("revision", &["revision"]), ["1", "2", "3"]);

    fleet.add(&["prod2"]).await;
    fleet.gets_to(&[3, 3, 3]).await;
    hub.plane.delete(&fleet.path("clusters", "prod2")).await;
    eventually("its leaving is audited", || async { fleet.audited("leave", &["cluster"]) == ["prod2"] }).await;
    assert_eq!(fleet.audited("join", &["cluster"]).len(), 3);
}

#[tokio::test]
async fn a_failed_revision_halts_reaches_no_newcomer_and_goes_on_after_a_retry() {
    let mut fleet = Several::new("halt", &["canary", "prod1"]).await;
    fleet.release("v1", &canary_first()).await;
    fleet.state_is("RolledOut").await;

    let migration = json!([deployment("v2"), job("migrate", "crash")]);
    fleet.order("app", migration, json!({"rollout": canary_first()})).await;
    fleet.state_is("Halted").await;
    fleet.add(&["prod2"]).await;
    fleet.stops_at(&[2, 1, 1]).await;

    let job = fleet.at("canary", "/apis/batch/v1", "jobs/migrate");
    let uid = async || Some(fleet.member.get(&job).await?["metadata"]["uid"].clone());
    let first = uid().await;
    fleet.follow_advice("app", "prod1", "Halted").await;
    eventually("the Job has run again", || async { uid().await.is_some() && uid().await != first }).await;
    eventually("it has halted again", || async { fleet.audited("failure", &["revision"]) == ["2", "2"] }).await;
    let second = uid().await;
    fleet.stops_at(&[2, 1, 1]).await;
    assert_eq!(uid().await, second);

    // With a failure to spare, a retry takes it on.
    let lenient =
        json!({"maxFailures": "100%", "stages": [{"name": "canary", "clusterSelector": env("canary"), "minReady": 0}]});
    fleet
        .order("app", json!([deployment("v2"), crate::scene::job("migrate", "crash")]), json!({"rollout": lenient}))
        .await;
    fleet.stops_at(&[2, 1, 1]).await;
    fleet.hubctl(&["retry", "app"]).await;
    fleet.gets_to(&[2, 2, 2]).await;
}

#[tokio::test]
async fn an_automatic_rollback_returns_every_updated_cluster_and_runs_no_job_again() {
    let fleet = Several::new("rollback", &["canary", "prod1"]).await;
    let rollout = with(canary_first(), "/onFailure", "Rollback");
    let release = async |image: &str, migration: &str| {
        fleet.order("app", json!([deployment(image), job("migrate", migration)]), json!({"rollout": rollout})).await;
    };
    release("v1", "v1").await;
    fleet.state_is("RolledOut").await;
    release("v2", "crash").await;
    fleet.state_is("RolledBack").await;
    fleet.shows("bundles", "app", "/status/ready", "2/2").await;
    fleet.stops_at(&[1, 1]).await;
    for (object, group, image) in
        [("deployments/web", "/apis/apps/v1", "v1"), ("jobs/migrate", "/apis/batch/v1", "crash")]
    {
        let live = fleet.member.get(&fleet.at("canary", group, object)).await.unwrap();
        assert_eq!(live["spec"]["template"]["spec"]["containers"][0]["image"], image);
    }
    assert_eq!(fleet.work("app", "prod1").await.unwrap()["metadata"]["generation"], 1);
    assert_eq!(fleet.audited("rollback", &["revision", "to"]), ["2 1"]);
    assert_has(&fleet.why("app", "prod1", "RolledBack").await["message"], "it failed on canary");
    assert_has(fleet.try_hubctl(&["rollback", "app", "--to", "2"]).await.unwrap_err(), "refused");

    release("v3", "v3").await;
    fleet.state_is("RolledOut").await;
    assert_eq!(fleet.revisions().await, [3, 3]);
}

#[tokio::test]
async fn a_rollback_keeps_to_the_budget_and_the_pause_unless_it_is_for_now() {
    let (fleet, rollout) = (Several::new("by-hand", &["prod1", "prod2"]).await, json!({"maxUnavailable": 1}));
    for image in ["v1", "v2", "v3"] {
        fleet.release(image, &rollout).await;
        fleet.state_is("RolledOut").await;
    }
    fleet.hubctl(&["pause", "cluster", "prod1"]).await;
    fleet.hubctl(&["rollback", "app"]).await;
    fleet.stops_at(&[3, 2]).await;
    fleet.why("app", "prod1", "ClusterPaused").await;
    fleet.hubctl(&["rollback", "app", "--to", "1", "--now", "--wait"]).await;
    assert_eq!(fleet.revisions().await, [1, 1]);
    fleet.hubctl(&["retry", "app"]).await;
    fleet.stops_at(&[1, 3]).await;
    fleet.follow_advice("app", "prod1", "ClusterPaused").await;
    fleet.gets_to(&[3, 3]).await;
}

#[tokio::test]
async fn a_window_holds_each_cluster_by_its_own_clock_and_opens_by_itself() {
    let fleet = Several::new("windows", &["east", "west", "zoneless"]).await;
    for (cluster, zone) in [("east", "Etc/GMT-6"), ("west", "Etc/GMT+6")] {
        fleet.edit_cluster(cluster, json!({"spec": {"values": {"tz": zone}}})).await;
    }
    let hour_in_the_east = (Timestamp::now() + SignedDuration::from_hours(6)).strftime("%-H").to_string();
    let windows = json!([{"cron": format!("0 {hour_in_the_east} * * *"), "duration": "2h", "timeZone": "${{ cluster.values.tz }}"}]);
    fleet.release("v1", &json!({"windows": windows})).await;
    fleet.stops_at(&[1, 0, 0]).await;
    assert_has(&fleet.why("app", "west", "OutsideWindow").await["message"], "the Bundle's next window opens at");
    assert_has(&fleet.why("app", "zoneless", "InvalidWindow").await["message"], "cluster.values.tz");

    let opens = Timestamp::now() + SignedDuration::from_secs(62);
    let own = json!([{"cron": opens.strftime("%-M %-H * * *").to_string(), "duration": "10m"}]);
    fleet.edit_cluster("west", json!({"spec": {"windows": own}})).await;
    fleet.release("v1", &json!({"maxUnavailable": "100%"})).await;
    fleet.gets_to(&[1, 0, 1]).await;
    let limit = std::time::Duration::from_secs(120);
    fairlead_e2e::eventually_within("the window has opened", limit, || fleet.work("app", "west")).await;
    assert!(Timestamp::now().as_second() >= opens.as_second() / 60 * 60);
}

#[tokio::test]
async fn a_paused_bundle_holds_new_revisions_through_an_apply_and_still_repairs() {
    let scene = Scene::new("paused").await;
    let apply = async |value| scene.apply(json!({}), &[("a.yaml", &config_map("a", value).to_string())]).await;
    apply("1").await;
    scene.app_reaches("Ready").await;
    scene.hubctl(&["pause", "app"]).await;
    apply("2").await;
    scene.says("the Bundle is paused").await;
    scene.edit("configmaps/a", json!({"data": {"key": "edited"}})).await;
    scene.becomes("configmaps/a", "/data/key", "1").await;
    scene.hubctl(&["resume", "app"]).await;
    scene.becomes("configmaps/a", "/data/key", "2").await;
}

#[tokio::test]
async fn a_hold_suspends_repair_on_one_cluster_until_it_ends() {
    let scene = Scene::new("holding").await;
    scene.ship(json!([config_map("a", "1"), config_map("b", "1")]), "Ready").await;
    scene.hubctl(&["hold", "app", "--cluster", EDGE, "--for", "1h"]).await;
    scene.edit("configmaps/a", json!({"data": {"key": "edited"}})).await;
    scene.delete("configmaps/b").await;
    scene.without_agent(async {}).await;
    scene.app_reaches("Drifted/Held").await;
    assert_eq!(
        (&scene.live("configmaps/a").await["data"]["key"], scene.find("configmaps/b").await),
        (&json!("edited"), None)
    );
    scene.hubctl(&["hold", "app", "--cluster", EDGE, "--for", "2s"]).await;
    scene.becomes("configmaps/a", "/data/key", "1").await;
    scene.becomes("configmaps/b", "/data/key", "1").await;
}

#[tokio::test]
async fn approving_a_prune_deletes_what_was_shown_although_the_revision_is_not_ready() {
    let scene = Scene::new("prune-now").await;
    scene.ship(json!([config_map("a", "1"), config_map("b", "1")]), "Ready").await;
    scene.ship(json!([config_map("b", "1"), deployment("slow")]), "Progressing").await;
    assert_has(scene.hubctl(&["approve", "prune", "app"]).await, "ConfigMap prune-now/a: it will be deleted");
    scene.goes("configmaps/a").await;
    scene.ship(json!([deployment("slow")]), "Progressing").await;
    scene.stays("configmaps/b", "/data/key", "1").await;
}

#[tokio::test]
async fn neither_a_hold_nor_a_retry_lets_a_healthy_cluster_past_the_budget() {
    let fleet = Several::new("reordered", &["prod1", "prod2", "prod3"]).await;
    let rollout = json!({"maxUnavailable": 1, "maxFailures": 1});
    fleet.release("v1", &rollout).await;
    fleet.state_is("RolledOut").await;
    fleet.release("slow", &rollout).await;
    fleet.gets_to(&[2, 1, 1]).await;
    fleet.hubctl(&["hold", "app", "--cluster", "prod3"]).await;
    fleet.hubctl(&["retry", "app"]).await;
    fleet.stops_at(&[2, 1, 1]).await;

    // One failure is tolerated, but it leaves no budget to go on with.
    fleet.order("app", json!([job("migrate", "crash")]), json!({"rollout": rollout})).await;
    fleet.state_is("Halted").await;
    fleet.stops_at(&[3, 1, 1]).await;
}

#[tokio::test]
async fn a_cluster_that_missed_its_order_does_not_begin_on_it_once_the_revision_has_failed() {
    let fleet = Several::new("missed", &["prod1", "prod2"]).await;
    let spec = json!({"rollout": {"maxUnavailable": 2}});
    fleet.order("app", json!([config_map("a", "1")]), spec.clone()).await;
    fleet.state_is("RolledOut").await;
    fleet.agents["prod2"].process.signal(rustix::process::Signal::STOP);
    fleet.order("app", json!([config_map("a", "2"), job("migrate", "crash")]), spec).await;
    fleet.state_is("Halted").await;
    fleet.stop("prod2").await;
    fleet.agents["prod2"].process.start();
    fleet.reaches("app", "prod2", "Pending/Halted").await;
    assert_eq!(fleet.member.get(&fleet.at("prod2", "/api/v1", "configmaps/a")).await.unwrap()["data"]["key"], "1");
}

#[tokio::test]
async fn a_revision_that_no_longer_renders_does_not_keep_away_the_next_and_an_offline_cluster_keeps_its_window() {
    let fleet = Several::new("mended", &["prod1"]).await;
    let component =
        json!({"name": "main", "template": true, "resources": [config_map("a", "${{ cluster.labels.env }}")]});
    fleet.order("app", json!([]), json!({"components": [component]})).await;
    fleet.state_is("RolledOut").await;
    fleet.edit_cluster("prod1", json!({"metadata": {"labels": {"env": null}}})).await;
    fleet.why("app", "prod1", "RenderFailed").await;
    fleet.order("app", json!([config_map("a", "2")]), json!({})).await;
    fleet.gets_to(&[2]).await;

    fleet.edit_cluster("prod1", json!({"spec": {"windows": [{"cron": "* * * * *", "duration": "1h"}]}})).await;
    fleet.stop("prod1").await;
    fleet.order("app", json!([config_map("a", "3")]), json!({})).await;
    fleet.stops_at(&[2]).await;
}

#[tokio::test]
async fn a_revision_that_has_rolled_out_stays_one_to_return_to() {
    let scene = Scene::new("returns").await;
    for value in ["1", "2"] {
        scene.ship(json!([config_map("a", value), deployment("v1")]), "Ready").await;
        scene.shows("bundles", "app", "/status/ready", "1/1").await;
    }
    scene.ship(json!([config_map("a", "3"), deployment("v1")]), "Ready").await;
    for value in ["1", "2"] {
        scene.hubctl(&["rollback", "app", "--wait", "--to", value]).await;
        scene.becomes("configmaps/a", "/data/key", value).await;
    }
}
