//! Waiting by polling: a test names a claim and supplies a look at the world.
//!
//! These are plain functions that return futures, because an `async fn` cannot name its caller's line.

use std::panic::Location;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

pub(crate) const DEADLINE: Duration = Duration::from_secs(60);
pub(crate) const INTERVAL: Duration = Duration::from_millis(50);

/// What one look found: a `bool`, an `Option`, or a `Result` whose error describes what was there instead.
pub trait Observation {
    type Value;

    fn into_result(self) -> Result<Self::Value, String>;
}

impl Observation for bool {
    type Value = ();

    fn into_result(self) -> Result<(), String> {
        self.then_some(()).ok_or_else(|| "false".to_owned())
    }
}

impl<T> Observation for Option<T> {
    type Value = T;

    fn into_result(self) -> Result<T, String> {
        self.ok_or_else(|| "None".to_owned())
    }
}

impl<T> Observation for Result<T, String> {
    type Value = T;

    fn into_result(self) -> Self {
        self
    }
}

/// Looks until `claim` holds, for up to a minute, and returns what was found.
#[track_caller]
pub fn eventually<O: Observation, F: Future<Output = O>>(
    claim: &str,
    look: impl FnMut() -> F,
) -> impl Future<Output = O::Value> {
    eventually_within(claim, DEADLINE, look)
}

/// [`eventually`], with a deadline of the caller's choice.
#[track_caller]
pub fn eventually_within<O: Observation, F: Future<Output = O>>(
    claim: &str,
    limit: Duration,
    mut look: impl FnMut() -> F,
) -> impl Future<Output = O::Value> {
    let caller = Location::caller();
    async move {
        let deadline = Instant::now() + limit;
        let mut last = "nothing, as the first look never returned".to_owned();
        while Instant::now() < deadline {
            match timeout_at(deadline, look()).await.map(O::into_result) {
                Ok(Ok(value)) => return value,
                Ok(Err(seen)) => last = seen,
                Err(_) => break,
            }
            sleep(INTERVAL).await;
        }
        panic!("{caller}: not true within {limit:?}: {claim}\nlast seen: {last}")
    }
}

/// Looks throughout `duration`, and fails as soon as `claim` does not hold.
#[track_caller]
pub fn consistently<O: Observation, F: Future<Output = O>>(
    claim: &str,
    duration: Duration,
    mut look: impl FnMut() -> F,
) -> impl Future<Output = ()> {
    let caller = Location::caller();
    async move {
        let start = Instant::now();
        loop {
            let elapsed = start.elapsed();
            if let Err(seen) = look().await.into_result() {
                panic!("{caller}: no longer true after {elapsed:?}: {claim}\nseen: {seen}");
            }
            if elapsed >= duration {
                return;
            }
            sleep(INTERVAL).await;
        }
    }
}
