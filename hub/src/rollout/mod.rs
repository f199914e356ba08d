//! Which clusters get which revision now: a pure function of a Bundle's history, its clusters and the time.
//!
//! All that a rollout has to remember goes into the history, which the caller stores before it orders anything.
//!
//! A revision is *proven* once it has rolled out, or has been rolled back to. It can then no longer fail, and reaches
//! latecomers without stages, though still within the budget.

mod board;
pub mod brake;
#[cfg(test)]
mod simulation;

use fairlead_shared::{
    api::{Amount, OnFailure, Rollout, Stage, StageStatus, Wait, WaitReason},
    history::{History, Outcome, Revision, Rollback},
    name::ClusterName,
    text::count,
};
use jiff::Timestamp;

pub use self::board::{Access, Board, Health, Seat};

#[derive(Debug, Default)]
pub struct Step {
    pub admissions: Vec<(ClusterName, u32)>,
    /// One for each stage, and then one for the clusters in none.
    pub stages: Vec<StageStatus>,
    /// The position of the first stage that waits only for its approval.
    pub awaiting: Option<usize>,
    /// When time alone will give another step.
    pub wake: Option<Timestamp>,
}

pub fn step(history: &mut History, board: &Board, now: Timestamp) -> Step {
    let rollout = history.reach.rollout.clone();
    if let Some(rollout) = &rollout {
        judge(history, rollout, board, now);
    }
    let (is_rollback, is_urgent) = (history.rollback.is_some(), history.rollback.as_ref().is_some_and(|it| it.now));
    let fallback = history.fallback().cloned();
    let Some(revision) = history.current_mut() else { return Step::default() };
    let has_policy = rollout.is_some();
    let walk = Walk { rollout: &rollout.unwrap_or_default(), board, number: revision.number, now };
    let is_proven = is_rollback || revision.outcome == Some(Outcome::Good) || !has_policy;

    let mut step = Step::default();
    let is_through = walk.stages(revision, is_proven, is_rollback, &mut step);
    let is_busy = |seat: &Seat| match walk.has_it(seat) {
        // Without a rollout nothing else judges a failure.
        true => seat.health.is_under_way() || !has_policy && seat.health == Health::Failed,
        false => seat.access != Access::Away,
    };
    let has_ready = board.count(|seat| walk.has_it(seat) && seat.health == Health::Ready) > 0;
    if is_through && has_ready && !is_rollback && revision.outcome.is_none() && board.count(is_busy) == 0 {
        revision.outcome = Some(Outcome::Good);
    }
    let is_returning = |seat: &Seat| is_urgent && seat.has > Some(walk.number);
    step.admissions.extend(board.clusters(is_returning).map(|cluster| (cluster.clone(), walk.number)));
    let is_good = revision.outcome == Some(Outcome::Good);
    walk.admit(
        Offer { number: walk.number, is_proven, is_good },
        has_policy,
        &is_returning,
        fallback.as_ref(),
        &mut step,
    );
    step
}

/// Marks the current revision as failed once too many clusters have failed with it.
fn judge(history: &mut History, rollout: &Rollout, board: &Board, now: Timestamp) {
    let (fallback, is_rollback) = (history.fallback().map(|good| good.number), history.rollback.is_some());
    // One that went out before the Bundle had a rollout is not on trial.
    let is_on_trial = |it: &&mut Revision| it.outcome.is_none() && !it.stages.is_empty() && !is_rollback;
    let Some(revision) = history.current_mut().filter(is_on_trial) else { return };
    let has_failed = |seat: &Seat| seat.has == Some(revision.number) && seat.health == Health::Failed;
    let failures = board.count(has_failed);
    // Failures that are tolerated can still leave the rollout no way on.
    let blocks_stage = |(index, stage): (usize, &Stage)| {
        let (clusters, failed) =
            (board.count(|it| it.stage == index), board.count(|it| it.stage == index && has_failed(it)));
        let needed = stage.min_ready.map_or(1, |least| least.at_least(clusters));
        failed > 0
            && clusters - failed < needed
            && board.count(|it| it.stage > index && it.has != Some(revision.number)) > 0
    };
    let fills_budget = failures >= budget(rollout, board) && board.count(|it| it.has != Some(revision.number)) > 0;
    let is_lost =
        failures > tolerance(rollout, board) || fills_budget || rollout.stages.iter().enumerate().any(blocks_stage);
    let Some(first) = board.clusters(has_failed).next().filter(|_| is_lost) else {
        return;
    };
    let why = match failures as usize - 1 {
        0 => format!("it failed on {first}"),
        others => format!("it failed on {first} and {}", count(others, "other cluster")),
    };
    revision.outcome = Some(Outcome::Failed(why));
    if let Some(to) = fallback.filter(|_| rollout.on_failure == OnFailure::Rollback) {
        history.roll_back(Rollback { to, at: now, now: true }, "a later revision failed before it had rolled out");
    }
}

