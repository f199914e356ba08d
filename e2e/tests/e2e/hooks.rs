//! Helm's hooks, each in its own phase.

use fairlead_e2e::RELEASE_ANNOTATION;
use serde_json::{Value, json};

use crate::scene::*;

fn hook(object: Value, events: &str, weight: i32, deletions: &str) -> Value {
    with(
        object,
        "/metadata/annotations",
        json!({"helm.sh/hook": events, "helm.sh/hook-weight": weight.to_string(), "helm.sh/hook-delete-policy": deletions}),
    )
}

/// The objects that the agent has applied or deleted since its first `since` requests, as `+name` and `-name`.
fn deeds(scene: &Scene, since: usize) -> Vec<String> {
    let writes = scene.writes_since(since).into_iter().filter(|write| !write.contains("/events"));
    let name = |write: &str| write.split('?').next().unwrap().rsplit('/').next().unwrap().to_owned();
    writes.map(|write| format!("{}{}", if write.starts_with("delete") { '-' } else { '+' }, name(&write))).collect()
}

async fn release(scene: &Scene<'_>, objects: &[Value], value: &str) {
    scene
        .apply(
            json!({}),
            &[
                CHART,
                ("templates/hooks.yaml", &documents(objects)),
                ("templates/a.yaml", &template("main", &[&format!("key: '{value}'")])),
            ],
        )
        .await;
}

#[tokio::test]
async fn each_hook_runs_in_its_own_phase_by_weight_with_its_delete_policy_and_tests_never() {
    let scene = Scene::new("hooks").await;
    let hooks = [
        hook(job("a-heavy", "v1"), "pre-install", 5, "hook-succeeded"),
        hook(config_map("z-light", "1"), "pre-install, pre-upgrade", -5, ""),
        hook(with(job("post", "v1"), "/spec/ttlSecondsAfterFinished", 0), "post-install", 0, ""),
        hook(job("upgraded", "v1"), "post-upgrade", 0, "before-hook-creation"),
        hook(job("farewell", "v1"), "pre-delete", 0, "hook-succeeded"),
        hook(config_map("after", "1"), "post-delete", 0, ""),
        hook(job("test", "v1"), "test", 0, ""),
        hook(job("rollback", "v1"), "pre-rollback", 0, ""),
    ];
    let mut since = scene.settled().await;
    let phases: [(&str, &[&str]); 3] = [
        ("1", &["+z-light", "+a-heavy", "-a-heavy", "+main", "+post"]),
        ("2", &["-z-light", "+z-light", "+main", "+upgraded"]),
        ("3", &["-z-light", "+z-light", "+main", "-upgraded", "+upgraded"]),
    ];
    for (value, expected) in phases {
        release(&scene, &hooks, value).await;
        scene.app_reaches("Ready").await;
        // Neither a restart nor a repair runs any again.
        scene.without_agent(async {}).await;
        assert_eq!(deeds(&scene, since), expected);
        scene.delete("configmaps/main").await;
        scene.becomes("configmaps/main", "/data/key", value).await;
        scene.settled().await;
        assert_eq!(deeds(&scene, since).len(), expected.len() + 1);
        since = scene.settled().await;
    }
    scene.remove("app").await;
    assert_eq!(deeds(&scene, since), ["+farewell", "-farewell", "-main", "+after"]);
}

#[tokio::test]
async fn a_hook_holds_the_release_until_it_ends_and_a_failed_one_stops_it() {
    let scene = Scene::new("hook-waits").await;
    release(
        &scene,
        &[hook(job("migrate", "slow"), "pre-install,pre-upgrade", 0, "before-hook-creation,hook-failed")],
        "1",
    )
    .await;
    assert_has(
        &scene.app_reaches("Progressing").await["message"],
        "Job hook-waits/migrate: pre-install hook: it has not finished",
    );
    let uid = scene.uid("batch/v1/jobs/migrate").await;
    scene.without_agent(async {}).await;
    assert_eq!((scene.uid("batch/v1/jobs/migrate").await, scene.find("configmaps/main").await), (uid, None));
    scene.kubectl(&["annotate", "pods", "--all", &format!("{RELEASE_ANNOTATION}=yes")]).await;
    scene.app_reaches("Ready").await;

    release(&scene, &[hook(job("migrate", "crash"), "pre-upgrade", 0, "before-hook-creation,hook-failed")], "2").await;
    assert_has(
        &scene.app_reaches("Failed/HookFailed").await["message"],
        "pre-upgrade hook shop/templates/hooks.yaml: BackoffLimitExceeded",
    );
    scene.goes("batch/v1/jobs/migrate").await;
    scene.stays("configmaps/main", "/data/key", "1").await;

    // It never takes the place of something that is not a hook.
    scene.kubectl_apply(&config_map("theirs", "theirs")).await;
    release(&scene, &[hook(config_map("theirs", "ours"), "pre-upgrade", 0, "")], "3").await;
    assert_has(&scene.app_reaches("Failed").await["message"], "is not a hook");
    release(&scene, &[], "4").await;
    scene.becomes("configmaps/main", "/data/key", "4").await;
    assert_eq!(scene.live("configmaps/theirs").await["data"]["key"], "theirs");
}

