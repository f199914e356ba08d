//! What the fleet should hold, and the edits that ask for it. There is no I/O here.
//!
//! A name that leaves a member never comes back. So an object that is wanted now has been wanted since it was first
//! seen, and must still have that UID.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Dice, MEMBERS, chart};

/// It always has the object that the others may share.
const BASE: &str = "base";
pub const STAGED: &str = "staged";
pub const TEMPLATED: &str = "templated";
/// As the GitRepo `site` names it.
pub const FROM_GIT: &str = "site-apps-git";
/// These stay on every member.
const PERMANENT: [&str; 3] = [BASE, chart::BUNDLE, FROM_GIT];
/// These change their targets, and are deleted and made again.
const MOVING: [&str; 3] = ["plain", STAGED, TEMPLATED];
const SHARED: &str = "shared";
/// How many Bundles wait at the start of a round to be deleted while a cluster is offline.
const SPARES: usize = 4;

/// The data of ConfigMaps, by their names.
pub type Objects = BTreeMap<String, Value>;

#[derive(Clone, Default)]
pub struct Release {
    pub bundle: String,
    /// No two releases have the same, of whichever Bundles.
    pub serial: usize,
    pub members: BTreeSet<usize>,
    pub policy: Policy,
    /// The version of each ConfigMap that is its own.
    versions: BTreeMap<String, usize>,
    shares: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Policy {
    #[default]
    Default,
    Keep,
    DryRun,
}

pub enum Edit {
    Store(Release),
    Delete(String),
}

#[derive(Default)]
pub struct Releases {
    wanted: BTreeMap<String, Release>,
    /// The last releases of the Bundles that were removed under a policy that leaves their objects.
    kept: Vec<Release>,
    spares: Vec<String>,
    edits: Vec<Edit>,
    serials: usize,
}

impl Releases {
    pub fn new() -> Self {
        let mut releases = Self::default();
        for bundle in PERMANENT {
            releases.add(bundle);
        }
        releases
    }

    pub fn take_edits(&mut self) -> Vec<Edit> {
        std::mem::take(&mut self.edits)
    }

    pub fn wanted(&self) -> impl Iterator<Item = &Release> {
        self.wanted.values()
    }

    pub fn wanted_on(&self, member: usize) -> impl Iterator<Item = &Release> {
        self.wanted().filter(move |release| release.members.contains(&member))
    }

    pub fn is_kept(&self, bundle: &str) -> bool {
        self.kept.iter().any(|release| release.bundle == bundle)
    }

    /// Every ConfigMap that a member should have.
    pub fn expected(&self, member: usize) -> Objects {
        self.wanted_on(member).chain(&self.kept).flat_map(|release| release.objects(MEMBERS[member])).collect()
    }

    /// Changes or deletes one Bundle, and gives its name.
    pub fn change(&mut self, dice: &mut Dice) -> &'static str {
        let bundles = [PERMANENT, MOVING].concat();
        let bundle = bundles[dice.roll(bundles.len())];
        let is_moving = MOVING.contains(&bundle);
        if is_moving && dice.roll(12) == 0 && self.wanted.contains_key(bundle) {
            self.delete(bundle);
            return bundle;
        }
        let mut release = self.wanted.get(bundle).cloned().unwrap_or_default();
        release.bundle = bundle.into();
        if release.members.is_empty() || is_moving && dice.roll(10) == 0 {
            let members = [[0, 1], [0, 1], [0, 0], [1, 1]][dice.roll(4)].into();
            if !release.members.is_superset(&members) {
                release.versions.clear();
            }
            release.members = members;
        }
        release.shares = bundle == BASE || bundle != chart::BUNDLE && dice.roll(2) == 0;
        release.versions.retain(|_, _| dice.roll(8) > 0);
        for version in release.versions.values_mut() {
            *version += usize::from(dice.roll(4) == 0);
        }
        for _ in 0..=dice.roll(4) {
            release.versions.insert(self.new_name(bundle), 0);
        }
        self.store(release);
        bundle
    }

    /// Makes a Bundle that has not been there before, with one ConfigMap for every member, and gives its name.
    pub fn add_new(&mut self, prefix: &str) -> String {
        let bundle = self.new_name(prefix);
        self.add(&bundle);
        bundle
    }

    pub fn delete(&mut self, bundle: &str) {
        self.wanted.remove(bundle);
        self.edits.push(Edit::Delete(bundle.into()));
    }

    pub fn add_spares(&mut self) {
        while self.spares.len() < SPARES {
            let spare = self.add_new("spare");
            self.spares.push(spare);
        }
    }

    pub fn has_spare(&self) -> bool {
        !self.spares.is_empty()
    }

    /// Gives a spare Bundle the policy that it will be deleted under, and gives its name. The same edit takes the member
    /// `withdrawn` out of its targets.
    pub fn prepare_spare(&mut self, policy: Policy, withdrawn: Option<usize>) -> String {
        let bundle = self.spares.remove(0);
        let mut release = self.wanted[&bundle].clone();
        if policy != Policy::Default {
            self.kept.push(release.clone());
        }
        release.policy = policy;
        release.members.retain(|member| Some(*member) != withdrawn);
        self.store(release);
        bundle
    }

    fn add(&mut self, bundle: &str) {
        let versions = [(self.new_name(bundle), 0)].into();
        let members = (0..MEMBERS.len()).collect();
        self.store(Release { bundle: bundle.into(), members, versions, shares: bundle == BASE, ..Release::default() });
    }

    fn store(&mut self, mut release: Release) {
        self.serials += 1;
        release.serial = self.serials;
        self.edits.push(Edit::Store(release.clone()));
        self.wanted.insert(release.bundle.clone(), release);
    }

    fn new_name(&mut self, prefix: &str) -> String {
        self.serials += 1;
        format!("{prefix}-{}", self.serials)
    }
}

impl Release {
    /// Every ConfigMap that it gives a cluster.
    pub fn objects(&self, cluster: &str) -> Objects {
        let mut objects = self.listed(cluster);
        if self.bundle == chart::BUNDLE {
            objects.extend(chart::constant_objects());
        }
        objects
    }

    /// The ConfigMaps that its spec or its commit lists.
    pub fn listed(&self, cluster: &str) -> Objects {
        let suffix = if self.bundle == TEMPLATED { format!(" on {cluster}") } else { String::new() };
        let own = self.versions.iter().map(|(name, version)| (name.clone(), format!("v{version}{suffix}")));
        let shared = self.shares.then(|| (SHARED.to_owned(), SHARED.to_owned()));
        own.chain(shared).map(|(name, value)| (name, json!({"key": value}))).collect()
    }
}
