//! A cache of what was used lately. Callers that want the same missing value wait for one load.

use std::{collections::HashMap, hash::Hash, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::OnceCell, time::Instant};

/// Beyond this, only what is in use stays. A hard cap would make a large rollout load its content again for each agent.
const COMFORTABLE_BYTES: usize = 4 << 20;
/// About what an entry takes beside its value.
const ENTRY_BYTES: usize = 512;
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
        let size = |entry: &Entry<V>| entry.value.get().map_or(0, self.size) + ENTRY_BYTES;
        let mut uses: Vec<_> = entries.values().map(|entry| (entry.used, size(entry))).collect();
        uses.sort_unstable();
        let mut bytes = 0;
        let newest_beyond = uses.into_iter().rfind(|(_, size)| {
            bytes += size;
            bytes > COMFORTABLE_BYTES
        });
        let is_beyond = |entry: &Entry<V>| newest_beyond.is_some_and(|(used, _)| entry.used <= used);
        entries.retain(|_, entry| entry.used.elapsed() < if is_beyond(entry) { IN_USE } else { LATELY });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_oldest_go_until_the_rest_fit_but_none_that_is_in_use() {
        let recent = Recent::new(|size: &usize| *size);
        let keys =
            |recent: &Recent<u64, _>| std::collections::BTreeSet::from_iter(recent.entries.lock().keys().copied());
        for key in 0..5 {
            tokio::time::advance(IN_USE).await;
            recent.insert(key, COMFORTABLE_BYTES / 3);
        }
        recent.evict();
        assert_eq!(keys(&recent), [3, 4].into());
        recent.insert(5, 2 * COMFORTABLE_BYTES);
        recent.evict();
        assert_eq!(keys(&recent), [4, 5].into());
    }
}
