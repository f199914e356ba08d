//! One object that is no longer wanted: looking at it, and carrying out its fate.

use std::{collections::HashMap, sync::Arc};

use fairlead_shared::{
    json::items,
    kube::MERGE_PATCH,
    object::{CRD, NAMESPACE, ObjectId, STATEFUL_SET},
};
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::plan::{self, Fate, Found};
use crate::{
    apply::{self, Current, Effect, Failure, FailureKind, MANAGER, Pass, Progress, Verdict, Writer, marks},
    delete::{Case, Decision, Dependent, Obstacle, Purpose, Stake, may_delete},
    health::PodWatch,
    member::{Bell, Claim, Deed, Ring, Scope, Tracker, admission},
    record::Amended,
};

pub struct Leaver {
    pub bell: Bell,
    pub progress: Progress,
    pub sight: Sight,
    /// What the last plan had for it.
    pub fate: Option<Fate>,
    /// The pod or Job that still needs it, and the watch that rings when that changes.
    pub needed_by: Option<(ObjectId, Tracker)>,
    tracker: Option<Tracker>,
}

#[derive(Default)]
pub enum Sight {
    /// It could not be looked at. That is not the same as absent.
    #[default]
    Unknown,
    Absent,
    Present {
        found: Box<Found>,
        /// Its UID and its hold, in the shape of an object.
        outline: Value,
        /// The names under which it can refuse a write, if it is an admission webhook or policy.
        admitters: Vec<String>,
        /// What it waits for, if it is being deleted.
        terminating: Option<String>,
    },
}

/// Whether an object has left the inventory.
pub enum Step {
    Done,
    Kept(String),
    /// It is on its way, and the next step waits for it.
    Waiting,
    /// It stays for now, and holds up nothing.
    Deferred,
}

impl Leaver {
    pub fn new(work: &Arc<Notify>) -> Self {
        let (progress, sight, fate, tracker) = Default::default();
        Self { bell: Bell::new(work), progress, sight, fate, needed_by: None, tracker }
    }

    /// A failure that is being waited out.
    pub fn is_stuck(&self) -> bool {
        self.progress.due.is_some()
    }

