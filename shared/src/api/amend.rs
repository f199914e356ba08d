//! Fields on objects that a Bundle does not own.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Free, is_default};

/// Sets fields on an object that something else made. It waits for the object, and never creates or deletes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Amendment {
    /// The object to set fields on.
    pub target: ObjectRef,
    /// Part of an object, merged into the target as server-side apply merges it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub set: Free,
    /// Values that the agent reads from other objects of the member, and keeps up to date.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub copy: Vec<FieldCopy>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ObjectRef {
    pub api_version: String,
    pub kind: String,
    /// Defaults to the component's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FieldCopy {
    /// A JSON pointer into `set`.
    #[schemars(pattern("^/."))]
    pub to: String,
    /// The field whose value is copied.
    pub from: FieldRef,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FieldRef {
    pub api_version: String,
    pub kind: String,
    /// Defaults to the component's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
    /// A JSON pointer into that object.
    #[schemars(pattern("^/."))]
    pub path: String,
}

impl FieldRef {
    pub fn object(&self) -> ObjectRef {
        let Self { api_version, kind, namespace, name, .. } = self.clone();
        ObjectRef { api_version, kind, namespace, name }
    }
}
