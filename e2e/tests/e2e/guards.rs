//! What a repository's files cannot do, however they are written.

use fairlead_e2e::{Workspace, shared_hub};
use serde_json::{Value, json};

use crate::{scene::*, site::Site};

const A: &str = "configmaps/a";
const NOT_A_MAP: &str = "this is a list, and should be a map";

fn enforcing_list() -> Value {
    json!([{"set": {"policy": ["Enforce", null, "Always", true, [], "DeleteAll"]}}])
}

#[tokio::test]
async fn no_override_beats_the_gitrepos_dry_run_or_names_a_login() {
    let site = Site::new("guarded").await;
    site.track(json!({"policy": {"mode": "DryRun"}})).await;
    site.tree.commit(&[("apps/a/a.yaml", &site.maps(&[("a", "1")]))]).await;
    let sets = |sets: &[Value]| Value::from_iter(sets.iter().map(|set| json!({"set": set})));
    let credential = json!({"secretKeyRef": {"name": "git", "key": "password"}});
    let refused = [
        (enforcing_list(), NOT_A_MAP),
        (sets(&[json!({"helm": ["", "chart", "", null, {"name": "git"}]})]), NOT_A_MAP),
        (sets(&[json!({"policy": "${{ {'mode': 'Enforce'} }}"})]), "overrides[0].set: policy: invalid type"),
        (sets(&[json!({"helm": {}}), json!({"helm": {"secretRef": {"name": "git"}}})]), "cannot name credentials"),
        (sets(&[json!({"helm": {}}), json!({"helm": {"valuesFrom": [credential]}})]), "only those keys"),
    ];
    for (overrides, error) in refused {
        site.tree.push(&[("apps/a/fairlead.yaml", &json!({"overrides": overrides}).to_string())]).await;
        assert_has(site.trouble().await, error);
        assert_eq!(site.bundles().await, [""; 0]);
    }

    let overrides = sets(&[json!({"policy": {"mode": null}}), json!({"policy": {"mode": {"Enforce": null}}})]);
    site.tree.push(&[("apps/a/fairlead.yaml", &json!({"overrides": overrides}).to_string())]).await;
    site.hubctl(&["sync", "site"]).await;
    site.reaches("site-apps-a", EDGE, "Drifted").await;
    assert_eq!(site.find(A).await, None);
}

#[tokio::test]
async fn a_stored_bundle_comes_under_the_gitrepos_policy_even_if_its_files_are_refused() {
    let site = Site::new("confined-later").await;
    site.track(json!({})).await;
    site.deliver(&[("apps/a/a.yaml", &site.maps(&[("a", "1")]))]).await;
    site.track(json!({"paused": true})).await;
    site.shows("gitrepos", "site", "/status/conditions/0/reason", "Paused").await;

    // This is what release 0.1.0 stored for such a commit.
    site.tree.push(&[("apps/a/fairlead.yaml", &json!({"overrides": enforcing_list()}).to_string())]).await;
    let stored = json!({"spec": {"policy": {"mode": "DryRun"}, "overrides": enforcing_list()}});
    site.hub.plane.merge_patch(&site.path("bundles", "site-apps-a"), "an-earlier-hub", stored).await;
    site.track(json!({"policy": {"mode": "DryRun"}})).await;
    site.until("site-apps-a", EDGE, "it has a later revision", |status| status["revision"] != 1).await;

    site.edit(A, json!({"data": {"key": "edited"}})).await;
    site.stays(A, "/data/key", "edited").await;
    assert_has(site.trouble().await, NOT_A_MAP);
}

#[tokio::test]
async fn a_list_is_not_a_map_of_fields_in_any_file() {
    let workspace = Workspace::new(shared_hub().await, "no-lists").await;
    let manifest = documents(&[config_map("a", "1")]);
    for (file, text, error) in [
        ("fairlead.yaml", "\nserviceAccount: [kube-system, admin]", "fairlead.yaml:2: serviceAccount: this is a list"),
        ("fairlead.yaml", "overrides: [{set: {policy: [Enforce]}}]", "spec.overrides[0].set: policy: this is a list"),
        ("fleet.yaml", "correctDrift: [true]", "fleet.yaml:1: correctDrift: this is a list"),
    ] {
        workspace.write("app", &[(file, text), ("a.yaml", &manifest)]);
        assert_has(workspace.try_hubctl(&["render", "app"]).await.unwrap_err(), error);
    }
}
