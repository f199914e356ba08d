//! Blobs in the immutable Secrets of one namespace.
//!
//! A blob's *head* is named after its digest and holds the first piece of its frame. Further pieces are Secrets named
//! after their own bytes, written before the head, so a head that exists is whole. A head may be a difference from a
//! *base*, which is never a difference itself. Annotations name a head's base and pieces, so that what is still needed
//! can be told from metadata alone.

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde_json::json;

use super::{Blob, Digest, FormatError};
use crate::kube::{ApiError, Kube, Path, Typed, datum, labelled};

/// The type of our Secrets, and the label that says whose they are.
const STORE_LABEL: &str = "fairlead.dev/content";
const FORMAT: (&str, &str) = ("fairlead.dev/format", "1");
const BASE: &str = "fairlead.dev/base";
const PIECES: &str = "fairlead.dev/pieces";
const REUSED: &str = "fairlead.dev/reused";
const DATA: &str = "data";
/// A Secret holds 1 MiB.
const PIECE_BYTES: usize = 768 * 1024;
const PIECES_AT_ONCE: usize = 4;

#[derive(Clone)]
pub struct Store {
    kube: Kube,
    namespace: String,
    keeper: Keeper,
}

/// Who collects a store's unused content. One cluster can run both, and neither may take the other's for garbage.
#[derive(Clone, Copy)]
pub enum Keeper {
    Hub,
    Agent,
}

impl Keeper {
    fn label(self) -> &'static str {
        match self {
            Self::Hub => "hub",
            Self::Agent => "agent",
        }
    }

    /// This keeper's Secrets in `namespace`, or in all if it is empty.
    pub fn secrets(self, namespace: &str) -> Path {
        Secret::collection(namespace).labels(&format!("{STORE_LABEL}={}", self.label()))
    }
}

/// A blob as the store has it, which is what a similar blob can be stored against.
#[derive(Clone, Debug)]
pub struct Stored {
    pub blob: Blob,
    base: Option<Blob>,
}

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot reach the content store: {0}")]
    Api(#[from] ApiError),
    #[error("Secret {0} is missing from the content store")]
    Missing(String),
    #[error("Secret {0} cannot be used: {1}")]
    Damaged(String, FormatError),
}

impl Store {
    pub fn new(kube: Kube, namespace: &str, keeper: Keeper) -> Self {
        Self { kube, namespace: namespace.into(), keeper }
    }

    /// The name of the Secret that heads a blob.
    pub fn head_name(digest: Digest) -> String {
        format!("fairlead-content-{}", digest.short(40))
    }

    fn piece_name(digest: Digest) -> String {
        format!("fairlead-content-{}-piece", digest.short(40))
    }

    /// The names of the other Secrets that this one cannot be read without.
    pub fn needs(metadata: &ObjectMeta) -> impl Iterator<Item = String> {
        digests(metadata, BASE).map(Self::head_name).chain(digests(metadata, PIECES).map(Self::piece_name))
    }

    /// Stores a blob, as a difference if it is much like `like`. Something must refer to `like` at this moment, or
    /// its base could be collected.
    pub async fn put(&self, blob: Blob, like: Option<&Stored>) -> Result<Stored, StoreError> {
        let base = like.map(|like| like.base.as_ref().unwrap_or(&like.blob)).filter(|base| base.digest != blob.digest);
        let whole = blob.pack(None);
        let difference = base.map(|base| blob.pack(Some(base))).filter(|packed| packed.len() < whole.len() / 2);
        let base = base.filter(|_| difference.is_some()).cloned();
        let packed = difference.unwrap_or(whole);

        let mut pieces = packed.chunks(PIECE_BYTES);
        let mut head = self.secret(&Self::head_name(blob.digest), pieces.next().unwrap_or_default());
        let digests: Vec<_> = pieces.clone().map(Digest::of).collect();
        let secrets: Vec<_> =
            pieces.zip(&digests).map(|(piece, at)| self.secret(&Self::piece_name(*at), piece)).collect();
        let writes = stream::iter(secrets).map(|piece| async move { self.create_or_reuse(&piece).await });
        writes.buffer_unordered(PIECES_AT_ONCE).try_collect::<Vec<_>>().await?;

        let annotations = head.metadata.annotations.get_or_insert_default();
        annotations.extend(base.as_ref().map(|base| (BASE.into(), base.digest.to_string())));
        if !digests.is_empty() {
            annotations.insert(PIECES.into(), digests.iter().map(Digest::to_string).collect::<Vec<_>>().join(","));
        }
        let Some(earlier) = self.create_or_reuse(&head).await? else { return Ok(Stored { blob, base }) };
        // It was stored before, perhaps against another base, and perhaps has been damaged since.
        match self.read(&earlier, blob.digest).await {
            Err(StoreError::Missing(_) | StoreError::Damaged(..)) => {
                self.kube.delete_unchanged::<Secret>(&earlier.metadata).await?;
                Box::pin(self.put(blob, None)).await
            }
            read => read,
        }
    }

