//! What one cluster was given of each revision of a chart, in a ConfigMap beside its Work.
//!
//! A chart that has random values or reads the member gives other bytes each time. So a rollback, or a Work that has
//! been lost, takes its content from here. Like the history, this holds nothing of the manifests but their digests.

use std::collections::BTreeMap;

use fairlead_shared::{
    api::{BUNDLE_LABEL, CLUSTER_LABEL, Free, Labels, Listing, Work},
    content::{Digest, FormatError, read_versioned},
    facts::Facts,
    json,
    kube::{Path, Typed, labelled},
    name::{BundleName, ClusterName, GroupName},
    object::ObjectId,
};
use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;
const LABEL: &str = "fairlead.dev/renders";
const KEY: &str = "renders.json";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Remembered {
    format: u32,
    /// Of its ConfigMap. A leader that has been replaced must not write over what the next has rendered.
    #[serde(skip)]
    pub resource_version: Option<String>,
    /// The Cluster's `spec.id`. Another cluster that joins under the same name must not get this one's passwords.
    pub cluster_id: Option<String>,
    /// At most one for each revision, in the order in which the cluster was given them.
    pub renders: Vec<Render>,
    /// The cluster as the last render saw it.
    facts: StoredFacts,
    /// The last order's term of this name.
    #[serde(default, skip_serializing_if = "Listing::is_empty")]
    pub undecided: Listing<ObjectId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Render {
    pub revision: u32,
    pub inputs: Option<Digest>,
    pub content: Digest,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredFacts {
    labels: Labels,
    annotations: Labels,
    values: Free,
    groups: BTreeMap<GroupName, Labels>,
}

impl Render {
    pub fn of(work: &Work) -> Self {
        Self { revision: work.spec.revision, inputs: work.spec.inputs, content: work.spec.content }
    }
}

impl Remembered {
    pub fn new(cluster_id: Option<String>) -> Self {
        Self {
            format: FORMAT,
            resource_version: None,
            cluster_id,
            renders: Vec::new(),
            facts: StoredFacts::default(),
            undecided: Listing::default(),
        }
    }

    /// This, to be stored over `other`.
    pub fn in_place_of(self, other: &Self) -> Self {
        Self { resource_version: other.resource_version.clone(), ..self }
    }

    pub fn all() -> Path {
        ConfigMap::collection("").labels(LABEL)
    }

    pub fn of_bundle(workspace: &str, bundle: &BundleName) -> Path {
        ConfigMap::collection(workspace).labels(&format!("{LABEL},{BUNDLE_LABEL}={bundle}"))
    }

    pub fn name(bundle: &BundleName, cluster: &ClusterName) -> String {
        format!("fairlead-renders-{}", Work::name_for(bundle, cluster))
    }

    /// The Bundle and the cluster that a ConfigMap is about.
    pub fn subject(metadata: &ObjectMeta) -> Option<(BundleName, ClusterName)> {
        let labels = metadata.labels.as_ref()?;
        Some((labels.get(BUNDLE_LABEL)?.parse().ok()?, labels.get(CLUSTER_LABEL)?.parse().ok()?))
    }

    pub fn read(map: &ConfigMap) -> Result<Self, FormatError> {
        let text = map.data.as_ref().and_then(|data| data.get(KEY));
        let remembered = read_versioned(text.map_or(&[], String::as_bytes), FORMAT)?;
        Ok(Self { resource_version: map.metadata.resource_version.clone(), ..remembered })
    }

    pub fn to_config_map(&self, workspace: &str, bundle: &BundleName, cluster: &ClusterName) -> ConfigMap {
        let labels = [(LABEL, "true"), (BUNDLE_LABEL, &**bundle), (CLUSTER_LABEL, &**cluster)];
        let metadata = labelled(workspace, &Self::name(bundle, cluster), labels);
        ConfigMap {
            metadata: ObjectMeta { resource_version: self.resource_version.clone(), ..metadata },
            data: Some([(KEY.into(), String::from_utf8_lossy(&json::bytes(self)).into())].into()),
            ..Default::default()
        }
    }

    /// The content that these inputs gave at this revision, or that they gave last. A new revision that returns to
    /// earlier inputs is rendered anew, as `helm upgrade` would, since the member may have changed in between.
    pub fn find(&self, revision: u32, inputs: Digest) -> Option<Digest> {
        let of_revision = self.renders.iter().find(|render| render.revision == revision);
        let mut candidates = of_revision.into_iter().chain(self.renders.last());
        candidates.find(|render| render.inputs == Some(inputs)).map(|render| render.content)
    }

    /// Makes `render` the last, and forgets those of the revisions that are not `is_kept`.
    pub fn push(&mut self, render: Render, facts: &Facts, is_kept: impl Fn(u32) -> bool) {
        self.renders.retain(|earlier| earlier.revision != render.revision && is_kept(earlier.revision));
        self.renders.push(render);
        let Facts { labels, annotations, values, groups, .. } = facts.clone();
        self.facts = StoredFacts { labels, annotations, values, groups };
    }

    /// The cluster as the last render saw it.
    pub fn facts(&self, present: &Facts) -> Facts {
        let StoredFacts { labels, annotations, values, groups } = self.facts.clone();
        Facts { labels, annotations, values, groups, ..present.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(revision: u32, inputs: &str, content: &str) -> Render {
        Render { revision, inputs: Some(Digest::of(inputs.as_bytes())), content: Digest::of(content.as_bytes()) }
    }

    #[test]
    fn a_revision_gets_its_own_render_back_and_a_new_one_only_the_last() {
        let mut remembered = Remembered::new(None);
        for one in [render(1, "a", "first"), render(2, "b", "second")] {
            remembered.push(one, &Facts::default(), |_| true);
        }
        let stored = remembered.to_config_map("team", &"shop".parse().unwrap(), &"edge".parse().unwrap());
        let remembered = Remembered::read(&stored).unwrap();
        let find = |revision, inputs: &str| remembered.find(revision, Digest::of(inputs.as_bytes()));
        assert_eq!(find(1, "a"), Some(Digest::of(b"first")));
        assert_eq!(find(3, "b"), Some(Digest::of(b"second")));
        assert_eq!(find(3, "a"), None);
        assert_eq!(find(1, "c"), None);
    }
}
