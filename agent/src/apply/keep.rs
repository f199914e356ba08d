//! Keeping an object as it was applied: finding its drift, and repairing it.

use std::sync::Arc;

use fairlead_shared::{
    api::{ApplyResult, Comparison, Drift, Listing},
    fields::{self, Difference},
    json,
    kube::Path,
    name::BundleName,
    object::{SECRET, group_of},
};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Current, Effect, Failure, FailureKind, MANAGER, Verdict, Writer, compose, visit::Visit, write::replace};
use crate::drift::{self, Describer, REPLICAS};

impl Visit<'_> {
    pub(super) async fn keep(
        &mut self,
        current: &Current,
        holder: &BundleName,
        adopted: bool,
    ) -> Result<Verdict, Failure> {
        let live = &*current.object;
        if drift::scalers(live).any(drift::is_autoscaler) {
            self.memory.scaled = live.pointer(REPLICAS).and_then(Value::as_i64);
        }
        if self.memory.scaled.is_some() && !self.has_autoscaler().await? {
            (self.memory.scaled, self.memory.baseline, self.entry.stored) = (None, None, None);
        }
        let undetected = |failure: Failure| failure.during(ApplyResult::FailedToRunDriftDetection);
        let mut baseline = match self.baseline(current, holder, adopted).await {
            // It has drifted so far that the manifest no longer applies to it.
            Err(failure) if failure.kind == FailureKind::Invalid && self.mode() == Default::default() => {
                let wanted = self.compose(Some(current), holder, adopted).await?;
                return self.replace(&wanted, current, Some(failure)).await;
            }
            baseline => baseline.map_err(undetected)?,
        };
        let manifest = self.manifest.object();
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

        let changed = fields::differences(&baseline, live, MANAGER);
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
            None if self.entry.stored == Some(drift::fingerprint(&current.object, &self.ignored())) => current.clone(),
            None => {
                self.entry.stored = None;
                self.writer.preview(&self.compose(Some(current), holder, adopted).await?, current).await?
            }
        };
        self.memory.baseline = Some((self.hash, baseline.live));
        Ok(Arc::unwrap_or_clone(baseline.object))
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
        let (hides_values, redactor) = (self.writer.id.is(SECRET), self.writer.pass.redactor);
        Describer { live, hides_values, redactor, earlier: &self.progress.verdict.drift }.describe(differences)
    }

    pub(super) fn ignored(&self) -> Vec<String> {
        self.component.policy.ignored(self.writer.id).cloned().collect()
    }

    /// The pointers at which the live value stands.
    pub(super) fn standing(&self, manifest: &Value, live: &Value) -> Vec<String> {
        self.ignored().into_iter().chain(compose::added_pull_secrets(self.writer.id, manifest, live)).collect()
    }

    /// Keeps the count of a workload that has an autoscaler, even when the manifest changes it or drops it.
    pub(super) async fn leave_to_autoscaler(&self, wanted: &mut Value, live: &Value) -> Result<(), Failure> {
        let (Some(now), count) = (live.pointer(REPLICAS), wanted.pointer(REPLICAS).cloned()) else { return Ok(()) };
        let is_only_ours = drift::scalers(live).all(|manager| manager.name() == MANAGER);
        if count.as_ref() == Some(now) && self.memory.scaled.is_none()
            || count.is_none() && !is_only_ours
            || !self.has_autoscaler().await?
        {
            return Ok(());
        }
        let is_by_hand = !is_only_ours && !drift::scalers(live).any(drift::is_autoscaler);
        let before_hand = self.memory.scaled.map(Value::from).or(count);
        json::set(wanted, REPLICAS, before_hand.filter(|_| is_by_hand).unwrap_or_else(|| now.clone()));
        Ok(())
    }

    /// With the agent's own rights, since a Bundle's account need have none over autoscalers.
    async fn has_autoscaler(&self) -> Result<bool, Failure> {
        let Writer { pass, id, .. } = self.writer;
        let path = Path::collection("autoscaling/v2", "horizontalpodautoscalers", &id.namespace);
        let autoscalers: Vec<Value> = pass
            .member
            .kube
            .list(&path)
            .await
            .map_err(|error| Failure::passing(format!("cannot list autoscalers: {error}")))?;
        Ok(autoscalers.iter().map(|autoscaler| &autoscaler["spec"]["scaleTargetRef"]).any(|target| {
            let group = group_of(json::text(&target["apiVersion"]));
            target["kind"] == *id.kind && target["name"] == *id.name && (group.is_empty() || group == id.group)
        }))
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
