//! One real agent on one real member: from the user's write to the member's watch event.

use std::time::Duration;

use fairlead_e2e::{ControlPlane, Relay, Workspace};
use fairlead_shared::kube::Path;
use serde_json::{Value, json};

use crate::measure::{self, apply, bundle, fact, footprint, fresh_hub, maps, median, row, time};

pub async fn run() {
    let (plane, hub) = tokio::join!(ControlPlane::apart(), fresh_hub(&[]));
    let workspace = Workspace::new(&hub, "default").await;
    let relay = Relay::to(hub.listen.number());
    let agent = workspace.join_with(&plane, relay.addr(), "edge", "env=prod", &[]).await;
    plane.create("/api/v1/namespaces", json!({"metadata": {"name": "floor"}})).await;
    let (management, member) = (hub.plane.kube(), plane.kube());
    let bundles = measure::ours("bundles");
    let [floors, ours] = ["floor", "default"].map(|namespace| Path::collection("v1", "configmaps", namespace));
    let settle = async || tokio::time::sleep(Duration::from_secs(2)).await;
    let floor = async |objects: Vec<Value>, version: &str| {
        time(&member, &floors, version, objects.len(), apply(&member, &floors, objects)).await
    };
    let deliver = async |objects, version: &str, count| {
        time(&member, &ours, version, count, apply(&management, &bundles, objects)).await
    };

    let one = median(21, async |run| floor(maps("only", 1, &format!("v{run}.")), &format!("v{run}.")).await).await;
    let only = |version: &str| vec![bundle("only", maps("only", 1, version))];
    let changed = median(21, async |run| deliver(only(&format!("v{run}.")), &format!("v{run}."), 1).await).await;
    row("Change a Bundle's only object", one, changed, "");
    // Fewer than would count as a contest.
    let repaired =
        median(9, async |_| time(&member, &ours, "v20.", 1, apply(&member, &ours, maps("only", 1, "edited"))).await)
            .await;
    row("Edit an object by hand, until repaired", one, repaired, "");

    let many = floor(maps("many", 500, "first"), "first").await;
    let before = agent.requests().len();
    let created = deliver(vec![bundle("many", maps("many", 500, "first"))], "first", 500).await;
    settle().await;
    row("Create 500 objects", many, created, &format!("{} requests", agent.requests().len() - before));

    let (before, bytes) = (agent.requests().len(), relay.bytes_to_client());
    let changed = median(9, async |run| {
        let (mut objects, version) = (maps("many", 500, "first"), format!("change{run}."));
        objects[250]["data"]["version"] = version.clone().into();
        deliver(vec![bundle("many", objects)], &version, 1).await
    })
    .await;
    settle().await;
    let cost = format!(
        "{} requests; {} bytes to the agent",
        (agent.requests().len() - before) / 9,
        (relay.bytes_to_client() - bytes) / 9
    );
    row("Change 1 of those 500", one, changed, &cost);

    let many = floor(maps("spread", 500, "spread"), "spread").await;
    let small = (0..50).map(|index| format!("small-{index}")).map(|name| bundle(&name, maps(&name, 10, "spread")));
    row("Create 50 Bundles of 10", many, deliver(small.collect(), "spread", 500).await, "");

    tokio::time::sleep(Duration::from_secs(6)).await;
    let before = agent.requests().len();
    tokio::time::sleep(Duration::from_secs(10)).await;
    let requests = agent.requests().len() - before;
    fact(
        "Idle for 10 s with those 1,001 objects",
        &format!("{requests} requests beside its Lease; agent at {}", footprint(&agent.process)),
    );

    apply(&member, &floors, maps("foreign", 50_000, "foreign")).await;
    let beside = footprint(&agent.process);
    agent.process.terminate();
    agent.process.start();
    tokio::time::sleep(Duration::from_secs(8)).await;
    fact(
        "Beside 50,000 objects of others",
        &format!("agent at {beside}, and restarted at {}", footprint(&agent.process)),
    );
}

pub async fn revisions() {
    let (plane, hub) = tokio::join!(ControlPlane::apart(), fresh_hub(&[]));
    let agent = Workspace::new(&hub, "default").await.join(&plane, "edge", "env=prod").await;
    let management = hub.plane.kube();
    for revision in 1..=1000 {
        let (mut objects, version) = (maps("map", 20, "first"), revision.to_string());
        objects[0]["data"]["version"] = version.clone().into();
        apply(&management, &measure::ours("bundles"), vec![bundle("app", objects)]).await;
        let has_it = |map: Value| map["data"]["version"] == version;
        while !plane.get("/api/v1/namespaces/default/configmaps/map-0").await.is_some_and(has_it) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        if [100, 400, 700, 1000].contains(&revision) {
            let cost = format!("hub at {}; agent at {}", footprint(&hub.process), footprint(&agent.process));
            fact(&format!("After {revision} revisions of 20 objects"), &cost);
        }
    }
}
