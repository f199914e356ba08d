//! What a kubelet would report of a pod, as a pure function of the words in its image names.
//!
//! | Image contains | A container that serves | One that runs to completion |
//! |---|---|---|
//! | `missing` | waits in `ImagePullBackOff` | the same |
//! | `crash` | waits in `CrashLoopBackOff` | exits with 1, and the pod fails |
//! | `slow` | runs, but is not ready until released | runs until released |
//! | none of these | runs and is ready | exits with 0 |
//!
//! Init containers go first and in order, and one that is stuck holds back the rest.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::Ipv4Addr;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{
    Container, ContainerState, ContainerStateRunning, ContainerStateTerminated, ContainerStateWaiting, ContainerStatus,
    Pod, PodCondition, PodIP, PodSpec, PodStatus,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use super::RELEASE_ANNOTATION;

#[derive(Clone, Copy, PartialEq)]
enum State {
    AwaitingInit,
    Unpullable,
    CrashLooping,
    Unready,
    Ready,
    Exited(i32),
}

/// The status to report, unless the pod has it already or has finished.
pub(super) fn next(pod: &Pod, spec: &PodSpec, now: Timestamp) -> Option<PodStatus> {
    let old = pod.status.clone().unwrap_or_default();
    if matches!(old.phase.as_deref(), Some("Succeeded" | "Failed")) {
        return None;
    }
    let (init, main) = states(pod, spec);
    let started = old.start_time.clone().unwrap_or(Time(now));
    let report = |containers: &[Container], states: &[State]| {
        let statuses = containers.iter().zip(states).map(|(container, &state)| describe(container, state, &started));
        Some(statuses.collect::<Vec<_>>()).filter(|statuses| !statuses.is_empty())
    };
    let ip = address(pod).to_string();
    let mut new = PodStatus {
        phase: Some(phase(&init, &main).to_owned()),
        init_container_statuses: report(spec.init_containers.as_deref().unwrap_or_default(), &init),
        container_statuses: report(&spec.containers, &main),
        pod_ip: Some(ip.clone()),
        pod_ips: Some(vec![PodIP { ip }]),
        start_time: Some(started),
        ..old.clone()
    };
    let ready = main.iter().all(|&state| state == State::Ready);
    let conditions = new.conditions.get_or_insert_default();
    set_condition(conditions, "Initialized", !main.contains(&State::AwaitingInit), now);
    set_condition(conditions, "ContainersReady", ready, now);
    set_condition(conditions, "Ready", ready, now);
    (new != old).then_some(new)
}

/// The states of the init containers, and of the others.
fn states(pod: &Pod, spec: &PodSpec) -> (Vec<State>, Vec<State>) {
    let pod_completes = matches!(spec.restart_policy.as_deref(), Some("Never" | "OnFailure"));
    let released = pod.annotations().contains_key(RELEASE_ANNOTATION);
    // The Job controller keeps its finalizer on a deleted pod until the pod is reported to have ended.
    let killed = pod_completes && pod.metadata.deletion_timestamp.is_some();
    let state = |container: &Container, completes: bool, blocked: bool| {
        let says = |word| container.image.as_deref().is_some_and(|image| image.contains(word));
        match () {
            () if killed => State::Exited(143),
            () if blocked => State::AwaitingInit,
            () if says("missing") => State::Unpullable,
            () if says("crash") && pod_completes => State::Exited(1),
            () if says("crash") => State::CrashLooping,
            () if says("slow") && !released => State::Unready,
            () if completes => State::Exited(0),
            () => State::Ready,
        }
    };

    let mut blocked = false;
    let mut init = Vec::new();
    for container in spec.init_containers.iter().flatten() {
        let is_sidecar = container.restart_policy.as_deref() == Some("Always");
        let state = state(container, pod_completes || !is_sidecar, blocked);
        blocked = !matches!(state, State::Ready | State::Exited(0));
        init.push(state);
    }
    (init, spec.containers.iter().map(|container| state(container, pod_completes, blocked)).collect())
}

fn phase(init: &[State], main: &[State]) -> &'static str {
    let failed = |states: &[State]| states.iter().any(|state| matches!(state, State::Exited(1..)));
    if failed(init) {
        "Failed"
    } else if main.iter().any(|state| matches!(state, State::AwaitingInit | State::Unpullable)) {
        "Pending"
    } else if !main.iter().all(|state| matches!(state, State::Exited(_))) {
        "Running"
    } else if failed(main) {
        "Failed"
    } else {
        "Succeeded"
    }
}

fn describe(container: &Container, state: State, at: &Time) -> ContainerStatus {
    let image = container.image.clone().unwrap_or_default();
    let waiting = |reason: &str, message| ContainerState {
        waiting: Some(ContainerStateWaiting { reason: Some(reason.to_owned()), message }),
        ..Default::default()
    };
    let exited = |exit_code| ContainerState {
        terminated: Some(ContainerStateTerminated {
            exit_code,
            reason: Some(if exit_code == 0 { "Completed" } else { "Error" }.to_owned()),
            started_at: Some(at.clone()),
            finished_at: Some(at.clone()),
            ..Default::default()
        }),
        ..Default::default()
    };
    let current = match state {
        State::AwaitingInit => waiting("PodInitializing", None),
        State::Unpullable => waiting("ImagePullBackOff", Some(format!("Back-off pulling image \"{image}\""))),
        State::CrashLooping => {
            waiting("CrashLoopBackOff", Some(format!("back-off 40s restarting failed container={}", container.name)))
        }
        State::Unready | State::Ready => ContainerState {
            running: Some(ContainerStateRunning { started_at: Some(at.clone()) }),
            ..Default::default()
        },
        State::Exited(code) => exited(code),
    };
    let crashing = state == State::CrashLooping;
    ContainerStatus {
        name: container.name.clone(),
        image,
        ready: state == State::Ready,
        started: Some(current.running.is_some()),
        restart_count: if crashing { 3 } else { 0 },
        state: Some(current),
        // The API server returns an empty state rather than none, and the two must compare equal.
        last_state: Some(if crashing { exited(1) } else { ContainerState::default() }),
        ..Default::default()
    }
}

fn set_condition(conditions: &mut Vec<PodCondition>, kind: &str, holds: bool, now: Timestamp) {
    let status = if holds { "True" } else { "False" };
    if !conditions.iter().any(|condition| condition.type_ == kind && condition.status == status) {
        conditions.retain(|condition| condition.type_ != kind);
        conditions.push(PodCondition {
            type_: kind.to_owned(),
            status: status.to_owned(),
            last_transition_time: Some(Time(now)),
            ..Default::default()
        });
    }
}

/// A stable address in 10.128.0.0/9, without which the pod would be in no Service's endpoints. Nothing answers there.
fn address(pod: &Pod) -> Ipv4Addr {
    let mut hasher = DefaultHasher::new();
    pod.metadata.uid.hash(&mut hasher);
    let [b, c, d, ..] = hasher.finish().to_le_bytes();
    Ipv4Addr::new(10, b | 0x80, c, d)
}
