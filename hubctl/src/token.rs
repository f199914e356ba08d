//! `hubctl token`: what lets an agent join.

use anyhow::{Context, ensure};
use fairlead_shared::{
    api::{Labels, Period},
    kube::Typed,
    name::ClusterName,
    published::Published,
    token::{Grant, Token},
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use serde::Serialize;

use crate::{
    connect::Hub,
    labels,
    output::{self, Data, Page},
    presence::Presence,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a new token, which joins the workspace that it is made in
    #[command(after_help = "Example:\n  export FAIRLEAD_TOKEN=$(hubctl token create --label env=prod)")]
    Create {
        /// The only cluster that may use it. Only such a token can claim a Cluster that exists
        #[arg(long, value_name = "NAME")]
        cluster: Option<ClusterName>,
        /// How many clusters may join with it
        #[arg(long, value_name = "N", default_value = "1")]
        uses: std::num::NonZeroU32,
        #[command(flatten)]
        terms: Terms,
    },
    /// List the workspace's tokens by their ids. Their text is not stored
    #[command(after_help = "Example:\n  hubctl token list")]
    List {
        /// Another form than the table
        #[arg(short, long, value_name = "FORMAT")]
        output: Option<Data>,
    },
    /// Make a token useless. The clusters that have joined with it stay
    #[command(after_help = "Example:\n  hubctl token revoke 3f9c0a71be04d2c8")]
    Revoke {
        /// Its id in `hubctl token list`, or the token itself
        id: String,
    },
}

#[derive(clap::Args)]
pub struct Terms {
    /// A label for the cluster that joins
    #[arg(long, value_name = "KEY=VALUE", value_parser = labels::label, value_delimiter = ',')]
    label: Vec<(String, String)>,
    /// How long the token is valid
    #[arg(long, value_name = "TIME", default_value = "1h")]
    ttl: Period,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    id: String,
    state: &'static str,
    expires: Timestamp,
    uses_left: u32,
    cluster: Option<ClusterName>,
    labels: Labels,
}

pub async fn run(command: Command, hub: &Hub) -> anyhow::Result<()> {
    match command {
        Command::Create { cluster, uses, terms } => {
            let published = hub.published(&Presence::read(hub).await).await?;
            output::say(&create(hub, &published, &terms, cluster, uses.get()).await?.reveal())
        }
        Command::List { output } => list(hub, output).await,
        Command::Revoke { id } => {
            let id = id.parse().map_or(id, |token: Token| token.id());
            ensure!(
                id.chars().all(|c| c.is_ascii_hexdigit()),
                "that is neither a token nor its id: see `hubctl token list`"
            );
            ensure!(
                revoke(hub, &id).await?,
                "there is no token {id} in namespace {}: see `hubctl token list`",
                hub.workspace
            );
            output::say(&format!("Token {id} revoked"))
        }
    }
}

pub async fn create(
    hub: &Hub,
    published: &Published,
    terms: &Terms,
    cluster: Option<ClusterName>,
    uses: u32,
) -> anyhow::Result<Token> {
    ensure!(!terms.ttl.0.is_zero(), "a token with --ttl 0s could never be used");
    let token = Token::generate(hub.workspace.clone(), published.pin);
    let mut grant = Grant::new(&token, Timestamp::now() + terms.ttl.0, uses);
    (grant.labels, grant.cluster) = (terms.label.iter().cloned().collect(), cluster);
    hub.kube.create(&grant.to_secret(&token)).await.context("cannot store the token")?;
    Ok(token)
}

/// False if there was no such token.
pub async fn revoke(hub: &Hub, id: &str) -> anyhow::Result<bool> {
    let path = Secret::collection(&hub.workspace).join(&Grant::secret_name(id));
    Ok(hub.kube.delete(&path, &serde_json::json!({})).await?.is_some())
}

async fn list(hub: &Hub, format: Option<Data>) -> anyhow::Result<()> {
    let secrets: Vec<Secret> = hub.kube.list(&Grant::secrets(&hub.workspace)).await?;
    let listed = |grant: Grant| {
        let state = match () {
            () if grant.uses_left == 0 => "Used",
            () if grant.expires <= Timestamp::now() => "Expired",
            () => "Valid",
        };
        let (id, Grant { expires, uses_left, cluster, labels, .. }) = (grant.id(), grant);
        Listed { id, state, expires, uses_left, cluster, labels }
    };
    let mut tokens: Vec<_> = secrets.iter().filter_map(Grant::of).map(listed).collect();
    tokens.sort_by_key(|token| token.expires);
    let row = |Listed { id, state, expires, uses_left, cluster, labels }: &Listed| {
        let cluster = cluster.as_deref().unwrap_or("any").into();
        vec![id.clone(), (*state).into(), format!("{expires:.0}"), uses_left.to_string(), cluster, labels::list(labels)]
    };
    let (header, empty) =
        (["ID", "STATE", "EXPIRES", "USES", "CLUSTER", "LABELS"], format!("No tokens in namespace {}.", hub.workspace));
    output::print(&output::present(format, &tokens, |tokens| Page::list(&header, tokens.iter().map(row), &empty))?)
}
