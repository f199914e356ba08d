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
use prometheus_client::{encoding::text::encode, registry::Registry};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

/// Logs to standard error: one JSON object per line, or plain text on a terminal. `RUST_LOG` sets the level.
pub fn init_logs() {
    // The client logs each failed request, which its callers do with more to say.
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "info,kube_client=off".into());
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr);
    if io::stderr().is_terminal() { logs.init() } else { logs.json().flatten_event(true).with_span_list(false).init() }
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
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(admin)
    }

    pub fn set_ready(&self, ready: bool) {
        self.ready.store(ready, Ordering::Relaxed);
    }

    /// Names this program in a Lease. No two can listen on one host's address at once, so a program that finds its
    /// own name there has been restarted and need not wait for the Lease to lapse.
    pub fn holder(&self) -> String {
        format!("{}/{}", rustix::system::uname().nodename().to_string_lossy(), self.address)
    }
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
