//! Only a person's decision deletes, under the present policy, and it reaches no other object.

use fairlead_e2e::{RELEASE_ANNOTATION, consistently, eventually};
use fairlead_shared::json::{items, text};
use serde_json::{Value, json};

use crate::{scene::*, several::*, site::Site};

fn keep(object: Value) -> Value {
    with(object, "/metadata/annotations/fairlead.dev~1keep", "true")
}

impl Scene<'_> {
    /// As an operator would.
    async fn make_owner(&self, owner: &str, of: &str) {
        let owner = self.live(owner).await;
        let (metadata, api_version, kind) = (&owner["metadata"], &owner["apiVersion"], &owner["kind"]);
        let reference =
            json!({"apiVersion": api_version, "kind": kind, "name": metadata["name"], "uid": metadata["uid"]});
        self.edit(of, json!({"metadata": {"ownerReferences": [reference]}})).await;
    }

    async fn work_goes(&self, bundle: &str) {
        eventually(&format!("the Work of {bundle} goes"), || async { self.work(bundle, EDGE).await.is_none() }).await;
    }
}

#[tokio::test]
async fn a_policy_that_is_set_in_the_same_edit_as_a_withdrawal_holds() {
    let fleet = Several::new("keep-and-drop", &["prod1", "stays1"]).await;
    let policies = [("keep", json!({"onRemove": "Keep"})), ("dry", json!({"mode": "DryRun"})), ("plain", json!({}))];
    for (bundle, policy) in &policies {
        let resources = json!([config_map(bundle, "1")]);
        fleet.order(bundle, resources.clone(), json!({})).await;
        fleet.reaches(bundle, "prod1", "Ready").await;
        fleet.order(bundle, resources, json!({"policy": policy, "targets": [{"clusterName": "stays1"}]})).await;
        eventually("its Work goes", || async { fleet.work(bundle, "prod1").await.is_none() }).await;
        let left = fleet.member.get(&fleet.at("prod1", "/api/v1", &format!("configmaps/{bundle}"))).await;
        assert_eq!(left.is_some(), *bundle != "plain", "{bundle}");
    }
}

#[tokio::test]
async fn a_policy_that_is_set_while_a_cluster_is_offline_holds_for_the_deletion_that_follows() {
    let scene = Scene::new("keep-offline").await;
    let [volume, claim] = volume_and_claim("keep-offline", "1Gi");
    scene.ship_as("kept", json!([config_map("a", "1")]), "Ready").await;
    let data = json!({"resources": [volume, claim, config_map("b", "1")], "policy": {"onRemove": "DeleteAll"}});
    scene.ship_as("data", data.clone(), "Ready").await;
    let uids = [scene.uid("configmaps/a").await, scene.uid("persistentvolumeclaims/data").await];
    let meanwhile = async {
        // The first of these does not even render.
        scene.order("kept", json!({"resources": [{"kind": "Broken"}], "policy": {"onRemove": "Keep"}})).await;
        scene.order("data", without(data, "/policy")).await;
        scene.hub.plane.kubectl(&["-n", &scene.name, "delete", "bundles", "--all"]).await;
    };
    scene.without_agent(meanwhile).await;
    tokio::join!(scene.work_goes("kept"), scene.work_goes("data"), scene.goes("configmaps/b"));
    scene.assert_survives("configmaps/a", &uids[0]).await;
    scene.assert_survives("persistentvolumeclaims/data", &uids[1]).await;
}

#[tokio::test]
async fn a_git_repos_policy_holds_for_a_bundle_that_has_not_been_given_it() {
    let site = Site::new("repo-keeps").await;
    site.tree.push(&[("apps/a/a.yaml", &site.maps(&[("a", "1")]))]).await;
    site.track(json!({})).await;
    site.reaches("site-apps-a", EDGE, "Ready").await;
    let uid = site.uid("configmaps/a").await;
    site.track(json!({"paused": true, "policy": {"onRemove": "Keep"}})).await;
    site.shows("gitrepos", "site", "/status/conditions/0/reason", "Paused").await;
    site.hub.plane.delete(&site.path("bundles", "site-apps-a")).await;
    site.work_goes("site-apps-a").await;
    site.assert_survives("configmaps/a", &uid).await;
}