fn budget(rollout: &Rollout, board: &Board) -> u32 {
    rollout.max_unavailable.unwrap_or(Amount::Percent(100)).at_most(board.count(|_| true)).max(1)
}

fn tolerance(rollout: &Rollout, board: &Board) -> u32 {
    rollout.max_failures.map_or(0, |most| most.at_most(board.count(|_| true)))
}

/// The key of a stage in [`Revision::stages`].
pub fn stage_key(stage: Option<&Stage>) -> String {
    stage.map(|stage| stage.name.to_string()).unwrap_or_default()
}

fn is_approved(stage: Option<&Stage>, revision: &Revision) -> bool {
    let passage = revision.stages.get(&stage_key(stage));
    stage.is_none_or(|stage| !stage.require_approval) || passage.is_some_and(|it| it.approved_by.is_some())
}

/// A revision that clusters may be given.
#[derive(Clone, Copy)]
struct Offer {
    number: u32,
    is_proven: bool,
    is_good: bool,
}

/// One look at one revision's rollout.
struct Walk<'a> {
    rollout: &'a Rollout,
    board: &'a Board,
    number: u32,
    now: Timestamp,
}

impl Walk<'_> {
    fn has_it(&self, seat: &Seat) -> bool {
        seat.has == Some(self.number)
    }

    /// Starts each stage that may start, and says of the others why not. True if all have passed.
    fn stages(&self, revision: &mut Revision, is_proven: bool, is_rollback: bool, step: &mut Step) -> bool {
        let halt = |why| WaitReason::Halted.because(format!("revision {} is halted: {why}", self.number));
        let mut blocker = revision.failure().map(halt);
        for (index, stage) in self.rollout.stages.iter().map(Some).chain([None]).enumerate() {
            let count = |holds: &dyn Fn(&Seat) -> bool| self.board.count(|seat| seat.stage == index && holds(seat));
            let mut status = StageStatus {
                name: stage.map(|stage| stage.name.clone()),
                clusters: count(&|_| true),
                updated: count(&|seat| self.has_it(seat)),
                ready: count(&|seat| self.has_it(seat) && seat.health == Health::Ready),
                waiting: None,
            };
            let key = stage_key(stage);
            let has_started = revision.stages.get(&key).is_some_and(|passage| passage.started.is_some());
            if status.updated < status.clusters && (!has_started || revision.failure().is_some()) {
                status.waiting = blocker.clone();
                if blocker.is_none() && !is_rollback && !is_approved(stage, revision) {
                    let message = format!("stage {key} waits for approval of revision {}", self.number);
                    status.waiting = Some(WaitReason::AwaitingApproval.because(&message));
                    blocker = (!is_proven).then(|| WaitReason::EarlierStage.because(message));
                    step.awaiting.get_or_insert(index);
                } else if blocker.is_none() && !is_proven {
                    revision.stages.entry(key).or_default().started = Some(self.now);
                }
            }
            if blocker.is_none() && !is_proven && status.clusters > 0 {
                blocker = self.passes(index, stage, &status, revision, step).err();
            }
            step.stages.push(status);
        }
        blocker.is_none()
    }

    fn passes(
        &self,
        index: usize,
        stage: Option<&Stage>,
        status: &StageStatus,
        revision: &mut Revision,
        step: &mut Step,
    ) -> Result<(), Wait> {
        let count = |holds: &dyn Fn(&Seat) -> bool| self.board.count(|seat| seat.stage == index && holds(seat));
        let needed = match stage.and_then(|stage| stage.min_ready) {
            Some(least) => least.at_least(status.clusters),
            None => {
                let away = count(&|seat| !self.has_it(seat) && seat.access == Access::Away);
                let lost =
                    count(&|seat| self.has_it(seat) && seat.health != Health::Ready && !seat.health.is_under_way());
                // A stage that nothing has been tried on vouches for no later one.
                let has_later = self.board.count(|seat| seat.stage > index) > 0;
                (status.clusters - away - lost.min(tolerance(self.rollout, self.board))).max(has_later.into())
            }
        };
        let (key, is_ready) = (stage_key(stage), status.ready >= needed);
        let soak = stage.and_then(|stage| stage.soak).zip(revision.stages.get_mut(&key)).filter(|(_, it)| !it.soaked);
        if let Some((soak, passage)) = soak {
            passage.ready_since = is_ready.then(|| passage.ready_since.unwrap_or(self.now));
            step.wake = passage.ready_since.map(|since| since + soak.0);
            passage.soaked = step.wake.take_if(|end| *end <= self.now).is_some();
        }
        match step.wake {
            Some(end) => Err(WaitReason::Soaking.because(format!("stage {key} soaks until {end:.0}"))),
            None if is_ready => Ok(()),
            None => Err(WaitReason::EarlierStage.because(format!(
                "stage {key} needs {} Ready at revision {}, and has {}",
                fairlead_shared::text::count(needed as usize, "cluster"),
                self.number,
                status.ready
            ))),
        }
    }

    /// Gives the revision to the clusters of open stages, and the `fallback` to those of others that lack even that.
    /// A new render of either takes its turn in the budget like a new revision, whatever its stage.
    fn admit(
        &self,
        current: Offer,
        has_policy: bool,
        is_returning: &dyn Fn(&Seat) -> bool,
        fallback: Option<&Revision>,
        step: &mut Step,
    ) {
        let limit = if has_policy { budget(self.rollout, self.board) } else { u32::MAX };
        let open: Vec<_> = step.stages.iter().map(|stage| stage.waiting.is_none()).collect();
        let is_open = |seat: &Seat| open.get(seat.stage).copied().unwrap_or_default();
        let mut left = limit.saturating_sub(step.admissions.len() as u32);

        let is_due = |seat: &Seat| match self.has_it(seat) {
            true => seat.needs_render,
            false => is_open(seat) && !is_returning(seat),
        };
        self.spend(current, &is_due, &mut left, step);
        if let Some(good) = fallback {
            let is_entitled = |seat: &Seat| is_approved(self.rollout.stages.get(seat.stage), good);
            let is_held_back = |seat: &Seat| !is_open(seat) || seat.access == Access::GoodOnly && !current.is_good;
            let is_due = |seat: &Seat| match seat.has == Some(good.number) {
                true => is_held_back(seat) && seat.needs_render,
                false => is_held_back(seat) && seat.has < Some(good.number) && is_entitled(seat),
            };
            self.spend(Offer { number: good.number, is_proven: true, is_good: true }, &is_due, &mut left, step);
        }
        let message = format!("maxUnavailable is {limit}, and that many are not yet Ready at revision {}", self.number);
        for stage in step.stages.iter_mut().filter(|stage| stage.updated < stage.clusters && left == 0) {
            stage.waiting.get_or_insert_with(|| WaitReason::Budget.because(&message));
        }
    }

    fn spend(&self, offer: Offer, is_due: &dyn Fn(&Seat) -> bool, left: &mut u32, step: &mut Step) {
        let Offer { number, is_proven, is_good } = offer;
        // It may be this release that has cut a cluster off. That is no longer likely once the release is proven.
        let is_unavailable = |seat: &Seat| match seat.health {
            Health::Offline => !is_proven,
            health => health != Health::Ready,
        };
        *left = left.saturating_sub(self.board.count(|seat| seat.has == Some(number) && is_unavailable(seat)));
        let has_nothing_to_lose = |seat: &Seat| match seat.has {
            Some(_) => matches!(seat.health, Health::Failed | Health::Progressing),
            // It would otherwise have nothing for as long as a later revision is stuck.
            None => number != self.number,
        };
        let may_take = |seat: &Seat| seat.access == Access::Open || seat.access == Access::GoodOnly && is_good;
        for is_free in [true, false] {
            let is_next = |it: &Seat| may_take(it) && is_due(it) && has_nothing_to_lose(it) == is_free;
            let before = step.admissions.len();
            let admitted = self.board.clusters(is_next).take(if is_free { usize::MAX } else { *left as usize });
            step.admissions.extend(admitted.map(|cluster| (cluster.clone(), number)));
            *left = left.saturating_sub((step.admissions.len() - before) as u32);
        }
    }
}
