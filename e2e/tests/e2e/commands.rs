//! What `hubctl` prints. To accept a change, run the test with `INSTA_UPDATE=always` and read the diff.

use std::{process::Stdio, sync::Arc};

use fairlead_e2e::{Caller, ControlPlane, Hub, Process, Workspace, eventually, output, shared_hub};
use fairlead_shared::api::{Report, State};
use insta::assert_snapshot;
use serde_json::json;

use crate::{scene::*, several::env, shop::*, site::Site};

#[tokio::test]
async fn status_leads_from_the_fleet_down_to_the_object_and_its_cause() {
    let shop = Shop::new("seen").await;
    shop.store("ClusterGroup", "prod", json!({"selector": env("prod")})).await;
    shop.shows("clustergroups", "prod", "/status/clusters/drifted", 2).await;
    shop.shows("clusters", "canary1", "/status/bundles/failed", 1).await;
    for cluster in ["prod1", "prod2"] {
        shop.shows("clusters", cluster, "/status/ready", "2/3").await;
    }
    let status = [
        "status",
        "status app",
        "status app --cluster canary1",
        "status --cluster prod1",
        "status config --cluster prod1",
    ];
    let filtered = [
        "status -l env=prod",
        "status --state drifted",
        "status app --state pending",
        "status nothing",
        "status --state up",
    ];
    assert_snapshot!(
        "status",
        transcript(&shop, &[&status[..], &filtered, &["why app --cluster prod1", "why app"]].concat()).await
    );
    let kinds = [
        "get clusters",
        "get groups",
        "get bundles -o name",
        "get works -l fairlead.dev/cluster=prod1",
        "get gitrepos",
        "get imagescans none",
    ];
    assert_snapshot!("get", transcript(&shop, &kinds).await);
    assert_snapshot!(
        "json",
        transcript(&shop, &["status config --cluster prod1 -o json", "why app -o json", "drift -o json"]).await
    );

    let coloured = async |variables: &[&str]| shop.hubctl(&[&["status"], variables].concat()).await.contains('\x1b');
    assert_eq!(
        [
            coloured(&[]).await,
            coloured(&["CLICOLOR_FORCE=1"]).await,
            coloured(&["CLICOLOR_FORCE=1", "NO_COLOR=1"]).await
        ],
        [false, true, false]
    );
    let watching = Process::spawn(shop.command(&["status", "--watch"]));
    eventually("it shows the fleet", || async { watching.log().contains("Halted") }).await;
    shop.hubctl(&["rollback", "app"]).await;
    eventually("it shows the change", || async { watching.log().contains("RolledBack") }).await;
}

#[tokio::test]
async fn drift_that_is_the_same_on_several_clusters_is_shown_once() {
    let scene = Scene::new("drifts").await;
    let others = futures::future::join_all(
        ["b", "c"].map(|name| async { Caller::join(scene.hub, &scene.token(&[]).await, name).await }),
    )
    .await;
    scene
        .ship(
            json!({"resources": [config_map("a", "1"), secret("b", "hunter2")], "policy": {"mode": "ReportDrift"}}),
            "Ready",
        )
        .await;
    scene.ship_as("kept", json!([config_map("c", "1")]), "Ready").await;
    let quiet = transcript(&scene, &["drift --exit-code"]).await;
    scene.edit("configmaps/c", json!({"data": {"key": "2"}})).await;
    scene.until("kept", EDGE, "it is repaired", |status| status["repairs"] == 1).await;
    scene.edit("configmaps/a", json!({"data": {"key": HOSTILE}})).await;
    scene.edit("secrets/b", json!({"stringData": {"key": "letmein"}})).await;
    let report = scene.app_until("both have drifted", |status| status["objects"]["drifted"] == 2).await;

    // Two more clusters say the same.
    let report: Report = serde_json::from_value(report).unwrap();
    others.into_iter().for_each(|other| drop(tokio::spawn(other.simulate(report.clone()))));
    scene
        .hub
        .plane
        .merge_patch(&scene.path("bundles", "app"), "admin", json!({"spec": {"targets": [{"clusterSelector": {}}]}}))
        .await;
    scene.shows("bundles", "app", "/status/clusters/drifted", 3).await;
    assert_snapshot!(
        "drift",
        quiet + &transcript(&scene, &["drift --exit-code", "drift kept --cluster edge --exit-code"]).await
    );
}