#[tokio::test]
async fn a_release_that_moves_to_another_bundle_is_neither_installed_again_nor_uninstalled() {
    let scene = Scene::new("hook-moves").await;
    let hooks = [
        hook(config_map("hello", "1"), "pre-install", 0, "hook-succeeded"),
        hook(config_map("farewell", "1"), "pre-delete", 0, ""),
    ];
    release(&scene, &hooks, "1").await;
    scene.app_reaches("Ready").await;
    let (uid, since) = (scene.uid("configmaps/main").await, scene.settled().await);
    let spec = scene.get("bundles", "app").await.unwrap()["spec"].clone();
    scene.ship_as("moved", spec, "Ready").await;
    scene.remove("app").await;
    scene.assert_survives("configmaps/main", &uid).await;
    assert!(deeds(&scene, since).iter().all(|deed| deed == "+main"), "{:?}", deeds(&scene, since));
    scene.remove("moved").await;
    assert_eq!((scene.find("configmaps/main").await, scene.find("configmaps/farewell").await.is_some()), (None, true));
}

#[tokio::test]
async fn backing_out_of_a_takeover_leaves_helms_release_alone() {
    let scene = Scene::new("hook-backs-out").await;
    let chart = scene.write("chart", &[CHART, ("templates/a.yaml", &template("main", &["key: '1'"]))]);
    scene.helm(&["install", "app", chart.to_str().unwrap()]).await;
    release(
        &scene,
        &[hook(job("migrate", "crash"), "pre-upgrade", 0, ""), hook(config_map("farewell", "1"), "pre-delete", 0, "")],
        "2",
    )
    .await;
    scene.app_reaches("Failed/HookFailed").await;
    scene.remove("app").await;
    assert_eq!((scene.helm(&["list", "-q"]).await, scene.find("configmaps/farewell").await), ("app\n".into(), None));
    assert_eq!(scene.live("configmaps/main").await["data"]["key"], "1");
}

#[tokio::test]
async fn a_failed_post_install_hook_is_followed_by_an_upgrade_and_a_failed_delete_hook_is_tried_again() {
    let scene = Scene::new("hook-fails-late").await;
    release(&scene, &[hook(job("post", "crash"), "post-install", 0, "")], "{{ .Release.IsUpgrade }}").await;
    scene.app_reaches("Failed/HookFailed").await;
    release(&scene, &[hook(job("farewell", "crash"), "pre-delete", 0, "")], "{{ .Release.IsUpgrade }}").await;
    scene.becomes("configmaps/main", "/data/key", "true").await;
    scene.app_reaches("Ready").await;

    scene.hubctl(&["delete", "app"]).await;
    let runs = async || scene.events().await.iter().filter(|event| event.starts_with("Created farewell")).count();
    fairlead_e2e::eventually("it runs again", || async { runs().await > 1 }).await;
    assert!(scene.find("configmaps/main").await.is_some());
    release(&scene, &[], "{{ .Release.IsUpgrade }} again").await;
    scene.becomes("configmaps/main", "/data/key", "true again").await;
    scene.remove("app").await;
}

#[tokio::test]
async fn a_retry_runs_a_failed_hook_again_and_a_rollback_runs_none() {
    let scene = Scene::new("hooks-again").await;
    release(&scene, &[hook(job("migrate", "v1"), "pre-install, pre-upgrade", 0, "")], "1").await;
    scene.app_reaches("Ready").await;
    release(&scene, &[hook(job("migrate", "crash"), "post-upgrade", 0, "")], "2").await;
    scene.app_reaches("Failed/HookFailed").await;
    for (command, state, expected) in
        [("retry", "Failed/HookFailed", &["-migrate", "+migrate"][..]), ("rollback", "Ready", &["+main"])]
    {
        let since = scene.settled().await;
        scene.hubctl(&[command, "app"]).await;
        scene.app_reaches(state).await;
        scene.settled().await;
        assert_eq!(deeds(&scene, since), expected);
    }
}

#[tokio::test]
async fn no_delete_hook_runs_while_the_objects_of_a_release_live_on_under_another_name() {
    let scene = Scene::new("hook-renames").await;
    let (farewell, main) =
        (documents([&hook(config_map("farewell", "1"), "pre-delete", 0, "")]), template("main", &["key: '1'"]));
    let files = [CHART, ("templates/hooks.yaml", &farewell), ("templates/a.yaml", &main)];
    for name in ["first", "second"] {
        scene.apply(chart(json!({"releaseName": name})), &files).await;
        scene.app_reaches("Ready").await;
    }
    let mut spec = scene.get("bundles", "app").await.unwrap()["spec"].take();
    spec["components"][0]["helm"]["releaseName"] = "third".into();
    scene.ship_as("renamed", spec, "Pending/SharedDiffers").await;
    scene.remove("app").await;
    scene.becomes("configmaps/main", "/metadata/annotations/meta.helm.sh~1release-name", "third").await;
    assert_eq!(scene.find("configmaps/farewell").await, None);
}

