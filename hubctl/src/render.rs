//! `hubctl render`: the hub's own render, for a cluster that is real, saved in a file, or made up of flags.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Context;
use fairlead_render::{
    Inputs, Keyring, Recipe, Wants,
    directory::{self, Directory},
    yaml,
};
use fairlead_shared::{
    api::{Cluster, Free, Labels, Target},
    content::{Component, Keeper, Platform, Store},
    facts::Facts,
    name::{ClusterName, GroupName},
};
use serde::{Deserialize, Serialize};

use crate::{
    connect::{self, Hub},
    fleet::{Mirror, Scope},
    labels, output,
};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  hubctl render ./shop --label env=prod\n  hubctl render ./shop --cluster edge-1\n  \
                        hubctl render ./shop --facts edge-1.yaml"
)]
pub struct Options {
    /// A directory, or one YAML or JSON file
    path: PathBuf,
    /// Render for this Cluster's labels, values, groups, version and APIs. Only this needs a hub
    #[arg(long, value_name = "NAME")]
    cluster: Option<ClusterName>,
    /// The same from a file, as `hubctl cluster facts` prints it. Each of its keys is optional
    #[arg(long, value_name = "FILE", conflicts_with = "cluster")]
    facts: Option<PathBuf>,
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

/// All that a render can know of a cluster without asking it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Portrait {
    name: String,
    namespace: String,
    labels: Labels,
    annotations: Labels,
    values: Free,
    groups: BTreeMap<GroupName, Labels>,
    platform: Option<Platform>,
}

impl Portrait {
    pub async fn of(hub: &Hub, name: &ClusterName) -> anyhow::Result<Self> {
        let fleet = Mirror::load(hub, &Scope::Cluster(name.clone())).await?;
        let member = fleet.member(name).with_context(|| hub.missing::<Cluster>(name))?;
        let mut platform = None;
        if let Some(digest) = member.cluster.status.as_ref().and_then(|status| status.platform) {
            let stored = Store::new(hub.kube.clone(), &hub.workspace, Keeper::Hub).get(digest).await?;
            platform = Some(Platform::decode(&stored.blob)?);
        }
        let Facts { name, namespace, labels, annotations, values, groups, .. } = member.facts;
        Ok(Self { name, namespace, labels, annotations, values, groups, platform })
    }
}

pub async fn run(options: &Options, connect: &connect::Options) -> anyhow::Result<()> {
    let Directory { spec, source, .. } = directory::read(&options.path, options.name.as_deref())?;
    fairlead_render::check(&spec)?;
    let Portrait { name, namespace, labels, annotations, values, groups, platform } =
        match (&options.cluster, &options.facts) {
            (Some(cluster), _) => Portrait::of(&connect.open().await?, cluster).await?,
            (_, Some(file)) => {
                let bytes = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
                yaml::read(&file.to_string_lossy(), &bytes)?.unwrap_or_default()
            }
            _ => Portrait::default(),
        };
    let name = options.cluster_name.clone().unwrap_or(name);
    let mut facts = Facts { name, namespace, labels, annotations, values, groups, is_purged: false };
    facts.labels.extend(options.label.iter().cloned());
    options.group.iter().for_each(|group| _ = facts.groups.entry(group.clone()).or_default());
    // Unless it is said what the cluster is called, it may be any that a target names.
    let may_match = |target: &Target| {
        let name =
            Some(&*facts.name).filter(|name| !name.is_empty()).or(target.cluster_name.as_deref()).unwrap_or_default();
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
    let rendered = fairlead_render::render(&inputs, &recipe, platform.as_ref(), None)?;
    let manifests = rendered.components.iter().flat_map(Component::with_hooks);
    output::documents(manifests.map(|manifest| (Some(manifest.origin.to_string()), manifest.object())))
}
