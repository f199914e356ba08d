//! How often callers may do what costs the hub something.

use std::{collections::HashMap, sync::Arc, time::Duration};

use fairlead_shared::{
    kube::{
        Kube,
        watch::{Event, Head},
    },
    token::{Grant, Token},
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

/// How much of its rate a caller may use at once, and how far ahead of it a join may be queued.
const BURST: Duration = Duration::from_secs(10);
/// All who have shown no right to be here share this part of one token's rate.
const STRANGERS_SHARE: u32 = 10;
const BYTES_PER_SECOND: f64 = (1 << 20) as f64;

/// For what an agent sends, and for content that it asks to be sent again.
pub fn cost_of_bytes(bytes: usize) -> Duration {
    Duration::from_secs_f64(bytes as f64 / BYTES_PER_SECOND)
}

/// A token bucket, as the time at which it will be full again. Each use takes as long as it costs.
pub struct Allowance(Mutex<Instant>);

impl Default for Allowance {
    fn default() -> Self {
        Self(Mutex::new(Instant::now()))
    }
}

impl Allowance {
    /// Waits for its turn. False, at once and at no cost, if that would take longer than `patience`.
    pub async fn take(&self, cost: Duration, patience: Duration) -> bool {
        let Ok(wait) = self.reserve(cost, patience) else { return false };
        if !wait.is_zero() {
            sleep(wait).await;
        }
        true
    }

    /// How long it is until the caller's turn. That is an error, and costs nothing, if it is longer than `patience`.
    pub fn reserve(&self, cost: Duration, patience: Duration) -> Result<Duration, Duration> {
        let (mut full, now) = (self.0.lock(), Instant::now());
        let wait = (*full - now).saturating_sub(BURST);
        if wait > patience {
            return Err(wait);
        }
        *full = full.max(now) + cost;
        Ok(wait)
    }
}

/// Each stored token has an allowance of its own, so strangers cannot use up that of clusters which share their address.
#[derive(Default)]
pub struct Door {
    /// By the namespace and name of the token's Secret.
    tokens: Mutex<HashMap<(String, String), Arc<Allowance>>>,
    strangers: Allowance,
}

impl Door {
    pub async fn run(&self, kube: &Kube) {
        let handle = |event: Event| {
            let place = |secret| Head::of(secret).ok().map(|head| (head.namespace, head.name));
            let mut tokens = self.tokens.lock();
            match event {
                Event::Listing => tokens.clear(),
                Event::Listed(secret) | Event::Changed(secret) => {
                    _ = place(secret).map(|it| tokens.entry(it).or_default())
                }
                Event::Left(secret) => _ = place(secret).map(|it| tokens.remove(&it)),
                Event::Synced(_) | Event::Failed(_) => {}
            }
        };
        kube.metadata_only().follow_all(&Grant::secrets(""), handle).await;
    }

    pub fn knows(&self, token: &Token) -> bool {
        self.allowance_of(token).is_some()
    }

    fn allowance_of(&self, token: &Token) -> Option<Arc<Allowance>> {
        self.tokens.lock().get(&(token.workspace.to_string(), token.secret_name())).cloned()
    }

    pub async fn lets_join(&self, token: &Token, per_second: u32) -> bool {
        match self.allowance_of(token) {
            Some(own) => own.take(Duration::from_secs(1) / per_second, BURST).await,
            None => self.lets_stranger(per_second).await,
        }
    }

    pub async fn lets_stranger(&self, joins_per_second: u32) -> bool {
        self.strangers.take(Duration::from_secs(1) * STRANGERS_SHARE / joins_per_second, Duration::ZERO).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn after_a_burst_callers_get_the_rate_and_a_refusal_costs_nothing() {
        let (allowance, began, cost) = (Allowance::default(), Instant::now(), Duration::from_secs(1));
        let mut taken = 0;
        for _ in 0..100 {
            taken += u32::from(allowance.take(cost, Duration::ZERO).await);
        }
        assert_eq!((taken, began.elapsed().as_secs()), (11, 0));
        for _ in 0..5 {
            assert!(allowance.take(cost, Duration::MAX).await);
        }
        assert_eq!(began.elapsed().as_secs(), 5);
    }
}
