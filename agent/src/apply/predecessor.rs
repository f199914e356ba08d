//! Objects that another delivery tool put there.
//!
//! That tool would have pruned them, so once they are taken over they count as the Bundle's own, and not as something
//! that was there before it.

use fairlead_shared::{
    fields::Manager,
    json::{items, text},
    object::ObjectId,
};
use serde_json::Value;

/// Whether Argo CD, Flux or Rancher Fleet delivered this very object, and was allowed to delete it.
pub fn would_have_pruned(id: &ObjectId, object: &Value) -> bool {
    let metadata = &object["metadata"];
    let annotation = |key: &str| text(&metadata["annotations"][key]);
    let label = |key: &str| text(&metadata["labels"][key]);
    let is_written_by = |tool: &str| Manager::all(object).any(|manager| manager.name().starts_with(tool));

    // Argo CD's mark names the object, since operators copy annotations onto what they make.
    let tracked = annotation("argocd.argoproj.io/tracking-id");
    let is_argos = tracked.contains(&format!(":{}/{}:", id.group, id.kind))
        && tracked.ends_with(&format!("/{}", id.name))
        || !label("argocd.argoproj.io/instance").is_empty()
        || !label("app.kubernetes.io/instance").is_empty() && is_written_by("argocd");
    let is_fluxs = ["kustomize", "helm"].iter().any(|it| !label(&format!("{it}.toolkit.fluxcd.io/name")).is_empty());
    // Rancher's other programs write the first mark too. Only Fleet delivers through Helm.
    let is_fleets = !annotation("objectset.rio.cattle.io/id").is_empty()
        && (!annotation("meta.helm.sh/release-name").is_empty() || is_written_by("fleetagent"));

    let options = annotation("argocd.argoproj.io/sync-options").split(',').map(str::trim);
    let is_protected = options.filter_map(|it| it.split_once('=')).any(|(key, _)| ["Prune", "Delete"].contains(&key))
        || ["prune", "reconcile", "ssa"].iter().any(|mark| {
            let key = format!("kustomize.toolkit.fluxcd.io/{mark}");
            [annotation(&key), label(&key)].iter().any(|it| ["disabled", "ignore"].contains(&&*it.to_lowercase()))
        });
    (is_argos || is_fluxs || is_fleets) && !is_protected && items(&metadata["ownerReferences"]).is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn is_ours(annotations: Value, labels: Value) -> bool {
        let object = json!({"metadata": {"annotations": annotations, "labels": labels}});
        would_have_pruned(&ObjectId::new("v1", "ConfigMap", "shop", "a"), &object)
    }

    #[test]
    fn a_copied_mark_or_one_that_forbids_pruning_does_not_count() {
        let tracking = "argocd.argoproj.io/tracking-id";
        assert!(is_ours(json!({tracking: "app:/ConfigMap:shop/a"}), json!({})));
        assert!(!is_ours(json!({tracking: "app:apps/Deployment:shop/a"}), json!({})));
        let protected = json!({tracking: "app:/ConfigMap:shop/a", "argocd.argoproj.io/sync-options": "Validate=false, Delete=false"});
        assert!(!is_ours(protected, json!({})));
        let flux = json!({"kustomize.toolkit.fluxcd.io/name": "apps"});
        assert!(is_ours(json!({}), flux.clone()));
        assert!(!is_ours(json!({"kustomize.toolkit.fluxcd.io/prune": "Disabled"}), flux));
        assert!(!is_ours(json!({"objectset.rio.cattle.io/id": ""}), json!({"app.kubernetes.io/instance": "a"})));
    }
}
