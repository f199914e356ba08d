//! What a commit does to Bundles, and to their objects.

use fairlead_e2e::{Hub, consistently, eventually, shared_member};
use serde_json::json;

use crate::{scene::*, site::Site};

const MOVED: &str = "configmaps/moved";

#[tokio::test]
async fn an_object_that_one_commit_moves_survives_in_either_order_of_delivery() {
    let site = Site::new("moves").await;
    site.track(json!({})).await;
    let [a, b] = ["apps/a/a.yaml", "apps/b/b.yaml"];
    site.deliver(&[(a, &site.maps(&[("a", "1"), ("moved", "1"), ("dropped", "1")])), (b, &site.maps(&[("b", "1")]))])
        .await;
    let uid = site.uid(MOVED).await;

    // The donor first.
    site.hubctl(&["pause", "site-apps-b"]).await;
    site.tree.push(&[(a, &site.maps(&[("a", "2")])), (b, &site.maps(&[("b", "1"), ("moved", "2")]))]).await;
    site.hubctl(&["sync", "site"]).await;
    site.until("site-apps-a", EDGE, "pruning waits", |it| {
        it["message"].to_string().contains("Bundle site-apps-b changed in the same commit")
    })
    .await;
    assert_has(site.hubctl(&["why", "site-apps-a", "--cluster", EDGE]).await, "hubctl approve prune site-apps-a");
    site.stays(MOVED, "/data/key", "1").await;
    site.hubctl(&["resume", "site-apps-b"]).await;
    site.becomes(MOVED, "/data/key", "2").await;
    site.goes("configmaps/dropped").await;
    site.assert_survives(MOVED, &uid).await;

    // The heir first.
    site.hubctl(&["pause", "site-apps-b"]).await;
    site.tree.push(&[(a, &site.maps(&[("a", "2"), ("moved", "3")])), (b, &site.maps(&[("b", "1")]))]).await;
    site.hubctl(&["sync", "site"]).await;
    site.reaches("site-apps-a", EDGE, "Pending/SharedDiffers").await;
    site.hubctl(&["resume", "site-apps-b"]).await;
    site.becomes(MOVED, "/data/key", "3").await;

    // Both at once, to an agent that was away for two commits.
    site.without_agent(async {
        for own in ["3", "4"] {
            site.tree.push(&[(a, &site.maps(&[("a", own)])), (b, &site.maps(&[("b", "1"), ("moved", "4")]))]).await;
            site.hubctl(&["sync", "site"]).await;
        }
    })
    .await;
    site.hubctl(&["sync", "site", "--wait"]).await;
    site.becomes(MOVED, "/data/key", "4").await;
    site.assert_survives(MOVED, &uid).await;
    site.deliver(&[(b, &site.maps(&[("b", "1")]))]).await;
    site.goes(MOVED).await;
}

#[tokio::test]
async fn a_renamed_directory_keeps_its_objects_even_while_the_new_one_does_not_render() {
    let site = Site::new("renames").await;
    site.track(json!({})).await;
    let moved = site.maps(&[("moved", "1")]);
    site.deliver(&[("apps/old/a.yaml", &moved)]).await;
    let uid = site.uid(MOVED).await;
    site.deliver(&[("apps/old", ""), ("apps/new/a.yaml", &moved)]).await;
    eventually("the old Work has gone", || async { site.work("site-apps-old", EDGE).await.is_none() }).await;
    site.assert_survives(MOVED, &uid).await;

    site.tree
        .push(&[
            ("apps/new", ""),
            ("apps/newer/a.yaml", &site.maps(&[("moved", "2")])),
            ("apps/newer/b.yaml", "kind: ["),
        ])
        .await;
    assert_has(site.trouble().await, "apps/newer/b.yaml:1");
    site.reaches("site-apps-new", EDGE, "Removing/Held").await;
    site.stays(MOVED, "/data/key", "1").await;
    site.deliver(&[("apps/newer/b.yaml", "")]).await;
    eventually("the old Work has gone", || async { site.work("site-apps-new", EDGE).await.is_none() }).await;
    site.assert_survives(MOVED, &uid).await;
    site.becomes(MOVED, "/data/key", "2").await;
}

