//! Questions to an agent, over its own stream or through the replica that holds that.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use fairlead_proto::{Answer, LARGEST_ANSWER, Read, RelayedRead, answer::Outcome, hub_message::Body, read::Question};
use fairlead_render::Member;
use fairlead_shared::{
    address::Address,
    api::Cluster,
    dial::{Client, dial_replica},
};
use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    sync::{OnceCell, mpsc, oneshot},
    time::timeout,
};

use super::{Outbox, Outgoing, session::Session};
use crate::{app::Hub, enrol::Authority, index::ClusterKey};

/// Longer than the agent's own deadline, so that its error is the one that is heard.
const DEADLINE: Duration = Duration::from_secs(45);
/// For an agent to show that it is still there.
const PROBE_DEADLINE: Duration = Duration::from_secs(3);
/// An agent sends a long answer in far larger chunks than this, but for the last.
const SMALLEST_CHUNK: usize = 1024;
pub const SILENT: &str = "the agent did not answer";

/// The open questions of one stream.
pub struct Reads {
    next: AtomicU64,
    open: Mutex<HashMap<u64, Asker>>,
    outbox: mpsc::WeakSender<Outgoing>,
}

struct Asker {
    found: Vec<u8>,
    reply: oneshot::Sender<Option<Outcome>>,
}

impl Reads {
    pub fn new(outbox: &Outbox) -> Self {
        Self { next: AtomicU64::new(0), open: Mutex::default(), outbox: outbox.downgrade() }
    }

    /// False if it counts against the agent's rate: nobody is waiting for it, or it brings the answer hardly further.
    pub fn answered(&self, Answer { id, outcome, more }: Answer) -> bool {
        let mut open = self.open.lock();
        let Some(mut asker) = open.remove(&id) else { return false };
        let Some(Outcome::Found(chunk)) = outcome else { return asker.reply.send(outcome).is_ok() };
        asker.found.extend_from_slice(&chunk);
        if !more {
            return asker.reply.send(Some(Outcome::Found(asker.found.into()))).is_ok();
        }
        if chunk.is_empty() || asker.found.len() > LARGEST_ANSWER {
            return false;
        }
        open.insert(id, asker);
        chunk.len() >= SMALLEST_CHUNK
    }
}

impl Session {
    /// `None` if the agent does not answer. One that does has `rival` noted against it.
    pub async fn ask(&self, read: Read, rival: Option<String>) -> Option<Option<Outcome>> {
        let (reads, (reply, receiver)) = (&self.reads, oneshot::channel());
        let id = reads.next.fetch_add(1, Ordering::Relaxed);
        reads.open.lock().retain(|_, asker| !asker.reply.is_closed());
        reads.open.lock().insert(id, Asker { found: Vec::new(), reply });
        let asking = async {
            reads.outbox.upgrade()?.send(Box::new(Ok(Body::Read(Read { id, ..read }).into()))).await.ok()?;
            receiver.await.ok()
        };
        let answer =
            tokio::select! { answer = timeout(DEADLINE, asking) => answer.ok()??, _ = self.ended() => return None };
        rival.into_iter().for_each(|rival| self.note_rival(rival));
        Some(answer)
    }
}

/// The way to one cluster's agent.
pub enum Line {
    Own(Arc<Session>),
    Relayed { cluster: ClusterKey, replica: Address, authority: Arc<Authority>, client: Box<OnceCell<Client>> },
}

impl Line {
    /// `None` if no live replica holds its stream.
    pub fn to(hub: &Hub, key: &ClusterKey, cluster: &Cluster) -> Option<Self> {
        hub.sessions.get(key).map(Self::Own).or_else(|| {
            let replica = hub.replicas.address(&cluster.connection()?.replica)?;
            let authority = hub.authority.clone();
            Some(Self::Relayed { cluster: key.clone(), replica, authority, client: Box::default() })
        })
    }

    /// Whether the agent at its end answers, which makes whoever calls from `rival` a second one.
    pub async fn is_alive(&self, rival: String) -> bool {
        matches!(timeout(PROBE_DEADLINE, self.ask(Read::default(), Some(rival))).await, Ok(Ok(_)))
    }

    async fn ask(&self, read: Read, rival: Option<String>) -> Result<Option<Outcome>, String> {
        let (cluster, replica, authority, client) = match self {
            Self::Own(session) => return Ok(session.ask(read, rival).await.ok_or(SILENT)?),
            Self::Relayed { cluster, replica, authority, client } => (cluster, replica, authority, client),
        };
        let keys = authority.keys().await;
        let client = client.get_or_try_init(|| dial_replica(replica, keys.pin, &keys.key)).await;
        let mut client =
            client.map_err(|error| format!("the hub replica that its agent is connected to: {error}"))?.clone();
        let (workspace, cluster) = (cluster.workspace.to_string(), cluster.name.to_string());
        let answer = client.relay(RelayedRead { workspace, cluster, read: Some(read), rival }).await;
        Ok(answer.map_err(|status| status.message().to_owned())?.into_inner().outcome)
    }
}

/// One cluster as one Bundle's account sees it. Its methods block, since a render runs on a thread of its own.
pub struct Reader {
    pub line: Line,
    pub account: Option<String>,
    pub runtime: Handle,
}

impl Reader {
    fn ask(&self, question: Question) -> Result<Option<Vec<u8>>, String> {
        let read = Read { id: 0, service_account: self.account.clone(), question: Some(question) };
        match self.runtime.block_on(self.line.ask(read, None))? {
            Some(Outcome::Found(found)) => Ok(Some(found.into())),
            Some(Outcome::Failure(failure)) => Err(failure),
            None => Ok(None),
        }
    }
}

impl Member for Reader {
    fn get(&self, path: &str) -> Result<Option<Vec<u8>>, String> {
        self.ask(Question::Path(path.into()))
    }

    fn has_release(&self, namespace: &str, name: &str) -> Result<bool, String> {
        Ok(self.ask(Question::Release(format!("{namespace}/{name}")))?.is_some())
    }
}
