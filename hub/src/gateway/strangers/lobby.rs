//! Which strangers' connections are served, wait or are closed. This is pure: the caller supplies the time.
//!
//! A connection waits, at the cost of its file descriptor alone, until it has sent something and a **seat** is free.
//! Only in a seat is it read from. Whatever is scarce is taken from the address that holds most of it.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
    net::{IpAddr, Ipv6Addr},
    time::{Duration, Instant},
};

/// An agent gives up on a connection that has not been answered for this long.
pub const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// For a handshake and a hello, over a slow link.
pub const LONGEST_SEATED: Duration = Duration::from_secs(20);
/// No seat is taken away for another's sake before this, so that a crowd of agents does not push itself out.
pub const GRACE: Duration = Duration::from_secs(2);

pub type Id = u64;

/// What counts as one caller's address. An IPv6 host can choose any address of its /64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Origin(IpAddr);

impl From<IpAddr> for Origin {
    fn from(address: IpAddr) -> Self {
        match address.to_canonical() {
            IpAddr::V6(address) => Self(Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into()),
            address => Self(address),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub waiting: usize,
    pub seats: usize,
    /// Of all that the seated have sent, since a message is kept in memory until it is whole.
    pub bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    Seat(Id),
    Close(Id),
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Silent,
    Queued,
    Seated,
}

/// Sorts the oldest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    since: Instant,
    id: Id,
}

#[derive(Clone, Copy)]
struct Stranger {
    origin: Origin,
    stage: Stage,
    turn: Turn,
    bytes: usize,
}

/// What one address holds.
#[derive(Default)]
struct Share {
    silent: BTreeSet<Turn>,
    queued: BTreeSet<Turn>,
    seated: BTreeSet<Turn>,
    bytes: usize,
}

impl Share {
    fn at(&mut self, stage: Stage) -> &mut BTreeSet<Turn> {
        match stage {
            Stage::Silent => &mut self.silent,
            Stage::Queued => &mut self.queued,
            Stage::Seated => &mut self.seated,
        }
    }