#[tokio::test]
async fn a_commit_that_cannot_be_read_whole_updates_what_it_can_and_prunes_nothing() {
    let site = Site::new("partial").await;
    site.track(json!({})).await;
    let files =
        [("apps/a/a.yaml", site.maps(&[("a", "1"), ("moved", "1")])), ("apps/c/c.yaml", site.maps(&[("c", "1")]))];
    site.deliver(&files.each_ref().map(|(file, text)| (*file, &**text))).await;
    let uid = site.uid(MOVED).await;
    let (kept, moved) = (site.maps(&[("a", "2")]), site.maps(&[("moved", "1")]));
    let commit = site
        .tree
        .push(&[
            ("apps/a/a.yaml", &kept),
            ("apps/b/b.yaml", &moved),
            ("apps/b/fairlead.yaml", "\npolcy: {}"),
            ("apps/c", ""),
        ])
        .await;
    assert_has(
        site.trouble().await,
        &format!("commit {}: apps/b/fairlead.yaml:2: polcy: unknown field", &commit[..12]),
    );
    site.becomes("configmaps/a", "/data/key", "2").await;
    site.stays(MOVED, "/data/key", "1").await;
    assert_eq!(site.bundles().await, ["site-apps-a", "site-apps-c"]);

    site.deliver(&[("apps/b/fairlead.yaml", "")]).await;
    site.goes("configmaps/c").await;
    site.until("site-apps-a", EDGE, "pruning is done", |status| status["pruning"].is_null()).await;
    site.assert_survives(MOVED, &uid).await;
}

#[tokio::test]
async fn a_misspelt_key_in_a_kustomization_is_in_the_gitrepos_own_status() {
    let site = Site::new("misspelt").await;
    site.track(json!({})).await;
    site.deliver(&[("apps/a/a.yaml", &site.maps(&[("a", "1")])), ("apps/a/kustomization.yaml", "resources: [a.yaml]")])
        .await;
    let commit = site.tree.push(&[("apps/a/kustomization.yaml", "resorces: [a.yaml]")]).await;
    site.trouble().await;
    let status = &site.get("gitrepos", "site").await.unwrap()["status"];
    let error = &status["errors"]["first"][0];
    assert_eq!(
        (&status["commit"], &error["file"], &status["bundles"]["failed"]),
        (&json!(commit), &json!("apps/a/kustomization.yaml"), &json!(1))
    );
    assert_has(&error["cause"], "resorces");
    site.stays("configmaps/a", "/data/key", "1").await;
}

#[tokio::test]
async fn a_commit_that_removes_most_bundles_and_a_misspelt_path_wait_for_approval() {
    let site = Site::new("mass").await;
    site.track(json!({})).await;
    let files = ["a", "b", "c", "d"].map(|name| (format!("apps/{name}/a.yaml"), site.maps(&[(name, "1")])));
    site.deliver(&files.each_ref().map(|(file, text)| (&**file, &**text))).await;
    site.deliver(&[("apps/d", "")]).await;
    site.goes("configmaps/d").await;

    site.tree.push(&[("apps/b", ""), ("apps/c", "")]).await;
    let trouble = site.trouble().await;
    assert_has(&trouble, "the removal of 2 Bundles waits for approval");
    site.stays("configmaps/b", "/data/key", "1").await;
    assert_has(site.try_hubctl(&["approve", "removal", "site", "--id", "other"]).await.unwrap_err(), "no longer");
    let command: Vec<_> = trouble.split('`').nth(1).unwrap().split(' ').skip(1).collect();
    assert_has(site.hubctl(&command).await, "site-apps-c");
    site.goes("configmaps/b").await;
    site.has_bundles(&["site-apps-a"]).await;

    site.track(json!({"paths": ["aps/*"]})).await;
    assert_has(site.trouble().await, "aps/*: this entry of `paths` matches no directory");
    site.stays("configmaps/a", "/data/key", "1").await;
}

