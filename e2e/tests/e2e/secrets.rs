//! Values that come from a Secret are hidden by where they came from.

use fairlead_e2e::{Workspace, eventually, shared_hub};
use fairlead_shared::{
    content::{Keeper, Rendered, Store},
    json::text,
};
use serde_json::{Value, json};

use crate::scene::*;

const A: &str = "configmaps/a";
const PASSWORD: &str = "hunter2 <&> pass";

fn from_secret() -> Value {
    chart(json!({"valuesFrom": [{"secretKeyRef": {"name": "values"}}]}))
}

/// What the hub has told the agent to hide.
async fn sensitive(scene: &Scene<'_>) -> Vec<String> {
    let digest = serde_json::from_value(scene.work("app", EDGE).await.unwrap()["spec"]["content"].take()).unwrap();
    let stored = Store::new(scene.hub.plane.kube(), &scene.name, Keeper::Hub).get(digest).await.unwrap();
    Rendered::decode(&stored.blob).unwrap().sensitive
}

/// All that can be read without the right to read Secrets or the ConfigMap itself.
async fn all_that_is_said(scene: &Scene<'_>) -> String {
    let on_hub =
        scene.hub.plane.kubectl(&["-n", &scene.name, "get", "flb,flw,flc,configmaps,events", "-o", "yaml"]).await;
    let status = scene.hubctl(&["status", "app", "--cluster", EDGE]).await;
    [on_hub, status, scene.events().await.concat(), scene.hub.process.log(), scene.agent.process.log()].concat()
}

#[tokio::test]
async fn whatever_a_chart_makes_of_a_password_is_hidden_and_a_plain_value_beside_it_is_not() {
    let scene = Scene::new("derived").await;
    scene.hub_secret("values", json!({"values.yaml": json!({"password": PASSWORD, "pin": 42}).to_string()})).await;
    let data = [
        "url: db://{{ urlquery .Values.password }}@db",
        "json: {{ toJson .Values.password | squote }}",
        r#"basic: {{ printf "me:%s" .Values.password | b64enc }}"#,
        "pin: '{{ add .Values.pin 1 }}'",
        "plain: in-the-open",
    ];
    let patch = json!([{"target": {"name": "a"}, "patch": "[{op: copy, from: /data/plain, path: /data/copy}]"}]);
    let spec = with(with(from_secret(), "/policy/mode", "ReportDrift"), "/components/0/patches", patch);
    scene.apply(spec.clone(), &[CHART, ("templates/a.yaml", &template("a", &data))]).await;
    scene.app_reaches("Ready").await;
    let live = scene.live(A).await;
    let derived = ["url", "json", "basic"].map(|key| text(&live["data"][key]));
    let mut expected = [&derived[..], &["43", PASSWORD]].concat();
    expected.sort();
    assert_eq!(sensitive(&scene).await, expected);

    scene.edit(A, json!({"data": {"url": "edited", "json": "edited", "basic": "edited", "plain": "edited"}})).await;
    scene.app_until("the plain value shows", |status| status.to_string().contains("in-the-open")).await;
    let mut said = all_that_is_said(&scene).await;

    let spec = with(spec, "/policy/mode", "Enforce");
    scene.apply(spec.clone(), &[CHART, ("templates/a.yaml", &template("a", &data))]).await;
    scene.app_reaches("Ready").await;
    scene.edit(A, json!({"data": {"url": "again"}})).await;
    eventually("the repair has an Event", || async { scene.events().await.concat().contains("/data/url") }).await;
    said.push_str(&all_that_is_said(&scene).await);

    let changed = template("a", &data).replace("me:%s", "you:%s").replace("in-the-open", "still-open");
    let config = with(spec, "/defaultNamespace", "derived").to_string();
    scene.write("app", &[CHART, ("templates/a.yaml", &changed), ("fairlead.yaml", &config)]);
    let plan = scene.hubctl(&["plan", "app"]).await;
    assert_has(&plan, "plain: still-open");
    said.push_str(&plan);
    // The last is how the new `basic` starts.
    for secret in derived.into_iter().chain(["hunter2+", "hunter2 ", "eW91Omh1bnRlcj"]) {
        assert!(!said.contains(secret), "{secret} is in: {said}");
    }
}

