//! What the hub has begun is cut short or overtaken: a write is refused, a caller hangs up, something newer comes.

use std::{sync::Arc, time::Duration};

use fairlead_e2e::{Caller, ControlPlane, HUB_USER, Hub, Relay, Workspace, consistently, eventually, shared_hub};
use fairlead_proto::{Greeting, Hello, JoinRequest, agent_message::Body};
use fairlead_shared::{
    api::{Report, State},
    dial::dial,
    json::text,
    token::{Grant, Token},
};
use futures::{StreamExt, stream};
use serde_json::json;

use crate::{
    bounds::{member, platform, takes_effect},
    scene::*,
};

const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";

/// Has the API server refuse those writes of a core resource in this workspace for which `condition` holds.
async fn refuse_writes(workspace: &Workspace<'_>, resource: &str, condition: &str) {
    let (plane, name) = (&workspace.hub.plane, &workspace.name);
    let rule =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": [resource]});
    let scope = json!({"matchLabels": {"kubernetes.io/metadata.name": name}});
    let policy = json!({
        "matchConstraints": {"namespaceSelector": scope, "resourceRules": [rule]},
        "validations": [{"expression": format!("object.metadata.name != 'probe' && !({condition})")}],
    });
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    for (plural, spec) in [("validatingadmissionpolicies", policy), ("validatingadmissionpolicybindings", binding)] {
        plane.create(&format!("{ADMISSION}/{plural}"), json!({"metadata": {"name": name}, "spec": spec})).await;
    }
    let kind = if resource == "secrets" { &["secret", "generic"][..] } else { &["configmap"] };
    let probe = [&["-n", name, "create"], kind, &["probe", "--dry-run=server"]].concat();
    eventually("the policy is in force", || async { plane.try_kubectl(&probe).await.is_err() }).await;
}

async fn allow_writes(workspace: &Workspace<'_>) {
    workspace.hub.plane.delete(&format!("{ADMISSION}/validatingadmissionpolicybindings/{}", workspace.name)).await;
}

#[tokio::test]
async fn a_replica_whose_stream_is_stale_yields_to_a_newer_one_on_another_replica() {
    let first = Hub::on(Arc::new(ControlPlane::bare().await)).await;
    let (second, workspace) = tokio::join!(first.replica(&[]), Workspace::new(&first, "default"));
    let token = workspace.token(&[]).await;
    let pin = token.parse::<Token>().unwrap().pin;
    let key = rcgen::KeyPair::generate().unwrap();
    let client = async |hub: &Hub| dial(&hub.listen.to_string().parse().unwrap(), pin, &key).await.unwrap();
    let joined = client(&first).await.join(JoinRequest { token, cluster: EDGE.into() }).await.unwrap();
    let hello = Hello {
        greeting: Some(Greeting::ours()),
        workspace: workspace.name.clone(),
        cluster: EDGE.into(),
        id: joined.into_inner().id,
        instance: "one process".into(),
        ..Hello::default()
    };
    let link = async |hub: &Hub| {
        let messages = stream::iter([Body::Hello(hello.clone()).into()]).chain(stream::pending());
        client(hub).await.link(messages).await.unwrap().into_inner()
    };
    let replica = async || workspace.get("clusters", EDGE).await.unwrap()["status"]["connection"]["replica"].clone();

    let _stale = link(&first).await;
    eventually("it is online", || workspace.is_online(EDGE)).await;
    let earlier = replica().await;
    let _newer = link(&second).await;
    eventually("the first ends its stream", || async { first.metric("agents").await == 0 }).await;
    consistently("the second keeps the cluster", A_WHILE, || async {
        replica().await != earlier && workspace.is_online(EDGE).await && second.metric("agents").await == 1
    })
    .await;
}

#[tokio::test]
async fn a_cluster_is_online_although_its_platform_cannot_be_stored_yet() {
    let workspace = Workspace::new(shared_hub().await, "unstored-platform").await;
    let caller = Caller::join(workspace.hub, &workspace.token(&[]).await, EDGE).await;
    refuse_writes(&workspace, "secrets", "true").await;
    let _link = caller.open(Hello { member: Some(member(&platform("a"))), ..caller.hello() }).await.unwrap();
    eventually("it is online", || workspace.is_online(EDGE)).await;
    assert_eq!(workspace.get("clusters", EDGE).await.unwrap()["status"]["platform"], json!(null));
    allow_writes(&workspace).await;
    takes_effect(&workspace, EDGE, &platform("a")).await;
}

