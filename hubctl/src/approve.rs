//! `hubctl approve`: shows what is waiting, and approves exactly that.

use std::io::{self, IsTerminal};

use anyhow::{Context, bail, ensure};
use fairlead_shared::{
    api::{ApprovalKind, Ask, Awaiting, Bundle, GitRepo, HUB_BEHIND, Listing, Work, id_of},
    name::{BundleName, ClusterName},
    text::count,
};
use futures::{StreamExt, TryStreamExt, stream};

use crate::{
    connect::{Hub, explain},
    output,
    presence::Presence,
    request::subject,
};

const AT_ONCE: usize = 16;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  hubctl approve stage shop\n  hubctl approve removal gitrepo site\n  hubctl approve prune shop --cluster edge-1",
    override_usage = "hubctl approve [OPTIONS] <WHAT> [bundle|gitrepo] <NAME>"
)]
pub struct Options {
    what: What,
    /// A Bundle. For a removal, it may be a GitRepo
    #[arg(required = true, num_args = 1..=2, value_name = "NAME")]
    words: Vec<String>,
    /// Approve only what `hubctl why` or `hubctl status` showed under this id, and ask nothing
    #[arg(long)]
    id: Option<String>,
    /// For prune and restore: only on this cluster
    #[arg(long, value_name = "NAME")]
    cluster: Option<ClusterName>,
    /// Do not ask on a terminal
    #[arg(short, long)]
    yes: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum What {
    /// Start the stage that needs approval
    Stage,
    /// Release the brake on a mass withdrawal, or on a commit that removes most Bundles
    Removal,
    /// Prune or remove now, without waiting for the revision to be Ready or for another Bundle
    Prune,
    /// Have agents follow a hub that was restored from an older backup
    Restore,
}

/// The id under which one Work's pruning or restoring is approved.
pub fn id_for(works: &[&Work]) -> String {
    id_of(&works.iter().map(|work| work.spec.order_id()).collect::<Vec<_>>())
}

pub fn awaits_pruning(work: &Work) -> bool {
    let is_waiting = work.spec.removal.is_none() || work.spec.terms.keep_all.is_some();
    is_waiting
        && !work.spec.terms.prune_now
        && work.answer().is_some_and(|it| !it.pruning.is_empty() && it.reason != HUB_BEHIND)
}

pub async fn run(options: Options, hub: &Hub) -> anyhow::Result<()> {
    let (kind, name) = subject(&options.words, &["bundle", "gitrepo"])?;
    let wanted = match options.what {
        What::Stage => ApprovalKind::Stage,
        What::Removal => ApprovalKind::Removal,
        _ if kind == "gitrepo" => bail!("that is approved for a Bundle, not for a GitRepo"),
        What::Prune | What::Restore => return on_works(&options, hub, &name.parse()?).await,
    };
    ensure!(
        options.cluster.is_none(),
        "--cluster goes with prune and restore: a stage or a removal is approved as a whole"
    );
    let bundle: Option<Bundle> = if kind == "bundle" { hub.find(name).await? } else { None };
    let of_bundle = bundle.iter().filter_map(Bundle::observed).flat_map(|it| &it.awaiting).find(|it| it.kind == wanted);
    if let Some((bundle, awaiting)) = bundle.as_ref().zip(of_bundle) {
        options.confirm(&format!("Bundle {name}"), awaiting)?;
        hub.ask(bundle, Ask::Approve(awaiting.id.clone())).await?;
        return output::say("Approved");
    }
    // A Bundle's removal may be waiting as part of its GitRepo's commit.
    let repo_name = bundle.as_ref().map_or(Some(name), Bundle::git_repo);
    let repo_name = repo_name.with_context(|| format!("{name} waits for no such approval"))?;
    let repo: Option<GitRepo> = hub.find(repo_name).await?;
    ensure!(bundle.is_some() || repo.is_some(), "there is no Bundle or GitRepo {name} in namespace {}", hub.workspace);
    let awaiting =
        repo.as_ref().and_then(|repo| repo.status.as_ref()?.awaiting.as_ref()).filter(|it| it.kind == wanted);
    let (repo, awaiting) = repo.as_ref().zip(awaiting).with_context(|| format!("{name} waits for no such approval"))?;
    options.confirm(&format!("GitRepo {repo_name}"), awaiting)?;
    hub.leave(repo, Ask::Approve(awaiting.id.clone()), &hub.user().await?).await?;
    output::warn(Presence::read(hub).await.stale([&repo.metadata]).as_ref());
    output::say("Approved")
}

async fn on_works(options: &Options, hub: &Hub, name: &BundleName) -> anyhow::Result<()> {
    let works: Vec<Work> = hub.kube.list(&Work::of_bundle(&hub.workspace, name)).await.map_err(explain)?;
    let is_prune = options.what == What::Prune;
    let is_waiting = |work: &&Work| {
        if is_prune { awaits_pruning(work) } else { work.answer().is_some_and(|it| it.reason == HUB_BEHIND) }
    };
    let chosen =
        works.iter().filter(|work| options.cluster.as_ref().is_none_or(|cluster| *cluster == work.spec.cluster));
    let waiting: Vec<_> = chosen.filter(is_waiting).collect();
    ensure!(!waiting.is_empty(), "Bundle {name} waits for no such approval on any cluster in reach");

    let describe = |work: &&Work| {
        let (cluster, report) = (&work.spec.cluster, work.answer());
        let pruning = report.map(|report| report.pruning.clone()).unwrap_or_default();
        let objects = pruning
            .first
            .iter()
            .map(|leaving| format!("\n    {}", output::one_line(&format!("{}: {}", leaving.id, leaving.message))));
        let objects: String = objects.chain(pruning.rest().map(|rest| format!("\n    and {rest} more"))).collect();
        let held = report.and_then(|report| report.revision).unwrap_or_default();
        match work.spec.removal {
            _ if is_prune => format!("{cluster}:{objects}"),
            Some(_) => format!("{cluster}: has revision {held}, and would lose the Bundle"),
            None => format!("{cluster}: has revision {held}, and would get the hub's revision {}", work.spec.revision),
        }
    };
    let verb = if is_prune { "pruning is to go ahead" } else { "the hub's older orders are to be followed" };
    let message = format!("{verb} on {}", count(waiting.len(), "cluster"));
    let names = Listing::of(waiting.iter().map(describe));
    options.confirm(
        &format!("Bundle {name}"),
        &Awaiting { kind: ApprovalKind::Removal, id: id_for(&waiting), message, names },
    )?;

    let (by, ask) = (hub.user().await?, if is_prune { Ask::Prune } else { Ask::Restore });
    let requests = stream::iter(waiting).map(|work| hub.leave(work, ask(work.spec.order_id()), &by));
    requests.buffer_unordered(AT_ONCE).try_collect::<Vec<_>>().await?;
    output::warn(Presence::read(hub).await.stale([]).as_ref());
    output::say("Approved")
}

impl Options {
    fn confirm(&self, whose: &str, Awaiting { id, message, names, .. }: &Awaiting) -> anyhow::Result<()> {
        output::say(&format!("{whose}: {message}\n  {}", output::lines(names, Clone::clone).join("\n  ")))?;
        if let Some(shown) = &self.id {
            ensure!(
                shown == id,
                "this is no longer what {shown} stood for. To approve it as it is now, give --id {id}"
            );
        } else if !self.yes && io::stdin().is_terminal() {
            output::tell("Approve this? [y/N]");
            let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
            ensure!(["y", "yes"].contains(&&*answer.trim().to_lowercase()), "not approved");
        }
        Ok(())
    }
}
