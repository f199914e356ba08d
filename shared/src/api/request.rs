//! What a person asks of the hub with `hubctl`: an annotation on the object that it concerns.
//!
//! It is not in a spec, so that no commit or `hubctl apply` undoes it. Each names what its author was shown, and is
//! refused once that has changed.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Listing;
use crate::{content::Digest, name::BundleName};

pub const REQUEST_ANNOTATION: &str = "fairlead.dev/request";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub ask: Ask,
    /// The user that the API server took hubctl for.
    pub by: String,
    /// Tells this request from the others.
    pub at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ask {
    /// On a Bundle or GitRepo: the [`Awaiting`] with this id.
    Approve(String),
    /// On a Bundle.
    Rollback { from: u32, to: u32, now: bool },
    /// On a Bundle, at this latest revision.
    Retry(u32),
    /// On a Work, with its [`order_id`](super::WorkSpec::order_id).
    Prune(String),
    /// On a Work, likewise.
    Restore(String),
    /// On a Work.
    Hold(Timestamp),
    /// On a Cluster: remove these orphans, or with `forget` only their records.
    Orphans { bundles: Vec<BundleName>, forget: bool },
}

impl Request {
    pub fn on(object: &ObjectMeta) -> Option<Self> {
        serde_json::from_str(object.annotations.as_ref()?.get(REQUEST_ANNOTATION)?).ok()
    }
}

/// The hub's answer to the last request on a Bundle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reply {
    /// The request's own time.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// Why it was not carried out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
}

/// Something that goes ahead only after `hubctl approve`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Awaiting {
    pub kind: ApprovalKind,
    /// Changes whenever what would be approved does.
    pub id: String,
    pub message: String,
    /// The clusters or Bundles concerned.
    pub names: Listing<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ApprovalKind {
    Stage,
    Removal,
}

/// A short name for exactly this state of affairs.
pub fn id_of(subject: &impl Serialize) -> String {
    Digest::of(&crate::json::bytes(subject)).short(10)
}
