//! The custom resources of `fairlead.dev/v1alpha1`. The CRDs are generated from these types, and the comments on
//! their fields are what `kubectl explain` shows.

// Clippy takes the printer columns of one kind for repeats of each other.
#![allow(clippy::duplicated_attributes)]

mod amend;
mod bundle;
mod cluster;
mod deletion;
mod git;
mod group;
mod helm;
mod image;
mod period;
mod policy;
mod report;
mod request;
mod rollout;
mod status;
mod target;
mod work;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResourceExt, ResourceExt};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

pub use self::{
    amend::*, bundle::*, cluster::*, deletion::*, git::*, group::*, helm::*, image::*, period::*, policy::*, report::*,
    request::*, rollout::*, status::*, target::*, work::*,
};

/// On a Work and a revision history: the Bundle that it belongs to.
pub const BUNDLE_LABEL: &str = "fairlead.dev/bundle";
/// On a Work: the Cluster that it is for.
pub const CLUSTER_LABEL: &str = "fairlead.dev/cluster";
/// On a Work that holds a removal order, so that those can be listed without all the others.
pub const REMOVING_LABEL: &str = "fairlead.dev/removing";
/// On a Bundle, its Works and an ImageScan: the GitRepo whose files they come from.
pub const GIT_REPO_LABEL: &str = "fairlead.dev/gitrepo";
/// On a Bundle, ClusterGroup, GitRepo or ImageScan: the hubs that look after it are those started with this `--shard`.
pub const SHARD_LABEL: &str = "fairlead.dev/shard";

/// The hub's settings, in its own namespace, and the annotation in which it says why it has refused them.
pub const CONFIG_MAP: &str = "fairlead-config";
pub const CONFIG_REFUSED: &str = "fairlead.dev/refused";

pub fn crds() -> Vec<CustomResourceDefinition> {
    let named = [Bundle::crd(), Cluster::crd(), ClusterGroup::crd(), GitRepo::crd(), ImageScan::crd()];
    let mut crds: Vec<_> = named.into_iter().map(with_short_names).chain([Work::crd()]).collect();
    // Whatever has installed them, its uninstall must not take every Bundle and Cluster along.
    crds.iter_mut().for_each(|crd| _ = crd.annotations_mut().insert("helm.sh/resource-policy".into(), "keep".into()));
    crds
}

/// So that a name fits into a label.
fn with_short_names(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let name = serde_json::json!({"type": "string", "maxLength": crate::name::MAX_LENGTH});
    let metadata = serde_json::json!({"type": "object", "properties": {"name": name}});
    for schema in crd.spec.versions.iter_mut().filter_map(|version| version.schema.as_mut()) {
        let properties = schema.open_api_v3_schema.get_or_insert_default().properties.get_or_insert_default();
        properties.insert("metadata".into(), serde_json::from_value(metadata.clone()).expect("a valid schema"));
    }
    crd
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A map whose fields are the user's to choose.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Free(pub serde_json::Map<String, serde_json::Value>);

impl JsonSchema for Free {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Free".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}
