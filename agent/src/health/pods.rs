//! Why a workload is not ready. Only its pods know, so they are watched for as long as that question is open.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use fairlead_shared::{
    json::{self, items, text},
    kube::{Kube, Path, watch::Event},
    object::ObjectId,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use super::{condition, explain};
use crate::member::{Bell, Ring};

/// A workload that is ready sooner than this costs no watch.
const PATIENCE: Duration = Duration::from_millis(500);
/// Reasons for waiting that every pod passes through.
const ROUTINE: [&str; 2] = ["ContainerCreating", "PodInitializing"];

/// The cause of one pod's trouble, if it has any.
pub fn cause(pod: &Value) -> Option<String> {
    let status = &pod["status"];
    let containers = || items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]));
    let about = |container: &Value, what: String| format!("container {}: {what}", text(&container["name"]));
    let broken = containers().find_map(|container| {
        let (waiting, ended) = (&container["state"]["waiting"], &container["state"]["terminated"]);
        match (text(&waiting["reason"]), ended["exitCode"].as_i64()) {
            // Its message only says how long the back-off is, and changes with every restart.
            (reason @ "CrashLoopBackOff", _) => Some(about(container, reason.into())),
            (reason, _) if !reason.is_empty() && !ROUTINE.contains(&reason) => Some(about(container, explain(waiting))),
            // The message of a container that ended is its own output, which may hold anything.
            (_, Some(code)) if code != 0 => {
                Some(about(container, format!("{} (exit code {code})", text(&ended["reason"]))))
            }
            _ => None,
        }
    });
    let unschedulable =
        || condition(pod, "PodScheduled").filter(|scheduled| scheduled["status"] == "False").map(explain);
    let unready = || {
        let container = containers().find(|it| it["state"]["running"].is_object() && it["ready"] == false)?;
        Some(about(container, "running, but not ready".into()))
    };
    broken.or_else(unschedulable).or_else(unready)
}

pub struct PodWatch {
    /// By pod.
    causes: Arc<Mutex<BTreeMap<String, String>>>,
    _task: AbortOnDropHandle<()>,
}

impl PodWatch {
    /// `None` for an object that has no pods of its own.
    pub fn start(kube: &Kube, id: &ObjectId, workload: &Value, bell: &Bell) -> Option<Self> {
        let selector = LabelSelector::deserialize(&workload["spec"]["selector"]).ok()?;
        let selector = kube::core::Selector::try_from(selector).ok().filter(|selector| !selector.selects_all())?;
        let pods = Path::collection("v1", "pods", &id.namespace).labels(&selector.to_string());
        let causes = Arc::<Mutex<BTreeMap<_, _>>>::default();
        let (kube, bell, found) = (kube.clone(), bell.clone(), causes.clone());
        let task = tokio::spawn(async move {
            tokio::time::sleep(PATIENCE).await;
            let handle = |event: Event| {
                let mut causes = found.lock();
                let before = causes.values().next().cloned();
                if let Event::Listed(pod) | Event::Changed(pod) | Event::Left(pod) = event {
                    let pod: Value = json::parse(pod).unwrap_or_default();
                    let is_going = matches!(event, Event::Left(_)) || !pod["metadata"]["deletionTimestamp"].is_null();
                    match (text(&pod["metadata"]["name"]), cause(&pod).filter(|_| !is_going)) {
                        (name, Some(cause)) => causes.insert(name.to_owned(), cause),
                        (name, None) => causes.remove(name),
                    };
                } else if let Event::Listing = event {
                    causes.clear();
                }
                if causes.values().next() != before.as_ref() {
                    bell.ring(Ring::Seen);
                }
            };
            kube.follow_all(&pods, handle).await;
        });
        Some(Self { causes, _task: AbortOnDropHandle::new(task) })
    }

    pub fn has_pods(id: &ObjectId) -> bool {
        id.group == "apps" || id.is(fairlead_shared::object::JOB)
    }

    pub fn cause(&self) -> Option<String> {
        self.causes.lock().values().next().cloned()
    }
}
