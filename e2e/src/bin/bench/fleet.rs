//! One Bundle on fleets of several sizes.

use std::time::Duration;

use serde_json::json;

use crate::{
    commands,
    crowd::{Crowd, app},
    measure::{fact, fresh_hub, median, ours, resident, row, time},
    plot::{self, Point},
};

pub async fn sizes() {
    let points = [run(100).await, run(1000).await, run(10_000).await];
    let file = std::env::current_exe().expect("this program").with_file_name("scale.svg");
    std::fs::write(&file, plot::svg(&points)).expect("write the plot");
    println!("\nThe plot is in {}.", file.display());
}

pub async fn run(size: usize) -> Point {
    let hub = fresh_hub(&[]).await;
    let mut crowd = Crowd::join(&[&hub], size).await;
    let tries = if size == 1000 { 3 } else { 1 };
    let floor = crowd.floor(tries).await;
    row(&format!("{size} agents join, until all are online"), floor, crowd.joined, "");
    crowd.ready(1, 1, crowd.put(vec![app("app", "1")])).await;

    let mut times = Vec::new();
    for revision in 2..2 + tries {
        crowd.settle().await;
        let (works, update) = (ours("works"), crowd.put(vec![app("app", &revision.to_string())]));
        let (mut stored, generation) = (Duration::ZERO, format!(r#""generation":{revision},"#));
        // Only the inner clock's start is the write's, so the outer one is read beside it.
        let mut began = std::time::Instant::now();
        let act = async {
            began = std::time::Instant::now();
            update.await;
        };
        crowd.ready(1, revision, async { stored = time(&crowd.kube, &works, &generation, size, act).await }).await;
        times.push((stored, began.elapsed()));
    }
    let (stored, ready) =
        (median(tries, async |run| times[run].0).await, median(tries, async |run| times[run].1).await);
    crowd.settle().await;
    let bytes = crowd.workspace.work("app", "edge-0").await.expect("a Work").to_string().len();
    let memory = resident(&hub.process);
    row(
        &format!("Update {size} clusters, until every Work is stored"),
        floor,
        stored,
        &format!("{bytes} bytes a Work"),
    );
    row("The same, until the Bundle is Ready", floor, ready, &format!("hub at {memory:.0} MiB"));

    let mut staged = app("app", "staged");
    let canary = json!({"name": "canary", "clusterSelector": {"matchLabels": {"ring": "canary"}}});
    staged["spec"]["rollout"] = json!({"maxUnavailable": "10%", "stages": [canary, {"name": "rest"}]});
    row("The same in two stages, 10% at a time", floor, crowd.ready(1, 2 + tries, crowd.put(vec![staged])).await, "");
    crowd.settle().await;
    commands::run(&crowd, "app").await;
    let (serving, connected) = crowd.restart().await;
    row("Restart the hub, until all are connected", floor, connected, &format!("serving after {serving:.1?}"));

    if size == 1000 {
        crowd.agents.shutdown().await;
        crowd.settle().await;
        hub.process.terminate();
        hub.restart().await;
        crowd.settle().await;
        fact("With no agent connected", &format!("hub at {:.0} MiB", resident(&hub.process)));
    }
    Point { size, floor, stored, ready, memory }
}
