//! Either side may stop at any moment.

use fairlead_e2e::{Agent, ControlPlane, Hub, consistently, eventually, shared_hub, shared_member};
use fairlead_shared::json::items;
use serde_json::{Value, json};

use crate::scene::*;

fn maps(range: std::ops::Range<usize>, value: &str) -> Value {
    range.map(|index| config_map(&format!("map-{index:03}"), value)).collect()
}

/// The name, UID and value of each delivered ConfigMap.
async fn delivered(scene: &Scene<'_>) -> Vec<[Value; 3]> {
    let maps = scene.live("configmaps/?labelSelector=fairlead.dev%2Fmanaged").await;
    let row = |map: &Value| [&map["metadata"]["name"], &map["metadata"]["uid"], &map["data"]["key"]].map(Value::clone);
    items(&maps["items"]).iter().map(row).collect()
}

#[tokio::test]
async fn killing_the_agent_mid_delivery_loses_nothing() {
    let scene = Scene::new("agent-killed").await;
    scene.order("app", maps(0..400, "1")).await;
    eventually("it has begun", || scene.find("configmaps/map-000")).await;
    scene.agent.process.kill();
    let first = scene.uid("configmaps/map-000").await;

    // What it made before it died is pruned, although it never lived to say that it had made it.
    scene.order("app", maps(0..5, "2")).await;
    scene.agent.process.start();
    scene.app_reaches("Ready").await;
    let delivered = delivered(&scene).await;
    assert_eq!((delivered.len(), &delivered[0]), (5, &[json!("map-000"), first, json!("2")]));
}

#[tokio::test]
async fn killing_the_hub_mid_delivery_loses_nothing_and_a_restart_rewrites_nothing() {
    // On a shared member, any test that adds an API would make the hub write here.
    let (hub, member) = tokio::join!(Hub::start(), ControlPlane::bare());
    let scene = Scene::on(&hub, &member, "hub-killed", &[]).await;
    scene.ship_as("doomed", json!([secret("doomed", "soon gone")]), "Ready").await;
    scene.ship(maps(0..50, "0"), "Ready").await;
    let before = delivered(&scene).await;

    // Each time a little further into its work on the change.
    for (round, delay) in [0, 5, 15, 30, 60].into_iter().enumerate() {
        scene.order("app", maps(0..50 + round, &round.to_string())).await;
        tokio::time::sleep(std::time::Duration::from_millis(delay)).await;
        hub.process.kill();
        hub.restart().await;
    }
    hub.process.kill();
    scene.hubctl(&["delete", "doomed"]).await;
    hub.restart().await;
    scene.app_reaches("Ready").await;
    scene.goes("secrets/doomed").await;
    let after = delivered(&scene).await;
    assert!(after.len() == 54 && after.iter().all(|[_, _, value]| value == "4"));
    assert!(before.iter().zip(&after).all(|(before, after)| before[1] == after[1]));

    eventually("all is counted", || async {
        scene.work("doomed", EDGE).await.is_none() && scene.hubctl(&["status"]).await.contains("1/1")
    })
    .await;
    scene.shows("clusters", EDGE, "/status/ready", "1/1").await;
    let (requests, writes) = (scene.settled().await, hub.writes(&scene.name).len());
    assert!(hub.process.terminate().success());
    hub.restart().await;
    eventually("the agent is back", || async { hub.metric("agents").await == 1 }).await;
    tokio::time::sleep(A_WHILE).await;
    assert_eq!(
        (hub.metric("renders").await, hub.metric("content_sent").await, scene.settled().await),
        (0, 0, requests)
    );
    assert_eq!(hub.writes(&scene.name)[writes..], ["update clusters/status"], "only the new stream is recorded");
    assert!(
        hub.process
            .log()
            .lines()
            .all(|line| serde_json::from_str::<Value>(line).is_ok_and(|line| line["level"].is_string()))
    );
}

#[tokio::test]
async fn a_cluster_whose_hub_replica_died_is_offline_once_its_lease_lapses() {
    let first = Hub::start().await;
    let scene = Scene::on(&first, shared_member(1).await, "replica", &[]).await;
    let _second = first.replica(&[]).await;
    scene.ship(json!([config_map("a", "1")]), "Ready").await;
    first.process.kill();
    assert_eq!(scene.app_reaches("Offline").await["reason"], "Disconnected");
    first.restart().await;
    scene.app_reaches("Ready").await;
}

#[tokio::test]
async fn of_two_agents_one_acts_and_a_clean_stop_hands_over_at_once() {
    let scene = Scene::new("standby").await;
    scene.ship(json!([config_map("a", "1")]), "Ready").await;
    let standby = Agent::spawn_in(&scene.agent.namespace, scene.member, &scene.hub.listen, EDGE, "", &[]);
    standby.process.wait_until_ready(|| async { standby.admin("/readyz").await.is_some() }).await;
    consistently("it waits", A_WHILE, || async { standby.metric("connected").await == 0 }).await;

    assert!(scene.agent.process.terminate().success());
    let lease = scene
        .live(&format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases/fairlead-agent", standby.namespace))
        .await;
    assert!(lease["spec"]["holderIdentity"].is_null() || standby.process.log().contains("waiting for the lease"));
    scene.ship(json!([config_map("a", "2")]), "Ready").await;
    assert_eq!(standby.metric("objects_total{action=\"Updated\"}").await, 1);
}

#[tokio::test]
async fn a_member_whose_api_server_stops_is_offline_and_is_watched_again_when_it_returns() {
    let (hub, member) = tokio::join!(shared_hub(), ControlPlane::bare());
    let scene = Scene::on(hub, &member, "api-restart", &[]).await;
    scene.ship(json!([config_map("a", "1")]), "Ready").await;
    member.stop_api_server();
    scene.app_reaches("Offline/MemberUnreachable").await;
    scene.order("app", json!([config_map("a", "1"), config_map("b", "1")])).await;

    member.start_api_server().await;
    scene.edit("configmaps/a", json!({"data": {"key": "edited"}})).await;
    scene.becomes("configmaps/a", "/data/key", "1").await;
    scene.app_reaches("Ready").await;
    scene.delete("configmaps/b").await;
    scene.becomes("configmaps/b", "/data/key", "1").await;
    assert_eq!(scene.agent.process.exited(), None);
}

#[tokio::test]
async fn one_cluster_can_run_both_the_hub_and_an_agent() {
    let hub = shared_hub().await;
    let workspace = fairlead_e2e::Workspace::new(hub, "both").await;
    let agent = workspace.join(&hub.plane, EDGE, "env=prod").await;
    let scene = Scene { workspace, agent, member: &hub.plane };
    scene.ship(json!([config_map("a", "1")]), "Ready").await;
    scene.remove("app").await;
    assert_eq!(scene.find("configmaps/a").await, None);
}