#[tokio::test]
async fn an_edited_secret_value_and_a_refusal_that_quotes_one_are_hidden() {
    let scene = Scene::new("derived-quoted").await;
    scene.hub_secret("values", json!({"values.yaml": json!({"password": PASSWORD, "pin": 739}).to_string()})).await;
    let spec = with(from_secret(), "/policy/mode", "ReportDrift");
    let data = ["url: db://{{ urlquery .Values.password }}@db", "pin: '{{ .Values.pin }}'"];
    scene.apply(spec.clone(), &[CHART, ("templates/a.yaml", &template("a", &data))]).await;
    scene.app_reaches("Ready").await;
    let url = text(&scene.live(A).await["data"]["url"]).replace("@db", "@other");
    scene.edit(A, json!({"data": {"url": url, "pin": "7390"}})).await;
    let drifted = scene.app_reaches("Drifted").await;
    let drift = &drifted["attention"]["first"][0]["drift"]["first"];
    for (index, path) in ["/data/pin", "/data/url"].into_iter().enumerate() {
        let shown = ["path", "wanted", "found", "by"].map(|field| text(&drift[index][field]));
        assert_eq!(shown, [path, "(hidden)", "(hidden)", "a-person"]);
    }
    let mut said = all_that_is_said(&scene).await;

    // The API server quotes a label's value that is not valid.
    let labelled =
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: b, labels: {a: '{{ urlquery .Values.password }}'}}}";
    scene.apply(spec.clone(), &[CHART, ("templates/a.yaml", labelled)]).await;
    assert_has(&scene.app_reaches("Failed").await["message"], "metadata.labels");
    said.push_str(&all_that_is_said(&scene).await);

    // A policy quotes a part of it, in a form that no search would find.
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["configmaps"]});
    let constraints = json!({"resourceRules": [rule], "objectSelector": {"matchLabels": {"quoted": "derived"}}});
    let validation =
        json!({"expression": "false", "messageExpression": "object.data.url.substring(5, 12).upperAscii()"});
    let admission = |kind, spec| with(object("admissionregistration.k8s.io/v1", kind, "quotes"), "/spec", spec);
    let policy =
        admission("ValidatingAdmissionPolicy", json!({"matchConstraints": constraints, "validations": [validation]}));
    let binding =
        admission("ValidatingAdmissionPolicyBinding", json!({"policyName": "quotes", "validationActions": ["Deny"]}));
    scene.member.apply(&documents(&[policy, binding])).await;
    let quoted = template("c\n  labels: {quoted: derived}", &data);
    let probe = with(config_map("probe", "1"), "/metadata/labels/quoted", "derived").to_string();
    let file = scene.write("probe", &[("probe.json", &probe)]).join("probe.json");
    let create = ["-n", &scene.name, "create", "--dry-run=server", "-f", file.to_str().unwrap()];
    eventually("the policy is in force", || async { scene.member.try_kubectl(&create).await.is_err() }).await;
    scene.apply(spec, &[CHART, ("templates/a.yaml", &quoted)]).await;
    assert_has(&scene.app_reaches("Failed").await["message"], "refused by quotes");
    said.push_str(&all_that_is_said(&scene).await);
    assert!(!said.contains("hunter2") && !said.contains("HUNTER2"), "{said}");
}

