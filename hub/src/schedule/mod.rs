//! The leader's loop over Bundles: revise the spec, store an order for each cluster that needs one, sum up.
//!
//! The decisions are in [`decide`] and [`tally`], which are pure. This is the shell that feeds them only the
//! placements that an event touched.

mod decide;
mod revising;
mod tally;
mod withdraw;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use fairlead_shared::{
    api::{
        BUNDLE_LABEL, Bundle, CLUSTER_LABEL, CONTENT_UNAVAILABLE, Conditions, Placement, REMOVING_LABEL, SHARD_LABEL,
        State, Work, WorkSpec,
    },
    kube::{ApiError, labelled},
    name::ClusterName,
};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::time::Instant;

use self::{decide::Aim, revising::Revising, tally::Tally};
use crate::{
    app::Hub,
    index::BundleKey,
    revision::{Delivery, Renders},
    status::outcome,
};

/// The least time between two writes of one Bundle's status, while clusters are progressing and once they are not.
const STATUS_GAP: (Duration, Duration) = (Duration::from_secs(1), Duration::from_millis(50));

struct Scheduler {
    hub: Arc<Hub>,
    progress: Mutex<HashMap<BundleKey, Progress>>,
}

/// What the leader remembers of one Bundle. All of it can be rebuilt from Kubernetes.
struct Progress {
    uid: Option<String>,
    revising: Revising,
    /// When to try a cluster's failed render again.
    held_up: HashMap<ClusterName, Instant>,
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
            revising: Revising::default(),
            held_up: HashMap::new(),
            tally: Tally::default(),
            quiet_since: Instant::now(),
        });
        let result = self.advance(key, &bundle, &mut progress).await;
        self.progress.lock().insert(key.clone(), progress);
        result
    }

    async fn advance(&self, key: &BundleKey, bundle: &Bundle, progress: &mut Progress) -> Result<(), ApiError> {
        let hub = &*self.hub;
        let (guarded, is_revised) =
            tokio::join!(withdraw::guard(hub, key, bundle), progress.revising.catch_up(&self.hub, key, bundle));
        if is_revised {
            progress.quiet_since = Instant::now() - STATUS_GAP.1;
        }
        guarded?;
        let placed = self.place(key, bundle, progress).await;
        self.report(key, bundle, progress).await?;
        placed?;
        let due = progress.held_up.values().copied().chain(progress.revising.next_attempt()).min();
        due.inspect(|due| hub.index.bundle_queue.add_after(key.clone(), *due - Instant::now()));
        Ok(())
    }

    /// Stores the orders that the touched clusters need, and counts them again.
    async fn place(&self, key: &BundleKey, bundle: &Bundle, progress: &mut Progress) -> Result<(), ApiError> {
        let hub = &*self.hub;
        let mut touched: BTreeSet<_> = hub.index.fleet().take_touched(key);
        touched.extend(progress.held_up.extract_if(|_, due| *due <= Instant::now()).map(|(cluster, _)| cluster));
        let Some((aim, renders)) = progress.revising.aim(key) else { return Ok(()) };
        let visits = stream::iter(touched)
            .map(async |cluster| (self.visit(key, bundle, &aim, renders, &cluster).await, cluster));
        renders.inspect(|renders| renders.forget_unused(hub, key));
        let mut visits = visits.buffer_unordered(hub.workers).boxed();
        let (mut result, mut lacks_content) = (Ok(()), false);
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
            lacks_content |= placement.as_ref().is_some_and(|placement| placement.reason == CONTENT_UNAVAILABLE);
            progress.tally.set(&cluster, placement);
        }
        drop(visits);
        if lacks_content {
            progress.revising.doubt_content();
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
        let Progress { revising, tally, .. } = &*progress;
        let status = Some(tally.status(revising.latest(), revising.failure.as_deref(), &conditions));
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
