//! Finding the management cluster and the workspace, as kubectl does.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use fairlead_shared::{
    kube::{ApiError, Kube},
    name::Workspace,
};
use kube::config::{Config, KubeConfigOptions, Kubeconfig};

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
#[group(skip)]
pub struct Options {
    /// The workspace [default: the context's namespace]
    #[arg(short, long, global = true, value_name = "NAME")]
    namespace: Option<Workspace>,
    /// The kubeconfig context of the management cluster
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig file [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

pub struct Hub {
    pub kube: Kube,
    pub workspace: Workspace,
}

impl Options {
    pub async fn open(&self) -> anyhow::Result<Hub> {
        let kube = Kube::new(self.config().await.context("cannot find the management cluster")?, "hubctl")?;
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
        false => error.into(),
    }
}