    pub fn is_deferred(&self) -> bool {
        matches!(self.fate, Some(Fate::Wait(_)))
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
        let _turn = pass.turn().await;
        self.needed_by = None;
        let (sight, verdict) = match self.find(pass, id, api_version).await {
            Ok(current) => {
                (current.map_or(Sight::Absent, |current| Sight::of(pass, id, &current)), Ok(Verdict::applied()))
            }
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

    /// `deferred` has the UIDs of the Work's other unwanted objects that have to wait.
    pub async fn act(
        &mut self,
        pass: &Pass<'_>,
        id: &ObjectId,
        api_version: &str,
        claim: &Claim,
        deferred: &HashMap<&str, bool>,
    ) -> Step {
        if self.is_deferred() {
            return Step::Deferred;
        } else if self.fate.is_none() || self.is_stuck() {
            return Step::Waiting;
        }
        let _turns = (claim.turn().await, pass.turn().await);
        match self.carry_out(pass, id, claim, deferred).await {
            Ok(step) => {
                self.progress = Progress::default();
                if matches!(step, Step::Done | Step::Kept(_)) {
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

    async fn carry_out(
        &mut self,
        pass: &Pass<'_>,
        id: &ObjectId,
        claim: &Claim,
        deferred: &HashMap<&str, bool>,
    ) -> Result<Step, Failure> {
        let (Sight::Present { found, terminating, .. }, Some(tracker), Some(fate)) =
            (&self.sight, &self.tracker, &self.fate)
        else {
            return Ok(Step::Done);
        };
        let writer = Writer { pass, id, tracker, manager: MANAGER };
        let note =
            |deed, message: &str| pass.note(deed, id, &tracker.resource().api_version, Some(&found.uid), message);
        let keep = |why: String| {
            note(Deed::Kept, &format!("left in place: {why}"));
            Ok(Step::Kept(why))
        };
        // The plan was made before we had our turn, and another Work may have come or gone since.
        let heir = if let Fate::Bequeath { heir, .. } = fate { Some(heir) } else { None };
        let is_others = found.marks.holder.as_ref().is_some_and(|holder| holder != pass.bundle) && heir.is_none();
        let current = writer.observe(is_others).await?;
        let Some(current) = current else { return Ok(Step::Done) };
        if current.version() != found.version || !matches!(fate, Fate::Forget) && claim.other_user().as_ref() != heir {
            return Err(Failure::stale());
        }
        let mut case = match fate {
            Fate::Forget => return Ok(Step::Done),
            Fate::Bequeath { heir, on_remove } => {
                let is_holder = found.marks.holder.as_ref().is_none_or(|holder| holder == pass.bundle);
                let patch = marks::bequeath(id, &found.version, Some(heir).filter(|_| is_holder), *on_remove);
                writer.send(writer.path(Effect::Real), MERGE_PATCH, &patch, Effect::Real).await?;
                return Ok(Step::Done);
            }
            Fate::Keep(why) => return keep(why.clone()),
            Fate::Wait(_) => return Ok(Step::Deferred),
            Fate::Delete(_) if terminating.is_some() => return Ok(Step::Waiting),
            Fate::Delete(case) => Case::clone(case),
        };
        if is_container(id) {
            case.dependents = contents(pass, id, &current, deferred).await?;
        }
        let mut needed_by = None;
        if matches!(case.purpose, Purpose::Prune { .. }) && !case.is_approved {
            needed_by = user(pass, id, &self.bell).await?;
            case.needed_by = needed_by.as_ref().map(|(user, _)| user.clone());
        }
        let permit = match may_delete(&case) {
            Decision::Delete(permit) => permit,
            Decision::Keep(why) => return keep(why),
            Decision::Wait(Obstacle::NotDue) => return Ok(Step::Waiting),
            Decision::Wait(obstacle) => {
                (self.fate, self.needed_by) = (Some(Fate::Wait(obstacle)), needed_by);
                return Ok(Step::Deferred);
            }
        };
        // A workload has gone when its pods have.
        let propagation = if PodWatch::has_pods(id) { "Foreground" } else { "Background" };
        let is_gone = writer.delete(permit, propagation).await?;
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
            (_, Some(Fate::Delete(_) | Fate::Wait(Obstacle::DryRun))) => "it will be deleted".into(),
            (_, Some(Fate::Wait(obstacle))) => format!("it is not deleted yet: {obstacle}"),
            (_, Some(Fate::Keep(why))) => format!("it will be kept: {why}"),
            (_, Some(Fate::Bequeath { heir, .. })) => format!("it will be left to Bundle {heir}"),
            (_, Some(Fate::Forget)) => "it is gone, or is not ours".into(),
            (_, None) => "its amended fields will be restored".into(),
        }
    }
}

/// What is in such an object is looked at last, once the rest of the Bundle has gone from it.
pub fn is_container(id: &ObjectId) -> bool {
    id.is(NAMESPACE) || id.is(CRD)
}

async fn contents(
    pass: &Pass<'_>,
    id: &ObjectId,
    container: &Current,
    deferred: &HashMap<&str, bool>,
) -> Result<Vec<Dependent>, Failure> {
    let own = &pass.member.rights.namespace;
    if id.is(NAMESPACE) && id.name == *own {
        let id = ObjectId::new("v1", "Secret", own, crate::link::IDENTITY_SECRET);
        return Ok(vec![Dependent { id, stake: Stake::Kept }]);
    }
    let census = pass.censuses.around(&pass.member.kube, id).await?;
    Ok(plan::at_stake(&census.dependents(id, &container.object, |_| false)?, deferred))
}

/// A pod or Job that still needs the object, and a watch that rings the bell when that one changes.
async fn user(pass: &Pass<'_>, id: &ObjectId, bell: &Bell) -> Result<Option<(ObjectId, Tracker)>, Failure> {
    let Some((user, api_version)) = pass.users.of(&pass.member.kube, id).await? else { return Ok(None) };
    let resource = pass.locate(api_version, &mut user.clone()).await?.ok_or_else(Failure::stale)?;
    let tracker = pass.member.watches.track(&resource, Scope::named(&user), &user, bell);
    tracker.started().await;
    // It may have ended between the list and the watch. The bell has not rung for anything else since it was answered.
    bell.answer(&mut None);
    match tracker.known().flatten().and_then(|live| live.object().ok()) {
        Some(live) if !crate::delete::has_finished(&live) => Ok(Some((user, tracker))),
        _ => Err(Failure::stale()),
    }
}

impl Sight {
    pub fn found(&self) -> Option<&Found> {
        if let Self::Present { found, .. } = self { Some(found) } else { None }
    }

    fn of(pass: &Pass<'_>, id: &ObjectId, current: &Current) -> Self {
        let marks = marks::Marks::of(id, &current.object);
        let found = Found {
            uid: current.uid().into(),
            version: current.version().into(),
            is_foreign: pass.other_workspace(&marks).is_some(),
            marks,
            makes_claims: id.is(STATEFUL_SET) && !items(&current.object["spec"]["volumeClaimTemplates"]).is_empty(),
            dependents: None,
        };
        let hold = &current.object["metadata"]["annotations"][marks::HOLD_UNTIL];
        let outline = json!({"metadata": {"uid": found.uid, "annotations": {marks::HOLD_UNTIL: hold}}});
        Self::Present {
            found: Box::new(found),
            outline,
            admitters: admission::names(id, &current.object),
            terminating: current.terminating(),
        }
    }
}
