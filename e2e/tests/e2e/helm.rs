//! A chart gives what Helm would give on that cluster.

use fairlead_e2e::{ChartServer, Hub, eventually, shared_member};
use fairlead_shared::json::{items, text};
use serde_json::{Value, json};

use crate::{rights::account, scene::*};

const PASSWORD: &str = r#"{{- $old := lookup "v1" "Secret" .Release.Namespace "db" }}
apiVersion: v1
kind: Secret
metadata: {name: db}
data:
  password: {{ dig "data" "password" (randAlphaNum 16 | b64enc) $old }}
"#;

#[tokio::test]
async fn helm_and_fairlead_install_the_same_objects_and_a_release_is_taken_over_as_an_upgrade() {
    let scene = Scene::new("same-as-helm").await;
    let facts = [
        "version: {{ .Capabilities.KubeVersion.Version }}",
        "has: '{{ .Capabilities.APIVersions.Has \"apps/v1/Deployment\" }} {{ .Capabilities.APIVersions.Has \"same.test/v1\" }}'",
        "release: '{{ .Release.Name }} {{ .Release.Namespace }} {{ .Release.Service }} {{ .Release.IsUpgrade }}'",
        "values: {{ toJson .Values | quote }}",
        "found: {{ (lookup \"v1\" \"Namespace\" \"\" \"default\").metadata.uid }}",
        "file: {{ .Files.Get \"files/motd.txt\" | quote }}",
    ];
    let install_hook =
        with(config_map("installed", "1"), "/metadata/annotations", json!({"helm.sh/hook": "pre-install"}));
    let (facts, objects) =
        (template("facts", &facts), documents(&[deployment("v1"), widget("same.test/v1", "w"), install_hook]));
    let crd = documents(&[widget_crd("same.test", "Namespaced", &[("v1", true)])]);
    let files = [
        CHART,
        ("values.yaml", "{a: 1, big: 10000000, gone: x, deep: {x: 1, z: 1}}"),
        ("mine.yaml", "{a: 2, gone: null, deep: {x: 2}}"),
        ("files/motd.txt", "hello\n"),
        ("crds/widgets.yaml", &crd),
        ("templates/facts.yaml", &facts),
        ("templates/all.yaml", &objects),
        ("templates/NOTES.txt", "thanks"),
        ("charts/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}"),
        ("charts/sub/templates/a.yaml", &template("sub", &["chart: {{ .Chart.Name }}"])),
    ];
    let spec = chart(json!({"valuesFiles": ["mine.yaml"], "values": {"a": 3}}));
    let snapshot = async || -> Vec<Value> {
        let mut objects = Vec::new();
        for object in ["configmaps/facts", "configmaps/sub", WEB, "same.test/v1/widgets/w"] {
            let live = scene.live(object).await;
            let marks = |part: &str| -> Vec<_> {
                live["metadata"][part]
                    .as_object()
                    .unwrap()
                    .iter()
                    .filter(|(key, _)| !key.starts_with("fairlead."))
                    .map(|it| json!(it))
                    .collect()
            };
            objects.push(json!([marks("labels"), marks("annotations"), live["data"], live["spec"]]));
        }
        objects
    };
    scene.apply(spec.clone(), &files).await;
    scene.app_reaches("Ready").await;
    let ours = snapshot().await;
    scene.remove("app").await;

    let directory = scene.write("chart", &files);
    let mine = directory.join("mine.yaml");
    scene
        .helm(&[
            "upgrade",
            "--install",
            "shop",
            directory.to_str().unwrap(),
            "-f",
            mine.to_str().unwrap(),
            "--set",
            "a=3",
            "--wait",
        ])
        .await;
    assert_eq!(ours, snapshot().await);

    let before = (
        scene.uid(WEB).await,
        scene.uid("configmaps/installed").await,
        scene.kubectl(&["get", "pods", "-o", "name"]).await,
    );
    let upgraded = documents(&[with(
        widget_crd("same.test", "Namespaced", &[("v1", true)]),
        "/spec/names/shortNames",
        json!(["samew"]),
    )]);
    scene.apply(spec, &[&files[..], &[("crds/widgets.yaml", &upgraded)]].concat()).await;
    scene.app_reaches("Ready").await;
    assert_eq!(scene.live("configmaps/facts").await["data"]["release"], "shop same-as-helm Helm true");
    assert_eq!(
        before,
        (
            scene.uid(WEB).await,
            scene.uid("configmaps/installed").await,
            scene.kubectl(&["get", "pods", "-o", "name"]).await
        )
    );
    assert_eq!(scene.live(&crd_path("same.test")).await["spec"]["names"]["shortNames"], json!(["samew"]));
    scene.remove("app").await;
    assert_eq!((scene.find(WEB).await, scene.helm(&["list", "-q"]).await), (None, String::new()));
}

