//! What pruning has left in place, with one entry for all clusters on which it stays for the same reason.

use std::collections::BTreeMap;

use fairlead_shared::{
    api::Work,
    name::{BundleName, ClusterName},
};
use serde::Serialize;

#[derive(Serialize)]
pub struct Kept {
    pub bundle: BundleName,
    /// An object and why it stays, or how many more there are than an agent lists.
    pub what: String,
    pub clusters: Vec<ClusterName>,
}

impl Kept {
    pub fn of<'a>(works: impl Iterator<Item = &'a Work>) -> Vec<Self> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for work in works {
            let Some(kept) = work.status.as_ref().map(|status| &status.report.kept) else { continue };
            let listed = kept.first.iter().map(|it| format!("{}: {}", it.id, it.message));
            let rest = kept.rest().map(|rest| format!("and {rest} more"));
            for what in listed.chain(rest) {
                all.entry((&work.spec.bundle, what)).or_default().push(work.spec.cluster.clone());
            }
        }
        all.into_iter().map(|((bundle, what), clusters)| Self { bundle: bundle.clone(), what, clusters }).collect()
    }
}