#[tokio::test]
async fn two_sources_never_overwrite_one_bundle_and_deleting_a_gitrepo_leaves_its_own() {
    let site = Site::new("two-sources").await;
    site.ship_as("taken", json!([config_map("taken", "by hand")]), "Ready").await;
    site.track(json!({})).await;
    let (own, rival) = (site.maps(&[("a", "1")]), site.maps(&[("taken", "by git")]));
    site.tree.push(&[("apps/a/a.yaml", &own), ("apps/b/b.yaml", &rival), ("apps/b/fleet.yaml", "name: taken")]).await;
    assert_has(site.trouble().await, "apps/b: Bundle taken exists, and does not come from this GitRepo");
    site.tree.push(&[("apps/b/fleet.yaml", "name: site-apps-a")]).await;
    assert_has(site.trouble().await, "would both be Bundle site-apps-a");
    site.deliver(&[("apps/b", "")]).await;
    assert_eq!(site.live("configmaps/taken").await["data"]["key"], "by hand");

    site.write("other", &[("a.yaml", &rival)]);
    for command in [&["apply", "other", "--name", "site-apps-a"][..], &["delete", "site-apps-a"]] {
        assert_has(site.try_hubctl(command).await.unwrap_err(), "comes from GitRepo site");
    }
    let edit = json!({"spec": {"policy": {"mode": "DryRun"}}});
    site.hub.plane.merge_patch(&site.path("bundles", "site-apps-a"), "a-person", edit).await;
    site.shows("bundles", "site-apps-a", "/spec/policy", json!(null)).await;

    let uid = site.uid("configmaps/a").await;
    assert_has(site.hubctl(&["delete", "gitrepo", "site"]).await, "stays: 1 Bundle");
    consistently("the Bundle stays", A_WHILE, || async { site.bundles().await == ["site-apps-a", "taken"] }).await;
    site.track(json!({})).await;
    site.hubctl(&["sync", "site", "--wait"]).await;
    site.assert_survives("configmaps/a", &uid).await;
    site.hubctl(&["delete", "gitrepo", "site", "--bundles", "--wait"]).await;
    assert_eq!((site.find("configmaps/a").await, site.bundles().await), (None, vec!["taken".to_owned()]));
}

#[tokio::test]
async fn a_poll_undoes_neither_a_rollback_nor_a_pause_and_a_paused_gitrepo_writes_nothing() {
    let site = Site::new("steering").await;
    site.track(json!({"interval": "1s"})).await;
    let file = |value| site.maps(&[("a", value)]);
    let first = site.deliver(&[("apps/a/a.yaml", &file("1"))]).await;
    site.deliver(&[("apps/a/a.yaml", &file("2"))]).await;
    site.hubctl(&["rollback", "site-apps-a", "--wait"]).await;
    site.tree.push(&[("README.md", "Words")]).await;
    site.hubctl(&["sync", "site"]).await;
    site.stays("configmaps/a", "/data/key", "1").await;
    assert_has(site.hubctl(&["history", "site-apps-a"]).await, &format!("{}  Good", &first[..12]));

    site.hubctl(&["pause", "site-apps-a"]).await;
    site.tree.push(&[("apps/a/a.yaml", &file("3"))]).await;
    site.shows("bundles", "site-apps-a", "/status/notReady/first/0/reason", "Paused").await;
    site.hubctl(&["pause", "gitrepo", "site"]).await;
    site.shows("gitrepos", "site", "/status/conditions/0/reason", "Paused").await;
    site.tree.push(&[("apps/a/a.yaml", &file("4"))]).await;
    site.hubctl(&["resume", "site-apps-a"]).await;
    site.becomes("configmaps/a", "/data/key", "3").await;
    site.stays("configmaps/a", "/data/key", "3").await;
    site.hubctl(&["resume", "gitrepo", "site"]).await;
    site.becomes("configmaps/a", "/data/key", "4").await;
}

