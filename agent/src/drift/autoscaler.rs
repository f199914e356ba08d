//! Telling an autoscaler's count of replicas from a person's.
//!
//! An autoscaler's field manager is named after its program, which differs between distributions. So a count is an
//! autoscaler's if it was written through the scale subresource, not with a person's tool, and some object names the
//! workload as its `scaleTargetRef`.

use fairlead_shared::{
    fields::Manager,
    json::text,
    kube::{ApiError, Path},
    object::{ObjectId, group_of},
};
use serde_json::Value;
use tokio::time::Instant;

use crate::{apply::MANAGER, member::Member};

pub const REPLICAS: &str = "/spec/replicas";

/// The field managers of the tools with which people scale, other than those that have `kubectl` in their names.
const HAND_TOOLS: [&str; 5] = ["oc", "k9s", "dashboard", "headlamp", "Mozilla"];
/// Where an autoscaler says how low it goes. The first that it has counts.
const MINIMUMS: [&str; 5] = [
    "/metadata/annotations/autoscaling.keda.sh~1paused-replicas",
    "/spec/idleReplicaCount",
    "/spec/minReplicaCount",
    "/spec/minReplicas",
    "/spec/constraints/minReplicas",
];

/// Who wrote a workload's present count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ScaledBy {
    Us,
    /// A program, through the scale subresource.
    Program,
    Person,
    /// A scale of zero has no `replicas`, so the API server may record no manager for it.
    UnknownToZero,
}

impl ScaledBy {
    pub fn of(live: &Value) -> Self {
        let path = ["f:spec".into(), "f:replicas".into()];
        let owners: Vec<_> = Manager::all(live).filter(|manager| manager.owns(&path)).collect();
        if owners.is_empty() && replicas(live) == Some(0) {
            Self::UnknownToZero
        } else if owners.iter().any(|owner| owner.subresource() == "scale" && !is_hand_tool(owner.name())) {
            Self::Program
        } else if owners.iter().all(|owner| owner.name() == MANAGER) {
            Self::Us
        } else {
            Self::Person
        }
    }
}

fn is_hand_tool(manager: &str) -> bool {
    manager.contains("kubectl") || HAND_TOOLS.contains(&manager.trim_end_matches(".exe"))
}

pub fn replicas(workload: &Value) -> Option<i64> {
    workload.pointer(REPLICAS)?.as_i64()
}

/// Whether the count is among the fields that we have applied and still own.
pub fn owns_replicas(live: &Value) -> bool {
    Manager::applied(live, MANAGER)["f:spec"]["f:replicas"].is_object()
}

/// What the objects that target one workload say of its count.
pub struct Autoscaler {
    minimum: i64,
    desired: Option<i64>,
}

impl Autoscaler {
    /// Looks with the agent's own rights, since a Bundle's account need have none over autoscalers.
    pub async fn find(member: &Member, id: &ObjectId, live: &Value, since: Instant) -> Result<Option<Self>, ApiError> {
        let horizontal = Path::collection("autoscaling/v2", "horizontalpodautoscalers", &id.namespace);
        let mut found: Vec<Value> = member.kube.list(&horizontal).await?;
        found.retain(|autoscaler| targets(autoscaler, id));
        // KEDA has no HorizontalPodAutoscaler while it is paused, and goes to zero past the one that it has.
        if found.is_empty() || replicas(live) == Some(0) {
            for kind in or_none(member.discovery.definitions.autoscalers(since).await)? {
                let objects: Vec<Value> = or_none(member.kube.list(&kind.collection(&id.namespace)).await)?;
                found.extend(objects.into_iter().filter(|autoscaler| targets(autoscaler, id)));
            }
        }
        let desired = found.iter().find_map(|autoscaler| autoscaler["status"]["desiredReplicas"].as_i64());
        Ok(found.iter().map(minimum).min().map(|minimum| Self { minimum, desired }))
    }

    /// Whether the live count is its choice, or one that we have kept for it.
    pub fn accounts_for(&self, scaled_by: ScaledBy) -> bool {
        match scaled_by {
            ScaledBy::Us | ScaledBy::Program => true,
            ScaledBy::UnknownToZero => self.minimum == 0,
            ScaledBy::Person => false,
        }
    }

    /// The count to return to after a person's, when the agent did not see the autoscaler's last one.
    pub fn count_before(&self, by_hand: i64, in_manifest: i64) -> i64 {
        // An autoscaler that has seen the person's count may have taken it for its own.
        let desired = self.desired.filter(|desired| *desired > 0 && *desired != by_hand);
        desired.unwrap_or(in_manifest.max(self.minimum))
    }
}

/// A kind that has gone has no objects, and an agent with a narrow role must still be able to change a count.
fn or_none<T>(listed: Result<Vec<T>, ApiError>) -> Result<Vec<T>, ApiError> {
    match listed {
        Err(error) if matches!(error.code(), Some(403 | 404)) => Ok(Vec::new()),
        listed => listed,
    }
}

fn targets(autoscaler: &Value, id: &ObjectId) -> bool {
    let target = &autoscaler["spec"]["scaleTargetRef"];
    let group = group_of(text(&target["apiVersion"]));
    // KEDA takes a target without a kind to be a Deployment.
    let kind = target["kind"].as_str().unwrap_or("Deployment");
    kind == id.kind && target["name"] == *id.name && (group.is_empty() || group == id.group)
}

/// The API server gives every HorizontalPodAutoscaler a minimum, and KEDA's default is zero.
fn minimum(autoscaler: &Value) -> i64 {
    let number = |value: &Value| value.as_i64().or_else(|| text(value).parse().ok());
    MINIMUMS.iter().find_map(|pointer| number(autoscaler.pointer(pointer)?)).unwrap_or(0)
}
