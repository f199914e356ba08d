//! What can go wrong, and how it ends.

use std::time::Duration;

use rustix::process::Signal;

use super::{Dice, MEMBERS, World};
use crate::{ControlPlane, Process};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    KillHub,
    FreezeHub,
    KillAgent,
    KillApiServer,
    KillEtcd,
    CutLink,
    StallLink,
    DelayLink,
}

/// Each with its name, its weight, and the parts that it strikes.
const KINDS: [(Kind, &str, usize, Parts); 8] = [
    (Kind::KillHub, "Hub killed", 5, Parts::Hubs),
    (Kind::FreezeHub, "Hub frozen", 2, Parts::Hubs),
    (Kind::KillAgent, "Agent killed", 6, Parts::Agents),
    (Kind::KillApiServer, "API server killed", 1, Parts::Planes),
    (Kind::KillEtcd, "etcd killed", 1, Parts::Planes),
    (Kind::CutLink, "Link cut", 3, Parts::Links),
    (Kind::StallLink, "Link stalled", 3, Parts::Links),
    (Kind::DelayLink, "Link delayed", 2, Parts::Links),
];

#[derive(Clone, Copy, PartialEq)]
enum Parts {
    Hubs,
    Agents,
    /// The members', and then the management cluster's.
    Planes,
    Links,
}

#[derive(Clone, Copy)]
pub struct Fault {
    kind: Kind,
    name: &'static str,
    part: (Parts, usize),
}

impl Fault {
    /// One for a part that has none now.
    pub fn pick(dice: &mut Dice, lasting: &[Self]) -> Self {
        let weighted: Vec<_> = KINDS.iter().flat_map(|entry| std::iter::repeat_n(entry, entry.2)).collect();
        loop {
            let &(kind, name, _, parts) = weighted[dice.roll(weighted.len())];
            let part = (parts, dice.roll(MEMBERS.len() + usize::from(parts == Parts::Planes)));
            if lasting.iter().all(|other| other.part != part) {
                return Self { kind, name, part };
            }
        }
    }

    pub fn name(self) -> &'static str {
        self.name
    }

    pub fn begin(self, world: &World) {
        match self.kind {
            Kind::CutLink => world.links[self.part.1].cut(),
            Kind::StallLink => world.links[self.part.1].stall(),
            Kind::DelayLink => world.links[self.part.1].delay(Duration::from_millis(400)),
            Kind::FreezeHub => self.process(world).signal(Signal::STOP),
            _ => self.process(world).kill(),
        }
    }

    pub fn end(self, world: &World) {
        match self.kind {
            Kind::CutLink | Kind::StallLink | Kind::DelayLink => world.links[self.part.1].restore(),
            Kind::FreezeHub => self.process(world).signal(Signal::CONT),
            _ => self.process(world).start(),
        }
    }

    fn process<'a>(self, world: &'a World) -> &'a Process {
        let (parts, index) = self.part;
        let plane = || world.planes().nth(index).expect("there is such a control plane");
        match parts {
            Parts::Hubs => &world.hubs[index].process,
            Parts::Agents | Parts::Links => &world.agents[index].process,
            Parts::Planes if self.kind == Kind::KillEtcd => plane().etcd(),
            Parts::Planes => &plane().api_server,
        }
    }
}

impl World<'_> {
    fn planes(&self) -> impl Iterator<Item = &ControlPlane> {
        self.members.iter().chain([&*self.hubs[0].plane])
    }

    /// While no fault lasts, none of our programs may have ended.
    pub fn check_programs(&self) {
        let mut ours = self.hubs.iter().map(|hub| &hub.process).chain(self.agents.iter().map(|agent| &agent.process));
        assert!(ours.all(|process| process.exited().is_none()), "a hub or an agent has ended by itself");
        // An API server gives up if its etcd goes while it starts.
        self.planes().filter(|plane| plane.api_server.exited().is_some()).for_each(|plane| plane.api_server.start());
    }
}
