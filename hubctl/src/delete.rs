//! `hubctl delete`: deletes a Bundle, and can follow its removal from each cluster.

use std::{collections::BTreeMap, ops::ControlFlow};

use anyhow::{Context, bail};
use fairlead_shared::{
    api::{Bundle, Period, Work},
    json,
    kube::{ApiError, Typed, watch::Event},
    name::{BundleName, ClusterName},
};
use tokio::sync::SetOnce;

use crate::{connect::Hub, output};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hubctl delete shop --wait",
    override_usage = "hubctl delete [OPTIONS] [bundle] <NAME>"
)]
pub struct Options {
    /// The Bundle's name
    #[arg(required = true, num_args = 1..=2, value_name = "NAME")]
    words: Vec<String>,
    /// Wait until every cluster in reach has removed it, and show what was kept
    #[arg(long)]
    wait: bool,
    /// How long to wait
    #[arg(long, value_name = "TIME", default_value = "10m")]
    timeout: Period,
}

pub async fn run(options: Options, hub: &Hub) -> anyhow::Result<()> {
    let name: BundleName = match &options.words[..] {
        [name] => name.parse()?,
        [kind, name] if kind == "bundle" => name.parse()?,
        _ => bail!("give one Bundle's name"),
    };
    let delete = async {
        let deleted = hub.kube.delete(&Bundle::collection(&hub.workspace).join(&name), &serde_json::json!({})).await?;
        deleted.with_context(|| format!("there is no Bundle {name} in namespace {}", hub.workspace))?;
        output::say(&format!("Bundle {name} deleted"))
    };
    if !options.wait {
        return delete.await;
    }

    // The watch starts first, or a quick removal would be over before it saw what was kept.
    let (mut left, watching) = (BTreeMap::new(), SetOnce::new());
    let both = async {
        tokio::try_join!(async { Ok(follow(hub, &name, &mut left, &watching).await?) }, async {
            watching.wait().await;
            delete.await
        })
    };
    let ended = tokio::time::timeout(options.timeout.0, both).await;
    for (cluster, work) in &left {
        let why = work.status.as_ref().filter(|_| work.spec.removal.is_some()).map(|status| &*status.report.message);
        output::tell(&format!("{cluster}: still to be removed: {}", why.unwrap_or("no hub has ordered it yet")));
    }
    ended.ok().with_context(|| format!("Bundle {name} is not removed everywhere after {}", options.timeout))?.map(drop)
}

/// Returns when every Work has gone or waits for a cluster that is offline.
async fn follow(
    hub: &Hub,
    name: &BundleName,
    left: &mut BTreeMap<ClusterName, Work>,
    watching: &SetOnce<()>,
) -> Result<(), ApiError> {
    let mut is_synced = false;
    let handle = |event: Event| {
        match event {
            Event::Listing => (is_synced, *left) = Default::default(),
            Event::Synced(_) => (is_synced, _) = (true, watching.set(())),
            Event::Failed(error) if !watching.initialized() => return ControlFlow::Break(Err(error.clone())),
            Event::Failed(_) => {}
            Event::Listed(text) | Event::Changed(text) => {
                left.extend(json::parse::<Work>(text).map(|work| (work.spec.cluster.clone(), work)));
            }
            Event::Left(text) => json::parse::<Work>(text).into_iter().for_each(|work| {
                left.remove(&work.spec.cluster);
                tell_removed(&work);
            }),
        }
        if is_synced && left.values().all(Work::awaits_return) {
            ControlFlow::Break(Ok(()))
        } else {
            ControlFlow::Continue(())
        }
    };
    hub.kube.follow(&Work::of_bundle(&hub.workspace, name), handle).await
}

fn tell_removed(work: &Work) {
    let (cluster, kept) = (&work.spec.cluster, work.answer().map(|report| report.kept.clone()).unwrap_or_default());
    let mut lines = vec![format!("{cluster}: removed")];
    lines.extend(kept.first.iter().map(|kept| format!("  kept {}: {}", kept.id, kept.message)));
    lines.extend(kept.rest().map(|rest| format!("  kept {rest} more")));
    output::tell(&lines.join("\n"));
}
