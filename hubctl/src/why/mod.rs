//! `hubctl why`: the one reason why a cluster is not Ready at a Bundle's latest revision.

mod explain;

use fairlead_shared::{
    api::{Bundle, CLUSTER_LABEL, Cluster, ClusterGroup, GitRepo, Work},
    kube::Typed,
    name::{BundleName, ClusterName},
    schedule::View,
};
use jiff::Timestamp;
use kube::ResourceExt;

use crate::{
    connect::{Hub, explain},
    output::{self, Data},
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  hubctl why shop --cluster edge-1")]
pub struct Options {
    bundle: BundleName,
    /// [default: the one that is worst off]
    #[arg(long, value_name = "NAME")]
    cluster: Option<ClusterName>,
    /// Another form than words
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Data>,
}

/// What one cluster's answer depends on.
struct Lists {
    bundles: Vec<Bundle>,
    groups: Vec<ClusterGroup>,
    repos: Vec<GitRepo>,
    /// Of that cluster alone.
    works: Vec<Work>,
}

impl View for Lists {
    fn bundles(&self) -> impl Iterator<Item = &Bundle> {
        self.bundles.iter().filter(|bundle| bundle.metadata.deletion_timestamp.is_none())
    }

    fn bundle(&self, name: &str) -> Option<&Bundle> {
        self.bundles().find(|bundle| bundle.name_any() == name)
    }

    fn groups(&self) -> impl Iterator<Item = &ClusterGroup> {
        self.groups.iter()
    }

    fn git_repo(&self, name: &str) -> Option<&GitRepo> {
        self.repos.iter().find(|repo| repo.name_any() == name)
    }

    fn work(&self, bundle: &BundleName, cluster: &ClusterName) -> Option<&Work> {
        self.works_on(cluster).find(|work| work.spec.bundle == *bundle)
    }

    fn works_on(&self, cluster: &ClusterName) -> impl Iterator<Item = &Work> {
        self.works.iter().filter(move |work| work.spec.cluster == *cluster)
    }
}

pub async fn run(Options { bundle: name, cluster, output: format }: Options, hub: &Hub) -> anyhow::Result<()> {
    let cluster_name = match cluster {
        Some(cluster) => cluster,
        None => {
            match hub.fetch::<Bundle>(&name).await?.status.and_then(|status| status.not_ready.first.into_iter().next())
            {
                Some(worst) => worst.cluster,
                None => {
                    anyhow::bail!("no cluster that has Bundle {name} is behind. Name the one you mean with --cluster")
                }
            }
        }
    };
    let (kube, workspace) = (&hub.kube, &*hub.workspace);
    let works = Work::collection(workspace).labels(&format!("{CLUSTER_LABEL}={cluster_name}"));
    let [bundles, groups, repos] =
        [Bundle::collection(workspace), ClusterGroup::collection(workspace), GitRepo::collection(workspace)];
    let lists = async {
        tokio::try_join!(kube.list(&bundles), kube.list(&groups), kube.list(&repos), kube.list(&works)).map_err(explain)
    };
    let ((bundles, groups, repos, works), cluster) = tokio::try_join!(lists, hub.fetch::<Cluster>(&cluster_name))?;
    let lists = Lists { bundles, groups, repos, works };
    let why = explain::explain(&lists, &name, (&cluster_name, &cluster), Timestamp::now());
    let why = why.ok_or_else(|| anyhow::anyhow!("there is no Bundle {name} in namespace {workspace}"))?;
    match format {
        Some(format) => output::print(&format.write(&why)?),
        None => {
            let next = why.next.map(|next| format!("\nNext: {next}")).unwrap_or_default();
            output::say(&format!("{name} on {cluster_name}: {}: {}{next}", why.reason, why.message))
        }
    }
}
