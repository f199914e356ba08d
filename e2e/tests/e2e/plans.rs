//! What `hubctl plan` and `hubctl render` foresee.

use fairlead_e2e::{Caller, eventually};
use fairlead_shared::api::{Report, State};
use insta::assert_snapshot;
use serde_json::json;

use crate::{scene::*, shop::transcript, site::Site};

#[tokio::test]
async fn a_plan_groups_clusters_by_outcome_hides_secrets_writes_nothing_and_comes_true() {
    let fleet = Scene::new("planned").await;
    for (name, label) in [("dev1", "env=dev"), ("lab1", "env=lab"), ("prod1", "env=prod")] {
        let caller = Caller::join(fleet.hub, &fleet.token(&["--label", label]).await, name).await;
        tokio::spawn(caller.simulate(Report::new(State::Ready, "Ready", "")));
        eventually("it is online", || fleet.is_online(name)).await;
    }
    let write = |targets: &[&str], objects: &[serde_json::Value]| {
        let selector = json!({"matchExpressions": [{"key": "env", "operator": "In", "values": targets}]});
        let component = json!({"name": "main", "path": ".", "template": true, "namespace": "planned"});
        let spec = json!({"targets": [{"clusterSelector": selector}], "components": [component]});
        fleet.write("app", &[("fairlead.yaml", &spec.to_string()), ("a.yaml", &documents(objects))]);
    };
    let role = |name: &str| {
        with(
            object("rbac.authorization.k8s.io/v1", "ClusterRole", name),
            "/metadata/annotations/fairlead.dev~1keep",
            "true",
        )
    };
    let url = |password: &str, pool: u8| {
        with(config_map("db", &format!("db://app:{password}@${{{{ cluster.name }}}}")), "/data/pool", pool.to_string())
    };
    write(&["dev", "prod"], &[secret("db", "hunter2"), url("hunter2", 5), config_map("old", "1"), role("planned")]);
    fleet.hubctl(&["apply", "app", "--wait"]).await;
    let same = transcript(&fleet, &["plan app --exit-code"]).await;

    write(&["lab", "prod"], &[secret("db", "letmein"), url("letmein", 9), config_map("new", "```")]);
    let said = transcript(&fleet, &["plan app --exit-code", "plan app -o markdown"]).await;
    let all = format!("{said}{}", fleet.hubctl(&["plan", "app", "-o", "json"]).await);
    assert!(!all.contains("hunter2") && !all.contains("letmein"), "{all}");
    let writes =
        fleet.hub.plane.requests("admin").into_iter().filter(|it| it.is_write() && it.uri.contains("/planned/bundles"));
    assert_eq!(writes.count(), 1);

    fleet.hubctl(&["apply", "app", "--wait"]).await;
    assert_eq!(fleet.find("configmaps/old").await, None);
    assert!(fleet.member.get("/apis/rbac.authorization.k8s.io/v1/clusterroles/planned").await.is_some());
    write(&["lab", "prod"], &[config_map("new", "${{ cluster.values.missing }}")]);
    assert_snapshot!("plan", same + &said + &transcript(&fleet, &["plan app"]).await);
}

#[tokio::test]
async fn a_directory_in_a_clone_is_planned_as_its_gitrepo_would_deliver_it() {
    let site = Site::new("pull-request").await;
    site.track(json!({"policy": {"onRemove": "Keep"}})).await;
    site.deliver(&[("apps/a/a.yaml", &site.maps(&[("a", "1"), ("b", "1")]))]).await;
    let folder = site.tree.folder.join("apps/a").display().to_string();
    assert_eq!(site.hubctl(&["plan", &folder, "--exit-code"]).await, "Bundle site-apps-a: unchanged on 1 cluster\n");
    site.tree.commit(&[("apps/a/a.yaml", &site.maps(&[("a", "1")]))]).await;
    assert_has(site.hubctl(&["plan", &folder]).await, "= keep ConfigMap pull-request/b: onRemove is Keep");
}

#[tokio::test]
async fn a_render_for_a_real_cluster_and_one_for_its_saved_facts_give_what_it_gets() {
    let scene = Scene::new("portrait").await;
    scene.hub.plane.merge_patch(&scene.path("clusters", EDGE), "admin", json!({"spec": {"values": {"size": 3}}})).await;
    let file = template("a", &["key: '{{ .Capabilities.KubeVersion.Version }} {{ .Values.size }}'"]);
    scene
        .apply(chart(json!({"values": {"size": "${{ cluster.values.size }}"}})), &[CHART, ("templates/a.yaml", &file)])
        .await;
    scene.app_reaches("Ready").await;
    let facts = format!("\u{feff}{}", scene.hubctl(&["cluster", "facts", EDGE]).await.replace('\n', "\r\n"));
    scene.write("saved", &[("edge.yaml", &facts), ("bad.yaml", "name: a\nlables: {}")]);
    for flags in [["--cluster", EDGE, "COLUMNS=80"], ["--facts", "saved/edge.yaml", "KUBECONFIG=none"]] {
        assert_eq!(
            rendered(&scene, &[&["app"], &flags[..]].concat()).await["ConfigMap a"]["data"],
            scene.live("configmaps/a").await["data"]
        );
    }
    assert_has(
        scene.try_hubctl(&["render", "app", "--facts", "saved/bad.yaml"]).await.unwrap_err(),
        "saved/bad.yaml:2: lables",
    );
}

#[tokio::test]
async fn what_has_not_been_compared_is_not_called_equal_and_a_missing_group_plans_no_deletion() {
    let scene = Scene::new("unknowns").await;
    scene.store("ClusterGroup", "all", json!({"selector": {}})).await;
    let files = [
        ("fairlead.yaml", "{targets: [{clusterGroup: all}], defaultNamespace: unknowns}"),
        ("a.yaml", &config_map("a", "1").to_string()),
    ];
    scene.write("app", &files);
    scene.hubctl(&["apply", "app"]).await;
    scene.app_reaches("Ready").await;
    scene.hub.plane.delete(&scene.path("clustergroups", "all")).await;
    assert_has(scene.hubctl(&["plan", "app", "--exit-code"]).await, "ClusterGroup that is missing");

    scene.agent.process.kill();
    eventually("it is offline", || async { !scene.is_online(EDGE).await }).await;
    assert_eq!(scene.hubctl(&["drift"]).await, "Not known for 1 cluster with no current report: edge\n");
    assert!(scene.try_hubctl(&["drift", "--exit-code"]).await.is_err());
}
