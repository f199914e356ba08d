//! The usual setting of a test: one workspace with one cluster, `edge`, and a namespace of the same name on its member.

use std::{ops::Deref, time::Duration};

use fairlead_e2e::{Agent, ControlPlane, Hub, Workspace, consistently, eventually, shared_hub, shared_member};
use fairlead_shared::json::{items, text};
use serde_json::{Value, json};

pub const EDGE: &str = "edge";
/// Long enough for anything that reacts to a watch event to have done so.
pub const A_WHILE: Duration = Duration::from_millis(1500);

pub struct Scene<'a> {
    pub workspace: Workspace<'a>,
    pub agent: Agent<'a>,
    pub member: &'a ControlPlane,
}

impl<'a> Deref for Scene<'a> {
    type Target = Workspace<'a>;

    fn deref(&self) -> &Workspace<'a> {
        &self.workspace
    }
}

impl<'a> Scene<'a> {
    pub async fn new(name: &str) -> Self {
        Self::with_flags(name, &[]).await
    }

    pub async fn with_flags(name: &str, flags: &[&str]) -> Self {
        let (hub, member) = tokio::join!(shared_hub(), shared_member(0));
        Self::on(hub, member, name, flags).await
    }

    pub async fn on(hub: &'a Hub, member: &'a ControlPlane, name: &str, flags: &[&str]) -> Self {
        let workspace = Workspace::new(hub, name).await;
        member.create("/api/v1/namespaces", json!({"metadata": {"name": name}})).await;
        let agent = workspace.join_with(member, &hub.listen, EDGE, "env=prod", flags).await;
        Self { workspace, agent, member }
    }

    /// Stores a Bundle for `edge`. `spec` is a list of resources, or a spec without its targets and namespace.
    pub async fn order(&self, bundle: &str, spec: Value) {
        let mut spec = if spec.is_array() { json!({"resources": spec}) } else { spec };
        spec["targets"] = json!([{"clusterName": EDGE}]);
        spec["defaultNamespace"] = self.name.clone().into();
        self.put(bundle, spec).await;
    }

    /// Orders the Bundle `app`, and waits for a state or a `State/Reason`.
    pub async fn ship(&self, spec: Value, wanted: &str) -> Value {
        self.ship_as("app", spec, wanted).await
    }

    pub async fn ship_as(&self, bundle: &str, spec: Value, wanted: &str) -> Value {
        self.order(bundle, spec).await;
        self.reaches(bundle, EDGE, wanted).await
    }

    pub async fn app_reaches(&self, wanted: &str) -> Value {
        self.reaches("app", EDGE, wanted).await
    }

    pub async fn app_until(&self, claim: &str, holds: impl Fn(&Value) -> bool) -> Value {
        self.until("app", EDGE, claim, holds).await
    }

    /// The REST path of `configmaps/a` or `apps/v1/deployments/web` in the scene's namespace. One that starts with a slash
    /// is taken as it is.
    pub fn at(&self, object: &str) -> String {
        match object.split('/').collect::<Vec<_>>()[..] {
            ["", ..] => object.into(),
            [plural, name] => format!("/api/v1/namespaces/{}/{plural}/{name}", self.name),
            [group, version, plural, name] => {
                format!("/apis/{group}/{version}/namespaces/{}/{plural}/{name}", self.name)
            }
            _ => panic!("{object} is not an object's path"),
        }
    }

    pub async fn find(&self, object: &str) -> Option<Value> {
        self.member.get(&self.at(object)).await
    }

    pub async fn live(&self, object: &str) -> Value {
        self.find(object).await.unwrap_or_else(|| panic!("{object} is missing"))
    }

    pub async fn uid(&self, object: &str) -> Value {
        self.live(object).await["metadata"]["uid"].clone()
    }

    /// The same UID, and no deletion under way.
    pub async fn assert_survives(&self, object: &str, uid: &Value) {
        let metadata = &self.live(object).await["metadata"];
        assert_eq!((&metadata["uid"], &metadata["deletionTimestamp"]), (uid, &Value::Null), "{object} should survive");
    }

    pub async fn edit(&self, object: &str, patch: Value) {
        self.member.merge_patch(&self.at(object), "a-person", patch).await;
    }

    pub async fn delete(&self, object: &str) {
        self.member.delete(&self.at(object)).await;
    }

    /// Waits until a field of a live object has this value. `null` stands for a field that is missing.
    pub async fn becomes(&self, object: &str, pointer: &str, value: impl Into<Value>) {
        let value = value.into();
        eventually(&format!("{pointer} of {object} is {value}"), || self.has(object, pointer, &value)).await;
    }

    pub async fn stays(&self, object: &str, pointer: &str, value: impl Into<Value>) {
        let value = value.into();
        consistently(&format!("{pointer} of {object} is {value}"), A_WHILE, || self.has(object, pointer, &value)).await;
    }

