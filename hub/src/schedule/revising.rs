//! When to make a revision of a Bundle, and what came of the last attempt.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use fairlead_render::{ValuesRef, Wants};
use fairlead_shared::{
    api::{Bundle, BundleSpec},
    history::History,
    kube::watch::Event,
    retry::Retry,
};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::withdraw::is_guarded;
use crate::{
    app::Hub,
    index::BundleKey,
    revision::{self, Deliveries, Renders, RevisionError},
};

const RECHECK_AFTER: Duration = Duration::from_secs(3);

pub struct Revising {
    history: Option<Arc<History>>,
    pub deliveries: Deliveries,
    /// The generation at which this leader first saw the Bundle, if a hub had seen that spec before.
    restored: Option<i64>,
    /// Set by `watches` when values on the hub change.
    has_new_values: Arc<AtomicBool>,
    /// For the generation beside them.
    watches: (Option<i64>, Vec<AbortOnDropHandle<()>>),
    /// The generation that needs no further attempt to render it.
    revised: Option<i64>,
    /// Why the present spec is not the latest revision.
    pub failure: Option<String>,
    retry: Retry,
    /// The generation whose last attempt failed, and when to make the next.
    not_before: Option<(Option<i64>, Instant)>,
    /// When to see whether the content is still stored, since an agent has said that it could not get it.
    recheck: Option<Instant>,
}

impl Revising {
    pub fn new(bundle: &Bundle) -> Self {
        // Our finalizer comes back with a restore. A later generation that has never had a revision is a person's edit.
        let has_had_revision = bundle.observed().is_some_and(|status| status.revision.is_some());
        let is_restored = is_guarded(bundle) && (bundle.metadata.generation == Some(1) || has_had_revision);
        Self {
            history: None,
            deliveries: Deliveries::default(),
            restored: bundle.metadata.generation.filter(|_| is_restored),
            has_new_values: Arc::default(),
            watches: Default::default(),
            revised: None,
            failure: None,
            retry: Retry::between(Duration::from_millis(200), Duration::from_secs(30)),
            not_before: None,
            recheck: None,
        }
    }

    /// Makes an attempt if one is due. True if there was one, and it needs no repeating.
    pub async fn catch_up(&mut self, hub: &Arc<Hub>, key: &BundleKey, bundle: &Bundle) -> bool {
        let (generation, now) = (bundle.metadata.generation, Instant::now());
        if self.watches.0 != generation {
            self.watches = (generation, watch_values(hub, key, &bundle.spec, &self.has_new_values));
        }
        let is_lost = self.recheck.take_if(|due| *due <= now).is_some();
        let has_new_values = self.has_new_values.swap(false, Ordering::Relaxed);
        // After a failure that may pass, other events are no reason to try again before the time.
        let is_due =
            self.revised != generation && self.not_before.is_none_or(|(failed, at)| failed != generation || at <= now);
        if !(is_lost || has_new_values || is_due) {
            return false;
        }

        let revised = self.revise(hub, key, bundle).await;
        let mut fleet = hub.index.fleet();
        fleet.clusters_beside(key).into_iter().for_each(|cluster| fleet.touch(key.clone(), cluster));
        self.conclude(key, generation, revised)
    }

    fn conclude(&mut self, key: &BundleKey, generation: Option<i64>, revised: Result<(), RevisionError>) -> bool {
        let is_final = revised.as_ref().err().is_none_or(RevisionError::is_final);
        self.revised = generation.filter(|_| is_final);
        let failure = revised.err().map(|error| error.to_string());
        if failure.is_some() && failure != self.failure {
            tracing::warn!(bundle = %key, error = failure, "cannot make a revision");
        }
        self.failure = failure;
        self.not_before = (!is_final).then(|| (generation, Instant::now() + self.retry.next_wait()));
        if is_final {
            self.retry.reset();
        }
        is_final
    }

    async fn revise(&mut self, hub: &Hub, key: &BundleKey, bundle: &Bundle) -> Result<(), RevisionError> {
        // After a failed attempt the stored history may be ahead of ours.
        if self.history.is_none() || self.revised.is_none() {
            self.history = Some(revision::load(hub, key).await?.into());
        }
        let history = self.history.clone().unwrap_or_default();
        let is_restored = self.restored.is_some() && self.restored == bundle.metadata.generation;
        revision::revise(hub, key, bundle, &history, is_restored).await.map(|revised| self.set_history(revised))
    }

    pub fn history(&self) -> Option<&Arc<History>> {
        self.history.as_ref()
    }

    /// Whether the latest revision was made from the Bundle's present spec.
    pub fn is_current(&self, bundle: &Bundle) -> bool {
        self.failure.is_none() && self.revised == bundle.metadata.generation
    }

    /// Takes in a history that has been stored.
    pub fn set_history(&mut self, history: History) {
        let is_retry = self.history.as_ref().is_some_and(|earlier| earlier.attempt != history.attempt);
        self.deliveries.follow(&history, is_retry);
        self.history = Some(history.into());
    }

    /// The current revision's renders, if it differs between clusters. `None` if there is nothing to give any cluster.
    /// Whether or not the present spec renders, the last good revision has clusters to serve.
    pub async fn prepare(&mut self, hub: &Hub, key: &BundleKey) -> Option<Option<Arc<Renders>>> {
        let history = self.history.clone()?;
        let current = history.current()?;
        if current.content.is_some() {
            return Some(None);
        }
        match self.deliveries.renders(hub, key, current).await {
            Ok(renders) => {
                renders.forget_unused(hub, key);
                Some(Some(renders))
            }
            Err(error) => {
                // The next attempt visits every cluster again.
                if self.not_before.is_none() {
                    self.conclude(key, self.watches.0, Err(error));
                }
                None
            }
        }
    }

    /// Has the next attempt read the history again.
    pub fn doubt_history(&mut self) {
        self.revised = None;
    }

    pub fn doubt_content(&mut self) {
        self.recheck.get_or_insert(Instant::now() + RECHECK_AFTER);
    }

    pub fn next_attempt(&self) -> Option<Instant> {
        self.recheck.into_iter().chain(self.not_before.map(|(_, at)| at)).min()
    }
}

/// Watches the values that a spec reads on the hub, for as long as the handles are held.
fn watch_values(
    hub: &Arc<Hub>,
    bundle: &BundleKey,
    spec: &BundleSpec,
    changed: &Arc<AtomicBool>,
) -> Vec<AbortOnDropHandle<()>> {
    let watch = |reference: ValuesRef| {
        let (hub, bundle, changed) = (hub.clone(), bundle.clone(), changed.clone());
        AbortOnDropHandle::new(tokio::spawn(async move {
            let path = reference.collection(&bundle.workspace).named(&reference.object.name);
            let notice = |event: Event| {
                if matches!(event, Event::Changed(_) | Event::Left(_) | Event::Synced(_)) {
                    changed.store(true, Ordering::Relaxed);
                    hub.index.bundle_queue.add(bundle.clone());
                }
            };
            hub.kube.metadata_only().follow_all(&path, notice).await;
        }))
    };
    Wants::of(spec).values.into_iter().map(watch).collect()
}