#[tokio::test]
async fn a_git_repos_policy_holds_for_the_orders_that_wait_for_an_offline_cluster() {
    let site = Site::new("repo-keeps-later").await;
    let (both, gone) = (site.maps(&[("a", "1"), ("dropped", "1")]), site.maps(&[("removed", "1")]));
    site.tree.push(&[("apps/a/a.yaml", &both), ("apps/b/b.yaml", &gone)]).await;
    site.track(json!({})).await;
    tokio::join!(site.reaches("site-apps-a", EDGE, "Ready"), site.reaches("site-apps-b", EDGE, "Ready"));
    let uids = [site.uid("configmaps/dropped").await, site.uid("configmaps/removed").await];
    let order_has = async |bundle: &str, pointer: &str| {
        let field = async || site.work(bundle, EDGE).await?.pointer(pointer).cloned();
        eventually(&format!("the order of {bundle} has {pointer}"), field).await;
    };
    let meanwhile = async {
        site.tree.git(&["rm", "-rq", "apps/b"]).await;
        site.tree.push(&[("apps/a/a.yaml", &site.maps(&[("a", "2")]))]).await;
        site.hubctl(&["sync", "site"]).await;
        tokio::join!(order_has("site-apps-a", "/spec/previous"), order_has("site-apps-b", "/spec/removal"));
        site.track(json!({"paused": true, "policy": {"onRemove": "Keep"}})).await;
        order_has("site-apps-a", "/spec/terms/policy").await;
    };
    site.without_agent(meanwhile).await;
    site.work_goes("site-apps-b").await;
    site.until("site-apps-a", EDGE, "it is kept", |status| status["kept"]["total"] == 1).await;
    site.assert_survives("configmaps/dropped", &uids[0]).await;
    site.assert_survives("configmaps/removed", &uids[1]).await;
}

#[tokio::test]
async fn pruning_obeys_a_policy_whose_revision_is_held_back() {
    let fleet = Several::new("keep-held", &["prod1"]).await;
    let old = fleet.at("prod1", "/api/v1", "configmaps/old");
    fleet.order("app", json!([deployment("v1"), config_map("old", "1")]), json!({})).await;
    fleet.reaches("app", "prod1", "Ready").await;
    fleet.order("app", json!([deployment("slow")]), json!({})).await;
    fleet.until("app", "prod1", "pruning waits", |status| status["pruning"]["total"] == 1).await;
    fleet.order("app", json!([deployment("slow")]), json!({"paused": true, "policy": {"onRemove": "Keep"}})).await;
    fleet.shows("bundles", "app", "/status/revision", 3).await;
    let status = async || fleet.work("app", "prod1").await.unwrap()["status"].clone();
    eventually("it will be kept", || async { status().await["pruning"].to_string().contains("will be kept") }).await;
    fleet.let_through("prod1").await;
    eventually("it is kept", || async { status().await["kept"]["total"] == 1 }).await;
    assert!(fleet.member.get(&old).await.is_some());
}

#[tokio::test]
async fn an_owner_stays_if_it_would_take_anything_that_is_marked_or_is_another_bundles() {
    let scene = Scene::new("cascade").await;
    let maps = ["owner", "grandparent", "of-theirs", "of-ours", "ours"].map(|name| config_map(name, "1"));
    scene.ship(json!([&maps[..], &[keep(secret("marked", "1"))]].concat()), "Ready").await;
    scene.ship_as("other", json!([config_map("theirs", "1")]), "Ready").await;
    scene.kubectl_apply(&config_map("between", "1")).await;
    // An operator may copy its owner's annotations.
    let copied = scene.live("configmaps/grandparent").await["metadata"]["annotations"].take();
    scene.kubectl_apply(&keep(with(object("v1", "ServiceAccount", "foreign"), "/metadata/annotations", copied))).await;
    let links = [
        ("configmaps/owner", "secrets/marked"),
        ("configmaps/grandparent", "configmaps/between"),
        ("configmaps/between", "serviceaccounts/foreign"),
        ("configmaps/of-theirs", "configmaps/theirs"),
        ("configmaps/of-ours", "configmaps/ours"),
    ];
    for (owner, of) in links {
        scene.make_owner(owner, of).await;
    }
    let mut survivors = Vec::new();
    for object in ["secrets/marked", "serviceaccounts/foreign", "configmaps/theirs"] {
        survivors.push((object, scene.uid(object).await));
    }
    let (_, removal) = scene.hubctl_both(&["delete", "app", "--wait"]).await.unwrap();
    assert_has(removal, "deleting it would delete Secret cascade/marked");
    tokio::join!(scene.goes("configmaps/of-ours"), scene.goes("configmaps/ours"));
    for (object, uid) in survivors {
        scene.stays(object, "/metadata/uid", uid).await;
    }
}

