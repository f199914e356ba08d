//! Every Bundle, Cluster and Work in memory, and what must be looked at again when one changes.
//!
//! An event marks only the placements that it touches, so its cost does not depend on the size of the fleet.

mod key;
mod table;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use fairlead_shared::{
    api::{Bundle, Cluster, Work},
    content::Digest,
    kube::{Typed, watch::Event},
    name::{BundleName, ClusterName},
};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

pub use self::key::{BundleKey, ClusterKey, Key, WorkKey};
use self::table::{Change, Table};
use crate::{app::Hub, queue::Queue};

/// A delivery that settles within this long never shows in its Cluster's counts, which saves two writes.
const COUNTS_DELAY: Duration = Duration::from_secs(3);
/// An agent that is back within this long has none of its Works rewritten.
const OFFLINE_DELAY: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Index {
    fleet: Mutex<Fleet>,
    listed: Notify,
    pub bundle_queue: Queue<BundleKey>,
    pub cluster_queue: Queue<ClusterKey>,
    pub work_queue: Queue<WorkKey>,
}

#[derive(Default)]
pub struct Fleet {
    pub bundles: Table<Bundle>,
    pub clusters: Table<Cluster>,
    pub works: Table<Work>,
    works_by_cluster: HashMap<ClusterKey, BTreeMap<BundleName, Arc<Work>>>,
    /// How many Clusters have each platform.
    pub platforms: HashMap<Key<Digest>, usize>,
    /// For each Bundle, the clusters on which it has to be looked at again.
    touched: HashMap<BundleKey, BTreeSet<ClusterName>>,
}

/// A kind that the index holds.
pub trait Indexed: Typed {
    fn table(fleet: &mut Fleet) -> &mut Table<Self>;
    fn changed(hub: &Hub, fleet: &mut Fleet, change: Change<Self>) -> Option<()>;
}

impl Index {
    pub fn fleet(&self) -> MutexGuard<'_, Fleet> {
        self.fleet.lock()
    }

    pub async fn run(&self, hub: &Hub) {
        tokio::join!(self.follow::<Bundle>(hub), self.follow::<Cluster>(hub), self.follow::<Work>(hub));
    }

    /// Returns once each kind has been listed. Until then a missing object only means that we have not seen it yet.
    pub async fn synced(&self) {
        while !self.fleet().is_synced() {
            self.listed.notified().await;
        }
    }

    pub fn queue_everything(&self) {
        let fleet = self.fleet();
        fleet.bundles.all().filter_map(|bundle| Key::of(&**bundle)).for_each(|key| self.bundle_queue.add(key));
        let clusters = fleet.clusters.all().filter_map(|cluster| Key::of(&**cluster));
        clusters.chain(fleet.works_by_cluster.keys().cloned()).for_each(|key| self.cluster_queue.add(key));
        fleet.works.all().filter_map(|work| WorkKey::of(work)).for_each(|key| self.work_queue.add(key));
    }

    async fn follow<K: Indexed>(&self, hub: &Hub) {
        let kind = K::kind(&());
        let handle = |event: Event| {
            let mut fleet = self.fleet();
            for change in K::table(&mut fleet).watched(&event) {
                K::changed(hub, &mut fleet, change);
            }
            match event {
                Event::Synced(_) => self.listed.notify_one(),
                Event::Failed(error) if error.is_not_found() => {
                    tracing::warn!(%kind, "the CRD is missing: run `hubctl crds | kubectl apply --server-side -f -`");
                }
                Event::Failed(error) => tracing::warn!(%kind, %error, "cannot watch"),
                _ => {}
            }
        };
        hub.kube.follow_all(&K::collection(""), handle).await;
    }
}

impl Hub {
    /// Takes in an object that the API server returned, without waiting for its watch event.
    pub fn learn<K: Indexed>(&self, object: K) {
        let mut fleet = self.index.fleet();
        if let Some(change) = K::table(&mut fleet).answered(object) {
            K::changed(self, &mut fleet, change);
        }
    }
}

impl Fleet {
    fn is_synced(&self) -> bool {
        self.bundles.is_synced() && self.clusters.is_synced() && self.works.is_synced()
    }

    pub fn bundle(&self, key: &BundleKey) -> Option<Arc<Bundle>> {
        self.bundles.get(&key.workspace, &key.name).cloned()
    }

    /// A Cluster that is being deleted counts as gone, whatever finalizer holds it.
    pub fn cluster(&self, key: &ClusterKey) -> Option<Arc<Cluster>> {
        let cluster = self.clusters.get(&key.workspace, &key.name);
        cluster.filter(|cluster| cluster.metadata.deletion_timestamp.is_none()).cloned()
    }

    pub fn work(&self, cluster: &ClusterKey, bundle: &BundleName) -> Option<Arc<Work>> {
        self.works_by_cluster.get(cluster)?.get(bundle).cloned()
    }

