//! What becomes of the objects that a plan drops: the agent's rules, as far as manifests and reports can tell.

use std::collections::BTreeSet;

use fairlead_shared::{
    api::{ApplyResult, BundleSpec, Mode, OnRemove, Policy, Report},
    content::{Component, Rendered},
    json::{items, text},
    name::BundleName,
    object::{CLAIM, CRD, NAMESPACE, ObjectId, SECRET, STATEFUL_SET, keep_mark},
};
use serde_json::Value;

/// An object that a render has.
pub struct Shipped<'a> {
    pub id: ObjectId,
    component: &'a Component,
}

/// An object that the cluster has been given, and would no longer be.
pub struct Dropped<'a> {
    pub shipped: Shipped<'a>,
    object: Value,
    /// The policy that it would go under. The more cautious of this and its component's counts.
    policy: Policy,
}

/// What else is known of one cluster.
pub struct Surroundings<'a> {
    pub report: Option<&'a Report>,
    /// What this Bundle goes on shipping there.
    pub wanted: &'a [Shipped<'a>],
    /// What other Bundles ship there.
    pub others: Vec<(&'a BundleName, &'a [Shipped<'a>])>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    /// With what else there is to know, if anything.
    Delete(String),
    Keep(String),
}

pub fn shipped(rendered: Option<&Rendered>) -> Vec<Shipped<'_>> {
    let mut all = Vec::new();
    for component in rendered.into_iter().flat_map(|rendered| &rendered.components) {
        all.extend(component.manifests.iter().map(|it| Shipped { id: ObjectId::of(&it.object()), component }));
    }
    all
}

/// `after` is `None` for a cluster that loses the Bundle, and `wanted` is what it ships.
pub fn dropped<'a>(
    before: Option<&'a Rendered>,
    after: Option<&Rendered>,
    wanted: &[Shipped],
    spec: &BundleSpec,
) -> Vec<Dropped<'a>> {
    let unchanged: BTreeSet<_> = wanted.iter().map(|it| &it.id).collect();
    let mut dropped = Vec::new();
    for component in before.into_iter().flat_map(|rendered| &rendered.components) {
        for manifest in &component.manifests {
            let object = manifest.object();
            let shipped = Shipped { id: ObjectId::of(&object), component };
            if !unchanged.contains(&shipped.id) && !wanted.iter().any(|it| it.is(&shipped.id)) {
                dropped.push(Dropped { shipped, object, policy: next_policy(component, after, spec) });
            }
        }
    }
    dropped.sort_by(|a, b| a.shipped.id.cmp(&b.shipped.id));
    dropped
}

fn next_policy(component: &Component, after: Option<&Rendered>, spec: &BundleSpec) -> Policy {
    match after {
        Some(after) => {
            let same = after.components.iter().find(|it| it.name == component.name);
            same.map_or(&after.policy, |it| &it.policy).clone()
        }
        None => {
            let same = spec.components.iter().find(|it| it.name == component.name);
            same.map_or_else(|| spec.policy.clone(), |it| it.policy.within(&spec.policy))
        }
    }
}

/// The fate of each, in the same order.
pub fn fates(dropped: &[Dropped], around: &Surroundings) -> Vec<Fate> {
    let mut fates: Vec<_> = dropped.iter().map(|one| one.own_fate(around)).collect();

    // Data is of no use without the password that it was written under.
    let with_data = dropped.iter().zip(&fates).filter(|(one, fate)| one.leaves_claim(fate));
    let with_data: BTreeSet<_> = with_data.map(|(one, _)| &one.shipped.component.name).collect();
    for (one, fate) in dropped.iter().zip(&mut fates) {
        let is_password = one.shipped.id.is(SECRET) && with_data.contains(&one.shipped.component.name);
        if is_password && matches!(fate, Fate::Delete(_)) && one.on_remove() != OnRemove::DeleteAll {
            *fate = Fate::Keep("its component leaves a volume claim".into());
        }
    }

    let kept = dropped.iter().zip(&fates).filter(|(_, fate)| matches!(fate, Fate::Keep(_)));
    let kept: Vec<_> = kept.map(|(one, _)| &one.shipped).collect();
    for (one, fate) in dropped.iter().zip(&mut fates) {
        let is_container = one.shipped.id.is(NAMESPACE) || one.shipped.id.is(CRD);
        let (true, Fate::Delete(remark)) = (is_container, &mut *fate) else { continue };
        let of_others = around.others.iter().flat_map(|(_, objects)| *objects);
        if kept.iter().copied().chain(around.wanted).chain(of_others).any(|it| one.contains(&it.id)) {
            *fate = Fate::Keep("it contains an object that stays".into());
        } else if remark.is_empty() {
            *remark = "with all that it contains".into();
        }
    }
    fates
}

impl Shipped<'_> {
    /// A render gives a namespace to every kind that it does not know to be cluster-wide, so none matches any.
    fn is(&self, id: &ObjectId) -> bool {
        let own = &self.id;
        let is_placed_alike = own.namespace == id.namespace || own.namespace.is_empty() || id.namespace.is_empty();
        own.name == id.name && own.group_kind() == id.group_kind() && is_placed_alike
    }
}

