//! Reaching a repository: refs, logins, submodules, polls and webhooks.

use aws_lc_rs::{digest, hmac};
use fairlead_e2e::{ChartServer, ControlPlane, PASSWORD, consistently, eventually, http_client, shared_hub};
use serde_json::json;

use crate::{scene::*, site::Site};

const A: &str = "configmaps/a";

#[tokio::test]
async fn a_ref_is_the_default_branch_a_branch_a_tag_a_commit_or_the_highest_tag_in_a_range() {
    let site = Site::new("refs").await;
    let mut commits = Vec::new();
    for version in ["1.2.0", "1.10.0", "2.0.0", "tip"] {
        commits.push(site.tree.commit(&[("apps/a/a.yaml", &site.maps(&[("a", version)]))]).await);
        site.tree.git(&["tag", "-a", "-m", "A release", &format!("v{version}")]).await;
    }
    site.tree.git(&["push", "-q", "--tags", "origin", "trunk", &format!("{}:refs/heads/old/stable", commits[0])]).await;
    for (reference, index, value) in [
        (json!({}), 3, "tip"),
        (json!({"branch": "old/stable"}), 0, "1.2.0"),
        (json!({"tag": "v2.0.0"}), 2, "2.0.0"),
        (json!({"commit": commits[0]}), 0, "1.2.0"),
        (json!({"semver": "1.x"}), 1, "1.10.0"),
    ] {
        site.track(json!({"ref": reference})).await;
        assert_has(site.hubctl(&["sync", "site", "--wait"]).await, &commits[index]);
        assert_eq!(site.live(A).await["data"]["key"], value);
    }
    let uid = site.uid(A).await;
    for (reference, error) in
        [(json!({"semver": "^3"}), "no match"), (json!({"branch": "stable"}), "has no branch stable")]
    {
        site.track(json!({"ref": reference})).await;
        assert_has(site.trouble().await, error);
    }
    assert_eq!(site.get("gitrepos", "site").await.unwrap()["status"]["commit"], commits[1]);
    site.assert_survives(A, &uid).await;
}

#[tokio::test]
async fn a_server_that_is_down_or_rejects_the_login_is_an_error_without_the_credential_and_everything_survives() {
    let site = Site::new("outage").await;
    site.track(json!({"interval": "1s"})).await;
    site.deliver(&[("apps/a/a.yaml", &site.maps(&[("a", "1")]))]).await;
    let uid = site.uid(A).await;
    for (status, error) in [(503, "503"), (401, "Authentication failed")] {
        site.server.refuse(Some(status));
        for _ in 0..3 {
            assert_has(site.trouble().await, error);
        }
        assert_has(site.hubctl(&["status"]).await, "FetchFailed");
    }
    let said = format!("{} {}", site.get("gitrepos", "site").await.unwrap(), site.hub.process.log());
    assert!(!said.contains(&PASSWORD[..9]), "{said}");
    site.assert_survives(A, &uid).await;

    site.tree.push(&[("apps/a/a.yaml", &site.maps(&[("a", "2")]))]).await;
    site.server.refuse(None);
    site.becomes(A, "/data/key", "2").await;

    site.hub
        .plane
        .merge_patch(
            &format!("/api/v1/namespaces/{}/secrets/git", site.name),
            "test",
            json!({"data": {"password": null}}),
        )
        .await;
    assert_has(site.trouble().await, "the server wants a login");
    site.track(json!({"secretRef": null})).await;
    assert_has(site.trouble().await, "certificate");
}

#[tokio::test]
async fn ssh_works_with_a_key_as_people_paste_it_and_only_with_the_known_host() {
    let site = Site::new("ssh").await;
    let ssh = site.server.ssh().await;
    site.tree.push(&[("apps/a/a.yaml", &site.maps(&[("a", "1")]))]).await;
    site.track(json!({"repo": ssh.url("site"), "secretRef": {"name": "ssh"}})).await;
    assert_has(site.trouble().await, "there is no Secret ssh");
    site.hub_secret("ssh", without(ssh.credentials("host"), "/known_hosts")).await;
    assert_has(site.trouble().await, "known_hosts");
    site.hub_secret("ssh", ssh.credentials("user")).await;
    assert_has(site.trouble().await, "Host key verification failed");

    let key = ssh.credentials("host")["ssh-privatekey"].as_str().unwrap().trim_end().replace('\n', "\r\n");
    site.hub_secret("ssh", with(ssh.credentials("host"), "/ssh-privatekey", key)).await;
    site.hubctl(&["sync", "site", "--wait"]).await;
    assert_eq!(site.live(A).await["data"]["key"], "1");
}

