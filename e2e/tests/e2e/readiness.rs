//! Nothing is called Ready without evidence.

use std::time::{Duration, Instant};

use fairlead_e2e::{ControlPlane, consistently, eventually, shared_hub};
use fairlead_shared::json::{items, text};
use serde_json::{Value, json};

use crate::scene::*;

const NO_STATUS: &str = "its controller has not given it a status yet";
const BEHIND: &str = "its controller has not seen the latest change yet";

/// Installs a namespaced kind with a free-form spec and a status subresource of this schema.
async fn install(member: &ControlPlane, group: &str, kind: &str, status: Value) {
    let plural = plural(kind);
    let mut crd = widget_crd(group, "Namespaced", &[("v1", true)]);
    let approval = json!({"api-approved.kubernetes.io": "unapproved, a test"});
    crd["metadata"] = json!({"name": format!("{plural}.{group}"), "annotations": approval});
    crd["spec"]["names"] = json!({"kind": kind, "plural": plural});
    let version = &mut crd["spec"]["versions"][0];
    version["subresources"] = json!({"status": {}});
    version["schema"]["openAPIV3Schema"] = json!({"type": "object", "properties": {"spec": free(), "status": status}});
    member.apply(&crd.to_string()).await;
    let path = format!("/apis/{group}/v1/{plural}");
    eventually("the kind is served", || member.get(&path)).await;
}

fn plural(kind: &str) -> String {
    format!("{}s", kind.to_lowercase())
}

