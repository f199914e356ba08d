//! Finding the management cluster and the workspace, as kubectl does.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use fairlead_shared::{
    kube::{ApiError, Kube},
    name::Workspace,
    published::Published,
};
use kube::config::{Config, KubeConfigOptions, Kubeconfig};

use crate::presence::{Presence, USUAL_NAMESPACE};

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
    /// The namespace of the hub's own state [default: wherever the hub is found]
    #[arg(long, global = true, value_name = "NAME")]
    system_namespace: Option<Workspace>,
}

pub struct Hub {
    pub kube: Kube,
    pub workspace: Workspace,
    /// If the user has named it.
    pub system_namespace: Option<Workspace>,
}

impl Hub {
    /// The namespace of the hub's own state.
    pub fn system<'a>(&'a self, presence: &'a Presence) -> &'a str {
        match presence {
            Presence::Known(hubs) => &hubs.namespace,
            Presence::Unknown(_) => self.system_namespace.as_deref().unwrap_or(USUAL_NAMESPACE),
        }
    }

    pub async fn published(&self, presence: &Presence) -> anyhow::Result<Published> {
        let namespace = self.system(presence);
        let name = Published::NAME;
        self.kube.get(namespace, name).await?.as_ref().and_then(Published::read).with_context(|| {
            format!("there is no ConfigMap {namespace}/{name}: start the hub first, or give its --system-namespace")
        })
    }
}

impl Options {
    pub async fn open(&self) -> anyhow::Result<Hub> {
        let kube = Kube::new(self.config().await.context("cannot find the cluster in the kubeconfig")?, "hubctl")?;
        let workspace = self.namespace.clone().map_or_else(|| kube.default_namespace().parse(), Ok)?;
        Ok(Hub { kube, workspace, system_namespace: self.system_namespace.clone() })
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
