//! The streams that this replica holds, and the latest that each agent has said.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use fairlead_proto::Hello;
use fairlead_shared::{
    api::{Cluster, Connection, Listing, MESSAGE_BYTES, Report, VALUE_BYTES, status_time},
    content::Digest,
    json,
    name::BundleName,
    random,
    text::cut,
};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::{Notify, SetOnce},
    time::Instant,
};

use super::{Outbox, pace::Allowance, reads::Reads};
use crate::index::{ClusterKey, Fleet, WorkKey};

/// The same for a Cluster that does not exist as for one with another key, so that it tells a stranger nothing.
pub const UNKNOWN: &str = "the hub has no such Cluster with this key: join again with a new token";
pub const DUPLICATE: &str = "another agent with this identity is connected, as after a cluster has been cloned: on the \
                             copy, delete Secret fairlead-identity and join under a name of its own";
pub const CUT_OFF: &str = "this hub replica cannot reach its API server";

/// Several times as long as an agent waits between attempts.
const RIVAL_MEMORY: Duration = Duration::from_secs(45);
/// More than other lists have, since nothing else in the hub knows their names.
const ORPHANS_LISTED: usize = 100;
const UNAVAILABLE_LISTED: usize = 100;
/// Each new stream writes its Cluster's status, has its Bundles looked at again, and may be sent all their content.
const STREAM_COST: Duration = Duration::from_secs(1);
const STREAM_PATIENCE: Duration = Duration::from_secs(2);
/// Each write of a Work's status stays in etcd until the next compaction.
const REPORT_COST: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Sessions {
    open: Mutex<HashMap<ClusterKey, Arc<Session>>>,
    /// How often each cluster may open a stream.
    allowances: Mutex<HashMap<ClusterKey, Arc<Allowance>>>,
}

pub struct Session {
    pub cluster: ClusterKey,
    pub connection: Connection,
    pub agent_version: String,
    pub reads: Reads,
    id: String,
    key: Vec<u8>,
    /// The stream that the Cluster's status named when this one began.
    replaces: Option<String>,
    /// The Cluster's status has named this stream, so any other that it names is newer.
    recorded: AtomicBool,
    /// Since when its Cluster's counts have been left unwritten.
    uncounted: Mutex<Option<Instant>>,
    ended: SetOnce<&'static str>,
    member: Mutex<Member>,
    /// As JSON, which takes half the room.
    answers: Mutex<HashMap<BundleName, Box<[u8]>>>,
    /// How often each Work's status may be written again about one order.
    rewrites: Mutex<HashMap<BundleName, Allowance>>,
    /// The Bundles whose orders may have changed, and for each whether the agent asked for all its content again.
    stale: Mutex<HashMap<BundleName, bool>>,
    woken: Notify,
    /// Where a second agent with this identity last called from, and when.
    rival: Mutex<Option<(String, Instant)>>,
}

#[derive(Clone, Default)]
pub struct Member {
    pub kubernetes_version: String,
    pub unreachable: Option<String>,
    pub orphans: Listing<BundleName>,
    /// Still packed, since most clusters have one that is stored already.
    pub platform: Option<(Digest, bytes::Bytes)>,
    /// The API versions that are down, so that the platform may lack what they serve.
    pub unavailable_apis: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub ordered_at: i64,
    pub report: Report,
    pub removed: bool,
}

impl Sessions {
    pub fn get(&self, cluster: &ClusterKey) -> Option<Arc<Session>> {
        self.open.lock().get(cluster).cloned()
    }

    /// Waits for a cluster's turn to open a stream. False if too many others wait for it already.
    pub async fn lets_open(&self, cluster: &ClusterKey) -> bool {
        let allowance = self.allowances.lock().entry(cluster.clone()).or_default().clone();
        allowance.take(STREAM_COST, STREAM_PATIENCE).await
    }

    pub fn enter(&self, session: Arc<Session>) {
        if let Some(earlier) = self.open.lock().insert(session.cluster.clone(), session) {
            earlier.end("another stream has connected for this cluster");
        }
    }

    pub fn leave(&self, session: &Arc<Session>) {
        let mut sessions = self.open.lock();
        if sessions.get(&session.cluster).is_some_and(|current| Arc::ptr_eq(current, session)) {
            sessions.remove(&session.cluster);
        }
    }

    /// Ends a cluster's stream if its Cluster is gone, or is now another agent's.
    pub fn check(&self, key: &ClusterKey, cluster: Option<&Cluster>) {
        if cluster.is_none() {
            self.allowances.lock().remove(key);
        }
        if let Some(session) = self.get(key).filter(|session| !session.belongs_to(cluster)) {
            session.end(UNKNOWN);
            self.leave(&session);
        }
    }

    pub fn end_all(&self, why: &'static str) {
        self.open.lock().values().for_each(|session| session.end(why));
    }

    /// Has every order sent again, for when what goes with each of them has changed.
    pub fn wake_all(&self, fleet: &Fleet) {
        for session in self.open.lock().values() {
            fleet.works_on(&session.cluster).for_each(|work| session.wake(work.spec.bundle.clone(), false));
        }
    }

