//! A directory reaches the clusters that it targets, and costs what changed.

use fairlead_e2e::{ControlPlane, Relay, Workspace, consistently, eventually, shared_hub, shared_member};
use fairlead_shared::json::items;
use serde_json::{Value, json};

use crate::scene::*;

#[tokio::test]
async fn two_members_get_what_their_labels_select_and_follow_them() {
    let (hub, one, two) = tokio::join!(shared_hub(), shared_member(0), shared_member(1));
    let workspace = Workspace::new(hub, "select").await;
    let _agents = tokio::join!(workspace.join(one, "one", "env=prod"), workspace.join(two, "two", "env=dev"));
    for (name, targets) in
        [("prod", ["--to", "env=prod"]), ("all", ["--to", "env in (prod,dev)"]), ("named", ["--to-cluster", "two"])]
    {
        let files = [("fairlead.yaml", "defaultNamespace: select"), ("map.json", &config_map(name, "1").to_string())];
        workspace.write(name, &files);
        workspace.hubctl(&[&["apply", name, "--wait"], &targets[..]].concat()).await;
    }
    let held = async |member: &fairlead_e2e::ControlPlane| -> Vec<Value> {
        let maps = member.get("/api/v1/namespaces/select/configmaps?labelSelector=fairlead.dev/managed").await.unwrap();
        items(&maps["items"]).iter().map(|map| map["metadata"]["name"].clone()).collect()
    };
    assert_eq!(held(one).await, ["all", "prod"]);
    assert_eq!(held(two).await, ["all", "named"]);

    for (cluster, env) in [("one", "dev"), ("two", "prod")] {
        hub.plane
            .merge_patch(&workspace.path("clusters", cluster), "admin", json!({"metadata": {"labels": {"env": env}}}))
            .await;
    }
    eventually("the Bundle has moved", || async {
        held(one).await == ["all"] && held(two).await == ["all", "named", "prod"]
    })
    .await;
    eventually("the Cluster counts it", || async {
        workspace.get("clusters", "two").await.unwrap()["status"]["ready"] == "3/3"
    })
    .await;
    let status: Value = serde_json::from_str(&workspace.hubctl(&["status", "all", "-o", "json"]).await).unwrap();
    assert_eq!((&status["state"], &status["clusters"]), (&json!("Ready"), &json!({"targeted": 2, "ready": 2})));
    assert_eq!(status["placements"][1]["cluster"], "two");
}

#[tokio::test]
async fn a_change_a_prune_and_a_removal_arrive() {
    let scene = Scene::new("lifecycle").await;
    let config = ("fairlead.yaml", "defaultNamespace: lifecycle");
    scene.write(
        "shop",
        &[
            config,
            ("a.yaml", &documents(&[config_map("a", "1"), deployment("v1")])),
            ("more/b.yml", &documents(&[config_map("b", "1")])),
        ],
    );
    let said = scene.hubctl(&["apply", "shop", "--to", "env=prod", "--wait"]).await;
    assert_eq!(said, "Bundle shop created: 3 objects\nRevision 1 is Ready on 1/1 clusters\n");
    assert_eq!(scene.live(WEB).await["status"]["availableReplicas"], 1);
    let uid = scene.uid("configmaps/a").await;

    // Without --to, it stays where it is.
    scene.write("shop", &[config, ("a.yaml", &documents(&[config_map("a", "2"), deployment("v1")]))]);
    assert_has(scene.hubctl(&["apply", "shop", "--wait"]).await, "Revision 2 is Ready");
    assert_eq!(scene.live("configmaps/a").await["data"]["key"], "2");
    scene.assert_survives("configmaps/a", &uid).await;
    assert_eq!(scene.find("configmaps/b").await, None);
    assert_has(scene.hubctl(&["apply", "shop"]).await, "unchanged");
    assert_eq!(scene.work("shop", EDGE).await.unwrap()["metadata"].get("managedFields"), None);
    let table = scene.hubctl(&["status"]).await;
    assert_eq!(
        table,
        "1 of 1 Bundle Ready, on 1 cluster\n\nBUNDLE  REV  READY  STATE  MESSAGE\nshop    2    1/1    Ready\n"
    );

    scene.remove("shop").await;
    assert_eq!((scene.find("configmaps/a").await, scene.find(WEB).await), (None, None));
    assert_eq!((scene.get("bundles", "shop").await, scene.work("shop", EDGE).await), (None, None));
    let record = format!("/api/v1/namespaces/{}/secrets/fairlead-record-shop", scene.agent.namespace);
    assert_eq!(scene.find(&record).await, None);
}

