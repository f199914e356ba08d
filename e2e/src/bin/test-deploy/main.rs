//! `make test-deploy`: both charts, installed by the real Helm, with their images running on a real kubelet.
//!
//! One cluster is both hub and member. Its arguments are the archives of the images.

mod node;

use std::{fs, path::PathBuf, time::Instant};

use fairlead_e2e::{ControlPlane, command, eventually, in_checkout, output, program, scratch_dir};
use fairlead_shared::json::{items, text};
use serde_json::{Value, json};

const AGENT: &str = "/apis/apps/v1/namespaces/fairlead-agent/deployments/fairlead-agent";
const CLUSTER: &str = "/apis/fairlead.dev/v1alpha1/namespaces/default/clusters/local";

struct Test {
    plane: ControlPlane,
    began: Instant,
}

#[tokio::main]
async fn main() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        eprintln!("{}", node::logs());
        report(panic);
    }));
    node::isolate().await;
    let test = Test { began: Instant::now(), plane: ControlPlane::management().await };
    let _node = node::Node::start(&test.plane, &Vec::from_iter(std::env::args().skip(1))).await;

    let address = test.install_hub().await;
    test.step("hubctl join installs the agent");
    test.hubctl(&["join", "--context=testbed", "--cluster=local", "--label=env=prod"]).await;
    let workload = test.deliver().await;
    test.replace_hubs().await;
    test.upgrade_agent(&address).await;

    test.step("The cluster leaves and joins again, with the same workload");
    test.hubctl(&["cluster", "leave", "local"]).await;
    test.hubctl(&["join", "--context=testbed", "--cluster=local", "--label=env=prod"]).await;
    test.plane.kubectl(&["wait", "flb/shop", "--for=jsonpath={.status.ready}=1/1"]).await;

    test.step("Uninstalling both charts deletes no workload and no CRD");
    test.plane.helm(&["uninstall", "fairlead-agent", "-n", "fairlead-agent", "--wait"]).await;
    test.plane.helm(&["uninstall", "fairlead-hub", "-n", "fairlead-system", "--wait"]).await;
    for namespace in ["fairlead-agent", "fairlead-system"] {
        eventually("its pods go", || async { test.pods(namespace).await.is_empty() }).await;
    }
    assert_eq!(test.pods("shop").await, workload);
    assert_eq!(test.plane.kubectl(&["get", "flb,flc", "-o", "name"]).await.lines().count(), 2);
    // Its control groups would outlast the namespaces.
    test.plane.kubectl(&["-n", "shop", "delete", "pod/web"]).await;
    test.step("Passed");
}

impl Test {
    fn step(&self, claim: &str) {
        println!("{:>4.0?}  {claim}", self.began.elapsed());
    }

    async fn try_hubctl(&self, arguments: &[&str]) -> Result<(), String> {
        let mut hubctl = command(program("hubctl"));
        hubctl.env("KUBECONFIG", self.plane.kubeconfig()).env("FAIRLEAD_TIMEOUT", "90s").args(arguments);
        let ended = output(hubctl, "").await;
        ended.status.success().then_some(()).ok_or_else(|| String::from_utf8_lossy(&ended.stderr).into())
    }

    async fn hubctl(&self, arguments: &[&str]) {
        self.try_hubctl(arguments).await.unwrap_or_else(|error| panic!("hubctl {}: {error}", arguments.join(" ")));
    }

    /// Each by its UID and whether it is ready. None may have had to be restarted.
    async fn pods(&self, namespace: &str) -> Vec<(String, bool)> {
        let pods = self.plane.get(&format!("/api/v1/namespaces/{namespace}/pods")).await.expect("a list");
        let one = |pod: &Value| {
            let container = &pod["status"]["containerStatuses"][0];
            assert!(container["restartCount"].as_u64() < Some(1), "{container:#}");
            (text(&pod["metadata"]["uid"]).into(), container["ready"] == true)
        };
        items(&pods["items"]).iter().map(one).collect()
    }

    /// Gives the address that agents dial.
    async fn install_hub(&self) -> String {
        self.step("Helm installs two hubs, under the restricted Pod Security Standard");
        for name in ["fairlead-system", "fairlead-agent"] {
            let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
            self.plane.create("/api/v1/namespaces", json!({"metadata": {"name": name, "labels": labels}})).await;
        }
        // There is no DNS here, so agents dial a node port.
        let address = "10.200.0.1:30443";
        let values = format!(
            "--set=image.repository=localhost/fairlead-hub,image.tag=test,advertise={{{address}}},\
             service.type=NodePort,service.nodePort=30443,config.workers=8"
        );
        let chart = in_checkout("deploy/charts/fairlead-hub");
        self.plane
            .helm(&["install", "fairlead-hub", &chart, "-n", "fairlead-system", &values, "--wait", "--timeout=90s"])
            .await;
        assert_eq!(Vec::from_iter(self.pods("fairlead-system").await.into_iter().map(|(_, ready)| ready)), [true; 2]);
        address.into()
    }

