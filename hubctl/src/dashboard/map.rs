//! Clusters by Bundles, worst first in both. In a large fleet, clusters whose rows are the same share one.

use std::{cmp::Reverse, collections::HashMap};

use fairlead_shared::{api::State, text::count};
use maud::{Markup, html};

use super::{page::sign, route::Route};
use crate::{
    fleet::{Fleet, Member, Subject, summary::Summary},
    labels,
};

const ROWS: usize = 40;
const COLUMNS: usize = 40;
const MERGE_FROM: usize = 16;
const TURN_FROM: usize = 7;

type Cells = Vec<Option<State>>;

pub fn chosen<'a>(fleet: &'a Fleet, route: &Route) -> Vec<Member<'a>> {
    let wanted = route.clusters.trim();
    let selector = labels::selector(wanted).ok();
    let mut members = fleet.members(None);
    members.retain(|it| {
        it.name.contains(wanted) || selector.as_ref().is_some_and(|selector| selector.matches(&it.facts.labels))
    });
    members
}

pub fn map(fleet: &Fleet, bundles: &[Summary], members: &[Member], route: &Route) -> Markup {
    let subjects: Vec<_> = bundles.iter().take(COLUMNS).map(|bundle| fleet.subject(&bundle.name)).collect();
    let cells =
        |member: &Member| -> Cells { subjects.iter().map(|subject| fleet.standing(subject, member)?.state).collect() };
    let like = fleet.member(&route.like).map(|member| cells(&member));
    let (mut rows, mut merged) = (Vec::<(Cells, Vec<&Member>)>::new(), HashMap::new());
    for (cells, member) in
        members.iter().map(|it| (cells(it), it)).filter(|(it, _)| like.as_ref().is_none_or(|like| it == like))
    {
        let merges = like.is_none() && members.len() >= MERGE_FROM;
        let row = if merges { *merged.entry(cells.clone()).or_insert(rows.len()) } else { rows.len() };
        rows.extend((row == rows.len()).then(|| (cells, Vec::new())));
        rows[row].1.push(member);
    }
    rows.sort_by_cached_key(|(cells, members)| {
        (cells.iter().flatten().map(|state| state.urgency()).min().unwrap_or(usize::MAX), Reverse(members.len()))
    });
    let last = rows.len().saturating_sub(1) / ROWS;
    let page = route.page.min(last);
    let turn = |page| Route { page, ..route.clone() }.href();
    html! {
        @if rows.is_empty() || subjects.is_empty() {
            p.empty { "No cluster and Bundle to show." }
        } @else {
            .scroll #map-scroll {
                table #map aria-describedby="keys" {
                    thead { tr {
                        th scope="col" { "Cluster" }
                        @for Subject { name, .. } in &subjects {
                            th.bundle.turned[subjects.len() >= TURN_FROM] scope="col" { a href=(route.inspecting(name, "")) tabindex="-1" { (**name) } }
                        }
                    } }
                    tbody { @for (cells, members) in rows.iter().skip(page * ROWS).take(ROWS) { (row(&subjects, cells, members, route)) } }
                }
            }
        }
        p.note {
            @if like.is_some() {
                "Only clusters like " (route.like) ". "
                a #unlike href=(Route { like: String::new(), page: 0, ..route.clone() }.href()) { "Show all" } ". "
            }
            @if bundles.len() > COLUMNS { "The worst " (COLUMNS) " of " (count(bundles.len(), "Bundle")) ": filter for others. " }
            @if last > 0 { "Page " (page + 1) " of " (last + 1) ". " }
            @if page > 0 { a #previous href=(turn(page - 1)) { "Previous" } " " }
            @if page < last { a #next href=(turn(page + 1)) { "Next" } }
        }
    }
}

fn row(subjects: &[Subject], cells: &Cells, members: &[&Member], route: &Route) -> Markup {
    let name = &*members[0].name;
    html! { tr {
        th scope="row" {
            a id={"row/" (name)} href=(route.inspecting("", name)) tabindex="-1" { (name) }
            @if members.len() > 1 {
                " " a.more id={"like/" (name)} href=(Route { like: name.into(), page: 0, ..route.clone() }.href()) tabindex="-1" {
                    "+" (members.len() - 1) " alike"
                }
            }
        }
        @for (Subject { name: bundle, .. }, state) in subjects.iter().zip(cells) {
            @let word = state.map_or("NotTargeted".into(), |state| state.to_string());
            @let (label, is_chosen) = (format!("{bundle} on {name}: {word}"), route.bundle == **bundle && route.cluster == name);
            td { a.cell.(word) id={"cell/" (name) "/" (**bundle)} href=(route.inspecting(bundle, name)) title=(label)
                aria-label=(label) aria-current=[is_chosen.then_some("true")] tabindex="-1" { (sign(*state)) } }
        }
    } }
}
