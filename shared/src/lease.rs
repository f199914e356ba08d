//! Holding a Lease, as client-go does: every write is guarded by the resourceVersion, and another holder's Lease
//! has lapsed when it has not changed for its duration *on our own clock*, so clocks need not agree.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
};
use tokio::time::{Instant, sleep, timeout};

use crate::kube::{ApiError, Kube, Path};

/// On the Lease that each hub replica renews.
pub const REPLICA_LABEL: &str = "fairlead.dev/replica";
pub const DURATION: Duration = Duration::from_secs(15);
const RENEW_EVERY: Duration = Duration::from_secs(5);
/// A holder that has not renewed for this long must stop acting, well before another may start.
const TRUSTED_FOR: Duration = Duration::from_secs(10);
const RETRY_EVERY: Duration = Duration::from_secs(1);

/// The name of the Lease that a shard's leader holds.
pub fn of_leader(shard: Option<&str>) -> String {
    shard.map_or("fairlead-leader".into(), |shard| format!("fairlead-leader-{shard}"))
}

/// A Lease as it looks to someone who reads it once, and so cannot time it on a clock of their own.
#[derive(Clone, Debug)]
pub struct Sighting {
    pub metadata: ObjectMeta,
    /// False once its holder has given it up.
    pub has_holder: bool,
    pub renewed: Timestamp,
    /// How long ago that was.
    pub silence: Duration,
}

impl Sighting {
    /// The Leases at `path` that have ever been held.
    pub async fn list(kube: &Kube, path: &Path) -> Result<Vec<Self>, ApiError> {
        let leases = kube.list_dated::<Lease>(path).await?;
        let now = leases.at.unwrap_or_else(Timestamp::now);
        Ok(leases.items.into_iter().filter_map(|lease| Self::of(lease, now)).collect())
    }

    /// `now` is by the API server's clock. That server notes when each field was written, so neither the holder's
    /// clock nor the reader's has a say.
    fn of(lease: Lease, now: Timestamp) -> Option<Self> {
        let mut writes = lease.metadata.managed_fields.iter().flatten();
        let renewal = writes.find(|write| {
            write.fields_v1.as_ref().is_some_and(|fields| fields.0.pointer("/f:spec/f:renewTime").is_some())
        });
        let renewed = match renewal.and_then(|write| write.time.as_ref()) {
            Some(noted) => noted.0,
            None => lease.spec.as_ref()?.renew_time.as_ref()?.0,
        };
        let silence = now.duration_since(renewed).try_into().unwrap_or_default();
        Some(Self { has_holder: holder(&lease).is_some(), metadata: lease.metadata, renewed, silence })
    }

    pub fn is_recent(&self) -> bool {
        self.silence <= DURATION
    }

    pub fn is_held(&self) -> bool {
        self.has_holder && self.is_recent()
    }
}

pub struct Claimant {
    kube: Kube,
    metadata: ObjectMeta,
    holder: String,
    /// The Lease as last seen, and since when it has looked so.
    seen: Option<(Lease, Instant)>,
}

/// Why a Lease can no longer be relied on.
#[derive(Debug)]
pub enum Loss {
    Taken,
    CutOff(ApiError),
}

impl Claimant {
    pub fn new(kube: Kube, metadata: ObjectMeta, holder: String) -> Self {
        Self { kube, metadata, holder, seen: None }
    }

    /// Returns once the Lease is ours.
    pub async fn acquire(&mut self) {
        let mut last = None;
        loop {
            let obstacle = match self.attempt().await {
                Ok(true) => return,
                Ok(false) => "another holds it".to_owned(),
                Err(error) => error.to_string(),
            };
            if last.replace(obstacle.clone()) != Some(obstacle.clone()) {
                tracing::info!(lease = self.metadata.name, obstacle, "waiting for the lease");
            }
            sleep(RETRY_EVERY).await;
        }
    }

    /// Renews the Lease for as long as that works.
    pub async fn hold(&mut self) -> Loss {
        loop {
            let deadline = self.seen.as_ref().map_or_else(Instant::now, |(_, since)| *since) + TRUSTED_FOR;
            sleep(RENEW_EVERY).await;
            let mut error = ApiError::Timeout;
            loop {
                match tokio::time::timeout_at(deadline, self.attempt()).await {
                    Ok(Ok(true)) => break,
                    Ok(Ok(false)) => return Loss::Taken,
                    Ok(Err(failure)) => error = failure,
                    Err(_) => return Loss::CutOff(error),
                }
                if tokio::time::timeout_at(deadline, sleep(RETRY_EVERY)).await.is_err() {
                    return Loss::CutOff(error);
                }
            }
        }
    }

    /// Lets the next holder start at once. If this fails it only has to wait.
    pub async fn release(mut self) {
        if let Some((mut lease, _)) = self.seen.take().filter(|(lease, _)| holder(lease) == Some(&self.holder)) {
            lease.spec.get_or_insert_default().holder_identity = None;
            let _ = timeout(RETRY_EVERY, self.kube.replace(&lease)).await;
        }
    }

    /// One try to take or renew the Lease. False means that another holds it.
    pub async fn attempt(&mut self) -> Result<bool, ApiError> {
        timeout(TRUSTED_FOR, async {
            if self.seen.as_ref().is_some_and(|(lease, _)| holder(lease) == Some(&self.holder)) {
                match self.write().await {
                    Err(error) if error.is_conflict() || error.is_not_found() => {}
                    written => return written.map(|()| true),
                }
            }
            self.look().await?;
            let taken = |(lease, since): &(Lease, Instant)| {
                holder(lease).is_some_and(|holder| *holder != self.holder) && since.elapsed() < DURATION
            };
            if self.seen.as_ref().is_some_and(taken) { Ok(false) } else { self.write().await.map(|()| true) }
        })
        .await
        .unwrap_or(Err(ApiError::Timeout))
    }

    async fn look(&mut self) -> Result<(), ApiError> {
        let (namespace, name) = crate::kube::place(&self.metadata);
        let lease: Option<Lease> = self.kube.get(namespace, name).await?;
        if lease.as_ref() != self.seen.as_ref().map(|(lease, _)| lease) {
            self.seen = lease.map(|lease| (lease, Instant::now()));
        }
        Ok(())
    }

    async fn write(&mut self) -> Result<(), ApiError> {
        let started = Instant::now();
        let spec = Some(LeaseSpec {
            holder_identity: Some(self.holder.clone()),
            lease_duration_seconds: Some(DURATION.as_secs() as i32),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..Default::default()
        });
        let lease = match &self.seen {
            Some((seen, _)) => self.kube.replace(&Lease { metadata: seen.metadata.clone(), spec }).await?,
            None => self.kube.create(&Lease { metadata: self.metadata.clone(), spec }).await?,
        };
        self.seen = Some((lease, started));
        Ok(())
    }
}

fn holder(lease: &Lease) -> Option<&String> {
    lease.spec.as_ref()?.holder_identity.as_ref().filter(|holder| !holder.is_empty())
}
