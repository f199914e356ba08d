//! ImageScans.

use std::time::Duration;

use fairlead_e2e::{ControlPlane, ImageServer, Login, PASSWORD, Workspace, consistently, shared_hub};
use serde_json::{Value, json};

use crate::{scene::*, site::Site};

const STATE: &str = "/status/conditions/0/reason";

fn scan(registry: &ImageServer, range: &str) -> Value {
    let policy = json!({"semver": {"range": range}});
    json!({"image": registry.image(), "interval": "1s", "policy": policy, "secretRef": {"name": "registry"}, "gitRepo": "site"})
}

/// With line ends, spacing and comments that a YAML writer would not keep.
fn manifest(namespace: &str, image: &str) -> String {
    let pod = format!("      containers:\n      - name:   main\n        image: {image}  # {{\"$imagescan\": \"web\"}}");
    let spec = format!(
        "  selector: {{matchLabels: {{a: b}}}}\n  template:\n    metadata: {{labels: {{a: b}}}}\n    spec:\n{pod}"
    );
    format!("\u{feff}# Café\napiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: web, namespace: {namespace}}}\nspec:\n{spec}").replace('\n', "\r\n")
}

#[tokio::test]
async fn a_pushed_tag_becomes_a_commit_and_then_the_image_on_the_member_even_if_someone_pushes_meanwhile() {
    // On a shared member, any test that adds an API would make the hub write here.
    let (hub, member, registry) = tokio::join!(shared_hub(), ControlPlane::member(), ImageServer::start(Login::Bearer));
    let site = Site::of(Scene::on(hub, &member, "images", &[]).await).await;
    let (file, image) = ("apps/web/web.yaml", |tag: &str| format!("{}:{tag}", registry.image()));
    let author =
        json!({"authorName": "Release bot", "authorEmail": "bot@example.com", "message": "-- Ship ${{ images }}"});
    site.track(json!({"imageCommit": author})).await;
    let outside = manifest(&site.name, "old");
    let first = site
        .deliver(&[
            (file, &manifest(&site.name, &image("0.9.0"))),
            ("other/web.yaml", &outside),
            (".gitattributes", "*.yaml -text"),
        ])
        .await;
    site.hub_secret("registry", registry.docker_credentials()).await;
    for tag in ["0.8.0", "0.9.0", "2.0.0", "latest"] {
        registry.push(tag).await;
    }
    site.store("ImageScan", "web", scan(&registry, "^1")).await;
    site.shows("imagescans", "web", STATE, "NoMatch").await;
    site.tree.pull().await;
    assert_eq!(site.tree.git(&["rev-parse", "HEAD"]).await, first);

    let person = site.tree.clone();
    site.server.before_push(async move { drop(person.push(&[("README.md", "Pushed meanwhile")]).await) });
    let digest = registry.push("1.2.0").await;
    site.becomes(WEB, "/spec/template/spec/containers/0/image", image("1.2.0")).await;
    site.tree.pull().await;
    let log = site.tree.git(&["log", "--format=%an <%ae> %s"]).await;
    let by_hand = "Test <test@example.com> A change";
    assert_eq!(log, format!("Release bot <bot@example.com> -- Ship {}\n{by_hand}\n{by_hand}", image("1.2.0")));
    let read = |file| std::fs::read_to_string(site.tree.folder.join(file)).unwrap();
    assert_eq!([read(file), read("other/web.yaml")], [manifest(&site.name, &image("1.2.0")), outside]);
    site.shows("imagescans", "web", "/status/lastCommit", site.tree.git(&["rev-parse", "HEAD"]).await).await;
    site.shows("imagescans", "web", "/status/latestDigest", digest).await;

    site.hubctl(&["sync", "site", "--wait"]).await;
    site.shows("clusters", EDGE, "/status/ready", "1/1").await;
    let writes = hub.writes(&site.name).len();
    consistently("scans that find nothing new write nothing", A_WHILE * 2, || async {
        hub.writes(&site.name).len() == writes
    })
    .await;
}

#[tokio::test]
async fn a_push_that_is_refused_is_reported_and_the_commit_is_still_delivered() {
    let (site, registry) = tokio::join!(Site::new("protected"), ImageServer::start(Login::Basic));
    site.hub_secret("registry", registry.docker_credentials()).await;
    registry.push("1.0.0").await;
    let scans = json!({"imageScans": [{"image": format!("{}:ignored", registry.image()), "tagName": "web", "secretRef": {"name": "registry"}}]});
    site.tree
        .push(&[("apps/web/web.yaml", &manifest(&site.name, "old")), ("apps/web/fleet.yaml", &scans.to_string())])
        .await;
    let origin = site.tree.git(&["remote", "get-url", "origin"]).await;
    site.tree.git(&["-C", &origin, "config", "http.receivepack", "false"]).await;
    site.track(json!({"interval": "1s"})).await;
    site.shows("imagescans", "site-apps-web-0", "/status/conditions/1/reason", "CommitFailed").await;
    site.hubctl(&["sync", "site", "--wait"]).await;
    site.stays(WEB, "/spec/template/spec/containers/0/image", "old").await;

    site.tree.git(&["-C", &origin, "config", "http.receivepack", "true"]).await;
    site.becomes(WEB, "/spec/template/spec/containers/0/image", format!("{}:1.0.0", registry.image())).await;
    site.tree.pull().await;
    site.deliver(&[("apps/web/fleet.yaml", "{}")]).await;
    assert_eq!(site.get("imagescans", "site-apps-web-0").await, None);
}

