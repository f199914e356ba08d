//! The bare client, the clock and the table's rows.

use std::{
    ops::ControlFlow,
    time::{Duration, Instant},
};

use fairlead_e2e::{ControlPlane, Hub, Process};
use fairlead_shared::{
    content::Digest,
    json,
    kube::{APPLY_PATCH, Kube, Path, watch::Event},
};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::Notify;

const AT_ONCE: usize = 16;
const DEADLINE: Duration = Duration::from_secs(900);

/// A hub whose API server and etcd serve nothing else.
pub async fn fresh_hub(flags: &[&str]) -> Hub {
    Hub::with(ControlPlane::apart().await.into(), flags).await
}

pub fn ours(plural: &str) -> Path {
    Path::collection("fairlead.dev/v1alpha1", plural, "default")
}

pub fn maps(prefix: &str, count: usize, version: &str) -> Vec<Value> {
    (0..count).map(|index| config_map(&format!("{prefix}-{index}"), version, 400)).collect()
}

pub fn documents(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("---\n{object}\n")).collect()
}

/// A ConfigMap of about `bytes` bytes that compresses no better than hexadecimal digits do.
pub fn config_map(name: &str, version: &str, bytes: usize) -> Value {
    let filler: String =
        (0..bytes / 100).map(|index| Digest::of(format!("{name}{index}").as_bytes()).short(64)).collect();
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"version": version, "filler": filler}})
}

pub fn bundle(name: &str, resources: Vec<Value>) -> Value {
    let spec = json!({"targets": [{"clusterSelector": {}}], "resources": resources});
    json!({"apiVersion": "fairlead.dev/v1alpha1", "kind": "Bundle", "metadata": {"name": name}, "spec": spec})
}

pub async fn apply(kube: &Kube, collection: &Path, objects: Vec<Value>) {
    let one = async |object: Value| {
        let path = collection.clone().join(json::text(&object["metadata"]["name"])).query("fieldManager", "bench");
        kube.patch(&path.query("force", "true"), APPLY_PATCH, &object).await.expect("apply");
    };
    stream::iter(objects).for_each_concurrent(AT_ONCE, one).await;
}

/// From the start of `act` until a watch of `collection` has shown `count` changes that contain `text`.
pub async fn time(kube: &Kube, collection: &Path, text: &str, count: usize, act: impl Future<Output = ()>) -> Duration {
    time_until(kube, collection, |object| object.contains(text), count, act).await
}

pub async fn time_until(
    kube: &Kube,
    collection: &Path,
    holds: impl Fn(&str) -> bool,
    count: usize,
    act: impl Future<Output = ()>,
) -> Duration {
    let (synced, mut seen) = (Notify::new(), std::collections::HashSet::new());
    let watch = kube.follow(collection, |event| {
        match event {
            Event::Synced(_) => synced.notify_one(),
            Event::Changed(object) if holds(&String::from_utf8_lossy(object)) => {
                seen.insert(fairlead_shared::kube::watch::Head::of(object).expect("an object").name);
            }
            _ => {}
        }
        if seen.len() == count { ControlFlow::Break(Instant::now()) } else { ControlFlow::Continue(()) }
    });
    let act = async {
        synced.notified().await;
        // For the watch to open, and for the tail of the last measurement to end.
        tokio::time::sleep(Duration::from_millis(150)).await;
        let began = Instant::now();
        act.await;
        began
    };
    let (ended, began) = tokio::time::timeout(DEADLINE, async { tokio::join!(watch, act) }).await.expect("in time");
    ended - began
}

pub async fn timed<T>(act: impl Future<Output = T>) -> Duration {
    let began = Instant::now();
    act.await;
    began.elapsed()
}

pub async fn median(runs: usize, mut one: impl AsyncFnMut(usize) -> Duration) -> Duration {
    let mut times = Vec::new();
    for run in 0..runs {
        times.push(one(run).await);
    }
    times.sort();
    times[runs / 2]
}

pub fn row(work: &str, floor: Duration, ours: Duration, also: &str) {
    println!("| {work} | {floor:.1?} | {ours:.1?} | {:.1}× | {also} |", ours.div_duration_f64(floor));
}

pub fn fact(work: &str, cost: &str) {
    println!("| {work} | | | | {cost} |");
}

/// In MiB.
pub fn resident(process: &Process) -> f64 {
    memory(process, "VmRSS:")
}

/// With the part that is not the program's own file, which the kernel can take back.
pub fn footprint(process: &Process) -> String {
    format!("{:.1} MiB ({:.1} of data)", resident(process), memory(process, "RssAnon:"))
}

fn memory(process: &Process, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.pid())).expect("the process's status");
    let kibibytes =
        status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse::<f64>().ok());
    kibibytes.expect("a size") / 1024.0
}

/// The processor time that it has used.
pub fn busy(process: &Process) -> Duration {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", process.pid())).expect("the process's times");
    let ticks: u64 =
        stat.rsplit(')').take(1).flat_map(str::split_whitespace).skip(11).take(2).flat_map(str::parse::<u64>).sum();
    Duration::from_millis(10 * ticks)
}
