//! What targets, stages, overrides and templates know of a cluster.

use std::collections::BTreeMap;

use kube::ResourceExt;
use serde::Serialize;

use crate::{
    api::{Cluster, ClusterGroup, Free, Labels},
    name::GroupName,
};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Facts {
    pub name: String,
    /// The workspace.
    pub namespace: String,
    pub labels: Labels,
    pub annotations: Labels,
    pub values: Free,
    /// The groups that it is in, with their labels.
    #[serde(skip)]
    pub groups: BTreeMap<GroupName, Labels>,
    #[serde(skip)]
    pub is_purged: bool,
}

impl Facts {
    /// `groups` are all those of the cluster's workspace.
    pub fn of<'a>(cluster: &Cluster, groups: impl Iterator<Item = &'a ClusterGroup>) -> Self {
        let mut annotations = cluster.annotations().clone();
        // kubectl's copy of the whole Cluster would make every change to it a change to every render.
        annotations.retain(|key, _| !key.starts_with("kubectl."));
        let own = groups.filter(|group| group.spec.selector.matches(cluster.labels()));
        Self {
            name: cluster.name_any(),
            namespace: cluster.namespace().unwrap_or_default(),
            labels: cluster.labels().clone(),
            annotations,
            is_purged: cluster.spec.purge,
            values: cluster.spec.values.clone(),
            groups: own.filter_map(|group| Some((group.name_any().parse().ok()?, group.labels().clone()))).collect(),
        }
    }
}
