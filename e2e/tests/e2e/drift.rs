//! Drift is seen, explained and repaired; what the server and its controllers do is not drift.

use fairlead_e2e::{consistently, eventually};
use fairlead_shared::json::items;
use serde_json::{Value, json};

use crate::scene::*;

fn under(policy: Value, resources: Value) -> Value {
    json!({"policy": policy, "resources": resources})
}

#[tokio::test]
async fn a_hand_edit_and_a_hand_deletion_are_repaired_and_explained() {
    let scene = Scene::new("repair").await;
    scene.ship(json!([config_map("a", "1"), config_map("b", "1")]), "Ready").await;
    let requests = scene.settled().await;
    scene.edit("configmaps/a", json!({"data": {"key": "edited", "theirs": "stays"}})).await;
    scene.becomes("configmaps/a", "/data", json!({"key": "1", "theirs": "stays"})).await;
    let repair = scene.app_until("counted", |status| status["repairs"] == 1).await["lastRepair"].clone();
    assert!(repair["at"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok());
    let expected = json!({"kind": "ConfigMap", "namespace": "repair", "name": "a", "path": "/data/key", "wanted": "\"1\"", "found": "\"edited\"", "by": "a-person"});
    assert_eq!(without(repair, "/at"), expected);
    assert_eq!(scene.settled().await - requests, 3, "one apply, its Event, and the count in the record");

    scene.delete("configmaps/b").await;
    scene.becomes("configmaps/b", "/data/key", "1").await;
    scene.app_until("counted", |status| status["repairs"] == 2 && status["state"] == "Ready").await;
}

#[tokio::test]
async fn removing_our_label_or_all_our_marks_is_noticed_and_repaired() {
    let scene = Scene::new("unlabel").await;
    scene.ship(json!([config_map("a", "1")]), "Ready").await;
    let uid = scene.uid("configmaps/a").await;
    for metadata in [json!({"labels": null}), json!({"labels": null, "annotations": null, "managedFields": [{}]})] {
        scene.edit("configmaps/a", json!({"metadata": metadata})).await;
        scene.becomes("configmaps/a", "/metadata/labels/fairlead.dev~1managed", "true").await;
    }
    scene.edit("configmaps/a", json!({"data": null})).await;
    scene.becomes("configmaps/a", "/data/key", "1").await;
    scene.assert_survives("configmaps/a", &uid).await;
}

#[tokio::test]
async fn values_that_the_server_rewrites_defaults_or_drops_are_no_drift_and_cost_no_request() {
    let scene = Scene::new("rewritten").await;
    let mut web = with(deployment("v1"), "/spec/template/spec/hostNetwork", false);
    web["spec"]["template"]["metadata"]["creationTimestamp"] = Value::Null;
    web["spec"]["template"]["spec"]["containers"][0] = yaml(
        "{name: main, image: v1, args: [], env: [{name: A, value: ''}], ports: [{containerPort: 80}], \
         resources: {limits: {cpu: 1000m, memory: 1024Mi}, requests: {cpu: 0.5}}}",
    );
    let service = with(
        object("v1", "Service", "web"),
        "/spec",
        yaml("{clusterIP: '', ports: [{port: 80, nodePort: null}], type: NodePort}"),
    );
    let spec = under(
        json!({"comparison": "Full"}),
        json!([with(web, "/status", json!({"replicas": 9})), service, secret("s", "value")]),
    );
    scene.ship(spec, "Ready").await;
    let requests = scene.settled().await;

    // New pods make the controller write the Deployment's status several times.
    scene.kubectl(&["delete", "pods", "--all"]).await;
    scene.app_reaches("Ready").await;
    scene.settled().await;
    assert!(
        scene.agent.requests()[requests..].iter().all(|request| request.resource == "pods"),
        "{:#?}",
        &scene.agent.requests()[requests..]
    );

    scene.without_agent(async {}).await;
    let asked: Vec<_> = scene
        .agent
        .requests()
        .into_iter()
        .skip(requests)
        .filter(|it| it.uri.contains("/namespaces/rewritten/") && it.resource != "pods")
        .collect();
    assert!(asked.is_empty(), "a restart needs only its lists: {asked:#?}");
    assert_eq!(scene.app_reaches("Ready").await["repairs"], Value::Null);
}

#[tokio::test]
async fn what_an_injector_or_a_controller_fills_in_is_no_drift_and_is_never_emptied() {
    let scene = Scene::new("filled").await;
    let hook = |name: &str, client: Value| json!({"name": name, "clientConfig": with(client, "/url", "https://127.0.0.1:1/"), "sideEffects": "None", "admissionReviewVersions": ["v1"]});
    let hooks = [hook("absent.filled.test", json!({})), hook("empty.filled.test", json!({"caBundle": ""}))];
    let role = |name: &str| object("rbac.authorization.k8s.io/v1", "ClusterRole", name);
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]);
    let aggregation = json!({"clusterRoleSelectors": [{"matchLabels": {"filled": "yes"}}]});
    let resources = |version: &str| {
        let objects = [
            with(
                object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "filled"),
                "/webhooks",
                json!(hooks),
            ),
            with(with(role("filled"), "/aggregationRule", aggregation.clone()), "/rules", json!([])),
            with(object("v1", "ServiceAccount", "empty"), "/imagePullSecrets", json!([])),
            with(object("v1", "ServiceAccount", "listed"), "/imagePullSecrets", json!([{"name": "ours"}])),
        ];
        under(
            json!({"comparison": "Full"}),
            objects.map(|object| with(object, "/metadata/labels/version", version)).into(),
        )
    };
    scene.ship(resources("1"), "Ready").await;

    let (webhooks, aggregate) = (
        "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/filled",
        "/apis/rbac.authorization.k8s.io/v1/clusterroles/filled",
    );
    let injected = hooks.clone().map(|hook| with(hook, "/clientConfig/caBundle", "Y2E="));
    scene.member.merge_patch(webhooks, "some-injector", json!({"webhooks": injected})).await;
    scene
        .member
        .apply(&with(with(role("filled-part"), "/metadata/labels/filled", "yes"), "/rules", rules.clone()).to_string())
        .await;
    let pull_secrets =
        [("empty", json!([{"name": "theirs"}])), ("listed", json!([{"name": "ours"}, {"name": "theirs"}]))];
    for (name, secrets) in &pull_secrets {
        scene
            .member
            .merge_patch(
                &scene.at(&format!("serviceaccounts/{name}")),
                "some-controller",
                json!({"imagePullSecrets": secrets}),
            )
            .await;
    }
    scene.becomes(aggregate, "/rules", rules.clone()).await;
    scene.settled().await;

    assert_eq!(scene.ship(resources("2"), "Ready").await["repairs"], Value::Null);
    assert!(
        items(&scene.live(webhooks).await["webhooks"]).iter().all(|hook| hook["clientConfig"]["caBundle"] == "Y2E=")
    );
    let managers = scene.live(aggregate).await["metadata"]["managedFields"].clone();
    assert!(items(&managers).iter().all(|it| it["manager"] != "fairlead" || it["fieldsV1"]["f:rules"].is_null()));
    assert_eq!(scene.live(aggregate).await["rules"], rules);
    for (name, secrets) in pull_secrets {
        assert_eq!(scene.live(&format!("serviceaccounts/{name}")).await["imagePullSecrets"], secrets);
    }
}