impl Dropped<'_> {
    fn policies(&self) -> [&Policy; 2] {
        [&self.shipped.component.policy, &self.policy]
    }

    fn on_remove(&self) -> OnRemove {
        let [applied, next] = self.policies().map(|policy| policy.on_remove_of(&self.shipped.id));
        applied.max(next)
    }

    fn own_fate(&self, around: &Surroundings) -> Fate {
        let mark = keep_mark(|key| text(&self.object["metadata"]["annotations"][key]));
        let ships_it = |objects: &[Shipped]| objects.iter().any(|it| it.is(&self.shipped.id));
        if self.policies().iter().any(|policy| policy.mode() == Mode::DryRun) {
            return Fate::Keep("the mode is DryRun".into());
        } else if let Some(why) = self.on_remove().spares(&self.shipped.id, mark) {
            return Fate::Keep(why);
        } else if let Some((other, _)) = around.others.iter().find(|(_, objects)| ships_it(objects)) {
            return Fate::Keep(format!("Bundle {other} has it too"));
        }
        let mut attention = around.report.iter().flat_map(|report| &report.attention.first);
        if attention.any(|it| {
            self.shipped.is(&it.id) && [ApplyResult::NotTakenOver, ApplyResult::FailedToTakeOver].contains(&it.apply)
        }) {
            return Fate::Keep("this Bundle has not taken it over".into());
        }
        // Naming a kind in `alsoDelete` covers an object of that kind wherever it came from.
        let deletes_any = |policy: &&Policy| {
            policy.deletes_taken_over() || policy.on_remove_of(&self.shipped.id) == OnRemove::DeleteAll
        };
        if self.policies().iter().all(deletes_any) {
            return Fate::Delete(String::new());
        }
        match around.report.filter(|report| report.revision.is_some()).map(|report| &report.taken_over) {
            Some(taken) if taken.first.iter().any(|id| self.shipped.is(id)) => {
                Fate::Keep("it was there before this Bundle".into())
            }
            Some(taken) if taken.rest().is_none() => Fate::Delete(String::new()),
            Some(_) => Fate::Delete("it may stay, as the agent has taken over more objects than it lists".into()),
            None => Fate::Delete("it may stay, as the agent has not said what it has taken over".into()),
        }
    }

    fn leaves_claim(&self, fate: &Fate) -> bool {
        let id = &self.shipped.id;
        let makes_claims = id.is(STATEFUL_SET) && !items(&self.object["spec"]["volumeClaimTemplates"]).is_empty();
        makes_claims || id.is(CLAIM) && matches!(fate, Fate::Keep(_))
    }

    /// For a Namespace or a CRD.
    fn contains(&self, id: &ObjectId) -> bool {
        if self.shipped.id.is(NAMESPACE) {
            return id.namespace == self.shipped.id.name;
        }
        let spec = &self.object["spec"];
        id.is((text(&spec["group"]), text(&spec["names"]["kind"])))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use fairlead_render::{Inputs, Recipe};
    use fairlead_shared::api::{Listing, State};
    use serde_json::json;

    /// The fates of these objects, in the order of their identities, when a cluster loses them.
    fn lose(resources: Value, applied: Value, next: Value, taken_over: Listing<ObjectId>) -> Vec<Fate> {
        let spec = |policy: Value| -> BundleSpec {
            serde_json::from_value(json!({"defaultNamespace": "a", "resources": resources, "policy": policy})).unwrap()
        };
        let recipe = Recipe::new(&spec(applied), &Default::default()).unwrap();
        let before = fairlead_render::render(&Inputs::default(), &recipe, None, None).unwrap();
        let report = Report { revision: Some(1), taken_over, ..Report::new(State::Ready, "", "") };
        let around = Surroundings { report: Some(&report), wanted: &[], others: Vec::new() };
        fates(&dropped(Some(&before), None, &[], &spec(next)), &around)
    }

    fn object(kind: &str, name: &str) -> Value {
        json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}})
    }

    fn are_kept(fates: Vec<Fate>) -> Vec<bool> {
        fates.iter().map(|fate| matches!(fate, Fate::Keep(_))).collect()
    }

    #[test]
    fn what_was_taken_over_goes_only_if_both_policies_say_so_and_a_cut_list_leaves_doubt() {
        let maps = json!([object("ConfigMap", "listed"), object("ConfigMap", "unlisted")]);
        let taken = Listing { total: 51, first: vec![ObjectId::new("v1", "ConfigMap", "a", "listed")] };
        let also = json!({"alsoDelete": ["TakenOver"]});
        for (applied, next) in [(json!({}), also.clone()), (also.clone(), json!({}))] {
            let fates = lose(maps.clone(), applied, next, taken.clone());
            assert!(matches!(&fates[..], [Fate::Keep(_), Fate::Delete(doubt)] if doubt.contains("may stay")));
        }
        assert_eq!(lose(maps, also.clone(), also, taken), [Fate::Delete(String::new()), Fate::Delete(String::new())]);
    }

    #[test]
    fn a_claim_keeps_its_components_secrets_and_its_namespace() {
        let all = json!([object("Namespace", "a"), object("PersistentVolumeClaim", "data"), object("Secret", "key")]);
        let kept = |policy: Value| are_kept(lose(all.clone(), policy.clone(), policy, Listing::default()));
        assert_eq!(kept(json!({"alsoDelete": ["Namespace"]})), [true; 3]);
        assert_eq!(kept(json!({"onRemove": "DeleteAll"})), [false; 3]);
    }
}
