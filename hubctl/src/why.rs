//! `hubctl why`: the one reason why a cluster is not Ready at a Bundle's latest revision.

use anyhow::Context;
use fairlead_shared::{
    api::{Bundle, Cluster},
    name::{BundleName, ClusterName},
};

use crate::{
    connect::Hub,
    fleet::{Mirror, Scope, Why, summary::verdict},
    output::{self, Data, Page, Tone},
    presence::{Presence, Stale},
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  hubctl why shop --cluster edge-1")]
pub struct Options {
    bundle: BundleName,
    /// [default: the one that is worst off]
    #[arg(long, value_name = "NAME")]
    cluster: Option<ClusterName>,
    /// Another form than words
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Data>,
}

pub async fn run(Options { bundle: name, cluster, output: format }: Options, hub: &Hub) -> anyhow::Result<()> {
    let cluster = match cluster {
        Some(cluster) => cluster,
        None => {
            let (bundle, presence) = tokio::join!(hub.fetch::<Bundle>(&name), Presence::read(hub));
            let bundle = bundle?;
            let status = bundle.status.unwrap_or_default();
            let Some(worst) = status.not_ready.first.into_iter().next() else {
                let (reason, message) = verdict(&status.conditions, bundle.metadata.generation);
                let why = Why { state: None, reason, message, next: None };
                return explain(format, &name, &why, presence.stale([&bundle.metadata]));
            };
            worst.cluster
        }
    };
    let fleet = Mirror::load(hub, &Scope::Cluster(cluster.clone())).await?;
    let member = fleet.member(&cluster).with_context(|| hub.missing::<Cluster>(&cluster))?;
    let why = fleet.why(&fleet.subject(&name), &member).with_context(|| hub.missing::<Bundle>(&name))?;
    explain(format, &format!("{name} on {cluster}"), &why, fleet.stale(Some(&name)))
}

fn explain(format: Option<Data>, place: &str, why: &Why, stale: Option<Stale>) -> anyhow::Result<()> {
    output::print(&output::present_state(format, why, stale.as_ref(), |why| {
        let mut page = Page::default();
        write(&mut page, place, why);
        page
    })?)
}

pub fn write(page: &mut Page, place: &str, why: &Why) {
    let tone = why.state.map_or(Tone::Strong, |state| Tone::of(&state.to_string()));
    page.line(tone, 0, &format!("{place}: {}", why.title())).line(Tone::Plain, 2, &why.message);
    why.next.iter().for_each(|next| _ = page.verbatim(Tone::Strong, 0, &format!("Next: {next}")));
}
