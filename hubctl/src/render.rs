//! `hubctl render`: the hub's own render, offline.

use std::path::PathBuf;

use fairlead_render::{
    Inputs, Keyring, Recipe, Wants,
    directory::{self, Directory},
};
use fairlead_shared::{api::Target, facts::Facts, name::GroupName};

use crate::{labels, output};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  hubctl render ./shop --label env=prod")]
pub struct Options {
    /// A directory, or one YAML or JSON file
    path: PathBuf,
    /// A label of the cluster to render for
    #[arg(long, value_name = "KEY=VALUE", value_parser = labels::label, value_delimiter = ',')]
    label: Vec<(String, String)>,
    /// The name of the cluster to render for
    #[arg(long, value_name = "NAME")]
    cluster_name: Option<String>,
    /// A ClusterGroup that the cluster is in
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    group: Vec<GroupName>,
    /// The Bundle's name, which a chart's release takes [default: the directory's or file's]
    #[arg(long)]
    name: Option<String>,
}

pub fn run(options: &Options) -> anyhow::Result<()> {
    let Directory { spec, source, .. } = directory::read(&options.path, options.name.as_deref())?;
    fairlead_render::check(&spec)?;
    let facts = Facts {
        name: options.cluster_name.clone().unwrap_or_default(),
        labels: options.label.iter().cloned().collect(),
        groups: options.group.iter().map(|group| (group.clone(), Default::default())).collect(),
        ..Facts::default()
    };
    // Unless it is said what the cluster is called, it may be any that a target names.
    let may_match = |target: &Target| {
        let name = options.cluster_name.as_deref().or(target.cluster_name.as_deref()).unwrap_or_default();
        target.matches(&Facts { name: name.into(), ..facts.clone() })
    };
    let is_no_target = !facts.labels.is_empty() && !spec.targets.is_empty() && !spec.targets.iter().any(may_match);
    if is_no_target || fairlead_render::is_skipped(&spec, &facts) {
        output::tell("such a cluster is no target, and gets nothing");
        return Ok(());
    }

    let (wants, recipe) = (Wants::of(&spec), Recipe::new(&spec, &facts)?);
    let mut inputs = Inputs { source, ..Inputs::default() };
    for (key, (field, helm)) in wants.charts {
        if !helm.values_from.is_empty() {
            output::tell(&format!("{field}.valuesFrom is left out, since it is read from a cluster"));
        }
        inputs.charts.insert(key, fairlead_render::fetch(&field, &helm, &inputs.source, &Keyring::default())?);
    }
    let rendered = fairlead_render::render(&inputs, &recipe, None, None)?;
    let components = rendered.components.iter();
    let manifests = components.flat_map(|it| it.manifests.iter().chain(it.hooks().iter().map(|hook| &hook.manifest)));
    output::documents(manifests.map(|manifest| (Some(manifest.origin.to_string()), manifest.object())))
}
