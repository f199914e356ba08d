//! Keeping an object as it was applied: finding its drift, and repairing it.

use std::sync::Arc;

use fairlead_shared::{
    api::{ApplyResult, Comparison, Drift, Listing},
    fields::{self, Difference},
    json,
    name::BundleName,
    object::SECRET,
};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    Current, Effect, Failure, FailureKind, MANAGER, Verdict, Writer, compose,
    marks::{self, Marks},
    visit::Visit,
    write::replace,
};
use crate::drift::{self, Autoscaler, Describer, REPLICAS, ScaledBy};

impl Visit<'_> {
    pub(super) async fn keep(
        &mut self,
        current: &Current,
        holder: &BundleName,
        adopted: bool,
    ) -> Result<Verdict, Failure> {
        let live = &*current.object;
        let manifest = self.manifest.object();
        self.note_autoscaling(&manifest, live).await?;
        let undetected = |failure: Failure| failure.during(ApplyResult::FailedToRunDriftDetection);
        let mut baseline = match self.baseline(current, holder, adopted).await {
            Err(failure) if failure.kind == FailureKind::Invalid => {
                return self.keep_without_baseline(current, holder, adopted, undetected(failure)).await;
            }
            baseline => baseline.map_err(undetected)?,
        };
        let mut standing = self.standing(&manifest, live);
        standing.extend(manifest.pointer(REPLICAS).is_none().then(|| REPLICAS.into()));
        for pointer in &standing {
            // Unlike what is applied, this also takes on a value that the baseline lacks.
            live.pointer(pointer).map(|value| json::set(&mut baseline, pointer, value.clone()));
        }
        compose::let_stand(&mut baseline, live, &standing);
        if let Some(scaled) = self.memory.scaled.filter(|_| !standing.iter().any(|pointer| pointer == REPLICAS)) {
            json::set(&mut baseline, REPLICAS, scaled.into());
        }

        let mut changed = fields::differences(&baseline, live, MANAGER);
        changed.retain(|difference| !marks::is_workspace(&difference.pointer));
        let added = self.additions(&baseline, current).await.map_err(undetected)?;
        if changed.is_empty() && added.is_empty() {
            self.entry.stored = self.entry.stored.or_else(|| Some(drift::fingerprint(live, &self.ignored())));
            self.progress.due = self.memory.contest.rest(Instant::now());
            return Ok(self.memory.contest.verdict().unwrap_or_else(Verdict::applied));
        }
        let drift = self.describe(live, &[&changed[..], &added].concat());
        if let Some(verdict) = self.forbear(live, &drift) {
            return Ok(verdict);
        }
        let mended =
            self.mend(current, holder, adopted, [removals(&added), restorations(&changed, &baseline, live)]).await;
        self.repaired(&drift, mended)
    }

    /// For an object that has drifted so far that the manifest no longer applies to it. The manifest stands in for the
    /// baseline, so that a restarted agent does what a running one would.
    async fn keep_without_baseline(
        &mut self,
        current: &Current,
        holder: &BundleName,
        adopted: bool,
        refusal: Failure,
    ) -> Result<Verdict, Failure> {
        let wanted = self.compose(Some(current), holder, adopted).await?;
        let changed = drift::plain_differences(&wanted, &current.object);
        // Then it is not the object that has changed, but what the server accepts.
        if changed.is_empty() {
            return Err(refusal);
        }
        let drift = self.describe(&current.object, &changed);
        if let Some(verdict) = self.forbear(&current.object, &drift) {
            return Ok(verdict);
        }
        let preparations = [Vec::new(), restorations(&changed, &wanted, &current.object)];
        let mended = self.mend(current, holder, adopted, preparations).await;
        self.repaired(&drift, mended)
    }

    /// Applies the manifest after the first of `preparations` with which it is valid, or else replaces the object.
    async fn mend(
        &mut self,
        current: &Current,
        holder: &BundleName,
        adopted: bool,
        preparations: [Vec<Value>; 2],
    ) -> Result<Current, Failure> {
        let (wanted, mut refusal) = (self.compose(Some(current), holder, adopted).await?, None);
        for steps in preparations {
            let mended = match self.writer.patch(steps, current, Effect::Real).await {
                Ok(prepared) => self.writer.update(&wanted, &prepared).await,
                failed => failed,
            };
            match mended {
                Err(failure) if failure.kind == FailureKind::Invalid => refusal = Some(failure),
                mended => return mended,
            }
        }
        self.replace(&wanted, current, refusal).await
    }

    /// Why the policy, a hold or a contest says to leave this drift. `None` means that it is to be repaired.
    pub(super) fn forbear(&mut self, live: &Value, drift: &Listing<Drift>) -> Option<Verdict> {
        drift::forbear((self.mode(), &self.writer.pass.terms), live, drift, &mut self.memory.contest, self.progress)
    }

    pub(super) fn repaired(
        &mut self,
        drift: &Listing<Drift>,
        mended: Result<Current, Failure>,
    ) -> Result<Verdict, Failure> {
        let mended = mended.inspect_err(|_| self.memory.contest.retract(drift))?;
        let Writer { pass, id, tracker, .. } = self.writer;
        pass.note_repair(id, &tracker.resource().api_version, Some(mended.uid()), &drift.first);
        let verdict = self.stored(mended, None);
        self.progress.due = self.memory.contest.rest(Instant::now());
        Ok(self.memory.contest.verdict().unwrap_or(verdict))
    }

    /// The object as the server would store our manifest. It costs a dry run only if that is not known from our last
    /// apply, or from the record's fingerprint.
    async fn baseline(&mut self, current: &Current, holder: &BundleName, adopted: bool) -> Result<Value, Failure> {
        let baseline = match self.memory.baseline.clone().filter(|(hash, _)| *hash == self.hash) {
            Some((_, known)) => Current::new(self.writer.id, known)?,
            None if self.is_as_stored(&current.object) => current.clone(),
            None => {
                self.entry.stored = None;
                self.writer.preview(&self.compose(Some(current), holder, adopted).await?, current).await?
            }
        };
        self.memory.baseline = Some((self.hash, baseline.live));
        Ok(Arc::unwrap_or_clone(baseline.object))
    }

    /// Whether the record's fingerprint shows that the live object can serve as its own baseline.
    fn is_as_stored(&self, live: &Value) -> bool {
        // The fingerprint covers only the fields that we own. Once an autoscaler has taken the count, it would not show
        // a person taking it in turn.
        let has_lost_count = drift::replicas(live).is_some()
            && !drift::owns_replicas(live)
            && self.enforced_count(&self.manifest.object()).is_some();
        !has_lost_count && self.entry.stored == Some(drift::fingerprint(live, &self.ignored()))
    }

    /// Under `Full` comparison, the fields that others added. One that the server would only put back is a default.
    pub(super) async fn additions(&self, baseline: &Value, current: &Current) -> Result<Vec<Difference>, Failure> {
        if self.component.policy.comparison != Some(Comparison::Full) {
            return Ok(Vec::new());
        }
        let mut standing = self.ignored();
        standing.push(REPLICAS.into());
        let mut added = drift::additions(baseline, &current.object, &standing);
        match self.writer.patch(removals(&added), current, Effect::DryRun).await {
            Ok(without) => added
                .retain(|it| fields::resolve(&without.object, &it.path).map(|(_, value)| value) != it.found.as_ref()),
            Err(failure) if failure.kind == FailureKind::Invalid => {}
            Err(failure) => return Err(failure),
        }
        Ok(added)
    }

    pub(super) fn describe(&self, live: &Value, differences: &[Difference]) -> Listing<Drift> {
        let Writer { pass, id, .. } = self.writer;
        let marks = Marks::of(id, live);
        let describer = Describer {
            live,
            manifest: &self.manifest.object(),
            hides_values: id.is(SECRET),
            is_others: marks.holder.as_ref().is_some_and(|it| it != pass.bundle)
                || pass.other_workspace(&marks).is_some(),
            redactor: pass.redactor,
            earlier: &self.progress.verdict.drift,
        };
        describer.describe(differences)
    }

    pub(super) fn ignored(&self) -> Vec<String> {
        self.component.policy.ignored(self.writer.id).cloned().collect()
    }

    /// The pointers at which the live value stands.
    pub(super) fn standing(&self, manifest: &Value, live: &Value) -> Vec<String> {
        self.ignored().into_iter().chain(compose::added_pull_secrets(self.writer.id, manifest, live)).collect()
    }

    /// The manifest's count of replicas, unless the policy ignores it.
    fn enforced_count(&self, manifest: &Value) -> Option<i64> {
        let is_ignored = self.ignored().iter().any(|pointer| pointer == REPLICAS);
        if is_ignored { None } else { drift::replicas(manifest) }
    }

    /// Remembers the count that an autoscaler has chosen, and forgets it once the workload has no autoscaler.
    async fn note_autoscaling(&mut self, manifest: &Value, live: &Value) -> Result<(), Failure> {
        let Some(count) = drift::replicas(live) else { return Ok(()) };
        let scaled_by = ScaledBy::of(live);
        let may_be_autoscaled = match scaled_by {
            ScaledBy::Program | ScaledBy::UnknownToZero => true,
            // After a restart, this is all that shows a count which we applied on an autoscaler's behalf.
            ScaledBy::Us => {
                drift::owns_replicas(live) && self.enforced_count(manifest).is_some_and(|wanted| wanted != count)
            }
            ScaledBy::Person => false,
        };
        if !may_be_autoscaled && self.memory.scaled.is_none() {
            return Ok(());
        }
        match self.autoscaler(live).await? {
            Some(autoscaler) if may_be_autoscaled && autoscaler.accounts_for(scaled_by) => {
                self.memory.scaled = Some(count);
            }
            Some(_) => {}
            // The baseline may have the count of an autoscaler that has gone.
            None => (self.memory.scaled, self.memory.baseline, self.entry.stored) = (None, None, None),
        }
        Ok(())
    }

    /// Keeps the count of a workload that has an autoscaler, even when the manifest changes it or drops it.
    pub(super) async fn leave_to_autoscaler(&self, wanted: &mut Value, live: &Value) -> Result<(), Failure> {
        let Some(live_count) = drift::replicas(live) else { return Ok(()) };
        let wanted_count = drift::replicas(wanted);
        let scaled_by = ScaledBy::of(live);
        let is_unchanged = wanted_count == Some(live_count) && self.memory.scaled.is_none();
        // An apply that leaves a field out resets it only if it was ours alone.
        let stays_anyway = wanted_count.is_none() && scaled_by != ScaledBy::Us;
        if is_unchanged || stays_anyway {
            return Ok(());
        }
        let Some(autoscaler) = self.autoscaler(live).await? else { return Ok(()) };
        let count = match wanted_count {
            Some(wanted_count) if !autoscaler.accounts_for(scaled_by) => {
                self.memory.scaled.unwrap_or_else(|| autoscaler.count_before(live_count, wanted_count))
            }
            _ => live_count,
        };
        json::set(wanted, REPLICAS, count.into());
        Ok(())
    }

    async fn autoscaler(&self, live: &Value) -> Result<Option<Autoscaler>, Failure> {
        let Writer { pass, id, .. } = self.writer;
        let found = Autoscaler::find(pass.member, id, live, pass.began).await;
        found.map_err(|error| Failure::passing(format!("cannot list autoscalers: {error}")))
    }
}

fn removals(added: &[Difference]) -> Vec<Value> {
    added.iter().map(|added| json!({"op": "remove", "path": added.pointer})).collect()
}

/// Puts back, whole, each part of the object that has lost one of our fields. This is for an edit that swapped a field
/// for its alternative, such as `value` for `valueFrom`, where applying ours beside theirs is invalid.
fn restorations(changed: &[Difference], baseline: &Value, live: &Value) -> Vec<Value> {
    const SHALLOWEST: usize = 3;
    let restore = |lost: &Difference| {
        let mut parts = (SHALLOWEST..lost.path.len()).rev().map(|length| &lost.path[..length]);
        let (part, (pointer, _)) = parts.find_map(|part| Some((part, fields::resolve(live, part)?)))?;
        Some(replace(&pointer, fields::resolve(baseline, part)?.1))
    };
    changed.iter().filter(|changed| changed.found.is_none()).filter_map(restore).collect()
}
