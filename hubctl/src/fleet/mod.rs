//! The one model of a workspace that `status`, `why`, `drift`, `plan` and the dashboard read.
//!
//! A [`Fleet`] holds the stored objects. How a Bundle stands on a cluster follows from them by the hub's own rules, in
//! [`explain`], so a cluster that has no Work yet has a state and a reason like any other.

pub mod drift;
mod explain;
pub mod kept;
mod mirror;
pub mod summary;

use std::collections::{BTreeMap, BTreeSet};

use fairlead_shared::{
    api::{Bundle, Cluster, ClusterGroup, GitRepo, Reach, Selector, Work},
    facts::Facts,
    name::{BundleName, ClusterName},
    schedule::View,
};
use kube::ResourceExt;

pub use self::{
    explain::Why,
    mirror::{Mirror, Scope},
};
use crate::presence::{Presence, Stale};

/// Each kind by name, and Works by `cluster/bundle`.
#[derive(Default)]
pub struct Fleet {
    pub bundles: BTreeMap<String, Bundle>,
    pub clusters: BTreeMap<String, Cluster>,
    pub groups: BTreeMap<String, ClusterGroup>,
    pub repos: BTreeMap<String, GitRepo>,
    pub works: BTreeMap<String, Work>,
    /// Why it may be out of date, by the kind that cannot be followed.
    pub troubles: BTreeMap<String, String>,
    pub presence: Presence,
}

/// A cluster, with what targets see of it.
pub struct Member<'a> {
    pub name: ClusterName,
    pub cluster: &'a Cluster,
    pub facts: Facts,
}

/// A Bundle, or the name of one that has only Works left.
pub struct Subject<'a> {
    pub name: BundleName,
    pub bundle: Option<&'a Bundle>,
    reach: Reach,
}

impl Fleet {
    /// Why the state of this Bundle, or of any Bundle or GitRepo, may no longer be true.
    pub fn stale(&self, bundle: Option<&BundleName>) -> Option<Stale> {
        if let Some(name) = bundle {
            return self.presence.stale(self.bundles.get(&**name).map(|bundle| &bundle.metadata));
        }
        let bundles = self.bundles.values().map(|bundle| &bundle.metadata);
        self.presence.stale(bundles.chain(self.repos.values().map(|repo| &repo.metadata)))
    }

    pub fn member(&self, name: &str) -> Option<Member<'_>> {
        let cluster = self.clusters.get(name)?;
        Some(Member { name: name.parse().ok()?, cluster, facts: Facts::of(cluster, self.groups()) })
    }

    pub fn members(&self, selector: Option<&Selector>) -> Vec<Member<'_>> {
        let chosen =
            self.clusters.iter().filter(|(_, it)| selector.is_none_or(|selector| selector.matches(it.labels())));
        chosen.filter_map(|(name, _)| self.member(name)).collect()
    }

    pub fn subject(&self, name: &BundleName) -> Subject<'_> {
        let bundle = self.bundle(name);
        Subject { name: name.clone(), bundle, reach: bundle.map(|bundle| bundle.spec.reach()).unwrap_or_default() }
    }

    pub fn subjects(&self) -> Vec<Subject<'_>> {
        let mut names: BTreeSet<_> = self.works.values().map(|work| work.spec.bundle.clone()).collect();
        names.extend(self.bundles.keys().filter_map(|name| name.parse().ok()));
        names.iter().map(|name| self.subject(name)).collect()
    }
}

impl View for Fleet {
    fn bundles(&self) -> impl Iterator<Item = &Bundle> {
        self.bundles.values().filter(|bundle| bundle.metadata.deletion_timestamp.is_none())
    }

    fn bundle(&self, name: &str) -> Option<&Bundle> {
        self.bundles.get(name).filter(|bundle| bundle.metadata.deletion_timestamp.is_none())
    }

    fn groups(&self) -> impl Iterator<Item = &ClusterGroup> {
        self.groups.values()
    }

    fn git_repo(&self, name: &str) -> Option<&GitRepo> {
        self.repos.get(name)
    }

    fn work(&self, bundle: &BundleName, cluster: &ClusterName) -> Option<&Work> {
        self.works.get(&[&**cluster, bundle].join("/"))
    }

    fn works_on(&self, cluster: &ClusterName) -> impl Iterator<Item = &Work> {
        self.works.range(format!("{cluster}/")..format!("{cluster}0")).map(|(_, work)| work)
    }
}
