//! The leader's loop over GitRepos: poll, read the commit, make its Bundles, sum up.
//!
//! The last reading is kept, so a Bundle that is changed or deleted by hand is put right with no fetch, and a server
//! that is down changes nothing.

mod checkout;
mod poll;
mod reading;
mod remote;
mod removal;
mod scans;
mod spoilt;
mod summary;
mod sync;
mod webhook;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use fairlead_shared::{
    api::{Bundle, GitRepo, GitRepoStatus, SYNC_ANNOTATION},
    kube::ApiError,
    name::GitRepoName,
};
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::time::Instant;

pub use self::webhook::serve_webhooks;
use self::{
    checkout::Checkout,
    poll::{Marking, Poll},
    reading::{Reading, Subject, file_error},
    removal::Removals,
    scans::Scans,
    summary::Synced,
    sync::{Answers, Plan},
};
use crate::{app::Hub, imagescan::Image, index::Key, polling::Pace, revision::Pool, status::outcome};

type RepoKey = Key<GitRepoName>;

/// They spend their time waiting for servers.
const POLLS_AT_ONCE: usize = 8;

struct Repos {
    hub: Arc<Hub>,
    pool: Pool,
    memory: Mutex<HashMap<RepoKey, Memory>>,
}

/// What the leader remembers of one GitRepo. A poll rebuilds all of it.
#[derive(Default)]
struct Memory {
    uid: Option<String>,
    checkout: Option<Checkout>,
    reading: Option<Reading>,
    answers: Answers,
    pace: Pace,
    /// The generation and the sync request of the last poll, and why it failed.
    polled: (i64, String),
    failure: Option<String>,
    /// The images of the last poll, and what came of them.
    images: BTreeMap<String, Image>,
    marking: Option<Result<Marking, String>>,
}

pub async fn run(hub: &Arc<Hub>) {
    let repos = Arc::new(Repos { hub: hub.clone(), pool: Pool::new(POLLS_AT_ONCE), memory: Mutex::default() });
    let reconcile = |key: RepoKey| {
        let repos = repos.clone();
        async move { outcome("sync", &key, repos.reconcile(&key).await) }
    };
    hub.index.repo_queue.run(|| hub.workers(), reconcile).await;
}

impl Repos {
    fn latest(&self, key: &RepoKey) -> Option<Arc<GitRepo>> {
        let repo = self.hub.index.fleet().repos.get(&key.workspace, &key.name).cloned();
        repo.filter(|repo| self.hub.serves(&**repo) && repo.metadata.deletion_timestamp.is_none())
    }

    fn bundles(&self, key: &RepoKey) -> Vec<Arc<Bundle>> {
        self.hub.index.fleet().bundles.within(&key.workspace).cloned().collect()
    }

    async fn reconcile(&self, key: &RepoKey) -> Result<(), ApiError> {
        let earlier = self.memory.lock().remove(key);
        let Some(repo) = self.latest(key) else { return Ok(()) };
        let mut memory = earlier
            .filter(|it| it.uid == repo.uid())
            .unwrap_or_else(|| Memory { uid: repo.uid(), ..Memory::default() });
        let result = self.advance(key, &repo, &mut memory).await;
        if !repo.spec.paused {
            self.hub.index.repo_queue.add_after(key.clone(), memory.pace.due - Instant::now());
        }
        self.memory.lock().insert(key.clone(), memory);
        result
    }

    async fn advance(&self, key: &RepoKey, repo: &GitRepo, memory: &mut Memory) -> Result<(), ApiError> {
        let asked = repo.annotations().get(SYNC_ANNOTATION).cloned().unwrap_or_default();
        let (asked, images) =
            ((repo.metadata.generation.unwrap_or_default(), asked), Scans::of(&self.hub, key).images());
        let interval = repo.spec.interval.map_or(self.hub.config().git_interval, |it| it.0);
        if !repo.spec.paused && (asked != memory.polled || images != memory.images || memory.pace.is_due(interval)) {
            if images != memory.images || asked.0 != memory.polled.0 {
                (memory.images, memory.marking) = (images, None);
            }
            memory.answers.retain(|_, (_, answer)| answer.is_ok());
            memory.failure = self.poll(key, repo, memory).await.err();
            memory.pace.rest(interval, memory.failure.is_none());
        }
        memory.polled = asked;
        // A poll takes time, and a GitRepo that has been paused, changed or deleted meanwhile must write nothing.
        let is_same = |it: &Arc<GitRepo>| (it.uid(), it.metadata.generation) == (repo.uid(), repo.metadata.generation);
        let Some(repo) = self.latest(key).filter(is_same) else { return Ok(()) };

        let mut status = repo.status.clone().unwrap_or_default();
        let synced = match repo.spec.paused {
            true => Synced::default(),
            false => self.sync(key, &repo, memory, &mut status).await?,
        };
        (status.observed_generation, status.observed_sync) = memory.polled.clone();
        self.report(key, summary::complete(status, &repo, &self.bundles(key), synced, memory.failure.as_deref()))
            .await?;
        Scans::of(&self.hub, key).report(&self.hub, &memory.images, memory.marking.as_ref()).await
    }

