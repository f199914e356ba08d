//! Exactly what is deleted, and when.

use fairlead_e2e::{Agent, eventually};
use fairlead_shared::{
    json::{items, text},
    kube::Path,
};
use serde_json::{Value, json};

use crate::scene::*;

fn kept(status: &Value) -> Vec<String> {
    items(&status["kept"]["first"])
        .iter()
        .map(|kept| format!("{} {}", text(&kept["kind"]), text(&kept["name"])))
        .collect()
}

#[tokio::test]
async fn changing_only_the_api_version_keeps_the_object() {
    let scene = Scene::new("versions").await;
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "none"});
    let autoscaler = |version| {
        with(
            object(version, "HorizontalPodAutoscaler", "h"),
            "/spec",
            json!({"scaleTargetRef": target, "maxReplicas": 2}),
        )
    };
    let crd = |versions| widget_crd("versions.test", "Namespaced", versions);
    scene
        .ship(
            json!([
                autoscaler("autoscaling/v1"),
                crd(&[("v1beta1", true)]),
                widget("versions.test/v1beta1", "w"),
                widget("versions.test/v1beta1", "old")
            ]),
            "Ready",
        )
        .await;
    let uids = (
        scene.uid("autoscaling/v2/horizontalpodautoscalers/h").await,
        scene.uid("versions.test/v1beta1/widgets/w").await,
    );

    let moved = |versions| json!([autoscaler("autoscaling/v2"), crd(versions), widget("versions.test/v1", "w")]);
    let mut both = moved(&[("v1beta1", true), ("v1", true)]);
    both.as_array_mut().unwrap().push(widget("versions.test/v1beta1", "old"));
    scene.ship(both, "Ready").await;
    // The one that is dropped is known only by a version that the same revision stops serving.
    scene.ship(moved(&[("v1beta1", false), ("v1", true)]), "Ready").await;
    scene.assert_survives("autoscaling/v2/horizontalpodautoscalers/h", &uids.0).await;
    scene.assert_survives("versions.test/v1/widgets/w", &uids.1).await;
    assert_eq!(scene.find("versions.test/v1/widgets/old").await, None);
    scene.edit("versions.test/v1/widgets/w", json!({"spec": {"size": 9}})).await;
    scene.becomes("versions.test/v1/widgets/w", "/spec/size", 1).await;
}

/// Discovery can still list a version that has stopped being served, so pruning must not rely on it for this.
#[tokio::test]
async fn a_version_that_is_not_served_is_not_taken_for_an_absent_object() {
    let member = fairlead_e2e::shared_member(0).await;
    member.apply(&widget_crd("unserved.test", "Cluster", &[("v1beta1", false), ("v1", true)]).to_string()).await;
    eventually("widgets are served", || member.get("/apis/unserved.test/v1/widgets")).await;
    let (kube, options) = (member.kube(), json!({}));
    let at = |version| Path::collection(&format!("unserved.test/{version}"), "widgets", "").join("w");
    assert_eq!(kube.read_object(&at("v1")).await.unwrap(), None);
    assert_eq!(kube.delete(&at("v1"), &options).await.unwrap(), None);
    assert!(kube.read_object(&at("v1beta1")).await.unwrap_err().is_unserved());
    assert!(kube.delete(&at("v1beta1"), &options).await.unwrap_err().is_unserved());
}

#[tokio::test]
async fn data_stays_by_default_and_is_reported() {
    let scene = Scene::new("data").await;
    let [volume, claim] = volume_and_claim("data", "1Gi");
    let annotated =
        |name, key: &str, value: &str| with(config_map(name, "1"), "/metadata/annotations", json!({key: value}));
    let database = json!([
        volume,
        claim,
        secret("password", "of the data"),
        config_map("plain", "1"),
        config_map("owner", "1"),
        annotated("ours", "fairlead.dev/keep", "true"),
        annotated("helms", "helm.sh/resource-policy", "keep"),
        object("v1", "Namespace", "data-extra"),
        widget_crd("data.test", "Namespaced", &[("v1", true)]),
    ]);
    let rest = json!({"name": "rest", "resources": [config_map("stays", "1")]});
    scene.ship(json!({"components": [{"name": "db", "resources": database}, {"name": "app", "resources": [secret("token", "of the app")]}, rest]}), "Ready").await;

    // A user's own instance, and a claim that one of our objects owns through another.
    scene.kubectl_apply(&widget("data.test/v1", "theirs")).await;
    let owned = async |object: Value, owner: &str| {
        let owner = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": owner, "uid": scene.uid(&format!("configmaps/{owner}")).await}]);
        scene.kubectl_apply(&with(object, "/metadata/ownerReferences", owner)).await;
    };
    owned(config_map("between", "1"), "owner").await;
    owned(with(claim.clone(), "/metadata/name", "owned"), "between").await;

    let status = scene.ship(json!({"components": [rest]}), "Ready").await;
    let expected = [
        "ConfigMap helms",
        "ConfigMap ours",
        "ConfigMap owner",
        "Namespace data-extra",
        "PersistentVolume data",
        "PersistentVolumeClaim data",
        "Secret password",
        "CustomResourceDefinition widgets.data.test",
    ];
    assert_eq!(kept(&status), expected);
    for object in [
        "persistentvolumeclaims/data",
        "persistentvolumeclaims/owned",
        "secrets/password",
        "data.test/v1/widgets/theirs",
        &crd_path("data.test"),
    ] {
        assert_eq!(scene.live(object).await["metadata"]["deletionTimestamp"], Value::Null);
    }
    assert_eq!((scene.find("configmaps/plain").await, scene.find("secrets/token").await), (None, None));
}

