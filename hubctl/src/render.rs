//! `hubctl render`: the hub's own render, offline.

use std::path::PathBuf;

use fairlead_render::directory;
use fairlead_shared::api::{Labels, Target};

use crate::{labels, output};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  hubctl render ./shop --label env=prod")]
pub struct Options {
    /// A directory, or one YAML or JSON file
    path: PathBuf,
    /// A label of the cluster to render for
    #[arg(long, value_name = "KEY=VALUE", value_parser = labels::label, value_delimiter = ',')]
    label: Vec<(String, String)>,
}

pub fn run(options: &Options) -> anyhow::Result<()> {
    let directory = directory::read(&options.path)?;
    let rendered = fairlead_render::render(&directory.spec, &directory.source)?;
    let (labels, targets): (Labels, _) = (options.label.iter().cloned().collect(), &directory.spec.targets);
    // Nothing says what the cluster is called, so it may be any that a target names.
    let may_match = |target: &Target| target.matches(target.cluster_name.as_deref().unwrap_or_default(), &labels);
    if !labels.is_empty() && !targets.is_empty() && !targets.iter().any(may_match) {
        output::tell("a cluster with these labels matches none of the targets, and gets nothing");
        return Ok(());
    }
    output::documents(rendered.manifests().map(|manifest| (Some(manifest.origin.to_string()), manifest.object())))
}
