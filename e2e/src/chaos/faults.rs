//! What can go wrong, and how it ends.

use std::{fmt, time::Duration};

use fairlead_shared::api::{BUNDLE_LABEL, CLUSTER_LABEL};
use rustix::process::Signal;
use serde_json::json;

use super::{
    MEMBERS, NAMESPACE, Run, chart,
    releases::Policy,
    world::{World, until_serving},
};
use crate::{
    ControlPlane, Process,
    admission::{Backend, webhook_path},
    eventually,
};

pub const KINDS_OF_FAULT: usize = KINDS.len();
const WEBHOOK: &str = "chaos";

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Kill,
    Freeze,
    KillEtcd,
    CutLink,
    StallLink,
    DelayLink,
    TakeApiDown,
    HangingWebhook,
    RefusingWebhook,
    EditByHand,
    Restore,
    LoseWork,
    CreateAndDelete,
    /// Kills an agent, and meanwhile gives a Bundle this policy and deletes it.
    DeleteOffline(Policy),
}

struct Kind {
    action: Action,
    name: &'static str,
    weight: usize,
    /// The parts of which it strikes one.
    parts: &'static [Part],
}

/// A part has one fault at a time.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Hub(usize),
    Agent(usize),
    Link(usize),
    Member(usize),
    Management,
}

const HUBS: &[Part] = &[Part::Hub(0), Part::Hub(1)];
const AGENTS: &[Part] = &[Part::Agent(0), Part::Agent(1)];
const LINKS: &[Part] = &[Part::Link(0), Part::Link(1)];
const MEMBER_PLANES: &[Part] = &[Part::Member(0), Part::Member(1)];
const PLANES: &[Part] = &[Part::Member(0), Part::Member(1), Part::Management];
const MANAGEMENT: &[Part] = &[Part::Management];

const fn kind(action: Action, name: &'static str, weight: usize, parts: &'static [Part]) -> Kind {
    Kind { action, name, weight, parts }
}

const KINDS: &[Kind] = &[
    kind(Action::Kill, "Hub killed", 10, HUBS),
    kind(Action::Freeze, "Hub frozen", 4, HUBS),
    kind(Action::Kill, "Agent killed", 10, AGENTS),
    kind(Action::Kill, "API server killed", 2, PLANES),
    kind(Action::KillEtcd, "etcd killed", 2, PLANES),
    kind(Action::CutLink, "Link cut", 6, LINKS),
    kind(Action::StallLink, "Link stalled", 6, LINKS),
    kind(Action::DelayLink, "Link delayed", 4, LINKS),
    kind(Action::TakeApiDown, "Aggregated API down", 2, MEMBER_PLANES),
    kind(Action::HangingWebhook, "Webhook hangs", 2, MEMBER_PLANES),
    kind(Action::RefusingWebhook, "Webhook refuses", 2, MEMBER_PLANES),
    kind(Action::EditByHand, "Password edited by hand", 2, MEMBER_PLANES),
    kind(Action::Restore, "Member restored from a snapshot", 1, MEMBER_PLANES),
    kind(Action::LoseWork, "Work lost", 4, MANAGEMENT),
    kind(Action::CreateAndDelete, "Bundle created and deleted at once", 3, MANAGEMENT),
    kind(Action::DeleteOffline(Policy::Default), "Bundle deleted while offline", 1, AGENTS),
    kind(Action::DeleteOffline(Policy::Keep), "Keep set and Bundle deleted while offline", 2, AGENTS),
    kind(Action::DeleteOffline(Policy::DryRun), "DryRun set and Bundle deleted while offline", 2, AGENTS),
];

pub struct Fault {
    kind: &'static Kind,
    part: Part,
    /// The step after which it ends.
    pub last_step: usize,
    /// What a webhook's address leads to.
    backend: Option<Backend>,
    /// A Bundle to delete just before the end.
    doomed: Option<String>,
}

