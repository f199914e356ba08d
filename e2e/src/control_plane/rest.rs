//! JSON by REST path, over pooled connections: cheap enough to poll with, and absent from the audit log.

use http::header::CONTENT_TYPE;
use http::{Method, Request};
use serde_json::Value;
use tokio::time::timeout;

use super::ControlPlane;
use crate::background::RUNTIME;
use crate::poll::DEADLINE;

impl ControlPlane {
    /// The object or list at `path`, such as `/api/v1/namespaces/shop/configmaps/web`. `None` if it is not found.
    pub async fn get(&self, path: &str) -> Option<Value> {
        self.send_if_found(Method::GET, path).await
    }

    /// Posts `object` to the collection at `path`, and returns it as stored.
    pub async fn create(&self, path: &str, object: Value) -> Value {
        let response = self.send(Method::POST, path, Some(object)).await;
        parse(&response.unwrap_or_else(|error| panic!("POST {path}: {error}")))
    }

    /// Sends a JSON merge patch as the field manager `manager`, and returns the patched object.
    pub async fn merge_patch(&self, path: &str, manager: &str, patch: Value) -> Value {
        let response = self.send(Method::PATCH, &format!("{path}?fieldManager={manager}"), Some(patch)).await;
        parse(&response.unwrap_or_else(|error| panic!("PATCH {path}: {error}")))
    }

    /// A forced server-side apply as the field manager `manager`.
    pub async fn server_side_apply(&self, path: &str, manager: &str, object: Value) -> Value {
        let uri = format!("{path}?fieldManager={manager}&fieldValidation=Strict&force=true");
        parse(
            &self.send(Method::PATCH, &uri, Some(object)).await.unwrap_or_else(|error| panic!("apply {path}: {error}")),
        )
    }

    /// Asks for the deletion of an object, if it exists. Does not wait for its finalizers.
    pub async fn delete(&self, path: &str) {
        // As kubectl does. By the API's default a Job would leave its pods behind.
        let separator = if path.contains('?') { '&' } else { '?' };
        self.send_if_found(Method::DELETE, &format!("{path}{separator}propagationPolicy=Background")).await;
    }

    pub(crate) async fn serves(&self, path: &str) -> bool {
        self.send(Method::GET, path, None).await.is_ok()
    }

    async fn send_if_found(&self, method: Method, path: &str) -> Option<Value> {
        match self.send(method.clone(), path, None).await {
            Ok(text) => Some(parse(&text)),
            Err(kube::Error::Api(status)) if status.code == 404 => None,
            Err(error) => panic!("{method} {path}: {error}"),
        }
    }

    async fn send(&self, method: Method, path: &str, body: Option<Value>) -> kube::Result<String> {
        let content_type = match method {
            Method::PATCH if path.ends_with("force=true") => "application/apply-patch+yaml",
            Method::PATCH => "application/merge-patch+json",
            _ => "application/json",
        };
        let body = body.map(|body| body.to_string().into_bytes()).unwrap_or_default();
        let request = Request::builder().method(&method).uri(path).header(CONTENT_TYPE, content_type).body(body);
        let request = request.map_err(kube::Error::HttpError)?;
        let client = self.background_client.clone();
        let response = RUNTIME.spawn(async move { timeout(DEADLINE, client.request_text(request)).await }).await;
        response.expect("the request does not panic").unwrap_or_else(|_| panic!("{method} {path}: no answer"))
    }
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("the response is not JSON ({error}): {text}"))
}
