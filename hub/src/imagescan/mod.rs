//! The leader's loop over ImageScans: list an image's tags, pick one, and record it. The scan's GitRepo commits it.

mod markers;
mod registry;

use std::{collections::HashMap, sync::Arc, time::Duration};

use fairlead_shared::{
    api::{COMMITTED, Conditions, Direction, GIT_REPO_LABEL, ImageScan, ImageScanSpec, ImageScanStatus, READY},
    kube::ApiError,
    name::ScanName,
    redact::Redactor,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::time::Instant;

pub use self::markers::{Image, rewrite};
use self::registry::{Failure, Registry};
use crate::{app::Hub, index::Key, polling::Pace, status::outcome, versions::Range};

const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);

/// A tag and its digest, or none that matches.
type Scanned = Result<Option<(String, String)>, String>;

/// The last scan of one ImageScan, and the UID and generation that it was for.
struct Memory {
    of: (Option<String>, Option<i64>),
    scanned: Scanned,
    pace: Pace,
}

pub async fn run(hub: &Arc<Hub>) {
    let memory = Arc::new(Mutex::new(HashMap::new()));
    let reconcile = |key: Key<ScanName>| {
        let (hub, memory) = (hub.clone(), memory.clone());
        async move { outcome("scan", &key, reconcile(&hub, &key, &memory).await) }
    };
    hub.index.scan_queue.run(|| hub.workers(), reconcile).await;
}

async fn reconcile(
    hub: &Hub,
    key: &Key<ScanName>,
    all: &Mutex<HashMap<Key<ScanName>, Memory>>,
) -> Result<(), ApiError> {
    let earlier = all.lock().remove(key);
    let latest = || hub.index.fleet().scans.get(&key.workspace, &key.name).cloned().filter(|scan| hub.serves(&**scan));
    let identity = |scan: &ImageScan| (scan.uid(), scan.metadata.generation);
    let Some(scan) = latest() else { return Ok(()) };
    let interval = scan.spec.interval.map_or(hub.config().image_scan_interval, |it| it.0);
    let memory = match earlier.filter(|earlier| earlier.of == identity(&scan)) {
        Some(memory) if !memory.pace.is_due(interval) => memory,
        earlier => {
            let (mut pace, scanned) = (earlier.map(|it| it.pace).unwrap_or_default(), look(hub, key, &scan).await);
            hub.metrics.scanned(scanned.is_ok());
            pace.rest(interval, scanned.is_ok());
            let asked = scanned.as_ref().err().and_then(|failure| failure.retry_after).unwrap_or_default();
            pace.due = pace.due.max(Instant::now() + asked.min(LONGEST_RETRY_AFTER));
            Memory { of: identity(&scan), scanned: scanned.map_err(|failure| failure.message), pace }
        }
    };
    hub.index.scan_queue.add_after(key.clone(), memory.pace.due - Instant::now());
    let scanned = memory.scanned.clone();
    all.lock().insert(key.clone(), memory);
    let Some(scan) = latest().filter(|latest| identity(latest) == identity(&scan)) else { return Ok(()) };

    let earlier = scan.status.clone().unwrap_or_default();
    let (conditions, mut status) = (Conditions::now(&*scan, &earlier.conditions), earlier.clone());
    let ready = match scanned {
        Ok(Some((tag, digest))) => {
            (status.latest_tag, status.latest_digest) = (tag, digest);
            conditions.make(READY, true, READY, &format!("the latest tag is {}", status.latest_tag))
        }
        Ok(None) => conditions.make(READY, false, "NoMatch", "no match: the policy allows none of the image's tags"),
        Err(cause) => conditions.make(READY, false, "ScanFailed", &cause),
    };
    status.observed_generation = conditions.generation;
    let missing =
        scan.spec.git_repo.as_ref().filter(|repo| hub.index.fleet().repos.get(&key.workspace, repo).is_none());
    let missing =
        missing.map(|repo| conditions.make(COMMITTED, false, "GitRepoMissing", &format!("there is no GitRepo {repo}")));
    // What the GitRepo said of another image no longer holds.
    if (&status.latest_digest, &status.latest_tag, status.observed_generation)
        != (&earlier.latest_digest, &earlier.latest_tag, earlier.observed_generation)
    {
        status.conditions.retain(|condition| condition.type_ != COMMITTED);
    }
    write_status(hub, &scan, status, missing.into_iter().chain([ready]).collect()).await
}

/// Stores a status with these conditions in the place of those of their types, if that changes anything.
pub async fn write_status(
    hub: &Hub,
    scan: &ImageScan,
    mut status: ImageScanStatus,
    conditions: Vec<Condition>,
) -> Result<(), ApiError> {
    for condition in conditions {
        status.conditions.retain(|other| other.type_ != condition.type_);
        status.conditions.push(condition);
    }
    status.conditions.sort_by_key(|condition| condition.type_ != READY);
    if scan.status.as_ref() != Some(&status) {
        hub.learn(hub.kube.replace_status(&ImageScan { status: Some(status), ..scan.clone() }).await?);
    }
    Ok(())
}

async fn look(hub: &Hub, key: &Key<ScanName>, scan: &ImageScan) -> Result<Option<(String, String)>, Failure> {
    let spec = &scan.spec;
    let credentials = hub.credentials(&key.workspace, spec.secret_ref.as_ref()).await;
    let mut credentials = credentials.map_err(|cause| format!("spec.secretRef: {cause}"))?;
    // A scan from a repository's files could name any Secret and any registry. A docker config says whom it is for.
    credentials.login.take_if(|_| scan.labels().contains_key(GIT_REPO_LABEL));
    let mut registry = Registry::new(&spec.image, spec.plain_http, &credentials)?;
    let mut redactor = Redactor::default();
    credentials.login = registry.login.clone();
    credentials.hide_in(&mut redactor);
    let scan = async {
        pick(spec, &[])?;
        let tags = registry.tags().await?;
        let Some(tag) = pick(spec, &tags)? else { return Ok(None) };
        let digest = registry.digest(tag).await?;
        Image::new(&spec.image, tag, &digest).ok_or("the registry's digest is not one")?;
        Ok(Some((tag.into(), digest)))
    };
    scan.await.map_err(|failure: Failure| Failure { message: redactor.scrub(failure.message), ..failure })
}

fn pick<'a>(spec: &ImageScanSpec, tags: &'a [String]) -> Result<Option<&'a str>, String> {
    let filter = spec.filter.as_ref().map(|filter| regex::Regex::new(&format!("^(?:{filter})$")));
    let filter = filter
        .transpose()
        .map_err(|error| format!("spec.filter: {}", error.to_string().lines().last().unwrap_or_default()))?;
    let tags = tags
        .iter()
        .map(String::as_str)
        .filter(|tag| markers::is_tag(tag) && filter.as_ref().is_none_or(|it| it.is_match(tag)));
    Ok(match (&spec.policy.alphabetical, &spec.policy.semver) {
        (Some(alphabetical), _) if alphabetical.order == Direction::Desc => tags.min(),
        (Some(_), _) => tags.max(),
        (None, semver) => {
            let range = semver.as_ref().map_or("*", |semver| &semver.range).parse::<Range>();
            range.map_err(|cause| format!("spec.policy.semver.range: {cause}"))?.highest(tags)
        }
    })
}
