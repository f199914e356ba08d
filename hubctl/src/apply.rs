//! `hubctl apply`: a directory becomes a Bundle.
//!
//! Plain manifests are rendered here first, so a mistake is reported at once and nothing is stored.

use std::{ops::ControlFlow, path::PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use fairlead_render::{
    Facts, Inputs, Recipe,
    directory::{self, Directory},
};
use fairlead_shared::{
    api::{Bundle, BundleSpec, BundleStatus, Labels, Period, ROLLED_OUT, Selector, SourceRef, Target, condition},
    content::{Keeper, Source, Store},
    json,
    kube::{JSON_PATCH, Typed, labelled, watch::Event},
    name::{BundleName, ClusterName},
    text::count,
};

use kube::ResourceExt;

use crate::{
    connect::{self, Hub, explain},
    labels, output,
};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  hubctl apply ./shop --to env=prod --wait\n  hubctl apply ./shop    # to the same clusters as before"
)]
pub struct Options {
    /// A directory, or one YAML or JSON file
    path: PathBuf,
    /// The clusters to deliver to, by label. Repeat it for more. It replaces the targets in fairlead.yaml
    #[arg(long, value_name = "SELECTOR", value_parser = labels::selector)]
    to: Vec<Selector>,
    /// Like --to, by name
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    to_cluster: Vec<ClusterName>,
    /// The Bundle's name [default: the directory's or file's]
    #[arg(long)]
    name: Option<BundleName>,
    /// Wait until every cluster in reach is Ready, and fail if that does not happen
    #[arg(long)]
    wait: bool,
    /// How long to wait
    #[arg(long, value_name = "TIME", default_value = "10m")]
    timeout: Period,
}

pub async fn run(options: Options, connect: &connect::Options) -> anyhow::Result<()> {
    let Directory { name, labels, mut spec, source } = directory::read(&options.path, options.name.as_deref())?;
    let name: BundleName = name.parse().map_err(|error| anyhow!("{error}. Give another with --name"))?;
    let inputs = Inputs { source, ..Inputs::default() };
    let objects = preview(&spec, &inputs)?.map(|objects| format!(": {}", count(objects, "object"))).unwrap_or_default();

    let hub = connect.open().await?;
    let existing: Option<Bundle> = hub.kube.get(&hub.workspace, &name).await?;
    let is_going = existing.as_ref().is_some_and(|bundle| bundle.metadata.deletion_timestamp.is_some());
    ensure!(!is_going, "Bundle {name} is being deleted, and can be applied again once a hub has seen to that");
    let by_label =
        options.to.into_iter().map(|selector| Target { cluster_selector: Some(selector), cluster_name: None });
    let by_name =
        options.to_cluster.into_iter().map(|name| Target { cluster_name: Some(name), cluster_selector: None });
    // To say nothing of targets is not to withdraw from them all.
    let earlier = existing.as_ref().map(|bundle| bundle.spec.targets.clone()).unwrap_or_default();
    let targets =
        [by_label.chain(by_name).collect(), spec.targets, earlier].into_iter().find(|targets| !targets.is_empty());
    spec.targets =
        targets.context("say where to deliver it: with --to env=prod, or with `targets` in fairlead.yaml")?;
    spec.source = upload(&hub, &inputs.source, existing.as_ref()).await?;

    let (bundle, verb) = store(&hub, &name, labels, spec, existing).await?;
    output::say(&format!("Bundle {name} {verb}{objects}"))?;
    if options.wait { wait(&hub, &name, &bundle, options.timeout).await } else { Ok(()) }
}

/// Counts the objects, unless that takes a cluster or a program that only the hub need have.
fn preview(spec: &BundleSpec, inputs: &Inputs) -> anyhow::Result<Option<usize>> {
    fairlead_render::check(spec)?;
    let recipe = (!fairlead_render::varies(spec)).then(|| Recipe::new(spec, &Facts::default())).transpose()?;
    let rendered = recipe
        .filter(|recipe| !recipe.needs_program())
        .map(|recipe| fairlead_render::render(inputs, &recipe, None, None));
    Ok(rendered.transpose()?.map(|rendered| rendered.manifests().count()))
}

