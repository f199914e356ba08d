//! One pass over a Work: record, apply, prune, record. It touches only the objects whose bells have rung.

use std::collections::{BTreeSet, HashSet};

use fairlead_shared::api::{LISTED, Mode};
use tokio::{sync::Semaphore, time::Instant};

use super::{
    plan::{Plan, standing},
    worker::Worker,
};
use crate::{
    apply::{Diary, Gate, Item, Pass},
    member::{Actor, Deed, Ring, for_each},
    prune::{Estate, Turn},
    record::Entry,
    release,
};

impl Worker {
    pub(super) async fn pass(&mut self) {
        if self.ledger.content.is_some() {
            let (member, bundle) = (self.member.clone(), self.bundle.clone());
            let (rules, redactor) = (self.plan.rules.clone(), self.plan.redactor.clone());
            let pass = Pass {
                actor: Actor::new(&member, self.plan.content.service_account.as_ref()),
                member: &member,
                bundle: &bundle,
                rules: &rules,
                redactor: &redactor,
                is_orphan: self.ledger.orphan,
                terms: self.ledger.terms.clone(),
                began: Instant::now(),
                diary: Default::default(),
                inherited: Default::default(),
                own_turn: Semaphore::new(1),
                censuses: Default::default(),
                users: Default::default(),
                refusers: Default::default(),
            };
            self.advance(&pass).await;
            self.ledger
                .releases
                .iter()
                .for_each(|(key, released)| member.releases.set(key, &bundle, released.installed));
            let Diary { notes, mut repairs, undecided } = pass.diary.into_inner();
            self.unreplaced.extend(undecided);
            if !repairs.is_empty() {
                let record = self.ledger.edit();
                (record.repairs, record.last_repair) =
                    (record.repairs.saturating_add(repairs.len() as u32), repairs.pop());
            }
            member.announce(notes);
        }
        self.save().await;
    }

    async fn advance(&mut self, pass: &Pass<'_>) {
        let is_located = !self.ledger.removing && self.locate(pass).await;
        if is_located {
            self.plan.refuse_duplicates();
        }
        if is_located || self.is_replanned {
            self.enter();
            // Nothing new is applied, claimed or deleted before the record says so.
            self.is_replanned = !self.save().await;
            if !self.is_replanned {
                self.stake_claims();
            }
        }
        let mut is_clear = !self.is_replanned && (self.ledger.removing || self.vet(pass).await);
        if !self.ledger.removing {
            let may_start = is_clear;
            let stages = self.plan.content.components.iter().zip(&mut self.plan.stages);
            for (rank, (component, stage)) in stages.enumerate() {
                stage.has_started |= is_clear;
                let gate = if stage.has_started && may_start { Gate::Open } else { Gate::Closed };
                stage.sync(pass, (rank, component), &mut self.ledger, &self.claims, gate).await;
                is_clear &= stage.time(pass, component, &mut self.ledger);
            }
            if may_start {
                self.mend_refusers(pass).await;
            }
            self.plan.readings.look(pass, &self.plan.content.readings, &self.woken).await;
            self.plan
                .items_mut()
                .filter(|(_, _, item)| item.wants_pods())
                .take(LISTED)
                .for_each(|(_, _, item)| item.watch_pods(pass));
            for (_, _, item) in self.plan.items_mut().filter(|(_, _, item)| item.is_ceded) {
                item.is_ceded = false;
                self.claims.remove(&item.id);
                self.ledger.edit().inventory.remove(&item.id);
            }
        }
        if !self.is_replanned {
            // An orphan takes on nothing new, so it cannot know its revision to be complete.
            let is_banned = self.keep_all().is_some() || self.ledger.orphan && !self.ledger.removing;
            let is_ready = is_clear || pass.terms.prune_now && self.plan.veto.is_none();
            let turn = match () {
                () if is_banned => Turn::Banned,
                () if is_ready => Turn::Due,
                () => Turn::NotReady,
            };
            let held = self.claims.len();
            let mut estate = Estate { ledger: &mut self.ledger, claims: &mut self.claims, content: &self.plan.content };
            let has_cleared_way = self.pruner.run(pass, &mut estate, turn).await;
            if estate.claims.len() < held {
                self.plan.items().for_each(Item::doubt_autoscaler);
            }
            if has_cleared_way {
                self.plan.retry_failed();
            }
            let is_pruning = turn == Turn::Due && self.pruner.has_work(&estate);
            self.pruning_since = is_pruning.then(|| self.pruning_since.unwrap_or(pass.began));
        }
    }

