//! `hubctl cluster`: leaving the fleet, what an agent keeps that the hub does not know, and a cluster's facts.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, bail, ensure};
use fairlead_shared::{
    api::{Ask, CLUSTER_LABEL, Cluster, Listing, Period, Removal, Request, Work},
    kube::Typed,
    name::{BundleName, ClusterName},
    schedule::View,
    text::count,
};
use kube::ResourceExt;
use serde_json::json;

use crate::{
    connect::{Hub, explain},
    exit::Ending,
    fleet::{Mirror, Scope},
    join::RELEASE,
    output::{self, Data, Page, Progress},
    presence::Presence,
    render::Portrait,
};

const LOOK_EVERY: Duration = Duration::from_millis(200);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Take a cluster out of the fleet. Its workloads stay, and a later join takes them on again
    #[command(after_help = "Examples:\n  hubctl cluster leave edge-1\n  hubctl cluster leave edge-1 --purge")]
    Leave {
        name: ClusterName,
        /// First remove every Bundle and orphan from it, as their policies allow
        #[arg(long)]
        purge: bool,
        /// How long to wait for that
        #[arg(long, value_name = "TIME", default_value = "10m")]
        timeout: Period,
    },
    /// Print what a render knows of a cluster, for `hubctl render --facts`
    #[command(after_help = "Example:\n  hubctl cluster facts edge-1 > edge-1.yaml")]
    Facts { name: ClusterName },
    /// List, delete or forget the Bundles that agents keep in place although the hub has no Work for them
    #[command(after_help = "Examples:\n  hubctl cluster orphans\n  hubctl cluster orphans edge-1 --delete shop")]
    Orphans {
        /// [default: every cluster]
        name: Option<ClusterName>,
        /// Remove these from the cluster, as their policies allow
        #[arg(long, value_name = "BUNDLE", value_delimiter = ',', requires = "name", conflicts_with = "forget")]
        delete: Vec<BundleName>,
        /// Have the agent let go of these, and leave their objects in place
        #[arg(long, value_name = "BUNDLE", value_delimiter = ',', requires = "name")]
        forget: Vec<BundleName>,
        /// How long to wait
        #[arg(long, value_name = "TIME", default_value = "10m")]
        timeout: Period,
        /// Another form than the table
        #[arg(short, long, value_name = "FORMAT")]
        output: Option<Data>,
    },
}

pub async fn run(command: Command, hub: &Hub) -> anyhow::Result<()> {
    match command {
        Command::Facts { name } => output::print(&Data::Yaml.write(&Portrait::of(hub, &name).await?)?),
        Command::Leave { name, purge, timeout } => leave(hub, &name, purge, timeout).await,
        Command::Orphans { name: Some(name), delete, forget, timeout, .. } if delete.len() + forget.len() > 0 => {
            end_orphans(hub, &name, delete.is_empty(), [delete, forget].concat(), timeout).await
        }
        Command::Orphans { name, output, .. } => list(hub, name, output).await,
    }
}

fn orphans(cluster: &Cluster) -> Listing<BundleName> {
    cluster.status.as_ref().map(|status| status.orphans.clone()).unwrap_or_default()
}

async fn leave(hub: &Hub, name: &ClusterName, purge: bool, timeout: Period) -> anyhow::Result<()> {
    let cluster: Cluster = hub.fetch(name).await?;
    if purge {
        // Only a hub knows whether the cluster is online, and which orphans it has.
        if let Some(stale) = Presence::read(hub).await.stale([]) {
            bail!("cluster {name} has not left. {}", stale.message);
        }
        ensure!(
            cluster.offline().is_none(),
            "cluster {name} is offline, so nothing can be removed from it. It can leave without --purge"
        );
        ensure!(!cluster.spec.paused, "cluster {name} is paused: run `hubctl resume cluster {name}` first");
        hub.kube.merge::<Cluster>(&hub.workspace, name, &json!({"spec": {"purge": true}})).await?;
        let by = hub.user().await?;
        let emptied = until_gone(hub, name, timeout, async |cluster, works| {
            let mut bundles = orphans(cluster).first;
            let left = works.iter().map(|work| work.spec.bundle.clone()).chain(bundles.clone()).collect();
            bundles.retain(|bundle| works.iter().all(|work| work.spec.bundle != *bundle));
            if !bundles.is_empty() && Request::on(&cluster.metadata).is_none() {
                hub.leave(cluster, Ask::Orphans { bundles, forget: false }, &by).await?;
            }
            Ok(left)
        });
        emptied.await.with_context(|| {
            format!("cluster {name} has not left. Run this again, or end the purge with `hubctl resume cluster {name}`")
        })?;
    }
    hub.kube.delete(&cluster.path(), &json!({"preconditions": {"uid": cluster.uid()}})).await?;
    let fate = if purge { "Its Bundles are removed" } else { "Its workloads stay, and its agent still repairs them" };
    output::say(&format!(
        "Cluster {name} has left. {fate}.\nTo remove the agent, run there: helm uninstall {RELEASE} -n {RELEASE}"
    ))
}

