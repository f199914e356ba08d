//! What a member can make the hub do.

use std::{sync::Arc, time::Duration};

use fairlead_e2e::{Caller, ControlPlane, HUB_USER, Hub, Workspace, consistently, eventually, shared_hub};
use fairlead_proto::{Hello, Member, Resend, agent_message::Body, hub_message};
use fairlead_shared::{
    api::{Report, State},
    content::{Api, Platform},
    json::items,
};
use futures::future::join_all;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use crate::scene::*;

/// A platform that serves one kind, in a group of this name.
pub fn platform(group: &str) -> Platform {
    let api_version = format!("{group}.test/v1");
    let api = Api { api_version, kind: "Widget".into(), plural: "widgets".into(), namespaced: true };
    Platform::new("v1.34.0".into(), [api].into())
}

pub fn member(platform: &Platform) -> Member {
    let blob = platform.encode();
    Member { platform: blob.pack(None).into(), platform_digest: blob.digest().into(), ..Member::default() }
}

pub async fn takes_effect(workspace: &Workspace<'_>, cluster: &str, platform: &Platform) {
    workspace.shows("clusters", cluster, "/status/platform", platform.encode().digest().to_string()).await;
}

fn count(workspace: &Workspace<'_>, write: &str) -> u64 {
    workspace.hub.writes(&workspace.name).iter().filter(|it| *it == write).count() as u64
}

#[tokio::test]
async fn a_member_whose_platform_keeps_changing_gets_few_secrets_across_streams_and_its_last_word_counts() {
    let workspace = Workspace::new(shared_hub().await, "platforms").await;
    let token = workspace.token(&["--uses", "2"]).await;
    let restless = Caller::join(workspace.hub, &token, EDGE).await;
    let calm = Caller::join(workspace.hub, &token, "calm").await;
    let mut links = Vec::new();
    for stream in 0..8 {
        let link = restless.open(restless.hello()).await.unwrap();
        for change in 0..10 {
            link.0.send(Body::Member(member(&platform(&format!("g{stream}-{change}")))).into()).await.unwrap();
            sleep(Duration::from_millis(100)).await;
        }
        links.push(link);
    }
    let last = platform("last");
    links[7].0.send(Body::Member(member(&last)).into()).await.unwrap();
    let _link = calm.open(Hello { member: Some(member(&platform("calm"))), ..calm.hello() }).await.unwrap();
    takes_effect(&workspace, "calm", &platform("calm")).await;
    takes_effect(&workspace, EDGE, &last).await;
    let stored = "/api/v1/namespaces/platforms/secrets?labelSelector=fairlead.dev%2Fcontent";
    let stored = items(&workspace.hub.plane.get(stored).await.unwrap()["items"]).len();
    assert!(stored <= 42, "{stored} of 82 platforms are stored");
}

#[tokio::test]
async fn an_api_that_stays_down_costs_no_request_when_its_cluster_is_looked_at_again() {
    let hub = Hub::on(Arc::new(ControlPlane::bare().await)).await;
    let workspace = Workspace::new(&hub, "api-down").await;
    let caller = Caller::join(&hub, &workspace.token(&[]).await, EDGE).await;
    let (down, mut merged) = (platform("down"), platform("new"));
    let (sender, _stream) = caller.open(Hello { member: Some(member(&down)), ..caller.hello() }).await.unwrap();
    takes_effect(&workspace, EDGE, &down).await;
    let report = Member { unavailable_apis: vec!["down.test/v1".into()], ..member(&merged) };
    sender.send(Body::Member(report.clone()).into()).await.unwrap();
    merged.apis.extend(down.apis);
    takes_effect(&workspace, EDGE, &merged).await;

    let requests = || hub.plane.requests(HUB_USER).iter().filter(|it| it.uri.contains("/api-down/")).count();
    sleep(A_WHILE / 3).await;
    let before = requests();
    consistently("nothing is read or written", A_WHILE, || async {
        sender.send(Body::Member(report.clone()).into()).await.unwrap();
        requests() == before
    })
    .await;
}

