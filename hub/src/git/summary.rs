//! A GitRepo's status: a pure function of how its last sync went and how its Bundles stand.

use std::{collections::BTreeSet, sync::Arc};

use fairlead_shared::{
    api::{
        Bundle, Conditions, Counts, FileError, GitRepo, GitRepoStatus, Listing, PATH_ANNOTATION, READY, RENDER_FAILED,
        SYNCED, State, WaitReason, condition,
    },
    text::{count, cut},
};
use kube::ResourceExt;

use super::reading::file_error;

const MESSAGE_BYTES: usize = 2048;

/// What came of making a commit's Bundles.
#[derive(Default)]
pub struct Synced {
    /// Those of reading and storing it.
    pub errors: Vec<FileError>,
    /// The Bundles that are still there, and that the commit does not give.
    pub left_out: BTreeSet<String>,
    /// Some of its Bundles have yet to be written.
    pub is_behind: bool,
}

/// Completes a status that has its commit. `failure` is that of the last poll.
pub fn complete(
    mut status: GitRepoStatus,
    repo: &GitRepo,
    bundles: &[Arc<Bundle>],
    synced: Synced,
    failure: Option<&str>,
) -> GitRepoStatus {
    let Synced { mut errors, mut left_out, is_behind } = synced;
    left_out.extend(status.awaiting.iter().flat_map(|awaiting| awaiting.names.first.iter().cloned()));
    let name = repo.name_any();
    let own: Vec<_> = bundles.iter().filter(|bundle| bundle.git_repo() == Some(&name)).collect();
    let unstored = errors.iter().min().cloned();
    let mut states = Vec::new();
    for bundle in &own {
        let name = bundle.name_any();
        let is_left_out = left_out.contains(&name);
        let is_deleted = bundle.metadata.deletion_timestamp.is_some();
        // The errors of the others are in files that this commit does not have.
        if !is_left_out && !is_deleted {
            errors.extend(render_error(bundle));
        }
        let state = if is_deleted && bundle.observed().is_some() {
            Some((State::Removing, "it has been deleted, and is being removed from its clusters".into()))
        } else if is_left_out && !is_deleted && status.awaiting.is_some() {
            Some((State::Pending, "its removal waits for approval".into()))
        } else {
            standing(bundle)
        };
        states.extend(state.map(|state| (state, name)));
    }
    errors.sort();
    let counts: Counts = states.iter().map(|((state, _), _)| *state).collect();

    let commit = &status.commit[..status.commit.len().min(12)];
    let about = |error: &FileError| format!("commit {commit}: {error}");
    let unsynced = |error: Option<&FileError>| match (failure, error, &status.awaiting) {
        _ if repo.spec.paused => Some(("Paused".to_owned(), "it is paused".into())),
        (Some(failure), ..) => Some(("FetchFailed".into(), failure.into())),
        (_, Some(error), _) => Some(("InvalidFiles".into(), about(error))),
        (.., Some(awaiting)) => Some((WaitReason::Braked.to_string(), awaiting.message.clone())),
        _ => (status.incomplete || is_behind).then(|| ("Syncing".into(), format!("storing commit {commit}"))),
    };
    let worst =
        states.iter().filter(|((state, _), _)| *state != State::Ready).min_by_key(|((state, _), _)| state.urgency());
    let unready = unsynced(errors.first()).or_else(|| match worst {
        Some(((state, message), name)) => Some((state.to_string(), format!("{name}: {message}"))),
        None if own.is_empty() => Some(("NoBundles".into(), format!("commit {commit} has no Bundle in these paths"))),
        None => states.is_empty().then(|| ("NoTargets".into(), "no cluster matches the targets".into())),
    });
    let conditions = Conditions::now(repo, repo.status.as_ref().map_or(&[], |status| &status.conditions));
    let make = |kind: &str, trouble: Option<(String, String)>, fine: String| match trouble {
        Some((reason, message)) => conditions.make(kind, false, &reason, &cut(message, MESSAGE_BYTES)),
        None => conditions.make(kind, true, kind, &fine),
    };
    status.conditions = vec![
        make(READY, unready, format!("{} Ready at commit {commit}", count(counts.ready as usize, "Bundle"))),
        make(SYNCED, unsynced(unstored.as_ref()), format!("commit {commit}")),
    ];
    (status.ready, status.bundles, status.errors) = (counts.fraction(), counts, Listing::of(errors.into_iter()));
    status
}

