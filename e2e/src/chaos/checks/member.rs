//! What one member holds and has ever held, and the checks that nothing wanted is lost there.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use fairlead_shared::json::text;
use serde_json::Value;

use super::{findings::Findings, secrecy::Secrecy};
use crate::{
    ControlPlane,
    chaos::{
        MEMBERS, NAMESPACE, chart,
        releases::{Objects, Releases},
    },
    control_plane::{Change, History},
};

/// A ConfigMap or a Secret in the namespace that is shipped to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Name {
    ConfigMap(String),
    Secret(String),
}

struct Object {
    uid: String,
    data: Value,
}

pub struct Member {
    pub index: usize,
    pub history: History,
    /// The Bundles that a fault may have left here without a Work. No other may be an orphan.
    pub possible_orphans: BTreeSet<String>,
    /// Of objects whose UID has been followed, and how often one was compared.
    pub followed: usize,
    pub comparisons: usize,
    present: BTreeMap<Name, Object>,
    /// All the data that each object has ever had.
    past: HashMap<Name, HashSet<Value>>,
    first_uids: HashMap<Name, String>,
    /// Each generated password as it was first seen, by its Secret and the release that it belongs to.
    passwords: HashMap<(Name, String), Value>,
    in_snapshot: BTreeSet<String>,
}

impl Member {
    pub fn new(index: usize, plane: &ControlPlane) -> Self {
        Self {
            index,
            history: plane.history(),
            possible_orphans: BTreeSet::new(),
            followed: 0,
            comparisons: 0,
            present: BTreeMap::new(),
            past: HashMap::new(),
            first_uids: HashMap::new(),
            passwords: HashMap::new(),
            in_snapshot: BTreeSet::new(),
        }
    }

    pub fn cluster(&self) -> &'static str {
        MEMBERS[self.index]
    }

    pub fn has(&self, name: &Name, data: &Value) -> bool {
        self.present.get(name).is_some_and(|object| object.data == *data)
    }

    pub fn has_had(&self, name: &Name, data: &Value) -> bool {
        self.past.get(name).is_some_and(|versions| versions.contains(data))
    }

    pub fn config_maps(&self) -> Objects {
        let config_map = |(name, object): (&Name, &Object)| match name {
            Name::ConfigMap(name) => Some((name.clone(), object.data.clone())),
            Name::Secret(_) => None,
        };
        self.present.iter().filter_map(config_map).collect()
    }

    pub fn secrets(&self) -> Vec<Name> {
        self.present.keys().filter(|name| matches!(name, Name::Secret(_))).cloned().collect()
    }

    /// Takes in the member's latest writes, and checks them.
    pub fn follow(&mut self, changes: &[Change], releases: &Releases, secrecy: &mut Secrecy, findings: &mut Findings) {
        let cluster = self.cluster();
        let config_maps = releases.expected(self.index).into_keys().map(Name::ConfigMap);
        let wanted: BTreeSet<_> = config_maps.chain(chart_secrets()).collect();
        for change in changes {
            let name = Name::of(change);
            // The chart puts the password there.
            if name != Some(Name::ConfigMap(chart::DERIVED.into())) {
                secrecy.search_stored(cluster, change, findings);
            }
            let Some(name) = name else { continue };
            let Some(object) = Object::of(change) else {
                if wanted.contains(&name) {
                    findings.add(format!("{name:?} on {cluster} was deleted, and was wanted all along"));
                }
                self.present.remove(&name);
                continue;
            };
            if let Name::Secret(_) = name {
                let release = text(&object.data["release"]).to_owned();
                let first = self.passwords.entry((name.clone(), release)).or_insert_with(|| object.data.clone());
                if *first != object.data {
                    findings.add(format!("the password in {name:?} on {cluster} was generated again"));
                }
            }
            self.past.entry(name.clone()).or_default().insert(object.data.clone());
            self.present.insert(name, object);
        }
        for name in wanted {
            self.compare_uid(name, findings);
        }
    }

    fn compare_uid(&mut self, name: Name, findings: &mut Findings) {
        let uid = self.present.get(&name).map(|object| &object.uid);
        if let Some(first) = self.first_uids.get(&name) {
            self.comparisons += 1;
            if Some(first) != uid {
                findings.add(format!("{name:?} on {} has not kept its UID, and was wanted all along", self.cluster()));
            }
        } else if let Some(uid) = uid {
            self.followed += 1;
            self.first_uids.insert(name, uid.clone());
        }
    }

    /// Starts again from what a restore has left. Only the objects that were made after the snapshot may get a new UID.
    pub fn go_back(&mut self, history: History, stored: &[Change]) {
        self.history = history;
        self.present = stored.iter().filter_map(|change| Some((Name::of(change)?, Object::of(change)?))).collect();
        self.first_uids.retain(|name, _| self.present.contains_key(name));
        self.possible_orphans.extend(self.in_snapshot.iter().cloned());
    }

    pub fn end_round(&mut self, releases: &Releases) {
        self.in_snapshot = releases.wanted_on(self.index).map(|release| release.bundle.clone()).collect();
        // Each of these has its Work now.
        self.possible_orphans.retain(|bundle| !self.in_snapshot.contains(bundle));
    }
}

pub fn chart_secrets() -> Vec<Name> {
    [chart::MADE_ONCE, chart::RANDOM].map(|name| Name::Secret(name.into())).into()
}

impl Name {
    fn of(change: &Change) -> Option<Self> {
        match change.key.split('/').collect::<Vec<_>>()[..] {
            ["configmaps", NAMESPACE, name] => Some(Self::ConfigMap(name.into())),
            ["secrets", NAMESPACE, name] => Some(Self::Secret(name.into())),
            _ => None,
        }
    }
}

impl Object {
    fn of(change: &Change) -> Option<Self> {
        let mut object: Value = serde_json::from_str(change.object.as_ref()?).expect("objects are stored as JSON");
        Some(Self { uid: text(&object["metadata"]["uid"]).into(), data: object["data"].take() })
    }
}
