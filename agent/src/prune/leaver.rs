//! One object that is no longer wanted: looking at it, and carrying out its fate.

use std::sync::Arc;

use fairlead_shared::{
    json::items,
    kube::MERGE_PATCH,
    object::{CRD, NAMESPACE, ObjectId, STATEFUL_SET},
};
use tokio::sync::Notify;

use super::{
    dependents,
    plan::{Fate, Found},
};
use crate::{
    apply::{self, Current, Effect, Failure, FailureKind, MANAGER, Pass, Progress, Verdict, Writer, marks},
    health::PodWatch,
    member::{Bell, Claim, Deed, Ring, Scope, Tracker},
    record::Amended,
};

pub struct Leaver {
    pub bell: Bell,
    pub progress: Progress,
    pub sight: Sight,
    /// What the last plan had for it.
    pub fate: Option<Fate>,
    tracker: Option<Tracker>,
}

#[derive(Default)]
pub enum Sight {
    /// It could not be looked at. That is not the same as absent.
    #[default]
    Unknown,
    Absent,
    Present {
        found: Found,
        version: String,
        /// What it waits for, if it is being deleted.
        terminating: Option<String>,
    },
}

/// Whether an object has left the inventory.
pub enum Step {
    Done,
    Kept(String),
    Waiting,
}

impl Leaver {
    pub fn new(work: &Arc<Notify>) -> Self {
        let (progress, sight, fate, tracker) = Default::default();
        Self { bell: Bell::new(work), progress, sight, fate, tracker }
    }

    /// A failure that is being waited out.
    pub fn is_stuck(&self) -> bool {
        self.progress.due.is_some()
    }

    /// False if no version of the object's group serves its kind, so that there can be no such object.
    async fn locate(
        &mut self,
        pass: &Pass<'_>,
        id: &ObjectId,
        api_version: &str,
        scope: Scope,
    ) -> Result<bool, Failure> {
        if self.tracker.as_ref().is_none_or(|tracker| *tracker.scope() != scope) {
            let found = pass.member.discovery.find_in_group(api_version, &id.kind, pass.began).await;
            let resource =
                found.map_err(|error| Failure::passing(format!("cannot tell what {api_version} serves: {error}")))?;
            self.tracker = resource.map(|resource| pass.member.watches.track(&resource, scope, id, &self.bell));
        }
        let Some(tracker) = &self.tracker else { return Ok(false) };
        tracker.started().await;
        Ok(true)
    }

    pub async fn look(&mut self, pass: &Pass<'_>, id: &ObjectId, api_version: &str) {
        let _turn = pass.member.turns.acquire().await;
        let (sight, verdict) = match self.find(pass, id, api_version).await {
            Ok(current) => (current.map_or(Sight::Absent, |current| Sight::of(id, &current)), Ok(Verdict::applied())),
            Err(failure) => (Sight::Unknown, Err(failure)),
        };
        self.sight = sight;
        if verdict.is_err() {
            self.settle(pass, id, api_version, verdict);
        }
    }

    async fn find(&mut self, pass: &Pass<'_>, id: &ObjectId, api_version: &str) -> Result<Option<Current>, Failure> {
        let mut scope = self.tracker.as_ref().map_or(Scope::Managed, |tracker| tracker.scope().clone());
        for is_last in [false, true] {
            self.locate(pass, id, api_version, scope.clone()).await?;
            let Some(tracker) = &self.tracker else { break };
            match (Writer { pass, id, tracker, manager: MANAGER }).observe(false).await {
                Ok(Some(current)) if !is_last && !marks::is_labelled(&current.object) && scope == Scope::Managed => {
                    scope = Scope::Namespace(id.namespace.clone());
                }
                // The object may be there under another version, which discovery can be slow to show.
                Err(failure) if failure.kind == FailureKind::NotFound => {
                    self.lose_track(pass).await;
                    if is_last {
                        return Err(failure);
                    }
                }
                observed => return observed,
            }
        }
        Ok(None)
    }

    async fn lose_track(&mut self, pass: &Pass<'_>) {
        if let Some(tracker) = self.tracker.take() {
            pass.member.discovery.recheck(&tracker.resource().api_version, pass.began).await;
        }
    }

    pub async fn act(&mut self, pass: &Pass<'_>, id: &ObjectId, api_version: &str, claim: &Claim) -> Step {
        if self.fate.is_none() || self.is_stuck() {
            return Step::Waiting;
        }
        let _turns = (claim.turn().await, pass.member.turns.acquire().await);
        match self.carry_out(pass, id, claim).await {
            Ok(step) => {
                self.progress = Progress::default();
                if !matches!(step, Step::Waiting) {
                    claim.release();
                }
                step
            }
            Err(failure) if matches!(failure.kind, FailureKind::Stale | FailureKind::NotFound) => {
                self.tracker.iter().for_each(Tracker::doubt);
                self.bell.ring(Ring::Forced);
                Step::Waiting
            }
            Err(failure) => {
                self.settle(pass, id, api_version, Err(failure));
                Step::Waiting
            }
        }
    }

