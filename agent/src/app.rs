//! The agent's flags, and the wiring of its parts.

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Context, bail};
use fairlead_shared::{
    address::Address,
    kube::{ApiError, Kube, MERGE_PATCH, Typed, labelled},
    lease::{self, Claimant, Loss},
    name::{ClusterName, Workspace},
    retry::patiently,
    server::{self, Admin},
    token::Token,
};
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Namespace};
use prometheus_client::registry::Registry;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use crate::{
    link::{Identity, Link},
    member::{AccountPattern, Member, Metrics, Rights, admission, follow_platform, parse_account},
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
    let mut lease = Claimant::new(kube.clone(), labelled(namespace, LEASE, []), admin.holder());
    let link = async || {
        let identity = patiently("load its identity", async || Identity::load(&kube, namespace).await).await?;
        Link::new(options.hub.clone(), options.cluster.clone(), token.clone(), identity, admin.clone())
    };

    let serve = async {
        patiently("create its namespace", async || ensure_namespace(&kube, namespace).await).await;
        if !patiently("take its lease", async || attempt_lease(&mut lease, &kube, namespace).await).await {
            let records = Records::new(kube.clone(), namespace);
            tokio::select! {
                () = lease.acquire() => {}
                () = keep_lease_writable(&kube, namespace) => {}
                Err(refused) = stand_by(link().await?, &kube, &records, &admin) => return Err(refused),
            }
        }
        loop {
            let member = Arc::new(Member::new(kube.clone(), rights.clone(), metrics.clone()));
            work_until_restored(member, link().await?, &mut lease).await?;
            tracing::warn!(
                "the cluster has been restored to an earlier state, so the agent starts again from its records"
            );
        }
    };
    let result = tokio::select! {
        result = serve => result,
        () = stop.cancelled() => Ok(()),
    };
    lease.release().await;
    result
}

/// Does the agent's work, all of which has stopped when this ends or is dropped.
async fn work_until_restored(member: Arc<Member>, link: Link, lease: &mut Claimant) -> anyhow::Result<()> {
    let _stop = member.stop.clone().drop_guard();
    let records = Records::new(member.kube.clone(), &member.rights.namespace);
    let stored = patiently("load its records", async || records.load().await).await;
    member.workspaces.lock().current = link.workspace();
    let works = Works::start(member.clone(), records.clone(), stored);
    tokio::select! {
        () = records.restored() => Ok(()),
        Err(refused) = link.run(&member, &works) => Err(refused),
        Err(taken) = keep_lease(lease, &member, &works) => Err(taken),
        () = follow_platform(&member.kube, |platform, down| works.set_platform(platform, down)) => Ok(()),
        () = member.events.deliver(&member.kube) => Ok(()),
    }
}

/// It is read first, since a webhook may refuse the creation even of a namespace that exists.
async fn ensure_namespace(kube: &Kube, namespace: &str) -> Result<(), ApiError> {
    match kube.get::<Namespace>("", namespace).await {
        Ok(Some(_)) => Ok(()),
        _ => kube.ensure_own_namespace(namespace).await,
    }
}

async fn attempt_lease(lease: &mut Claimant, kube: &Kube, namespace: &str) -> Result<bool, ApiError> {
    let attempt = lease.attempt().await;
    if attempt.is_err() {
        clear_way_to_lease(kube, namespace).await;
    }
    attempt
}

/// For a standby, whose Lease may have lapsed because a webhook refuses it to any agent.
async fn keep_lease_writable(kube: &Kube, namespace: &str) {
    loop {
        tokio::time::sleep(lease::DURATION).await;
        clear_way_to_lease(kube, namespace).await;
    }
}

/// A renewal gives up before a webhook that hangs does. So a dry run finds out which one that is.
async fn clear_way_to_lease(kube: &Kube, namespace: &str) {
    let path = Lease::collection(namespace).join(LEASE).query("dryRun", "All");
    if let Err(error) = kube.patch(&path, MERGE_PATCH, &json!({"spec": {"leaseTransitions": 0}})).await {
        admission::exempt_own_state(kube, namespace, &error).await;
    }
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
        if !patiently("renew its lease", async || attempt_lease(lease, &member.kube, &member.rights.namespace).await)
            .await
        {
            break;
        }
        member.set_cut_off(false);
        works.set_unreachable(None);
    }
    bail!("another agent has taken over this cluster's lease")
}