    async fn has(&self, object: &str, pointer: &str, value: &Value) -> Result<(), String> {
        let live = self.find(object).await.ok_or("no such object")?;
        let found = live.pointer(pointer).unwrap_or(&Value::Null);
        if found == value { Ok(()) } else { Err(found.to_string()) }
    }

    pub async fn goes(&self, object: &str) {
        eventually(&format!("{object} is gone"), || async { self.find(object).await.is_none() }).await;
    }

    pub async fn kubectl(&self, arguments: &[&str]) -> String {
        self.member.kubectl(&[&["-n", &self.name], arguments].concat()).await
    }

    /// As `kubectl apply` does by default, on the client's side.
    pub async fn kubectl_apply(&self, object: &Value) {
        self.member.kubectl_with(&["-n", &self.name, "apply", "-f", "-"], &object.to_string()).await;
    }

    /// The agent's Events in the scene's namespace, as `Reason name: message`, sorted.
    pub async fn events(&self) -> Vec<String> {
        let events = self.live("events/").await;
        let ours = items(&events["items"]).iter().filter(|event| event["source"]["component"] == "fairlead-agent");
        let line = |it: &Value| {
            format!("{} {}: {}", text(&it["reason"]), text(&it["involvedObject"]["name"]), text(&it["message"]))
        };
        let mut lines: Vec<_> = ours.map(line).collect();
        lines.sort();
        lines
    }

    /// Waits until the agent has been quiet for a while, and returns how many requests it has made.
    pub async fn settled(&self) -> usize {
        eventually("the agent is quiet", || async {
            let before = self.agent.requests().len();
            tokio::time::sleep(A_WHILE / 3).await;
            Some(before).filter(|before| *before == self.agent.requests().len())
        })
        .await
    }

    /// The agent's writes after its first `since` requests, other than to its own namespace, as `verb uri`.
    pub fn writes_since(&self, since: usize) -> Vec<String> {
        let own = format!("/namespaces/{}/", self.agent.namespace);
        let requests = self.agent.requests().into_iter().skip(since);
        let writes = requests.filter(|it| it.is_write() && !it.uri.contains(&own) && it.uri != "/api/v1/namespaces");
        writes.map(|request| format!("{} {}", request.verb, request.uri)).collect()
    }

    /// Starts the agent again as a service account that has this ClusterRole, and returns that user's name.
    pub async fn demote_agent(&self, role: &str) -> String {
        let (role, account) = (format!("--clusterrole={role}"), format!("--serviceaccount={}:agent", self.name));
        self.member.kubectl(&["create", "clusterrolebinding", &self.name, &role, &account]).await;
        let user = format!("system:serviceaccount:{}:agent", self.name);
        self.agent.process.kill();
        std::fs::copy(self.member.kubeconfig_for(&user), &self.agent.kubeconfig).unwrap();
        self.agent.process.start();
        user
    }

    /// Kills the agent, runs `meanwhile`, starts it again and waits until it has reconnected and looked at everything.
    pub async fn without_agent(&self, meanwhile: impl Future<Output = ()>) {
        self.agent.process.kill();
        eventually("the cluster is offline", || async { !self.is_online(EDGE).await }).await;
        meanwhile.await;
        self.agent.process.start();
        self.agent.process.wait_until_ready(|| self.is_online(EDGE)).await;
        self.settled().await;
    }
}

#[track_caller]
pub fn assert_has(whole: impl ToString, part: &str) {
    let whole = whole.to_string();
    assert!(whole.replace("\\\"", "\"").contains(part), "{part:?} is not in: {whole}");
}

pub fn yaml(text: &str) -> Value {
    fairlead_render::yaml::read("test", text.as_bytes()).expect("valid YAML").expect("a document")
}

/// `object` with the value at `pointer` set.
pub fn with(mut object: Value, pointer: &str, value: impl Into<Value>) -> Value {
    assert!(fairlead_shared::json::set(&mut object, pointer, value.into()));
    object
}

pub fn without(mut object: Value, pointer: &str) -> Value {
    fairlead_shared::json::take(&mut object, pointer).expect("the field is there");
    object
}

pub fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

pub fn config_map(name: &str, value: &str) -> Value {
    with(object("v1", "ConfigMap", name), "/data/key", value)
}

pub fn secret(name: &str, value: &str) -> Value {
    with(object("v1", "Secret", name), "/stringData/key", value)
}

pub const WEB: &str = "apps/v1/deployments/web";

