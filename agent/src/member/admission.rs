//! Admission webhooks and policies that stand in the agent's way.
//!
//! A Bundle can ship one that refuses the agent's own records and Lease, after which no order could be followed, not
//! even the one that mends it. Kubernetes never asks a webhook about a change to webhooks. So the agent adds a match
//! condition, for its own state alone, to the one that has refused it, if a Bundle applied that.

use fairlead_shared::{
    json::{items, text},
    kube::{ApiError, JSON_PATCH, Kube, Path},
    object::ObjectId,
};
use serde_json::{Value, json};

use crate::apply::marks::MANAGED;

const GROUP: &str = "admissionregistration.k8s.io";
const API_VERSION: &str = "admissionregistration.k8s.io/v1";
const PLURALS: [&str; 3] =
    ["validatingwebhookconfigurations", "mutatingwebhookconfigurations", "validatingadmissionpolicies"];
const CONDITION: &str = "fairlead.dev/not-the-agents-own-state";
const MANAGER: &str = "fairlead-exemption";

/// The API server has no code or field for who has refused a request. It names them between these words.
const NAMED_BETWEEN: [(&str, &str); 4] = [
    ("failed calling webhook \"", "\""),
    ("admission webhook \"", "\""),
    ("ValidatingAdmissionPolicy '", "'"),
    ("' with binding '", "'"),
];

/// The names of the webhook, or of the policy and its binding, that have refused a request or could not be asked.
pub fn refusers(error: &ApiError) -> Vec<String> {
    let message = error.status().map_or("", |status| &status.message);
    let name = |(before, after): &(&str, &str)| Some(message.split_once(before)?.1.split_once(after)?.0.to_owned());
    NAMED_BETWEEN.iter().filter_map(name).collect()
}

/// The names under which this object would be among the [`refusers`].
pub fn names(id: &ObjectId, object: &Value) -> Vec<String> {
    match id.group == GROUP {
        true if id.kind.ends_with("WebhookConfiguration") => {
            items(&object["webhooks"]).iter().map(|webhook| text(&webhook["name"]).into()).collect()
        }
        true => vec![id.name.clone()],
        false => Vec::new(),
    }
}

/// For a write of the agent's own state in `namespace` that has failed. If this fails too, the next write tries again.
pub async fn exempt_own_state(kube: &Kube, namespace: &str, error: &ApiError) {
    let refusers = refusers(error);
    if !refusers.is_empty()
        && let Err(error) = Box::pin(exempt(kube, namespace, &refusers)).await
    {
        tracing::warn!(%error, "cannot exempt the agent's own state from {}", refusers[0]);
    }
}

async fn exempt(kube: &Kube, namespace: &str, refusers: &[String]) -> Result<(), ApiError> {
    let is_own_state = format!(
        "has(request.namespace) && request.namespace == '{namespace}' && \
         request.resource.resource in ['secrets', 'leases'] && has(request.name) && request.name.startsWith('fairlead-')"
    );
    let condition = json!({"name": CONDITION, "expression": format!("!({is_own_state})")});
    for plural in PLURALS {
        let collection = Path::collection(API_VERSION, plural, "");
        for object in kube.list::<Value>(&collection.clone().labels(MANAGED)).await? {
            let name = text(&object["metadata"]["name"]);
            let Some(patch) = exemption(&object, refusers, &condition) else { continue };
            kube.patch(&collection.clone().join(name).query("fieldManager", MANAGER), JSON_PATCH, &patch).await?;
            tracing::warn!(plural, name, "it refused the agent's own records or Lease, which are now exempt from it");
        }
    }
    Ok(())
}

/// The JSON patch that adds the condition to the refusers in a webhook configuration or a policy, if any lacks it.
fn exemption(object: &Value, refusers: &[String], condition: &Value) -> Option<Vec<Value>> {
    let webhooks = items(&object["webhooks"]).iter().enumerate();
    let mut places: Vec<_> = webhooks.map(|(index, it)| (format!("/webhooks/{index}"), it, &it["name"])).collect();
    places.extend(object.get("spec").map(|spec| ("/spec".into(), spec, &object["metadata"]["name"])));
    let mut steps = Vec::new();
    for (pointer, place, name) in places {
        let mut conditions = items(&place["matchConditions"]).to_vec();
        if refusers.iter().any(|refuser| name == refuser) && conditions.iter().all(|it| it["name"] != CONDITION) {
            conditions.push(condition.clone());
            steps.push(json!({"op": "add", "path": format!("{pointer}/matchConditions"), "value": conditions}));
        }
    }
    let version = &object["metadata"]["resourceVersion"];
    let guard = json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version});
    (!steps.is_empty()).then(|| [vec![guard], steps].concat())
}
