//! Watches come and go with the objects, and outlive what happens to the API server.

use fairlead_e2e::{ControlPlane, eventually, shared_hub};
use serde_json::json;

use crate::scene::*;

#[tokio::test]
async fn a_watch_starts_with_a_kinds_first_object_and_stops_with_its_last() {
    let scene = Scene::new("watch-count").await;
    let open = async |count: u64| {
        eventually(&format!("{count} are open"), || async { scene.agent.metric("watches").await == count }).await
    };
    open(0).await;
    scene.ship(json!([config_map("a", "1"), config_map("b", "1"), secret("s", "value")]), "Ready").await;
    scene.ship_as("other", json!([config_map("c", "1")]), "Ready").await;
    open(2).await;
    scene.ship(json!([config_map("a", "1")]), "Ready").await;
    open(1).await;
    scene.remove("app").await;
    scene.remove("other").await;
    open(0).await;
}

#[tokio::test]
async fn a_crd_that_is_deleted_and_comes_back_is_watched_again() {
    let scene = Scene::new("crd-returns").await;
    const WIDGET: &str = "returns.test/v1/widgets/w";
    install_widgets(scene.member, "returns.test").await;
    scene.ship(json!([widget("returns.test/v1", "w")]), "Ready").await;
    scene.member.kubectl(&["delete", "crd", "widgets.returns.test"]).await;
    scene.app_until("the cause", |status| status["message"].to_string().contains("is its CRD installed?")).await;

    install_widgets(scene.member, "returns.test").await;
    scene.app_reaches("Ready").await;
    scene.edit(WIDGET, json!({"spec": {"size": 9}})).await;
    scene.becomes(WIDGET, "/spec/size", 1).await;
}

#[tokio::test]
async fn a_watch_whose_resource_version_has_expired_lists_again_and_misses_nothing() {
    let scene = Scene::new("expired").await;
    const WIDGET: &str = "expired.test/v1/widgets/w";
    install_widgets(scene.member, "expired.test").await;
    scene.ship(json!([widget("expired.test/v1", "w"), widget("expired.test/v1", "deleted")]), "Ready").await;
    let lists = || {
        scene.agent.requests().iter().filter(|request| request.verb == "list" && request.resource == "widgets").count()
    };
    let before = lists();

    // Changing a CRD ends its watches cleanly and starts a new cache, which does not go back to where they were.
    scene.agent.process.signal(rustix::process::Signal::STOP);
    scene.edit(&crd_path("expired.test"), json!({"spec": {"names": {"shortNames": ["expired"]}}})).await;
    let probe = format!("{}?watch=1&timeoutSeconds=2", scene.at("expired.test/v1/widgets/"));
    let version = scene.live(WIDGET).await["metadata"]["resourceVersion"].as_str().unwrap().to_owned();
    eventually("the version has expired", || async {
        scene.kubectl(&["get", "--raw", &format!("{probe}&resourceVersion={version}")]).await.contains("Expired")
    })
    .await;
    tokio::time::sleep(A_WHILE * 4).await;
    scene.edit(WIDGET, json!({"spec": {"size": 9}})).await;
    scene.delete("expired.test/v1/widgets/deleted").await;
    scene.agent.process.signal(rustix::process::Signal::CONT);

    scene.becomes(WIDGET, "/spec/size", 1).await;
    scene.becomes("expired.test/v1/widgets/deleted", "/spec/size", 1).await;
    assert!(lists() > before);
}

#[tokio::test]
async fn a_group_or_a_conversion_webhook_that_is_down_hurts_only_its_users_and_is_not_absence() {
    // A member of its own, since a group that is down keeps every namespace from being deleted.
    let (hub, member) = tokio::join!(shared_hub(), ControlPlane::bare());
    let scene = Scene::on(hub, &member, "group-down", &[]).await;
    let service = json!({"namespace": "group-down", "name": "nowhere"});
    let spec = json!({"group": "down.test", "version": "v1", "service": service, "insecureSkipTLSVerify": true, "groupPriorityMinimum": 1, "versionPriority": 1});
    let api_service = with(object("apiregistration.k8s.io/v1", "APIService", "v1.down.test"), "/spec", spec);
    assert_has(&scene.ship_as("api", json!([api_service]), "Progressing").await["message"], "ServiceNotFound");
    assert_has(
        &scene.ship_as("user", json!([widget("down.test/v1", "w")]), "Progressing").await["message"],
        "cannot tell what down.test/v1 serves",
    );

    member.apply(&widget_crd("convert.test", "Namespaced", &[("v2", true), ("v1", true)]).to_string()).await;
    scene.ship(json!([widget("convert.test/v2", "w"), config_map("a", "1")]), "Ready").await;
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": format!("https://{}/", fairlead_e2e::Port::reserve())}});
    scene
        .edit(&crd_path("convert.test"), json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}))
        .await;
    scene
        .app_until("unknown", |status| {
            status["state"] == "Progressing" && status["attention"]["first"][0]["kind"] == "Widget"
        })
        .await;

    let status = scene.ship(json!([config_map("a", "2")]), "Progressing/Pruning").await;
    assert_has(&status["message"], "conversion webhook");
    scene.ship_as("other", json!([config_map("b", "1")]), "Ready").await;
    scene.remove("other").await;
    scene.edit(&crd_path("convert.test"), json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}})).await;
    scene.goes("convert.test/v1/widgets/w").await;
    scene.app_reaches("Ready").await;
}

#[tokio::test]
async fn an_object_whose_kind_may_not_be_watched_is_not_taken_to_be_ready() {
    let scene = Scene::new("unwatched").await;
    let rbac = |kind| object("rbac.authorization.k8s.io/v1", kind, "unwatched");
    let allow = async |on_config_maps: &[&str]| {
        let rules = json!([
            {"apiGroups": ["", "coordination.k8s.io"], "resources": ["secrets", "leases"], "verbs": ["*"]},
            {"apiGroups": [""], "resources": ["configmaps"], "verbs": on_config_maps},
        ]);
        scene.member.apply(&with(rbac("ClusterRole"), "/rules", rules).to_string()).await;
    };
    allow(&["get", "create", "patch"]).await;
    scene
        .member
        .kubectl(&["create", "clusterrolebinding", "unwatched", "--clusterrole=unwatched", "--user=unwatched"])
        .await;
    let kubeconfig = yaml(&std::fs::read_to_string(&scene.agent.kubeconfig).unwrap());
    std::fs::write(&scene.agent.kubeconfig, with(kubeconfig, "/users/0/user/as", "unwatched").to_string()).unwrap();
    scene.without_agent(async {}).await;

    let status = scene.ship(json!([config_map("a", "1")]), "Progressing/WatchFailed").await;
    assert_eq!(status["attention"]["first"][0]["apply"], "AppliedWithFailedDriftDetection");
    scene.edit("configmaps/a", json!({"data": {"key": "edited"}})).await;
    allow(&["*"]).await;
    scene.becomes("configmaps/a", "/data/key", "1").await;
    scene.app_reaches("Ready").await;
}
