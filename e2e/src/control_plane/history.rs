//! Every write to a control plane, in order, read from its etcd.
//!
//! A watch on the API server has a gap whenever that restarts. etcd keeps at least five minutes of revisions, through
//! its own restarts too, so a reader that catches up more often than that misses nothing.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use fairlead_shared::json::{items, text};
use serde_json::{Value, json};

use super::ControlPlane;
use crate::http_client;

/// As both ends of a range, a zero byte stands for every key. This is its base64.
const EVERY_KEY: &str = "AA==";
const PATIENCE: Duration = Duration::from_secs(20);

pub(crate) struct History {
    etcd: String,
    client: reqwest::Client,
    /// The last revision that has been read.
    revision: Option<u64>,
}

pub(crate) struct Change {
    /// Such as `configmaps/default/a` or `fairlead.dev/works/default/a`.
    pub key: String,
    /// The object's JSON, or `None` if it was deleted.
    pub object: Option<String>,
}

impl ControlPlane {
    /// For a control plane that is [apart](ControlPlane::apart).
    pub(crate) fn history(&self) -> History {
        History { etcd: self.apart_etcd().url(), client: http_client(), revision: None }
    }
}

impl History {
    /// The first call gives all that is stored. Each later one gives every write since, up to the moment of the call.
    pub async fn catch_up(&mut self) -> Result<Vec<Change>, String> {
        let is_first = self.revision.is_none();
        let range = json!({"key": EVERY_KEY, "range_end": EVERY_KEY, "count_only": !is_first});
        let answer = self.post("kv/range", range).await?.bytes().await.map_err(|error| error.to_string())?;
        let answer: Value = serde_json::from_slice(&answer).map_err(|error| error.to_string())?;
        let latest = number(&answer["header"]["revision"]);
        let changes = match self.revision {
            None => items(&answer["kvs"]).iter().map(|pair| change(pair, false)).collect(),
            Some(read) if read == latest => Vec::new(),
            Some(read) => self.writes(read + 1, latest).await?,
        };
        self.revision = Some(latest);
        Ok(changes)
    }

    async fn writes(&self, first: u64, last: u64) -> Result<Vec<Change>, String> {
        assert!(first <= last, "etcd has gone back to revision {last}: after a restore, start a new history");
        let watch = json!({"create_request": {"key": EVERY_KEY, "range_end": EVERY_KEY, "start_revision": first}});
        let mut stream = self.post("watch", watch).await?;
        let mut changes = Vec::new();
        let mut unread = Vec::new();
        loop {
            let chunk = stream.chunk().await.map_err(|error| error.to_string())?.ok_or("etcd has ended the watch")?;
            unread.extend_from_slice(&chunk);
            if !unread.ends_with(b"\n") {
                continue;
            }
            for message in serde_json::Deserializer::from_slice(&unread).into_iter::<Value>() {
                let result = message.map_err(|error| error.to_string())?["result"].take();
                assert!(result["compact_revision"].is_null(), "etcd has compacted revision {first} before it was read");
                // Every revision has an event, and all events of one revision come in one message.
                let events = items(&result["events"]);
                let revision = |event: &Value| number(&event["kv"]["mod_revision"]);
                let wanted = events.iter().filter(|event| revision(event) <= last);
                changes.extend(wanted.map(|event| change(&event["kv"], event["type"] == "DELETE")));
                if events.last().is_some_and(|event| revision(event) >= last) {
                    return Ok(changes);
                }
            }
            unread.clear();
        }
    }

    async fn post(&self, path: &str, body: Value) -> Result<reqwest::Response, String> {
        let request = self.client.post(format!("{}/v3/{path}", self.etcd)).body(body.to_string()).timeout(PATIENCE);
        request.send().await.and_then(reqwest::Response::error_for_status).map_err(|error| error.to_string())
    }
}

fn change(pair: &Value, is_deletion: bool) -> Change {
    let decode = |field: &str| {
        let bytes = BASE64_STANDARD.decode(text(&pair[field])).expect("etcd sends bytes as base64");
        String::from_utf8_lossy(&bytes).into_owned()
    };
    // A key starts with the control plane's own prefix, between two slashes.
    let key = decode("key").splitn(3, '/').last().unwrap_or_default().to_owned();
    Change { key, object: (!is_deletion).then(|| decode("value")) }
}

fn number(value: &Value) -> u64 {
    text(value).parse().expect("etcd sends a revision as a string of digits")
}
