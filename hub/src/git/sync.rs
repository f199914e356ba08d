//! Makes a GitRepo's Bundles what a commit says.
//!
//! Every write comes before any deletion, and no Bundle is deleted while any directory cannot be stored: it may be
//! where the objects have gone.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use fairlead_render::draft::{Draft, confine, draft};
use fairlead_shared::{
    api::{
        Bundle, BundleSpec, COMMIT_ANNOTATION, FileError, GitRepo, PATH_ANNOTATION, PAUSED_IN_FILES, READY,
        SHARD_LABEL, condition,
    },
    kube::{ApiError, JSON_PATCH, Typed, labelled},
    name::BundleName,
    schedule::Donors,
};
use futures::{StreamExt, stream};
use kube::ResourceExt;
use serde_json::json;

use super::{
    RepoKey,
    reading::{Found, Reading, file_error},
    removal::Removals,
};
use crate::app::Hub;

/// The labels that came from the files, so that one which a commit drops can be told from one added by hand.
const LABELS_ANNOTATION: &str = "fairlead.dev/labels";

/// What the API server made of the last draft of each Bundle. It may store a spec in other words, or refuse it, and
/// neither is a reason to write the same again before the next poll.
pub type Answers = HashMap<BundleName, (Draft, Result<BundleSpec, String>)>;

pub struct Plan {
    pub writes: Vec<Write>,
    confinements: Vec<Confinement>,
    pub removals: Removals,
    pub errors: Vec<FileError>,
}

/// A Bundle that has no draft, and the spec that brings it under the GitRepo's present settings.
struct Confinement {
    live: Arc<Bundle>,
    spec: BundleSpec,
}

pub struct Write {
    name: BundleName,
    draft: Draft,
    live: Option<Arc<Bundle>>,
}

fn is_paused_in_files(bundle: &Bundle) -> bool {
    bundle.annotations().contains_key(PAUSED_IN_FILES)
}

/// The donors that a Bundle may still be owed objects from, since some cluster has not had its last change.
fn unpaid(bundle: &Bundle) -> Donors {
    let ready = bundle.observed().and_then(|it| condition(&it.conditions, READY));
    if ready.is_some_and(|it| it.reason == READY) { Donors::default() } else { Donors::of(bundle) }
}

impl Write {
    fn changes_substance(&self) -> bool {
        self.live.as_ref().is_none_or(|live| live.spec.substance() != self.draft.spec.substance())
    }

    fn is_needed(&self, folder: &str, stored: &BundleSpec) -> bool {
        let Some(live) = &self.live else { return true };
        let paused = self.draft.spec.paused || live.is_paused_by_hand();
        live.spec != BundleSpec { paused, ..stored.clone() }
            || is_paused_in_files(live) != self.draft.spec.paused && !live.is_paused_by_hand()
            || *live.labels() != self.labels()
            || live.annotations().get(PATH_ANNOTATION).map(String::as_str) != Some(folder)
    }

    fn labels(&self) -> BTreeMap<String, String> {
        let Some(live) = &self.live else { return self.draft.labels.clone() };
        let ours: Vec<_> = live.annotations().get(LABELS_ANNOTATION).iter().flat_map(|keys| keys.split(',')).collect();
        let by_hand =
            live.labels().clone().into_iter().filter(|(key, _)| key != SHARD_LABEL && !ours.contains(&&**key));
        by_hand.chain(self.draft.labels.clone()).collect()
    }

    fn depends_on(&self, other: &Self) -> bool {
        self.draft.spec.depends_on.iter().any(|entry| {
            entry.name.as_ref() == Some(&other.name)
                || other.name != self.name && entry.selector.as_ref().is_some_and(|it| it.matches(&other.draft.labels))
        })
    }
}

