//! Sums a Work's objects up into its report.

use fairlead_shared::{
    api::{
        ApplyResult, Availability, ComponentStatus, DiffResult, LISTED, Leaving, Listing, ObjectCounts, ObjectStatus,
        RECORD_NOT_SAVED, Report, State, status_time,
    },
    content::Component,
    object::ObjectId,
    text::count,
};
use tokio::time::Instant;

use super::{plan::Stage, worker::Worker};
use crate::{
    apply::{Item, Verdict},
    health::Health,
};

/// One object or amendment.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    id: &'a ObjectId,
    pub verdict: &'a Verdict,
    health: &'a Health,
}

impl<'a> Row<'a> {
    /// The worse of how it was applied and how it is doing.
    pub fn trouble(self) -> (State, &'static str, &'a str) {
        let applied = (self.verdict.state, self.verdict.reason, self.verdict.message.as_str());
        self.health.trouble().filter(|health| health.0 < applied.0).unwrap_or(applied)
    }

    pub fn state(self) -> State {
        self.trouble().0
    }

    /// What only waits its turn comes after whatever it is waiting for.
    fn urgency(self) -> impl Ord + use<'a> {
        (self.verdict.is_gated(), self.state(), self.id)
    }

    fn status(self, component: &Component) -> ObjectStatus {
        ObjectStatus {
            id: self.id.clone(),
            component: component.name.clone(),
            apply: self.verdict.apply,
            availability: self.health.availability(),
            diff: self.verdict.diff,
            message: self.trouble().2.into(),
            drift: self.verdict.drift.clone(),
            held_until: self.verdict.held_until.map(status_time),
        }
    }
}

impl Item {
    pub(super) fn row(&self) -> Row<'_> {
        Row { id: &self.id, verdict: &self.progress.verdict, health: &self.health }
    }
}

impl Stage {
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        let items = self.items.iter().map(Item::row);
        let hook = self.hooks.iter().filter_map(|hooks| {
            Some(Row { id: hooks.waiting_for.as_ref()?, verdict: &hooks.progress.verdict, health: &Health::Skipped })
        });
        items.chain(hook).chain(self.amendments.iter().map(|amending| {
            let verdict = &amending.progress.verdict;
            Row {
                id: &amending.id,
                verdict,
                health: if verdict.is_in_place() { &Health::NotTrackable } else { &Health::Skipped },
            }
        }))
    }
}

impl Worker {
    pub(super) fn summary(&self) -> Report {
        let ledger = &self.ledger;
        let mut pruning = self.pruner.listing();
        let mut report = if ledger.removing {
            Report::new(State::Removing, "Removed", "nothing is left to remove")
        } else {
            self.objects()
        };
        let blocker = pruning.first.first().map(|first| format!("{}: {}", first.id, first.message));
        let is_late = self.pruning_deadline().is_some_and(|deadline| deadline <= Instant::now());
        let (state, reason) = match () {
            () if ledger.removing => (State::Removing, "Removing"),
            () if is_late && self.unsaved.is_none() => (State::Failed, "PruningStuck"),
            () => (State::Progressing, "Pruning"),
        };
        if let Some((why, _)) = &self.unsaved {
            (report.state, report.reason, report.message) =
                (state.min(report.state), RECORD_NOT_SAVED.into(), why.clone());
        } else if let Some(why) = self.keep_all().filter(|_| !pruning.is_empty()) {
            // The state stands: what the hub is waiting for may itself be waiting for this Work to be Ready.
            if ledger.removing {
                (report.reason, report.message) = ("Held".into(), why);
            } else if report.state == State::Ready {
                report.message = format!("{}; pruning waits: {why}", report.message);
            }
        } else if let Some(blocker) = blocker.filter(|_| ledger.removing || self.pruning_since.is_some()) {
            (report.state, report.reason, report.message) = (state, reason.into(), blocker);
        } else if let Some(why) = self.pruner.deferral() {
            if report.state == State::Ready {
                report.message = format!("{}; pruning waits: {why}", report.message);
            }
        } else if !pruning.is_empty() && report.state == State::Ready {
            let message = format!("{} would be pruned", count(pruning.total as usize, "object"));
            (report.state, report.reason, report.message) = (State::Drifted, "FoundDiff".into(), message);
        }
        // They are listed with what waits to be pruned, since the same approval lets them go.
        for id in &self.unreplaced {
            pruning.total += 1;
            pruning.first.push(Leaving { id: id.clone(), message: "it will be deleted and made again".into() });
        }
        Report {
            pruning,
            kept: ledger.kept.clone(),
            outdated: self.plan.readings.is_outdated,
            repairs: ledger.repairs,
            last_repair: ledger.last_repair.clone().map(Box::new),
            ..report
        }
    }

