//! The model, for a person.

use fairlead_shared::{
    api::{ApprovalKind, Awaiting, Counts, READY, Report, StageStatus, State, condition},
    text::count,
};

use super::model::{Detail, Fleet, OnCluster, Repo, Summary};
use crate::output::table;

/// Without `-o wide`: how many clusters get a row, and how many have their objects shown.
const ROWS: usize = 30;
const EXPLAINED: usize = 3;

fn revision(revision: Option<u32>) -> String {
    revision.map_or("-".into(), |revision| revision.to_string())
}

pub fn fleet(fleet: &Fleet, is_wide: bool) -> String {
    let mut header = vec!["BUNDLE", "REVISION", "READY", "STATE"];
    header
        .extend(["FAILED", "PENDING", "DRIFTED", "PROGRESSING", "REMOVING", "OFFLINE"].into_iter().filter(|_| is_wide));
    header.push("MESSAGE");
    let row = |bundle: &Summary| {
        let Counts { failed, pending, drifted, progressing, removing, offline, .. } = bundle.clusters;
        let mut row =
            vec![bundle.name.clone(), revision(bundle.revision), bundle.clusters.fraction(), bundle.state.clone()];
        row.extend(
            [failed, pending, drifted, progressing, removing, offline].iter().filter(|_| is_wide).map(u32::to_string),
        );
        row.push(bundle.message.clone());
        row
    };
    let mut parts = Vec::from_iter((!fleet.git_repos.is_empty()).then(|| repos(&fleet.git_repos)));
    parts.extend((!fleet.bundles.is_empty()).then(|| table(&header, fleet.bundles.iter().map(row))));
    for Repo { name, status } in &fleet.git_repos {
        let errors = status.errors.first.iter().map(|error| error.to_string().replace('\n', " "));
        let errors: Vec<_> = errors.chain(status.errors.rest().map(|rest| format!("and {rest} more"))).collect();
        parts.extend((errors.len() > 1).then(|| format!("GitRepo {name}:\n  {}", errors.join("\n  "))));
        parts.extend(status.awaiting.iter().map(|awaiting| approval(&format!("gitrepo {name}"), awaiting)));
    }
    parts.extend(fleet.bundles.iter().flat_map(|it| it.awaiting.iter().map(|awaiting| approval(&it.name, awaiting))));
    parts.join("\n\n")
}

fn repos(repos: &[Repo]) -> String {
    let row = |Repo { name, status }: &Repo| {
        let ready = condition(&status.conditions, READY).map(|ready| (ready.reason.clone(), ready.message.clone()));
        let (state, message) = ready.unwrap_or(("Unscheduled".into(), "no hub has reported on it yet".into()));
        vec![name.clone(), status.commit.chars().take(12).collect(), status.bundles.fraction(), state, message]
    };
    table(&["GITREPO", "COMMIT", "READY", "STATE", "MESSAGE"], repos.iter().map(row))
}

fn approval(whose: &str, Awaiting { kind, id, message, names }: &Awaiting) -> String {
    let what = if *kind == ApprovalKind::Stage { "stage" } else { "removal" };
    let names: Vec<_> =
        names.first.iter().cloned().chain(names.rest().map(|rest| format!("and {rest} more"))).collect();
    format!("{whose}: {message} ({})\n  hubctl approve {what} {whose} --id {id}", names.join(", "))
}

fn stages(stages: &[StageStatus]) -> String {
    let row = |StageStatus { name, clusters, updated, ready, waiting }: &StageStatus| {
        let (name, waiting) =
            (name.as_deref().unwrap_or("(the rest)"), waiting.as_ref().map_or("", |wait| &wait.message));
        vec![name.into(), format!("{updated}/{clusters}"), format!("{ready}/{clusters}"), waiting.into()]
    };
    table(&["STAGE", "UPDATED", "READY", "WAITING"], stages.iter().map(row))
}

pub fn detail(Detail { summary, placements }: &Detail, is_wide: bool) -> String {
    let Summary { name, state, clusters, .. } = summary;
    let mut parts = vec![format!(
        "Bundle {name}: {state}, revision {}, {} clusters Ready",
        revision(summary.revision),
        clusters.fraction()
    )];
    if placements.iter().all(|placement| !summary.message.ends_with(&placement.report.message)) && state != "Ready" {
        parts.push(summary.message.clone());
    }
    parts.extend(summary.stages.iter().any(|stage| stage.name.is_some()).then(|| stages(&summary.stages)));
    let (rows, explained) = if is_wide { (usize::MAX, usize::MAX) } else { (ROWS, EXPLAINED) };
    let row = |OnCluster { cluster, last_seen, report }: &OnCluster| {
        let objects = format!("{}/{}", report.objects.available, report.objects.total);
        let seen = last_seen.as_ref().map(|time| format!("; last seen {}", time.0)).unwrap_or_default();
        let message = format!("{}{seen}", report.message);
        vec![
            cluster.to_string(),
            report.state.to_string(),
            revision(report.revision),
            objects,
            report.repairs.to_string(),
            message,
        ]
    };
    if !placements.is_empty() {
        parts.push(table(
            &["CLUSTER", "STATE", "REVISION", "AVAILABLE", "REPAIRS", "MESSAGE"],
            placements.iter().take(rows).map(row),
        ));
    }
    if placements.len() > rows {
        parts.push(format!("and {}: -o wide shows all", count(placements.len() - rows, "other cluster")));
    }
    let notes = placements
        .iter()
        .map(|placement| (&placement.cluster, notes(&placement.report)))
        .filter(|(_, notes)| !notes.is_empty());
    parts.extend(notes.take(explained).map(|(cluster, notes)| format!("{cluster}:\n  {}", notes.join("\n  "))));
    parts.extend(summary.awaiting.iter().map(|awaiting| approval(name, awaiting)));
    parts.join("\n\n")
}

/// What there is to say of one cluster beyond its row.
fn notes(report: &Report) -> Vec<String> {
    let mut lines = Vec::new();
    if report.components.len() > 1 && report.state != State::Ready {
        let components: Vec<_> = report.components.iter().map(|it| format!("{} {}", it.name, it.state)).collect();
        lines.push(format!("components: {}", components.join(", ")));
    }
    for object in &report.attention.first {
        lines.push(format!("{}: {}", object.id, object.message));
        lines.extend(object.drift.first.iter().map(|drift| format!("  {drift} at {}", drift.at.0)));
        lines.extend(object.drift.rest().map(|rest| format!("  and {rest} more fields")));
    }
    lines.extend(report.attention.rest().map(|rest| format!("and {rest} more objects")));
    for (verb, listing) in [("pruning", &report.pruning), ("kept", &report.kept)] {
        lines.extend(listing.first.iter().map(|leaving| format!("{verb} {}: {}", leaving.id, leaving.message)));
        lines.extend(listing.rest().map(|rest| format!("{verb} {rest} more")));
    }
    lines.extend(
        report.last_repair.iter().map(|it| format!("last repair, at {}: {}: {}", it.drift.at.0, it.id, it.drift)),
    );
    lines.into_iter().map(|line| line.replace('\n', " ")).collect()
}
