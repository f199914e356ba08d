//! The one retry policy: exponential, jittered, and never giving up.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

#[derive(Debug)]
pub struct Retry {
    policy: ExponentialBuilder,
    waits: ExponentialBackoff,
}

impl Retry {
    /// Waits that double from `first` up to `longest`, each moved by up to a third, so that a fleet does not retry in
    /// step.
    pub fn between(first: Duration, longest: Duration) -> Self {
        // The library's jitter adds up to as much again.
        let policy = ExponentialBuilder::new().with_min_delay(first * 2 / 3).with_max_delay(longest * 2 / 3);
        let policy = policy.with_jitter().without_max_times();
        Self { waits: policy.build(), policy }
    }

    pub fn next_wait(&mut self) -> Duration {
        self.waits.next().expect("the policy has no limit on tries")
    }

    pub async fn wait(&mut self) {
        tokio::time::sleep(self.next_wait()).await;
    }

    pub fn reset(&mut self) {
        self.waits = self.policy.build();
    }
}

/// Repeats an attempt until it succeeds. `what` completes "cannot" in the log.
pub async fn patiently<T, E: std::fmt::Display>(what: &str, mut attempt: impl AsyncFnMut() -> Result<T, E>) -> T {
    let mut retry = Retry::default();
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(error) => tracing::warn!(%error, "cannot {what}"),
        }
        retry.wait().await;
    }
}

impl Default for Retry {
    /// For something that should be there and is expected back soon.
    fn default() -> Self {
        Self::between(Duration::from_millis(100), Duration::from_secs(5))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_grow_to_the_longest_and_start_over_after_a_reset() {
        let mut retry = Retry::between(Duration::from_secs(1), Duration::from_secs(8));
        let waits: Vec<_> = (0..100).map(|_| retry.next_wait().as_secs_f64()).collect();
        assert!(waits[0] < 1.6);
        assert!(waits[3..].iter().all(|wait| (5.3..10.7).contains(wait)));
        assert_ne!(waits[50], waits[51]);
        retry.reset();
        assert!(retry.next_wait().as_secs_f64() < 1.6);
    }
}