impl Run<'_> {
    /// One for a part that has none now. Each kind comes once before any comes again, so a short run has them all.
    pub(super) fn pick_fault(&mut self, step: usize) -> Fault {
        let mut choices = Vec::new();
        for kind in KINDS {
            let free: Vec<_> = kind.parts.iter().copied().filter(|part| self.can_strike(kind, *part)).collect();
            if !free.is_empty() {
                choices.extend(std::iter::repeat_n((kind, free), kind.weight));
            }
        }
        let is_new = |kind: &Kind| !self.tally.contains_key(kind.name);
        if choices.iter().any(|(kind, _)| is_new(kind)) {
            choices.retain(|(kind, _)| is_new(kind));
        }
        let (kind, free) = choices.swap_remove(self.dice.roll(choices.len()));
        *self.tally.entry(kind.name).or_default() += 1;
        let part = free[self.dice.roll(free.len())];
        let steps = match kind.action {
            Action::EditByHand | Action::Restore | Action::LoseWork | Action::CreateAndDelete => 0,
            // These matter only to what is shipped meanwhile.
            Action::TakeApiDown | Action::HangingWebhook | Action::RefusingWebhook => 1 + self.dice.roll(4),
            _ => self.dice.roll(3),
        };
        Fault { kind, part, last_step: step + steps, backend: None, doomed: None }
    }

    fn can_strike(&self, kind: &Kind, part: Part) -> bool {
        let is_possible = match kind.action {
            Action::Restore => self.is_free(Part::Agent(part.index())),
            Action::DeleteOffline(_) => self.releases.has_spare(),
            _ => true,
        };
        is_possible && self.is_free(part)
    }

    fn is_free(&self, part: Part) -> bool {
        self.lasting.iter().all(|fault| fault.part != part)
    }

    pub(super) async fn begin(&mut self, fault: &mut Fault) {
        let (world, part) = (self.world, fault.part);
        match fault.kind.action {
            Action::Kill => part.process(world).kill(),
            Action::Freeze => part.process(world).signal(Signal::STOP),
            Action::KillEtcd => part.plane(world).etcd().kill(),
            Action::CutLink => world.links[part.index()].cut(),
            Action::StallLink => world.links[part.index()].stall(),
            Action::DelayLink => world.links[part.index()].delay(Duration::from_millis(400)),
            Action::TakeApiDown => self.take_api_down(part.index()).await,
            Action::HangingWebhook => {
                let backend = fault.backend.insert(Backend::hanging());
                add_webhook(part.plane(world), backend, &["configmaps"]).await;
            }
            Action::RefusingWebhook => {
                // The agent's records are Secrets.
                let backend = fault.backend.insert(Backend::missing());
                add_webhook(part.plane(world), backend, &["configmaps", "secrets"]).await;
            }
            Action::EditByHand => self.edit_by_hand(part.plane(world)).await,
            Action::Restore => self.restore(part.index()).await,
            Action::LoseWork => self.lose_work().await,
            Action::CreateAndDelete => self.create_and_delete().await,
            Action::DeleteOffline(policy) => fault.doomed = self.delete_offline(part.index(), policy).await,
        }
    }

    pub(super) async fn end(&mut self, fault: Fault) {
        let (world, part) = (self.world, fault.part);
        if let Some(bundle) = &fault.doomed {
            self.releases.delete(bundle);
            self.ship().await;
        }
        match fault.kind.action {
            Action::Kill | Action::DeleteOffline(_) => part.process(world).start(),
            Action::Freeze => part.process(world).signal(Signal::CONT),
            Action::KillEtcd => part.plane(world).etcd().start(),
            Action::CutLink | Action::StallLink | Action::DelayLink => world.links[part.index()].restore(),
            Action::TakeApiDown => part.plane(world).set_api_down(chart::API_GROUP, false).await,
            Action::HangingWebhook | Action::RefusingWebhook => part.plane(world).delete(&webhook_path(WEBHOOK)).await,
            Action::EditByHand | Action::Restore | Action::LoseWork | Action::CreateAndDelete => {}
        }
    }

    async fn take_api_down(&mut self, member: usize) {
        let plane = &self.world.members[member];
        until_serving(plane).await;
        plane.set_api_down(chart::API_GROUP, true).await;
        chart::until_api_answers(plane, 503).await;
        // An agent that starts now has never seen what the API serves.
        if self.is_free(Part::Agent(member)) && self.dice.roll(2) == 0 {
            let agent = &self.world.agents[member].process;
            agent.kill();
            agent.start();
        }
    }

    async fn edit_by_hand(&mut self, member: &ControlPlane) {
        let key = ["url", "json", "basic"][self.dice.roll(3)];
        let patch = json!({"data": {key: "edited"}}).to_string();
        kubectl(member, &["patch", "configmap", chart::DERIVED, "--type=merge", "-p", &patch]).await;
    }

    async fn restore(&mut self, member: usize) {
        let plane = &self.world.members[member];
        plane.stop_api_server();
        self.checks.before_restore(member, &self.releases).await;
        plane.restore_etcd(&self.snapshots[member]).await;
        self.checks.after_restore(member, plane).await;
        plane.api_server.start();
    }

    async fn lose_work(&mut self) {
        let member = self.dice.roll(MEMBERS.len());
        let bundles: Vec<_> = self.releases.wanted_on(member).map(|release| release.bundle.as_str()).collect();
        // The chart's Work has the most to lose.
        let bundle = if self.dice.roll(2) == 0 { chart::BUNDLE } else { bundles[self.dice.roll(bundles.len())] };
        eprintln!("  it is that of {bundle} on {}", MEMBERS[member]);
        self.checks.allow_orphan(member, bundle);
        let selector = format!("{BUNDLE_LABEL}={bundle},{CLUSTER_LABEL}={}", MEMBERS[member]);
        kubectl(self.world.management(), &["delete", "work", "-l", &selector, "--wait=false"]).await;
    }

    async fn create_and_delete(&mut self) {
        until_serving(self.world.management()).await;
        let bundle = self.releases.add_new("brief");
        self.ship().await;
        // The deletion meets the hub before, while or just after it adds its finalizer.
        tokio::time::sleep(Duration::from_millis([0, 0, 3, 10, 40][self.dice.roll(5)])).await;
        self.releases.delete(&bundle);
        self.ship().await;
    }

    /// Either deletes the Bundle at once, or withdraws it from the member and gives its name, to be deleted later.
    async fn delete_offline(&mut self, member: usize, policy: Policy) -> Option<String> {
        self.world.agents[member].process.kill();
        let withdrawn = (self.dice.roll(2) == 0).then_some(member);
        let bundle = self.releases.prepare_spare(policy, withdrawn);
        eprintln!("  it is {bundle}, {}", if withdrawn.is_some() { "withdrawn first" } else { "deleted at once" });
        if withdrawn.is_none() {
            self.releases.delete(&bundle);
        }
        self.ship().await;
        withdrawn.map(|_| bundle)
    }
}

