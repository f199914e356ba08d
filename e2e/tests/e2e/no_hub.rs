//! What commands say while no hub runs.

use std::sync::Arc;

use fairlead_e2e::{Caller, Clock, ControlPlane, Hub, Process, Workspace, eventually, http_client, in_checkout};
use fairlead_shared::api::{Report, State};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{scene::*, shop::run};

const NO_HUB: &str = "No hub runs. The last known state is ";

/// Makes the Bundle `app` Ready on a cluster.
async fn deliver(workspace: &Workspace<'_>) {
    let caller = Caller::join(workspace.hub, &workspace.token(&[]).await, EDGE).await;
    tokio::spawn(caller.simulate(Report::new(State::Ready, "Ready", "")));
    workspace.write("app", &[("a.yaml", &config_map("a", "1").to_string())]);
    workspace.hubctl(&["apply", "app", "--to-cluster", EDGE, "--wait"]).await;
}

/// Installs one file of the hub's chart, as a release in this namespace has it.
async fn install(plane: &ControlPlane, namespace: &str, file: &str) {
    let chart = in_checkout("deploy/charts/fairlead-hub");
    plane
        .apply(&plane.helm(&["template", &chart, "-n", namespace, "--set=image.repository=x", "-s", file]).await)
        .await;
}

/// The variable with which hubctl acts as someone who has only this role of the chart, in the workspace `default`.
async fn user_with(plane: &ControlPlane, role: &str) -> String {
    install(plane, "default", "templates/roles.yaml").await;
    let user = format!("system:serviceaccount:default:{role}");
    plane.kubectl(&["-n", "default", "create", "rolebinding", role, "--clusterrole", role, "--user", &user]).await;
    format!("KUBECONFIG={}", plane.kubeconfig_for(&user).display())
}

async fn until_status_has(workspace: &Workspace<'_>, flags: &str, text: &str) {
    eventually(&format!("the status has {text:?}"), || async {
        let status = run(workspace, &format!("status {flags}")).await.stdout;
        if status.contains(text) { Ok(()) } else { Err(status) }
    })
    .await;
}

#[tokio::test]
async fn every_command_that_shows_a_state_says_that_no_hub_runs_and_how_old_the_state_is() {
    let hub = Hub::on(Arc::new(ControlPlane::bare().await)).await;
    let workspace = Workspace::new(&hub, "default").await;
    deliver(&workspace).await;
    let watching = Process::spawn(workspace.command(&["status", "--watch"]));
    let dashboard = Process::spawn(workspace.command(&["dashboard"]));
    dashboard.wait_until_ready(|| async { dashboard.log().contains("Ctrl-C") }).await;
    let url = dashboard.log().lines().next().unwrap().to_owned();
    let page = async || http_client().get(&url).send().await.unwrap().text().await.unwrap();
    assert!(!page().await.contains("No hub"));
    assert_eq!(run(&workspace, "drift --exit-code").await.code, 0);

    hub.process.kill();
    until_status_has(&workspace, "", NO_HUB).await;
    let with_field = [
        "status",
        "status app",
        "status --cluster edge",
        "status app --cluster edge",
        "why app",
        "why app --cluster edge",
        "drift",
        "plan app",
    ];
    let lists = ["get clusters", "get bundles", "get works", "history app", "cluster orphans"];
    for command in with_field.into_iter().chain(lists) {
        let words = run(&workspace, command).await.stdout;
        assert!(words.starts_with(NO_HUB) && !words.contains("Nothing differs"), "{command}: {words}");
        let data = run(&workspace, &format!("{command} -o json")).await;
        assert_has(&data.stderr, NO_HUB);
        let model: Value = serde_json::from_str(&data.stdout).unwrap();
        assert_eq!(model["stale"]["reason"] == "NoHub", with_field.contains(&command), "{command}: {model}");
    }
    assert_has(run(&workspace, "plan app -o markdown").await.stdout, NO_HUB);
    eventually("a watch says so", || async { watching.log().contains(NO_HUB) }).await;
    eventually("the dashboard says so", || async { page().await.contains(NO_HUB) }).await;

    assert_eq!(run(&workspace, "drift --exit-code").await.code, 3);
    let doctor = run(&workspace, "doctor").await;
    assert!(doctor.code == 3 && !doctor.stdout.contains("online"), "{}", doctor.stdout);
    for command in
        ["apply app --wait --timeout=2s", "cluster leave edge --purge --timeout=2s", "delete app --wait --timeout=2s"]
    {
        let ended = run(&workspace, command).await;
        assert_ne!(ended.code, 0, "{command}");
        assert_has(ended.stderr, NO_HUB);
    }
}

