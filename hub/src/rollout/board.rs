//! The clusters of one Bundle, sorted into the few classes that a rollout tells apart. A step costs as much as there
//! are classes, however many clusters there are.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fairlead_shared::{content::Digest, name::ClusterName};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seat {
    pub stage: usize,
    /// The revision that its Work orders.
    pub has: Option<u32>,
    pub health: Health,
    pub access: Access,
    /// What that revision renders to has changed for this cluster, which has not been given the new render.
    pub needs_render: bool,
}

/// How a cluster is doing with the revision that it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    Failed,
    Progressing,
    /// Its agent has not said, so it may well be healthy.
    Unconfirmed,
    Ready,
    /// Offline, and not heard from since its order.
    Silent,
    Offline,
}

impl Health {
    pub fn is_under_way(self) -> bool {
        matches!(self, Self::Progressing | Self::Unconfirmed)
    }
}

/// Whether a cluster could take another revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Open,
    /// Only one that is good, and its stage waits for it.
    GoodOnly,
    /// Not yet, and its stage waits for it.
    Later,
    /// No, and its stage goes on without it.
    Away,
}

#[derive(Default)]
pub struct Board {
    seats: HashMap<ClusterName, Seat>,
    classes: BTreeMap<Seat, BTreeSet<ClusterName>>,
    /// By stage.
    fingerprints: HashMap<usize, u64>,
}

impl Board {
    pub fn set(&mut self, cluster: &ClusterName, seat: Option<Seat>) {
        let stages = [self.seat(cluster), seat].map(|seat| seat.map(|seat| seat.stage));
        for stage in stages.into_iter().flatten().filter(|_| stages[0] != stages[1]) {
            *self.fingerprints.entry(stage).or_default() ^= Digest::of(cluster.as_bytes()).number();
        }
        if let Some(old) = self.seats.remove(cluster)
            && self.classes.get_mut(&old).is_some_and(|class| class.remove(cluster) && class.is_empty())
        {
            self.classes.remove(&old);
        }
        if let Some(seat) = seat {
            self.seats.insert(cluster.clone(), seat);
            self.classes.entry(seat).or_default().insert(cluster.clone());
        }
    }

    /// Changes when the set of a stage's clusters does.
    pub fn fingerprint(&self, stage: usize) -> u64 {
        self.fingerprints.get(&stage).copied().unwrap_or_default()
    }

    pub fn seat(&self, cluster: &ClusterName) -> Option<Seat> {
        self.seats.get(cluster).copied()
    }

    pub fn count(&self, holds: impl Fn(&Seat) -> bool) -> u32 {
        self.classes.iter().filter(|(seat, _)| holds(seat)).map(|(_, class)| class.len() as u32).sum()
    }

    /// By stage, and then those first that are worst off.
    pub fn clusters(&self, holds: impl Fn(&Seat) -> bool) -> impl Iterator<Item = &ClusterName> {
        self.classes.iter().filter(move |(seat, _)| holds(seat)).flat_map(|(_, class)| class)
    }
}
