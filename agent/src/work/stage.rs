//! One component's part of a pass: its waves, with a release's hooks around them, then its amendments.

use std::collections::HashMap;

use fairlead_shared::{
    api::{Mode, State},
    content::Component,
    object::{CRD, ObjectId},
};
use tokio::time::Instant;

use super::plan::{Stage, standing};
use crate::{
    apply::{Gate, Item, Pass, Verdict},
    delete::Policies,
    health::Health,
    member::{Claim, Deed, Ring, admission, for_each},
    record::{Entry, Ledger},
    release::{self, Hooks, When},
};

impl Stage {
    pub async fn sync(
        &mut self,
        pass: &Pass<'_>,
        (rank, component): (usize, &Component),
        ledger: &mut Ledger,
        claims: &HashMap<ObjectId, Claim>,
        mut gate: Gate,
    ) {
        let place = (rank, component);
        if let Some(runner) = &mut self.hooks {
            runner.keep_ring();
        }
        if gate == Gate::Open && !self.begin_release(pass, place, ledger).await {
            gate = Gate::Closed;
        }
        // As with Helm, CRDs come before any hook. So do Namespaces, which a hook may need.
        let mut items = std::mem::take(&mut self.items);
        let first = items.partition_point(|item| item.wave == 0);
        let (first, rest) = items.split_at_mut(first);
        sync_wave(first, pass, place, ledger, claims, gate).await;
        if first.iter().any(is_unestablished_crd)
            || gate == Gate::Open && !self.run_hooks(pass, component, When::Before, ledger).await
        {
            gate = Gate::Closed;
        }
        for wave in rest.chunk_by_mut(|a, b| a.wave == b.wave) {
            sync_wave(wave, pass, place, ledger, claims, gate).await;
        }
        self.items = items;
        // They wait for the objects to be applied and not to be ready, which the objects may need them for.
        if gate == Gate::Open && self.items.iter().all(|item| item.progress.verdict.is_in_place()) {
            self.run_hooks(pass, component, When::After, ledger).await;
        }
        for amending in &mut self.amendments {
            let is_released = gate == Gate::Open && amending.progress.verdict.is_gated();
            if let Some(ring) =
                amending.bell.answer(&mut amending.progress.due).max(is_released.then_some(Ring::Forced))
            {
                let standing = standing(component, rank, &amending.amendment.target.api_version);
                amending.sync(pass, component, standing, ledger, gate, ring).await;
            }
        }
    }

    /// False while the component's release cannot start its run. A DryRun has none, and an orphan starts none.
    async fn begin_release(
        &mut self,
        pass: &Pass<'_>,
        (rank, component): (usize, &Component),
        ledger: &mut Ledger,
    ) -> bool {
        let Some(runner) = self.hooks.as_mut().filter(|_| component.policy.mode() != Mode::DryRun && !pass.is_orphan)
        else {
            return true;
        };
        if !self.has_run {
            if runner.waiting_for.is_some() && runner.bell.answer(&mut runner.progress.due).is_none() {
                return false;
            } else if let Err(failure) =
                release::begin(pass, component, standing(component, rank, ""), &self.items, ledger).await
            {
                runner.settle(pass, Err(failure));
                return false;
            }
            (self.has_run, runner.waiting_for) = (true, None);
        }
        let key = release::key_of(component).filter(|key| ledger.releases.get(key).is_some_and(|it| it.inherited));
        pass.inherited.lock().extend(key);
        true
    }

    async fn run_hooks(&mut self, pass: &Pass<'_>, component: &Component, when: When, ledger: &mut Ledger) -> bool {
        let (Some(runner), Some(key)) =
            (self.hooks.as_mut().filter(|_| component.policy.mode() != Mode::DryRun), release::key_of(component))
        else {
            return true;
        };
        let policies = Policies::of_component(component, &pass.terms);
        runner.advance(pass, Hooks { key: &key, all: component.hooks(), policies: &policies }, when, ledger).await
    }

