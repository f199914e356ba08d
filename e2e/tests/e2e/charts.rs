//! The charts in `deploy/`, as far as no pod has to run. `make test-deploy` has the rest.

use fairlead_e2e::{Agent, Workspace, eventually, in_checkout, shared_hub, shared_member};
use fairlead_shared::json::text;
use serde_json::json;

use crate::scene::*;

#[tokio::test]
async fn the_hubs_chart_has_todays_version_and_renders_with_every_option() {
    let (workspace, chart) =
        (Workspace::new(shared_hub().await, "hub-chart").await, in_checkout("deploy/charts/fairlead-hub"));
    for name in ["hub", "agent"] {
        let about =
            yaml(&std::fs::read_to_string(in_checkout(&format!("deploy/charts/fairlead-{name}/Chart.yaml"))).unwrap());
        assert_eq!([&about["version"], &about["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
    }
    let values =
        "--set=image.repository=r/fairlead-hub,shards={blue},webhooks.enabled=true,config.workers=4,crds.install=false";
    let plane = &workspace.hub.plane;
    let manifests =
        plane.helm(&["template", &chart, "-n", "hub-chart", values, "--set=monitoring.dashboard=true"]).await;
    assert_has(&manifests, "--agent-image=r/fairlead-agent:");
    let checked = plane
        .kubectl_with(&["apply", "--server-side", "--force-conflicts", "--dry-run=server", "-f", "-"], &manifests)
        .await;
    assert_has(checked, "deployment.apps/fairlead-hub-blue");
    let monitored =
        plane.helm(&["template", &chart, values, "--set=monitoring.rules=true,monitoring.podMonitor=true"]).await;
    assert!(monitored.contains("kind: PodMonitor") && monitored.contains("alert: FairleadNoLeader"));
}

#[tokio::test]
async fn the_printed_manifests_join_a_cluster_whose_name_no_other_can_take_by_accident() {
    let (hub, member) = tokio::join!(shared_hub(), shared_member(1));
    let workspace = Workspace::new(hub, "printed").await;
    let values = workspace.write("values", &[("a.yaml", "kind: DaemonSet")]).join("a.yaml");
    let join = [
        "join",
        "--print",
        "--cluster",
        EDGE,
        "--label=env=prod",
        "--agent-namespace=printed",
        "-f",
        values.to_str().unwrap(),
    ];
    assert_has(workspace.try_hubctl(&join).await.unwrap_err(), "give --image");
    let join = [&join[..], &["--image=host:5000/agent:1"]].concat();
    member.kubectl_with(&["apply", "-f", "-"], &workspace.hubctl(&join).await).await;

    // Its pod is simulated, so the program is started here with the pod's own settings.
    let pod = &member.get("/apis/apps/v1/namespaces/printed/daemonsets/fairlead-agent").await.unwrap()["spec"]["template"]
        ["spec"];
    assert_eq!(
        (&pod["containers"][0]["image"], &pod["containers"][0]["args"][1]),
        (&json!("host:5000/agent:1"), &json!("--cluster=edge"))
    );
    let token = member
        .kubectl(&[
            "-n",
            "printed",
            "get",
            "secret/fairlead-agent-token",
            "-o",
            "go-template={{base64decode .data.token}}",
        ])
        .await;
    let address = text(&pod["containers"][0]["args"][0]).trim_start_matches("--hub=");
    let _agent = Agent::spawn_in("printed", member, address, EDGE, &token, &[]);
    eventually("it joins", || workspace.is_online(EDGE)).await;
    assert_eq!(workspace.get("clusters", EDGE).await.unwrap()["metadata"]["labels"], json!({"env": "prod"}));
    assert_has(workspace.try_hubctl(&join).await.unwrap_err(), "give --replace");
}
