//! One real agent on one real member: from the user's write to the member's watch event.

use std::time::Duration;

use fairlead_e2e::{ControlPlane, Hub, Relay, Workspace};
use fairlead_shared::kube::Path;
use serde_json::{Value, json};

use crate::measure::{apply, bundle, config_map, median, resident, row, time};

const BYTES: usize = 400;

fn maps(prefix: &str, count: usize, version: &str) -> Vec<Value> {
    (0..count).map(|index| config_map(&format!("{prefix}-{index}"), version, BYTES)).collect()
}

pub async fn run(hub: &Hub) {
    let (plane, workspace) = tokio::join!(ControlPlane::bare(), Workspace::new(hub, "one"));
    let relay = Relay::to(hub.listen.number());
    let agent = workspace.join_with(&plane, relay.addr(), "edge", "env=prod", &[]).await;
    plane.create("/api/v1/namespaces", json!({"metadata": {"name": "floor"}})).await;
    let (management, member) = (hub.plane.kube(), plane.kube());
    let bundles = Path::collection("fairlead.dev/v1alpha1", "bundles", "one");
    let [floors, ours] = ["floor", "default"].map(|namespace| Path::collection("v1", "configmaps", namespace));
    let settle = async || tokio::time::sleep(Duration::from_secs(2)).await;
    let floor = async |objects: Vec<Value>, version: &str| {
        time(&member, &floors, version, objects.len(), apply(&member, &floors, objects)).await
    };
    let deliver = async |objects, version: &str, count| {
        time(&member, &ours, version, count, apply(&management, &bundles, objects)).await
    };

    let one = median(21, async |run| floor(maps("only", 1, &format!("v{run}.")), &format!("v{run}.")).await).await;
    let only = |version: &str| vec![bundle("only", "default", maps("only", 1, version))];
    let changed = median(21, async |run| deliver(only(&format!("v{run}.")), &format!("v{run}."), 1).await).await;
    row("Change a Bundle's only object", one, changed, "");
    // Fewer than would count as a contest.
    let repaired =
        median(9, async |_| time(&member, &ours, "v20.", 1, apply(&member, &ours, maps("only", 1, "edited"))).await)
            .await;
    row("Edit an object by hand, until repaired", one, repaired, "");

    let many = floor(maps("many", 500, "first"), "first").await;
    let before = agent.requests().len();
    let created = deliver(vec![bundle("many", "default", maps("many", 500, "first"))], "first", 500).await;
    settle().await;
    row("Create 500 objects", many, created, &format!("{} requests", agent.requests().len() - before));

    let (before, bytes) = (agent.requests().len(), relay.bytes_to_client());
    let changed = median(9, async |run| {
        let (mut objects, version) = (maps("many", 500, "first"), format!("change{run}."));
        objects[250]["data"]["version"] = version.clone().into();
        deliver(vec![bundle("many", "default", objects)], &version, 1).await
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
    let small =
        (0..50).map(|index| format!("small-{index}")).map(|name| bundle(&name, "default", maps(&name, 10, "spread")));
    row("Create 50 Bundles of 10", many, deliver(small.collect(), "spread", 500).await, "");

    tokio::time::sleep(Duration::from_secs(6)).await;
    let before = agent.requests().len();
    tokio::time::sleep(Duration::from_secs(10)).await;
    let idle =
        format!("{} requests beside its Lease; agent at {}", agent.requests().len() - before, resident(&agent.process));
    println!("| Idle for 10 s with those 1,001 objects | | | | {idle} |");
}
