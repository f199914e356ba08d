//! Tokens, keys, and who gets in.

use fairlead_e2e::{Agent, Caller, Workspace, consistently, eventually, shared_hub, shared_member};
use serde_json::json;

use crate::scene::*;

/// Runs an agent that should be refused, and returns its log.
async fn refused(workspace: &Workspace<'_>, cluster: &str, token: &str) -> String {
    let agent = Agent::spawn(shared_member(0).await, &workspace.hub.listen, cluster, token, &[]);
    let status = eventually("the agent gives up", || async { agent.process.exited() }).await;
    assert_eq!(status.code(), Some(1));
    assert!(token.len() < 20 || !agent.process.log().contains(token));
    agent.process.log()
}

/// The token with one of its dotted parts replaced.
fn altered(token: &str, part: usize, text: &str) -> String {
    let mut parts: Vec<_> = token.split('.').collect();
    parts[part] = text;
    parts.join(".")
}

#[tokio::test]
async fn a_wrong_expired_or_spent_token_is_refused() {
    let workspace = Workspace::new(shared_hub().await, "tokens").await;
    let token = workspace.token(&["--label", "env=prod", "--uses", "2"]).await;
    assert_has(refused(&workspace, "a", "nonsense").await, "this is not a join token");
    assert_has(refused(&workspace, "a", "").await, "set FAIRLEAD_TOKEN");
    assert_has(refused(&workspace, "a", &altered(&token, 2, "guess")).await, "the hub does not know this token");
    assert_has(refused(&workspace, "a", &altered(&token, 3, "default")).await, "the hub does not know this token");
    assert_has(refused(&workspace, "a", &workspace.token(&["--ttl", "1ms"]).await).await, "the token expired");
    assert_has(
        refused(&workspace, "a", &workspace.token(&["--cluster", "b"]).await).await,
        "the token is for cluster b",
    );
    assert_eq!(workspace.get("clusters", "a").await, None);

    // More come at once than it has uses.
    let member = shared_member(0).await;
    let agents = ["a", "b", "c", "d"].map(|name| Agent::spawn(member, &workspace.hub.listen, name, &token, &[]));
    let spent = || agents.iter().filter(|agent| agent.process.log().contains("the token has been used up")).count();
    eventually("two are refused", || async { spent() == 2 }).await;
    let clusters = eventually("two have joined", || async {
        workspace.get("clusters", "").await.filter(|clusters| clusters["items"].as_array().unwrap().len() == 2)
    })
    .await;
    assert_eq!(clusters["items"][0]["metadata"]["labels"], json!({"env": "prod"}));
    let secrets = workspace
        .hub
        .plane
        .kubectl(&[
            "-n",
            "tokens",
            "get",
            "secrets",
            "-o",
            r#"go-template={{range .items}}{{range .data}}{{base64decode .}}{{end}}{{end}}"#,
        ])
        .await;
    assert!(secrets.contains("usesLeft") && !secrets.contains(token.split('.').nth(2).unwrap()));
}

#[tokio::test]
async fn an_agent_shows_its_token_to_no_hub_but_the_one_that_it_pins() {
    let workspace = Workspace::new(shared_hub().await, "pins").await;
    let (member, token) = (shared_member(0).await, workspace.token(&[]).await);
    let other_pin = Agent::spawn(member, &workspace.hub.listen, "a", &altered(&token, 1, &"A".repeat(43)), &[]);
    let other_name = Agent::spawn(member, format!("localhost:{}", workspace.hub.listen.number()), "a", &token, &[]);
    eventually("the CA is refused", || async { other_pin.process.log().contains("its CA differs") }).await;
    eventually("the name is refused", || async { other_name.process.log().contains("not valid for name") }).await;
    assert_eq!((other_pin.admin("/healthz").await.as_deref(), other_pin.admin("/readyz").await), (Some("ok\n"), None));
    assert_eq!(workspace.get("clusters", "a").await, None);
}

#[tokio::test]
async fn only_a_token_for_its_name_claims_a_cluster_and_the_old_key_is_then_out() {
    let scene = Scene::new("claims").await;
    assert_has(refused(&scene, EDGE, &scene.token(&[]).await).await, "cluster edge exists already");
    scene.ship(json!([config_map("a", "1")]), "Ready").await;

    // The member is rebuilt, empty, under the same name.
    let rebuilt = shared_member(1).await;
    let _agent = scene.join(rebuilt, EDGE, "env=prod").await;
    eventually("it is installed again", || rebuilt.get("/api/v1/namespaces/claims/configmaps/a")).await;
    eventually("the old agent is out", || async {
        scene.agent.process.log().contains("no such Cluster with this key")
    })
    .await;
}

#[tokio::test]
async fn deleting_a_cluster_ends_its_access_and_leaves_its_workloads() {
    let (hub, member) = tokio::join!(shared_hub(), shared_member(0));
    let workspace = Workspace::new(hub, "evicted").await;
    let agent = Agent::spawn(member, &hub.listen, EDGE, &workspace.token(&["--uses", "5"]).await, &[]);
    let scene = Scene { workspace, agent, member };
    scene.ship(json!([config_map("a", "1")]), "Ready").await;
    let uid = scene.uid("configmaps/a").await;

    hub.plane.delete(&scene.path("clusters", EDGE)).await;
    eventually("its stream ends", || async { scene.agent.metric("connected").await == 0 }).await;
    eventually("its Work goes", || async { scene.work("app", EDGE).await.is_none() }).await;
    // Its token still has uses, but a restart does not let it back in.
    scene.agent.process.kill();
    scene.agent.process.start();
    scene.edit("configmaps/a", json!({"data": {"key": "edited"}})).await;
    scene.becomes("configmaps/a", "/data/key", "1").await;
    consistently("it stays out", A_WHILE, || async { scene.get("clusters", EDGE).await.is_none() }).await;
    scene.assert_survives("configmaps/a", &uid).await;
}

#[tokio::test]
async fn of_many_who_join_at_once_a_token_admits_exactly_its_uses() {
    let workspace = Workspace::new(shared_hub().await, "stampede").await;
    let token = workspace.token(&["--uses", "20"]).await;
    let joins = (0..30).map(async |index| Caller::try_join(workspace.hub, &token, &format!("edge-{index}")).await);
    let refusals: Vec<_> = futures::future::join_all(joins).await.into_iter().filter_map(Result::err).collect();
    assert_eq!(refusals.iter().map(tonic::Status::message).collect::<Vec<_>>(), ["the token has been used up"; 10]);
    let clusters = workspace.get("clusters", "").await.unwrap();
    assert_eq!(clusters["items"].as_array().unwrap().len(), 20);
}
