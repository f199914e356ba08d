//! What becomes of the objects that a Work no longer wants: a pure function of what is known about them.

use std::collections::HashSet;

use fairlead_shared::{
    api::OnRemove,
    name::BundleName,
    object::{CLAIM, ObjectId, SECRET},
};

use crate::{apply::marks::Marks, record::Entry};

/// An object in the inventory that the latest revision does not have.
pub struct Unwanted<'a> {
    pub id: &'a ObjectId,
    pub entry: &'a Entry,
    /// `None` only if the API server has said that there is none.
    pub live: Option<&'a Found>,
    /// The most cautious of the policy that it was applied under and the present one.
    pub on_remove: OnRemove,
    pub other_user: Option<BundleName>,
    /// A Work that has it in a DryRun.
    pub rehearser: Option<BundleName>,
}

/// What matters of a live object when it is unwanted.
#[derive(Clone, Debug, Default)]
pub struct Found {
    pub uid: String,
    pub marks: Marks,
    /// A volume claim would be deleted along with it.
    pub owns_claim: bool,
    /// It makes volume claims that outlive it.
    pub makes_claims: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    /// It is gone, or was never ours.
    Forget,
    /// Another Work still has it.
    Bequeath {
        heir: BundleName,
        on_remove: OnRemove,
    },
    Keep(String),
    Delete,
}

/// The fate of each. `wanted` has the UIDs of the objects that the Work still wants.
pub fn plan(bundle: &BundleName, unwanted: &[Unwanted], wanted: &HashSet<&str>) -> Vec<Fate> {
    let mut fates: Vec<_> = unwanted.iter().map(|one| fate(bundle, one, wanted)).collect();
    let leaves = |(one, fate): &(&Unwanted, &Fate)| one.live.is_some_and(|live| leaves_claim(one.id, live, fate));
    let with_data: HashSet<_> =
        unwanted.iter().zip(&fates).filter(leaves).map(|(one, _)| &one.entry.standing.component).collect();
    for (one, fate) in unwanted.iter().zip(&mut fates) {
        // Data is of no use without the password that it was written under.
        if *fate == Fate::Delete
            && one.id.is(SECRET)
            && caution(one) > OnRemove::DeleteAll
            && (one.entry.beside_data || with_data.contains(&one.entry.standing.component))
        {
            *fate = Fate::Keep("its component leaves a volume claim".into());
        }
    }
    fates
}

pub fn leaves_claim(id: &ObjectId, live: &Found, fate: &Fate) -> bool {
    match fate {
        Fate::Forget => false,
        Fate::Delete => live.makes_claims,
        Fate::Keep(_) | Fate::Bequeath { .. } => id.is(CLAIM) || live.owns_claim || live.makes_claims,
    }
}

fn caution(one: &Unwanted) -> OnRemove {
    one.live.and_then(|live| live.marks.on_remove).map_or(one.on_remove, |left| left.max(one.on_remove))
}

fn fate(bundle: &BundleName, one: &Unwanted, wanted: &HashSet<&str>) -> Fate {
    let Some(live) = one.live else { return Fate::Forget };
    let was_applied = one.entry.uid.as_ref() == Some(&live.uid);
    let is_ours = was_applied || live.marks.holder.as_ref() == Some(bundle);
    let keep = |why: &str| Fate::Keep(why.into());
    match (&one.other_user, &live.marks.holder, live.marks.keep, caution(one)) {
        _ if !is_ours || live.marks.is_alias || wanted.contains(live.uid.as_str()) => Fate::Forget,
        (Some(heir), _, _, on_remove) => Fate::Bequeath { heir: heir.clone(), on_remove },
        (_, Some(holder), ..) if holder != bundle => keep(&format!("Bundle {holder} holds it")),
        _ if let Some(other) = &one.rehearser => keep(&format!("Bundle {other} has it in a DryRun")),
        (.., mark, on_remove) if let Some(why) = on_remove.spares(one.id, mark) => Fate::Keep(why),
        (.., OnRemove::DeleteAll) => Fate::Delete,
        _ if live.owns_claim => keep("it owns a volume claim"),
        _ if live.marks.adopted || was_applied && one.entry.adopted => keep("it was there before this Bundle"),
        _ => Fate::Delete,
    }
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
                let standing =
                    Standing { api_version: "v1".into(), component: component.parse().unwrap(), rank: 0, on_remove };
                (ObjectId::new("v1", kind, "a", "x"), Entry { uid: Some(String::new()), ..Entry::new(standing) }, found)
            })
            .collect();
        let unwanted: Vec<_> = known
            .iter()
            .map(|(id, entry, found)| Unwanted {
                id,
                entry,
                live: Some(found),
                on_remove,
                other_user: None,
                rehearser: None,
            })
            .collect();
        plan(&bundle, &unwanted, &HashSet::new()).into_iter().map(|fate| fate == Fate::Delete).collect()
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
