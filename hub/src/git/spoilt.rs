//! Finds the manifests that a commit has overwritten or emptied, and makes their directories errors.
//!
//! What a file was before is read from the Bundle's stored files, so the answer is the same after a restart.

use std::sync::Arc;

use fairlead_render::hollow;
use fairlead_shared::{
    api::{Bundle, PATH_ANNOTATION},
    content::{Digest, Source, StoreError},
    kube::ApiError,
};
use kube::ResourceExt;

use super::{
    RepoKey,
    reading::{Reading, file_error},
};
use crate::{
    app::Hub,
    index::BundleKey,
    revision::{self, RevisionError},
};

/// Leaves the reading as it was if the API server cannot be asked.
pub async fn refuse(hub: &Hub, key: &RepoKey, reading: &mut Reading, bundles: &[Arc<Bundle>]) -> Result<(), ApiError> {
    let mut errors = Vec::new();
    let mut spoilt_folders = Vec::new();
    for bundle in bundles {
        if bundle.git_repo() != Some(&key.name) || bundle.metadata.deletion_timestamp.is_some() {
            continue;
        }
        let Some(folder) = bundle.annotations().get(PATH_ANNOTATION) else { continue };
        let Some(files) = reading.hollow.get(folder) else { continue };
        let Some(bundle_key) = BundleKey::of(&**bundle) else { continue };
        let found = reading.found.get(&bundle_key.name);
        if found.is_some_and(|found| found.directory.spec.source == bundle.spec.source) {
            continue;
        }
        let earlier = earlier_sources(hub, &bundle_key, bundle).await?;
        // With its files lost from the store, nothing shows that a whole Bundle was meant to go.
        let is_in_doubt = earlier.is_empty() && found.is_none() && bundle.spec.source.is_some();
        for file in files {
            if is_in_doubt || earlier.iter().any(|source| hollow::is_manifest_in(source, file)) {
                errors.push(file_error(folder, Some(&bundle_key.name), file, hollow::CAUSE));
                spoilt_folders.push(folder);
            }
        }
    }
    reading.found.retain(|_, found| !spoilt_folders.contains(&&found.folder));
    reading.errors.extend(errors);
    reading.hollow.clear();
    Ok(())
}

/// The files of its spec, and those of its latest revision, which differ while the spec does not render.
async fn earlier_sources(hub: &Hub, key: &BundleKey, bundle: &Bundle) -> Result<Vec<Source>, ApiError> {
    let rendered = match revision::load(hub, key).await {
        Ok(history) => history.latest().and_then(|revision| revision.source),
        Err(RevisionError::Api(error)) => return Err(error),
        Err(_) => None,
    };
    let mut digests: Vec<Digest> = bundle.spec.source.iter().map(|source| source.digest).chain(rendered).collect();
    digests.dedup();
    let mut sources = Vec::new();
    for digest in digests {
        match hub.contents.get(&key.workspace, digest).await {
            Ok(stored) => sources.extend(Source::decode(&stored.blob).ok()),
            Err(StoreError::Api(error)) => return Err(error),
            Err(_) => {}
        }
    }
    Ok(sources)
}
