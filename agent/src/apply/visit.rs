//! The decision about one object: is it there, whose is it, and is the manifest new to it?

use std::sync::Arc;

use fairlead_shared::{
    api::{ApplyResult, Listing, Mode, State, Takeover},
    content::{Component, Manifest},
    fields,
    json::{items, text},
    name::BundleName,
    object::{CRD, JOB, ObjectId},
};
use serde_json::Value;

use super::{
    Current, Effect, Failure, FailureKind, Gate, MANAGER, Progress, Verdict, Writer, compose,
    marks::{self, Marks},
    predecessor,
};
use crate::{
    delete::{Decision, Obstacle, Policies, Purpose, may_delete},
    drift::{self, Contest},
    health,
    member::{Claim, Deed, Live, Seen, Tracker},
    record::{Entry, Finish, Hash},
};

const SHARED_DIFFERS: &str = "SharedDiffers";
const NOT_TAKEN_OVER: &str = "NotTakenOver";

/// What the agent knows of an object beyond its record. It is rebuilt after a restart.
#[derive(Default)]
pub struct Memory {
    /// The object as the server stored the manifest with this hash.
    pub baseline: Option<(Hash, Arc<Live>)>,
    pub contest: Contest,
    /// The count that an autoscaler last chose.
    pub scaled: Option<i64>,
    /// A watch has shown the Job being deleted before it finished.
    pub is_cut_short: bool,
}

impl Memory {
    /// Notes how a Job has ended, as far as its watch has shown. Gives the object if it is there.
    pub fn glance(&mut self, id: &ObjectId, tracker: &Tracker, entry: &mut Entry) -> Option<Current> {
        let seen = tracker.seen();
        let (Seen::Present(live) | Seen::Left(live)) = &seen else { return None };
        let (last, is_present) = (Current::new(id, live.clone()).ok()?, matches!(seen, Seen::Present(_)));
        note_finish(id, &last, entry);
        self.is_cut_short |= !is_present && entry.finished.is_none();
        is_present.then_some(last)
    }
}

pub fn note_finish(id: &ObjectId, job: &Current, entry: &mut Entry) {
    if id.is(JOB) && entry.uid.as_deref() == Some(job.uid()) {
        entry.finished = health::finish(&job.object);
    }
}

/// Whether a CRD may have objects stored in a version that this manifest of it lacks. Kubernetes refuses such a manifest.
fn stores_later_version(live: &Value, manifest: &Value) -> bool {
    let is_declared = |stored: &Value| items(&manifest["spec"]["versions"]).iter().any(|it| it["name"] == *stored);
    !items(&live["status"]["storedVersions"]).iter().all(is_declared)
}

pub struct Visit<'a> {
    pub writer: Writer<'a>,
    pub component: &'a Component,
    pub manifest: Manifest,
    pub hash: Hash,
    pub claim: Option<&'a Claim>,
    pub entry: &'a mut Entry,
    pub memory: &'a mut Memory,
    pub progress: &'a mut Progress,
    /// The object as this visit leaves it.
    pub current: Option<Current>,
    pub is_ceded: &'a mut bool,
}

