//! Seeded fleets in which clusters fail, vanish, join and change stage, while revisions pile up and the hub's cache lags.
//!
//! The claims are checked against what the hub knew when it decided, with none of the rollout's own bookkeeping.

use std::collections::{BTreeMap, BTreeSet};

use fairlead_shared::{content::Digest, json};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::*;

const CLUSTERS: u8 = 16;
const SOAK: i64 = 3;

#[derive(Clone, Debug)]
enum Event {
    Ship {
        is_bad: bool,
    },
    Approve,
    Tick,
    /// Its agent finishes what it was doing.
    Settle(u8),
    /// The hub's cache catches up with it.
    Hear(u8),
    Break(u8),
    /// The hub no longer has its report, as after a reconnect.
    Doubt(u8),
    Connect(u8, bool),
    /// It joins, or is relabelled, into this stage.
    Label(u8, usize),
    Window(u8, bool),
    Delete(u8),
}

#[derive(Clone, Copy)]
struct Member {
    stage: usize,
    has: Option<u32>,
    health: Health,
    is_online: bool,
    is_in_window: bool,
    is_doubted: bool,
}

struct World {
    rollout: Rollout,
    history: History,
    members: BTreeMap<ClusterName, Member>,
    /// The hub's cache, beside the board that it has fed.
    known: BTreeMap<ClusterName, Seat>,
    board: Board,
    second: i64,
    awaiting: Option<usize>,
    bad: BTreeSet<u32>,
    failed: BTreeSet<u32>,
    /// By revision and stage.
    approved: BTreeSet<(u32, usize)>,
    first_ready: BTreeMap<(u32, usize), i64>,
    started: BTreeSet<(u32, usize)>,
}

fn name(index: u8) -> ClusterName {
    format!("c{index:02}").parse().unwrap()
}

impl World {
    fn new(rollout: Rollout, stages: &[usize]) -> Self {
        let mut history = History::default();
        history.reach.rollout = Some(rollout.clone());
        let (members, known, board, bad, failed, approved, first_ready, started) = Default::default();
        let (second, awaiting) = (0, None);
        let mut world = Self {
            rollout,
            history,
            members,
            known,
            board,
            second,
            awaiting,
            bad,
            failed,
            approved,
            first_ready,
            started,
        };
        (0..).zip(stages).for_each(|(index, stage)| world.happen(&Event::Label(index, *stage)));
        world.heal_and_ship();
        world
    }

    fn happen(&mut self, event: &Event) {
        let mut edit = |index: u8, change: &dyn Fn(&mut Member)| self.members.get_mut(&name(index)).map(change);
        match *event {
            Event::Settle(index) => {
                let settle = |it: &mut Member| {
                    it.is_doubted = false;
                    if it.is_online && it.health == Health::Progressing {
                        let is_bad = it.has.is_some_and(|has| self.bad.contains(&has));
                        it.health = if is_bad { Health::Failed } else { Health::Ready };
                    }
                };
                edit(index, &settle);
            }
            Event::Break(index) => _ = edit(index, &|it| it.health = Health::Failed),
            Event::Doubt(index) => _ = edit(index, &|it| it.is_doubted = true),
            Event::Connect(index, is_online) => _ = edit(index, &|it| it.is_online = is_online),
            Event::Window(index, is_open) => _ = edit(index, &|it| it.is_in_window = is_open),
            Event::Label(index, stage) => {
                let new = Member {
                    stage,
                    has: None,
                    health: Health::Progressing,
                    is_online: true,
                    is_in_window: true,
                    is_doubted: false,
                };
                self.members.entry(name(index)).or_insert(new).stage = stage;
            }
            Event::Delete(index) => _ = self.members.remove(&name(index)),
            Event::Hear(index) => self.hear(&name(index)),
            // The hub also restarts, and knows only what it has stored.
            Event::Tick => {
                (self.second, self.history) = (self.second + 1, json::parse(&json::bytes(&self.history)).unwrap())
            }
            Event::Ship { is_bad } => {
                let number = self.history.latest().map_or(1, |latest| latest.number + 1);
                self.history.push(Revision::new(number, Timestamp::UNIX_EPOCH, Digest::of(b"")), &BTreeSet::new());
                self.bad.extend(is_bad.then_some(number));
                self.awaiting = None;
            }
            Event::Approve => {
                if let Some((stage, revision)) = self.awaiting.zip(self.history.current_mut()) {
                    let key = stage_key(self.rollout.stages.get(stage));
                    revision.stages.entry(key).or_default().approved_by = Some("someone".into());
                    self.approved.insert((revision.number, stage));
                }
            }
        }
    }