async fn upload(hub: &Hub, source: &Source, existing: Option<&Bundle>) -> anyhow::Result<Option<SourceRef>> {
    if source.files.is_empty() {
        return Ok(None);
    }
    let (store, blob) = (Store::new(hub.kube.clone(), &hub.workspace, Keeper::Hub), source.encode());
    let (digest, mut like) = (blob.digest(), None);
    if let Some(earlier) = existing.and_then(|bundle| bundle.spec.source.as_ref()) {
        like = store.get(earlier.digest).await.ok();
    }
    if like.as_ref().is_none_or(|like| like.blob.digest() != digest) {
        store.put(blob, like.as_ref()).await.context("cannot store the files")?;
    }
    Ok(Some(SourceRef { digest }))
}

async fn store(
    hub: &Hub,
    name: &BundleName,
    labels: Labels,
    spec: BundleSpec,
    existing: Option<Bundle>,
) -> anyhow::Result<(Bundle, &'static str)> {
    let is_labelled = |bundle: &Bundle| labels.iter().all(|(key, value)| bundle.labels().get(key) == Some(value));
    if existing.as_ref().is_some_and(|existing| !is_labelled(existing)) {
        hub.kube.merge::<Bundle>(&hub.workspace, name, &serde_json::json!({"metadata": {"labels": labels}})).await?;
    }
    match existing {
        Some(existing) if existing.spec == spec => Ok((existing, "unchanged")),
        Some(existing) => {
            let patch = serde_json::json!([{"op": "add", "path": "/spec", "value": spec}]);
            let path = existing.path().query("fieldValidation", "Strict");
            Ok((json::parse(&hub.kube.patch(&path, JSON_PATCH, &patch).await.map_err(explain)?)?, "updated"))
        }
        None => {
            let bundle = Bundle {
                metadata: labelled(&hub.workspace, name, labels.iter().map(|(key, value)| (&**key, &**value))),
                spec,
                status: None,
            };
            // CRDs that are older than this program would otherwise drop a policy that they do not know.
            let path = Bundle::collection(&hub.workspace).query("fieldValidation", "Strict");
            Ok((json::parse(&hub.kube.post(&path, &bundle).await.map_err(explain)?)?, "created"))
        }
    }
}

async fn wait(hub: &Hub, name: &BundleName, applied: &Bundle, timeout: Period) -> anyhow::Result<()> {
    let mut standing = "no hub has looked at it. Is one running for its shard?".to_owned();
    let path = Bundle::collection(&hub.workspace).named(name);
    let watch = hub.kube.follow(&path, |event| {
        let bundle: Bundle = match event {
            Event::Listed(text) | Event::Changed(text) => match json::parse(text) {
                Ok(bundle) => bundle,
                Err(error) => return ControlFlow::Break(Err(anyhow!(error).context("cannot read the Bundle"))),
            },
            Event::Left(_) => return ControlFlow::Break(Err(anyhow!("Bundle {name} has been deleted"))),
            Event::Failed(error) if error.code() == Some(403) => return ControlFlow::Break(Err(error.clone().into())),
            _ => return ControlFlow::Continue(()),
        };
        if bundle.metadata.generation > applied.metadata.generation {
            return ControlFlow::Break(Err(anyhow!("Bundle {name} has been changed again meanwhile")));
        }
        let status = bundle.status.filter(|status| Some(status.observed_generation) == applied.metadata.generation);
        status.map_or(ControlFlow::Continue(()), |status| judge(name, status, &mut standing))
    });
    let Ok(status) = tokio::time::timeout(timeout.0, watch).await else {
        bail!("Bundle {name} has not rolled out after {timeout}: {standing}");
    };
    let BundleStatus { revision, clusters, .. } = status?;
    if clusters.offline > 0 {
        output::tell(&format!("{} will get it on coming online", count(clusters.offline as usize, "offline cluster")));
    }
    output::say(&format!("Revision {} is Ready on {} clusters", revision.unwrap_or_default(), clusters.fraction()))
}

/// Breaks once waiting any longer could not help.
fn judge(name: &BundleName, status: BundleStatus, standing: &mut String) -> ControlFlow<anyhow::Result<BundleStatus>> {
    let Some(rolled_out) = condition(&status.conditions, ROLLED_OUT) else { return ControlFlow::Continue(()) };
    let (counts, message) = (&status.clusters, &rolled_out.message);
    if rolled_out.status == "True" {
        return ControlFlow::Break(Ok(status));
    } else if rolled_out.reason == "RenderFailed" || counts.progressing + counts.pending == 0 {
        return ControlFlow::Break(Err(anyhow!("{message}\nSee `hubctl status {name}`.")));
    }
    let now = format!("{} Ready; {message}", counts.fraction());
    if *standing != now {
        output::tell(&now);
        *standing = now;
    }
    ControlFlow::Continue(())
}
