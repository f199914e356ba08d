//! A Cluster: one member of the fleet.

use k8s_openapi::{
    ByteString,
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Counts, Free, Listing, Window, condition, is_default};
use crate::{content::Digest, name::BundleName};

/// The agent holds a stream to a live hub, and can reach its own API server.
pub const ONLINE: &str = "Online";
/// A second agent presents the same identity, and is being refused. Absent otherwise.
pub const DUPLICATED: &str = "Duplicated";

/// A member cluster. Its labels decide which Bundles it gets.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "fairlead.dev", version = "v1alpha1", kind = "Cluster", namespaced, status = "ClusterStatus")]
#[kube(category = "fairlead", shortname = "flc", doc = "A member cluster. Its labels decide which Bundles it gets.")]
#[kube(printcolumn(name = "Online", type_ = "string", json_path = ".status.conditions[?(@.type==\"Online\")].status"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.ready"))]
#[kube(printcolumn(name = "Kubernetes", type_ = "string", json_path = ".status.kubernetesVersion"))]
#[kube(printcolumn(name = "Agent", type_ = "string", json_path = ".status.agentVersion"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct ClusterSpec {
    /// For templates: `${{ cluster.values.region }}`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Free,
    /// Holds new revisions and withdrawals of every Bundle. Drift is still repaired.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: bool,
    /// It is a target of no Bundle, so all are removed from it. `hubctl cluster leave --purge` sets this.
    #[serde(default, skip_serializing_if = "is_default")]
    pub purge: bool,
    /// It gets a new revision of any Bundle only during one of these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 50))]
    pub windows: Vec<Window>,
    /// Set on joining. With `publicKey` it is the cluster's identity, which so survives a restore from YAML.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The agent's public key (SubjectPublicKeyInfo in DER), set on joining.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "byte"))]
    pub public_key: Option<ByteString>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    #[serde(default)]
    pub observed_generation: i64,
    /// The agent's stream, while it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connection: Option<Connection>,
    /// When the cluster was last known to be online. Absent while it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_seen: Option<Time>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub agent_version: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub kubernetes_version: String,
    /// The member's version and APIs, in the content store.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub platform: Option<Digest>,
    /// Ready Bundles out of those that target this cluster, such as `2/3`.
    #[serde(default)]
    pub ready: String,
    #[serde(default)]
    pub bundles: Counts,
    /// Bundles that the agent keeps in place although the hub has no Work or no Bundle for them.
    #[serde(default, skip_serializing_if = "Listing::is_empty")]
    pub orphans: Listing<BundleName>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Connection {
    /// The Lease of the hub replica that holds the stream.
    pub replica: String,
    /// Tells this stream from the cluster's earlier ones.
    pub stream: String,
    /// Tells the agent's process from any other.
    #[serde(default)]
    pub agent: String,
    pub since: Time,
}

impl Cluster {
    pub fn has_identity(&self, id: &str, key: &[u8]) -> bool {
        self.spec.id.as_deref() == Some(id) && self.spec.public_key.as_ref().is_some_and(|stored| stored.0 == key)
    }

    pub fn connection(&self) -> Option<&Connection> {
        self.status.as_ref()?.connection.as_ref()
    }

    /// Why the cluster is Offline, as a reason and a message, or `None` while it is online.
    pub fn offline(&self) -> Option<(&str, &str)> {
        match self.status.as_ref().and_then(|status| condition(&status.conditions, ONLINE)) {
            Some(online) if online.status == "True" => None,
            Some(online) => Some((&online.reason, &online.message)),
            None => Some(NEVER_CONNECTED),
        }
    }
}

pub const NEVER_CONNECTED: (&str, &str) = ("NeverConnected", "no agent has connected yet");