    fn objects(&self) -> Report {
        let mut report = Report::new(State::Ready, "Ready", "");
        let mut attention = Vec::new();
        for (component, stage) in self.plan.content.components.iter().zip(&self.plan.stages) {
            let veto = self.plan.veto.as_ref();
            let rows = stage.rows().map(|row| match veto.filter(|(id, _)| id == row.id) {
                Some((_, progress)) => Row { verdict: &progress.verdict, ..row },
                None => row,
            });
            let first = attention.len();
            attention.extend(
                rows.inspect(|row| tally(&mut report.objects, *row))
                    .filter(|row| row.state() != State::Ready)
                    .map(|row| (row, component)),
            );
            let worst = attention[first..].iter().map(|(row, _)| *row).min_by_key(|row| row.urgency());
            let (mut state, mut reason, message) = worst.map_or((State::Ready, "", ""), Row::trouble);
            let mut message = worst.map(|row| format!("{}: {message}", row.id)).unwrap_or_default();
            if state == State::Progressing && self.ledger.overdue.contains(&component.name) {
                message = format!("component {} is not ready after {}: {message}", component.name, component.timeout);
                (state, reason) = (State::Failed, "TimedOut");
            }
            report.components.push(ComponentStatus { name: component.name.clone(), state, reason: reason.into() });
            // A component that only waits for another says nothing about the Work, unless nothing else does.
            let state = if worst.is_some_and(|row| row.verdict.is_gated()) { State::Progressing } else { state };
            if state < report.state {
                (report.state, report.reason, report.message) = (state, reason.into(), message);
            }
        }
        if report.state == State::Ready {
            report.message = format!("{} in place", count(report.objects.total as usize, "object"));
            if let Some(pauses) = self.pauses() {
                report.message = format!("{}; {pauses}", report.message);
            }
        }
        let total = attention.len() as u32;
        attention.sort_by_key(|(row, _)| row.urgency());
        let first = attention.into_iter().take(LISTED).map(|(row, component)| row.status(component)).collect();
        Report { attention: Listing { total, first }, ..report }
    }

    /// A paused object holds nothing up, but may not be running what the revision says.
    fn pauses(&self) -> Option<String> {
        let mut paused = self.plan.items().filter(|item| item.health == Health::Paused);
        let first = &paused.next()?.id;
        Some(match paused.count() {
            0 => format!("{first} is paused"),
            others => format!("{first} and {others} more are paused"),
        })
    }
}

fn tally(counts: &mut ObjectCounts, row: Row) {
    let availability = row.health.availability();
    counts.total += 1;
    counts.applied += u32::from(row.verdict.is_in_place());
    counts.available += u32::from(matches!(availability, Availability::Available | Availability::NotTrackable));
    counts.untracked += u32::from(availability == Availability::NotTrackable);
    counts.unchanged += u32::from(row.verdict.diff == DiffResult::NoDiffFound);
    counts.drifted += u32::from(row.verdict.apply == ApplyResult::FoundDrifts || row.verdict.state == State::Drifted);
    counts.failed += u32::from(row.state() == State::Failed);
}
