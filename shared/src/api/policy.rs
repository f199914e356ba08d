//! How an agent treats a Bundle's objects.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DeletionPolicy, is_default};
use crate::object::ObjectId;

/// A component's policy replaces the Bundle's field by field, except that their `ignore` and `alsoDelete` lists add up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Policy {
    /// Enforce (the default) repairs drift. ReportDrift applies new revisions only. DryRun changes nothing and
    /// reports differences.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// Partial (the default) compares the fields that the Bundle sets. Full also counts fields that others added.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comparison: Option<Comparison>,
    /// Whether to take over an object that is already there: Always, IfNoDiff (the default) or Never.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub takeover: Option<Takeover>,
    /// Allows taking over an object that has an owner reference.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allow_co_ownership: Option<bool>,
    /// Fields that are set at creation. After that the live value stands.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignore: Vec<Ignore>,
    /// What pruning and removal delete: DeleteExceptData (the default), DeleteAll or Keep.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_remove: Option<OnRemove>,
    /// Under DeleteExceptData, these are deleted all the same.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also_delete: Vec<AlsoDelete>,
    /// Replaces an object whose immutable field changed. A finished Job is always replaced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recreate: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Mode {
    #[default]
    Enforce,
    ReportDrift,
    DryRun,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Comparison {
    #[default]
    Partial,
    Full,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Takeover {
    Always,
    #[default]
    IfNoDiff,
    Never,
}

// Ordered by caution, so that `max` picks the more cautious of two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum OnRemove {
    DeleteAll,
    #[default]
    DeleteExceptData,
    Keep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum AlsoDelete {
    Namespace,
    CustomResourceDefinition,
    TakenOver,
}

impl AlsoDelete {
    pub const ALL: [Self; 3] = [Self::Namespace, Self::CustomResourceDefinition, Self::TakenOver];
}

/// Fields of the objects that match every one of `group`, `kind`, `namespace` and `name` that is given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Ignore {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// JSON pointers, such as `/spec/replicas`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(inner(pattern("^/.")))]
    pub paths: Vec<String>,
    /// Nothing that happens to the object is drift, not even its deletion. A new manifest is still applied.
    #[serde(default, skip_serializing_if = "is_default")]
    pub whole_object: bool,
}

impl OnRemove {
    /// Why an object stays, as far as its manifest tells. `mark` is its [`keep_mark`](crate::object::keep_mark).
    pub fn spares(self, id: &ObjectId, mark: Option<&str>) -> Option<String> {
        match (mark, self) {
            (Some(annotation), _) => Some(format!("it is annotated {annotation}")),
            (_, Self::Keep) => Some("onRemove is Keep".into()),
            (_, Self::DeleteExceptData) if id.holds_data() => Some("deleting it could lose data".into()),
            _ => None,
        }
    }
}

impl Policy {
    /// This policy, with `outer` filling what it leaves open.
    pub fn within(&self, outer: &Self) -> Self {
        Self {
            mode: self.mode.or(outer.mode),
            comparison: self.comparison.or(outer.comparison),
            takeover: self.takeover.or(outer.takeover),
            allow_co_ownership: self.allow_co_ownership.or(outer.allow_co_ownership),
            ignore: [&outer.ignore[..], &self.ignore].concat(),
            on_remove: self.on_remove.or(outer.on_remove),
            also_delete: [&outer.also_delete[..], &self.also_delete].concat(),
            recreate: self.recreate.or(outer.recreate),
        }
    }

    pub fn mode(&self) -> Mode {
        self.mode.unwrap_or_default()
    }

    pub fn on_remove(&self) -> OnRemove {
        self.on_remove.unwrap_or_default()
    }

    pub fn on_remove_of(&self, id: &ObjectId) -> OnRemove {
        DeletionPolicy::of(self).on_remove_of(id)
    }

    /// Whether an object that was there before the Bundle is deleted like one that the Bundle made.
    pub fn deletes_taken_over(&self) -> bool {
        DeletionPolicy::of(self).deletes_taken_over()
    }

    /// Whether nothing that happens to this object is drift.
    pub fn ignores_all(&self, id: &ObjectId) -> bool {
        self.ignores(id).any(|ignore| ignore.whole_object)
    }

    pub fn ignored<'a>(&'a self, id: &'a ObjectId) -> impl Iterator<Item = &'a String> {
        self.ignores(id).flat_map(|ignore| &ignore.paths)
    }

    fn ignores<'a>(&'a self, id: &'a ObjectId) -> impl Iterator<Item = &'a Ignore> {
        let fits = |wanted: &Option<String>, actual: &String| wanted.as_ref().is_none_or(|wanted| wanted == actual);
        let applies = move |ignore: &&Ignore| {
            fits(&ignore.group, &id.group)
                && fits(&ignore.kind, &id.kind)
                && fits(&ignore.namespace, &id.namespace)
                && fits(&ignore.name, &id.name)
        };
        self.ignore.iter().filter(applies)
    }
}

/// Says when the objects of a kind are ready, in CEL over their top-level fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HealthRule {
    /// Narrows the rule to one API group.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    pub kind: String,
    /// Such as `status.phase == 'Up'`.
    #[schemars(length(min = 1, max = 1024))]
    pub ready: String,
    /// Such as `status.phase == 'Broken'`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub failed: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServiceAccountRef {
    #[schemars(pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$|\$\{\{"))]
    pub namespace: String,
    #[schemars(pattern(r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$|\$\{\{"))]
    pub name: String,
}

impl std::fmt::Display for ServiceAccountRef {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
