//! The setting of a GitOps test: a [`Scene`], a git server, and the GitRepo `site` for one of its repositories.

use std::ops::Deref;

use fairlead_e2e::{GitServer, WorkTree, eventually};
use fairlead_shared::json::{self, items, text};
use serde_json::{Value, json};

use crate::scene::*;

pub struct Site<'a> {
    pub scene: Scene<'a>,
    pub server: GitServer,
    pub tree: WorkTree,
}

impl<'a> Deref for Site<'a> {
    type Target = Scene<'a>;

    fn deref(&self) -> &Scene<'a> {
        &self.scene
    }
}

impl<'a> Site<'a> {
    pub async fn new(name: &str) -> Self {
        Self::of(Scene::new(name).await).await
    }

    /// For a test that needs a hub or a member of its own.
    pub async fn of(scene: Scene<'a>) -> Self {
        let server = GitServer::start();
        scene.hub_secret("git", server.credentials()).await;
        Self { tree: server.repository("site").await, scene, server }
    }

    /// Stores the GitRepo, with these fields over those of one that scans `apps/*` for `edge` and does not poll.
    pub async fn track(&self, fields: Value) {
        let targets = json!([{"clusterName": EDGE}]);
        let mut spec = json!({"repo": self.tree.url, "secretRef": {"name": "git"}, "paths": ["apps/*"], "interval": "1h", "targets": targets});
        json::merge(&mut spec, fields);
        spec.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        self.store("GitRepo", "site", spec).await;
    }

    /// A file with ConfigMaps in the scene's namespace, each given by its name and its value.
    pub fn maps(&self, maps: &[(&str, &str)]) -> String {
        let placed =
            |(name, value): &(&str, &str)| with(config_map(name, value), "/metadata/namespace", self.name.clone());
        documents(&maps.iter().map(placed).collect::<Vec<_>>())
    }

    /// Pushes, and waits until every Bundle is Ready.
    pub async fn deliver(&self, files: &[(&str, &str)]) -> String {
        let commit = self.tree.push(files).await;
        assert_has(self.hubctl(&["sync", "site", "--wait"]).await, &commit);
        commit
    }

    /// What `hubctl sync --wait` fails with.
    pub async fn trouble(&self) -> String {
        self.try_hubctl(&["sync", "site", "--wait"]).await.expect_err("the sync should fail")
    }

    pub async fn bundles(&self) -> Vec<String> {
        let bundles = self.get("bundles", "").await.unwrap();
        items(&bundles["items"]).iter().map(|bundle| text(&bundle["metadata"]["name"]).into()).collect()
    }

    pub async fn has_bundles(&self, names: &[&str]) {
        eventually(&format!("the Bundles are {names:?}"), || async {
            let found = self.bundles().await;
            if found == names { Ok(()) } else { Err(format!("{found:?}")) }
        })
        .await;
    }
}
