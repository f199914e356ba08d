//! When each cluster gets a new revision.

use std::{borrow::Cow, fmt};

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::{Period, Selector, State, Target, is_default};
use crate::name::{BundleName, ClusterName, GroupName, StageName};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rollout {
    /// How many clusters may have the new revision and not be ready. At least one. Defaults to 100%.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_unavailable: Option<Amount>,
    /// How many clusters may fail before the revision counts as failed. Defaults to 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_failures: Option<Amount>,
    /// Halt (the default) gives a failed revision to no further cluster. Rollback also takes it back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_failure: OnFailure,
    /// In order. A cluster is in the first that matches it, and those in none come last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 50), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub stages: Vec<Stage>,
    /// A cluster gets a new revision only during one of these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 50))]
    pub windows: Vec<Window>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    #[default]
    Halt,
    Rollback,
}

/// The clusters for which every one of its `cluster…` fields holds. With none, all that no earlier stage has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Stage {
    pub name: StageName,
    /// The name of one Cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_name: Option<ClusterName>,
    /// Matches the labels of Clusters.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_selector: Option<Selector>,
    /// The name of one ClusterGroup.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_group: Option<GroupName>,
    /// Matches the labels of ClusterGroups.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_group_selector: Option<Selector>,
    /// How many of its clusters must be ready before the next stage. Defaults to all that are not offline or paused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_ready: Option<Amount>,
    /// How long they must stay so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub soak: Option<Period>,
    /// The stage starts only after `hubctl approve stage`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub require_approval: bool,
}

impl Stage {
    pub fn target(&self) -> Target {
        let Self { cluster_name, cluster_selector, cluster_group, cluster_group_selector, .. } = self.clone();
        Target { cluster_name, cluster_selector, cluster_group, cluster_group_selector }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Window {
    /// When it opens: minute, hour, day of month, month, day of week.
    #[schemars(length(max = 256), pattern(r"^\s*\S+(\s+\S+){4}\s*$|^@[a-z]+$|\$\{\{"))]
    pub cron: String,
    /// How long it stays open, such as `3h`.
    pub duration: Period,
    /// Such as `Europe/Berlin`, or `${{ cluster.values.tz }}`. Defaults to UTC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    pub time_zone: Option<String>,
}

/// Bundles of the same workspace: one by name, or all that a selector matches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.name) != has(self.selector)",
    "message": "give either name or selector",
}]))]
pub struct Dependency {
    /// The name of one Bundle.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<BundleName>,
    /// Matches the labels of Bundles.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<Selector>,
    /// The states that are good enough. Defaults to Ready.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub accepted_states: Vec<State>,
}

/// A number of clusters, or a percentage of them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "IntOrString", into = "IntOrString")]
pub enum Amount {
    Count(u32),
    Percent(u32),
}

impl Amount {
    pub fn at_most(self, total: u32) -> u32 {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => total * percent / 100,
        }
    }

    /// Never more than there are.
    pub fn at_least(self, total: u32) -> u32 {
        match self {
            Self::Count(count) => count.min(total),
            Self::Percent(percent) => (total * percent).div_ceil(100),
        }
    }
}

impl TryFrom<IntOrString> for Amount {
    type Error = &'static str;

    fn try_from(written: IntOrString) -> Result<Self, Self::Error> {
        let amount = match written {
            IntOrString::Int(count) => count.try_into().ok().map(Self::Count),
            IntOrString::String(text) => {
                text.strip_suffix('%').and_then(|it| it.parse().ok()).filter(|it| *it <= 100).map(Self::Percent)
            }
        };
        amount.ok_or("give a number such as 2, or a percentage such as 25%")
    }
}

impl From<Amount> for IntOrString {
    fn from(amount: Amount) -> Self {
        match amount {
            Amount::Count(count) => Self::Int(count.try_into().unwrap_or(i32::MAX)),
            Amount::Percent(percent) => Self::String(format!("{percent}%")),
        }
    }
}

impl JsonSchema for Amount {
    fn schema_name() -> Cow<'static, str> {
        "Amount".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-int-or-string": true, "minimum": 0, "maximum": 1_000_000, "pattern": "^(100|[0-9]{1,2})%$"})
    }
}

/// How the rollout of the present revision stands in one stage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StageStatus {
    /// Absent for the clusters that are in no stage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<StageName>,
    pub clusters: u32,
    /// Those that have been given the revision.
    pub updated: u32,
    pub ready: u32,
    /// What its other clusters wait for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting: Option<Wait>,
}

/// Why a cluster does not get a revision yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Wait {
    pub reason: WaitReason,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WaitReason {
    Paused,
    ClusterPaused,
    GroupMissing,
    OutsideWindow,
    InvalidWindow,
    DependencyMissing,
    DependencyCycle,
    DependencyNotReady,
    EarlierStage,
    Soaking,
    AwaitingApproval,
    Budget,
    Halted,
    Braked,
}

impl WaitReason {
    pub fn because(self, message: impl Into<String>) -> Wait {
        Wait { reason: self, message: message.into() }
    }
}

impl fmt::Display for WaitReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
