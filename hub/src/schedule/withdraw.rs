//! A deleted Bundle.
//!
//! Our finalizer is the evidence that someone deleted it: a Bundle that is merely absent orders nothing. The finalizer
//! goes as soon as the orders are stored, so a deletion never waits for a cluster.

use fairlead_shared::{
    api::{Bundle, Removal, Work},
    history::History,
    kube::{ApiError, Path, Typed},
};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{CustomResourceExt, ResourceExt};
use serde_json::json;

use super::{decide, orders};
use crate::{app::Hub, index::BundleKey};

const FINALIZER: &str = "fairlead.dev/removal";

fn is_guarded(bundle: &Bundle) -> bool {
    bundle.finalizers().iter().any(|finalizer| finalizer == FINALIZER)
}

/// Makes sure that we will see this Bundle's deletion. No Work is written before that.
pub async fn guard(hub: &Hub, key: &BundleKey, bundle: &Bundle) -> Result<(), ApiError> {
    if is_guarded(bundle) {
        return Ok(());
    }
    set_finalizers(hub, key, bundle, [bundle.finalizers(), &[FINALIZER.into()]].concat()).await
}

pub async fn withdraw(hub: &Hub, key: &BundleKey, bundle: &Bundle) -> Result<(), ApiError> {
    if !is_guarded(bundle) {
        return Ok(());
    }
    if is_cascade(hub, key).await? {
        tracing::warn!(bundle = %key, "deleted along with its namespace or CRD, so its workloads stay");
    } else {
        let works: Vec<Work> = hub.kube.list(&Work::of_bundle(&key.workspace, &key.name)).await?;
        tracing::info!(bundle = %key, clusters = works.len(), "deleted, so ordering its removal");
        let unordered: Vec<_> =
            works.into_iter().filter(|work| work.spec.removal != Some(Removal::BundleDeleted)).collect();
        let orders = stream::iter(unordered).map(async |work| {
            let order = decide::removal(&work.spec, Removal::BundleDeleted, Timestamp::now());
            orders::give(hub, bundle, Some(&work), order).await.map(drop)
        });
        orders.buffer_unordered(hub.workers()).boxed().try_collect::<()>().await?;
        hub.kube.delete(&ConfigMap::collection(&key.workspace).join(&History::name(&key.name)), &json!({})).await?;
    }
    let others = bundle.finalizers().iter().filter(|finalizer| *finalizer != FINALIZER).cloned().collect();
    set_finalizers(hub, key, bundle, others).await
}

/// Whether the Bundle is only going because its namespace or its CRD is. Our finalizer holds both in place, so an
/// uncached read cannot miss that.
async fn is_cascade(hub: &Hub, key: &BundleKey) -> Result<bool, ApiError> {
    #[derive(serde::Deserialize)]
    struct Object {
        metadata: ObjectMeta,
    }
    let is_going = async |path: Path| -> Result<bool, ApiError> {
        let Some(object) = hub.kube.read(&path).await? else { return Ok(true) };
        Ok(serde_json::from_slice::<Object>(&object)?.metadata.deletion_timestamp.is_some())
    };
    let namespace = Path::collection("v1", "namespaces", "").join(&key.workspace);
    let crd = Path::collection("apiextensions.k8s.io/v1", "customresourcedefinitions", "").join(Bundle::crd_name());
    let (namespace, crd) = tokio::try_join!(is_going(namespace), is_going(crd))?;
    Ok(namespace || crd)
}

async fn set_finalizers(hub: &Hub, key: &BundleKey, bundle: &Bundle, finalizers: Vec<String>) -> Result<(), ApiError> {
    let patch = json!({"metadata": {"resourceVersion": bundle.resource_version(), "finalizers": finalizers}});
    hub.learn::<Bundle>(hub.kube.merge(&key.workspace, &key.name, &patch).await?);
    Ok(())
}