#[tokio::test]
async fn the_bundles_that_a_commit_adds_do_not_release_the_brake_on_those_that_it_removes() {
    let site = Site::new("diluted").await;
    site.track(json!({})).await;
    let file = |name: &str| (format!("apps/{name}/a.yaml"), site.maps(&[(name, "1")]));
    let ([a, b, c], [d, e]) = (["a", "b", "c"].map(file), ["d", "e"].map(file));
    site.deliver(&[(&a.0, &a.1), (&b.0, &b.1), (&c.0, &c.1)]).await;
    site.tree.push(&[("apps/a", ""), ("apps/b", ""), (&d.0, &d.1), (&e.0, &e.1)]).await;
    site.trouble().await;
    site.reaches("site-apps-e", EDGE, "Ready").await;
    assert_has(site.trouble().await, "that is most of its 3");
    site.stays("configmaps/a", "/data/key", "1").await;
}

#[tokio::test]
async fn a_move_that_is_stuck_survives_a_revert_a_second_rename_and_the_deletion_of_its_gitrepo() {
    let site = Site::new("stuck-moves").await;
    site.track(json!({})).await;
    let [both, own, moved] =
        [&[("a", "1"), ("moved", "1")][..], &[("a", "1")], &[("moved", "1")]].map(|it| site.maps(it));
    site.deliver(&[("apps/a/a.yaml", &both)]).await;
    let uid = site.uid(MOVED).await;
    let get_stuck = async |files: &[(&str, &str)]| {
        site.tree.push(files).await;
        site.trouble().await;
        site.until("site-apps-a", EDGE, "pruning waits", |it| it["pruning"].is_object()).await;
    };
    let revert = async || {
        site.tree.git(&["revert", "--no-edit", "HEAD"]).await;
        site.deliver(&[]).await;
        site.assert_survives(MOVED, &uid).await;
    };
    get_stuck(&[("apps/a", ""), ("apps/b/a.yaml", &both), ("apps/b/bad.yaml", "kind: [")]).await;
    revert().await;
    let unreadable = [("apps/a/a.yaml", &*own), ("apps/b/a.yaml", &moved), ("apps/b/fairlead.yaml", "polcy: {}")];
    get_stuck(&unreadable).await;
    revert().await;

    get_stuck(&[("apps/a/a.yaml", &own), ("apps/b/a.yaml", &moved), ("apps/b/bad.yaml", "kind: [")]).await;
    get_stuck(&[("apps/b", ""), ("apps/z/a.yaml", &moved), ("apps/z/bad.yaml", "kind: [")]).await;
    site.stays(MOVED, "/metadata/uid", uid.clone()).await;
    site.deliver(&[("apps/z", ""), ("apps/a/a.yaml", &both)]).await;

    get_stuck(&unreadable).await;
    site.hubctl(&["delete", "gitrepo", "site"]).await;
    site.stays(MOVED, "/metadata/uid", uid).await;
}

#[tokio::test]
async fn an_object_survives_a_move_to_a_bundle_that_rolls_back_or_is_a_dry_run() {
    let site = Site::new("weak-heirs").await;
    site.track(json!({})).await;
    let (own, moved) = (site.maps(&[("a", "1")]), site.maps(&[("moved", "1")]));
    let config = json!({"defaultNamespace": site.name, "rollout": {"onFailure": "Rollback"}}).to_string();
    let b = [("apps/b/b.yaml", &*site.maps(&[("b", "1")])), ("apps/b/fairlead.yaml", &config)];
    site.deliver(&[("apps/a/a.yaml", &own), ("apps/a/moved.yaml", &moved), b[0], b[1]]).await;
    let uid = site.uid(MOVED).await;

    let failing = job("migrate", "crash").to_string();
    site.tree.push(&[("apps/a/moved.yaml", ""), ("apps/b/moved.yaml", &moved), ("apps/b/job.yaml", &failing)]).await;
    site.trouble().await;
    site.shows("bundles", "site-apps-b", "/status/conditions/1/reason", "RolledBack").await;
    site.goes("batch/v1/jobs/migrate").await;
    site.stays(MOVED, "/metadata/uid", uid.clone()).await;
    site.deliver(&[("apps/b/job.yaml", "")]).await;

    let dry = [("apps/c/moved.yaml", &*moved), ("apps/c/fairlead.yaml", "policy: {mode: DryRun}")];
    site.deliver(&[("apps/b/moved.yaml", ""), dry[0], dry[1]]).await;
    let status = site.until("site-apps-b", EDGE, "it is kept", |it| it["kept"].is_object()).await;
    assert_has(&status["kept"], "Bundle site-apps-c has it in a DryRun");
    site.assert_survives(MOVED, &uid).await;
}