#[tokio::test]
async fn a_viewer_learns_of_a_frozen_or_stopped_hub_in_another_namespace_whatever_the_clocks_say() {
    let plane = Arc::new(ControlPlane::bare().await);
    plane.create("/api/v1/namespaces", json!({"metadata": {"name": "elsewhere"}})).await;
    // The test bed's hub keeps its usual account, so it needs rights of its own in the chart's new place.
    let account = "--serviceaccount=fairlead-system:fairlead-hub";
    plane.kubectl(&["create", "clusterrolebinding", "moved", "--clusterrole=cluster-admin", account]).await;
    let slow = Clock::new(-300);
    let hub = Hub::with(plane.clone(), &[&slow.variables()[..], &["--system-namespace=elsewhere"]].concat()).await;
    let workspace = Workspace::new(&hub, "default").await;
    let viewer = user_with(&plane, "fairlead-viewer").await;
    plane.kubectl(&["-n", "fairlead-system", "delete", "rolebinding", "fairlead-hub-public"]).await;
    until_status_has(&workspace, &viewer, "It is not known whether a hub runs").await;
    assert_eq!(run(&workspace, &format!("drift --exit-code {viewer}")).await.code, 3);

    install(&plane, "elsewhere", "templates/rbac.yaml").await;
    let fast = Clock::new(3600);
    let flags = format!("{viewer} {}", fast.variables().join(" "));
    eventually("the hub is found", || async {
        let status = run(&workspace, &format!("status {flags}")).await.stdout;
        if status.starts_with("No clusters") { Ok(()) } else { Err(status) }
    })
    .await;

    hub.process.signal(Signal::STOP);
    until_status_has(&workspace, &flags, NO_HUB).await;
    // In seconds, and not in the minutes by which the clocks differ.
    assert_has(run(&workspace, &format!("status {flags}")).await.stdout, "s old");
    hub.process.signal(Signal::CONT);
    eventually("it is back", || async { !run(&workspace, &format!("status {flags}")).await.stdout.contains(NO_HUB) })
        .await;

    hub.process.terminate();
    until_status_has(&workspace, &flags, NO_HUB).await;
}

#[tokio::test]
async fn a_stopped_shard_makes_only_its_own_bundles_stale() {
    let hub = Hub::on(Arc::new(ControlPlane::bare().await)).await;
    let blue = hub.replica(&["--shard", "blue"]).await;
    let workspace = Workspace::new(&hub, "default").await;
    deliver(&workspace).await;
    let spec = json!({"targets": [{"clusterName": EDGE}], "resources": [config_map("b", "1")]});
    let bundle = with(object("fairlead.dev/v1alpha1", "Bundle", "other"), "/spec", spec);
    hub.plane
        .create(&workspace.path("bundles", ""), with(bundle, "/metadata/labels/fairlead.dev~1shard", "blue"))
        .await;
    workspace.shows("bundles", "other", "/status/ready", "1/1").await;
    let operator = user_with(&hub.plane, "fairlead-operator").await;
    until_status_has(&workspace, &operator, "2 of 2 Bundles Ready").await;
    assert_eq!(run(&workspace, &format!("drift --exit-code {operator}")).await.code, 0);

    blue.process.terminate();
    let status = run(&workspace, &format!("status {operator}")).await.stdout;
    assert_has(status, "No hub runs for shard blue. The last known state of other is ");
    assert_eq!(run(&workspace, &format!("drift other --exit-code {operator}")).await.code, 3);
    assert_eq!(run(&workspace, &format!("drift app --exit-code {operator}")).await.code, 0);
    assert_eq!(run(&workspace, &format!("apply app --wait {operator}")).await.code, 0);
}
