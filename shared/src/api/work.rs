//! A Work: the hub's order for one Bundle on one Cluster, and the agent's answer.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    BUNDLE_LABEL, CONTENT_UNAVAILABLE, Cluster, DeletionPolicies, Listing, Placement, Report, State, id_of, is_default,
};
use crate::{
    content::Digest,
    kube::{Path, Typed},
    name::{BundleName, ClusterName, GroupName},
    object::ObjectId,
};

/// The reason of a removal that waits for its cluster.
const OFFLINE: &str = "Offline";

/// One Bundle on one Cluster. The hub writes it; deleting it deletes nothing else.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "fairlead.dev", version = "v1alpha1", kind = "Work", namespaced, status = "WorkStatus")]
#[kube(category = "fairlead", shortname = "flw", doc = "One Bundle on one Cluster. The hub writes it.")]
#[kube(printcolumn(name = "Bundle", type_ = "string", json_path = ".spec.bundle"))]
#[kube(printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.cluster"))]
#[kube(printcolumn(name = "Revision", type_ = "integer", json_path = ".spec.revision"))]
#[kube(printcolumn(name = "State", type_ = "string", json_path = ".status.state"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "Message", type_ = "string", priority = 1, json_path = ".status.message"))]
#[serde(rename_all = "camelCase")]
pub struct WorkSpec {
    pub bundle: BundleName,
    pub cluster: ClusterName,
    /// The hub's time for this order. An agent holds an order that is older than its record.
    pub ordered_at: MicroTime,
    pub revision: u32,
    /// The rendered manifests in the content store.
    pub content: Digest,
    /// Of all that the content was rendered from, if that depends on the cluster. It is rendered again when this changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs: Option<Digest>,
    /// The content before this, which the agent may be sent a difference from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<Digest>,
    /// The cluster has had other content of this same revision.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rerendered: bool,
    /// Orders the Bundle's removal from the cluster, and says why.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub removal: Option<Removal>,
    /// Since when the cluster had been offline at the time of this order, if it was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offline_since: Option<Time>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub terms: Terms,
    /// The ClusterGroups that had a say in this order. While one is missing, the order stands.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<GroupName>,
    /// The Bundles that stay on the cluster until this one has gone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<BundleName>,
}

/// How the agent is to carry an order out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Terms {
    /// Why nothing may be pruned or removed yet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep_all: Option<String>,
    /// What the Bundle allows to be deleted now, where that may not be what the agent's content says. The more cautious counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy: Option<Box<DeletionPolicies>>,
    /// Objects that the content lacks only because the member's answers have changed. Pruning them needs approval. If not all are listed, all pruning does.
    #[serde(default, skip_serializing_if = "Listing::is_empty")]
    pub undecided: Listing<ObjectId>,
    /// The content has changed only because the member's answers have. Replacing an object for that needs approval.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by_member: bool,
    /// Someone has approved pruning, whether or not the revision is Ready.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prune_now: bool,
    /// The removal ends the agent's record, and leaves every object in place.
    #[serde(default, skip_serializing_if = "is_default")]
    pub abandon: bool,
    /// The cluster has had a later revision, so no Job or hook runs for this one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollback: bool,
    /// The revision has failed elsewhere, so an agent that has not begun on it must not.
    #[serde(default, skip_serializing_if = "is_default")]
    pub halted: bool,
    /// Whenever this rises, what has failed is tried again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempt: u32,
    /// No drift is repaired before this time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub hold_until: Option<Timestamp>,
}