#[tokio::test]
async fn changing_one_object_of_many_sends_and_applies_only_that_one() {
    let (hub, member) = tokio::join!(shared_hub(), shared_member(1));
    let (workspace, relay) = (Workspace::new(hub, "thrift").await, Relay::to(hub.listen.number()));
    let agent = workspace.join_with(member, relay.addr(), EDGE, "env=prod", &[]).await;
    let scene = Scene { workspace, agent, member };
    let value = |index: usize| fairlead_shared::content::Digest::of(&index.to_le_bytes()).short(64).repeat(4);
    let mut maps: Vec<_> = (0..500).map(|index| config_map(&format!("map-{index}"), &value(index))).collect();
    let before = scene.settled().await;
    scene.ship(json!(maps), "Ready").await;
    let installed = scene.settled().await;
    assert!(installed - before <= 570, "{} requests to create 500 objects and their namespace", installed - before);

    let (bytes, writes) = (relay.bytes_to_client(), hub.writes("thrift").len());
    maps[250] = config_map("map-250", "changed");
    scene.ship(json!(maps), "Ready").await;
    assert!(scene.settled().await - installed <= 5, "{:#?}", &scene.agent.requests()[installed..]);
    assert!(relay.bytes_to_client() - bytes < 1024, "{} bytes", relay.bytes_to_client() - bytes);
    assert_eq!(hub.writes("thrift")[writes..].iter().filter(|write| *write == "update works").count(), 1);
    assert!(scene.work("app", EDGE).await.unwrap().to_string().len() < 2560);
}

#[tokio::test]
async fn an_idle_fleet_is_silent() {
    // A member of its own, whose APIs no other test changes.
    let (hub, member) = tokio::join!(shared_hub(), fairlead_e2e::ControlPlane::member());
    let scene = Scene::on(hub, &member, "idle", &[]).await;
    scene.ship(json!([config_map("a", "1"), deployment("v1")]), "Ready").await;
    eventually("the Cluster counts it", || async {
        scene.get("clusters", EDGE).await.unwrap()["status"]["ready"] == "1/1"
    })
    .await;
    let (requests, writes) = (scene.settled().await, scene.hub.writes("idle"));
    // Longer than any delay of the hub's, and than a keepalive.
    consistently("nothing is asked or written", A_WHILE * 8, || async {
        tokio::time::sleep(A_WHILE).await;
        scene.agent.requests().len() == requests && scene.hub.writes("idle") == writes
    })
    .await;
}

#[tokio::test]
async fn content_larger_than_any_one_secret_or_message_is_delivered_and_recorded() {
    // On a shared member, another test's CRD would add a Secret for the platform.
    let (hub, member) = tokio::join!(shared_hub(), ControlPlane::bare());
    let scene = Scene::on(hub, &member, "large", &[]).await;
    let mut maps = incompressible(18);
    let config = ("fairlead.yaml", "defaultNamespace: large");
    scene.write("app", &[config, ("noise.json", &maps.iter().map(Value::to_string).collect::<String>())]);
    scene.hubctl(&["apply", "app", "--to", "env=prod", "--wait"]).await;
    let stored =
        async || scene.hub.plane.kubectl(&["-n", "large", "get", "secrets", "-o", "name"]).await.lines().count();
    let before = stored().await;

    maps.push(config_map("small", "1"));
    scene.write("app", &[config, ("noise.json", &maps.iter().map(Value::to_string).collect::<String>())]);
    scene.hubctl(&["apply", "app", "--wait"]).await;
    assert_eq!(stored().await - before, 3, "one Secret each for the files, the snapshot and the render");

    scene.without_agent(scene.delete("configmaps/noise-17")).await;
    scene.becomes("configmaps/noise-17", "/data", maps[17]["data"].clone()).await;
    scene.remove("app").await;
    assert_eq!(
        scene.member.kubectl(&["-n", &scene.agent.namespace, "get", "secrets", "-o", "name"]).await.trim(),
        "secret/fairlead-identity"
    );
}

#[tokio::test]
async fn an_object_nested_to_the_limit_is_delivered() {
    let scene = Scene::new("deep").await;
    install_widgets(scene.member, "deep.test").await;
    let spec = (0..250).fold(json!("bottom"), |inner, _| json!({"a": inner}));
    scene.write(
        "app",
        &[(
            "w.json",
            &with(with(widget("deep.test/v1", "w"), "/spec", spec), "/metadata/namespace", "deep").to_string(),
        )],
    );
    scene.hubctl(&["apply", "app", "--to", "env=prod", "--wait"]).await;
    assert_has(scene.kubectl(&["get", "widgets.deep.test", "w", "-o", "json"]).await, "bottom");
}

#[tokio::test]
async fn waiting_ends_with_the_cause_when_it_cannot_succeed() {
    let scene = Scene::new("waiting").await;
    scene.write(
        "app",
        &[("fairlead.yaml", "defaultNamespace: waiting"), ("job.yaml", &documents(&[job("migrate", "crash")]))],
    );
    assert_has(scene.try_hubctl(&["apply", "app"]).await.unwrap_err(), "say where to deliver it");
    assert_has(
        scene.try_hubctl(&["apply", "app", "--to", "env=none", "--wait"]).await.unwrap_err(),
        "no cluster matches",
    );
    let failed = scene.try_hubctl(&["apply", "app", "--to", "env=prod", "--wait"]).await.unwrap_err();
    assert_has(failed, "error: edge: Job waiting/migrate: BackoffLimitExceeded");
    assert_has(scene.hubctl(&["status", "app"]).await, "edge     Failed");
    assert_has(
        scene.try_hubctl(&["status", "other"]).await.unwrap_err(),
        "there is no Bundle other in namespace waiting",
    );
    assert_has(scene.try_hubctl(&["delete", "bundle", "other"]).await.unwrap_err(), "there is no Bundle other");
}
