//! When a Work may not prune or remove anything yet, for the sake of another on its cluster.
//!
//! A commit that changes several Bundles may have moved objects between them. Each that it writes names the others as its
//! *donors*. A donor deletes nothing on a cluster until the agent there has entered its heirs' objects in their records,
//! from when on the agent's own rule for shared objects keeps them.

use std::{collections::BTreeSet, fmt};

use kube::ResourceExt;

use super::View;
use crate::{
    api::{Bundle, GIT_REPO_LABEL, RECORD_NOT_SAVED, Work},
    name::{BundleName, ClusterName},
};

/// With more names than this, the annotation says `*`: every Bundle of the same GitRepo.
const MOST_NAMED: usize = 20;
const ALL: &str = "*";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Donors(pub BTreeSet<String>);

impl Donors {
    pub const ANNOTATION: &str = "fairlead.dev/changed-with";

    pub fn all() -> Self {
        Self([ALL.into()].into())
    }

    pub fn of(bundle: &Bundle) -> Self {
        Self(named(bundle).map(Into::into).collect())
    }
}

impl fmt::Display for Donors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.len() > MOST_NAMED || self.0.contains(ALL) {
            return f.write_str(ALL);
        }
        f.write_str(&self.0.iter().map(String::as_str).collect::<Vec<_>>().join(","))
    }
}

fn named(bundle: &Bundle) -> impl Iterator<Item = &str> {
    bundle.annotations().get(Donors::ANNOTATION).into_iter().flat_map(|names| names.split_terminator(','))
}

/// Why this order may delete nothing yet. `wants` says whether a Bundle's spec is for this cluster.
pub fn keep_all(work: &Work, view: &impl View, wants: impl Fn(&Bundle) -> bool) -> Option<String> {
    let (own, cluster) = (&work.spec.bundle, &work.spec.cluster);
    let depends_on = |work: &Work, name: &BundleName| work.spec.depends_on.contains(name);
    let is_dependent = |other: &&Work| depends_on(other, own) && !depends_on(work, &other.spec.bundle);
    if let Some(dependent) = work.spec.removal.and_then(|_| view.works_on(cluster).find(is_dependent)) {
        return Some(format!("Bundle {} depends on it, and is still on this cluster", dependent.spec.bundle));
    }

    let repo = work.labels().get(GIT_REPO_LABEL)?;
    if let Some(held) = &work.spec.terms.keep_all {
        // What ended the wait may be a revert, after which the objects are this Bundle's own again.
        let order = work.spec.removal.is_none().then_some(work.spec.revision);
        if view.bundle(own).is_some_and(|it| wants(it) && (order.is_none() || order != it.settled_revision())) {
            return Some("its Bundle has changed again, and that has not reached this cluster yet".into());
        } else if view.git_repo(repo).is_none() && order.is_some() {
            return Some(held.clone());
        }
    }
    // A GitRepo deletes a Bundle only once the rest of the commit is stored.
    let is_incomplete = view.git_repo(repo).and_then(|repo| repo.status.as_ref()).is_some_and(|it| it.incomplete);
    if is_incomplete && work.spec.removal.is_none() {
        return Some(format!("GitRepo {repo} has not stored all of its commit, which may move objects elsewhere"));
    }
    let is_heir = |it: &&Bundle| it.git_repo() == Some(repo) && named(it).any(|name| name == ALL || name == &**own);
    let heirs = view.bundles().filter(is_heir).filter_map(|it| Some((it.name_any().parse::<BundleName>().ok()?, it)));
    let mut heirs = heirs.filter(|(name, heir)| name != own && wants(heir));
    let (name, _) = heirs.find(|(name, heir)| !has_arrived(view, name, heir, cluster))?;
    Some(format!(
        "Bundle {name} changed in the same commit and may take objects over, but has not settled on this cluster"
    ))
}

/// An heir that is rolled back, or may yet be, would prune what it had taken over.
fn has_arrived(view: &impl View, name: &BundleName, heir: &Bundle, cluster: &ClusterName) -> bool {
    let report = view.work(name, cluster).filter(|work| work.spec.removal.is_none()).and_then(Work::answer);
    heir.status.as_ref().is_some_and(|it| !it.provisional)
        && report.is_some_and(|it| {
            it.revision.is_some() && it.revision == heir.settled_revision() && it.reason != RECORD_NOT_SAVED
        })
}
