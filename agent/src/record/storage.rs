//! Records in the Secrets of the agent's namespace.
//!
//! Each is one Secret, so a save is one atomic write. A record that is too large for that is stored as a difference from
//! a snapshot of itself in the content store, and gets a new snapshot when the difference has grown.

use std::{collections::HashSet, sync::Arc};

use fairlead_shared::{
    content::{Blob, Digest, FormatError, Keeper, Store, StoreError},
    kube::{ApiError, Kube, Path, Typed, datum, labelled, place},
    name::BundleName,
};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use serde_json::json;

use super::{Record, versions::Versions};
use crate::member::admission;

const PREFIX: &str = "fairlead-record-";
/// How the names of all Secrets that hold records begin.
pub const OWN_PREFIXES: [&str; 2] = [PREFIX, "fairlead-content-"];
const LABEL: &str = "fairlead.dev/record";
const INLINE_BYTES: usize = 256 * 1024;
const FRAME: &str = "frame";
const DIGEST: &str = "digest";
const SNAPSHOT: &str = "snapshot";

#[derive(Clone)]
pub struct Records {
    kube: Kube,
    namespace: String,
    store: Store,
    versions: Arc<Versions>,
}

/// A Bundle's ledger, or why its record cannot be read.
pub type Loaded = (BundleName, Result<Ledger, String>);

/// A record, and what is known of its stored copy.
pub struct Ledger {
    record: Record,
    records: Records,
    snapshot: Option<Blob>,
    is_stored: bool,
    is_changed: bool,
    has_failed: bool,
}

impl Records {
    pub fn new(kube: Kube, namespace: &str) -> Self {
        let store = Store::new(kube.clone(), namespace, Keeper::Agent);
        Self { store, kube, namespace: namespace.into(), versions: Arc::default() }
    }

    /// Returns once the stored records have turned out to be older than those that were loaded or saved.
    pub async fn restored(&self) {
        self.versions.restored(&self.kube, &self.collection()).await;
    }

    fn collection(&self) -> Path {
        Secret::collection(&self.namespace).labels(LABEL)
    }

    /// Creates or replaces a record's Secret, but never over one that a restore has brought back.
    async fn put(&self, mut secret: Secret, is_new: bool) -> Result<(), ApiError> {
        let name = place(&secret.metadata).1.to_owned();
        let known = self.versions.get(&name);
        if known.is_none() {
            self.versions.set(&name, None);
        }
        secret.metadata.resource_version = known.clone();
        let mut stored = if is_new { self.kube.create(&secret).await } else { self.kube.put(&secret).await };
        if stored.as_ref().is_err_and(ApiError::is_conflict) {
            let found =
                self.kube.get::<Secret>(&self.namespace, &name).await?.and_then(|it| it.metadata.resource_version);
            // Anything later is a write of ours whose answer was lost, or someone's label.
            if !self.versions.check(known.as_deref(), found.as_deref().unwrap_or_default()) {
                secret.metadata.resource_version = found;
                stored = self.kube.put(&secret).await;
            }
        }
        self.versions.set(&name, stored?.metadata.resource_version);
        Ok(())
    }

    pub fn blank(&self, bundle: BundleName) -> Ledger {
        Ledger {
            record: Record::new(bundle),
            records: self.clone(),
            snapshot: None,
            is_stored: false,
            is_changed: false,
            has_failed: false,
        }
    }

    pub async fn load(&self) -> Result<Vec<Loaded>, ApiError> {
        let secrets = self.secrets().await?;
        let mut loaded = Vec::new();
        for secret in &secrets {
            let name = place(&secret.metadata).1;
            self.versions.set(name, secret.metadata.resource_version.clone());
            let Some(bundle) = name.strip_prefix(PREFIX).and_then(|bundle| bundle.parse().ok()) else { continue };
            let ledger = match self.open(secret).await {
                Err(StoreError::Api(error)) => return Err(error),
                opened => opened.map_err(|error| format!("the agent cannot read its record: {error}")),
            };
            loaded.push((bundle, ledger));
        }
        if let Err(error) = self.sweep(secrets.iter().filter_map(|secret| digest(secret, SNAPSHOT))).await {
            tracing::warn!(%error, "cannot delete old snapshots of records; the next start will");
        }
        Ok(loaded)
    }

    /// Fails if a newer agent has written any record. It changes nothing, so a standby may ask.
    pub async fn check(&self) -> Result<(), StoreError> {
        for secret in self.secrets().await? {
            if let Err(
                error @ (StoreError::Api(_) | StoreError::Damaged(_, FormatError::Newer(_) | FormatError::Unknown(_))),
            ) = self.open(&secret).await
            {
                return Err(error);
            }
        }
        Ok(())
    }

    async fn secrets(&self) -> Result<Vec<Secret>, ApiError> {
        self.kube.list(&self.collection()).await
    }

