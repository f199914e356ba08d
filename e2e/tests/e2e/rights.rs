//! A Work acts as its account, and can never reach the agent's own state.

use serde_json::{Value, json};

use crate::scene::*;

/// Makes an account that may do these things to ConfigMaps in the scene's namespace, and nothing else.
pub async fn account(scene: &Scene<'_>, name: &str, verbs: &[&str]) -> Value {
    let rbac = |kind| object("rbac.authorization.k8s.io/v1", kind, name);
    let role = with(rbac("Role"), "/rules", json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": verbs}]));
    let mut binding = with(
        rbac("RoleBinding"),
        "/roleRef",
        json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name}),
    );
    binding["subjects"] = json!([{"kind": "ServiceAccount", "name": name, "namespace": scene.name}]);
    scene.kubectl_apply(&json!({"apiVersion": "v1", "kind": "List", "items": [object("v1", "ServiceAccount", name), role, binding]})).await;
    json!({"namespace": scene.name, "name": name})
}

const ALL: &[&str] = &["get", "create", "patch", "delete"];

#[tokio::test]
async fn a_work_can_do_only_what_its_account_can() {
    let scene = Scene::new("accounts").await;
    let deployer = account(&scene, "deployer", ALL).await;
    let status = scene
        .ship(json!({"serviceAccount": deployer, "resources": [config_map("a", "1"), secret("s", "value")]}), "Failed")
        .await;
    assert_has(&status["message"], r#"User "system:serviceaccount:accounts:deployer" cannot patch resource "secrets""#);
    assert_eq!((scene.find("configmaps/a").await.is_some(), scene.find("secrets/s").await), (true, None));

    // Nor can it copy from what it may not read, or share what it may not apply.
    scene.ship_as("other", json!([secret("private", "value")]), "Ready").await;
    let copy = json!({"to": "/data/stolen", "from": {"apiVersion": "v1", "kind": "Secret", "name": "private", "path": "/data/key"}});
    let amend = json!([{"target": {"apiVersion": "v1", "kind": "ConfigMap", "name": "a"}, "copy": [copy]}]);
    let thief = json!({"serviceAccount": deployer, "components": [{"name": "wire", "amend": amend}]});
    scene.ship_as("thief", thief, "Failed/FailedToFindObjInMemberCluster").await;
    scene
        .ship_as("sharer", json!({"serviceAccount": deployer, "resources": [secret("private", "value")]}), "Failed")
        .await;
    assert_eq!(scene.live("configmaps/a").await["data"]["stolen"], Value::Null);

    // What it never made does not keep it from being removed.
    for bundle in ["thief", "sharer", "app"] {
        scene.remove(bundle).await;
    }
    assert_eq!((scene.find("configmaps/a").await, scene.find("secrets/private").await.is_some()), (None, true));
}

#[tokio::test]
async fn a_removal_whose_account_is_gone_says_so_and_does_not_fall_back_to_the_agents_rights() {
    let scene = Scene::new("account-gone").await;
    let deployer = account(&scene, "deployer", ALL).await;
    scene.ship(json!({"serviceAccount": deployer, "resources": [config_map("a", "1")]}), "Ready").await;
    scene.delete("serviceaccounts/deployer").await;
    scene.hubctl(&["delete", "app"]).await;
    assert_has(
        &scene.app_reaches("Removing/Removing").await["message"],
        "serviceAccount account-gone/deployer does not exist",
    );
    scene.ship_as("other", json!([config_map("b", "1")]), "Ready").await;
    assert!(scene.find("configmaps/a").await.is_some());

    account(&scene, "deployer", ALL).await;
    scene.goes("configmaps/a").await;
}

#[tokio::test]
async fn drift_that_the_account_may_not_look_into_is_reported_as_such() {
    let scene = Scene::new("account-blind").await;
    let deployer = account(&scene, "deployer", ALL).await;
    scene.ship(json!({"serviceAccount": deployer, "resources": [config_map("a", "1")]}), "Ready").await;
    account(&scene, "deployer", &["get"]).await;
    scene.without_agent(scene.edit("configmaps/a", json!({"data": {"key": "edited"}}))).await;
    assert_eq!(scene.app_reaches("Failed").await["attention"]["first"][0]["apply"], "FailedToRunDriftDetection");
}

#[tokio::test]
async fn the_agents_flags_bound_every_work() {
    let flags =
        ["--default-service-account", "bounded/fallback", "--allowed-service-accounts", "bounded/deployer,other/*"];
    let scene = Scene::with_flags("bounded", &flags).await;
    account(&scene, "fallback", ALL).await;
    scene.ship(json!([config_map("a", "1")]), "Ready").await;
    let admin = json!({"serviceAccount": account(&scene, "admin", ALL).await, "resources": [config_map("a", "2")]});
    assert_has(&scene.ship(admin, "Failed/AccountNotAllowed").await["message"], "bounded/admin is not in this agent's");
    scene
        .ship(
            json!({"serviceAccount": account(&scene, "deployer", ALL).await, "resources": [config_map("a", "3")]}),
            "Ready",
        )
        .await;

    let writes =
        scene.agent.requests().into_iter().filter(|request| request.is_write() && request.resource == "configmaps");
    let actors: Vec<_> = writes.map(|write| write.impersonated.unwrap_or_default()).collect();
    assert_eq!(actors, ["system:serviceaccount:bounded:fallback", "system:serviceaccount:bounded:deployer"]);
}

#[tokio::test]
async fn no_work_can_read_or_write_the_agents_key_or_records() {
    let scene = Scene::new("own-state").await;
    let own =
        |name: &str| json!({"apiVersion": "v1", "kind": "Secret", "namespace": scene.agent.namespace, "name": name});
    let identity = format!("/api/v1/namespaces/{}/secrets/fairlead-identity", scene.agent.namespace);
    let before = scene.live(&identity).await;
    scene.kubectl_apply(&config_map("a", "1")).await;
    let overwrite = |name| with(secret(name, "mine"), "/metadata/namespace", scene.agent.namespace.clone());
    let copy = json!({"to": "/data/key", "from": with(own("fairlead-identity"), "/path", "/data/key.pem")});
    let attempts = [
        json!({"name": "a", "resources": [overwrite("fairlead-identity")]}),
        json!({"name": "a", "resources": [overwrite("fairlead-record-other")]}),
        json!({"name": "a", "amend": [{"target": own("fairlead-identity"), "set": {"data": {"x": "eA=="}}}]}),
        json!({"name": "a", "amend": [{"target": {"apiVersion": "v1", "kind": "ConfigMap", "name": "a"}, "copy": [copy]}]}),
    ];
    for component in attempts {
        let status = scene.ship(json!({"policy": {"takeover": "Always"}, "components": [component]}), "Failed").await;
        assert_has(&status["message"], "is the agent's own");
    }
    let namespace = json!({"policy": {"takeover": "Always", "onRemove": "DeleteAll"}, "resources": [object("v1", "Namespace", &scene.agent.namespace)]});
    scene.ship(namespace, "Ready").await;
    assert_has(scene.hubctl_both(&["delete", "app", "--wait"]).await.unwrap().1, "it is the agent's own");
    assert_eq!(
        (scene.live(&identity).await, scene.live("configmaps/a").await["data"]["key"].clone()),
        (before, json!("1"))
    );
}

#[tokio::test]
async fn an_agent_with_only_the_rights_that_the_manual_names_prunes_and_removes() {
    let scene = Scene::new("narrow-role").await;
    let rule = |verbs: &[&str], resources: &[&str]| json!({"apiGroups": ["*"], "verbs": verbs, "resources": resources});
    let watched = ["customresourcedefinitions", "apiservices", "persistentvolumeclaims", "pods", "jobs"];
    let rules =
        [rule(&["*"], &["configmaps", "secrets", "leases", "events"]), rule(&["get", "list", "watch"], &watched)];
    let role = with(object("rbac.authorization.k8s.io/v1", "ClusterRole", "narrow-role"), "/rules", json!(rules));
    scene.member.apply(&role.to_string()).await;
    scene.demote_agent("narrow-role").await;
    scene.ship(json!([config_map("a", "1"), config_map("b", "1")]), "Ready").await;
    scene.ship(json!([config_map("a", "1")]), "Ready").await;
    assert_eq!(scene.find("configmaps/b").await, None);
    scene.remove("app").await;
    assert_eq!(scene.find("configmaps/a").await, None);
}
