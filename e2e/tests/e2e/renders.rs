//! A cluster's render is remembered, what its member reports prunes nothing, and a new render waits its turn.

use fairlead_e2e::{ControlPlane, Hub, consistently, eventually, shared_hub, shared_member};
use fairlead_shared::json::text;
use serde_json::{Value, json};

use crate::{scene::*, several::*};

/// A Secret that the chart makes once, and leaves out from then on.
const MADE_ONCE: &str = r#"{{- if not (lookup "v1" "Secret" .Release.Namespace "once") }}
{apiVersion: v1, kind: Secret, metadata: {name: once}, stringData: {key: "{{ randAlpha 20 }}"}}
{{- end }}"#;
const RANDOM: &str =
    r#"{apiVersion: v1, kind: Secret, metadata: {name: random}, stringData: {key: "{{ randAlpha 20 }}"}}"#;

fn guarded_by(group: &str) -> String {
    let object = template("guarded", &["key: a"]);
    format!("{{{{- if .Capabilities.APIVersions.Has \"{group}/v1/Widget\" }}}}\n{object}{{{{- end }}}}")
}

fn waits_for_approval(status: &Value) -> bool {
    status["state"] == "Ready" && text(&status["message"]).contains("needs `hubctl approve prune`")
}

#[tokio::test]
async fn a_lost_work_and_a_rollback_give_the_bytes_that_the_cluster_had() {
    let hub = Hub::start().await;
    let scene = Scene::on(&hub, shared_member(0).await, "remembered", &[]).await;
    let value = template("a", &["key: '{{ .Values.a }}'"]);
    let files =
        [CHART, ("templates/once.yaml", MADE_ONCE), ("templates/random.yaml", RANDOM), ("templates/a.yaml", &value)];
    scene.apply(chart(json!({"values": {"a": 1}})), &files).await;
    scene.app_reaches("Ready").await;
    let content = async || scene.work("app", EDGE).await.map(|work| work["spec"]["content"].clone());
    let (first, once, random) = (content().await, scene.uid("secrets/once").await, scene.live("secrets/random").await);

    hub.process.kill();
    hub.plane.kubectl(&["-n", &scene.name, "delete", "works", "--all"]).await;
    hub.restart().await;
    scene.app_reaches("Ready").await;
    assert_eq!((content().await, hub.metric("renders").await), (first.clone(), 0));

    // As Helm would, the next revision leaves the Secret out. But that is the member's doing, so it stays.
    scene.apply(chart(json!({"values": {"a": 2}})), &files).await;
    scene.app_until("pruning waits", waits_for_approval).await;
    assert_ne!(scene.live("secrets/random").await["data"], random["data"]);
    scene.hubctl(&["rollback", "app", "--to", "1"]).await;
    scene.becomes("configmaps/a", "/data/key", "1").await;
    scene.becomes("secrets/random", "/data", random["data"].clone()).await;
    assert_eq!(content().await, first);
    scene.assert_survives("secrets/once", &once).await;

    scene.remove("app").await;
    let remembered =
        hub.plane.kubectl(&["-n", &scene.name, "get", "configmaps", "-l", "fairlead.dev/renders", "-o", "name"]).await;
    assert_eq!((remembered.trim(), scene.find("secrets/once").await), ("", None));
}

