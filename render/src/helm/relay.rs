//! What Helm takes for the member's API server while it renders: read-only, on loopback, under a path that only it knows.
//!
//! Discovery is answered here, from the member's platform and the CRDs that will be there by the time the chart is
//! applied. Objects are asked of the [`Member`].

use std::collections::{BTreeMap, BTreeSet};

use fairlead_shared::{content::Platform, json, object::group_of, random};
use serde_json::{Value, json};
use tiny_http::{Header, Method, Response, Server};

use crate::secrecy::decoy::Replay;

/// The cluster that a render is for, as the Bundle's account sees it.
pub trait Member: Sync {
    /// The object or list at a path. Only NotFound gives `None`.
    fn get(&self, path: &str) -> Result<Option<Vec<u8>>, String>;
    fn has_release(&self, namespace: &str, name: &str) -> Result<bool, String>;
}

/// What passed through.
#[derive(Default)]
pub struct Relayed {
    pub answers: Replay,
    pub failure: Option<String>,
}

/// Serves while `helm` runs, which is given the text of a kubeconfig.
pub fn serve<T>(
    member: &dyn Member,
    platform: &Platform,
    helm: impl FnOnce(&[u8]) -> T,
) -> Result<(T, Relayed), String> {
    let server = Server::http("127.0.0.1:0").map_err(|error| format!("cannot listen on loopback: {error}"))?;
    let prefix = format!("/{}{}", random::unique(), random::unique());
    let kubeconfig = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "member",
        "clusters": [{"name": "member", "cluster": {"server": format!("http://{}{prefix}", server.server_addr())}}],
        "contexts": [{"name": "member", "context": {"cluster": "member"}}],
    });
    let answer_all = || {
        let mut relayed = Relayed::default();
        for request in server.incoming_requests() {
            let path = request.url().strip_prefix(&prefix).filter(|_| *request.method() == Method::Get);
            let found = path.map_or(Ok(None), |path| {
                answer(member, platform, path.split('?').next().unwrap_or(path), &mut relayed)
            });
            let status = |code: u16, reason: &str, message: String| {
                (
                    code,
                    json::bytes(
                        &json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "reason": reason, "message": message}),
                    ),
                )
            };
            let (code, body) = match found {
                Ok(Some(body)) => (200, body),
                Ok(None) => status(404, "NotFound", "not found".into()),
                Err(failure) => status(403, "Forbidden", relayed.failure.insert(failure).clone()),
            };
            let media_type = Header::from_bytes("content-type", "application/json").expect("a valid header");
            // Helm may have been stopped at its deadline.
            let _ = request.respond(
                Response::from_data(body)
                    .with_status_code(code)
                    .with_header(media_type)
                    .with_chunked_threshold(usize::MAX),
            );
        }
        relayed
    };
    std::thread::scope(|scope| {
        let serving = scope.spawn(answer_all);
        let result = helm(&json::bytes(&kubeconfig));
        server.unblock();
        Ok((result, serving.join().map_err(|_| "the relay has failed")?))
    })
}

fn answer(
    member: &dyn Member,
    platform: &Platform,
    path: &str,
    relayed: &mut Relayed,
) -> Result<Option<Vec<u8>>, String> {
    let parts: Vec<_> = path.split('/').skip(1).collect();
    let discovered = match parts[..] {
        ["version"] => {
            let mut numbers = platform.version.trim_start_matches('v').split('.');
            Some(json!({"major": numbers.next(), "minor": numbers.next(), "gitVersion": platform.version}))
        }
        ["api"] => Some(json!({"kind": "APIVersions", "versions": ["v1"]})),
        ["apis"] => Some(groups(platform)),
        ["api", _] | ["apis", _, _] => resources(platform, &parts[1..].join("/")),
        ["api" | "apis", ..] => {
            let found = member.get(path)?;
            match &found {
                Some(secrets) if parts[0] == "api" && parts.contains(&"secrets") => {
                    relayed.answers.secrets.insert(path.into(), json::parse(secrets).unwrap_or_default());
                }
                Some(other) => _ = relayed.answers.others.insert(path.into(), other.clone()),
                None => {}
            }
            return Ok(found);
        }
        _ => None,
    };
    Ok(discovered.as_ref().map(json::bytes))
}

fn groups(platform: &Platform) -> Value {
    let mut groups = BTreeMap::<_, BTreeSet<_>>::new();
    for (group, version) in platform.apis.iter().filter_map(|api| api.api_version.split_once('/')) {
        groups.entry(group).or_default().insert(version);
    }
    let group = |(name, versions): (&str, BTreeSet<&str>)| {
        let versions: Vec<_> =
            versions.into_iter().map(|it| json!({"groupVersion": format!("{name}/{it}"), "version": it})).collect();
        json!({"name": name, "preferredVersion": versions[0], "versions": versions})
    };
    json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": groups.into_iter().map(group).collect::<Vec<_>>()})
}

fn resources(platform: &Platform, api_version: &str) -> Option<Value> {
    let apis = platform.apis.iter().filter(|api| api.api_version == api_version);
    let resource = |api: &fairlead_shared::content::Api| json!({"name": api.plural, "kind": api.kind, "namespaced": api.namespaced, "group": group_of(api_version), "verbs": ["get", "list"]});
    let resources: Vec<_> = apis.map(resource).collect();
    (!resources.is_empty())
        .then(|| json!({"kind": "APIResourceList", "groupVersion": api_version, "resources": resources}))
}