async fn end_orphans(
    hub: &Hub,
    name: &ClusterName,
    forget: bool,
    bundles: Vec<BundleName>,
    timeout: Period,
) -> anyhow::Result<()> {
    let cluster: Cluster = hub.fetch(name).await?;
    let known = orphans(&cluster);
    if let Some(other) = bundles.iter().find(|bundle| !known.first.contains(bundle)) {
        bail!("{other} is not among the orphans in `hubctl cluster orphans {name}`");
    }
    let fleet = Mirror::load(hub, &Scope::Cluster(name.clone())).await?;
    let member = fleet.member(name).with_context(|| hub.missing::<Cluster>(name))?;
    let is_wanted = |it: &&BundleName| {
        fleet.bundle(it).is_some_and(|it| fairlead_render::is_target(&it.spec.reach(), Some(&it.spec), &member.facts))
    };
    if let Some(wanted) = bundles.iter().find(is_wanted) {
        bail!(
            "Bundle {wanted} targets {name}, and will take this orphan on: see `hubctl why {wanted} --cluster {name}`"
        );
    }
    hub.leave(&cluster, Ask::Orphans { bundles: bundles.clone(), forget }, &hub.user().await?).await?;
    let is_left = |bundle: &BundleName, cluster: &Cluster, works: &[Work]| {
        let is_ordered = |work: &Work| work.spec.bundle == *bundle && work.spec.removal == Some(Removal::Orphaned);
        Request::on(&cluster.metadata).is_some()
            || orphans(cluster).first.contains(bundle)
            || works.iter().any(is_ordered)
    };
    until_gone(hub, name, timeout, async |cluster, works| {
        Ok(bundles.iter().filter(|it| is_left(it, cluster, works)).cloned().collect())
    })
    .await?;
    output::say(&format!("{} {} on {name}", if forget { "Forgot" } else { "Deleted" }, count(bundles.len(), "orphan")))
}

/// Waits until `left` names no Bundle.
async fn until_gone(
    hub: &Hub,
    name: &ClusterName,
    timeout: Period,
    left: impl AsyncFn(&Cluster, &[Work]) -> anyhow::Result<Vec<BundleName>>,
) -> anyhow::Result<()> {
    let (began, mut standing) = (tokio::time::Instant::now(), Progress::new(""));
    loop {
        // In this order: a request is taken off the Cluster after its Works are stored.
        let cluster = hub.fetch(name).await?;
        let works = hub.kube.list(&Work::collection(&hub.workspace).labels(&format!("{CLUSTER_LABEL}={name}"))).await?;
        let left = left(&cluster, &works).await?;
        let Some(first) = left.first() else { return Ok(()) };
        standing.set(format!("{} still to go", count(left.len(), "Bundle")));
        ensure!(
            began.elapsed() < timeout.0,
            Ending::TimedOut(format!("{standing} after {timeout}: see `hubctl why {first} --cluster {name}`"))
        );
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

async fn list(hub: &Hub, name: Option<ClusterName>, format: Option<Data>) -> anyhow::Result<()> {
    let clusters = async {
        match name {
            Some(name) => Ok(vec![hub.fetch::<Cluster>(&name).await?]),
            None => hub.kube.list(&Cluster::collection(&hub.workspace)).await.map_err(explain),
        }
    };
    let (clusters, presence) = tokio::join!(clusters, Presence::read(hub));
    let clusters = clusters?;
    let stale = presence.stale([]);
    let offline: Vec<_> = clusters.iter().filter(|it| it.offline().is_some()).map(ResourceExt::name_any).collect();
    if !offline.is_empty() {
        output::tell(&format!("Offline, so there may be others: {}", output::some(&offline)));
    }
    let mut all: BTreeMap<_, _> = clusters.iter().map(|it| (it.name_any(), orphans(it))).collect();
    all.retain(|_, orphans| !orphans.is_empty());
    if let Some(format) = format {
        output::warn(stale.as_ref());
        return output::print(&format.write(&all)?);
    }
    let rows = all.iter().flat_map(|(cluster, it)| {
        output::lines(it, ToString::to_string).into_iter().map(|bundle| vec![cluster.clone(), bundle])
    });
    Page::list(&["CLUSTER", "BUNDLE"], rows, "No orphans.").marked(stale.as_ref()).show()
}
