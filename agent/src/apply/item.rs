//! One manifest of a Work, and all that is remembered about its object between passes.

use std::sync::Arc;

use fairlead_shared::{
    api::{ApplyResult, Listing, Mode, State},
    content::{Component, Manifest},
    object::{JOB, ObjectId},
};
use tokio::sync::Notify;

use super::{
    Current, Effect, Failure, FailureKind, MANAGER, Pass, Progress, Verdict, Writer, compose, marks,
    visit::{Memory, Visit, note_finish},
    wave,
};
use crate::{
    drift,
    health::{FirstStatus, Health, PodWatch, UNSEEN, has_status},
    member::{Bell, Claim, Deed, Ring, Scope, Seen, Tracker},
    record::{Entry, Finish, Hash},
};

/// A conflict means that someone else was quicker. After this many in a row we back off.
const LOOKS: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum Gate {
    Open,
    /// Drift from what was applied before is repaired, but nothing new is applied.
    Closed,
}

pub struct Item {
    pub id: ObjectId,
    pub api_version: String,
    pub wave: usize,
    pub manifest: Manifest,
    pub hash: Hash,
    pub bell: Bell,
    pub progress: Progress,
    pub health: Health,
    /// The manifest has a field that its last applied one had not, and no server has accepted it yet.
    pub is_suspect: bool,
    /// Another Work has taken the object on, and this orphan's record should let go of it.
    pub is_ceded: bool,
    /// Why the manifest can never be applied.
    pub defect: Option<Failure>,
    tracker: Option<Tracker>,
    pods: Option<PodWatch>,
    first_status: Option<FirstStatus>,
    /// Of the object when it was last judged. While that is the same, only its health can have changed.
    essence: Option<Hash>,
    memory: Memory,
}

impl Item {
    pub fn new(manifest: Manifest, work: &Arc<Notify>) -> Self {
        let (id, api_version) = manifest.identity();
        // The hub refuses these too. The agent does not count on that.
        let defect = match () {
            () if api_version.is_empty() || id.kind.is_empty() => {
                Some((ApplyResult::DecodingErred, "it is not an object"))
            }
            () if id.name.is_empty() => Some((ApplyResult::FoundGenerateNames, "it has no metadata.name")),
            () => None,
        };
        Self {
            wave: wave(&id),
            hash: Hash::of(manifest.text().as_bytes()),
            bell: Bell::new(work),
            progress: Progress::default(),
            health: Health::Skipped,
            is_suspect: false,
            is_ceded: false,
            defect: defect.map(|(result, why)| Failure::lasting(why).during(result)),
            tracker: None,
            pods: None,
            first_status: None,
            essence: None,
            memory: Memory::default(),
            id,
            api_version,
            manifest,
        }
    }

    /// Carries on from the item for the same object in the last revision. If `same_rules` and the manifest is the same
    /// too, there is nothing to do for it at all.
    pub fn succeed(self, mut old: Self, same_rules: bool) -> Self {
        if old.api_version != self.api_version || old.defect.is_some() || self.defect.is_some() {
            return self;
        }
        let is_fine = old.progress.verdict.state == State::Ready && !matches!(old.health, Health::Failed(_));
        if old.hash != self.hash || !same_rules || !is_fine {
            (old.progress, old.health, old.essence) = Default::default();
            old.bell.mark(Ring::Forced);
        }
        if !same_rules {
            old.memory.baseline = None;
        }
        Self { manifest: self.manifest, hash: self.hash, is_ceded: false, ..old }
    }

    pub fn refuse(&mut self, defect: Failure) {
        (self.defect, self.tracker) = (Some(defect), None);
        self.bell.ring(Ring::Forced);
    }

    /// For when something has been pruned, which may have been this workload's autoscaler.
    pub fn doubt_autoscaler(&self) {
        if self.memory.scaled.is_some() {
            self.bell.ring(Ring::Forced);
        }
    }

    /// The marks on the live object, if it has our label.
    pub async fn marks(&self) -> Option<marks::Marks> {
        let tracker = self.tracker.as_ref()?;
        tracker.started().await;
        Some(marks::Marks::of(&self.id, &tracker.known()??.object().ok()?))
    }

    pub fn is_located(&self) -> bool {
        self.tracker.is_some()
    }

