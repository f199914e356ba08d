//! `make demo`: a hub and three members on this machine, the guestbook delivered, a hand edit repaired, and a bad
//! release stopped at the canary.

use std::{
    fs,
    io::{IsTerminal, stdin, stdout},
    path::Path,
    time::Instant,
};

use fairlead_e2e::{Agent, ControlPlane, Hub, Workspace, program, tool};
use futures::{StreamExt, future::join_all};
use k8s_openapi::api::apps::v1::Deployment;
use kube::{
    Api,
    api::{WatchEvent, WatchParams},
};
use serde_json::json;

const CLUSTERS: [(&str, &str); 3] = [("prod-eu", "env=prod"), ("prod-us", "env=prod"), ("staging", "env=staging")];
const FRONTEND: &str = "/apis/apps/v1/namespaces/guestbook/deployments/frontend";

#[tokio::main]
async fn main() {
    step("Starting a management cluster and three members");
    println!("Each is a real kube-apiserver and controller manager. Pods are simulated: no container runs.");
    let (hub, members) = tokio::join!(Hub::start(), join_all(CLUSTERS.map(|_| ControlPlane::member())));
    let workspace = Workspace::new(&hub, "default").await;

    step("Joining them, each with a token of its own");
    let mut agents = Vec::new();
    for ((name, label), member) in CLUSTERS.into_iter().zip(&members) {
        println!(
            "$ FAIRLEAD_TOKEN=$(hubctl token create --label {label}) fairlead-agent --hub {} --cluster {name}",
            hub.listen
        );
        let token = workspace.token(&["--label", label]).await;
        let agent = Agent::spawn_in("fairlead-agent", member, &hub.listen, name, &token, &[]);
        agent.process.wait_until_ready(|| workspace.is_online(name)).await;
        agents.push(agent);
    }

    step("Delivering the guestbook: to staging first, and then to production");
    let guestbook = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("examples").join("guestbook");
    println!("$ hubctl apply examples/guestbook --to env --wait");
    print!("{}", workspace.hubctl(&["apply", &guestbook.to_string_lossy(), "--to", "env", "--wait"]).await);

    step("Editing a Deployment by hand on prod-eu");
    edit_by_hand(&members[0]).await;
    workspace
        .until("guestbook", "prod-eu", "repaired", |status| status["repairs"] == 1 && status["state"] == "Ready")
        .await;

    step("Releasing a frontend whose image does not exist");
    release_a_typo(&workspace, &guestbook).await;
    workspace.shows("bundles", "guestbook", "/status/ready", "3/3").await;

    step("How it stands");
    for arguments in
        [&["status", "guestbook"][..], &["history", "guestbook"], &["why", "guestbook", "--cluster", "prod-us"]]
    {
        println!("$ hubctl {}\n{}", arguments.join(" "), workspace.hubctl(arguments).await);
    }
    if stdin().is_terminal() && stdout().is_terminal() {
        invite(&hub, &members);
        tokio::signal::ctrl_c().await.expect("wait for Ctrl-C");
    }
}

fn step(title: &str) {
    println!("\n== {title}");
}

async fn release_a_typo(workspace: &Workspace<'_>, guestbook: &Path) {
    let copy = workspace.write("guestbook", &[]);
    for entry in fs::read_dir(guestbook).expect("list the example").flatten() {
        let text = fs::read_to_string(entry.path()).expect("read the example");
        // With less patience than the example has, to keep this short.
        let text = text.replace("podinfo:", "podinfo:missing-").replace("timeout: 2m", "timeout: 5s");
        fs::write(copy.join(entry.file_name()), text).expect("write a copy");
    }
    println!("$ hubctl apply ./guestbook --wait");
    print!("{}", workspace.try_hubctl(&["apply", "guestbook", "--wait"]).await.expect_err("the release fails"));
}

async fn edit_by_hand(member: &ControlPlane) {
    let deployments = Api::<Deployment>::namespaced(member.client(), "guestbook");
    let version = deployments.list(&Default::default()).await.expect("list Deployments").metadata.resource_version;
    let watching = WatchParams::default().fields("metadata.name=frontend");
    let mut events = deployments.watch(&watching, &version.unwrap_or_default()).await.expect("watch").boxed();

    println!("Setting the replicas of frontend from 2 to 0");
    member.merge_patch(FRONTEND, "a-tired-admin", json!({"spec": {"replicas": 0}})).await;
    let (edited, mut was_zero) = (Instant::now(), false);
    while let Some(Ok(WatchEvent::Modified(deployment))) = events.next().await {
        match deployment.spec.and_then(|spec| spec.replicas) {
            Some(2) if was_zero => return println!("Back to 2 after {} ms", edited.elapsed().as_millis()),
            replicas => was_zero |= replicas == Some(0),
        }
    }
    panic!("the watch ended before the repair");
}

fn invite(hub: &Hub, members: &[ControlPlane]) {
    let folder = |program: std::path::PathBuf| program.with_file_name("").display().to_string();
    step("The fleet stays up until you press Ctrl-C. In another terminal:");
    println!("export PATH=\"{}:{}:$PATH\"", folder(program("hubctl")), folder(tool("kubectl")));
    println!("export KUBECONFIG={}\n", hub.plane.kubeconfig().display());
    println!("kubectl get fairlead");
    println!("hubctl apply examples/guestbook --wait    # the good release again");
    println!("kubectl --kubeconfig {} -n guestbook delete service redis", members[0].kubeconfig().display());
    println!("hubctl status guestbook");
    println!("hubctl delete guestbook --wait\n");
    for ((name, _), member) in CLUSTERS.iter().zip(members) {
        println!("The kubeconfig of {name} is {}", member.kubeconfig().display());
    }
}