async fn add_webhook(member: &ControlPlane, backend: &Backend, resources: &[&str]) {
    until_serving(member).await;
    member.server_side_apply(&webhook_path(WEBHOOK), "chaos", backend.webhook(WEBHOOK, resources)).await;
}

/// Tries until it is done, since a webhook that has just been deleted may still be called.
async fn kubectl(plane: &ControlPlane, arguments: &[&str]) {
    until_serving(plane).await;
    let arguments = [&["-n", NAMESPACE], arguments].concat();
    eventually("kubectl succeeds", || plane.try_kubectl(&arguments)).await;
}

impl Part {
    fn index(self) -> usize {
        match self {
            Self::Hub(index) | Self::Agent(index) | Self::Link(index) | Self::Member(index) => index,
            Self::Management => 0,
        }
    }

    fn plane<'a>(self, world: &World<'a>) -> &'a ControlPlane {
        match self {
            Self::Hub(_) | Self::Management => world.management(),
            Self::Agent(index) | Self::Link(index) | Self::Member(index) => &world.members[index],
        }
    }

    fn process<'a>(self, world: &'a World) -> &'a Process {
        match self {
            Self::Hub(index) => &world.hubs[index].process,
            Self::Agent(index) | Self::Link(index) => &world.agents[index].process,
            Self::Member(_) | Self::Management => &self.plane(world).api_server,
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = match self.part {
            Part::Hub(index) => ["the first", "the second"][index],
            Part::Agent(index) | Part::Link(index) | Part::Member(index) => MEMBERS[index],
            Part::Management => "management",
        };
        write!(f, "{} ({place}), through step {}", self.kind.name, self.last_step)
    }
}
