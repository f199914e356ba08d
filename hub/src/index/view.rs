//! One workspace of the index, as the pure rules of scheduling read it.

use fairlead_shared::{
    api::{Bundle, ClusterGroup, GitRepo, Work},
    name::{BundleName, ClusterName, Workspace},
    schedule::{Gate, Pair, View},
};
use jiff::Timestamp;

use super::{BundleKey, Fleet, Key};

struct Within<'a>(&'a Fleet, &'a Workspace);

impl Fleet {
    pub fn view<'a>(&'a self, workspace: &'a Workspace) -> impl View {
        Within(self, workspace)
    }

    /// Also notes, under the same lock, that the answer may change with any other Work on the cluster.
    pub fn gate(&mut self, bundle: &BundleKey, pair: &Pair) -> Gate {
        if !pair.reach.depends_on.is_empty() {
            self.dependents.entry(bundle.beside(pair.cluster_name)).or_default().insert(bundle.name.clone());
        }
        pair.gate(&self.view(&bundle.workspace), Timestamp::now())
    }
}

fn is_staying(bundle: &&Bundle) -> bool {
    bundle.metadata.deletion_timestamp.is_none()
}

impl View for Within<'_> {
    fn bundles(&self) -> impl Iterator<Item = &Bundle> {
        self.0.bundles.within(self.1).map(AsRef::as_ref).filter(is_staying)
    }

    fn bundle(&self, name: &str) -> Option<&Bundle> {
        self.0.bundles.get(self.1, name).map(AsRef::as_ref).filter(is_staying)
    }

    fn groups(&self) -> impl Iterator<Item = &ClusterGroup> {
        self.0.groups.within(self.1).map(AsRef::as_ref)
    }

    fn git_repo(&self, name: &str) -> Option<&GitRepo> {
        self.0.repos.get(self.1, name).map(AsRef::as_ref)
    }

    fn work(&self, bundle: &BundleName, cluster: &ClusterName) -> Option<&Work> {
        let works = self.0.works_by_cluster.get(&Key { workspace: self.1.clone(), name: cluster.clone() })?;
        works.get(bundle).map(AsRef::as_ref)
    }

    fn works_on(&self, cluster: &ClusterName) -> impl Iterator<Item = &Work> {
        self.0.works_on(&Key { workspace: self.1.clone(), name: cluster.clone() }).map(AsRef::as_ref)
    }
}
