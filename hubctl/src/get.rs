//! `hubctl get`: the stored objects of one kind.

use anyhow::ensure;
use fairlead_shared::{
    api::{Bundle, Cluster, ClusterGroup, GitRepo, ImageScan, Selector, State, Work, WorkStatus},
    json,
    kube::Typed,
    limits,
};
use kube::ResourceExt;

use crate::{
    connect::{Hub, explain},
    fleet::summary::verdict,
    labels,
    output::{self, Data, Page},
    presence::Presence,
};

/// The depth at which a list cuts an object off. Nothing that a hub accepts is as deep.
const CLIPPED_AT: usize = limits::NESTING + 16;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  hubctl get clusters -l env=prod\n  hubctl get bundles shop -o yaml\n  \
                        hubctl get works -l fairlead.dev/cluster=edge-1")]
pub struct Options {
    kind: Kind,
    /// [default: all]
    name: Option<String>,
    /// Only those with these labels
    #[arg(short = 'l', long, value_parser = labels::selector)]
    selector: Option<Selector>,
    /// Another form than the table. With a name, json and yaml give one object and not a list
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    #[value(alias = "cluster")]
    Clusters,
    #[value(aliases = ["group", "clustergroup", "clustergroups"])]
    Groups,
    #[value(alias = "bundle")]
    Bundles,
    #[value(alias = "work")]
    Works,
    #[value(alias = "gitrepo")]
    Gitrepos,
    #[value(alias = "imagescan")]
    Imagescans,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Json,
    Yaml,
    Name,
}

pub async fn run(options: Options, hub: &Hub) -> anyhow::Result<()> {
    let text = |value: Option<String>| value.filter(|value| !value.is_empty()).unwrap_or("-".into());
    match options.kind {
        Kind::Clusters => {
            let row = |it: &Cluster| {
                let (status, state) =
                    (it.status.clone().unwrap_or_default(), it.offline().map_or("Online", |_| "Offline"));
                let [ready, kubernetes, agent] =
                    [status.ready, status.kubernetes_version, status.agent_version].map(|it| text(Some(it)));
                [it.name_any(), state.into(), ready, kubernetes, agent, labels::list(it.labels())]
            };
            options.show(hub, ["CLUSTER", "STATE", "READY", "KUBERNETES", "AGENT", "LABELS"], row).await
        }
        Kind::Groups => {
            let row = |it: &ClusterGroup| {
                let status = it.status.clone().unwrap_or_default();
                let (state, message) = verdict(&status.conditions, it.metadata.generation);
                [it.name_any(), status.clusters.fraction(), state, message]
            };
            options.show(hub, ["GROUP", "READY", "STATE", "MESSAGE"], row).await
        }
        Kind::Bundles => {
            let row = |it: &Bundle| {
                let status = it.status.clone().unwrap_or_default();
                let (revision, state) = (
                    text(status.revision.map(|it| it.to_string())),
                    verdict(&status.conditions, it.metadata.generation).0,
                );
                [it.name_any(), revision, status.clusters.fraction(), state, text(it.git_repo().map(Into::into))]
            };
            options.show(hub, ["BUNDLE", "REV", "READY", "STATE", "GITREPO"], row).await
        }
        Kind::Works => {
            let row = |work @ Work { spec, status, .. }: &Work| {
                // A report on an earlier order says nothing of this one, unless it is that the cluster is away.
                let holds = |it: &&WorkStatus| {
                    work.answer().is_some() || work.awaits_return() || it.report.state == State::Offline
                };
                let said =
                    status.as_ref().filter(holds).map(|it| (it.report.state.to_string(), it.report.message.clone()));
                let (state, message) = said.unwrap_or(("Progressing".into(), "no report yet".into()));
                [spec.bundle.to_string(), spec.cluster.to_string(), spec.revision.to_string(), state, message]
            };
            options.show(hub, ["BUNDLE", "CLUSTER", "REV", "STATE", "MESSAGE"], row).await
        }
        Kind::Gitrepos => {
            let row = |it: &GitRepo| {
                let status = it.status.clone().unwrap_or_default();
                let (commit, state) =
                    (status.commit.chars().take(7).collect(), verdict(&status.conditions, it.metadata.generation).0);
                [it.name_any(), text(Some(commit)), status.bundles.fraction(), state, it.spec.repo.clone()]
            };
            options.show(hub, ["GITREPO", "COMMIT", "READY", "STATE", "REPO"], row).await
        }
        Kind::Imagescans => {
            let row = |it: &ImageScan| {
                let status = it.status.clone().unwrap_or_default();
                let state = verdict(&status.conditions, it.metadata.generation).0;
                [it.name_any(), text(Some(status.latest_tag)), state, it.spec.image.clone()]
            };
            options.show(hub, ["IMAGESCAN", "TAG", "STATE", "IMAGE"], row).await
        }
    }
}

impl Options {
    async fn show<K: Typed, const N: usize>(
        &self,
        hub: &Hub,
        header: [&str; N],
        row: impl Fn(&K) -> [String; N],
    ) -> anyhow::Result<()> {
        let all = K::collection(&hub.workspace);
        let chosen = self.name.iter().fold(all, |all, name| all.named(name));
        let (objects, presence) = tokio::join!(hub.kube.list::<K>(&chosen), Presence::read(hub));
        let mut objects = objects.map_err(explain)?;
        objects.retain(|object| self.selector.as_ref().is_none_or(|selector| selector.matches(object.labels())));
        objects.iter_mut().for_each(|object| object.meta_mut().managed_fields = None);
        if let Some(name) = &self.name {
            ensure!(!objects.is_empty(), hub.missing::<K>(name));
        }
        // Whichever hub holds a cluster's stream reports on that Cluster and its Works.
        let has_shards = !matches!(self.kind, Kind::Clusters | Kind::Works);
        let stale = presence.stale(objects.iter().filter(|_| has_shards).map(|object| object.meta()));
        let data = match self.output {
            Some(Format::Json) => Data::Json,
            Some(Format::Yaml) => Data::Yaml,
            Some(Format::Name) => {
                return output::print(&objects.iter().map(|it| it.name_any() + "\n").collect::<String>());
            }
            None => {
                let empty = format!("No {}s in namespace {}.", K::kind(&()), hub.workspace);
                return Page::list(&header, objects.iter().map(|object| row(object).into()), &empty)
                    .marked(stale.as_ref())
                    .show();
            }
        };
        output::warn(stale.as_ref());
        for object in objects.iter().filter(|object| json::depth(&json::bytes(object)) >= CLIPPED_AT) {
            let name = object.name_any();
            output::tell(&format!(
                "{name} nests too deeply to be shown whole: null stands for the rest. Do not store this."
            ));
        }
        output::print(&if self.name.is_some() { data.write(&objects[0]) } else { data.write(&objects) }?)
    }
}
