//! A Kubernetes cluster on loopback: a real API server, and by choice a real controller manager and a simulated node.
//!
//! A control plane is tied to no test's runtime, so tests can share one. It stops when dropped.

mod audit;
mod credentials;
mod etcd;
mod history;
mod kubectl;
mod rest;
mod servers;
mod snapshot;

use std::path::{Path, PathBuf};

use tokio::sync::OnceCell;

use self::credentials::Authority;
pub(crate) use self::history::{Change, History};
pub use self::{audit::Request, snapshot::Snapshot};
use crate::background::{RUNTIME, Task};
use crate::node;
use crate::port::Port;
use crate::process::Process;
use crate::run::scratch_dir;

const ADMIN: &str = "admin";
const TESTBED: &str = "system:testbed";
const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";

pub struct ControlPlane {
    // Fields drop in this order: the clients, then the server, then its port.
    node: Option<Task>,
    controller_manager: Option<Process>,
    /// Only for use on the background runtime, which then owns the pooled connections.
    background_client: kube::Client,
    pub api_server: Process,
    own_etcd: Option<etcd::Etcd>,
    pub port: Port,
    authority: Authority,
    kubeconfig: PathBuf,
    dir: PathBuf,
}

/// One of the two members that all tests of a binary share, started on first use.
///
/// Keep to namespaces of your own there, and start a member of your own to stop its API server.
pub async fn shared_member(index: usize) -> &'static ControlPlane {
    static MEMBERS: [OnceCell<ControlPlane>; 2] = [const { OnceCell::const_new() }; 2];
    MEMBERS[index].get_or_init(ControlPlane::member).await
}

impl ControlPlane {
    /// An API server alone: nothing collects garbage, empties namespaces or creates pods.
    pub async fn bare() -> Self {
        Self::on(etcd::shared().await.url(), None).await
    }

    /// As [`ControlPlane::bare`], with an etcd that nothing else uses.
    pub async fn apart() -> Self {
        let etcd = etcd::start().await;
        Self::on(etcd.url(), Some(etcd)).await
    }

    pub fn etcd(&self) -> &Process {
        &self.apart_etcd().process
    }

    fn apart_etcd(&self) -> &etcd::Etcd {
        self.own_etcd.as_ref().expect("a control plane that is apart")
    }

    async fn on(etcd: String, own_etcd: Option<etcd::Etcd>) -> Self {
        let dir = scratch_dir("cluster");
        let port = Port::reserve();
        let authority = Authority::create(&dir, format!("https://{port}"));
        let background_client = {
            let _context = RUNTIME.enter();
            authority.client(TESTBED)
        };
        let mut api_server = servers::api_server(&dir, &port, &etcd);
        if own_etcd.is_some() {
            // A `History` reads the objects as etcd has them.
            api_server.arg("--storage-media-type=application/json");
            // These are killed and started often, and much of a start's processor time goes to collecting garbage.
            api_server.env("GOGC", "300");
        }
        let plane = Self {
            node: None,
            controller_manager: None,
            background_client,
            api_server: Process::spawn(api_server),
            own_etcd,
            port,
            kubeconfig: authority.kubeconfig(ADMIN),
            authority,
            dir,
        };
        plane.wait_for_api_server().await;
        plane
    }

    /// An API server and a controller manager. Pods stay pending.
    pub async fn management() -> Self {
        let mut plane = Self::bare().await;
        let kubeconfig = plane.kubeconfig_for(CONTROLLER_MANAGER);
        let controllers = Process::spawn(servers::controller_manager(&plane.dir, &kubeconfig));
        controllers.wait_until_ready(|| plane.serves("/api/v1/namespaces/default/serviceaccounts/default")).await;
        plane.controller_manager = Some(controllers);
        plane
    }

    /// An API server, a controller manager and a simulated node.
    pub async fn member() -> Self {
        let mut plane = Self::management().await;
        plane.create("/api/v1/nodes", node::manifest()).await;
        plane.node = Some(Task::spawn(node::run(plane.background_client.clone())));
        plane
    }

    /// The kubeconfig of the user `admin`.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// An administrator's kubeconfig under another name, by which [`requests`](Self::requests) tells it apart.
    pub fn kubeconfig_for(&self, user: &str) -> PathBuf {
        self.authority.kubeconfig(user)
    }

    /// As [`ControlPlane::kubeconfig_for`], by way of another address.
    pub fn kubeconfig_via(&self, user: &str, address: impl std::fmt::Display) -> PathBuf {
        let (direct, file) =
            (std::fs::read_to_string(self.kubeconfig_for(user)), scratch_dir("via").join("kubeconfig"));
        let rerouted = direct.map(|text| text.replace(&self.port.to_string(), &address.to_string()));
        rerouted.and_then(|text| std::fs::write(&file, text)).expect("copy a kubeconfig");
        file
    }

    /// The CA that signs its users' certificates.
    pub fn ca_file(&self) -> PathBuf {
        self.dir.join(credentials::CA_CERT)
    }

    /// A new client for `admin`, bound to the caller's runtime.
    pub fn client(&self) -> kube::Client {
        self.authority.client(ADMIN)
    }

    /// Fairlead's own client, for `admin`.
    pub fn kube(&self) -> fairlead_shared::kube::Kube {
        let file = kube::config::Kubeconfig::read_from(self.kubeconfig()).expect("a kubeconfig");
        fairlead_shared::kube::Kube::new(file.try_into().expect("a config"), "testbed").expect("a client")
    }

    /// Every request that `user` has made so far, oldest first.
    pub fn requests(&self, user: &str) -> Vec<Request> {
        audit::requests(&self.dir, user)
    }

    /// Kills the API server. Its objects stay in etcd.
    pub fn stop_api_server(&self) {
        self.api_server.kill();
    }

    /// Starts the API server again on the same port, and waits until it is ready.
    pub async fn start_api_server(&self) {
        self.api_server.start();
        self.wait_for_api_server().await;
    }

    pub async fn wait_for_api_server(&self) {
        self.api_server.wait_until_ready(|| self.serves("/readyz")).await;
        // It is created in the background, and readiness does not wait for it.
        self.api_server.wait_until_ready(|| self.serves("/api/v1/namespaces/default")).await;
    }
}
