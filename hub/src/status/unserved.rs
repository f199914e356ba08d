//! Says so on each object whose shard has no hub. The hub that comes to serve it writes over that.

use std::collections::HashSet;

use fairlead_shared::{
    api::{Bundle, ClusterGroup, Conditions, GitRepo, ImageScan, READY, ROLLED_OUT, SHARD_LABEL, SHARD_UNSERVED},
    kube::{ApiError, Typed},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::ResourceExt;
use serde_json::json;

use crate::{app::Hub, index::Indexed};

pub async fn mark_unserved(hub: &Hub, served: &HashSet<Option<String>>) {
    let marked = tokio::try_join!(
        mark::<Bundle>(hub, served),
        mark::<GitRepo>(hub, served),
        mark::<ImageScan>(hub, served),
        mark::<ClusterGroup>(hub, served)
    );
    let _ = super::outcome("mark", &"what no hub serves", marked.map(drop));
}

async fn mark<K: Indexed>(hub: &Hub, served: &HashSet<Option<String>>) -> Result<(), ApiError> {
    let shard = |object: &K| object.labels().get(SHARD_LABEL).cloned();
    let unserved: Vec<_> =
        K::table(&mut hub.index.fleet()).all().filter(|it| !served.contains(&shard(it))).cloned().collect();
    for object in unserved {
        let message = match shard(&object) {
            Some(shard) => {
                format!("no hub serves its shard: start one with --shard {shard}, or change its label {SHARD_LABEL}")
            }
            None => format!("every hub has a --shard: start one without, or give this the label {SHARD_LABEL}"),
        };
        let earlier: Vec<Condition> =
            serde_json::from_value(json!(object)["status"]["conditions"].take()).unwrap_or_default();
        let make = |kind| Condition {
            status: "Unknown".into(),
            ..Conditions::now(&*object, &[]).make(kind, false, SHARD_UNSERVED, &message)
        };
        if earlier
            .first()
            .is_some_and(|it| (&it.message, it.observed_generation) == (&message, object.meta().generation))
        {
            continue;
        }
        let rest = earlier
            .iter()
            .filter(|it| it.type_ != READY)
            .map(|it| if it.type_ == ROLLED_OUT { make(ROLLED_OUT) } else { it.clone() });
        let conditions: Vec<_> = [make(READY)].into_iter().chain(rest).collect();
        let patch =
            json!({"metadata": {"resourceVersion": object.resource_version()}, "status": {"conditions": conditions}});
        hub.kube.patch(&Typed::path(&*object).join("status"), fairlead_shared::kube::MERGE_PATCH, &patch).await?;
    }
    Ok(())
}