impl WorkSpec {
    /// Names what the order would do to the cluster, whatever its terms.
    pub fn order_id(&self) -> String {
        id_of(&(&self.bundle, &self.cluster, self.revision, self.content, self.removal.is_some()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Removal {
    BundleDeleted,
    NoLongerTargeted,
    /// Someone has asked for the end of a Bundle that the hub had no Work for.
    Orphaned,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkStatus {
    /// The generation of the order that the agent has answered.
    #[serde(default)]
    pub observed_generation: i64,
    #[serde(flatten)]
    pub report: Report,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

impl Work {
    /// Unambiguous whatever the two names are, since the hash tells `a-b` on `c` from `a` on `b-c`.
    pub fn name_for(bundle: &BundleName, cluster: &ClusterName) -> String {
        format!("{bundle}-{cluster}-{}", Digest::of(format!("{bundle}/{cluster}").as_bytes()).short(8))
    }

    pub fn of_bundle(workspace: &str, bundle: &BundleName) -> Path {
        Self::collection(workspace).labels(&format!("{BUNDLE_LABEL}={bundle}"))
    }

    /// The agent's report on the present order, if it has made one and still stands by it.
    pub fn answer(&self) -> Option<&Report> {
        let status = self.status.as_ref().filter(|status| Some(status.observed_generation) == self.metadata.generation);
        status.map(|status| &status.report).filter(|report| report.state != State::Offline && report.reason != OFFLINE)
    }

    /// Whether the agent has ever said that it has the content of this order.
    pub fn has_reported(&self) -> bool {
        let Some(status) = &self.status else { return false };
        // A report names only the revision, which does not tell one render of it from the next.
        let is_this_render = !self.spec.rerendered || Some(status.observed_generation) == self.metadata.generation;
        status.report.revision == Some(self.spec.revision) && is_this_render
    }

    /// Whether the agent's last word was that it had carried this order out, even if the cluster has gone offline since.
    pub fn was_ready(&self) -> bool {
        let components = self.status.as_ref().map_or(&[][..], |status| &status.report.components);
        self.spec.removal.is_none()
            && self.has_reported()
            && !components.is_empty()
            && components.iter().all(|component| component.state == State::Ready)
    }

    /// Whether the cluster was offline before this order and has not been back since, so that the order cannot be why.
    pub fn was_away(&self, cluster: &Cluster) -> bool {
        if cluster.offline().is_none() {
            return false;
        }
        let Some(last_seen) = cluster.status.as_ref().and_then(|status| status.last_seen.as_ref()) else {
            // No agent has ever connected.
            return true;
        };
        // A status has whole seconds, so within one second only the order itself can say which came first.
        self.spec.offline_since.as_ref() == Some(last_seen)
            || last_seen.0.as_second() < self.spec.ordered_at.0.as_second()
    }

    /// Whether the cluster went offline after this order and before it had carried it out. The order may be the cause.
    pub fn is_cut_off(&self, cluster: &Cluster) -> bool {
        cluster.offline().is_some() && !self.was_away(cluster) && !self.was_ready()
    }

    pub fn lacks_content(&self) -> bool {
        self.answer().is_some_and(|report| report.reason == CONTENT_UNAVAILABLE)
    }

    /// Whether its removal has been ordered, and waits for its cluster to come online.
    pub fn awaits_return(&self) -> bool {
        let is_offline =
            |status: &WorkStatus| status.report.state == State::Removing && status.report.reason == OFFLINE;
        self.spec.removal.is_some() && self.status.as_ref().is_some_and(is_offline)
    }

    /// How this Work stands, given its cluster's connection.
    pub fn placement(&self, cluster: &Cluster) -> Placement {
        let (state, reason, message) = match (cluster.offline(), self.answer()) {
            (Some((reason, message)), _) => (State::Offline, reason, message),
            (None, Some(report)) => (report.state, &*report.reason, &*report.message),
            (None, None) => (State::Progressing, "Ordered", "waiting for the agent's report"),
        };
        let (state, reason) = match state {
            State::Offline if self.spec.removal.is_some() => (State::Removing, OFFLINE),
            _ if self.spec.removal.is_some() => (State::Removing, reason),
            _ => (state, reason),
        };
        Placement { state, cluster: self.spec.cluster.clone(), reason: reason.into(), message: message.into() }
    }
}
