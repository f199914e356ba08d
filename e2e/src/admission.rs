//! Admission webhooks and aggregated APIs with nothing good behind them.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::{ControlPlane, Port};

/// What a webhook's address leads to.
pub enum Backend {
    /// A port that refuses every connection.
    Missing(Port),
    /// A port that takes connections and never answers.
    Hanging(TcpListener),
}

impl Backend {
    pub fn missing() -> Self {
        Self::Missing(Port::reserve())
    }

    pub fn hanging() -> Self {
        Self::Hanging(TcpListener::bind("127.0.0.1:0").expect("listen on loopback"))
    }

    /// A ValidatingWebhookConfiguration whose one webhook, `NAME.test.dev`, fails closed for these resources of any group.
    pub fn webhook(&self, name: &str, resources: &[&str]) -> Value {
        let address = match self {
            Self::Missing(port) => port.addr(),
            Self::Hanging(listener) => listener.local_addr().expect("it is bound"),
        };
        let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": resources});
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": name},
            "webhooks": [{
                "name": format!("{name}.test.dev"),
                "clientConfig": {"url": format!("https://{address}/")},
                "rules": [rule],
                "failurePolicy": "Fail",
                "sideEffects": "None",
                "admissionReviewVersions": ["v1"],
            }],
        })
    }
}

pub fn webhook_path(name: &str) -> String {
    format!("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/{name}")
}

impl ControlPlane {
    /// Hands version `v1` of a CRD's group to a Service that does not exist, so that it answers 503 as an aggregated API
    /// does when its server is down. With `false`, the API server serves it again.
    pub async fn set_api_down(&self, group: &str, is_down: bool) {
        let service = is_down.then(|| json!({"namespace": "default", "name": "missing", "port": 443}));
        let labels = json!({"kube-aggregator.kubernetes.io/automanaged": (!is_down).then_some("true")});
        let patch =
            json!({"metadata": {"labels": labels}, "spec": {"service": service, "insecureSkipTLSVerify": is_down}});
        self.merge_patch(&format!("/apis/apiregistration.k8s.io/v1/apiservices/v1.{group}"), "test", patch).await;
    }
}
