//! The panel for one Bundle, one cluster, or the one on the other with the answer to "why".

use fairlead_shared::{
    api::{Report, State},
    text::count,
};
use maud::{Markup, html};

use super::{
    page::{badge, field, rollout},
    route::Route,
};
use crate::{
    fleet::{
        Fleet, Member, Why,
        summary::{Standing, tally},
    },
    labels,
    output::{self, inert},
};

const LISTED: usize = 12;

pub fn panel(fleet: &Fleet, members: &[Member], route: &Route) -> Markup {
    let (subject, member) = (route.bundle.parse().ok().map(|name| fleet.subject(&name)), fleet.member(&route.cluster));
    let (title, body) = match (subject, member) {
        (Some(subject), Some(member)) => {
            let body = fleet.why(&subject, &member).map(|why| placement(&why, fleet.detail(&subject, &member)));
            (format!("{} on {}", subject.name, member.name), body)
        }
        (Some(subject), None) if route.cluster.is_empty() => {
            let summary = fleet.summary(&subject.name);
            let standings = fleet.standings(&[subject], members);
            let body = summary.map(|it| html! {
                p { (badge(&it.state)) " " (tally(&it.clusters)) @if let Some(revision) = it.revision { ", revision " (revision) } }
                p { (inert(&it.message)) }
                @if !it.stages.is_empty() { h3 { "Rollout" } }
                (rollout(&it))
                (unwell(&standings, |it| &it.cluster, route))
            });
            (format!("Bundle {}", route.bundle), body)
        }
        (None, Some(member)) => {
            let (title, status) =
                (format!("Cluster {}", member.name), member.cluster.status.clone().unwrap_or_default());
            let (offline, labels) = (member.cluster.offline(), labels::list(&member.facts.labels));
            let body = html! {
                p { (badge(if offline.is_some() { "Offline" } else { "Online" })) " " (inert(offline.unwrap_or_default().1)) }
                p { "Kubernetes " (inert(&status.kubernetes_version)) ", agent " (inert(&status.agent_version)) }
                p { code { (inert(&labels)) } }
                (unwell(&fleet.standings(&fleet.subjects(), &[member]), |it| &it.bundle, route))
            };
            (title, Some(body))
        }
        _ => return html! {},
    };
    html! { aside #inspector aria-labelledby="inspector-title" {
        header { h2 #inspector-title { (title) } a #close href=(route.inspecting("", "")) { "Close" } }
        (body.unwrap_or_else(|| html! { p.empty { "It has gone." } }))
    } }
}

fn unwell(standings: &[Standing], name: impl Fn(&Standing) -> &str, route: &Route) -> Markup {
    let unwell: Vec<_> = standings.iter().filter(|it| it.report.state != State::Ready).collect();
    html! {
        @if !unwell.is_empty() { h3 { "Not Ready" } }
        @for it in unwell.iter().take(LISTED) { .item {
            (badge(&it.report.state.to_string())) " "
            a id={"unwell/" (name(it))} href=(route.inspecting(&it.bundle, &it.cluster)) { (name(it)) }
            p.note { (inert(&it.report.message)) }
        } }
        @if unwell.len() > LISTED { p.note { "and " (unwell.len() - LISTED) " more" } }
    }
}

fn placement(why: &Why, standing: Option<Standing>) -> Markup {
    html! {
        p { @if let Some(state) = why.state { (badge(&state.to_string())) " " } @if why.title() != "Ready" { strong { (inert(&why.reason)) } } }
        p #why { (inert(&why.message)) }
        @if let Some(next) = &why.next { code.command { (inert(next)) } }
        @if let Some(report) = standing.map(|it| it.report).filter(|report| report.revision.is_some()) { (objects(&report)) }
    }
}

fn objects(report: &Report) -> Markup {
    html! {
        h3 { "Revision " (report.revision.unwrap_or_default()) }
        p { (report.objects.available) " of " (count(report.objects.total as usize, "object")) " available, " (count(report.repairs as usize, "repair")) }
        @for component in &report.components { .item {
            (badge(&component.state.to_string())) " " strong { (*component.name) }
            @for object in report.attention.first.iter().filter(|object| object.component == component.name) { .object {
                (inert(&object.id.to_string()))
                @if object.drift.is_empty() { p.note { (inert(&object.message)) } }
                @for drift in &object.drift.first { (field(drift)) }
            } }
        } }
        @if let Some(rest) = report.attention.rest() { p.note { "and " (rest) " more objects" } }
        @for (title, listing) in [("To be pruned", &report.pruning), ("Kept", &report.kept)].into_iter().filter(|it| !it.1.is_empty()) {
            h3 { (title) }
            @for line in output::lines(listing, |it| format!("{}: {}", it.id, it.message)) { p { (inert(&line)) } }
        }
        @if let Some(repair) = &report.last_repair { h3 { "Last repair: " (inert(&repair.id.to_string())) } (field(&repair.drift)) }
    }
}
