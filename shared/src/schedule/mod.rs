//! What one cluster's place in a Bundle's rollout is, and what holds it there: pure functions of the workspace and the
//! time. The hub acts on their answers, and `hubctl why` repeats them.

mod depends;
mod handover;
mod window;

use jiff::Timestamp;

pub use self::{
    depends::dependencies,
    handover::{Donors, keep_all},
    window::{Openness, check_window},
};
use crate::{
    api::{Bundle, BundleSpec, Cluster, ClusterGroup, GitRepo, Reach, Target, Wait, WaitReason, Work},
    facts::Facts,
    name::{BundleName, ClusterName, GroupName},
};

/// The objects of one workspace, as a cache or a set of lists has them.
pub trait View {
    fn bundles(&self) -> impl Iterator<Item = &Bundle>;
    fn bundle(&self, name: &str) -> Option<&Bundle>;
    fn groups(&self) -> impl Iterator<Item = &ClusterGroup>;
    fn git_repo(&self, name: &str) -> Option<&GitRepo>;
    fn work(&self, bundle: &BundleName, cluster: &ClusterName) -> Option<&Work>;
    fn works_on(&self, cluster: &ClusterName) -> impl Iterator<Item = &Work>;
}

/// One Bundle on one Cluster.
pub struct Pair<'a> {
    pub name: &'a BundleName,
    pub bundle: &'a Bundle,
    pub reach: &'a Reach,
    pub cluster_name: &'a ClusterName,
    pub cluster: &'a Cluster,
    pub facts: &'a Facts,
}

/// Whether a cluster may take a new revision, as far as it depends on that cluster alone.
#[derive(Default)]
pub struct Gate {
    pub closed: Option<Wait>,
    /// It is closed only because a dependency's rollout has left that at its last good revision here. A cluster that
    /// has nothing of this Bundle may then have its last good revision too.
    pub admits_last_good: bool,
    /// When time alone will change that.
    pub until: Option<Timestamp>,
}

impl Pair<'_> {
    pub fn pause(&self) -> Option<Wait> {
        let of_bundle = self.bundle.spec.paused.then(|| WaitReason::Paused.because("the Bundle is paused"));
        of_bundle
            .or_else(|| self.cluster.spec.paused.then(|| WaitReason::ClusterPaused.because("the Cluster is paused")))
    }

    pub fn gate(&self, view: &impl View, now: Timestamp) -> Gate {
        if self.pause().is_none()
            && let Some(wait) = depends::wait(self, view, depends::Accepts::Current)
        {
            if depends::wait(self, view, depends::Accepts::LastGood).is_some() {
                return Gate { closed: Some(wait), ..Gate::default() };
            }
            let Gate { closed, until, .. } = self.timetable(now);
            return Gate { closed: Some(wait), admits_last_good: closed.is_none(), until };
        }
        self.timetable(now)
    }

    /// The pauses and windows alone, which also hold a new render of the revision that the cluster has.
    pub fn timetable(&self, now: Timestamp) -> Gate {
        if let Some(wait) = self.pause() {
            return Gate { closed: Some(wait), ..Gate::default() };
        }
        let of_bundle = self.reach.rollout.as_ref().map_or(&[][..], |rollout| &rollout.windows);
        let mut closes = None;
        for (whose, windows) in [("the Bundle's", of_bundle), ("the Cluster's", &self.cluster.spec.windows)] {
            let (wait, until) = match window::openness(windows, self.facts, now) {
                Ok(Openness::Open(until)) => {
                    closes = closes.into_iter().chain(until).min();
                    continue;
                }
                Ok(Openness::Closed(opens)) => {
                    (WaitReason::OutsideWindow.because(format!("{whose} next window opens at {opens:.0}")), Some(opens))
                }
                Err(cause) => (WaitReason::InvalidWindow.because(format!("{whose} {cause}")), None),
            };
            return Gate { closed: Some(wait), admits_last_good: false, until };
        }
        Gate { until: closes, ..Gate::default() }
    }

    /// The cluster's groups that have a say in what it gets.
    pub fn groups(&self, spec: Option<&BundleSpec>) -> Vec<GroupName> {
        let is_picked = |(name, labels): &(&_, &_)| self.entries(spec).any(|entry| entry.picks(name, labels));
        self.facts.groups.iter().filter(is_picked).map(|(name, _)| name.clone()).collect()
    }

    /// A group that has gone says nothing about its clusters, so they keep what they have for as long as the Bundle
    /// could mean it. And a stage that names a missing group must not pass for an empty one.
    pub fn missing_group(&self, view: &impl View, spec: Option<&BundleSpec>, work: Option<&Work>) -> Option<Wait> {
        let is_missing = |name: &&GroupName| is_missing(view, name);
        let earlier = work.map_or(&[][..], |work| &work.spec.groups);
        // A group that is picked by its labels may come back under another name.
        let has_successor = || self.groups(spec).iter().any(|name| !earlier.contains(name));
        let is_meant = |name: &&GroupName| {
            self.entries(spec).any(|it| it.may_pick(name) && (it.cluster_group.is_some() || !has_successor()))
        };
        let mut had = earlier.iter().filter(is_missing).filter(is_meant);
        let stages = self.reach.rollout.iter().flat_map(|rollout| &rollout.stages);
        let mut staged = stages.filter_map(|stage| stage.cluster_group.as_ref()).filter(is_missing);
        let name = had.next().or_else(|| staged.next().filter(|_| self.reach.includes(self.facts)))?;
        // A purge is a decision about the cluster, whatever its groups.
        let name = Some(name).filter(|_| !self.facts.is_purged)?;
        Some(WaitReason::GroupMissing.because(format!("ClusterGroup {name} is missing, so nothing changes here")))
    }

    /// The position of the cluster's stage, or of an earlier one that a missing group may have put it in. One past the
    /// last is for a cluster in none.
    pub fn stage(&self, view: &impl View, work: Option<&Work>) -> usize {
        let missing: Vec<_> = work.iter().flat_map(|it| &it.spec.groups).filter(|it| is_missing(view, it)).collect();
        let is_its = |stage: Target| stage.allows(self.facts) || missing.iter().any(|name| stage.may_pick(name));
        self.reach.rollout.iter().flat_map(|it| &it.stages).take_while(|stage| !is_its(stage.target())).count()
    }

    fn entries(&self, spec: Option<&BundleSpec>) -> impl Iterator<Item = Target> {
        let overrides = spec.into_iter().flat_map(|spec| &spec.overrides).map(|one| one.target());
        let stages = self.reach.rollout.iter().flat_map(|rollout| &rollout.stages).map(|stage| stage.target());
        self.reach.targets.iter().chain(&self.reach.within).cloned().chain(overrides).chain(stages)
    }
}

fn is_missing(view: &impl View, group: &GroupName) -> bool {
    !view.groups().any(|it| it.metadata.name.as_deref() == Some(group))
}