    async fn carry_out(&mut self, pass: &Pass<'_>, id: &ObjectId, claim: &Claim) -> Result<Step, Failure> {
        let (Sight::Present { found, version, terminating }, Some(tracker), Some(fate)) =
            (&self.sight, &self.tracker, &self.fate)
        else {
            return Ok(Step::Done);
        };
        let writer = Writer { pass, id, tracker, manager: MANAGER };
        let note =
            |deed, message: &str| pass.note(deed, id, &tracker.resource().api_version, Some(&found.uid), message);
        // The plan was made before we had our turn, and another Work may have come or gone since.
        let heir = if let Fate::Bequeath { heir, .. } = fate { Some(heir) } else { None };
        let is_others = found.marks.holder.as_ref().is_some_and(|holder| holder != pass.bundle) && heir.is_none();
        let current = writer.observe(is_others).await?;
        let Some(current) = current else { return Ok(Step::Done) };
        if current.version() != version || *fate != Fate::Forget && claim.other_user().as_ref() != heir {
            return Err(Failure::stale());
        }
        let kept = match fate {
            Fate::Forget => return Ok(Step::Done),
            Fate::Bequeath { heir, on_remove } => {
                let is_holder = found.marks.holder.as_ref().is_none_or(|holder| holder == pass.bundle);
                let patch = marks::bequeath(id, version, Some(heir).filter(|_| is_holder), *on_remove);
                writer.send(writer.path(Effect::Real), MERGE_PATCH, &patch, Effect::Real).await?;
                return Ok(Step::Done);
            }
            Fate::Keep(why) => Some(why.clone()),
            Fate::Delete if terminating.is_some() => return Ok(Step::Waiting),
            Fate::Delete if id.is(NAMESPACE) || id.is(CRD) => dependents::occupant(pass, id, &current.object).await?,
            Fate::Delete => None,
        };
        if let Some(why) = kept {
            note(Deed::Kept, &format!("left in place: {why}"));
            return Ok(Step::Kept(why));
        }
        // A workload has gone when its pods have.
        let propagation = if PodWatch::has_pods(id) { "Foreground" } else { "Background" };
        let is_gone = writer.delete(&found.uid, version, propagation).await?;
        note(Deed::Pruned, "deleted");

        if !is_gone {
            self.bell.ring(Ring::Forced);
        }
        Ok(if is_gone { Step::Done } else { Step::Waiting })
    }

    /// Undoes an amendment, and says whether that is done.
    pub async fn restore(&mut self, pass: &Pass<'_>, id: &ObjectId, amended: &Amended) -> bool {
        let api_version = &amended.standing.api_version;
        let restored = match (self.locate(pass, id, api_version, Scope::named(id)).await, &self.tracker) {
            (Ok(true), Some(tracker)) => apply::restore(pass, id, tracker, amended).await,
            (located, _) => located.map(drop),
        };
        if restored.as_ref().is_err_and(|failure| failure.kind == FailureKind::NotFound) {
            self.lose_track(pass).await;
        }
        let is_done = restored.is_ok();
        self.settle(pass, id, api_version, restored.map(|()| Verdict::applied()));
        is_done
    }

    pub fn settle(&mut self, pass: &Pass<'_>, id: &ObjectId, api_version: &str, result: Result<Verdict, Failure>) {
        if self.progress.settle(result, false, pass.redactor) {
            pass.note(Deed::Failed, id, api_version, None, &self.progress.verdict.message);
        }
    }

    /// Where it stands, in words.
    pub fn describe(&self) -> String {
        match (&self.sight, &self.fate) {
            _ if self.is_stuck() => self.progress.verdict.message.clone(),
            (Sight::Present { terminating: Some(waiting), .. }, _) => waiting.clone(),
            (_, Some(Fate::Delete)) => "it will be deleted".into(),
            (_, Some(Fate::Keep(why))) => format!("it will be kept: {why}"),
            (_, Some(Fate::Bequeath { heir, .. })) => format!("it will be left to Bundle {heir}"),
            (_, Some(Fate::Forget)) => "it is gone, or is not ours".into(),
            (_, None) => "its amended fields will be restored".into(),
        }
    }
}

impl Sight {
    fn of(id: &ObjectId, current: &Current) -> Self {
        let makes_claims = id.is(STATEFUL_SET) && !items(&current.object["spec"]["volumeClaimTemplates"]).is_empty();
        let found = Found {
            uid: current.uid().into(),
            marks: marks::Marks::of(id, &current.object),
            owns_claim: false,
            makes_claims,
        };
        Self::Present { found, version: current.version().into(), terminating: current.terminating() }
    }
}
