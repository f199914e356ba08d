//! What each release has stored must open in every later one. `e2e/samples/stored` has one folder for each.
//!
//! A folder is all that a hub and an agent kept in their clusters, as in a backup. The keys in it guard nothing.

use std::{fs, path::Path, sync::Arc};

use fairlead_e2e::{
    Agent, Caller, ControlPlane, Hub, Port, Workspace, eventually, in_checkout, install_crds, scratch_dir,
};
use fairlead_shared::{
    api::{Report, State},
    content::Platform,
    json::{items, text},
};
use serde_json::{Value, json};

use crate::scene::*;

const WORKSPACE: &str = "stored";
const AGENT: &str = "stored-agent";

/// The objects of these kinds, without what the API server adds.
async fn dump(plane: &ControlPlane, namespace: &str, selection: &[&str]) -> Vec<Value> {
    let list = plane.kubectl(&[&["-n", namespace, "get", "-o", "json"], selection].concat()).await;
    let mut objects = items(&serde_json::from_str::<Value>(&list).unwrap()["items"]).to_vec();
    objects.retain(|object| object["metadata"]["name"] != "kube-root-ca.crt");
    for metadata in objects.iter_mut().filter_map(|object| object["metadata"].as_object_mut()) {
        metadata.retain(|key, _| !["uid", "resourceVersion", "creationTimestamp", "generation"].contains(&&**key));
    }
    [vec![object("v1", "Namespace", namespace)], objects].concat()
}

async fn capture(folder: &Path) {
    let (hub, member) = tokio::join!(Hub::start(), ControlPlane::member());
    let workspace = Workspace::new(&hub, WORKSPACE).await;
    let token = workspace.token(&["--label", "env=prod", "--uses", "2", "--ttl", "87600h"]).await;
    let agent = Agent::spawn_in(AGENT, &member, &hub.listen, EDGE, &token, &[]);
    let scene = Scene { workspace, agent, member: &member };
    member.apply(&with(config_map("theirs", "earlier"), "/metadata/namespace", "default").to_string()).await;
    let target = json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": "default", "name": "theirs"});
    let components = json!([
        {"name": "shop", "helm": {"values": {"cluster": "${{ cluster.name }}"}}},
        {"name": "rest", "resources": [job("once", "app")], "amend": [{"target": target, "set": {"data": {"key": "ours"}}}]},
    ]);
    let spec = json!({"components": components, "rollout": {"stages": [{"name": "all"}]}});
    for value in ["first", "second"] {
        let map = template("a", &[&format!("key: {value} on {{{{ .Values.cluster }}}}")]);
        scene.apply(spec.clone(), &[CHART, ("templates/a.yaml", &map)]).await;
        scene.app_reaches("Ready").await;
    }
    scene.store("ClusterGroup", "prod", json!({"selector": {"matchLabels": {"env": "prod"}}})).await;
    let repo =
        json!({"repo": "https://127.0.0.1:1/site", "ref": {"semver": "^1"}, "paths": ["apps/*"], "paused": true});
    scene.store("GitRepo", "site", repo).await;
    scene.store("ImageScan", "web", json!({"image": "127.0.0.1:1/web", "policy": {"semver": {"range": "^1"}}})).await;
    scene.shows("bundles", "app", "/status/ready", "1/1").await;
    scene.settled().await;

    let system = dump(&hub.plane, "fairlead-system", &["secrets"]).await;
    let of_hub = [system, dump(&hub.plane, WORKSPACE, &["flb,flc,flg,flr,fli,flw,secrets,configmaps"]).await].concat();
    fs::create_dir_all(folder).unwrap();
    fs::write(folder.join("hub.yaml"), documents(&of_hub)).unwrap();
    fs::write(folder.join("member.yaml"), documents(&dump(&member, AGENT, &["secrets"]).await)).unwrap();
    fs::write(folder.join("token"), token).unwrap();
}

