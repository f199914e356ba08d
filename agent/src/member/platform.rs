//! The member's version and APIs, for the hub's renders. They are asked for again when a CRD or an APIService changes.

use std::{collections::BTreeSet, time::Duration};

use fairlead_shared::{
    content::Platform,
    json::{self, text},
    kube::{
        ApiError, Kube, Path,
        watch::{Event, Head},
    },
    retry::Retry,
};
use serde_json::Value;
use tokio::sync::{Notify, watch};

use super::{Served, served::api_services};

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
    // The names of the APIServices, once they have been listed or that has failed.
    let registered = watch::Sender::new(None::<BTreeSet<String>>);
    let mut listing = BTreeSet::new();
    let register = |event: Event| {
        let name = |object| Head::of(object).map(|head| head.name).ok();
        let edit =
            |change: &dyn Fn(&mut BTreeSet<String>)| registered.send_modify(|it| change(it.get_or_insert_default()));
        match event {
            Event::Listing => listing.clear(),
            Event::Listed(object) => listing.extend(name(object)),
            Event::Synced(_) => _ = registered.send_replace(Some(std::mem::take(&mut listing))),
            Event::Changed(object) => edit(&|names| names.extend(name(object))),
            Event::Left(object) => edit(&|names| _ = names.remove(&name(object).unwrap_or_default())),
            Event::Failed(error) if error.code() == Some(403) => edit(&|_| {}),
            Event::Failed(_) => {}
        }
        notice(event);
    };
    let ask = async {
        let _ = registered.subscribe().wait_for(Option::is_some).await;
        let (mut known, mut retry) = (Platform::new(String::new(), Default::default()), Retry::default());
        loop {
            let (version, mut served) = match discover(kube).await {
                Ok(found) => found,
                Err(error) => {
                    tracing::debug!(%error, "cannot discover the member's APIs");
                    retry.wait().await;
                    continue;
                }
            };
            let is_incomplete = served.note_unlisted(registered.borrow().iter().flatten());
            // A group that is down has not gone, and no chart should be rendered as if it had.
            let down = known.apis.iter().filter(|api| served.unavailable.contains(&api.api_version));
            known = Platform::new(version, served.apis().chain(down).cloned().collect());
            tell(&known, served.unavailable);
            if is_incomplete {
                // No event says when discovery has caught up.
                retry.wait().await;
            } else {
                retry.reset();
                changed.notified().await;
                tokio::time::sleep(SETTLING).await;
            }
        }
    };
    let crds = Path::collection("apiextensions.k8s.io/v1", "customresourcedefinitions", "");
    let (services, metadata) = (api_services(), kube.metadata_only());
    tokio::join!(ask, metadata.follow_all(&crds, notice), metadata.follow_all(&services, register));
}

/// The member's version of Kubernetes, and its APIs.
async fn discover(kube: &Kube) -> Result<(String, Served), ApiError> {
    let version: Value = json::parse(&kube.read(&Path::root("version")).await?.unwrap_or_default())?;
    Ok((text(&version["gitVersion"]).into(), Served::discover(kube).await?))
}
