//! One task for each Bundle, and the desk between those tasks and the link.
//!
//! Both directions hold only the latest state: a task that is busy sees the newest order when it looks up, and a link
//! that is slow sends the newest report. So one Work never holds up another.

mod pass;
mod plan;
mod report;
mod stage;
mod worker;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use fairlead_proto as proto;
use fairlead_shared::{
    content::{Blob, Platform},
    name::BundleName,
};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use self::worker::Worker;
use crate::{
    link::Order,
    member::Member,
    record::{Loaded, Records},
};

#[derive(Clone)]
pub struct Works(Arc<Desk>);

struct Desk {
    member: Arc<Member>,
    records: Records,
    state: Mutex<State>,
    news: Notify,
}

#[derive(Default)]
struct State {
    workers: HashMap<BundleName, watch::Sender<Word>>,
    /// The content in each record at start.
    holdings: HashMap<BundleName, Blob>,
    unsent: BTreeMap<BundleName, proto::Report>,
    orphans: BTreeSet<BundleName>,
    member: proto::Member,
}

/// The hub's last word on a Bundle.
#[derive(Clone)]
enum Word {
    None,
    Order(Box<Order>),
    /// It has no Work for it.
    Unknown,
}

impl Works {
    pub fn start(member: Arc<Member>, records: Records, stored: Vec<Loaded>) -> Self {
        let works = Self(Arc::new(Desk { member, records, state: Mutex::default(), news: Notify::new() }));
        // Every Work makes its claims before any runs, or one could take a shared object for its own.
        let workers: Vec<_> = stored.into_iter().map(|loaded| works.worker(loaded)).collect();
        let mut state = works.0.state.lock();
        for worker in workers {
            state.holdings.extend(worker.content().map(|content| (worker.bundle.clone(), content)));
            works.spawn(&mut state, worker);
        }
        drop(state);
        works
    }

    fn worker(&self, (bundle, ledger): Loaded) -> Worker {
        let blank = || self.0.records.blank(bundle.clone());
        match ledger {
            Ok(ledger) => Worker::new(self.0.member.clone(), ledger, None),
            Err(damage) => {
                self.0.member.claims.unknown.get_or_init(|| bundle.clone());
                Worker::new(self.0.member.clone(), blank(), Some(damage))
            }
        }
    }

    fn spawn(&self, state: &mut State, worker: Worker) {
        let (sender, receiver) = watch::channel(Word::None);
        state.workers.insert(worker.bundle.clone(), sender);
        tokio::spawn(self.0.member.stop.clone().run_until_cancelled_owned(worker.run(self.clone(), receiver)));
    }

    pub fn holdings(&self) -> HashMap<BundleName, Blob> {
        std::mem::take(&mut self.0.state.lock().holdings)
    }

    pub fn order(&self, bundle: BundleName, order: Order) {
        let mut state = self.0.state.lock();
        if !state.workers.contains_key(&bundle) {
            self.spawn(&mut state, self.worker((bundle.clone(), Ok(self.0.records.blank(bundle.clone())))));
        }
        state.workers[&bundle].send_replace(Word::Order(Box::new(order)));
    }

    pub fn forget(&self, bundle: &BundleName) {
        self.0.state.lock().workers.get(bundle).map(|worker| worker.send_replace(Word::Unknown));
    }

    pub fn forget_all_but(&self, known: &[BundleName]) {
        let (state, known) = (self.0.state.lock(), BTreeSet::from_iter(known));
        let unknown = state.workers.iter().filter(|(bundle, _)| !known.contains(bundle));
        unknown.for_each(|(_, worker)| _ = worker.send_replace(Word::Unknown));
    }

    /// Waits until there may be something to tell the hub, and takes the reports among it.
    pub async fn news(&self) -> Vec<proto::Report> {
        self.0.news.notified().await;
        std::mem::take(&mut self.0.state.lock().unsent).into_values().collect()
    }

    pub fn member(&self) -> proto::Member {
        let state = self.0.state.lock();
        proto::Member { orphans: state.orphans.iter().map(ToString::to_string).collect(), ..state.member.clone() }
    }

    pub fn set_platform(&self, platform: &Platform, unavailable: Vec<String>) {
        let (blob, member) = (platform.encode(), &mut self.0.state.lock().member);
        member.unavailable_apis = unavailable;
        member.kubernetes_version = platform.version.clone();
        (member.platform, member.platform_digest) = (blob.pack(None).into(), blob.digest().into());
        self.0.news.notify_one();
    }

    pub fn set_unreachable(&self, why: Option<String>) {
        self.0.state.lock().member.unreachable = why;
        self.0.news.notify_one();
    }

    fn publish(&self, bundle: &BundleName, report: proto::Report) {
        self.0.state.lock().unsent.insert(bundle.clone(), report);
        self.0.news.notify_one();
    }

    fn set_orphan(&self, bundle: &BundleName, is_orphan: bool) {
        let orphans = &mut self.0.state.lock().orphans;
        if if is_orphan { orphans.insert(bundle.clone()) } else { orphans.remove(bundle) } {
            self.0.news.notify_one();
        }
    }

    /// Ends a task that has nothing left to keep, unless an order has just come for it.
    fn retire(&self, bundle: &BundleName, words: &watch::Receiver<Word>) -> bool {
        let mut state = self.0.state.lock();
        let is_quiet = !words.has_changed().unwrap_or_default();
        if is_quiet {
            state.workers.remove(bundle);
        }
        is_quiet
    }
}
