//! The task of one Work: it takes in orders, runs a pass whenever something has changed, and reports.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use fairlead_proto as proto;
use fairlead_shared::{
    api::{HUB_BEHIND, Report, State, Terms},
    content::Blob,
    json,
    name::BundleName,
    object::ObjectId,
    retry::Retry,
};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep_until},
};

use super::{Word, Works, plan::Plan};
use crate::{
    link::{Action, Order},
    member::{Claim, Member},
    prune::Pruner,
    record::Ledger,
};

/// A Work that settles within this long is never reported as on its way, which saves the hub a write.
const SETTLING: Duration = Duration::from_secs(1);

pub struct Worker {
    pub bundle: BundleName,
    pub(super) member: Arc<Member>,
    pub(super) ledger: Ledger,
    pub(super) plan: Plan,
    /// One for each object in the stored inventory.
    pub(super) claims: HashMap<ObjectId, Claim>,
    pub(super) pruner: Pruner,
    pub(super) woken: Arc<Notify>,
    /// The plan or the Work's standing has changed, so the inventory and the claims have to follow.
    pub(super) is_replanned: bool,
    /// Why the record cannot be saved, and when to try again.
    pub(super) unsaved: Option<(String, Instant)>,
    pub(super) save_retry: Retry,
    /// Since when pruning could have finished.
    pub(super) pruning_since: Option<Instant>,
    /// The objects whose replacement has been found to need approval.
    pub(super) unreplaced: BTreeSet<ObjectId>,
    /// Why the stored record cannot be used. It is then left as it is, for a newer agent or a person.
    damage: Option<String>,
    /// The time of the hub's latest order.
    answering: i64,
    /// Why that order is not followed.
    refusal: Option<Report>,
}

impl Worker {
    pub fn new(member: Arc<Member>, mut ledger: Ledger, mut damage: Option<String>) -> Self {
        let (bundle, woken) = (ledger.bundle.clone(), Arc::default());
        let read = ledger.content.as_ref().map(|content| Plan::read(content, &ledger.health_rules, &woken));
        let mut plan = read.and_then(|plan| plan.map_err(|error| damage = Some(error)).ok()).unwrap_or_default();
        plan.succeed(Plan::default(), &mut ledger);
        member.workspaces.lock().recorded.extend(ledger.workspaces.iter().cloned());
        damage.iter().for_each(|error| tracing::error!(%bundle, error, "this Bundle is left as it is"));
        let mut worker = Self {
            claims: HashMap::new(),
            pruner: Pruner::default(),
            is_replanned: true,
            unsaved: None,
            save_retry: Retry::default(),
            pruning_since: None,
            unreplaced: BTreeSet::new(),
            answering: ledger.ordered_at,
            refusal: None,
            bundle,
            member,
            ledger,
            plan,
            woken,
            damage,
        };
        worker.stake_claims();
        worker
    }

    pub fn content(&self) -> Option<Blob> {
        self.ledger.content.clone()
    }

    pub(super) async fn run(mut self, works: Works, mut words: watch::Receiver<Word>) {
        // The last report that was sent, and when one that is being held back has to be.
        let (mut told, mut tell_by) = (None, None);
        loop {
            if words.has_changed().unwrap_or_default() {
                let word = words.borrow_and_update().clone();
                self.hear(word);
                // It may be a new stream's, which has heard nothing yet.
                told = None;
            }
            if self.damage.is_none() {
                // Boxed, or every idle Work would carry the room for one.
                Box::pin(self.pass()).await;
            }
            let is_over = self.ledger.content.is_none() && self.unsaved.is_none();
            works.set_orphan(&self.bundle, self.ledger.orphan && !is_over);
            if self.ledger.orphan && is_over && self.damage.is_none() && works.retire(&self.bundle, &words) {
                return;
            }

            let report = self.report(is_over);
            let is_on_its_way =
                matches!(report.0.state, State::Progressing | State::Removing) && !report.2 && !report.0.outdated;
            if told.as_ref() == Some(&report) || self.ledger.orphan {
                tell_by = None;
            } else if !is_on_its_way || *tell_by.get_or_insert(Instant::now() + SETTLING) <= Instant::now() {
                let (status, ordered_at, removed) = (json::bytes(&report.0).into(), report.1, report.2);
                works.publish(
                    &self.bundle,
                    proto::Report { bundle: self.bundle.to_string(), ordered_at, status, removed },
                );
                (told, tell_by) = (Some(report), None);
            }

            let due = self.due().filter(|_| self.damage.is_none()).into_iter().chain(tell_by).min();
            tokio::select! {
                () = self.woken.notified() => {}
                _ = words.changed() => words.mark_changed(),
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
            }
        }
    }

    /// The report, the time of the order that it answers, and whether that order was a removal that is complete.
    fn report(&self, is_over: bool) -> (Report, i64, bool) {
        let revision = Some(self.ledger.revision).filter(|revision| *revision > 0);
        let damaged = self.damage.as_ref().map(|damage| Report::new(State::Failed, "RecordUnreadable", damage));
        match damaged.or_else(|| self.refusal.clone()) {
            Some(refusal) => (Report { revision, ..refusal }.bounded(), self.answering, false),
            None => {
                let report = Report { revision, taken_over: self.ledger.taken_over(), ..self.summary() };
                (report.bounded(), self.answering, self.ledger.removing && is_over)
            }
        }
    }