    pub fn works_on(&self, cluster: &ClusterKey) -> impl Iterator<Item = &Arc<Work>> + use<'_> {
        self.works_by_cluster.get(cluster).into_iter().flat_map(BTreeMap::values)
    }

    pub fn clusters_beside(&self, bundle: &BundleKey) -> BTreeSet<ClusterName> {
        self.clusters.within(&bundle.workspace).filter_map(|cluster| Some(Key::of(&**cluster)?.name)).collect()
    }

    pub fn touch(&mut self, bundle: BundleKey, cluster: ClusterName) {
        self.touched.entry(bundle).or_default().insert(cluster);
    }

    pub fn take_touched(&mut self, bundle: &BundleKey) -> BTreeSet<ClusterName> {
        self.touched.remove(bundle).unwrap_or_default()
    }

    /// A new leader looks at everything, so only the leader keeps track.
    fn reschedule(&mut self, hub: &Hub, bundle: BundleKey, cluster: &ClusterName) {
        if hub.is_leading() {
            self.touch(bundle.clone(), cluster.clone());
            hub.index.bundle_queue.add(bundle);
        }
    }
}

impl Indexed for Bundle {
    fn table(fleet: &mut Fleet) -> &mut Table<Self> {
        &mut fleet.bundles
    }

    fn changed(hub: &Hub, _: &mut Fleet, (before, after): Change<Self>) -> Option<()> {
        let key = Key::of(&*after.or(before)?)?;
        hub.is_leading().then(|| hub.index.bundle_queue.add(key))
    }
}

impl Indexed for Cluster {
    fn table(fleet: &mut Fleet) -> &mut Table<Self> {
        &mut fleet.clusters
    }

    fn changed(hub: &Hub, fleet: &mut Fleet, (before, after): Change<Self>) -> Option<()> {
        let key: ClusterKey = Key::of(&**after.as_ref().or(before.as_ref())?)?;
        hub.index.cluster_queue.add(key.clone());
        hub.sessions.check(&key, fleet.cluster(&key).as_deref());

        let platform = |cluster: &Option<Arc<Cluster>>| Some(key.beside(&cluster.as_ref()?.status.as_ref()?.platform?));
        platform(&after).into_iter().for_each(|platform| *fleet.platforms.entry(platform).or_default() += 1);
        platform(&before)
            .into_iter()
            .for_each(|platform| _ = fleet.platforms.entry(platform).and_modify(|count| *count -= 1));
        fleet.platforms.retain(|_, count| *count > 0);

        fn what_placements_see(cluster: &Cluster) -> impl PartialEq {
            let (metadata, status) = (&cluster.metadata, cluster.status.as_ref());
            let for_renders =
                (&metadata.annotations, &cluster.spec.values, status.map(|it| (it.platform, &it.connection)));
            (&metadata.labels, metadata.deletion_timestamp.is_some(), cluster.offline(), for_renders)
        }
        if before.as_deref().map(what_placements_see) != after.as_deref().map(what_placements_see) {
            let bundles: Vec<_> =
                fleet.bundles.within(&key.workspace).filter_map(|bundle| Key::of(&**bundle)).collect();
            bundles.into_iter().for_each(|bundle| fleet.reschedule(hub, bundle, &key.name));
            for work in fleet.works_on(&key) {
                let work = WorkKey { cluster: key.clone(), bundle: work.spec.bundle.clone() };
                hub.index.work_queue.add_after(work, OFFLINE_DELAY);
            }
        }
        Some(())
    }
}

impl Indexed for Work {
    fn table(fleet: &mut Fleet) -> &mut Table<Self> {
        &mut fleet.works
    }

    fn changed(hub: &Hub, fleet: &mut Fleet, (before, after): Change<Self>) -> Option<()> {
        let after = after.and_then(|work| Some((WorkKey::of(&work)?, work)));
        let key = after.as_ref().map(|(key, _)| key.clone()).or_else(|| WorkKey::of(before.as_ref()?))?;
        let is_new_order = before.as_ref().map(|work| &work.spec) != after.as_ref().map(|(_, work)| &work.spec);

        let works = fleet.works_by_cluster.entry(key.cluster.clone()).or_default();
        match after {
            Some((_, work)) => works.insert(key.bundle.clone(), work),
            None => works.remove(&key.bundle),
        };
        if works.is_empty() {
            fleet.works_by_cluster.remove(&key.cluster);
        }
        if is_new_order {
            hub.sessions.wake(&key);
        }
        fleet.reschedule(hub, key.cluster.beside(&key.bundle), &key.cluster.name);
        hub.index.cluster_queue.add_after(key.cluster.clone(), COUNTS_DELAY);
        hub.index.work_queue.add(key);
        Some(())
    }
}