    fn waiting(&self) -> usize {
        self.silent.len() + self.queued.len()
    }
}

pub struct Lobby {
    limits: Limits,
    strangers: HashMap<Id, Stranger>,
    by_origin: HashMap<Origin, Share>,
    /// What all addresses hold together.
    all: Share,
}

impl Lobby {
    pub fn new(limits: Limits) -> Self {
        Self { limits, strangers: HashMap::new(), by_origin: HashMap::new(), all: Share::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.strangers.is_empty()
    }

    pub fn arrive(&mut self, id: Id, origin: Origin, now: Instant) {
        self.insert(Stranger { origin, stage: Stage::Silent, turn: Turn { since: now, id }, bytes: 0 });
    }

    /// The connection has something to be read, so it needs a seat.
    pub fn speak(&mut self, id: Id) {
        if let Some(stranger) = self.remove(id) {
            self.insert(Stranger { stage: Stage::Queued, ..stranger });
        }
    }

    pub fn receive(&mut self, id: Id, bytes: usize) {
        if let Some(stranger) = self.remove(id) {
            self.insert(Stranger { bytes: stranger.bytes + bytes, ..stranger });
        }
    }

    /// The connection has closed, or is no stranger's any more.
    pub fn leave(&mut self, id: Id) {
        self.remove(id);
    }

    /// For a connection whose known call has ended. It is being read from, so it has a seat even if none is free.
    pub fn come_back(&mut self, id: Id, origin: Origin, now: Instant) {
        self.insert(Stranger { origin, stage: Stage::Seated, turn: Turn { since: now, id }, bytes: 0 });
    }

    /// What follows from the events so far, and from the time.
    pub fn decide(&mut self, now: Instant) -> Vec<Decision> {
        let mut decisions = Vec::new();
        while let Some(id) = self.overdue(now).or_else(|| self.too_heavy()) {
            self.remove(id);
            decisions.push(Decision::Close(id));
        }
        while let Some(next) = self.next_in_line() {
            if self.all.seated.len() >= self.limits.seats {
                let Some(id) = self.gives_way_to(next.origin, now) else { break };
                self.remove(id);
                decisions.push(Decision::Close(id));
            }
            self.remove(next.turn.id);
            self.insert(Stranger { stage: Stage::Seated, turn: Turn { since: now, ..next.turn }, ..next });
            decisions.push(Decision::Seat(next.turn.id));
        }
        while let Some(id) = self.one_too_many() {
            self.remove(id);
            decisions.push(Decision::Close(id));
        }
        decisions
    }

    fn overdue(&self, now: Instant) -> Option<Id> {
        let all = &self.all;
        let stages = [(&all.silent, LONGEST_WAIT), (&all.queued, LONGEST_WAIT), (&all.seated, LONGEST_SEATED)];
        stages.into_iter().find_map(|(turns, longest)| {
            let oldest = turns.first()?;
            (now - oldest.since >= longest).then_some(oldest.id)
        })
    }

    fn too_heavy(&self) -> Option<Id> {
        if self.all.bytes <= self.limits.bytes {
            return None;
        }
        let share = self.by_origin.values().max_by_key(|share| (share.bytes, share.seated.first()))?;
        share.seated.iter().map(|turn| turn.id).max_by_key(|id| self.strangers[id].bytes)
    }

    /// A silent connection goes first. Among those that have spoken, the newest goes, so that the queue moves.
    fn one_too_many(&self) -> Option<Id> {
        if self.all.waiting() <= self.limits.waiting {
            return None;
        }
        let rank = |share: &&Share| {
            (share.waiting(), share.silent.first().copied().map(Reverse), share.queued.last().copied())
        };
        let share = self.by_origin.values().max_by_key(rank)?;
        share.silent.first().or(share.queued.last()).map(|turn| turn.id)
    }

    /// The longest in the queue, of the address that has the fewest seats.
    fn next_in_line(&self) -> Option<Stranger> {
        if self.all.queued.is_empty() {
            return None;
        }
        let heads = self.by_origin.values().filter_map(|share| Some((share.seated.len(), *share.queued.first()?)));
        let (_, turn) = heads.min()?;
        Some(self.strangers[&turn.id])
    }

    /// Whose seat a connection from `origin` may take.
    ///
    /// The oldest quarter of the seats is never taken. So some agents get through even while the hub is so busy that
    /// no handshake ends within [`GRACE`], and each that does protects the next.
    fn gives_way_to(&self, origin: Origin, now: Instant) -> Option<Id> {
        let first_unprotected = *self.all.seated.iter().nth(self.limits.seats / 4)?;
        let candidates = self.by_origin.values().filter_map(|share| {
            let oldest = share.seated.range(first_unprotected..).next()?;
            Some((share.seated.len(), Reverse(*oldest)))
        });
        let (seats, Reverse(turn)) = candidates.max()?;
        let may_take = seats >= self.by_origin[&origin].seated.len() && now - turn.since >= GRACE;
        may_take.then_some(turn.id)
    }

    fn insert(&mut self, stranger: Stranger) {
        for share in [self.by_origin.entry(stranger.origin).or_default(), &mut self.all] {
            share.at(stranger.stage).insert(stranger.turn);
            share.bytes += stranger.bytes;
        }
        self.strangers.insert(stranger.turn.id, stranger);
    }

    fn remove(&mut self, id: Id) -> Option<Stranger> {
        let stranger = self.strangers.remove(&id)?;
        let own = self.by_origin.get_mut(&stranger.origin)?;
        for share in [&mut *own, &mut self.all] {
            share.at(stranger.stage).remove(&stranger.turn);
            share.bytes -= stranger.bytes;
        }
        if own.waiting() == 0 && own.seated.is_empty() {
            self.by_origin.remove(&stranger.origin);
        }
        Some(stranger)
    }
}
