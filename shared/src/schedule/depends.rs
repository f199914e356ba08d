//! `dependsOn`.

use std::collections::HashSet;

use kube::ResourceExt;

use super::{Pair, View};
use crate::{
    api::{Bundle, Dependency, State, Wait, WaitReason},
    name::BundleName,
};

/// The Bundles that an entry means. A selector never means the Bundle that has it.
fn meant<'a>(entry: &Dependency, dependent: &str, view: &'a impl View) -> Vec<(BundleName, &'a Bundle)> {
    let found: Vec<_> = match (&entry.name, &entry.selector) {
        (Some(name), _) => view.bundle(name).into_iter().collect(),
        (None, selector) => {
            let is_selected = |it: &&Bundle| selector.as_ref().is_some_and(|selector| selector.matches(it.labels()));
            view.bundles().filter(is_selected).filter(|it| it.metadata.name.as_deref() != Some(dependent)).collect()
        }
    };
    found.into_iter().filter_map(|bundle| Some((bundle.name_any().parse().ok()?, bundle))).collect()
}

/// The names that the Pair's Work is to record. While a selector matches nothing, those of `earlier` stand.
pub fn dependencies(pair: &Pair, view: &impl View, earlier: &[BundleName]) -> Vec<BundleName> {
    let names = |entry: &Dependency| match (&entry.name, meant(entry, pair.name, view)) {
        (Some(name), _) => vec![name.clone()],
        (None, found) if found.is_empty() => earlier.to_vec(),
        (None, found) => found.into_iter().map(|(name, _)| name).collect(),
    };
    let mut names: Vec<_> = pair.reach.depends_on.iter().flat_map(names).collect();
    names.sort();
    names.dedup();
    names
}

/// Which revision of a dependency is good enough.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Accepts {
    Current,
    /// Also the earlier one that the dependency's rollout, or that of one below it, has given this cluster.
    LastGood,
}

pub(super) fn wait(pair: &Pair, view: &impl View, accepts: Accepts) -> Option<Wait> {
    let mut path = vec![pair.name.clone()];
    if leads_back(&pair.reach.depends_on, view, &mut path, &mut HashSet::new()) {
        let names: Vec<_> = path.iter().map(|name| &**name).collect();
        return Some(WaitReason::DependencyCycle.because(format!("dependsOn has a cycle: {}", names.join(" → "))));
    }
    pair.reach.depends_on.iter().enumerate().find_map(|(index, entry)| {
        let found = meant(entry, pair.name, view);
        let missing = found.is_empty().then(|| match &entry.name {
            Some(name) => format!("it depends on Bundle {name}, which does not exist"),
            None => format!("no Bundle matches the selector of dependsOn[{index}]"),
        });
        let missing = missing.map(|message| WaitReason::DependencyMissing.because(message));
        missing.or_else(|| found.iter().find_map(|(name, bundle)| unready(pair, view, entry, (name, bundle), accepts)))
    })
}

fn unready(
    pair: &Pair,
    view: &impl View,
    entry: &Dependency,
    (name, bundle): (&BundleName, &Bundle),
    accepts: Accepts,
) -> Option<Wait> {
    let work = view.work(name, pair.cluster_name).filter(|work| work.spec.removal.is_none());
    let can_be_held_back = bundle.spec.rollout.is_some() || !bundle.spec.depends_on.is_empty();
    let state = match work {
        None if !bundle.spec.reach().includes(pair.facts) => {
            let message = format!("it depends on Bundle {name}, which does not target this cluster");
            return Some(WaitReason::DependencyMissing.because(message));
        }
        // One change may need the other, so being Ready at an earlier revision is not enough.
        Some(work) if bundle.settled_revision() == Some(work.spec.revision) => work.placement(pair.cluster).state,
        Some(work) if accepts == Accepts::LastGood && can_be_held_back => work.placement(pair.cluster).state,
        _ => State::Pending,
    };
    let message = format!("it depends on Bundle {name}, which is {state} on this cluster");
    let is_accepted = state == State::Ready || entry.accepted_states.contains(&state);
    (!is_accepted).then(|| WaitReason::DependencyNotReady.because(message))
}

/// Extends `path` until it comes back to its start, if it can.
fn leads_back(
    entries: &[Dependency],
    view: &impl View,
    path: &mut Vec<BundleName>,
    seen: &mut HashSet<BundleName>,
) -> bool {
    let Some(from) = path.last().cloned() else { return false };
    for (name, bundle) in entries.iter().flat_map(|entry| meant(entry, &from, view)) {
        path.push(name.clone());
        if name == path[0] || seen.insert(name) && leads_back(&bundle.spec.depends_on, view, path, seen) {
            return true;
        }
        path.pop();
    }
    false
}