#[tokio::test]
async fn keep_deletes_nothing_and_counts_from_the_revision_that_sets_it() {
    let scene = Scene::new("keep").await;
    scene.ship(json!([config_map("a", "1"), config_map("b", "1")]), "Ready").await;
    let status =
        scene.ship(json!({"policy": {"onRemove": "Keep"}, "resources": [config_map("a", "1")]}), "Ready").await;
    assert_eq!(kept(&status), ["ConfigMap b"]);
    scene.remove("app").await;
    assert!(scene.find("configmaps/a").await.is_some() && scene.find("configmaps/b").await.is_some());
}

#[tokio::test]
async fn delete_all_takes_data_too_but_no_namespace_or_crd_with_something_to_keep_in_it() {
    let scene = Scene::new("delete-all").await;
    let namespaces = ["delete-all-empty", "delete-all-kept", "delete-all-used"];
    let [volume, claim] = volume_and_claim("delete-all", "1Gi");
    let mut resources: Vec<_> = namespaces.map(|name| object("v1", "Namespace", name)).into();
    resources.extend([
        volume,
        claim,
        widget_crd("gone.test", "Namespaced", &[("v1", true)]),
        widget_crd("stays.test", "Namespaced", &[("v1", true)]),
    ]);
    scene.ship(json!({"policy": {"onRemove": "DeleteAll"}, "resources": resources}), "Ready").await;
    let precious =
        with(widget("stays.test/v1", "precious"), "/metadata/annotations", json!({"helm.sh/resource-policy": "keep"}));
    scene.member.apply(&with(precious, "/metadata/namespace", namespaces[1]).to_string()).await;
    scene.ship_as("other", json!([with(config_map("a", "1"), "/metadata/namespace", namespaces[2])]), "Ready").await;

    let (_, told) = scene.hubctl_both(&["delete", "app", "--wait"]).await.unwrap();
    assert_has(&told, "kept Namespace delete-all-kept: deleting it would delete Widget delete-all-kept/precious");
    assert_has(&told, "kept Namespace delete-all-used: deleting it would delete ConfigMap delete-all-used/a");
    assert_has(&told, "kept CustomResourceDefinition widgets.stays.test");
    for gone in [
        "/api/v1/namespaces/delete-all-empty",
        "persistentvolumeclaims/data",
        "/api/v1/persistentvolumes/delete-all",
        &crd_path("gone.test"),
    ] {
        assert_eq!(scene.find(gone).await, None);
    }
}

#[tokio::test]
async fn pruning_waits_for_the_revision_to_be_ready_and_lists_what_it_will_delete() {
    let scene = Scene::new("prune-later").await;
    scene.ship(json!([config_map("v1", "1"), deployment("v1")]), "Ready").await;
    let status = scene.ship(json!([config_map("v2", "1"), deployment("missing")]), "Progressing").await;
    assert_eq!((&status["pruning"]["total"], &status["pruning"]["first"][0]["name"]), (&json!(1), &json!("v1")));
    scene.stays("configmaps/v1", "/data/key", "1").await;
    assert_eq!(scene.ship(json!([config_map("v3", "1"), deployment("v3")]), "Ready").await["pruning"], Value::Null);
    assert_eq!((scene.find("configmaps/v1").await, scene.find("configmaps/v2").await), (None, None));
}

#[tokio::test]
async fn an_object_that_someone_else_has_put_in_the_place_of_ours_is_not_pruned() {
    let scene = Scene::new("replaced").await;
    scene.ship(json!([config_map("a", "1"), config_map("b", "1")]), "Ready").await;
    scene
        .without_agent(async {
            scene.delete("configmaps/a").await;
            scene.kubectl_apply(&config_map("a", "theirs")).await;
            scene.hubctl(&["delete", "app"]).await;
        })
        .await;
    scene.goes("configmaps/b").await;
    scene.stays("configmaps/a", "/data/key", "theirs").await;
}

