//! From two renders to what happens on each cluster, with the clusters that fare alike in one group.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fairlead_shared::{
    api::{CLUSTER_LABEL, Work},
    content::{Digest, Rendered},
    kube::Typed,
    name::{BundleName, ClusterName},
    schedule::View,
};

use super::{
    Effect, Group, Planner,
    compare::{self, Action, Change},
    hide::Secrets,
    pruning::{self, Dropped, Fate, Shipped, Surroundings},
};
use crate::connect::explain;

/// To see what else ships an object, a plan reads no more of other Bundles' renders than this.
const MOST_OTHER_RENDERS: usize = 200;

/// What a step does on each of its clusters, before what is known of that cluster has a say.
pub(super) struct Comparison<'a> {
    pub effect: Effect,
    error: Option<String>,
    pub clusters: Vec<ClusterName>,
    pub changes: Vec<Change>,
    wanted: Vec<Shipped<'a>>,
    pub dropped: Vec<Dropped<'a>>,
    secrets: Secrets,
}

/// The other Bundles of some clusters.
#[derive(Default)]
pub(super) struct Neighbours {
    works: HashMap<ClusterName, Vec<(BundleName, Digest)>>,
    renders: HashMap<Digest, Rendered>,
}

impl Planner<'_> {
    pub(super) fn compare<'a>(
        &self,
        had: Option<&'a Rendered>,
        gets: Result<Option<&'a Rendered>, String>,
        clusters: Vec<ClusterName>,
    ) -> Comparison<'a> {
        let error = gets.as_ref().err().cloned();
        let (effect, had, gets) = match (had, gets) {
            (_, Err(_)) => (Effect::Fails, None, None),
            (None, Ok(gets)) => (Effect::Gains, None, gets),
            (had, Ok(None)) => (Effect::Loses, had, None),
            (had, Ok(gets)) => (Effect::Changes, had, gets),
        };
        let secrets = Secrets::of(had.into_iter().chain(gets));
        let wanted = pruning::shipped(gets);
        let dropped = pruning::dropped(had, gets, &wanted, self.spec);
        Comparison { effect, error, clusters, changes: compare::changes(had, gets, &secrets), wanted, dropped, secrets }
    }

    pub(super) async fn neighbours(&self, clusters: BTreeSet<&ClusterName>) -> anyhow::Result<Neighbours> {
        let mut path = Work::collection(&self.hub.workspace);
        match Vec::from_iter(&clusters)[..] {
            [] => return Ok(Neighbours::default()),
            [only] => path = path.labels(&format!("{CLUSTER_LABEL}={only}")),
            _ => {}
        }
        let mut works = HashMap::<_, Vec<_>>::new();
        for Work { spec, .. } in self.hub.kube.list(&path).await.map_err(explain)? {
            if spec.bundle != self.name && spec.removal.is_none() && clusters.contains(&spec.cluster) {
                works.entry(spec.cluster).or_default().push((spec.bundle, spec.content));
            }
        }
        let digests: BTreeSet<_> = works.values().flatten().map(|(_, content)| *content).collect();
        anyhow::ensure!(digests.len() <= MOST_OTHER_RENDERS, "other Bundles have too many renders");
        Ok(Neighbours { renders: self.read(digests.into_iter(), Rendered::decode).await?, works })
    }

    /// One group for all clusters with the same outcome.
    pub(super) fn group(&self, comparisons: &[Comparison], neighbours: &Neighbours) -> Vec<Group> {
        let shipped: HashMap<_, _> =
            neighbours.renders.iter().map(|(digest, rendered)| (digest, pruning::shipped(Some(rendered)))).collect();
        let mut groups = BTreeMap::new();
        for comparison in comparisons {
            let mut by_fates = BTreeMap::<_, Vec<_>>::new();
            for cluster in &comparison.clusters {
                let status = self.fleet.work(&self.name, cluster).and_then(|work| work.status.as_ref());
                let others = neighbours.works.get(cluster).into_iter().flatten();
                let around = Surroundings {
                    report: status.map(|status| &status.report),
                    wanted: &comparison.wanted,
                    others: others.map(|(bundle, content)| (bundle, &shipped[content][..])).collect(),
                };
                by_fates.entry(pruning::fates(&comparison.dropped, &around)).or_default().push(cluster.clone());
            }
            for (fates, clusters) in by_fates {
                let Comparison { effect, error, .. } = comparison;
                let changes = comparison.changes_with(fates);
                let outcome = (*effect, error.clone(), Vec::from_iter(changes.iter().map(Change::gist)));
                let group = Group { effect: *effect, clusters: Vec::new(), error: error.clone(), changes };
                groups.entry(outcome).or_insert(group).clusters.extend(clusters);
            }
        }
        groups.into_values().collect()
    }
}

impl Comparison<'_> {
    /// All of its changes, given the fate of each object that it drops.
    fn changes_with(&self, fates: Vec<Fate>) -> Vec<Change> {
        let mut changes = self.changes.clone();
        for (dropped, fate) in self.dropped.iter().zip(fates) {
            let what = compare::name(&dropped.shipped.id, &self.secrets);
            changes.push(match fate {
                Fate::Delete(detail) => Change { action: Action::Delete, what, detail },
                Fate::Keep(detail) => Change { action: Action::Keep, what, detail },
            });
        }
        changes.sort_by_key(|change| change.action);
        changes
    }
}
