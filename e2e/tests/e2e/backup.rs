//! The manual's own commands for backing a hub up and restoring it.

use std::{fs, path::Path, sync::Arc};

use fairlead_e2e::{
    ControlPlane, Hub, Relay, Workspace, command, in_checkout, output, program, scratch_dir, shared_member,
};
use serde_json::json;

use crate::scene::*;

async fn follow_manual(heading: &str, plane: &ControlPlane, folder: &Path) {
    let manual = fs::read_to_string(in_checkout("docs/backup.md")).unwrap();
    let script = manual.split(heading).nth(1).and_then(|it| it.split("```sh\n").nth(1)?.split("```").next()).unwrap();
    let mut shell = command("bash");
    let script = format!("PATH=$1:$PATH\n{script}");
    shell.current_dir(folder).env("KUBECONFIG", plane.kubeconfig()).args(["-eo", "pipefail", "-c", &script, "manual"]);
    shell.arg(program("hubctl").parent().unwrap());
    let ended = output(shell, "").await;
    assert!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
}

#[tokio::test]
async fn a_hub_that_is_restored_into_a_new_cluster_as_the_manual_says_carries_on_and_touches_nothing() {
    let (old, new, member) = tokio::join!(Hub::start(), ControlPlane::management(), shared_member(1));
    let (workspace, folder, new_port) =
        (Workspace::new(&old, "backed-up").await, scratch_dir("backup"), fairlead_e2e::Port::reserve());
    let address = Relay::to_each(vec![old.listen.number(), new_port.number()]);
    let agent = workspace.join_with(member, address.addr(), EDGE, "env=prod", &[]).await;
    let scene = Scene { workspace, agent, member };
    let random = template("random", &["key: '{{ randAlphaNum 12 }}'"]);
    for value in ["1", "2"] {
        scene
            .apply(
                chart(json!({})),
                &[
                    CHART,
                    ("templates/a.yaml", &template("a", &[&format!("key: '{value}'")])),
                    ("templates/b.yaml", &random),
                ],
            )
            .await;
        scene.hubctl(&["apply", "app", "--wait"]).await;
    }
    follow_manual("## Back up", &old.plane, &folder).await;
    let requests = scene.settled().await;
    old.process.kill();

    follow_manual("## Restore", &new, &folder).await;
    let hub = Hub::with(Arc::new(new), &[&format!("--listen={new_port}")]).await;
    let restored = Workspace::existing(&hub, "backed-up");
    restored.shows("bundles", "app", "/status/conditions/0/reason", "Ready").await;
    assert_eq!((scene.writes_since(requests), hub.metric("renders").await), (vec![], 0));
    restored.hubctl(&["rollback", "app", "--wait"]).await;
    scene.becomes("configmaps/a", "/data/key", "1").await;
}
