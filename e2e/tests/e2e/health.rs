//! Readiness as the real controllers report it, and the cause when it does not come.

use fairlead_shared::json::{items, text};
use serde_json::{Value, json};

use crate::scene::*;

fn pod(image: &str) -> Value {
    with(object("v1", "Pod", "web"), "/spec/containers", json!([{"name": "main", "image": image}]))
}

fn troubles(status: &Value) -> Vec<String> {
    items(&status["attention"]["first"])
        .iter()
        .map(|it| format!("{}: {}", text(&it["kind"]), text(&it["message"])))
        .collect()
}

#[tokio::test]
async fn each_workload_names_the_container_and_the_cause_and_then_becomes_ready() {
    let scene = Scene::new("workloads").await;
    let all = |image| {
        json!([
            deployment(image),
            workload("DaemonSet", image),
            with(workload("StatefulSet", image), "/spec/podManagementPolicy", "Parallel"),
            pod(image),
            job("web", image)
        ])
    };
    scene.order("app", all("missing")).await;
    let names_it = |status: &Value| {
        troubles(status).iter().filter(|it| it.contains("container main: ImagePullBackOff")).count() == 5
    };
    let status = scene.app_until("every cause", names_it).await;
    assert_eq!(
        (&status["state"], &status["attention"]["first"][0]["availability"]),
        (&json!("Progressing"), &json!("NotYetAvailable"))
    );
    scene.remove("app").await;

    let status = scene.ship(all("v1"), "Ready").await;
    assert_eq!(status["objects"], json!({"total": 5, "applied": 5, "available": 5}));
}

#[tokio::test]
async fn a_deployment_whose_new_pods_crash_is_not_ready_while_the_old_ones_serve() {
    let scene = Scene::new("crashing").await;
    scene.ship(json!([deployment("v1")]), "Ready").await;
    scene.order("app", json!([with(deployment("crash"), "/spec/progressDeadlineSeconds", 2)])).await;
    let names_it = |status: &Value| {
        status["state"] == "Failed" && text(&status["message"]).ends_with("container main: CrashLoopBackOff")
    };
    let status = scene.app_until("the cause", names_it).await;
    assert_has(&status["message"], "ProgressDeadlineExceeded");
    assert_eq!(status["attention"]["first"][0]["availability"], "Failed");
}

#[tokio::test]
async fn a_service_and_a_claim_wait_for_what_they_need() {
    let scene = Scene::new("others").await;
    let balancer =
        with(object("v1", "Service", "web"), "/spec", json!({"type": "LoadBalancer", "ports": [{"port": 80}]}));
    let [volume, claim] = volume_and_claim("others", "1Gi");
    scene.order("app", json!([balancer, claim])).await;
    let expected =
        ["PersistentVolumeClaim: it is not bound to a volume yet", "Service: its load balancer has no address yet"];
    scene.app_until("both", |status| troubles(status) == expected).await;

    scene
        .edit(
            &(scene.at("services/web") + "/status"),
            json!({"status": {"loadBalancer": {"ingress": [{"hostname": "lb.example.com"}]}}}),
        )
        .await;
    scene.ship(json!([balancer, volume, claim]), "Ready").await;
}

#[tokio::test]
async fn a_crd_whose_names_clash_has_failed() {
    let scene = Scene::new("clash").await;
    install_widgets(scene.member, "clash.test").await;
    let clashing = with(
        with(widget_crd("clash.test", "Namespaced", &[("v1", true)]), "/metadata/name", "gadgets.clash.test"),
        "/spec/names/plural",
        "gadgets",
    );
    assert_has(&scene.ship(json!([clashing]), "Failed/Unhealthy").await["message"], "is already in use");
}

#[tokio::test]
async fn any_kind_is_judged_by_its_conditions_or_by_a_rule() {
    let scene = Scene::new("rules").await;
    const WIDGET: &str = "rules.test/v1/widgets/w";
    install_widgets(scene.member, "rules.test").await;
    assert_eq!(scene.ship(json!([widget("rules.test/v1", "w")]), "Ready").await["objects"]["untracked"], 1);
    scene.edit(WIDGET, json!({"status": {"conditions": [{"type": "Ready", "status": "False", "reason": "Cold", "message": "warming up"}]}})).await;
    assert_eq!(scene.app_reaches("Progressing").await["message"], "Widget rules/w: Cold: warming up");

    let rule = json!({"kind": "Widget", "ready": "status.phase == 'Up'", "failed": "status.phase == 'Broken'"});
    let status =
        scene.ship(json!({"health": [rule], "resources": [widget("rules.test/v1", "w")]}), "Progressing").await;
    assert_eq!(status["message"], "Widget rules/w: waiting for `status.phase == 'Up'`");
    for (phase, state) in [("Broken", "Failed"), ("Up", "Ready")] {
        scene.edit(WIDGET, json!({"status": {"phase": phase}})).await;
        scene.app_reaches(state).await;
    }
}
