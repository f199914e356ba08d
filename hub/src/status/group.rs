//! A ClusterGroup's status, from those of its Clusters.

use fairlead_shared::{
    api::{Cluster, ClusterGroup, ClusterGroupStatus, Conditions, Placement, READY, State},
    kube::ApiError,
    name::{ClusterName, GroupName},
    text::count,
};
use kube::ResourceExt;

use crate::{app::Hub, index::Key, schedule::Tally};

pub async fn reconcile(hub: &Hub, key: &Key<GroupName>) -> Result<(), ApiError> {
    let mut tally = Tally::default();
    let group = {
        let fleet = hub.index.fleet();
        let Some(group) = fleet.groups.get(&key.workspace, &key.name).filter(|it| hub.serves(&***it)) else {
            return Ok(());
        };
        for cluster in fleet.clusters.within(&key.workspace).filter(|it| group.spec.selector.matches(it.labels())) {
            cluster.name_any().parse().iter().for_each(|name| tally.set(name, Some(standing(name, cluster))));
        }
        group.clone()
    };
    let conditions = Conditions::now(&*group, group.status.as_ref().map_or(&[], |status| &status.conditions));
    let (not_ready, clusters) = (tally.not_ready(), tally.counts);
    let ready = match not_ready.first.first() {
        Some(it) => conditions.make(READY, false, &it.state.to_string(), &format!("{}: {}", it.cluster, it.message)),
        None if clusters.targeted == 0 => {
            conditions.make(READY, false, "NoClusters", "its selector matches no cluster")
        }
        None => conditions.make(READY, true, READY, &format!("{} Ready", count(clusters.ready as usize, "cluster"))),
    };
    let status = Some(ClusterGroupStatus {
        observed_generation: conditions.generation,
        ready: clusters.fraction(),
        clusters,
        not_ready,
        conditions: vec![ready],
    });
    if status != group.status {
        hub.learn(hub.kube.replace_status(&ClusterGroup { status, ..(*group).clone() }).await?);
    }
    Ok(())
}

fn standing(name: &ClusterName, cluster: &Cluster) -> Placement {
    let bundles = cluster.status.as_ref().map(|status| status.bundles.clone()).unwrap_or_default();
    match cluster.offline() {
        Some((reason, message)) => Placement::new(name, State::Offline, reason, message),
        None => {
            Placement::new(name, bundles.worst(), "BundlesNotReady", format!("{} Bundles Ready", bundles.fraction()))
        }
    }
}
