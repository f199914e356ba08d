//! The member's version and APIs, for the hub's renders. They are asked for again when a CRD or an APIService changes.

use std::time::Duration;

use fairlead_shared::{
    content::Platform,
    json::{self, text},
    kube::{ApiError, Kube, Path, watch::Event},
    retry::Retry,
};
use serde_json::Value;
use tokio::sync::Notify;

use super::Served;

/// Discovery follows a CRD a moment later, and a chart brings many at once.
const SETTLING: Duration = Duration::from_secs(1);

/// Calls `tell` with the platform and the API versions that are down, at first and whenever they may have changed.
pub async fn follow_platform(kube: &Kube, mut tell: impl FnMut(&Platform, Vec<String>)) {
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
                Ok((platform, unavailable)) => {
                    known = platform;
                    tell(&known, unavailable);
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

/// Also gives the API versions that are down.
async fn discover(kube: &Kube, known: &Platform) -> Result<(Platform, Vec<String>), ApiError> {
    let version: Value = json::parse(&kube.read(&Path::root("version")).await?.unwrap_or_default())?;
    let served = Served::discover(kube).await?;
    // A group that is down has not gone, and no chart should be rendered as if it had.
    let down = known.apis.iter().filter(|api| served.unavailable.contains(&api.api_version));
    let apis = served.apis().chain(down).cloned().collect();
    Ok((Platform::new(text(&version["gitVersion"]).into(), apis), served.unavailable))
}
