//! From a Bundle's spec to a stored revision.
//!
//! Content is stored first and the history last, so the history never names what is not there. A spec that has been
//! rendered before is known by the digest of its snapshot, across restarts too, and is not rendered again.

mod deliveries;
mod pool;
mod remembered;
mod renders;
mod snapshot;
mod undecided;

use std::sync::Arc;

use fairlead_render::{Fault, Recipe};
use fairlead_shared::{
    api::{Bundle, COMMIT_ANNOTATION, Work},
    content::{Blob, FormatError, StoreError},
    facts::Facts,
    history::{History, Revision},
    kube::ApiError,
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use tokio::time::Instant;

use self::snapshot::{Snapshot, present};
pub use self::{
    deliveries::{Deliveries, Delivery, Recipient},
    pool::Pool,
    remembered::Remembered,
    renders::{Holdup, Renders},
};
use crate::{app::Hub, audit::audit, index::BundleKey};

#[derive(Debug, thiserror::Error)]
pub enum RevisionError {
    #[error("{0}")]
    Render(#[from] fairlead_render::Error),
    /// A chart or values that could not be had.
    #[error("{0}")]
    Fetch(#[from] Fault),
    #[error("spec.source: {0}. `hubctl apply` or `hubctl sync` stores the files again")]
    Source(StoreError),
    #[error("stored content cannot be used: {0}")]
    Format(#[from] FormatError),
    #[error("cannot read or store the revision: {0}")]
    Store(#[from] StoreError),
    #[error("cannot read or write what the revision needs: {0}")]
    Api(#[from] ApiError),
    #[error("cannot read ConfigMap {0}: {1}")]
    History(String, FormatError),
}

impl RevisionError {
    /// Whether only a change to the Bundle can mend it.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Render(_) | Self::Format(_))
    }
}

pub async fn load(hub: &Hub, key: &BundleKey) -> Result<History, RevisionError> {
    let name = History::name(&key.name);
    let map: Option<ConfigMap> = hub.kube.get(&key.workspace, &name).await?;
    map.map_or(Ok(History::default()), |map| History::read(&map).map_err(|error| RevisionError::History(name, error)))
}

/// Fails if the stored history is not the one that this was made from.
pub async fn store(hub: &Hub, key: &BundleKey, history: &mut History) -> Result<(), ApiError> {
    let map = history.to_config_map(&key.workspace, &key.name);
    let stored =
        if history.resource_version.is_some() { hub.kube.put(&map).await } else { hub.kube.create(&map).await };
    history.resource_version = stored?.metadata.resource_version;
    Ok(())
}

/// Makes the Bundle's spec the latest revision in `history`, unless it is already, and returns the stored history.
///
/// With `is_restored`, a hub has seen this spec before, so if there is no history, that has been lost.
pub async fn revise(
    hub: &Hub,
    key: &BundleKey,
    bundle: &Bundle,
    history: &History,
    is_restored: bool,
) -> Result<History, RevisionError> {
    let (workspace, latest) = (&key.workspace, history.latest());
    fairlead_render::check(&bundle.spec)?;
    let spec = bundle.spec.substance();
    let snapshot = Snapshot::take(hub, workspace, spec, latest.map(|latest| latest.snapshot)).await?;
    let encoded = snapshot.encode();
    let unchanged = latest.filter(|latest| latest.snapshot == encoded.digest());
    let is_stored = match unchanged {
        Some(latest) => {
            let stored = hub.contents.store(workspace).get(latest.content.unwrap_or(latest.snapshot)).await;
            present(stored.map_err(Into::into))?.is_some()
        }
        None => false,
    };

    let mut revised = history.clone();
    revised.reach = bundle.spec.reach();
    if !is_stored {
        let rendered = render_for_all(hub, key, &snapshot).await?;
        // What is being stored again after a loss must not lean on anything else that may be lost.
        let like = latest.filter(|_| unchanged.is_none());
        let (digest, content) =
            tokio::try_join!(hub.contents.put(workspace, encoded, like.map(|like| like.snapshot)), async {
                let Some(rendered) = rendered else { return Ok(None) };
                hub.contents.put(workspace, rendered, like.and_then(|like| like.content)).await.map(Some)
            })?;
        if unchanged.is_none_or(|latest| latest.content != content) {
            let works = works_of(hub, key);
            let newest = works.iter().map(|work| work.spec.revision).chain(latest.map(|latest| latest.number)).max();
            // A history that was not restored with its Works must not make their old content a new revision.
            let known = works.iter().map(|work| &work.spec).filter(|work| latest.is_none() && work.removal.is_none());
            // Nothing says which spec a cluster's own render came from, so such a Bundle starts at its first stage.
            let known = known.filter(|work| content == Some(work.content));
            // In whole milliseconds, which leaves the microseconds for a revision's later orders.
            let now = Timestamp::from_millisecond(Timestamp::now().as_millisecond()).unwrap_or_default();
            let fresh = (newest.unwrap_or(0).saturating_add(1), now);
            let (number, created) = known.map(|work| (work.revision, work.ordered_at.0)).min().unwrap_or(fresh);
            let held = works.iter().filter_map(|work| work.status.as_ref()?.report.revision);
            let in_use = works.iter().map(|work| work.spec.revision).chain(held).collect();
            let (source, charts) =
                (snapshot.spec.source.map(|source| source.digest), snapshot.charts.into_values().collect());
            let commit = bundle.annotations().get(COMMIT_ANNOTATION).cloned();
            let last_order = works.iter().map(|work| work.spec.ordered_at.0).max().unwrap_or(Timestamp::UNIX_EPOCH);
            let known_at = (latest.is_none() && is_restored).then(|| last_order.min(created));
            let revision =
                Revision { known_at, commit, source, charts, content, ..Revision::new(number, created, digest) };
            revised.push(revision, &in_use);
        }
    }
    if revised != *history {
        store(hub, key, &mut revised).await?;
    }
    if let Some(new) = revised.latest().filter(|new| history.get(new.number).is_none()) {
        audit!("revision", workspace, bundle = %key.name, revision = new.number, commit = new.commit, "new revision");
    }
    Ok(revised)
}

/// `None` for a revision that has to be rendered for each cluster.
async fn render_for_all(hub: &Hub, key: &BundleKey, snapshot: &Snapshot) -> Result<Option<Blob>, RevisionError> {
    let inputs = snapshot.inputs(hub, &key.workspace).await?;
    if fairlead_render::varies(&snapshot.spec) {
        return Ok(None);
    }
    let recipe = Recipe::new(&snapshot.spec, &Facts::default()).map_err(fairlead_render::Error::from)?;
    let needs_program = recipe.needs_program();
    let began = Instant::now();
    let render = move || fairlead_render::render(&inputs, &recipe, None, None).map(|rendered| rendered.encode());
    // Plain manifests take moments, and should not wait behind other Bundles' charts.
    let rendered = if needs_program { hub.pool.run(render).await } else { tokio::task::block_in_place(render) };
    hub.metrics.rendered(rendered.is_ok(), began);
    Ok(Some(rendered?))
}

fn works_of(hub: &Hub, key: &BundleKey) -> Vec<Arc<Work>> {
    let fleet = hub.index.fleet();
    fleet.clusters_beside(key).iter().filter_map(|name| fleet.work(&key.beside(name), &key.name)).collect()
}
