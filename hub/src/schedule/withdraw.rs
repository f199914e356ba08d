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
use crate::{app::Hub, index::BundleKey, revision::Remembered};

const FINALIZER: &str = "fairlead.dev/removal";

pub fn is_guarded(bundle: &Bundle) -> bool {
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
    order_removals(hub, key, bundle).await?;
    let others = bundle.finalizers().iter().filter(|finalizer| *finalizer != FINALIZER).cloned().collect();
    set_finalizers(hub, key, bundle, others).await
}

/// Orders a deleted Bundle's removal from each of its clusters, under the policy that it had last.
pub async fn order_removals(hub: &Hub, key: &BundleKey, bundle: &Bundle) -> Result<(), ApiError> {
    if is_cascade(hub, key).await? {
        tracing::warn!(bundle = %key, "deleted along with its namespace or CRD, so its workloads stay");
        return Ok(());
    }
    let works: Vec<Work> = hub.kube.list(&Work::of_bundle(&key.workspace, &key.name)).await?;
    tracing::info!(bundle = %key, clusters = works.len(), "deleted, so ordering its removal");
    let orders = stream::iter(works).map(async |work| {
        let policy = Some(orders::present_policy(&hub.index.fleet(), bundle, &key.beside(&work.spec.cluster)));
        if work.spec.removal == Some(Removal::BundleDeleted) && work.spec.terms.policy == policy {
            return Ok(());
        }
        let mut order = decide::removal(&work.spec, Removal::BundleDeleted, Timestamp::now());
        order.terms.policy = policy;
        orders::give(hub, bundle, Some(&work), order).await.map(drop)
    });
    orders.buffer_unordered(hub.workers()).boxed().try_collect::<()>().await?;

    let remembered = hub.kube.list_metadata(&Remembered::of_bundle(&key.workspace, &key.name)).await?;
    let names = remembered.into_iter().filter_map(|map| map.name).chain([History::name(&key.name)]);
    let deletions = stream::iter(names).map(async |name| {
        hub.kube.delete(&ConfigMap::collection(&key.workspace).join(&name), &json!({})).await.map(drop)
    });
    deletions.buffer_unordered(hub.workers()).boxed().try_collect::<()>().await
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
