//! A fleet of simulated agents. They join and speak through the agent's own link code, and report Ready at once.

use std::time::Duration;

use fairlead_e2e::{Caller, Hub, Workspace};
use fairlead_shared::{
    api::{Report, State},
    content::{Api, Platform},
    kube::{Kube, Path},
};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::{sync::watch, task::JoinSet};

use crate::measure::{apply, bundle, config_map, median, ours, time, time_until, timed};

const AT_ONCE: usize = 1000;

pub struct Crowd<'a> {
    pub workspace: Workspace<'a>,
    pub kube: Kube,
    pub size: usize,
    /// How long they took to join, until every Cluster was online.
    pub joined: Duration,
    pub agents: JoinSet<()>,
    welcomes: watch::Sender<usize>,
}

/// 20 objects, and 20 KiB.
pub fn app(name: &str, version: &str) -> Value {
    bundle(name, (0..20).map(|index| config_map(&format!("{name}-{index}"), version, 1400)).collect())
}

/// What the benchmark's Bundles need, and as much again as a plain cluster serves.
fn platform() -> Platform {
    let known = [("v1", "ConfigMap"), ("v1", "Secret"), ("v1", "ServiceAccount"), ("apps/v1", "Deployment")];
    let known = known.map(|(version, kind)| (version.to_owned(), kind.to_owned()));
    let others = (0..70).map(|index| (format!("group{}.test/v1", index / 4), format!("Kind{index}")));
    let api = |(api_version, kind): (String, String)| Api {
        api_version,
        plural: kind.to_lowercase() + "s",
        kind,
        namespaced: true,
    };
    Platform::new("v1.34.3".into(), known.into_iter().chain(others).map(api).collect())
}

impl<'a> Crowd<'a> {
    /// One in a hundred has the label `ring=canary`. They take turns among the hubs.
    pub async fn join(hubs: &[&'a Hub], size: usize) -> Self {
        let (workspace, kube) = (Workspace::new(hubs[0], "default").await, hubs[0].plane.kube());
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let versions = json!([{"name": "v1", "served": true, "storage": true, "schema": schema}]);
        let spec = json!({"group": "bench.test", "scope": "Namespaced", "names": {"kind": "Floor", "plural": "floors"}, "versions": versions});
        let crd = json!({"metadata": {"name": "floors.bench.test"}, "spec": spec});
        hubs[0].plane.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd).await;

        let mut tokens = Vec::new();
        for ring in ["ring=canary"].into_iter().chain(vec!["ring=main"; size.div_ceil(AT_ONCE)]) {
            tokens.push(workspace.token(&["--uses", &AT_ONCE.to_string(), "--label", ring]).await);
        }
        let (mut agents, welcomes, platform) = (JoinSet::new(), watch::Sender::new(0), platform());
        let join = async {
            let callers = stream::iter(0..size).map(async |index| {
                let token = &tokens[if index % 100 == 0 { 0 } else { 1 + index / AT_ONCE }];
                Caller::join(hubs[index % hubs.len()], token, &format!("edge-{index}")).await
            });
            let mut callers = callers.buffer_unordered(AT_ONCE);
            while let Some(caller) = callers.next().await {
                let report = Report::new(State::Ready, "Ready", "20 objects in place");
                agents.spawn(caller.persist(report, &platform, welcomes.clone()));
            }
        };
        let joined = time(&kube, &ours("clusters"), r#""reason":"Connected""#, size, join).await;
        Self { workspace, kube, size, joined, agents, welcomes }
    }

    /// One small custom object written for each cluster.
    pub async fn floor(&self, tries: usize) -> Duration {
        let floors = Path::collection("bench.test/v1", "floors", "default");
        let write = async |run| {
            let version = format!("run{run}.");
            let one = |index| json!({"apiVersion": "bench.test/v1", "kind": "Floor", "metadata": {"name": format!("f-{index}")}, "spec": {"v": version}});
            time(
                &self.kube,
                &floors,
                &version,
                self.size,
                apply(&self.kube, &floors, (0..self.size).map(one).collect()),
            )
            .await
        };
        self.settle().await;
        write(tries).await;
        median(tries, write).await
    }

    pub async fn put(&self, bundles: Vec<Value>) {
        apply(&self.kube, &ours("bundles"), bundles).await;
    }

    /// Until `count` Bundles are Ready on every cluster at this revision.
    pub async fn ready(&self, count: usize, revision: usize, act: impl Future<Output = ()>) -> Duration {
        let is_ready = |text: &str| {
            let bundle: Value = serde_json::from_str(text).expect("a Bundle");
            bundle["status"]["revision"] == revision && bundle["status"]["ready"] == format!("{0}/{0}", self.size)
        };
        time_until(&self.kube, &ours("bundles"), is_ready, count, act).await
    }

    /// Waits until the hub asks little more of its API server than its Leases.
    pub async fn settle(&self) {
        let (hub, mut before) = (self.workspace.hub, 0);
        loop {
            let now = hub.metric("api_requests_total").await;
            if now < std::mem::replace(&mut before, now) + 10 {
                return;
            }
            tokio::time::sleep(Duration::from_millis(3500)).await;
        }
    }

    /// From the hub's start until it serves, and until every agent has been welcomed again.
    pub async fn restart(&self) -> (Duration, Duration) {
        self.workspace.hub.process.terminate();
        self.welcomes.send_replace(0);
        let (serving, mut welcomes) = (timed(self.workspace.hub.restart()).await, self.welcomes.subscribe());
        (serving, serving + timed(welcomes.wait_for(|count| *count >= self.size)).await)
    }
}
