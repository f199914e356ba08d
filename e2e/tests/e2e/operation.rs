//! What keeps a hub running for years: certificates, settings, limits and metrics.

use std::{sync::Arc, time::Duration};

use fairlead_e2e::{
    Caller, Clock, ControlPlane, GitServer, Hub, Port, Process, Workspace, command, consistently, eventually,
    http_client, in_checkout, scratch_dir, shared_hub, shared_member, tool,
};
use fairlead_proto::{JoinRequest, Resend, agent_message::Body};
use fairlead_shared::{
    content::Platform,
    json::{items, text},
};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::scene::*;

const YEAR: i64 = 365 * 24 * 3600;
const CA: &str = "/api/v1/namespaces/fairlead-system/secrets/fairlead-ca";
const CONFIG: &str = "/api/v1/namespaces/fairlead-system/configmaps/fairlead-config";

async fn configure(hub: &Hub, data: Value) {
    hub.plane
        .server_side_apply(CONFIG, "admin", with(object("v1", "ConfigMap", "fairlead-config"), "/data", data))
        .await;
}

#[tokio::test]
async fn an_agent_whose_clock_is_ten_minutes_off_joins_and_stays_connected() {
    for (name, offset) in [("ahead", 600), ("behind", -600)] {
        let scene = Scene::with_flags(name, &Clock::new(offset).variables()).await;
        let logged: jiff::Timestamp =
            text(&yaml(scene.agent.process.log().lines().next().unwrap())["timestamp"]).parse().unwrap();
        assert!((logged.as_second() - jiff::Timestamp::now().as_second() - offset).abs() < 300, "its clock is off");
        let connection = scene.get("clusters", EDGE).await.unwrap()["status"]["connection"].clone();
        for value in ["1", "2"] {
            scene.ship(json!([config_map("a", value)]), "Ready").await;
        }
        assert_eq!(scene.get("clusters", EDGE).await.unwrap()["status"]["connection"], connection);
    }
}

#[tokio::test]
async fn past_the_lifetime_of_every_certificate_all_are_renewed_with_no_restart_of_the_hub_and_no_lost_cluster() {
    let (clock, plane) = (Clock::new(0), Arc::new(ControlPlane::bare().await));
    let hub = Hub::with(plane, &clock.variables()).await;
    let scene = Scene::on(&hub, shared_member(1).await, "decades", &clock.variables()).await;
    let first = hub.plane.get(CA).await.unwrap()["data"].clone();
    for years in [1, 11, 25] {
        scene.without_agent(async { clock.set(years * YEAR) }).await;
        scene.ship(json!([config_map("a", &years.to_string())]), "Ready").await;
    }
    let renewed =
        eventually("the CA is renewed", || async { hub.plane.get(CA).await.filter(|it| it["data"] != first) }).await;
    assert_eq!(renewed["data"]["tls.key"], first["tls.key"]);

    hub.plane.delete(CA).await;
    assert_eq!(eventually("it is put back", || hub.plane.get(CA)).await["data"]["tls.key"], first["tls.key"]);
}

#[tokio::test]
async fn an_agent_joins_and_works_through_a_proxy_that_wants_a_login() {
    let (hub, member) = tokio::join!(shared_hub(), shared_member(0));
    let (port, target) = (Port::reserve(), hub.listen.addr());
    let (listener, tunnels) =
        (tokio::net::TcpListener::bind(port.addr()).await.unwrap(), tokio::sync::watch::Sender::new(0));
    let proxy = stream::repeat(()).then(|()| listener.accept()).for_each_concurrent(None, async |accepted| {
        let (mut client, mut head) = (BufReader::new(accepted.unwrap().0), String::new());
        while client.read_line(&mut head).await.unwrap() > 2 {}
        assert!(head.starts_with(&format!("CONNECT {target} ")) && head.contains("Basic bWU6cEBzcw=="), "{head}");
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        tunnels.send_modify(|count| *count += 1);
        let _ = tokio::io::copy_bidirectional(&mut client, &mut tokio::net::TcpStream::connect(target).await.unwrap())
            .await;
    });
    let test = async {
        // The member has another name than the hub, so that NO_PROXY can tell them apart.
        let kubeconfig = member.kubeconfig_via("proxied", format!("localhost:{}", member.port.number()));
        let settings = [format!("HTTPS_PROXY=http://me:p%40ss@{port}"), format!("KUBECONFIG={}", kubeconfig.display())];
        let scene = Scene::with_flags("proxied", &[&settings[0], &settings[1], "NO_PROXY=localhost"]).await;
        scene.ship(json!([config_map("a", "1")]), "Ready").await;
        assert_eq!(*tunnels.borrow(), 2, "one to join, and one for the stream");
    };
    tokio::select! { () = proxy => unreachable!(), () = test => {} }
}