#[tokio::test]
async fn a_submodule_is_followed_but_neither_it_nor_a_url_nor_a_link_can_name_a_local_file() {
    let site = Site::new("submodules").await;
    let library = site.server.repository("library").await;
    let link = async |url: &str, commit: &str| {
        site.tree.git(&["update-index", "--add", "--cacheinfo", &format!("160000,{commit},apps/a")]).await;
        site.tree.push(&[(".gitmodules", &format!("[submodule \"a\"]\npath = apps/a\nurl = {url}\n"))]).await;
    };
    site.track(json!({})).await;
    for value in ["1", "2"] {
        link("../library.git", &library.push(&[("a.yaml", &site.maps(&[("a", value)]))]).await).await;
        site.hubctl(&["sync", "site", "--wait"]).await;
        assert_eq!(site.live(A).await["data"]["key"], value);
    }
    let local = library.commit(&[("a.yaml", &site.maps(&[("a", "local")]))]).await;
    link(&library.folder.to_string_lossy(), &local).await;
    assert_has(site.trouble().await, "transport 'file' not allowed");

    site.tree.push(&[(".gitmodules", "")]).await;
    for _ in 0..2 {
        assert_has(site.trouble().await, "No url found for submodule path 'apps/a'");
    }
    link(&library.url.replace("://", "://me:in-the-url@"), &local).await;
    let trouble = site.trouble().await;
    assert!(
        trouble.contains("library.git") && !trouble.contains("in-the-url") && !trouble.contains("fairlead-git-"),
        "{trouble}"
    );

    link("../library.git", &library.git(&["rev-parse", "HEAD^"]).await).await;
    std::fs::create_dir_all(site.tree.folder.join("apps/b")).unwrap();
    std::os::unix::fs::symlink(library.folder.join("a.yaml"), site.tree.folder.join("apps/b/a.yaml")).unwrap();
    site.tree.git(&["add", "apps/b"]).await;
    site.tree.push(&[]).await;
    assert_has(site.trouble().await, "apps/b/a.yaml: this link leads out");
    assert_eq!(site.live(A).await["data"]["key"], "2");

    for url in [library.folder.to_str().unwrap(), "file:///tmp/a", "ext::true", "https://me:secret@127.0.0.1/a"] {
        let repo = with(object("fairlead.dev/v1alpha1", "GitRepo", "bad"), "/spec/repo", url);
        let refused = site
            .hub
            .plane
            .kube()
            .post(&fairlead_shared::kube::Path::collection("fairlead.dev/v1alpha1", "gitrepos", &site.name), &repo)
            .await;
        assert_has(refused.unwrap_err(), "spec.repo");
    }
}

#[tokio::test]
async fn an_idle_poll_fetches_and_writes_nothing_and_one_changed_file_of_200_bundles_updates_one() {
    // On a shared member, any test that adds an API would make the hub write here.
    let (hub, member) = tokio::join!(shared_hub(), ControlPlane::bare());
    let site = Site::of(Scene::on(hub, &member, "monorepo", &[]).await).await;
    let files: Vec<_> =
        (0..200).map(|index| (format!("apps/{index}/a.yaml"), site.maps(&[(&format!("m{index}"), "1")]))).collect();
    site.track(json!({"interval": "1s"})).await;
    site.deliver(&files.iter().map(|(file, text)| (&**file, &**text)).collect::<Vec<_>>()).await;
    site.shows("clusters", EDGE, "/status/ready", "200/200").await;

    let (writes, fetches) = (hub.writes(&site.name).len(), site.server.fetches());
    let is_idle = || async { (hub.writes(&site.name).len(), site.server.fetches()) == (writes, fetches) };
    consistently("polls cost nothing", A_WHILE * 2, is_idle).await;

    let commit = site.tree.push(&[("apps/7/a.yaml", &site.maps(&[("m7", "2")])), ("README.md", "Words")]).await;
    site.becomes("configmaps/m7", "/data/key", "2").await;
    site.shows(
        "gitrepos",
        "site",
        "/status/conditions/0/message",
        format!("200 Bundles Ready at commit {}", &commit[..12]),
    )
    .await;
    let since = hub.writes(&site.name).split_off(writes);
    let count = |write: &str| since.iter().filter(|it| *it == write).count();
    assert_eq!(
        (count("patch bundles"), count("update works"), site.server.fetches()),
        (1, 1, fetches + 1),
        "{since:?}"
    );
}

