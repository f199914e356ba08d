//! The part of a policy that says what may be deleted, in a form in which two policies can be compared.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AlsoDelete, BundleSpec, Mode, OnRemove, Policy, is_default};
use crate::{
    content::Rendered,
    facts::Facts,
    name::{ComponentName, ONLY_COMPONENT},
    object::{CRD, NAMESPACE, ObjectId},
};

/// What a policy allows to be deleted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct DeletionPolicy {
    /// The mode is DryRun, so nothing is changed at all.
    #[serde(skip_serializing_if = "is_default")]
    pub dry_run: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub on_remove: OnRemove,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(with = "Vec<AlsoDelete>")]
    pub also_delete: BTreeSet<AlsoDelete>,
    #[serde(skip_serializing_if = "is_default")]
    pub recreate: bool,
}

/// What a Bundle allows to be deleted on one cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct DeletionPolicies {
    /// The Bundle's own.
    #[serde(skip_serializing_if = "is_default")]
    pub bundle: DeletionPolicy,
    /// Those of its components, with the Bundle's and the cluster's overrides merged in.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, DeletionPolicy>")]
    pub components: BTreeMap<ComponentName, DeletionPolicy>,
}

impl DeletionPolicy {
    pub fn of(policy: &Policy) -> Self {
        let dry_run = policy.mode() == Mode::DryRun;
        let on_remove = if dry_run { OnRemove::Keep } else { policy.on_remove() };
        let also_delete = match on_remove {
            OnRemove::DeleteAll => AlsoDelete::ALL.into(),
            OnRemove::DeleteExceptData => policy.also_delete.iter().copied().collect(),
            OnRemove::Keep => BTreeSet::new(),
        };
        Self { dry_run, on_remove, also_delete, recreate: policy.recreate == Some(true) && !dry_run }
    }

    /// The policy that allows only what both of these do.
    pub fn and(&self, other: &Self) -> Self {
        Self {
            dry_run: self.dry_run || other.dry_run,
            on_remove: self.on_remove.max(other.on_remove),
            also_delete: self.also_delete.intersection(&other.also_delete).copied().collect(),
            recreate: self.recreate && other.recreate,
        }
    }

    /// Its `onRemove` for one object, with `alsoDelete` worked in.
    pub fn on_remove_of(&self, id: &ObjectId) -> OnRemove {
        let is_listed = id.is(NAMESPACE) && self.also_delete.contains(&AlsoDelete::Namespace)
            || id.is(CRD) && self.also_delete.contains(&AlsoDelete::CustomResourceDefinition);
        if is_listed { OnRemove::DeleteAll } else { self.on_remove }
    }

    /// Whether an object that was there before the Bundle is deleted like one that the Bundle made.
    pub fn deletes_taken_over(&self) -> bool {
        self.also_delete.contains(&AlsoDelete::TakenOver)
    }
}

impl DeletionPolicies {
    /// Those of a spec, which need not render. `imposed` beats it field by field, as a GitRepo's policy does.
    pub fn of_spec(spec: &BundleSpec, cluster: &Facts, imposed: &Policy) -> Self {
        let only = ONLY_COMPONENT.parse().expect("a valid name");
        let mut written: Vec<_> = spec.components.iter().map(|it| (&it.name, it.policy.clone())).collect();
        if written.is_empty() {
            written.push((&only, Policy::default()));
        }
        let overrides = spec.overrides_for(cluster);
        let mut components = BTreeMap::new();
        for (name, policy) in written {
            let mut merged = serde_json::json!(policy);
            for (_, one) in overrides.iter().filter(|(_, one)| one.concerns(name)) {
                if let Some(set) = one.set.0.get("policy") {
                    crate::json::merge(&mut merged, set.clone());
                }
            }
            // An override that cannot be read may have been meant to keep everything.
            let unreadable = || Policy { on_remove: Some(OnRemove::Keep), ..Policy::default() };
            let policy: Policy = serde_json::from_value(merged).unwrap_or_else(|_| unreadable());
            components.insert(name.clone(), DeletionPolicy::of(&imposed.within(&policy.within(&spec.policy))));
        }
        Self { bundle: DeletionPolicy::of(&imposed.within(&spec.policy)), components }
    }

    pub fn of_content(content: &Rendered) -> Self {
        let components = content.components.iter().map(|it| (it.name.clone(), DeletionPolicy::of(&it.policy)));
        Self { bundle: DeletionPolicy::of(&content.policy), components: components.collect() }
    }

    /// The policy for an object that was applied as part of this component, perhaps by another revision. If the
    /// component has gone, the object may have moved to any other.
    pub fn for_component(&self, component: &ComponentName) -> DeletionPolicy {
        match self.components.get(component) {
            Some(policy) => policy.clone(),
            None => self.components.values().fold(self.bundle.clone(), |all, one| all.and(one)),
        }
    }

    /// The policies that allow only what both of these do.
    pub fn and(&self, other: &Self) -> Self {
        let components = self.components.iter().map(|(name, own)| (name.clone(), own.and(&other.for_component(name))));
        Self { bundle: self.bundle.and(&other.bundle), components: components.collect() }
    }

    /// These, less whatever the fields that a GitRepo's policy sets do not allow.
    pub fn limited_by(&self, imposed: &Policy) -> Self {
        let boldest = Policy {
            on_remove: Some(OnRemove::DeleteAll),
            also_delete: AlsoDelete::ALL.into(),
            recreate: Some(true),
            ..Policy::default()
        };
        self.and(&Self { bundle: DeletionPolicy::of(&imposed.within(&boldest)), components: BTreeMap::new() })
    }

    /// Whether these forbid pruning or removing anything that `other` allows.
    pub fn keep_more_than(&self, other: &Self) -> bool {
        other.components.iter().any(|(name, theirs)| {
            let both = theirs.and(&self.for_component(name));
            (both.on_remove, &both.also_delete) != (theirs.on_remove, &theirs.also_delete)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn policies(spec: Value, imposed: Value) -> DeletionPolicies {
        let cluster = Facts { name: "edge".into(), ..Facts::default() };
        DeletionPolicies::of_spec(
            &serde_json::from_value(spec).unwrap(),
            &cluster,
            &serde_json::from_value(imposed).unwrap(),
        )
    }

    #[test]
    fn an_override_for_the_cluster_counts_and_an_imposed_policy_beats_it() {
        let set = |cluster: &str, on_remove: &str| json!({"clusterName": cluster, "set": {"policy": {"onRemove": on_remove}}});
        let spec = json!({"overrides": [set("edge", "DeleteAll"), set("other", "Keep")]});
        let main = ONLY_COMPONENT.parse().unwrap();
        assert_eq!(policies(spec.clone(), json!({})).for_component(&main).on_remove, OnRemove::DeleteAll);
        assert_eq!(policies(spec, json!({"mode": "DryRun"})).for_component(&main).on_remove, OnRemove::Keep);
    }

    #[test]
    fn a_component_that_has_gone_gets_the_most_cautious_of_those_that_are_left() {
        let renamed = policies(json!({"components": [{"name": "new", "policy": {"onRemove": "Keep"}}]}), json!({}));
        let earlier = policies(json!({"components": [{"name": "old"}]}), json!({}));
        assert!(renamed.keep_more_than(&earlier));
        assert!(!earlier.keep_more_than(&renamed));
    }
}