/// A workload `web` of one pod. The simulated node goes by the image's name.
pub fn workload(kind: &str, image: &str) -> Value {
    let pod =
        json!({"metadata": {"labels": {"app": kind}}, "spec": {"containers": [{"name": "main", "image": image}]}});
    with(object("apps/v1", kind, "web"), "/spec", json!({"selector": {"matchLabels": {"app": kind}}, "template": pod}))
}

pub fn deployment(image: &str) -> Value {
    with(workload("Deployment", image), "/spec/replicas", 1)
}

pub fn job(name: &str, image: &str) -> Value {
    let pod = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": image}]}});
    with(object("batch/v1", "Job", name), "/spec", json!({"backoffLimit": 0, "template": pod}))
}

/// A volume, and a claim `data` that binds to it.
pub fn volume_and_claim(volume: &str, size: &str) -> [Value; 2] {
    let common = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": volume});
    let offer = with(with(common.clone(), "/capacity/storage", "5Gi"), "/hostPath/path", "/data");
    let claim = with(common, "/resources/requests/storage", size);
    [
        with(object("v1", "PersistentVolume", volume), "/spec", offer),
        with(object("v1", "PersistentVolumeClaim", "data"), "/spec", claim),
    ]
}

/// A CRD for `Widget` in `group`, with free-form objects. The last version is the stored one.
pub fn widget_crd(group: &str, scope: &str, versions: &[(&str, bool)]) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let stored = versions.last().map(|(name, _)| name);
    let version = |(name, served): &(&str, bool)| json!({"name": name, "served": served, "storage": Some(name) == stored, "schema": schema});
    let names = json!({"kind": "Widget", "plural": "widgets"});
    let spec = json!({"group": group, "scope": scope, "names": names, "versions": versions.iter().map(version).collect::<Vec<_>>()});
    with(object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("widgets.{group}")), "/spec", spec)
}

pub fn crd_path(group: &str) -> String {
    format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.{group}")
}

pub fn widget(api_version: &str, name: &str) -> Value {
    with(object(api_version, "Widget", name), "/spec/size", 1)
}

/// Installs a namespaced `Widget` in `group`, as someone other than Fairlead.
pub async fn install_widgets(member: &ControlPlane, group: &str) {
    member.apply(&widget_crd(group, "Namespaced", &[("v1", true)]).to_string()).await;
    eventually("widgets are served", || member.get(format!("/apis/{group}/v1/widgets").leak())).await;
}

/// Text that does not compress, in ConfigMaps of half a megabyte.
pub fn incompressible(count: usize) -> Vec<Value> {
    let noise = |seed: usize| -> String {
        (0..8000)
            .map(|index| fairlead_shared::content::Digest::of(format!("{seed} {index}").as_bytes()).short(64))
            .collect()
    };
    (0..count).map(|index| config_map(&format!("noise-{index}"), &noise(index))).collect()
}

/// A file of several documents.
pub fn documents<'a>(objects: impl IntoIterator<Item = &'a Value>) -> String {
    objects.into_iter().map(|object| format!("---\n{}", fairlead_render::yaml::write(object))).collect()
}

pub const CHART: (&str, &str) = ("Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");

impl Scene<'_> {
    /// Applies these files as the Bundle `app` for `edge`. `spec` is its fairlead.yaml, less the namespace.
    pub async fn apply(&self, spec: Value, files: &[(&str, &str)]) {
        let config = with(spec, "/defaultNamespace", self.name.clone()).to_string();
        self.write("app", &[files, &[("fairlead.yaml", &config)]].concat());
        self.hubctl(&["apply", "app", "--to", "env"]).await;
    }

    /// Waits until `hubctl status app` has this text, and returns all of it.
    pub async fn says(&self, text: &str) -> String {
        eventually(&format!("the status has {text:?}"), || async {
            let status = self.hubctl(&["status", "app"]).await;
            if status.contains(text) { Ok(status) } else { Err(status) }
        })
        .await
    }

    pub async fn helm(&self, arguments: &[&str]) -> String {
        self.member.helm(&[&["-n", &self.name], arguments].concat()).await
    }
}

/// A spec with one component, `shop`, of this chart.
pub fn chart(helm: Value) -> Value {
    json!({"components": [{"name": "shop", "helm": helm}]})
}

/// A template for a ConfigMap with these lines of data.
pub fn template(name: &str, data: &[&str]) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  {}\n", data.join("\n  "))
}

/// What `hubctl render` gives, by `Kind name`.
pub async fn rendered(workspace: &Workspace<'_>, arguments: &[&str]) -> std::collections::BTreeMap<String, Value> {
    let stream = format!("\n{}", workspace.hubctl(&[&["render"], arguments].concat()).await);
    let objects = stream.split("\n---\n").skip(1).map(|document| yaml(&format!("{document}\n")));
    objects.map(|object| (format!("{} {}", text(&object["kind"]), text(&object["metadata"]["name"])), object)).collect()
}
