//! What has to be looked at again when an object of each kind changes.

use std::{sync::Arc, time::Duration};

use fairlead_shared::{
    api::{
        Bundle, Cluster, ClusterGroup, GIT_REPO_LABEL, GitRepo, ImageScan, REQUEST_ANNOTATION, SYNC_ANNOTATION, Work,
    },
    kube::Typed,
    name::{ClusterName, Workspace},
};
use kube::ResourceExt;

use super::{
    BundleKey, ClusterKey, Fleet, Key, WorkKey,
    table::{Change, Table},
};
use crate::{app::Hub, audit::audit};

/// A delivery that settles within this long never shows in its Cluster's counts, which saves two writes.
const COUNTS_DELAY: Duration = Duration::from_secs(3);
/// An agent that is back within this long has none of its Works rewritten.
const OFFLINE_DELAY: Duration = Duration::from_secs(3);
/// The status of a group or a GitRepo sums up many objects, which tend to change together.
const GROUP_DELAY: Duration = Duration::from_secs(1);
const REPO_DELAY: Duration = Duration::from_millis(200);

/// A kind that the index holds.
pub trait Indexed: Typed + Clone {
    fn table(fleet: &mut Fleet) -> &mut Table<Self>;
    fn changed(hub: &Hub, fleet: &mut Fleet, change: Change<Self>) -> Option<()>;
    /// The watch has shown its deletion. An object that a list merely lacks may have been lost.
    fn deleted(_: &Hub, _: &mut Fleet, _last: &Arc<Self>) {}
}

fn differs<K, T: PartialEq>((before, after): &Change<K>, view: impl Fn(&K) -> T) -> bool {
    before.as_deref().map(&view) != after.as_deref().map(&view)
}

fn either<K>((before, after): &Change<K>) -> impl Iterator<Item = &K> {
    after.as_deref().into_iter().chain(before.as_deref())
}

impl Fleet {
    /// A new leader looks at everything, so only the leader keeps track.
    fn reschedule(&mut self, hub: &Hub, bundle: BundleKey, cluster: &ClusterName) {
        if hub.is_leading() {
            self.touch(bundle.clone(), cluster.clone());
            hub.index.bundle_queue.add(bundle);
        }
    }

    fn reschedule_everywhere(&mut self, hub: &Hub, workspace: &Workspace, is_concerned: impl Fn(&Bundle) -> bool) {
        let concerned = self.bundles.within(workspace).filter(|bundle| hub.is_leading() && is_concerned(bundle));
        for bundle in concerned.filter_map(|bundle| Key::of(&**bundle)).collect::<Vec<_>>() {
            self.clusters_beside(&bundle).iter().for_each(|cluster| self.reschedule(hub, bundle.clone(), cluster));
        }
    }

    fn reschedule_dependents(&mut self, hub: &Hub, cluster: &ClusterKey) {
        for bundle in self.dependents.remove(cluster).unwrap_or_default() {
            self.reschedule(hub, cluster.beside(&bundle), &cluster.name);
        }
    }
}

fn queue_repo(hub: &Hub, workspace: &Workspace, repo: Option<&str>, wait: Duration) {
    if let Some(name) = repo.and_then(|name| name.parse().ok()).filter(|_| hub.is_leading()) {
        hub.index.repo_queue.add_after(Key { workspace: workspace.clone(), name }, wait);
    }
}

impl Indexed for Bundle {
    fn table(fleet: &mut Fleet) -> &mut Table<Self> {
        &mut fleet.bundles
    }

    fn deleted(hub: &Hub, fleet: &mut Fleet, last: &Arc<Self>) {
        if let Some(key) = Key::of(&**last).filter(|_| hub.is_leading() && last.metadata.deletion_timestamp.is_none()) {
            fleet.deleted_outright.insert(key, last.clone());
        }
    }

    fn changed(hub: &Hub, fleet: &mut Fleet, change: Change<Self>) -> Option<()> {
        let key: BundleKey = Key::of(either(&change).next()?)?;
        // A Work is an orphan for as long as it has no Bundle.
        if (change.0.is_none() || change.1.is_none()) && fleet.bundles.is_synced() {
            let clusters = fleet.works_by_cluster.iter().filter(|(cluster, _)| cluster.workspace == key.workspace);
            for (cluster, _) in clusters.filter(|(_, works)| works.contains_key(&key.name)) {
                hub.index.cluster_queue.add_after(cluster.clone(), COUNTS_DELAY);
            }
        }
        if !hub.is_leading() {
            return None;
        }
        either(&change).for_each(|bundle| queue_repo(hub, &key.workspace, bundle.git_repo(), REPO_DELAY));
        if differs(&change, |bundle| bundle.labels().clone()) {
            let selects = |bundle: &Bundle| bundle.spec.depends_on.iter().any(|entry| entry.selector.is_some());
            fleet.reschedule_everywhere(hub, &key.workspace, selects);
        }
        if differs(&change, |bundle| (bundle.metadata.generation, bundle.settled_revision())) {
            let waiting = fleet.dependents.keys().filter(|cluster| cluster.workspace == key.workspace);
            waiting.cloned().collect::<Vec<_>>().iter().for_each(|cluster| fleet.reschedule_dependents(hub, cluster));
        }
        hub.index.bundle_queue.add(key);
        Some(())
    }
}

impl Indexed for Cluster {
    fn table(fleet: &mut Fleet) -> &mut Table<Self> {
        &mut fleet.clusters
    }

