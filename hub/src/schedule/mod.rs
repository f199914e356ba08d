//! The leader's loop over Bundles: revise the spec, store an order for each cluster that needs one, sum up.
//!
//! The decisions are in [`decide`] and [`tally`], which are pure. This is the shell that feeds them only the
//! placements that an event touched.

mod decide;
mod tally;
mod withdraw;

use std::{
    collections::{BTreeSet, HashMap},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use fairlead_shared::{
    api::{
        BUNDLE_LABEL, Bundle, CLUSTER_LABEL, CONTENT_UNAVAILABLE, Conditions, Placement, REMOVING_LABEL, SHARD_LABEL,
        State, Work, WorkSpec,
    },
    kube::{ApiError, labelled},
    name::ClusterName,
    retry::Retry,
};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use self::{decide::Aim, tally::Tally};
use crate::{
    app::Hub,
    index::BundleKey,
    revision::{self, Delivery, History, Renders, RevisionError},
    status::outcome,
};

/// The least time between two writes of one Bundle's status, while clusters are progressing and once they are not.
const STATUS_GAP: (Duration, Duration) = (Duration::from_secs(1), Duration::from_millis(50));

const RECHECK_AFTER: Duration = Duration::from_secs(3);

struct Scheduler {
    hub: Arc<Hub>,
    progress: Mutex<HashMap<BundleKey, Progress>>,
}

/// What the leader remembers of one Bundle. All of it can be rebuilt from Kubernetes.
struct Progress {
    uid: Option<String>,
    history: Option<History>,
    /// For the revision with this number, if that differs between clusters.
    renders: Option<(u32, Renders)>,
    /// Set by `watches` when values on the hub change.
    has_new_values: Arc<AtomicBool>,
    /// For the generation beside them.
    watches: (Option<i64>, Vec<AbortOnDropHandle<()>>),
    /// When to try a cluster's failed render again.
    held_up: HashMap<ClusterName, Instant>,
    /// The generation that needs no further attempt to render it.
    revised: Option<i64>,
    /// Why the present spec is not the latest revision.
    failure: Option<String>,
    retry: Retry,
    /// The generation whose last attempt failed, and when to make the next.
    not_before: Option<(Option<i64>, Instant)>,
    /// When to see whether the content is still stored, since an agent has said that it could not get it.
    recheck: Option<Instant>,
    tally: Tally,
    /// When the status was last written, or when this generation was first seen.
    quiet_since: Instant,
}

pub async fn run(hub: &Arc<Hub>) {
    let scheduler = Arc::new(Scheduler { hub: hub.clone(), progress: Mutex::default() });
    let reconcile = |key: BundleKey| {
        let scheduler = scheduler.clone();
        async move { outcome("schedule", &key, scheduler.reconcile(&key).await) }
    };
    hub.index.bundle_queue.run(hub.workers, reconcile).await;
}

impl Scheduler {
    async fn reconcile(&self, key: &BundleKey) -> Result<(), ApiError> {
        let hub = &*self.hub;
        let earlier = self.progress.lock().remove(key);
        let is_ours =
            |bundle: &Arc<Bundle>| bundle.labels().get(SHARD_LABEL).map(String::as_str) == hub.shard.as_deref();
        let bundle = hub.index.fleet().bundle(key).filter(is_ours);
        let Some(bundle) = bundle.clone().filter(|bundle| bundle.metadata.deletion_timestamp.is_none()) else {
            hub.index.fleet().take_touched(key);
            let Some(deleted) = bundle else { return Ok(()) };
            return withdraw::withdraw(self, key, &deleted).await;
        };
        let mut progress = earlier.filter(|earlier| earlier.uid == bundle.metadata.uid).unwrap_or_else(|| Progress {
            uid: bundle.uid(),
            history: None,
            renders: None,
            has_new_values: Arc::default(),
            watches: Default::default(),
            held_up: HashMap::new(),
            revised: None,
            failure: None,
            recheck: None,
            not_before: None,
            retry: Retry::between(Duration::from_millis(200), Duration::from_secs(30)),
            tally: Tally::default(),
            quiet_since: Instant::now(),
        });
        let result = self.advance(key, &bundle, &mut progress).await;
        self.progress.lock().insert(key.clone(), progress);
        result
    }

    async fn advance(&self, key: &BundleKey, bundle: &Bundle, progress: &mut Progress) -> Result<(), ApiError> {
        let hub = &*self.hub;
        let is_lost = progress.recheck.take_if(|due| *due <= Instant::now()).is_some();
        if progress.watches.0 != bundle.metadata.generation {
            let watches = revision::watch_values(&self.hub, key, &bundle.spec, &progress.has_new_values);
            progress.watches = (bundle.metadata.generation, watches);
        }
        let has_new_values = progress.has_new_values.swap(false, Ordering::Relaxed);
        // After a failure that may pass, other events are no reason to try again before the time.
        let is_due = progress.revised != bundle.metadata.generation
            && progress
                .not_before
                .is_none_or(|(generation, at)| generation != bundle.metadata.generation || at <= Instant::now());
        let (guarded, ()) = tokio::join!(withdraw::guard(hub, key, bundle), async {
            if is_lost || has_new_values || is_due {
                self.revise(key, bundle, progress).await;
            }
        });
        guarded?;
        let placed = self.place(key, bundle, progress).await;
        self.report(key, bundle, progress).await?;
        placed?;
        let due = progress
            .held_up
            .values()
            .copied()
            .chain(progress.recheck)
            .chain(progress.not_before.map(|(_, at)| at))
            .min();
        due.inspect(|due| hub.index.bundle_queue.add_after(key.clone(), *due - Instant::now()));
        Ok(())
    }

    async fn revise(&self, key: &BundleKey, bundle: &Bundle, progress: &mut Progress) {
        let hub = &*self.hub;
        // After a failed attempt the stored history may be ahead of ours.
        let may_be_stale = progress.history.is_none() || progress.revised.is_none();
        let revised: Result<(), RevisionError> = async {
            if may_be_stale {
                progress.history = Some(revision::load(hub, key).await?);
            }
            let history = progress.history.get_or_insert_default();
            let revised = revision::revise(hub, key, bundle, history).await.map(|revised| *history = revised);
            // Whether or not that worked, the last good revision has clusters to serve.
            let varying = history.latest().filter(|latest| latest.content.is_none());
            progress.renders.take_if(|(number, _)| varying.is_none_or(|latest| latest.number != *number));
            if let Some(latest) = varying.filter(|_| progress.renders.is_none()) {
                progress.renders = Some((latest.number, Renders::load(hub, key, latest).await?));
            }
            revised
        }
        .await;
        let is_final = revised.as_ref().err().is_none_or(RevisionError::is_final);
        progress.revised = bundle.metadata.generation.filter(|_| is_final);
        let failure = revised.err().map(|error| error.to_string());
        if failure.is_some() && failure != progress.failure {
            tracing::warn!(bundle = %key, error = failure, "cannot make a revision");
        }
        progress.failure = failure;
        progress.not_before =
            (!is_final).then(|| (bundle.metadata.generation, Instant::now() + progress.retry.next_wait()));
        if is_final {
            progress.retry.reset();
            progress.quiet_since = Instant::now() - STATUS_GAP.1;
        }
        let mut fleet = hub.index.fleet();
        fleet.clusters_beside(key).into_iter().for_each(|cluster| fleet.touch(key.clone(), cluster));
    }

    /// Stores the orders that the touched clusters need, and counts them again.
    async fn place(&self, key: &BundleKey, bundle: &Bundle, progress: &mut Progress) -> Result<(), ApiError> {
        let hub = &*self.hub;
        let mut touched: BTreeSet<_> = hub.index.fleet().take_touched(key);
        touched.extend(progress.held_up.extract_if(|_, due| *due <= Instant::now()).map(|(cluster, _)| cluster));
        let Some((history, revision)) = progress.history.as_ref().and_then(|it| Some((it, it.latest()?))) else {
            return Ok(());
        };
        let renders = progress.renders.as_ref().map(|(_, renders)| renders);
        if revision.content.is_none() && renders.is_none() {
            return Ok(());
        }
        let aim = Aim { bundle: &key.name, targets: &history.targets, revision, spec: renders.map(|it| &it.spec) };
        let visits = stream::iter(touched)
            .map(async |cluster| (self.visit(key, bundle, &aim, renders, &cluster).await, cluster));
        renders.inspect(|renders| renders.forget_unused(hub, key));
        let mut visits = visits.buffer_unordered(hub.workers).boxed();
        let mut result = Ok(());
        while let Some((visited, cluster)) = visits.next().await {
            let visited = visited.map(|(placement, retry)| {
                progress.held_up.extend(retry.map(|retry| (cluster.clone(), retry)));
                placement
            });
            let placement = visited.unwrap_or_else(|error| {
                hub.index.fleet().touch(key.clone(), cluster.clone());
                let (reason, message) = ("NotOrdered".into(), format!("cannot store the Work: {error}"));
                result = Err(error);
                Some(Placement { state: State::Progressing, cluster: cluster.clone(), reason, message })
            });
            if placement.as_ref().is_some_and(|placement| placement.reason == CONTENT_UNAVAILABLE) {
                progress.recheck.get_or_insert(Instant::now() + RECHECK_AFTER);
            }
            progress.tally.set(&cluster, placement);
        }
        result
    }

    /// Gives how the cluster stands, and when to try again if its render has failed.
    async fn visit(
        &self,
        key: &BundleKey,
        bundle: &Bundle,
        aim: &Aim<'_>,
        renders: Option<&Renders>,
        name: &ClusterName,
    ) -> Result<(Option<Placement>, Option<Instant>), ApiError> {
        let cluster_key = key.beside(name);
        let (cluster, work, is_superseded) = {
            let fleet = self.hub.index.fleet();
            let generation = fleet.bundle(key).and_then(|latest| latest.metadata.generation);
            (fleet.cluster(&cluster_key), fleet.work(&cluster_key, &key.name), generation != bundle.metadata.generation)
        };
        // A newer spec visits every cluster again, so the rest of a long rollout need not get this one first.
        let Some(cluster) = cluster.filter(|_| !is_superseded) else { return Ok((None, None)) };
        let delivery = match renders {
            _ if !aim.wants(name, cluster.labels()) => None,
            None => aim.revision.content.map(|content| Delivery { content, inputs: None }),
            Some(renders) => match renders.deliver(&self.hub, &cluster_key, &cluster, work.as_deref()).await {
                Ok(delivery) => Some(delivery),
                Err(holdup) => {
                    let offline = cluster.offline().map(|(reason, message)| (State::Offline, reason, message));
                    let (state, reason, message) = offline.unwrap_or((holdup.state, holdup.reason, &holdup.message));
                    return Ok((
                        Some(Placement {
                            state,
                            cluster: name.clone(),
                            reason: reason.into(),
                            message: message.into(),
                        }),
                        holdup.retry,
                    ));
                }
            },
        };
        let Some(order) = aim.order(name, delivery, work.as_ref().map(|work| &work.spec), Timestamp::now()) else {
            return Ok((work.map(|work| work.placement(&cluster)), None));
        };
        self.store(key, work.as_deref(), order.clone()).await?;
        Ok((Some(Work::new("", order).placement(&cluster)), None))
    }

    async fn store(&self, key: &BundleKey, work: Option<&Work>, spec: WorkSpec) -> Result<(), ApiError> {
        let (hub, _permit) = (&*self.hub, self.hub.orders.acquire().await);
        let fresh = || labelled(&key.workspace, &Work::name_for(&spec.bundle, &spec.cluster), []);
        let mut metadata = work.map_or_else(fresh, |work| work.metadata.clone());
        let labels = metadata.labels.get_or_insert_default();
        labels
            .extend([(BUNDLE_LABEL.into(), spec.bundle.to_string()), (CLUSTER_LABEL.into(), spec.cluster.to_string())]);
        match spec.removal {
            Some(_) => labels.insert(REMOVING_LABEL.into(), "true".into()),
            None => labels.remove(REMOVING_LABEL),
        };
        let ordered = Work { metadata, spec, status: None };
        let stored = if work.is_some() { hub.kube.replace(&ordered).await? } else { hub.kube.create(&ordered).await? };
        hub.learn(stored);
        Ok(())
    }

    async fn report(&self, key: &BundleKey, bundle: &Bundle, progress: &mut Progress) -> Result<(), ApiError> {
        let hub = &*self.hub;
        let latest = hub.index.fleet().bundle(key);
        let is_same = |latest: &Arc<Bundle>| {
            (latest.uid(), latest.metadata.generation) == (bundle.uid(), bundle.metadata.generation)
        };
        let Some(latest) = latest.filter(is_same) else { return Ok(()) };
        let conditions = Conditions {
            earlier: latest.status.as_ref().map_or(&[], |status| &status.conditions),
            generation: latest.metadata.generation.unwrap_or_default(),
            now: Timestamp::now(),
        };
        let revision = progress.history.as_ref().and_then(History::latest).map(|revision| revision.number);
        let status = Some(progress.tally.status(revision, progress.failure.as_deref(), &conditions));
        if status == latest.status {
            return Ok(());
        }
        let gap = if progress.tally.is_settled() { STATUS_GAP.1 } else { STATUS_GAP.0 };
        if let Some(wait) = gap.checked_sub(progress.quiet_since.elapsed()) {
            hub.index.bundle_queue.add_after(key.clone(), wait);
            return Ok(());
        }
        let bundle = Bundle { metadata: latest.metadata.clone(), spec: Default::default(), status };
        hub.learn(hub.kube.replace_status(&bundle).await?);
        progress.quiet_since = Instant::now();
        Ok(())
    }
}
