//! Storing an order in its Work.

use std::sync::atomic::Ordering;

use fairlead_shared::{
    api::{
        BUNDLE_LABEL, Bundle, CLUSTER_LABEL, DeletionPolicies, GIT_REPO_LABEL, Policy, REMOVING_LABEL, Work, WorkSpec,
    },
    facts::Facts,
    kube::{ApiError, labelled, place},
    schedule::{self, View},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{ResourceExt, api::ObjectMeta, core::Status};

use crate::{
    app::Hub,
    audit::audit,
    index::{ClusterKey, Fleet, WorkKey},
};

const OLD_CRD: &str = "the CRD of Works is older than this hub: apply `hubctl crds`, and restart the hub";

/// Stores an order of this Bundle's over `work`.
pub async fn give(hub: &Hub, bundle: &Bundle, work: Option<&Work>, spec: WorkSpec) -> Result<Work, ApiError> {
    let workspace = place(&bundle.metadata).0;
    let fresh = || labelled(workspace, &Work::name_for(&spec.bundle, &spec.cluster), []);
    let mut order = Work { metadata: work.map_or_else(fresh, |work| work.metadata.clone()), spec, status: None };
    let labels = [
        (BUNDLE_LABEL, Some(order.spec.bundle.to_string())),
        (CLUSTER_LABEL, Some(order.spec.cluster.to_string())),
        (REMOVING_LABEL, order.spec.removal.map(|_| "true".into())),
        (GIT_REPO_LABEL, bundle.git_repo().map(Into::into)),
    ];
    for (key, value) in labels {
        order.labels_mut().remove(key);
        order.labels_mut().extend(value.map(|value| (key.into(), value)));
    }
    if work.is_none_or(|work| work.spec.order_id() != order.spec.order_id()) {
        order.spec.offline_since = offline_since(&hub.index.fleet(), &order);
    }
    // A first order too, since it may take the place of a Work that has been lost.
    if work.is_none_or(|work| work.spec.order_id() != order.spec.order_id() || work.spec.removal.is_some()) {
        order.spec.terms.keep_all = keep_all(&hub.index.fleet(), &order);
    }
    let stored = store(hub, &order).await?;
    if let Some(why) = stored.spec.removal.filter(|_| work.is_some_and(|work| work.spec.removal.is_none())) {
        let (bundle, cluster) = (&stored.spec.bundle, &stored.spec.cluster);
        audit!("removal", workspace, %bundle, %cluster, ?why, "ordered a removal");
    }
    Ok(stored)
}

/// A CRD from an earlier release would drop the terms that it does not know, and those are what prevent deletions.
pub async fn store(hub: &Hub, order: &Work) -> Result<Work, ApiError> {
    let terms = &order.spec.terms;
    let has_newer_terms = terms.policy.is_some() || !terms.undecided.is_empty() || terms.by_member;
    if has_newer_terms && hub.has_met_old_crd.load(Ordering::Relaxed) {
        return Err(ApiError::Refused(Status::failure(OLD_CRD, "BadRequest").with_code(400).boxed()));
    }
    let _permit = hub.orders.free.acquire().await;
    let stored = match order.metadata.resource_version {
        Some(_) => {
            // One empty entry ends the API server's tracking of who owns which field, which is a large part of a
            // Work's size and of each write's cost. Only the hub writes a Work.
            let metadata = ObjectMeta { managed_fields: Some(vec![Default::default()]), ..order.metadata.clone() };
            hub.kube.store_strictly(&Work { metadata, spec: order.spec.clone(), status: None }).await
        }
        None => hub.kube.store_strictly(order).await,
    };
    if stored.as_ref().is_err_and(|error| error.to_string().contains("strict decoding error")) {
        hub.has_met_old_crd.store(true, Ordering::Relaxed);
    }
    let stored = stored?;
    hub.learn(stored.clone());
    Ok(stored)
}

/// What a Bundle, and the GitRepo that it comes from, allow to be deleted on a cluster at this moment.
pub fn present_policy(fleet: &Fleet, bundle: &Bundle, cluster: &ClusterKey) -> Box<DeletionPolicies> {
    let view = fleet.view(&cluster.workspace);
    let facts = fleet.cluster(cluster).map(|it| Facts::of(&it, view.groups())).unwrap_or_default();
    let own = DeletionPolicies::of_spec(&bundle.spec, &facts, &Policy::default());
    // A Bundle that is being deleted, or whose GitRepo is paused, no longer gets that GitRepo's changes.
    match bundle.git_repo().and_then(|name| view.git_repo(name)) {
        Some(repo) => own.and(&DeletionPolicies::of_spec(&bundle.spec, &facts, &repo.spec.policy)).into(),
        None => own.into(),
    }
}

fn offline_since(fleet: &Fleet, order: &Work) -> Option<Time> {
    let cluster = fleet.cluster(&WorkKey::of(order)?.cluster)?;
    cluster.status.as_ref()?.last_seen.clone()
}

/// Why the order may delete nothing yet.
pub fn keep_all(fleet: &Fleet, work: &Work) -> Option<String> {
    let key = WorkKey::of(work).filter(|_| !work.spec.terms.prune_now)?.cluster;
    let (cluster, view) = (fleet.cluster(&key)?, fleet.view(&key.workspace));
    let facts = Facts::of(&cluster, view.groups());
    schedule::keep_all(work, &view, |heir| fairlead_render::is_target(&heir.spec.reach(), Some(&heir.spec), &facts))
}