#[tokio::test]
async fn a_namespace_that_may_be_deleted_stays_for_the_claims_in_it() {
    let scene = Scene::new("claims-inside").await;
    let [_, claim] = volume_and_claim("none", "1Gi");
    let namespaces = ["claims-inside-full", "claims-inside-empty"].map(|name| object("v1", "Namespace", name));
    scene.ship(json!({"resources": namespaces, "policy": {"alsoDelete": ["Namespace"]}}), "Ready").await;
    scene.member.create("/api/v1/namespaces/claims-inside-full/persistentvolumeclaims", claim).await;
    let (_, removal) = scene.hubctl_both(&["delete", "app", "--wait"]).await.unwrap();
    assert_has(removal, "deleting it would delete PersistentVolumeClaim claims-inside-full/data");
    assert_eq!(scene.live("/api/v1/namespaces/claims-inside-full").await["status"]["phase"], "Active");
    assert_eq!(scene.find("/api/v1/namespaces/claims-inside-empty").await, None);
}

#[tokio::test]
async fn an_edit_that_the_manifest_no_longer_applies_to_is_held_or_repaired_in_place_after_a_restart() {
    const VARIABLES: &str = "/spec/template/spec/containers/0/env";
    let scene = Scene::new("swapped-offline").await;
    let plain = json!([{"name": "MODE", "value": "a"}]);
    let web = with(deployment("v1"), VARIABLES, plain.clone());
    scene.ship(json!({"resources": [web], "policy": {"recreate": true}}), "Ready").await;
    let uid = scene.uid(WEB).await;
    let swapped =
        json!([{"name": "MODE", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}}}]);
    let edit = async {
        scene.kubectl(&["annotate", "deployment", "web", "fairlead.dev/hold-until=2100-01-01T00:00:00Z"]).await;
        let patch = json!([{"op": "replace", "path": VARIABLES, "value": swapped}]).to_string();
        scene.kubectl(&["patch", "deployment", "web", "--type=json", "-p", &patch]).await;
    };
    scene.without_agent(edit).await;
    assert_has(&scene.app_reaches("Drifted/Held").await["message"], "/env/0/value is missing");
    scene.stays(WEB, VARIABLES, swapped.clone()).await;

    scene
        .without_agent(async {
            _ = scene.kubectl(&["annotate", "deployment", "web", "fairlead.dev/hold-until-"]).await
        })
        .await;
    scene.becomes(WEB, VARIABLES, plain).await;
    scene.assert_survives(WEB, &uid).await;
}

#[tokio::test]
async fn a_held_object_is_neither_pruned_nor_replaced_until_the_hold_ends() {
    let scene = Scene::new("held-stays").await;
    let frozen = |value| with(config_map("frozen", value), "/immutable", true);
    let spec = |resources| json!({"resources": resources, "policy": {"recreate": true}});
    scene.ship(spec(json!([frozen("1"), config_map("dropped", "1")])), "Ready").await;
    scene.hubctl(&["hold", "app", "--cluster", EDGE, "--for", "1h"]).await;
    let waiting = scene.ship(spec(json!([frozen("1")])), "Ready").await;
    assert_has(&waiting["message"], "pruning waits: ConfigMap held-stays/dropped: it is held until");
    assert_has(&scene.ship(spec(json!([frozen("2")])), "Failed").await["message"], "it is held until");

    // Only the Work knew of the hold.
    scene.hub.plane.kubectl(&["-n", &scene.name, "delete", "works", "--all"]).await;
    scene.app_reaches("Failed").await;
    scene.stays("configmaps/frozen", "/data/key", "1").await;
    scene.hubctl(&["hold", "app", "--cluster", EDGE, "--for", "0s"]).await;
    scene.becomes("configmaps/frozen", "/data/key", "2").await;
    scene.goes("configmaps/dropped").await;
}

#[tokio::test]
async fn a_config_map_is_pruned_once_no_running_pod_needs_it() {
    let scene = Scene::new("in-use").await;
    let release = |name: &str| {
        let source = json!([{"configMapRef": {"name": name}}]);
        let template = with(job("", "slow"), "/spec/template/spec/containers/0/envFrom", source)["spec"].clone();
        let spec = json!({"schedule": "0 0 1 1 *", "jobTemplate": {"spec": template}});
        json!([
            config_map(name, "1"),
            config_map(&format!("unused-{name}"), "1"),
            with(object("batch/v1", "CronJob", "report"), "/spec", spec)
        ])
    };
    scene.ship(release("settings-1"), "Ready").await;
    scene.kubectl(&["create", "job", "running", "--from=cronjob/report"]).await;
    let pod =
        eventually("it has a pod", || async { items(&scene.live("pods/").await["items"]).first().cloned() }).await;
    let status = scene.ship(release("settings-2"), "Ready").await;
    assert_has(&status["message"], "pruning waits: ConfigMap in-use/settings-1: Job in-use/running still needs it");
    scene.goes("configmaps/unused-settings-1").await;
    scene.settled().await;
    consistently("it stays", A_WHILE, || scene.find("configmaps/settings-1")).await;
    let pod = format!("pods/{}", text(&pod["metadata"]["name"]));
    scene.edit(&pod, json!({"metadata": {"annotations": {RELEASE_ANNOTATION: "true"}}})).await;
    scene.goes("configmaps/settings-1").await;
}