#[tokio::test]
async fn an_autoscalers_count_never_dips_but_scaling_by_hand_is_drift() {
    let scene = Scene::new("autoscaled").await;
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let autoscaler = with(
        object("autoscaling/v2", "HorizontalPodAutoscaler", "web"),
        "/spec",
        json!({"scaleTargetRef": target, "minReplicas": 3, "maxReplicas": 5}),
    );
    scene.ship(json!([deployment("v1"), autoscaler]), "Ready").await;
    // With no metrics, the real controller still scales up to the minimum.
    scene.becomes(WEB, "/spec/replicas", 3).await;
    let from = scene.live(WEB).await["metadata"]["resourceVersion"].as_str().unwrap().to_owned();

    assert_eq!(scene.ship(json!([deployment("v2"), autoscaler]), "Ready").await["repairs"], Value::Null);
    scene.kubectl(&["scale", "deployment", "web", "--replicas=4"]).await;
    let repair = scene.app_until("repaired", |status| status["repairs"] == 1).await["lastRepair"].clone();
    assert_eq!((&repair["by"], &repair["wanted"], &repair["found"]), (&json!("kubectl"), &json!("3"), &json!("4")));
    scene.ship(json!([without(deployment("v3"), "/spec/replicas"), autoscaler]), "Ready").await;

    let history = scene
        .kubectl(&[
            "get",
            "--raw",
            &format!("{}?watch=1&timeoutSeconds=1&resourceVersion={from}", scene.at("apps/v1/deployments/")),
        ])
        .await;
    let counts: Vec<_> =
        history.lines().map(|event| yaml(event)["object"]["spec"]["replicas"].as_i64().unwrap()).collect();
    assert!(counts.len() > 3 && counts.iter().all(|count| *count >= 3), "{counts:?}");

    // Once it has no autoscaler, the manifest's count holds again.
    scene.ship(json!([deployment("v4")]), "Ready").await;
    scene.becomes(WEB, "/spec/replicas", 1).await;
    scene.stays(WEB, "/spec/replicas", 1).await;
}

