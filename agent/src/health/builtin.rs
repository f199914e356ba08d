//! The health of Kubernetes' own kinds. Workloads follow `kubectl rollout status`.

use fairlead_shared::{
    json::{items, text},
    object::{CLAIM, CRD, DEPLOYMENT, JOB, Kind, NAMESPACE, STATEFUL_SET},
};
use serde_json::Value;

use super::{Health, condition, explain, finish, holding, pods};
use crate::record::Finish;

type Check = fn(&Value) -> Health;

const RULES: [(Kind, Check); 13] = [
    (DEPLOYMENT, deployment),
    (STATEFUL_SET, stateful_set),
    (("apps", "DaemonSet"), daemon_set),
    (("apps", "ReplicaSet"), replica_set),
    (("", "ReplicationController"), replica_set),
    (JOB, job),
    (("", "Pod"), pod),
    (("", "Service"), service),
    (CLAIM, claim),
    (NAMESPACE, namespace),
    (CRD, crd),
    (("apiregistration.k8s.io", "APIService"), api_service),
    (("policy", "PodDisruptionBudget"), disruption_budget),
];

pub fn rule(kind: Kind) -> Option<Check> {
    RULES.iter().find(|(listed, _)| *listed == kind).map(|(_, check)| *check)
}

fn status(object: &Value, field: &str) -> i64 {
    object["status"][field].as_i64().unwrap_or_default()
}

fn replicas(object: &Value) -> i64 {
    object["spec"]["replicas"].as_i64().unwrap_or(1)
}

/// Available once the controller has spoken and each count has reached its goal.
fn counted(object: &Value, goals: &[(i64, i64, &str)]) -> Health {
    match goals.iter().find(|(have, want, _)| have < want) {
        _ if status(object, "observedGeneration") == 0 => Health::NotYet("its controller has not seen it yet".into()),
        Some((have, want, what)) => Health::NotYet(format!("{have} of {want} pods are {what}")),
        None => Health::Available,
    }
}

fn deployment(object: &Value) -> Health {
    if object["spec"]["paused"] == true {
        return Health::Paused;
    }
    if let Some(stuck) = condition(object, "Progressing").filter(|it| it["reason"] == "ProgressDeadlineExceeded") {
        return Health::Failed(explain(stuck));
    }
    let (updated, available) = (status(object, "updatedReplicas"), status(object, "availableReplicas"));
    let old = status(object, "replicas") - updated;
    let health = match counted(object, &[(updated, replicas(object), "updated"), (available, updated, "available")]) {
        Health::Available if old > 0 => Health::NotYet(format!("{old} of its pods are still of the old version")),
        health => health,
    };
    with_replica_failure(object, health)
}

/// Gives the reason why pods cannot be created, for the kinds that have it in their status.
fn with_replica_failure(object: &Value, health: Health) -> Health {
    match holding(object, "ReplicaFailure") {
        Some(failure) if health != Health::Available => Health::NotYet(explain(failure)),
        _ => health,
    }
}

fn stateful_set(object: &Value) -> Health {
    let strategy = &object["spec"]["updateStrategy"];
    let partition = strategy["rollingUpdate"]["partition"].as_i64().unwrap_or_default();
    let to_update = if strategy["type"] == "OnDelete" { 0 } else { replicas(object) - partition };
    let (updated, available) = (status(object, "updatedReplicas"), status(object, "availableReplicas"));
    // Pods that are still to be scaled away count as available too, and may hide a new one that is not.
    let surplus = status(object, "replicas") - replicas(object);
    match counted(object, &[(available, replicas(object), "available"), (updated, to_update, "updated")]) {
        Health::Available if surplus > 0 => Health::NotYet(format!("{surplus} of its pods are still to be removed")),
        health => health,
    }
}

fn daemon_set(object: &Value) -> Health {
    let wanted = status(object, "desiredNumberScheduled");
    let to_update = if object["spec"]["updateStrategy"]["type"] == "OnDelete" { 0 } else { wanted };
    let (updated, available) = (status(object, "updatedNumberScheduled"), status(object, "numberAvailable"));
    counted(object, &[(updated, to_update, "updated"), (available, wanted, "available")])
}

fn replica_set(object: &Value) -> Health {
    let available = status(object, "availableReplicas");
    with_replica_failure(object, counted(object, &[(available, replicas(object), "available")]))
}

fn job(object: &Value) -> Health {
    match finish(object) {
        Some(Finish::Failed(why)) => Health::Failed(why),
        Some(_) => Health::Available,
        None if object["spec"]["suspend"] == true => Health::NotYet("it is suspended".into()),
        None => Health::NotYet("it has not finished".into()),
    }
}

fn pod(object: &Value) -> Health {
    let why = |otherwise: &str| pods::cause(object).unwrap_or_else(|| otherwise.into());
    match text(&object["status"]["phase"]) {
        "Succeeded" => Health::Available,
        "Failed" => Health::Failed(why("it has failed")),
        _ if object["spec"]["restartPolicy"] != "Always" => Health::NotYet(why("it has not finished")),
        _ if holding(object, "Ready").is_some() => Health::Available,
        _ => Health::NotYet(why("it is not ready")),
    }
}

fn service(object: &Value) -> Health {
    let is_address = |ingress: &Value| ingress["ip"].is_string() || ingress["hostname"].is_string();
    let has_address = items(&object["status"]["loadBalancer"]["ingress"]).iter().any(is_address);
    if object["spec"]["type"] == "LoadBalancer" && !has_address {
        return Health::NotYet("its load balancer has no address yet".into());
    }
    Health::Available
}

fn namespace(object: &Value) -> Health {
    if object["status"]["phase"] == "Terminating" {
        return Health::NotYet("it is being deleted".into());
    }
    Health::Available
}

fn claim(object: &Value) -> Health {
    match text(&object["status"]["phase"]) {
        "Bound" => Health::Available,
        "Lost" => Health::Failed("it has lost its volume".into()),
        _ => Health::NotYet("it is not bound to a volume yet".into()),
    }
}

fn crd(object: &Value) -> Health {
    match condition(object, "NamesAccepted").filter(|accepted| accepted["status"] == "False") {
        Some(refused) => Health::Failed(explain(refused)),
        None if holding(object, "Established").is_some() => Health::Available,
        None => Health::NotYet("it is not established yet".into()),
    }
}

fn api_service(object: &Value) -> Health {
    match condition(object, "Available") {
        Some(available) if available["status"] == "True" => Health::Available,
        other => Health::NotYet(other.map_or("it is not available yet".into(), explain)),
    }
}

/// A budget is in force however few pods there are, and their health is their workload's to report.
fn disruption_budget(object: &Value) -> Health {
    // The controller cannot count the pods of some owners. It then allows no disruption, and reports no generation.
    if condition(object, "DisruptionAllowed").is_some_and(|allowed| allowed["reason"] == "SyncFailed") {
        return Health::NotTrackable;
    }
    counted(object, &[])
}
