//! The member cluster, as all Works share it: its kinds, its watches, who claims which object, and with what rights.

pub mod admission;
mod bell;
mod claims;
mod discovery;
mod events;
mod platform;
mod rights;
mod served;
mod watches;

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, Ordering},
};

use fairlead_shared::{kube::Kube, name::Workspace};
use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

pub use self::{
    bell::{Bell, Ring},
    claims::{Claim, Claims},
    discovery::{Discovery, Resource},
    events::{Deed, Events, Note},
    platform::follow_platform,
    rights::{AccountPattern, Actor, Rights, parse_account},
    served::Served,
    watches::{Live, Scope, Seen, Tracker, Watches},
};

use crate::release::Releases;

/// How many objects one Work handles at once.
const WORK_CONCURRENCY: usize = 16;
/// Of all Works together, beside the one turn that each has to itself.
const MEMBER_CONCURRENCY: usize = 3 * WORK_CONCURRENCY;

/// The results of a step for each of a Work's objects, in order. Only the steps under way take memory.
pub async fn for_each<I, F: Future>(objects: Vec<I>, step: impl FnMut(I) -> F) -> Vec<F::Output> {
    let (mut waiting, mut running) = (objects.into_iter().map(step).enumerate(), FuturesUnordered::new());
    let mut results = Vec::new();
    loop {
        let room = WORK_CONCURRENCY - running.len();
        running.extend(waiting.by_ref().take(room).map(|(index, step)| step.map(move |result| (index, result))));
        let Some(result) = running.next().await else { break };
        results.push(result);
    }
    results.sort_unstable_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

pub struct Member {
    /// With the agent's own rights.
    pub kube: Kube,
    pub rights: Rights,
    pub discovery: Discovery,
    pub watches: Watches,
    pub claims: Claims,
    pub events: Events,
    pub releases: Releases,
    pub turns: Semaphore,
    pub metrics: Metrics,
    pub workspaces: Mutex<Workspaces>,
    /// The Lease has not been renewed in time, so another agent may be acting.
    is_cut_off: AtomicBool,
    /// Cancelled before the Lease is given up.
    pub stop: CancellationToken,
}

/// The workspaces whose marks on an object are this agent's.
#[derive(Default)]
pub struct Workspaces {
    /// The one that it has joined.
    pub current: Option<Workspace>,
    /// Those that its records were applied under, which differ if it has since joined another.
    pub recorded: BTreeSet<Workspace>,
}

#[derive(Clone, Default)]
pub struct Metrics {
    pub connected: Gauge,
    deeds: Family<[(&'static str, &'static str); 1], Counter>,
    watches: Gauge,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        registry.register("connected", "1 while the agent has a stream to the hub", metrics.connected.clone());
        registry.register("objects", "What the agent has done to objects", metrics.deeds.clone());
        registry.register("watches", "Open watches on delivered objects", metrics.watches.clone());
        metrics
    }
}

impl Member {
    pub fn new(kube: Kube, rights: Rights, metrics: Metrics) -> Self {
        Self {
            discovery: Discovery::new(kube.clone()),
            watches: Watches::new(kube.clone(), metrics.watches.clone()),
            claims: Claims::default(),
            events: Events::default(),
            releases: Releases::new(kube.clone()),
            turns: Semaphore::new(MEMBER_CONCURRENCY),
            workspaces: Mutex::default(),
            is_cut_off: AtomicBool::new(false),
            stop: CancellationToken::new(),
            kube,
            rights,
            metrics,
        }
    }

    pub fn set_cut_off(&self, is_cut_off: bool) {
        self.is_cut_off.store(is_cut_off, Ordering::Relaxed);
    }

    /// Nothing may be written while this fails.
    pub fn check_lease(&self) -> Result<(), &'static str> {
        if self.is_cut_off.load(Ordering::Relaxed) { Err("the agent cannot renew its Lease") } else { Ok(()) }
    }

    /// Logs, counts and queues as Events what one pass of a Work has done.
    pub fn announce(&self, notes: Vec<Note>) {
        for note in &notes {
            self.metrics.deeds.get_or_create(&[("action", note.deed.reason())]).inc();
        }
        self.events.queue(notes);
    }
}
