//! Listing a collection in pages, and following it by watch.
//!
//! Objects arrive as their JSON text. So one that its reader cannot decode stops no other, and one that nobody wants
//! is never decoded at all.

use std::{ops::ControlFlow, time::Duration};

use bytes::Bytes;
use http::{Method, header};
use http_body_util::BodyExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ListMeta, ObjectMeta};
use kube::core::Status;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};

use super::{ApiError, DEADLINE, JSON, Kube, METADATA_LIST, Path, Typed};
use crate::{json, retry::Retry};

const PAGE: &str = "250";
/// How long the server keeps one watch open.
const WATCH_SECONDS: &str = "1800";
/// The server sends a bookmark about once a minute, so a silence this long is a dead connection.
const SILENCE: Duration = Duration::from_secs(180);

#[derive(Debug)]
pub enum Event<'a> {
    /// A list begins. Whatever was known before it may be out of date.
    Listing,
    Listed(&'a [u8]),
    /// The list is complete as of this resourceVersion.
    Synced(&'a str),
    Changed(&'a [u8]),
    /// The object was deleted, or no longer matches the selector. This is its last state.
    Left(&'a [u8]),
    /// The watch is broken and will start over with a list.
    Failed(&'a ApiError),
}

#[derive(Deserialize)]
struct Page<'a> {
    #[serde(default)]
    metadata: ListMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct Line<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// What tells the objects of one collection, and their versions, apart.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Head {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub resource_version: String,
}

#[derive(Deserialize)]
struct Metadata<T> {
    metadata: T,
}

impl Head {
    pub fn of(object: &[u8]) -> Result<Self, ApiError> {
        Ok(serde_json::from_slice::<Metadata<Self>>(object)?.metadata)
    }
}

impl Kube {
    pub async fn list<T: DeserializeOwned>(&self, path: &Path) -> Result<Vec<T>, ApiError> {
        let mut objects = Vec::new();
        self.pages(path, JSON, |object| objects.push(json::parse_clipped(object))).await?;
        Ok(objects.into_iter().collect::<Result<_, _>>()?)
    }

    /// How many objects a collection with no selector has, at the cost of one.
    pub async fn count(&self, path: &Path) -> Result<usize, ApiError> {
        let answer = self
            .call(Method::GET, &path.clone().query("limit", "1"), (header::ACCEPT, METADATA_LIST), Bytes::new())
            .await?;
        let page: Page = serde_json::from_slice(&answer)?;
        Ok(page.items.map_or(0, |items| items.len()) + page.metadata.remaining_item_count.unwrap_or_default() as usize)
    }

    /// Lists without transferring anything but the objects' metadata.
    pub async fn list_metadata(&self, path: &Path) -> Result<Vec<ObjectMeta>, ApiError> {
        let mut objects = Vec::new();
        self.pages(path, METADATA_LIST, |object| {
            let object = json::parse::<Metadata<ObjectMeta>>(object);
            objects.push(object.map(|object| ObjectMeta { managed_fields: None, ..object.metadata }));
        })
        .await?;
        Ok(objects.into_iter().collect::<Result<_, _>>()?)
    }

    async fn pages(&self, path: &Path, accept: &'static str, mut each: impl FnMut(&[u8])) -> Result<String, ApiError> {
        let first = path.clone().query("limit", PAGE);
        let start = if self.is_cached { first.clone().query("resourceVersion", "0") } else { first.clone() };
        let fetch = async |path: Path| self.call(Method::GET, &path, (header::ACCEPT, accept), Bytes::new()).await;
        let mut answer = fetch(start).await?;
        loop {
            let Page { metadata, items } = serde_json::from_slice(&answer)?;
            let objects = items.into_iter().flatten().map(|object| object.get().as_bytes());
            let Some(token) = metadata.continue_.filter(|token| !token.is_empty()) else {
                objects.for_each(each);
                return Ok(metadata.resource_version.unwrap_or_default());
            };
            // The server prepares the next page meanwhile, once the connection has had its turn to ask for it.
            let take_in = async {
                for (index, object) in objects.enumerate() {
                    if index % 16 == 0 {
                        tokio::task::yield_now().await;
                    }
                    each(object);
                }
            };
            answer = tokio::join!(biased; fetch(first.clone().query("continue", &token)), take_in).0?;
        }
    }

    /// Lists and then watches, through any failure, until `handle` breaks.
    pub async fn follow<T>(&self, path: &Path, mut handle: impl FnMut(Event) -> ControlFlow<T>) -> T {
        let mut retry = Retry::default();
        loop {
            let started = Instant::now();
            let error = match self.list_and_watch(path, &mut handle).await {
                Ok(result) => return result,
                Err(error) => error,
            };
            if started.elapsed() > DEADLINE {
                retry.reset();
            }
            // An expired resourceVersion is routine, and the next list mends it.
            if error.code() != Some(410)
                && let ControlFlow::Break(result) = handle(Event::Failed(&error))
            {
                return result;
            }
            retry.wait().await;
        }
    }

    /// As [`Kube::follow`], for a reader that never has enough.
    pub async fn follow_all(&self, path: &Path, mut handle: impl FnMut(Event)) {
        self.follow(path, |event| {
            handle(event);
            ControlFlow::Continue(())
        })
        .await
    }

    /// Publishes the state of one object, or its absence, each time that may have changed.
    pub async fn follow_one<K: Typed>(&self, namespace: &str, name: &str, latest: &watch::Sender<Option<K>>) {
        let mut listed = None;
        let handle = |event: Event| match event {
            Event::Listing => listed = None,
            Event::Listed(text) => listed = json::parse(text).ok(),
            Event::Synced(_) => _ = latest.send_replace(listed.take()),
            Event::Changed(text) => _ = latest.send_replace(json::parse(text).ok()),
            Event::Left(_) => _ = latest.send_replace(None),
            Event::Failed(error) => tracing::warn!(%error, "cannot watch {} {name}", K::kind(&())),
        };
        self.follow_all(&K::collection(namespace).named(name), handle).await;
    }

    async fn list_and_watch<T>(
        &self,
        path: &Path,
        handle: &mut impl FnMut(Event) -> ControlFlow<T>,
    ) -> Result<T, ApiError> {
        let mut flow = handle(Event::Listing);
        let mut version = self
            .pages(path, self.views.0, |object| {
                if flow.is_continue() {
                    flow = handle(Event::Listed(object));
                }
            })
            .await?;
        if flow.is_continue() {
            flow = handle(Event::Synced(&version));
        }
        loop {
            if let ControlFlow::Break(result) = flow {
                return Ok(result);
            }
            let started = Instant::now();
            flow = self.watch(path, &mut version, handle).await?;
            if flow.is_continue() {
                // A server that ends every watch at once must not make us spin.
                tokio::time::sleep_until(started + Duration::from_millis(250)).await;
            }
        }
    }

    /// One watch request, from `version` on. It continues when the server ends the watch or falls silent.
    async fn watch<T>(
        &self,
        path: &Path,
        version: &mut String,
        handle: &mut impl FnMut(Event) -> ControlFlow<T>,
    ) -> Result<ControlFlow<T>, ApiError> {
        let path = path.clone().query("watch", "true").query("allowWatchBookmarks", "true");
        let path = path.query("timeoutSeconds", WATCH_SECONDS).query("resourceVersion", version);
        let opening = self.open(Method::GET, &path, (header::ACCEPT, self.views.1), Bytes::new());
        let mut body = timeout(DEADLINE, opening).await.unwrap_or(Err(ApiError::Timeout))?.into_body();
        let mut pending = Vec::new();
        while let Ok(Some(frame)) = timeout(SILENCE, body.frame()).await {
            let Ok(data) = frame?.into_data() else { continue };
            for piece in data.split_inclusive(|byte| *byte == b'\n') {
                pending.extend_from_slice(piece);
                if !piece.ends_with(b"\n") {
                    continue;
                }
                let text = std::mem::take(&mut pending);
                let line: Line = serde_json::from_slice(&text)?;
                let object = line.object.get().as_bytes();
                if line.r#type == "ERROR" {
                    return Err(ApiError::Refused(json::parse::<Status>(object)?.boxed()));
                }
                *version = Head::of(object)?.resource_version;
                let flow = match line.r#type {
                    "ADDED" | "MODIFIED" => handle(Event::Changed(object)),
                    "DELETED" => handle(Event::Left(object)),
                    _ => continue,
                };
                if flow.is_break() {
                    return Ok(flow);
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}