#[tokio::test]
async fn a_generated_password_survives_a_restart_and_a_change_and_differs_between_clusters() {
    let hub = Hub::start().await;
    let scene = Scene::on(&hub, shared_member(0).await, "password", &[]).await;
    let other = shared_member(1).await;
    let _agent = scene.join(other, "other", "env=dev").await;
    let files = [
        CHART,
        ("templates/secret.yaml", "{{ tpl (.Files.Get \"files/.secret\") . }}"),
        ("files/.secret", PASSWORD),
        ("templates/a.yaml", &template("a", &["key: '{{ .Values.a }}'"])),
    ];
    let passwords = async |value: &str| {
        scene.apply(chart(json!({"values": {"a": value}})), &files).await;
        scene.hubctl(&["apply", "app", "--wait"]).await;
        assert_eq!(scene.live("configmaps/a").await["data"]["key"], value);
        [
            scene.live("secrets/db").await["data"].clone(),
            other.get(&scene.at("secrets/db")).await.unwrap()["data"].clone(),
        ]
    };
    let first = passwords("1").await;
    assert_ne!(first[0], first[1]);

    hub.process.kill();
    hub.restart().await;
    eventually("both are back", || async { hub.metric("agents").await == 2 }).await;
    scene.stays("secrets/db", "/data", first[0].clone()).await;
    assert_eq!(hub.metric("renders").await, 0);
    assert_eq!(passwords("2").await, first);
    assert_eq!(hub.metric("renders").await, 2);
}

#[tokio::test]
async fn a_chart_is_rendered_again_when_an_api_that_it_asks_about_appears_and_for_no_other() {
    let scene = Scene::new("capabilities").await;
    let has = "has: '{{ .Capabilities.APIVersions.Has \"asked.test/v1/Widget\" }}'";
    // This one would get a new password.
    let random = template("b", &[has, "key: {{ randAlpha 16 }}"]);
    scene.write("random", &[CHART, ("templates/b.yaml", &random), ("fairlead.yaml", "defaultNamespace: capabilities")]);
    scene.hubctl(&["apply", "random", "--to", "env", "--wait"]).await;
    scene.apply(chart(json!({})), &[CHART, ("templates/a.yaml", &template("a", &[has]))]).await;
    scene.app_reaches("Ready").await;
    assert_eq!(scene.live("configmaps/a").await["data"]["has"], "false");

    let inputs = async || scene.work("app", EDGE).await.unwrap()["spec"]["inputs"].take();
    let platform = async || scene.get("clusters", EDGE).await.unwrap()["status"]["platform"].take();
    let (rendered_from, before, random) =
        (inputs().await, platform().await, scene.live("configmaps/b").await["data"].take());
    install_widgets(scene.member, "unasked.test").await;
    eventually("the hub knows", || async { platform().await != before }).await;
    fairlead_e2e::consistently("it is not rendered", A_WHILE, || async { inputs().await == rendered_from }).await;
    install_widgets(scene.member, "asked.test").await;
    scene.becomes("configmaps/a", "/data/has", "true").await;
    scene.stays("configmaps/b", "/data", random).await;
}

