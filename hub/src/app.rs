//! The hub's flags, and the wiring of its parts.

use std::{
    net::SocketAddr,
    num::NonZeroUsize,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::Context;
use fairlead_shared::{
    api::{NameRef, SHARD_LABEL},
    credentials::Credentials,
    kube::{Kube, labelled},
    lease::Claimant,
    name::{ShardName, Workspace},
    retry::Retry,
    server::{self, Admin},
};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use prometheus_client::registry::Registry;

use crate::{
    enrol::Authority,
    gateway::{self, Sessions},
    git, imagescan,
    index::Index,
    metrics::Metrics,
    replicas::Replicas,
    revision::Pool,
    schedule, status,
    store::{self, Contents},
};

/// Schedules Bundles onto Clusters and serves their agents.
///
/// It reaches the management cluster through KUBECONFIG, or as its pod's account.
#[derive(Debug, clap::Parser)]
#[command(name = "fairlead-hub", version)]
pub struct Options {
    /// The address to serve agents on
    #[arg(long, env = "FAIRLEAD_LISTEN", value_name = "IP:PORT", default_value = "127.0.0.1:8443")]
    listen: SocketAddr,

    /// The addresses that agents dial, which go into the hub's certificate [default: --listen]
    #[arg(long, env = "FAIRLEAD_ADVERTISE", value_name = "HOST:PORT", value_delimiter = ',')]
    advertise: Vec<fairlead_shared::trust::Address>,

    /// The address to serve /healthz, /readyz and /metrics on
    #[arg(long, env = "FAIRLEAD_ADMIN_LISTEN", value_name = "IP:PORT", default_value = "127.0.0.1:8080")]
    admin_listen: SocketAddr,

    /// The address to take push webhooks on, over plain HTTP [default: none]
    #[arg(long, env = "FAIRLEAD_WEBHOOK_LISTEN", value_name = "IP:PORT")]
    webhook_listen: Option<SocketAddr>,

    /// The namespace for the hub's own state
    #[arg(long, env = "FAIRLEAD_SYSTEM_NAMESPACE", value_name = "NAME", default_value = "fairlead-system")]
    system_namespace: Workspace,

    /// Look after the Bundles, GitRepos and ImageScans labelled fairlead.dev/shard=ID [default: those without the label]
    #[arg(long, env = "FAIRLEAD_SHARD", value_name = "ID")]
    shard: Option<ShardName>,

    /// How many Bundles to schedule, and how many objects to write, at once
    #[arg(long, env = "FAIRLEAD_WORKERS", value_name = "N", default_value = "16")]
    workers: NonZeroUsize,
}

/// What the hub's tasks share.
pub struct Hub {
    pub kube: Kube,
    pub index: Index,
    pub contents: Contents,
    pub pool: Pool,
    pub sessions: Sessions,
    pub replicas: Replicas,
    pub metrics: Metrics,
    pub shard: Option<ShardName>,
    pub workers: usize,
    /// Bounds the writes of orders, of all Bundles together.
    pub orders: tokio::sync::Semaphore,
    leading: AtomicBool,
}

impl Hub {
    pub fn is_leading(&self) -> bool {
        self.leading.load(Ordering::Relaxed)
    }

    /// Whether an object is of this hub's shard.
    pub fn serves(&self, object: &impl ResourceExt) -> bool {
        object.labels().get(SHARD_LABEL).map(String::as_str) == self.shard.as_deref()
    }

    /// None at all, if no Secret is named.
    pub async fn credentials(&self, workspace: &str, secret: Option<&NameRef>) -> Result<Credentials, String> {
        let Some(NameRef { name }) = secret else { return Ok(Credentials::default()) };
        let found = self.kube.get::<Secret>(workspace, name).await;
        let found = found.map_err(|error| format!("cannot read Secret {name}: {error}"))?;
        Ok(found.ok_or_else(|| format!("there is no Secret {name}"))?.into())
    }
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let stop = server::stop_signal()?;
    let kube = Kube::infer("fairlead-hub").await.context("cannot find the management cluster")?;
    let mut registry = Registry::with_prefix("fairlead_hub");
    kube.register(&mut registry);
    let metrics = Metrics::register(&mut registry);
    let listener = server::listen("--listen", options.listen).await?;
    let webhooks = match options.webhook_listen {
        Some(address) => Some(server::listen("--webhook-listen", address).await?),
        None => None,
    };
    let hosts = advertised_hosts(&options)?;
    let admin = Admin::start(options.admin_listen, registry).await?;

    let namespace = &*options.system_namespace;
    let hub = Arc::new(Hub {
        index: Index::default(),
        contents: Contents::new(kube.clone()),
        pool: Pool::default(),
        sessions: Sessions::default(),
        replicas: Replicas::new(namespace),
        metrics,
        shard: options.shard,
        workers: options.workers.get(),
        orders: tokio::sync::Semaphore::new(options.workers.get()),
        leading: AtomicBool::new(false),
        kube: kube.clone(),
    });
    let lease = hub.shard.as_ref().map_or("fairlead-leader".into(), |shard| format!("fairlead-leader-{shard}"));
    let mut leader = Claimant::new(kube.clone(), labelled(namespace, &lease, []), admin.holder());

    let serve = async {
        let authority = load_authority(&kube, namespace).await?;
        let mut replica = hub.replicas.claimant(&kube, admin.holder());
        replica.acquire().await;
        hub.index.synced().await;
        let gateway = gateway::serve(hub.clone(), listener, authority.server_config(hosts)?);
        let _webhooks = webhooks.map(|listener| git::serve_webhooks(hub.clone(), listener));
        admin.set_ready(true);
        tracing::info!(listen = %options.listen, "serving agents");
        tokio::select! {
            failure = gateway => failure.context("the gateway failed"),
            _ = async { tokio::join!(lead(&hub, &mut leader), status::run(&hub), hub.replicas.run(&hub, replica)) } => Ok(()),
        }
    };
    let result = tokio::select! {
        result = serve => result,
        _ = async { tokio::join!(hub.index.run(&hub), hub.contents.run()) } => Ok(()),
        () = stop.cancelled() => Ok(()),
    };
    // The replica's own Lease is left to lapse, which gives its agents time to reconnect before they show as Offline.
    leader.release().await;
    result
}

fn advertised_hosts(options: &Options) -> anyhow::Result<Vec<String>> {
    if !options.advertise.is_empty() {
        return Ok(options.advertise.iter().map(|address| address.host().to_owned()).collect());
    }
    let ip = options.listen.ip();
    anyhow::ensure!(!ip.is_unspecified(), "agents cannot dial {ip}: give the address that they use with --advertise");
    Ok(vec![ip.to_string()])
}

async fn load_authority(kube: &Kube, namespace: &str) -> anyhow::Result<Authority> {
    let mut retry = Retry::default();
    loop {
        match Authority::load(kube, namespace).await {
            Err(crate::enrol::AuthorityError::Api(error)) => tracing::warn!(%error, "cannot load the hub's CA"),
            loaded => return Ok(loaded?),
        }
        retry.wait().await;
    }
}

async fn lead(hub: &Arc<Hub>, leader: &mut Claimant) {
    loop {
        leader.acquire().await;
        tracing::info!(shard = hub.shard.as_deref(), "leading");
        hub.leading.store(true, Ordering::Relaxed);
        hub.index.queue_everything();
        tokio::select! {
            loss = leader.hold() => tracing::warn!(?loss, "no longer leading"),
            _ = async { tokio::join!(schedule::run(hub), git::run(hub), imagescan::run(hub), status::run_groups(hub), store::collect(hub)) } => {}
        }
        hub.leading.store(false, Ordering::Relaxed);
    }
}
