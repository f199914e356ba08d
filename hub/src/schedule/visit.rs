//! One Bundle on one cluster: where it stands in the rollout, and the order that it needs now.

use std::sync::Arc;

use fairlead_shared::{
    api::{
        Bundle, BundleSpec, Cluster, DeletionPolicies, Placement, Policy, Removal, State, WaitReason, Work, WorkSpec,
    },
    facts::Facts,
    history::{History, Outcome},
    kube::ApiError,
    name::ClusterName,
    schedule::{Gate, Pair, View, dependencies},
};
use jiff::Timestamp;
use tokio::time::Instant;

use super::{decide, orders, revising::Revising};
use crate::{
    app::Hub,
    index::BundleKey,
    revision::{Holdup, Recipient},
    rollout::{Access, Health, Seat},
};

const RENDER_WAITS: &str = "what it renders to has changed, and maxUnavailable does not allow another cluster yet";

/// What the rollout has decided for a cluster.
#[derive(Clone, Copy, PartialEq)]
pub enum Errand {
    /// Nothing new. It is looked at, and what it has is kept up to date.
    Survey,
    Admit(u32),
    Withdraw,
}

#[derive(Default)]
pub struct Visited {
    /// With no reason, if only the rollout holds it back.
    pub placement: Option<Placement>,
    pub seat: Option<Seat>,
    /// The UID of its Work, if it has the Bundle and is no longer a target.
    pub leaving: Option<String>,
    /// A pause keeps it from leaving.
    pub is_paused: bool,
    /// It went offline with its order, which it had not carried out.
    pub is_cut_off: bool,
    /// When to look again although nothing has happened.
    pub due: Option<Instant>,
    pub error: Option<ApiError>,
}

pub struct Visitor<'a> {
    pub hub: &'a Hub,
    pub key: &'a BundleKey,
    pub bundle: &'a Bundle,
    pub history: &'a History,
    pub revising: &'a Revising,
    /// The current revision's, if it may have overrides.
    pub spec: Option<&'a BundleSpec>,
}

pub fn instant(time: Timestamp) -> Instant {
    Instant::now() + Timestamp::now().duration_until(time).try_into().unwrap_or_default()
}

