//! `hubctl history` and `hubctl rollback`.

use anyhow::Context;
use fairlead_shared::{
    api::{Ask, Bundle, Period},
    history::{History, Outcome, Revision},
    name::BundleName,
};
use k8s_openapi::api::core::v1::ConfigMap;

use crate::{
    connect::Hub,
    output::{self, Data, Page},
    presence::Presence,
    wait::rollout::{Goal, until_rolled_out},
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  hubctl history shop")]
pub struct Options {
    bundle: BundleName,
    /// Another form than the table
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Data>,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  hubctl rollback shop\n  hubctl rollback shop --to 7 --now")]
pub struct RollbackOptions {
    bundle: BundleName,
    /// The revision to return to [default: the last good one]
    #[arg(long, value_name = "REVISION", env = "FAIRLEAD_TO_REVISION")]
    to: Option<u32>,
    /// Every cluster at once, whatever its budget, window, dependencies or pause
    #[arg(long)]
    now: bool,
    /// Wait until it is Ready again on at least one cluster, and on all that were not offline before
    #[arg(long)]
    wait: bool,
    /// How long to wait
    #[arg(long, value_name = "TIME", default_value = "10m")]
    timeout: Period,
}

pub async fn load(hub: &Hub, name: &BundleName) -> anyhow::Result<(Bundle, History)> {
    let stored = async { Ok(hub.kube.get::<ConfigMap>(&hub.workspace, &History::name(name)).await?) };
    let (bundle, map) = tokio::try_join!(hub.fetch(name), stored)?;
    let map = map.with_context(|| format!("Bundle {name} has no revision yet. See `hubctl status {name}`"))?;
    Ok((bundle, History::read(&map).with_context(|| format!("cannot read ConfigMap {}", History::name(name)))?))
}

pub async fn run(options: Options, hub: &Hub) -> anyhow::Result<()> {
    let (loaded, presence) = tokio::join!(load(hub, &options.bundle), Presence::read(hub));
    let (bundle, history) = loaded?;
    let stale = presence.stale([&bundle.metadata]);
    if let Some(format) = options.output {
        output::warn(stale.as_ref());
        return output::print(&format.write(&history.revisions)?);
    }
    let current = history.current().map(|current| current.number);
    let row = |revision: &Revision| {
        let is_current = Some(revision.number) == current;
        let (outcome, why) = match &revision.outcome {
            Some(Outcome::Failed(why)) => ("Failed", Some(why.clone())),
            Some(Outcome::Undone(why)) => ("Undone", Some(why.clone())),
            Some(Outcome::Good) => ("Good", None),
            None if is_current => ("RollingOut", None),
            None => ("Superseded", None),
        };
        let approvals = revision
            .stages
            .iter()
            .filter_map(|(stage, it)| Some(format!("{} approved stage {stage}", it.approved_by.as_ref()?)));
        vec![
            format!("{}{}", revision.number, if is_current { " *" } else { "" }),
            format!("{:.0}", revision.created),
            revision.commit.as_ref().map_or("-".into(), |commit| commit.chars().take(12).collect()),
            outcome.into(),
            why.into_iter().chain(approvals).collect::<Vec<_>>().join("; "),
        ]
    };
    let header = ["REV", "CREATED", "COMMIT", "OUTCOME", "NOTES"];
    Page::list(&header, history.revisions.iter().map(row), "No revisions.").marked(stale.as_ref()).show()
}

pub async fn roll_back(options: RollbackOptions, hub: &Hub) -> anyhow::Result<()> {
    let (name, (bundle, history)) = (&options.bundle, load(hub, &options.bundle).await?);
    let from = history.current().map(|current| current.number).unwrap_or_default();
    // To run it twice, or after the hub has rolled back by itself, must not go back twice.
    let good = history.rollback.as_ref().map(|rollback| rollback.to).or(history.fallback().map(|good| good.number));
    let none = || {
        format!(
            "Bundle {name} has no earlier revision that is known to be good: pick one of `hubctl history {name}` with --to"
        )
    };
    let to = options.to.or(good).with_context(none)?;
    hub.ask(&bundle, Ask::Rollback { from, to, now: options.now }).await?;
    output::say(&format!("Bundle {name} returns to revision {to}, until its spec changes or `hubctl retry {name}`"))?;
    if options.wait { until_rolled_out(hub, &bundle, Goal::Earlier(to), options.timeout).await } else { Ok(()) }
}