    /// Finds out where the object lives, and starts watching it. If that fails, the verdict says why.
    pub async fn locate(&mut self, pass: &Pass<'_>, mode: Mode) {
        let resource = match &self.defect {
            Some(defect) => Err(defect.clone()),
            None => pass.locate(&self.api_version, &mut self.id).await,
        };
        let result = match resource {
            Ok(Some(resource)) => {
                let scope =
                    if mode == Mode::DryRun { Scope::Namespace(self.id.namespace.clone()) } else { Scope::Managed };
                self.tracker = Some(pass.member.watches.track(&resource, scope, &self.id, &self.bell));
                return self.bell.mark(Ring::Forced);
            }
            Ok(None) if mode == Mode::DryRun => {
                self.progress.due = Some(pass.began + std::time::Duration::from_secs(60));
                Ok(Verdict::previewed(Some("it would be created, once its kind exists"), Listing::default()))
            }
            Ok(None) => {
                Err(Failure::passing(super::unserved(&self.api_version, &self.id)).during(ApplyResult::DecodingErred))
            }
            Err(failure) => Err(failure),
        };
        self.health = Health::Skipped;
        self.settle(pass, result, mode, None);
    }

    /// Asks the server whether it knows every field of the manifest, changing nothing. Any other objection is left for
    /// the real apply, since it may be met by then.
    pub async fn vet(&self, pass: &Pass<'_>) -> Result<(), Failure> {
        let Some(tracker) = &self.tracker else { return Ok(()) };
        let (writer, _turn) = (Writer { pass, id: &self.id, tracker, manager: MANAGER }, pass.turn().await);
        match writer.apply(&compose::normalise(&self.id, self.manifest.object()), None, Effect::DryRun).await {
            Err(failure) if failure.result == ApplyResult::DecodingErred => Err(self.placed(failure)),
            _ => Ok(()),
        }
    }

    /// Looks at the object and does what is needed. A DryRun has no claim.
    pub async fn sync(
        &mut self,
        pass: &Pass<'_>,
        component: &Component,
        entry: &mut Entry,
        claim: Option<&Claim>,
        gate: Gate,
        ring: Ring,
    ) {
        let Some(tracker) = &self.tracker else { return };
        tracker.started().await;
        let mode = component.policy.mode();
        let is_new = entry.applied != Some(self.hash) && mode != Mode::DryRun;
        if is_new && gate == Gate::Closed && entry.previous.is_none() {
            return (self.progress.verdict, self.health) = (Verdict::gated(), Health::Skipped);
        }
        let present = self.memory.glance(&self.id, tracker, entry);
        if let Some(last) = present.filter(|it| ring == Ring::Seen && self.essence == Some(drift::essence(&it.object)))
        {
            self.assess(pass, Some(&last), entry);
            return self.wait_for_first_status(pass, component, &last).await;
        }

        let _turns = match claim {
            Some(claim) => (Some(claim.turn().await), pass.turn().await),
            None => (None, pass.turn().await),
        };
        self.progress.due = None;
        let mut visit = Visit {
            writer: Writer { pass, id: &self.id, tracker, manager: MANAGER },
            component,
            manifest: self.manifest.clone(),
            hash: self.hash,
            claim,
            entry,
            memory: &mut self.memory,
            progress: &mut self.progress,
            current: None,
            is_ceded: &mut self.is_ceded,
        };
        // Boxed, so that the objects that wait for their turn take little memory.
        let mut result = Box::pin(visit.run(gate, true)).await;
        for _ in 1..LOOKS {
            if !result.as_ref().is_err_and(|failure| failure.kind == FailureKind::Stale) {
                break;
            }
            tracker.doubt();
            result = Box::pin(visit.run(gate, false)).await;
        }
        let current = visit.current;
        // This version of the kind may no longer be served.
        if result.as_ref().is_err_and(|failure| failure.kind == FailureKind::NotFound) {
            pass.member.discovery.recheck(&self.api_version, pass.began).await;
            self.tracker = None;
        }
        self.conclude(pass, mode, entry, result, current.clone());
        if gate == Gate::Closed && entry.applied != Some(self.hash) && mode != Mode::DryRun {
            (self.progress.verdict, self.health) = (Verdict::gated(), Health::Skipped);
        }
        if let Some(current) = &current {
            self.wait_for_first_status(pass, component, current).await;
        }
    }

