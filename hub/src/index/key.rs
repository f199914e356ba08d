//! The names that the hub's queues and maps go by.

use std::{fmt, str::FromStr};

use fairlead_shared::{
    api::Work,
    kube::{Typed, place},
    name::{BundleName, ClusterName, Workspace},
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key<N> {
    pub workspace: Workspace,
    pub name: N,
}

pub type BundleKey = Key<BundleName>;
pub type ClusterKey = Key<ClusterName>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkKey {
    pub cluster: ClusterKey,
    pub bundle: BundleName,
}

impl<N> Key<N> {
    /// The key of something else in the same workspace.
    pub fn beside<M: Clone>(&self, name: &M) -> Key<M> {
        Key { workspace: self.workspace.clone(), name: name.clone() }
    }
}

impl<N: FromStr> Key<N> {
    pub fn of(object: &impl Typed) -> Option<Self> {
        let (namespace, name) = place(object.meta());
        Some(Self { workspace: namespace.parse().ok()?, name: name.parse().ok()? })
    }
}

impl WorkKey {
    /// `None` for a Work that the hub did not name, such as a copy that someone made.
    pub fn of(work: &Work) -> Option<Self> {
        let (namespace, name) = place(&work.metadata);
        let cluster = Key { workspace: namespace.parse().ok()?, name: work.spec.cluster.clone() };
        let is_ours = name == Work::name_for(&work.spec.bundle, &work.spec.cluster);
        is_ours.then(|| Self { cluster, bundle: work.spec.bundle.clone() })
    }
}

impl<N: fmt::Display> fmt::Display for Key<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.workspace, self.name)
    }
}

impl fmt::Display for WorkKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.cluster.beside(&self.bundle), self.cluster.name)
    }
}