    /// Applies, out of their turn, the new manifests of the component's webhooks and policies that have refused one of
    /// the Work's writes: what they wait for may never get past them. True if there were any.
    pub async fn mend_refusers(
        &mut self,
        pass: &Pass<'_>,
        place: (usize, &Component),
        ledger: &mut Ledger,
        claims: &HashMap<ObjectId, Claim>,
    ) -> bool {
        let refusers = pass.refusers.lock().clone();
        let mut has_any = false;
        for item in self.items.iter_mut().filter(|item| !refusers.is_empty() && item.progress.verdict.is_gated()) {
            let applied = ledger.inventory.get(&item.id).and_then(|entry| entry.previous.as_ref());
            if applied.is_some_and(|it| admission::names(&item.id, &it.object()).iter().any(|it| refusers.contains(it)))
            {
                sync_wave(std::slice::from_mut(item), pass, place, ledger, claims, Gate::Open).await;
                has_any |= item.progress.verdict.is_in_place();
            }
        }
        has_any
    }

    /// Keeps the component's clock, and says whether it is ready.
    pub fn time(&mut self, pass: &Pass<'_>, component: &Component, ledger: &mut Ledger) -> bool {
        // Drift that is only reported holds nothing up, or one hand edit would stop every later revision.
        let is_ready = self.rows().all(|row| row.state() >= State::Drifted);
        let is_held_back = self.rows().any(|row| row.state() == State::Pending && !row.verdict.is_gated());
        let is_running = self.has_started && !is_ready && !is_held_back;
        self.unready_since = is_running.then(|| self.unready_since.unwrap_or_else(Instant::now));
        let is_overdue = self.unready_since.is_some_and(|since| since.elapsed() >= component.timeout.0);
        if is_overdue && !ledger.overdue.contains(&component.name) {
            ledger.edit().overdue.insert(component.name.clone());
            for item in self.items.iter().filter(|item| item.row().state() == State::Progressing) {
                let message = format!("not ready after {}: {}", component.timeout, item.row().trouble().2);
                pass.note(
                    Deed::Failed,
                    &item.id,
                    &item.api_version,
                    ledger.inventory.get(&item.id).and_then(|it| it.uid.as_deref()),
                    &message,
                );
            }
        } else if is_ready && ledger.overdue.contains(&component.name) {
            ledger.edit().overdue.remove(&component.name);
        }
        is_ready
    }
}

fn is_unestablished_crd(item: &Item) -> bool {
    item.id.is(CRD) && matches!(item.health, Health::NotYet(_))
}

async fn sync_wave(
    wave: &mut [Item],
    pass: &Pass<'_>,
    (rank, component): (usize, &Component),
    ledger: &mut Ledger,
    claims: &HashMap<ObjectId, Claim>,
    gate: Gate,
) {
    let is_dry_run = component.policy.mode() == Mode::DryRun;
    let mut rung = Vec::new();
    for item in wave.iter_mut().filter(|item| item.is_located()) {
        let is_released = gate == Gate::Open && item.progress.verdict.is_gated();
        let Some(ring) = item.bell.answer(&mut item.progress.due).max(is_released.then_some(Ring::Forced)) else {
            continue;
        };
        let (entry, claim) = (ledger.inventory.get(&item.id), claims.get(&item.id));
        match entry.zip(claim) {
            _ if is_dry_run => rung.push((Entry::new(standing(component, rank, &item.api_version)), item, None, ring)),
            Some((entry, claim)) => rung.push((entry.clone(), item, Some(claim), ring)),
            None => item.progress.verdict = if pass.is_orphan { Verdict::applied() } else { Verdict::gated() },
        }
    }
    for_each(rung.iter_mut().collect(), |(entry, item, claim, ring)| {
        item.sync(pass, component, entry, *claim, gate, *ring)
    })
    .await;
    for (entry, item, ..) in rung.into_iter().filter(|_| !is_dry_run) {
        if ledger.inventory.get(&item.id) != Some(&entry) {
            ledger.edit().inventory.insert(item.id.clone(), entry);
        }
    }
}
