//! Questions to an agent about its member, for a render.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use fairlead_proto::{Answer, Read, answer::Outcome, read::Question};
use fairlead_render::Member;
use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    sync::{mpsc, oneshot},
    time::timeout,
};

use super::{Outbox, session::Session};

/// Longer than the agent's own deadline, so that its error is the one that is heard.
const DEADLINE: Duration = Duration::from_secs(45);

pub struct Reads {
    next: AtomicU64,
    open: Mutex<HashMap<u64, oneshot::Sender<Option<Outcome>>>>,
    outbox: mpsc::WeakSender<Result<fairlead_proto::HubMessage, tonic::Status>>,
}

impl Reads {
    pub fn new(outbox: &Outbox) -> Self {
        Self { next: AtomicU64::new(0), open: Mutex::default(), outbox: outbox.downgrade() }
    }

    pub fn answered(&self, answer: Answer) {
        self.open.lock().remove(&answer.id).map(|asker| asker.send(answer.outcome));
    }

    async fn ask(&self, service_account: Option<String>, question: Question) -> Option<Option<Outcome>> {
        let (id, (sender, receiver)) = (self.next.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        self.open.lock().insert(id, sender);
        let read = fairlead_proto::hub_message::Body::Read(Read { id, service_account, question: Some(question) });
        let asking = async {
            self.outbox.upgrade()?.send(Ok(read.into())).await.ok()?;
            receiver.await.ok()
        };
        let answer = timeout(DEADLINE, asking).await.ok().flatten();
        self.open.lock().remove(&id);
        answer
    }
}

/// One cluster as one Bundle's account sees it. Its methods block, since a render runs on a thread of its own.
pub struct Reader {
    pub session: Arc<Session>,
    pub account: Option<String>,
    pub runtime: Handle,
}

impl Reader {
    fn ask(&self, question: Question) -> Result<Option<Vec<u8>>, String> {
        let asking = async {
            tokio::select! {
                answer = self.session.reads.ask(self.account.clone(), question) => answer,
                _ = self.session.ended() => None,
            }
        };
        match self.runtime.block_on(asking).ok_or("the agent did not answer")? {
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
