//! The health of Kubernetes' own kinds. Workloads follow `kubectl rollout status`.

use fairlead_shared::{
    json::{items, text},
    object::{CLAIM, CRD, DEPLOYMENT, JOB, Kind, NAMESPACE, STATEFUL_SET},
};
use serde_json::Value;

use super::{Health, condition, explain, finish, holding, pods};
use crate::record::Finish;

type Check = fn(&Value) -> Health;

const RULES: [(Kind, Check); 12] = [
    (DEPLOYMENT, deployment),
    (STATEFUL_SET, stateful_set),
    (("apps", "DaemonSet"), daemon_set),
    (("apps", "ReplicaSet"), replica_set),
    (JOB, job),
    (("", "Pod"), pod),
    (("", "Service"), service),
    (CLAIM, claim),
    (NAMESPACE, |_| Health::Available),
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
    if let Some(stuck) = condition(object, "Progressing").filter(|it| it["reason"] == "ProgressDeadlineExceeded") {
        return Health::Failed(explain(stuck));
    }
    let (updated, available) = (status(object, "updatedReplicas"), status(object, "availableReplicas"));
    let old = status(object, "replicas") - updated;
    let health = match counted(object, &[(updated, replicas(object), "updated"), (available, updated, "available")]) {
        Health::Available if old > 0 => Health::NotYet(format!("{old} of its pods are still of the old version")),
        health => health,
    };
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
    counted(object, &[(available, replicas(object), "available"), (updated, to_update, "updated")])
}

fn daemon_set(object: &Value) -> Health {
    let wanted = status(object, "desiredNumberScheduled");
    let to_update = if object["spec"]["updateStrategy"]["type"] == "OnDelete" { 0 } else { wanted };
    let (updated, available) = (status(object, "updatedNumberScheduled"), status(object, "numberAvailable"));
    counted(object, &[(updated, to_update, "updated"), (available, wanted, "available")])
}

fn replica_set(object: &Value) -> Health {
    counted(object, &[(status(object, "availableReplicas"), replicas(object), "available")])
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
    if object["spec"]["type"] == "LoadBalancer" && items(&object["status"]["loadBalancer"]["ingress"]).is_empty() {
        return Health::NotYet("its load balancer has no address yet".into());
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

/// A budget that allows no disruption right now is doing its job, so only too few healthy pods count against it.
fn disruption_budget(object: &Value) -> Health {
    if status(object, "expectedPods") == 0 {
        return counted(object, &[]);
    }
    counted(object, &[(status(object, "currentHealthy"), status(object, "desiredHealthy"), "healthy")])
}
