//! Which hub replicas are alive, where they are, and which shards they serve.
//!
//! Each process renews a Lease of its own. When one stops changing, the clusters that were connected to it and have
//! not come back elsewhere are Offline. Time is measured on our own clock, from when we saw the last change.

use std::{
    collections::{HashMap, HashSet},
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use fairlead_shared::{
    address::Address,
    api::SHARD_LABEL,
    json,
    kube::{Typed, labelled, watch::Event},
    lease::{self, Claimant},
    random,
    server::Admin,
};
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use crate::{app::Hub, gateway::CUT_OFF, index::Key, status};

const ADDRESS_ANNOTATION: &str = "fairlead.dev/address";
/// We judge others only while our own renewals reach us, since a stalled watch makes every Lease look lapsed.
const OWN_RENEWAL_WITHIN: Duration = Duration::from_secs(8);
const FORGET_AFTER: Duration = Duration::from_secs(120);

pub struct Replicas {
    namespace: String,
    /// The name of this replica's Lease.
    pub own: String,
    address: Address,
    is_in_touch: AtomicBool,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    replicas: HashMap<String, Replica>,
    /// Since when our own renewals have reached us without a gap. The others get as long to be back as we took.
    steady_since: Option<Instant>,
}

struct Replica {
    changed: Instant,
    /// `None` for one that we have only heard of.
    lease: Option<Lease>,
}

impl Replicas {
    pub fn new(namespace: &str, address: Address) -> Self {
        let own = format!("fairlead-hub-{}", random::unique());
        Self { namespace: namespace.into(), own, address, is_in_touch: true.into(), seen: Mutex::default() }
    }

    pub fn claimant(&self, hub: &Hub, holder: String) -> Claimant {
        let labels =
            [(lease::REPLICA_LABEL, "true")].into_iter().chain(hub.shard.as_deref().map(|it| (SHARD_LABEL, it)));
        let mut metadata = labelled(&self.namespace, &self.own, labels);
        metadata.annotations = Some([(ADDRESS_ANNOTATION.into(), self.address.to_string())].into());
        Claimant::new(hub.kube.clone(), metadata, holder)
    }

    /// Whether this replica could pass on an order.
    pub fn is_in_touch(&self) -> bool {
        self.is_in_touch.load(Ordering::Relaxed)
    }

    /// A replica that we have never heard of is given one Lease's duration to show itself.
    pub fn has_lapsed(&self, replica: &str) -> bool {
        let mut seen = self.seen.lock();
        let changed =
            seen.replicas.entry(replica.into()).or_insert(Replica { changed: Instant::now(), lease: None }).changed;
        self.steady_since(&seen).is_some_and(|since| changed.max(since).elapsed() > lease::DURATION)
    }

    fn steady_since(&self, seen: &Seen) -> Option<Instant> {
        let is_fresh = seen.replicas.get(&self.own).is_some_and(|own| own.changed.elapsed() < OWN_RENEWAL_WITHIN);
        seen.steady_since.filter(|_| is_fresh)
    }

    /// Where to reach another replica, if it may be alive.
    pub fn address(&self, replica: &str) -> Option<Address> {
        let lease = self.seen.lock().replicas.get(replica)?.lease.clone()?;
        let address = lease.annotations().get(ADDRESS_ANNOTATION)?.parse().ok();
        address.filter(|address| *address != self.address && !self.has_lapsed(replica))
    }

    /// The shards that have a replica, or `None` while we cannot tell.
    fn served(&self) -> Option<HashSet<Option<String>>> {
        let seen = self.seen.lock();
        self.steady_since(&seen).filter(|since| since.elapsed() > lease::DURATION)?;
        let alive = seen.replicas.values().filter(|it| it.changed.elapsed() <= lease::DURATION);
        Some(alive.filter_map(|it| Some(it.lease.as_ref()?.labels().get(SHARD_LABEL).cloned())).collect())
    }

    pub async fn run(&self, hub: &Hub, mut own: Claimant, admin: &Admin) {
        let set_in_touch = |is_in_touch| {
            self.is_in_touch.store(is_in_touch, Ordering::Relaxed);
            admin.set_ready(is_in_touch);
        };
        let renew = async {
            loop {
                let loss = own.hold().await;
                tracing::warn!(?loss, "cannot renew this replica's lease");
                // A short outage is sat out. After that, its agents are better off with a replica that is in touch.
                if timeout(lease::DURATION, own.acquire()).await.is_err() {
                    set_in_touch(false);
                    hub.sessions.end_all(CUT_OFF);
                    own.acquire().await;
                    set_in_touch(true);
                }
            }
        };
        let leases = Lease::collection(&self.namespace).labels(lease::REPLICA_LABEL);
        let watch = hub.kube.follow_all(&leases, |event| {
            if let Event::Listed(lease) | Event::Changed(lease) = event {
                json::parse(lease).into_iter().for_each(|lease| self.note(lease));
            }
        });
        tokio::join!(renew, watch, self.sweep(hub));
    }

    fn note(&self, lease: Lease) {
        let (mut seen, name, now) = (self.seen.lock(), lease.name_any(), Instant::now());
        if name == self.own {
            seen.steady_since = self.steady_since(&seen).or(Some(now));
        }
        seen.replicas.insert(name, Replica { changed: now, lease: Some(lease) });
    }

    async fn sweep(&self, hub: &Hub) {
        loop {
            sleep(Duration::from_secs(2)).await;
            let known: Vec<_> = self.seen.lock().replicas.iter().map(|(name, it)| (name.clone(), it.changed)).collect();
            for (replica, changed) in known.into_iter().filter(|(name, _)| hub.is_leading() && self.has_lapsed(name)) {
                let stranded: Vec<_> = {
                    let fleet = hub.index.fleet();
                    let on_replica =
                        fleet.clusters.all().filter(|it| it.connection().is_some_and(|it| it.replica == replica));
                    on_replica.filter_map(|cluster| Key::of(&**cluster)).collect()
                };
                let path = Lease::collection(&self.namespace).join(&replica);
                if stranded.is_empty()
                    && changed.elapsed() > FORGET_AFTER
                    && replica.starts_with("fairlead-hub-")
                    && hub.kube.delete(&path, &serde_json::json!({})).await.is_ok()
                {
                    self.seen.lock().replicas.remove(&replica);
                }
                stranded.into_iter().for_each(|cluster| hub.index.cluster_queue.add(cluster));
            }
            if let Some(served) = self.served().filter(|_| hub.is_leading()) {
                status::mark_unserved(hub, &served).await;
            }
        }
    }
}
