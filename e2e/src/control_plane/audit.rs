//! The API server's own record of who asked for what, which lets a test count a program's requests.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use serde::Deserialize;
use serde_json::json;

use super::{CONTROLLER_MANAGER, TESTBED};

pub(super) const POLICY: &str = "audit-policy.json";
pub(super) const LOG: &str = "audit.log";

/// One request. A watch appears once, when it opens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// Kubernetes' verb, such as `list`, `watch` or `patch`.
    pub verb: String,
    pub uri: String,
    /// As RBAC spells it, such as `pods` or `pods/status`. Empty for discovery and other plain paths.
    pub resource: String,
    pub code: u16,
    /// The user that the caller acted as.
    pub impersonated: Option<String>,
}

impl Request {
    /// Whether this asked for a change, granted or not. A dry run does not.
    pub fn is_write(&self) -> bool {
        matches!(self.verb.as_str(), "create" | "update" | "patch" | "delete" | "deletecollection")
            && !self.uri.contains("dryRun=All")
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    #[serde(rename = "auditID")]
    id: String,
    verb: String,
    #[serde(rename = "requestURI")]
    uri: String,
    user: User,
    impersonated_user: Option<User>,
    #[serde(default)]
    object_ref: ObjectRef,
    #[serde(default)]
    response_status: ResponseStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct User {
    username: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ObjectRef {
    resource: String,
    subresource: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseStatus {
    code: u16,
}

impl From<Event> for Request {
    fn from(event: Event) -> Self {
        let ObjectRef { resource, subresource } = event.object_ref;
        Self {
            verb: event.verb,
            uri: event.uri,
            resource: subresource.map(|subresource| format!("{resource}/{subresource}")).unwrap_or(resource),
            code: event.response_status.code,
            impersonated: event.impersonated_user.map(|user| user.username),
        }
    }
}

pub(super) fn write_policy(dir: &Path) {
    let policy = json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "None", "users": ["system:apiserver", CONTROLLER_MANAGER, TESTBED]},
            {"level": "Metadata"},
        ],
    });
    fs::write(dir.join(POLICY), policy.to_string()).expect("write the audit policy");
}

pub(super) fn requests(dir: &Path, user: &str) -> Vec<Request> {
    let log = fs::read(dir.join(LOG)).expect("read the audit log");
    let mut seen = HashSet::new();
    log.split_inclusive(|&byte| byte == b'\n')
        // The last line may be half written.
        .filter(|line| line.ends_with(b"\n"))
        .map(|line| serde_json::from_slice::<Event>(line).expect("parse an audit event"))
        .filter(|event| event.user.username == user && seen.insert(event.id.clone()))
        .map(Request::from)
        .collect()
}
