//! Whether a removal is still to be waited for.

use std::collections::BTreeMap;

use fairlead_shared::{
    api::{Cluster, Work},
    kube::Typed,
};
use kube::ResourceExt;

use crate::connect::{Hub, explain};

/// The workspace's Clusters, by name.
#[derive(Default)]
pub struct Clusters(BTreeMap<String, Cluster>);

impl Clusters {
    pub async fn read(hub: &Hub) -> anyhow::Result<Self> {
        let all: Vec<Cluster> = hub.kube.list(&Cluster::collection(&hub.workspace)).await.map_err(explain)?;
        Ok(Self(all.into_iter().map(|cluster| (cluster.name_any(), cluster)).collect()))
    }

    pub fn of(&self, work: &Work) -> Option<&Cluster> {
        self.0.get(&*work.spec.cluster)
    }

    /// Whether the removal has been ordered, for a cluster that was offline before that and still is.
    pub fn excuses(&self, work: &Work) -> bool {
        work.spec.removal.is_some() && self.of(work).is_some_and(|cluster| work.was_away(cluster))
    }

    /// Why the Work has not gone.
    pub fn obstacle(&self, work: &Work) -> String {
        if work.spec.removal.is_none() {
            return "no hub has ordered it yet".into();
        }
        match self.of(work) {
            Some(cluster) if work.is_cut_off(cluster) => "it went offline after its removal was ordered".into(),
            Some(cluster) => work.placement(cluster).message,
            None => {
                work.status.as_ref().map_or("waiting for the agent's report", |status| &status.report.message).into()
            }
        }
    }
}