    pub async fn get(&self, digest: Digest) -> Result<Stored, StoreError> {
        self.read(&self.fetch(Self::head_name(digest)).await?, digest).await
    }

    /// Deletes a blob that nothing refers to, and its pieces.
    pub async fn remove(&self, digest: Digest) -> Result<(), ApiError> {
        let Some(head) = self.kube.get::<Secret>(&self.namespace, &Self::head_name(digest)).await? else {
            return Ok(());
        };
        for name in digests(&head.metadata, PIECES).map(Self::piece_name).chain([Self::head_name(digest)]) {
            self.kube.delete(&Secret::collection(&self.namespace).join(&name), &json!({})).await?;
        }
        Ok(())
    }

    async fn read(&self, head: &Secret, digest: Digest) -> Result<Stored, StoreError> {
        let base = match digests(&head.metadata, BASE).next() {
            Some(base) => Some(self.unpack(&self.fetch(Self::head_name(base)).await?, None, base).await?),
            None => None,
        };
        Ok(Stored { blob: self.unpack(head, base.as_ref(), digest).await?, base })
    }

    async fn unpack(&self, head: &Secret, base: Option<&Blob>, digest: Digest) -> Result<Blob, StoreError> {
        let mut packed = datum(head, DATA).unwrap_or_default().to_vec();
        let names: Vec<_> = digests(&head.metadata, PIECES).map(Self::piece_name).collect();
        let mut pieces = stream::iter(names).map(|name| self.fetch(name)).buffered(PIECES_AT_ONCE);
        while let Some(piece) = pieces.try_next().await? {
            packed.extend_from_slice(datum(&piece, DATA).unwrap_or_default());
        }
        Blob::unpack(&packed, base, digest).map_err(|error| StoreError::Damaged(Self::head_name(digest), error))
    }

    async fn fetch(&self, name: String) -> Result<Secret, StoreError> {
        self.kube.get(&self.namespace, &name).await?.ok_or(StoreError::Missing(name))
    }

    /// Returns the Secret that was there, if one was. Marking it changes its resourceVersion, which stops a
    /// collection that had already chosen it.
    async fn create_or_reuse(&self, secret: &Secret) -> Result<Option<Secret>, ApiError> {
        let (namespace, name) = crate::kube::place(&secret.metadata);
        loop {
            match self.kube.create(secret).await {
                Err(error) if error.is_conflict() => {}
                created => return created.map(|_| None),
            }
            let mark = json!({"metadata": {"annotations": {REUSED: Timestamp::now()}}});
            match self.kube.merge(namespace, name, &mark).await {
                Err(error) if error.is_not_found() => {}
                reused => return reused.map(Some),
            }
        }
    }

    fn secret(&self, name: &str, bytes: &[u8]) -> Secret {
        let mut metadata = labelled(&self.namespace, name, [(STORE_LABEL, self.keeper.label())]);
        metadata.annotations = Some([(FORMAT.0.into(), FORMAT.1.into())].into());
        Secret {
            metadata,
            type_: Some(STORE_LABEL.into()),
            immutable: Some(true),
            data: Some([(DATA.into(), ByteString(bytes.into()))].into()),
            ..Default::default()
        }
    }
}

fn digests<'a>(metadata: &'a ObjectMeta, annotation: &str) -> impl Iterator<Item = Digest> + use<'a> {
    let listed = metadata.annotations.as_ref().and_then(|annotations| annotations.get(annotation));
    listed.into_iter().flat_map(|listed| listed.split(',')).filter_map(|digest| digest.parse().ok())
}
