//! What becomes of the objects that a Work no longer wants: a pure function of what is known about them.

use std::collections::{HashMap, HashSet};

use fairlead_shared::{
    api::OnRemove,
    name::BundleName,
    object::{CLAIM, ObjectId, SECRET},
};

use crate::{
    apply::marks::Marks,
    delete::{Case, Decision, Dependent, Hold, Obstacle, Policies, Purpose, Stake, may_delete},
    record::Entry,
};

/// An object in the inventory that the latest revision does not have.
pub struct Unwanted<'a> {
    pub id: &'a ObjectId,
    pub entry: &'a Entry,
    /// `None` only if the API server has said that there is none.
    pub live: Option<&'a Found>,
    pub purpose: Purpose,
    pub policies: Policies,
    pub other_user: Option<BundleName>,
    /// A Work that has it in a DryRun.
    pub rehearser: Option<BundleName>,
    pub hold: Option<Hold>,
    pub is_undecided: bool,
    pub is_approved: bool,
    pub is_agents_namespace: bool,
    pub needed_by: Option<ObjectId>,
}

/// What matters of a live object when it is unwanted.
#[derive(Clone, Debug, Default)]
pub struct Found {
    pub uid: String,
    pub version: String,
    pub marks: Marks,
    /// Its marks are those of another workspace's agent.
    pub is_foreign: bool,
    /// It makes volume claims that outlive it.
    pub makes_claims: bool,
    /// What would be deleted along with it, each with its UID. `None` until that has been looked at.
    pub dependents: Option<Vec<(String, Dependent)>>,
}

#[derive(Clone, Debug)]
pub enum Fate {
    /// It is gone, or was never ours.
    Forget,
    /// Another Work still has it.
    Bequeath {
        heir: BundleName,
        on_remove: OnRemove,
    },
    Keep(String),
    /// It stays in the inventory for now, and holds up nothing else.
    Wait(Obstacle),
    /// In its turn, when the case is put once more with what can only be known then.
    Delete(Box<Case>),
}

impl Fate {
    pub fn of(case: Case) -> Self {
        match may_delete(&case) {
            Decision::Keep(why) => Self::Keep(why),
            Decision::Delete(_) | Decision::Wait(Obstacle::NotDue) => Self::Delete(case.into()),
            Decision::Wait(obstacle) => Self::Wait(obstacle),
        }
    }

    pub fn is_deletion(&self) -> bool {
        matches!(self, Self::Delete(_))
    }
}

impl Found {
    fn owns_claim(&self) -> bool {
        self.dependents.iter().flatten().any(|(_, dependent)| dependent.stake == Stake::Data)
    }
}

/// The fate of each. `wanted` has the UIDs of the objects that the Work still wants.
pub fn plan(bundle: &BundleName, unwanted: &[Unwanted], wanted: &HashSet<&str>) -> Vec<Fate> {
    // At first each is taken to go, and to leave no data. Every round can only keep more, so this ends.
    let mut with_data = HashSet::new();
    let mut leaving: HashMap<_, _> = unwanted.iter().filter_map(|one| Some((one.live?.uid.as_str(), false))).collect();
    loop {
        let fate = |one: &Unwanted| {
            // Data is of no use without the password that it was written under.
            let is_beside_data =
                one.id.is(SECRET) && (one.entry.beside_data || with_data.contains(&one.entry.standing.component));
            fate(bundle, one, wanted, is_beside_data, &leaving)
        };
        let fates: Vec<_> = unwanted.iter().map(fate).collect();
        let mut is_changed = false;
        for (one, fate) in unwanted.iter().zip(&fates) {
            let Some(live) = one.live else { continue };
            if leaves_claim(one.id, live, fate) {
                is_changed |= with_data.insert(&one.entry.standing.component);
            }
            is_changed |= match fate {
                Fate::Delete(_) => false,
                Fate::Wait(_) => {
                    leaving.get_mut(live.uid.as_str()).is_some_and(|waits| !std::mem::replace(waits, true))
                }
                _ => leaving.remove(live.uid.as_str()).is_some(),
            };
        }
        if !is_changed {
            return fates;
        }
    }
}

pub fn leaves_claim(id: &ObjectId, live: &Found, fate: &Fate) -> bool {
    match fate {
        Fate::Forget => false,
        Fate::Delete(_) | Fate::Wait(_) => live.makes_claims,
        Fate::Keep(_) | Fate::Bequeath { .. } => id.is(CLAIM) || live.owns_claim() || live.makes_claims,
    }
}

/// The dependents that would not go anyway. `leaving` says of each object that is to go, by UID, whether it has to wait.
pub fn at_stake(dependents: &[(String, Dependent)], leaving: &HashMap<&str, bool>) -> Vec<Dependent> {
    let at_stake = |(uid, dependent): &(String, Dependent)| match leaving.get(uid.as_str()) {
        None => Some(dependent.clone()),
        Some(true) => Some(Dependent { stake: Stake::Waiting, ..dependent.clone() }),
        Some(false) => None,
    };
    dependents.iter().filter_map(at_stake).collect()
}

