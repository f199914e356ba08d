//! The content stores of all workspaces, behind a short-lived cache, so that a revision is read and packed once
//! however many agents want it.

mod collect;
mod recent;

use std::time::Duration;

use bytes::Bytes;
use fairlead_shared::{
    content::{Blob, Digest, Keeper, Store, StoreError, Stored},
    kube::Kube,
    name::Workspace,
};

pub(crate) use self::collect::collect;
pub use self::collect::{Collector, Roots};
use self::recent::Recent;

pub struct Contents {
    kube: Kube,
    blobs: Recent<(Workspace, Digest), Stored>,
    /// By content, and the base that it was packed against.
    frames: Recent<(Workspace, Digest, Option<Digest>), Bytes>,
}

impl Contents {
    pub fn new(kube: Kube) -> Self {
        let (blobs, frames) = (Recent::new(|stored: &Stored| stored.blob.bytes().len()), Recent::new(Bytes::len));
        Self { kube, blobs, frames }
    }

    pub async fn run(&self) {
        loop {
            tokio::time::sleep(Duration::from_secs(2)).await;
            self.blobs.evict();
            self.frames.evict();
        }
    }

    /// The store itself, for a caller that must know what is really in it.
    pub fn store(&self, workspace: &Workspace) -> Store {
        Store::new(self.kube.clone(), workspace, Keeper::Hub)
    }

    pub async fn get(&self, workspace: &Workspace, digest: Digest) -> Result<Stored, StoreError> {
        self.blobs.get((workspace.clone(), digest), async { self.store(workspace).get(digest).await }).await
    }

    /// Stores a blob, as a difference from `like` if that helps.
    pub async fn put(&self, workspace: &Workspace, blob: Blob, like: Option<Digest>) -> Result<Digest, StoreError> {
        let like = match like {
            Some(like) => self.get(workspace, like).await.ok(),
            None => None,
        };
        let digest = blob.digest();
        let stored = self.store(workspace).put(blob, like.as_ref()).await?;
        self.blobs.insert((workspace.clone(), digest), stored);
        Ok(digest)
    }

    /// Content as it goes to an agent: a difference from `base` if there is one.
    pub async fn frame(
        &self,
        workspace: &Workspace,
        digest: Digest,
        base: Option<Digest>,
    ) -> Result<Bytes, StoreError> {
        let pack = async {
            let blob = self.get(workspace, digest).await?.blob;
            let base = match base {
                Some(base) => Some(self.get(workspace, base).await?.blob),
                None => None,
            };
            Ok(tokio::task::block_in_place(|| blob.pack(base.as_ref())).into())
        };
        self.frames.get((workspace.clone(), digest, base), pack).await
    }
}
