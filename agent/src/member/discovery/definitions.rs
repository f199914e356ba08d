//! What CRDs say about their kinds. A CRD may have a megabyte of schema, so only the answers are kept.

use std::{collections::HashMap, sync::Arc};

use fairlead_shared::{
    json::{items, text},
    kube::{ApiError, Kube, Path, place},
    object::group_of,
};
use serde_json::Value;
use tokio::{sync::Mutex, time::Instant};

use super::Resource;

pub struct Definitions {
    kube: Kube,
    conditions: parking_lot::Mutex<HashMap<Arc<Resource>, Answer>>,
    autoscalers: Mutex<AutoscalerKinds>,
}

/// Those who ask about one kind at the same time wait for one request.
type Answer = Arc<Mutex<Option<Conditions>>>;

/// Whether a kind declares conditions.
struct Conditions {
    asked: Instant,
    /// `None` for a kind that has no CRD, because it is built in or aggregated.
    are_declared: Result<Option<bool>, ApiError>,
}

#[derive(Default)]
struct AutoscalerKinds {
    asked: Option<Instant>,
    /// By the UID and generation of each CRD that was read. `None` for a kind that turned out to be something else.
    by_crd: HashMap<(String, i64), Option<Arc<Resource>>>,
}

impl Definitions {
    pub fn new(kube: Kube) -> Self {
        Self { kube, conditions: Default::default(), autoscalers: Default::default() }
    }

    /// Whether this version of a kind has `status.conditions` in its schema, by a request that began after `since`.
    pub async fn declares_conditions(&self, resource: &Arc<Resource>, since: Instant) -> Result<bool, ApiError> {
        let Some((group, version)) = resource.api_version.split_once('/') else { return Ok(false) };
        // The group of a CRD always has a dot.
        if !group.contains('.') {
            return Ok(false);
        }
        let known = self.conditions.lock().entry(resource.clone()).or_default().clone();
        let mut known = known.lock().await;
        let answer = match known.take() {
            Some(answer) if answer.asked >= since || matches!(answer.are_declared, Ok(None)) => answer,
            _ => {
                let asked = Instant::now();
                let crd = self.read(&format!("{}.{group}", resource.plural)).await;
                let declares = |crd: Value| fields(&crd, version, "status")["conditions"].is_object();
                Conditions { asked, are_declared: crd.map(|crd| crd.map(declares)) }
            }
        };
        Ok(known.insert(answer).are_declared.clone()?.unwrap_or(false))
    }

    /// The custom kinds whose objects can name a workload in `spec.scaleTargetRef`, as of `since` or later.
    pub async fn autoscalers(&self, since: Instant) -> Result<Vec<Arc<Resource>>, ApiError> {
        let mut known = self.autoscalers.lock().await;
        if known.asked.is_none_or(|asked| asked < since) {
            let asked = Instant::now();
            let mut by_crd = HashMap::new();
            for metadata in self.kube.list_metadata(&crds()).await? {
                // A cluster may have a thousand CRDs, so only those whose names speak of scaling are read.
                let name = place(&metadata).1;
                if !name.contains("scal") {
                    continue;
                }
                let key = (metadata.uid.clone().unwrap_or_default(), metadata.generation.unwrap_or_default());
                let kind = match known.by_crd.get(&key) {
                    Some(kind) => kind.clone(),
                    None => self.read(name).await?.as_ref().and_then(autoscaler_kind).map(Arc::new),
                };
                by_crd.insert(key, kind);
            }
            *known = AutoscalerKinds { asked: Some(asked), by_crd };
        }
        Ok(known.by_crd.values().flatten().cloned().collect())
    }

    /// This is a list of one, since an agent is sure to have the right to list CRDs, and may have none to get them.
    async fn read(&self, name: &str) -> Result<Option<Value>, ApiError> {
        Ok(self.kube.list(&crds().named(name)).await?.pop())
    }
}

fn crds() -> Path {
    Path::collection("apiextensions.k8s.io/v1", "customresourcedefinitions", "")
}

/// The schemas of the fields that one version of a CRD declares in its `spec` or `status`.
fn fields<'a>(crd: &'a Value, version: &str, part: &str) -> &'a Value {
    let version = items(&crd["spec"]["versions"]).iter().find(|it| text(&it["name"]) == version);
    version.map_or(&Value::Null, |version| &version["schema"]["openAPIV3Schema"]["properties"][part]["properties"])
}

fn autoscaler_kind(crd: &Value) -> Option<Resource> {
    let resource = Resource::of_crd(crd)?;
    let version = resource.api_version.strip_prefix(group_of(&resource.api_version))?.trim_start_matches('/');
    let spec = fields(crd, version, "spec");
    // A spec that declares no fields is free-form, and may hold anything.
    let can_target = spec.is_null() || spec["scaleTargetRef"].is_object();
    (resource.namespaced && can_target).then_some(resource)
}
