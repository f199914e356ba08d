//! The lobby under crowds and floods, on a simulated clock.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    time::{Duration, Instant},
};

use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

use super::lobby::{Decision, GRACE, Id, LONGEST_SEATED, LONGEST_WAIT, Limits, Lobby, Origin};

const LIMITS: Limits = Limits { waiting: 32, seats: 8, bytes: 1000 };
const STEP: Duration = Duration::from_millis(100);

struct Connection {
    seated_at: Option<Instant>,
    bytes: usize,
}

/// The open connections, as the decisions alone show them.
struct World {
    lobby: Lobby,
    now: Instant,
    next: Id,
    open: BTreeMap<Id, Connection>,
}

impl World {
    fn new() -> Self {
        Self { lobby: Lobby::new(LIMITS), now: Instant::now(), next: 0, open: BTreeMap::new() }
    }

    fn connect(&mut self, host: u8, speaks: bool) -> Id {
        self.next += 1;
        self.open.insert(self.next, Connection { seated_at: None, bytes: 0 });
        self.lobby.arrive(self.next, IpAddr::from([192, 0, 2, host]).into(), self.now);
        self.pass(Duration::ZERO);
        if speaks {
            self.lobby.speak(self.next);
            self.pass(Duration::ZERO);
        }
        self.next
    }

    fn leave(&mut self, id: Id) {
        self.open.remove(&id);
        self.lobby.leave(id);
    }

    /// Lets time pass, carries out the decisions, and checks the limits.
    fn pass(&mut self, time: Duration) {
        self.now += time;
        for decision in self.lobby.decide(self.now) {
            match decision {
                Decision::Seat(id) => self.open.get_mut(&id).unwrap().seated_at = Some(self.now),
                Decision::Close(id) => assert!(self.open.remove(&id).is_some()),
            }
        }
        let seated = self.seated_for(Duration::ZERO).len();
        assert!(seated <= LIMITS.seats && self.open.len() - seated <= LIMITS.waiting);
        assert!(self.open.values().map(|connection| connection.bytes).sum::<usize>() <= LIMITS.bytes);
    }

    fn seated_for(&self, time: Duration) -> Vec<Id> {
        let has_sat = |connection: &Connection| connection.seated_at.is_some_and(|at| self.now - at >= time);
        self.open.iter().filter(|(_, connection)| has_sat(connection)).map(|(id, _)| *id).collect()
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

    #[test]
    fn the_limits_hold_whatever_happens_and_no_stranger_stays(
        events in vec((0..8u8, any::<u8>(), 0..600usize), 0..400),
    ) {
        let mut world = World::new();
        for (kind, choice, amount) in events {
            let seated = world.seated_for(Duration::ZERO);
            let chosen = seated.get(usize::from(choice) % LIMITS.seats).copied();
            match (kind, chosen) {
                (0, Some(id)) => world.leave(id),
                (1, Some(id)) => {
                    world.open.get_mut(&id).unwrap().bytes += amount;
                    world.lobby.receive(id, amount);
                }
                (2, _) => world.pass(Duration::from_millis(amount as u64)),
                _ => _ = world.connect(choice % 5, amount % 3 > 0),
            }
            world.pass(Duration::ZERO);
        }
        world.pass(LONGEST_WAIT);
        world.pass(LONGEST_SEATED);
        prop_assert!(world.open.is_empty() && world.lobby.is_empty());
    }

    #[test]
    fn no_flood_from_another_address_keeps_an_agent_waiting_or_takes_its_seat(
        flood in vec((0..20usize, any::<bool>()), 150),
        arrival in 0..50usize,
    ) {
        let mut world = World::new();
        let mut agent = None;
        for (step, (count, speaks)) in flood.into_iter().enumerate() {
            for _ in 0..count {
                world.connect(1, speaks);
            }
            if step == arrival {
                agent = Some((world.connect(2, true), world.now));
            }
            world.pass(STEP);
            if let Some((id, since)) = agent {
                prop_assert!(world.open[&id].seated_at.is_some() || world.now - since <= GRACE);
            }
        }
    }

    #[test]
    fn silent_connections_from_its_own_address_do_not_delay_an_agent(silent in 0..200usize) {
        let mut world = World::new();
        for _ in 0..silent {
            world.connect(1, false);
        }
        let agent = world.connect(1, true);
        prop_assert_eq!(world.seated_for(Duration::ZERO), [agent]);
    }

    /// Each agent dials again at once, and its handshake may take much longer than the grace.
    #[test]
    fn a_crowd_of_agents_gets_through_however_slow_its_handshakes(hosts in 1..100u8, handshake in 1..50u32) {
        let mut world = World::new();
        let mut outside = 50;
        let deadline = world.now + STEP * (handshake + 1) * outside as u32;
        while outside > 0 {
            prop_assert!(world.now < deadline, "{outside} are still outside");
            for _ in world.open.len()..outside {
                world.connect(world.next as u8 % hosts, true);
            }
            world.pass(STEP);
            for id in world.seated_for(STEP * handshake) {
                world.leave(id);
                outside -= 1;
            }
        }
    }
}

#[test]
fn an_agent_gets_the_seat_of_a_stalled_connection_from_its_own_address() {
    let mut world = World::new();
    for _ in 0..3 * LIMITS.seats {
        world.connect(1, true);
    }
    let agent = world.connect(1, true);
    for _ in 0..3 {
        world.pass(GRACE);
    }
    assert!(world.open[&agent].seated_at.is_some());
}

#[test]
fn an_ipv6_address_counts_by_its_64_and_a_mapped_one_as_ipv4() {
    let origin = |address: &str| Origin::from(address.parse::<IpAddr>().unwrap());
    assert_eq!(origin("2001:db8:0:1::1"), origin("2001:db8:0:1:ffff::2"));
    assert_ne!(origin("2001:db8:0:1::1"), origin("2001:db8:0:2::1"));
    assert_eq!(origin("::ffff:192.0.2.1"), origin("192.0.2.1"));
    assert_ne!(origin("::ffff:192.0.2.1"), origin("::ffff:192.0.2.2"));
}