    async fn mend_refusers(&mut self, pass: &Pass<'_>) {
        let mut has_cleared_way = false;
        for (rank, (component, stage)) in self.plan.content.components.iter().zip(&mut self.plan.stages).enumerate() {
            has_cleared_way |= stage.mend_refusers(pass, (rank, component), &mut self.ledger, &self.claims).await;
        }
        if has_cleared_way {
            self.plan.retry_failed();
        }
    }

    /// Why nothing may be deleted, whatever is ready.
    pub(super) fn keep_all(&self) -> Option<String> {
        let unknown = self.member.claims.unknown.get();
        let unknown = unknown.map(|bundle| format!("Bundle {bundle} may share objects, and its record cannot be read"));
        unknown.or_else(|| self.ledger.terms.keep_all.clone())
    }

    /// Finds the kinds of the items that have none yet. True if any was found.
    async fn locate(&mut self, pass: &Pass<'_>) -> bool {
        let mut is_found = false;
        for (_, component, item) in self.plan.items_mut().filter(|(_, _, item)| !item.is_located()) {
            if item.bell.answer(&mut item.progress.due).is_some() {
                item.locate(pass, component.policy.mode()).await;
                is_found |= item.is_located();
            }
        }
        is_found
    }

    /// Enters in the inventory each object that may come to be applied. An orphan keeps only what it has.
    fn enter(&mut self) {
        let ledger = &mut self.ledger;
        if ledger.removing || ledger.orphan {
            return;
        }
        for (rank, component, item) in self.plan.items_mut() {
            let standing = standing(component, rank, &item.api_version);
            // A DryRun enters nothing, but what it has from before must be known to be a DryRun's now.
            let is_outdated = ledger.inventory.get(&item.id).map(|entry| entry.standing != standing || entry.undecided);
            if is_outdated.unwrap_or(component.policy.mode() != Mode::DryRun) && item.is_located() {
                let entry =
                    ledger.edit().inventory.entry(item.id.clone()).or_insert_with(|| Entry::new(standing.clone()));
                (entry.standing, entry.undecided) = (standing, false);
                item.bell.mark(Ring::Forced);
            }
        }
    }

    /// Tells the other Works what this one has and wants, and the pruner what it has and does not want.
    pub(super) fn stake_claims(&mut self) {
        let ledger = &self.ledger;
        for id in ledger.inventory.keys() {
            if !self.claims.contains_key(id) {
                self.claims.insert(id.clone(), self.member.claims.claim(id, &self.bundle));
            }
        }
        let (mut wanted, mut rehearsed) = (HashSet::new(), HashSet::new());
        for (item, wish) in self.plan.wishes().filter(|_| !ledger.removing) {
            wanted.insert(&item.id);
            rehearsed.extend((wish.is_none() && !ledger.orphan).then(|| item.id.clone()));
            self.claims.get(&item.id).inspect(|claim| claim.wish(wish.map(|hash| (hash, &item.bell)), ledger.orphan));
        }
        self.member.claims.rehearse(&self.bundle, rehearsed);
        let unwanted: BTreeSet<_> = ledger.inventory.keys().filter(|id| !wanted.contains(id)).cloned().collect();
        unwanted.iter().for_each(|id| self.claims[id].wish(None, false));
        let amendments = self.plan.stages.iter().flat_map(|stage| &stage.amendments).filter(|_| !ledger.removing);
        let amended: HashSet<_> = amendments.map(|amending| &amending.id).collect();
        let released: HashSet<_> =
            self.plan.content.components.iter().filter(|_| !ledger.removing).filter_map(release::key_of).collect();
        self.pruner.aim_at_releases(ledger.releases.keys().filter(|key| !released.contains(*key)), &self.woken);
        for (key, released) in &ledger.releases {
            self.member.releases.set(key, &self.bundle, released.installed);
        }
        self.pruner.aim(
            unwanted,
            ledger.amended.keys().filter(|id| !amended.contains(id)).cloned().collect(),
            &self.woken,
        );
    }

