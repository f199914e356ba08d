//! A simulated node, which stands in for the scheduler and the kubelet. No container runs.
//!
//! It binds every pod, whatever the pod asks of a node, reports the status that [`status`] derives from the pod's
//! image names, and completes the deletion of pods. Kubernetes' real controllers do the rest.

mod status;

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, PostParams, Preconditions};
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::utils::Backoff;
use kube::runtime::watcher;
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

pub const NODE_NAME: &str = "simulator";
/// Set on a pod, with any value, it lets the pod's `slow` containers become ready or finish.
pub const RELEASE_ANNOTATION: &str = "simulator.fairlead.dev/release";

const RETRY: Duration = Duration::from_millis(200);
const CONCURRENCY: u16 = 16;

pub(crate) fn manifest() -> Value {
    let capacity = json!({"cpu": "64", "memory": "256Gi", "pods": "10000"});
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": NODE_NAME,
            "labels": {"kubernetes.io/hostname": NODE_NAME, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"},
        },
        "status": {
            "capacity": capacity,
            "allocatable": capacity,
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
        },
    })
}

pub(crate) async fn run(client: Client) {
    Controller::new(Api::<Pod>::all(client.clone()), watcher::Config::default())
        .with_config(controller::Config::default().concurrency(CONCURRENCY))
        .trigger_backoff(Steady)
        .run(advance, |_, _, _| Action::requeue(RETRY), Arc::new(client))
        .for_each(|_| async {})
        .await;
}

/// Takes one step. The write comes back as a watch event, which brings on the next.
async fn advance(pod: Arc<Pod>, client: Arc<Client>) -> kube::Result<Action> {
    let pods = Api::<Pod>::namespaced((*client).clone(), &pod.namespace().unwrap_or_default());
    let name = pod.name_any();
    let Some(spec) = &pod.spec else { return Ok(Action::await_change()) };

    if spec.node_name.is_none() {
        if spec.scheduling_gates.is_none() && pod.metadata.deletion_timestamp.is_none() {
            let binding = json!({"metadata": {"name": name}, "target": {"kind": "Node", "name": NODE_NAME}});
            pods.create_subresource::<_, Value>("binding", &name, &PostParams::default(), &binding).await?;
        }
    } else if let Some(status) = status::next(&pod, spec, Timestamp::now()) {
        pods.replace_status(&name, &PostParams::default(), &Pod { status: Some(status), ..(*pod).clone() }).await?;
    } else if pod.metadata.deletion_grace_period_seconds.is_some_and(|seconds| seconds > 0) {
        // A StatefulSet reuses the name at once.
        let this_pod = Preconditions { uid: pod.uid(), resource_version: None };
        pods.delete(&name, &DeleteParams::default().grace_period(0).preconditions(this_pod)).await?;
    }
    Ok(Action::await_change())
}

/// A backoff that does not grow, so that the node is back as soon as the API server is.
struct Steady;

impl Iterator for Steady {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        Some(RETRY)
    }
}

impl Backoff for Steady {
    fn reset(&mut self) {}
}
