//! `make bench`: Fairlead's times beside their floor, which is the same objects written straight to the same API server
//! by a bare client, 16 at a time, in the same run. Its arguments name the parts to run, and with none it runs all.

mod chart;
mod commands;
mod crowd;
mod fleet;
mod git;
mod large;
mod measure;
mod member;
mod plot;
mod works;

use futures::{FutureExt, future::LocalBoxFuture};

#[tokio::main]
async fn main() {
    fairlead_shared::server::raise_file_limit();
    let parts: [(&str, LocalBoxFuture<()>); 9] = [
        ("member", member::run().boxed_local()),
        ("revisions", member::revisions().boxed_local()),
        ("large", large::run().boxed_local()),
        ("git", git::run().boxed_local()),
        ("chart", chart::run().boxed_local()),
        ("shards", works::shards().boxed_local()),
        ("thousand", fleet::run(1000).map(drop).boxed_local()),
        ("fleet", fleet::sizes().boxed_local()),
        ("works", works::run().boxed_local()),
    ];
    let (asked, names) = (Vec::from_iter(std::env::args().skip(1)), parts.each_ref().map(|(name, _)| *name));
    assert!(asked.iter().all(|name| names.contains(&&**name)), "the parts are {}", names.join(", "));
    // `fleet` has a thousand among its sizes.
    let is_wanted = |name: &str| asked.iter().any(|it| it == name) || asked.is_empty() && name != "thousand";
    for (name, part) in parts.into_iter().filter(|(name, _)| is_wanted(name)) {
        println!("\n## {name}\n\n| Work | Floor | Fairlead | Ratio | Cost |\n|---|---|---|---|---|");
        part.await;
    }
}