impl Plan {
    /// `bundles` are all those of the workspace.
    pub fn new(
        repo: &GitRepo,
        reading: &Reading,
        bundles: &[Arc<Bundle>],
        answers: &Answers,
        removals: Removals,
    ) -> Self {
        let (own_name, mut errors, mut writes) = (repo.name_any(), reading.errors.clone(), Vec::new());
        let by_name: HashMap<_, _> = bundles.iter().map(|bundle| (bundle.name_any(), bundle)).collect();
        let mut without_draft: Vec<_> = removals.bundles().cloned().collect();
        for (name, Found { folder, directory }) in &reading.found {
            let live = by_name.get(&**name).copied().cloned();
            let draft = match live.as_ref().map(|live| (live.git_repo(), &live.metadata.deletion_timestamp)) {
                Some((_, Some(_))) => {
                    Err(format!("Bundle {name} is being deleted, and is made again once it has gone"))
                }
                Some((None, _)) => Err(format!("Bundle {name} exists, and does not come from this GitRepo")),
                Some((Some(other), _)) if other != own_name => Err(format!("Bundle {name} belongs to GitRepo {other}")),
                _ => draft(repo, directory),
            };
            let planned = draft.and_then(|draft| {
                let answer = answers.get(name).filter(|(answered, _)| *answered == draft);
                let stored = answer.map_or_else(|| Ok(draft.spec.clone()), |(_, answer)| answer.clone())?;
                let write = Write { name: name.clone(), draft, live };
                Ok((write.is_needed(folder, &stored) || !directory.source.files.is_empty()).then_some(write))
            });
            match planned {
                Ok(write) => writes.extend(write),
                Err(cause) => {
                    errors.push(file_error(folder, Some(name), "", &cause));
                    without_draft.extend(by_name.get(&**name).copied().cloned());
                }
            }
        }
        let mut confinements = Vec::new();
        for live in without_draft {
            let is_ours = live.git_repo() == Some(&own_name) && live.metadata.deletion_timestamp.is_none();
            let spec = confine(&repo.spec, &live.spec);
            if is_ours && spec != live.spec {
                confinements.push(Confinement { live, spec });
            }
        }
        Self { writes, confinements, removals, errors }
    }

    /// Whether one Bundle could prune an object that another is about to get.
    pub fn may_move_objects(&self) -> bool {
        let (changed, donors) =
            (self.writes.iter().filter(|write| write.changes_substance()).count(), self.donors().len());
        changed > 0 && (!self.errors.is_empty() || donors > 0 && changed + self.removals.bundles().count() > 1)
    }

    fn donors(&self) -> BTreeSet<String> {
        let changed = self.writes.iter().filter(|write| write.changes_substance()).filter_map(|it| it.live.as_ref());
        changed.chain(self.removals.bundles()).flat_map(|it| unpaid(it).0.into_iter().chain([it.name_any()])).collect()
    }

    /// Stores the Bundles, those first that others depend on. With `is_catching_up`, an earlier commit has been stored only
    /// in part, so any other Bundle may have lost objects to these.
    pub async fn write(
        &mut self,
        hub: &Hub,
        key: &RepoKey,
        reading: &mut Reading,
        answers: &mut Answers,
        is_catching_up: bool,
    ) -> Result<(), ApiError> {
        let donors = if is_catching_up { Donors::all() } else { Donors(self.donors()) };
        let mut left = std::mem::take(&mut self.writes);
        while !left.is_empty() {
            let waits: Vec<_> = left.iter().map(|write| left.iter().any(|other| write.depends_on(other))).collect();
            let (is_cycle, mut waits) = (!waits.contains(&false), waits.into_iter());
            let layer: Vec<_> = left.extract_if(.., |_| waits.next() == Some(false) || is_cycle).collect();
            let read = &*reading;
            let stores = stream::iter(layer).map(async |write| (store(hub, key, read, &write, &donors).await, write));
            let stored: Vec<_> = stores.buffer_unordered(hub.workers()).boxed().collect().await;
            let mut failure = Ok(());
            for (result, Write { name, draft, .. }) in stored {
                let Some(found) = reading.found.get_mut(&name) else { continue };
                match result {
                    Ok(spec) => {
                        found.directory.source = Default::default();
                        answers.insert(name, (draft, Ok(spec)));
                    }
                    Err(error) if is_refusal(&error) => {
                        self.errors.push(file_error(&found.folder, Some(&name), "", &error.to_string()));
                        answers.insert(name, (draft, Err(error.to_string())));
                    }
                    Err(error) => failure = Err(error),
                }
            }
            failure?;
        }
        answers.retain(|name, _| reading.found.contains_key(name));
        self.confine(hub).await
    }

