//! A Work's record: its content, and every object that it may have made.
//!
//! An object enters the inventory *before* it is first applied and leaves it *after* it is gone, so a crash at any
//! point leaves nothing that a later revision or a removal would not find.

mod storage;
mod versions;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use fairlead_shared::{
    api::{
        AlsoDelete, DeletionPolicy, HealthRule, Leaving, Listing, OnRemove, Policy, Repair, TAKEN_OVER_LISTED, Terms,
        is_default,
    },
    content::{Blob, Digest, FormatError, Manifest, read_versioned},
    fields::FieldPath,
    json,
    name::{BundleName, ComponentName, Workspace},
    object::ObjectId,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::storage::{Ledger, Loaded, OWN_PREFIXES, Records};

use crate::release::Released;

const FORMAT: u32 = 1;

/// Tells manifests, or states of an object, apart. It is no credential, so 64 bits are plenty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Hash(u64);

/// Stored as a line of JSON, and then the bytes of the content.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Record {
    format: u32,
    pub bundle: BundleName,
    /// The hub's time for the newest order that was followed, in microseconds.
    pub ordered_at: i64,
    pub revision: u32,
    #[serde(skip)]
    pub content: Option<Blob>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub terms: Terms,
    /// Those in the hub's settings.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub health_rules: Vec<HealthRule>,
    /// Those that its objects may be marked with: the agent's, and any that the agent belonged to before.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub workspaces: BTreeSet<Workspace>,
    /// The hub has ordered the removal.
    #[serde(default, skip_serializing_if = "is_default")]
    pub removing: bool,
    /// The hub no longer knows this Work.
    #[serde(default, skip_serializing_if = "is_default")]
    pub orphan: bool,
    #[serde(with = "pairs")]
    pub inventory: BTreeMap<ObjectId, Entry>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty", with = "pairs")]
    pub amended: BTreeMap<ObjectId, Amended>,
    /// By namespace and name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub releases: BTreeMap<String, Released>,
    /// Values from Secrets that only the inventory's `previous` manifests still have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hidden: Vec<String>,
    /// The components that have outrun their timeout, which a restart must not start afresh.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub overdue: BTreeSet<ComponentName>,
    #[serde(default, skip_serializing_if = "Listing::is_empty")]
    pub kept: Listing<Leaving>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub repairs: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_repair: Option<Repair>,
}

/// Where something stood in the last revision that wanted it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Standing {
    pub api_version: String,
    pub component: ComponentName,
    /// The component's position.
    pub rank: usize,
    pub on_remove: OnRemove,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also_delete: Vec<AlsoDelete>,
}

impl Standing {
    /// What that revision allowed pruning and removal to delete.
    pub fn policy(&self) -> DeletionPolicy {
        let also_delete = self.also_delete.clone();
        DeletionPolicy::of(&Policy { on_remove: Some(self.on_remove), also_delete, ..Policy::default() })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Entry {
    pub standing: Standing,
    /// Of the object, once it has been ours.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// Of the manifest that was last applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied: Option<Hash>,
    /// Of our fields as the server stored them, so that a restart need not ask whether they have drifted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stored: Option<Hash>,
    /// The manifest that was last applied, while the content has another that is waiting its turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<Manifest>,
    /// The object was there before us.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopted: bool,
    /// This Secret's component has left a volume claim, which may no longer be in the inventory to say so.
    #[serde(default, skip_serializing_if = "is_default")]
    pub beside_data: bool,
    /// A new render has dropped it, and the hub could not say why. Pruning it needs approval.
    #[serde(default, skip_serializing_if = "is_default")]
    pub undecided: bool,
    /// How the Job with the applied manifest ended. It is not run again, even once it has been deleted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finished: Option<Finish>,
    /// The Job has failed, and someone has asked for it to be run again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rerun: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Finish {
    Succeeded,
    Failed(String),
    /// Its TTL removed it while the agent was not watching. It may have failed, and counts as if it had.
    Unseen,
}

/// An object that is not ours, on which we have set fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Amended {
    pub standing: Standing,
    pub uid: String,
    /// Of the amendment that was last applied, and of the fields that it came to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied: Option<(Hash, Hash)>,
    /// Each field that we have set, and its value before that. `null` if it had none.
    pub earlier: Vec<(FieldPath, Value)>,
}

impl Entry {
    pub fn new(standing: Standing) -> Self {
        let (uid, applied, stored, previous, adopted, beside_data, finished, rerun) = Default::default();
        Self { standing, uid, applied, stored, previous, adopted, beside_data, undecided: false, finished, rerun }
    }
}

impl Record {
    pub fn new(bundle: BundleName) -> Self {
        let (inventory, amended, releases, hidden, overdue, kept) = Default::default();
        Self {
            format: FORMAT,
            bundle,
            ordered_at: i64::MIN,
            revision: 0,
            content: None,
            terms: Terms::default(),
            health_rules: Vec::new(),
            workspaces: BTreeSet::new(),
            removing: false,
            orphan: false,
            inventory,
            amended,
            releases,
            hidden,
            overdue,
            kept,
            repairs: 0,
            last_repair: None,
        }
    }

