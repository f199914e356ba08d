//! The Helm chart that is shipped. It has a password from `valuesFrom` in three encodings, a random password, a Secret
//! behind `lookup`, and an object that needs an API.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use fairlead_shared::kube::Path;
use serde_json::{Value, json};

use super::NAMESPACE;
use crate::{ControlPlane, Workspace, eventually};

pub const BUNDLE: &str = "chart";
/// The group of the API that the chart asks for.
pub const API_GROUP: &str = "chaos.test";
/// The ConfigMap with the password in it.
pub const DERIVED: &str = "derived";
/// The Secret that the chart makes only if `lookup` does not find it.
pub const MADE_ONCE: &str = "once";
/// The Secret that has a new password in each release.
pub const RANDOM: &str = "random";

const PASSWORD: &str = "hunter2 <&> pass";
/// How each generated password starts, so that one search finds them all.
const GENERATED: &str = "made-up-pass";

const TEMPLATE: &str = r#"
{{- range .Values.objects }}
---
{{ toJson . }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: derived}
data:
  url: db://{{ urlquery .Values.password }}@db
  json: {{ toJson .Values.password | squote }}
  basic: {{ printf "me:%s" .Values.password | b64enc }}
---
apiVersion: v1
kind: Secret
metadata: {name: random}
data:
  release: {{ b64enc .Values.release }}
  password: {{ print "made-up-pass" (randAlpha 20) | b64enc }}
{{- if not (lookup "v1" "Secret" .Release.Namespace "once") }}
---
apiVersion: v1
kind: Secret
metadata: {name: once}
data:
  password: {{ print "made-up-pass" (randAlpha 20) | b64enc }}
{{- end }}
{{- if .Capabilities.APIVersions.Has "chaos.test/v1/Widget" }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: guarded}
data: {key: guarded}
{{- end }}
"#;

/// The ConfigMaps that every release of the chart has, with their data.
pub fn constant_objects() -> BTreeMap<String, Value> {
    let derived = json!({
        "url": "db://hunter2+%3C%26%3E+pass@db",
        "json": r#""hunter2 \u003c\u0026\u003e pass""#,
        "basic": BASE64_STANDARD.encode(format!("me:{PASSWORD}")),
    });
    [(DERIVED.into(), derived), ("guarded".into(), json!({"key": "guarded"}))].into()
}

/// Texts of which every form of every password has one. They are short, so that a value which is cut is found too.
pub fn telltales() -> Vec<String> {
    let plain = ["hunter2", GENERATED].map(String::from);
    // Each is a multiple of three bytes, so its base64 does not depend on what follows it.
    let encoded = ["hunter", "me:hunter", "you:hunte", GENERATED].map(|start| BASE64_STANDARD.encode(start));
    plain.into_iter().chain(encoded).collect()
}

/// Stores the chart and its values on the hub, for no cluster yet, and gives the Bundle's spec.
pub async fn upload(workspace: &Workspace<'_>) -> Value {
    workspace.hub_secret("values", json!({"values.yaml": json!({"password": PASSWORD}).to_string()})).await;
    write(workspace, TEMPLATE);
    workspace.hubctl(&["apply", BUNDLE, "--to", "env=none"]).await;
    // What stays in the directory is for `hubctl plan`, which then has a change of a password's form to show.
    write(workspace, &TEMPLATE.replace("me:%s", "you:%s"));
    workspace.get("bundles", BUNDLE).await.expect("the Bundle is stored")["spec"].take()
}

fn write(workspace: &Workspace<'_>, template: &str) {
    let helm = json!({"values": {"release": "none"}, "valuesFrom": [{"secretKeyRef": {"name": "values"}}]});
    let config = json!({"defaultNamespace": NAMESPACE, "components": [{"name": "main", "helm": helm}]});
    let files = [
        ("Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}"),
        ("templates/all.yaml", template),
        ("fairlead.yaml", &config.to_string()),
    ];
    workspace.write(BUNDLE, &files);
}

/// Has a member serve the API that the chart asks for.
pub async fn install_api(member: &ControlPlane) {
    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let names = json!({"kind": "Widget", "plural": "widgets"});
    let spec = json!({"group": API_GROUP, "scope": "Namespaced", "names": names, "versions": [version]});
    let crd = json!({"metadata": {"name": format!("widgets.{API_GROUP}")}, "spec": spec});
    member.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd).await;
    until_api_answers(member, 200).await;
}

/// Waits until the API that the chart asks for answers with this HTTP status.
pub async fn until_api_answers(member: &ControlPlane, code: u16) {
    let kube = member.kube();
    let path = Path::api(&format!("{API_GROUP}/v1"));
    eventually(&format!("the chart's API answers {code}"), || async {
        match kube.read(&path).await {
            Ok(found) => found.is_some() && code == 200,
            Err(error) => error.code() == Some(code),
        }
    })
    .await;
}