#[tokio::test]
async fn settings_take_effect_with_no_restart_and_the_last_good_ones_outlast_a_fault_and_a_restart() {
    let hub = Hub::on(Arc::new(ControlPlane::bare().await)).await;
    let (workspace, server) = (Workspace::new(&hub, "default").await, GitServer::start());
    let tree = server.repository("site").await;
    let push = async |value| tree.push(&[("a.yaml", &config_map("a", value).to_string())]).await;
    push("1").await;
    workspace.hub_secret("git", without(server.credentials(), "/ca.crt")).await;
    workspace.store("GitRepo", "site", json!({"repo": tree.url, "secretRef": {"name": "git"}})).await;
    workspace.shows("gitrepos", "site", "/status/conditions/1/reason", "FetchFailed").await;
    assert!(!hub.process.log().contains("DEBUG"));

    let good = json!({"caBundle": server.credentials()["ca.crt"], "gitInterval": "1s", "logLevel": "debug", "workers": "1", "renders": "1"});
    configure(&hub, good.clone()).await;
    for value in ["2", "3"] {
        workspace.shows("gitrepos", "site", "/status/commit", push(value).await).await;
    }
    assert_has(hub.process.log(), "DEBUG");

    configure(&hub, json!({"workers": "many"})).await;
    let refusal =
        async || hub.plane.get(CONFIG).await.unwrap()["metadata"]["annotations"]["fairlead.dev/refused"].clone();
    eventually("it is refused", || async { text(&refusal().await).contains("data.workers: \"many\" is not") }).await;
    hub.process.kill();
    hub.restart().await;
    workspace.shows("gitrepos", "site", "/status/commit", push("4").await).await;
    assert_eq!(hub.metric("config_refused").await, 1);

    configure(&hub, with(good, "/renderTimeout", "1s")).await;
    eventually("it is taken", || async { refusal().await.is_null() && hub.metric("config_refused").await == 0 }).await;
    let scene = Scene::on(&hub, shared_member(1).await, "limited", &[]).await;
    scene
        .apply(
            chart(json!({})),
            &[CHART, ("templates/a.yaml", "{{ range until 99999 }}{{ range until 99999 }}{{ end }}{{ end }}")],
        )
        .await;
    scene.says("the limit of 1s").await;
}

#[tokio::test]
async fn strangers_and_a_chatty_agent_are_limited_and_keep_no_one_else_out() {
    let hub = Hub::on(Arc::new(ControlPlane::bare().await)).await;
    configure(&hub, json!({"joinsPerSecond": "1", "agentMessagesPerSecond": "1", "logLevel": "debug"})).await;
    eventually("that is in force", || async { hub.process.log().contains("settings are in force") }).await;
    let workspace = Workspace::new(&hub, "default").await;
    let token = workspace.token(&["--uses", "2"]).await;
    workspace.put("app", json!({"targets": [{"clusterName": EDGE}], "resources": [config_map("a", "1")]})).await;
    let caller = Caller::join(&hub, &token, EDGE).await;
    let (mut client, mut limited) = (caller.dial().await, 0);
    for _ in 0..20 {
        let guess = JoinRequest { token: token.replace(".default", "x.default"), cluster: "other".into() };
        limited += u64::from(client.join(guess).await.unwrap_err().code() == tonic::Code::ResourceExhausted);
    }
    assert!(limited > 10 && hub.metric("refusals").await == limited, "{limited}");
    Caller::join(&hub, &token, "other").await;

    // Each request for the content again is answered, but only at the agent's rate.
    eventually("it has a Work", || workspace.work("app", EDGE)).await;
    let (sender, mut stream) = caller.open(caller.hello()).await.unwrap();
    let (began, mut sent) = (std::time::Instant::now(), 0);
    while sent < 16 {
        if let Some(fairlead_proto::hub_message::Body::Chunk(_)) = stream.message().await.unwrap().unwrap().body {
            sender.send(Body::Resend(Resend { bundle: "app".into() }).into()).await.unwrap();
            sent += 1;
        }
    }
    assert!(began.elapsed() > Duration::from_secs(2));
    let (sender, mut stream) = caller.open(caller.hello()).await.unwrap();
    sender.send(Body::Resend(Resend { bundle: "a".repeat(2 << 20) }).into()).await.unwrap();
    while let Ok(Some(_)) = stream.message().await {}
    eventually("a huge message ends its stream", || async { hub.process.log().contains("message length too large") })
        .await;
}

