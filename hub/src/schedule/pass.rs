//! One pass over a Bundle's clusters: survey those that an event has touched, take a step of the rollout, store that,
//! and only then give the orders that it allows.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use fairlead_shared::{
    api::{Awaiting, Bundle, CONTENT_UNAVAILABLE, Placement, Reply, Request, State},
    history::{History, Outcome},
    kube::ApiError,
    name::ClusterName,
};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    requests::{self, Done, Leaving},
    revising::Revising,
    tally::Tally,
    visit::{Errand, Visitor, instant},
};
use crate::{
    app::Hub,
    audit::audit,
    index::BundleKey,
    revision,
    rollout::{self, Board, Step, brake},
};

/// What the leader remembers of one Bundle's clusters. All of it can be rebuilt from Kubernetes.
#[derive(Default)]
pub struct Placing {
    pub board: Board,
    pub tally: Tally,
    pub leaving: Leaving,
    /// The clusters that went offline with an order that they had not carried out.
    pub cut_off: BTreeSet<ClusterName>,
    pub step: Step,
    pub awaiting: Vec<Awaiting>,
    /// The spec has changed, and the brake has not seen what follows from that.
    pub is_edited: bool,
    due: HashMap<ClusterName, Instant>,
    /// Those of `leaving` that a pause holds.
    paused: HashSet<ClusterName>,
}

pub struct Pass<'a> {
    pub hub: &'a Hub,
    pub key: &'a BundleKey,
    pub bundle: &'a Bundle,
    pub revising: &'a mut Revising,
    pub placing: &'a mut Placing,
    /// The last failure to store an order. It stops no other.
    pub failure: Option<ApiError>,
}

impl Placing {
    pub fn next_visit(&self) -> Option<Instant> {
        self.due.values().copied().chain(self.step.wake.map(instant)).min()
    }
}

impl Pass<'_> {
    pub async fn run(mut self) -> Result<(), ApiError> {
        let mut touched: BTreeSet<_> = self.hub.index.fleet().take_touched(self.key);
        touched.extend(self.placing.due.extract_if(|_, due| *due <= Instant::now()).map(|(cluster, _)| cluster));
        let mut errands: Vec<_> = touched.into_iter().map(|cluster| (cluster, Errand::Survey)).collect();
        let mut tried = HashSet::new();
        loop {
            if !self.visit(errands).await {
                break;
            }
            errands = self.decide().await?;
            errands.retain(|(cluster, errand)| *errand == Errand::Survey || tried.insert(cluster.clone()));
            if errands.is_empty() {
                break;
            }
        }
        self.failure.map_or(Ok(()), Err)
    }

    /// A newer spec visits every cluster again, so the rest of a long rollout need not get this one first.
    fn is_superseded(&self) -> bool {
        let latest = self.hub.index.fleet().bundle(self.key);
        latest.and_then(|latest| latest.metadata.generation) != self.bundle.metadata.generation
    }

    /// False if the board is not whole, and nothing can be decided from it.
    async fn visit(&mut self, errands: Vec<(ClusterName, Errand)>) -> bool {
        let Some(renders) = self.revising.prepare(self.hub, self.key).await else { return false };
        let Some(history) = self.revising.history() else { return false };
        let (hub, key, bundle, spec) = (self.hub, self.key, self.bundle, renders.as_ref().map(|it| &it.spec));
        let visitor = Visitor { hub, key, bundle, history, revising: self.revising, spec };
        let visits = stream::iter(errands).take_while(|_| std::future::ready(!self.is_superseded()));
        let visits = visits.map(async |(cluster, errand)| (visitor.visit(&cluster, errand).await, cluster));
        let visits: Vec<_> = visits.buffer_unordered(hub.workers()).boxed().collect().await;

        for (visited, cluster) in visits {
            let placing = &mut *self.placing;
            if visited.placement.as_ref().is_some_and(|placement| placement.reason == CONTENT_UNAVAILABLE) {
                self.revising.doubt_content();
            }
            if visited.error.is_some() {
                hub.index.fleet().touch(key.clone(), cluster.clone());
                self.failure = visited.error;
            }
            placing.board.set(&cluster, visited.seat);
            placing.tally.set(&cluster, visited.placement);
            placing.leaving.remove(&cluster);
            placing.leaving.extend(visited.leaving.map(|uid| (cluster.clone(), uid)));
            placing.paused.remove(&cluster);
            placing.paused.extend(visited.is_paused.then(|| cluster.clone()));
            placing.cut_off.remove(&cluster);
            placing.cut_off.extend(visited.is_cut_off.then(|| cluster.clone()));
            placing.due.remove(&cluster);
            placing.due.extend(visited.due.map(|due| (cluster, due)));
        }
        !self.is_superseded()
    }

    async fn decide(&mut self) -> Result<Vec<(ClusterName, Errand)>, ApiError> {
        let Some(before) = self.revising.history().cloned() else { return Ok(Vec::new()) };
        let (mut history, now, placing) = (Arc::unwrap_or_clone(before.clone()), Timestamp::now(), &mut *self.placing);
        let withdrawal = brake::Withdrawal {
            leaving: placing.leaving.len() as u32,
            paused: placing.paused.len() as u32,
            staying: placing.board.count(|seat| seat.has.is_some()),
            is_edited_to_nothing: placing.is_edited && placing.board.count(|_| true) == 0,
        };
        let mut may_withdraw = brake::allows(&mut history.brake, &withdrawal, now);
        let mut step = rollout::step(&mut history, &placing.board, now);

        note_cause(&mut history, &before, &placing.tally);

        let is_new = |request: &Request| history.reply.as_ref().is_none_or(|reply| reply.at != request.at);
        let (request, mut done) = (Request::on(&self.bundle.metadata).filter(is_new), None);
        if let Some(request) = &request {
            let awaiting = requests::awaiting(&history, &step, &placing.board, &placing.leaving);
            let granted = requests::grant(&mut history, request, &step, &awaiting, now);
            history.reply = Some(Reply { at: request.at, refusal: granted.as_ref().err().cloned() });
            done = granted.ok();
        }
        match done {
            Some(Done::Stage(_)) => step = rollout::step(&mut history, &placing.board, now),
            Some(Done::Removal) => may_withdraw = true,
            _ => {}
        }
        if history != *before {
            revision::store(self.hub, self.key, &mut history).await.inspect_err(|_| self.revising.doubt_history())?;
            log(self.key, &before, &history, request.as_ref().zip(done.as_ref()));
        }
        placing.is_edited = false;
        placing.awaiting = requests::awaiting(&history, &step, &placing.board, &placing.leaving);

        let withdrawals = placing.leaving.keys().filter(|it| may_withdraw && !placing.paused.contains(*it));
        let mut errands: Vec<_> = withdrawals.map(|it| (it.clone(), Errand::Withdraw)).collect();
        let admissions = std::mem::take(&mut step.admissions);
        let aim =
            |it: &History| (it.rollback.clone(), it.attempt, it.current().is_some_and(|it| it.failure().is_some()));
        if aim(&history) == aim(&before) {
            errands.extend(admissions.into_iter().map(|(cluster, number)| (cluster, Errand::Admit(number))));
        } else {
            // The board was made for another aim.
            let all = self.hub.index.fleet().clusters_beside(self.key);
            errands
                .extend(all.into_iter().filter(|it| !placing.leaving.contains_key(it)).map(|it| (it, Errand::Survey)));
        }
        placing.step = step;
        self.revising.set_history(history);
        Ok(errands)
    }
}

