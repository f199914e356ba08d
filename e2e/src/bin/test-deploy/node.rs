//! A real node: containerd, a kubelet, a scheduler and kube-proxy, in the namespaces that this program was started in.

use std::{
    fs,
    path::{Path, PathBuf},
};

use fairlead_e2e::{ControlPlane, Process, command, eventually, output, scratch_dir, tool};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};

const NAME: &str = "node";
const ADDRESS: &str = "10.200.0.1";

pub struct Node {
    _processes: Vec<Process>,
}

async fn run(line: &[&str]) {
    let mut program = command(line[0]);
    program.args(&line[1..]);
    let ended = output(program, "").await;
    assert!(ended.status.success(), "{}: {}", line.join(" "), String::from_utf8_lossy(&ended.stderr));
}

/// Makes the namespaces a machine of their own. It refuses to touch any other.
pub async fn isolate() {
    let interfaces = fs::read_to_string("/proc/net/route").expect("read the routes");
    assert!(std::process::id() == 1 && interfaces.lines().count() <= 1, "run this through scripts/test-deploy");
    run(&["ip", "link", "set", "lo", "up"]).await;
    run(&["ip", "link", "add", "uplink", "type", "veth", "peer", "name", "nowhere"]).await;
    run(&["ip", "address", "add", &format!("{ADDRESS}/24"), "dev", "uplink"]).await;
    for interface in ["uplink", "nowhere"] {
        run(&["ip", "link", "set", interface, "up"]).await;
    }
    run(&["ip", "route", "add", "default", "via", "10.200.0.2"]).await;
    // The kubelet, containerd and the network plugins each have some path that cannot be moved.
    for folder in ["/run", "/var/lib", "/var/log"] {
        run(&["mount", "-t", "tmpfs", "none", folder]).await;
    }
    run(&["mount", "--make-rshared", "/"]).await;
}

fn write(folder: &Path, file: &str, text: impl ToString) -> PathBuf {
    fs::write(folder.join(file), text.to_string()).expect("write a file");
    folder.join(file)
}

impl Node {
    pub async fn start(plane: &ControlPlane, images: &[String]) -> Self {
        let (folder, networks, socket) =
            (scratch_dir(NAME), scratch_dir("networks"), "/run/containerd/containerd.sock");
        let ipam = json!({"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]});
        write(
            &networks,
            "pods.conflist",
            json!({"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": ipam}]}),
        );
        let config = format!(
            "version = 2\n[plugins.'io.containerd.grpc.v1.cri']\nsandbox_image = 'localhost/base:latest'\n\
             restrict_oom_score_adj = true\ncni = {{ bin_dir = '/usr/lib/cni', conf_dir = '{}' }}",
            networks.display()
        );
        let mut containerd = command("containerd");
        containerd.arg("--config").arg(write(&folder, "containerd.toml", config));
        let containerd = Process::spawn(containerd);
        containerd.wait_until_ready(|| async { Path::new(socket).exists() }).await;
        for image in images {
            run(&["ctr", "-n", "k8s.io", "images", "import", image]).await;
        }

        let config = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": format!("unix://{socket}"),
            "authentication": {"x509": {"clientCAFile": plane.ca_file()}},
            "enableServer": false,
            "cgroupsPerQOS": false,
            "enforceNodeAllocatable": [],
            "failSwapOn": false,
            "resolvConf": "",
            "evictionHard": {"memory.available": "1Mi"},
            // Its defaults would have it collect the images on a full disk.
            "imageGCHighThresholdPercent": 100,
        });
        let start = |program: &str, flags: &[&str]| {
            let mut server = command(tool(program));
            server.arg("--kubeconfig").arg(plane.kubeconfig_for(program)).args(flags);
            Process::spawn(server)
        };
        let (config, name) = (write(&folder, "kubelet.json", config), format!("--hostname-override={NAME}"));
        let processes = vec![
            start("kubelet", &[&format!("--config={}", config.display()), &name, &format!("--node-ip={ADDRESS}")])
                .show_log_on_panic(),
            start("kube-scheduler", &["--secure-port=0", "--leader-elect=false"]),
            start(
                "kube-proxy",
                &[
                    &name,
                    "--conntrack-max-per-core=0",
                    "--conntrack-tcp-timeout-established=0",
                    "--conntrack-tcp-timeout-close-wait=0",
                    "--oom-score-adj=0",
                ],
            ),
            containerd,
        ];
        serve_api(plane).await;
        eventually("the node is ready", || plane.try_kubectl(&["wait", "--for=condition=Ready", "node/node"])).await;
        Self { _processes: processes }
    }
}

/// The API server listens on loopback, where no pod can reach it.
async fn serve_api(plane: &ControlPlane) {
    let (listener, server) = (TcpListener::bind((ADDRESS, 6443)).await.expect("listen"), plane.port.addr());
    tokio::spawn(async move {
        while let Ok((mut pod, _)) = listener.accept().await {
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(&mut pod, &mut TcpStream::connect(server).await?).await
            });
        }
    });
    let metadata = json!({"name": "api", "labels": {"kubernetes.io/service-name": "kubernetes"}});
    let (endpoints, ports) = (json!([{"addresses": [ADDRESS]}]), json!([{"name": "https", "port": 6443}]));
    let slice = json!({"metadata": metadata, "addressType": "IPv4", "endpoints": endpoints, "ports": ports});
    plane.create("/apis/discovery.k8s.io/v1/namespaces/default/endpointslices", slice).await;
}

/// What the containers have written, for when a claim has failed.
pub fn logs() -> String {
    let files = fs::read_dir("/var/log/containers").into_iter().flatten().flatten();
    let tail = |file: fs::DirEntry| {
        let text = fs::read_to_string(file.path()).unwrap_or_default();
        let lines: Vec<_> = text.lines().collect();
        format!("---- {}\n{}\n", file.file_name().display(), lines[lines.len().saturating_sub(15)..].join("\n"))
    };
    files.map(tail).collect()
}