#[tokio::test]
async fn what_comes_from_a_lookup_the_member_or_a_generated_password_is_hidden_too() {
    let scene = Scene::new("derived-there").await;
    scene.kubectl_apply(&with(secret("theirs", "looked-up"), "/stringData/values.yaml", "a: from-member")).await;
    scene.kubectl_apply(&config_map("open", "in-the-open")).await;
    let looks_up = [
        r#"a: {{ (lookup "v1" "Secret" .Release.Namespace "theirs").data.key | b64dec | upper }}"#,
        r#"b: {{ (lookup "v1" "ConfigMap" .Release.Namespace "open").data.key | upper }}"#,
    ];
    // This chart refuses the decoy, and renders without the value.
    let checks = [
        r#"a: {{ .Values.a | default "from-chart" | upper }}"#,
        r#"b: plain{{ if and .Values.a (not (hasPrefix "from-" .Values.a)) }}{{ fail "bad form" }}{{ end }}"#,
    ];
    let generates = format!(
        "{{{{ $password := randAlpha 16 }}}}\n{}---\n{}",
        template("generated", &["a: x{{ sha1sum $password }}", "b: plain"]),
        "{apiVersion: v1, kind: Secret, metadata: {name: generated}, stringData: {a: {{ $password }} }}"
    );
    let from = json!([{"secretKeyRef": {"name": "theirs"}, "from": "Member"}]);
    let components = json!([
        {"name": "one", "helm": {"chart": "one"}},
        {"name": "two", "helm": {"chart": "two", "valuesFrom": from}},
        {"name": "three", "helm": {"chart": "three"}},
    ]);
    let files = [
        ("one/Chart.yaml", CHART.1),
        ("one/templates/a.yaml", &template("looks-up", &looks_up)),
        ("two/Chart.yaml", CHART.1),
        ("two/templates/a.yaml", &template("checks", &checks)),
        ("three/Chart.yaml", CHART.1),
        ("three/templates/a.yaml", &generates),
    ];
    scene.apply(json!({"components": components}), &files).await;
    scene.app_reaches("Ready").await;
    let generated = scene.live("configmaps/generated").await;
    assert_eq!(sensitive(&scene).await, ["FROM-MEMBER", "LOOKED-UP", text(&generated["data"]["a"])]);
}

