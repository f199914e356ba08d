//! A GitRepo's status: a pure function of how its last sync went and how its Bundles stand.

use std::sync::Arc;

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

/// Completes a status that has its commit. `errors` are those of reading and storing it, and `failure` that of the last poll.
pub fn complete(
    mut status: GitRepoStatus,
    repo: &GitRepo,
    bundles: &[Arc<Bundle>],
    mut errors: Vec<FileError>,
    failure: Option<&str>,
) -> GitRepoStatus {
    let name = repo.name_any();
    let own: Vec<_> = bundles.iter().filter(|bundle| bundle.git_repo() == Some(&name)).collect();
    let unstored = errors.iter().min().cloned();
    errors.extend(own.iter().filter_map(|bundle| render_error(bundle)));
    errors.sort();
    let states: Vec<_> = own.iter().filter_map(|bundle| Some((standing(bundle)?, bundle.name_any()))).collect();
    let counts: Counts = states.iter().map(|((state, _), _)| *state).collect();

    let commit = &status.commit[..status.commit.len().min(12)];
    let about = |error: &FileError| format!("commit {commit}: {error}");
    let unsynced = |error: Option<&FileError>| match (failure, error, &status.awaiting) {
        _ if repo.spec.paused => Some(("Paused".to_owned(), "it is paused".into())),
        (Some(failure), ..) => Some(("FetchFailed".into(), failure.into())),
        (_, Some(error), _) => Some(("InvalidFiles".into(), about(error))),
        (.., Some(awaiting)) => Some((WaitReason::Braked.to_string(), awaiting.message.clone())),
        _ => status.incomplete.then(|| ("Syncing".into(), format!("storing commit {commit}"))),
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
        _ if bundle.metadata.deletion_timestamp.is_some() => State::Removing,
        "NoTargets" => return None,
        READY => State::Ready,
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