#[tokio::test]
async fn an_api_that_is_down_changes_nothing_and_one_that_has_gone_prunes_only_after_approval() {
    let (hub, member) = tokio::join!(shared_hub(), ControlPlane::bare());
    install_widgets(&member, "down.test").await;
    let scene = Scene::on(hub, &member, "api-down", &[]).await;
    let (guarded, other) = (guarded_by("down.test"), template("other", &["key: a"]));
    let always = template("always", &["key: '{{ .Capabilities.APIVersions.Has \"down.test/v1/Widget\" }}'"]);
    let files = [
        CHART,
        ("templates/guarded.yaml", &guarded),
        ("templates/always.yaml", &always),
        ("templates/other.yaml", &other),
    ];
    scene.apply(json!({}), &files).await;
    scene.app_reaches("Ready").await;
    let uid = scene.uid("configmaps/guarded").await;

    let take_down = async {
        member.set_api_down("down.test", true).await;
        eventually("it is down", || async {
            member.try_kubectl(&["get", "--raw", "/apis/down.test/v1"]).await.is_err()
        })
        .await;
    };
    scene.without_agent(take_down).await;
    scene.stays("configmaps/always", "/data/key", "true").await;
    // Nor does it keep an author's change from being pruned.
    scene.apply(json!({}), &files[..3]).await;
    scene.goes("configmaps/other").await;
    assert_eq!(scene.app_reaches("Ready").await["pruning"], Value::Null);

    member.set_api_down("down.test", false).await;
    member.delete(&crd_path("down.test")).await;
    scene.becomes("configmaps/always", "/data/key", "false").await;
    scene.app_until("pruning waits", waits_for_approval).await;
    // It goes on waiting through a later revision and the loss of its Work, while what an author drops goes.
    scene.apply(json!({}), &files).await;
    scene.becomes("configmaps/other", "/data/key", "a").await;
    hub.plane.kubectl(&["-n", &scene.name, "delete", "works", "--all"]).await;
    scene.apply(json!({}), &files[..3]).await;
    scene.goes("configmaps/other").await;
    scene.app_until("pruning waits", waits_for_approval).await;
    scene.assert_survives("configmaps/guarded", &uid).await;
    assert_has(scene.hubctl(&["approve", "prune", "app"]).await, "ConfigMap api-down/guarded");
    scene.goes("configmaps/guarded").await;
}

#[tokio::test]
async fn a_change_to_a_clusters_values_prunes_and_one_on_its_member_neither_prunes_nor_replaces() {
    let scene = Scene::new("whose-change").await;
    let optional = |name: &str| {
        format!("{{{{- if ne (toString .Values.{name}) \"off\" }}}}\n{}{{{{- end }}}}", template(name, &["key: a"]))
    };
    let frozen = template("frozen", &["key: '{{ .Values.member }}'"]) + "immutable: true\n";
    let (person, member) = (optional("person"), optional("member"));
    let files = [
        CHART,
        ("templates/person.yaml", &*person),
        ("templates/member.yaml", &member),
        ("templates/frozen.yaml", &frozen),
    ];
    let values = |text: &str| with(object("v1", "ConfigMap", "site"), "/data/values.yaml", text);
    scene.kubectl_apply(&values("member: one")).await;
    let from = json!([{"configMapKeyRef": {"name": "site"}, "from": "Member"}]);
    let mut spec = with(chart(json!({"valuesFrom": from})), "/policy/recreate", true);
    spec["overrides"] = json!([{"clusterSelector": {"matchLabels": {"small": "yes"}}, "values": {"person": "off"}}]);
    scene.apply(spec, &files).await;
    scene.app_reaches("Ready").await;
    scene
        .hub
        .plane
        .merge_patch(&scene.path("clusters", EDGE), "admin", json!({"metadata": {"labels": {"small": "yes"}}}))
        .await;
    scene.goes("configmaps/person").await;

    let uids = [scene.uid("configmaps/member").await, scene.uid("configmaps/frozen").await];
    scene.kubectl_apply(&values("member: 'off'")).await;
    let status = scene.app_reaches("Failed").await;
    assert_has(&status["message"], "only the member's answers have changed");
    assert_eq!(status["pruning"]["total"], 2);
    // The loss of the Work is no approval.
    scene.hub.plane.kubectl(&["-n", &scene.name, "delete", "works", "--all"]).await;
    scene.app_reaches("Failed").await;
    scene.stays("configmaps/frozen", "/data/key", "one").await;
    scene.assert_survives("configmaps/member", &uids[0]).await;
    scene.assert_survives("configmaps/frozen", &uids[1]).await;
    scene.hubctl(&["approve", "prune", "app"]).await;
    tokio::join!(scene.goes("configmaps/member"), scene.becomes("configmaps/frozen", "/data/key", "off"));
    assert_eq!(scene.app_reaches("Ready").await["pruning"], Value::Null);
}

