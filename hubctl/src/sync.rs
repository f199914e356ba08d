//! `hubctl sync`: has the hub look at a repository now.

use std::{ops::ControlFlow, time::Duration};

use anyhow::{bail, ensure};
use fairlead_shared::{
    api::{
        BUNDLE_LABEL, Bundle, GIT_REPO_LABEL, GitRepo, GitRepoStatus, Period, READY, REMOVING_LABEL, SYNC_ANNOTATION,
        SYNCED, Work, condition,
    },
    kube::Typed,
    name::GitRepoName,
};
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use crate::{
    connect::{Hub, explain},
    exit::Ending,
    output::{self, Progress},
    wait::{
        self, UNSEEN,
        removal::Clusters,
        rollout::{self, Goal, Verdict},
    },
};

/// For what a GitRepo's own status does not show: soon at first, and then less and less often.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(after_help = "Example:\n  git push && hubctl sync site --wait")]
pub struct Options {
    /// The GitRepo's name
    name: GitRepoName,
    /// Also wait for each of its Bundles as `apply --wait` does, and for the removals under way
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
    let mut requests = vec![asked];
    let synced = async {
        let mut pause = FIRST_PAUSE;
        loop {
            let status = until_answered(hub, &name, &mut requests, wait, &mut standing).await?;
            if !wait {
                return Ok(status);
            }
            match judge_deliveries(hub, &name).await? {
                Verdict::Done => return Ok(status),
                Verdict::Failed(why) => bail!(Ending::Failed(why)),
                Verdict::Waiting(why) => standing.set(why),
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    };
    let ended = wait::within(hub, &repo.metadata, timeout, synced).await;
    let GitRepoStatus { commit, ready, .. } =
        ended.or_else(|late| late.fail(format!("GitRepo {name} is not done after {timeout}: {standing}")))??;
    drop(standing);
    output::say(&format!("GitRepo {name} is at commit {commit}: {ready} Bundles Ready"))
}

async fn until_answered(
    hub: &Hub,
    name: &str,
    requests: &mut Vec<String>,
    wait: bool,
    standing: &mut Progress,
) -> anyhow::Result<GitRepoStatus> {
    let step = |repo: GitRepo| {
        if let Some(latest) = repo.annotations().get(SYNC_ANNOTATION).filter(|latest| !requests.contains(latest)) {
            requests.push(latest.clone());
        }
        match repo.status {
            Some(status) if requests.contains(&status.observed_sync) => judge(name, status, wait, standing),
            _ => ControlFlow::Continue(()),
        }
    };
    hub.follow(name, step).await
}

/// A GitRepo's status does not tell a cluster that was away from one that a commit has cut off, and has no removals.
async fn judge_deliveries(hub: &Hub, name: &str) -> anyhow::Result<Verdict> {
    let own = format!("{GIT_REPO_LABEL}={name}");
    let bundles: Vec<Bundle> =
        hub.kube.list(&Bundle::collection(&hub.workspace).labels(&own)).await.map_err(explain)?;
    let has_ready_cluster = bundles.iter().filter_map(Bundle::observed).any(|status| status.clusters.ready > 0);
    for bundle in &bundles {
        let about = |why: String| format!("{}: {why}", bundle.name_any());
        if bundle.metadata.deletion_timestamp.is_some() {
            return Ok(Verdict::Waiting(about("no hub has ordered its removal yet".into())));
        }
        let ready = bundle.observed().and_then(|status| condition(&status.conditions, READY));
        if ready.is_some_and(|ready| ready.reason == "NoTargets") {
            continue;
        }
        match rollout::judge(bundle, Goal::Latest) {
            Verdict::Done => {}
            Verdict::Waiting(_) if has_ready_cluster && was_ready_everywhere(hub, bundle).await? => {}
            Verdict::Waiting(why) => return Ok(Verdict::Waiting(about(why))),
            Verdict::Failed(why) => return Ok(Verdict::Failed(about(why))),
        }
    }

    // After the Bundles, since a hub lets a Bundle go only when it has ordered each removal.
    let path = Work::collection(&hub.workspace).labels(&format!("{own},{REMOVING_LABEL}"));
    let removals: Vec<Work> = hub.kube.list(&path).await.map_err(explain)?;
    let clusters = if removals.is_empty() { Clusters::default() } else { Clusters::read(hub).await? };
    let left = |work: &Work| {
        format!("{} on {}: still to be removed: {}", work.spec.bundle, work.spec.cluster, clusters.obstacle(work))
    };
    if let Some(work) = removals.iter().find(|work| !clusters.excuses(work)) {
        return Ok(Verdict::Waiting(left(work)));
    }
    removals.iter().for_each(|work| output::tell(&left(work)));
    Ok(Verdict::Done)
}

/// Whether its clusters are all offline, and had its present revision Ready before they went. So a site that is
/// switched off does not fail the commits that leave its Bundles alone.
async fn was_ready_everywhere(hub: &Hub, bundle: &Bundle) -> anyhow::Result<bool> {
    let Some(status) = bundle.observed().filter(|it| it.clusters.offline == it.clusters.targeted) else {
        return Ok(false);
    };
    let path = Work::collection(&hub.workspace).labels(&format!("{BUNDLE_LABEL}={}", bundle.name_any()));
    let works: Vec<Work> = hub.kube.list(&path).await.map_err(explain)?;
    let ready = works.iter().filter(|work| Some(work.spec.revision) == status.revision && work.was_ready());
    Ok(ready.count() == status.clusters.targeted as usize)
}

/// Breaks once the GitRepo's own status has nothing more to wait for.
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
    if verdict.status == "True" || ["Offline", "Removing"].contains(&&*verdict.reason) {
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
