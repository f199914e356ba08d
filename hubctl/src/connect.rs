//! Finding the management cluster and the workspace, as kubectl does.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use fairlead_shared::{
    kube::{ApiError, Kube},
    name::Workspace,
    published::Published,
};
use kube::config::{Config, KubeConfigOptions, Kubeconfig};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Connection")]
#[group(skip)]
pub struct Options {
    /// The workspace [default: the context's namespace]
    #[arg(short, long, global = true, value_name = "NAME")]
    namespace: Option<Workspace>,
    /// The kubeconfig context of the management cluster; for `join`, of the member
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// The kubeconfig file [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
}

pub struct Hub {
    pub kube: Kube,
    pub workspace: Workspace,
}

#[derive(clap::Args)]
pub struct System {
    /// The namespace of the hub's own state
    #[arg(long = "system-namespace", id = "system_namespace", value_name = "NAME", default_value = "fairlead-system")]
    pub namespace: Workspace,
}

impl System {
    pub async fn published(&self, hub: &Hub) -> anyhow::Result<Published> {
        let (namespace, name) = (&self.namespace, Published::NAME);
        hub.kube.get(namespace, name).await?.as_ref().and_then(Published::read).with_context(|| {
            format!("there is no ConfigMap {namespace}/{name}: start the hub first, or give its --system-namespace")
        })
    }
}

impl Options {
    pub async fn open(&self) -> anyhow::Result<Hub> {
        let kube = Kube::new(self.config().await.context("cannot find the cluster in the kubeconfig")?, "hubctl")?;
        let workspace = self.namespace.clone().map_or_else(|| kube.default_namespace().parse(), Ok)?;
        Ok(Hub { kube, workspace })
    }

    async fn config(&self) -> anyhow::Result<Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        Ok(match (&self.kubeconfig, &self.context) {
            (Some(file), _) => Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?,
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => Config::infer().await?,
        })
    }
}

/// For a request about one of our kinds.
pub fn explain(error: ApiError) -> anyhow::Error {
    match error.is_unserved() {
        true => {
            anyhow!("this cluster does not have Fairlead's CRDs: run `hubctl crds | kubectl apply --server-side -f -`")
        }
        false if error.code() == Some(403) || error.code().is_none() => anyhow!("{error}\nRun `hubctl doctor`."),
        false => error.into(),
    }
}
