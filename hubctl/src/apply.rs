//! `hubctl apply`: a directory becomes a Bundle.
//!
//! Plain manifests are rendered here first, so a mistake is reported at once and nothing is stored.

use anyhow::{Context, ensure};
use fairlead_render::{Inputs, Recipe, directory::Directory};
use fairlead_shared::{
    api::{
        Bundle, BundleSpec, COMMIT_ANNOTATION, GIT_REPO_LABEL, Labels, PATH_ANNOTATION, PAUSED_IN_FILES, Period,
        SourceRef,
    },
    content::{Keeper, Source, Store},
    facts::Facts,
    json,
    kube::{JSON_PATCH, Typed, labelled},
    name::BundleName,
    text::count,
};

use kube::ResourceExt;
use serde_json::json;

use crate::{
    connect::{self, Hub, explain},
    output,
    proposal::Proposal,
    wait::rollout::{Goal, until_rolled_out},
};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  hubctl apply ./shop --to env=prod --wait\n  hubctl apply ./shop    # to the same clusters as before"
)]
pub struct Options {
    #[command(flatten)]
    proposal: Proposal,
    /// Wait until it is Ready on at least one cluster, and on all that were not offline before
    #[arg(long)]
    wait: bool,
    /// How long to wait
    #[arg(long, value_name = "TIME", default_value = "10m")]
    timeout: Period,
}

pub async fn run(options: Options, connect: &connect::Options) -> anyhow::Result<()> {
    let (name, Directory { labels, mut spec, source, .. }) = options.proposal.read()?;
    let inputs = Inputs { source, ..Inputs::default() };
    let objects = preview(&spec, &inputs)?.map(|objects| format!(": {}", count(objects, "object"))).unwrap_or_default();

    let hub = connect.open().await?;
    let existing: Option<Bundle> = hub.find(&name).await?;
    let is_going = existing.as_ref().is_some_and(|bundle| bundle.metadata.deletion_timestamp.is_some());
    ensure!(!is_going, "Bundle {name} is being deleted, and can be applied again once a hub has seen to that");
    if let Some(existing) = &existing {
        hub.refuse_if_from_git(existing, "change it there, or give another --name").await?;
    }
    options.proposal.aim(&mut spec, existing.as_ref())?;
    spec.source = upload(&hub, &inputs.source, existing.as_ref()).await?;

    let (bundle, verb) = store(&hub, &name, labels, spec, existing).await?;
    output::say(&format!("Bundle {name} {verb}{objects}"))?;
    if options.wait { until_rolled_out(&hub, &bundle, Goal::Latest, options.timeout).await } else { Ok(()) }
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
    mut spec: BundleSpec,
    existing: Option<Bundle>,
) -> anyhow::Result<(Bundle, &'static str)> {
    let is_paused_by_hand = existing.as_ref().is_some_and(Bundle::is_paused_by_hand);
    let in_files = (spec.paused && !is_paused_by_hand).then(|| "true".to_owned());
    spec.paused |= is_paused_by_hand;
    let is_marked = |bundle: &Bundle| {
        labels.iter().all(|(key, value)| bundle.labels().get(key) == Some(value))
            && bundle.git_repo().is_none()
            && bundle.annotations().get(PAUSED_IN_FILES) == in_files.as_ref()
    };
    if existing.as_ref().is_some_and(|existing| !is_marked(existing)) {
        let annotations = json!({PAUSED_IN_FILES: in_files, PATH_ANNOTATION: null, COMMIT_ANNOTATION: null});
        let mut metadata = json!({"labels": labels, "annotations": annotations});
        metadata["labels"][GIT_REPO_LABEL] = json!(null);
        hub.kube.merge::<Bundle>(&hub.workspace, name, &json!({"metadata": metadata})).await?;
    }
    match existing {
        Some(existing) if existing.spec == spec => Ok((existing, "unchanged")),
        Some(existing) => {
            let patch = json!([{"op": "add", "path": "/spec", "value": spec}]);
            let path = existing.path().query("fieldValidation", "Strict");
            Ok((json::parse_clipped(&hub.kube.patch(&path, JSON_PATCH, &patch).await.map_err(explain)?)?, "updated"))
        }
        None => {
            let mut bundle = Bundle {
                metadata: labelled(&hub.workspace, name, labels.iter().map(|(key, value)| (&**key, &**value))),
                spec,
                status: None,
            };
            bundle.annotations_mut().extend(in_files.map(|it| (PAUSED_IN_FILES.into(), it)));
            // CRDs that are older than this program would otherwise drop a policy that they do not know.
            let path = Bundle::collection(&hub.workspace).query("fieldValidation", "Strict");
            Ok((json::parse(&hub.kube.post(&path, &bundle).await.map_err(explain)?)?, "created"))
        }
    }
}