fn free() -> Value {
    json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

fn with_conditions() -> Value {
    with(free(), "/properties/conditions", json!({"type": "array", "items": free()}))
}

/// Replaces an object's status, as its controller.
async fn report(scene: &Scene<'_>, object: &Value, status: Value) {
    let (api_version, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
    let path = scene.at(&format!("{api_version}/{}/{}", plural(kind), text(&object["metadata"]["name"])));
    let body = with(without(object.clone(), "/spec"), "/status", status);
    scene.member.server_side_apply(&format!("{path}/status"), "a-controller", body).await;
}

/// Waits for a state of the Bundle `app`, with a message that ends like this.
async fn shows(scene: &Scene<'_>, state: &str, ending: &str) -> Value {
    let holds = |status: &Value| status["state"] == state && text(&status["message"]).ends_with(ending);
    scene.app_until(&format!("{state}: {ending}"), holds).await
}

/// A component with these objects, and then one with the ConfigMap `next`.
fn followed(first: &[Value], value: &str) -> Value {
    json!({"components": [{"name": "first", "resources": first}, {"name": "second", "resources": [config_map("next", value)]}]})
}

#[tokio::test]
async fn a_custom_resource_that_declares_conditions_holds_the_next_component_until_its_first_status() {
    let scene = Scene::new("first-status").await;
    let defaults = json!({"observedGeneration": -1, "conditions": [{"type": "Accepted", "status": "Unknown"}]});
    install(scene.member, "first.test", "Widget", with_conditions()).await;
    install(scene.member, "first.test", "Gadget", with(with_conditions(), "/default", defaults)).await;
    install(scene.member, "first.test", "Setting", free()).await;
    let of_kind = |kind: &str, name: &str| with(widget("first.test/v1", name), "/kind", kind);
    let mut objects: Vec<_> = (0..5).map(|index| of_kind("Widget", &format!("w{index}"))).collect();
    objects.extend([of_kind("Gadget", "g"), of_kind("Setting", "s")]);

    scene.order("app", followed(&objects, "1")).await;
    let waiting =
        |status: &Value| items(&status["attention"]["first"]).iter().filter(|it| it["message"] == NO_STATUS).count();
    let is_applied = |status: &Value| status["objects"]["applied"] == 7 || status["state"] == "Ready";
    let status = scene.app_until("applied", is_applied).await;
    assert_eq!((waiting(&status), &status["objects"]["untracked"]), (6, &json!(1)), "{status}");
    assert_eq!(scene.find("configmaps/next").await, None);
    let requests = scene.agent.requests();
    let reads =
        requests.iter().filter(|it| it.resource == "customresourcedefinitions" && it.uri.contains("first.test"));
    assert_eq!(reads.count(), 3, "one for each kind");

    for object in &objects[..6] {
        report(&scene, object, json!({"conditions": [{"type": "Ready", "status": "True"}], "observedGeneration": 1}))
            .await;
    }
    assert_eq!(scene.app_reaches("Ready").await["objects"]["untracked"], 2, "the Setting and the ConfigMap");
}

#[tokio::test]
async fn a_custom_resource_that_gets_no_status_is_waited_for_once_and_does_not_time_out() {
    let scene = Scene::new("no-status").await;
    let defaulted = with(with_conditions(), "/default", json!({"observedGeneration": -1}));
    install(scene.member, "silent.test", "Widget", defaulted).await;
    let spec = |size: u32, timeout: &str| {
        let widget = with(widget("silent.test/v1", "w"), "/spec/size", size);
        with(followed(&[widget], &size.to_string()), "/components/0/timeout", timeout)
    };
    let began = Instant::now();
    scene.order("app", spec(1, "16s")).await;
    shows(&scene, "Progressing", NO_STATUS).await;
    assert_eq!(scene.app_reaches("Ready").await["objects"]["untracked"], 2);
    assert!(began.elapsed() >= Duration::from_secs(10));

    let since = scene.settled().await;
    scene.without_agent(async {}).await;
    scene.ship(spec(2, "16s"), "Ready").await;
    let requests = scene.agent.requests();
    let reads = requests[since..].iter().filter(|it| it.uri.contains("widgets.silent.test"));
    assert_eq!(reads.count(), 0, "an object that has had its time needs no look at its CRD");
    assert!(!scene.events().await.iter().any(|event| event.starts_with("Failed")));
}

#[tokio::test]
async fn a_status_of_an_earlier_generation_prunes_nothing_however_it_says_so() {
    let scene = Scene::new("generations").await;
    install(scene.member, "generations.test", "Widget", free()).await;
    let statuses: [fn(usize) -> Value; 3] = [
        |seen| json!({"observedGeneration": seen.to_string(), "conditions": [{"type": "Ready", "status": "True"}]}),
        |seen| json!({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": seen.to_string()}]}),
        |seen| json!({"observedGeneration": seen, "phase": "Up"}),
    ];
    let sized = |size: usize| with(widget("generations.test/v1", "w"), "/spec/size", size);
    let revision = |number: usize| json!([sized(number), config_map(&format!("config-{number}"), "1")]);
    scene.ship(revision(1), "Ready").await;
    for (old, status) in (1..).zip(statuses) {
        report(&scene, &sized(old), status(old)).await;
        scene.order("app", revision(old + 1)).await;
        shows(&scene, "Progressing", BEHIND).await;
        scene.live(&format!("configmaps/config-{old}")).await;
        report(&scene, &sized(old + 1), status(old + 1)).await;
        scene.app_reaches("Ready").await;
        scene.goes(&format!("configmaps/config-{old}")).await;
    }
}

/// For each kind, the statuses that its controller goes through, and the Work's state and message at each.
const STORIES: &str = r#"
- object: {apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, spec: {gatewayClassName: x}}
  steps:
    - [{conditions: [{type: Accepted, status: 'False', reason: Invalid}]}, Progressing, 'Accepted is False: Invalid']
    - [{conditions: [{type: Accepted, status: 'True'}]}, Progressing, it has no condition Programmed yet]
    - - conditions: [{type: Accepted, status: 'True'}, {type: Programmed, status: 'True'}]
        listeners: [{name: https, conditions: [{type: ResolvedRefs, status: 'False', reason: InvalidCertificateRef}]}]
      - Progressing
      - 'listener https: ResolvedRefs is False: InvalidCertificateRef'
    - [{conditions: [{type: Accepted, status: 'True'}, {type: Programmed, status: 'True'}]}, Ready, in place]
- object: {apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, spec: {parentRefs: [{name: a}, {name: b}]}}
  steps:
    - - parents: [{parentRef: {name: a}, conditions: [{type: Accepted, status: 'False', reason: NotAllowedByListeners}]}]
      - Progressing
      - 'parent a: Accepted is False: NotAllowedByListeners'
    - - parents: [{parentRef: {name: a}, conditions: [{type: Accepted, status: 'True'}]}]
      - Progressing
      - parent b has not reported on it
    - - parents: [{parentRef: {name: a}, conditions: [{type: Accepted, status: 'True', observedGeneration: 0}]}]
      - Progressing
      - 'parent a: its controller has not seen the latest change yet'
    - - parents:
          - {parentRef: {name: a, namespace: kinds}, conditions: [{type: Accepted, status: 'True'}]}
          - {parentRef: {name: b}, conditions: [{type: Accepted, status: 'True'}]}
          - {parentRef: {name: former}, conditions: [{type: Accepted, status: 'False'}]}
      - Ready
      - in place
- object: {apiVersion: argoproj.io/v1, kind: Rollout, spec: {replicas: 1}}
  steps:
    - [{observedGeneration: '1', phase: Paused, message: CanaryPauseStep}, Progressing, 'status.phase is Paused: CanaryPauseStep']
    - [{observedGeneration: '1', phase: Healthy}, Ready, in place]
    - [{observedGeneration: '1', phase: Degraded, message: aborted}, Failed, 'status.phase is Degraded: aborted']
    - - observedGeneration: 7d8f9c5b4
        conditions: [{type: Available, status: 'True'}, {type: Progressing, status: 'True', reason: NewReplicaSetAvailable}]
      - Ready
      - in place
- object: {apiVersion: postgresql.cnpg.io/v1, kind: Cluster, spec: {instances: 3}}
  steps:
    - [{phase: Setting up primary}, Progressing, status.phase is Setting up primary]
    - [{phase: Cluster in healthy state, readyInstances: 2}, Progressing, 'status.readyInstances is 2, not 3']
    - [{phase: Cluster in healthy state, readyInstances: 3}, Ready, in place]
- object: {apiVersion: monitoring.coreos.com/v1, kind: Alertmanager, spec: {replicas: 2}}
  steps:
    - [{conditions: [{type: Available, status: Degraded, reason: SomePodsNotReady}]}, Progressing, SomePodsNotReady]
    - [{conditions: [{type: Available, status: 'True'}, {type: Reconciled, status: 'False'}]}, Progressing, Reconciled is False]
    - [{conditions: [{type: Available, status: 'True'}, {type: Reconciled, status: 'True'}]}, Ready, in place]
- object: {apiVersion: pkg.crossplane.io/v1, kind: Provider, spec: {package: x}}
  steps:
    - [{conditions: [{type: Installed, status: 'True'}, {type: Healthy, status: 'False'}]}, Progressing, Healthy is False]
    - [{conditions: [{type: Installed, status: 'True'}, {type: Healthy, status: 'True'}]}, Ready, in place]
- object: {apiVersion: s3.aws.upbound.io/v1, kind: Bucket, spec: {forProvider: {region: x}}}
  steps:
    - [{conditions: [{type: Ready, status: 'True'}, {type: Synced, status: 'False', reason: ReconcileError}]}, Progressing, ReconcileError]
    - [{conditions: [{type: Ready, status: 'True'}, {type: Synced, status: 'True'}]}, Ready, in place]
- object: {apiVersion: operators.coreos.com/v1, kind: Subscription, spec: {installPlanApproval: Manual}}
  steps:
    - [{state: UpgradePending, conditions: [{type: InstallPlanPending, status: 'True', reason: RequiresApproval}]}, Progressing, UpgradePending]
    - [{state: UpgradePending, installedCSV: x, conditions: [{type: InstallPlanPending, status: 'True', reason: RequiresApproval}]}, Ready, in place]
    - [{conditions: [{type: InstallPlanFailed, status: 'True'}]}, Failed, InstallPlanFailed is True]
    - [{state: AtLatestKnown}, Ready, in place]
"#;

#[tokio::test]
async fn widely_used_kinds_are_judged_as_their_own_projects_mean_them() {
    // A member of its own, since these rules go by the projects' real groups.
    let (hub, member) = tokio::join!(shared_hub(), ControlPlane::bare());
    let scene = Scene::on(hub, &member, "kinds", &[]).await;
    let stories = yaml(STORIES);
    let object = |story: &Value| with(story["object"].clone(), "/metadata/name", "it");
    let objects: Vec<_> = items(&stories).iter().map(object).collect();
    for object in &objects {
        install(&member, text(&object["apiVersion"]).trim_end_matches("/v1"), text(&object["kind"]), free()).await;
    }
    for (story, object) in items(&stories).iter().zip(&objects) {
        scene.ship(json!([object]), "Progressing/NotYetAvailable").await;
        for step in items(&story["steps"]) {
            report(&scene, object, step[0].clone()).await;
            shows(&scene, text(&step[1]), text(&step[2])).await;
        }
    }

    // A Bundle can still ignore a condition, or bring a rule of its own.
    let gateway = &objects[0];
    scene.ship(json!([gateway]), "Progressing/NotYetAvailable").await;
    let conditions = yaml("[{type: Accepted, status: 'True'}, {type: Programmed, status: 'False', reason: NoAddress}]");
    report(&scene, gateway, json!({"conditions": conditions})).await;
    shows(&scene, "Progressing", "NoAddress").await;
    scene.ship(json!({"resources": [gateway], "ignoreConditions": [{"reason": "NoAddress"}]}), "Ready").await;
    scene.ship(json!({"resources": [gateway], "health": [{"kind": "Gateway", "ready": "true"}]}), "Ready").await;
}

#[tokio::test]
async fn a_paused_deployment_is_ready_and_says_so() {
    let scene = Scene::new("paused-web").await;
    scene.ship(json!([deployment("v1")]), "Ready").await;
    let status = scene.ship(json!([with(deployment("missing"), "/spec/paused", true)]), "Ready").await;
    assert_eq!(status["message"], "1 object in place; Deployment paused-web/web is paused");
    scene.ship(json!([with(deployment("missing"), "/spec/paused", false)]), "Progressing").await;
}

#[tokio::test]
async fn a_budget_that_wants_more_pods_than_there_are_is_ready() {
    let scene = Scene::new("big-budget").await;
    let spec = json!({"minAvailable": 2, "selector": {"matchLabels": {"app": "Deployment"}}});
    scene
        .order("app", json!([deployment("v1"), with(object("policy/v1", "PodDisruptionBudget", "web"), "/spec", spec)]))
        .await;
    scene.becomes("policy/v1/poddisruptionbudgets/web", "/status/currentHealthy", 1).await;
    scene.app_reaches("Ready").await;
    consistently("it stays Ready", A_WHILE, || async { scene.app_until("any", |_| true).await["state"] == "Ready" })
        .await;
}

#[tokio::test]
async fn a_workload_or_a_hook_whose_pods_cannot_be_created_gives_the_cause() {
    let scene = Scene::new("refused-pods").await;
    let as_nobody = |workload: Value| with(workload, "/spec/template/spec/serviceAccountName", "nobody");
    let names_it = |message: &Value| text(message).contains("serviceaccount \"nobody\" not found");
    let plain = [job("plain", "v1"), workload("StatefulSet", "v1"), workload("DaemonSet", "v1")].map(as_nobody);
    scene.order("plain", json!(plain)).await;
    let hook = with(as_nobody(job("migrate", "v1")), "/metadata/annotations/helm.sh~1hook", "pre-install");
    let files = [CHART, ("templates/hook.yaml", &documents([&hook])), ("templates/a.yaml", &template("a", &["a: b"]))];
    scene.apply(json!({}), &files).await;

    let all_name_it =
        |status: &Value| items(&status["attention"]["first"]).iter().filter(|it| names_it(&it["message"])).count() == 3;
    scene.until("plain", EDGE, "every cause", all_name_it).await;
    let status = scene.app_until("the hook's cause", |status| names_it(&status["message"])).await;
    assert_has(&status["message"], "pre-install hook: it has not finished; FailedCreate: ");
}

#[tokio::test]
async fn health_rules_in_the_hubs_settings_hold_for_every_bundle_that_has_none_of_its_own() {
    let hub = fairlead_e2e::Hub::start().await;
    let scene = Scene::on(&hub, fairlead_e2e::shared_member(0).await, "shared-rules", &[]).await;
    scene.ship(json!([config_map("a", "1")]), "Ready").await;
    let own = json!({"resources": [config_map("b", "1")], "health": [{"kind": "ConfigMap", "ready": "true"}]});
    scene.ship_as("own", own, "Ready").await;
    let settings = with(
        object("v1", "ConfigMap", "fairlead-config"),
        "/data/health",
        "- {kind: ConfigMap, ready: \"data.key == '2'\"}",
    );
    hub.plane.create("/api/v1/namespaces/fairlead-system/configmaps", settings).await;
    let is_waiting =
        |status: &Value| fairlead_shared::json::text(&status["message"]).contains("waiting for `data.key == '2'`");
    scene.app_until("the rule holds", is_waiting).await;
    scene.ship(json!([config_map("a", "2")]), "Ready").await;
    scene.reaches("own", EDGE, "Ready").await;
}
