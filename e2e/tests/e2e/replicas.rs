//! Several hubs on one management cluster.

use std::{sync::Arc, time::Duration};

use fairlead_e2e::{
    Agent, Caller, ControlPlane, HUB_USER, Hub, Relay, Workspace, consistently, eventually, shared_member,
};
use fairlead_proto::RelayedRead;
use fairlead_shared::json::items;
use serde_json::{Value, json};

use crate::scene::*;

async fn lone_hub() -> Hub {
    Hub::on(Arc::new(ControlPlane::bare().await)).await
}

#[tokio::test]
async fn the_leader_reads_a_member_through_the_replica_that_holds_its_stream_and_nobody_else_can() {
    let (leader, member) = tokio::join!(lone_hub(), shared_member(1));
    let (other, workspace) = (leader.replica(&[]).await, Workspace::new(&leader, "relayed").await);
    let agent = workspace.join_with(member, &other.listen, EDGE, "env=prod", &[]).await;
    let scene = Scene { workspace, agent, member };
    // More than one message may have.
    scene.ship_as("large", json!(incompressible(3)), "Ready").await;
    let lookup = r#"key: '{{ range (lookup "v1" "ConfigMap" "relayed" "").items }}{{ with .data.key }}{{ if gt (len .) 100 }}{{ len . }} {{ end }}{{ end }}{{ end }}'"#;
    scene.apply(chart(json!({})), &[CHART, ("templates/a.yaml", &template("a", &[lookup]))]).await;
    scene.becomes("configmaps/a", "/data/key", "512000 512000 512000 ").await;
    assert_eq!(
        (leader.metric("agents").await, leader.metric("leader").await, other.metric("renders").await),
        (0, 1, 0)
    );

    let stranger = Caller::join(&other, &scene.token(&[]).await, "stranger").await;
    let read = RelayedRead { workspace: scene.name.clone(), cluster: EDGE.into(), ..Default::default() };
    assert_eq!(stranger.dial().await.relay(read).await.unwrap_err().code(), tonic::Code::PermissionDenied);
}

#[tokio::test]
async fn a_second_member_with_the_same_identity_is_refused_by_any_replica_until_the_first_is_gone() {
    let (hub, member, clone) = tokio::join!(lone_hub(), shared_member(0), shared_member(1));
    let (other, scene) = (hub.replica(&[]).await, Scene::on(&hub, member, "cloned", &[]).await);
    scene.ship(json!([config_map("a", "1")]), "Ready").await;
    let identity = scene.live(&format!("/api/v1/namespaces/{}/secrets/fairlead-identity", scene.agent.namespace)).await;
    let connection = scene.get("clusters", EDGE).await.unwrap()["status"]["connection"].clone();

    let mut copies = Vec::new();
    for (namespace, replica) in [("copy-a", &other), ("copy-b", &hub)] {
        copies.clear();
        clone.create("/api/v1/namespaces", json!({"metadata": {"name": namespace}})).await;
        let secret = json!({"metadata": {"name": "fairlead-identity"}, "data": identity["data"]});
        clone.create(&format!("/api/v1/namespaces/{namespace}/secrets"), secret).await;
        copies.push(Agent::spawn_in(namespace, clone, &replica.listen, EDGE, "", &[]));
        eventually("it is told why", || async { copies[0].process.log().contains("another agent with this identity") })
            .await;
        let message = "a second agent presents this identity from 127.0.0.1, and is refused";
        scene.shows("clusters", EDGE, "/status/conditions/2/message", message).await;
    }
    assert_eq!(scene.get("clusters", EDGE).await.unwrap()["status"]["connection"], connection);
    assert_eq!(clone.get(&scene.at("configmaps/a")).await, None);

    // A stream that is open but dead keeps nobody out.
    scene.agent.process.signal(rustix::process::Signal::STOP);
    eventually("the copy gets the Bundle", || clone.get(scene.at("configmaps/a").leak())).await;
}

#[tokio::test]
async fn a_leader_that_is_cut_off_stops_and_sends_its_agents_to_another_replica() {
    let (plane, member) = tokio::join!(ControlPlane::bare(), shared_member(1));
    let line = Relay::to(plane.port.number());
    let kubeconfig = format!("KUBECONFIG={}", plane.kubeconfig_via(HUB_USER, line.addr()).display());
    let first = Hub::with(plane.into(), &[&kubeconfig]).await;
    eventually("it leads", || async { first.metric("leader").await == 1 }).await;
    let (second, workspace) = (first.replica(&[]).await, Workspace::new(&first, "cut-off").await);
    // Its join takes the first turn, and its stream the second.
    let balancer = Relay::to_each(vec![second.listen.number(), first.listen.number()]);
    let agent = workspace.join_with(member, balancer.addr(), EDGE, "env=prod", &[]).await;
    let scene = Scene { workspace, agent, member };
    scene.ship(json!([config_map("a", "1")]), "Ready").await;
    assert_eq!(first.metric("agents").await, 1);

    line.stall();
    scene.order("app", json!([config_map("a", "2")])).await;
    eventually("the second leads", || async { second.metric("leader").await == 1 }).await;
    assert_eq!(first.metric("leader").await, 0);
    scene.becomes("configmaps/a", "/data/key", "2").await;
    assert_eq!(first.admin("/readyz").await, None);

    line.restore();
    eventually("the first serves again", || first.admin("/readyz")).await;
    scene.ship(json!([config_map("a", "3")]), "Ready").await;
    assert_eq!((first.metric("leader").await, first.metric("renders").await), (0, 1));
}

#[tokio::test]
async fn what_is_on_a_shard_that_nobody_serves_says_so_until_a_hub_does() {
    // On a shared member, any test that adds an API would make the hub write here.
    let (hub, member) = tokio::join!(lone_hub(), ControlPlane::bare());
    let scene = Scene::on(&hub, &member, "shards", &[]).await;
    let blue = |kind, spec: Value| {
        with(
            with(object("fairlead.dev/v1alpha1", kind, "app"), "/metadata/labels/fairlead.dev~1shard", "blue"),
            "/spec",
            spec,
        )
    };
    let spec =
        json!({"targets": [{"clusterName": EDGE}], "defaultNamespace": "shards", "resources": [config_map("a", "1")]});
    hub.plane.create(&scene.path("bundles", ""), blue("Bundle", spec)).await;
    hub.plane.create(&scene.path("clustergroups", ""), blue("ClusterGroup", json!({"selector": {}}))).await;
    scene.says("start one with --shard blue").await;
    assert_has(scene.hubctl(&["why", "app", "--cluster", EDGE]).await, "ShardUnserved");
    assert_eq!(scene.work("app", EDGE).await, None);
    let group = eventually("the group says so too", || async {
        scene.get("clustergroups", "app").await.filter(|it| it["status"].is_object())
    })
    .await;
    assert_eq!(items(&group["status"]["conditions"])[0]["reason"], "ShardUnserved");
    let writes = hub.writes(&scene.name).len();
    consistently("it is said once", Duration::from_secs(3), || async { hub.writes(&scene.name).len() == writes }).await;

    // The agent stays with the first hub, which serves it what the second has ordered.
    let _blue = hub.replica(&["--shard", "blue", "--workers", "2"]).await;
    scene.shows("bundles", "app", "/status/conditions/0/reason", "Ready").await;
    scene.shows("clustergroups", "app", "/status/conditions/0/reason", "Ready").await;
    assert_eq!(hub.metric("renders").await, 0);
}
