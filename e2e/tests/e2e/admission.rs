//! A Bundle that stands in the API server's way can be undone, and holds up no other.

use fairlead_e2e::{
    ControlPlane,
    admission::{Backend, webhook_path},
    eventually, shared_hub,
};
use serde_json::{Value, json};

use crate::scene::*;

async fn until_refused(scene: &Scene<'_>) {
    let probe = ["-n", &scene.name, "create", "secret", "generic", "probe", "--dry-run=server"];
    eventually("Secrets are refused", || async { scene.member.try_kubectl(&probe).await.is_err() }).await;
}

#[tokio::test]
async fn a_webhook_that_refuses_the_agents_records_stops_no_other_bundle_and_no_fix() {
    let (hub, member) = tokio::join!(shared_hub(), ControlPlane::bare());
    let scene = Scene::on(hub, &member, "closed-on-secrets", &[]).await;
    let backend = Backend::missing();
    let webhook = backend.webhook("gate", &["secrets", "leases"]);
    scene.ship(json!([webhook]), "Ready").await;
    until_refused(&scene).await;
    scene.ship_as("other", json!([config_map("a", "1")]), "Ready").await;
    scene.without_agent(async {}).await;
    scene.remove("other").await;
    // Only the agent's own are let through.
    until_refused(&scene).await;

    // The exemption must not keep the webhook from going.
    let mended = with(with(webhook, "/webhooks/0/name", "mended.test.dev"), "/webhooks/0/failurePolicy", "Ignore");
    scene.ship(json!([mended, secret("works", "1")]), "Ready").await;
    assert_eq!(scene.live(&webhook_path("gate")).await["webhooks"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_webhook_that_refuses_everything_is_undone_by_a_fix_a_rollback_or_a_deletion() {
    let (hub, member) = tokio::join!(shared_hub(), ControlPlane::bare());
    let scene = Scene::on(hub, &member, "closed-on-all", &[]).await;
    let backend = Backend::missing();
    let webhook = backend.webhook("gate", &["*"]);
    let spec = |value: &str, webhook: &[Value]| {
        let first = json!({"name": "first", "resources": [config_map("first", value)]});
        json!({"components": [first, {"name": "gate", "resources": webhook, "allowEmpty": true}]})
    };
    let break_it = async |value: &str| {
        scene.ship(spec(value, std::slice::from_ref(&webhook)), "Ready").await;
        until_refused(&scene).await;
    };
    scene.ship(spec("good", &[]), "Ready").await;

    break_it("bad").await;
    scene.hubctl(&["rollback", "app", "--to", "1"]).await;
    scene.becomes("configmaps/first", "/data/key", "good").await;
    assert_eq!(scene.find(&webhook_path("gate")).await, None);

    break_it("bad again").await;
    scene.ship(spec("fixed", &[with(webhook.clone(), "/webhooks/0/failurePolicy", "Ignore")]), "Ready").await;

    // The component that goes first is refused by one that goes later.
    let mut reversed = spec("fixed", std::slice::from_ref(&webhook));
    reversed["components"].as_array_mut().unwrap().reverse();
    scene.ship(reversed, "Ready").await;
    until_refused(&scene).await;
    scene.without_agent(async {}).await;
    scene.remove("app").await;
    assert_eq!((scene.find(&webhook_path("gate")).await, scene.find("configmaps/first").await), (None, None));
}

#[tokio::test]
async fn an_admission_policy_that_refuses_everything_is_named_and_can_be_rolled_back() {
    let (hub, member) = tokio::join!(shared_hub(), ControlPlane::bare());
    let scene = Scene::on(hub, &member, "policy-closed", &[]).await;
    let rule =
        json!({"apiGroups": [""], "apiVersions": ["*"], "operations": ["*"], "resources": ["secrets", "configmaps"]});
    let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false", "message": "never"}]});
    let admission = |kind, spec| with(object("admissionregistration.k8s.io/v1", kind, "deny"), "/spec", spec);
    let policy = admission("ValidatingAdmissionPolicy", spec);
    let binding =
        admission("ValidatingAdmissionPolicyBinding", json!({"policyName": "deny", "validationActions": ["Deny"]}));
    scene.ship(json!([config_map("a", "good")]), "Ready").await;
    scene.ship(json!([config_map("a", "bad"), policy, binding]), "Ready").await;
    until_refused(&scene).await;
    let refused = scene.ship_as("other", json!([config_map("b", "1")]), "Failed").await;
    assert_has(&refused["message"], "ValidatingAdmissionPolicy 'deny' with binding 'deny' denied request: never");
    scene.hubctl(&["rollback", "app", "--to", "1"]).await;
    scene.becomes("configmaps/a", "/data/key", "good").await;
}

#[tokio::test]
async fn a_repair_does_not_wait_for_bundles_that_hang_on_a_webhook() {
    let (hub, member) = tokio::join!(shared_hub(), ControlPlane::bare());
    let scene = Scene::on(hub, &member, "hanging", &[]).await;
    scene.ship(json!([config_map("a", "1")]), "Ready").await;
    let backend = Backend::hanging();
    member
        .apply(&with(backend.webhook("slow", &["serviceaccounts"]), "/webhooks/0/timeoutSeconds", 30).to_string())
        .await;
    for bundle in 0..10 {
        let accounts: Vec<_> =
            (0..16).map(|index| object("v1", "ServiceAccount", &format!("a-{bundle}-{index}"))).collect();
        scene.order(&format!("stuck-{bundle}"), json!(accounts)).await;
    }
    let records = format!("/api/v1/namespaces/{}/secrets?labelSelector=fairlead.dev/record", scene.agent.namespace);
    eventually("all have begun", || async { scene.live(&records).await["items"].as_array().unwrap().len() == 11 })
        .await;
    scene.edit("configmaps/a", json!({"data": {"key": "edited"}})).await;
    scene.becomes("configmaps/a", "/data/key", "1").await;
    // The audit log has a request once it has been answered.
    let answered = scene.writes_since(0).into_iter().filter(|write| write.contains("/serviceaccounts/"));
    assert_eq!(answered.count(), 0, "the repair should come before any of the stuck requests has ended");
}

#[tokio::test]
async fn what_pod_security_refuses_fails_with_its_words_and_prunes_nothing() {
    let scene = Scene::new("pod-security").await;
    scene.ship(json!([deployment("v1"), config_map("old", "1")]), "Ready").await;
    scene.kubectl(&["label", "namespace", &scene.name, "pod-security.kubernetes.io/enforce=baseline"]).await;
    let privileged = with(deployment("v2"), "/spec/template/spec/hostNetwork", true);
    let pod = with(object("v1", "Pod", "bare"), "/spec", privileged["spec"]["template"]["spec"].clone());
    for (object, state) in [(privileged, "Progressing"), (pod, "Failed")] {
        scene.ship(json!([object]), state).await;
        scene.app_until("it has the cause", |it| it["message"].to_string().contains("violates PodSecurity")).await;
        assert!(scene.find("configmaps/old").await.is_some());
    }
    scene.ship(json!([deployment("v3")]), "Ready").await;
    scene.goes("configmaps/old").await;
}

#[tokio::test]
async fn an_agent_that_is_throttled_delivers_and_prunes_and_still_sees_what_a_cascade_would_take() {
    let (hub, member) = tokio::join!(shared_hub(), ControlPlane::bare());
    install_widgets(&member, "throttled.test").await;
    let scene = Scene::on(hub, &member, "throttled", &[]).await;
    // Administrators are never throttled, so the agent becomes a service account with room for one request at a time.
    let flow = |kind, spec| with(object("flowcontrol.apiserver.k8s.io/v1", kind, "narrow"), "/spec", spec);
    let limited =
        json!({"nominalConcurrencyShares": 1, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}});
    let wide = json!({"nominalConcurrencyShares": 10_000, "limitResponse": {"type": "Reject"}});
    let rule = json!({
        "subjects": [{"kind": "ServiceAccount", "serviceAccount": {"namespace": scene.name, "name": "agent"}}],
        "resourceRules": [{"verbs": ["list", "patch", "delete"], "apiGroups": ["", "throttled.test"],
            "resources": ["configmaps", "widgets"], "namespaces": ["*"]}],
    });
    let objects = [
        flow("PriorityLevelConfiguration", json!({"type": "Limited", "limited": limited})),
        with(flow("PriorityLevelConfiguration", json!({"type": "Limited", "limited": wide})), "/metadata/name", "wide"),
        flow(
            "FlowSchema",
            json!({"matchingPrecedence": 2, "priorityLevelConfiguration": {"name": "narrow"}, "rules": [rule]}),
        ),
    ];
    member.apply(&documents(&objects)).await;
    let account = scene.demote_agent("cluster-admin").await;

    let maps: Vec<_> = (0..8).map(|index| config_map(&format!("map-{index}"), "1")).collect();
    scene.ship(json!(maps), "Ready").await;
    let owner =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "map-1", "uid": scene.uid("configmaps/map-1").await});
    let kept = with(widget("throttled.test/v1", "kept"), "/metadata/annotations", json!({"fairlead.dev/keep": "true"}));
    scene.kubectl_apply(&with(kept, "/metadata/ownerReferences", json!([owner]))).await;
    let status = scene.ship(json!(maps[..1]), "Ready").await;
    assert_has(&status["kept"], "deleting it would delete Widget throttled/kept");
    assert_eq!(
        scene.kubectl(&["get", "configmaps", "-l", "fairlead.dev/managed", "-o", "name"]).await.lines().count(),
        2
    );
    assert!(member.requests(&account).iter().any(|request| request.code == 429), "nothing was throttled");
}
