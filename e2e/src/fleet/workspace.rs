//! A namespace of the management cluster, used through `hubctl` as a person would.

use std::{
    fmt::Display,
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use super::{Agent, Hub};
use crate::{ControlPlane, command, eventually, output, program, programs::configure, scratch_dir};

pub struct Workspace<'a> {
    pub hub: &'a Hub,
    pub name: String,
    files: PathBuf,
}

impl<'a> Workspace<'a> {
    pub async fn new(hub: &'a Hub, name: &str) -> Self {
        if name != "default" {
            hub.plane.create("/api/v1/namespaces", json!({"metadata": {"name": name}})).await;
        }
        Self::existing(hub, name)
    }

    pub fn existing(hub: &'a Hub, name: &str) -> Self {
        Self { hub, name: name.into(), files: scratch_dir(name) }
    }

    /// Its standard output if it succeeds, and its standard error if it fails.
    pub async fn try_hubctl(&self, arguments: &[&str]) -> Result<String, String> {
        self.hubctl_both(arguments).await.map(|(stdout, _)| stdout)
    }

    pub async fn hubctl(&self, arguments: &[&str]) -> String {
        self.try_hubctl(arguments).await.unwrap_or_else(|error| panic!("hubctl {}: {error}", arguments.join(" ")))
    }

    /// As [`Workspace::try_hubctl`], with standard error beside standard output.
    pub async fn hubctl_both(&self, arguments: &[&str]) -> Result<(String, String), String> {
        let output = output(self.command(arguments), "").await;
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        if output.status.success() { Ok((stdout, stderr)) } else { Err(stderr) }
    }

    /// `hubctl` in this workspace. An argument such as `COLUMNS=80` sets a variable.
    pub fn command(&self, arguments: &[&str]) -> std::process::Command {
        let mut hubctl = command(program("hubctl"));
        hubctl.current_dir(&self.files).env("KUBECONFIG", self.hub.plane.kubeconfig()).env("FAIRLEAD_TIMEOUT", "60s");
        configure(hubctl.args(["-n", &self.name]), arguments);
        hubctl
    }

    /// Makes `hubctl`'s working directory have a directory `name` with exactly these files.
    pub fn write(&self, name: &str, files: &[(&str, &str)]) -> PathBuf {
        let directory = self.files.join(name);
        let _ = fs::remove_dir_all(&directory);
        fs::create_dir_all(&directory).expect("create a directory");
        for (file, text) in files {
            let path = directory.join(file);
            fs::create_dir_all(path.parent().unwrap_or(Path::new(".")))
                .and_then(|()| fs::write(&path, text))
                .expect("write a file");
        }
        directory
    }

    pub async fn token(&self, flags: &[&str]) -> String {
        self.hubctl(&[&["token", "create"], flags].concat()).await.trim().to_owned()
    }

    /// Joins a cluster with one `key=value` label, and waits until it is online.
    pub async fn join<'m>(&self, member: &'m ControlPlane, cluster: &str, label: &str) -> Agent<'m> {
        self.join_with(member, &self.hub.listen, cluster, label, &[]).await
    }

    pub async fn join_with<'m>(
        &self,
        member: &'m ControlPlane,
        hub: impl Display,
        cluster: &str,
        label: &str,
        flags: &[&str],
    ) -> Agent<'m> {
        let token = self.token(&["--label", label, "--cluster", cluster]).await;
        let agent = Agent::spawn(member, hub, cluster, &token, flags);
        agent.process.wait_until_ready(|| self.is_online(cluster)).await;
        agent
    }

    pub async fn is_online(&self, cluster: &str) -> bool {
        self.get("clusters", cluster)
            .await
            .is_some_and(|cluster| cluster["status"]["conditions"][0]["status"] == "True")
    }

    /// The REST path of one of Fairlead's objects, or of all of a kind if `name` is empty.
    pub fn path(&self, plural: &str, name: &str) -> String {
        format!("/apis/fairlead.dev/v1alpha1/namespaces/{}/{plural}/{name}", self.name).trim_end_matches('/').into()
    }

    pub async fn get(&self, plural: &str, name: &str) -> Option<Value> {
        self.hub.plane.get(&self.path(plural, name)).await
    }

    /// Creates one of Fairlead's objects with this spec, or replaces its spec, as `kubectl apply` would.
    pub async fn store(&self, kind: &str, name: &str, spec: Value) {
        let object =
            json!({"apiVersion": "fairlead.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        self.hub.plane.server_side_apply(&self.path(&format!("{}s", kind.to_lowercase()), name), "admin", object).await;
    }

    pub async fn put(&self, bundle: &str, spec: Value) {
        self.store("Bundle", bundle, spec).await;
    }

    pub async fn hub_secret(&self, name: &str, data: Value) {
        let metadata = json!({"name": name, "namespace": self.name});
        self.hub
            .plane
            .apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}).to_string())
            .await;
    }

    /// Waits until a field of one of Fairlead's objects has this value, with a status for its latest spec.
    pub async fn shows(&self, plural: &str, name: &str, pointer: &str, value: impl Into<Value>) {
        let value = value.into();
        eventually(&format!("{pointer} of {name} is {value}"), || async {
            let object = self.get(plural, name).await.ok_or("no such object")?;
            let is_observed = object["status"]["observedGeneration"] == object["metadata"]["generation"];
            if is_observed && *object.pointer(pointer).unwrap_or(&Value::Null) == value {
                Ok(())
            } else {
                Err(format!("{:#}", object["status"]))
            }
        })
        .await;
    }

    pub async fn work(&self, bundle: &str, cluster: &str) -> Option<Value> {
        let selector = format!("fairlead.dev/bundle%3D{bundle},fairlead.dev/cluster%3D{cluster}");
        let works = self.hub.plane.get(&format!("{}?labelSelector={selector}", self.path("works", ""))).await?;
        works["items"].get(0).cloned()
    }

    /// Waits until the Work's status is about the Bundle's latest spec and satisfies `holds`, and returns it.
    pub async fn until(&self, bundle: &str, cluster: &str, claim: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{bundle} on {cluster}: {claim}"), || async {
            // In this order: a Bundle's status is written after its Works.
            let (latest, work) =
                (self.get("bundles", bundle).await, self.work(bundle, cluster).await.ok_or("no Work")?);
            let is_observed =
                |object: &Value| object["status"]["observedGeneration"] == object["metadata"]["generation"];
            let is_ordered = latest
                .is_none_or(|latest| is_observed(&latest) && work["spec"]["revision"] == latest["status"]["revision"]);
            if is_ordered && is_observed(&work) && holds(&work["status"]) {
                Ok(work["status"].clone())
            } else {
                Err(format!("{:#}", work["status"]))
            }
        })
        .await
    }

    /// Waits for a state, or for a `State/Reason`.
    pub async fn reaches(&self, bundle: &str, cluster: &str, wanted: &str) -> Value {
        let (state, reason) = wanted.split_once('/').map_or((wanted, None), |(state, reason)| (state, Some(reason)));
        let holds = |status: &Value| status["state"] == state && reason.is_none_or(|reason| status["reason"] == reason);
        self.until(bundle, cluster, wanted, holds).await
    }

    /// Deletes a Bundle, and waits until every cluster has confirmed its removal.
    pub async fn remove(&self, bundle: &str) {
        self.hubctl(&["delete", bundle, "--wait"]).await;
    }
}
