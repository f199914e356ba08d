//! The status of Clusters and Works. The replica that holds a cluster's stream writes them; while none does, a leader.
//!
//! Every write is guarded by the resourceVersion that it was computed from, and is skipped if it would change nothing.

mod cluster;
mod group;
mod platform;
mod unserved;
mod work;

use std::{fmt::Display, sync::Arc};

use fairlead_shared::kube::ApiError;

pub use self::{platform::Platforms, unserved::mark_unserved};
use crate::app::Hub;

pub async fn run(hub: &Arc<Hub>) {
    let clusters = hub.index.cluster_queue.run(
        || hub.workers(),
        |key| {
            let hub = hub.clone();
            async move { outcome("update the Cluster", &key, cluster::reconcile(&hub, &key).await) }
        },
    );
    let works = hub.index.work_queue.run(
        || hub.workers(),
        |key| {
            let hub = hub.clone();
            async move { outcome("update the Work of", &key, work::reconcile(&hub, &key).await) }
        },
    );
    tokio::join!(clusters, works);
}

/// The leader's part.
pub async fn run_groups(hub: &Arc<Hub>) {
    let groups = hub.index.group_queue.run(
        || hub.workers(),
        |key| {
            let hub = hub.clone();
            async move { outcome("update the ClusterGroup", &key, group::reconcile(&hub, &key).await) }
        },
    );
    groups.await;
}

/// Logs a failure for a queue to retry. A conflict or a vanished object only means that the index is a moment behind.
pub fn outcome(what: &str, key: &impl Display, result: Result<(), ApiError>) -> Result<(), ()> {
    result.map_err(|error| match error.is_conflict() || error.is_not_found() {
        true => tracing::debug!(%error, "cannot {what} {key}"),
        false => tracing::warn!(%error, "cannot {what} {key}"),
    })
}
