//! The content store: what is collected from it, and content in it that no hub of today would make.

use std::{sync::Arc, time::Duration};

use fairlead_e2e::{ControlPlane, Hub, shared_member};
use fairlead_hub::{Collector, Roots};
use fairlead_shared::{
    api::{Bundle, Cluster, Work},
    content::{Blob, Digest, Keeper, Store},
    json::text,
    kube::Typed,
};
use serde_json::json;
use tokio::time::Instant;

use crate::scene::*;

#[tokio::test]
async fn content_that_nothing_refers_to_is_collected_and_nothing_else_is() {
    let hub = Hub::on(Arc::new(ControlPlane::bare().await)).await;
    let scene = Scene::on(&hub, shared_member(1).await, "collected", &[]).await;
    let (kube, mut collector, mut now) = (hub.plane.kube(), Collector::default(), Instant::now());
    let (store, agents) =
        (Store::new(kube.clone(), "collected", Keeper::Hub), Store::new(kube.clone(), "collected", Keeper::Agent));
    let mut an_hour_passes = async || {
        let bundles: Vec<Bundle> = kube.list(&Bundle::collection("")).await.unwrap();
        let clusters: Vec<Cluster> = kube.list(&Cluster::collection("")).await.unwrap();
        let works: Vec<Work> = kube.list(&Work::collection("")).await.unwrap();
        now += Duration::from_secs(3600);
        collector.sweep(&kube, Roots::of(bundles.iter(), clusters.iter(), works.iter()), now).await.unwrap();
    };
    let mut contents = Vec::<Digest>::new();
    for revision in 0..12 {
        let filler = &incompressible(1)[0]["data"]["key"].as_str().unwrap()[..4000].to_owned();
        scene.ship(json!([config_map("a", &revision.to_string()), config_map("filler", filler)]), "Ready").await;
        contents.push(text(&scene.work("app", EDGE).await.unwrap()["spec"]["content"]).parse().unwrap());
    }
    let in_pieces =
        store.put(Blob::new(json!(incompressible(4)).to_string().into()), None).await.unwrap().blob.digest();
    let (reused, an_agents) =
        (Blob::new("reused".into()), agents.put(Blob::new("a record".into()), None).await.unwrap().blob);
    for _ in 0..4 {
        store.put(reused.clone(), None).await.unwrap();
        an_hour_passes().await;
    }
    let mut is_stored = Vec::new();
    for digest in contents.into_iter().chain([in_pieces, reused.digest()]) {
        is_stored.push(store.get(digest).await.is_ok());
    }
    // The first is older than the last ten, but they are differences from it.
    assert_eq!(is_stored, [&[true, false][..], &[true; 10], &[false, true]].concat());

    scene.remove("app").await;
    for _ in 0..6 {
        an_hour_passes().await;
    }
    let platform = text(&scene.get("clusters", EDGE).await.unwrap()["status"]["platform"]).parse().unwrap();
    let left = kube.list_metadata(&Keeper::Hub.secrets("collected")).await.unwrap();
    assert!(store.get(platform).await.is_ok() && agents.get(an_agents.digest()).await.is_ok());
    assert!(
        left.len() <= 3 && left.iter().all(|secret| secret.name.as_ref().is_some_and(|name| !name.ends_with("piece"))),
        "{left:#?}"
    );
}

#[tokio::test]
async fn an_agent_checks_content_for_itself() {
    let scene = Scene::new("crafted").await;
    scene.ship(json!([config_map("a", "1")]), "Ready").await;
    let (plane, work) =
        (&scene.hub.plane, scene.path("works", text(&scene.work("app", EDGE).await.unwrap()["metadata"]["name"])));
    // On a shard that nobody serves, the Work stays as we write it.
    plane
        .merge_patch(
            &scene.path("bundles", "app"),
            "admin",
            json!({"metadata": {"labels": {"fairlead.dev/shard": "nobody"}}}),
        )
        .await;
    let nameless =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "a-", "namespace": "crafted"}});
    let component = json!({"name": "main", "namespace": "crafted", "timeout": "5m", "manifests": [{"origin": "a.yaml:1", "object": nameless}]});
    let crafted = [
        (json!({"format": 2, "components": []}), "Failed/NotUnderstood"),
        (json!({"format": 1, "components": [], "future": true}), "Failed/NotUnderstood"),
        (json!({"format": 1, "components": [component]}), "Failed/FoundGenerateNames"),
    ];
    for (year, (content, wanted)) in (2100..).zip(crafted) {
        let stored = Store::new(plane.kube(), "crafted", Keeper::Hub)
            .put(Blob::new(content.to_string().into()), None)
            .await
            .unwrap();
        let spec = json!({"content": stored.blob.digest(), "orderedAt": format!("{year}-01-01T00:00:00.000000Z")});
        plane.merge_patch(&work, "admin", json!({"spec": spec})).await;
        scene.app_reaches(wanted).await;
        assert!(scene.find("configmaps/a").await.is_some());
    }
}
