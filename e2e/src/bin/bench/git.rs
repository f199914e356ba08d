//! A repository of many bundles, from the push to one real member.

use fairlead_e2e::{ControlPlane, GitServer, Workspace};
use fairlead_shared::kube::Path;
use serde_json::json;

use crate::measure::{apply, documents, fresh_hub, maps, median, resident, row, time};

pub async fn run() {
    for count in [50, 500] {
        let (plane, hub, server) = (ControlPlane::apart().await, fresh_hub(&[]).await, GitServer::start());
        let (workspace, member) = (Workspace::new(&hub, "default").await, plane.kube());
        let (_agent, tree) = tokio::join!(workspace.join(&plane, "edge", "env=prod"), server.repository("site"));
        let [floors, ours] =
            ["kube-public", "default"].map(|namespace| Path::collection("v1", "configmaps", namespace));
        let objects = |app: usize, version: &str| maps(&format!("app{app}"), 4, version);
        let files: Vec<_> =
            (0..count).map(|app| (format!("apps/app{app}/all.yaml"), documents(&objects(app, "first")))).collect();
        tree.push(&files.iter().map(|(name, text)| (&**name, &**text)).collect::<Vec<_>>()).await;
        workspace.hub_secret("git", server.credentials()).await;

        let all = (0..count).flat_map(|app| objects(app, "first")).collect();
        let floor = time(&member, &floors, "first", 4 * count, apply(&member, &floors, all)).await;
        let spec = json!({"repo": tree.url, "paths": ["apps/*"], "secretRef": {"name": "git"}, "targets": [{"clusterSelector": {}}]});
        let created = time(&member, &ours, "first", 4 * count, workspace.store("GitRepo", "site", spec)).await;
        workspace.hubctl(&["sync", "site", "--wait"]).await;
        row(
            &format!("A new GitRepo of {count} bundles of 4 objects"),
            floor,
            created,
            &format!("hub at {:.0} MiB", resident(&hub.process)),
        );

        let floor = median(5, async |run| {
            let version = format!("change{run}");
            time(&member, &floors, &version, 4, apply(&member, &floors, objects(7, &version))).await
        })
        .await;
        let changed = median(5, async |run| {
            let version = format!("change{run}");
            tree.push(&[("apps/app7/all.yaml", &documents(&objects(7, &version)))]).await;
            let took =
                time(&member, &ours, &version, 4, async { drop(workspace.hubctl(&["sync", "site"]).await) }).await;
            workspace.hubctl(&["sync", "site", "--wait"]).await;
            took
        })
        .await;
        row(&format!("A push that changes 1 of {count}, from `hubctl sync`"), floor, changed, "");
    }
}