#[tokio::test]
async fn two_hundred_clusters_with_three_hundred_long_errors_each_give_small_statuses_that_stop_changing() {
    let hub = Hub::on(Arc::new(ControlPlane::bare().await)).await;
    let (workspace, long) = (Workspace::new(&hub, "default").await, "x".repeat(2000));
    let object = json!({"kind": "A", "name": "a", "component": "main", "apply": "FailedToApply", "availability": "Skipped", "diff": "NotEnabled", "message": long});
    let report = json!({"state": "Failed", "reason": "FailedToApply", "message": long, "attention": {"total": 300, "first": vec![object; 300]}});
    let (report, token) = (serde_json::from_value(report).unwrap(), workspace.token(&["--uses", "200"]).await);
    // On a busy machine, this much text can outlast a keepalive. So they dial again, as agents do.
    let platform = Platform::new("v1.34.0".into(), Default::default());
    let join = async |index| {
        let caller = Caller::join(&hub, &token, &format!("c{index}")).await;
        drop(tokio::spawn(caller.persist(Clone::clone(&report), &platform, Default::default())));
    };
    stream::iter(0..200).for_each_concurrent(8, join).await;
    workspace.put("app", json!({"targets": [{"clusterSelector": {}}], "resources": [config_map("a", "1")]})).await;
    workspace.shows("bundles", "app", "/status/clusters/failed", 200).await;

    let (bundle, work) = (workspace.get("bundles", "app").await.unwrap(), workspace.work("app", "c0").await.unwrap());
    assert_eq!(
        (&bundle["status"]["notReady"]["total"], &work["status"]["attention"]["total"]),
        (&json!(200), &json!(300))
    );
    assert!([bundle, work].iter().all(|object| object["status"].to_string().len() < 10_000));
    let counted = async || {
        items(&workspace.get("clusters", "").await.unwrap()["items"])
            .iter()
            .all(|it| it["status"]["bundles"]["failed"] == 1)
    };
    eventually("every Cluster has counted it", counted).await;
    let writes = hub.writes("default").len();
    consistently("nothing more is written", A_WHILE * 2, || async { hub.writes("default").len() == writes }).await;
}

#[tokio::test]
async fn prometheus_takes_the_metrics_and_the_rules_and_has_data_for_every_alert_and_panel() {
    let scene = Scene::new("monitored").await;
    scene.ship(json!([job("migrate", "crash")]), "Failed").await;
    let (port, folder, files) =
        (Port::reserve(), scratch_dir("prometheus"), in_checkout("deploy/charts/fairlead-hub/files"));
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [format!("{files}/alerts.yaml")],
        "scrape_configs": [{"job_name": "hub", "static_configs": [{"targets": [scene.hub.admin.to_string()]}]}],
    });
    std::fs::write(folder.join("prometheus.yml"), config.to_string()).unwrap();
    let mut prometheus = command(tool("prometheus"));
    prometheus.current_dir(folder).arg(format!("--web.listen-address={port}"));
    let _prometheus = Process::spawn(prometheus).show_log_on_panic();
    let has_data = async |query: &str| {
        let ask = || http_client().get(format!("http://{port}/api/v1/query")).query(&[("query", query)]).send();
        eventually(&format!("{query} has data"), || async {
            let answer: Value = serde_json::from_slice(&ask().await.ok()?.bytes().await.ok()?).ok()?;
            answer["data"]["result"].get(0).map(drop)
        })
        .await
    };
    has_data(r#"ALERTS{alertname="FairleadBundlesFailed"}"#).await;
    let read = |file| yaml(&std::fs::read_to_string(format!("{files}/{file}")).unwrap());
    for rule in items(&read("alerts.yaml")["groups"][0]["rules"]) {
        has_data(text(&rule["expr"]).replace("absent", "max").split('>').next().unwrap().trim_end_matches("== 0"))
            .await;
    }
    for panel in items(&read("dashboard.json")["panels"]) {
        has_data(&text(&panel["targets"][0]["expr"]).replace("$__rate_interval", "1m")).await;
    }
    let metrics = scene.hub.admin("/metrics").await.unwrap();
    assert!(!metrics.contains("monitored") && metrics.lines().count() < 200, "no series is for one object");
}
