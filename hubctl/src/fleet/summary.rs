//! The fleet summed up by Bundle and by cluster. `hubctl status -o json` prints exactly these types.

use fairlead_shared::{
    api::{
        ApprovalKind, Awaiting, BundleStatus, Counts, GitRepoStatus, Listing, Placement, READY, Report, StageStatus,
        State, condition,
    },
    name::{BundleName, ClusterName},
    schedule::View,
    text::count,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use serde::Serialize;

use super::{Fleet, Member, Subject, Why, kept::Kept};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    pub clusters: usize,
    /// Worst first.
    pub bundles: Vec<Summary>,
    pub git_repos: Vec<Repo>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kept: Vec<Kept>,
}

#[derive(Serialize)]
pub struct Repo {
    pub name: String,
    pub state: String,
    pub message: String,
    #[serde(flatten)]
    pub status: GitRepoStatus,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub name: BundleName,
    /// `Ready`, the state of its worst cluster, `NoTargets`, `RenderFailed`, `Halted`, `RolledBack`, `Braked`,
    /// `Unscheduled`, `ShardUnserved` or `Deleted`.
    pub state: String,
    pub message: String,
    pub revision: Option<u32>,
    pub clusters: Counts,
    pub not_ready: Listing<Placement>,
    pub stages: Vec<StageStatus>,
    pub awaiting: Vec<Awaiting>,
    pub conditions: Vec<Condition>,
}

/// One Bundle on one cluster.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    pub bundle: BundleName,
    pub cluster: ClusterName,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_seen: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
    /// The agent's last, with the state that holds now.
    #[serde(flatten)]
    pub report: Report,
}

/// The reason and message of a Ready condition.
pub fn verdict(conditions: &[Condition], generation: Option<i64>) -> (String, String) {
    match condition(conditions, READY).filter(|ready| ready.observed_generation == generation) {
        Some(ready) => (ready.reason.clone(), ready.message.clone()),
        None => ("Unscheduled".into(), "no hub has reported on its latest change yet".into()),
    }
}

pub fn approval(whose: &str, Awaiting { kind, id, .. }: &Awaiting) -> String {
    format!("hubctl approve {} {whose} --id {id}", if *kind == ApprovalKind::Stage { "stage" } else { "removal" })
}

impl Fleet {
    pub fn overview(&self, clusters: usize, mut bundles: Vec<Summary>) -> Overview {
        bundles.sort_by_cached_key(Summary::rank);
        let repo = |(name, repo): (&String, &fairlead_shared::api::GitRepo)| {
            let status = repo.status.clone().unwrap_or_default();
            let (state, message) = verdict(&status.conditions, repo.metadata.generation);
            Repo { name: name.clone(), state, message, status }
        };
        let mut git_repos: Vec<_> = self.repos.iter().map(repo).collect();
        git_repos.sort_by_key(|repo| repo.state == READY);
        Overview { clusters, bundles, git_repos, kept: Vec::new() }
    }

    /// As the hub has summed it up. A deleted Bundle has one until its last Work has gone.
    pub fn summary(&self, name: &BundleName) -> Option<Summary> {
        let bundle = self.bundles.get(&**name);
        let BundleStatus { revision, mut clusters, not_ready, stages, awaiting, conditions, .. } =
            bundle.and_then(|bundle| bundle.status.clone()).unwrap_or_default();
        let (state, message) = match bundle.map(|bundle| &bundle.metadata) {
            Some(it) if it.deletion_timestamp.is_some() => {
                ("Deleted".into(), "waiting for a hub to order its removal".into())
            }
            Some(it) => verdict(&conditions, it.generation),
            None => {
                let left =
                    Some(self.works.values().filter(|work| work.spec.bundle == *name).count()).filter(|it| *it > 0)?;
                clusters.add(State::Removing, left as i32);
                ("Deleted".into(), format!("still on {}", count(left, "cluster")))
            }
        };
        Some(Summary {
            name: name.clone(),
            state,
            message,
            revision,
            clusters,
            not_ready,
            stages,
            awaiting,
            conditions,
        })
    }

    /// Of these clusters alone. `None` if the Bundle concerns none of them.
    pub fn summary_among(&self, subject: &Subject, members: &[Member]) -> Option<Summary> {
        let place = |member: &Member| {
            let Why { state, reason, message, .. } = self.standing(subject, member)?;
            Some(Placement::new(&member.name, state?, reason, message))
        };
        let mut all: Vec<_> = members.iter().filter_map(place).collect();
        all.sort_by_key(|placement| placement.state.urgency());
        let (clusters, worst): (Counts, _) = (all.iter().map(|placement| placement.state).collect(), all.first()?);
        let (state, message) = match worst.state {
            State::Ready => (READY.into(), format!("Ready on {}", count(all.len(), "cluster"))),
            state => (state.to_string(), format!("{}: {}", worst.cluster, worst.message)),
        };
        all.retain(|placement| placement.state != State::Ready);
        let whole = self.summary(&subject.name)?;
        let (state, message) =
            if whole.has_own_state() { (whole.state.clone(), whole.message.clone()) } else { (state, message) };
        Some(Summary { state, message, clusters, not_ready: Listing::of(all.into_iter()), ..whole })
    }

    /// Worst first.
    pub fn standings(&self, subjects: &[Subject], members: &[Member]) -> Vec<Standing> {
        let pairs = subjects.iter().flat_map(|subject| members.iter().map(move |member| (subject, member)));
        let mut all: Vec<_> = pairs.filter_map(|(subject, member)| self.detail(subject, member)).collect();
        all.sort_by_key(|standing| standing.report.state.urgency());
        all
    }

    pub fn detail(&self, subject: &Subject, member: &Member) -> Option<Standing> {
        let Why { state, reason, message, next } = self.standing(subject, member)?;
        let (state, stored) = (state?, self.work(&subject.name, &member.name).and_then(|work| work.status.as_ref()));
        let last = stored.map_or_else(|| Report::new(state, "", ""), |status| status.report.clone());
        let last_seen = member.cluster.status.as_ref().and_then(|status| status.last_seen.clone());
        let (bundle, cluster) = (subject.name.clone(), member.name.clone());
        Some(Standing { bundle, cluster, last_seen, next, report: Report { state, reason, message, ..last } })
    }
}

impl Summary {
    /// Whether its state is about the Bundle as a whole, and not that of its worst cluster.
    pub fn has_own_state(&self) -> bool {
        State::BY_URGENCY.iter().all(|state| state.to_string() != self.state)
    }

    pub fn rank(&self) -> (usize, BundleName) {
        let urgency = match &*self.state {
            "RenderFailed" | "Halted" | "RolledBack" | "ShardUnserved" => State::Failed,
            "NoTargets" | "Braked" => State::Pending,
            "Unscheduled" => State::Progressing,
            "Deleted" => State::Removing,
            _ => self.clusters.worst(),
        };
        (urgency.urgency(), self.name.clone())
    }
}

/// `2 Failed, 7 Ready`
pub fn tally(counts: &Counts) -> String {
    let present = State::BY_URGENCY.into_iter().filter(|state| counts.of(*state) > 0);
    present.map(|state| format!("{} {state}", counts.of(state))).collect::<Vec<_>>().join(", ")
}
