//! A cache of what was used lately. Callers that want the same missing value wait for one load.

use std::{collections::HashMap, hash::Hash, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::OnceCell, time::Instant};

/// Above this, only what is in use stays. A hard cap would make a large rollout load its content again for each agent.
const COMFORTABLE_BYTES: usize = 16 << 20;
const IN_USE: Duration = Duration::from_secs(2);
const LATELY: Duration = Duration::from_secs(600);

pub struct Recent<K, V> {
    entries: Mutex<HashMap<K, Entry<V>>>,
    size: fn(&V) -> usize,
}

struct Entry<V> {
    value: Arc<OnceCell<V>>,
    used: Instant,
}

impl<K: Eq + Hash, V: Clone> Recent<K, V> {
    pub fn new(size: fn(&V) -> usize) -> Self {
        Self { entries: Mutex::default(), size }
    }

    pub async fn get<E>(&self, key: K, load: impl Future<Output = Result<V, E>>) -> Result<V, E> {
        let value = {
            let (mut entries, used) = (self.entries.lock(), Instant::now());
            let entry = entries.entry(key).or_insert_with(|| Entry { value: Arc::default(), used });
            entry.used = used;
            entry.value.clone()
        };
        value.get_or_try_init(|| load).await.cloned()
    }

    pub fn insert(&self, key: K, value: V) {
        self.entries.lock().insert(key, Entry { value: Arc::new(value.into()), used: Instant::now() });
    }

    pub fn evict(&self) {
        let mut entries = self.entries.lock();
        let bytes: usize = entries.values().filter_map(|entry| entry.value.get()).map(self.size).sum();
        let limit = if bytes > COMFORTABLE_BYTES { IN_USE } else { LATELY };
        entries.retain(|_, entry| entry.used.elapsed() < limit);
    }
}
