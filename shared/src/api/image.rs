//! An ImageScan: the newest tag of an image, kept up to date in a GitRepo's files.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{NameRef, Period, is_default};
use crate::name::GitRepoName;

/// The fields that are marked for this scan have its tag, in the GitRepo's latest commit.
pub const COMMITTED: &str = "Committed";

/// Picks a tag of an image, and commits it to the marked fields of a GitRepo.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "fairlead.dev", version = "v1alpha1", kind = "ImageScan", namespaced, status = "ImageScanStatus")]
#[kube(category = "fairlead", shortname = "fli", doc = "Picks a tag of an image, and commits it to a GitRepo.")]
#[kube(printcolumn(name = "Image", type_ = "string", json_path = ".spec.image"))]
#[kube(printcolumn(name = "Tag", type_ = "string", json_path = ".status.latestTag"))]
#[kube(printcolumn(name = "State", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"))]
#[kube(printcolumn(name = "Git", type_ = "string", json_path = ".status.conditions[?(@.type==\"Committed\")].reason"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct ImageScanSpec {
    /// As in a pod, without a tag: `nginx`, `ghcr.io/acme/shop`.
    #[schemars(
        length(max = 255),
        pattern(r"^([A-Za-z0-9.-]+(:[0-9]+)?/)?[a-z0-9][a-z0-9._-]*(/[a-z0-9][a-z0-9._-]*)*$")
    )]
    pub image: String,
    /// How often to list the tags. Defaults to 5m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interval: Option<Period>,
    /// Defaults to the highest release by semantic version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub policy: TagPolicy,
    /// A regular expression. Only the tags that it matches as a whole are considered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    pub filter: Option<String>,
    /// A Secret with `.dockerconfigjson`, or `username` and `password`, and `ca.crt` for a private CA.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<NameRef>,
    /// For a registry without TLS.
    #[serde(default, skip_serializing_if = "is_default")]
    pub plain_http: bool,
    /// The GitRepo to commit to. Without one, the tag is only recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub git_repo: Option<GitRepoName>,
    /// The name in the markers `# {"$imagescan": "NAME"}`. Defaults to the ImageScan's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^[^:\s]+$"))]
    pub tag_name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("maxProperties" = 1))]
pub struct TagPolicy {
    /// Picks the highest semantic version in a range.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub semver: Option<Semver>,
    /// Picks by the order of the tags' text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alphabetical: Option<Alphabetical>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Semver {
    /// Such as `^1.2`, `1.x` or `>=1.0.0 <2.0.0`.
    #[schemars(length(min = 1, max = 256))]
    pub range: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Alphabetical {
    /// The last tag in this order is picked: `asc` (the default) picks Z, and `desc` picks A.
    #[serde(default)]
    pub order: Direction,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    #[default]
    #[serde(alias = "ASC")]
    Asc,
    #[serde(alias = "DESC")]
    Desc,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImageScanStatus {
    #[serde(default)]
    pub observed_generation: i64,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub latest_tag: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub latest_digest: String,
    /// The last commit that was pushed for this scan.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub last_commit: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}
