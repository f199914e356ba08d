//! `fairlead-hub`, and the management cluster that it runs on.

use std::sync::Arc;

use tokio::sync::OnceCell;

use crate::{ControlPlane, Port, Process, command, in_checkout, output, program, programs::configure};

/// Every hub of every test has only the rights that the chart gives this account.
pub const HUB_USER: &str = "system:serviceaccount:fairlead-system:fairlead-hub";

pub struct Hub {
    pub process: Process,
    pub plane: Arc<ControlPlane>,
    pub listen: Port,
    pub webhooks: Port,
    pub admin: Port,
}

/// The hub that all tests of a binary share, each in a workspace of its own. To stop a hub, start your own.
pub async fn shared_hub() -> &'static Hub {
    static HUB: OnceCell<Hub> = OnceCell::const_new();
    HUB.get_or_init(Hub::start).await
}

impl Hub {
    /// A hub on a new management cluster.
    pub async fn start() -> Self {
        Self::on(Arc::new(ControlPlane::management().await)).await
    }

    /// Installs the CRDs as a user would, and starts a hub.
    pub async fn on(plane: Arc<ControlPlane>) -> Self {
        Self::with(plane, &[]).await
    }

    pub async fn with(plane: Arc<ControlPlane>, flags: &[&str]) -> Self {
        tokio::join!(install_crds(&plane), install_rights(&plane));
        Self::spawn(plane, flags).await
    }

    /// Another hub on the same management cluster.
    pub async fn replica(&self, flags: &[&str]) -> Self {
        Self::spawn(self.plane.clone(), flags).await
    }

    async fn spawn(plane: Arc<ControlPlane>, flags: &[&str]) -> Self {
        let (listen, admin, webhooks) = (Port::reserve(), Port::reserve(), Port::reserve());
        let mut hub = command(program("fairlead-hub"));
        hub.env("KUBECONFIG", plane.kubeconfig_for(HUB_USER));
        let addresses =
            [("FAIRLEAD_LISTEN", &listen), ("FAIRLEAD_WEBHOOK_LISTEN", &webhooks), ("FAIRLEAD_ADMIN_LISTEN", &admin)];
        hub.envs(addresses.map(|(name, port)| (name, port.to_string())));
        configure(&mut hub, flags);
        let hub = Self { process: Process::spawn(hub).show_log_on_panic(), plane, listen, webhooks, admin };
        hub.ready().await;
        hub
    }

    /// Starts a hub that has ended, and waits until it serves.
    pub async fn restart(&self) {
        self.process.start();
        self.ready().await;
    }

    async fn ready(&self) {
        self.process.wait_until_ready(|| async { self.admin("/readyz").await.is_some() }).await;
    }

    pub async fn admin(&self, path: &str) -> Option<String> {
        super::admin(&self.admin, path).await
    }

    pub async fn metric(&self, series: &str) -> u64 {
        super::metric(&self.admin, &format!("fairlead_hub_{series}")).await
    }

    /// This hub's audit lines for one workspace.
    pub fn audit(&self, workspace: &str) -> Vec<serde_json::Value> {
        let log = self.process.log();
        let lines = log.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
        lines.filter(|line| line["target"] == "audit" && line["workspace"] == workspace).collect()
    }

    /// The writes of all hubs to one workspace, as `verb resource`.
    pub fn writes(&self, workspace: &str) -> Vec<String> {
        let within = format!("/namespaces/{workspace}/");
        let requests = self.plane.requests(HUB_USER).into_iter().filter(|it| it.is_write() && it.uri.contains(&within));
        let status = |uri: &str| if uri.ends_with("/status") { "/status" } else { "" };
        requests
            .map(|it| format!("{} {}{}", it.verb, it.resource.trim_end_matches("/status"), status(&it.uri)))
            .collect()
    }
}

async fn install_rights(plane: &ControlPlane) {
    let chart = in_checkout("deploy/charts/fairlead-hub");
    let rights = ["template", &chart, "-n", "fairlead-system", "--set=image.repository=x", "-s", "templates/rbac.yaml"];
    let namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: fairlead-system}}";
    plane.apply(&format!("---\n{namespace}\n{}", plane.helm(&rights).await)).await;
}

pub async fn install_crds(plane: &ControlPlane) {
    let mut crds = command(program("hubctl"));
    crds.arg("crds");
    let crds = String::from_utf8(output(crds, "").await.stdout).expect("YAML is text");
    plane.kubectl_with(&["apply", "--server-side", "-f", "-"], &crds).await;
    plane.kubectl_with(&["wait", "--for=condition=Established", "-f", "-"], &crds).await;
}
