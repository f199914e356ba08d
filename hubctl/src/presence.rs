//! Whether a hub runs. A status is what a hub last wrote, so without one it says nothing of the present.
//!
//! The leader of each shard renews a Lease in the hub's namespace. One that is killed or frozen stops renewing it, and
//! one that is stopped gives it up.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use fairlead_shared::{
    api::SHARD_LABEL,
    kube::{ApiError, Typed},
    lease::{self, Sighting},
};
use jiff::Timestamp;
use k8s_openapi::{
    api::{coordination::v1::Lease, rbac::v1::ClusterRoleBinding},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde::Serialize;

use crate::{connect::Hub, output};

pub const USUAL_NAMESPACE: &str = "fairlead-system";
/// The chart's name for the hub's account, and for the binding that gives it its rights.
pub const HUB_ACCOUNT: &str = "fairlead-hub";
/// For a command that keeps running.
pub const LOOK_EVERY: Duration = Duration::from_secs(3);
/// A standby tries for a free Lease once a second.
const HANDOVER: Duration = Duration::from_millis(1500);
const SLOW_ANSWER: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, PartialEq)]
pub enum Presence {
    Known(Hubs),
    /// The Leases cannot be read, for this reason.
    Unknown(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hubs {
    pub namespace: String,
    /// How many have renewed their own Lease of late.
    pub replicas: usize,
    /// By the name of the Lease.
    leaders: BTreeMap<String, Leader>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Leader {
    Running,
    Gone(LastSeen),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct LastSeen {
    at: Timestamp,
    ago: Duration,
}

/// Why a state may no longer be true. It is the field `stale` of `-o json`.
#[derive(Clone, Debug, Serialize)]
pub struct Stale {
    pub reason: Reason,
    pub message: String,
    /// When a hub last looked after it, by the API server's clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Reason {
    NoHub,
    /// A hub runs, but none for the shard of something that is shown.
    ShardUnserved,
    NotKnown,
}

impl Default for Presence {
    fn default() -> Self {
        Self::Unknown("its Leases have not been read yet".into())
    }
}

impl Presence {
    /// It takes one request while a hub runs in the namespace that was given, or in the usual one.
    pub async fn read(hub: &Hub) -> Self {
        let found = tokio::time::timeout(SLOW_ANSWER, find(hub)).await.unwrap_or(Err(ApiError::Timeout));
        match found {
            Ok(hubs) => Self::Known(hubs),
            Err(error) if error.code() == Some(403) => Self::Unknown(
                "you may not list its Leases. Upgrade the hub's chart, or give its --system-namespace".into(),
            ),
            Err(error) => Self::Unknown(error.to_string()),
        }
    }

    /// What is to be said beside the state of these objects, each of which its own shard looks after.
    pub fn stale<'a>(&self, objects: impl IntoIterator<Item = &'a ObjectMeta>) -> Option<Stale> {
        match self {
            Self::Known(hubs) if hubs.has_leader() => hubs.unserved(objects),
            Self::Known(hubs) => Some(hubs.stopped()),
            Self::Unknown(why) => Some(Stale {
                reason: Reason::NotKnown,
                message: format!("It is not known whether a hub runs, or how old this state is: {why}."),
                since: None,
            }),
        }
    }
}

impl Hubs {
    fn of(namespace: &str, leases: &[Sighting]) -> Self {
        let mut leaders = BTreeMap::new();
        for lease in leases.iter().filter(|lease| is_of_leader(lease)) {
            let gone = Leader::Gone(LastSeen { at: lease.renewed, ago: lease.silence });
            let leader = if lease.is_held() { Leader::Running } else { gone };
            leaders.insert(lease.metadata.name.clone().unwrap_or_default(), leader);
        }
        let replicas = leases.iter().filter(|lease| is_of_replica(lease) && lease.is_held()).count();
        Self { namespace: namespace.into(), replicas, leaders }
    }

    pub fn has_leader(&self) -> bool {
        self.leaders.values().any(|leader| *leader == Leader::Running)
    }

    fn last_seen(&self) -> Option<LastSeen> {
        self.leaders.values().filter_map(Leader::last_seen).max()
    }

    fn stopped(&self) -> Stale {
        let last_seen = self.last_seen();
        let message = match last_seen {
            Some(LastSeen { ago, .. }) => {
                format!("No hub runs. The last known state is {} old: see `hubctl doctor`.", output::length(ago))
            }
            None => format!(
                "No hub runs in namespace {}, and the age of the last known state is not known: see `hubctl doctor`.",
                self.namespace
            ),
        };
        Stale { reason: Reason::NoHub, message, since: last_seen.map(|seen| seen.at) }
    }

    fn unserved<'a>(&self, objects: impl IntoIterator<Item = &'a ObjectMeta>) -> Option<Stale> {
        let mut shards = BTreeMap::<Option<&str>, Vec<&str>>::new();
        for object in objects {
            let shard = object.labels.as_ref().and_then(|labels| labels.get(SHARD_LABEL));
            shards.entry(shard.map(String::as_str)).or_default().extend(object.name.as_deref());
        }
        let mut sentences = Vec::new();
        let mut times = Vec::new();
        for (shard, names) in shards {
            let age = match self.leaders.get(&lease::of_leader(shard)) {
                Some(Leader::Running) => continue,
                Some(Leader::Gone(seen)) => {
                    times.push(seen.at);
                    format!("{} old", output::length(seen.ago))
                }
                None => "of unknown age".into(),
            };
            let whose = shard.map_or("what has no shard".into(), |shard| format!("shard {shard}"));
            sentences
                .push(format!("No hub runs for {whose}. The last known state of {} is {age}.", output::some(&names)));
        }
        if sentences.is_empty() {
            return None;
        }
        Some(Stale { reason: Reason::ShardUnserved, message: sentences.join(" "), since: times.into_iter().min() })
    }
}

impl Leader {
    fn last_seen(&self) -> Option<LastSeen> {
        match self {
            Self::Running => None,
            Self::Gone(seen) => Some(*seen),
        }
    }
}

fn is_of_leader(lease: &Sighting) -> bool {
    lease.metadata.name.as_ref().is_some_and(|name| name.starts_with(&lease::of_leader(None)))
}

fn is_of_replica(lease: &Sighting) -> bool {
    lease.metadata.labels.as_ref().is_some_and(|labels| labels.contains_key(lease::REPLICA_LABEL))
}

/// The hubs of the namespace in which one runs, or else ran last.
async fn find(hub: &Hub) -> Result<Hubs, ApiError> {
    if let Some(given) = &hub.system_namespace {
        return look(hub, given).await;
    }
    let mut best = look(hub, USUAL_NAMESPACE).await;
    if best.as_ref().is_ok_and(Hubs::has_leader) {
        return best;
    }
    let rank = |hubs: &Hubs| (hubs.has_leader(), hubs.last_seen());
    for namespace in other_namespaces(hub).await {
        // A namespace that cannot be read may have the hub that runs.
        let other = look(hub, &namespace).await?;
        if other.has_leader() {
            return Ok(other);
        } else if !best.as_ref().is_ok_and(|best| rank(best) > rank(&other)) {
            best = Ok(other);
        }
    }
    best
}

/// The chart lets every user read the binding that names its namespace. An administrator also sees the Leases of a hub
/// that was installed in another way. Either request may be refused, and then names none.
async fn other_namespaces(hub: &Hub) -> BTreeSet<String> {
    let everywhere = Lease::collection("").labels(lease::REPLICA_LABEL);
    let (binding, replicas) =
        tokio::join!(hub.kube.get::<ClusterRoleBinding>("", HUB_ACCOUNT), hub.kube.list_metadata(&everywhere));
    let accounts = binding.ok().flatten().and_then(|binding| binding.subjects).unwrap_or_default();
    let mut namespaces: BTreeSet<_> = accounts.into_iter().filter_map(|account| account.namespace).collect();
    namespaces.extend(replicas.unwrap_or_default().into_iter().filter_map(|replica| replica.namespace));
    namespaces.remove(USUAL_NAMESPACE);
    namespaces
}

async fn look(hub: &Hub, namespace: &str) -> Result<Hubs, ApiError> {
    let path = Lease::collection(namespace);
    let mut leases = Sighting::list(&hub.kube, &path).await?;
    if is_handing_over(&leases) {
        tokio::time::sleep(HANDOVER).await;
        leases = Sighting::list(&hub.kube, &path).await?;
    }
    Ok(Hubs::of(namespace, &leases))
}

/// Whether a leader's Lease is free while a replica stands by, as for a moment in every upgrade of the hub.
fn is_handing_over(leases: &[Sighting]) -> bool {
    let leaders: Vec<_> = leases.iter().filter(|lease| is_of_leader(lease) && lease.is_recent()).collect();
    let replicas = leases.iter().filter(|lease| is_of_replica(lease) && lease.is_held()).count();
    let is_free = leaders.is_empty() || leaders.iter().any(|lease| !lease.has_holder);
    is_free && replicas > leaders.len()
}
