//! Stores releases on the hub: as inline manifests, as a chart's values, or as a commit.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use fairlead_shared::{
    api::{Bundle, COMMIT_ANNOTATION},
    json::{self, text},
    kube::{APPLY_PATCH, ApiError, Kube, Typed},
};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{
    MEMBERS, NAMESPACE, chart,
    releases::{Edit, FROM_GIT, Policy, Release, STAGED, TEMPLATED},
};
use crate::{GitServer, WorkTree, Workspace};

/// Says which release a Bundle's spec is. On a Bundle from git, the commit does.
const SERIAL_ANNOTATION: &str = "chaos.test/serial";
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Shipper {
    management: Kube,
    /// The chart's Bundle as `hubctl apply` made it.
    chart_spec: Value,
    _git_server: GitServer,
    tree: WorkTree,
    /// The edits that may not be stored yet, oldest first.
    unsent: Vec<Edit>,
    /// Every release so far, by its serial number or its commit.
    shipped: HashMap<String, Release>,
}

impl Shipper {
    pub async fn new(workspace: &Workspace<'_>) -> Self {
        let git_server = GitServer::start();
        let (chart_spec, tree, ()) = tokio::join!(
            chart::upload(workspace),
            git_server.repository("site"),
            workspace.hub_secret("git", git_server.credentials())
        );
        let spec = json!({
            "repo": tree.url,
            "secretRef": {"name": "git"},
            "paths": ["apps/*"],
            "interval": "2s",
            "targets": MEMBERS.map(|member| json!({"clusterName": member})),
        });
        tree.git(&["commit", "-q", "--allow-empty", "-m", "Begin"]).await;
        tree.git(&["push", "-q", "origin", "HEAD"]).await;
        workspace.store("GitRepo", "site", spec).await;
        let management = workspace.hub.plane.kube();
        Self { management, chart_spec, _git_server: git_server, tree, unsent: Vec::new(), shipped: HashMap::new() }
    }

    pub fn unsent(&self) -> usize {
        self.unsent.len()
    }

    /// The release that a stored Bundle's spec is.
    pub fn release_of(&self, bundle: &Value) -> Option<&Release> {
        let annotations = &bundle["metadata"]["annotations"];
        [SERIAL_ANNOTATION, COMMIT_ANNOTATION].iter().find_map(|key| self.shipped.get(text(&annotations[key])))
    }

    /// Stores these edits and the earlier ones, as far as the management cluster takes them now. Those of one Bundle
    /// keep their order.
    pub async fn ship(&mut self, edits: Vec<Edit>) {
        for edit in edits {
            match &edit {
                Edit::Store(release) if release.bundle == FROM_GIT => {
                    self.commit(release).await;
                    continue;
                }
                Edit::Store(release) => _ = self.shipped.insert(release.serial.to_string(), release.clone()),
                Edit::Delete(_) => {}
            }
            self.unsent.push(edit);
        }

        let mut blocked = HashSet::new();
        let mut position = 0;
        while let Some(edit) = self.unsent.get(position) {
            let (Edit::Store(Release { bundle, .. }) | Edit::Delete(bundle)) = edit;
            if blocked.contains(bundle) {
                position += 1;
                continue;
            }
            match timeout(PATIENCE, self.send(edit)).await {
                Ok(Ok(true)) => _ = self.unsent.remove(position),
                Ok(Ok(false)) => _ = blocked.insert(bundle.clone()),
                Ok(Err(ApiError::Timeout)) | Err(_) => return,
                Ok(Err(error)) => {
                    assert!(!matches!(error.code(), Some(400 | 422)), "Bundle {bundle} is refused: {error}");
                    return;
                }
            }
        }
    }

    /// False if the edit has to wait for the deletion of an earlier Bundle of its name.
    async fn send(&self, edit: &Edit) -> Result<bool, ApiError> {
        let bundles = Bundle::collection(NAMESPACE);
        match edit {
            Edit::Delete(bundle) => self.management.delete(&bundles.join(bundle), &json!({})).await.map(|_| true),
            Edit::Store(release) => {
                let path = bundles.join(&release.bundle).query("fieldManager", "chaos").query("force", "true");
                let stored = self.management.patch(&path, APPLY_PATCH, &self.bundle(release)).await?;
                Ok(json::parse::<Value>(&stored)?["metadata"]["deletionTimestamp"].is_null())
            }
        }
    }

    async fn commit(&mut self, release: &Release) {
        let documents: String = manifests(release).iter().map(|manifest| format!("---\n{manifest}\n")).collect();
        let commit = self.tree.push(&[("apps/git/all.yaml", &documents)]).await;
        self.shipped.insert(commit, release.clone());
    }

    fn bundle(&self, release: &Release) -> Value {
        let mut spec = if release.bundle == chart::BUNDLE {
            let mut spec = self.chart_spec.clone();
            let values = json!({"release": format!("r{}", release.serial), "objects": manifests(release)});
            spec["components"][0]["helm"]["values"] = values;
            spec
        } else {
            let is_template = release.bundle == TEMPLATED;
            json!({"components": [{"name": "main", "template": is_template, "resources": manifests(release)}]})
        };
        spec["targets"] = release.members.iter().map(|member| json!({"clusterName": MEMBERS[*member]})).collect();
        if release.bundle == STAGED {
            spec["rollout"] = json!({"maxUnavailable": 1});
        }
        match release.policy {
            Policy::Default => {}
            Policy::Keep => spec["policy"] = json!({"onRemove": "Keep"}),
            Policy::DryRun => spec["policy"] = json!({"mode": "DryRun"}),
        }
        let metadata = json!({"name": release.bundle, "annotations": {SERIAL_ANNOTATION: release.serial.to_string()}});
        json!({"apiVersion": "fairlead.dev/v1alpha1", "kind": "Bundle", "metadata": metadata, "spec": spec})
    }
}

fn manifests(release: &Release) -> Vec<Value> {
    let manifest = |(name, data): (String, Value)| {
        let metadata = json!({"name": name, "namespace": NAMESPACE});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
    };
    release.listed("${{ cluster.name }}").into_iter().map(manifest).collect()
}