#[tokio::test]
async fn a_charts_error_is_shown_whole_only_if_no_secret_has_a_part_in_it() {
    let scene = Scene::new("derived-errors").await;
    scene.hub_secret("values", json!({"values.yaml": "password: '*swordfish'"})).await;
    let schema = r#"{"properties": {"password": {"pattern": "^x"}}}"#;
    let broken = [
        ("{{ fail (upper .Values.password) }}", "{}", "shop/templates/a.yaml:6:8: the chart refuses its values"),
        ("{{ .Values.password }}", "{}", "shop/templates/a.yaml: a value starts with `*`"),
        ("plain", schema, "at '/password': does not match pattern '^x'"),
        (r#"{{ required "give a host" .Values.host }}"#, "{}", "shop/templates/a.yaml:6:8): give a host"),
    ];
    for (revision, (value, schema, error)) in (1..).zip(broken) {
        let manifest = template("a", &[&format!("a: {value}")]);
        scene.apply(from_secret(), &[CHART, ("templates/a.yaml", &manifest), ("values.schema.json", schema)]).await;
        eventually("this revision has failed", || async {
            let status = scene.get("bundles", "app").await.unwrap()["status"].take();
            status["revision"] == revision && status["clusters"]["failed"] == 1
        })
        .await;
        let said = all_that_is_said(&scene).await;
        assert!(!said.to_lowercase().contains("swordfish"), "{said}");
        scene.says(error).await;
    }
}

#[tokio::test]
async fn a_slip_beside_a_password_is_named_by_its_place_and_kind_without_the_password() {
    let workspace = Workspace::new(shared_hub().await, "slips").await;
    let manifest = documents(&[secret("a", "hunter2")]);
    let nameless = "apiVersion: v1\nkind: Secret\nstringData:\n  key: hunter2\n";
    let inline = format!("resources: [a.yaml]\npatches:\n- patch: {}", json!(nameless));
    let in_spec =
        json!({"components": [{"name": "a", "path": "a.yaml", "patches": [{"patch": nameless}]}]}).to_string();
    let replacement = "resources: [../base]\nreplacements:\n- targets: [{select: {kind: Secret}}]\n  \
                       source: {kind: Secret, fieldPath: stringData.key, options: {delimiter: x, index: 4}}";
    let slips: [(&[(&str, &str)], &str); 11] = [
        (
            &[("kustomization.yaml", "secretGenerator:\n- name: a\n  literals:\n  - a=hunter2\n  - b:hunter2")],
            "kustomization.yaml:5: this literal is not KEY=VALUE",
        ),
        (
            &[("kustomization.yaml", "secretGenerator: [{name: a, envs: [latin.env]}]")],
            "latin.env:2: this is not valid text",
        ),
        (&[("kustomization.yaml", &inline)], "kustomization.yaml:3: in this patch, metadata.name is missing"),
        (&[("fairlead.yaml", &in_spec)], "spec.components[0].patches[0]: metadata.name is missing"),
        (
            &[
                ("kustomization.yaml", "resources: [app]"),
                ("app/kustomization.yaml", replacement),
                ("base/kustomization.yaml", "resources: [a.yaml]"),
                ("base/a.yaml", &manifest),
            ],
            "`options.index` is out of bounds",
        ),
        (&[CHART, ("values.yaml", "user: me\npassword: *hunter2")], "values.yaml:2: a value starts with `*`"),
        (
            &[CHART, ("values.yaml", "password: '*hunter2'"), ("templates/a.yaml", "a: {{ .Values.password }}")],
            "shop/templates/a.yaml: error converting YAML to JSON: yaml: a value starts with `*`",
        ),
        (
            &[
                CHART,
                ("fairlead.yaml", "components: [{name: a, helm: {valuesFiles: [b.yaml]}}]"),
                ("b.yaml", "hunter2"),
            ],
            "b.yaml:1: invalid type: string, expected a map",
        ),
        (&[("b.yaml", "kind: Secret\nstringData:\n  key: *hunter2")], "b.yaml:3: a value starts with `*`"),
        // What cannot be secret is still said.
        (&[("kustomization.yaml", "resorces: [a.yaml]")], "unknown field \"resorces\""),
        (
            &[
                ("kustomization.yaml", "resources: [a.yaml]\npatches: [{path: b.yaml}]"),
                ("b.yaml", &manifest.replace("name: a", "name: b")),
            ],
            "no matches for Id Secret.v1.[noGrp]/b",
        ),
    ];
    for (files, place_and_kind) in slips {
        let folder = workspace.write("app", &[files, &[("a.yaml", &manifest)]].concat());
        std::fs::write(folder.join("latin.env"), b"A=1\nB=hunter2\xe9\n").unwrap();
        let error = workspace.try_hubctl(&["render", "app"]).await.unwrap_err();
        assert!(!error.contains("hunter2") && !error.contains("104 117 110"), "{error}");
        assert_has(error, place_and_kind);
    }
}

#[tokio::test]
async fn values_that_become_empty_fail_the_render_and_prune_nothing_unless_they_are_optional() {
    let scene = Scene::new("emptied-values").await;
    let guarded = |name: &str| format!("{{{{ if .Values.{name} }}}}\n{}{{{{ end }}}}", template(name, &["key: x"]));
    let (on_hub, on_member) = (guarded("hub"), guarded("member"));
    let always = template("a", &["key: x"]);
    let files = [CHART, ("templates/a.yaml", &always), ("templates/b.yaml", &on_hub), ("templates/c.yaml", &on_member)];
    let from = json!([{"secretKeyRef": {"name": "values"}}, {"configMapKeyRef": {"name": "values", "key": "key"}, "from": "Member"}]);
    scene.hub_secret("values", json!({"values.yaml": "hub: true"})).await;
    scene.kubectl_apply(&config_map("values", "member: true")).await;
    scene.apply(chart(json!({"valuesFrom": from})), &files).await;
    scene.app_reaches("Ready").await;
    let (of_hub, of_member) = (scene.uid("configmaps/hub").await, scene.uid("configmaps/member").await);

    scene.kubectl_apply(&config_map("values", "# nothing\n")).await;
    scene.says("ConfigMap emptied-values/values, key key is empty").await;
    scene.hub_secret("values", json!({"values.yaml": ""})).await;
    scene.says("Secret values, key values.yaml is empty").await;
    scene.assert_survives("configmaps/hub", &of_hub).await;
    scene.assert_survives("configmaps/member", &of_member).await;

    let mut optional = with(with(from, "/0/optional", true), "/1/configMapKeyRef/optional", true);
    optional.as_array_mut().unwrap().extend([
        json!({"secretKeyRef": {"name": "absent"}, "optional": true}),
        json!({"secretKeyRef": {"name": "values", "key": "absent"}, "optional": true}),
        json!({"configMapKeyRef": {"name": "later", "key": "key"}, "from": "Member", "optional": true}),
    ]);
    scene.apply(chart(json!({"valuesFrom": optional})), &files).await;
    // The earlier revision no longer renders, so nothing shows that it is the author who has dropped them.
    scene.says("needs `hubctl approve prune`").await;
    scene.hubctl(&["approve", "prune", "app"]).await;
    scene.goes("configmaps/hub").await;
    scene.goes("configmaps/member").await;
    scene.kubectl_apply(&config_map("later", "member: true")).await;
    scene.becomes("configmaps/member", "/data/key", "x").await;
}