fn fate(
    bundle: &BundleName,
    one: &Unwanted,
    wanted: &HashSet<&str>,
    is_beside_data: bool,
    leaving: &HashMap<&str, bool>,
) -> Fate {
    let Some(live) = one.live else { return Fate::Forget };
    let was_applied = one.entry.uid.as_ref() == Some(&live.uid);
    let is_ours = was_applied || live.marks.holder.as_ref() == Some(bundle);
    if !is_ours || live.is_foreign || live.marks.is_alias || wanted.contains(live.uid.as_str()) {
        return Fate::Forget;
    }
    let policies = Policies { left_by_others: live.marks.on_remove, ..one.policies.clone() };
    if let Some(heir) = one.other_user.clone() {
        return Fate::Bequeath { heir, on_remove: policies.on_remove_of(one.id) };
    }
    let holder = live.marks.holder.clone().filter(|holder| holder != bundle).map(|holder| (holder, "holds it"));
    Fate::of(Case {
        id: one.id.clone(),
        uid: live.uid.clone(),
        version: live.version.clone(),
        purpose: one.purpose,
        policies,
        keep_mark: live.marks.keep,
        is_taken_over: live.marks.adopted || was_applied && one.entry.adopted,
        is_beside_data,
        other_bundle: holder.or(one.rehearser.clone().map(|other| (other, "has it in a DryRun"))),
        hold: one.hold,
        is_undecided: one.is_undecided,
        is_approved: one.is_approved,
        is_agents_namespace: one.is_agents_namespace,
        needed_by: one.needed_by.clone(),
        dependents: at_stake(live.dependents.as_deref().unwrap_or_default(), leaving),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Standing;

    fn fates(on_remove: OnRemove, objects: &[(&str, &str, Found)]) -> Vec<bool> {
        let bundle: BundleName = "shop".parse().unwrap();
        let known: Vec<_> = objects
            .iter()
            .map(|(kind, component, found)| {
                let component = component.parse().unwrap();
                let standing =
                    Standing { api_version: "v1".into(), component, rank: 0, on_remove, also_delete: Vec::new() };
                let uid = Some(found.uid.clone()).filter(|uid| uid != "made by someone else");
                (ObjectId::new("v1", kind, "a", "x"), Entry { uid, ..Entry::new(standing) }, found)
            })
            .collect();
        let unwanted: Vec<_> = known
            .iter()
            .map(|(id, entry, found)| {
                let policy = entry.standing.policy();
                Unwanted {
                    id,
                    entry,
                    live: Some(found),
                    purpose: Purpose::Remove { is_due: true },
                    policies: Policies {
                        applied: policy.clone(),
                        ordered: policy,
                        present: None,
                        left_by_others: None,
                    },
                    other_user: None,
                    rehearser: None,
                    hold: None,
                    is_undecided: false,
                    is_approved: false,
                    is_agents_namespace: false,
                    needed_by: None,
                }
            })
            .collect();
        plan(&bundle, &unwanted, &HashSet::new()).iter().map(Fate::is_deletion).collect()
    }

    #[test]
    fn an_owner_goes_with_a_dependent_that_goes_too_and_stays_with_one_that_stays() {
        let dependent = Dependent { id: ObjectId::new("v1", "ConfigMap", "a", "b"), stake: Stake::Kept };
        let owner =
            Found { uid: "owner".into(), dependents: Some(vec![("owned".into(), dependent)]), ..Found::default() };
        let fates_with = |keep| {
            let owned = Found { uid: "owned".into(), ..marked(Marks { keep, ..Marks::default() }) };
            fates(OnRemove::DeleteAll, &[("ConfigMap", "a", owner.clone()), ("ConfigMap", "a", owned)])
        };
        assert_eq!(fates_with(None), [true, true]);
        assert_eq!(fates_with(Some("keep")), [false, false]);
    }

    fn marked(marks: Marks) -> Found {
        Found { marks, ..Found::default() }
    }

    #[test]
    fn secrets_stay_with_the_data_of_their_own_component_only() {
        let makes_claims = Found { makes_claims: true, ..Found::default() };
        let objects =
            [("Set", "db", makes_claims), ("Secret", "db", Found::default()), ("Secret", "app", Found::default())];
        assert_eq!(fates(OnRemove::DeleteExceptData, &objects), [true, false, true]);
        assert_eq!(fates(OnRemove::DeleteAll, &objects), [true, true, true]);
    }

    #[test]
    fn not_even_delete_all_takes_what_is_annotated_shared_cautiously_or_no_longer_ours() {
        let objects = [
            ("ConfigMap", "a", marked(Marks { keep: Some("keep"), ..Marks::default() })),
            ("ConfigMap", "a", marked(Marks { on_remove: Some(OnRemove::Keep), ..Marks::default() })),
            ("ConfigMap", "a", marked(Marks { holder: "other".parse().ok(), ..Marks::default() })),
            ("ConfigMap", "a", marked(Marks { is_alias: true, ..Marks::default() })),
            ("ConfigMap", "a", Found { uid: "made by someone else".into(), ..Found::default() }),
        ];
        assert_eq!(fates(OnRemove::DeleteAll, &objects), [false; 5]);
    }
}