#[tokio::test]
async fn a_change_to_a_clusters_values_waits_for_its_window_and_the_budget() {
    let fleet = Several::new("rerender-turn", &["prod1", "prod2"]).await;
    let set_image =
        async |cluster, image: &str| fleet.edit_cluster(cluster, json!({"spec": {"values": {"image": image}}})).await;
    let image = async |cluster| {
        let web = fleet.member.get(&fleet.at(cluster, "/apis/apps/v1", "deployments/web")).await.unwrap();
        web["spec"]["template"]["spec"]["containers"][0]["image"].clone()
    };
    tokio::join!(set_image("prod1", "v1"), set_image("prod2", "v1"));
    let component = json!({"name": "main", "template": true, "resources": [deployment("${{ cluster.values.image }}")]});
    fleet.order("app", json!([]), json!({"components": [component], "rollout": {"maxUnavailable": 1}})).await;
    fleet.shows("bundles", "app", "/status/ready", "2/2").await;

    let never = json!([{"cron": "0 0 29 2 *", "duration": "1s"}]);
    fleet.edit_cluster("prod1", json!({"spec": {"windows": never, "values": {"image": "slow"}}})).await;
    fleet.why("app", "prod1", "OutsideWindow").await;
    assert_eq!(image("prod1").await, "v1");
    fleet.edit_cluster("prod1", json!({"spec": {"windows": null}})).await;
    eventually("it gets the new render", || async { image("prod1").await == "slow" }).await;

    set_image("prod2", "v2").await;
    fleet.why("app", "prod2", "Budget").await;
    consistently("it keeps what it has", A_WHILE, || async { image("prod2").await == "v1" }).await;
    fleet.let_through("prod1").await;
    eventually("it gets the new render", || async { image("prod2").await == "v2" }).await;
}

#[tokio::test]
async fn a_member_whose_values_keep_changing_causes_a_bounded_number_of_renders() {
    let scene = Scene::new("restless").await;
    let values = |count: usize| json!({"data": {"values.yaml": format!("count: {count}")}});
    scene.kubectl_apply(&with(object("v1", "ConfigMap", "site"), "/data", values(0)["data"].clone())).await;
    let from = json!([{"configMapKeyRef": {"name": "site"}, "from": "Member"}]);
    let files = [CHART, ("templates/a.yaml", &*template("a", &["key: '{{ .Values.count }}'"]))];
    scene.apply(chart(json!({"valuesFrom": from})), &files).await;
    for count in 0..10 {
        scene.becomes("configmaps/a", "/data/key", count.to_string()).await;
        scene.edit("configmaps/site", values(count + 1)).await;
    }
    scene.shows("bundles", "app", "/status/notReady/first/0/reason", "RenderDeferred").await;
    scene.stays("configmaps/a", "/data/key", "9").await;
}

#[tokio::test]
async fn a_release_whose_records_have_gone_is_upgraded_and_not_installed_again() {
    let scene = Scene::new("no-records").await;
    let hook = |event: &str| with(config_map(event, "1"), "/metadata/annotations/helm.sh~1hook", event);
    let hooks = documents(&[hook("pre-install"), hook("pre-upgrade")]);
    let facts = template("facts", &["key: '{{ .Release.IsUpgrade }}'"]);
    let files = [CHART, ("templates/hooks.yaml", &*hooks), ("templates/facts.yaml", &facts)];
    scene.helm(&["install", "shop", scene.write("chart", &files).to_str().unwrap()]).await;
    scene.kubectl(&["delete", "secrets", "-l", "owner=helm"]).await;
    let installed = scene.uid("configmaps/pre-install").await;
    scene.apply(chart(json!({})), &files).await;
    scene.app_reaches("Ready").await;
    scene.assert_survives("configmaps/pre-install", &installed).await;
    assert!(scene.find("configmaps/pre-upgrade").await.is_some());
    assert_eq!(scene.live("configmaps/facts").await["data"]["key"], "true");
}

