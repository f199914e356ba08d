//! The stream between hub and agent, spoken by hand: what a cluster can and cannot get out of it.

use std::collections::HashMap;

use fairlead_agent::link::{Action, Inbox, Incoming};
use fairlead_e2e::{Caller, Relay, Workspace, consistently, eventually, shared_hub, shared_member};
use fairlead_proto::{Hello, Report, Resend, agent_message::Body, hub_message};
use serde_json::json;
use tonic::Code;

use crate::scene::*;

#[tokio::test]
async fn one_cluster_cannot_read_or_report_on_anothers_work() {
    let scene = Scene::new("isolation").await;
    scene.ship(json!([secret("password", "for edge only")]), "Ready").await;
    let theirs = scene.work("app", EDGE).await.unwrap()["spec"].clone();
    let caller = Caller::join(scene.hub, &scene.token(&[]).await, "other").await;

    let id = scene.get("clusters", EDGE).await.unwrap()["spec"]["id"].as_str().unwrap().to_owned();
    let posing = caller.open(Hello { cluster: EDGE.into(), id, ..caller.hello() }).await;
    assert_eq!(posing.unwrap_err().code(), Code::Unauthenticated);

    // It claims to hold the other's content, both under that Bundle and as the base of a difference for its own.
    scene
        .put("own", json!({"targets": [{"clusterName": "other"}], "resources": [secret("password", "for other only")]}))
        .await;
    eventually("it has a Work", || scene.work("own", "other")).await;
    let holdings =
        ["app", "own"].map(|bundle| (bundle.to_owned(), theirs["content"].as_str().unwrap().to_owned())).into();
    let (sender, stream) = caller.open(Hello { holdings, ..caller.hello() }).await.unwrap();
    let mut holdings = HashMap::new();
    let mut inbox = Inbox::new(stream, &mut holdings);
    assert!(matches!(inbox.next().await.unwrap(), Incoming::Welcome(bundles) if bundles == ["own".parse().unwrap()]));
    let Incoming::Order(_, order) = inbox.next().await.unwrap() else { panic!("its content should come whole") };
    assert!(
        matches!(order.action, Action::Deploy { content, .. } if content.bytes().windows(14).any(|it| it == b"for other only"))
    );

    let ordered_at = theirs["orderedAt"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_microsecond();
    let status = json!({"state": "Failed", "reason": "Forged", "message": "forged"}).to_string().into();
    sender.send(Body::Report(Report { bundle: "app".into(), ordered_at, status, removed: true }).into()).await.unwrap();
    sender.send(Body::Resend(Resend { bundle: "app".into() }).into()).await.unwrap();
    assert!(tokio::time::timeout(A_WHILE, inbox.next()).await.is_err(), "nothing more should come");
    assert_eq!(scene.work("app", EDGE).await.unwrap()["status"]["state"], "Ready");
}

#[tokio::test]
async fn a_bundle_reaches_no_cluster_of_another_workspace() {
    let (scene, other) = (Scene::new("tenant-a").await, Workspace::new(shared_hub().await, "tenant-b").await);
    other.put("app", json!({"targets": [{"clusterSelector": {}}], "resources": [config_map("a", "1")]})).await;
    eventually("it has no targets", || async { other.hubctl(&["status"]).await.contains("NoTargets") }).await;
    assert_eq!(scene.work("app", EDGE).await, None);
}

#[tokio::test]
async fn another_protocol_is_refused_and_a_huge_report_is_cut_with_its_true_total() {
    let workspace = Workspace::new(shared_hub().await, "protocol").await;
    let token = workspace.token(&[]).await;
    let caller = Caller::join(workspace.hub, &token, EDGE).await;
    assert_eq!(caller.join_again(&token).await, caller.hello().id, "a repeated join is harmless");
    let mut newer = caller.hello();
    newer.greeting.as_mut().unwrap().protocol += 1;
    assert_has(caller.open(newer).await.unwrap_err().message(), "upgrade the older of hub and agent");

    workspace.put("app", json!({"targets": [{"clusterName": EDGE}], "resources": [config_map("a", "1")]})).await;
    let (sender, mut stream) = caller.open(caller.hello()).await.unwrap();
    let ordered_at = loop {
        if let Some(hub_message::Body::Order(order)) = stream.message().await.unwrap().unwrap().body {
            break order.ordered_at;
        }
    };
    let long = "é".repeat(1000);
    let object = json!({"kind": "A", "name": "a", "component": "main", "apply": "FailedToApply", "availability": "Skipped", "diff": "NotEnabled", "message": long});
    let status = json!({"state": "Failed", "reason": "FailedToApply", "message": long, "attention": {"total": 300, "first": vec![object; 300]}});
    sender
        .send(
            Body::Report(Report { bundle: "app".into(), ordered_at, status: status.to_string().into(), removed: true })
                .into(),
        )
        .await
        .unwrap();
    let stored = workspace.reaches("app", EDGE, "Failed").await;
    assert!(stored["attention"]["total"] == 300 && stored.to_string().len() < 10_000);
    consistently("only an order removes a Work", A_WHILE, || workspace.work("app", EDGE)).await;
}

#[tokio::test]
async fn a_stalled_link_is_noticed_and_both_sides_converge_without_a_restart() {
    let (hub, member) = tokio::join!(shared_hub(), shared_member(0));
    let (workspace, relay) = (Workspace::new(hub, "stall").await, Relay::to(hub.listen.number()));
    let agent = workspace.join_with(member, relay.addr(), EDGE, "env=prod", &[]).await;
    let scene = Scene { workspace, agent, member };
    scene.ship(json!([config_map("a", "1")]), "Ready").await;
    scene.ship_as("doomed", json!([config_map("b", "1")]), "Ready").await;

    relay.stall();
    scene.order("app", json!([config_map("a", "2")])).await;
    scene.order("app", json!([config_map("a", "3")])).await;
    scene.edit("configmaps/b", json!({"data": {"key": "edited"}})).await;
    scene.becomes("configmaps/b", "/data/key", "1").await;
    eventually("the agent notices", || async { scene.agent.metric("connected").await == 0 }).await;
    let told = scene.try_hubctl(&["delete", "doomed", "--wait", "--timeout=3s"]).await.unwrap_err();
    assert_has(told, "edge: still to be removed");
    assert_has(scene.hubctl(&["status"]).await, "Deleted  still on 1 cluster");
    assert_has(scene.hubctl(&["status", "app"]).await, "last seen");
    eventually("the Work says so", || async { scene.work("app", EDGE).await.unwrap()["status"]["state"] == "Offline" })
        .await;

    relay.restore();
    scene.app_reaches("Ready").await;
    assert_eq!(scene.live("configmaps/a").await["data"]["key"], "3");
    scene.goes("configmaps/b").await;
    eventually("its Work goes", || async { scene.work("doomed", EDGE).await.is_none() }).await;
}
