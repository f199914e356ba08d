//! A Bundle's revisions and the state of their rollout, in a ConfigMap beside it.
//!
//! They are not in the Bundle's status, because a restore from YAML drops that, and with it the times that keep a
//! restored hub from downgrading its fleet. The history holds nothing of the manifests but their digests.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet},
};

use jiff::Timestamp;
use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::{Deserialize, Serialize};

use crate::{
    api::{BUNDLE_LABEL, OnFailure, Reach, Reply, is_default},
    content::{Digest, FormatError, read_versioned},
    json,
    kube::{Path, Typed, labelled, place},
};

const FORMAT: u32 = 1;
const KEPT: usize = 10;
const LABEL: &str = "fairlead.dev/history";
const PREFIX: &str = "fairlead-history-";
const KEY: &str = "history.json";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct History {
    format: u32,
    /// Of its ConfigMap. A leader that has been replaced must not write over what the next has decided.
    #[serde(skip)]
    pub resource_version: Option<String>,
    /// That of the last spec that rendered. A spec that does not render changes nothing, not even who gets what.
    pub reach: Reach,
    /// Oldest first.
    pub revisions: Vec<Revision>,
    /// Lasts until the next revision, or a retry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollback: Option<Rollback>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub brake: Brake,
    /// How many retries have been asked for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempt: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply: Option<Reply>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Revision {
    pub number: u32,
    pub created: Timestamp,
    /// For a Bundle that was found without its history: the last time at which its spec is known to have been the
    /// latest. Its orders carry this, so that an agent which has followed later ones is not downgraded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub known_at: Option<Timestamp>,
    /// For a GitRepo's Bundle.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,

    pub snapshot: Digest,
    pub source: Option<Digest>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub charts: Vec<Digest>,
    /// If it is the same for every cluster.
    pub content: Option<Digest>,

    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// By name, which is empty for the clusters in no stage.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub stages: BTreeMap<String, Passage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    /// It has rolled out. Whatever happens to it later does not change that.
    Good,
    Failed(String),
    /// It was good, and has been rolled back. Only a person can return to it.
    Undone(String),
}

/// A revision's way through one stage.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Passage {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started: Option<Timestamp>,
    /// Since when enough of its clusters have been ready, while it soaks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_since: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub soaked: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rollback {
    pub to: u32,
    pub at: Timestamp,
    /// Clusters with a later revision return at once, whatever would hold them.
    pub now: bool,
}

/// What the brake on mass withdrawal remembers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Brake {
    /// When each of the latest withdrawals was let through.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub recent: Vec<(Timestamp, u32)>,
    /// Why withdrawals wait for approval. Time alone does not end that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub engaged: Option<String>,
}

impl Revision {
    pub fn new(number: u32, created: Timestamp, snapshot: Digest) -> Self {
        let (commit, source, charts, content, outcome, stages) = Default::default();
        Self { number, created, known_at: None, commit, snapshot, source, charts, content, outcome, stages }
    }

    pub fn failure(&self) -> Option<&str> {
        if let Some(Outcome::Failed(why) | Outcome::Undone(why)) = &self.outcome { Some(why) } else { None }
    }
}

impl Default for History {
    fn default() -> Self {
        let (resource_version, reach, revisions, rollback, brake, attempt, reply) = Default::default();
        Self { format: FORMAT, resource_version, reach, revisions, rollback, brake, attempt, reply }
    }
}

impl History {
    pub fn all() -> Path {
        ConfigMap::collection("").labels(LABEL)
    }

    pub fn name(bundle: &str) -> String {
        format!("{PREFIX}{bundle}")
    }

    pub fn bundle_of(metadata: &ObjectMeta) -> &str {
        place(metadata).1.strip_prefix(PREFIX).unwrap_or_default()
    }

