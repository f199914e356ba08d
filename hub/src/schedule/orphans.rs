//! Turns a person's request to delete or forget a cluster's orphans into removal orders.

use fairlead_shared::{
    api::{Ask, Bundle, Cluster, REQUEST_ANNOTATION, Request},
    kube::{ApiError, labelled},
};
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use super::{decide, orders};
use crate::{app::Hub, audit::audit, index::ClusterKey};

/// True if there was a request.
pub async fn grant(hub: &Hub, key: &ClusterKey, cluster: &Cluster) -> Result<bool, ApiError> {
    let Some(Request { ask: Ask::Orphans { bundles, forget }, by, .. }) = Request::on(&cluster.metadata) else {
        return Ok(false);
    };
    for name in &bundles {
        let absent = Bundle { metadata: labelled(&key.workspace, name, []), spec: Default::default(), status: None };
        match orders::give(hub, &absent, None, decide::orphan_removal(name, &key.name, forget, Timestamp::now())).await
        {
            // It has a Work, so it is no orphan any more.
            Err(error) if error.is_conflict() => {}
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
