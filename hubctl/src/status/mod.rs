//! `hubctl status`.

mod model;
mod tables;

use std::time::Duration;

use anyhow::Context;
use fairlead_render::yaml;
use fairlead_shared::{
    api::{Bundle, Cluster, REMOVING_LABEL, Work},
    kube::{Path, Typed, watch::Event},
    name::BundleName,
};
use serde::Serialize;
use tokio::sync::Notify;

use self::model::{Detail, Fleet};
use crate::{
    connect::{Hub, explain},
    output,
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
    let changed = Notify::new();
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
        _ = async { tokio::join!(hub.kube.follow_all(&bundles, notice), hub.kube.follow_all(&works, notice)) } => Ok(()),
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
    let (mut bundles, works, clusters) =
        tokio::try_join!(hub.kube.list(bundles), hub.kube.list(works), clusters).map_err(explain)?;
    let is_wide = options.output == Some(Format::Wide);
    let Some(name) = &options.bundle else {
        let fleet = Fleet::new(bundles, &works);
        return Ok(data(options, &fleet)?.unwrap_or_else(|| match fleet.bundles[..] {
            [] => format!("No Bundles in namespace {}. `hubctl apply` makes one.", hub.workspace),
            _ => tables::fleet(&fleet, is_wide),
        }));
    };
    let detail = Detail::new(name, bundles.pop(), works, &clusters);
    let detail = detail.with_context(|| format!("there is no Bundle {name} in namespace {}", hub.workspace))?;
    Ok(data(options, &detail)?.unwrap_or_else(|| tables::detail(&detail, is_wide)))
}

fn data(options: &Options, model: &impl Serialize) -> anyhow::Result<Option<String>> {
    Ok(match options.output {
        Some(Format::Json) => Some(serde_json::to_string_pretty(model)? + "\n"),
        Some(Format::Yaml) => Some(format!("---\n{}", yaml::write(model))),
        Some(Format::Wide) | None => None,
    })
}
