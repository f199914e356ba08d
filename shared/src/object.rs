//! The identity of a Kubernetes object.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::text;

/// An object's group, kind, namespace and name. The version is no part of it: it is one view of the same object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct ObjectId {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
    pub kind: String,
    /// Empty for an object that is not namespaced.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
}

/// A group and a kind.
pub type Kind<'a> = (&'a str, &'a str);

pub const CLAIM: Kind = ("", "PersistentVolumeClaim");
pub const CRD: Kind = ("apiextensions.k8s.io", "CustomResourceDefinition");
pub const DEPLOYMENT: Kind = ("apps", "Deployment");
pub const JOB: Kind = ("batch", "Job");
pub const NAMESPACE: Kind = ("", "Namespace");
pub const SECRET: Kind = ("", "Secret");
pub const STATEFUL_SET: Kind = ("apps", "StatefulSet");
pub const VOLUME: Kind = ("", "PersistentVolume");

const KEEP: [(&str, &str); 2] = [("fairlead.dev/keep", "true"), ("helm.sh/resource-policy", "keep")];

/// The annotation that forbids deleting an object, if it has one.
pub fn keep_mark<'a>(annotation: impl Fn(&str) -> &'a str) -> Option<&'static str> {
    KEEP.into_iter().find(|(key, value)| annotation(key).trim().eq_ignore_ascii_case(value)).map(|(key, _)| key)
}

/// The group of an `apiVersion`.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

impl ObjectId {
    pub fn new(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self { group: group_of(api_version).into(), kind: kind.into(), namespace: namespace.into(), name: name.into() }
    }

    pub fn of(object: &Value) -> Self {
        let metadata = &object["metadata"];
        let (namespace, name) = (text(&metadata["namespace"]), text(&metadata["name"]));
        Self::new(text(&object["apiVersion"]), text(&object["kind"]), namespace, name)
    }

    pub fn group_kind(&self) -> Kind<'_> {
        (&self.group, &self.kind)
    }

    /// Whether deleting an object of this kind deletes more than its manifest could bring back.
    pub fn holds_data(&self) -> bool {
        [NAMESPACE, CRD, VOLUME, CLAIM].contains(&self.group_kind())
    }

    pub fn is(&self, kind: Kind) -> bool {
        self.group_kind() == kind
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}
