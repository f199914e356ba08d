//! The test bed keeps its own promises, so that a failure elsewhere is Fairlead's.

use std::path::Path;
use std::time::Duration;
use std::{env, fs};

use fairlead_e2e::{
    ControlPlane, Port, Process, RELEASE_ANNOTATION, Relay, command, consistently, eventually, eventually_within,
    output, run_dir, shared_member, tool,
};
use k8s_openapi::api::core::v1::Namespace;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

const A_WHILE: Duration = Duration::from_millis(500);

/// A namespace of the test's own, in which each workload has one container and is named for its image.
struct Workloads<'a> {
    cluster: &'a ControlPlane,
    namespace: &'a str,
}

impl<'a> Workloads<'a> {
    async fn on(cluster: &'a ControlPlane, namespace: &'a str) -> Self {
        cluster.create("/api/v1/namespaces", json!({"metadata": {"name": namespace}})).await;
        Self { cluster, namespace }
    }

    fn path(&self, resource: &str) -> String {
        let group = match resource {
            "pods" => "api",
            "jobs" => "apis/batch",
            _ => "apis/apps",
        };
        format!("/{group}/v1/namespaces/{}/{resource}", self.namespace)
    }

    async fn create(&self, resource: &str, image: &str) -> String {
        let labels = json!({"app": image});
        let mut template =
            json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": image}]}});
        let spec = if resource == "jobs" {
            template["spec"]["restartPolicy"] = json!("Never");
            json!({"backoffLimit": 0, "template": template})
        } else {
            json!({"selector": {"matchLabels": labels}, "template": template})
        };
        self.cluster.create(&self.path(resource), json!({"metadata": {"name": image}, "spec": spec})).await;
        format!("{}/{image}", self.path(resource))
    }

    async fn pod(&self, image: &str) -> String {
        let path = format!("{}?labelSelector=app={image}", self.path("pods"));
        eventually("the pod exists", || async {
            let pods = self.cluster.get(&path).await?;
            Some(format!("{}/{}", self.path("pods"), pods["items"][0]["metadata"]["name"].as_str()?))
        })
        .await
    }

    async fn expect(&self, path: &str, pointer: &str, value: impl Into<Value>) {
        let value = value.into();
        eventually(&format!("{path} has {value} at {pointer}"), || async {
            let object = self.cluster.get(path).await.unwrap_or_default();
            if object.pointer(pointer) == Some(&value) { Ok(()) } else { Err(object["status"].to_string()) }
        })
        .await;
    }
}

#[tokio::test]
async fn workloads_become_ready_and_go_with_their_namespace() {
    let member = shared_member(0).await;
    let apps = Workloads::on(member, "testbed-ready").await;
    apps.expect(&apps.create("deployments", "web").await, "/status/availableReplicas", 1).await;
    apps.expect(&apps.create("statefulsets", "db").await, "/status/readyReplicas", 1).await;
    apps.expect(&apps.create("daemonsets", "logs").await, "/status/numberReady", 1).await;

    member.delete("/api/v1/namespaces/testbed-ready").await;
    eventually("the namespace is gone", || async { member.get("/api/v1/namespaces/testbed-ready").await.is_none() })
        .await;
}

#[tokio::test]
async fn the_guestbook_example_becomes_available_and_gets_endpoints() {
    let member = shared_member(0).await;
    let apps = Workloads::on(member, "testbed-guestbook").await;
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/guestbook");
    for file in ["config", "frontend", "redis"] {
        member.kubectl(&["apply", "-n", apps.namespace, "-f", &format!("{example}/{file}.yaml")]).await;
    }
    apps.expect(&format!("{}/frontend", apps.path("deployments")), "/status/availableReplicas", 2).await;
    let endpoints = "/api/v1/namespaces/testbed-guestbook/endpoints/redis";
    apps.expect(endpoints, "/subsets/0/addresses/0/targetRef/kind", "Pod").await;
}

#[tokio::test]
async fn a_bad_image_keeps_its_container_waiting() {
    let apps = Workloads::on(shared_member(0).await, "testbed-waiting").await;
    for (image, reason) in [("missing", "ImagePullBackOff"), ("crash", "CrashLoopBackOff")] {
        let deployment = apps.create("deployments", image).await;
        apps.expect(&apps.pod(image).await, "/status/containerStatuses/0/state/waiting/reason", reason).await;
        apps.expect(&deployment, "/status/unavailableReplicas", 1).await;
    }
}

#[tokio::test]
async fn a_job_succeeds_or_fails_by_its_image() {
    let member = shared_member(0).await;
    let apps = Workloads::on(member, "testbed-jobs").await;
    for (image, condition) in [("migrate", "Complete"), ("crash", "Failed")] {
        let job = apps.create("jobs", image).await;
        apps.expect(&job, "/status/conditions/1/type", condition).await;

        let pod = apps.pod(image).await;
        member.delete(&job).await;
        eventually("the Job's pod is collected", || async { member.get(&pod).await.is_none() }).await;
    }
}

#[tokio::test]
async fn a_slow_pod_waits_to_be_released() {
    let member = shared_member(0).await;
    let apps = Workloads::on(member, "testbed-slow").await;
    for (resource, image, count) in [("deployments", "slow-web", "readyReplicas"), ("jobs", "slow-job", "succeeded")] {
        let workload = apps.create(resource, image).await;
        let pod = apps.pod(image).await;
        apps.expect(&pod, "/status/phase", "Running").await;
        consistently("the workload waits", A_WHILE, || async {
            member.get(&workload).await.is_some_and(|workload| workload["status"][count].is_null())
        })
        .await;

        member.merge_patch(&pod, "test", json!({"metadata": {"annotations": {RELEASE_ANNOTATION: ""}}})).await;
        apps.expect(&workload, &format!("/status/{count}"), 1).await;
    }
}

