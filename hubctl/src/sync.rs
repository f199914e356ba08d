//! `hubctl sync`: has the hub look at a repository now.

use std::ops::ControlFlow;

use anyhow::{bail, ensure};
use fairlead_shared::{
    api::{GitRepo, GitRepoStatus, Period, READY, SYNC_ANNOTATION, SYNCED, condition},
    name::GitRepoName,
};
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use crate::{
    connect::Hub,
    exit::Ending,
    output::{self, Progress},
    wait::UNSEEN,
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  git push && hubctl sync site --wait")]
pub struct Options {
    /// The GitRepo's name
    name: GitRepoName,
    /// Also wait until its Bundles are Ready on every cluster in reach, and fail if that does not happen
    #[arg(long)]
    wait: bool,
    /// How long to wait
    #[arg(long, value_name = "TIME", default_value = "10m")]
    timeout: Period,
}

pub async fn run(Options { name, wait, timeout }: Options, hub: &Hub) -> anyhow::Result<()> {
    let repo: GitRepo = hub.fetch(&name).await?;
    ensure!(!repo.spec.paused, "GitRepo {name} is paused: run `hubctl resume gitrepo {name}`");
    let asked = Timestamp::now().to_string();
    hub.kube
        .merge::<GitRepo>(&hub.workspace, &name, &json!({"metadata": {"annotations": {SYNC_ANNOTATION: asked}}}))
        .await?;

    let mut standing = Progress::new(UNSEEN);
    // Whichever request is the latest, it came after ours.
    let mut requests = vec![asked.clone()];
    let synced = hub.follow(&name, |repo: GitRepo| {
        let latest = repo.annotations().get(SYNC_ANNOTATION);
        requests.extend(
            latest.filter(|latest| repo.status.as_ref().is_none_or(|it| it.observed_sync != **latest)).cloned(),
        );
        let is_answer =
            |status: &GitRepoStatus| requests.contains(&status.observed_sync) || Some(&status.observed_sync) == latest;
        repo.status
            .clone()
            .filter(is_answer)
            .map_or(ControlFlow::Continue(()), |status| judge(&name, status, wait, &mut standing))
    });
    let Ok(status) = tokio::time::timeout(timeout.0, synced).await else {
        bail!(Ending::TimedOut(format!("GitRepo {name} is not done after {timeout}: {standing}")));
    };
    drop(standing);
    let GitRepoStatus { commit, ready, .. } = status?;
    output::say(&format!("GitRepo {name} is at commit {commit}: {ready} Bundles Ready"))
}

/// Breaks once waiting any longer could not help.
fn judge(
    name: &str,
    status: GitRepoStatus,
    wait: bool,
    standing: &mut Progress,
) -> ControlFlow<anyhow::Result<GitRepoStatus>> {
    let Some(verdict) = condition(&status.conditions, if wait { READY } else { SYNCED }) else {
        return ControlFlow::Continue(());
    };
    let (counts, message) = (&status.bundles, &verdict.message);
    let is_about_bundles = ["Pending", "Progressing", "Failed", "Drifted"].contains(&&*verdict.reason);
    if verdict.status == "True" || verdict.reason == "Offline" {
        ControlFlow::Break(Ok(status))
    } else if is_about_bundles && counts.progressing + counts.pending > 0 || verdict.reason == "Syncing" {
        standing.count(counts, message);
        ControlFlow::Continue(())
    } else {
        let approve = status
            .awaiting
            .as_ref()
            .map(|it| format!("\nRun `{}`.", crate::fleet::summary::approval(&format!("gitrepo {name}"), it)));
        ControlFlow::Break(Err(Ending::Failed(format!("{message}{}", approve.unwrap_or_default())).into()))
    }
}
