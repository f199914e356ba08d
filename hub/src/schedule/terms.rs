//! Changes the terms of orders that stand: lets a held deletion go ahead, and carries out what people ask of one Work.
//!
//! This is apart from the loop over Bundles, because a Work that is being removed may have none.

use std::time::Duration;

use fairlead_shared::{
    api::{Ask, HUB_BEHIND, REQUEST_ANNOTATION, Request, Work},
    kube::ApiError,
};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use kube::ResourceExt;
use tokio::time::{Instant, sleep};

use super::{decide, orders};
use crate::{app::Hub, audit::audit, index::WorkKey, status::outcome};

/// The orders of a Bundle that was restored without its history and its Works are older than this.
const UNDATED: Timestamp = Timestamp::constant(1, 0);
const PAUSE: Duration = Duration::from_millis(10);
const AFTER_FAILURE: Duration = Duration::from_secs(1);

pub async fn run(hub: &Hub) {
    loop {
        let (keys, began) = (hub.index.fleet().unsettled.clone(), Instant::now());
        let attempts =
            stream::iter(keys).map(async |key| outcome("update the order of", &key, settle(hub, &key).await));
        let results: Vec<_> = attempts.buffer_unordered(hub.workers()).boxed().collect().await;
        if results.contains(&Err(())) {
            sleep(AFTER_FAILURE).await;
        } else {
            // However many Works wait and however busy the fleet is, looking at them takes a small part of the time.
            sleep(PAUSE.max(began.elapsed() * 4).min(AFTER_FAILURE)).await;
            hub.index.stirred.notified().await;
        }
    }
}

async fn settle(hub: &Hub, key: &WorkKey) -> Result<(), ApiError> {
    let Some(work) = hub.index.fleet().work(&key.cluster, &key.bundle) else { return Ok(()) };
    let mut order = Work { metadata: work.metadata.clone(), spec: work.spec.clone(), status: None };
    let was_asked = order.annotations_mut().remove(REQUEST_ANNOTATION).is_some();
    let (id, spec) = (work.spec.order_id(), &mut order.spec);
    let request = Request::on(&work.metadata);
    let granted = match request.as_ref().map(|request| &request.ask) {
        Some(Ask::Prune(of)) if *of == id => {
            spec.terms.prune_now = true;
            Some("prune")
        }
        Some(Ask::Restore(of)) if *of == id => {
            spec.ordered_at.0 = Timestamp::now();
            Some("restore")
        }
        Some(Ask::Hold(until)) => {
            // A time that has passed ends the hold. With none at all, the agent would keep the one that it has.
            spec.terms.hold_until = Some(*until);
            Some("hold")
        }
        _ => None,
    };
    // An agent that has this very content may still have it from a later order, and would not take older terms.
    if granted.is_some() && work.spec.ordered_at.0 < UNDATED && work.answer().is_some_and(|it| it.reason != HUB_BEHIND)
    {
        spec.ordered_at.0 = Timestamp::now();
    }
    if work.spec.terms.keep_all.is_some() {
        order.spec.terms.keep_all = orders::keep_all(&hub.index.fleet(), &order);
    }
    match decide::stamped(order.spec.clone(), Some(&work.spec)) {
        Some(spec) => order.spec = spec,
        None if was_asked => {}
        None => return Ok(()),
    }
    orders::store(hub, &order).await?;
    if let Some((what, Request { by, .. })) = granted.zip(request) {
        let (bundle, cluster, revision) = (&key.bundle, &key.cluster.name, work.spec.revision);
        audit!("approval", key.cluster.workspace, %bundle, %cluster, revision, what, by, "approved");
    }
    Ok(())
}
