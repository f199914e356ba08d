//! A GitRepo: a repository whose directories are Bundles.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Awaiting, Counts, HelmCredential, Listing, NameRef, Period, Policy, ServiceAccountRef, Target, is_default,
};
use crate::name::BundleName;

/// The latest commit has been fetched, and each of its directories is stored as a Bundle.
pub const SYNCED: &str = "Synced";
/// On a GitRepo. Any new value makes the hub look at the repository now.
pub const SYNC_ANNOTATION: &str = "fairlead.dev/sync";
/// On a GitRepo's Bundle: its directory, and the commit that last changed it.
pub const PATH_ANNOTATION: &str = "fairlead.dev/path";
pub const COMMIT_ANNOTATION: &str = "fairlead.dev/commit";

/// A git repository. Each of its bundle directories becomes a Bundle. Deleting it leaves those in place.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "fairlead.dev", version = "v1alpha1", kind = "GitRepo", namespaced, status = "GitRepoStatus")]
#[kube(category = "fairlead", shortname = "flr", doc = "A git repository whose directories become Bundles.")]
#[kube(printcolumn(name = "Repo", type_ = "string", json_path = ".spec.repo"))]
#[kube(printcolumn(name = "Commit", type_ = "string", json_path = ".status.commit"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.ready"))]
#[kube(printcolumn(name = "State", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(
    name = "Message",
    type_ = "string",
    priority = 1,
    json_path = ".status.conditions[?(@.type==\"Ready\")].message"
))]
#[serde(rename_all = "camelCase")]
pub struct GitRepoSpec {
    /// An `https://`, `http://` or `ssh://` URL, or `user@host:path`. Credentials belong in `secretRef`.
    #[schemars(length(max = 2048), pattern(r"^(https?://[^@/\s]+/|ssh://([\w.-]+@)?[^@/\s]+/|[\w.-]+@[\w.-]+:)\S*$"))]
    pub repo: String,
    /// Defaults to the repository's default branch.
    #[serde(default, rename = "ref", skip_serializing_if = "is_default")]
    pub reference: GitRef,
    /// Directories to look for Bundles in, as globs such as `apps/*`. Defaults to the whole repository.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub paths: Vec<String>,
    /// How often to look for a new commit. Defaults to 1m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interval: Option<Period>,
    /// A Secret with `username`, `password` and `ca.crt`, or with `ssh-privatekey` and `known_hosts`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<NameRef>,
    /// Credentials for the charts that the repository's files name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub helm_credentials: Vec<HelmCredential>,
    /// The clusters for every Bundle. A file's own `targets` can only narrow them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub targets: Vec<Target>,
    /// Beats the policies in the repository's files, field by field.
    #[serde(default, skip_serializing_if = "is_default")]
    pub policy: Policy,
    /// Beats the account in the repository's files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service_account: Option<ServiceAccountRef>,
    /// Stops fetching, pushing and writing Bundles. They stay as they are.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: bool,
    /// How the commits of its ImageScans are made.
    #[serde(default, skip_serializing_if = "is_default")]
    pub image_commit: ImageCommit,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("maxProperties" = 1))]
pub struct GitRef {
    /// Follows this branch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^[^\s~^:?*\[\\]+$"))]
    pub branch: Option<String>,
    /// Follows this tag.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^[^\s~^:?*\[\\]+$"))]
    pub tag: Option<String>,
    /// In full.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^([0-9a-f]{40}|[0-9a-f]{64})$"))]
    pub commit: Option<String>,
    /// The highest tag in a range such as `^1.2` or `>=1.0.0 <2.0.0`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub semver: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImageCommit {
    /// Defaults to `Fairlead`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub author_name: Option<String>,
    /// Defaults to `fairlead@localhost`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub author_email: Option<String>,
    /// `${{ images }}` stands for the new images. Defaults to `Update ${{ images }}`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096))]
    pub message: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GitRepoStatus {
    #[serde(default)]
    pub observed_generation: i64,
    /// The last commit that was read.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub commit: String,
    /// The branch or tag that led to it.
    #[serde(default, rename = "ref", skip_serializing_if = "String::is_empty")]
    pub reference: String,
    /// The value of the `fairlead.dev/sync` annotation that has been acted on.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub observed_sync: String,
    /// Not all of the commit is stored as Bundles, so none of them prunes anything.
    #[serde(default, skip_serializing_if = "is_default")]
    pub incomplete: bool,
    /// How many Bundles it had when none was last waiting to be deleted. The brake measures removals against this.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_whole: u32,
    /// Ready Bundles out of those that have targets, such as `2/3`.
    #[serde(default)]
    pub ready: String,
    /// Each Bundle by the state of its worst cluster.
    #[serde(default)]
    pub bundles: Counts,
    /// What is wrong in the commit's files.
    #[serde(default, skip_serializing_if = "Listing::is_empty")]
    pub errors: Listing<FileError>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub awaiting: Option<Awaiting>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct FileError {
    /// From the repository's top, with a line if that is known. A directory if no one file is at fault.
    pub file: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bundle: Option<BundleName>,
    pub cause: String,
}

impl std::fmt::Display for FileError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.file, self.cause)
    }
}
