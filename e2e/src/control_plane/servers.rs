//! The command lines of Kubernetes' own servers. Both run in the control plane's directory, and name files within it.

use std::path::Path;
use std::process::Command;

use super::audit;
use super::credentials::{CA_CERT, SERVING_CERT, SERVING_KEY, TOKEN_PUBLIC_KEY, TOKEN_SIGNING_KEY};
use crate::port::Port;
use crate::programs::{command, tool};

pub(super) fn api_server(dir: &Path, port: &Port, etcd: &str) -> Command {
    audit::write_policy(dir);
    let mut server = command(tool("kube-apiserver"));
    server.current_dir(dir).args([
        &format!("--etcd-servers={etcd}"),
        &format!("--etcd-prefix=/{}", dir.file_name().unwrap_or_default().display()),
        &format!("--secure-port={}", port.number()),
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        // A loopback address is not a valid endpoint for the `kubernetes` Service.
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.96.0.0/16",
        &format!("--tls-cert-file={SERVING_CERT}"),
        &format!("--tls-private-key-file={SERVING_KEY}"),
        &format!("--client-ca-file={CA_CERT}"),
        "--authorization-mode=RBAC",
        "--service-account-issuer=https://kubernetes.default.svc",
        &format!("--service-account-key-file={TOKEN_PUBLIC_KEY}"),
        &format!("--service-account-signing-key-file={TOKEN_SIGNING_KEY}"),
        "--allow-privileged",
        // It taints a new node as not ready, and the controller that lifts the taint is off.
        "--disable-admission-plugins=TaintNodesByCondition",
        &format!("--audit-policy-file={}", audit::POLICY),
        &format!("--audit-log-path={}", audit::LOG),
        // In megabytes. A rotation would hide requests from the tests.
        "--audit-log-maxsize=100000",
    ]);
    server
}

pub(super) fn controller_manager(dir: &Path, kubeconfig: &Path) -> Command {
    let mut server = command(tool("kube-controller-manager"));
    server.current_dir(dir).arg("--kubeconfig").arg(kubeconfig).args([
        "--secure-port=0",
        // Losing the lease would end the process whenever a test stops the API server.
        "--leader-elect=false",
        // The simulated node sends no heartbeats, and would be declared lost.
        "--controllers=*,-node-lifecycle-controller",
        "--kube-api-qps=1000",
        "--kube-api-burst=2000",
        &format!("--root-ca-file={CA_CERT}"),
        &format!("--service-account-private-key-file={TOKEN_SIGNING_KEY}"),
        // It creates this directory, by default under /usr.
        "--flex-volume-plugin-dir=volume-plugins",
    ]);
    server
}
