//! What every status is made of.

use std::fmt;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;

pub const READY: &str = "Ready";
/// The reason on an object that no running hub looks after.
pub const SHARD_UNSERVED: &str = "ShardUnserved";

// In order of precedence: a Work is in the first state that holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum State {
    Removing,
    Offline,
    Failed,
    Pending,
    Progressing,
    Drifted,
    Ready,
}

impl State {
    /// For a person, worst first: what can be mended comes before what is only away.
    pub const BY_URGENCY: [Self; 7] =
        [Self::Failed, Self::Pending, Self::Drifted, Self::Progressing, Self::Removing, Self::Offline, Self::Ready];

    pub fn urgency(self) -> usize {
        Self::BY_URGENCY.iter().take_while(|it| **it != self).count()
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// How many Works are in each state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Counts {
    /// All but those that are being removed.
    #[serde(default)]
    pub targeted: u32,
    #[serde(default)]
    pub ready: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub drifted: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub progressing: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pending: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub offline: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub removing: u32,
}

impl Counts {
    fn slot(&mut self, state: State) -> &mut u32 {
        match state {
            State::Removing => &mut self.removing,
            State::Offline => &mut self.offline,
            State::Failed => &mut self.failed,
            State::Pending => &mut self.pending,
            State::Progressing => &mut self.progressing,
            State::Drifted => &mut self.drifted,
            State::Ready => &mut self.ready,
        }
    }

    pub fn of(&self, state: State) -> u32 {
        *self.clone().slot(state)
    }

    pub fn add(&mut self, state: State, change: i32) {
        *self.slot(state) = self.of(state).saturating_add_signed(change);
        self.targeted = self.ready + self.drifted + self.progressing + self.pending + self.failed + self.offline;
    }

    /// The most urgent state that any is in.
    pub fn worst(&self) -> State {
        State::BY_URGENCY.into_iter().find(|it| *it != State::Removing && self.of(*it) > 0).unwrap_or(State::Ready)
    }

    /// `2/3`
    pub fn fraction(&self) -> String {
        format!("{}/{}", self.ready, self.targeted)
    }
}

impl FromIterator<State> for Counts {
    fn from_iter<I: IntoIterator<Item = State>>(states: I) -> Self {
        let mut counts = Self::default();
        states.into_iter().for_each(|state| counts.add(state, 1));
        counts
    }
}

/// The first few of a sorted list, and how many there are in all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Listing<T> {
    pub total: u32,
    pub first: Vec<T>,
}

pub const LISTED: usize = 10;

impl<T> Listing<T> {
    /// From items that are in order already.
    pub fn of(sorted: impl ExactSizeIterator<Item = T>) -> Self {
        Self { total: sorted.len() as u32, first: sorted.take(LISTED).collect() }
    }

    /// How many are not listed, if any.
    pub fn rest(&self) -> Option<u32> {
        self.total.checked_sub(self.first.len() as u32).filter(|rest| *rest > 0)
    }

    pub fn is_empty(&self) -> bool {
        self.total == 0
    }
}

impl<T> Default for Listing<T> {
    fn default() -> Self {
        Self { total: 0, first: Vec::new() }
    }
}

pub fn condition<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == kind)
}

/// A time as a status stores it, in whole seconds, so that a status equals itself after it has been stored.
pub fn status_time(time: Timestamp) -> Time {
    Time(Timestamp::from_second(time.as_second()).unwrap_or(time))
}

/// Makes the conditions of a new status, keeping the transition time of each that has not flipped.
pub struct Conditions<'a> {
    pub earlier: &'a [Condition],
    pub generation: i64,
    pub now: Timestamp,
}

impl<'a> Conditions<'a> {
    pub fn now(object: &impl kube::Resource, earlier: &'a [Condition]) -> Self {
        Self { earlier, generation: object.meta().generation.unwrap_or_default(), now: Timestamp::now() }
    }

    pub fn make(&self, kind: &str, holds: bool, reason: &str, message: &str) -> Condition {
        let status = if holds { "True" } else { "False" };
        let unchanged = condition(self.earlier, kind).filter(|earlier| earlier.status == status);
        Condition {
            type_: kind.into(),
            status: status.into(),
            reason: reason.into(),
            message: message.into(),
            observed_generation: Some(self.generation),
            last_transition_time: unchanged
                .map_or(status_time(self.now), |earlier| earlier.last_transition_time.clone()),
        }
    }
}