    pub fn wake(&self, work: &WorkKey) {
        self.get(&work.cluster).inspect(|session| session.wake(work.bundle.clone(), false));
    }
}

impl Session {
    pub fn new(
        cluster: ClusterKey,
        hello: &Hello,
        key: Vec<u8>,
        (replica, earlier): (&str, Option<&Connection>),
        outbox: &Outbox,
    ) -> Self {
        Self {
            cluster,
            connection: Connection {
                replica: replica.into(),
                stream: random::unique(),
                agent: cut(hello.instance.clone(), VALUE_BYTES),
                since: status_time(Timestamp::now()),
            },
            agent_version: cut(hello.greeting.clone().unwrap_or_default().version, VALUE_BYTES),
            reads: Reads::new(outbox),
            id: hello.id.clone(),
            key,
            replaces: earlier.map(|earlier| earlier.stream.clone()),
            recorded: AtomicBool::new(false),
            uncounted: Mutex::default(),
            ended: SetOnce::new(),
            member: Mutex::new(hello.member.clone().unwrap_or_default().into()),
            answers: Mutex::default(),
            rewrites: Mutex::default(),
            stale: Mutex::default(),
            woken: Notify::new(),
            rival: Mutex::default(),
        }
    }

    pub fn belongs_to(&self, cluster: Option<&Cluster>) -> bool {
        cluster.is_some_and(|cluster| cluster.has_identity(&self.id, &self.key))
    }

    pub fn end(&self, why: &'static str) {
        let _ = self.ended.set(why);
    }

    pub async fn ended(&self) -> &'static str {
        self.ended.wait().await
    }

    pub fn note_rival(&self, address: String) {
        *self.rival.lock() = Some((address, Instant::now()));
    }

    /// Its address, and how much longer it counts.
    pub fn rival(&self) -> Option<(String, Duration)> {
        let (address, at) = self.rival.lock().clone()?;
        Some((address, RIVAL_MEMORY.checked_sub(at.elapsed())?))
    }

    /// Whether the stream that the Cluster's status names is a newer one. Clocks decide only between two that began together.
    pub fn is_superseded_by(&self, stored: &Connection) -> bool {
        let has_overtaken = self.replaces.as_ref() != Some(&stored.stream) && stored.since > self.connection.since;
        *stored != self.connection && (self.is_recorded() || has_overtaken)
    }

    pub fn is_recorded(&self) -> bool {
        self.recorded.load(Ordering::Relaxed)
    }

    pub fn set_recorded(&self) {
        self.recorded.store(true, Ordering::Relaxed);
        *self.uncounted.lock() = None;
    }

    pub fn uncounted_for(&self) -> Duration {
        self.uncounted.lock().get_or_insert_with(Instant::now).elapsed()
    }

    pub fn member(&self) -> Member {
        self.member.lock().clone()
    }

    pub fn set_member(&self, member: Member) {
        *self.member.lock() = member;
    }

    pub fn answer(&self, bundle: &BundleName) -> Option<Answer> {
        json::parse(self.answers.lock().get(bundle)?).ok()
    }

    pub fn set_answer(&self, bundle: BundleName, answer: Option<Answer>) {
        if answer.is_none() {
            self.rewrites.lock().remove(&bundle);
        }
        match answer {
            Some(answer) => self.answers.lock().insert(bundle, json::bytes(&answer)[..].into()),
            None => self.answers.lock().remove(&bundle),
        };
    }

    /// Counts a further write of a Work's status about one order, or says how long that has to wait.
    pub fn count_rewrite(&self, bundle: &BundleName) -> Result<(), Duration> {
        self.rewrites.lock().entry(bundle.clone()).or_default().reserve(REPORT_COST, Duration::ZERO).map(drop)
    }

    pub fn wake(&self, bundle: BundleName, resend: bool) {
        *self.stale.lock().entry(bundle).or_default() |= resend;
        self.woken.notify_one();
    }

    pub async fn woken(&self) -> HashMap<BundleName, bool> {
        self.woken.notified().await;
        std::mem::take(&mut self.stale.lock())
    }
}

impl From<fairlead_proto::Member> for Member {
    fn from(member: fairlead_proto::Member) -> Self {
        let orphans: BTreeSet<BundleName> = member.orphans.iter().filter_map(|name| name.parse().ok()).collect();
        Self {
            kubernetes_version: cut(member.kubernetes_version, VALUE_BYTES),
            unreachable: member.unreachable.map(|why| cut(why, MESSAGE_BYTES)),
            orphans: Listing { total: orphans.len() as u32, first: orphans.into_iter().take(ORPHANS_LISTED).collect() },
            unavailable_apis: member
                .unavailable_apis
                .into_iter()
                .take(UNAVAILABLE_LISTED)
                .map(|it| cut(it, MESSAGE_BYTES))
                .collect(),
            platform: member.platform_digest.parse().ok().map(|digest| (digest, member.platform.to_vec().into())),
        }
    }
}
