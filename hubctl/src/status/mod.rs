//! `hubctl status`.

mod model;
mod tables;

use std::time::Duration;

use anyhow::Context;

use fairlead_shared::{
    api::{Bundle, Cluster, GitRepo, REMOVING_LABEL, Work},
    kube::{Path, Typed, watch::Event},
    name::BundleName,
};
use serde::Serialize;
use tokio::sync::Notify;

use self::model::{Detail, Fleet};
use crate::{
    connect::{Hub, explain},
    output::{self, Data},
};

/// A rollout changes many things at once, and nobody reads faster than this.
const REFRESH: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  hubctl status\n  hubctl status shop --watch\n  hubctl status shop -o json")]
pub struct Options {
    /// The Bundle to show cluster by cluster
    bundle: Option<BundleName>,
    #[arg(short, long, value_name = "FORMAT")]
    /// Another form than the short table
    output: Option<Format>,
    /// Print it again whenever it changes
    #[arg(short, long)]
    watch: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Json,
    Yaml,
    Wide,
}

pub async fn run(options: Options, hub: &Hub) -> anyhow::Result<()> {
    let bundles = Bundle::collection(&hub.workspace);
    let (bundles, works) = match &options.bundle {
        Some(name) => (bundles.named(name), Work::of_bundle(&hub.workspace, name)),
        None => (bundles, Work::collection(&hub.workspace).labels(REMOVING_LABEL)),
    };
    let mut shown = view(&options, hub, &bundles, &works).await?;
    show(&options, &shown)?;
    if !options.watch {
        return Ok(());
    }
    let (changed, repos) = (Notify::new(), GitRepo::collection(&hub.workspace));
    let notice = |event: Event| {
        if !matches!(event, Event::Listing | Event::Listed(_)) {
            changed.notify_one();
        }
    };
    let refresh = async {
        loop {
            tokio::time::sleep(REFRESH).await;
            changed.notified().await;
            match view(&options, hub, &bundles, &works).await {
                Ok(view) if view == shown => {}
                Ok(view) => {
                    shown = view;
                    show(&options, &shown)?;
                }
                Err(error) => output::tell(&error.to_string()),
            }
        }
    };
    tokio::select! {
        failed = refresh => failed,
        _ = async { tokio::join!(hub.kube.follow_all(&bundles, notice), hub.kube.follow_all(&works, notice), hub.kube.follow_all(&repos, notice)) } => Ok(()),
    }
}

fn show(options: &Options, view: &str) -> anyhow::Result<()> {
    match options.output {
        Some(Format::Json | Format::Yaml) => output::print(view),
        _ if options.watch => output::say(&format!("{view}\n")),
        _ => output::say(view),
    }
}

async fn view(options: &Options, hub: &Hub, bundles: &Path, works: &Path) -> anyhow::Result<String> {
    let clusters = async {
        if options.bundle.is_some() {
            hub.kube.list(&Cluster::collection(&hub.workspace)).await
        } else {
            Ok(Vec::new())
        }
    };
    let repos = GitRepo::collection(&hub.workspace);
    let (mut bundles, works, clusters, repos) =
        tokio::try_join!(hub.kube.list(bundles), hub.kube.list(works), clusters, hub.kube.list(&repos))
            .map_err(explain)?;
    let is_wide = options.output == Some(Format::Wide);
    let Some(name) = &options.bundle else {
        let fleet = Fleet::new(bundles, &works, repos);
        return Ok(data(options, &fleet)?.unwrap_or_else(|| match fleet.bundles[..] {
            [] if fleet.git_repos.is_empty() => {
                format!("No Bundles in namespace {}. `hubctl apply` makes one.", hub.workspace)
            }
            _ => tables::fleet(&fleet, is_wide),
        }));
    };
    let detail = Detail::new(name, bundles.pop(), works, &clusters);
    let detail = detail.with_context(|| format!("there is no Bundle {name} in namespace {}", hub.workspace))?;
    Ok(data(options, &detail)?.unwrap_or_else(|| tables::detail(&detail, is_wide)))
}

fn data(options: &Options, model: &impl Serialize) -> anyhow::Result<Option<String>> {
    let format = match options.output {
        Some(Format::Json) => Data::Json,
        Some(Format::Yaml) => Data::Yaml,
        Some(Format::Wide) | None => return Ok(None),
    };
    format.write(model).map(Some)
}
