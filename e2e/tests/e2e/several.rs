//! The setting of a test with several clusters. They share one member, where each has a namespace of its own.

use std::{collections::BTreeMap, ops::Deref};

use fairlead_e2e::{Agent, ControlPlane, Hub, Workspace, consistently, eventually, shared_hub, shared_member};
use fairlead_shared::json;
use futures::future::join_all;
use serde_json::{Value, json};

use crate::scene::*;

pub struct Several<'a> {
    workspace: Workspace<'a>,
    pub agents: BTreeMap<&'static str, Agent<'static>>,
    pub member: &'static ControlPlane,
}

impl<'a> Deref for Several<'a> {
    type Target = Workspace<'a>;

    fn deref(&self) -> &Workspace<'a> {
        &self.workspace
    }
}

impl<'a> Several<'a> {
    pub async fn new(name: &str, clusters: &[&'static str]) -> Self {
        Self::on(shared_hub().await, name, clusters).await
    }

    pub async fn on(hub: &'a Hub, name: &str, clusters: &[&'static str]) -> Self {
        let mut several = Self {
            workspace: Workspace::new(hub, name).await,
            agents: BTreeMap::new(),
            member: shared_member(0).await,
        };
        several.add(clusters).await;
        several
    }

    /// A cluster's label `env` is its name without the number.
    pub async fn add(&mut self, clusters: &[&'static str]) {
        let join = async |name: &'static str| {
            let label = format!("env={}", name.trim_end_matches(|c: char| c.is_ascii_digit()));
            (name, self.join(self.member, name, &label).await)
        };
        let agents = join_all(clusters.iter().copied().map(join)).await;
        self.agents.extend(agents);
    }

    /// Stores a Bundle for every cluster, with these fields.
    pub async fn order(&self, bundle: &str, resources: Value, fields: Value) {
        let namespace = format!("{}-${{{{ cluster.name }}}}", self.name);
        let mut spec =
            json!({"targets": [{"clusterSelector": {}}], "defaultNamespace": namespace, "resources": resources});
        json::merge(&mut spec, fields);
        self.put(bundle, spec).await;
    }

    /// The Bundle `app`, with a Deployment of this image and this rollout.
    pub async fn release(&self, image: &str, rollout: &Value) {
        self.order("app", json!([deployment(image)]), json!({"rollout": rollout})).await;
    }

    pub fn at(&self, cluster: &str, group: &str, object: &str) -> String {
        format!("{group}/namespaces/{}-{cluster}/{object}", self.name)
    }

    /// The revision that each cluster's Work of `app` orders, by the clusters' names. Zero for none, or for a removal.
    pub async fn revisions(&self) -> Vec<u64> {
        let of = async |cluster: &str| {
            let work = self.work("app", cluster).await.filter(|work| work["spec"]["removal"].is_null());
            work.and_then(|work| work["spec"]["revision"].as_u64()).unwrap_or_default()
        };
        join_all(self.agents.keys().map(|cluster| of(cluster))).await
    }

    async fn compare(&self, wanted: &[u64]) -> Result<(), String> {
        let found = self.revisions().await;
        if found == wanted { Ok(()) } else { Err(format!("{found:?}\n{}", self.hubctl(&["status", "app"]).await)) }
    }

    pub async fn gets_to(&self, wanted: &[u64]) {
        eventually(&format!("the revisions are {wanted:?}"), || self.compare(wanted)).await;
    }

    pub async fn stops_at(&self, wanted: &[u64]) {
        self.gets_to(wanted).await;
        consistently(&format!("the revisions are {wanted:?}"), A_WHILE, || self.compare(wanted)).await;
    }

    pub async fn state_is(&self, reason: &str) {
        self.shows("bundles", "app", "/status/conditions/1/reason", reason).await;
    }

    /// Waits until `hubctl why` gives this reason, and returns its answer.
    pub async fn why(&self, bundle: &str, cluster: &str, reason: &str) -> Value {
        eventually(&format!("{bundle} on {cluster}: {reason}"), || async {
            let said = self.try_hubctl(&["why", bundle, "--cluster", cluster, "-o", "json"]).await?;
            Some(yaml(&said)).filter(|why| why["reason"] == reason).ok_or(said)
        })
        .await
    }

    /// Runs the command that `hubctl why` suggests for this reason.
    pub async fn follow_advice(&self, bundle: &str, cluster: &str, reason: &str) -> String {
        let why = self.why(bundle, cluster, reason).await;
        let command = json::text(&why["next"]).split('#').next().unwrap();
        self.hubctl(&command.split_whitespace().skip(1).collect::<Vec<_>>()).await
    }

    pub async fn stop(&self, cluster: &str) {
        self.agents[cluster].process.kill();
        eventually("the cluster is offline", || async { !self.is_online(cluster).await }).await;
    }

    pub async fn edit_cluster(&self, cluster: &str, patch: Value) {
        self.hub.plane.merge_patch(&self.path("clusters", cluster), "admin", patch).await;
    }

    /// Lets the pods of a `slow` image become ready.
    pub async fn let_through(&self, cluster: &str) {
        let pods = self.at(cluster, "/api/v1", "pods");
        let is_slow = |pod: &&Value| json::text(&pod["spec"]["containers"][0]["image"]).contains("slow");
        let slow = eventually("there is a slow pod", || async {
            json::items(&self.member.get(&pods).await?["items"]).iter().find(is_slow).cloned()
        })
        .await;
        let release = json!({"metadata": {"annotations": {fairlead_e2e::RELEASE_ANNOTATION: "true"}}});
        self.member.merge_patch(&format!("{pods}/{}", json::text(&slow["metadata"]["name"])), "test", release).await;
    }

    /// The hub's audit lines of one kind, each as these fields.
    pub fn audited(&self, event: &str, fields: &[&str]) -> Vec<String> {
        let lines = self.hub.audit(&self.name).into_iter().filter(|line| line["event"] == event);
        lines
            .map(|line| {
                fields.iter().map(|field| line[field].to_string().replace('"', "")).collect::<Vec<_>>().join(" ")
            })
            .collect()
    }
}

pub fn env(value: &str) -> Value {
    json!({"matchLabels": {"env": value}})
}