    async fn poll(&self, key: &RepoKey, repo: &GitRepo, memory: &mut Memory) -> Result<(), String> {
        let credentials = self.hub.credentials(&key.workspace, repo.spec.secret_ref.as_ref()).await;
        let bundles = self.bundles(key);
        // Whoever asks for a sync may be doing so because a Bundle's files have been lost from the store.
        let is_doubted = |it: &Arc<Bundle>| it.git_repo() == Some(&key.name) && it.settled_revision().is_none();
        let is_asked = repo.annotations().get(SYNC_ANNOTATION).is_some_and(|asked| *asked != memory.polled.1);
        let is_doubted = |bundle: &Arc<Bundle>| is_asked && is_doubted(bundle);
        let stands = |it: &&Reading| {
            it.of == Subject::of(&repo.spec) && !bundles.iter().any(is_doubted) && !lacks_files(it, &bundles)
        };
        let poll = Poll {
            name: key.name.to_string(),
            spec: repo.spec.clone(),
            credentials: credentials.map_err(|cause| format!("spec.secretRef: {cause}"))?,
            read: memory.reading.as_ref().filter(stands).map(|it| (it.commit.clone(), it.reference.clone())),
            stored: bundles
                .iter()
                .filter(|it| !is_doubted(it))
                .filter_map(|it| Some(it.spec.source.as_ref()?.digest))
                .collect(),
            images: memory.images.clone(),
            rivals: Scans::of(&self.hub, key).rivals_beside(&self.hub, key, repo),
            marked: memory.marking.as_ref().and_then(|marking| Some(marking.as_ref().ok()?.commit.clone())),
        };
        let mut checkout = memory.checkout.take();
        let (polled, checkout) = self.pool.run(move || (poll.run(&mut checkout), checkout)).await;
        memory.checkout = checkout;
        self.hub.metrics.polled(polled.is_ok());
        let polled = polled.inspect_err(|error| {
            if memory.failure.as_ref() != Some(error) {
                tracing::warn!(gitrepo = %key, error, "cannot fetch");
            }
        })?;
        memory.checkout = Some(polled.checkout);
        memory.reading = polled.reading.or(memory.reading.take());
        memory.marking = polled.marking.or(memory.marking.take());
        Ok(())
    }

    async fn sync(
        &self,
        key: &RepoKey,
        repo: &GitRepo,
        memory: &mut Memory,
        status: &mut GitRepoStatus,
    ) -> Result<Synced, ApiError> {
        let (hub, bundles) = (&*self.hub, self.bundles(key));
        // What another ref had is not for this spec's targets and policy.
        let Some(reading) = memory.reading.as_mut().filter(|it| it.of == Subject::of(&repo.spec)) else {
            let errors = status.errors.first.iter().filter(|_| status.incomplete).cloned().collect();
            return Ok(Synced { errors, ..Synced::default() });
        };
        if lacks_files(reading, &bundles) {
            if memory.failure.is_none() {
                memory.pace.due = Instant::now();
            }
            return Ok(Synced { errors: reading.errors.clone(), is_behind: true, ..Synced::default() });
        }
        spoilt::refuse(hub, key, reading, &bundles).await?;
        let removals = Removals::new(repo, reading, &bundles, |bundle| removal::is_undelivered(hub, bundle));
        let mut plan = Plan::new(repo, reading, &bundles, &memory.answers, removals);
        let is_catching_up = status.incomplete;
        let left_out = plan.removals.names();
        status.last_whole = plan.removals.total;
        (status.commit, status.reference) = (reading.commit.clone(), reading.reference.clone());
        // This is stored first, so that it holds back pruning however the writes end.
        if plan.may_move_objects() && !status.incomplete {
            status.incomplete = true;
            let synced = Synced { errors: plan.errors.clone(), left_out: left_out.clone(), is_behind: true };
            self.report(key, summary::complete(status.clone(), repo, &bundles, synced, None)).await?;
        }
        plan.write(hub, key, reading, &mut memory.answers, is_catching_up).await?;
        status.incomplete = !plan.errors.is_empty();
        status.awaiting = match status.incomplete {
            true => None,
            false => plan.removals.carry_out(hub, key, repo, reading).await?,
        };
        let mut errors = scans::sync(hub, key, repo, reading, !status.incomplete).await?;
        errors.extend(
            reading
                .unmatched
                .iter()
                .map(|path| file_error(path, None, "", "this entry of `paths` matches no directory")),
        );
        errors.append(&mut plan.errors);
        Ok(Synced { errors, left_out, is_behind: false })
    }

    async fn report(&self, key: &RepoKey, status: GitRepoStatus) -> Result<(), ApiError> {
        let Some(repo) = self.latest(key).filter(|repo| repo.status.as_ref() != Some(&status)) else { return Ok(()) };
        self.hub.learn(self.hub.kube.replace_status(&GitRepo { status: Some(status), ..(*repo).clone() }).await?);
        Ok(())
    }
}

/// Whether the reading has let go of files that no Bundle refers to any more, and that may since have been collected.
fn lacks_files(reading: &Reading, bundles: &[Arc<Bundle>]) -> bool {
    let in_use: std::collections::HashSet<_> =
        bundles.iter().filter_map(|it| Some(it.spec.source.as_ref()?.digest)).collect();
    let mut dropped = reading.found.values().map(|found| &found.directory).filter(|it| it.source.files.is_empty());
    dropped.any(|directory| directory.spec.source.as_ref().is_some_and(|source| !in_use.contains(&source.digest)))
}