#[tokio::test]
async fn each_forges_webhook_starts_a_sync_and_only_with_the_secret() {
    let site = Site::new("webhooks").await;
    site.track(json!({})).await;
    site.deliver(&[("apps/a/a.yaml", &site.maps(&[("a", "0")]))]).await;
    let sign = |token: &str, body: &str| {
        hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, token.as_bytes()), body.as_bytes()))
    };
    let send = async |header: &str, value: String, body: &str| {
        let request =
            http_client().post(format!("http://{}/hooks/{}", site.hub.webhooks, site.name)).header(header, value);
        let answer = request.body(body.to_owned()).send().await.unwrap();
        (answer.status().as_u16(), answer.text().await.unwrap())
    };
    let named = json!({"ref": "refs/heads/trunk", "repository": {"full_name": "Team/site"}}).to_string();
    assert_eq!(send("x-hub-signature-256", format!("sha256={}", sign("", &named)), &named).await.0, 401);
    site.hub_secret("fairlead-webhook", json!({"token": "shared\n"})).await;

    let form = form_urlencoded::Serializer::new(String::new()).append_pair("payload", &named).finish();
    let gitlab = json!({"project": {"path_with_namespace": "team/site"}}).to_string();
    let bitbucket_server = json!({"repository": {"slug": "site", "project": {"key": "TEAM"}}}).to_string();
    for (index, (header, prefix, body)) in [
        ("x-hub-signature-256", Some("sha256="), &named),
        ("x-hub-signature-256", Some("sha256="), &form),
        ("x-gitea-signature", Some(""), &named),
        ("x-hub-signature", Some("sha256="), &named),
        ("x-hub-signature", Some("sha256="), &bitbucket_server),
        ("x-gitlab-token", None, &gitlab),
    ]
    .into_iter()
    .enumerate()
    {
        let proof = |token: &str| prefix.map_or(token.into(), |prefix| format!("{prefix}{}", sign(token, body)));
        let value = (index + 1).to_string();
        site.tree.push(&[("apps/a/a.yaml", &site.maps(&[("a", &value)]))]).await;
        assert_eq!(send(header, proof("wrong"), body).await.0, 401);
        assert_eq!(send(header, proof("shared"), body).await, (200, "syncing 1 GitRepo\n".into()));
        site.becomes(A, "/data/key", value).await;
    }
    assert_eq!(send("x-gitea-signature", sign("shared", &named), &form).await.1, "syncing 1 GitRepo\n");
    let other = named.replace("Team", "other-team");
    assert_eq!(send("x-gitlab-token", "shared".into(), &other).await.1, "syncing 0 GitRepos\n");
}

#[tokio::test]
async fn helm_credentials_go_only_to_their_prefix() {
    let (site, charts) = tokio::join!(Site::new("prefixes"), ChartServer::start());
    let folder = site.write("chart", &[CHART, ("templates/a.yaml", &template("a", &["key: chart"]))]);
    charts.publish(&folder, "shop", "1.0.0").await;
    site.hub_secret("charts", charts.credentials()).await;
    site.hub_secret("authority", json!({"ca.crt": charts.credentials()["ca.crt"]})).await;
    let entry =
        |path: &str, secret| json!({"prefix": format!("{}{path}", charts.repository()), "secretRef": {"name": secret}});
    site.track(json!({"helmCredentials": [entry("", "authority"), entry("/team", "charts")]})).await;
    let config = |path: &str| {
        json!({"defaultNamespace": site.name, "helm": {"repo": format!("{}{path}", charts.repository()), "chart": "shop"}}).to_string()
    };
    site.tree.push(&[("apps/a/fleet.yaml", &config("/teams"))]).await;
    assert_has(site.trouble().await, "401");

    site.track(json!({"helmCredentials": [entry("/", "charts")]})).await;
    site.deliver(&[("apps/a/fleet.yaml", &config(""))]).await;
    eventually("the chart is installed", || site.find(A)).await;
}

#[tokio::test]
async fn a_commit_is_delivered_even_if_git_tidies_up_at_the_end_of_its_fetch() {
    let site = Site::new("tidying").await;
    site.track(json!({})).await;
    site.deliver(&[("apps/a/a.yaml", &site.maps(&[("a", "1")]))]).await;

    // Git estimates the number of loose objects from those whose ids start with 17.
    let is_counted = |text: &String| {
        let blob = format!("blob {}\0{text}", text.len());
        digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, blob.as_bytes()).as_ref()[0] == 0x17
    };
    let texts: Vec<_> = (0..).map(|number: u32| number.to_string()).filter(is_counted).take(10).collect();
    let changed = site.maps(&[("a", "2")]);
    let mut files: Vec<_> = texts.iter().map(|text| (text.as_str(), text.as_str())).collect();
    files.push(("apps/a/a.yaml", &changed));
    site.deliver(&files).await;
    assert_eq!(site.live(A).await["data"]["key"], "2");
}
