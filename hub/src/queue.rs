//! A queue of keys to reconcile. A key waits in it at most once, is never worked on twice at once, and comes back
//! after a growing wait when its work fails.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    hash::Hash,
    time::Duration,
};

use fairlead_shared::retry::Retry;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    task::JoinSet,
    time::{Instant, sleep_until},
};

pub struct Queue<K> {
    state: Mutex<State<K>>,
    added: Notify,
}

struct State<K> {
    due: HashMap<K, Instant>,
    /// The keys of `due` that are not running, in order.
    waiting: BTreeSet<(Instant, K)>,
    running: HashSet<K>,
}

impl<K> Default for Queue<K> {
    fn default() -> Self {
        let state = State { due: HashMap::new(), waiting: BTreeSet::new(), running: HashSet::new() };
        Self { state: Mutex::new(state), added: Notify::new() }
    }
}

impl<K: Clone + Ord + Hash + Send + 'static> Queue<K> {
    pub fn add(&self, key: K) {
        self.add_after(key, Duration::ZERO);
    }

    /// If the key is already due sooner, that time stands.
    pub fn add_after(&self, key: K, wait: Duration) {
        let when = Instant::now() + wait;
        let mut state = self.state.lock();
        match state.due.get(&key).copied() {
            Some(sooner) if sooner <= when => return,
            Some(later) => drop(state.waiting.remove(&(later, key.clone()))),
            None => {}
        }
        state.due.insert(key.clone(), when);
        if !state.running.contains(&key) {
            state.waiting.insert((when, key));
            self.added.notify_one();
        }
    }

    /// Works on up to `workers` keys at once, for ever. Dropping this stops the work in hand.
    pub async fn run<F>(&self, workers: impl Fn() -> usize, work: impl Fn(K) -> F)
    where
        F: Future<Output = Result<(), ()>> + Send + 'static,
    {
        let interrupted: Vec<_> = self.state.lock().running.iter().cloned().collect();
        for key in interrupted {
            self.add(key.clone());
            self.finish(&key);
        }
        let mut tasks = JoinSet::new();
        let mut retries = HashMap::<K, Retry>::new();
        loop {
            let next = self.state.lock().waiting.first().map(|(when, _)| *when).filter(|_| tasks.len() < workers());
            if next.is_some_and(|when| when <= Instant::now()) {
                if let Some(key) = self.start() {
                    let work = work(key.clone());
                    tasks.spawn(async move { (key, work.await) });
                }
                continue;
            }
            tokio::select! {
                Some(finished) = tasks.join_next() => {
                    let (key, result) = finished.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
                    match result {
                        Ok(()) => drop(retries.remove(&key)),
                        Err(()) => self.add_after(key.clone(), retries.entry(key.clone()).or_default().next_wait()),
                    }
                    self.finish(&key);
                }
                () = self.added.notified() => {}
                () = sleep_until(next.unwrap_or_else(Instant::now)), if next.is_some() => {}
            }
        }
    }

    /// How long the key that has waited longest has been due.
    pub fn delay(&self) -> Duration {
        self.state.lock().waiting.first().map(|(when, _)| when.elapsed()).unwrap_or_default()
    }

    fn start(&self) -> Option<K> {
        let mut state = self.state.lock();
        let (_, key) = state.waiting.pop_first()?;
        state.due.remove(&key);
        state.running.insert(key.clone());
        Some(key)
    }

    fn finish(&self, key: &K) {
        let mut state = self.state.lock();
        state.running.remove(key);
        if let Some(when) = state.due.get(key).copied() {
            state.waiting.insert((when, key.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::Arc;
    use tokio::time::{sleep, timeout};

    /// Runs the queue beside `script`, with work that takes a second, and gives each key with the second it started.
    async fn starts(queue: &Queue<u8>, fails: usize, script: impl Future<Output = ()>) -> Vec<(u8, u64)> {
        let (log, began) = (Arc::new(Mutex::new(Vec::new())), Instant::now());
        let work = queue.run(
            || 2,
            |key| {
                let log = log.clone();
                async move {
                    log.lock().push((key, began.elapsed().as_secs()));
                    sleep(Duration::from_secs(1)).await;
                    if log.lock().len() <= fails { Err(()) } else { Ok(()) }
                }
            },
        );
        let _ = tokio::join!(timeout(Duration::from_secs(60), work), script);
        log.lock().clone()
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_added_while_it_runs_goes_once_more_and_afterwards() {
        let queue = Queue::default();
        queue.add(1);
        let script = async {
            sleep(Duration::from_millis(10)).await;
            (0..5).for_each(|_| queue.add(1));
        };
        assert_eq!(starts(&queue, 0, script).await, [(1, 0), (1, 1)]);
    }

    #[tokio::test(start_paused = true)]
    async fn workers_are_bounded_and_the_sooner_time_stands() {
        let queue = Queue::default();
        (1..=3).for_each(|key| queue.add(key));
        [9, 5, 7].into_iter().for_each(|wait| queue.add_after(4, Duration::from_secs(wait)));
        assert_eq!(starts(&queue, 0, async {}).await, [(1, 0), (2, 0), (3, 1), (4, 5)]);
    }

    #[tokio::test(start_paused = true)]
    async fn failed_work_is_retried_until_it_succeeds() {
        let queue = Queue::default();
        queue.add(1);
        assert_eq!(starts(&queue, 3, async {}).await.len(), 4);
    }
}