    pub fn read(map: &ConfigMap) -> Result<Self, FormatError> {
        let text = map.data.as_ref().and_then(|data| data.get(KEY));
        let history = read_versioned(text.map_or(&[], String::as_bytes), FORMAT)?;
        Ok(Self { resource_version: map.metadata.resource_version.clone(), ..history })
    }

    pub fn to_config_map(&self, workspace: &str, bundle: &str) -> ConfigMap {
        let metadata = labelled(workspace, &Self::name(bundle), [(LABEL, "true"), (BUNDLE_LABEL, bundle)]);
        ConfigMap {
            metadata: ObjectMeta { resource_version: self.resource_version.clone(), ..metadata },
            data: Some([(KEY.into(), String::from_utf8_lossy(&json::bytes(self)).into())].into()),
            ..Default::default()
        }
    }

    pub fn latest(&self) -> Option<&Revision> {
        self.revisions.last()
    }

    pub fn get(&self, number: u32) -> Option<&Revision> {
        self.revisions.iter().find(|revision| revision.number == number)
    }

    /// The revision that the clusters are to have.
    pub fn current(&self) -> Option<&Revision> {
        self.rollback.as_ref().map_or(self.latest(), |rollback| self.get(rollback.to))
    }

    pub fn current_mut(&mut self) -> Option<&mut Revision> {
        let number = self.current()?.number;
        self.revisions.iter_mut().find(|revision| revision.number == number)
    }

    /// The last good revision before the current one.
    pub fn fallback(&self) -> Option<&Revision> {
        let current = self.current()?.number;
        self.revisions.iter().rfind(|it| it.number < current && it.outcome == Some(Outcome::Good))
    }

    pub fn is_provisional(&self) -> bool {
        let rolls_back = self.reach.rollout.as_ref().is_some_and(|it| it.on_failure == OnFailure::Rollback);
        let is_on_trial = self.current().is_some_and(|it| it.outcome.is_none()) && self.fallback().is_some();
        self.rollback.is_some() || rolls_back && is_on_trial
    }

    /// Makes an earlier revision the current one. None after it is given to a cluster again.
    pub fn roll_back(&mut self, rollback: Rollback, why: &str) {
        for revision in &mut self.revisions {
            revision.outcome = match (revision.number.cmp(&rollback.to), revision.outcome.take()) {
                (Ordering::Greater, None) => Some(Outcome::Failed(why.into())),
                (Ordering::Greater, Some(Outcome::Good)) => Some(Outcome::Undone(why.into())),
                (Ordering::Equal, Some(Outcome::Undone(_))) => Some(Outcome::Good),
                (_, outcome) => outcome,
            };
        }
        self.rollback = Some(rollback);
    }

    pub fn digests(&self) -> impl Iterator<Item = Digest> {
        self.revisions.iter().flat_map(|revision| {
            [revision.snapshot]
                .into_iter()
                .chain(revision.content)
                .chain(revision.source)
                .chain(revision.charts.iter().copied())
        })
    }

    /// Adds a revision, and drops all but the last ten, the last good one and those `in_use`.
    pub fn push(&mut self, revision: Revision, in_use: &BTreeSet<u32>) {
        self.revisions.push(revision);
        self.rollback = None;
        let (old, good) = (self.revisions.len().saturating_sub(KEPT), self.fallback().map(|good| good.number));
        self.revisions.extract_if(..old, |it| !in_use.contains(&it.number) && Some(it.number) != good).for_each(drop);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_ten_revisions_are_kept_with_the_last_good_one_and_any_in_use() {
        let mut history = History::default();
        for number in 1..=15 {
            let revision = Revision::new(number, Timestamp::UNIX_EPOCH, Digest::of(b""));
            let revision = Revision { outcome: (number < 5).then_some(Outcome::Good), ..revision };
            history.push(revision, &[2].into());
        }
        let numbers: Vec<_> = history.revisions.iter().map(|revision| revision.number).collect();
        assert_eq!(numbers, [2, 4, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]);
    }
}
