//! The page as a whole, and the pieces that its parts share.

use fairlead_shared::{
    api::{Counts, Drift, READY, StageStatus, State},
    text::count,
};
use maud::{DOCTYPE, Markup, html};

use super::{inspect, map, route::Route};
use crate::{
    fleet::{
        Fleet,
        drift::{Course, Findings, authorship},
        summary::{Overview, Summary, approval, tally},
    },
    output::{self, Tone, inert},
};

const LISTED: usize = 12;

/// No state is told by its colour alone.
pub fn sign(state: Option<State>) -> char {
    match state {
        Some(State::Ready) => '✓',
        Some(State::Failed) => '✕',
        Some(State::Pending) => '‖',
        Some(State::Drifted) => '≠',
        Some(State::Progressing) => '»',
        Some(State::Removing) => '−',
        Some(State::Offline) => '○',
        None => '·',
    }
}

pub fn badge(word: &str) -> Markup {
    let like = match Tone::of(word) {
        Tone::Good => State::Ready,
        Tone::Busy => State::Progressing,
        Tone::Doubtful => State::Pending,
        Tone::Faint => State::Offline,
        _ => State::Failed,
    };
    let state = State::BY_URGENCY.into_iter().find(|state| state.to_string() == word).unwrap_or(like);
    html! { span.badge.(state) { span aria-hidden="true" { (sign(Some(state))) } " " (inert(word)) } }
}

fn bar(parts: &[(State, u32)], label: &str) -> Markup {
    // So that three failures among a thousand can be seen.
    let least = parts.iter().map(|(_, width)| width).sum::<u32>() / 40;
    let parts: Vec<_> =
        parts.iter().filter(|(_, width)| *width > 0).map(|&(state, width)| (state, width.max(least))).collect();
    let starts = parts.iter().scan(0, |start, (_, width)| Some(std::mem::replace(start, *start + width)));
    html! {
        svg.bar viewBox={"0 0 " (parts.iter().map(|(_, width)| width).sum::<u32>().max(1)) " 1"} preserveAspectRatio="none" role="img" aria-label=(label) {
            @for ((state, width), start) in parts.iter().zip(starts) {
                rect class=(state) x=(start) width=(width) height="1" {}
            }
        }
    }
}

fn counts_bar(counts: &Counts) -> Markup {
    bar(&State::BY_URGENCY.into_iter().rev().map(|state| (state, counts.of(state))).collect::<Vec<_>>(), &tally(counts))
}

pub fn rollout(bundle: &Summary) -> Markup {
    html! {
        ol.stages { @for StageStatus { name, clusters, updated, ready, waiting } in &bundle.stages { li {
            @let progress = format!("{ready} ready, {updated} updated of {clusters}");
            strong { (name.as_deref().unwrap_or("the rest")) }
            (bar(&[(State::Ready, *ready), (State::Progressing, updated.saturating_sub(*ready)), (State::Offline, clusters.saturating_sub(*updated))], &progress))
            span { (progress) }
            @if let Some(wait) = waiting { span.note { (inert(&wait.message)) } }
        } } }
        @for awaiting in &bundle.awaiting { code.command { (inert(&approval(&bundle.name, awaiting))) } }
    }
}

pub fn field(drift: &Drift) -> Markup {
    html! { .field {
        @if drift.path.is_empty() { "The object is missing" } @else { code { (inert(&drift.path)) } }
        " " span.note { (inert(&authorship(drift))) }
        @for (class, value) in [("wanted", &drift.wanted), ("found", &drift.found)].into_iter().filter(|_| !drift.path.is_empty()) {
            .diff.(class) { span { (class) } code { (inert(value.as_deref().unwrap_or("nothing"))) } }
        }
    } }
}

