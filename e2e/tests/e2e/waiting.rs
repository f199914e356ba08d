//! What `--wait` and exit code 0 claim.

use fairlead_e2e::{Caller, Process, Workspace, eventually, shared_hub};
use fairlead_shared::{
    api::{Report, State},
    json::items,
};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{scene::*, several::Several, shop::run, site::Site};

async fn goes_offline(workspace: &Workspace<'_>, agent: &Process, cluster: &str) {
    agent.kill();
    eventually("the cluster is offline", || async { !workspace.is_online(cluster).await }).await;
}

async fn assert_times_out(workspace: &Workspace<'_>, command: &str, why: &str) {
    // A busy hub may need more than one try to say why.
    eventually(&format!("{command} says {why:?}"), || async {
        let ended = run(workspace, &format!("{command} --wait --timeout=2s")).await;
        assert_eq!(ended.code, 5, "{command}: {}{}", ended.stdout, ended.stderr);
        if ended.stderr.contains(why) { Ok(()) } else { Err(ended.stderr) }
    })
    .await;
}

async fn exit_code(command: &Process) -> Option<i32> {
    eventually("the command ends", || async { command.exited() }).await.code()
}

async fn rolled_out(workspace: &Workspace<'_>) -> Value {
    let bundle = workspace.get("bundles", "app").await.unwrap();
    let conditions = items(&bundle["status"]["conditions"]);
    conditions.iter().find(|condition| condition["type"] == "RolledOut").unwrap()["status"].clone()
}

async fn until_ordered(workspace: &Workspace<'_>, bundle: &str, cluster: &str, field: &str, value: Value) {
    eventually("the order is stored", || async {
        workspace.work(bundle, cluster).await.is_some_and(|work| work["spec"][field] == value)
    })
    .await;
}

/// Writes the directory `app`, for every cluster.
fn write(fleet: &Several<'_>, value: &str) {
    let namespace = format!("{}-${{{{ cluster.name }}}}", fleet.name);
    let spec = json!({"targets": [{"clusterSelector": {}}], "defaultNamespace": namespace}).to_string();
    fleet.write("app", &[("fairlead.yaml", &spec), ("a.yaml", &config_map("a", value).to_string())]);
}

#[tokio::test]
async fn no_wait_succeeds_while_every_cluster_is_offline() {
    let fleet = Several::new("all-away", &["a1"]).await;
    for value in ["1", "2"] {
        write(&fleet, value);
        fleet.hubctl(&["apply", "app", "--wait"]).await;
    }
    goes_offline(&fleet, &fleet.agents["a1"].process, "a1").await;
    write(&fleet, "3");
    assert_times_out(&fleet, "apply app", "every cluster is offline").await;
    assert_eq!(rolled_out(&fleet).await, "False");
    for command in ["rollback app --to 1", "delete app"] {
        assert_eq!(run(&fleet, &format!("{command} --wait --timeout=2s")).await.code, 5, "{command}");
    }
}

#[tokio::test]
async fn a_wait_excuses_a_cluster_that_was_away_and_waits_for_one_that_went_with_its_order() {
    let fleet = Several::new("went-away", &["a1", "away1", "cut1"]).await;
    let cut = &fleet.agents["cut1"].process;
    write(&fleet, "1");
    fleet.hubctl(&["apply", "app", "--wait"]).await;
    goes_offline(&fleet, &fleet.agents["away1"].process, "away1").await;
    write(&fleet, "2");
    assert_has(fleet.hubctl(&["apply", "app", "--wait"]).await, "Ready on 2/3 clusters");
    assert_eq!(rolled_out(&fleet).await, "True");

    cut.signal(Signal::STOP);
    write(&fleet, "3");
    let waiting = Process::spawn(fleet.command(&["apply", "app", "--wait"]));
    until_ordered(&fleet, "app", "cut1", "revision", json!(3)).await;
    goes_offline(&fleet, cut, "cut1").await;
    assert_times_out(&fleet, "apply app", "cut1 went offline with revision 3").await;
    assert_eq!(rolled_out(&fleet).await, "False");
    cut.start();
    assert_eq!(exit_code(&waiting).await, Some(0), "{}", waiting.log());
    assert_eq!(rolled_out(&fleet).await, "True");

    cut.signal(Signal::STOP);
    let waiting = Process::spawn(fleet.command(&["delete", "app", "--wait"]));
    until_ordered(&fleet, "app", "cut1", "removal", json!("BundleDeleted")).await;
    goes_offline(&fleet, cut, "cut1").await;
    eventually("a1 has removed it", || async { fleet.work("app", "a1").await.is_none() }).await;
    tokio::time::sleep(A_WHILE).await;
    assert_eq!(waiting.exited(), None, "{}", waiting.log());
    cut.start();
    assert_eq!(exit_code(&waiting).await, Some(0), "{}", waiting.log());
    assert_has(waiting.log(), "cut1: removed");
    assert_has(waiting.log(), "away1: still to be removed");
}