#[tokio::test]
async fn a_hooks_delete_policy_leaves_what_another_bundle_ships() {
    let scene = Scene::new("hook-claims").await;
    let marks = json!({"helm.sh/hook": "pre-install,pre-upgrade", "helm.sh/hook-delete-policy": "before-hook-creation,hook-succeeded"});
    let hook = with(config_map("shared", "1"), "/metadata/annotations", marks);
    scene.ship_as("other", json!([hook]), "Ready").await;
    let uid = scene.uid("configmaps/shared").await;
    scene.apply(json!({}), &[CHART, ("templates/all.yaml", &documents(&[hook, config_map("own", "1")]))]).await;
    scene.app_reaches("Ready").await;
    scene.stays("configmaps/shared", "/metadata/uid", uid).await;
}

#[tokio::test]
async fn what_was_taken_over_stays_unless_the_policy_or_its_earlier_tool_would_delete_it() {
    let scene = Scene::new("taken-over").await;
    let flux = json!({"kustomize.toolkit.fluxcd.io/name": "apps"});
    let earlier = [
        ("by-hand", json!({})),
        ("listed", json!({})),
        ("argo", json!({"annotations": {"argocd.argoproj.io/tracking-id": "app:/ConfigMap:taken-over/argo"}})),
        ("flux", json!({"labels": flux})),
        ("protected", json!({"labels": flux, "annotations": {"kustomize.toolkit.fluxcd.io/prune": "disabled"}})),
        (
            "fleet",
            json!({"annotations": {"objectset.rio.cattle.io/id": "default-a", "meta.helm.sh/release-name": "a"}}),
        ),
    ];
    for (name, metadata) in &earlier {
        scene.kubectl_apply(&with(config_map(name, "1"), "/metadata", with(metadata.clone(), "/name", *name))).await;
    }
    let maps = ["by-hand", "argo", "flux", "protected", "fleet"].map(|name| config_map(name, "1"));
    assert_eq!(scene.ship(json!(maps), "Ready").await["takenOver"]["total"], 2);
    let listed = json!({"resources": [config_map("listed", "1")], "policy": {"alsoDelete": ["TakenOver"]}});
    scene.ship_as("listed", listed, "Ready").await;
    tokio::join!(scene.remove("app"), scene.remove("listed"));
    for (name, _) in earlier {
        let stays = ["by-hand", "protected"].contains(&name);
        assert_eq!(scene.find(&format!("configmaps/{name}")).await.is_some(), stays, "{name}");
    }
}

#[tokio::test]
async fn two_workspaces_on_one_member_do_not_take_each_others_objects() {
    let scene = Scene::new("first-team").await;
    scene.ship(json!([config_map("same", "1"), config_map("differs", "1")]), "Ready").await;
    let other = Scene::new("second-team").await;
    let theirs =
        [config_map("same", "1"), config_map("differs", "2")].map(|it| with(it, "/metadata/namespace", "first-team"));
    let refused =
        other.ship(json!({"resources": theirs, "policy": {"takeover": "Always"}}), "Failed/NotTakenOver").await;
    assert_has(&refused["message"], "a Bundle of workspace first-team holds it");
    assert_eq!(refused["objects"]["failed"], 2);
    other.remove("app").await;
    scene.stays("configmaps/differs", "/data/key", "1").await;

    // As release 0.1.0 marked it. That is neither drift nor another's.
    let unmark = json!({"metadata": {"annotations": {"fairlead.dev/workspace": null}}});
    scene.without_agent(scene.edit("configmaps/same", unmark)).await;
    assert_eq!(scene.app_reaches("Ready").await["repairs"], Value::Null);
    scene.remove("app").await;
    assert_eq!(scene.find("configmaps/same").await, None);
}

#[tokio::test]
async fn an_object_that_is_made_again_by_hand_is_compared_and_not_called_missing() {
    let scene = Scene::new("remade").await;
    scene.ship(json!({"resources": [config_map("a", "1")], "policy": {"mode": "ReportDrift"}}), "Ready").await;
    scene.delete("configmaps/a").await;
    assert_has(&scene.app_reaches("Drifted").await["message"], "the object is missing");
    scene.kubectl_apply(&config_map("a", "by hand")).await;
    let differs = |status: &Value| text(&status["message"]).contains(r#"/data/key is "by hand", not "1""#);
    assert_eq!(scene.app_until("it says what differs", differs).await["state"], "Drifted");
    scene.edit("configmaps/a", json!({"data": {"key": "1"}})).await;
    scene.app_reaches("Ready").await;
}
