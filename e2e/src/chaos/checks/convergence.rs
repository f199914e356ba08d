//! How things must stand once no fault lasts: each member holds exactly what it should, and every status says so.

use std::{collections::BTreeSet, fmt::Debug};

use fairlead_shared::{
    api::{ApprovalKind, Bundle, Cluster, READY, Work},
    kube::Typed,
};
use kube::ResourceExt;

use super::{
    Checks,
    member::{Member, chart_secrets},
    readiness::is_ready,
};
use crate::chaos::{
    MEMBERS, NAMESPACE,
    releases::{Objects, Releases},
    shipping::Shipper,
    world::World,
};

impl Checks {
    /// Does what a person would have to, and says what is not right yet.
    pub async fn settle(&mut self, world: &World<'_>, releases: &Releases, shipper: &Shipper) -> Result<(), String> {
        let kube = &self.management;
        let paths = [Bundle::collection(NAMESPACE), Work::collection(NAMESPACE), Cluster::collection(NAMESPACE)];
        let lists = tokio::try_join!(kube.list(&paths[0]), kube.list(&paths[1]), kube.list(&paths[2]));
        // After the lists, so that every status in them has been checked.
        self.audit(releases, shipper).await?;
        let (bundles, works, clusters): (Vec<Bundle>, Vec<Work>, Vec<Cluster>) = lists.map_err(|it| it.to_string())?;
        same("the edits that are not stored", shipper.unsent(), 0)?;

        approve_removals(world, &bundles).await?;
        for member in &self.members {
            let cluster = clusters.iter().find(|it| it.name_any() == member.cluster()).ok_or("a Cluster has gone")?;
            same(&format!("why {} is offline", member.cluster()), cluster.offline(), None)?;
            end_orphans(world, releases, member, cluster).await?;
        }
        check_statuses(releases, &bundles, &works)?;
        for member in &self.members {
            let (held, expected) = (member.config_maps(), releases.expected(member.index));
            let entries = |objects: Objects| objects.into_iter().map(|(name, data)| format!("{name} {data}")).collect();
            same_set(&format!("the ConfigMaps of {}", member.cluster()), entries(held), entries(expected))
                .map_err(|difference| difference + &awaiting_pruning(member, &works))?;
            same(&format!("the Secrets of {}", member.cluster()), member.secrets(), chart_secrets())?;
            for work in works.iter().filter(|work| *work.spec.cluster == *member.cluster()) {
                let objects = self.claims.objects(work.spec.content).await?;
                if let Some((name, _)) = objects.iter().find(|(name, data)| !member.has(name, data)) {
                    return Err(format!("{} is Ready, and its {name:?} is not as ordered", work.name_any()));
                }
            }
        }
        Ok(())
    }
}

/// What the member's Works say that they have yet to prune, which may explain an object that is left over.
fn awaiting_pruning(member: &Member, works: &[Work]) -> String {
    let here = works.iter().filter(|work| *work.spec.cluster == *member.cluster());
    let line = |work: &Work| {
        let pruning = &work.answer()?.pruning;
        (!pruning.is_empty()).then(|| format!("\n{} has yet to prune {pruning:?}", work.spec.bundle))
    };
    here.filter_map(line).collect()
}

async fn approve_removals(world: &World<'_>, bundles: &[Bundle]) -> Result<(), String> {
    for bundle in bundles {
        let mut awaiting = bundle.observed().into_iter().flat_map(|status| &status.awaiting);
        if awaiting.any(|it| it.kind == ApprovalKind::Removal) {
            world.workspace.try_hubctl(&["approve", "removal", &bundle.name_any()]).await?;
        }
    }
    Ok(())
}

/// Ends the orphans that a fault explains, and is an error while the cluster shows any.
async fn end_orphans(world: &World<'_>, releases: &Releases, member: &Member, cluster: &Cluster) -> Result<(), String> {
    let orphans = cluster.status.iter().flat_map(|status| &status.orphans.first);
    let orphans: Vec<_> = orphans.map(ToString::to_string).collect();
    for orphan in &orphans {
        let is_wanted = releases.wanted_on(member.index).any(|release| release.bundle == *orphan);
        if member.possible_orphans.contains(orphan) && !is_wanted {
            // The policy that would have kept its objects went with its Bundle, so the person has to say it again.
            let flag = if releases.is_kept(orphan) { "--forget" } else { "--delete" };
            eprintln!("  orphan on {}: {flag} {orphan}", member.cluster());
            let arguments = ["cluster", "orphans", member.cluster(), flag, orphan, "--timeout", "20s"];
            world.workspace.try_hubctl(&arguments).await?;
        }
    }
    same(&format!("the orphans of {}", member.cluster()), orphans, Vec::new())
}

/// There is a Bundle for each release and a Work for each of its members. All are Ready, and there is no other.
fn check_statuses(releases: &Releases, bundles: &[Bundle], works: &[Work]) -> Result<(), String> {
    let mut wanted_bundles = BTreeSet::new();
    let mut wanted_works = BTreeSet::new();
    for release in releases.wanted() {
        wanted_bundles.insert(format!("{0} is {READY} on {1}/{1}", release.bundle, release.members.len()));
        for member in &release.members {
            wanted_works.insert(format!("{} on {} is Ready", release.bundle, MEMBERS[*member]));
        }
    }
    let of_work = |work: &Work| {
        let state = if is_ready(work) { "Ready".into() } else { format!("{:?}", work.status) };
        format!("{} on {} is {state}", work.spec.bundle, work.spec.cluster)
    };
    let of_bundle = |bundle: &Bundle| match bundle.observed() {
        Some(status) => format!("{} is {} on {}", bundle.name_any(), status.conditions[0].reason, status.ready),
        None => format!("{} has no status for its spec", bundle.name_any()),
    };
    same_set("the Works", works.iter().map(of_work).collect(), wanted_works)?;
    same_set("the Bundles", bundles.iter().map(of_bundle).collect(), wanted_bundles)
}

fn same<T: PartialEq + Debug>(what: &str, found: T, wanted: T) -> Result<(), String> {
    if found == wanted { Ok(()) } else { Err(format!("{what}:\n found {found:?}\nwanted {wanted:?}")) }
}

/// The error leaves out what the two have in common.
fn same_set(what: &str, found: BTreeSet<String>, wanted: BTreeSet<String>) -> Result<(), String> {
    same(what, &found - &wanted, &wanted - &found)
}
