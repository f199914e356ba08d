//! etcd. Most API servers of a run share one, each with a prefix of its own.
//!
//! It syncs to disk as in production, so that a write costs a benchmark what it would cost there.

use std::path::PathBuf;

use tokio::net::TcpStream;
use tokio::sync::OnceCell;

use crate::port::Port;
use crate::process::Process;
use crate::programs::{command, tool};
use crate::run::scratch_dir;

pub(super) struct Etcd {
    pub process: Process,
    /// Its files are in `data` there.
    pub dir: PathBuf,
    _peers: Port,
    clients: Port,
}

impl Etcd {
    pub fn url(&self) -> String {
        format!("http://{}", self.clients)
    }
}

/// The first call starts it.
pub(super) async fn shared() -> &'static Etcd {
    static ETCD: OnceCell<Etcd> = OnceCell::const_new();
    ETCD.get_or_init(start).await
}

pub(super) async fn start() -> Etcd {
    let (clients, peers) = (Port::reserve(), Port::reserve());
    let mut etcd = command(tool("etcd"));
    let dir = scratch_dir("etcd-data");
    etcd.current_dir(&dir).args([
        "--data-dir=data",
        "--logger=zap",
        &format!("--listen-client-urls=http://{clients}"),
        &format!("--advertise-client-urls=http://{clients}"),
        &format!("--listen-peer-urls=http://{peers}"),
        &format!("--initial-advertise-peer-urls=http://{peers}"),
        &format!("--initial-cluster=default=http://{peers}"),
        // A lone member still sits out an election timeout before it leads.
        "--heartbeat-interval=20",
        "--election-timeout=100",
        // The default of 2 GiB is meant for one cluster.
        "--quota-backend-bytes=8589934592",
    ]);
    if cfg!(target_arch = "aarch64") {
        etcd.env("ETCD_UNSUPPORTED_ARCH", "arm64");
    }
    let process = Process::spawn(etcd);
    process.wait_until_ready(|| async { TcpStream::connect(clients.addr()).await.is_ok() }).await;
    Etcd { process, dir, _peers: peers, clients }
}
