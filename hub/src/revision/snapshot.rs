//! All that a revision deploys, fixed at one moment: the spec, the charts that its ranges resolved to, and the values that
//! it read on the hub.

use std::collections::BTreeMap;

use fairlead_render::{Chart, Fault, Inputs, Supplied, Wants, gather};
use fairlead_shared::{
    api::BundleSpec,
    content::{Blob, Digest, Source, read_versioned},
    json,
    name::Workspace,
};

use serde::{Deserialize, Serialize};

use super::RevisionError;
use crate::app::Hub;

const FORMAT: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Snapshot {
    format: u32,
    /// Its substance alone.
    pub spec: BundleSpec,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub charts: BTreeMap<String, Digest>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    values: BTreeMap<String, Supplied>,
}

impl Snapshot {
    /// The charts of `earlier` stand if its spec is the same: new values are no reason to take a newer chart.
    pub async fn take(
        hub: &Hub,
        workspace: &Workspace,
        spec: BundleSpec,
        earlier: Option<Digest>,
    ) -> Result<Self, RevisionError> {
        let wants = Wants::of(&spec);
        let (values, charts) = (gather::values(&hub.kube, workspace, &wants).await??, wants.charts);
        let mut snapshot = Self { format: FORMAT, spec, charts: BTreeMap::new(), values };
        if charts.is_empty() {
            return Ok(snapshot);
        }
        let earlier = match earlier {
            Some(earlier) => present(Self::load(hub, workspace, earlier).await)?,
            None => None,
        };
        let source = snapshot.source(hub, workspace).await?;
        for (key, (field, helm)) in charts {
            let known = earlier.as_ref().and_then(|earlier| earlier.charts.get(&key).copied());
            let standing = known.filter(|_| earlier.as_ref().is_some_and(|earlier| earlier.spec == snapshot.spec));
            let digest = match standing {
                Some(digest) if present(hub.contents.get(workspace, digest).await.map_err(Into::into))?.is_some() => {
                    digest
                }
                _ => {
                    let mut keyring = gather::keyring(&hub.kube, workspace, &snapshot.spec, (&field, &helm)).await?;
                    keyring.0.iter_mut().for_each(|(_, it)| *it = hub.trusting(std::mem::take(it)));
                    let source = source.clone();
                    let chart = hub.pool.run(move || fairlead_render::fetch(&field, &helm, &source, &keyring)).await?;
                    hub.contents.put(workspace, chart.files.encode(), known).await?
                }
            };
            snapshot.charts.insert(key, digest);
        }
        Ok(snapshot)
    }

    pub fn encode(&self) -> Blob {
        Blob::new(json::bytes(self))
    }

    pub async fn load(hub: &Hub, workspace: &Workspace, digest: Digest) -> Result<Self, RevisionError> {
        Ok(read_versioned(hub.contents.get(workspace, digest).await?.blob.bytes(), FORMAT)?)
    }

    pub async fn inputs(&self, hub: &Hub, workspace: &Workspace) -> Result<Inputs, RevisionError> {
        let mut inputs =
            Inputs { source: self.source(hub, workspace).await?, charts: BTreeMap::new(), values: self.values.clone() };
        for (key, digest) in &self.charts {
            let files = Source::decode(&hub.contents.get(workspace, *digest).await?.blob)?;
            let chart = tokio::task::block_in_place(|| Chart::new(files)).map_err(|cause| Fault::at(key, cause))?;
            inputs.charts.insert(key.clone(), chart);
        }
        Ok(inputs)
    }

    async fn source(&self, hub: &Hub, workspace: &Workspace) -> Result<Source, RevisionError> {
        let Some(source) = &self.spec.source else { return Ok(Source::default()) };
        Ok(Source::decode(&hub.contents.get(workspace, source.digest).await.map_err(RevisionError::Source)?.blob)?)
    }
}

/// `None` for what has been lost from the store. Not being able to ask is still an error.
pub fn present<T>(loaded: Result<T, RevisionError>) -> Result<Option<T>, RevisionError> {
    match loaded {
        Err(error @ RevisionError::Store(fairlead_shared::content::StoreError::Api(_))) => Err(error),
        loaded => Ok(loaded.ok()),
    }
}
