//! Every request to a Kubernetes API server goes through here, so that each has a deadline, escapes the names in its
//! path, waits out a 429 and is counted.

mod connect;
mod error;
mod path;
mod typed;
pub mod watch;

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use k8s_openapi::{api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::client::Body;
use prometheus_client::{
    encoding::EncodeLabelSet,
    metrics::{counter::Counter, family::Family},
    registry::Registry,
};
use serde::Serialize;

pub use self::{error::ApiError, path::Path, typed::Typed};
use crate::json;

/// Longer than the 30 seconds that one admission webhook may take.
const DEADLINE: Duration = Duration::from_secs(40);
const THROTTLED_TRIES: usize = 5;

pub const APPLY_PATCH: &str = "application/apply-patch+yaml";
pub const JSON_PATCH: &str = "application/json-patch+json";
pub const MERGE_PATCH: &str = "application/merge-patch+json";
const JSON: &str = "application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

#[derive(Clone)]
pub struct Kube {
    client: kube::Client,
    agent: HeaderValue,
    impersonated: Option<HeaderValue>,
    /// What lists and watches ask for.
    views: (&'static str, &'static str),
    is_cached: bool,
    requests: Family<RequestLabels, Counter>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct RequestLabels {
    method: String,
    code: u16,
}

impl Kube {
    /// `program` becomes the user agent, and so the field manager of every write that names no other.
    pub fn new(config: kube::Config, program: &'static str) -> Result<Self, kube::Error> {
        let agent = HeaderValue::from_static(program);
        Ok(Self {
            client: connect::client(config)?,
            agent,
            impersonated: None,
            views: (JSON, JSON),
            is_cached: false,
            requests: Family::default(),
        })
    }

    /// Connects by `KUBECONFIG`, or else as the pod's own account.
    pub async fn infer(program: &'static str) -> Result<Self, kube::Error> {
        Self::new(kube::Config::infer().await.map_err(kube::Error::InferConfig)?, program)
    }

    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register("api_requests", "Requests to the Kubernetes API server", self.requests.clone());
    }

    /// The same connection, acting as another user.
    pub fn impersonating(&self, user: &str) -> Result<Self, header::InvalidHeaderValue> {
        Ok(Self { impersonated: Some(user.try_into()?), ..self.clone() })
    }

    /// The same connection, whose lists and watches carry nothing but the objects' metadata.
    pub fn metadata_only(&self) -> Self {
        Self { views: (METADATA_LIST, METADATA), ..self.clone() }
    }

    /// The same connection, whose lists come from the API server's cache. They may be a moment old, but a selector then
    /// does not make it read every object of the kind from etcd.
    pub fn cached(&self) -> Self {
        Self { is_cached: true, ..self.clone() }
    }

    /// Reads one thing. Only NotFound gives `None`.
    pub async fn read(&self, path: &Path) -> Result<Option<Bytes>, ApiError> {
        self.read_as(path, JSON).await
    }

    /// As [`Kube::read`], but only the server's word that this very object is absent gives `None`.
    pub async fn read_object(&self, path: &Path) -> Result<Option<Bytes>, ApiError> {
        unless_absent(self.call(Method::GET, path, (header::ACCEPT, JSON), Bytes::new()).await)
    }

    pub async fn read_as(&self, path: &Path, media_type: &'static str) -> Result<Option<Bytes>, ApiError> {
        match self.call(Method::GET, path, (header::ACCEPT, media_type), Bytes::new()).await {
            Err(error) if error.is_not_found() => Ok(None),
            answer => answer.map(Some),
        }
    }

    pub async fn post(&self, path: &Path, body: &impl Serialize) -> Result<Bytes, ApiError> {
        self.write(Method::POST, path, JSON, body).await
    }

    pub async fn patch(&self, path: &Path, kind: &'static str, body: &impl Serialize) -> Result<Bytes, ApiError> {
        self.write(Method::PATCH, path, kind, body).await
    }

    /// Deletes with the given DeleteOptions. `None` means that it was gone already.
    pub async fn delete(&self, path: &Path, options: &serde_json::Value) -> Result<Option<Bytes>, ApiError> {
        unless_absent(self.write(Method::DELETE, path, JSON, options).await)
    }

    async fn write(
        &self,
        method: Method,
        path: &Path,
        media_type: &'static str,
        body: &impl Serialize,
    ) -> Result<Bytes, ApiError> {
        let body = if media_type == APPLY_PATCH { json::as_yaml(body) } else { json::bytes(body) };
        self.call(method, path, (header::CONTENT_TYPE, media_type), body.into()).await
    }

    async fn call(&self, method: Method, path: &Path, media: Media, body: Bytes) -> Result<Bytes, ApiError> {
        let answer = async { Ok(self.open(method, path, media, body).await?.into_body().collect_bytes().await?) };
        tokio::time::timeout(DEADLINE, answer).await.unwrap_or(Err(ApiError::Timeout))
    }

    async fn open(&self, method: Method, path: &Path, media: Media, body: Bytes) -> Result<Response<Body>, ApiError> {
        let mut tries = 0;
        loop {
            let mut request = Request::builder().method(&method).uri(path.as_str()).header(&media.0, media.1);
            request = request.header(header::USER_AGENT, &self.agent);
            if let Some(user) = &self.impersonated {
                request = request.header("impersonate-user", user);
            }
            let request = request.body(Body::from(body.clone())).map_err(kube::Error::HttpError)?;
            let response = self.client.send(request).await?;
            let status = response.status();
            self.requests.get_or_create(&RequestLabels { method: method.to_string(), code: status.as_u16() }).inc();
            tries += 1;
            if status.is_success() {
                return Ok(response);
            } else if status != StatusCode::TOO_MANY_REQUESTS || tries == THROTTLED_TRIES {
                return Err(ApiError::refused(status, &response.into_body().collect_bytes().await?));
            }
            let after = response.headers().get(header::RETRY_AFTER).and_then(|after| after.to_str().ok()?.parse().ok());
            tokio::time::sleep(Duration::from_secs(after.unwrap_or(1))).await;
        }
    }
}

fn unless_absent(answer: Result<Bytes, ApiError>) -> Result<Option<Bytes>, ApiError> {
    match answer {
        Err(error) if error.is_not_found() && !error.is_unserved() => Ok(None),
        answer => answer.map(Some),
    }
}

/// The header that names a media type: the body's, or that of the answer we want.
type Media = (header::HeaderName, &'static str);

/// The metadata of a new object.
pub fn labelled<'a>(namespace: &str, name: &str, labels: impl IntoIterator<Item = (&'a str, &'a str)>) -> ObjectMeta {
    ObjectMeta {
        namespace: Some(namespace.into()),
        name: Some(name.into()),
        labels: Some(labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect()),
        ..Default::default()
    }
}

/// An object's namespace and name.
pub fn place(metadata: &ObjectMeta) -> (&str, &str) {
    (metadata.namespace.as_deref().unwrap_or_default(), metadata.name.as_deref().unwrap_or_default())
}

/// The value of one key of a Secret.
pub fn datum<'a>(secret: &'a Secret, key: &str) -> Option<&'a [u8]> {
    Some(&secret.data.as_ref()?.get(key)?.0)
}

/// Orders the versions of one kind's objects. `None` for an API server whose versions are not numbers.
pub fn ordinal(resource_version: &str) -> Option<u64> {
    resource_version.parse().ok()
}
