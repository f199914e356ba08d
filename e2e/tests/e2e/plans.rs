//! What `hubctl plan` and `hubctl render` foresee.

use fairlead_e2e::{Caller, eventually};
use fairlead_shared::api::{Report, State};
use insta::assert_snapshot;
use serde_json::json;

use crate::{
    scene::*,
    shop::{run, transcript},
    site::Site,
};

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

#[tokio::test]
async fn plan_and_status_say_what_stays_and_it_does() {
    let scene = Scene::new("staying").await;
    scene.kubectl_apply(&config_map("theirs", "1")).await;
    scene.ship_as("other", json!([config_map("shared", "1")]), "Ready").await;
    let claims = json!([{"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}]);
    let database = with(with(workload("StatefulSet", "db"), "/spec/volumeClaimTemplates", claims), "/spec/replicas", 0);
    let maps = ["rest", "ours", "theirs", "shared"].map(|name| config_map(name, "1"));
    scene
        .apply(json!({}), &[("a.yaml", &documents(maps.iter().chain([&database, &secret("login", "hunter2")])))])
        .await;
    scene.app_reaches("Ready").await;
    assert_has(
        scene.hubctl(&["status", "app", "--cluster", EDGE]).await,
        "never deleted\n  ConfigMap staying/theirs\n",
    );

    scene.write("app", &[("fairlead.yaml", "defaultNamespace: staying"), ("a.yaml", &maps[0].to_string())]);
    let plan = scene.hubctl(&["plan", "app"]).await;
    let fates: Vec<_> = plan.lines().filter_map(|line| line.strip_prefix("  ")).collect();
    let expected = [
        "- delete ConfigMap staying/ours",
        "- delete StatefulSet staying/web",
        "= keep ConfigMap staying/shared: Bundle other has it too",
        "= keep ConfigMap staying/theirs: it was there before this Bundle",
        "= keep Secret staying/login: its component leaves a volume claim",
    ];
    assert_eq!(fates, expected);

    scene.hubctl(&["apply", "app", "--wait"]).await;
    scene.app_until("pruning is over", |status| status["kept"]["total"] == 2 && status["pruning"].is_null()).await;
    for gone in ["configmaps/ours", "apps/v1/statefulsets/web"] {
        scene.goes(gone).await;
    }
    for kept in ["configmaps/shared", "configmaps/theirs", "secrets/login"] {
        scene.live(kept).await;
    }
    for command in ["status", "status app", "status --cluster edge", "status -l env=prod", "status -o json"] {
        assert_has(run(&scene, command).await.stdout, "ConfigMap staying/theirs: it was there before this Bundle");
    }
}

async fn plans_in_every_form(scene: &Scene<'_>) -> String {
    let mut all = String::new();
    for form in ["", "-o markdown", "-o json", "-o yaml"] {
        let ended = run(scene, &format!("plan app {form}")).await;
        assert_eq!(ended.code, 0, "{}", ended.stderr);
        all += &(ended.stdout + &ended.stderr);
    }
    all
}

#[tokio::test]
async fn a_plan_shows_nothing_of_a_secret_but_its_name_and_keys() {
    let scene = Scene::new("plan-secrets").await;
    let write = |version: &str| {
        let value = |place: &str| format!("leak-{place}-{version}");
        let applied = json!({"kubectl.kubernetes.io/last-applied-configuration": value("applied")});
        let misspelt = |kind, name| with(object("v1", kind, name), "/stringdata/password", value(name));
        let objects = [
            with(object("v1", "Secret", "saved"), "/metadata/annotations", applied),
            misspelt("Secret", "misspelt"),
            misspelt("secret", "lower-case"),
            misspelt("Secret", &format!("only-in-{version}")),
            with(object("v1", "Secret", "odd"), "/spec", json!([{"deep": value("odd")}])),
            json!({"apiVersion": "v1", "kind": "List", "items": [misspelt("Secret", "listed")]}),
            with(object("example.com/v1", "Template", "outer"), "/objects", json!([misspelt("Secret", "inner")])),
            with(misspelt("Secret", "hook"), "/metadata/annotations/helm.sh~1hook", "pre-upgrade"),
            config_map("copy", &format!("db://{}@host", value("misspelt"))),
        ];
        let set = json!({"stringdata": {"a": value("set")}, "metadata": {"annotations": {"a": value("note")}}});
        let amend = json!([{"target": {"apiVersion": "v1", "kind": "Secret", "name": "theirs"}, "set": set}]);
        let components = json!([{"name": "shop", "helm": {}}, {"name": version, "amend": amend}]);
        let spec = json!({"defaultNamespace": "plan-secrets", "components": components}).to_string();
        scene.write("app", &[CHART, ("fairlead.yaml", &spec), ("templates/a.yaml", &documents(&objects))]);
    };
    write("old");
    scene.hubctl(&["apply", "app", "--to", "env"]).await;
    eventually("it is ordered", || scene.work("app", EDGE)).await;
    write("new");
    let plans = plans_in_every_form(&scene).await;
    assert!(!plans.contains("leak"), "{plans}");
    for part in ["update Secret plan-secrets/saved", "password: (hidden, changed)", "Secret plan-secrets/hook (hook)"] {
        assert_has(&plans, part);
    }
}

#[tokio::test]
async fn a_plan_hides_both_values_of_a_field_if_either_came_from_a_secret() {
    let scene = Scene::new("plan-values").await;
    scene.hub_secret("values", json!({"values.yaml": "{password: leak-from-secret, pin: 918273}"})).await;
    let file = template(
        "a",
        &[
            "file: {{ printf \"user=app\\npassword=%s\\n\" .Values.password | quote }}",
            "password: {{ .Values.password }}",
            "pin: '{{ .Values.pin }}'",
            "size: '{{ .Values.size }}'",
        ],
    );
    let from_secret =
        json!({"values": {"size": 1}, "valuesFrom": [{"secretKeyRef": {"name": "values", "key": "values.yaml"}}]});
    let from_files = json!({"values": {"size": 2, "password": "leak-from-files", "pin": 645546}});
    let write = |helm: &serde_json::Value| {
        let spec = with(chart(helm.clone()), "/defaultNamespace", "plan-values").to_string();
        scene.write("app", &[CHART, ("fairlead.yaml", &spec), ("templates/a.yaml", &file)]);
    };
    for (old, new) in [(&from_secret, &from_files), (&from_files, &from_secret)] {
        write(old);
        scene.hubctl(&["apply", "app", "--to", "env", "--wait"]).await;
        write(new);
        let plans = plans_in_every_form(&scene).await;
        assert!(["leak", "918273", "645546"].iter().all(|value| !plans.contains(value)), "{plans}");
        assert_has(&plans, &format!("+       size: \"{}\"", new["values"]["size"]));
    }
}

#[tokio::test]
async fn a_directory_in_an_unrelated_clone_is_not_taken_for_a_gitrepos_bundle() {
    let site = Site::new("other-clone").await;
    site.track(json!({})).await;
    site.deliver(&[("apps/a/a.yaml", &site.maps(&[("a", "1")]))]).await;
    let unrelated = site.server.repository("unrelated").await;
    unrelated.commit(&[("apps/a/a.yaml", &site.maps(&[("b", "1")]))]).await;
    let folder = unrelated.folder.join("apps/a").display().to_string();
    assert_has(site.hubctl(&["plan", &folder, "--to", "env"]).await, "Bundle a: comes to 1 cluster");
    assert_has(site.hubctl(&["plan", &folder, "--name", "site-apps-a"]).await, "- delete ConfigMap other-clone/a");
}