#[tokio::test]
async fn a_removal_is_not_confirmed_by_deleting_its_cluster() {
    let scene = Scene::new("unconfirmed").await;
    scene.ship(json!([config_map("a", "1")]), "Ready").await;
    goes_offline(&scene, &scene.agent.process, EDGE).await;
    let waiting = Process::spawn(scene.command(&["delete", "app", "--wait"]));
    until_ordered(&scene, "app", EDGE, "removal", json!("BundleDeleted")).await;
    scene.hubctl(&["cluster", "leave", EDGE]).await;
    assert_eq!(exit_code(&waiting).await, Some(4), "{}", waiting.log());
}

#[tokio::test]
async fn a_sync_waits_for_removals_and_for_a_cluster_to_be_ready() {
    let site = Site::new("sync-waits").await;
    site.track(json!({})).await;
    site.deliver(&[("apps/a/a.yaml", &site.maps(&[("a", "1")])), ("apps/b/b.yaml", &site.maps(&[("b", "1")]))]).await;
    site.edit("configmaps/b", json!({"metadata": {"finalizers": ["example.com/slow"]}})).await;
    site.tree.push(&[("apps/b", "")]).await;
    assert_times_out(&site, "sync site", "site-apps-b on edge: still to be removed").await;
    site.edit("configmaps/b", json!({"metadata": {"finalizers": null}})).await;
    site.hubctl(&["sync", "site", "--wait"]).await;
    assert_eq!(site.work("site-apps-b", EDGE).await, None);

    goes_offline(&site, &site.agent.process, EDGE).await;
    site.tree.push(&[("apps/a/a.yaml", &site.maps(&[("a", "2")]))]).await;
    assert_times_out(&site, "sync site", "site-apps-a: every cluster is offline").await;
    assert_eq!(run(&site, "delete gitrepo site --bundles --wait --timeout=2s").await.code, 5);
}

#[tokio::test]
async fn a_site_that_is_switched_off_fails_only_the_commits_that_change_its_bundles() {
    let site = Site::new("site-off").await;
    let far = site.join(site.member, "far", "env=far").await;
    site.track(json!({"targets": [{"clusterSelector": {}}]})).await;
    let only = |cluster: &str| json!({"targets": [{"clusterName": cluster}]}).to_string();
    site.deliver(&[
        ("apps/near/fairlead.yaml", &only(EDGE)),
        ("apps/near/a.yaml", &site.maps(&[("near", "1")])),
        ("apps/far/fairlead.yaml", &only("far")),
        ("apps/far/a.yaml", &site.maps(&[("far", "1")])),
    ])
    .await;
    goes_offline(&site, &far.process, "far").await;
    site.deliver(&[("apps/near/a.yaml", &site.maps(&[("near", "2")]))]).await;
    site.tree.push(&[("apps/far/a.yaml", &site.maps(&[("far", "2")]))]).await;
    assert_times_out(&site, "sync site", "site-apps-far: every cluster is offline").await;
}

#[tokio::test]
async fn drift_does_not_end_with_0_for_what_nobody_has_compared() {
    let scene = Scene::new("uncompared").await;
    scene.ship(json!([config_map("a", "1")]), "Ready").await;
    assert_eq!(run(&scene, "drift --exit-code").await.code, 0);
    assert_eq!(run(&scene, "drift -l env=typo --exit-code").await.code, 3);
    scene.ship(json!([config_map("a", "1"), with(config_map("b", "1"), "/data/no good", "1")]), "Failed").await;
    let ended = run(&scene, "drift --exit-code").await;
    assert_has(ended.stdout, "ConfigMap uncompared/b could not be compared");
    assert_eq!(ended.code, 3);
}

#[tokio::test]
async fn a_report_on_an_earlier_order_is_not_listed_as_ready() {
    let workspace = Workspace::new(shared_hub().await, "earlier-report").await;
    let caller = Caller::join(workspace.hub, &workspace.token(&[]).await, EDGE).await;
    // An agent that stops reading its stream, and keeps that open.
    let mut agent = Box::pin(caller.simulate(Report::new(State::Ready, "Ready", "")));
    let spec = |value| json!({"targets": [{"clusterName": EDGE}], "resources": [config_map("a", value)]});
    workspace.put("app", spec("1")).await;
    tokio::select! { () = &mut agent => panic!("the stream has ended"), _ = workspace.reaches("app", EDGE, "Ready") => {} }
    workspace.put("app", spec("2")).await;
    until_ordered(&workspace, "app", EDGE, "revision", json!(2)).await;
    assert_has(workspace.hubctl(&["get", "works"]).await, "Progressing");
}
