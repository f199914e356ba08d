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