    async fn deliver(&self) -> Vec<(String, bool)> {
        self.step("A chart with a kustomize patch, rendered inside the hub's pod, gives a pod that really runs");
        let container = json!({"name": "main", "image": "localhost/base", "imagePullPolicy": "Never", "readinessProbe": {"exec": {"command": ["true"]}}});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": {"containers": [container], "terminationGracePeriodSeconds": 1}});
        let patch = json!({"target": {"kind": "Pod"}, "patch": "[{op: add, path: /spec/hostname, value: patched}]"});
        let spec =
            json!({"defaultNamespace": "shop", "components": [{"name": "shop", "helm": {}, "patches": [patch]}]});
        let lookup =
            r#"{{ if not (lookup "v1" "Namespace" "" "default") }}{{ fail "no answer from the member" }}{{ end }}"#;
        let shop = folder(
            "shop",
            &[
                ("Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}"),
                ("templates/pod.yaml", &format!("{lookup}\n---\n{pod}")),
                ("fairlead.yaml", &spec.to_string()),
            ],
        );
        self.hubctl(&["apply", &shop.to_string_lossy(), "--to", "env=prod", "--wait"]).await;
        assert_eq!(
            self.plane.kubectl(&["-n", "shop", "get", "pod/web", "-o", "jsonpath={.spec.hostname}"]).await,
            "patched"
        );

        self.step("git and ssh run in the hub's pod");
        self.plane
            .kubectl(&[
                "create",
                "secret",
                "generic",
                "git",
                "--from-literal=ssh-privatekey=x",
                "--from-literal=known_hosts=x",
            ])
            .await;
        let spec = json!({"repo": "ssh://git@127.0.0.1:1/site.git", "secretRef": {"name": "git"}});
        let repo = json!({"apiVersion": "fairlead.dev/v1alpha1", "kind": "GitRepo", "metadata": {"name": "site"}, "spec": spec});
        self.plane.apply(&repo.to_string()).await;
        let trouble = self.try_hubctl(&["sync", "site"]).await.expect_err("nothing listens there");
        assert!(trouble.contains("ssh: connect to host 127.0.0.1 port 1"), "{trouble}");
        self.pods("shop").await
    }

    async fn replace_hubs(&self) {
        self.step("The agent is back after a rolling restart of the hubs");
        let stream =
            async || self.plane.get(CLUSTER).await.expect("the Cluster")["status"]["connection"]["replica"].clone();
        let before = stream().await;
        self.plane.kubectl(&["-n", "fairlead-system", "rollout", "restart", "deployment/fairlead-hub"]).await;
        self.plane
            .kubectl(&["-n", "fairlead-system", "rollout", "status", "deployment/fairlead-hub", "--timeout=90s"])
            .await;
        eventually("it has another stream", || async { ![Value::Null, before.clone()].contains(&stream().await) })
            .await;
    }

    async fn upgrade_agent(&self, address: &str) {
        let upgrade = scratch_dir("upgrade").join("agent");
        let mut copy = command("cp");
        copy.arg("-rL").arg(in_checkout("examples/agent-upgrade")).arg(&upgrade);
        let mut chart = command("cp");
        chart.arg("-r").arg(in_checkout("deploy/charts/fairlead-agent")).arg(upgrade.join("chart"));
        assert!(output(copy, "").await.status.success() && output(chart, "").await.status.success());
        let example = fs::read_to_string(upgrade.join("fairlead.yaml")).expect("read the example");
        let ship = async |hub: &str, timeout: &str| {
            let spec = example
                .replace("registry.example.com", "localhost")
                .replace("0.1.0", "test")
                .replace("hub.example.com:8443", hub);
            fs::write(
                upgrade.join("fairlead.yaml"),
                spec.replace("logLevel: info", "logLevel: debug")
                    .replace("timeout: 5m", timeout)
                    .replace("soak: 10m", "soak: 1s"),
            )
            .expect("write a file");
            self.try_hubctl(&["apply", &upgrade.to_string_lossy(), "--wait"]).await
        };

        self.step("The agent's own chart, as a Bundle, replaces the agent");
        let (uid, old) = (
            self.plane.get(AGENT).await.expect("the agent")["metadata"]["uid"].clone(),
            self.pods("fairlead-agent").await,
        );
        let process =
            async || self.plane.get(CLUSTER).await.expect("the Cluster")["status"]["connection"]["agent"].take();
        let earlier = process().await;
        ship(address, "timeout: 5m").await.expect("the upgrade");
        // In between, the cluster is offline for a moment, and no rollout would wait for it.
        eventually("the new agent is connected", || async {
            ![Value::Null, earlier.clone()].contains(&process().await)
        })
        .await;
        let new = eventually("one new pod is left", || async {
            Some(self.pods("fairlead-agent").await).filter(|it| it.len() == 1 && *it != old)
        })
        .await;

        self.step("An agent that could not reach the hub never replaces it, and is rolled back");
        let trouble = ship("10.200.0.1:1", "timeout: 10s").await.expect_err("the upgrade should fail");
        assert!(trouble.contains("rolled back"), "{trouble}");
        eventually("the same pod is left", || async { self.pods("fairlead-agent").await == new }).await;

        self.step("Deleting that Bundle leaves the agent");
        self.hubctl(&["delete", "agent", "--wait"]).await;
        assert_eq!(self.plane.get(AGENT).await.expect("the agent")["metadata"]["uid"], uid);
    }
}

fn folder(name: &str, files: &[(&str, &str)]) -> PathBuf {
    let folder = scratch_dir(name).join(name);
    fs::create_dir_all(folder.join("templates")).expect("make a folder");
    files.iter().for_each(|(file, text)| fs::write(folder.join(file), text).expect("write a file"));
    folder
}
