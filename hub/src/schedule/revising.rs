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
    kube::watch::Event,
    retry::Retry,
};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::decide::Aim;
use crate::{
    app::Hub,
    index::BundleKey,
    revision::{self, History, Renders, RevisionError},
};

const RECHECK_AFTER: Duration = Duration::from_secs(3);

pub struct Revising {
    history: Option<History>,
    /// For the revision with this number, if that differs between clusters.
    renders: Option<(u32, Renders)>,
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

impl Default for Revising {
    fn default() -> Self {
        Self {
            history: None,
            renders: None,
            has_new_values: Arc::default(),
            watches: Default::default(),
            revised: None,
            failure: None,
            retry: Retry::between(Duration::from_millis(200), Duration::from_secs(30)),
            not_before: None,
            recheck: None,
        }
    }
}

impl Revising {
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
        let mut fleet = hub.index.fleet();
        fleet.clusters_beside(key).into_iter().for_each(|cluster| fleet.touch(key.clone(), cluster));
        is_final
    }

    async fn revise(&mut self, hub: &Hub, key: &BundleKey, bundle: &Bundle) -> Result<(), RevisionError> {
        // After a failed attempt the stored history may be ahead of ours.
        if self.history.is_none() || self.revised.is_none() {
            self.history = Some(revision::load(hub, key).await?);
        }
        let history = self.history.get_or_insert_default();
        let revised = revision::revise(hub, key, bundle, history).await.map(|revised| *history = revised);
        // Whether or not that worked, the last good revision has clusters to serve.
        let varying = history.latest().filter(|latest| latest.content.is_none());
        self.renders.take_if(|(number, _)| varying.is_none_or(|latest| latest.number != *number));
        if let Some(latest) = varying.filter(|_| self.renders.is_none()) {
            self.renders = Some((latest.number, Renders::load(hub, key, latest).await?));
        }
        revised
    }

    pub fn latest(&self) -> Option<u32> {
        Some(self.history.as_ref()?.latest()?.number)
    }

    /// What the clusters are to get, once that is known.
    pub fn aim<'a>(&'a self, key: &'a BundleKey) -> Option<(Aim<'a>, Option<&'a Renders>)> {
        let history = self.history.as_ref()?;
        let renders = self.renders.as_ref().map(|(_, renders)| renders);
        let revision = history.latest().filter(|latest| latest.content.is_some() || renders.is_some())?;
        Some((
            Aim { bundle: &key.name, targets: &history.targets, revision, spec: renders.map(|it| &it.spec) },
            renders,
        ))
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
