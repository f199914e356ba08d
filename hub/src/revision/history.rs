//! A Bundle's revisions, in a ConfigMap beside it.
//!
//! They are not in the Bundle's status, because a restore from YAML drops that, and with it the times that keep a
//! restored hub from downgrading its fleet. The history holds only digests, numbers, times and targets.

use std::collections::BTreeSet;

use fairlead_shared::{
    api::{BUNDLE_LABEL, Target},
    content::{Digest, FormatError, read_versioned},
    json,
    kube::{Path, Typed, labelled, place},
};
use jiff::Timestamp;
use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::{Deserialize, Serialize};

use crate::index::BundleKey;

const FORMAT: u32 = 1;
const KEPT: usize = 10;
const LABEL: &str = "fairlead.dev/history";
const PREFIX: &str = "fairlead-history-";
const KEY: &str = "history.json";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct History {
    format: u32,
    /// Those of the last spec that rendered. A spec that does not render changes nothing, not even who gets what.
    pub targets: Vec<Target>,
    /// Oldest first.
    revisions: Vec<Revision>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Revision {
    pub number: u32,
    pub created: Timestamp,

    pub snapshot: Digest,
    pub source: Option<Digest>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub charts: Vec<Digest>,
    /// If it is the same for every cluster.
    pub content: Option<Digest>,
}

impl Default for History {
    fn default() -> Self {
        Self { format: FORMAT, targets: Vec::new(), revisions: Vec::new() }
    }
}

impl History {
    pub fn all() -> Path {
        ConfigMap::collection("").labels(LABEL)
    }

    pub fn name(bundle: &BundleKey) -> String {
        format!("{PREFIX}{}", bundle.name)
    }

    pub fn bundle_of(metadata: &ObjectMeta) -> &str {
        place(metadata).1.strip_prefix(PREFIX).unwrap_or_default()
    }

    pub fn read(map: &ConfigMap) -> Result<Self, FormatError> {
        let text = map.data.as_ref().and_then(|data| data.get(KEY));
        read_versioned(text.map_or(&[], String::as_bytes), FORMAT)
    }

    pub fn to_config_map(&self, bundle: &BundleKey) -> ConfigMap {
        ConfigMap {
            metadata: labelled(&bundle.workspace, &Self::name(bundle), [(LABEL, "true"), (BUNDLE_LABEL, &bundle.name)]),
            data: Some([(KEY.into(), String::from_utf8_lossy(&json::bytes(self)).into())].into()),
            ..Default::default()
        }
    }

    pub fn latest(&self) -> Option<&Revision> {
        self.revisions.last()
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

    /// Adds a revision, and drops all but the last ten and those `in_use`.
    pub fn push(&mut self, revision: Revision, in_use: &BTreeSet<u32>) {
        self.revisions.push(revision);
        let old = self.revisions.len().saturating_sub(KEPT);
        self.revisions.extract_if(..old, |revision| !in_use.contains(&revision.number)).for_each(drop);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_ten_revisions_are_kept_and_any_in_use() {
        let mut history = History::default();
        for number in 1..=15 {
            let digest = Digest::of(b"");
            let revision = Revision {
                number,
                created: Timestamp::UNIX_EPOCH,
                snapshot: digest,
                source: None,
                charts: Vec::new(),
                content: None,
            };
            history.push(revision, &[2].into());
        }
        let numbers: Vec<_> = history.revisions.iter().map(|revision| revision.number).collect();
        assert_eq!(numbers, [2, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]);
    }
}
