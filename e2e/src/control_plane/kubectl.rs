//! The real kubectl, run as `admin`: for acting as a user would, and for asserting on what a user would see.

use super::ControlPlane;
use crate::process::output;
use crate::programs::{command, tool};

impl ControlPlane {
    /// Runs kubectl and returns its stdout.
    pub async fn kubectl(&self, args: &[&str]) -> String {
        self.kubectl_with(args, "").await
    }

    /// Runs kubectl and returns its stdout, or its stderr if it fails.
    pub async fn try_kubectl(&self, args: &[&str]) -> Result<String, String> {
        self.try_kubectl_with(args, "").await
    }

    pub async fn kubectl_with(&self, args: &[&str], stdin: &str) -> String {
        self.try_kubectl_with(args, stdin).await.unwrap_or_else(|error| panic!("kubectl {}: {error}", args.join(" ")))
    }

    pub async fn try_kubectl_with(&self, args: &[&str], stdin: &str) -> Result<String, String> {
        let mut kubectl = command(tool("kubectl"));
        // Its cache goes by address, and a later control plane may be given the same port.
        kubectl.env("KUBECACHEDIR", self.dir.join("cache")).env("KUBECONFIG", self.kubeconfig()).args(args);
        let output = output(kubectl, stdin).await;
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }

    /// Runs the real Helm, and returns its stdout.
    pub async fn helm(&self, args: &[&str]) -> String {
        let mut helm = command(tool("helm"));
        helm.env("KUBECONFIG", self.kubeconfig()).args(args);
        let ended = output(helm, "").await;
        assert!(ended.status.success(), "helm {}: {}", args.join(" "), String::from_utf8_lossy(&ended.stderr));
        String::from_utf8_lossy(&ended.stdout).into()
    }

    /// Applies YAML on the server's side, as the field manager `kubectl`, taking over any field that it names.
    pub async fn apply(&self, yaml: &str) {
        self.kubectl_with(&["apply", "--server-side", "--force-conflicts", "-f", "-"], yaml).await;
    }
}
