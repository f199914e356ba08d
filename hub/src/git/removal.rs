//! The Bundles whose directories have gone, and the brake on deleting them.

use std::{collections::BTreeSet, sync::Arc};

use fairlead_render::repository::Pattern;
use fairlead_shared::{
    api::{ApprovalKind, Ask, Awaiting, Bundle, GitRepo, Listing, PATH_ANNOTATION, Request, id_of},
    json,
    kube::{ApiError, Typed},
    name::BundleName,
    text::count,
};
use kube::ResourceExt;
use serde_json::json;

use super::{RepoKey, reading::Reading};
use crate::{app::Hub, audit::audit, index::BundleKey};

pub struct Removals {
    /// Those that may have objects on a cluster.
    delivered: Vec<Arc<Bundle>>,
    /// Deleting these takes nothing from any cluster, so they need no brake and do not count in it.
    undelivered: Vec<Arc<Bundle>>,
    /// How many Bundles there were before the delivered ones went.
    pub total: u32,
}

/// Whether both its Works and its status show that no cluster has it. Either alone may be behind, or lost.
pub fn is_undelivered(hub: &Hub, bundle: &Bundle) -> bool {
    let (Some(key), Some(status)) = (BundleKey::of(bundle), bundle.observed()) else { return false };
    let counts = &status.clusters;
    let fleet = hub.index.fleet();
    let has_work = fleet.clusters_beside(&key).iter().any(|name| fleet.work(&key.beside(name), &key.name).is_some());
    !has_work && counts.failed + counts.pending == counts.targeted && counts.removing == 0
}

impl Removals {
    /// `bundles` are all those of the workspace.
    pub fn new(
        repo: &GitRepo,
        reading: &Reading,
        bundles: &[Arc<Bundle>],
        is_undelivered: impl Fn(&Bundle) -> bool,
    ) -> Self {
        let name = repo.name_any();
        let own = bundles.iter().filter(|it| it.git_repo() == Some(&name) && it.metadata.deletion_timestamp.is_none());
        let is_gone = |bundle: &&Arc<Bundle>| {
            bundle.name_any().parse().is_ok_and(|name: BundleName| !reading.found.contains_key(&name))
        };
        let (undelivered, delivered): (Vec<_>, Vec<_>) =
            own.clone().filter(is_gone).cloned().partition(|bundle| is_undelivered(bundle));
        let mut total = (own.count() - undelivered.len()) as u32;
        // The Bundles that came with a removal, or after it, do not make it a smaller one.
        let before = repo.status.as_ref().map_or(0, |status| status.last_whole);
        if before > 0 && !delivered.is_empty() {
            total = total.min(before);
        }
        Self { delivered, undelivered, total }
    }

    pub fn bundles(&self) -> impl Iterator<Item = &Arc<Bundle>> {
        self.delivered.iter().chain(&self.undelivered)
    }

    pub fn names(&self) -> BTreeSet<String> {
        self.bundles().map(|bundle| bundle.name_any()).collect()
    }

    /// Deletes them, except those for which that has to be approved first.
    pub async fn carry_out(
        &self,
        hub: &Hub,
        key: &RepoKey,
        repo: &GitRepo,
        reading: &Reading,
    ) -> Result<Option<Awaiting>, ApiError> {
        delete(hub, key, reading, &self.undelivered).await?;
        if let Some(why) = self.doubt(reading) {
            let id = id_of(&self.delivered.iter().map(|bundle| bundle.uid()).collect::<Vec<_>>());
            let Some(Request { by, .. }) = Request::on(&repo.metadata).filter(|it| it.ask == Ask::Approve(id.clone()))
            else {
                let bundles = count(self.delivered.len(), "Bundle");
                let message = format!("the removal of {bundles} waits for approval: {why}");
                let names = Listing::of(self.delivered.iter().map(|bundle| bundle.name_any()));
                return Ok(Some(Awaiting { kind: ApprovalKind::Removal, id, message, names }));
            };
            audit!("approval", key.workspace, gitrepo = %key.name, commit = reading.commit, what = "removal", by, "approved");
        }
        delete(hub, key, reading, &self.delivered).await?;
        Ok(None)
    }

    /// Why the removals look like a slip.
    fn doubt(&self, reading: &Reading) -> Option<String> {
        if self.delivered.len() > 1 && self.delivered.len() * 2 > self.total as usize {
            return Some(format!("that is most of its {}", self.total));
        }
        let path = reading.unmatched.first()?;
        let patterns = Pattern::all(&reading.of.paths).unwrap_or_default();
        let is_out_of_sight = |bundle: &Arc<Bundle>| {
            let folder = bundle.annotations().get(PATH_ANNOTATION);
            folder.is_none_or(|folder| !patterns.iter().any(|pattern| pattern.reaches(folder)))
        };
        self.delivered.iter().any(is_out_of_sight).then(|| format!("the path {path:?} matches no directory"))
    }
}

async fn delete(hub: &Hub, key: &RepoKey, reading: &Reading, bundles: &[Arc<Bundle>]) -> Result<(), ApiError> {
    for bundle in bundles {
        let answer = hub.kube.delete(&bundle.path(), &json!({"preconditions": {"uid": bundle.uid()}})).await?;
        if let Some(deleted) = answer.and_then(|answer| json::parse::<Bundle>(&answer).ok()) {
            hub.learn(deleted);
        }
        let bundle = bundle.name_any();
        audit!("removal", key.workspace, gitrepo = %key.name, commit = reading.commit, bundle, "deleted a Bundle");
    }
    Ok(())
}