async fn open(folder: &Path) {
    let (plane, member, port) =
        (Arc::new(ControlPlane::management().await), ControlPlane::member().await, Port::reserve());
    let file = |name: &str| folder.join(name).to_str().unwrap().to_owned();

    // Every custom resource is stored again with all its fields, its status too.
    install_crds(&plane).await;
    plane.kubectl(&["create", "--validate=strict", "-f", &file("hub.yaml")]).await;
    let stored = fs::read_to_string(file("hub.yaml")).unwrap();
    for resource in format!("\n{stored}").split("\n---\n").skip(1).map(yaml).filter(|it| it.get("status").is_some()) {
        let (kind, name) = (text(&resource["kind"]), text(&resource["metadata"]["name"]));
        let status = json!({"status": resource["status"]}).to_string();
        let kind = format!("{kind}.fairlead.dev");
        let patch =
            ["-n", WORKSPACE, "patch", &kind, name, "--subresource=status", "--type=merge", "-ojson", "-p", &status];
        let again: Value = serde_json::from_str(&plane.kubectl(&patch).await).unwrap();
        assert_eq!((&again["spec"], &again["status"]), (&resource["spec"], &resource["status"]));
    }

    // With no hub and no token, the agent has only its record to make the objects from.
    member.kubectl(&["create", "-f", &file("member.yaml")]).await;
    member.apply(&object("v1", "Namespace", WORKSPACE).to_string()).await;
    member.apply(&with(config_map("theirs", "earlier"), "/metadata/namespace", "default").to_string()).await;
    let agent = Agent::spawn_in(AGENT, &member, &port, EDGE, "", &[]);
    let map = format!("/api/v1/namespaces/{WORKSPACE}/configmaps/a");
    eventually("the record is enforced", || async {
        member.get(&map).await.is_some_and(|it| it["data"]["key"] == "second on edge")
    })
    .await;

    let mut hub = Hub::with(plane, &[&format!("--listen={port}")]).await;
    hub.listen = port;
    let scene = Scene { workspace: Workspace::existing(&hub, WORKSPACE), agent, member: &member };
    eventually("its identity is accepted", || async { scene.agent.metric("connected").await == 1 }).await;
    assert_eq!(scene.app_reaches("Ready").await["revision"], 2);
    assert_eq!(scene.find("batch/v1/jobs/once").await, None, "a finished Job is remembered");
    scene.hubctl(&["rollback", "app", "--wait"]).await;
    scene.becomes("configmaps/a", "/data/key", "first on edge").await;

    // A new cluster needs the token, and a render from the revision's snapshot and chart.
    let caller = Caller::join(&hub, &fs::read_to_string(file("token")).unwrap(), "other").await;
    let (report, platform) = (Report::new(State::Ready, "Ready", ""), Platform::new("v1.34.3".into(), [].into()));
    tokio::spawn(caller.persist(report, &platform, Default::default()));
    scene.shows("bundles", "app", "/status/ready", "2/2").await;
    for (plural, name) in [("groups", "prod"), ("gitrepos", "site"), ("imagescans", "web")] {
        assert_has(scene.hubctl(&["get", plural]).await, name);
    }
    assert!(!hub.process.log().contains("cannot read this object"));
}

#[tokio::test]
async fn what_each_release_has_stored_opens_whole() {
    let folders: Vec<_> = fs::read_dir(in_checkout("e2e/samples/stored")).unwrap().collect();
    assert!(!folders.is_empty());
    for folder in folders {
        open(&folder.unwrap().path()).await;
    }
}

/// With `FAIRLEAD_SAMPLE=FOLDER`, this makes a release's sample.
#[tokio::test]
async fn what_this_version_stores_opens_whole() {
    let folder = std::env::var_os("FAIRLEAD_SAMPLE").map_or_else(|| scratch_dir("sample"), Into::into);
    capture(&folder).await;
    open(&folder).await;
}
