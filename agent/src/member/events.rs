//! Kubernetes Events, and log lines, for what the agent does. They are written in the background and never hold up a Work.

use std::collections::BTreeMap;

use fairlead_shared::{
    api::MESSAGE_BYTES,
    kube::{Kube, Path},
    name::BundleName,
    object::ObjectId,
    random,
    text::cut,
};
use jiff::Timestamp;
use serde_json::json;
use tokio::sync::{Mutex, mpsc};

/// Of each deed in one pass. One more Event counts the rest, so that a large install does not double its own load.
const SINGLY: usize = 20;
const QUEUED: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Deed {
    Created,
    Updated,
    TakenOver,
    Replaced,
    Repaired,
    Pruned,
    Kept,
    Restored,
    Failed,
}

impl Deed {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Created => "Created",
            Self::Updated => "Updated",
            Self::TakenOver => "TakenOver",
            Self::Replaced => "Replaced",
            Self::Repaired => "DriftRepaired",
            Self::Pruned => "Pruned",
            Self::Kept => "Kept",
            Self::Restored => "Restored",
            Self::Failed => "Failed",
        }
    }
}

/// One thing that was done to one object.
pub struct Note {
    pub deed: Deed,
    pub bundle: BundleName,
    pub id: ObjectId,
    pub api_version: String,
    pub uid: Option<String>,
    pub message: String,
}

pub struct Events {
    sender: mpsc::Sender<Note>,
    receiver: Mutex<mpsc::Receiver<Note>>,
}

impl Default for Events {
    fn default() -> Self {
        let (sender, receiver) = mpsc::channel(QUEUED);
        Self { sender, receiver: Mutex::new(receiver) }
    }
}

impl Events {
    pub(super) fn queue(&self, notes: Vec<Note>) {
        let mut by_deed = BTreeMap::<_, Vec<_>>::new();
        for note in notes {
            tracing::info!(bundle = %note.bundle, object = %note.id, action = note.deed.reason(), "{}", note.message);
            by_deed.entry(note.deed).or_default().push(note);
        }
        for mut notes in by_deed.into_values() {
            let rest = notes.len().saturating_sub(SINGLY + 1);
            notes.truncate(SINGLY + 1);
            if let Some(last) = notes.last_mut().filter(|_| rest > 0) {
                last.message = format!("and {rest} more objects alike: {}", last.message);
            }
            // Events are a courtesy. When the API server cannot keep up, the log has them all.
            notes.into_iter().for_each(|note| _ = self.sender.try_send(note));
        }
    }

    pub async fn deliver(&self, kube: &Kube) {
        let mut receiver = self.receiver.lock().await;
        while let Some(Note { deed, bundle, id, api_version, uid, message }) = receiver.recv().await {
            let now = format!("{:.0}", Timestamp::now());
            let event = json!({
                "metadata": {"name": format!("fairlead.{}", random::unique())},
                "involvedObject": {
                    "apiVersion": api_version, "kind": id.kind, "namespace": id.namespace, "name": id.name, "uid": uid,
                },
                "type": if matches!(deed, Deed::Failed | Deed::Repaired) { "Warning" } else { "Normal" },
                "reason": deed.reason(),
                "message": cut(format!("Bundle {bundle}: {message}"), MESSAGE_BYTES),
                "source": {"component": "fairlead-agent"},
                "firstTimestamp": now, "lastTimestamp": now, "count": 1,
            });
            let namespace = if id.namespace.is_empty() { "default" } else { &id.namespace };
            if let Err(error) = kube.post(&Path::collection("v1", "events", namespace), &event).await {
                tracing::debug!(%error, "cannot write an Event");
            }
        }
    }
}
