//! Reading a [`Fleet`] once, or keeping one up to date.

use std::{collections::BTreeMap, ops::ControlFlow};

use fairlead_shared::{
    api::{BUNDLE_LABEL, Bundle, CLUSTER_LABEL, Cluster, REMOVING_LABEL, Work},
    json,
    kube::{ApiError, Kube, Path, Typed, watch::Event},
    name::{BundleName, ClusterName},
};
use kube::ResourceExt;
use tokio::sync::watch;

use super::Fleet;
use crate::{
    connect::{Hub, explain},
    presence::{self, Presence},
};

/// Five kinds, and the hub's Leases.
const PARTS: usize = 6;

/// Which Clusters and Works to read. The other kinds are few.
#[derive(Clone)]
pub enum Scope {
    /// No Cluster, and only the Works that are being removed. It costs the same in a fleet of any size.
    Glance,
    /// No Cluster, and every Work.
    Works,
    Bundle(BundleName),
    Cluster(ClusterName),
    All,
}

impl Scope {
    /// The least that explains this Bundle, on this cluster.
    pub async fn of(hub: &Hub, bundle: Option<&BundleName>, cluster: Option<&ClusterName>) -> anyhow::Result<Self> {
        let Some(name) = bundle.filter(|_| cluster.is_none()) else {
            return Ok(cluster.cloned().map_or(Self::All, Self::Cluster));
        };
        let bundle: Option<Bundle> = hub.find(name).await?;
        Ok(if bundle.is_some_and(|it| !it.spec.depends_on.is_empty()) { Self::All } else { Self::Bundle(name.clone()) })
    }
}

#[derive(Default)]
pub struct Mirror {
    fleet: watch::Sender<Fleet>,
    listed: watch::Sender<usize>,
}

type Shelf<K> = fn(&mut Fleet) -> &mut BTreeMap<String, K>;

impl Mirror {
    pub async fn load(hub: &Hub, scope: &Scope) -> anyhow::Result<Fleet> {
        let mirror = Self::default();
        mirror.read(hub, scope, false).await?;
        Ok(mirror.fleet.send_replace(Fleet::default()))
    }

    /// Returns only if the first reading fails.
    pub async fn follow(&self, hub: &Hub, scope: &Scope) -> anyhow::Result<()> {
        self.read(hub, scope, true).await
    }

    /// Waits for the first reading.
    pub async fn subscribe(&self) -> watch::Receiver<Fleet> {
        let _ = self.listed.subscribe().wait_for(|listed| *listed >= PARTS).await;
        self.fleet.subscribe()
    }

    async fn read(&self, hub: &Hub, scope: &Scope, goes_on: bool) -> anyhow::Result<()> {
        let (kube, cached, within) = (&hub.kube, hub.kube.cached(), &*hub.workspace);
        let (clusters, works) = (Cluster::collection(within), Work::collection(within));
        let (clusters, works) = match scope {
            Scope::Glance => (None, (&cached, works.labels(REMOVING_LABEL))),
            Scope::Works => (None, (kube, works)),
            Scope::Bundle(name) => (Some(clusters), (&cached, works.labels(&format!("{BUNDLE_LABEL}={name}")))),
            Scope::Cluster(name) => {
                (Some(clusters.named(name)), (&cached, works.labels(&format!("{CLUSTER_LABEL}={name}"))))
            }
            Scope::All => (Some(clusters), (kube, works)),
        };
        let clusters = async {
            let Some(path) = clusters else {
                self.listed.send_modify(|listed| *listed += 1);
                return Ok(());
            };
            self.kind((kube, path), |it| &mut it.clusters, ResourceExt::name_any, goes_on).await
        };
        let place = |work: &Work| format!("{}/{}", work.spec.cluster, work.spec.bundle);
        tokio::try_join!(
            self.all(hub, |it| &mut it.bundles, goes_on),
            self.all(hub, |it| &mut it.groups, goes_on),
            self.all(hub, |it| &mut it.repos, goes_on),
            self.kind(works, |it| &mut it.works, place, goes_on),
            clusters,
            self.presence(hub, goes_on)
        )
        .map(drop)
        .map_err(explain)
    }

    /// A hub that stops causes no event, so this asks again and again.
    async fn presence(&self, hub: &Hub, goes_on: bool) -> Result<(), ApiError> {
        let look = async || {
            let presence = Presence::read(hub).await;
            self.fleet.send_if_modified(|fleet| std::mem::replace(&mut fleet.presence, presence) != fleet.presence);
        };
        look().await;
        self.listed.send_modify(|listed| *listed += 1);
        if !goes_on {
            return Ok(());
        }
        loop {
            tokio::time::sleep(presence::LOOK_EVERY).await;
            look().await;
        }
    }

    async fn all<K: Typed>(&self, hub: &Hub, shelf: Shelf<K>, goes_on: bool) -> Result<(), ApiError> {
        self.kind((&hub.kube, K::collection(&hub.workspace)), shelf, ResourceExt::name_any, goes_on).await
    }

    async fn kind<K: Typed>(
        &self,
        (kube, path): (&Kube, Path),
        shelf: Shelf<K>,
        key: fn(&K) -> String,
        goes_on: bool,
    ) -> Result<(), ApiError> {
        let (kind, mut listing, mut is_first) = (K::kind(&()).to_string(), BTreeMap::new(), true);
        let read = |text: &[u8]| {
            let mut object: K = json::parse_clipped(text)?;
            object.meta_mut().managed_fields = None;
            Ok::<_, ApiError>((key(&object), object))
        };
        let mut handle = |event: Event| {
            let edit = |change: &mut dyn FnMut(&mut Fleet)| self.fleet.send_modify(change);
            match event {
                Event::Listing => listing.clear(),
                Event::Listed(text) => listing.extend([read(text)?]),
                Event::Synced(_) => {
                    edit(&mut |fleet| {
                        (*shelf(fleet), _) = (std::mem::take(&mut listing), fleet.troubles.remove(&kind))
                    });
                    self.listed.send_modify(|listed| *listed += usize::from(std::mem::take(&mut is_first)));
                    return Ok(goes_on);
                }
                Event::Changed(text) => edit(&mut |fleet| shelf(fleet).extend(read(text))),
                Event::Left(text) => edit(&mut |fleet| _ = read(text).map(|(key, _)| shelf(fleet).remove(&key))),
                Event::Failed(error) if is_first => return Err(error.clone()),
                Event::Failed(error) => edit(&mut |fleet| _ = fleet.troubles.insert(kind.clone(), error.to_string())),
            }
            Ok(true)
        };
        let step = |event: Event| match handle(event) {
            Ok(true) => ControlFlow::Continue(()),
            ended => ControlFlow::Break(ended.map(drop)),
        };
        kube.follow(&path, step).await
    }
}