#[tokio::test]
async fn a_ref_that_cannot_be_fetched_does_not_give_the_last_commit_to_new_targets() {
    let site = Site::new("stale-ref").await;
    site.track(json!({"targets": [{"clusterName": "other"}]})).await;
    site.tree.push(&[("apps/a/a.yaml", &site.maps(&[("a", "1")]))]).await;
    site.hubctl(&["sync", "site"]).await;
    site.track(json!({"ref": {"branch": "prodd"}})).await;
    assert_has(site.trouble().await, "prodd");
    consistently("nothing is ordered", A_WHILE, || async { site.work("site-apps-a", EDGE).await.is_none() }).await;
}

#[tokio::test]
async fn a_bundle_that_the_api_server_refuses_is_reported_and_tried_again() {
    let site = Site::new("quota").await;
    let (path, counted) = ("/api/v1/namespaces/quota/resourcequotas/few", json!({"count/bundles.fairlead.dev": "0"}));
    site.hub
        .plane
        .server_side_apply(path, "test", with(object("v1", "ResourceQuota", "few"), "/spec/hard", counted.clone()))
        .await;
    site.hub
        .plane
        .merge_patch(&format!("{path}/status"), "test", json!({"status": {"hard": counted, "used": counted}}))
        .await;
    site.track(json!({})).await;
    site.tree.push(&[("apps/a/a.yaml", &site.maps(&[("a", "1")]))]).await;
    assert_has(site.trouble().await, "exceeded quota");
    site.hub.plane.delete(path).await;
    eventually("a sync succeeds", || site.try_hubctl(&["sync", "site", "--wait"])).await;
}