#[tokio::test]
async fn a_member_that_always_says_outdated_gets_a_bounded_number_of_renders() {
    let workspace = Workspace::new(shared_hub().await, "outdated").await;
    let caller = Caller::join(workspace.hub, &workspace.token(&["--label", "env=prod"]).await, EDGE).await;
    let report = Report { outdated: true, ..Report::new(State::Ready, "Ready", "") };
    let agent = tokio::spawn(caller.persist(report, &platform("any"), tokio::sync::watch::Sender::new(0)));
    let random = template("a", &["key: '{{ randAlpha 20 }}'"]);
    let config = chart(json!({})).to_string();
    workspace.write("app", &[CHART, ("templates/a.yaml", &random), ("fairlead.yaml", &config)]);
    workspace.hubctl(&["apply", "app", "--to", "env"]).await;
    workspace.shows("bundles", "app", "/status/notReady/first/0/reason", "RenderDeferred").await;
    let orders = count(&workspace, "update works");
    assert!((5..=20).contains(&orders), "{orders}");
    consistently("no order follows", A_WHILE, || async { count(&workspace, "update works") == orders }).await;
    agent.abort();
}

#[tokio::test]
async fn a_member_that_keeps_changing_its_mind_causes_few_writes_and_its_last_word_counts() {
    let workspace = Workspace::new(shared_hub().await, "fickle").await;
    let caller = Caller::join(workspace.hub, &workspace.token(&[]).await, EDGE).await;
    workspace.put("app", json!({"targets": [{"clusterName": EDGE}], "resources": [config_map("a", "1")]})).await;
    let (sender, mut stream) = caller.open(caller.hello()).await.unwrap();
    let ordered_at = loop {
        if let Some(hub_message::Body::Order(order)) = stream.message().await.unwrap().unwrap().body {
            break order.ordered_at;
        }
    };
    let began = Instant::now();
    for change in 0..=100 {
        let status = json!({"state": "Failed", "reason": "Fickle", "message": change.to_string()}).to_string().into();
        let report = fairlead_proto::Report { bundle: "app".into(), ordered_at, status, removed: false };
        let member = Member { kubernetes_version: change.to_string(), ..Member::default() };
        sender.send(Body::Report(report).into()).await.unwrap();
        sender.send(Body::Member(member).into()).await.unwrap();
        sleep(Duration::from_millis(30)).await;
    }
    workspace.until("app", EDGE, "its last report counts", |status| status["message"] == "100").await;
    workspace.shows("clusters", EDGE, "/status/kubernetesVersion", "100").await;
    for write in ["update works/status", "update clusters/status"] {
        let writes = count(&workspace, write);
        assert!(writes <= 20 + began.elapsed().as_secs(), "{writes} times {write}");
    }
}

#[tokio::test]
async fn a_member_opens_streams_and_gets_its_content_again_only_at_a_bounded_rate() {
    let workspace = Workspace::new(shared_hub().await, "greedy").await;
    let caller = Caller::join(workspace.hub, &workspace.token(&[]).await, EDGE).await;
    workspace.put("app", json!({"targets": [{"clusterName": EDGE}], "resources": incompressible(2)})).await;
    let (sender, mut stream) = caller.open(caller.hello()).await.unwrap();
    let began = Instant::now();
    let mut received = 0;
    while received < 18 << 20 {
        let message = timeout(20 * A_WHILE, stream.message()).await.expect("the content should come");
        match message.unwrap().unwrap().body {
            Some(hub_message::Body::Order(_)) => {
                sender.send(Body::Resend(Resend { bundle: "app".into() }).into()).await.unwrap();
            }
            Some(hub_message::Body::Chunk(chunk)) => received += chunk.data.len(),
            _ => {}
        }
    }
    assert!(began.elapsed() > Duration::from_secs(6), "only 10 MiB may come at once");

    let began = Instant::now();
    let links = join_all((0..40).map(|_| caller.open(caller.hello()))).await;
    let opened = links.iter().flatten().count() as u64;
    assert!((10..=13 + began.elapsed().as_secs()).contains(&opened), "{opened}");
    eventually("it gets a stream again", || async { caller.open(caller.hello()).await.is_ok() }).await;
}