/// Scales `web` as an autoscaler with this field manager does, and checks that the count stands.
async fn autoscale(scene: &Scene<'_>, manager: &str, count: u32) {
    scene.member.merge_patch(&format!("{}/scale", scene.at(WEB)), manager, json!({"spec": {"replicas": count}})).await;
    scene.stays(WEB, "/spec/replicas", count).await;
}

async fn scale_by_hand(scene: &Scene<'_>, count: u32) {
    scene.kubectl(&["scale", "deployment", "web", &format!("--replicas={count}")]).await;
}

#[tokio::test]
async fn an_autoscaler_of_any_name_stands_and_scaling_by_hand_is_drift_across_restarts() {
    let scene = Scene::new("any-autoscaler").await;
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec = json!({"scaleTargetRef": target, "minReplicas": 1, "maxReplicas": 9});
    let autoscaler = with(object("autoscaling/v2", "HorizontalPodAutoscaler", "web"), "/spec", spec);
    scene.ship(json!([deployment("v1"), autoscaler]), "Ready").await;
    autoscale(&scene, "vpa-recommender", 2).await;
    autoscale(&scene, "kubelite", 3).await;

    // The second restart finds a record that was written while the autoscaler owned the count.
    scene.without_agent(async {}).await;
    scene.without_agent(async {}).await;
    for by_hand in [5, 0] {
        scale_by_hand(&scene, by_hand).await;
        scene.becomes(WEB, "/spec/replicas", 3).await;
        scene.settled().await;
        scene.without_agent(async {}).await;
    }

    autoscale(&scene, "kubelite", 4).await;
    scene.without_agent(async {}).await;
    scene.without_agent(scale_by_hand(&scene, 7)).await;
    scene.app_until("repaired", |status| status["lastRepair"]["found"] == "7").await;
    assert_ne!(scene.live(WEB).await["spec"]["replicas"], 7);
}

#[tokio::test]
async fn an_autoscaler_with_no_horizontal_one_may_pause_and_go_to_zero() {
    let scene = Scene::new("scaled-object").await;
    let mut crd = widget_crd("keda.test", "Namespaced", &[("v1", true)]);
    crd["metadata"]["name"] = "scaledobjects.keda.test".into();
    crd["spec"]["names"] = json!({"kind": "ScaledObject", "plural": "scaledobjects"});
    let scaled_object = with(object("keda.test/v1", "ScaledObject", "web"), "/spec/scaleTargetRef/name", "web");
    scene.ship(json!([crd, deployment("v1"), scaled_object]), "Ready").await;
    autoscale(&scene, "keda", 2).await;
    scale_by_hand(&scene, 5).await;
    scene.becomes(WEB, "/spec/replicas", 2).await;

    autoscale(&scene, "keda", 0).await;
    scene.without_agent(async {}).await;
    assert_eq!(scene.ship(json!([crd, deployment("v2"), scaled_object]), "Ready").await["repairs"], 1);
    assert_eq!(scene.live(WEB).await["spec"]["replicas"], 0);

    // With nothing that targets the workload, the same write is drift.
    scene.ship(json!([crd, deployment("v2")]), "Ready").await;
    scene.becomes(WEB, "/spec/replicas", 1).await;
    scene.member.merge_patch(&format!("{}/scale", scene.at(WEB)), "keda", json!({"spec": {"replicas": 2}})).await;
    scene.becomes(WEB, "/spec/replicas", 1).await;
}

