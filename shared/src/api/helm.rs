//! Charts and kustomizations in a component, and how clusters may differ.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Free, Selector, Target, is_default};
use crate::name::{ClusterName, ComponentName, GroupName};

/// Values are merged in this order, the later winning: the chart's own, `valuesFiles`, `values`, those of overrides,
/// `layers`, `templateValues`, `valuesFrom`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Helm {
    /// The URL of an HTTP repository, or of an OCI registry's folder.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub repo: String,
    /// A name in `repo`, an `oci://` reference, the URL of a `.tgz`, or a path in the source. Defaults to the source's root.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub chart: String,
    /// A version or a range. It is resolved once for each revision.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub version: String,
    /// Defaults to the component's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 53))]
    pub release_name: Option<String>,
    /// A Secret in the workspace with any of `username`, `password`, `ca.crt` and `.dockerconfigjson`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<NameRef>,
    /// Paths in the source.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values_files: Vec<String>,
    /// Merged over `valuesFiles`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Free,
    /// Further values, in order, as Rancher Fleet merges them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub layers: Vec<Layer>,
    /// Values in Secrets and ConfigMaps. The chart is rendered again when they change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values_from: Vec<ValuesFrom>,
    /// Evaluates Go templates between `${` and `}` in values other than `valuesFrom`, as Rancher Fleet does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub go_templates: bool,
    /// Top-level values, each given as the text of a YAML document.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub template_values: BTreeMap<String, String>,
    /// Does not check the values against the chart's `values.schema.json`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip_schema_validation: bool,
    /// Does not fetch the dependencies that a chart in the source lacks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip_dependencies: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Layer {
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Free,
    /// Paths in the source. They win over `values`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NameRef {
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ValuesFrom {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_key_ref: Option<KeyRef>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_map_key_ref: Option<KeyRef>,
    /// Hub (the default) reads it in the workspace. Member reads it on each cluster, as the Bundle's account.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from: Side,
    /// A missing object, a missing key or an empty key gives no values. Without this, each fails the render.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KeyRef {
    pub name: String,
    /// Only on a member. Defaults to the component's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Defaults to `values.yaml`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The same as `optional` on the entry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Side {
    #[default]
    Hub,
    Member,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Kustomize {
    /// The kustomization's directory in the source. With `helm` beside it, the chart's objects join its resources.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub dir: String,
}

/// As in a kustomization's `patches`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Patch {
    /// Any of group, version, kind, name, namespace, labelSelector and annotationSelector.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub target: BTreeMap<String, String>,
    /// The text of a strategic merge patch or a JSON patch.
    pub patch: String,
}

/// Changes for the clusters that match every one of its `cluster…` fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Override {
    /// The name of one Cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_name: Option<ClusterName>,
    /// Matches the labels of Clusters.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_selector: Option<Selector>,
    /// The name of one ClusterGroup.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_group: Option<GroupName>,
    /// Matches the labels of ClusterGroups.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_group_selector: Option<Selector>,
    /// The component to change. Defaults to all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub component: Option<ComponentName>,
    /// Added to a chart's `layers`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub layers: Vec<Layer>,
    /// Merged into a chart's values.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Free,
    /// Added to the component's `patches`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<Patch>,
    /// Folders in the source's `overlays/`, whose files replace, add to or patch its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub overlays: Vec<String>,
    /// Other fields of the component, merged into it, such as `{helm: {version: "2.x"}}`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub set: Free,
    /// Leaves the component out. A cluster that gets no component is not a target.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip: bool,
    /// No later override applies to a cluster that matches this one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last: bool,
}

impl Override {
    pub fn concerns(&self, component: &str) -> bool {
        self.component.as_deref().is_none_or(|named| named == component)
    }

    pub fn target(&self) -> Target {
        Target {
            cluster_name: self.cluster_name.clone(),
            cluster_selector: self.cluster_selector.clone(),
            cluster_group: self.cluster_group.clone(),
            cluster_group_selector: self.cluster_group_selector.clone(),
        }
    }
}

/// Credentials that go only to the charts and repositories below one URL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct HelmCredential {
    /// Such as `https://charts.example.com/team` or `oci://registry.example.com`. The longest that fits counts.
    #[schemars(pattern(r"^(https?|oci)://[^@/\s]+(/\S*)?$"))]
    pub prefix: String,
    /// As a chart's `secretRef`.
    pub secret_ref: NameRef,
}