#[tokio::test]
async fn a_large_fleet_fits_a_screen_and_lists_all_on_request() {
    let workspace = Workspace::new(shared_hub().await, "many").await;
    let token = workspace.token(&["--uses", "40"]).await;
    for index in 0..40 {
        let report = if index % 10 == 3 {
            Report::new(State::Failed, "Unhealthy", "it crashes")
        } else {
            Report::new(State::Ready, "Ready", "fine")
        };
        tokio::spawn(Caller::join(workspace.hub, &token, &format!("edge-{index:02}")).await.simulate(report));
    }
    workspace.put("app", json!({"targets": [{"clusterSelector": {}}], "resources": [config_map("a", "1")]})).await;
    workspace.shows("bundles", "app", "/status/clusters", json!({"targeted": 40, "ready": 36, "failed": 4})).await;
    assert_snapshot!("many", transcript(&workspace, &["status app", "status app --state failed"]).await);
    assert_eq!(workspace.hubctl(&["status", "app", "--all"]).await.matches("\nedge-").count(), 40);

    workspace.write("app", &[("a.yaml", &config_map("a", "2").to_string())]);
    let code = async |arguments: &[&str]| output(workspace.command(arguments), "").await.status.code();
    assert_eq!(code(&["apply", "app", "--wait"]).await, Some(4));
    workspace.hubctl(&["pause", "app"]).await;
    workspace.write("app", &[("a.yaml", &config_map("a", "3").to_string())]);
    assert_eq!(code(&["apply", "app", "--wait", "--timeout=1s"]).await, Some(5));
    assert_has(workspace.hubctl(&["completion", "bash"]).await, "--exit-code");
}

#[tokio::test]
async fn the_doctor_names_each_usual_fault_and_its_remedy() {
    let plane = Arc::new(ControlPlane::bare().await);
    let hub = Hub::on(plane.clone()).await;
    let workspace = Workspace::new(&hub, "default").await;
    let caller = Caller::join(&hub, &workspace.token(&[]).await, EDGE).await;
    let _stream = caller.open(caller.hello()).await.unwrap();
    eventually("it is online", || workspace.is_online(EDGE)).await;
    let mut said = transcript(&workspace, &["doctor"]).await;

    let stranger = format!("KUBECONFIG={}", plane.kubeconfig_for("system:serviceaccount:default:new").display());
    assert_has(workspace.try_hubctl(&["status", &stranger]).await.unwrap_err(), "Run `hubctl doctor`");
    let seen = output(workspace.command(&["doctor", &stranger]), "").await.stdout;
    assert_has(String::from_utf8(seen).unwrap(), "--clusterrole=fairlead-viewer");

    let mut older = caller.hello();
    older.greeting.as_mut().unwrap().version = "0.0.1".into();
    let _stream = caller.open(older).await.unwrap();
    workspace.shows("clusters", EDGE, "/status/agentVersion", "0.0.1").await;
    let settings = with(object("v1", "ConfigMap", "fairlead-config"), "/data/workers", "0");
    plane.create("/api/v1/namespaces/fairlead-system/configmaps", settings).await;
    eventually("that is refused", || async { hub.metric("config_refused").await == 1 }).await;
    plane.kubectl(&["delete", "crd/imagescans.fairlead.dev", "clusterrolebinding/fairlead-hub"]).await;
    let other_name = format!("localhost:{}", hub.listen.number());
    said +=
        &transcript(&workspace, &[&format!("doctor --hub {other_name}")]).await.replace(&other_name, "localhost:20000");
    hub.process.kill();
    plane.kubectl(&["-n", "fairlead-system", "delete", "leases", "--all"]).await;
    let seen = output(workspace.command(&["doctor"]), "").await.stdout;
    assert_has(String::from_utf8(seen).unwrap(), "no replica is running");
    assert_snapshot!("doctor", said.replace(env!("CARGO_PKG_VERSION"), "0.1.0"));
}

