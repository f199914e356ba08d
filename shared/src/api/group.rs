//! A ClusterGroup: a name for a selection of clusters.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Counts, Listing, Placement, Selector};

/// Clusters that targets, stages and overrides can name together. Deleting it withdraws nothing from them.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "fairlead.dev", version = "v1alpha1", kind = "ClusterGroup", namespaced, status = "ClusterGroupStatus")]
#[kube(category = "fairlead", shortname = "flg", doc = "Clusters that can be named together.")]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.ready"))]
#[kube(printcolumn(name = "State", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
pub struct ClusterGroupSpec {
    /// Matches the labels of Clusters. `{}` matches every one.
    pub selector: Selector,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterGroupStatus {
    #[serde(default)]
    pub observed_generation: i64,
    /// Ready clusters out of all, such as `2/3`.
    #[serde(default)]
    pub ready: String,
    /// Each cluster by the state of its worst Bundle.
    #[serde(default)]
    pub clusters: Counts,
    /// The clusters that are not Ready, worst first.
    #[serde(default, skip_serializing_if = "Listing::is_empty")]
    pub not_ready: Listing<Placement>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}