    fn changed(hub: &Hub, fleet: &mut Fleet, change: Change<Self>) -> Option<()> {
        let (key, (before, after)): (ClusterKey, _) = (Key::of(either(&change).next()?)?, &change);
        // One that has just joined is about to connect, and need not be called offline first.
        let has_just_joined = after.as_ref().is_some_and(|it| it.status.is_none() && it.spec.public_key.is_some());
        hub.index.cluster_queue.add_after(key.clone(), if has_just_joined { OFFLINE_DELAY } else { Duration::ZERO });
        hub.sessions.check(&key, fleet.cluster(&key).as_deref());
        if after.is_none() && hub.is_leading() && hub.shard.is_none() {
            audit!("leave", key.workspace, cluster = %key.name, "left the fleet");
        }

        let platform = |cluster: &Option<Arc<Cluster>>| Some(key.beside(&cluster.as_ref()?.status.as_ref()?.platform?));
        platform(after).into_iter().for_each(|platform| *fleet.platforms.entry(platform).or_default() += 1);
        platform(before).into_iter().for_each(|it| _ = fleet.platforms.entry(it).and_modify(|count| *count -= 1));
        fleet.platforms.retain(|_, count| *count > 0);

        let has_it = |group: &&Arc<ClusterGroup>| either(&change).any(|it| group.spec.selector.matches(it.labels()));
        let groups = fleet.groups.within(&key.workspace).filter(|_| hub.is_leading()).filter(has_it);
        groups.filter_map(|it| Key::of(&**it)).for_each(|group| hub.index.group_queue.add_after(group, GROUP_DELAY));

        fn what_placements_see(cluster: &Cluster) -> impl PartialEq {
            let (metadata, status) = (&cluster.metadata, cluster.status.as_ref());
            let for_renders = (&metadata.annotations, &cluster.spec, status.map(|it| (it.platform, &it.connection)));
            (&metadata.labels, metadata.deletion_timestamp.is_some(), cluster.offline(), for_renders)
        }
        if before.as_deref().map(what_placements_see) != after.as_deref().map(what_placements_see) {
            let bundles: Vec<_> =
                fleet.bundles.within(&key.workspace).filter_map(|bundle| Key::of(&**bundle)).collect();
            bundles.into_iter().for_each(|bundle| fleet.reschedule(hub, bundle, &key.name));
            fleet.dependents.remove(&key);
            let wait =
                if after.as_ref().is_some_and(|it| it.offline().is_none()) { Duration::ZERO } else { OFFLINE_DELAY };
            for work in fleet.works_on(&key) {
                let work = WorkKey { cluster: key.clone(), bundle: work.spec.bundle.clone() };
                hub.index.work_queue.add_after(work, wait);
            }
        }
        Some(())
    }
}

impl Indexed for ClusterGroup {
    fn table(fleet: &mut Fleet) -> &mut Table<Self> {
        &mut fleet.groups
    }

    fn changed(hub: &Hub, fleet: &mut Fleet, change: Change<Self>) -> Option<()> {
        let key = Key::of(either(&change).next()?).filter(|_| hub.is_leading())?;
        if differs(&change, |group| (group.spec.clone(), group.labels().clone())) {
            fleet.reschedule_everywhere(hub, &key.workspace, |_| true);
        }
        hub.index.group_queue.add(key);
        Some(())
    }
}

impl Indexed for GitRepo {
    fn table(fleet: &mut Fleet) -> &mut Table<Self> {
        &mut fleet.repos
    }

    fn changed(hub: &Hub, fleet: &mut Fleet, change: Change<Self>) -> Option<()> {
        let key = Key::of(either(&change).next()?).filter(|_| hub.is_leading())?;
        if change.0.is_none() || change.1.is_none() {
            let scans =
                fleet.scans.within(&key.workspace).filter(|scan| scan.spec.git_repo.as_ref() == Some(&key.name));
            scans.filter_map(|scan| Key::of(&**scan)).for_each(|scan| hub.index.scan_queue.add(scan));
        }
        if differs(&change, |repo| repo.spec.policy.clone()) {
            fleet.reschedule_everywhere(hub, &key.workspace, |bundle| bundle.git_repo() == Some(&key.name));
        }
        let asked = |it: &GitRepo| [SYNC_ANNOTATION, REQUEST_ANNOTATION].map(|key| it.annotations().get(key).cloned());
        let is_urgent = differs(&change, |repo| (repo.metadata.generation, asked(repo)));
        hub.index.repo_queue.add_after(key, if is_urgent { Duration::ZERO } else { REPO_DELAY });
        Some(())
    }
}

impl Indexed for ImageScan {
    fn table(fleet: &mut Fleet) -> &mut Table<Self> {
        &mut fleet.scans
    }

    fn changed(hub: &Hub, _: &mut Fleet, change: Change<Self>) -> Option<()> {
        let key = Key::of(either(&change).next()?).filter(|_| hub.is_leading())?;
        for scan in either(&change) {
            let repo = scan.spec.git_repo.as_deref().or(scan.labels().get(GIT_REPO_LABEL).map(String::as_str));
            queue_repo(hub, &key.workspace, repo, Duration::ZERO);
        }
        hub.index.scan_queue.add(key);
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
        match after.as_ref().is_some_and(|(_, work)| is_unsettled(work)) {
            true => fleet.unsettled.insert(key.clone()),
            false => fleet.unsettled.remove(&key),
        };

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
        fleet.reschedule_dependents(hub, &key.cluster);
        hub.index.cluster_queue.add_after(key.cluster.clone(), COUNTS_DELAY);
        hub.index.work_queue.add(key);
        Some(())
    }
}

/// An order that may delete nothing, and has nothing to delete, is left as it is. That saves most of them a write.
fn is_unsettled(work: &Work) -> bool {
    let would_delete = work.spec.removal.is_some() || work.answer().is_some_and(|report| !report.pruning.is_empty());
    work.spec.terms.keep_all.is_some() && would_delete || work.annotations().contains_key(REQUEST_ANNOTATION)
}
