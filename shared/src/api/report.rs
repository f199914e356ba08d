//! What an agent says about one Work.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{LISTED, Listing, State, is_default};
use crate::{name::ComponentName, object::ObjectId, text::cut};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub state: State,
    pub reason: String,
    pub message: String,
    /// The revision that the agent holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub components: Vec<ComponentStatus>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub objects: ObjectCounts,
    /// The objects that need attention, worst first.
    #[serde(default, skip_serializing_if = "Listing::is_empty")]
    pub attention: Listing<ObjectStatus>,
    /// What is no longer wanted and has not gone yet. Pruning waits for the revision to be Ready.
    #[serde(default, skip_serializing_if = "Listing::is_empty")]
    pub pruning: Listing<Leaving>,
    /// What the latest pruning or removal left in place.
    #[serde(default, skip_serializing_if = "Listing::is_empty")]
    pub kept: Listing<Leaving>,
    /// The objects that were there before the Bundle, which by default it never deletes. The first 50 are listed.
    #[serde(default, skip_serializing_if = "Listing::is_empty")]
    pub taken_over: Listing<ObjectId>,
    /// Values that the render read on the member have changed since.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outdated: bool,
    /// How often drift has been repaired.
    #[serde(default, skip_serializing_if = "is_default")]
    pub repairs: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_repair: Option<Box<Repair>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ComponentStatus {
    pub name: ComponentName,
    pub state: State,
    /// Why it is not Ready.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ObjectCounts {
    pub total: u32,
    pub applied: u32,
    pub available: u32,
    /// Those among the available whose readiness cannot be told.
    #[serde(default, skip_serializing_if = "is_default")]
    pub untracked: u32,
    /// In DryRun, those with `NoDiffFound`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unchanged: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub drifted: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectStatus {
    #[serde(flatten)]
    pub id: ObjectId,
    pub component: ComponentName,
    pub apply: ApplyResult,
    pub availability: Availability,
    pub diff: DiffResult,
    pub message: String,
    /// The fields that differ from what the Bundle wants.
    #[serde(default, skip_serializing_if = "Listing::is_empty")]
    pub drift: Listing<Drift>,
    /// Until when `fairlead.dev/hold-until` suspends repair.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_until: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ApplyResult {
    Applied,
    Skipped,
    PreparingToProcess,
    DecodingErred,
    FoundGenerateNames,
    Duplicated,
    FailedToFindObjInMemberCluster,
    FailedToTakeOver,
    NotTakenOver,
    FailedToRunDriftDetection,
    FoundDrifts,
    FailedToApply,
    AppliedWithFailedDriftDetection,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Availability {
    Available,
    NotYetAvailable,
    Failed,
    Skipped,
    NotTrackable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DiffResult {
    FoundDiff,
    NoDiffFound,
    Failed,
    NotEnabled,
}

/// One field that differs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Drift {
    /// A JSON pointer. Empty for an object that is missing.
    pub path: String,
    /// The wanted value as JSON. Absent if the field should not be there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wanted: Option<String>,
    /// The live value as JSON. Absent if the field is missing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found: Option<String>,
    /// The field manager that changed it. Kubernetes keeps none for a field that was removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// When it was changed, or else when the agent noticed.
    pub at: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Repair {
    #[serde(flatten)]
    pub id: ObjectId,
    #[serde(flatten)]
    pub drift: Drift,
}

/// An object that its Bundle no longer wants.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Leaving {
    #[serde(flatten)]
    pub id: ObjectId,
    pub message: String,
}

impl std::fmt::Display for Drift {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let path = &self.path;
        match (&self.wanted, &self.found) {
            (Some(wanted), Some(found)) => write!(f, "{path} is {found}, not {wanted}")?,
            (Some(wanted), None) => write!(f, "{path} is missing, not {wanted}")?,
            (None, Some(found)) => write!(f, "{path} was added as {found}")?,
            (None, None) => write!(f, "the object is missing")?,
        }
        self.by.iter().try_for_each(|by| write!(f, " (by {by})"))
    }
}

/// The reason with which an agent refuses an order whose content it could not get.
pub const CONTENT_UNAVAILABLE: &str = "ContentUnavailable";

/// The reason with which an agent holds an order that is older than its record.
pub const HUB_BEHIND: &str = "HubBehind";
/// The reason of an agent that could not write down what it is about to apply.
pub const RECORD_NOT_SAVED: &str = "RecordNotSaved";

pub const MESSAGE_BYTES: usize = 512;
pub const VALUE_BYTES: usize = 120;
/// More than other lists have, since `hubctl plan` can say only of these that they would stay.
pub const TAKEN_OVER_LISTED: usize = 50;
const NAME_BYTES: usize = 253;
const DRIFTS_LISTED: usize = 5;
const COMPONENTS_LISTED: usize = 100;

impl Report {
    pub fn new(state: State, reason: &str, message: impl Into<String>) -> Self {
        let (components, objects, attention, pruning, kept) = Default::default();
        Self {
            state,
            reason: reason.into(),
            message: message.into(),
            revision: None,
            components,
            objects,
            attention,
            pruning,
            kept,
            taken_over: Listing::default(),
            outdated: false,
            repairs: 0,
            last_repair: None,
        }
    }

    /// Cuts every list and text, so that a status stays small whatever an agent has to say.
    pub fn bounded(mut self) -> Self {
        shorten(&mut self.reason, VALUE_BYTES);
        shorten(&mut self.message, MESSAGE_BYTES);
        self.components.truncate(COMPONENTS_LISTED);
        self.components.iter_mut().for_each(|component| shorten(&mut component.reason, VALUE_BYTES));
        self.attention.first.truncate(LISTED);
        for object in &mut self.attention.first {
            bound_id(&mut object.id);
            shorten(&mut object.message, MESSAGE_BYTES);
            object.drift.first.truncate(DRIFTS_LISTED);
            object.drift.first.iter_mut().for_each(bound_drift);
        }
        for listing in [&mut self.pruning, &mut self.kept] {
            listing.first.truncate(LISTED);
            for leaving in &mut listing.first {
                bound_id(&mut leaving.id);
                shorten(&mut leaving.message, MESSAGE_BYTES);
            }
        }
        self.taken_over.first.truncate(TAKEN_OVER_LISTED);
        self.taken_over.first.iter_mut().for_each(bound_id);
        if let Some(repair) = &mut self.last_repair {
            bound_id(&mut repair.id);
            bound_drift(&mut repair.drift);
        }
        self
    }
}

fn shorten(text: &mut String, limit: usize) {
    *text = cut(std::mem::take(text), limit);
}

fn bound_id(id: &mut ObjectId) {
    [&mut id.group, &mut id.kind, &mut id.namespace, &mut id.name]
        .into_iter()
        .for_each(|part| shorten(part, NAME_BYTES));
}

fn bound_drift(drift: &mut Drift) {
    shorten(&mut drift.path, NAME_BYTES);
    [&mut drift.wanted, &mut drift.found, &mut drift.by]
        .into_iter()
        .flatten()
        .for_each(|text| shorten(text, VALUE_BYTES));
}
