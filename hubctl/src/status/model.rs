//! The fleet as `hubctl status` sees it. `-o json` prints exactly this.

use std::collections::{BTreeMap, HashMap};

use fairlead_shared::{
    api::{
        Awaiting, Bundle, BundleStatus, Cluster, Counts, GitRepo, GitRepoStatus, Listing, Placement, READY, Report,
        StageStatus, State, Work, condition,
    },
    name::ClusterName,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::ResourceExt;
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fleet {
    /// Worst first.
    pub bundles: Vec<Summary>,
    pub git_repos: Vec<Repo>,
}

#[derive(Serialize)]
pub struct Repo {
    pub name: String,
    #[serde(flatten)]
    pub status: GitRepoStatus,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub name: String,
    /// `Ready`, the state of its worst cluster, `NoTargets`, `RenderFailed`, `Halted`, `RolledBack`, `Braked`,
    /// `Unscheduled` or `Deleted`.
    pub state: String,
    pub message: String,
    pub revision: Option<u32>,
    pub clusters: Counts,
    pub not_ready: Listing<Placement>,
    pub stages: Vec<StageStatus>,
    pub awaiting: Vec<Awaiting>,
    pub conditions: Vec<Condition>,
}

#[derive(Serialize)]
pub struct Detail {
    #[serde(flatten)]
    pub summary: Summary,
    /// Worst first.
    pub placements: Vec<OnCluster>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OnCluster {
    pub cluster: ClusterName,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_seen: Option<Time>,
    #[serde(flatten)]
    pub report: Report,
}

impl Fleet {
    /// `removing` are Works with a removal order. Those of a deleted Bundle keep it on the list until they are gone.
    pub fn new(bundles: Vec<Bundle>, removing: &[Work], repos: Vec<GitRepo>) -> Self {
        let mut bundles: BTreeMap<_, _> =
            bundles.into_iter().map(|bundle| (bundle.name_any(), Summary::of(bundle))).collect();
        let mut deleted = BTreeMap::<_, i32>::new();
        for work in removing.iter().filter(|work| !bundles.contains_key(&*work.spec.bundle)) {
            *deleted.entry(work.spec.bundle.to_string()).or_default() += 1;
        }
        bundles.extend(deleted.into_iter().map(|(name, left)| (name.clone(), Summary::deleted(name, left))));
        let mut bundles: Vec<_> = bundles.into_values().collect();
        bundles
            .sort_by_key(|bundle| (bundle.state == READY, bundle.not_ready.first.first().map(|it| it.state.urgency())));
        let git_repos =
            repos.into_iter().map(|repo| Repo { name: repo.name_any(), status: repo.status.unwrap_or_default() });
        Self { bundles, git_repos: git_repos.collect() }
    }
}

impl Summary {
    fn of(bundle: Bundle) -> Self {
        let name = bundle.name_any();
        let BundleStatus { revision, clusters, not_ready, stages, awaiting, conditions, .. } =
            bundle.status.unwrap_or_default();
        let ready = condition(&conditions, READY).filter(|it| it.observed_generation == bundle.metadata.generation);
        let (state, message) = match ready {
            _ if bundle.metadata.deletion_timestamp.is_some() => ("Deleted", "waiting for a hub to order its removal"),
            Some(ready) => (ready.reason.as_str(), ready.message.as_str()),
            None => ("Unscheduled", "no hub has reported on its latest change yet"),
        };
        Self {
            name,
            state: state.into(),
            message: message.into(),
            revision,
            clusters,
            not_ready,
            stages,
            awaiting,
            conditions,
        }
    }

    fn deleted(name: String, left: i32) -> Self {
        let (mut clusters, not_ready, stages, awaiting, conditions): (Counts, _, _, _, _) = Default::default();
        clusters.add(State::Removing, left);
        let message = format!("still on {}", fairlead_shared::text::count(left as usize, "cluster"));
        Self {
            name,
            state: "Deleted".into(),
            message,
            revision: None,
            clusters,
            not_ready,
            stages,
            awaiting,
            conditions,
        }
    }
}

impl Detail {
    /// `None` if there is neither such a Bundle nor anything left of one.
    pub fn new(name: &str, bundle: Option<Bundle>, works: Vec<Work>, clusters: &[Cluster]) -> Option<Self> {
        let summary = bundle
            .map(Summary::of)
            .or_else(|| (!works.is_empty()).then(|| Summary::deleted(name.into(), works.len() as i32)))?;
        let clusters: HashMap<_, _> = clusters.iter().map(|cluster| (cluster.name_any(), cluster)).collect();
        let ordered: HashMap<_, _> = works
            .iter()
            .map(|it| (it.spec.cluster.clone(), it.spec.removal.is_none().then_some(it.spec.revision)))
            .collect();
        let place = |work: Work| {
            let cluster = clusters.get(&*work.spec.cluster)?;
            let Placement { state, cluster: name, reason, message } = work.placement(cluster);
            let last = work.status.map_or_else(|| Report::new(state, "", ""), |status| status.report);
            let last_seen = cluster.status.as_ref().and_then(|status| status.last_seen.clone());
            Some(OnCluster { cluster: name, last_seen, report: Report { state, reason, message, ..last } })
        };
        let mut placements: Vec<_> = works.into_iter().filter_map(place).collect();
        // What holds a cluster up before it gets an order is known only to the Bundle.
        for placement in &mut placements {
            let ordered = ordered.get(&placement.cluster).copied().flatten();
            if placement.report.state > State::Pending && ordered.is_some() && ordered != summary.revision {
                let message = format!("waits for revision {}: see `hubctl why`", summary.revision.unwrap_or_default());
                (placement.report.state, placement.report.reason, placement.report.message) =
                    (State::Pending, "Waiting".into(), message);
            }
        }
        let is_the_hubs = |it: &&Placement| {
            ["RenderFailed", "WaitingForAgent"].contains(&&*it.reason)
                || [State::Offline, State::Pending].contains(&it.state)
        };
        for held in summary.not_ready.first.iter().filter(is_the_hubs) {
            let report = Report::new(held.state, &held.reason, &held.message);
            match placements.iter_mut().find(|placement| placement.cluster == held.cluster) {
                Some(placement) if held.state != State::Offline => {
                    let Report { state, reason, message, .. } = report;
                    placement.report = Report { state, reason, message, ..placement.report.clone() }
                }
                Some(_) => {}
                None => placements.push(OnCluster { cluster: held.cluster.clone(), last_seen: None, report }),
            }
        }
        placements.sort_by(|a, b| (a.report.state.urgency(), &a.cluster).cmp(&(b.report.state.urgency(), &b.cluster)));
        Some(Self { summary, placements })
    }
}