#[tokio::test]
async fn a_cluster_that_joins_while_a_dependency_awaits_approval_gets_the_last_good_revision_of_both() {
    let mut fleet = Several::new("good-of-both", &["canary", "prod1"]).await;
    let stages =
        json!([{"name": "canary", "clusterSelector": env("canary")}, {"name": "rest", "requireApproval": true}]);
    let release = async |fleet: &Several<'_>, value: &str| {
        fleet.order("base", json!([config_map("base", value)]), json!({"rollout": {"stages": stages}})).await;
        fleet.why("base", "prod1", "AwaitingApproval").await;
        for (bundle, below) in [("middle", "base"), ("app", "middle")] {
            fleet.order(bundle, json!([config_map(bundle, value)]), json!({"dependsOn": [{"name": below}]})).await;
        }
    };
    release(&fleet, "1").await;
    fleet.follow_advice("base", "prod1", "AwaitingApproval").await;
    fleet.shows("bundles", "app", "/status/ready", "2/2").await;
    fleet.shows("bundles", "base", "/status/ready", "2/2").await;
    release(&fleet, "2").await;
    fleet.gets_to(&[2, 1]).await;
    fleet.add(&["prod2"]).await;
    fleet.stops_at(&[2, 1, 1]).await;
    fleet.follow_advice("base", "prod1", "AwaitingApproval").await;
    fleet.gets_to(&[2, 2, 2]).await;
}

#[tokio::test]
async fn a_bundle_that_is_deleted_and_made_again_while_its_cluster_is_offline_prunes_without_approval() {
    let scene = Scene::new("made-again").await;
    let (a, b) = (template("a", &["key: a"]), template("b", &["key: b"]));
    let files = [CHART, ("templates/a.yaml", &*a), ("templates/b.yaml", &b)];
    scene.apply(json!({}), &files).await;
    scene.app_reaches("Ready").await;
    let meanwhile = async {
        scene.hub.plane.kubectl(&["-n", &scene.name, "delete", "bundles", "app"]).await;
        scene.apply(json!({}), &files[..2]).await;
        eventually("it is ordered again", || async {
            scene.work("app", EDGE).await.unwrap()["spec"]["removal"].is_null()
        })
        .await;
    };
    scene.without_agent(meanwhile).await;
    scene.goes("configmaps/b").await;
}

#[tokio::test]
async fn a_read_of_the_member_that_fails_once_does_not_make_an_authors_drop_wait_for_approval() {
    let scene = Scene::new("trial-fails").await;
    let (a, b) = (template("a", &["key: a"]), template("b", &["key: '{{ .Values.key }}'"]));
    let files = [CHART, ("templates/a.yaml", &*a), ("templates/b.yaml", &b)];
    let values = with(object("v1", "ConfigMap", "site"), "/data/values.yaml", "key: 1");
    scene.kubectl_apply(&values).await;
    scene.apply(chart(json!({"valuesFrom": [{"configMapKeyRef": {"name": "site"}, "from": "Member"}]})), &files).await;
    scene.app_reaches("Ready").await;
    let reads = || scene.agent.requests().iter().filter(|it| it.uri.ends_with("/configmaps/site")).count();
    scene.kubectl_apply(&with(values.clone(), "/data/values.yaml", "")).await;
    scene.says("is empty").await;
    let first = reads();
    eventually("it has failed twice more", || async { reads() >= first + 2 }).await;

    // The hub remembers that failure for some seconds more, and a pause keeps it from trying the first revision again.
    scene.hubctl(&["pause", "app"]).await;
    scene.apply(chart(json!({})), &files[..2]).await;
    scene.shows("bundles", "app", "/status/revision", 2).await;
    scene.kubectl_apply(&values).await;
    scene.hubctl(&["resume", "app"]).await;
    scene.goes("configmaps/b").await;
}