    fn hear(&mut self, cluster: &ClusterName) {
        let seat = self.members.get(cluster).map(|it| {
            let (health, access) = match (it.is_online, it.health) {
                (false, Health::Progressing) => (Health::Silent, Access::Away),
                (false, _) => (Health::Offline, Access::Away),
                (true, health) => (
                    if it.is_doubted { Health::Unconfirmed } else { health },
                    if it.is_in_window { Access::Open } else { Access::Later },
                ),
            };
            Seat { stage: it.stage, has: it.has, health, access, needs_render: false }
        });
        self.board.set(cluster, seat);
        self.known.remove(cluster);
        self.known.extend(seat.map(|seat| (cluster.clone(), seat)));
    }

    fn count(&self, holds: impl Fn(&Seat) -> bool) -> u32 {
        self.known.values().filter(|seat| holds(seat)).count() as u32
    }

    fn schedule(&mut self) {
        let Some(before) = self.history.current().cloned() else { return };
        let is_on_trial = before.outcome.is_none() && self.history.rollback.is_none();
        let failures = self.count(|seat| seat.has == Some(before.number) && seat.health == Health::Failed);
        if is_on_trial && failures > self.rollout.max_failures.unwrap().at_most(self.count(|_| true)) {
            self.failed.insert(before.number);
        }
        for seat in self.known.values().filter(|seat| seat.health == Health::Ready) {
            seat.has.map(|has| self.first_ready.entry((has, seat.stage)).or_insert(self.second));
        }

        let step = step(&mut self.history, &self.board, Timestamp::from_second(self.second).unwrap());
        self.awaiting = step.awaiting;
        for (index, key) in ["canary", "prod", ""].into_iter().enumerate().filter(|_| is_on_trial) {
            let passage = self.history.get(before.number).and_then(|revision| revision.stages.get(key));
            if passage.is_some_and(|it| it.started.is_some()) && self.started.insert((before.number, index)) {
                (0..index).for_each(|earlier| self.assert_passed(before.number, earlier));
            }
        }
        for (cluster, number) in step.admissions {
            self.assert_admissible(&cluster, number);
            // The hub learns of its own writes at once, and of nothing else with them.
            let seat = Seat { has: Some(number), health: Health::Progressing, ..self.known[&cluster] };
            self.board.set(&cluster, Some(seat));
            self.known.insert(cluster.clone(), seat);
            self.members.entry(cluster).and_modify(|it| (it.has, it.health) = (seat.has, seat.health));
        }
    }

    fn assert_passed(&self, number: u32, index: usize) {
        let (stage, count) = (&self.rollout.stages[index], |holds: &dyn Fn(&Seat) -> bool| {
            self.count(|seat| seat.stage == index && holds(seat))
        });
        let (all, ready) = (count(&|_| true), count(&|it| it.has == Some(number) && it.health == Health::Ready));
        if let Some(least) = stage.min_ready {
            assert!(ready * 100 >= all * least.at_most(100), "{ready} of {all} ready in stage {index}");
        } else if all > 0 {
            assert!(ready > 0, "nothing is ready in stage {index}");
            assert_eq!(count(&|it| it.has == Some(number) && it.health.is_under_way()), 0);
            assert_eq!(count(&|it| it.has != Some(number) && it.access != Access::Away), 0);
        }
        if all > 0 && stage.soak.is_some() && self.started.contains(&(number, index)) {
            assert!(self.second >= self.first_ready[&(number, index)] + SOAK, "stage {index} has not soaked");
        }
    }