/// Adds what went wrong to a revision that has just failed, since a rollback takes the evidence away.
fn note_cause(history: &mut History, before: &History, tally: &Tally) {
    let on_trial = before.current().filter(|revision| revision.outcome.is_none()).map(|revision| revision.number);
    let outcome =
        history.revisions.iter_mut().find(|it| Some(it.number) == on_trial).and_then(|it| it.outcome.as_mut());
    if let Some(Outcome::Failed(why)) = outcome {
        let is_named = |it: &Placement| why.split(' ').any(|word| word == &*it.cluster) && it.state == State::Failed;
        let cause = tally.not_ready().first.into_iter().find(is_named);
        why.extend(cause.map(|cause| format!(": {}", cause.message)));
    }
}

fn log(key: &BundleKey, before: &History, after: &History, request: Option<(&Request, &Done)>) {
    let (workspace, bundle, by) = (&key.workspace, &key.name, request.map(|(request, _)| &request.by));
    let revision = before.current().map(|revision| revision.number);
    match request.map(|(_, done)| done) {
        Some(Done::Stage(stage)) => {
            audit!("approval", workspace, %bundle, revision, what = "stage", stage, by, "approved")
        }
        Some(Done::Removal) => audit!("approval", workspace, %bundle, revision, what = "removal", by, "approved"),
        Some(Done::Retry) => {
            audit!("retry", workspace, %bundle, revision = after.latest().map(|it| it.number), by, "trying again")
        }
        Some(Done::Rollback) | None => {}
    }
    if let Some((was, is)) = before.current().zip(revision.and_then(|number| after.get(number))) {
        let is_new = |stage: &String| was.stages.get(stage).is_none_or(|passage| passage.started.is_none());
        for (stage, _) in is.stages.iter().filter(|(stage, passage)| passage.started.is_some() && is_new(stage)) {
            audit!("stage", workspace, %bundle, revision, stage, "a stage has started");
        }
        if let Some(why) = is.failure().filter(|_| was.failure().is_none()) {
            audit!("failure", workspace, %bundle, revision, why, "a revision has failed");
        }
    }
    if let Some(rollback) = after.rollback.as_ref().filter(|_| after.rollback != before.rollback) {
        audit!("rollback", workspace, %bundle, revision, to = rollback.to, by, "rolling back");
    }
}