#[tokio::test]
async fn a_bundle_that_nests_too_deeply_can_be_seen_steered_applied_over_and_deleted_by_name() {
    let scene = Scene::new("bottomless").await;
    let file = config_map("a", "1").to_string();
    let deep = format!("{}\"bottom\"{}", "[".repeat(400), "]".repeat(400));
    let patch = json!({"spec": {"resources": [config_map("b", "DEEP")]}}).to_string().replace("\"DEEP\"", &deep);
    let deepen = async || {
        scene.hub.plane.kubectl(&["-n", "bottomless", "patch", "flb", "app", "--type=merge", "-p", &patch]).await;
        scene.says("the limit is 256").await;
    };
    scene.apply(json!({}), &[("a.yaml", &file)]).await;
    scene.app_reaches("Ready").await;
    deepen().await;

    assert_has(scene.hubctl(&["why", "app"]).await, "the limit is 256");
    assert_has(scene.hubctl_both(&["get", "bundle", "app", "-o", "json"]).await.unwrap().1, "Do not store this");
    for command in ["history app", "drift app", "plan app", "pause app", "resume app", "retry app"] {
        scene.hubctl(&Vec::from_iter(command.split(' '))).await;
    }
    assert_has(scene.hub.plane.kubectl(&["get", "--raw", &scene.path("bundles", "app")]).await, &deep);

    assert_has(scene.hubctl(&["apply", "app", "--wait"]).await, "is Ready on 1/1");
    deepen().await;
    scene.remove("app").await;
    assert_eq!(scene.find("configmaps/a").await, None);
}

#[tokio::test]
async fn approving_a_bundles_removal_does_not_reach_an_unrelated_gitrepo_of_its_name() {
    let site = Site::new("namesake").await;
    site.track(json!({})).await;
    let [a, b, c] = ["a", "b", "c"].map(|name| site.maps(&[(name, "1")]));
    site.deliver(&[("apps/a/a.yaml", &a), ("apps/b/b.yaml", &b), ("apps/c/c.yaml", &c)]).await;
    site.ship_as("site", json!([config_map("own", "1")]), "Ready").await;
    site.tree.push(&[("apps/a", ""), ("apps/b", "")]).await;
    assert_has(site.trouble().await, "hubctl approve removal gitrepo site");

    assert_has(run(&site, "approve removal site").await.stderr, "site waits for no such approval");
    assert_eq!(site.bundles().await.len(), 4);
    site.hubctl(&["approve", "removal", "gitrepo", "site"]).await;
    site.has_bundles(&["site", "site-apps-c"]).await;
}

#[tokio::test]
async fn a_pipe_that_nobody_reads_changes_no_exit_code() {
    let scene = Scene::new("closed-pipe").await;
    scene.write(
        "app",
        &[("fairlead.yaml", "defaultNamespace: closed-pipe"), ("a.yaml", &job("a", "crash").to_string())],
    );
    for (line, code) in [("status", 0), ("plan app --to env --exit-code", 3), ("apply app --to env --wait", 4)] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut hubctl = tokio::process::Command::from(scene.command(&Vec::from_iter(line.split(' '))));
        let status = hubctl.stdout(writer).stderr(Stdio::null()).kill_on_drop(true).status().await.unwrap();
        assert_eq!(status.code(), Some(code), "{line}");
    }
}

#[tokio::test]
async fn why_gives_the_bundles_own_state_when_no_cluster_is_behind() {
    let scene = Scene::new("none-behind").await;
    scene.put("nowhere", json!({"targets": [{"clusterName": "none"}], "resources": [config_map("a", "1")]})).await;
    scene.order("app", json!([config_map("a", "1")])).await;
    for (bundle, state) in [("app", "Ready"), ("nowhere", "NoTargets")] {
        scene.shows("bundles", bundle, "/status/conditions/0/reason", state).await;
        assert_has(scene.hubctl(&["why", bundle]).await, &format!("{bundle}: {state}\n"));
    }
}