    fn assert_admissible(&self, cluster: &ClusterName, number: u32) {
        let (seat, revision) = (self.known[cluster], self.history.get(number).unwrap());
        assert!(!self.failed.contains(&number), "failed revision {number} reaches {cluster}");
        assert_ne!(seat.has, Some(number));
        if self.history.rollback.is_some() && seat.has > Some(number) {
            return assert_eq!(revision.outcome, Some(Outcome::Good));
        }
        assert_eq!(seat.access, Access::Open);
        let is_proven = revision.outcome == Some(Outcome::Good);
        assert!(is_proven || self.started.contains(&(number, seat.stage)), "stage {} has not started", seat.stage);
        let needs_approval = self.rollout.stages.get(seat.stage).is_some_and(|stage| stage.require_approval);
        assert!(!needs_approval || self.history.rollback.is_some() || self.approved.contains(&(number, seat.stage)));
        let is_current = self.history.current().is_some_and(|it| it.number == number);
        if seat.has.map_or(is_current, |_| ![Health::Failed, Health::Progressing].contains(&seat.health)) {
            let is_excused = |it: &Seat| it.health == Health::Ready || is_proven && it.health == Health::Offline;
            let unavailable = self.count(|it| it.has == Some(number) && !is_excused(it));
            let budget = self.rollout.max_unavailable.unwrap().at_most(self.count(|_| true)).max(1);
            assert!(unavailable < budget, "{unavailable} are unavailable, of {budget}, when {cluster} gets {number}");
        }
    }

    fn heal_and_ship(&mut self) {
        self.happen(&Event::Ship { is_bad: false });
        for _ in 0..3 * CLUSTERS {
            for index in 0..CLUSTERS {
                let healing = [Event::Connect(index, true), Event::Window(index, true), Event::Settle(index)];
                healing.iter().chain([&Event::Hear(index)]).for_each(|event| self.happen(event));
            }
            self.schedule();
            [Event::Approve, Event::Tick].iter().for_each(|event| self.happen(event));
        }
        let latest = self.history.latest().unwrap();
        assert!(self.members.values().all(|it| (it.has, it.health) == (Some(latest.number), Health::Ready)));
        assert!(self.members.is_empty() || latest.outcome == Some(Outcome::Good));
    }
}

fn rollouts() -> impl Strategy<Value = Rollout> {
    let amounts = |all: Vec<serde_json::Value>| prop::sample::select(all);
    let limits =
        (amounts(vec![json!(1), json!(3), json!("25%"), json!("100%")]), amounts(vec![json!(0), json!("20%")]));
    (limits, any::<[bool; 4]>()).prop_map(|((unavailable, failures), [rolls_back, has_least, soaks, asks])| {
        let canary = json!({"name": "canary", "minReady": has_least.then_some("50%"), "soak": soaks.then_some("3s")});
        let rollout = json!({
            "maxUnavailable": unavailable,
            "maxFailures": failures,
            "onFailure": if rolls_back { "Rollback" } else { "Halt" },
            "stages": [canary, {"name": "prod", "requireApproval": asks}],
        });
        serde_json::from_value(rollout).unwrap()
    })
}

fn events() -> impl Strategy<Value = Event> {
    let cluster = || 0..CLUSTERS;
    prop_oneof![
        1 => prop::bool::weighted(0.3).prop_map(|is_bad| Event::Ship { is_bad }),
        5 => Just(Event::Approve),
        10 => Just(Event::Tick),
        80 => cluster().prop_map(Event::Settle),
        80 => cluster().prop_map(Event::Hear),
        1 => cluster().prop_map(Event::Break),
        4 => cluster().prop_map(Event::Doubt),
        8 => (cluster(), prop::bool::weighted(0.8)).prop_map(|(index, is_online)| Event::Connect(index, is_online)),
        4 => (cluster(), prop::bool::weighted(0.8)).prop_map(|(index, is_open)| Event::Window(index, is_open)),
        3 => (cluster(), 0..3usize).prop_map(|(index, stage)| Event::Label(index, stage)),
        1 => cluster().prop_map(Event::Delete),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 128, max_shrink_iters: 200, ..Default::default() })]

    #[test]
    fn the_budget_and_the_stages_hold_a_failed_revision_stops_and_a_healthy_fleet_finishes(
        rollout in rollouts(), stages in vec(0..3usize, 1..CLUSTERS as usize), events in vec(events(), 0..1000),
    ) {
        let mut world = World::new(rollout, &stages);
        for event in &events {
            world.happen(event);
            world.schedule();
        }
        world.heal_and_ship();
    }
}
