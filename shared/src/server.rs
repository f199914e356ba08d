//! What makes the hub and the agent good citizens of a cluster: structured logs, the admin endpoints, a clean stop.

use std::{
    io::{self, IsTerminal},
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use axum::{Router, http::StatusCode, routing::get};
use prometheus_client::{encoding::text::encode, metrics::info::Info, registry::Registry};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;
use tracing::Level;
use tracing_subscriber::{EnvFilter, Layer, layer::SubscriberExt, reload, util::SubscriberInitExt};

/// What is logged, which can be changed at any time.
#[derive(Clone)]
pub struct Logs(reload::Handle<EnvFilter, tracing_subscriber::Registry>);

impl Logs {
    /// Logs to standard error: one JSON object per line, or plain text on a terminal.
    pub fn start() -> Self {
        let (filter, handle) = reload::Layer::new(filter(None));
        let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr);
        let lines = match io::stderr().is_terminal() {
            true => lines.boxed(),
            false => lines.json().flatten_event(true).with_span_list(false).boxed(),
        };
        tracing_subscriber::registry().with(filter).with(lines).init();
        Self(handle)
    }

    /// With `None`, `RUST_LOG` decides.
    pub fn set_level(&self, level: Option<Level>) {
        self.0.reload(filter(level)).expect("the subscriber lasts as long as the program");
    }
}

/// No level silences the audit log, or has libraries print what passes through them.
fn filter(level: Option<Level>) -> EnvFilter {
    // The client logs each failed request, which its callers do with more to say.
    let own = || format!("warn,kube_client=off,fairlead={}", level.unwrap_or(Level::INFO)).into();
    let filter = EnvFilter::try_from_default_env().ok().filter(|_| level.is_none()).unwrap_or_else(own);
    filter.add_directive("audit=info".parse().expect("a valid directive"))
}

/// Each agent takes a file descriptor, and container runtimes start a program with a soft limit of 1,024.
pub fn raise_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}

/// A token that is cancelled on SIGTERM or SIGINT.
pub fn stop_signal() -> io::Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = CancellationToken::new();
    let guard = stop.clone().drop_guard();
    tokio::spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::info!("stopping");
        drop(guard);
    });
    Ok(stop)
}

/// Binds a listener, naming the flag if that fails.
pub async fn listen(flag: &str, address: SocketAddr) -> io::Result<TcpListener> {
    let listener = TcpListener::bind(address).await;
    listener.map_err(|error| io::Error::new(error.kind(), format!("cannot listen on {address} ({flag}): {error}")))
}

/// The server behind `--admin-listen`.
#[derive(Clone)]
pub struct Admin {
    address: SocketAddr,
    ready: Arc<AtomicBool>,
}

impl Admin {
    pub async fn start(address: SocketAddr, metrics: Registry) -> io::Result<Self> {
        Self::start_with(address, metrics, |listener, routes| axum::serve(listener, routes).into_future()).await
    }

    /// For a program that has its own way to take connections.
    pub async fn start_with<F>(
        address: SocketAddr,
        mut metrics: Registry,
        serve: impl FnOnce(TcpListener, Router) -> F,
    ) -> io::Result<Self>
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        metrics.register("build", "The program's version", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
        let listener = listen("--admin-listen", address).await?;
        let admin = Self { address: listener.local_addr()?, ready: Arc::default() };
        let (ready, metrics) = (admin.ready.clone(), Arc::new(metrics));
        let readyz = async move || match ready.load(Ordering::Relaxed) {
            true => (StatusCode::OK, "ok\n"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
        };
        let metrics = async move || {
            let mut text = String::new();
            encode(&mut text, &metrics).expect("writing to a string cannot fail");
            ([("content-type", "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
        };
        let routes = Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(readyz))
            .route("/metrics", get(metrics));
        tokio::spawn(serve(listener, routes));
        Ok(admin)
    }

    pub fn set_ready(&self, ready: bool) {
        self.ready.store(ready, Ordering::Relaxed);
    }

    /// Names this program in a Lease. No two can listen on one host's address at once, so a program that finds its
    /// own name there has been restarted and need not wait for the Lease to lapse.
    pub fn holder(&self) -> String {
        format!("{}/{}", host_name(), self.address)
    }
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// Ends a program, logging why if it failed.
pub fn exit(result: Result<(), Box<dyn std::error::Error>>) -> std::process::ExitCode {
    match result {
        Ok(()) => std::process::ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{}", crate::text::causes(&*error));
            std::process::ExitCode::FAILURE
        }
    }
}