    async fn open(&self, secret: &Secret) -> Result<Ledger, StoreError> {
        let snapshot = match digest(secret, SNAPSHOT) {
            Some(snapshot) => Some(self.store.get(snapshot).await?.blob),
            None => None,
        };
        let blob = Blob::unpack(
            datum(secret, FRAME).unwrap_or_default(),
            snapshot.as_ref(),
            digest(secret, DIGEST).unwrap_or([0; 32].into()),
        );
        let damaged = |error| StoreError::Damaged(place(&secret.metadata).1.into(), error);
        let record = blob.and_then(|blob| Record::decode(&blob)).map_err(damaged)?;
        Ok(Ledger { record, records: self.clone(), snapshot, is_stored: true, is_changed: false, has_failed: false })
    }

    /// Deletes the snapshots that a crash left behind.
    async fn sweep(&self, snapshots: impl Iterator<Item = Digest>) -> Result<(), ApiError> {
        let stored = self.kube.list_metadata(&Keeper::Agent.secrets(&self.namespace)).await?;
        let mut needed: HashSet<_> = snapshots.map(Store::head_name).collect();
        let heads = stored.iter().filter(|secret| needed.contains(place(secret).1));
        needed.extend(heads.flat_map(Store::needs).collect::<Vec<_>>());
        for secret in stored.iter().filter(|secret| !needed.contains(place(secret).1)) {
            self.kube.delete_unchanged::<Secret>(secret).await?;
        }
        Ok(())
    }
}

impl std::ops::Deref for Ledger {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.record
    }
}

impl Ledger {
    /// The record, to be changed. The next [`Ledger::save`] will write it.
    pub fn edit(&mut self) -> &mut Record {
        self.is_changed = true;
        &mut self.record
    }

    pub async fn save(&mut self) -> Result<(), StoreError> {
        if !self.is_changed && !self.records.versions.is_lost(&self.name()) {
            return Ok(());
        }
        let written = self.write().await;
        self.has_failed |= written.is_err();
        if let Err(StoreError::Api(error)) = &written {
            admission::exempt_own_state(&self.records.kube, &self.records.namespace, error).await;
        }
        written
    }

    /// Whether any save has failed since this was last asked.
    pub fn take_failure(&mut self) -> bool {
        std::mem::take(&mut self.has_failed)
    }

    async fn write(&mut self) -> Result<(), StoreError> {
        let Records { namespace, store, .. } = &self.records;
        let blob = self.record.encode();
        let (mut frame, mut snapshot) = (blob.pack(self.snapshot.as_ref()), self.snapshot.clone());
        if frame.len() > INLINE_BYTES {
            snapshot = Some(store.put(blob.clone(), None).await?.blob);
            frame = blob.pack(snapshot.as_ref());
        }
        let digests = [(DIGEST, Some(&blob)), (SNAPSHOT, snapshot.as_ref())];
        let digests =
            digests.into_iter().filter_map(|(key, blob)| Some((key, blob?.digest().to_string().into_bytes())));
        let secret = Secret {
            metadata: labelled(namespace, &self.name(), [(LABEL, "true")]),
            type_: Some(LABEL.into()),
            data: Some(digests.chain([(FRAME, frame)]).map(|(key, bytes)| (key.into(), ByteString(bytes))).collect()),
            ..Default::default()
        };
        // If a creation fails, it may have happened all the same.
        let is_new = !std::mem::replace(&mut self.is_stored, true);
        self.records.put(secret, is_new).await?;
        self.is_changed = false;
        self.replace_snapshot(snapshot).await;
        Ok(())
    }

    /// Deletes the stored record and starts a blank one, which still knows the time of the last order.
    pub async fn erase(&mut self) -> Result<(), ApiError> {
        let Records { kube, namespace, versions, .. } = &self.records;
        if self.is_stored {
            if let Err(error) = kube.delete(&Secret::collection(namespace).join(&self.name()), &json!({})).await {
                admission::exempt_own_state(kube, namespace, &error).await;
                return Err(error);
            }
            versions.forget(&self.name());
        }
        self.replace_snapshot(None).await;
        let Record { ordered_at, removing, orphan, .. } = self.record;
        let kept = std::mem::take(&mut self.record.kept);
        self.record = Record { ordered_at, removing, orphan, kept, ..Record::new(self.record.bundle.clone()) };
        (self.is_stored, self.is_changed) = (false, false);
        Ok(())
    }

    async fn replace_snapshot(&mut self, snapshot: Option<Blob>) {
        let earlier = std::mem::replace(&mut self.snapshot, snapshot).map(|earlier| earlier.digest());
        if let Some(earlier) = earlier.filter(|earlier| Some(*earlier) != self.snapshot.as_ref().map(Blob::digest))
            && let Err(error) = self.records.store.remove(earlier).await
        {
            tracing::warn!(%error, "cannot delete an old snapshot of a record; the next start will");
        }
    }

    fn name(&self) -> String {
        format!("{PREFIX}{}", self.record.bundle)
    }
}

fn digest(secret: &Secret, key: &str) -> Option<Digest> {
    str::from_utf8(datum(secret, key)?).ok()?.parse().ok()
}
