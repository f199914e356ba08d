//! Requests for kinds that have a Rust type.

use bytes::Bytes;
use http::{Method, header};
use jiff::{Timestamp, fmt::rfc2822};
use k8s_openapi::{api::core::v1::Namespace, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::Resource;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{ApiError, DEADLINE, JSON, Kube, MERGE_PATCH, Path, place};
use crate::json;

pub trait Typed: Resource<DynamicType = ()> + Serialize + DeserializeOwned {
    /// This kind's objects in `namespace`, or in all if it is empty.
    fn collection(namespace: &str) -> Path {
        Path::collection(&Self::api_version(&()), &Self::plural(&()), namespace)
    }

    fn path(&self) -> Path {
        let (namespace, name) = place(self.meta());
        Self::collection(namespace).join(name)
    }
}

impl<K: Resource<DynamicType = ()> + Serialize + DeserializeOwned> Typed for K {}

/// A list, and when the API server gave it.
#[derive(Deserialize)]
pub struct Dated<K> {
    pub items: Vec<K>,
    /// By the API server's clock, in whole seconds. `None` if something on the way has dropped the `Date` header.
    #[serde(skip)]
    pub at: Option<Timestamp>,
}

impl Kube {
    pub async fn get<K: Typed>(&self, namespace: &str, name: &str) -> Result<Option<K>, ApiError> {
        let answer = self.read(&K::collection(namespace).join(name)).await?;
        Ok(answer.map(|answer| json::parse(&answer)).transpose()?)
    }

    /// As [`Kube::get`], with `null` for whatever nests too deeply, so that such an object can be shown, patched and
    /// deleted. Never give the result to [`Kube::replace`] or [`Kube::put`], which would store the gaps.
    pub async fn get_clipped<K: Typed>(&self, namespace: &str, name: &str) -> Result<Option<K>, ApiError> {
        let answer = self.read_object(&K::collection(namespace).join(name)).await?;
        Ok(answer.map(|answer| json::parse_clipped(&answer)).transpose()?)
    }

    /// Lists a small collection in one request.
    pub async fn list_dated<K: Typed>(&self, path: &Path) -> Result<Dated<K>, ApiError> {
        let list = async {
            let response = self.open(Method::GET, path, (header::ACCEPT, JSON), Bytes::new()).await?;
            let date = response.headers().get(header::DATE);
            let at = date.and_then(|date| rfc2822::DateTimeParser::new().parse_timestamp(date.as_bytes()).ok());
            let body = response.into_body().collect_bytes().await?;
            Ok(Dated { at, ..json::parse(&body)? })
        };
        tokio::time::timeout(DEADLINE, list).await.unwrap_or(Err(ApiError::Timeout))
    }

    pub async fn create<K: Typed>(&self, object: &K) -> Result<K, ApiError> {
        Ok(json::parse(&self.post(&K::collection(place(object.meta()).0), object).await?)?)
    }

    /// Guarded by the object's resourceVersion, if it has one.
    pub async fn replace<K: Typed>(&self, object: &K) -> Result<K, ApiError> {
        Ok(json::parse(&self.write(Method::PUT, &object.path(), JSON, object).await?)?)
    }

    /// Replaces an object that has a resourceVersion, and creates any other. It fails if the server would drop a field.
    pub async fn store_strictly<K: Typed>(&self, object: &K) -> Result<K, ApiError> {
        let (method, path) = match object.meta().resource_version {
            Some(_) => (Method::PUT, object.path()),
            None => (Method::POST, K::collection(place(object.meta()).0)),
        };
        Ok(json::parse(&self.write(method, &path.query("fieldValidation", "Strict"), JSON, object).await?)?)
    }

    pub async fn replace_status<K: Typed>(&self, object: &K) -> Result<K, ApiError> {
        Ok(json::parse_clipped(&self.write(Method::PUT, &object.path().join("status"), JSON, object).await?)?)
    }

    /// Replaces an object, or creates it if there is none.
    pub async fn put<K: Typed>(&self, object: &K) -> Result<K, ApiError> {
        match self.replace(object).await {
            Err(error) if error.is_not_found() => {
                let mut new = json!(object);
                json::take(&mut new, "/metadata/resourceVersion");
                Ok(json::parse(&self.post(&K::collection(place(object.meta()).0), &new).await?)?)
            }
            replaced => replaced,
        }
    }

    /// Creates an object, or returns the one that is there.
    pub async fn get_or_create<K: Typed>(&self, object: &K) -> Result<K, ApiError> {
        let (namespace, name) = place(object.meta());
        loop {
            if let Some(stored) = self.get(namespace, name).await? {
                return Ok(stored);
            }
            match self.create(object).await {
                Err(error) if error.is_conflict() => {}
                created => return created,
            }
        }
    }

    pub async fn merge<K: Typed>(&self, namespace: &str, name: &str, patch: &Value) -> Result<K, ApiError> {
        Ok(json::parse_clipped(&self.patch(&K::collection(namespace).join(name), MERGE_PATCH, patch).await?)?)
    }

    /// Deletes the object that `metadata` describes, unless it has changed since.
    pub async fn delete_unchanged<K: Typed>(&self, metadata: &ObjectMeta) -> Result<bool, ApiError> {
        let (namespace, name) = place(metadata);
        let options = json!({"preconditions": {"uid": metadata.uid, "resourceVersion": metadata.resource_version}});
        Ok(self.delete(&K::collection(namespace).join(name), &options).await?.is_some())
    }

    /// Creates a program's own namespace if it is missing. An account without rights over namespaces was given its
    /// own by whoever installed it.
    pub async fn ensure_own_namespace(&self, name: &str) -> Result<(), ApiError> {
        let metadata = ObjectMeta { name: Some(name.into()), ..Default::default() };
        match self.create(&Namespace { metadata, ..Default::default() }).await {
            Err(error) if !matches!(error.code(), Some(403 | 409)) => Err(error),
            _ => Ok(()),
        }
    }
}