#[tokio::test]
async fn a_member_carries_on_after_its_api_server_restarts() {
    let member = ControlPlane::member().await;
    let apps = Workloads::on(&member, "testbed-restart").await;
    member.stop_api_server();
    assert!(member.try_kubectl(&["get", "--raw", "/readyz"]).await.is_err());
    member.start_api_server().await;
    apps.expect(&apps.create("deployments", "web").await, "/status/availableReplicas", 1).await;
}

#[tokio::test]
async fn the_audit_log_tells_users_apart() {
    let member = shared_member(0).await;
    member.apply("{apiVersion: v1, kind: Namespace, metadata: {name: testbed-audit}}").await;
    kube::Api::<Namespace>::all(member.client()).get("testbed-audit").await.unwrap();
    for (name, acting) in [("granted", None), ("refused", Some("--as=nobody"))] {
        let mut kubectl = command(tool("kubectl"));
        kubectl.env("KUBECONFIG", member.kubeconfig_for("audited"));
        kubectl.args(["create", "configmap", name, "-n", "testbed-audit"]).args(acting);
        output(kubectl, "").await;
    }

    let writes = eventually("both writes are logged", || async {
        let writes: Vec<_> = member.requests("audited").into_iter().filter(|request| request.is_write()).collect();
        (writes.len() >= 2).then_some(writes)
    })
    .await;
    let seen: Vec<_> = writes.iter().map(|it| (it.resource.as_str(), it.code, it.impersonated.as_deref())).collect();
    assert_eq!(seen, [("configmaps", 201, None), ("configmaps", 403, Some("nobody"))]);
}

#[tokio::test]
async fn a_process_starts_again_with_the_same_arguments_and_log() {
    let mut shell = command("sh");
    shell.args(["-c", "trap 'exit 7' TERM; echo $WORD; while :; do sleep 0.1; done"]).env("WORD", "up");
    let process = Process::spawn(shell);
    process.wait_until_ready(|| async { process.log() == "up\n" }).await;
    process.kill();
    process.start();
    process.wait_until_ready(|| async { process.log() == "up\nup\n" }).await;
    assert_eq!(process.terminate().code(), Some(7));
}

#[tokio::test]
async fn a_relay_counts_stalls_and_cuts() {
    let port = Port::reserve();
    let listener = TcpListener::bind(port.addr()).await.unwrap();
    let relay = Relay::to(port.number());
    let mut client = TcpStream::connect(relay.addr()).await.unwrap();
    let (mut server, _) = listener.accept().await.unwrap();
    client.write_u32(1).await.unwrap();
    assert_eq!(server.read_u32().await.unwrap(), 1);

    relay.stall();
    server.write_u8(2).await.unwrap();
    assert!(tokio::time::timeout(A_WHILE, client.read_u8()).await.is_err());
    relay.restore();
    assert_eq!(client.read_u8().await.unwrap(), 2);
    assert_eq!((relay.bytes_to_server(), relay.bytes_to_client()), (4, 1));

    relay.cut();
    assert!(client.read_u8().await.is_err());
    assert!(TcpStream::connect(relay.addr()).await.unwrap().read_u8().await.is_err());
    relay.restore();
    TcpStream::connect(relay.addr()).await.unwrap().write_u8(3).await.unwrap();
    assert_eq!(listener.accept().await.unwrap().0.read_u8().await.unwrap(), 3);
}

#[tokio::test]
#[should_panic(expected = "the light is green\nlast seen: red")]
async fn a_timeout_shows_the_last_observation() {
    eventually_within("the light is green", A_WHILE, || async { Err::<(), _>("red".to_owned()) }).await;
}

/// The test runs a second copy of itself, which starts a control plane and waits to be killed.
#[tokio::test]
async fn nothing_is_left_after_sigkill() {
    const IS_COPY: &str = "TESTBED_AWAIT_SIGKILL";
    if env::var_os(IS_COPY).is_some() {
        let _plane = ControlPlane::management().await;
        println!("\nrunning in {}", run_dir().display());
        return std::future::pending().await;
    }

    let mut copy = command(env::current_exe().unwrap());
    copy.args(["--exact", "testbed::nothing_is_left_after_sigkill", "--nocapture"]).env(IS_COPY, "1");
    let copy = Process::spawn(copy).show_log_on_panic();
    let announced = || copy.log().lines().find_map(|line| line.strip_prefix("running in ").map(str::to_owned));
    copy.wait_until_ready(|| async { announced().is_some() }).await;
    let dir = announced().unwrap();
    assert_eq!(programs_in(&dir), ["etcd", "kube-apiserver", "kube-controller-manager"]);

    copy.kill();
    eventually("its programs have ended", || async { programs_in(&dir).is_empty() }).await;
    eventually("its directory is gone", || async { !Path::new(&dir).exists() }).await;
}

/// The names of the live programs whose working directory is, or was, under `dir`.
fn programs_in(dir: &str) -> Vec<String> {
    let run = Path::new(dir).file_name().unwrap();
    let mut names: Vec<_> = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| Some(entry.ok()?.path()))
        .filter(|process| fs::read_link(process.join("cwd")).is_ok_and(|cwd| cwd.iter().any(|part| part == run)))
        .filter_map(|process| Some(fs::read_link(process.join("exe")).ok()?.file_name()?.to_str()?.to_owned()))
        .collect();
    names.sort();
    names
}