    async fn confine(&mut self, hub: &Hub) -> Result<(), ApiError> {
        for Confinement { live, spec } in std::mem::take(&mut self.confinements) {
            let patch = json!([
                {"op": "test", "path": "/metadata/uid", "value": live.uid()},
                {"op": "test", "path": "/metadata/generation", "value": live.metadata.generation},
                {"op": "add", "path": "/spec", "value": spec},
            ]);
            match hub.kube.patch(&live.path(), JSON_PATCH, &patch).await.map_err(ApiError::failed_test_as_conflict) {
                Ok(answer) => hub.learn(fairlead_shared::json::parse::<Bundle>(&answer)?),
                Err(error) if is_refusal(&error) => {
                    let folder = live.annotations().get(PATH_ANNOTATION).map_or("", String::as_str);
                    self.errors.push(file_error(folder, live.name_any().parse().ok().as_ref(), "", &error.to_string()));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

/// Whether the same write would fail again.
fn is_refusal(error: &ApiError) -> bool {
    matches!(error.code(), Some(400 | 403 | 413 | 422))
}

/// Gives the spec as it was stored.
async fn store(
    hub: &Hub,
    key: &RepoKey,
    reading: &Reading,
    write: &Write,
    donors: &Donors,
) -> Result<BundleSpec, ApiError> {
    let (Found { folder, directory }, live) = (&reading.found[&write.name], write.live.as_deref());
    if !directory.source.files.is_empty() {
        let like = live.and_then(|live| Some(live.spec.source.as_ref()?.digest));
        hub.contents.put(&key.workspace, directory.source.encode(), like).await.map_err(|error| match error {
            fairlead_shared::content::StoreError::Api(error) => error,
            other => ApiError::Unreachable(other.to_string()),
        })?;
    }
    let mut annotations = live.map(|live| live.annotations().clone()).unwrap_or_default();
    let mut annotate = |key: &str, value: Option<String>| match value {
        Some(value) => annotations.insert(key.into(), value),
        None => annotations.remove(key),
    };
    let is_paused_by_hand = live.is_some_and(Bundle::is_paused_by_hand);
    annotate(PATH_ANNOTATION, Some(folder.clone()));
    annotate(PAUSED_IN_FILES, (write.draft.spec.paused && !is_paused_by_hand).then(|| "true".into()));
    annotate(LABELS_ANNOTATION, Some(write.draft.labels.keys().map(String::as_str).collect::<Vec<_>>().join(",")));
    if write.changes_substance() {
        let mut all = live.map(unpaid).unwrap_or_default();
        all.0.extend(donors.0.iter().filter(|donor| **donor != *write.name).cloned());
        annotate(Donors::ANNOTATION, (!all.0.is_empty()).then(|| all.to_string()));
        annotate(COMMIT_ANNOTATION, Some(reading.commit.clone()));
    }
    let spec = BundleSpec { paused: write.draft.spec.paused || is_paused_by_hand, ..write.draft.spec.clone() };
    let answer = match live {
        // Its status changes all the time, so this is guarded by what it was decided on and not by a resourceVersion.
        Some(live) => {
            let test = |path: &str, value| json!({"op": "test", "path": path, "value": value});
            let add = |path: &str, value| json!({"op": "add", "path": path, "value": value});
            let patch = [
                test("/metadata/generation", json!(live.metadata.generation)),
                test("/metadata/labels", json!(live.metadata.labels)),
                test("/metadata/annotations", json!(live.metadata.annotations)),
                add("/metadata/labels", json!(write.labels())),
                add("/metadata/annotations", json!(annotations)),
                add("/spec", json!(spec)),
            ];
            let patched = hub.kube.patch(&live.path().query("fieldValidation", "Strict"), JSON_PATCH, &patch).await;
            patched.map_err(ApiError::failed_test_as_conflict)?
        }
        None => {
            let mut metadata = labelled(&key.workspace, &write.name, []);
            (metadata.labels, metadata.annotations) = (Some(write.labels()), Some(annotations));
            let path = Bundle::collection(&key.workspace).query("fieldValidation", "Strict");
            hub.kube.post(&path, &Bundle { metadata, spec, status: None }).await?
        }
    };
    let stored: Bundle = fairlead_shared::json::parse(&answer)?;
    let spec = stored.spec.clone();
    hub.learn(stored);
    Ok(spec)
}
