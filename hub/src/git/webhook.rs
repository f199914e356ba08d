//! Push webhooks from GitHub, GitLab, Gitea and Bitbucket.
//!
//! A webhook only says "look now": nothing in it is deployed. Any replica takes it, and passes it to the leader as an
//! annotation on the GitRepo.

use std::sync::Arc;

use aws_lc_rs::{constant_time::verify_slices_are_equal, hmac};
use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, Path, State},
    http::{HeaderMap, StatusCode},
    routing::post,
};
use fairlead_shared::{
    api::{GitRepo, SYNC_ANNOTATION},
    json::{self, text},
    text::count,
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::remote::BRANCHES;
use crate::{app::Hub, gateway::serve_http};

/// In each workspace that takes webhooks, and its key.
const SECRET: (&str, &str) = ("fairlead-webhook", "token");
const LARGEST_BODY: usize = 8 << 20;

pub fn serve_webhooks(hub: Arc<Hub>, listener: TcpListener) -> AbortOnDropHandle<std::io::Result<()>> {
    let routes = Router::new().route("/hooks/{workspace}", post(receive)).layer(DefaultBodyLimit::max(LARGEST_BODY));
    let closed = hub.metrics.refusals("stranger");
    AbortOnDropHandle::new(tokio::spawn(serve_http(listener, routes.with_state(hub), closed)))
}

async fn receive(
    State(hub): State<Arc<Hub>>,
    Path(workspace): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> (StatusCode, String) {
    let unavailable = |error| {
        tracing::warn!(workspace, %error, "cannot take a webhook");
        (StatusCode::SERVICE_UNAVAILABLE, "the hub cannot reach its API server\n".into())
    };
    let repos: Vec<_> = hub.index.fleet().repos.within(&workspace).cloned().collect();
    let secret = if repos.is_empty() { Ok(None) } else { hub.kube.get::<Secret>(&workspace, SECRET.0).await };
    let token = match secret {
        Ok(secret) => secret.and_then(|secret| secret.data?.remove(SECRET.1)),
        Err(error) => return unavailable(error),
    };
    // GitHub's default is a form with the JSON in it. GitHub then signs the form, and Gitea the JSON.
    let form =
        form_urlencoded::parse(&body).find(|(key, _)| key == "payload").filter(|_| body.starts_with(b"payload="));
    let payload = form.as_ref().map_or(&*body, |(_, payload)| payload.as_bytes());
    let is_by = |token: &[u8]| [&*body, payload].iter().any(|signed| is_authentic(token, &headers, signed));
    // One answer for every cause, so that a stranger learns nothing of the workspace.
    if !token.is_some_and(|token| is_by(token.0.trim_ascii_end())) {
        let (name, key) = SECRET;
        return (
            StatusCode::UNAUTHORIZED,
            format!("this needs a GitRepo in the workspace, and a signature by `{key}` of its Secret {name}\n"),
        );
    }
    let event: Value = json::parse(payload).unwrap_or_default();
    let concerned: Vec<_> = repos.iter().filter(|repo| concerns(&event, repo)).collect();
    let patch = json!({"metadata": {"annotations": {SYNC_ANNOTATION: Timestamp::now()}}});
    for repo in &concerned {
        match hub.kube.merge::<GitRepo>(&workspace, &repo.name_any(), &patch).await {
            Ok(repo) => hub.learn(repo),
            Err(error) if error.is_not_found() => {}
            Err(error) => return unavailable(error),
        }
    }
    (StatusCode::OK, format!("syncing {}\n", count(concerned.len(), "GitRepo")))
}

fn is_authentic(token: &[u8], headers: &HeaderMap, body: &[u8]) -> bool {
    let header = |name: &str| headers.get(name).map(|value| value.as_bytes());
    // GitHub's, Gitea's and Bitbucket's. GitHub also sends the last, but with SHA-1.
    let signature = ["x-hub-signature-256", "x-gitea-signature", "x-hub-signature"].into_iter().find_map(header);
    let signature = signature.and_then(|it| hex::decode(it.strip_prefix(b"sha256=").unwrap_or(it)).ok());
    let is_signed =
        signature.is_some_and(|it| hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, token), body, &it).is_ok());
    let is_known = header("x-gitlab-token").is_some_and(|given| verify_slices_are_equal(given, token).is_ok());
    !token.is_empty() && (is_signed || is_known)
}

/// By the repository's path and not its host, which differs between HTTPS and SSH. A false match costs one poll.
fn concerns(event: &Value, repo: &GitRepo) -> bool {
    let (repository, spec) = (&event["repository"], &repo.spec);
    let of_bitbucket_server = format!("{}/{}", text(&repository["project"]["key"]), text(&repository["slug"]));
    let paths = [text(&repository["full_name"]), text(&event["project"]["path_with_namespace"]), &of_bitbucket_server];
    let url = spec.repo.trim_end_matches('/').trim_end_matches(".git").replace(':', "/").to_lowercase();
    let pushed = text(&event["ref"]).strip_prefix(BRANCHES);
    let is_other_branch = pushed.zip(spec.reference.branch.as_deref()).is_some_and(|(pushed, own)| pushed != own);
    !spec.paused && !is_other_branch && paths.iter().any(|path| url.ends_with(&format!("/{}", path.to_lowercase())))
}
