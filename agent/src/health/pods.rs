//! Why a workload is not ready. Only its pods know, or its Events if the pods cannot be created, so those are watched
//! for as long as that question is open.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use fairlead_shared::{
    json::{self, items, text},
    kube::{Kube, Path, watch::Event},
    object::{JOB, Kind, ObjectId, STATEFUL_SET},
};
use jiff::Timestamp;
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
/// The kinds whose status does not say why a pod could not be created.
const REFUSED_IN_EVENTS: [Kind; 3] = [JOB, STATEFUL_SET, ("apps", "DaemonSet")];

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
    /// Of the workload.
    uid: String,
    findings: Arc<Mutex<Findings>>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Findings {
    /// By pod.
    causes: BTreeMap<String, String>,
    /// When the newest pod was created.
    last_created: Option<Timestamp>,
    last_refusal: Option<Refusal>,
}

/// A `FailedCreate` Event.
struct Refusal {
    at: Option<Timestamp>,
    message: String,
}

impl PodWatch {
    /// `None` for an object that has no pods of its own.
    pub fn start(kube: &Kube, id: &ObjectId, workload: &Value, bell: &Bell) -> Option<Self> {
        let selector = LabelSelector::deserialize(&workload["spec"]["selector"]).ok()?;
        let selector = kube::core::Selector::try_from(selector).ok().filter(|selector| !selector.selects_all())?;
        let pods = Path::collection("v1", "pods", &id.namespace).labels(&selector.to_string());
        let uid = text(&workload["metadata"]["uid"]).to_owned();
        let refusals = Path::collection("v1", "events", &id.namespace)
            .query("fieldSelector", &format!("involvedObject.uid={uid},reason=FailedCreate"));
        let needs_events = REFUSED_IN_EVENTS.contains(&id.group_kind());
        let findings = Arc::<Mutex<Findings>>::default();
        let (kube, bell, shared) = (kube.clone(), bell.clone(), findings.clone());
        let task = tokio::spawn(async move {
            tokio::time::sleep(PATIENCE).await;
            let take_in = |note: fn(&mut Findings, Event), event: Event| {
                let mut findings = shared.lock();
                let before = findings.cause();
                note(&mut findings, event);
                if findings.cause() != before {
                    bell.ring(Ring::Seen);
                }
            };
            let follow_refusals = async {
                if needs_events {
                    kube.follow_all(&refusals, |event| take_in(Findings::note_refusal, event)).await;
                }
            };
            tokio::join!(kube.follow_all(&pods, |event| take_in(Findings::note_pod, event)), follow_refusals);
        });
        Some(Self { uid, findings, _task: AbortOnDropHandle::new(task) })
    }

    pub fn has_pods(id: &ObjectId) -> bool {
        id.group == "apps" || id.is(JOB)
    }

    pub fn is_for(&self, uid: &str) -> bool {
        self.uid == uid
    }

    pub fn cause(&self) -> Option<String> {
        self.findings.lock().cause()
    }
}

impl Findings {
    fn cause(&self) -> Option<String> {
        // An Event outlives its cause, so a refusal counts only until a pod has been created after it.
        let refusal = self.last_refusal.as_ref().filter(|refusal| refusal.at >= self.last_created);
        self.causes.values().next().or(refusal.map(|refusal| &refusal.message)).cloned()
    }

    fn note_pod(&mut self, event: Event) {
        match event {
            Event::Listing => self.causes.clear(),
            Event::Listed(pod) | Event::Changed(pod) | Event::Left(pod) => {
                let pod: Value = json::parse(pod).unwrap_or_default();
                let metadata = &pod["metadata"];
                self.last_created = self.last_created.max(time(&metadata["creationTimestamp"]));
                let is_going = matches!(event, Event::Left(_)) || !metadata["deletionTimestamp"].is_null();
                match cause(&pod) {
                    Some(cause) if !is_going => self.causes.insert(text(&metadata["name"]).into(), cause),
                    _ => self.causes.remove(text(&metadata["name"])),
                };
            }
            Event::Synced(_) | Event::Failed(_) => {}
        }
    }

    fn note_refusal(&mut self, event: Event) {
        let (Event::Listed(event) | Event::Changed(event)) = event else { return };
        let event: Value = json::parse(event).unwrap_or_default();
        let times = [&event["lastTimestamp"], &event["eventTime"], &event["series"]["lastObservedTime"]];
        let at = times.into_iter().filter_map(time).max();
        if self.last_refusal.as_ref().is_none_or(|last| last.at <= at) {
            self.last_refusal = Some(Refusal { at, message: explain(&event) });
        }
    }
}

fn time(value: &Value) -> Option<Timestamp> {
    text(value).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_refusal_is_the_cause_only_until_a_later_pod_is_created() {
        let pod = |at: &str| json::bytes(&json!({"metadata": {"name": at, "creationTimestamp": at}}));
        let refusal = json!({"reason": "FailedCreate", "message": "quota", "lastTimestamp": "2030-01-01T00:00:05Z"});
        let mut findings = Findings::default();
        findings.note_refusal(Event::Listed(&json::bytes(&refusal)));
        findings.note_pod(Event::Listed(&pod("2030-01-01T00:00:05Z")));
        assert_eq!(findings.cause().as_deref(), Some("FailedCreate: quota"));
        findings.note_pod(Event::Changed(&pod("2030-01-01T00:00:06Z")));
        assert_eq!(findings.cause(), None);
    }
}
