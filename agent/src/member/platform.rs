//! The member's version and APIs, for the hub's renders. They are asked for again when a CRD or an APIService changes.

use std::time::Duration;

use fairlead_shared::{
    content::{Api, Platform},
    json::{self, items, text},
    kube::{ApiError, Kube, Path, watch::Event},
    retry::Retry,
};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use tokio::sync::Notify;

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
/// Discovery follows a CRD a moment later, and a chart brings many at once.
const SETTLING: Duration = Duration::from_secs(1);

/// Calls `tell` with the platform at first, and whenever it may have changed.
pub async fn follow_platform(kube: &Kube, mut tell: impl FnMut(&Platform)) {
    let changed = Notify::new();
    let notice = |event: Event| {
        if matches!(event, Event::Changed(_) | Event::Left(_) | Event::Synced(_)) {
            changed.notify_one();
        }
    };
    let ask = async {
        let (mut known, mut retry) = (Platform::new(String::new(), Default::default()), Retry::default());
        loop {
            match discover(kube, &known).await {
                Ok(platform) => {
                    known = platform;
                    tell(&known);
                    retry.reset();
                    changed.notified().await;
                    tokio::time::sleep(SETTLING).await;
                }
                Err(error) => {
                    tracing::debug!(%error, "cannot discover the member's APIs");
                    retry.wait().await;
                }
            }
        }
    };
    let crds = Path::collection("apiextensions.k8s.io/v1", "customresourcedefinitions", "");
    let (services, metadata) = (Path::collection("apiregistration.k8s.io/v1", "apiservices", ""), kube.metadata_only());
    tokio::join!(ask, metadata.follow_all(&crds, notice), metadata.follow_all(&services, notice));
}

async fn discover(kube: &Kube, known: &Platform) -> Result<Platform, ApiError> {
    #[derive(Deserialize)]
    struct Groups<'a> {
        #[serde(borrow)]
        items: Vec<&'a RawValue>,
    }
    let version: Value = json::parse(&kube.read(&Path::root("version")).await?.unwrap_or_default())?;
    let mut platform = Platform::new(text(&version["gitVersion"]).into(), Default::default());
    for root in ["api", "apis"] {
        let answer = kube.read_as(&Path::root(root), AGGREGATED).await?.unwrap_or_default();
        for group in json::parse::<Groups>(&answer)?.items {
            let group: Value = json::parse(group.get().as_bytes())?;
            for version in items(&group["versions"]) {
                let api_version = [text(&group["metadata"]["name"]), text(&version["version"])].join("/");
                let api_version = api_version.trim_start_matches('/');
                // A group that is down has not gone, and no chart should be rendered as if it had.
                let is_stale = version["freshness"] == "Stale";
                platform
                    .apis
                    .extend(known.apis.iter().filter(|api| is_stale && api.api_version == api_version).cloned());
                platform.apis.extend(items(&version["resources"]).iter().map(|resource| Api {
                    api_version: api_version.into(),
                    kind: text(&resource["responseKind"]["kind"]).into(),
                    plural: text(&resource["resource"]).into(),
                    namespaced: resource["scope"] == "Namespaced",
                }));
            }
        }
    }
    platform.apis.retain(|api| !api.kind.is_empty());
    Ok(platform)
}
