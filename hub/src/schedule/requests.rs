//! What waits for a person, and what their request does to a Bundle's history. All of it is pure.

use std::collections::BTreeMap;

use fairlead_shared::{
    api::{ApprovalKind, Ask, Awaiting, LISTED, Listing, Request, id_of},
    history::{Brake, History, Outcome, Rollback},
    name::ClusterName,
    text::count,
};
use jiff::Timestamp;

use crate::rollout::{Board, Seat, Step, stage_key};

/// The clusters that are no longer targets, each with the UID of its Work.
pub type Leaving = BTreeMap<ClusterName, String>;

/// What a request has done, for the audit log.
pub enum Done {
    Stage(String),
    Removal,
    Rollback,
    Retry,
}

pub fn awaiting(history: &History, step: &Step, board: &Board, leaving: &Leaving) -> Vec<Awaiting> {
    let stage = step.awaiting.zip(history.current()).map(|(index, revision)| {
        let name = stage_at(history, index);
        let is_in = |seat: &Seat| seat.stage == index;
        let first = board.clusters(is_in).take(LISTED).map(ToString::to_string).collect();
        Awaiting {
            kind: ApprovalKind::Stage,
            id: id_of(&(revision.number, revision.created, history.attempt, &name, board.fingerprint(index))),
            message: format!("revision {} is to start in stage {name}", revision.number),
            names: Listing { total: board.count(is_in), first },
        }
    });
    let removal = history.brake.engaged.as_ref().map(|why| Awaiting {
        kind: ApprovalKind::Removal,
        id: id_of(leaving),
        message: format!("its removal from {} waits for approval: {why}", count(leaving.len(), "cluster")),
        names: Listing::of(leaving.keys().map(ToString::to_string)),
    });
    stage.into_iter().chain(removal).collect()
}

fn stage_at(history: &History, index: usize) -> String {
    stage_key(history.reach.rollout.as_ref().and_then(|rollout| rollout.stages.get(index)))
}

/// Carries a request out, or says why not.
pub fn grant(
    history: &mut History,
    request: &Request,
    step: &Step,
    awaiting: &[Awaiting],
    now: Timestamp,
) -> Result<Done, String> {
    let (current, latest) = (history.current().map(|it| it.number), history.latest().map(|it| it.number));
    match request.ask {
        Ask::Approve(ref id) => match awaiting.iter().find(|awaiting| awaiting.id == *id).map(|it| it.kind) {
            Some(ApprovalKind::Removal) => {
                history.brake = Brake::default();
                Ok(Done::Removal)
            }
            Some(ApprovalKind::Stage) => {
                let name = stage_at(history, step.awaiting.unwrap_or_default());
                let revision = history.current_mut().ok_or("there is no revision")?;
                revision.stages.entry(name.clone()).or_default().approved_by = Some(request.by.clone());
                Ok(Done::Stage(name))
            }
            None => Err("what was approved is no longer what is waiting".into()),
        },
        Ask::Rollback { from, to, now: at_once } if current == Some(from) => {
            let revision = history.get(to).filter(|_| Some(to) != latest);
            let revision = revision.ok_or(format!("revision {to} is not one of its earlier revisions"))?;
            if let Some(Outcome::Failed(why)) = &revision.outcome {
                return Err(format!("revision {to} has failed: {why}"));
            }
            history.roll_back(Rollback { to, at: now, now: at_once }, &format!("{} rolled it back", request.by));
            Ok(Done::Rollback)
        }
        Ask::Retry(of) if latest == Some(of) => {
            let was_rolled_back = history.rollback.take().is_some();
            history.attempt += 1;
            let revision = history.current_mut().ok_or("there is no revision")?;
            revision.outcome.take_if(|outcome| *outcome != Outcome::Good);
            revision.stages.retain(|_, _| !was_rolled_back);
            Ok(Done::Retry)
        }
        Ask::Rollback { .. } | Ask::Retry(_) => Err("the Bundle has another revision by now".into()),
        Ask::Prune(_) | Ask::Restore(_) | Ask::Hold(_) | Ask::Orphans { .. } => {
            Err("that is not asked of a Bundle".into())
        }
    }
}