#[tokio::test]
async fn a_release_is_not_taken_over_against_the_policy_and_one_that_helm_has_uninstalled_is_installed() {
    let scene = Scene::new("hook-history").await;
    let theirs = scene.write("chart", &[CHART, ("templates/a.yaml", &template("main", &["key: theirs"]))]);
    for _ in 0..2 {
        scene.helm(&["upgrade", "--install", "shop", theirs.to_str().unwrap()]).await;
    }
    let ours = template("main", &["key: '{{ .Release.IsUpgrade }}'"]);
    scene.apply(with(chart(json!({})), "/policy/takeover", "Never"), &[CHART, ("templates/a.yaml", &ours)]).await;
    assert_has(&scene.app_reaches("Failed").await["message"], "policy.takeover is Never");
    scene.remove("app").await;
    assert_eq!(scene.live("configmaps/main").await["data"]["key"], "theirs");

    scene.helm(&["uninstall", "shop", "--keep-history"]).await;
    scene.apply(chart(json!({})), &[CHART, ("templates/a.yaml", &ours)]).await;
    scene.becomes("configmaps/main", "/data/key", "false").await;
}

#[tokio::test]
async fn what_is_in_crds_is_no_hook_and_may_be_in_several_charts() {
    let scene = Scene::new("hook-crds").await;
    let crd = documents([&hook(widget_crd("hooked.test", "Namespaced", &[("v1", true)]), "crd-install", 0, "")]);
    let part =
        [("charts/part/Chart.yaml", "{apiVersion: v2, name: part, version: 1.0.0}"), ("charts/part/crds/a.yaml", &crd)];
    let instance = documents([&widget("hooked.test/v1", "w")]);
    scene
        .apply(json!({}), &[&[CHART, ("crds/a.yaml", &crd), ("templates/a.yaml", &instance)], &part[..]].concat())
        .await;
    assert_eq!(scene.app_reaches("Ready").await["objects"]["applied"], 2);
}

#[tokio::test]
async fn a_hook_that_ends_and_expires_while_its_component_waits_for_another_has_succeeded() {
    let scene = Scene::new("hook-gated").await;
    let expiring =
        documents([&hook(with(job("migrate", "slow"), "/spec/ttlSecondsAfterFinished", 0), "pre-install", 0, "")]);
    let files = [CHART, ("templates/hooks.yaml", &expiring), ("templates/a.yaml", &template("main", &["key: '1'"]))];
    let spec =
        |image| json!({"components": [{"name": "db", "resources": [deployment(image)]}, {"name": "shop", "helm": {}}]});
    scene.apply(spec("v1"), &files).await;
    scene.says("pre-install hook").await;
    scene.apply(spec("missing"), &files).await;
    scene.says("ImagePullBackOff").await;
    scene.kubectl(&["annotate", "pods", "-l", "job-name=migrate", &format!("{RELEASE_ANNOTATION}=yes")]).await;
    scene.goes("batch/v1/jobs/migrate").await;
    scene.apply(spec("v1"), &files).await;
    scene.app_reaches("Ready").await;
}

#[tokio::test]
async fn a_rollback_runs_no_hook_and_gets_past_a_crd_that_now_stores_a_later_version() {
    const OLD: &str = "back.test/v1/widgets/old";
    let scene = Scene::new("back-with-crds").await;
    let release = async |value: &str, crds: &[Value], objects: &[Value]| {
        let migration = hook(job("migrate", "v1"), "pre-install,pre-upgrade,pre-rollback", 0, "before-hook-creation");
        let always = [migration, config_map("main", value), widget("back.test/v1", "old")];
        let (crds, objects) = (documents(crds), documents(always.iter().chain(objects)));
        scene.apply(json!({}), &[CHART, ("crds/all.yaml", &crds), ("templates/all.yaml", &objects)]).await;
        scene.app_reaches("Ready").await;
    };
    release("1", &[widget_crd("back.test", "Namespaced", &[("v1", true)])], &[]).await;
    let later = [
        widget_crd("back.test", "Namespaced", &[("v1", true), ("v2", true)]),
        widget_crd("added.back.test", "Namespaced", &[("v1", true)]),
    ];
    release("2", &later, &[widget("added.back.test/v1", "new")]).await;
    let survivors = [OLD, "batch/v1/jobs/migrate", &crd_path("back.test"), &crd_path("added.back.test")];
    let uids = futures::future::join_all(survivors.map(|object| scene.uid(object))).await;

    scene.hubctl(&["rollback", "app", "--to", "1"]).await;
    scene.becomes("configmaps/main", "/data/key", "1").await;
    scene.goes("added.back.test/v1/widgets/new").await;
    scene.without_agent(async {}).await;
    assert_eq!(scene.app_reaches("Ready").await["revision"], 1);
    for (object, uid) in survivors.iter().zip(&uids) {
        scene.assert_survives(object, uid).await;
    }
}