#[tokio::test]
async fn values_from_the_hub_and_the_member_are_followed_and_a_secrets_stay_hidden() {
    let scene = Scene::new("values-from").await;
    let data = [
        "hub: {{ .Values.hub }}",
        "member: {{ .Values.member }}",
        "{{ if .Values.bad }}{{ fail .Values.hub }}{{ end }}",
    ];
    let files = [CHART, ("templates/a.yaml", &template("a", &data))];
    let from = json!([{"secretKeyRef": {"name": "values"}}, {"configMapKeyRef": {"name": "values", "key": "key"}, "from": "Member"}]);
    scene
        .apply(
            with(chart(json!({"values": {"hub": "weaker"}, "valuesFrom": from})), "/policy/mode", "ReportDrift"),
            &files,
        )
        .await;
    scene.says("there is no Secret values").await;
    scene.hub_secret("values", json!({"values.yaml": "hub: hunter2-first"})).await;
    scene.says("there is no ConfigMap values-from/values").await;
    scene.kubectl_apply(&config_map("values", "member: one")).await;
    scene.becomes("configmaps/a", "/data", json!({"hub": "hunter2-first", "member": "one"})).await;

    scene.kubectl_apply(&config_map("values", "member: two")).await;
    scene.becomes("configmaps/a", "/data/member", "two").await;
    scene.hub_secret("values", json!({"values.yaml": "hub: hunter2-second"})).await;
    scene.becomes("configmaps/a", "/data/hub", "hunter2-second").await;

    scene.edit("configmaps/a", json!({"data": {"hub": "edited"}})).await;
    scene.says("/data/hub is (hidden), not (hidden) (by a-person)").await;
    scene.kubectl_apply(&config_map("values", "bad: true")).await;
    assert_has(scene.says("templates/a.yaml:8").await, "(hidden)");
    let readable =
        scene.hub.plane.kubectl(&["-n", "values-from", "get", "flb,flw,flc,configmaps,events", "-o", "json"]).await;
    assert!(![readable, scene.hub.process.log(), scene.agent.process.log()].concat().contains("hunter2-"));
}