impl Visit<'_> {
    /// With `presume`, an object that has never been ours is presumed absent, which saves a request for each new one.
    pub async fn run(&mut self, gate: Gate, presume: bool) -> Result<Verdict, Failure> {
        let Writer { pass, id, tracker, .. } = self.writer;
        let Some(claim) = self.claim else { return self.dry_run().await };
        let is_presumed =
            presume && self.entry.applied.is_none() && claim.other_user().is_none() && tracker.known().is_none();
        self.current = if is_presumed { None } else { self.writer.look().await? };
        let current = self.current.clone();
        let marks = current.as_ref().map(|current| Marks::of(id, &current.object)).unwrap_or_default();
        if let Some(workspace) = pass.other_workspace(&marks) {
            let message = format!("a Bundle of workspace {workspace} holds it: {}", marks::how_to_release());
            return Ok(Verdict::new(State::Failed, NOT_TAKEN_OVER, ApplyResult::NotTakenOver, message));
        }

        if gate == Gate::Closed
            && ![self.entry.applied, marks.applied].contains(&Some(self.hash))
            && let Some(previous) = self.entry.previous.clone()
        {
            (self.hash, self.manifest) = (Hash::of(previous.text().as_bytes()), previous);
            if self.manifest.object()["apiVersion"] != *tracker.resource().api_version {
                return Ok(Verdict::gated());
            }
        }

        if pass.terms.rollback && id.is(JOB) && self.entry.applied != Some(self.hash) {
            return Ok(Verdict::applied());
        }

        let other = claim.other_holder(marks.holder.as_ref());
        if pass.is_orphan && (other.is_some() || marks.holder.as_ref().is_some_and(|holder| holder != pass.bundle)) {
            *self.is_ceded = other.is_some();
            return Ok(Verdict::applied());
        }
        // A Work that someone deletes is an orphan for a moment, which must not settle a disagreement.
        if self.progress.verdict.reason == SHARED_DIFFERS && claim.is_held_by_orphan() {
            return Ok(self.progress.verdict.clone());
        }
        if let Some((holder, _)) = other.as_ref().filter(|(_, wanted)| *wanted != self.hash) {
            (self.entry.applied, self.entry.previous) = (None, None);
            let message = format!("Bundle {holder} holds it, and ships another version");
            return Ok(Verdict::new(State::Pending, SHARED_DIFFERS, ApplyResult::Skipped, message));
        }
        let holder = other.as_ref().map_or(pass.bundle, |(holder, _)| holder);

        let Some(current) = current else { return self.absent(holder).await };

        if pass.terms.rollback && id.is(CRD) && stores_later_version(&current.object, &self.manifest.object()) {
            return Ok(Verdict::applied());
        }

        let is_done_job = self.entry.finished.is_some() && self.entry.applied == Some(self.hash);
        if let Some(why) = current.terminating() {
            return Ok(if is_done_job { Verdict::applied() } else { Verdict::waiting(why) });
        } else if !self.is_delivered(&marks) && self.entry.uid.as_deref() != Some(current.uid()) {
            if let Some(verdict) = self.leave_remade(&current, holder).await? {
                return Ok(verdict);
            }
            return self.take_over(&current, holder).await;
        }
        let adopted = marks.adopted || self.entry.adopted && self.entry.uid.as_deref() == Some(current.uid());
        let is_changed = marks.applied != Some(self.hash) && (self.entry.applied != Some(self.hash) || other.is_some());
        let is_changed = is_changed || self.entry.rerun && self.is_finished_job(&current);
        if is_changed || marks.holder.as_ref().is_some_and(|marked| marked != holder) {
            let wanted = self.compose(Some(&current), holder, adopted).await?;
            return self.update(&wanted, &current, is_changed, Deed::Updated).await;
        }
        if other.is_some() && self.entry.uid.is_none() && !pass.actor.is_agent() {
            // Sharing an object takes the right to apply it.
            self.writer.preview(&self.compose(Some(&current), holder, adopted).await?, &current).await?;
        }
        self.own(&current, adopted);
        if other.is_some() || self.component.policy.ignores_all(id) {
            Ok(Verdict::applied())
        } else {
            self.keep(&current, holder, adopted).await
        }
    }

    /// Whether the marks make it the object of this Work or of one that it can share with or succeed. What a Bundle
    /// that has gone has left behind is like anything else that was already there, unless it is just what we ship.
    fn is_delivered(&self, marks: &Marks) -> bool {
        let is_here = |holder| self.claim.is_some_and(|claim| claim.is_claimed_by(holder));
        marks.applied == Some(self.hash) || marks.holder.as_ref().is_some_and(is_here)
    }

    async fn absent(&mut self, holder: &BundleName) -> Result<Verdict, Failure> {
        let wanted = self.compose(None, holder, false).await?;
        if self.entry.applied != Some(self.hash) || self.entry.rerun {
            let created = self.writer.create(&wanted, self.makeable()).await?;
            return Ok(self.stored(created, Some(Deed::Created)));
        }
        // It may have ended while this visit waited for its turn.
        self.memory.glance(self.writer.id, self.writer.tracker, self.entry);
        // Only a person can say whether it may run twice.
        if self.writer.id.is(JOB) && !self.memory.is_cut_short && !wanted["spec"]["ttlSecondsAfterFinished"].is_null() {
            self.entry.finished.get_or_insert(Finish::Unseen);
        }
        if self.entry.finished.is_some() || self.component.policy.ignores_all(self.writer.id) {
            return Ok(Verdict::applied());
        }
        let drift = self.describe(&Value::Null, &[drift::absence()]);
        if let Some(verdict) = self.forbear(&Value::Null, &drift) {
            return Ok(verdict);
        }
        let created = self.writer.create(&wanted, self.makeable()).await;
        self.repaired(&drift, created)
    }

    /// An object that someone has deleted and made again differently has drifted. Where drift is not repaired, taking it
    /// over would be a repair.
    async fn leave_remade(&mut self, current: &Current, holder: &BundleName) -> Result<Option<Verdict>, Failure> {
        let is_repaired =
            self.mode() == Mode::Enforce && marks::hold(&current.object, &self.writer.pass.terms).is_none();
        if is_repaired || self.entry.applied != Some(self.hash) {
            return Ok(None);
        }
        let wanted = self.compose(Some(current), holder, true).await?;
        let differences = match self.preview(&wanted, current).await {
            Err(failure) if failure.kind == FailureKind::Invalid => drift::plain_differences(&wanted, &current.object),
            previewed => previewed.map_err(|failure| failure.during(ApplyResult::FailedToRunDriftDetection))?,
        };
        let drift = self.describe(&current.object, &differences);
        Ok(if drift.is_empty() { None } else { self.forbear(&current.object, &drift) })
    }

    async fn take_over(&mut self, current: &Current, holder: &BundleName) -> Result<Verdict, Failure> {
        let (policy, metadata) = (&self.component.policy, &current.object["metadata"]);
        let refuse = |message: String| Verdict::new(State::Failed, NOT_TAKEN_OVER, ApplyResult::NotTakenOver, message);
        let is_makeshift = metadata["annotations"][marks::MADE_FOR].is_string();
        // What Helm installed as this release is the release's, and taking it over is an upgrade.
        let release =
            self.component.release.as_ref().map(|release| (release.name.as_str(), self.component.namespace.as_str()));
        let marked =
            ["name", "namespace"].map(|part| text(&metadata["annotations"][format!("meta.helm.sh/release-{part}")]));
        let is_released = release == Some(marked.into());
        let is_inherited =
            crate::release::key_of(self.component).is_some_and(|key| self.writer.pass.inherited.lock().contains(&key));
        let is_upgrade = is_released || is_inherited && self.writer.id.is(CRD);
        let takeover = if is_makeshift || is_upgrade && policy.takeover != Some(Takeover::Never) {
            Takeover::Always
        } else {
            policy.takeover.unwrap_or_default()
        };
        if takeover == Takeover::Never {
            return Ok(refuse("it was already there, and policy.takeover is Never".into()));
        }
        if let Some(owner) =
            items(&metadata["ownerReferences"]).first().filter(|_| policy.allow_co_ownership != Some(true))
        {
            let (kind, name) = (text(&owner["kind"]), text(&owner["name"]));
            let message = format!("it belongs to {kind} {name}: policy.allowCoOwnership would share it");
            return Ok(Verdict::new(State::Failed, "FailedToTakeOver", ApplyResult::FailedToTakeOver, message));
        }
        let is_ours_now = is_released || predecessor::would_have_pruned(self.writer.id, &current.object);
        let wanted = self.compose(Some(current), holder, !is_ours_now).await?;
        if takeover == Takeover::IfNoDiff {
            const DIFFERS: &str = "it was already there and differs, so it needs `policy.takeover: Always`";
            let differences = match self.preview(&wanted, current).await {
                Err(failure) if failure.kind == FailureKind::Invalid => {
                    return Ok(refuse(format!("{DIFFERS}: {}", failure.message)));
                }
                previewed => previewed.map_err(|failure| failure.during(ApplyResult::FailedToTakeOver))?,
            };
            let drift = self.describe(&current.object, &differences);
            if let Some(first) = drift.first.first() {
                return Ok(Verdict { drift: drift.clone(), ..refuse(format!("{DIFFERS}: {first}")) });
            }
        }
        self.update(&wanted, current, false, Deed::TakenOver)
            .await
            .map_err(|failure| failure.during(ApplyResult::FailedToTakeOver))
    }

    async fn update(
        &mut self,
        wanted: &Value,
        over: &Current,
        is_changed: bool,
        deed: Deed,
    ) -> Result<Verdict, Failure> {
        if is_changed && self.is_finished_job(over) {
            return self.replace(wanted, over, None).await;
        }
        match self.writer.update(wanted, over).await {
            Ok(updated) => Ok(self.stored(updated, Some(deed))),
            Err(failure) if failure.kind == FailureKind::Invalid => self.replace(wanted, over, Some(failure)).await,
            Err(failure) => Err(failure),
        }
    }

    fn is_finished_job(&self, current: &Current) -> bool {
        self.writer.id.is(JOB) && health::finish(&current.object).is_some()
    }

    /// Deletes an object so that the next look creates it, if that is allowed and the new one is known to be valid.
    ///
    /// A change that is refused although the same object could be created is a change to an immutable field.
    pub(super) async fn replace<T>(
        &mut self,
        wanted: &Value,
        over: &Current,
        refusal: Option<Failure>,
    ) -> Result<T, Failure> {
        let Writer { pass, id, .. } = self.writer;
        self.writer.could_create(wanted).await?;
        let cause = refusal.as_ref().map_or("", |refusal| &refusal.message);
        let refused = |why: String| {
            let message = format!("it cannot be changed in place, and {why}: {cause}");
            Failure { kind: FailureKind::Invalid, ..Failure::lasting(message) }
        };
        let purpose = if self.is_finished_job(over) { Purpose::Rerun } else { Purpose::Replace };
        let case = self.writer.case(over, purpose, Policies::of_component(self.component, &pass.terms)).await?;
        let permit = match may_delete(&case) {
            Decision::Delete(permit) => permit,
            Decision::Keep(_) if id.is(JOB) && purpose == Purpose::Replace && case.keep_mark.is_none() => {
                let message = "it will be replaced once it has finished; `policy.recreate: true` would not wait";
                return Err(Failure::passing(message));
            }
            Decision::Keep(why) => return Err(refused(why)),
            Decision::Wait(obstacle) => {
                if obstacle == Obstacle::Undecided {
                    pass.diary.lock().undecided.push(id.clone());
                }
                return Err(refused(format!("is not replaced yet, since {obstacle}")));
            }
        };
        self.writer.delete(permit, "Background").await?;
        let api_version = &self.writer.tracker.resource().api_version;
        pass.note(Deed::Replaced, id, api_version, Some(over.uid()), "deleted, to be created with its new manifest");
        (self.entry.applied, self.entry.finished, self.entry.previous) = (None, None, None);
        Err(Failure::stale())
    }

    async fn dry_run(&mut self) -> Result<Verdict, Failure> {
        let bundle = self.writer.pass.bundle;
        self.current = self.writer.look().await?;
        let Some(current) = self.current.clone() else {
            let wanted = self.compose(None, bundle, false).await?;
            return match self.writer.apply(&wanted, None, Effect::DryRun).await {
                // Its namespace would have been created before it.
                Err(failure) if failure.kind != FailureKind::NoNamespace => Err(failure),
                _ => Ok(Verdict::previewed(Some("it would be created"), Listing::default())),
            };
        };
        let wanted = self.compose(Some(&current), bundle, false).await?;
        let differences = self.preview(&wanted, &current).await?;
        Ok(Verdict::previewed(None, self.describe(&current.object, &differences)))
    }

    /// What applying `wanted` would change, apart from our own marks.
    async fn preview(&self, wanted: &Value, current: &Current) -> Result<Vec<fields::Difference>, Failure> {
        let after = self.writer.preview(wanted, current).await?;
        let mut differences = fields::differences(&after.object, &current.object, MANAGER);
        let dropped =
            fields::differences(&current.object, &after.object, MANAGER).into_iter().filter(|it| it.found.is_none());
        differences.extend(dropped.map(|it| fields::Difference { wanted: None, found: it.wanted, ..it }));
        differences.extend(self.additions(&after.object, current).await?);
        differences.retain(|difference| !marks::is_stamp(&difference.pointer));
        Ok(differences)
    }

    /// The object to apply over `current`.
    pub(super) async fn compose(
        &self,
        current: Option<&Current>,
        holder: &BundleName,
        adopted: bool,
    ) -> Result<Value, Failure> {
        let id = self.writer.id;
        let mut wanted = compose::normalise(id, self.manifest.object());
        if let Some(current) = current {
            let standing = self.standing(&wanted, &current.object);
            compose::let_stand(&mut wanted, &current.object, &standing);
            self.leave_to_autoscaler(&mut wanted, &current.object).await?;
        }
        marks::stamp(&mut wanted, id, holder, self.hash, adopted);
        if let Some(workspace) = &self.writer.pass.member.workspaces.lock().current {
            marks::stamp_workspace(&mut wanted, workspace);
        }
        Ok(wanted)
    }

    /// Takes in the answer to a write of ours.
    pub(super) fn stored(&mut self, current: Current, deed: Option<Deed>) -> Verdict {
        let Writer { pass, id, tracker, .. } = self.writer;
        if std::mem::take(&mut self.entry.rerun) {
            self.entry.finished = None;
        }
        self.own(&current, Marks::of(id, &current.object).adopted);
        // A count that was kept for an autoscaler stays the autoscaler's, though we may now be its only owner.
        if let Some(scaled) = &mut self.memory.scaled {
            *scaled = current.object["spec"]["replicas"].as_i64().unwrap_or(*scaled);
        }
        self.entry.stored = Some(drift::fingerprint(&current.object, &self.ignored()));
        (self.memory.baseline, self.memory.is_cut_short) = (Some((self.hash, current.live.clone())), false);
        if let Some(deed) = deed {
            let message = format!("applied {}", self.manifest.origin);
            pass.note(deed, id, &tracker.resource().api_version, Some(current.uid()), &message);
        }
        self.current = Some(current);
        Verdict::applied()
    }

    fn own(&mut self, current: &Current, adopted: bool) {
        if self.entry.applied != Some(self.hash) {
            (self.entry.previous, self.entry.stored, self.entry.finished) = (None, None, None);
        }
        (self.entry.uid, self.entry.applied, self.entry.adopted) =
            (Some(current.uid().into()), Some(self.hash), adopted);
    }

    fn makeable(&self) -> Option<&str> {
        Some(&*self.component.namespace).filter(|_| !self.component.existing_namespace)
    }

    pub(super) fn mode(&self) -> Mode {
        self.component.policy.mode()
    }
}
