//! Stores the platform that a member reports, as often as that cluster's allowance lets it.
//!
//! Each new platform is a Secret that stays for over an hour after its last use, so the rate of changes bounds how many
//! there are. A report that has to wait is not queued: when its turn comes, the member's latest is taken.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use fairlead_shared::{
    content::{Blob, Digest, Platform, StoreError},
    json,
    kube::ApiError,
};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    app::Hub,
    gateway::{Member, Session},
    index::ClusterKey,
};

const LARGEST_PLATFORM: usize = 4 << 20;
/// A delivery that installs CRDs changes the platform about once a second while it lasts.
const FREE_CHANGES: u32 = 30;
/// One change is forgotten in each period.
const PERIOD: Duration = Duration::from_secs(60);
/// A platform counts as one more change for each of these that it takes in the store. Real ones take a fraction.
const BYTES_PER_CHANGE: usize = 64 << 10;

/// By cluster and not by stream, so that an agent gains nothing by reconnecting.
#[derive(Default)]
pub struct Platforms(Mutex<HashMap<ClusterKey, Record>>);

#[derive(Clone, Default)]
struct Record {
    allowance: Option<Allowance>,
    /// The last platform that was counted, so that another try at storing it is not.
    counted: Option<Digest>,
    last: Option<Taken>,
}

/// A report that has been dealt with.
#[derive(Clone)]
struct Taken {
    stream: String,
    /// Of the reported platform together with the APIs that were down.
    report: Digest,
    /// `None` if it was no platform.
    stored: Option<Digest>,
}

/// Beyond the free changes, each waits a second longer than the last, until they come as fast as they are forgotten.
#[derive(Clone, Copy)]
struct Allowance {
    all_forgotten_at: Instant,
    next_at: Instant,
}

impl Allowance {
    fn after_change(earlier: Option<Self>, stored_bytes: usize, now: Instant) -> Self {
        let weight = 1 + (stored_bytes / BYTES_PER_CHANGE) as u32;
        let all_forgotten_at = earlier.map_or(now, |earlier| earlier.all_forgotten_at.max(now)) + PERIOD * weight;
        let remembered = (all_forgotten_at - now).div_duration_f64(PERIOD) as u32;
        let wait = Duration::from_secs(remembered.saturating_sub(FREE_CHANGES).into()) * weight;
        Self { all_forgotten_at, next_at: now + wait }
    }
}

impl Platforms {
    pub fn forget(&self, cluster: &ClusterKey) {
        self.0.lock().remove(cluster);
    }

    /// The platform that the Cluster's status should name in place of `current`.
    pub async fn take(
        &self,
        hub: &Hub,
        session: &Session,
        member: &Member,
        current: Option<Digest>,
    ) -> Result<Option<Digest>, ApiError> {
        let Some((digest, frame)) = &member.platform else { return Ok(current) };
        let key = &session.cluster;
        let stream = &session.connection.stream;
        let report = Digest::of(&json::bytes(&(digest, &member.unavailable_apis)));
        let mut record = self.0.lock().get(key).cloned().unwrap_or_default();

        // Each stream's report is looked at once, in case a restore has brought the status back without the content.
        let same_report = record.last.as_ref().filter(|last| last.report == report);
        if same_report.is_some_and(|last| last.stream == *stream && last.stored.or(current) == current) {
            return Ok(current);
        }
        let is_current = current == Some(*digest) && member.unavailable_apis.is_empty();
        let is_news = same_report.is_none() && !is_current;
        let wait = record.allowance.map_or(Duration::ZERO, |allowance| allowance.next_at - Instant::now());
        if is_news && !wait.is_zero() {
            hub.index.cluster_queue.add_after(key.clone(), wait);
            return Ok(current);
        }

        let mut stored = None;
        if let Some(blob) = unpack(hub, key, *digest, frame, &member.unavailable_apis, current).await? {
            if ![current, record.counted].contains(&Some(blob.digest())) {
                record.counted = Some(blob.digest());
                record.allowance =
                    Some(Allowance::after_change(record.allowance, blob.pack(None).len(), Instant::now()));
                self.0.lock().insert(key.clone(), record.clone());
            }
            stored = store(hub, key, blob).await?;
        }
        record.last = Some(Taken { stream: stream.clone(), report, stored });
        self.0.lock().insert(key.clone(), record);
        Ok(stored.or(current))
    }
}

