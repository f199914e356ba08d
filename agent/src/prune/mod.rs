//! The only place that takes objects off the member for good.
//!
//! Its caller says when: once a complete new revision is Ready, or the hub has ordered a removal. [`plan`] says which.
//! What is to be kept leaves the record first, so that no crash can turn it into something to delete. The rest goes in
//! reverse order of components and waves, each step waiting for the one before to have gone.

mod leaver;
mod plan;
mod uninstall;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use fairlead_shared::{
    api::{DeletionPolicy, Leaving, Listing, OnRemove, Policy},
    content::Rendered,
    object::{ObjectId, SECRET},
};
use jiff::Timestamp;
use tokio::{sync::Notify, time::Instant};

use self::{
    leaver::{Leaver, Sight, Step, is_container},
    plan::{Fate, Unwanted},
};
use crate::{
    apply::{Pass, marks, wave},
    delete::{Census, Decision, Hold, Obstacle, Policies, Purpose, may_delete},
    member::{Claim, for_each},
    record::{Entry, Ledger, Standing},
    release::{self, Runner, When},
};

/// How long a census that was taken for one deletion is relied on for the next.
const CENSUS_FRESH: Duration = Duration::from_secs(2);

/// Whether what is unwanted may go now.
#[derive(Clone, Copy, PartialEq)]
pub enum Turn {
    Due,
    /// The revision is not ready yet.
    NotReady,
    /// Nothing may go, whatever is ready.
    Banned,
}

#[derive(Default)]
pub struct Pruner {
    objects: BTreeMap<ObjectId, Leaver>,
    amendments: BTreeMap<ObjectId, Leaver>,
    /// By key.
    releases: BTreeMap<String, Runner>,
    /// By namespace, each with its time if it was taken when pruning was due.
    censuses: HashMap<String, (Option<Instant>, Arc<Census>)>,
    /// The admission webhooks and policies that have refused one of the Work's writes.
    refusers: BTreeSet<String>,
    /// What this round of pruning has kept so far.
    kept: BTreeSet<Leaving>,
}

/// The steps of taking one component away, in their order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Move {
    /// The hooks of the release with this key.
    Before(String),
    Restore,
    /// A wave.
    Delete(Reverse<usize>),
    After(String),
}

/// A Work's stored and shared state, which pruning takes things out of.
pub struct Estate<'a> {
    pub ledger: &'a mut Ledger,
    pub claims: &'a mut HashMap<ObjectId, Claim>,
    pub content: &'a Rendered,
}

impl Estate<'_> {
    /// A policy that has become more cautious counts at once, and one that has become bolder only for what it applied.
    fn policies(&self, standing: &Standing) -> Policies {
        let component = self.content.components.iter().find(|component| component.name == standing.component);
        let mut ordered = DeletionPolicy::of(component.map_or(&self.content.policy, |component| &component.policy));
        if self.ledger.terms.abandon {
            ordered =
                ordered.and(&DeletionPolicy::of(&Policy { on_remove: Some(OnRemove::Keep), ..Policy::default() }));
        }
        let present = self.ledger.terms.policy.as_ref().map(|policies| policies.for_component(&standing.component));
        Policies { applied: standing.policy(), ordered, present, left_by_others: None }
    }

    /// Whether nothing at all may be changed, which goes beyond keeping: not even a mark or an Event is written.
    fn is_dry_run(&self, standing: &Standing) -> bool {
        self.policies(standing).together().dry_run
    }

    /// Whether an object has dropped out of the render with nobody deciding that it should.
    fn is_undecided(&self, id: &ObjectId) -> bool {
        let listed = &self.ledger.terms.undecided;
        // The hub gives a namespace to every kind that it does not know to have none.
        let is_it = |it: &ObjectId| {
            it.group_kind() == id.group_kind()
                && it.name == id.name
                && (id.namespace.is_empty() || it.namespace == id.namespace)
        };
        self.ledger.inventory[id].undecided || listed.rest().is_some() || listed.first.iter().any(is_it)
    }
}

impl Pruner {
    /// Says what is unwanted now.
    pub fn aim(&mut self, objects: BTreeSet<ObjectId>, amendments: BTreeSet<ObjectId>, work: &Arc<Notify>) {
        for (leavers, unwanted) in [(&mut self.objects, objects), (&mut self.amendments, amendments)] {
            leavers.retain(|id, _| unwanted.contains(id));
            unwanted.into_iter().for_each(|id| _ = leavers.entry(id).or_insert_with(|| Leaver::new(work)));
        }
        self.kept.clear();
        self.censuses.clear();
        self.refusers.clear();
    }

