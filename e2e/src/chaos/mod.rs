//! A seeded run that ships changing Bundles to real members while every part of the system keeps failing.
//!
//! [`releases`] decides what the fleet should hold, [`shipping`] stores that on the hub, [`faults`] break the [`world`],
//! and [`checks`] compare the two. The seed fixes the changes and the faults. It cannot fix how they meet what the
//! programs are doing at that moment.

mod chart;
mod checks;
mod faults;
mod releases;
mod shipping;
mod world;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use fairlead_shared::content::Digest;
use futures::future::join_all;
use tokio::time::{Instant, sleep};

use self::{checks::Checks, faults::Fault, releases::Releases, shipping::Shipper, world::World};
pub use self::{checks::Totals, faults::KINDS_OF_FAULT};
use crate::{ControlPlane, Hub, Snapshot, Workspace, eventually_within};

const MEMBERS: [&str; 2] = ["east", "west"];
/// Both the workspace, and where the objects go on each member.
const NAMESPACE: &str = "default";
/// Faults between two checks that everything converges.
const ROUND: usize = 25;
const CONVERGENCE: Duration = Duration::from_secs(180);

pub struct Dice(Digest);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(Digest::of(&seed.to_be_bytes()))
    }

    pub fn roll(&mut self, sides: usize) -> usize {
        self.0 = Digest::of(self.0.bytes());
        (self.0.number() % sides as u64) as usize
    }
}

/// What a run that has passed did.
pub struct Outcome {
    pub faults: BTreeMap<&'static str, usize>,
    pub totals: Totals,
    /// For each round: from the end of its last fault until members and status were right.
    pub recoveries: Vec<Duration>,
}

struct Run<'a> {
    world: &'a World<'a>,
    dice: Dice,
    releases: Releases,
    shipper: Shipper,
    checks: Checks,
    /// One of each member, from the start of the round.
    snapshots: Vec<Snapshot>,
    /// The faults that have begun and not ended.
    lasting: Vec<Fault>,
    /// How often each kind of fault has begun.
    tally: BTreeMap<&'static str, usize>,
}

/// Prints each step and each finding to standard error. Panics at the end if there was a finding, and at once if the
/// fleet does not converge.
pub async fn run(seed: u64, faults: usize) -> Outcome {
    let first = async { Hub::on(Arc::new(ControlPlane::apart().await)).await };
    let (first, members) = tokio::join!(first, join_all(MEMBERS.map(|_| ControlPlane::apart())));
    let (second, workspace) = tokio::join!(first.replica(&[]), Workspace::new(&first, NAMESPACE));
    let world = World::join([&first, &second], &workspace, &members).await;
    let mut run = Run {
        world: &world,
        dice: Dice::new(seed),
        releases: Releases::new(),
        shipper: Shipper::new(&workspace).await,
        checks: Checks::new(&world),
        snapshots: Vec::new(),
        lasting: Vec::new(),
        tally: BTreeMap::new(),
    };

    run.converge().await;
    let mut recoveries = Vec::new();
    for step in 1..=faults {
        let ends_round = step % ROUND == 0 || step == faults;
        run.step(step, ends_round).await;
        if ends_round {
            recoveries.push(run.converge().await);
        }
    }
    Outcome { faults: run.tally, totals: run.checks.conclude(), recoveries }
}

impl Run<'_> {
    async fn step(&mut self, step: usize, ends_round: bool) {
        let changed = self.releases.change(&mut self.dice);
        self.ship().await;
        sleep(Duration::from_millis(self.dice.roll(60) as u64)).await;
        let mut fault = self.pick_fault(step);
        eprintln!("{:.3} step {step}: {changed} changes; {fault}", jiff::Timestamp::now());
        self.begin(&mut fault).await;
        self.lasting.push(fault);
        // Now and then for longer than a keepalive or a Lease, so that those lapse too.
        let pause = if self.dice.roll(60) == 0 { 25_000 } else { self.dice.roll(600) };
        sleep(Duration::from_millis(pause as u64)).await;
        // What a control plane that is down has to tell is read at a later step.
        let _ = self.checks.audit(&self.releases, &self.shipper).await;

        let ending: Vec<_> = self.lasting.extract_if(.., |fault| fault.last_step <= step || ends_round).collect();
        for fault in ending {
            self.end(fault).await;
        }
    }

    async fn ship(&mut self) {
        self.shipper.ship(self.releases.take_edits()).await;
    }

    /// Ends a round, and gives the time that the fleet took to be right again.
    async fn converge(&mut self) -> Duration {
        let began = Instant::now();
        self.releases.add_spares();
        let run = tokio::sync::Mutex::new(&mut *self);
        eventually_within("every member holds what it should, and status says so", CONVERGENCE, || async {
            let run = &mut **run.lock().await;
            run.world.check_programs();
            run.ship().await;
            run.checks.settle(run.world, &run.releases, &run.shipper).await
        })
        .await;
        let recovery = began.elapsed();
        eprintln!("{:.3} converged in {recovery:.1?}", jiff::Timestamp::now());

        self.checks.end_round(self.world, &self.releases).await;
        self.snapshots = join_all(self.world.members.iter().map(ControlPlane::snapshot)).await;
        recovery
    }
}