#[tokio::test]
async fn after_the_agent_is_reinstalled_objects_are_recognised_and_later_pruned() {
    let scene = Scene::new("reinstall").await;
    scene.kubectl_apply(&config_map("adopted", "1")).await;
    let never = |resources| json!({"policy": {"takeover": "Never"}, "resources": resources});
    let all = json!([config_map("a", "1"), config_map("b", "1"), config_map("adopted", "1"), job("once", "v1")]);
    scene.ship(all.clone(), "Ready").await;
    scene.ship(never(all), "Ready").await;
    let uids = (scene.uid("configmaps/a").await, scene.uid("batch/v1/jobs/once").await);

    scene.agent.process.kill();
    let namespace = format!("/api/v1/namespaces/{}", scene.agent.namespace);
    scene.delete(&namespace).await;
    scene.goes(&namespace).await;
    scene.app_reaches("Offline").await;
    let requests = scene.agent.requests().len();
    let token = scene.token(&["--cluster", EDGE]).await;
    let _again = Agent::spawn_in(&scene.agent.namespace, scene.member, &scene.hub.listen, EDGE, &token, &[]);
    scene.app_reaches("Ready").await;
    assert_eq!(scene.writes_since(requests), [""; 0]);

    let status = scene.ship(never(json!([config_map("a", "1"), job("once", "v1")])), "Ready").await;
    assert_eq!((kept(&status), scene.find("configmaps/b").await), (vec!["ConfigMap adopted".to_owned()], None));
    scene.assert_survives("configmaps/a", &uids.0).await;
    scene.assert_survives("batch/v1/jobs/once", &uids.1).await;
}

#[tokio::test]
async fn a_foreign_finalizer_is_named_and_holds_up_no_other_bundle() {
    let scene = Scene::new("finalizer").await;
    scene.ship(json!([config_map("a", "1")]), "Ready").await;
    scene.edit("configmaps/a", json!({"metadata": {"finalizers": ["example.com/wait"]}})).await;
    scene.hubctl(&["delete", "app"]).await;
    let status = scene.app_reaches("Removing/Removing").await;
    assert_eq!(
        status["message"],
        "ConfigMap finalizer/a: it is being deleted, and waits for finalizer example.com/wait"
    );
    scene.ship_as("other", json!([config_map("b", "1")]), "Ready").await;

    // It is wanted again before it has gone.
    assert_has(&scene.ship(json!([config_map("a", "2")]), "Progressing").await["message"], "example.com/wait");
    scene.edit("configmaps/a", json!({"metadata": {"finalizers": null}})).await;
    scene.becomes("configmaps/a", "/data/key", "2").await;
    scene.remove("app").await;
    eventually("its Work goes", || async { scene.work("app", EDGE).await.is_none() }).await;
}

#[tokio::test]
async fn an_object_that_has_moved_into_a_dry_run_survives_the_removal() {
    let scene = Scene::new("moved-dry").await;
    scene.ship(json!([config_map("a", "1"), config_map("b", "1")]), "Ready").await;
    let dry = json!({"name": "dry", "policy": {"mode": "DryRun"}, "resources": [config_map("b", "1")]});
    scene.ship(json!({"components": [{"name": "main", "resources": [config_map("a", "1")]}, dry]}), "Ready").await;
    scene.remove("app").await;
    assert_eq!((scene.find("configmaps/a").await, scene.find("configmaps/b").await.is_some()), (None, true));
}

#[tokio::test]
async fn what_is_wanted_again_while_it_is_being_pruned_comes_back_even_if_drift_is_only_reported() {
    let scene = Scene::new("rolled-back").await;
    let spec = |resources: Value| json!({"policy": {"mode": "ReportDrift"}, "resources": resources});
    scene.ship(spec(json!([config_map("a", "1"), config_map("b", "1")])), "Ready").await;
    scene.edit("configmaps/b", json!({"metadata": {"finalizers": ["example.com/wait"]}})).await;
    scene.ship(spec(json!([config_map("a", "1")])), "Progressing/Pruning").await;
    scene.ship(spec(json!([config_map("a", "1"), config_map("b", "1")])), "Progressing/Waiting").await;
    scene.edit("configmaps/b", json!({"metadata": {"finalizers": null}})).await;
    scene.app_reaches("Ready").await;
}

#[tokio::test]
async fn a_secret_that_goes_later_than_its_components_claim_stays_too() {
    let scene = Scene::new("two-steps").await;
    let [volume, claim] = volume_and_claim("two-steps", "1Gi");
    scene.ship(json!([volume, claim, secret("password", "of the data")]), "Ready").await;
    let uid = scene.uid("secrets/password").await;
    scene.ship(json!([secret("password", "of the data")]), "Ready").await;
    scene.remove("app").await;
    scene.assert_survives("secrets/password", &uid).await;
}
