//! The one decision about deleting an object.

use std::fmt;

use fairlead_shared::{
    api::{DeletionPolicy, OnRemove, Terms},
    content::Component,
    name::BundleName,
    object::ObjectId,
};
use jiff::Timestamp;

/// All that bears on deleting one object that is the Bundle's.
#[derive(Clone, Debug)]
pub struct Case {
    pub id: ObjectId,
    /// The object as it was looked at. A permit is for exactly this state of it.
    pub uid: String,
    pub version: String,
    pub purpose: Purpose,
    pub policies: Policies,
    /// The annotation that forbids deleting it.
    pub keep_mark: Option<&'static str>,
    /// It was there before the Bundle.
    pub is_taken_over: bool,
    /// It is a Secret whose component leaves a volume claim, so it may hold the password for that data.
    pub is_beside_data: bool,
    /// It is the Namespace that the agent runs in.
    pub is_agents_namespace: bool,
    /// Another Bundle that holds it, ships it, or has it in a DryRun.
    pub other_bundle: Option<(BundleName, &'static str)>,
    pub hold: Option<Hold>,
    /// Nobody has decided on this: it follows from a change in what the member reports.
    pub is_undecided: bool,
    /// Someone has run `hubctl approve prune` for this order.
    pub is_approved: bool,
    /// A running pod, or an unfinished Job, that needs it.
    pub needed_by: Option<ObjectId>,
    /// What Kubernetes would delete along with it, of the objects that matter.
    pub dependents: Vec<Dependent>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// A revision no longer has it. `is_due` once that revision is ready and the hub has lifted any ban.
    Prune { is_due: bool },
    /// The hub has ordered the Bundle's removal. `is_due` once it has lifted any ban.
    Remove { is_due: bool },
    /// It cannot be changed in place, and is to be made again.
    Replace,
    /// It is a Job that has finished, and is to run again.
    Rerun,
    /// It is a hook, and its delete policy says so.
    Hook,
}

/// Every policy that has a say. The most cautious counts.
#[derive(Clone, Debug)]
pub struct Policies {
    /// That of the last revision that had the object.
    pub applied: DeletionPolicy,
    /// That of the revision which the agent has now.
    pub ordered: DeletionPolicy,
    /// The Bundle's at this moment, if the hub says that it differs.
    pub present: Option<DeletionPolicy>,
    /// The most cautious of the Bundles that have shared the object and gone.
    pub left_by_others: Option<OnRemove>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hold {
    Until(Timestamp),
    /// Its annotation is not a time.
    Indefinitely,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Dependent {
    pub id: ObjectId,
    pub stake: Stake,
}

/// Why a dependent matters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stake {
    /// It is a volume claim.
    Data,
    /// It is annotated to be kept, or a Bundle has it or has left it in place.
    Kept,
    /// It is to be pruned too, but has to wait.
    Waiting,
}

#[derive(Debug, PartialEq)]
pub enum Decision {
    Delete(Permit),
    /// It stays for good, for this reason.
    Keep(String),
    Wait(Obstacle),
}

/// Something that passes, or that a person can lift.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    NotDue,
    DryRun,
    Undecided,
    Held(Hold),
    NeededBy(ObjectId),
    Dependent(ObjectId),
}

/// Leave to delete one version of one object.
#[derive(Debug, PartialEq)]
pub struct Permit {
    uid: String,
    version: String,
}

impl Permit {
    /// As the preconditions of a deletion.
    pub fn preconditions(&self) -> serde_json::Value {
        serde_json::json!({"uid": self.uid, "resourceVersion": self.version})
    }
}

pub fn may_delete(case: &Case) -> Decision {
    let policy = case.policies.together();
    if policy.dry_run {
        return Decision::Wait(Obstacle::DryRun);
    }
    if let Some(why) = own_reason_to_keep(case, &policy).or_else(|| cascades_reason_to_keep(case, &policy)) {
        return Decision::Keep(why);
    }
    match obstacle(case) {
        Some(obstacle) => Decision::Wait(obstacle),
        None => Decision::Delete(Permit { uid: case.uid.clone(), version: case.version.clone() }),
    }
}

fn own_reason_to_keep(case: &Case, policy: &DeletionPolicy) -> Option<String> {
    let keep = |why: &str| Some(why.to_owned());
    if case.is_agents_namespace {
        return keep("it is the agent's own");
    }
    let is_replacement = matches!(case.purpose, Purpose::Replace | Purpose::Rerun);
    // Bundles that share an object agree on its manifest, so its replacement takes it from none of them.
    if let Some((bundle, relation)) = case.other_bundle.as_ref().filter(|_| !is_replacement) {
        return Some(format!("Bundle {bundle} {relation}"));
    }
    if let Some(annotation) = case.keep_mark {
        return match is_replacement {
            true => Some(format!("{annotation} forbids replacing it")),
            false => Some(format!("it is annotated {annotation}")),
        };
    }
    match case.purpose {
        Purpose::Prune { .. } | Purpose::Remove { .. } => {
            let on_remove = case.policies.on_remove_of(&case.id);
            if let Some(why) = on_remove.spares(&case.id, None) {
                return Some(why);
            }
            let others_agree = case.policies.left_by_others.is_none_or(|it| it == OnRemove::DeleteAll);
            if on_remove == OnRemove::DeleteAll {
                None
            } else if case.is_taken_over && !(policy.deletes_taken_over() && others_agree) {
                keep("it was there before this Bundle")
            } else if case.is_beside_data {
                keep("its component leaves a volume claim")
            } else {
                None
            }
        }
        Purpose::Replace if case.id.holds_data() => keep("is never replaced, since that would lose data"),
        Purpose::Replace if !policy.recreate => keep("`policy.recreate: true` would replace it"),
        Purpose::Hook if case.id.holds_data() => keep("deleting it could lose data"),
        Purpose::Hook if case.is_taken_over => keep("it was there before this Bundle"),
        Purpose::Replace | Purpose::Rerun | Purpose::Hook => None,
    }
}

/// A decision about one object reaches no other. `alsoDelete` is about a Namespace or a CRD, and not the claims in it.
fn cascades_reason_to_keep(case: &Case, policy: &DeletionPolicy) -> Option<String> {
    let on_remove = policy.on_remove.max(case.policies.left_by_others.unwrap_or(OnRemove::DeleteAll));
    let is_protected = |dependent: &&Dependent| match dependent.stake {
        Stake::Data => on_remove != OnRemove::DeleteAll,
        Stake::Kept => true,
        Stake::Waiting => false,
    };
    let Dependent { id, stake } = case.dependents.iter().find(is_protected)?;
    Some(match case.purpose {
        Purpose::Replace | Purpose::Rerun => format!("replacing it would delete {id}"),
        _ if *stake == Stake::Data && !case.id.holds_data() => "it owns a volume claim".into(),
        _ => format!("deleting it would delete {id}"),
    })
}

fn obstacle(case: &Case) -> Option<Obstacle> {
    let undecided = (case.is_undecided && !case.is_approved).then_some(Obstacle::Undecided);
    let held = case.hold.map(Obstacle::Held);
    let waiting = case.dependents.iter().find(|dependent| dependent.stake == Stake::Waiting);
    let waiting = waiting.map(|dependent| Obstacle::Dependent(dependent.id.clone()));
    match case.purpose {
        Purpose::Prune { is_due } => {
            let passing = held.or(case.needed_by.clone().map(Obstacle::NeededBy)).filter(|_| !case.is_approved);
            undecided.or(passing).or(waiting).or((!is_due).then_some(Obstacle::NotDue))
        }
        Purpose::Remove { is_due } => waiting.or((!is_due).then_some(Obstacle::NotDue)),
        Purpose::Replace => held.or(undecided),
        Purpose::Rerun | Purpose::Hook => None,
    }
}

impl Policies {
    /// For an object of a component that the agent's revision has.
    pub fn of_component(component: &Component, terms: &Terms) -> Self {
        let ordered = DeletionPolicy::of(&component.policy);
        let present = terms.policy.as_ref().map(|policies| policies.for_component(&component.name));
        Self { applied: ordered.clone(), ordered, present, left_by_others: None }
    }

    pub fn together(&self) -> DeletionPolicy {
        let known = self.applied.and(&self.ordered);
        self.present.as_ref().map_or(known.clone(), |present| known.and(present))
    }

    pub fn on_remove_of(&self, id: &ObjectId) -> OnRemove {
        self.together().on_remove_of(id).max(self.left_by_others.unwrap_or(OnRemove::DeleteAll))
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotDue => write!(f, "its turn has not come"),
            Self::DryRun => write!(f, "the Bundle is in a DryRun"),
            Self::Undecided => write!(f, "only the member's answers have changed, so it needs `hubctl approve prune`"),
            Self::Held(Hold::Until(until)) => write!(f, "it is held until {until:.0}"),
            Self::Held(Hold::Indefinitely) => write!(f, "it is held"),
            Self::NeededBy(user) => write!(f, "{user} still needs it"),
            Self::Dependent(dependent) => write!(f, "it would take {dependent} with it, which has to wait"),
        }
    }
}