    /// Whether anything on the member depends on this record.
    pub fn is_empty(&self) -> bool {
        self.inventory.is_empty() && self.amended.is_empty() && self.releases.is_empty()
    }

    /// The objects that were there before the Bundle.
    pub fn taken_over(&self) -> Listing<ObjectId> {
        let ids = self.inventory.iter().filter(|(_, entry)| entry.adopted).map(|(id, _)| id);
        Listing { total: ids.clone().count() as u32, first: ids.take(TAKEN_OVER_LISTED).cloned().collect() }
    }

    /// Lets the Jobs and hooks that have failed run again, and the components' clocks start afresh.
    pub fn forgive(&mut self) {
        self.overdue.clear();
        self.releases.values_mut().for_each(Released::forgive);
        for entry in self
            .inventory
            .values_mut()
            .filter(|entry| matches!(entry.finished, Some(Finish::Failed(_) | Finish::Unseen)))
        {
            entry.rerun = true;
        }
    }

    fn encode(&self) -> Blob {
        let mut bytes = json::bytes(self);
        bytes.push(b'\n');
        bytes.extend_from_slice(self.content.as_ref().map_or(&[], |content| content.bytes()));
        Blob::new(bytes)
    }

    fn decode(blob: &Blob) -> Result<Self, FormatError> {
        let mut lines = blob.bytes().splitn(2, |byte| *byte == b'\n');
        let record: Self = read_versioned(lines.next().unwrap_or_default(), FORMAT)?;
        let content = lines.next().filter(|content| !content.is_empty());
        Ok(Self { content: content.map(|content| Blob::new(content.into())), ..record })
    }
}

impl Hash {
    pub fn of(bytes: &[u8]) -> Self {
        Self(Digest::of(bytes).number())
    }

    pub fn of_json(value: &impl Serialize) -> Self {
        Self::of(&json::bytes(value))
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl TryFrom<String> for Hash {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u64::from_str_radix(&text, 16).map(Self)
    }
}

impl From<Hash> for String {
    fn from(hash: Hash) -> Self {
        hash.to_string()
    }
}

/// A map as a list of pairs, since the keys of a JSON object can only be strings.
mod pairs {
    use super::{BTreeMap, Deserialize, ObjectId, Serialize};

    pub fn serialize<S: serde::Serializer>(map: &BTreeMap<ObjectId, impl Serialize>, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(map)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>, V: Deserialize<'de>>(
        from: D,
    ) -> Result<BTreeMap<ObjectId, V>, D::Error> {
        Vec::deserialize(from).map(BTreeMap::from_iter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = concat!(
        r#"{"format":1,"bundle":"shop","orderedAt":5,"revision":2,"inventory":[[{"group":"batch","kind":"Job","#,
        r#""namespace":"a","name":"b"},{"standing":{"apiVersion":"batch/v1","component":"main","rank":0,"#,
        r#""onRemove":"Keep"},"uid":"u","applied":"00000000000000ff","finished":"Succeeded"}]]}"#,
        "\n{\"the\":\"content\"}"
    );

    #[test]
    fn the_format_is_stable() {
        let record = Record::decode(&Blob::new(STORED.into())).unwrap();
        assert_eq!(record.content.as_ref().unwrap().bytes(), "{\"the\":\"content\"}");
        assert_eq!(record.encode().bytes(), STORED);
    }

    #[test]
    fn a_record_from_a_newer_agent_is_refused() {
        let newer = Blob::new(STORED.replace("\"format\":1", "\"format\":2").into());
        assert!(matches!(Record::decode(&newer), Err(FormatError::Newer(2))));
    }
}
