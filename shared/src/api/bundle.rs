//! A Bundle: what to deploy, and where.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Amendment, Counts, Free, HealthRule, Helm, Kustomize, Labels, Listing, Override, Patch, Period, Policy,
    ServiceAccountRef, State, Target, is_default,
};
use crate::{
    content::Digest,
    name::{ClusterName, ComponentName},
};

/// The spec has rendered into a revision. While this is false, the last good revision stays.
pub const RENDERED: &str = "Rendered";
/// Every target that can be reached is Ready at the latest revision.
pub const ROLLED_OUT: &str = "RolledOut";

/// Manifests, and the clusters that should run them.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "fairlead.dev", version = "v1alpha1", kind = "Bundle", namespaced, status = "BundleStatus")]
#[kube(category = "fairlead", shortname = "flb", doc = "Manifests, and the clusters that should run them.")]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.ready"))]
#[kube(printcolumn(name = "Revision", type_ = "integer", json_path = ".status.revision"))]
#[kube(printcolumn(name = "State", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(
    name = "Message",
    type_ = "string",
    priority = 1,
    json_path = ".status.conditions[?(@.type==\"Ready\")].message"
))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct BundleSpec {
    /// The clusters that match any entry. With no entries there are none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub targets: Vec<Target>,
    /// A directory's files in the content store. `hubctl apply` sets this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<SourceRef>,
    /// The namespace of objects that name none, created if it is missing. Defaults to `default`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$|\$\{\{"))]
    pub default_namespace: Option<String>,
    /// Inline manifests: short for one component. Whoever can read the Bundle can read them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<Free>,
    /// Installed and upgraded in order, each once the one before is ready, and removed in reverse.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub components: Vec<ComponentSpec>,
    /// Every one that matches a cluster applies, in order. None widens the targets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub overrides: Vec<Override>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub policy: Policy,
    /// Rules for kinds whose readiness the agent cannot tell, or tells wrongly.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub health: Vec<HealthRule>,
    /// Conditions that health leaves out: those that have every field of an entry, such as `{type: Ready, reason: Paused}`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignore_conditions: Vec<Labels>,
    /// The account of the member cluster to act as.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service_account: Option<ServiceAccountRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SourceRef {
    pub digest: Digest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ComponentSpec {
    pub name: ComponentName,
    /// Replaces the Bundle's `defaultNamespace`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$|\$\{\{"))]
    pub namespace: Option<String>,
    /// A file or directory of plain manifests in the source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// Files and folders that are not manifests, by their paths from the directory's top.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
    /// Passes over the documents under `path` that have no `kind`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip_non_objects: bool,
    /// Evaluates `${{ }}` in the manifests of `path` and `resources`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub template: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub helm: Option<Helm>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kustomize: Option<Kustomize>,
    /// Folders in the source's `overlays/`, whose files replace, add to or patch its own, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub overlays: Vec<String>,
    /// Applied to the component's objects last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<Patch>,
    /// Puts every object into the component's namespace, and refuses one that can have none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub force_namespace: bool,
    /// Waits for the component's namespace if it is missing, and does not create it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub existing_namespace: bool,
    /// Inline manifests.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<Free>,
    /// Fields to set on objects that this Bundle does not own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub amend: Vec<Amendment>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub policy: Policy,
    /// How long it may take to become ready before it counts as Failed. Defaults to 5m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Period>,
    /// Accepts a component with no objects, and so prunes all that it had.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_empty: bool,
}

impl ComponentSpec {
    pub fn named(name: ComponentName) -> Self {
        serde_json::from_value(serde_json::json!({"name": name})).expect("every other field has a default")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BundleStatus {
    #[serde(default)]
    pub observed_generation: i64,
    /// The latest revision that rendered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<u32>,
    /// Ready clusters out of targeted ones, such as `2/3`.
    #[serde(default)]
    pub ready: String,
    #[serde(default)]
    pub clusters: Counts,
    /// The clusters that are not Ready, worst first.
    #[serde(default, skip_serializing_if = "Listing::is_empty")]
    pub not_ready: Listing<Placement>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

/// How a Bundle stands on one cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Placement {
    pub state: State,
    pub cluster: ClusterName,
    pub reason: String,
    pub message: String,
}