    pub fn aim_at_releases<'a>(&mut self, unwanted: impl Iterator<Item = &'a String>, work: &Arc<Notify>) {
        let mut earlier = std::mem::take(&mut self.releases);
        self.releases =
            unwanted.map(|key| (key.clone(), earlier.remove(key).unwrap_or_else(|| Runner::new(work)))).collect();
    }

    /// Looks at what is unwanted and plans for it, and carries out as much as its turn allows. True if it has deleted an
    /// admission webhook or policy that had refused the Work.
    pub async fn run(&mut self, pass: &Pass<'_>, estate: &mut Estate<'_>, turn: Turn) -> bool {
        if self.objects.is_empty() && self.amendments.is_empty() && self.releases.is_empty() {
            self.censuses.clear();
            return false;
        }
        if estate.ledger.removing {
            self.abandon_dry_runs(estate);
        }
        let inventory = &estate.ledger.inventory;
        let rung = self
            .objects
            .iter_mut()
            .filter_map(|(id, leaver)| leaver.bell.answer(&mut leaver.progress.due).map(|_| (id, leaver)));
        for_each(rung.collect(), |(id, leaver)| leaver.look(pass, id, &inventory[id].standing.api_version)).await;
        self.releases.values_mut().for_each(Runner::keep_ring);
        self.amendments.values_mut().for_each(|leaver| _ = leaver.bell.answer(&mut leaver.progress.due));
        self.survey(pass, estate, turn).await;
        if turn == Turn::Due {
            self.take_away(pass, estate).await;
        }
        turn != Turn::Banned && self.take_away_refusers(pass, estate, turn).await
    }

    /// An unwanted webhook or policy that refuses the Work's writes goes out of its turn, which would never come.
    async fn take_away_refusers(&mut self, pass: &Pass<'_>, estate: &mut Estate<'_>, turn: Turn) -> bool {
        self.refusers.extend(pass.refusers.lock().iter().cloned());
        let is_in_the_way = |(_, leaver): &(&ObjectId, &Leaver)| {
            self.is_refuser(leaver) && !leaver.is_stuck() && leaver.fate.as_ref().is_some_and(Fate::is_deletion)
        };
        let chosen: HashSet<_> = self.objects.iter().filter(is_in_the_way).map(|(id, _)| id.clone()).collect();
        if chosen.is_empty() {
            return false;
        }
        self.survey(pass, estate, turn).await;
        self.act(pass, estate, |id, _| chosen.contains(id)).await;
        chosen.iter().any(|id| !self.objects.contains_key(id))
    }

    fn is_refuser(&self, leaver: &Leaver) -> bool {
        matches!(&leaver.sight, Sight::Present { admitters, .. } if admitters.iter().any(|it| self.refusers.contains(it)))
    }

    /// Gives each object that has been looked at its fate. An old census will do until something is about to be deleted.
    async fn survey(&mut self, pass: &Pass<'_>, estate: &Estate<'_>, turn: Turn) {
        let was_acting = self.is_about_to_delete();
        self.find_dependents(pass, estate, was_acting || turn == Turn::Due && self.censuses.is_empty()).await;
        self.plan(pass, estate, turn);
        if !was_acting && self.is_about_to_delete() {
            self.find_dependents(pass, estate, true).await;
            self.plan(pass, estate, turn);
        }
    }

    fn is_about_to_delete(&self) -> bool {
        self.objects.iter().any(|(id, leaver)| {
            let is_there = matches!(leaver.sight, Sight::Present { terminating: None, .. });
            let is_permitted =
                matches!(&leaver.fate, Some(Fate::Delete(case)) if matches!(may_delete(case), Decision::Delete(_)));
            is_there && is_permitted && !is_container(id) && !leaver.is_stuck()
        })
    }

    async fn take_away(&mut self, pass: &Pass<'_>, estate: &mut Estate<'_>) {
        self.foresee(estate);
        let stays = |_: &ObjectId, leaver: &Leaver| leaver.fate.as_ref().is_some_and(|fate| !fate.is_deletion());
        if !self.act(pass, estate, stays).await || self.has_work(estate) && pass.save(estate.ledger).await.is_err() {
            return;
        }

        let ledger = &*estate.ledger;
        let objects = self.objects.keys().map(|id| (&ledger.inventory[id].standing, Move::Delete(Reverse(wave(id)))));
        let amendments = self.amendments.keys().map(|id| (&ledger.amended[id].standing, Move::Restore));
        let releases = self.releases.keys().flat_map(|key| {
            [Move::Before(key.clone()), Move::After(key.clone())].map(|it| (&ledger.releases[key].standing, it))
        });
        let moves = objects.chain(amendments).chain(releases).filter(|(standing, _)| !estate.is_dry_run(standing));
        for (Reverse(rank), next) in
            moves.map(|(standing, next)| (Reverse(standing.rank), next)).collect::<BTreeSet<_>>()
        {
            let is_done = match next {
                // A release is not wound up while objects of it wait.
                Move::Before(key) | Move::After(key) if self.is_deferred(estate, &key) => true,
                Move::Before(key) => self.uninstall(pass, estate, &key, When::Before).await,
                Move::Restore => self.restore(pass, estate, rank).await,
                Move::Delete(Reverse(of_wave)) => {
                    let inventory = &estate.ledger.inventory;
                    let in_step = |id: &&ObjectId| wave(id) == of_wave && inventory[*id].standing.rank == rank;
                    let step: HashSet<_> = self.objects.keys().filter(in_step).cloned().collect();
                    if step.iter().any(is_container) {
                        pass.censuses.discard().await;
                    }
                    self.act(pass, estate, |id, _| step.contains(id)).await
                }
                Move::After(key) => self.uninstall(pass, estate, &key, When::After).await,
            };
            if !is_done {
                return;
            }
        }
    }

    /// Whether an object of the release with this key has to wait.
    fn is_deferred(&self, estate: &Estate<'_>, key: &str) -> bool {
        let Some(released) = estate.ledger.releases.get(key) else { return false };
        let is_its = |id: &ObjectId| estate.ledger.inventory[id].standing.component == released.standing.component;
        self.objects.iter().any(|(id, leaver)| leaver.is_deferred() && is_its(id))
    }

    /// Puts into the record what has to be known if the plan is carried out only in part.
    fn foresee(&self, estate: &mut Estate<'_>) {
        let leaves_claim = |(id, leaver): &(&ObjectId, &Leaver)| match (&leaver.sight, &leaver.fate) {
            (Sight::Present { found, .. }, Some(fate)) => plan::leaves_claim(id, found, fate),
            _ => false,
        };
        let component = |(id, _): (&ObjectId, _)| estate.ledger.inventory[id].standing.component.clone();
        let with_data: HashSet<_> = self.objects.iter().filter(leaves_claim).map(component).collect();
        let is_handed_on =
            |(id, it): &(&ObjectId, &Leaver)| matches!(it.fate, Some(Fate::Bequeath { .. })) && !id.holds_data();
        let living_on: HashSet<_> = self.objects.iter().filter(is_handed_on).map(component).collect();
        for key in self.releases.keys() {
            if living_on.contains(&estate.ledger.releases[key].standing.component) {
                release::outlive(key, estate.ledger);
            }
        }
        // Those that are still wanted too: by the time that they go, the claim is in no inventory.
        let is_beside = |(id, it): &(&ObjectId, &Entry)| {
            id.is(SECRET) && !it.beside_data && with_data.contains(&it.standing.component)
        };
        for id in Vec::from_iter(estate.ledger.inventory.iter().filter(is_beside).map(|(id, _)| id.clone())) {
            estate.ledger.edit().inventory.entry(id).and_modify(|entry| entry.beside_data = true);
        }
        for (id, leaver) in &self.objects {
            let mut entry = estate.ledger.inventory[id].clone();
            if leaver.fate.as_ref().is_some_and(Fate::is_deletion) {
                // If it is wanted again, its absence is then no drift, which a policy might only report.
                (entry.applied, entry.previous, entry.finished) = (None, None, None);
            }
            if entry != estate.ledger.inventory[id] {
                estate.ledger.edit().inventory.insert(id.clone(), entry);
            }
        }
    }

    /// The removal of a DryRun only ends its record.
    fn abandon_dry_runs(&mut self, estate: &mut Estate<'_>) {
        let dry: Vec<_> =
            self.releases.extract_if(.., |key, _| estate.is_dry_run(&estate.ledger.releases[key].standing)).collect();
        dry.into_iter().for_each(|(key, _)| _ = estate.ledger.edit().releases.remove(&key));
        let dry: Vec<_> =
            self.objects.extract_if(.., |id, _| estate.is_dry_run(&estate.ledger.inventory[id].standing)).collect();
        for (id, _) in dry {
            estate.ledger.edit().inventory.remove(&id);
            estate.claims.remove(&id);
        }
        let dry: Vec<_> =
            self.amendments.extract_if(.., |id, _| estate.is_dry_run(&estate.ledger.amended[id].standing)).collect();
        dry.into_iter().for_each(|(id, _)| _ = estate.ledger.edit().amended.remove(&id));
    }

    async fn find_dependents(&mut self, pass: &Pass<'_>, estate: &Estate<'_>, is_acting: bool) {
        self.censuses.retain(|_, (at, _)| !is_acting || at.is_some_and(|at| at.elapsed() < CENSUS_FRESH));
        let groups: HashSet<_> = estate.ledger.inventory.keys().map(|id| id.group.as_str()).collect();
        for (id, leaver) in &mut self.objects {
            let standing = &estate.ledger.inventory[id].standing;
            let Sight::Present { found, outline, terminating: None, .. } = &mut leaver.sight else { continue };
            if is_container(id) || estate.policies(standing).on_remove_of(id) == OnRemove::Keep {
                continue;
            }
            let census = match self.censuses.get(Census::scope(id)) {
                Some((_, census)) => Ok(census.clone()),
                None => pass.censuses.around(&pass.member.kube, id).await.inspect(|census| {
                    self.censuses.insert(Census::scope(id).into(), (is_acting.then(Instant::now), census.clone()));
                }),
            };
            match census.and_then(|census| census.dependents(id, outline, |group| groups.contains(group))) {
                Ok(dependents) => found.dependents = Some(dependents),
                Err(failure) => {
                    self.censuses.remove(Census::scope(id));
                    leaver.sight = Sight::Unknown;
                    leaver.settle(pass, id, &standing.api_version, Err(failure));
                }
            }
        }
    }

    fn plan(&mut self, pass: &Pass<'_>, estate: &Estate<'_>, turn: Turn) {
        let inventory = &estate.ledger.inventory;
        let wanted = inventory.iter().filter(|(id, _)| !self.objects.contains_key(id));
        let wanted = wanted.filter_map(|(_, entry)| entry.uid.as_deref()).collect();
        let is_known = |leaver: &Leaver| !matches!(leaver.sight, Sight::Unknown);
        let mut unwanted = Vec::new();
        for (id, leaver) in self.objects.iter().filter(|(_, leaver)| is_known(leaver)) {
            let is_due = turn == Turn::Due || turn == Turn::NotReady && self.is_refuser(leaver);
            let hold = match &leaver.sight {
                Sight::Present { outline, .. } => marks::hold(outline, &pass.terms),
                _ => None,
            };
            let purpose = if estate.ledger.removing { Purpose::Remove { is_due } } else { Purpose::Prune { is_due } };
            unwanted.push(Unwanted {
                id,
                entry: &inventory[id],
                live: leaver.sight.found(),
                purpose,
                policies: estate.policies(&inventory[id].standing),
                other_user: estate.claims.get(id).and_then(Claim::other_user),
                rehearser: pass.member.claims.rehearser(id),
                hold,
                is_undecided: estate.is_undecided(id),
                is_approved: pass.terms.prune_now,
                is_agents_namespace: pass.member.rights.is_own_namespace(id),
                needed_by: leaver.needed_by.as_ref().map(|(user, _)| user.clone()),
            });
        }
        let mut fates = plan::plan(pass.bundle, &unwanted, &wanted).into_iter();
        for leaver in self.objects.values_mut() {
            leaver.fate = if is_known(leaver) { fates.next() } else { None };
        }
    }

    /// Carries out the fates of the chosen objects. True if each has left the inventory, or has been deferred.
    async fn act(
        &mut self,
        pass: &Pass<'_>,
        estate: &mut Estate<'_>,
        chosen: impl Fn(&ObjectId, &Leaver) -> bool,
    ) -> bool {
        let deferred = self.objects.values().filter(|leaver| leaver.is_deferred());
        let uids: Vec<_> = deferred.filter_map(|leaver| Some(leaver.sight.found()?.uid.clone())).collect();
        let deferred = &uids.iter().map(|uid| (uid.as_str(), true)).collect();
        let standing = |id: &ObjectId| &estate.ledger.inventory[id].standing;
        let leavers =
            self.objects.iter_mut().filter(|(id, leaver)| chosen(id, leaver) && !estate.is_dry_run(standing(id)));
        let leavers: Vec<_> = leavers.collect();
        let ids: Vec<_> = leavers.iter().map(|(id, _)| (*id).clone()).collect();
        let steps = for_each(leavers, |(id, leaver)| {
            leaver.act(pass, id, &standing(id).api_version, &estate.claims[id], deferred)
        })
        .await;

        let is_done = steps.iter().all(|step| !matches!(step, Step::Waiting));
        for (id, step) in ids.into_iter().zip(steps).filter(|(_, step)| matches!(step, Step::Done | Step::Kept(_))) {
            self.objects.remove(&id);
            estate.claims.remove(&id);
            estate.ledger.edit().inventory.remove(&id);
            if let Step::Kept(message) = step {
                self.kept.insert(Leaving { id, message });
                estate.ledger.edit().kept = Listing::of(self.kept.iter().cloned());
            }
        }
        is_done
    }

    async fn restore(&mut self, pass: &Pass<'_>, estate: &mut Estate<'_>, rank: usize) -> bool {
        let of_rank = |id: &&ObjectId| {
            Some(&estate.ledger.amended[*id].standing).is_some_and(|it| it.rank == rank && !estate.is_dry_run(it))
        };
        for id in self.amendments.keys().filter(of_rank).cloned().collect::<Vec<_>>() {
            let (amended, Some(leaver)) = (&estate.ledger.amended[&id], self.amendments.get_mut(&id)) else { continue };
            if estate.policies(&amended.standing).together().on_remove != OnRemove::Keep
                && (leaver.is_stuck() || !leaver.restore(pass, &id, amended).await)
            {
                return false;
            }
            self.amendments.remove(&id);
            estate.ledger.edit().amended.remove(&id);
        }
        true
    }

    async fn uninstall(&mut self, pass: &Pass<'_>, estate: &mut Estate<'_>, key: &str, when: When) -> bool {
        let Some(runner) = self.releases.get_mut(key) else { return true };
        let is_done = uninstall::uninstall(pass, estate, key, runner, when).await;
        self.releases.retain(|key, _| estate.ledger.releases.contains_key(key));
        is_done
    }

    fn leavers(&self) -> impl Iterator<Item = (&ObjectId, &Leaver)> {
        self.objects.iter().chain(&self.amendments)
    }

    pub fn due(&self) -> Option<Instant> {
        let hooks = self.releases.values().filter_map(|runner| runner.progress.due);
        let holds = self.objects.values().filter_map(|leaver| match leaver.fate {
            Some(Fate::Wait(Obstacle::Held(Hold::Until(until)))) => {
                Some(Instant::now() + Timestamp::now().duration_until(until).try_into().unwrap_or_default())
            }
            _ => None,
        });
        self.leavers().filter_map(|(_, leaver)| leaver.progress.due).chain(hooks).chain(holds).min()
    }

    /// Why the first object that has to wait does, unless that is only because of a DryRun.
    pub fn deferral(&self) -> Option<String> {
        self.objects.iter().find_map(|(id, leaver)| match &leaver.fate {
            Some(Fate::Wait(obstacle)) if *obstacle != Obstacle::DryRun => Some(format!("{id}: {obstacle}")),
            _ => None,
        })
    }

    /// What is left, with whatever is holding up the rest first.
    pub fn listing(&self) -> Listing<Leaving> {
        let mut left: Vec<_> = self
            .leavers()
            .filter(|(_, leaver)| !matches!(leaver.fate, Some(Fate::Forget)) || leaver.is_stuck())
            .collect();
        let is_blocker =
            |leaver: &Leaver| leaver.is_stuck() || matches!(leaver.sight, Sight::Present { terminating: Some(_), .. });
        left.sort_by_key(|(_, leaver)| (!leaver.is_stuck(), !is_blocker(leaver), leaver.is_deferred()));
        let first = left
            .iter()
            .take(fairlead_shared::api::LISTED)
            .map(|(id, leaver)| Leaving { id: (*id).clone(), message: leaver.describe() });
        let hook = |runner: &Runner| {
            Some(Leaving { id: runner.waiting_for.clone()?, message: runner.progress.verdict.message.clone() })
        };
        let hooks: Vec<_> = self.releases.values().filter_map(hook).collect();
        Listing { total: (left.len() + hooks.len()) as u32, first: hooks.into_iter().chain(first).collect() }
    }

    /// Whether anything is left that pruning may act on.
    pub fn has_work(&self, estate: &Estate<'_>) -> bool {
        let objects = self.objects.iter().filter(|(_, leaver)| !leaver.is_deferred());
        let objects = objects.map(|(id, _)| &estate.ledger.inventory[id].standing);
        let releases = self.releases.keys().filter(|key| !self.is_deferred(estate, key));
        let objects = objects.chain(releases.map(|key| &estate.ledger.releases[key].standing));
        objects
            .chain(self.amendments.keys().map(|id| &estate.ledger.amended[id].standing))
            .any(|standing| !estate.is_dry_run(standing))
    }
}
