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
    address::Address,
    api::{NameRef, SHARD_LABEL},
    credentials::Credentials,
    dial::REPLICA_NAME,
    kube::{Kube, labelled},
    lease::{self, Claimant},
    limits,
    name::{ShardName, Workspace},
    published::Published,
    server::{self, Admin, Logs},
};
use kube::ResourceExt;
use prometheus_client::registry::Registry;
use tokio::sync::watch;

use crate::{
    config::{self, Config},
    enrol::Authority,
    gateway::{self, Sessions},
    git, imagescan,
    index::Index,
    metrics::{Census, Metrics},
    replicas::Replicas,
    revision::Pool,
    schedule,
    slots::Slots,
    status::{self, Platforms},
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
    advertise: Vec<Address>,

    /// The address at which the other replicas reach this one's --listen [default: that, with the host's name for 0.0.0.0]
    #[arg(long, env = "FAIRLEAD_REPLICA_ADDRESS", value_name = "HOST:PORT")]
    replica_address: Option<Address>,

    /// The image that `hubctl join` installs
    #[arg(long, env = "FAIRLEAD_AGENT_IMAGE", value_name = "IMAGE")]
    agent_image: Option<String>,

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
    pub platforms: Platforms,
    pub replicas: Replicas,
    pub metrics: Metrics,
    pub shard: Option<ShardName>,
    pub authority: Arc<Authority>,
    config: watch::Sender<Arc<Config>>,
    /// Bounds the writes of orders, of all Bundles together.
    pub orders: Slots,
    /// The API server has refused a field of an order. Its watches go on dropping that field for a while after the CRD
    /// has been upgraded, so this lasts until the hub starts again.
    pub has_met_old_crd: AtomicBool,
    leading: AtomicBool,
}

impl Hub {
    pub fn is_leading(&self) -> bool {
        self.leading.load(Ordering::Relaxed)
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.borrow().clone()
    }

    pub fn workers(&self) -> usize {
        self.config.borrow().workers
    }

    /// Whether orders are queueing for their turn to be written.
    pub fn is_ordering(&self) -> bool {
        self.orders.free.available_permits() < self.workers() / 2
    }

    /// Whether an object is of this hub's shard.
    pub fn serves(&self, object: &impl ResourceExt) -> bool {
        object.labels().get(SHARD_LABEL).map(String::as_str) == self.shard.as_deref()
    }

    pub async fn credentials(&self, workspace: &str, secret: Option<&NameRef>) -> Result<Credentials, String> {
        Credentials::load(&self.kube, workspace, secret).await.map(|credentials| self.trusting(credentials))
    }

    /// With the CAs that the hub trusts for every server.
    pub fn trusting(&self, credentials: Credentials) -> Credentials {
        let ca = credentials.ca.into_iter().chain(self.config().ca_bundle.clone()).reduce(|all, more| all + &more);
        Credentials { ca, ..credentials }
    }
}

