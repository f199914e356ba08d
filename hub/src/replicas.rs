//! Which hub replicas are alive.
//!
//! Each process renews a Lease of its own. When one stops changing, the clusters that were connected to it and have
//! not come back elsewhere are Offline. Time is measured on our own clock, from when we saw the last change.

use std::{collections::HashMap, time::Duration};

use fairlead_shared::{
    kube::{
        Kube, Typed, labelled,
        watch::{Event, Head},
    },
    lease::{self, Claimant},
    trust,
};
use k8s_openapi::api::coordination::v1::Lease;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::{app::Hub, index::Key};

const LABEL: &str = "fairlead.dev/replica";
/// We judge others only while our own renewals reach us, since a stalled watch makes every Lease look lapsed.
const OWN_RENEWAL_WITHIN: Duration = Duration::from_secs(8);
const FORGET_AFTER: Duration = Duration::from_secs(120);

pub struct Replicas {
    namespace: String,
    /// The name of this replica's Lease.
    pub own: String,
    changed: Mutex<HashMap<String, Instant>>,
}

impl Replicas {
    pub fn new(namespace: &str) -> Self {
        Self {
            namespace: namespace.into(),
            own: format!("fairlead-hub-{}", trust::unique()),
            changed: Mutex::default(),
        }
    }

    pub fn claimant(&self, kube: &Kube, holder: String) -> Claimant {
        Claimant::new(kube.clone(), labelled(&self.namespace, &self.own, [(LABEL, "true")]), holder)
    }

    /// A replica that we have never heard of is given one Lease's duration to show itself.
    pub fn has_lapsed(&self, replica: &str) -> bool {
        let mut changed = self.changed.lock();
        let can_judge = changed.get(&self.own).is_some_and(|at| at.elapsed() < OWN_RENEWAL_WITHIN);
        changed.entry(replica.into()).or_insert_with(Instant::now).elapsed() > lease::DURATION && can_judge
    }

    pub async fn run(&self, hub: &Hub, mut own: Claimant) {
        let renew = async {
            loop {
                let loss = own.hold().await;
                tracing::warn!(?loss, "cannot renew this replica's lease");
                own.acquire().await;
            }
        };
        let leases = Lease::collection(&self.namespace).labels(LABEL);
        let watch = hub.kube.follow_all(&leases, |event| {
            if let Event::Listed(lease) | Event::Changed(lease) = event {
                self.changed.lock().extend(Head::of(lease).map(|head| (head.name, Instant::now())));
            }
        });
        tokio::join!(renew, watch, self.sweep(hub));
    }

    async fn sweep(&self, hub: &Hub) {
        loop {
            sleep(Duration::from_secs(2)).await;
            let known: Vec<_> = self.changed.lock().iter().map(|(name, at)| (name.clone(), at.elapsed())).collect();
            for (replica, age) in known.into_iter().filter(|(name, _)| hub.is_leading() && self.has_lapsed(name)) {
                let stranded: Vec<_> = {
                    let fleet = hub.index.fleet();
                    let on_replica = fleet.clusters.all().filter(|cluster| {
                        let connection = cluster.status.as_ref().and_then(|status| status.connection.as_ref());
                        connection.is_some_and(|connection| connection.replica == replica)
                    });
                    on_replica.filter_map(|cluster| Key::of(&**cluster)).collect()
                };
                let path = Lease::collection(&self.namespace).join(&replica);
                if stranded.is_empty()
                    && age > FORGET_AFTER
                    && replica.starts_with("fairlead-hub-")
                    && hub.kube.delete(&path, &serde_json::json!({})).await.is_ok()
                {
                    self.changed.lock().remove(&replica);
                }
                stranded.into_iter().for_each(|cluster| hub.index.cluster_queue.add(cluster));
            }
        }
    }
}
