//! `hubctl token`: what lets an agent join.

use anyhow::{Context, ensure};
use fairlead_shared::{
    api::Period,
    name::{ClusterName, Workspace},
    token::{Grant, Token},
    trust::{PUBLISHED_CA, PUBLISHED_PIN_KEY},
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;

use crate::{connect::Hub, labels, output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a new token, which joins the workspace that it is made in
    #[command(after_help = "Example:\n  export FAIRLEAD_TOKEN=$(hubctl token create --label env=prod)")]
    Create {
        /// A label for each cluster that joins with it
        #[arg(long, value_name = "KEY=VALUE", value_parser = labels::label, value_delimiter = ',')]
        label: Vec<(String, String)>,
        /// The only cluster that may use it. Only such a token can claim a Cluster that exists
        #[arg(long, value_name = "NAME")]
        cluster: Option<ClusterName>,
        /// How long it is valid
        #[arg(long, value_name = "TIME", default_value = "1h")]
        ttl: Period,
        /// How many clusters may join with it
        #[arg(long, value_name = "N", default_value = "1")]
        uses: std::num::NonZeroU32,
        /// The namespace of the hub's own state
        #[arg(long, value_name = "NAME", default_value = "fairlead-system")]
        system_namespace: Workspace,
    },
}

pub async fn run(command: Command, hub: &Hub) -> anyhow::Result<()> {
    let Command::Create { label, cluster, ttl, uses, system_namespace } = command;
    ensure!(!ttl.0.is_zero(), "a token with --ttl 0s could never be used");
    let published = hub.kube.get::<ConfigMap>(&system_namespace, PUBLISHED_CA).await?;
    let pin = published.and_then(|published| published.data?.get(PUBLISHED_PIN_KEY)?.parse().ok());
    let pin = pin.with_context(|| {
        format!("there is no ConfigMap {system_namespace}/{PUBLISHED_CA}: start the hub first, or give its --system-namespace")
    })?;

    let token = Token::generate(hub.workspace.clone(), pin);
    let mut grant = Grant::new(&token, Timestamp::now() + ttl.0, uses.get());
    (grant.labels, grant.cluster) = (label.into_iter().collect(), cluster);
    hub.kube.create(&grant.to_secret(&token)).await.context("cannot store the token")?;
    output::say(&token.reveal())
}
