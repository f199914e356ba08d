//! Noticing that the member's etcd has been restored from a snapshot.
//!
//! The records then go back in time with the objects, and what the agent has in memory is about a cluster that no
//! longer exists: it would not know of the objects that are back. So it has to start again from the records.

use std::collections::{HashMap, HashSet};

use fairlead_shared::kube::{
    Kube, Path, ordinal,
    watch::{Event, Head},
};
use parking_lot::Mutex;
use tokio::sync::SetOnce;

/// What the agent knows of its stored records, by the names of their Secrets.
#[derive(Default)]
pub struct Versions {
    state: Mutex<State>,
    restored: SetOnce<()>,
}

#[derive(Default)]
struct State {
    /// The resourceVersion as last read or written. `None` for a record whose creation has been sent and not answered.
    known: HashMap<String, Option<String>>,
    /// Those that a list has shown to be missing.
    lost: HashSet<String>,
}

impl Versions {
    pub fn get(&self, name: &str) -> Option<String> {
        self.state.lock().known.get(name).cloned().flatten()
    }

    pub fn set(&self, name: &str, version: Option<String>) {
        let mut state = self.state.lock();
        state.lost.remove(name);
        state.known.insert(name.into(), version);
    }

    pub fn forget(&self, name: &str) {
        let mut state = self.state.lock();
        state.lost.remove(name);
        state.known.remove(name);
    }

    pub fn is_lost(&self, name: &str) -> bool {
        self.state.lock().lost.contains(name)
    }

    /// Compares a stored record's version with the one that was `known` before it was read. True if it has gone back.
    pub fn check(&self, known: Option<&str>, stored: &str) -> bool {
        let has_gone_back = known.and_then(ordinal).zip(ordinal(stored)).is_some_and(|(known, stored)| stored < known);
        if has_gone_back {
            let _ = self.restored.set(());
        }
        has_gone_back
    }

    /// Returns once a record has gone back, or come back. A restore breaks every watch, so only lists are looked at.
    pub async fn restored(&self, kube: &Kube, records: &Path) {
        let mut unlisted = HashMap::new();
        let handle = |event: Event| match event {
            Event::Listing => unlisted = self.state.lock().known.clone(),
            Event::Listed(secret) => {
                let Ok(Head { name, resource_version, .. }) = Head::of(secret) else { return };
                match unlisted.remove(&name) {
                    Some(known) => _ = self.check(known.as_deref(), &resource_version),
                    None if !self.state.lock().known.contains_key(&name) => _ = self.restored.set(()),
                    None => {}
                }
            }
            Event::Synced(_) => {
                let mut state = self.state.lock();
                unlisted.retain(|name, version| version.is_some() && state.known.get(name) == Some(version));
                state.lost.extend(unlisted.drain().map(|(name, _)| name));
            }
            _ => {}
        };
        let metadata = kube.metadata_only();
        tokio::select! {
            _ = self.restored.wait() => {}
            () = metadata.follow_all(records, handle) => {}
        }
    }
}
