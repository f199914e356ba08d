//! The keys of a `fleet.yaml`. One that is not here is an error that names it.

use std::collections::BTreeMap;

use fairlead_shared::{
    api::{Amount, Free, Labels, NameRef, Period, Selector, TagPolicy},
    name::ClusterName,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The whole file, and also one of its `targetCustomizations`: they have the same options.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Options {
    pub name: Option<String>,
    pub labels: Labels,
    pub service_account: Option<String>,
    pub default_namespace: Option<String>,
    pub namespace: Option<String>,
    pub namespace_labels: Labels,
    pub namespace_annotations: Labels,
    pub create_namespace: Option<bool>,
    pub keep_resources: Option<bool>,
    pub delete_namespace: bool,
    #[serde(rename = "deleteCRDResources")]
    pub delete_crd_resources: bool,
    pub yaml: Yaml,
    pub kustomize: Kustomize,
    pub helm: Helm,
    pub correct_drift: Option<CorrectDrift>,
    pub diff: Diff,
    pub ignore: Ignore,

    #[serde(alias = "targets")]
    pub target_customizations: Vec<Options>,
    pub target_customization_mode: Option<Matching>,
    pub override_targets: Vec<Options>,

    pub cluster_name: Option<ClusterName>,
    pub cluster_selector: Option<Selector>,
    pub cluster_group: Option<String>,
    pub cluster_group_selector: Option<Selector>,
    pub do_not_deploy: bool,

    pub paused: bool,
    pub depends_on: Vec<Dependency>,
    pub rollout_strategy: Option<Strategy>,
    pub image_scans: Vec<ImageScan>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Dependency {
    pub name: Option<String>,
    pub selector: Option<Selector>,
    pub accepted_states: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Strategy {
    pub max_unavailable: Option<Amount>,
    pub partitions: Vec<Partition>,
    pub auto_partition_size: Option<Amount>,
    /// A stage waits for all before it, which is within any such limit.
    #[serde(rename = "maxUnavailablePartitions")]
    _max_unavailable_partitions: Option<Amount>,
    /// The size applies to a fleet of any size.
    #[serde(rename = "autoPartitionThreshold")]
    _auto_partition_threshold: u32,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Partition {
    pub name: String,
    pub max_unavailable: Option<Amount>,
    pub cluster_name: Option<ClusterName>,
    pub cluster_selector: Option<Selector>,
    pub cluster_group: Option<String>,
    pub cluster_group_selector: Option<Selector>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ImageScan {
    pub image: String,
    pub tag_name: String,
    pub interval: Option<Period>,
    #[serde(default)]
    pub policy: TagPolicy,
    pub secret_ref: Option<NameRef>,
    #[serde(default)]
    pub suspend: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum Matching {
    FirstMatch,
    AllMatches,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Yaml {
    pub overlays: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Kustomize {
    pub dir: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Helm {
    pub chart: String,
    pub repo: String,
    /// Often written without quotes, and so a number.
    pub version: Value,
    pub release_name: String,
    pub values: Option<Free>,
    pub values_files: Vec<String>,
    pub template_values: BTreeMap<String, String>,
    pub values_from: Vec<ValuesFrom>,
    pub force: bool,
    pub atomic: bool,
    pub take_ownership: bool,
    pub timeout_seconds: i64,
    /// Jobs are always waited for.
    #[serde(rename = "waitForJobs")]
    _wait_for_jobs: bool,
    /// Of Helm's own release records, of which none are written.
    #[serde(rename = "maxHistory")]
    _max_history: u32,
    pub disable_pre_process: bool,
    pub skip_schema_validation: bool,
    pub disable_dependency_update: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ValuesFrom {
    pub config_map_key_ref: Option<KeyRef>,
    pub secret_key_ref: Option<KeyRef>,
}

/// Unlike ours, it has no `optional`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyRef {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct CorrectDrift {
    pub enabled: bool,
    pub force: bool,
    /// Of Helm's own release records too.
    #[serde(rename = "keepFailHistory")]
    _keep_fail_history: bool,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Diff {
    pub compare_patches: Vec<ComparePatch>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ComparePatch {
    pub api_version: Option<String>,
    pub kind: Option<String>,
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub operations: Vec<Operation>,
    pub json_pointers: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Operation {
    pub op: String,
    pub path: String,
    #[serde(rename = "value")]
    _value: Value,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Ignore {
    pub conditions: Vec<Labels>,
}