    /// Whether the server knows every field of the suspect manifests. Until it does, the last revision stays whole.
    async fn vet(&mut self, pass: &Pass<'_>) -> bool {
        if self.plan.veto.as_ref().is_some_and(|(_, progress)| progress.due.is_some_and(|due| due > pass.began)) {
            return false;
        }
        let suspects = self.plan.items().filter(|item| item.is_suspect).collect();
        let mut results = for_each(suspects, |item| item.vet(pass)).await.into_iter();
        let (mut earlier, mut veto) = (self.plan.veto.take(), None);
        for (_, _, item) in self.plan.items_mut().filter(|(_, _, item)| item.is_suspect) {
            let result = results.next().unwrap_or(Ok(()));
            item.is_suspect = result.is_err();
            if let (Err(failure), None) = (result, &veto) {
                let mut progress = earlier.take().map(|(_, progress)| progress).unwrap_or_default();
                if progress.settle(Err(failure), false, pass.redactor) {
                    pass.note(Deed::Failed, &item.id, &item.api_version, None, &progress.verdict.message);
                }
                veto = Some((item.id.clone(), progress));
            }
        }
        self.plan.veto = veto;
        self.plan.veto.is_none()
    }

    /// Saves the record, or deletes it once nothing depends on it. False if that failed.
    async fn save(&mut self) -> bool {
        let is_over =
            (self.ledger.removing || self.ledger.orphan) && self.ledger.is_empty() || self.ledger.content.is_none();
        let saved = match self.member.check_lease() {
            Err(why) => Err(why.to_owned()),
            Ok(()) if is_over => self.ledger.erase().await.map_err(|error| error.to_string()),
            Ok(()) => self.ledger.save().await.map_err(|error| error.to_string()),
        };
        // Whatever stopped for a save that failed can go on now.
        if saved.is_ok() && (self.ledger.take_failure() | self.unsaved.is_some()) {
            self.woken.notify_one();
        }
        if is_over && saved.is_ok() {
            self.plan = Plan::default();
        }
        self.unsaved = match saved {
            Ok(()) => {
                self.save_retry.reset();
                None
            }
            Err(error) => {
                Some((format!("cannot save the record: {error}"), Instant::now() + self.save_retry.next_wait()))
            }
        };
        self.unsaved.is_none()
    }

    /// When something will need a pass although nothing has happened.
    pub(super) fn due(&self) -> Option<Instant> {
        let stages = self.plan.content.components.iter().zip(&self.plan.stages).filter(|_| !self.ledger.removing);
        let of_stages = stages.flat_map(|(component, stage)| {
            let timeout = stage.unready_since.filter(|_| !self.ledger.overdue.contains(&component.name));
            let progresses = stage
                .items
                .iter()
                .map(|it| &it.progress)
                .chain(stage.amendments.iter().map(|it| &it.progress))
                .chain(stage.hooks.iter().map(|it| &it.progress));
            progresses.filter_map(|progress| progress.due).chain(timeout.map(|since| since + component.timeout.0))
        });
        let veto = self.plan.veto.as_ref().and_then(|(_, progress)| progress.due).filter(|_| !self.ledger.removing);
        let pruning = self.pruning_deadline().filter(|deadline| *deadline > Instant::now());
        match &self.unsaved {
            // Much of the rest has to wait for the record, and would be due again and again until then.
            Some((_, retry)) => Some(*retry),
            None => of_stages.chain(veto).chain(pruning).chain(self.pruner.due()).min(),
        }
    }

    pub(super) fn pruning_deadline(&self) -> Option<Instant> {
        Some(self.pruning_since? + self.plan.content.components.iter().map(|component| component.timeout.0).max()?)
    }
}
