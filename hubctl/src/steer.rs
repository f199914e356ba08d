//! `hubctl pause`, `resume`, `retry` and `hold`.

use std::ops::ControlFlow;

use anyhow::{Context, ensure};
use fairlead_shared::{
    api::{Ask, Bundle, Cluster, GitRepo, PAUSED_IN_FILES, Period, REQUEST_ANNOTATION, Request, Work},
    kube::Typed,
    name::{BundleName, ClusterName},
};
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use crate::{
    connect::Hub,
    history, output,
    request::{ANSWER_TIME, subject},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  hubctl pause shop\n  hubctl pause cluster edge-1\n  hubctl resume gitrepo site")]
pub struct PauseOptions {
    /// A Bundle's name, or `cluster` or `gitrepo` and a name
    #[arg(required = true, num_args = 1..=2, value_name = "NAME")]
    words: Vec<String>,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  hubctl retry shop")]
pub struct RetryOptions {
    bundle: BundleName,
}

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  hubctl hold shop --cluster edge-1 --for 1h\n  hubctl hold shop --cluster edge-1 --for 0s    # ends it"
)]
pub struct HoldOptions {
    bundle: BundleName,
    #[arg(long, value_name = "NAME")]
    cluster: ClusterName,
    /// How long drift is to be left alone
    #[arg(long = "for", value_name = "TIME", default_value = "1h")]
    length: Period,
}

pub async fn pause(options: PauseOptions, hub: &Hub, paused: bool) -> anyhow::Result<()> {
    match subject(&options.words, &["bundle", "cluster", "gitrepo"])? {
        ("cluster", name) => set_paused::<Cluster>(hub, name, paused).await,
        ("gitrepo", name) => set_paused::<GitRepo>(hub, name, paused).await,
        (_, name) => {
            let bundle: Bundle = hub.fetch(name).await?;
            let is_in_git = bundle.git_repo().is_some() && bundle.annotations().contains_key(PAUSED_IN_FILES);
            ensure!(
                paused || !is_in_git,
                "Bundle {name} is paused in its files: take `paused` out of them, and commit"
            );
            set_paused::<Bundle>(hub, name, paused).await
        }
    }
}

async fn set_paused<K: Typed>(hub: &Hub, name: &str, paused: bool) -> anyhow::Result<()> {
    hub.fetch::<K>(name).await?;
    let mut patch =
        json!({"metadata": {"annotations": {PAUSED_IN_FILES: null}}, "spec": {"paused": paused.then_some(true)}});
    if !paused && K::kind(&()) == "Cluster" {
        patch["spec"]["purge"] = json!(null);
        patch["metadata"]["annotations"][REQUEST_ANNOTATION] = json!(null);
    }
    hub.kube.merge::<K>(&hub.workspace, name, &patch).await?;
    output::say(&format!("{} {name} {}", K::kind(&()), if paused { "paused" } else { "resumed" }))
}

pub async fn retry(RetryOptions { bundle: name }: RetryOptions, hub: &Hub) -> anyhow::Result<()> {
    let (bundle, history) = history::load(hub, &name).await?;
    let latest = history.latest().map(|latest| latest.number).unwrap_or_default();
    hub.ask(&bundle, Ask::Retry(latest)).await?;
    output::say(&format!("Bundle {name} tries revision {latest} again"))
}

pub async fn hold(HoldOptions { bundle, cluster, length }: HoldOptions, hub: &Hub) -> anyhow::Result<()> {
    let name = Work::name_for(&bundle, &cluster);
    let work: Option<Work> = hub.kube.get(&hub.workspace, &name).await?;
    let work = work.with_context(|| format!("Bundle {bundle} is not on cluster {cluster}"))?;
    let until = Timestamp::now() + length.0;
    let request = hub.leave(&work, Ask::Hold(until), &hub.user().await?).await?;
    // Whoever asks is about to change something by hand, so the agent must have heard first.
    let heard = hub.follow(&name, |work: Work| {
        match Request::on(&work.metadata).as_ref() != Some(&request) && work.answer().is_some() {
            true => ControlFlow::Break(Ok(())),
            false => ControlFlow::Continue(()),
        }
    });
    let unheard =
        || format!("the agent on {cluster} has not confirmed this, so it may not be in force. Is the cluster online?");
    tokio::time::timeout(ANSWER_TIME, heard).await.ok().with_context(unheard)??;
    output::say(&match length.0.is_zero() {
        true => format!("Drift of Bundle {bundle} on {cluster} is repaired again"),
        false => format!("Drift of Bundle {bundle} on {cluster} is left alone until {until:.0}"),
    })
}
