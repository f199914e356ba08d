//! The only place that takes objects off the member for good.
//!
//! Its caller says when: once a complete new revision is Ready, or the hub has ordered a removal. [`plan`] says which.
//! What is to be kept leaves the record first, so that no crash can turn it into something to delete. The rest goes in
//! reverse order of components and waves, each step waiting for the one before to have gone.

mod dependents;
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
    api::{Leaving, Listing, Mode, OnRemove},
    content::Rendered,
    object::{ObjectId, SECRET},
};
use tokio::{sync::Notify, time::Instant};

pub use self::dependents::claim_owners;
use self::{
    leaver::{Leaver, Sight, Step},
    plan::{Fate, Unwanted},
};
use crate::{
    apply::{Pass, wave},
    member::{Claim, for_each},
    record::{Entry, Ledger, Standing},
    release::{self, Runner, When},
};

/// How long an answer about who owns volume claims is relied on for a deletion.
const OWNERS_FRESH: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Pruner {
    objects: BTreeMap<ObjectId, Leaver>,
    amendments: BTreeMap<ObjectId, Leaver>,
    /// By key.
    releases: BTreeMap<String, Runner>,
    /// By namespace.
    owners: HashMap<String, (Instant, HashSet<String>)>,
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
    fn on_remove(&self, standing: &Standing, id: Option<&ObjectId>) -> OnRemove {
        let component = self.content.components.iter().find(|component| component.name == standing.component);
        let policy = component.map_or(&self.content.policy, |component| &component.policy);
        if policy.mode() == Mode::DryRun || self.ledger.terms.abandon {
            OnRemove::Keep
        } else {
            id.map_or(policy.on_remove(), |id| policy.on_remove_of(id)).max(standing.on_remove)
        }
    }

    /// Whether nothing at all may be changed, which goes beyond keeping: not even a mark or an Event is written.
    fn is_dry_run(&self, standing: &Standing) -> bool {
        let component = self.content.components.iter().find(|component| component.name == standing.component);
        component.map_or(&self.content.policy, |component| &component.policy).mode() == Mode::DryRun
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
    }

    pub fn aim_at_releases<'a>(&mut self, unwanted: impl Iterator<Item = &'a String>, work: &Arc<Notify>) {
        let mut earlier = std::mem::take(&mut self.releases);
        self.releases =
            unwanted.map(|key| (key.clone(), earlier.remove(key).unwrap_or_else(|| Runner::new(work)))).collect();
    }

    /// Looks at what is unwanted and plans for it. With `may_act`, also carries out as much as can be now.
    pub async fn run(&mut self, pass: &Pass<'_>, estate: &mut Estate<'_>, may_act: bool) {
        if self.objects.is_empty() && self.amendments.is_empty() && self.releases.is_empty() {
            return self.owners.clear();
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
        self.find_owners(pass, estate, may_act).await;
        self.plan(pass, estate);
        if !may_act {
            return;
        }
        self.foresee(estate);
        let stays = |_: &ObjectId, leaver: &Leaver| leaver.fate.as_ref().is_some_and(|fate| *fate != Fate::Delete);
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
                Move::Before(key) => self.uninstall(pass, estate, &key, When::Before).await,
                Move::Restore => self.restore(pass, estate, rank).await,
                Move::Delete(Reverse(of_wave)) => {
                    let inventory = &estate.ledger.inventory;
                    let in_step = |id: &&ObjectId| wave(id) == of_wave && inventory[*id].standing.rank == rank;
                    let step: HashSet<_> = self.objects.keys().filter(in_step).cloned().collect();
                    self.act(pass, estate, |id, _| step.contains(id)).await
                }
                Move::After(key) => self.uninstall(pass, estate, &key, When::After).await,
            };
            if !is_done {
                return;
            }
        }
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
            if leaver.fate == Some(Fate::Delete) {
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

    async fn find_owners(&mut self, pass: &Pass<'_>, estate: &Estate<'_>, may_act: bool) {
        self.owners.retain(|_, (at, _)| !may_act || at.elapsed() < OWNERS_FRESH);
        let mut failures = HashMap::new();
        for (id, leaver) in &mut self.objects {
            let standing = &estate.ledger.inventory[id].standing;
            let Sight::Present { found, terminating: None, .. } = &mut leaver.sight else { continue };
            if id.holds_data()
                || estate.on_remove(standing, Some(id)).max(found.marks.on_remove.unwrap_or(OnRemove::DeleteAll))
                    != OnRemove::DeleteExceptData
            {
                continue;
            }
            if !self.owners.contains_key(&id.namespace) && !failures.contains_key(&id.namespace) {
                match claim_owners(pass, &id.namespace).await {
                    Ok(owners) => _ = self.owners.insert(id.namespace.clone(), (Instant::now(), owners)),
                    Err(failure) => _ = failures.insert(id.namespace.clone(), failure),
                }
            }
            match failures.get(&id.namespace) {
                None => found.owns_claim = self.owners[&id.namespace].1.contains(&found.uid),
                Some(failure) => {
                    leaver.sight = Sight::Unknown;
                    leaver.settle(pass, id, &standing.api_version, Err(failure.clone()));
                }
            }
        }
    }

    fn plan(&mut self, pass: &Pass<'_>, estate: &Estate<'_>) {
        let inventory = &estate.ledger.inventory;
        let wanted = inventory.iter().filter(|(id, _)| !self.objects.contains_key(id));
        let wanted = wanted.filter_map(|(_, entry)| entry.uid.as_deref()).collect();
        let is_known = |leaver: &Leaver| !matches!(leaver.sight, Sight::Unknown);
        let unwanted: Vec<_> = self
            .objects
            .iter()
            .filter(|(_, leaver)| is_known(leaver))
            .map(|(id, leaver)| Unwanted {
                id,
                entry: &inventory[id],
                live: if let Sight::Present { found, .. } = &leaver.sight { Some(found) } else { None },
                on_remove: estate.on_remove(&inventory[id].standing, Some(id)),
                other_user: estate.claims.get(id).and_then(Claim::other_user),
                rehearser: pass.member.claims.rehearser(id),
            })
            .collect();
        let mut fates = plan::plan(pass.bundle, &unwanted, &wanted).into_iter();
        for leaver in self.objects.values_mut() {
            leaver.fate = if is_known(leaver) { fates.next() } else { None };
        }
    }

    /// Carries out the fates of the chosen objects. True if all of them have left the inventory.
    async fn act(
        &mut self,
        pass: &Pass<'_>,
        estate: &mut Estate<'_>,
        chosen: impl Fn(&ObjectId, &Leaver) -> bool,
    ) -> bool {
        let standing = |id: &ObjectId| &estate.ledger.inventory[id].standing;
        let leavers =
            self.objects.iter_mut().filter(|(id, leaver)| chosen(id, leaver) && !estate.is_dry_run(standing(id)));
        let leavers: Vec<_> = leavers.collect();
        let ids: Vec<_> = leavers.iter().map(|(id, _)| (*id).clone()).collect();
        let steps =
            for_each(leavers, |(id, leaver)| leaver.act(pass, id, &standing(id).api_version, &estate.claims[id])).await;

        let is_done = steps.iter().all(|step| !matches!(step, Step::Waiting));
        for (id, step) in ids.into_iter().zip(steps).filter(|(_, step)| !matches!(step, Step::Waiting)) {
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
            if estate.on_remove(&amended.standing, None) != OnRemove::Keep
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
        self.leavers().filter_map(|(_, leaver)| leaver.progress.due).chain(hooks).min()
    }

    /// What is left, with whatever is holding up the rest first.
    pub fn listing(&self) -> Listing<Leaving> {
        let mut left: Vec<_> =
            self.leavers().filter(|(_, leaver)| leaver.fate != Some(Fate::Forget) || leaver.is_stuck()).collect();
        let is_blocker =
            |leaver: &Leaver| leaver.is_stuck() || matches!(leaver.sight, Sight::Present { terminating: Some(_), .. });
        left.sort_by_key(|(_, leaver)| (!leaver.is_stuck(), !is_blocker(leaver)));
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
        let objects = self.objects.keys().map(|id| &estate.ledger.inventory[id].standing);
        let objects = objects.chain(self.releases.keys().map(|key| &estate.ledger.releases[key].standing));
        objects
            .chain(self.amendments.keys().map(|id| &estate.ledger.amended[id].standing))
            .any(|standing| !estate.is_dry_run(standing))
    }
}