pub fn page(workspace: &str, fleet: &Fleet, route: &Route) -> Markup {
    let members = map::chosen(fleet, route);
    let subjects = fleet.subjects().into_iter().filter(|subject| subject.name.contains(route.bundles.trim()));
    let is_all = members.len() == fleet.clusters.len();
    let summaries =
        subjects.filter_map(|it| if is_all { fleet.summary(&it.name) } else { fleet.summary_among(&it, &members) });
    let overview = fleet.overview(members.len(), summaries.collect());
    let (online, ready) = (
        members.iter().filter(|it| it.cluster.offline().is_none()),
        overview.bundles.iter().filter(|it| it.state == READY),
    );
    let mut drift = fleet.drift(None, &members);
    drift.findings.retain(|finding| finding.bundle.contains(route.bundles.trim()));
    let stale = fleet.stale(None);
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (workspace) " · Fairlead" }
                link rel="stylesheet" href="style.css";
                link rel="icon" href="icon.svg";
                script src="live.js" defer {}
            }
            body {
                header {
                    h1 { img src="icon.svg" alt=""; "Fairlead " span.note { (workspace) } }
                    form role="search" {
                        label { "Clusters" input #clusters type="search" name="clusters" value=(route.clusters) placeholder="name, or env=prod"; }
                        label { "Bundles" input #bundles type="search" name="bundles" value=(route.bundles) placeholder="name"; }
                    }
                    span #link role="status" {}
                    button #theme type="button" { "Theme" }
                }
                main .stale[stale.is_some()] {
                    .content {
                        @if let Some(stale) = &stale { p.alert #stale role="alert" { (inert(&stale.message)) } }
                        @for trouble in fleet.troubles.values().take(1) { p.alert role="alert" { "This may be out of date: " (inert(trouble)) } }
                        p.totals #totals {
                            @if stale.is_some() { "Last known: " }
                            strong { (ready.count()) " of " (count(overview.bundles.len(), "Bundle")) } " Ready, with "
                            strong { (online.count()) " of " (count(members.len(), "cluster")) } " online"
                        }
                        (bundles(&overview, route))
                        section aria-labelledby="map-title" {
                            h2 #map-title { "Clusters × Bundles" }
                            (map::map(fleet, &overview.bundles, &members, route))
                            p.legend { @for state in State::BY_URGENCY { (badge(&state.to_string())) } span { (sign(None)) " not a target" } }
                            p.note #keys { "Arrow keys move in the map, Enter explains a cell, Escape closes that, and / filters." }
                        }
                        (findings(&drift, route))
                    }
                    (inspect::panel(fleet, &members, route))
                }
            }
        }
    }
}

fn bundles(Overview { bundles, git_repos, .. }: &Overview, route: &Route) -> Markup {
    html! { section aria-labelledby="bundles-title" {
        h2 #bundles-title { "Bundles" }
        @if bundles.is_empty() { p.empty { "None. " code { "hubctl apply" } " makes one." } }
        ul.bundles {
            @for repo in git_repos.iter().filter(|repo| repo.state != READY).take(LISTED) {
                li { strong { "GitRepo " (repo.name) } (badge(&repo.state)) span.message.spread { (inert(&repo.message)) } }
            }
            @for bundle in bundles.iter().take(LISTED) { li {
                a id={"bundle/" (*bundle.name)} href=(route.inspecting(&bundle.name, "")) { (*bundle.name) }
                (badge(&bundle.state))
                (counts_bar(&bundle.clusters))
                span { (tally(&bundle.clusters)) }
                @if bundle.state != READY {
                    span.message { (inert(&bundle.message)) }
                    @if bundle.stages.len() > 1 || !bundle.awaiting.is_empty() { .message { (rollout(bundle)) } }
                }
            } }
        }
        @if bundles.len() > LISTED { p.note { "and " (bundles.len() - LISTED) " that are no worse: filter for them" } }
    } }
}

fn findings(Findings { findings, unlisted, unknown, .. }: &Findings, route: &Route) -> Markup {
    html! { section #drift aria-labelledby="drift-title" {
        h2 #drift-title { "Drift" }
        @if !unknown.is_empty() { p.empty { "Not known for " (output::some(unknown)) "." } }
        @else if findings.iter().all(|finding| finding.course == Course::Repaired) { p.empty { "Nothing differs now." } }
        @for (index, it) in findings.iter().enumerate().take(LISTED) { article {
            h3 {
                a id={"drift/" (index)} href=(route.inspecting(&it.bundle, &it.clusters[0])) { (*it.bundle) ": " (inert(&it.object.to_string())) }
                " " (it.course.words()) " on " (output::some(&it.clusters))
            }
            @if it.fields.is_empty() { p { (inert(&it.message)) } }
            @for drift in &it.fields { (field(drift)) }
        } }
        @if findings.len() > LISTED || *unlisted > 0 { p.note { "There is more: see " code { "hubctl drift --all" } } }
    } }
}