impl Visitor<'_> {
    pub async fn visit(&self, name: &ClusterName, errand: Errand) -> Visited {
        let cluster_key = self.key.beside(name);
        let (cluster, work, facts) = {
            let fleet = self.hub.index.fleet();
            let Some(cluster) = fleet.cluster(&cluster_key) else { return Visited::default() };
            let facts = Facts::of(&cluster, fleet.view(&self.key.workspace).groups());
            (cluster, fleet.work(&cluster_key, &self.key.name), facts)
        };
        let (bundle, reach) = (self.bundle, &self.history.reach);
        let pair = Pair { name: &self.key.name, bundle, reach, cluster_name: name, cluster: &cluster, facts: &facts };
        let missing = pair.missing_group(&self.hub.index.fleet().view(&self.key.workspace), self.spec, work.as_deref());
        if let Some(wait) = missing.filter(|_| work.as_ref().is_none_or(|work| work.spec.removal.is_none())) {
            let seat = Some(self.seat(&pair, work.as_deref(), Access::Later));
            return Visited { placement: Some(Placement::pending(name, &wait)), seat, ..Visited::default() };
        }
        if fairlead_render::is_target(reach, self.spec, &facts) {
            return self.target(&pair, work, errand).await;
        }
        let Some(work) = work else { return Visited::default() };
        self.former_target(&pair, work, errand).await
    }

    async fn target(&self, pair: &Pair<'_>, mut work: Option<Arc<Work>>, errand: Errand) -> Visited {
        let (name, mut visited) = (pair.cluster_name, Visited::default());
        let (current, fallback) = (self.history.current(), self.history.fallback());
        let deployed =
            |work: &Option<Arc<Work>>| Some(work.as_ref().filter(|it| it.spec.removal.is_none())?.spec.revision);
        let is_behind = |has: Option<u32>| has != current.map(|current| current.number);
        let had = deployed(&work);
        let Gate { closed, admits_last_good, until } = match is_behind(had) {
            true => self.hub.index.fleet().gate(self.key, pair),
            false => pair.timetable(Timestamp::now()),
        };
        // With no turn or window to wait for, the order waits for the cluster.
        let has_turn = pair.reach.rollout.is_some() || !pair.cluster.spec.windows.is_empty();
        let is_away = pair.cluster.spec.paused || pair.cluster.offline().is_some() && has_turn;
        let mut access = match (is_away, &closed) {
            (true, _) if !pair.bundle.spec.paused => Access::Away,
            (false, None) => Access::Open,
            (false, Some(_)) if admits_last_good && had.is_none() => Access::GoodOnly,
            _ => Access::Later,
        };

        let is_urgent = |number| had > Some(number) && self.history.rollback.as_ref().is_some_and(|it| it.now);
        let is_good = |number| self.history.get(number).is_some_and(|it| it.outcome == Some(Outcome::Good));
        let may_take =
            |number| access == Access::Open || access == Access::GoodOnly && is_good(number) || is_urgent(number);
        let admitted = match errand {
            Errand::Admit(number) if may_take(number) => self.history.get(number),
            _ => None,
        };
        // The cluster itself may have changed, and with it what its revision renders to.
        let revision = admitted.or(current.into_iter().chain(fallback).find(|it| Some(it.number) == had));
        // Without a rollout there is no budget, so a new render waits only for a pause or a window.
        let may_rerender = admitted.is_some() || pair.reach.rollout.is_none() && access == Access::Open;
        let mut needs_render = false;
        let standing = work.as_ref().map(|work| &work.spec);
        let (mut order, mut holdup) = (standing.cloned(), None);
        if let Some(revision) = revision {
            let to = Recipient { hub: self.hub, bundle: self.key, history: self.history, pair, work: work.as_deref() };
            match self.revising.deliveries.deliver(to, revision, may_rerender).await {
                Ok(None) => needs_render = true,
                Ok(Some(delivery)) => {
                    let order = order.insert(decide::deployment(
                        (pair.name, name),
                        (self.history, revision),
                        delivery,
                        standing,
                    ));
                    order.groups = pair.groups(self.spec);
                }
                // That an earlier revision no longer renders must not keep away the one that may mend it.
                Err(_) if admitted.is_none() && (is_behind(had) || pair.pause().is_some()) => {}
                Err(found) => holdup = Some(found),
            }
        }
        if let Some(order) = &mut order {
            let has_failed = self.history.get(order.revision).is_some_and(|it| it.failure().is_some());
            let may_lack_it = order.terms.halted || !work.as_deref().is_some_and(Work::has_reported);
            order.terms.halted = has_failed && may_lack_it && order.removal.is_none();
            order.depends_on = dependencies(pair, &self.hub.index.fleet().view(&self.key.workspace), &order.depends_on);
            order.terms.policy = self.present_policy(pair, order).await;
        }
        visited.due = until.filter(|_| is_behind(had) || needs_render).map(instant);
        visited.error = self.store(&mut work, order).await.err();

        let own = work.as_ref().map(|work| work.placement(pair.cluster));
        let offline =
            pair.cluster.offline().map(|(reason, message)| Placement::new(name, State::Offline, reason, message));
        visited.placement = match (holdup, &visited.error) {
            (_, Some(error)) => Some(unordered(name, error)),
            (Some(Holdup { state, reason, message, retry }), _) => {
                access = if state == State::Failed || offline.is_some() { Access::Away } else { Access::Later };
                visited.due = visited.due.into_iter().chain(retry).min();
                offline.or(Some(Placement::new(name, state, reason, message)))
            }
            _ if !is_behind(deployed(&work)) && !needs_render => own,
            _ => offline.or(own.filter(|own| own.state == State::Failed)).or(Some(match &closed {
                Some(wait) => Placement::pending(name, wait),
                None if !is_behind(had) => Placement::pending(name, &WaitReason::Budget.because(RENDER_WAITS)),
                None => Placement::new(name, State::Pending, "", ""),
            })),
        };
        visited.is_cut_off = !is_behind(deployed(&work)) && work.as_ref().is_some_and(|it| it.is_cut_off(pair.cluster));
        let mut seat = Seat { needs_render, ..self.seat(pair, work.as_deref(), access) };
        // A write that failed may have been stored all the same.
        if visited.error.is_some() {
            (seat.has, seat.health) = (revision.map(|revision| revision.number).or(seat.has), Health::Unconfirmed);
        }
        Visited { seat: Some(seat), ..visited }
    }

    async fn former_target(&self, pair: &Pair<'_>, work: Arc<Work>, errand: Errand) -> Visited {
        let (name, spec) = (pair.cluster_name, &work.spec);
        let created = self.history.current().map_or(Timestamp::MIN, |current| current.created);
        let mut order = match (spec.removal, pair.pause()) {
            (None, pause) if pause.is_some() || errand != Errand::Withdraw => {
                let unexplained = || Placement::new(name, State::Pending, "", "");
                let placement = Some(pause.as_ref().map_or_else(unexplained, |wait| Placement::pending(name, wait)));
                let (leaving, is_paused) = (work.metadata.uid.clone(), pause.is_some());
                return Visited { placement, leaving, is_paused, ..Visited::default() };
            }
            (Some(_), _) if spec.ordered_at.0 >= created => spec.clone(),
            // An agent may be holding an older order, from a hub that was restored. A new revision is the way forward.
            (why, _) => decide::removal(spec, why.unwrap_or(Removal::NoLongerTargeted), Timestamp::now().max(created)),
        };
        order.terms.policy = self.present_policy(pair, &order).await;
        let has_had_chart = spec.removal.is_none() && self.history.revisions.iter().any(|it| !it.charts.is_empty());
        let mut work = Some(work);
        let withdraw = async {
            if has_had_chart {
                self.revising.deliveries.forget(self.hub, self.key, name).await?;
            }
            self.store(&mut work, Some(order)).await
        };
        match withdraw.await {
            Ok(()) => Visited { placement: work.map(|work| work.placement(pair.cluster)), ..Visited::default() },
            Err(error) => {
                Visited { placement: Some(unordered(name, &error)), error: Some(error), ..Visited::default() }
            }
        }
    }

    /// The Bundle's policy for an order's terms, unless the order's content says the same. A removal always has it, since
    /// the agent may hold any earlier content.
    async fn present_policy(&self, pair: &Pair<'_>, order: &WorkSpec) -> Option<Box<DeletionPolicies>> {
        let is_latest = self.history.latest().is_some_and(|latest| latest.number == order.revision);
        if order.removal.is_none() && is_latest && self.revising.is_current(self.bundle) && !self.lags_git_repo(pair) {
            return None;
        }
        let present = orders::present_policy(&self.hub.index.fleet(), self.bundle, &self.key.beside(pair.cluster_name));
        if order.removal.is_none()
            && let Some(revision) = self.history.get(order.revision)
            && let Ok(spec) = self.revising.deliveries.spec(self.hub, self.key, revision).await
        {
            let own = DeletionPolicies::of_spec(&spec, pair.facts, &Policy::default());
            if own.and(&present) == own {
                return None;
            }
        }
        Some(present)
    }

    /// Whether the Bundle's GitRepo is more cautious than the Bundle, as it is until it has next been synced.
    fn lags_git_repo(&self, pair: &Pair<'_>) -> bool {
        let fleet = self.hub.index.fleet();
        let view = fleet.view(&self.key.workspace);
        let repo = self.bundle.git_repo().and_then(|name| view.git_repo(name));
        let Some(repo) = repo.filter(|repo| repo.spec.policy != Policy::default()) else { return false };
        let own = DeletionPolicies::of_spec(&self.bundle.spec, pair.facts, &Policy::default());
        own.limited_by(&repo.spec.policy) != own
    }

    async fn store(&self, work: &mut Option<Arc<Work>>, order: Option<WorkSpec>) -> Result<(), ApiError> {
        let Some(mut order) = order else { return Ok(()) };
        order.terms.attempt = order.terms.attempt.max(self.history.attempt);
        if let Some(order) = decide::stamped(order, work.as_ref().map(|work| &work.spec)) {
            *work = Some(orders::give(self.hub, self.bundle, work.as_deref(), order).await?.into());
        }
        Ok(())
    }

    fn seat(&self, pair: &Pair, work: Option<&Work>, access: Access) -> Seat {
        let work = work.filter(|work| work.spec.removal.is_none());
        let health = work.map_or(Health::Unconfirmed, |work| health(work, pair.cluster));
        Seat {
            stage: pair.stage(&self.hub.index.fleet().view(&self.key.workspace), work),
            has: work.map(|it| it.spec.revision),
            health,
            access,
            needs_render: false,
        }
    }
}

fn health(work: &Work, cluster: &Cluster) -> Health {
    let last = work.status.as_ref().filter(|_| work.has_reported()).map(|status| status.report.state);
    match (work.placement(cluster).state, last) {
        (State::Offline, Some(_)) => Health::Offline,
        (State::Offline, None) => Health::Silent,
        (State::Failed, _) => Health::Failed,
        // New terms make the report one on an earlier order, but leave the objects as they are.
        (State::Ready | State::Drifted, _) | (_, Some(State::Ready | State::Drifted)) => Health::Ready,
        (_, Some(_)) if work.answer().is_some() => Health::Progressing,
        _ => Health::Unconfirmed,
    }
}

fn unordered(cluster: &ClusterName, error: &ApiError) -> Placement {
    Placement::new(cluster, State::Progressing, "NotOrdered", format!("cannot store the Work: {error}"))
}
