//! From a Bundle's spec to a stored revision.
//!
//! Content is stored first and the history last, so the history never names what is not there. A spec that has been
//! rendered before is known by the digest of its snapshot, across restarts too, and is not rendered again.

mod history;

use std::sync::Arc;

use fairlead_shared::{
    api::{Bundle, BundleSpec, Work},
    content::{Blob, FormatError, Source, StoreError},
    json,
    kube::ApiError,
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;

pub use self::history::{History, Revision};
use crate::{app::Hub, index::BundleKey};

const SNAPSHOT_FORMAT: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum RevisionError {
    #[error("{0}")]
    Render(#[from] fairlead_render::Error),
    #[error("spec.source: {0}. `hubctl apply` stores the files again")]
    Source(StoreError),
    #[error("spec.source: these are not a directory's files: {0}")]
    SourceFormat(FormatError),
    #[error("cannot store the revision: {0}")]
    Store(#[from] StoreError),
    #[error("cannot read or write the revision history: {0}")]
    Api(#[from] ApiError),
    #[error("cannot read ConfigMap {0}: {1}")]
    History(String, FormatError),
}

impl RevisionError {
    /// Whether only a change to the Bundle can mend it.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Render(_) | Self::SourceFormat(_))
    }
}

pub async fn load(hub: &Hub, key: &BundleKey) -> Result<History, RevisionError> {
    let name = History::name(key);
    let map: Option<ConfigMap> = hub.kube.get(&key.workspace, &name).await?;
    map.map_or(Ok(History::default()), |map| History::read(&map).map_err(|error| RevisionError::History(name, error)))
}

/// Makes the Bundle's spec the latest revision in `history`, unless it is already, and returns the stored history.
pub async fn revise(hub: &Hub, key: &BundleKey, bundle: &Bundle, history: &History) -> Result<History, RevisionError> {
    let spec = BundleSpec { targets: Vec::new(), ..bundle.spec.clone() };
    let snapshot = Blob::new(json::bytes(&serde_json::json!({"format": SNAPSHOT_FORMAT, "spec": spec})));
    let latest = history.latest();
    let unchanged = latest.filter(|latest| latest.snapshot == snapshot.digest());
    let is_stored = match unchanged {
        Some(latest) => match hub.contents.store(&key.workspace).get(latest.content).await {
            Err(error @ StoreError::Api(_)) => return Err(error.into()),
            found => found.is_ok(),
        },
        None => false,
    };

    let mut revised = history.clone();
    revised.targets = bundle.spec.targets.clone();
    if !is_stored {
        let content = render(hub, key, &spec).await?;
        // What is being stored again after a loss must not lean on anything else that may be lost.
        let like = latest.filter(|_| unchanged.is_none());
        let (snapshot, content) = tokio::try_join!(
            hub.contents.put(&key.workspace, snapshot, like.map(|like| like.snapshot)),
            hub.contents.put(&key.workspace, content, like.map(|like| like.content)),
        )?;
        if unchanged.is_none_or(|latest| latest.content != content) {
            let works = works_of(hub, key);
            let newest = works.iter().map(|work| work.spec.revision).chain(latest.map(|latest| latest.number)).max();
            // A history that was not restored with its Works must not make their old content a new revision.
            let known = works
                .iter()
                .map(|work| &work.spec)
                .filter(|work| latest.is_none() && work.content == content && work.removal.is_none());
            let (number, created) = known
                .map(|work| (work.revision, work.ordered_at.0))
                .min()
                .unwrap_or((newest.unwrap_or(0).saturating_add(1), Timestamp::now()));
            let held = works.iter().filter_map(|work| work.status.as_ref()?.report.revision);
            let in_use = works.iter().map(|work| work.spec.revision).chain(held).collect();
            let source = spec.source.map(|source| source.digest);
            revised.push(Revision { number, created, snapshot, source, content }, &in_use);
            tracing::info!(bundle = %key, revision = number, "new revision");
        }
    }
    if revised != *history {
        let map = revised.to_config_map(key);
        match latest {
            Some(_) => hub.kube.put(&map).await?,
            None => hub.kube.create(&map).await?,
        };
    }
    Ok(revised)
}

async fn render(hub: &Hub, key: &BundleKey, spec: &BundleSpec) -> Result<Blob, RevisionError> {
    let source = match &spec.source {
        Some(source) => {
            let stored = hub.contents.store(&key.workspace).get(source.digest).await.map_err(RevisionError::Source)?;
            Source::decode(&stored.blob).map_err(RevisionError::SourceFormat)?
        }
        None => Source::default(),
    };
    let rendered = tokio::task::block_in_place(|| fairlead_render::render(spec, &source).map(|done| done.encode()));
    hub.metrics.rendered(rendered.is_ok());
    Ok(rendered?)
}

fn works_of(hub: &Hub, key: &BundleKey) -> Vec<Arc<Work>> {
    let fleet = hub.index.fleet();
    fleet.clusters_beside(key).iter().filter_map(|name| fleet.work(&key.beside(name), &key.name)).collect()
}