#[tokio::test]
async fn a_render_reads_only_what_its_account_may_and_never_the_agents_own() {
    let scene = Scene::new("denied").await;
    scene.kubectl_apply(&with(secret("db", "theirs"), "/stringData/values.yaml", "a: theirs")).await;
    let tenant = |helm| async {
        with(chart(helm), "/serviceAccount", account(&scene, "tenant", &["get", "create", "patch"]).await)
    };
    let steal = |namespace: &str, name: &str| {
        template(
            "a",
            &[&format!("key: {{{{ lookup \"v1\" \"Secret\" \"{namespace}\" \"{name}\" | toJson | quote }}}}")],
        )
    };

    scene.apply(tenant(json!({})).await, &[CHART, ("templates/a.yaml", &steal("denied", "db"))]).await;
    scene
        .says(r#"cannot read the member: secrets "db" is forbidden: User "system:serviceaccount:denied:tenant""#)
        .await;
    let from = json!({"valuesFrom": [{"secretKeyRef": {"name": "db"}, "from": "Member"}]});
    scene.apply(tenant(from).await, &[CHART, ("templates/a.yaml", &template("a", &["key: {{ .Values.a }}"]))]).await;
    scene.says(r#"valuesFrom: secrets "db" is forbidden"#).await;
    for (revision, (namespace, name)) in
        (3..).zip([(&*scene.agent.namespace, "fairlead-identity"), (&scene.agent.namespace, ""), ("", "")])
    {
        scene.apply(chart(json!({})), &[CHART, ("templates/a.yaml", &steal(namespace, name))]).await;
        assert_has(scene.says(&format!("Failed, revision {revision}")).await, "is the agent's own");
    }
    assert_eq!(scene.find("configmaps/a").await, None);
}

#[tokio::test]
async fn a_broken_template_is_named_and_the_last_good_revision_stays_whole() {
    let scene = Scene::new("broken-chart").await;
    let (good, other) = (template("a", &["key: good"]), template("b", &["key: good"]));
    scene.apply(chart(json!({})), &[CHART, ("templates/a.yaml", &good), ("templates/b.yaml", &other)]).await;
    scene.app_reaches("Ready").await;
    let changed = template("a", &["key: changed"]);
    let broken = [
        ("templates/b.yaml", "# b\n{{ .Values.a.b.c }}", "shop/templates/b.yaml:2"),
        ("templates/b.yaml", "a: [1\nb: 2\n", "YAML parse error on shop/templates/b.yaml"),
        ("values.schema.json", r#"{"$ref": "file:///etc/hostname"}"#, "outside the chart"),
        ("templates/a.yaml", "", "there are no objects here"),
        (
            "templates/a.yaml",
            "{apiVersion: v1, kind: Pod, metadata: {generateName: t, annotations: {helm.sh/hook: test}}}",
            "there are no objects here",
        ),
    ];
    for (revision, (file, text, error)) in (2..).zip(broken) {
        scene.apply(chart(json!({})), &[CHART, ("templates/a.yaml", &changed), (file, text)]).await;
        assert_has(scene.says(&format!("Failed, revision {revision}")).await, error);
    }
    scene.apply(chart(json!({"valuesFiles": ["../values.yaml"]})), &[CHART, ("templates/a.yaml", &changed)]).await;
    scene.says("leaves the Bundle's directory").await;
    assert_eq!(
        (scene.live("configmaps/a").await["data"]["key"].clone(), scene.find("configmaps/b").await.is_some()),
        (json!("good"), true)
    );
}

#[tokio::test]
async fn a_chart_of_two_thousand_documents_is_delivered() {
    let scene = Scene::new("many-documents").await;
    let many =
        format!("{{{{ range until 2000 }}}}\n---\n{}{{{{ end }}}}", template("map-{{ . }}", &["key: '{{ . }}'"]));
    scene.apply(json!({}), &[CHART, ("templates/many.yaml", &many)]).await;
    assert_eq!(scene.app_reaches("Ready").await["objects"]["applied"], 2000);
    assert_eq!(scene.live("configmaps/map-1999").await["metadata"]["annotations"]["meta.helm.sh/release-name"], "app");
}

#[tokio::test]
async fn charts_come_from_a_repository_a_url_a_registry_and_as_dependencies_with_a_login_and_a_private_ca() {
    let (scene, server) = tokio::join!(Scene::new("sources"), ChartServer::start());
    let source = scene.write(
        "source",
        &[CHART, ("templates/a.yaml", &template("{{ .Release.Name }}", &["version: {{ .Chart.Version }}"]))],
    );
    for version in ["1.0.0", "1.2.0", "2.0.0"] {
        server.publish(&source, "shop", version).await;
    }
    let (repository, registry) = (server.repository(), server.registry());
    let parent = |repository: &str| {
        json!({"apiVersion": "v2", "name": "parent", "version": "1.0.0", "dependencies": [{"name": "shop", "version": "~1.0", "repository": repository}]}).to_string()
    };
    let charts = [
        (
            "repository",
            json!({"repo": repository, "chart": "shop", "version": "^1", "valuesFrom": [{"secretKeyRef": {"name": "values"}}]}),
        ),
        ("url", json!({"chart": format!("{repository}/shop-2.0.0.tgz")})),
        ("registry", json!({"chart": format!("{registry}/shop"), "version": "1.x || 0.x"})),
        ("via-repository", json!({"chart": "via-repository"})),
        ("via-registry", json!({"chart": "via-registry"})),
    ];
    let component =
        |(name, helm): &(&str, Value)| json!({"name": name, "helm": with(helm.clone(), "/secretRef/name", "login")});
    let spec = json!({"components": charts.iter().map(component).collect::<Vec<_>>()});
    let files =
        [("via-repository/Chart.yaml", &*parent(&repository)), ("via-registry/Chart.yaml", &*parent(&registry))];
    let versions = async || -> Vec<String> {
        let maps = scene.live("configmaps/?labelSelector=fairlead.dev%2Fmanaged").await;
        items(&maps["items"]).iter().map(|map| text(&map["data"]["version"]).into()).collect()
    };

    scene.hub_secret("values", json!({"values.yaml": "a: 1"})).await;
    scene.hub_secret("login", with(server.credentials(), "/password", "a-wrong-password")).await;
    scene.apply(spec.clone(), &files).await;
    assert!(!scene.says("401").await.contains("a-wrong-password"));
    scene.hub_secret("login", server.credentials()).await;
    scene.app_reaches("Ready").await;
    assert_eq!(versions().await, ["1.2.0", "1.2.0", "2.0.0", "1.0.0", "1.0.0"]);

    // A range is resolved when the spec changes, and not because values do.
    server.publish(&source, "shop", "1.3.0").await;
    scene.hub_secret("values", json!({"values.yaml": "a: 2"})).await;
    scene.app_until("the next revision", |status| status["revision"] == 2 && status["state"] == "Ready").await;
    assert_eq!(versions().await[1], "1.2.0");
    scene.apply(with(spec, "/policy/recreate", true), &files).await;
    scene.app_reaches("Ready").await;
    assert_eq!(versions().await[..2], ["1.3.0", "1.3.0"]);
}
