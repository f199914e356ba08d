//! What no Bundle's pass sees to: the Works of a Cluster that has gone, those that outlast their Bundle on one that is
//! being purged, and a person's request to delete or forget orphans.

use std::sync::Arc;

use fairlead_shared::{
    api::{Ask, Bundle, Cluster, REQUEST_ANNOTATION, Removal, Request, Work},
    facts::Facts,
    kube::{ApiError, labelled},
    name::BundleName,
    schedule::View,
};
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use super::{decide, orders};
use crate::{app::Hub, audit::audit, index::ClusterKey};

/// True if it has changed the Cluster.
pub async fn attend(
    hub: &Hub,
    key: &ClusterKey,
    cluster: Option<&Cluster>,
    works: &[Arc<Work>],
) -> Result<bool, ApiError> {
    if !hub.is_leading() {
        return Ok(false);
    }
    let Some(cluster) = cluster else {
        // Its workloads stay: with no Work, nothing can order their removal.
        if !works.is_empty() && is_gone(hub, key).await? {
            for work in works {
                hub.kube.delete_unchanged::<Work>(&work.metadata).await?;
            }
        }
        return Ok(false);
    };
    let is_purged = |work: &&Arc<Work>| cluster.spec.purge && work.spec.removal.is_none() && is_stray(hub, key, work);
    for work in Vec::from_iter(works.iter().filter(is_purged)) {
        let order = decide::removal(&work.spec, Removal::Orphaned, Timestamp::now());
        orders::give(hub, &absent(key, &work.spec.bundle), Some(work), order).await?;
    }
    grant(hub, key, cluster, works).await
}

fn is_stray(hub: &Hub, key: &ClusterKey, work: &Work) -> bool {
    hub.index.fleet().bundle(&key.beside(&work.spec.bundle)).is_none()
}

/// Asks the API server, since the index may only be behind on a Cluster that has just joined.
async fn is_gone(hub: &Hub, key: &ClusterKey) -> Result<bool, ApiError> {
    let cluster: Option<Cluster> = hub.kube.get(&key.workspace, &key.name).await?;
    Ok(cluster.is_none_or(|cluster| cluster.metadata.deletion_timestamp.is_some()))
}

fn absent(key: &ClusterKey, name: &BundleName) -> Bundle {
    Bundle { metadata: labelled(&key.workspace, name, []), spec: Default::default(), status: None }
}

/// True if there was a request.
async fn grant(hub: &Hub, key: &ClusterKey, cluster: &Cluster, works: &[Arc<Work>]) -> Result<bool, ApiError> {
    let Some(Request { ask: Ask::Orphans { bundles, forget }, by, .. }) = Request::on(&cluster.metadata) else {
        return Ok(false);
    };
    // The request may be older than a Bundle that is about to take the orphan on.
    let is_wanted = |name: &BundleName| {
        let fleet = hub.index.fleet();
        let view = fleet.view(&key.workspace);
        view.bundle(name).is_some_and(|it| {
            fairlead_render::is_target(&it.spec.reach(), Some(&it.spec), &Facts::of(cluster, view.groups()))
        })
    };
    for name in Vec::from_iter(bundles.iter().filter(|name| !is_wanted(name))) {
        let stray = works
            .iter()
            .find(|work| work.spec.bundle == *name && work.spec.removal.is_none() && is_stray(hub, key, work));
        let mut order = match stray {
            Some(work) => decide::removal(&work.spec, Removal::Orphaned, Timestamp::now()),
            None => decide::orphan_removal(name, &key.name, Timestamp::now()),
        };
        order.terms.abandon = forget;
        match orders::give(hub, &absent(key, name), stray.map(|work| &**work), order).await {
            // It has a Work and a Bundle, so it is no orphan any more.
            Err(error) if error.is_conflict() && stray.is_none() => {}
            Err(error) => return Err(error),
            Ok(_) => {
                audit!("removal", key.workspace, bundle = %name, cluster = %key.name, forget, by, "ended an orphan")
            }
        }
    }
    let metadata = json!({"resourceVersion": cluster.resource_version(), "annotations": {REQUEST_ANNOTATION: null}});
    hub.learn::<Cluster>(hub.kube.merge(&key.workspace, &key.name, &json!({"metadata": metadata})).await?);
    Ok(true)
}