/// `None` if what the agent sent is not a platform. An API that is `unavailable` stays as it is in the `earlier` one.
async fn unpack(
    hub: &Hub,
    key: &ClusterKey,
    digest: Digest,
    frame: &[u8],
    unavailable: &BTreeSet<String>,
    earlier: Option<Digest>,
) -> Result<Option<Blob>, ApiError> {
    let Ok(blob) = Blob::unpack_at_most(LARGEST_PLATFORM, frame, None, digest) else { return Ok(None) };
    let Ok(mut platform) = Platform::decode(&blob) else { return Ok(None) };
    let Some(earlier) = earlier.filter(|_| !unavailable.is_empty()) else { return Ok(Some(blob)) };
    let earlier = match hub.contents.get(&key.workspace, earlier).await {
        Err(StoreError::Api(error)) => return Err(error),
        stored => stored.ok().and_then(|stored| Platform::decode(&stored.blob).ok()),
    };
    let earlier_apis = earlier.into_iter().flat_map(|earlier| earlier.apis);
    platform.apis.extend(earlier_apis.filter(|api| unavailable.contains(&api.api_version)));
    // Each report could otherwise add to what the last one left.
    Ok(Some(platform.encode()).filter(|merged| merged.bytes().len() <= LARGEST_PLATFORM))
}

async fn store(hub: &Hub, key: &ClusterKey, blob: Blob) -> Result<Option<Digest>, ApiError> {
    let digest = blob.digest();
    let is_in_use = hub.index.fleet().platforms.contains_key(&key.beside(&digest));
    if is_in_use && hub.contents.get(&key.workspace, digest).await.is_ok() {
        return Ok(Some(digest));
    }
    match hub.contents.put(&key.workspace, blob, None).await {
        Err(StoreError::Api(error)) => Err(error),
        stored => Ok(stored.ok()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    /// The longest that the collector leaves unused content in place.
    const KEPT: Duration = Duration::from_secs(80 * 60);

    /// When platforms of these sizes are stored, if each comes `pause` after the last was.
    fn times(sizes: &[usize], pause: Duration) -> Vec<Duration> {
        let start = Instant::now();
        let mut allowance = None;
        let mut now = start;
        let mut times = Vec::new();
        for size in sizes {
            times.push(now - start);
            let next = Allowance::after_change(allowance, *size, now);
            allowance = Some(next);
            now = next.next_at.max(now + pause);
        }
        times
    }

    #[test]
    fn a_burst_of_crds_waits_for_nothing_and_an_endless_one_for_a_minute() {
        let times = times(&[20_000; 1000], Duration::from_secs(1));
        assert_eq!(times[30], Duration::from_secs(30));
        assert!(times.windows(2).all(|pair| pair[1] - pair[0] <= PERIOD));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 32, ..Default::default() })]

        #[test]
        fn what_one_cluster_has_in_the_store_is_bounded_however_long_it_goes_on(
            sizes in (10..23u32).prop_flat_map(|bits| vec(0..1usize << bits, 500)),
            pause in 0..30u64,
        ) {
            let times = times(&sizes, Duration::from_secs(pause));
            for (first, since) in times.iter().enumerate() {
                let count = times[first..].iter().take_while(|at| **at - *since <= KEPT).count();
                prop_assert!(count <= 175);
                prop_assert!(sizes[first..first + count].iter().sum::<usize>() <= 16 << 20);
            }
        }
    }
}