#[tokio::test]
async fn full_comparison_reports_and_removes_an_added_variable_and_partial_leaves_it() {
    let scene = Scene::new("comparison").await;
    const ENV: &str = "/spec/template/spec/containers/0/env";
    scene.ship(json!([deployment("v1")]), "Ready").await;
    scene.kubectl(&["set", "env", "deployment/web", "DEBUG=1", "MORE=2"]).await;
    scene.kubectl(&["rollout", "restart", "deployment/web"]).await;
    scene.stays(WEB, &format!("{ENV}/0/name"), "DEBUG").await;

    let status = scene
        .ship(under(json!({"comparison": "Full", "mode": "ReportDrift"}), json!([deployment("v1")])), "Drifted")
        .await;
    let drift = &status["attention"]["first"][0]["drift"];
    assert_eq!(
        (&drift["total"], &drift["first"][0]["path"], &drift["first"][0]["by"]),
        (&json!(2), &json!(format!("{ENV}/0")), &json!("kubectl-set"))
    );

    scene.ship(under(json!({"comparison": "Full"}), json!([deployment("v1")])), "Ready").await;
    let live = scene.live(WEB).await;
    assert_eq!(live.pointer(ENV), None);
    assert!(live["spec"]["template"]["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"].is_string());
}

#[tokio::test]
async fn a_field_swapped_for_its_alternative_is_repaired() {
    let scene = Scene::new("swapped").await;
    const ENV: &str = "/spec/template/spec/containers/0/env";
    scene.ship(json!([with(deployment("v1"), ENV, json!([{"name": "A", "value": "1"}]))]), "Ready").await;
    let swap = json!([{"op": "replace", "path": format!("{ENV}/0"), "value": {"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}}]);
    scene.kubectl(&["patch", "deployment", "web", "--type=json", "-p", &swap.to_string()]).await;
    scene.becomes(WEB, ENV, json!([{"name": "A", "value": "1"}])).await;
}

#[tokio::test]
async fn a_rival_is_named_and_not_fought() {
    let scene = Scene::new("contested").await;
    scene.ship(json!([config_map("a", "1"), config_map("b", "1")]), "Ready").await;
    let requests = scene.settled().await;
    let rival = async {
        loop {
            scene.member.merge_patch(&scene.at("configmaps/a"), "the-rival", json!({"data": {"key": "mine"}})).await;
            tokio::time::sleep(A_WHILE / 100).await;
        }
    };
    let observe = async {
        assert_has(&scene.app_reaches("Drifted/Contested").await["message"], "the-rival changes /data/key back");
        tokio::time::sleep(A_WHILE * 2).await;
        let applies = scene.writes_since(requests).into_iter().filter(|write| write.contains("/configmaps/a")).count();
        assert!((10..40).contains(&applies), "{applies} applies");
        scene.edit("configmaps/b", json!({"data": {"key": "edited"}})).await;
        scene.becomes("configmaps/b", "/data/key", "1").await;
    };
    tokio::select! { _ = rival => {}, () = observe => {} }
    // It has not given up.
    scene.becomes("configmaps/a", "/data/key", "1").await;
}

#[tokio::test]
async fn a_hold_suspends_repair_until_its_time_and_shows_in_status() {
    let scene = Scene::new("held").await;
    scene.ship(json!([config_map("a", "1")]), "Ready").await;
    let hold = |until: String| json!({"metadata": {"annotations": {"fairlead.dev/hold-until": until}}, "data": {"key": "hotfix"}});
    scene.edit("configmaps/a", hold("tomorrow".into())).await;
    assert_has(&scene.app_reaches("Drifted/Held").await["message"], "is not a time such as");
    scene.edit("configmaps/a", hold("2100-01-01T01:00:00+01:00".into())).await;
    scene.app_until("held", |status| status["attention"]["first"][0]["heldUntil"] == "2100-01-01T00:00:00Z").await;
    scene.stays("configmaps/a", "/data/key", "hotfix").await;

    let until = jiff::Timestamp::now() + A_WHILE;
    scene.edit("configmaps/a", hold(until.to_string())).await;
    scene.becomes("configmaps/a", "/data/key", "1").await;
    assert!(jiff::Timestamp::now() >= until);
    scene.app_reaches("Ready").await;
}

#[tokio::test]
async fn a_secrets_values_appear_nowhere() {
    let scene = Scene::new("hidden").await;
    // Each with its base64.
    let values = [
        "hunter2-wanted",
        "aHVudGVyMi13YW50ZWQ",
        "hunter2-edited",
        "aHVudGVyMi1lZGl0ZWQ",
        "hunter2-invalid",
        "aHVudGVyMi1pbnZhbGlk",
    ];
    let report = json!({"mode": "ReportDrift"});
    let mut said = Vec::new();
    scene.ship(under(report.clone(), json!([secret("s", values[0]), config_map("leaky", values[0])])), "Ready").await;
    scene.edit("secrets/s", json!({"stringData": {"key": values[2]}})).await;
    scene.edit("configmaps/leaky", json!({"data": {"key": "other"}})).await;
    said.push(scene.app_until("both drift", |status| status["objects"]["drifted"] == 2).await.to_string());
    assert_has(&said[0], r#""path":"/data/key","wanted":"(hidden)""#);
    said.push(scene.hubctl(&["status", "app"]).await);
    said.push(scene.ship(json!([secret("s", values[0])]), "Ready").await.to_string());

    // A policy that quotes what it refuses, in a form that no list of values could catch.
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"], "resourceNames": ["quoted"]});
    let validation =
        json!({"expression": "false", "messageExpression": "'no: ' + string(object.data.key).upperAscii()"});
    let policy = |kind| object("admissionregistration.k8s.io/v1", kind, "hidden");
    scene
        .member
        .apply(
            &with(
                policy("ValidatingAdmissionPolicy"),
                "/spec",
                json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}),
            )
            .to_string(),
        )
        .await;
    scene
        .member
        .apply(
            &with(
                policy("ValidatingAdmissionPolicyBinding"),
                "/spec",
                json!({"policyName": "hidden", "validationActions": ["Deny"]}),
            )
            .to_string(),
        )
        .await;
    let probe = secret("quoted", "x").to_string();
    eventually("the policy holds", || async {
        scene.member.try_kubectl_with(&["create", "--dry-run=server", "-f", "-"], &probe).await.is_err()
    })
    .await;
    let invalid = with(
        with(object("v1", "Secret", "bad"), "/type", "kubernetes.io/dockerconfigjson"),
        "/stringData/.dockerconfigjson",
        values[4],
    );
    let label = with(config_map("label", "1"), "/metadata/labels/a", format!("{}!", values[4]));
    scene.order("app", json!([invalid, secret("quoted", values[4]), label])).await;
    said.push(scene.app_until("all fail", |status| status["objects"]["failed"] == 3).await.to_string());
    assert_has(said.last().unwrap(), "data[.dockerconfigjson]");

    eventually("there are Events", || async {
        scene.events().await.iter().filter(|it| it.starts_with("Failed")).count() == 3
    })
    .await;
    said.extend(scene.events().await);
    said.extend([scene.agent.process.log(), scene.hub.process.log(), scene.agent.admin("/metrics").await.unwrap()]);
    said.push(scene.get("bundles", "app").await.unwrap()["status"].to_string());
    for (value, text) in values.iter().flat_map(|value| said.iter().map(move |text| (value, text))) {
        assert!(!text.to_lowercase().contains(&value.to_lowercase()), "{value} is in {text}");
    }
}

#[tokio::test]
async fn each_deed_leaves_an_event_and_nothing_else_does() {
    let scene = Scene::new("events").await;
    scene.ship(json!([config_map("a", "1"), config_map("b", "1"), config_map("same", "1")]), "Ready").await;
    scene.ship(json!([config_map("a", "2"), config_map("same", "1")]), "Ready").await;
    scene.edit("configmaps/a", json!({"data": {"key": "edited"}})).await;
    scene.becomes("configmaps/a", "/data/key", "2").await;
    scene.settled().await;
    scene.without_agent(async {}).await;
    scene.ship(json!([config_map("a", "2"), config_map("same", "1"), config_map("Bad", "1")]), "Failed").await;

    let deeds = async || -> Vec<_> {
        scene.events().await.iter().map(|event| event.split(':').next().unwrap().to_owned()).collect()
    };
    let expected = ["Created a", "Created b", "Created same", "DriftRepaired a", "Failed Bad", "Pruned b", "Updated a"];
    eventually("each has its Event", || async { Some(deeds().await).filter(|deeds| *deeds == expected) }).await;
    consistently("a retry adds none", A_WHILE * 3, || async { deeds().await == expected }).await;
    assert_has(&scene.events().await[3], r#"Bundle app: repaired drift: /data/key is "edited", not "2" (by a-person)"#);
}
