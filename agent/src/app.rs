//! The agent's flags, and the wiring of its parts.

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Context, bail};
use fairlead_shared::{
    address::Address,
    kube::{Kube, labelled},
    lease::{Claimant, Loss},
    name::{ClusterName, Workspace},
    retry::patiently,
    server::{self, Admin},
    token::Token,
};
use prometheus_client::registry::Registry;
use secrecy::{ExposeSecret, SecretString};

use crate::{
    link::{Identity, Link},
    member::{AccountPattern, Member, Metrics, Rights, follow_platform, parse_account},
    record::Records,
    work::Works,
};

pub const LEASE: &str = "fairlead-agent";

/// Applies what a hub orders to this cluster, and keeps it there.
///
/// It reaches its cluster through KUBECONFIG, or as its pod's account.
#[derive(Debug, clap::Parser)]
#[command(name = "fairlead-agent", version)]
pub struct Options {
    /// The hub to dial: one of the addresses that it advertises
    #[arg(long, env = "FAIRLEAD_HUB", value_name = "HOST:PORT")]
    hub: Address,

    /// This cluster's name on the hub
    #[arg(long, env = "FAIRLEAD_CLUSTER", value_name = "NAME")]
    cluster: ClusterName,

    /// A token from `hubctl token create`, needed only to join. Prefer the variable: others can read arguments
    #[arg(long, env = "FAIRLEAD_TOKEN", hide_env_values = true)]
    token: Option<SecretString>,

    /// The address to serve /healthz, /readyz and /metrics on
    #[arg(long, env = "FAIRLEAD_ADMIN_LISTEN", value_name = "IP:PORT", default_value = "127.0.0.1:8081")]
    admin_listen: SocketAddr,

    /// The namespace for the agent's key and records
    #[arg(long, env = "FAIRLEAD_SYSTEM_NAMESPACE", value_name = "NAME", default_value = "fairlead-agent")]
    system_namespace: Workspace,

    /// The account to act as for a Bundle that names none [default: the agent's own]
    #[arg(long, env = "FAIRLEAD_DEFAULT_SERVICE_ACCOUNT", value_name = "NAMESPACE/NAME", value_parser = parse_account)]
    default_service_account: Option<fairlead_shared::api::ServiceAccountRef>,

    /// The only accounts that a Bundle may name; either part may be *. With this, no Bundle acts as the agent
    #[arg(long, env = "FAIRLEAD_ALLOWED_SERVICE_ACCOUNTS", value_name = "NAMESPACE/NAME", value_delimiter = ',')]
    allowed_service_accounts: Vec<AccountPattern>,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let stop = server::stop_signal()?;
    // A chart that has no token to give sets the variable to nothing.
    let token = options.token.as_ref().map(ExposeSecret::expose_secret).filter(|token| !token.trim().is_empty());
    let token: Option<Token> = token.map(str::parse).transpose().context("FAIRLEAD_TOKEN")?;
    let kube = Kube::infer("fairlead-agent").await.context("cannot find the member cluster")?;
    let mut registry = Registry::with_prefix("fairlead_agent");
    kube.register(&mut registry);
    let metrics = Metrics::register(&mut registry);
    let admin = Admin::start(options.admin_listen, registry).await?;

    let namespace = &*options.system_namespace;
    let rights = Rights::new(namespace, options.default_service_account, options.allowed_service_accounts);
    let member = Arc::new(Member::new(kube.clone(), rights, metrics));
    let mut lease = Claimant::new(kube.clone(), labelled(namespace, LEASE, []), admin.holder());

    let serve = async {
        patiently("create its namespace", async || kube.ensure_own_namespace(namespace).await).await;
        let link = async || {
            let identity = patiently("load its identity", async || Identity::load(&kube, namespace).await).await?;
            Link::new(options.hub.clone(), options.cluster.clone(), token.clone(), identity, admin.clone())
        };
        let records = Records::new(kube.clone(), namespace);
        if !patiently("take its lease", async || lease.attempt().await).await {
            tokio::select! {
                () = lease.acquire() => {}
                Err(refused) = stand_by(link().await?, &kube, &records, &admin) => return Err(refused),
            }
        }
        let link = link().await?;
        let stored = patiently("load its records", async || records.load().await).await;
        let works = Works::start(member.clone(), records, stored);

        tokio::select! {
            refused = link.run(&member, &works) => refused,
            () = follow_platform(&kube, |platform| works.set_platform(platform)) => Ok(()),
            taken = keep_lease(&mut lease, &member, &works) => taken,
        }
    };
    let result = tokio::select! {
        result = serve => result,
        () = member.events.deliver(&kube) => Ok(()),
        () = stop.cancelled() => Ok(()),
    };
    member.stop.cancel();
    lease.release().await;
    result
}

/// A rolling update ends the old pod once the new one is ready. So this says so only when it could do that pod's work.
async fn stand_by(mut link: Link, kube: &Kube, records: &Records, admin: &Admin) -> anyhow::Result<()> {
    link.qualify(kube).await?;
    patiently("read the records", async || records.check().await).await;
    admin.set_ready(true);
    Ok(())
}

/// The renewals double as the probe of the API server. An agent that cannot renew stops writing, but
/// keeps its stream to say why its cluster is Offline.
async fn keep_lease(lease: &mut Claimant, member: &Member, works: &Works) -> anyhow::Result<()> {
    while let Loss::CutOff(error) = lease.hold().await {
        tracing::warn!(%error, "cannot renew the lease");
        member.set_cut_off(true);
        works.set_unreachable(Some(error.to_string()));
        if !patiently("renew its lease", async || lease.attempt().await).await {
            break;
        }
        member.set_cut_off(false);
        works.set_unreachable(None);
    }
    bail!("another agent has taken over this cluster's lease")
}