#[tokio::test]
async fn every_page_is_read_with_each_kind_of_login_and_after_the_wait_that_a_429_asks_for() {
    let workspace = Workspace::new(shared_hub().await, "registries").await;
    for (name, login) in [("basic", Login::Basic), ("bearer", Login::Bearer), ("open", Login::OpenBearer)] {
        let registry = ImageServer::start(login).await;
        for tag in ["1.0.0", "1.1.0", "1.2.0", "1.3.0-rc.1", "build-a", "build-b", "v1.10.0"] {
            registry.push(tag).await;
        }
        let spec = json!({"image": registry.image(), "secretRef": {"name": name}});
        if name == "open" {
            workspace.hub_secret(name, json!({"ca.crt": registry.credentials()["ca.crt"]})).await;
        } else {
            workspace.hub_secret(name, with(registry.credentials(), "/password", format!("{PASSWORD}-wrong"))).await;
            workspace.store("ImageScan", name, with(spec.clone(), "/interval", "1s")).await;
            workspace
                .shows("imagescans", name, "/status/conditions/0/message", "the registry answered 401 Unauthorized")
                .await;
            workspace.hub_secret(name, registry.credentials()).await;
        }
        workspace.store("ImageScan", name, spec.clone()).await;
        workspace.shows("imagescans", name, "/status/latestTag", "v1.10.0").await;

        let before = registry.arrivals().len();
        registry.throttle(2);
        workspace
            .store("ImageScan", name, with(with(spec, "/policy/alphabetical", json!({})), "/filter", "build-.*"))
            .await;
        workspace.shows("imagescans", name, "/status/latestTag", "build-b").await;
        assert!(registry.arrivals()[before + 1] - registry.arrivals()[before] >= Duration::from_secs(2));

        let plain =
            json!({"image": registry.plain_image(), "plainHttp": true, "policy": {"alphabetical": {"order": "desc"}}});
        workspace.store("ImageScan", name, plain).await;
        workspace.shows("imagescans", name, "/status/latestTag", "1.0.0").await;
    }
}

#[tokio::test]
async fn tags_beyond_a_full_page_are_read_from_a_registry_that_sends_no_link() {
    let (workspace, registry) =
        tokio::join!(async { Workspace::new(shared_hub().await, "unlinked").await }, ImageServer::start(Login::Basic));
    for tag in (0..1000).map(|patch| format!("1.0.{patch}")).chain(["1.1.0".into()]) {
        registry.push(&tag).await;
    }
    workspace.store("ImageScan", "web", json!({"image": registry.plain_image(), "plainHttp": true})).await;
    workspace.shows("imagescans", "web", "/status/latestTag", "1.1.0").await;
}

#[tokio::test]
async fn markers_in_a_new_path_are_rewritten_and_two_gitrepos_do_not_fight_over_one() {
    let (site, registry) = tokio::join!(Site::new("rivals"), ImageServer::start(Login::Basic));
    site.hub_secret("registry", registry.docker_credentials()).await;
    tokio::join!(registry.push("1.0.0"), registry.push("2.0.0"));
    site.track(json!({})).await;
    site.deliver(&[("apps/a/a.yaml", &site.maps(&[("a", "1")])), ("more/web.yaml", &manifest(&site.name, "old"))])
        .await;
    site.store("ImageScan", "web", scan(&registry, "^1")).await;
    site.shows("imagescans", "web", "/status/conditions/1/reason", "NoMarkers").await;
    site.track(json!({"paths": ["apps/*", "more"]})).await;
    site.shows("imagescans", "web", "/status/conditions/1/reason", "Committed").await;

    site.store("GitRepo", "other", json!({"repo": site.tree.url, "secretRef": {"name": "git"}})).await;
    site.store("ImageScan", "rival", with(with(scan(&registry, "^2"), "/gitRepo", "other"), "/tagName", "web")).await;
    let refusal = "more/web.yaml: ImageScan web, of another GitRepo, has the tagName web too";
    site.shows("imagescans", "rival", "/status/conditions/1/message", refusal).await;
}