    fn hear(&mut self, word: Word) {
        let is_orphan = matches!(word, Word::Unknown);
        if self.ledger.orphan != is_orphan && !matches!(word, Word::None) {
            self.ledger.edit().orphan = is_orphan;
            self.is_replanned = true;
        }
        if let Word::Order(order) = word {
            self.answering = order.ordered_at;
            self.refusal = self.damage.is_none().then(|| self.accept(*order).err()).flatten().map(|refusal| *refusal);
            self.refusal
                .iter()
                .for_each(|it| tracing::warn!(bundle = %self.bundle, reason = it.reason, "{}", it.message));
        }
    }

    fn accept(&mut self, Order { ordered_at, action, terms, health_rules }: Order) -> Result<(), Box<Report>> {
        let failed = |reason, message| Box::new(Report::new(State::Failed, reason, message));
        let is_same = match &action {
            Action::Refuse(reason, message) => return Err(failed(reason, message.clone())),
            Action::Remove => self.ledger.removing,
            Action::Deploy { content, .. } => {
                !self.ledger.removing && self.ledger.content.as_ref().map(Blob::digest) == Some(content.digest())
            }
        };
        // Orders of one revision lie microseconds apart, and none of them downgrades another.
        // With nothing left on the member there is nothing that an old order could downgrade.
        let is_behind = ordered_at / 1000 < self.ledger.ordered_at / 1000 && self.ledger.content.is_some();
        if is_behind && !is_same {
            let message = "the hub's order is older than the last one followed here, as after a restore from a backup: \
                           change the Bundle, or run `hubctl approve restore`";
            return Err(Box::new(Report::new(State::Pending, HUB_BEHIND, message)));
        }
        if terms.halted && !is_same {
            return Err(Box::new(Report::new(
                State::Pending,
                "Halted",
                "the revision failed before it had arrived here",
            )));
        }
        let is_same_revision = matches!(action, Action::Deploy { revision, .. } if revision == self.ledger.revision);
        let terms = match is_behind {
            true => Terms { policy: terms.policy, ..self.ledger.terms.clone() },
            false => with_lost_terms(terms, &self.ledger.terms, is_same && is_same_revision),
        };
        let is_retry = terms.attempt > self.ledger.terms.attempt;
        let about_objects = |it: &Terms| (it.rollback, it.hold_until, it.policy.clone(), it.by_member && !it.prune_now);
        let needs_plan = !is_same
            || is_retry
            || about_objects(&terms) != about_objects(&self.ledger.terms)
            || health_rules != self.ledger.health_rules;
        let has_nothing = self.ledger.content.is_none();
        let revision = match action {
            Action::Deploy { revision, content, is_first } if needs_plan => {
                let plan = Plan::read(&content, &health_rules, &self.woken);
                let mut plan = plan.map_err(|message| failed("NotUnderstood", message))?;
                let account = self.member.rights.account(plan.content.service_account.as_ref());
                account.map_err(|message| failed("AccountNotAllowed", message))?;
                let old = std::mem::take(&mut self.plan);
                // A chart's Work that was lost, and then rendered differently, may lack objects for the member's reasons.
                let has_chart = old.content.components.iter().any(|component| component.release.is_some());
                let is_unexplained = is_first && is_same_revision && has_chart && !self.ledger.removing;
                let had: Vec<_> = old.items().filter(|_| is_unexplained).map(|item| item.id.clone()).collect();
                plan.succeed(old, &mut self.ledger);
                self.plan = plan;
                self.unreplaced.clear();
                let wanted: HashSet<_> = self.plan.items().filter(|_| is_unexplained).map(|item| &item.id).collect();
                let record = self.ledger.edit();
                for id in had.into_iter().filter(|id| !wanted.contains(id)) {
                    record.inventory.entry(id).and_modify(|entry| entry.undecided = true);
                }
                (record.content, record.removing, record.health_rules) = (Some(content), false, health_rules);
                revision
            }
            Action::Deploy { revision, .. } => revision,
            _ => {
                self.ledger.edit().removing = true;
                self.ledger.revision
            }
        };
        if is_retry {
            self.ledger.edit().forgive();
        }
        if terms != self.ledger.terms {
            self.ledger.edit().terms = terms;
        }
        self.is_replanned |= needs_plan;
        if !is_same {
            let record = self.ledger.edit();
            (record.overdue, record.kept) = Default::default();
            self.pruning_since = None;
        }
        let workspace = self.member.workspaces.lock().current.clone();
        if let Some(workspace) = workspace.filter(|it| !self.ledger.workspaces.contains(it)) {
            self.member.workspaces.lock().recorded.insert(workspace.clone());
            self.ledger.edit().workspaces.insert(workspace);
        }
        let stamp = (if has_nothing { ordered_at } else { ordered_at.max(self.ledger.ordered_at) }, revision);
        if stamp != (self.ledger.ordered_at, self.ledger.revision) {
            let record = self.ledger.edit();
            (record.ordered_at, record.revision) = stamp;
        }
        Ok(())
    }
}

/// An order's terms, with those that only its Work knew of, in case that has been lost and written again.
fn with_lost_terms(terms: Terms, held: &Terms, is_same_order: bool) -> Terms {
    let is_still_rollback = is_same_order && held.rollback && terms.attempt <= held.attempt;
    Terms {
        hold_until: terms.hold_until.or(held.hold_until),
        rollback: terms.rollback || is_still_rollback,
        by_member: terms.by_member || is_same_order && held.by_member,
        ..terms
    }
}
