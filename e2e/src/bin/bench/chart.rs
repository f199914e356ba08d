//! The agent's own chart, through the real Helm, on a fleet.

use fairlead_e2e::in_checkout;
use fairlead_shared::kube::Path;
use serde_json::{Value, json};

use crate::{
    crowd::Crowd,
    measure::{fresh_hub, median, resident, row, timed},
};

pub async fn run() {
    for size in [100, 1000] {
        let hub = fresh_hub(&[]).await;
        let crowd = Crowd::join(&[&hub], size).await;
        let (floor, chart) = (crowd.floor(1).await, in_checkout("deploy/charts/fairlead-agent"));
        let template = ["template", &chart, "--set=image.repository=x,hub=hub.test:8443,cluster=edge"];
        let helm = median(5, async |_| timed(hub.plane.helm(&template)).await).await;
        let cores = std::thread::available_parallelism().expect("a number of cores").get();
        let stored = async || {
            let secrets: Vec<Value> =
                crowd.kube.list(&Path::collection("v1", "secrets", "default")).await.expect("a list");
            secrets.iter().map(|secret| secret.to_string().len()).sum::<usize>()
        };
        for (name, cluster, renders) in [("equal", "edge", 1), ("differing", "${{ cluster.name }}", size)] {
            let values = json!({"image": {"repository": "x"}, "hub": "hub.test:8443", "cluster": cluster});
            let helm_part =
                json!({"chart": concat!("fairlead-agent-", env!("CARGO_PKG_VERSION"), ".tgz"), "values": values});
            let config =
                json!({"targets": [{"clusterSelector": {}}], "components": [{"name": "agent", "helm": helm_part}]});
            let directory = crowd.workspace.write(name, &[("fairlead.yaml", &config.to_string())]);
            hub.plane.helm(&["package", &chart, "-d", &directory.to_string_lossy()]).await;
            let before = stored().await;
            let took = crowd.ready(1, 1, async { drop(crowd.workspace.hubctl(&["apply", name]).await) }).await;
            let work = crowd.workspace.work(name, "edge-0").await.expect("a Work").to_string().len();
            let cost = format!(
                "{} bytes a placement; hub at {:.0} MiB",
                work + (stored().await - before) / size,
                resident(&hub.process)
            );
            row(
                &format!("A chart on {size} clusters, with {name} values"),
                floor + helm * renders.div_ceil(cores) as u32,
                took,
                &cost,
            );
            crowd.settle().await;
        }
    }
}
