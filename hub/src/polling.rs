//! When to ask a repository or a registry again: at its interval, or sooner after a failure.

use std::time::Duration;

use fairlead_shared::retry::Retry;
use tokio::time::Instant;

pub struct Pace {
    pub due: Instant,
    interval: Duration,
    retry: Retry,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            due: Instant::now(),
            interval: Duration::ZERO,
            retry: Retry::between(Duration::from_secs(2), Duration::from_secs(300)),
        }
    }
}

impl Pace {
    pub fn is_due(&self, interval: Duration) -> bool {
        self.due <= Instant::now() || interval < self.interval
    }

    pub fn rest(&mut self, interval: Duration, has_succeeded: bool) {
        self.interval = interval;
        if has_succeeded {
            self.retry.reset();
        }
        let wait = if has_succeeded { interval } else { interval.min(self.retry.next_wait()) };
        self.due = Instant::now() + wait.max(Duration::from_secs(1));
    }
}
