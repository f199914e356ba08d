//! Modes, takeover, ignored fields and replacement.

use fairlead_e2e::eventually;
use serde_json::{Value, json};

use crate::scene::*;

fn under(policy: Value, resources: Value) -> Value {
    json!({"policy": policy, "resources": resources})
}

/// The three results of the first object that needs attention.
fn results(status: &Value) -> [&Value; 3] {
    ["apply", "availability", "diff"].map(|result| &status["attention"]["first"][0][result])
}

#[tokio::test]
async fn an_object_that_was_already_there_is_not_overwritten() {
    let scene = Scene::new("foreign").await;
    scene.kubectl_apply(&config_map("a", "theirs")).await;
    let before = scene.live("configmaps/a").await;
    let status = scene.ship(json!([config_map("a", "ours"), config_map("b", "1")]), "Failed/NotTakenOver").await;
    assert_eq!(results(&status), ["NotTakenOver", "Skipped", "NotEnabled"]);
    assert_has(&status["message"], r#"/data/key is "theirs", not "ours" (by kubectl-client-side-apply)"#);
    scene.remove("app").await;
    assert_eq!(scene.live("configmaps/a").await, before);

    // It is watched although it is not ours: once it no longer differs, it is taken over, and is then never deleted.
    scene.ship(json!([config_map("a", "ours")]), "Failed/NotTakenOver").await;
    scene.edit("configmaps/a", json!({"data": {"key": "ours", "extra": "theirs"}})).await;
    scene.app_reaches("Ready").await;
    let (_, told) = scene.hubctl_both(&["delete", "app", "--wait"]).await.unwrap();
    assert_has(told, "kept ConfigMap foreign/a: it was there before this Bundle");
    assert_eq!(scene.live("configmaps/a").await["data"], json!({"key": "ours", "extra": "theirs"}));
}

#[tokio::test]
async fn takeover_follows_its_rule_and_respects_another_owner() {
    let scene = Scene::new("takeover").await;
    scene.kubectl_apply(&config_map("a", "1")).await;
    scene.ship(under(json!({"takeover": "Never"}), json!([config_map("a", "1")])), "Failed/NotTakenOver").await;
    scene.edit("configmaps/a", json!({"data": {"extra": "theirs"}})).await;
    assert_has(
        &scene.ship(under(json!({"comparison": "Full"}), json!([config_map("a", "1")])), "Failed").await["message"],
        "/data/extra was added",
    );

    scene.kubectl_apply(&config_map("owner", "1")).await;
    let owner =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": scene.uid("configmaps/owner").await});
    scene.edit("configmaps/a", json!({"metadata": {"ownerReferences": [owner]}})).await;
    let status = scene.ship(under(json!({"takeover": "Always"}), json!([config_map("a", "2")])), "Failed").await;
    assert_eq!(results(&status)[0], "FailedToTakeOver");
    scene
        .ship(under(json!({"takeover": "Always", "allowCoOwnership": true}), json!([config_map("a", "2")])), "Ready")
        .await;
    let live = scene.live("configmaps/a").await;
    assert_eq!(
        (&live["data"], &live["metadata"]["ownerReferences"]),
        (&json!({"key": "2", "extra": "theirs"}), &json!([owner]))
    );
}

#[tokio::test]
async fn a_field_dropped_after_adoption_goes_and_what_controllers_set_stays() {
    let scene = Scene::new("adopted").await;
    const PROBE: &str = "/spec/template/spec/containers/0/livenessProbe";
    let labelled = |object: Value| with(object, "/metadata/labels/dropped", "soon");
    let web = with(deployment("v1"), PROBE, json!({"tcpSocket": {"port": 80}}));
    let service = with(object("v1", "Service", "web"), "/spec/ports", json!([{"port": 80}]));
    let [volume, claim] = volume_and_claim("adopted", "1Gi");
    for object in [&volume, &labelled(web.clone()), &labelled(service.clone()), &labelled(claim.clone())] {
        scene.kubectl_apply(object).await;
    }
    let chart = [
        ("Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}"),
        ("templates/a.yaml", &documents(&[labelled(config_map("helm", "1"))])),
    ];
    scene.helm(&["install", "c", scene.write("chart", &chart).to_str().unwrap()]).await;

    // Under Full too, since the defaults that kubectl came to own are no difference.
    let before = [web, service.clone(), claim.clone()].map(labelled);
    scene.ship(under(json!({"comparison": "Full"}), json!(before)), "Ready").await;
    scene.ship(json!([before[0], before[1], before[2], labelled(config_map("helm", "1"))]), "Ready").await;
    let address = scene.live("services/web").await["spec"]["clusterIP"].clone();

    assert_eq!(
        scene.ship(json!([deployment("v1"), service, claim, config_map("helm", "1")]), "Ready").await["repairs"],
        Value::Null
    );
    for object in [WEB, "services/web", "persistentvolumeclaims/data", "configmaps/helm"] {
        assert_eq!(scene.live(object).await["metadata"]["labels"]["dropped"], Value::Null, "{object}");
    }
    assert_eq!(scene.live(WEB).await.pointer(PROBE), None);
    assert_eq!(scene.live("services/web").await["spec"]["clusterIP"], address);
    assert_eq!(scene.live("persistentvolumeclaims/data").await["spec"]["volumeName"], "adopted");
}

#[tokio::test]
async fn report_drift_applies_revisions_and_repairs_nothing_even_after_a_restart() {
    let scene = Scene::new("report-only").await;
    let spec = |value| {
        under(
            json!({"mode": "ReportDrift"}),
            json!([config_map("a", "1"), config_map("b", value), config_map("c", "1")]),
        )
    };
    scene.ship(spec("1"), "Ready").await;
    scene.edit("configmaps/a", json!({"data": {"key": "edited"}, "metadata": {"labels": null}})).await;
    scene.without_agent(scene.delete("configmaps/c")).await;
    let status = scene.ship(spec("2"), "Drifted/FoundDrifts").await;
    assert_eq!((results(&status)[0], &status["objects"]["drifted"]), (&json!("FoundDrifts"), &json!(2)));
    assert_eq!(status["attention"]["first"][1]["message"], "the object is missing");
    assert_eq!(
        (scene.live("configmaps/b").await["data"]["key"].clone(), scene.find("configmaps/c").await),
        (json!("2"), None)
    );

    // Without our label it is still watched.
    scene.edit("configmaps/a", json!({"data": {"key": "again"}})).await;
    scene
        .app_until("the new value", |status| {
            status["attention"]["first"][0]["drift"]["first"][0]["found"] == "\"again\""
        })
        .await;
    scene.ship(without(spec("2"), "/policy"), "Ready").await;
    assert_eq!(scene.live("configmaps/a").await["data"]["key"], "1");
}

#[tokio::test]
async fn a_dry_run_reports_differences_and_changes_no_object_at_all() {
    let scene = Scene::new("dry-run").await;
    scene
        .ship(
            json!([with(config_map("ours", "1"), "/data/dropped", "1"), config_map("unwanted", "1"), deployment("v1")]),
            "Ready",
        )
        .await;
    scene.kubectl_apply(&config_map("theirs", "1")).await;
    let requests = scene.settled().await;

    let elsewhere = with(config_map("new", "1"), "/metadata/namespace", "dry-run-missing");
    let recreate = with(deployment("v1"), "/spec/strategy/type", "Recreate");
    let resources = json!([
        config_map("ours", "1"),
        config_map("theirs", "2"),
        elsewhere,
        config_map("Bad", "1"),
        widget("dry.test/v1", "w"),
        recreate
    ]);
    let status = scene.ship(under(json!({"mode": "DryRun", "takeover": "Always"}), resources), "Failed").await;
    assert_eq!(results(&status), ["Skipped", "Skipped", "Failed"]);
    let found = &status["attention"]["first"].as_array().unwrap()[1..];
    assert!(found.len() == 5 && found.iter().all(|object| object["diff"] == "FoundDiff"), "{status:#}");
    for part in
        ["/data/dropped was added", r#"/data/key is "1", not "2""#, "it would be created", "/spec/strategy/type"]
    {
        assert_has(json!(found), part);
    }
    assert_eq!(status["pruning"]["first"][0]["name"], "unwanted");

    let equal = json!([
        config_map("theirs", "2"),
        with(config_map("ours", "1"), "/data/dropped", "1"),
        config_map("unwanted", "1"),
        deployment("v1")
    ]);
    scene.ship(under(json!({"mode": "DryRun"}), equal), "Drifted/FoundDiff").await;
    scene.edit("configmaps/theirs", json!({"data": {"key": "2"}})).await;
    assert_eq!(scene.app_reaches("Ready").await["objects"]["unchanged"], 4);
    scene.remove("app").await;
    scene.settled().await;
    assert_eq!(scene.writes_since(requests), [""; 0]);
}

#[tokio::test]
async fn an_ignored_field_is_set_at_creation_and_then_stands() {
    let scene = Scene::new("ignored").await;
    let policy = json!({"ignore": [{"kind": "Deployment", "name": "web", "paths": ["/spec/replicas"]}]});
    let web = |image, replicas: i32| json!([with(deployment(image), "/spec/replicas", replicas), config_map("a", "1")]);
    scene.ship(under(policy.clone(), web("v1", 2)), "Ready").await;
    scene.ship(under(policy.clone(), web("v1", 1)), "Ready").await;
    assert_eq!(scene.live(WEB).await["spec"]["replicas"], 2);
    scene.kubectl(&["scale", "deployment", "web", "--replicas=3"]).await;
    scene.ship(under(policy, web("v2", 1)), "Ready").await;
    scene.stays(WEB, "/spec/replicas", 3).await;
    scene.ship(web("v2", 1), "Ready").await;
    assert_eq!(scene.live(WEB).await["spec"]["replicas"], 1);
}

#[tokio::test]
async fn a_changed_selector_names_recreate_and_with_it_is_replaced_once() {
    let scene = Scene::new("selector").await;
    scene.ship(json!([deployment("v1")]), "Ready").await;
    let uid = scene.uid(WEB).await;
    let labels = json!({"app": "other"});
    let changed = with(
        with(deployment("v1"), "/spec/selector/matchLabels", labels.clone()),
        "/spec/template/metadata/labels",
        labels,
    );
    assert_has(
        &scene.ship(json!([changed]), "Failed/FailedToApply").await["message"],
        "`policy.recreate: true` would replace it",
    );

    let invalid = with(changed.clone(), "/spec/replicas", -1);
    assert_has(
        &scene.ship(under(json!({"recreate": true}), json!([invalid])), "Failed").await["message"],
        "spec.replicas",
    );
    scene.assert_survives(WEB, &uid).await;

    let requests = scene.settled().await;
    scene.ship(under(json!({"recreate": true}), json!([changed])), "Ready").await;
    assert_ne!(scene.uid(WEB).await, uid);
    scene.settled().await;
    assert_eq!(scene.writes_since(requests).iter().filter(|write| write.starts_with("delete")).count(), 1);
}

#[tokio::test]
async fn a_smaller_claim_is_an_error_even_with_recreate() {
    let scene = Scene::new("shrunk").await;
    let policy = json!({"recreate": true, "onRemove": "DeleteAll"});
    scene.ship(under(policy.clone(), json!(volume_and_claim("shrunk", "2Gi"))), "Ready").await;
    let uid = scene.uid("persistentvolumeclaims/data").await;
    scene.ship(under(policy, json!(volume_and_claim("shrunk", "1Gi"))), "Failed/FailedToApply").await;
    scene.assert_survives("persistentvolumeclaims/data", &uid).await;
}

#[tokio::test]
async fn a_defaulted_strategy_switches_to_recreate_in_place_and_back() {
    let scene = Scene::new("strategy").await;
    scene.ship(json!([deployment("v1")]), "Ready").await;
    let uid = scene.uid(WEB).await;
    scene.ship(json!([with(deployment("v1"), "/spec/strategy/type", "Recreate")]), "Ready").await;
    assert_eq!(scene.live(WEB).await["spec"]["strategy"], json!({"type": "Recreate"}));
    scene.ship(json!([deployment("v1")]), "Ready").await;
    assert_eq!(scene.live(WEB).await["spec"]["strategy"]["type"], "RollingUpdate");
    scene.assert_survives(WEB, &uid).await;
}

#[tokio::test]
async fn a_port_listed_twice_is_named_retried_slowly_and_prunes_nothing() {
    let scene = Scene::new("twice").await;
    let service = |ports: Value| with(object("v1", "Service", "web"), "/spec/ports", ports);
    scene.ship(json!([service(json!([{"port": 80}])), config_map("old", "1")]), "Ready").await;
    let status =
        scene.ship(json!([service(json!([{"name": "a", "port": 80}, {"name": "b", "port": 80}]))]), "Failed").await;
    assert_has(
        &status["message"],
        "Service twice/web: spec.resources[0]: .spec.ports: duplicate entries for key [port=80",
    );
    assert_eq!(
        status["pruning"]["first"][0],
        json!({"kind": "ConfigMap", "namespace": "twice", "name": "old", "message": "it will be deleted"})
    );
    let requests = scene.agent.requests().len();
    tokio::time::sleep(A_WHILE * 2).await;
    assert!(scene.agent.requests().len() - requests <= 4);
    assert!(scene.find("configmaps/old").await.is_some());
}

#[tokio::test]
async fn a_finished_job_is_replaced_when_it_changes_and_otherwise_never_runs_again() {
    let scene = Scene::new("jobs").await;
    const JOB: &str = "batch/v1/jobs/migrate";
    let runs = async || scene.events().await.iter().filter(|event| event.starts_with("Created migrate")).count();
    scene.ship(json!([job("migrate", "v1")]), "Ready").await;
    let uid = scene.uid(JOB).await;
    scene.ship(json!([job("migrate", "v2")]), "Ready").await;
    assert_ne!(scene.uid(JOB).await, uid);

    let expiring = |image| with(job("migrate", image), "/spec/ttlSecondsAfterFinished", 0);
    scene.ship(json!([expiring("v2")]), "Ready").await;
    scene.goes(JOB).await;
    scene.settled().await;
    scene.without_agent(async {}).await;
    scene.ship(json!([expiring("v2"), config_map("a", "1")]), "Ready").await;
    scene.settled().await;
    assert_eq!((runs().await, scene.find(JOB).await), (3, None));

    // This one finishes and expires while the agent is away.
    scene.ship(json!([expiring("slow")]), "Progressing").await;
    scene
        .without_agent(async {
            scene.kubectl(&["annotate", "pods", "--all", &format!("{}=yes", fairlead_e2e::RELEASE_ANNOTATION)]).await;
            scene.goes(JOB).await;
        })
        .await;
    assert_has(&scene.app_reaches("Failed").await["message"], "it may have failed");
    assert_eq!(scene.find(JOB).await, None);
    scene.hubctl(&["retry", "app"]).await;
    eventually("only a person runs it again", || scene.find(JOB)).await;
}

#[tokio::test]
async fn two_manifests_that_turn_out_to_be_one_object_are_refused() {
    let scene = Scene::new("aliases").await;
    scene.member.apply(&widget_crd("aliases.test", "Cluster", &[("v1", true)]).to_string()).await;
    let in_namespace = |namespace: &str| with(widget("aliases.test/v1", "w"), "/metadata/namespace", namespace);
    let status = scene.ship(json!([in_namespace("a"), in_namespace("b")]), "Failed/Duplicated").await;
    assert_eq!(status["message"], "Widget w: spec.resources[1]: spec.resources[0] is the same object");
    scene.ship(json!([in_namespace("a")]), "Ready").await;
    let uid = scene.uid("/apis/aliases.test/v1/widgets/w").await;
    scene.without_agent(async {}).await;
    scene.ship(json!([in_namespace("c")]), "Ready").await;
    scene.assert_survives("/apis/aliases.test/v1/widgets/w", &uid).await;
}