/// `None` for a Bundle that is meant for none of the clusters.
fn standing(bundle: &Bundle) -> Option<(State, String)> {
    let Some((status, ready)) = bundle.observed().and_then(|it| Some((it, condition(&it.conditions, READY)?))) else {
        return Some((State::Progressing, "no hub has reported on its latest change yet".into()));
    };
    let state = match ready.reason.as_str() {
        "NoTargets" if status.clusters.removing > 0 => {
            let clusters = count(status.clusters.removing as usize, "cluster");
            return Some((State::Removing, format!("it is being removed from {clusters}")));
        }
        "NoTargets" => return None,
        READY if ready.status == "True" => State::Ready,
        _ => Some(status.clusters.worst())
            .filter(|it| *it != State::Ready && bundle.settled_revision().is_some())
            .unwrap_or(State::Failed),
    };
    Some((state, ready.message.clone()))
}

fn render_error(bundle: &Bundle) -> Option<FileError> {
    let status = bundle.observed()?;
    let of_all = status.conditions.iter().map(|it| (&it.reason, &it.message));
    let mut said = of_all.chain(status.not_ready.first.iter().map(|it| (&it.reason, &it.message)));
    let (_, message) = said.find(|(reason, _)| *reason == RENDER_FAILED)?;
    let is_place = |(place, _): &(&str, &str)| !place.contains(' ') || place.contains(".y") || place.contains(".json");
    let (place, cause) = message.split_once(": ").filter(is_place).unwrap_or(("", message));
    Some(file_error(bundle.annotations().get(PATH_ANNOTATION)?, bundle.name_any().parse().ok().as_ref(), place, cause))
}

#[cfg(test)]
mod tests {
    use fairlead_shared::api::GIT_REPO_LABEL;
    use serde_json::{Value, json};

    use super::*;

    fn bundle(name: &str, reason: &str, clusters: Value) -> Bundle {
        let holds = if reason == READY { "True" } else { "False" };
        let ready = json!({"type": READY, "status": holds, "reason": reason, "message": "m", "lastTransitionTime": "2027-01-01T00:00:00Z"});
        let metadata = json!({"name": name, "generation": 1, "labels": {GIT_REPO_LABEL: "site"}});
        let status = json!({"observedGeneration": 1, "clusters": clusters, "conditions": [ready]});
        serde_json::from_value(json!({"metadata": metadata, "spec": {}, "status": status})).unwrap()
    }

    /// The reason of the Ready condition, with this Bundle beside one that is Ready.
    fn reason(other: Bundle, synced: Synced) -> String {
        let bundles = [bundle("a", READY, json!({"targeted": 1, "ready": 1})).into(), other.into()];
        let repo = GitRepo::new("site", Default::default());
        complete(GitRepoStatus::default(), &repo, &bundles, synced, None).conditions.remove(0).reason
    }

    #[test]
    fn a_gitrepo_is_not_ready_while_a_bundle_is_being_removed_or_has_yet_to_be_written() {
        let idle = bundle("b", "NoTargets", json!({}));
        assert_eq!(reason(idle.clone(), Synced::default()), READY);
        assert_eq!(reason(idle.clone(), Synced { is_behind: true, ..Synced::default() }), "Syncing");
        assert_eq!(reason(bundle("b", "NoTargets", json!({"removing": 1})), Synced::default()), "Removing");

        let mut deleted = idle;
        deleted.metadata.deletion_timestamp = Some(fairlead_shared::api::status_time(jiff::Timestamp::UNIX_EPOCH));
        assert_eq!(reason(deleted, Synced::default()), "Removing");
    }
}
