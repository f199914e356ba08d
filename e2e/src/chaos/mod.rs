//! A seeded run that ships changing Bundles to real members while every part of the system keeps failing.
//!
//! The seed fixes the changes and the faults. It cannot fix how they meet what the programs are doing at that moment.

mod faults;
mod releases;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use fairlead_shared::content::Digest;
use futures::future::join_all;

use self::{faults::Fault, releases::Releases};
use crate::{Agent, ControlPlane, Hub, Relay, Workspace, eventually_within};

const MEMBERS: [&str; 2] = ["east", "west"];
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
#[derive(Default)]
pub struct Outcome {
    pub faults: BTreeMap<&'static str, usize>,
    /// Of objects on a member whose UID was followed, and how often one was compared.
    pub objects: usize,
    pub comparisons: usize,
    /// For each round: from the end of its last fault until members and status were right.
    pub recoveries: Vec<Duration>,
}

struct World<'a> {
    hubs: [&'a Hub; 2],
    members: &'a [ControlPlane],
    links: Vec<Relay>,
    agents: Vec<Agent<'a>>,
}

/// Panics at the first claim that does not hold.
pub async fn run(seed: u64, faults: usize) -> Outcome {
    let first = async { Hub::on(Arc::new(ControlPlane::apart().await)).await };
    let (first, members) = tokio::join!(first, join_all(MEMBERS.map(|_| ControlPlane::apart())));
    let (second, workspace) = tokio::join!(first.replica(&[]), Workspace::new(&first, "default"));
    let links: Vec<_> =
        MEMBERS.iter().map(|_| Relay::to_each(vec![first.listen.number(), second.listen.number()])).collect();
    let join =
        |index: usize| workspace.join_with(&members[index], links[index].addr(), MEMBERS[index], "env=chaos", &[]);
    let agents = join_all((0..MEMBERS.len()).map(join)).await;
    let world = World { hubs: [&first, &second], members: &members, links, agents };

    let (mut dice, mut outcome, mut releases) =
        (Dice::new(seed), Outcome::default(), Releases::new(&workspace, &members));
    converge(&world, &mut releases).await;
    // Each with the step after which it ends.
    let mut lasting: Vec<(Fault, usize)> = Vec::new();
    for step in 1..=faults {
        releases.change(&mut dice);
        releases.ship().await;
        tokio::time::sleep(Duration::from_millis(dice.roll(60) as u64)).await;
        let fault = Fault::pick(&mut dice, &Vec::from_iter(lasting.iter().map(|(fault, _)| *fault)));
        fault.begin(&world);
        *outcome.faults.entry(fault.name()).or_default() += 1;
        lasting.push((fault, step + dice.roll(3)));
        // Now and then for longer than a keepalive or a Lease, so that those lapse too.
        let pause = if dice.roll(60) == 0 { 25_000 } else { dice.roll(900) };
        tokio::time::sleep(Duration::from_millis(pause as u64)).await;
        releases.audit().await;

        let is_last = step % ROUND == 0 || step == faults;
        lasting.extract_if(.., |(_, end)| *end <= step || is_last).for_each(|(fault, _)| fault.end(&world));
        if is_last {
            outcome.recoveries.push(converge(&world, &mut releases).await);
        }
    }
    (outcome.objects, outcome.comparisons) = releases.followed();
    outcome
}

async fn converge(world: &World<'_>, releases: &mut Releases<'_>) -> Duration {
    let began = tokio::time::Instant::now();
    let releases = tokio::sync::Mutex::new(releases);
    eventually_within("every member holds what it should, and status says so", CONVERGENCE, || async {
        world.check_programs();
        releases.lock().await.settle().await
    })
    .await;
    began.elapsed()
}
