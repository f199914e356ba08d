//! Large Bundles, from `hubctl apply` to one real member.

use fairlead_e2e::{ControlPlane, Workspace};
use fairlead_shared::{content::Digest, kube::Path};
use serde_json::{Map, Value, json};

use crate::measure::{apply, documents, fresh_hub, maps, resident, row, time, timed};

/// About 300 KB, as those of the larger operators are.
fn crd(group: &str, index: usize) -> Value {
    let field = |field| {
        let description = Digest::of(format!("{index}/{field}").as_bytes()).short(64).repeat(4);
        (format!("field{field}"), json!({"type": "string", "description": description}))
    };
    let schema = json!({"type": "object", "properties": (0..1000).map(field).collect::<Map<_, _>>()});
    let versions = json!([{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}]);
    let names = json!({"kind": format!("Kind{index}"), "plural": format!("kinds{index}")});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("kinds{index}.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": versions},
    })
}

pub async fn run() {
    for count in [2000, 20_000] {
        let (plane, hub) = tokio::join!(ControlPlane::apart(), fresh_hub(&[]));
        let (workspace, member) = (Workspace::new(&hub, "default").await, plane.kube());
        let agent = workspace.join(&plane, "edge", "env=prod").await;
        let deliver = async |name: &str| drop(workspace.hubctl(&["apply", name, "--to", "env=prod"]).await);
        let memory =
            || format!("hub at {:.0} MiB; agent at {:.0} MiB", resident(&hub.process), resident(&agent.process));
        let [floors, ours] =
            ["kube-public", "default"].map(|namespace| Path::collection("v1", "configmaps", namespace));

        let mut objects = maps("map", count, "first");
        workspace.write("maps", &[("all.yaml", &documents(&objects))]);
        let floor = time(&member, &floors, "first", count, apply(&member, &floors, objects.clone())).await;
        let created = time(&member, &ours, "first", count, deliver("maps")).await;
        workspace.reaches("maps", "edge", "Ready").await;
        row(&format!("Create {count} objects"), floor, created, &memory());

        objects[7]["data"]["version"] = "second".into();
        workspace.write("maps", &[("all.yaml", &documents(&objects))]);
        let (rendered, planned) =
            (timed(workspace.hubctl(&["render", "maps"])).await, timed(workspace.hubctl(&["plan", "maps"])).await);
        let floor = time(
            &member,
            &floors.clone().named("map-7"),
            "second",
            1,
            apply(&member, &floors, vec![objects[7].clone()]),
        )
        .await;
        let changed = time(&member, &ours.named("map-7"), "second", 1, deliver("maps")).await;
        row(
            &format!("Change 1 of {count}"),
            floor,
            changed,
            &format!("`hubctl render` {rendered:.1?}; `plan` {planned:.1?}"),
        );

        let (count, crds) =
            (count / 1000, Path::collection("apiextensions.k8s.io/v1", "customresourcedefinitions", ""));
        let all = |group| (0..count).map(|index| crd(group, index)).collect::<Vec<_>>();
        let established = r#""reason":"InitialNamesAccepted""#;
        workspace.write("crds", &[("all.yaml", &documents(&all("ours.test")))]);
        workspace.reaches("maps", "edge", "Ready").await;
        let floor = time(&member, &crds, established, count, apply(&member, &crds, all("floor.test"))).await;
        tokio::time::sleep(std::time::Duration::from_secs(4)).await;
        let created = time(&member, &crds, established, count, deliver("crds")).await;
        row(&format!("Create {count} CRDs of 300 KB"), floor, created, "");
    }
}
