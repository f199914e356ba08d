//! A GitRepo's ImageScans: those that its files ask for, the images that all of them have picked, and what came of those.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use fairlead_render::{draft::own_labels, repository::Pattern};
use fairlead_shared::{
    api::{COMMITTED, Conditions, FileError, GIT_REPO_LABEL, GitRepo, ImageScan, ImageScanSpec, READY, condition},
    kube::{ApiError, labelled},
    text::count,
};
use kube::ResourceExt;

use super::{
    RepoKey,
    poll::{Marking, Rival},
    reading::{Reading, file_error},
};
use crate::{app::Hub, imagescan::Image};

pub struct Scans(Vec<Arc<ImageScan>>);

fn marker(scan: &ImageScan) -> String {
    scan.spec.tag_name.clone().unwrap_or_else(|| scan.name_any())
}

fn disagree(one: &ImageScan, other: &ImageScan) -> bool {
    let choice = |it: &ImageScan| (it.spec.image.clone(), it.spec.policy.clone(), it.spec.filter.clone());
    marker(one) == marker(other) && choice(one) != choice(other)
}

fn picked(scan: &ImageScan) -> Option<Image> {
    let status = scan.status.as_ref().filter(|status| Some(status.observed_generation) == scan.metadata.generation)?;
    condition(&status.conditions, READY).filter(|ready| ready.status == "True")?;
    Image::new(&scan.spec.image, &status.latest_tag, &status.latest_digest)
}

impl Scans {
    pub fn of(hub: &Hub, key: &RepoKey) -> Self {
        let fleet = hub.index.fleet();
        Self(
            fleet
                .scans
                .within(&key.workspace)
                .filter(|it| it.spec.git_repo.as_ref() == Some(&key.name))
                .cloned()
                .collect(),
        )
    }

    /// Another scan that would write something else to the same markers.
    fn rival(&self, scan: &ImageScan) -> Option<&Arc<ImageScan>> {
        self.0.iter().find(|other| disagree(scan, other))
    }

    pub fn rivals_beside(&self, hub: &Hub, key: &RepoKey, repo: &GitRepo) -> Vec<Rival> {
        let fleet = hub.index.fleet();
        let rival = |other: &Arc<ImageScan>| {
            let theirs =
                &fleet.repos.get(&key.workspace, other.spec.git_repo.as_ref().filter(|it| **it != key.name)?)?.spec;
            let paths = Pattern::all(&theirs.paths).ok()?;
            let is_same_branch = (&theirs.repo, &theirs.reference) == (&repo.spec.repo, &repo.spec.reference);
            is_same_branch.then(|| Rival { scan: other.name_any(), marker: marker(other), paths })
        };
        let others = fleet.scans.within(&key.workspace).filter(|other| self.0.iter().any(|own| disagree(own, other)));
        others.filter_map(rival).collect()
    }

    pub fn images(&self) -> BTreeMap<String, Image> {
        self.0
            .iter()
            .filter(|scan| self.rival(scan).is_none())
            .filter_map(|scan| Some((marker(scan), picked(scan)?)))
            .collect()
    }

    /// Tells each scan whether its image is in the repository. `marking` is what came of `images`.
    pub async fn report(
        &self,
        hub: &Hub,
        images: &BTreeMap<String, Image>,
        marking: Option<&Result<Marking, String>>,
    ) -> Result<(), ApiError> {
        for scan in &self.0 {
            let (name, mut status) = (marker(scan), scan.status.clone().unwrap_or_default());
            let marking = marking.filter(|_| picked(scan).is_some_and(|image| images.get(&name) == Some(&image)));
            let (holds, reason, message) = match (self.rival(scan), marking) {
                (Some(rival), _) => {
                    (false, "NameTaken", format!("ImageScan {} has the tagName {name} too", rival.name_any()))
                }
                (_, Some(Err(cause))) => (false, "CommitFailed", cause.clone()),
                (_, Some(Ok(Marking { commit, fields, changed }))) => {
                    if changed.contains(&name) {
                        status.last_commit = commit.clone();
                    }
                    match fields.get(&name) {
                        Some(fields) => {
                            (true, COMMITTED, format!("{} is in {}", status.latest_tag, count(*fields, "field")))
                        }
                        None => (false, "NoMarkers", format!("no field is marked # {{\"$imagescan\": \"{name}\"}}")),
                    }
                }
                (None, None) => continue,
            };
            let committed = Conditions::now(&**scan, &status.conditions).make(COMMITTED, holds, reason, &message);
            crate::imagescan::write_status(hub, scan, status, vec![committed]).await?;
        }
        Ok(())
    }
}

/// Makes the ImageScans that the files ask for, and with `may_delete` removes those that they no longer do.
pub async fn sync(
    hub: &Hub,
    key: &RepoKey,
    repo: &GitRepo,
    reading: &Reading,
    may_delete: bool,
) -> Result<Vec<FileError>, ApiError> {
    let mut live: HashMap<_, _> =
        hub.index.fleet().scans.within(&key.workspace).map(|it| (it.name_any(), it.clone())).collect();
    let is_ours = |scan: &ImageScan| scan.labels().get(GIT_REPO_LABEL).is_some_and(|repo| *repo == *key.name);
    let mut errors = Vec::new();
    for (bundle, found) in &reading.found {
        for (index, spec) in found.directory.image_scans.iter().enumerate() {
            let (name, labels) = (format!("{bundle}-{index}"), own_labels(repo));
            let spec = ImageScanSpec { git_repo: Some(key.name.clone()), ..spec.clone() };
            let mut scan = ImageScan { metadata: labelled(&key.workspace, &name, []), spec, status: None };
            scan.metadata.labels = Some(labels);
            let mut refuse = |cause: String| {
                errors.push(file_error(&found.folder, Some(bundle), "", &format!("imageScans[{index}]: {cause}")))
            };
            let stored = match live.remove(&name) {
                Some(live) if !is_ours(&live) => {
                    Err(format!("ImageScan {name} exists, and does not come from this GitRepo"))
                }
                Some(live)
                    if live.spec == scan.spec
                        && scan.labels().iter().all(|(key, it)| live.labels().get(key) == Some(it)) =>
                {
                    continue;
                }
                Some(live) => {
                    scan.metadata.resource_version = live.resource_version();
                    Ok(hub.kube.replace(&scan).await)
                }
                None => Ok(hub.kube.create(&scan).await),
            };
            match stored {
                Ok(Ok(stored)) => hub.learn(stored),
                Ok(Err(error)) if error.code() == Some(422) => refuse(error.to_string()),
                Ok(Err(error)) => return Err(error),
                Err(cause) => refuse(cause),
            }
        }
    }
    for scan in live.values().filter(|scan| may_delete && is_ours(scan)) {
        hub.kube.delete_unchanged::<ImageScan>(&scan.metadata).await?;
    }
    Ok(errors)
}
