//! Bringing one object to what its manifest says, and keeping it there.
//!
//! Every write is a forced server-side apply, or a JSON patch where apply cannot do the job, and names the
//! resourceVersion that it was decided on. So a decision about ownership, a hold or a live value is never acted on after
//! it has gone stale, and creating an object can never overwrite one.

mod amend;
pub mod compose;
mod item;
mod keep;
pub mod marks;
mod predecessor;
mod refusal;
mod verdict;
mod visit;
mod waves;
mod write;

use std::collections::BTreeSet;

use fairlead_shared::{
    api::{Drift, Repair, Terms},
    name::{BundleName, Workspace},
    object::ObjectId,
    redact::Redactor,
};
use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::Instant,
};

pub use self::{
    amend::{Amending, restore},
    item::{Gate, Item},
    verdict::{Failure, FailureKind, Progress, Verdict},
    waves::wave,
    write::{Current, Effect, Writer},
};
use crate::{
    delete::{Censuses, Users},
    health::Rules,
    member::{Actor, Deed, Member, Note, Resource},
    record::Ledger,
};

/// The field manager of everything that we apply.
pub const MANAGER: &str = "fairlead";
/// With a Bundle's name after it, the field manager of that Bundle's amendments.
pub const AMENDER: &str = "fairlead-amend-";

/// What the objects of one Work have in common during one pass.
pub struct Pass<'a> {
    pub member: &'a Member,
    pub bundle: &'a BundleName,
    pub actor: Actor<'a>,
    pub rules: &'a Rules,
    pub redactor: &'a Redactor,
    pub is_orphan: bool,
    pub terms: Terms,
    /// The keys of the releases that Helm installed.
    pub inherited: Mutex<Vec<String>>,
    pub began: Instant,
    pub diary: Mutex<Diary>,
    /// The one [turn](Pass::turn) that no other Work can take.
    pub own_turn: Semaphore,
    pub censuses: Censuses,
    pub users: Users,
    /// The admission webhooks and policies that have refused a write.
    pub refusers: Mutex<BTreeSet<String>>,
}

/// What a pass has done.
#[derive(Default)]
pub struct Diary {
    pub notes: Vec<Note>,
    pub repairs: Vec<Repair>,
    /// The objects whose replacement waits for approval.
    pub undecided: Vec<ObjectId>,
}

impl Pass<'_> {
    /// Waits for leave to handle one object. However many Works hang on a slow webhook, this one can go on.
    pub async fn turn(&self) -> SemaphorePermit<'_> {
        let turn = tokio::select! {
            biased;
            turn = self.own_turn.acquire() => turn,
            turn = self.member.turns.acquire() => turn,
        };
        turn.expect("neither is ever closed")
    }

    /// The workspace that these marks name, if that is another agent's on the same member.
    pub fn other_workspace<'m>(&self, marks: &'m marks::Marks) -> Option<&'m Workspace> {
        let own = self.member.workspaces.lock();
        marks.workspace.as_ref().filter(|it| own.current.as_ref() != Some(*it) && !own.recorded.contains(*it))
    }

    pub fn note(&self, deed: Deed, id: &ObjectId, api_version: &str, uid: Option<&str>, message: &str) {
        let (bundle, id, message) = (self.bundle.clone(), id.clone(), self.redactor.scrub(message.into()));
        let note = Note { deed, bundle, id, api_version: api_version.into(), uid: uid.map(Into::into), message };
        self.diary.lock().notes.push(note);
    }

    fn note_repair(&self, id: &ObjectId, api_version: &str, uid: Option<&str>, drift: &[Drift]) {
        let fields: Vec<_> = drift.iter().map(Drift::to_string).collect();
        self.note(Deed::Repaired, id, api_version, uid, &format!("repaired drift: {}", fields.join("; ")));
        self.diary.lock().repairs.extend(drift.first().map(|drift| Repair { id: id.clone(), drift: drift.clone() }));
    }

    /// Saves the record in the middle of a pass, unless another agent may be acting.
    pub async fn save(&self, ledger: &mut Ledger) -> Result<(), Failure> {
        self.member.check_lease().map_err(Failure::passing)?;
        ledger.save().await.map_err(|error| Failure::passing(format!("cannot save the record: {error}")))
    }

    /// Finds where a kind is served, settles `id`'s namespace by that, and checks that a Work may use the object.
    pub async fn locate(
        &self,
        api_version: &str,
        id: &mut ObjectId,
    ) -> Result<Option<std::sync::Arc<Resource>>, Failure> {
        let found = self.member.discovery.find(api_version, &id.kind, self.began).await;
        let resource =
            found.map_err(|error| Failure::passing(format!("cannot tell what {api_version} serves: {error}")))?;
        if resource.as_ref().is_some_and(|resource| !resource.namespaced) {
            id.namespace.clear();
        }
        self.member.rights.guard(id).map_err(Failure::lasting)?;
        Ok(resource)
    }
}

pub fn unserved(api_version: &str, id: &ObjectId) -> String {
    format!("this cluster has no kind {} in {api_version}: is its CRD installed?", id.kind)
}
