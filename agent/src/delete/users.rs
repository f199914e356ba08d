//! The pods that still need a ConfigMap, a Secret or a ServiceAccount which a revision has dropped.
//!
//! A Job that has not finished counts too, since it may start another pod.

use std::{collections::HashMap, sync::Arc};

use fairlead_shared::{
    json::{items, text},
    kube::{Kube, Path},
    object::{ObjectId, SECRET},
};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;

use crate::{apply::Failure, health};

const CONFIG_MAP: &str = "ConfigMap";
const ACCOUNT: &str = "ServiceAccount";

/// What one pass has found, by namespace.
#[derive(Default)]
pub struct Users(Mutex<HashMap<String, Listed>>);

type Listed = Result<Arc<Vec<User>>, Failure>;

/// A pod or a Job, without the rest of it.
#[derive(Deserialize)]
#[serde(from = "Value")]
struct User {
    name: String,
    is_job: bool,
    /// The kind and name of each object that it cannot start without. None once it has finished.
    needs: Vec<(&'static str, String)>,
}

impl Users {
    /// One that needs this object, and its API version.
    pub async fn of(&self, kube: &Kube, id: &ObjectId) -> Result<Option<(ObjectId, &'static str)>, Failure> {
        if !id.group.is_empty() || ![CONFIG_MAP, SECRET.1, ACCOUNT].contains(&id.kind.as_str()) {
            return Ok(None);
        }
        let mut found = self.0.lock().await;
        if !found.contains_key(&id.namespace) {
            found.insert(id.namespace.clone(), list(kube, &id.namespace).await.map(Arc::new));
        }
        let users = found[&id.namespace].clone()?;
        let user = users.iter().find(|user| user.needs.iter().any(|(kind, name)| *kind == id.kind && *name == id.name));
        Ok(user.map(|user| {
            let (api_version, kind) = if user.is_job { ("batch/v1", "Job") } else { ("v1", "Pod") };
            (ObjectId::new(api_version, kind, &id.namespace, &user.name), api_version)
        }))
    }
}

async fn list(kube: &Kube, namespace: &str) -> Result<Vec<User>, Failure> {
    let mut users = Vec::new();
    for (api_version, plural) in [("batch/v1", "jobs"), ("v1", "pods")] {
        match kube.list::<User>(&Path::collection(api_version, plural, namespace)).await {
            Ok(listed) => users.extend(listed),
            // An agent with a narrower role may be allowed only one of the two.
            Err(error) if error.code() == Some(403) => {}
            Err(error) => return Err(Failure::passing(format!("cannot tell which pods need it: {error}"))),
        }
    }
    Ok(users)
}

impl From<Value> for User {
    fn from(object: Value) -> Self {
        let is_job = object["spec"]["template"].is_object();
        let pod = if is_job { &object["spec"]["template"]["spec"] } else { &object["spec"] };
        let needs = if has_finished(&object) { Vec::new() } else { needs(pod) };
        Self { name: text(&object["metadata"]["name"]).into(), is_job, needs }
    }
}

/// For a pod or a Job.
pub fn has_finished(object: &Value) -> bool {
    health::finish(object).is_some() || ["Succeeded", "Failed"].contains(&text(&object["status"]["phase"]))
}

fn needs(pod: &Value) -> Vec<(&'static str, String)> {
    let mut needs = vec![(ACCOUNT, text(&pod["serviceAccountName"]).to_owned())];
    let mut note = |kind, reference: &Value| {
        let name = reference["name"].as_str().or(reference["secretName"].as_str());
        needs.extend(name.filter(|_| reference["optional"] != true).map(|name| (kind, name.to_owned())));
    };
    for volume in items(&pod["volumes"]) {
        for source in items(&volume["projected"]["sources"]).iter().chain([volume]) {
            note(CONFIG_MAP, &source["configMap"]);
            note(SECRET.1, &source["secret"]);
        }
    }
    for container in items(&pod["containers"]).iter().chain(items(&pod["initContainers"])) {
        for source in items(&container["envFrom"]) {
            note(CONFIG_MAP, &source["configMapRef"]);
            note(SECRET.1, &source["secretRef"]);
        }
        for variable in items(&container["env"]) {
            note(CONFIG_MAP, &variable["valueFrom"]["configMapKeyRef"]);
            note(SECRET.1, &variable["valueFrom"]["secretKeyRef"]);
        }
    }
    items(&pod["imagePullSecrets"]).iter().for_each(|secret| note(SECRET.1, secret));
    needs
}
