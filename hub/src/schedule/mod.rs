//! The leader's loop over Bundles: revise the spec, store an order for each cluster that needs one, sum up.
//!
//! The decisions are in [`crate::rollout`], [`decide`], [`requests`] and [`summary`], which are pure. The rest is the
//! shell that feeds them only the placements that an event touched.

mod decide;
pub mod leaving;
mod orders;
mod pass;
mod requests;
mod revising;
mod summary;
mod tally;
mod terms;
mod visit;
mod withdraw;

use std::{collections::HashMap, sync::Arc, time::Duration};

use fairlead_shared::{
    api::{Bundle, Conditions},
    kube::ApiError,
};
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::time::Instant;

pub use self::tally::Tally;
use self::{
    pass::{Pass, Placing},
    revising::Revising,
};
use crate::{app::Hub, index::BundleKey, status::outcome};

/// The least time between two writes of one Bundle's status, while clusters are progressing and once they are not.
const STATUS_GAP: (Duration, Duration) = (Duration::from_secs(1), Duration::from_millis(50));

/// Longer than a request to delete a Bundle can take.
const DELETION_TIME: Duration = Duration::from_secs(60);

struct Scheduler {
    hub: Arc<Hub>,
    progress: Mutex<HashMap<BundleKey, Progress>>,
}

/// What the leader remembers of one Bundle. All of it can be rebuilt from Kubernetes.
struct Progress {
    uid: Option<String>,
    revising: Revising,
    placing: Placing,
    /// When this leader first saw it, if that was without our finalizer.
    unguarded_at: Option<Instant>,
    /// When the status was last written, or when this generation was first seen.
    quiet_since: Instant,
}

pub async fn run(hub: &Arc<Hub>) {
    let scheduler = Arc::new(Scheduler { hub: hub.clone(), progress: Mutex::default() });
    let reconcile = |key: BundleKey| {
        let scheduler = scheduler.clone();
        async move { outcome("schedule", &key, scheduler.reconcile(&key).await) }
    };
    tokio::join!(hub.index.bundle_queue.run(|| hub.workers(), reconcile), terms::run(hub));
}

impl Scheduler {
    async fn reconcile(&self, key: &BundleKey) -> Result<(), ApiError> {
        let hub = &*self.hub;
        let earlier = self.progress.lock().remove(key);
        let (bundle, last_state) = {
            let mut fleet = hub.index.fleet();
            (fleet.bundle(key).filter(|bundle| hub.serves(&**bundle)), fleet.deleted_outright.remove(key))
        };
        let Some(bundle) = bundle.clone().filter(|bundle| bundle.metadata.deletion_timestamp.is_none()) else {
            hub.index.fleet().take_touched(key);
            return match (bundle, last_state.zip(earlier)) {
                (Some(deleted), _) => withdraw::withdraw(hub, key, &deleted).await,
                (None, Some((last_state, progress))) => self.finish_deletion(key, last_state, progress).await,
                (None, None) => Ok(()),
            };
        };
        let mut progress = earlier.filter(|earlier| earlier.uid == bundle.metadata.uid).unwrap_or_else(|| Progress {
            uid: bundle.uid(),
            revising: Revising::new(&bundle),
            unguarded_at: (!withdraw::is_guarded(&bundle)).then(Instant::now),
            placing: Placing::default(),
            quiet_since: Instant::now(),
        });
        let result = self.advance(key, &bundle, &mut progress).await;
        self.progress.lock().insert(key.clone(), progress);
        result
    }

    /// The API server looks for finalizers when a deletion begins. So one that began just before ours was added takes the
    /// Bundle with the finalizer on it, and the watch event for that is the only evidence of the decision.
    async fn finish_deletion(&self, key: &BundleKey, bundle: Arc<Bundle>, progress: Progress) -> Result<(), ApiError> {
        let has_raced = progress.unguarded_at.is_some_and(|at| at.elapsed() < DELETION_TIME);
        if !has_raced || progress.uid != bundle.uid() || !withdraw::is_guarded(&bundle) {
            return Ok(());
        }
        let ordered = withdraw::order_removals(&self.hub, key, &bundle).await;
        if ordered.is_err() {
            self.hub.index.fleet().deleted_outright.insert(key.clone(), bundle);
            self.progress.lock().insert(key.clone(), progress);
        }
        ordered
    }

    async fn advance(&self, key: &BundleKey, bundle: &Bundle, progress: &mut Progress) -> Result<(), ApiError> {
        let hub = &*self.hub;
        let (guarded, is_revised) =
            tokio::join!(withdraw::guard(hub, key, bundle), progress.revising.catch_up(&self.hub, key, bundle));
        if is_revised {
            progress.quiet_since = Instant::now() - STATUS_GAP.1;
        }
        guarded?;
        let Progress { revising, placing, .. } = progress;
        placing.is_edited |= bundle.settled_revision().is_none();
        let placed = Pass { hub, key, bundle, revising, placing, failure: None }.run().await;
        // A status for this generation tells the next leader that the brake has seen the edit.
        if placed.is_ok() || !progress.placing.is_edited {
            self.report(key, bundle, progress).await?;
        }
        placed?;
        let due = progress.placing.next_visit().into_iter().chain(progress.revising.next_attempt()).min();
        due.inspect(|due| hub.index.bundle_queue.add_after(key.clone(), *due - Instant::now()));
        Ok(())
    }

    async fn report(&self, key: &BundleKey, bundle: &Bundle, progress: &mut Progress) -> Result<(), ApiError> {
        let hub = &*self.hub;
        let latest = hub.index.fleet().bundle(key);
        let is_same = |latest: &Arc<Bundle>| {
            (latest.uid(), latest.metadata.generation) == (bundle.uid(), bundle.metadata.generation)
        };
        let Some(latest) = latest.filter(is_same) else { return Ok(()) };
        let conditions = Conditions::now(&*latest, latest.status.as_ref().map_or(&[], |status| &status.conditions));
        let Progress { revising, placing, .. } = &*progress;
        let history = revising.history().cloned().unwrap_or_default();
        let status = Some(summary::status(&history, placing, revising.failure.as_deref(), &conditions));
        if status == latest.status {
            return Ok(());
        }
        let gap = if placing.tally.counts.progressing == 0 { STATUS_GAP.1 } else { STATUS_GAP.0 };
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
