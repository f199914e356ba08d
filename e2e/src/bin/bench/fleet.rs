//! The hub with 1,000 simulated agents, which speak the real protocol and report Ready at once.

use std::time::Duration;

use fairlead_e2e::{Caller, Hub, Workspace};
use fairlead_shared::{
    api::{Report, State},
    kube::Path,
};
use futures::{StreamExt, stream};
use serde_json::json;

use crate::measure::{apply, bundle, config_map, resident, row, time};

const CLUSTERS: usize = 1000;

pub async fn run(hub: &Hub) {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    assert!(limit.current > Some(2 * CLUSTERS as u64), "raise the limit on open files: ulimit -n 4096");
    let (workspace, kube) = (Workspace::new(hub, "fleet").await, hub.plane.kube());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let versions = json!([{"name": "v1", "served": true, "storage": true, "schema": schema}]);
    let spec = json!({"group": "bench.test", "scope": "Namespaced", "names": {"kind": "Floor", "plural": "floors"}, "versions": versions});
    let crd = json!({"metadata": {"name": "floors.bench.test"}, "spec": spec});
    hub.plane.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd).await;

    let token = workspace.token(&["--uses", &CLUSTERS.to_string()]).await;
    let join = async |index| {
        drop(tokio::spawn(Caller::join(hub, &token, &format!("edge-{index}")).await.simulate(Report::new(
            State::Ready,
            "Ready",
            "20 objects in place",
        ))))
    };
    stream::iter(0..CLUSTERS).for_each_concurrent(16, join).await;

    let floors = Path::collection("bench.test/v1", "floors", "fleet");
    let [bundles, works] =
        ["bundles", "works"].map(|plural| Path::collection("fairlead.dev/v1alpha1", plural, "fleet"));
    let floor = async |version: &str| {
        let one = |index| json!({"apiVersion": "bench.test/v1", "kind": "Floor", "metadata": {"name": format!("f-{index}")}, "spec": {"v": version}});
        time(&kube, &floors, version, CLUSTERS, apply(&kube, &floors, (0..CLUSTERS).map(one).collect())).await
    };
    let update = async |version: &str| {
        let resources = (0..20).map(|index| config_map(&format!("map-{index}"), version, 1400)).collect();
        apply(&kube, &bundles, vec![bundle("app", "default", resources)]).await;
    };
    let ready = |revision: u32| format!(r#""ready":"{CLUSTERS}/{CLUSTERS}","revision":{revision}"#);
    let settle = async || tokio::time::sleep(Duration::from_secs(10)).await;
    floor("first").await;
    time(&kube, &bundles, &ready(1), 1, update("first")).await;
    settle().await;

    let floor = floor("second").await;
    let stored = time(&kube, &works, r#""generation":2"#, CLUSTERS, update("second")).await;
    settle().await;
    let size = workspace.work("app", "edge-0").await.expect("a Work").to_string().len();
    row("Update 1,000 clusters, until every Work is stored", floor, stored, &format!("{size} bytes a Work"));
    let ready = time(&kube, &bundles, &ready(3), 1, update("third")).await;
    row("The same, until the Bundle is Ready", floor, ready, &format!("hub at {}", resident(&hub.process)));
}