pub async fn run(options: Options, logs: Logs) -> anyhow::Result<()> {
    server::raise_file_limit();
    let stop = server::stop_signal()?;
    let kube = Kube::infer("fairlead-hub").await.context("cannot find the management cluster")?;
    let listener = server::listen("--listen", options.listen).await?;
    let webhooks = match options.webhook_listen {
        Some(address) => Some(server::listen("--webhook-listen", address).await?),
        None => None,
    };
    let (advertised, own_address) = options.addresses()?;
    let hosts = advertised.iter().map(Address::host).chain([REPLICA_NAME]).map(Into::into).collect();
    let (namespace, config) = (&*options.system_namespace, Config::defaults(options.workers.get()));
    let mut registry = Registry::with_prefix("fairlead_hub");
    let hub = Arc::new(Hub {
        index: Index::default(),
        contents: Contents::new(kube.clone()),
        pool: Pool::new(config.renders),
        sessions: Sessions::default(),
        platforms: Platforms::default(),
        replicas: Replicas::new(namespace, own_address),
        metrics: Metrics::register(&mut registry),
        shard: options.shard.clone(),
        authority: Authority::new(hosts).into(),
        orders: Slots::new(config.workers),
        config: watch::Sender::new(config.into()),
        has_met_old_crd: AtomicBool::new(false),
        leading: AtomicBool::new(false),
        kube: kube.clone(),
    });
    kube.register(&mut registry);
    registry.register_collector(Box::new(Census(hub.clone())));
    let serve_admin = |listener, routes| gateway::serve_http(listener, routes, hub.metrics.refusals("stranger"));
    let admin = Admin::start_with(options.admin_listen, registry, serve_admin).await?;
    let mut leader =
        Claimant::new(kube.clone(), labelled(namespace, &lease::of_leader(hub.shard.as_deref()), []), admin.holder());
    let published = |pin| Published {
        pin,
        address: advertised[0].to_string(),
        version: env!("CARGO_PKG_VERSION").into(),
        agent_image: options.agent_image.clone(),
    };

    let mut settings = hub.config.subscribe();
    let serve = async {
        hub.authority.keys().await;
        let mut replica = hub.replicas.claimant(&hub, admin.holder());
        let _ = tokio::join!(replica.acquire(), hub.index.synced(), settings.changed());
        let gateway = gateway::serve(hub.clone(), listener, hub.authority.clone().server_config()?);
        let _webhooks = webhooks.map(|listener| git::serve_webhooks(hub.clone(), listener));
        admin.set_ready(true);
        tracing::info!(listen = %options.listen, "serving agents");
        let duties = async {
            let presence = hub.replicas.run(&hub, replica, &admin);
            tokio::join!(obey(&hub, settings, &logs), lead(&hub, &mut leader), status::run(&hub), presence)
        };
        tokio::select! { failure = gateway => failure.context("the gateway failed"), _ = duties => Ok(()) }
    };
    let watches =
        async { tokio::join!(hub.index.run(&hub), hub.contents.run(), config::follow(&kube, namespace, &hub.config)) };
    let result = tokio::select! {
        result = serve => result,
        error = hub.authority.run(&kube, namespace, published) => Err(error.into()),
        _ = watches => Ok(()),
        () = stop.cancelled() => Ok(()),
    };
    // The replica's own Lease is left to lapse, which gives its agents time to reconnect before they show as Offline.
    leader.release().await;
    result
}

impl Options {
    /// Those for agents, of which there is at least one, and the one for other replicas.
    fn addresses(&self) -> anyhow::Result<(Vec<Address>, Address)> {
        let (ip, mut advertised) = (self.listen.ip(), self.advertise.clone());
        let own = if ip.is_unspecified() {
            format!("{}:{}", server::host_name(), self.listen.port())
        } else {
            self.listen.to_string()
        };
        let own = || own.parse().map_err(|_| anyhow::anyhow!("{own} is no address: give --replica-address"));
        if advertised.is_empty() {
            anyhow::ensure!(
                !ip.is_unspecified(),
                "agents cannot dial {ip}: give the address that they use with --advertise"
            );
            advertised.push(own()?);
        }
        Ok((advertised, self.replica_address.clone().map_or_else(own, Ok)?))
    }
}

/// Carries out those settings that are not simply read where they are needed.
async fn obey(hub: &Hub, mut settings: watch::Receiver<Arc<Config>>, logs: &Logs) {
    let mut health_rules = settings.borrow().health_rules.clone();
    loop {
        let config = settings.borrow_and_update().clone();
        if config.health_rules != health_rules {
            health_rules = config.health_rules.clone();
            hub.sessions.wake_all(&hub.index.fleet());
        }
        logs.set_level(config.log_level);
        limits::set_render_time(config.render_timeout);
        hub.pool.0.resize(config.renders);
        hub.orders.resize(config.workers);
        hub.index.queue_sources();
        tracing::debug!("settings are in force");
        if settings.changed().await.is_err() {
            return;
        }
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
