//! Many Bundles on many clusters.

use crate::{
    commands,
    crowd::{Crowd, app},
    measure::{busy, fact, fresh_hub, resident, row},
};

pub async fn run() {
    let hub = fresh_hub(&[]).await;
    let crowd = Crowd::join(&[&hub], 1000).await;
    let floor = crowd.floor(1).await;
    let created =
        crowd.ready(100, 1, crowd.put((0..100).map(|index| app(&format!("app{index}"), "1")).collect())).await;
    crowd.settle().await;
    row(
        "100 Bundles on 1,000 clusters, until Ready",
        100 * floor,
        created,
        &format!("hub at {:.0} MiB", resident(&hub.process)),
    );

    let writes = || hub.writes("default").iter().filter(|write| write.contains(" works")).count();
    let before = writes();
    let (serving, connected) = crowd.restart().await;
    // Past the end of the earlier replica's Lease.
    tokio::time::sleep(std::time::Duration::from_secs(20)).await;
    crowd.settle().await;
    let (rewritten, memory) = (writes() - before, resident(&hub.process));
    let cost = format!(
        "serving after {serving:.1?}; all connected after {connected:.1?}; {rewritten} Works rewritten; {memory:.0} MiB"
    );
    fact("Restart the hub", &cost);
    commands::run(&crowd, "app7").await;
}

pub async fn shards() {
    let first = fresh_hub(&["--shard", "s0"]).await;
    let second = first.replica(&["--shard", "s1"]).await;
    let hubs = [&first, &second];
    let crowd = Crowd::join(&hubs, 200).await;
    crowd.settle().await;
    let bundles = (0..20).map(|index| {
        let mut bundle = app(&format!("app{index}"), "1");
        bundle["metadata"]["labels"]["fairlead.dev/shard"] = format!("s{}", index % 2).into();
        bundle
    });
    let mut before = Vec::new();
    for hub in hubs {
        before.push((hub.metric("api_requests_total").await, busy(&hub.process)));
    }
    crowd.ready(20, 1, crowd.put(bundles.collect())).await;
    for (index, (hub, (requests, time))) in hubs.into_iter().zip(before).enumerate() {
        let (requests, time) = (hub.metric("api_requests_total").await - requests, busy(&hub.process) - time);
        let cost = format!("{requests} requests; {time:.1?} of processor; {:.0} MiB", resident(&hub.process));
        fact(&format!("Shard {index}, with 10 of 20 Bundles and 100 of 200 agents"), &cost);
    }
}
