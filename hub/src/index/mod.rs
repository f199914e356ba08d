//! Every object of our kinds in memory, and what must be looked at again when one changes.
//!
//! An event marks only the placements that it touches, so its cost does not depend on the size of the fleet.

mod events;
mod key;
mod table;
mod view;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use fairlead_shared::{
    api::{Bundle, Cluster, ClusterGroup, GitRepo, ImageScan, Work},
    content::Digest,
    kube::watch::Event,
    name::{BundleName, ClusterName, GitRepoName, GroupName, ScanName},
};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use self::table::Table;
pub use self::{
    events::Indexed,
    key::{BundleKey, ClusterKey, Key, WorkKey},
};
use crate::{app::Hub, queue::Queue};

#[derive(Default)]
pub struct Index {
    fleet: Mutex<Fleet>,
    listed: Notify,
    pub bundle_queue: Queue<BundleKey>,
    pub cluster_queue: Queue<ClusterKey>,
    pub work_queue: Queue<WorkKey>,
    pub group_queue: Queue<Key<GroupName>>,
    pub repo_queue: Queue<Key<GitRepoName>>,
    pub scan_queue: Queue<Key<ScanName>>,
    /// Something has changed while there are `unsettled` Works.
    pub stirred: Notify,
}

#[derive(Default)]
pub struct Fleet {
    pub bundles: Table<Bundle>,
    pub clusters: Table<Cluster>,
    pub works: Table<Work>,
    pub groups: Table<ClusterGroup>,
    pub repos: Table<GitRepo>,
    pub scans: Table<ImageScan>,
    /// The Works whose terms may have to change: someone has asked for that, or they wait to delete something.
    pub unsettled: BTreeSet<WorkKey>,
    /// The last state of each Bundle that the watch has shown being deleted in one step, until the leader has seen it.
    pub deleted_outright: HashMap<BundleKey, Arc<Bundle>>,
    /// For each cluster, the Bundles with `dependsOn` that wait for a revision there.
    dependents: HashMap<ClusterKey, BTreeSet<BundleName>>,
    works_by_cluster: HashMap<ClusterKey, BTreeMap<BundleName, Arc<Work>>>,
    /// How many Clusters have each platform.
    pub platforms: HashMap<Key<Digest>, usize>,
    /// For each Bundle, the clusters on which it has to be looked at again.
    touched: HashMap<BundleKey, BTreeSet<ClusterName>>,
}

impl Index {
    pub fn fleet(&self) -> MutexGuard<'_, Fleet> {
        self.fleet.lock()
    }

    pub async fn run(&self, hub: &Hub) {
        tokio::join!(
            self.follow::<Bundle>(hub),
            self.follow::<Cluster>(hub),
            self.follow::<Work>(hub),
            self.follow::<ClusterGroup>(hub),
            self.follow::<GitRepo>(hub),
            self.follow::<ImageScan>(hub)
        );
    }

    /// Returns once each kind has been listed. Until then a missing object only means that we have not seen it yet.
    pub async fn synced(&self) {
        while !self.fleet().is_synced() {
            self.listed.notified().await;
        }
    }

    pub fn queue_sources(&self) {
        let fleet = self.fleet();
        fleet.repos.all().filter_map(|repo| Key::of(&**repo)).for_each(|key| self.repo_queue.add(key));
        fleet.scans.all().filter_map(|scan| Key::of(&**scan)).for_each(|key| self.scan_queue.add(key));
    }

    pub fn queue_everything(&self) {
        self.queue_sources();
        let fleet = self.fleet();
        fleet.bundles.all().filter_map(|bundle| Key::of(&**bundle)).for_each(|key| self.bundle_queue.add(key));
        fleet.groups.all().filter_map(|group| Key::of(&**group)).for_each(|key| self.group_queue.add(key));
        let clusters = fleet.clusters.all().filter_map(|cluster| Key::of(&**cluster));
        clusters.chain(fleet.works_by_cluster.keys().cloned()).for_each(|key| self.cluster_queue.add(key));
        fleet.works.all().filter_map(|work| WorkKey::of(work)).for_each(|key| self.work_queue.add(key));
    }

    async fn follow<K: Indexed>(&self, hub: &Hub) {
        let kind = K::kind(&());
        let handle = |event: Event| {
            let mut fleet = self.fleet();
            for change in K::table(&mut fleet).watched(&event) {
                if let (Event::Left(_), (Some(last), None)) = (&event, &change) {
                    K::deleted(hub, &mut fleet, last);
                }
                hub.notice(&mut fleet, change);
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
            self.notice(&mut fleet, change);
        }
    }

    fn notice<K: Indexed>(&self, fleet: &mut Fleet, change: table::Change<K>) {
        K::changed(self, fleet, change);
        if !fleet.unsettled.is_empty() {
            self.index.stirred.notify_one();
        }
    }
}

impl Fleet {
    fn is_synced(&self) -> bool {
        self.bundles.is_synced()
            && self.clusters.is_synced()
            && self.works.is_synced()
            && self.groups.is_synced()
            && self.repos.is_synced()
            && self.scans.is_synced()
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
}
