//! A Bundle: what to deploy, and where.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Amendment, Awaiting, Counts, Dependency, Free, HealthRule, Helm, HelmCredential, Kustomize, Labels, Listing,
    Override, Patch, Period, Policy, Reply, Rollout, ServiceAccountRef, StageStatus, State, Target, Wait, condition,
    is_default,
};
use crate::{
    content::Digest,
    facts::Facts,
    name::{ClusterName, ComponentName, StageName},
};

/// The spec has rendered into a revision. While this is false, the last good revision stays.
pub const RENDERED: &str = "Rendered";
/// The reason of a Bundle, or of its place on one cluster, whose render has failed.
pub const RENDER_FAILED: &str = "RenderFailed";
/// The reason of a Bundle's place on a cluster that has caused too many renders of late.
pub const RENDER_DEFERRED: &str = "RenderDeferred";
/// The reason of a Bundle whose clusters are to have an earlier revision than its spec.
pub const ROLLED_BACK: &str = "RolledBack";
/// A cluster is Ready at the latest revision, and so was every other target but those that were away before their order.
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
    /// If there are any, a target must match one of these too. A GitRepo sets this, so that files cannot widen its targets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub within: Vec<Target>,
    /// A directory's files in the content store. `hubctl apply` or a GitRepo sets this.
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
    /// How the agent treats the objects.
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
    /// For the charts that have no `secretRef` of their own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub helm_credentials: Vec<HelmCredential>,
    /// Must be Ready on a cluster before that gets a new revision of this Bundle. They are removed after it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub depends_on: Vec<Dependency>,
    /// Without one, every cluster gets a new revision at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,
    /// Holds new revisions and withdrawals. Drift is still repaired.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: bool,
}

/// The part of a spec that says which clusters get it, and when.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Reach {
    pub targets: Vec<Target>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub within: Vec<Target>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<Dependency>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,
}

impl BundleSpec {
    pub fn reach(&self) -> Reach {
        Reach {
            targets: self.targets.clone(),
            within: self.within.clone(),
            depends_on: self.depends_on.clone(),
            rollout: self.rollout.clone(),
        }
    }

    /// The overrides that apply to a cluster, in order, each with its position.
    pub fn overrides_for(&self, cluster: &Facts) -> Vec<(usize, &Override)> {
        let mut matching = Vec::new();
        for (index, one) in self.overrides.iter().enumerate().filter(|(_, one)| one.target().allows(cluster)) {
            matching.push((index, one));
            if one.last {
                break;
            }
        }
        matching
    }

    /// What a revision is made of: all but the reach and the pause.
    pub fn substance(&self) -> Self {
        let (targets, within, depends_on, rollout, paused) = Default::default();
        Self { targets, within, depends_on, rollout, paused, ..self.clone() }
    }
}

impl Reach {
    pub fn includes(&self, cluster: &Facts) -> bool {
        let any = |targets: &[Target]| targets.iter().any(|target| target.matches(cluster));
        !cluster.is_purged && any(&self.targets) && (self.within.is_empty() || any(&self.within))
    }
}

/// On a Bundle whose files say `paused`, to tell that from a pause by hand.
pub const PAUSED_IN_FILES: &str = "fairlead.dev/paused-in-files";

impl Bundle {
    /// A new spec from the files does not end such a pause.
    pub fn is_paused_by_hand(&self) -> bool {
        self.spec.paused && !self.annotations().contains_key(PAUSED_IN_FILES)
    }

    /// Its status, if that is about its present spec.
    pub fn observed(&self) -> Option<&BundleStatus> {
        self.status.as_ref().filter(|status| Some(status.observed_generation) == self.metadata.generation)
    }

    /// What its status says of having no hub, if it has none.
    pub fn unserved(&self) -> Option<&str> {
        let ready = condition(&self.status.as_ref()?.conditions, super::READY)?;
        (ready.reason == super::SHARD_UNSERVED).then_some(&ready.message)
    }

    /// The revision that its clusters are to have, once its present spec has rendered.
    pub fn settled_revision(&self) -> Option<u32> {
        let is_rendered =
            |it: &&BundleStatus| condition(&it.conditions, RENDERED).is_some_and(|it| it.status == "True");
        self.observed().filter(is_rendered)?.revision
    }

    /// The GitRepo that it comes from.
    pub fn git_repo(&self) -> Option<&str> {
        self.labels().get(super::GIT_REPO_LABEL).map(String::as_str)
    }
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
    /// A Helm chart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub helm: Option<Helm>,
    /// A kustomization.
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
    /// Replaces the Bundle's field by field, except that `ignore` and `alsoDelete` add up.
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
    /// The revision that its clusters are to have: the latest that rendered, or the one that it was rolled back to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<u32>,
    /// It is rolled back, or would be if that revision failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub provisional: bool,
    /// Ready clusters out of targeted ones, such as `2/3`.
    #[serde(default)]
    pub ready: String,
    #[serde(default)]
    pub clusters: Counts,
    /// The clusters that are not Ready, worst first.
    #[serde(default, skip_serializing_if = "Listing::is_empty")]
    pub not_ready: Listing<Placement>,
    /// The clusters that went offline after they were given the revision, and before they were Ready with it.
    #[serde(default, skip_serializing_if = "Listing::is_empty")]
    pub cut_off: Listing<ClusterName>,
    /// The last stage that has started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<StageName>,
    /// If it has a `rollout`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<StageStatus>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub awaiting: Vec<Awaiting>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply: Option<Reply>,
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

impl Placement {
    pub fn new(cluster: &ClusterName, state: State, reason: impl ToString, message: impl Into<String>) -> Self {
        Self { state, cluster: cluster.clone(), reason: reason.to_string(), message: message.into() }
    }

    pub fn pending(cluster: &ClusterName, wait: &Wait) -> Self {
        Self::new(cluster, State::Pending, wait.reason, &wait.message)
    }
}
