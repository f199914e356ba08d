//! `hubctl delete`: deletes a Bundle or a GitRepo, and can follow the removal from each cluster.

mod follow;

use anyhow::ensure;
use fairlead_shared::{
    api::{Bundle, GIT_REPO_LABEL, GitRepo, ImageScan, Period, Work},
    kube::{Path, Typed},
    name::BundleName,
    text::count,
};
use serde_json::json;

use self::follow::Removal;
use crate::{
    connect::{Hub, explain},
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
    /// Wait until at least one cluster, and all that were not offline before, have removed it. Show what was kept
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
    if is_repo {
        let delete = delete_repo(hub, &name, options.bundles);
        if !(options.wait && options.bundles) {
            return delete.await;
        }
        let own = format!("{GIT_REPO_LABEL}={name}");
        let bundles = Bundle::collection(&hub.workspace).labels(&own);
        // A GitRepo's Bundles are all on its shard.
        let object = hub.kube.list_metadata(&bundles).await.map_err(explain)?.pop().unwrap_or_default();
        let works = Work::collection(&hub.workspace).labels(&own);
        let removal = Removal { hub, name: &name, object, bundles, works, names_bundles: true };
        return removal.follow(delete, options.timeout).await;
    }

    let bundle: Bundle = hub.fetch(&name).await?;
    hub.refuse_if_from_git(&bundle, "it would be made again, so remove its directory there").await?;
    let delete = async {
        hub.kube.delete(&bundle.path(), &json!({})).await?;
        output::say(&format!("Bundle {name} deleted"))
    };
    if !options.wait {
        return delete.await;
    }
    let bundles = Bundle::collection(&hub.workspace).named(&name);
    let works = Work::of_bundle(&hub.workspace, &name);
    let removal = Removal { hub, name: &name, object: bundle.metadata.clone(), bundles, works, names_bundles: false };
    removal.follow(delete, options.timeout).await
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