#[tokio::test]
async fn a_manifest_that_is_overwritten_or_emptied_is_an_error_and_deletes_nothing_even_after_a_restart() {
    let (hub, member) = tokio::join!(Hub::start(), shared_member(0));
    let site = Site::of(Scene::on(&hub, member, "spoilt", &[]).await).await;
    site.track(json!({})).await;
    let manifests = [("apps/only/a.yaml", "a"), ("apps/several/b.yaml", "b"), ("apps/fleet/c.yaml", "c")];
    let texts = manifests.map(|(_, name)| site.maps(&[(name, "1")]));
    let mut files: Vec<_> = manifests.iter().zip(&texts).map(|((file, _), text)| (*file, text.as_str())).collect();
    let (d, e) = (site.maps(&[("d", "1")]), site.maps(&[("e", "1")]));
    files.extend([("apps/several/d.yaml", &*d), ("apps/fleet/e.yaml", &e), ("apps/fleet/fleet.yaml", "{}")]);
    files.push(("apps/only/renovate.json", r#"{"extends": []}"#));
    site.deliver(&files).await;
    let mut uids = Vec::new();
    for (_, name) in manifests {
        uids.push((format!("configmaps/{name}"), site.uid(&format!("configmaps/{name}")).await));
    }

    for (index, spoilt) in [(0, "404: Not Found"), (1, "404: Not Found"), (1, "\n"), (2, "<html></html>")] {
        let file = manifests[index].0;
        site.tree.push(&[files[0], files[1], files[2], (file, spoilt)]).await;
        assert_has(site.trouble().await, &format!("{file}: this file had Kubernetes objects"));
    }
    // The file first becomes one that is stored and does not render, and the hub never sees it change again.
    site.tree.push(&[files[2], (manifests[0].0, "{")]).await;
    assert_has(site.trouble().await, "apps/only/a.yaml:");
    hub.process.kill();
    site.tree.push(&[(manifests[0].0, "404: Not Found")]).await;
    hub.restart().await;
    assert_has(site.trouble().await, "apps/only/a.yaml: this file had Kubernetes objects");
    eventually("the agent is back", || async { hub.metric("agents").await == 1 }).await;
    site.stays("configmaps/a", "/data/key", "1").await;
    for (object, uid) in &uids {
        site.assert_survives(object, uid).await;
    }

    site.tree.push(&[(manifests[0].0, ""), (manifests[1].0, ""), ("apps/several/new.json", "{}")]).await;
    site.hubctl(&["sync", "site"]).await;
    site.goes("configmaps/a").await;
    site.goes("configmaps/b").await;
    site.has_bundles(&["site-apps-fleet", "site-apps-several"]).await;
}

#[tokio::test]
async fn mending_directories_by_moving_them_shows_only_the_brake_and_needs_none_if_they_never_delivered() {
    let site = Site::new("mended-by-moving").await;
    site.track(json!({})).await;
    let (a, b) = (site.maps(&[("a", "1")]), site.maps(&[("b", "1")]));
    site.tree.push(&[("apps/a1/a.yaml", "kind: ["), ("apps/b1/b.yaml", "kind: [")]).await;
    site.trouble().await;
    site.shows("gitrepos", "site", "/status/errors/total", 2).await;
    site.tree.push(&[("apps/a1", ""), ("apps/b1", ""), ("apps/a2/a.yaml", &a), ("apps/b2/b.yaml", &b)]).await;
    site.hubctl(&["sync", "site"]).await;
    site.has_bundles(&["site-apps-a2", "site-apps-b2"]).await;
    site.shows("gitrepos", "site", "/status/conditions/0/reason", "Ready").await;

    site.tree.push(&[("apps/a2/a.yaml", "kind: ["), ("apps/b2/b.yaml", "kind: [")]).await;
    site.trouble().await;
    site.shows("gitrepos", "site", "/status/errors/total", 2).await;
    site.tree.push(&[("apps/a2", ""), ("apps/b2", ""), ("apps/a3/a.yaml", &a), ("apps/b3/b.yaml", &b)]).await;
    assert_has(site.trouble().await, "the removal of 2 Bundles waits for approval");
    let status = &site.get("gitrepos", "site").await.unwrap()["status"];
    assert_eq!(status["conditions"][0]["reason"], "Braked");
    assert!(status["errors"].is_null() && status["bundles"]["failed"].is_null(), "{status}");
}

#[tokio::test]
async fn a_force_push_deletes_only_what_its_commit_lacks_and_an_empty_history_waits_for_approval() {
    let site = Site::new("forced").await;
    site.track(json!({})).await;
    let [a, b, c] = ["a", "b", "c"].map(|name| site.maps(&[(name, "1")]));
    let first = site.deliver(&[("apps/a/a.yaml", &a), ("apps/b/b.yaml", &b)]).await;
    site.deliver(&[("apps/a/a.yaml", &site.maps(&[("a", "2")])), ("apps/c/c.yaml", &c)]).await;
    let (of_a, of_b, of_c) =
        (site.uid("configmaps/a").await, site.uid("configmaps/b").await, site.uid("configmaps/c").await);
    let force = async || site.tree.git(&["push", "-q", "--force", "origin", "HEAD:trunk"]).await;

    site.tree.git(&["checkout", "-q", "--orphan", "rewritten"]).await;
    let rewritten = site.tree.commit(&[]).await;
    force().await;
    assert_has(site.hubctl(&["sync", "site", "--wait"]).await, &rewritten);
    site.assert_survives("configmaps/c", &of_c).await;

    site.tree.git(&["reset", "-q", "--hard", &first]).await;
    force().await;
    assert_has(site.hubctl(&["sync", "site"]).await, &first);
    site.becomes("configmaps/a", "/data/key", "1").await;
    site.goes("configmaps/c").await;
    site.has_bundles(&["site-apps-a", "site-apps-b"]).await;

    site.tree.git(&["checkout", "-q", "--orphan", "empty"]).await;
    site.tree.git(&["rm", "-rqf", "apps"]).await;
    site.tree.commit(&[("apps/docs/README.md", "Words")]).await;
    force().await;
    assert_has(site.trouble().await, "the removal of 2 Bundles waits for approval");
    site.stays("configmaps/a", "/metadata/uid", of_a).await;
    site.assert_survives("configmaps/b", &of_b).await;
}