#[tokio::test]
async fn the_brake_holds_although_the_history_could_not_be_written_when_it_engaged() {
    let hub = Hub::on(Arc::new(ControlPlane::bare().await)).await;
    let workspace = Workspace::new(&hub, "default").await;
    let caller = Caller::join(&hub, &workspace.token(&[]).await, EDGE).await;
    let report = Report::new(State::Ready, "Ready", "");
    tokio::spawn(caller.persist(report, &platform("a"), tokio::sync::watch::Sender::new(0)));
    let spec = |cluster| json!({"targets": [{"clusterName": cluster}], "resources": [config_map("a", "1")]});
    workspace.put("app", spec(EDGE)).await;
    workspace.shows("bundles", "app", "/status/conditions/1/reason", "RolledOut").await;
    let uid = workspace.work("app", EDGE).await.unwrap()["metadata"]["uid"].clone();

    let engages = "has(object.data) && object.data.exists(key, object.data[key].contains('match no cluster'))";
    refuse_writes(&workspace, "configmaps", engages).await;
    workspace.put("app", spec("egde")).await;
    let refusals = || {
        let requests = hub.plane.requests(HUB_USER);
        requests.iter().filter(|it| it.resource == "configmaps" && it.code == 422).count()
    };
    eventually("it tries again", || async { refusals() >= 2 }).await;
    hub.process.kill();
    let before = refusals();
    hub.restart().await;
    eventually("the next leader tries too", || async { refusals() >= before + 2 }).await;

    allow_writes(&workspace).await;
    workspace.shows("bundles", "app", "/status/conditions/1/reason", "Braked").await;
    let work = workspace.work("app", EDGE).await.unwrap();
    assert_eq!((&work["metadata"]["uid"], &work["spec"]["removal"]), (&uid, &json!(null)));
}

#[tokio::test]
async fn a_join_is_completed_although_its_caller_has_hung_up() {
    let plane = ControlPlane::bare().await;
    let line = Relay::to(plane.port.number());
    let kubeconfig = format!("KUBECONFIG={}", plane.kubeconfig_via(HUB_USER, line.addr()).display());
    let hub = Hub::with(plane.into(), &[&kubeconfig]).await;
    let workspace = Workspace::new(&hub, "default").await;
    let token = workspace.token(&[]).await;
    let path = format!("/api/v1/namespaces/default/secrets/{}", token.parse::<Token>().unwrap().secret_name());
    let grant = async || Grant::of(&serde_json::from_value(hub.plane.get(&path).await.unwrap()).unwrap()).unwrap();

    // The caller goes while the hub still waits to hear that the token's use has been stored.
    line.delay(Duration::from_millis(500));
    tokio::select! {
        _ = Caller::try_join(&hub, &token, EDGE) => panic!("the join should still be under way"),
        () = eventually("the use is taken", || async { grant().await.uses_left == 0 }) => {}
    }
    eventually("the Cluster is stored", || workspace.get("clusters", EDGE)).await;
    eventually("the join is no longer noted as begun", || async { grant().await.begun.is_empty() }).await;
}

#[tokio::test]
async fn a_request_to_delete_an_orphan_does_nothing_once_a_bundle_wants_it_there() {
    let workspace = Workspace::new(shared_hub().await, "wanted-orphan").await;
    let plane = &workspace.hub.plane;
    Caller::join(workspace.hub, &workspace.token(&[]).await, EDGE).await;
    // No hub has this shard, so the Bundle stays without the Work that would be in the removal's way.
    let bundle =
        with(object("fairlead.dev/v1alpha1", "Bundle", "app"), "/metadata/labels/fairlead.dev~1shard", "nobodys");
    let spec = json!({"targets": [{"clusterName": EDGE}], "resources": [config_map("a", "1")]});
    plane.create(&workspace.path("bundles", ""), with(bundle, "/spec", spec)).await;
    eventually("the hub has seen it", || async {
        workspace.get("bundles", "app").await.unwrap()["status"].is_object()
    })
    .await;

    let ask = json!({"orphans": {"bundles": ["app", "unwanted"], "forget": false}});
    let request = json!({"ask": ask, "by": "admin", "at": jiff::Timestamp::now()});
    let patch = json!({"metadata": {"annotations": {"fairlead.dev/request": request.to_string()}}});
    plane.merge_patch(&workspace.path("clusters", EDGE), "admin", patch).await;
    workspace.shows("clusters", EDGE, "/metadata/annotations/fairlead.dev~1request", json!(null)).await;
    assert_eq!(text(&workspace.work("unwanted", EDGE).await.unwrap()["spec"]["removal"]), "Orphaned");
    assert_eq!(workspace.work("app", EDGE).await, None);
}
