//! `hubctl delete`: deletes a Bundle or a GitRepo, and can follow the removal from each cluster.

use std::{collections::BTreeMap, ops::ControlFlow};

use anyhow::ensure;
use fairlead_shared::{
    api::{Bundle, GIT_REPO_LABEL, GitRepo, ImageScan, Period, Work},
    json,
    kube::{ApiError, Path, Typed, watch::Event},
    name::BundleName,
    text::count,
};
use kube::ResourceExt;
use serde_json::json;
use tokio::sync::SetOnce;

use crate::{
    connect::{Hub, explain},
    exit::Ending,
    output,
    request::subject,
};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  hubctl delete shop --wait\n  hubctl delete gitrepo site --bundles",
    override_usage = "hubctl delete [OPTIONS] [bundle|gitrepo] <NAME>"
)]
pub struct Options {
    /// A Bundle's name, or `gitrepo` and a GitRepo's
    #[arg(required = true, num_args = 1..=2, value_name = "NAME")]
    words: Vec<String>,
    /// With a GitRepo: delete its Bundles too, and so remove their objects. Otherwise they stay
    #[arg(long)]
    bundles: bool,
    /// Wait until every cluster in reach has removed it, and show what was kept
    #[arg(long)]
    wait: bool,
    /// How long to wait
    #[arg(long, value_name = "TIME", default_value = "10m")]
    timeout: Period,
}

pub async fn run(options: Options, hub: &Hub) -> anyhow::Result<()> {
    let (kind, name) = subject(&options.words, &["bundle", "gitrepo"])?;
    let name: BundleName = name.parse()?;
    let is_repo = kind == "gitrepo";
    ensure!(is_repo || !options.bundles, "--bundles goes with `hubctl delete gitrepo`");
    let works = match is_repo {
        true => Work::collection(&hub.workspace).labels(&format!("{GIT_REPO_LABEL}={name}")),
        false => Work::of_bundle(&hub.workspace, &name),
    };
    let delete = async {
        if is_repo {
            return delete_repo(hub, &name, options.bundles).await;
        }
        let bundle: Bundle = hub.fetch(&name).await?;
        hub.refuse_if_from_git(&bundle, "it would be made again, so remove its directory there").await?;
        hub.kube.delete(&bundle.path(), &json!({})).await?;
        output::say(&format!("Bundle {name} deleted"))
    };
    if !options.wait || is_repo && !options.bundles {
        return delete.await;
    }

    // The watch starts first, or a quick removal would be over before it saw what was kept.
    let (mut left, watching) = (BTreeMap::new(), SetOnce::new());
    let both = async {
        tokio::try_join!(async { Ok(follow(hub, (&works, is_repo), &mut left, &watching).await?) }, async {
            watching.wait().await;
            delete.await
        })
    };
    let ended = tokio::time::timeout(options.timeout.0, both).await;
    for work in left.values() {
        let why = work.status.as_ref().filter(|_| work.spec.removal.is_some()).map(|status| &*status.report.message);
        output::tell(&format!(
            "{}: still to be removed: {}",
            place(work, is_repo),
            why.unwrap_or("no hub has ordered it yet")
        ));
    }
    ended
        .map_err(|_| Ending::TimedOut(format!("{name} is not removed everywhere after {}", options.timeout)))?
        .map(drop)
}

/// The GitRepo goes first, or it would make its Bundles again. To repeat this with `bundles` finishes what is left.
async fn delete_repo(hub: &Hub, name: &str, bundles: bool) -> anyhow::Result<()> {
    let deleted =
        hub.kube.delete(&GitRepo::collection(&hub.workspace).join(name), &json!({})).await.map_err(explain)?;
    let own = |all: Path| all.labels(&format!("{GIT_REPO_LABEL}={name}"));
    let (its_bundles, its_scans) =
        (own(Bundle::collection(&hub.workspace)), own(ImageScan::collection(&hub.workspace)));
    let left = hub.kube.list_metadata(&its_bundles).await?.len();
    ensure!(deleted.is_some() || bundles && left > 0, "there is no GitRepo {name} in namespace {}", hub.workspace);
    hub.kube.delete(&its_scans, &json!({})).await?;
    if bundles {
        hub.kube.delete(&its_bundles, &json!({})).await?;
    }
    let fate = if bundles { "with" } else { "and what it delivered stays:" };
    output::say(&format!("GitRepo {name} deleted, {fate} {}", count(left, "Bundle")))
}

fn place(work: &Work, names_bundle: bool) -> String {
    let bundle = if names_bundle { format!("{} on ", work.spec.bundle) } else { String::new() };
    format!("{bundle}{}", work.spec.cluster)
}

/// Returns when every Work has gone or waits for a cluster that is offline.
async fn follow(
    hub: &Hub,
    (works, names_bundle): (&Path, bool),
    left: &mut BTreeMap<String, Work>,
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
                let Ok(work) = json::parse::<Work>(text) else { return ControlFlow::Continue(()) };
                let held = |work: &Work| work.answer().and(work.spec.removal).and(work.spec.terms.keep_all.clone());
                if let Some(why) =
                    held(&work).filter(|why| left.get(&work.name_any()).and_then(held).as_ref() != Some(why))
                {
                    output::tell(&format!("{}: waits: {why}", place(&work, names_bundle)));
                }
                left.insert(work.name_any(), work);
            }
            Event::Left(text) => json::parse::<Work>(text).into_iter().for_each(|work| {
                left.remove(&work.name_any());
                tell_removed(&work, &place(&work, names_bundle));
            }),
        }
        if is_synced && left.values().all(Work::awaits_return) {
            ControlFlow::Break(Ok(()))
        } else {
            ControlFlow::Continue(())
        }
    };
    hub.kube.follow(works, handle).await
}

fn tell_removed(work: &Work, place: &str) {
    let kept = work.answer().map(|report| report.kept.clone()).unwrap_or_default();
    let mut lines = vec![format!("{place}: removed")];
    lines.extend(kept.first.iter().map(|kept| output::one_line(&format!("  kept {}: {}", kept.id, kept.message))));
    lines.extend(kept.rest().map(|rest| format!("  kept {rest} more")));
    output::tell(&lines.join("\n"));
}