    fn conclude(
        &mut self,
        pass: &Pass<'_>,
        mode: Mode,
        entry: &mut Entry,
        result: Result<Verdict, Failure>,
        current: Option<Current>,
    ) {
        let result = result.map(|verdict| match self.tracker.as_ref().and_then(Tracker::broken) {
            Some(error) if verdict.state == State::Ready => {
                let message = format!("its kind cannot be watched, so its state is unknown: {error}");
                Verdict::new(State::Progressing, "WatchFailed", ApplyResult::AppliedWithFailedDriftDetection, message)
            }
            _ => verdict,
        });
        // An object without our label is not in the watch for ours.
        let is_left_missing = result.as_ref().is_ok_and(|verdict| verdict.apply == ApplyResult::FoundDrifts);
        let scope = match &current {
            Some(current) if mode != Mode::DryRun && marks::is_labelled(&current.object) => Some(Scope::Managed),
            // Nor would it have the label if someone made it again by hand.
            None if mode != Mode::DryRun => is_left_missing.then(|| Scope::Namespace(self.id.namespace.clone())),
            _ => Some(Scope::Namespace(self.id.namespace.clone())),
        };
        if let Some(scope) = scope
            && let Some(tracker) = self.tracker.as_ref().filter(|tracker| *tracker.scope() != scope)
        {
            self.tracker = Some(pass.member.watches.track(tracker.resource(), scope, &self.id, &self.bell));
            self.bell.ring(Ring::Seen);
        }
        self.essence = current.as_ref().map(|current| drift::essence(&current.object));
        self.settle(pass, result, mode, entry.uid.as_deref());
        current.iter().for_each(|current| note_finish(&self.id, current, entry));
        self.assess(pass, current.as_ref(), entry);
    }

    fn settle(&mut self, pass: &Pass<'_>, result: Result<Verdict, Failure>, mode: Mode, uid: Option<&str>) {
        let result = result.map_err(|failure| self.placed(failure));
        if self.progress.settle(result, mode == Mode::DryRun, pass.redactor) {
            pass.note(Deed::Failed, &self.id, &self.api_version, uid, &self.progress.verdict.message);
        }
    }

    /// Names the file and line of a manifest that is itself at fault.
    fn placed(&self, failure: Failure) -> Failure {
        use ApplyResult::{DecodingErred, Duplicated, FoundGenerateNames};
        if failure.kind != FailureKind::Invalid
            && !matches!(failure.result, DecodingErred | Duplicated | FoundGenerateNames)
        {
            return failure;
        }
        Failure { message: format!("{}: {}", self.manifest.origin, failure.message), ..failure }
    }

    fn assess(&mut self, pass: &Pass<'_>, current: Option<&Current>, entry: &Entry) {
        let mut health = match (current, &entry.finished) {
            _ if !self.progress.verdict.is_in_place() => Health::Skipped,
            // A rollback has passed this Job over, and how another revision's ended says nothing about this one.
            _ if pass.terms.rollback && self.id.is(JOB) && entry.applied != Some(self.hash) => Health::NotTrackable,
            (Some(current), _) => pass.rules.assess(&self.id, &current.object),
            (None, Some(Finish::Succeeded)) => Health::Available,
            (None, Some(Finish::Failed(why))) => Health::Failed(why.clone()),
            (None, Some(Finish::Unseen)) => Health::Failed(UNSEEN.into()),
            (None, None) => Health::Skipped,
        };
        // An object that was made again has other pods and Events.
        self.pods.take_if(|pods| current.is_some_and(|current| !pods.is_for(current.uid())));
        match &mut health {
            Health::NotYet(why) | Health::Failed(why) => {
                self.pods.iter().filter_map(PodWatch::cause).for_each(|cause| *why = format!("{why}; {cause}"));
                *why = pass.redactor.scrub(std::mem::take(why));
            }
            _ => self.pods = None,
        }
        if let Health::Failed(why) = &health
            && !matches!(self.health, Health::Failed(_))
        {
            pass.note(Deed::Failed, &self.id, &self.api_version, entry.uid.as_deref(), why);
        }
        self.health = health;
    }

    /// Holds back a new object that is not trackable only because its controller has said nothing so far.
    async fn wait_for_first_status(&mut self, pass: &Pass<'_>, component: &Component, current: &Current) {
        let Some(tracker) = &self.tracker else { return };
        if self.health != Health::NotTrackable || has_status(&current.object) {
            return;
        }
        if !self.first_status.as_ref().is_some_and(|wait| wait.is_for(current.uid())) {
            let wait =
                FirstStatus::expect(pass.member, tracker.resource(), &current.object, component.timeout.0, pass.began);
            self.first_status = Some(Box::pin(wait).await);
        }
        if let Some(until) = self.first_status.as_ref().and_then(FirstStatus::pending_until) {
            self.health = Health::NotYet(FirstStatus::WAITING.into());
            self.progress.due = Some(self.progress.due.map_or(until, |due| due.min(until)));
        }
    }

    /// Whether this is a workload whose pods could say why it is not ready.
    pub fn wants_pods(&self) -> bool {
        self.health.trouble().is_some() && PodWatch::has_pods(&self.id)
    }

    pub fn watch_pods(&mut self, pass: &Pass<'_>) {
        if self.pods.is_none()
            && let Some(Seen::Present(live)) = self.tracker.as_ref().map(Tracker::seen)
            && let Ok(workload) = live.object()
        {
            self.pods = PodWatch::start(&pass.member.kube, &self.id, &workload, &self.bell);
        }
    }
}
