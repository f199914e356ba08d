//! The live state of the objects that Works care about.
//!
//! A [`Tracker`] follows one object. Trackers of a kind share one watch, which starts with the first and stops with the
//! last. Answers to our own requests go into the same place as watch events, and resourceVersions decide which is newer.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use fairlead_shared::{
    json,
    kube::{
        ApiError, Kube, ordinal,
        watch::{Event, Head},
    },
    object::{JOB, ObjectId},
};
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use serde_json::Value;
use tokio::sync::SetOnce;
use tokio_util::{sync::CancellationToken, sync::DropGuard};

use super::{Bell, Resource, Ring};
use crate::apply::marks;

/// An API server that is starting refuses a request or two. More than that is a kind that cannot be watched.
const REFUSALS_BORNE: u32 = 3;

/// An object as the API server last showed it. It is kept as text, which takes a tenth of the memory of a tree.
#[derive(Debug)]
pub struct Live(Box<[u8]>);

impl Live {
    pub fn new(text: &[u8]) -> Arc<Self> {
        Arc::new(Self(text.into()))
    }

    pub fn object(&self) -> Result<Value, ApiError> {
        Ok(json::parse(&self.0)?)
    }
}

#[derive(Clone, Debug, Default)]
pub enum Seen {
    #[default]
    Unknown,
    Absent,
    Present(Arc<Live>),
    /// It was deleted, or has lost our label. This is its last state.
    Left(Arc<Live>),
}

/// Which of a kind's objects a watch is for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    /// Those with our label, in every namespace.
    Managed,
    /// All of one namespace, for objects without our label that may be many.
    Namespace(String),
    /// One object.
    Named(String, String),
}

impl Scope {
    pub fn named(id: &ObjectId) -> Self {
        Self::Named(id.namespace.clone(), id.name.clone())
    }
}

type WatchKey = (Arc<Resource>, Scope);

pub struct Watches {
    kube: Kube,
    open: Mutex<HashMap<WatchKey, Weak<Watch>>>,
    count: Gauge,
}

struct Watch {
    resource: Arc<Resource>,
    scope: Scope,
    state: Arc<State>,
    _stop: DropGuard,
}

#[derive(Default)]
struct State {
    cells: Mutex<Cells>,
    /// The first list has ended, well or badly.
    started: SetOnce<()>,
}

#[derive(Default)]
struct Cells {
    by_place: HashMap<(String, String), Cell>,
    refusals: u32,
    broken: Option<ApiError>,
}

#[derive(Default)]
struct Cell {
    seen: Seen,
    /// Nothing older than this is news.
    version: u64,
    bells: Vec<Bell>,
}

pub struct Tracker {
    watch: Arc<Watch>,
    place: (String, String),
    bell: Bell,
}

impl Watches {
    pub fn new(kube: Kube, count: Gauge) -> Self {
        Self { kube, open: Mutex::default(), count }
    }

    pub fn track(&self, resource: &Arc<Resource>, scope: Scope, id: &ObjectId, bell: &Bell) -> Tracker {
        let mut open = self.open.lock();
        let key = (resource.clone(), scope);
        let running = open.get(&key).and_then(Weak::upgrade);
        let (is_new, stop) = (running.is_none(), CancellationToken::new());
        let watch = running.unwrap_or_else(|| {
            let (resource, scope) = key.clone();
            Arc::new(Watch { resource, scope, state: Arc::default(), _stop: stop.clone().drop_guard() })
        });
        let place = (id.namespace.clone(), id.name.clone());
        watch.state.cells.lock().by_place.entry(place.clone()).or_default().bells.push(bell.clone());
        if is_new {
            open.retain(|_, watch| watch.strong_count() > 0);
            open.insert(key, Arc::downgrade(&watch));
            self.spawn(&watch, stop);
        }
        Tracker { watch, place, bell: bell.clone() }
    }

    fn spawn(&self, watch: &Watch, stop: CancellationToken) {
        let path = match &watch.scope {
            Scope::Managed => watch.resource.collection("").labels(marks::MANAGED),
            Scope::Namespace(namespace) => watch.resource.collection(namespace),
            Scope::Named(namespace, name) => watch.resource.collection(namespace).named(name),
        };
        let (kube, state, count) = (self.kube.clone(), watch.state.clone(), self.count.clone());
        // Our own objects are kept even before a Work asks for them, so that a restart costs one list per kind.
        let keep_all = watch.scope == Scope::Managed;
        tokio::spawn(async move {
            count.inc();
            let follow = kube.follow_all(&path, |event| {
                state.cells.lock().watched(&event, keep_all);
                if matches!(event, Event::Synced(_) | Event::Failed(_)) {
                    let _ = state.started.set(());
                }
            });
            stop.run_until_cancelled(follow).await;
            count.dec();
        });
    }
}

impl Cells {
    fn watched(&mut self, event: &Event, keep_all: bool) {
        match *event {
            // A list is believed even if it goes back in time, which is what a restored etcd looks like.
            Event::Listing => self.by_place.values_mut().for_each(|cell| cell.version = 0),
            Event::Listed(text) | Event::Changed(text) | Event::Left(text) => {
                let Ok(head) = Head::of(text) else { return };
                let place = (head.namespace, head.name);
                if keep_all {
                    self.by_place.entry(place.clone()).or_default();
                }
                let Some(cell) = self.by_place.get_mut(&place) else { return };
                let seen = if let Event::Left(_) = event { Seen::Left } else { Seen::Present };
                if cell.observe(seen(Live::new(text)), &head.resource_version) {
                    cell.ring(Ring::Seen, None);
                }
                if cell.bells.is_empty() && !matches!(cell.seen, Seen::Present(_)) {
                    self.by_place.remove(&place);
                }
            }
            Event::Synced(_) => {
                self.doubt(|cell| cell.version == 0);
                self.refusals = 0;
                self.set_broken(None);
            }
            Event::Failed(error) if error.is_not_found() => self.doubt(|_| true),
            Event::Failed(error) => {
                self.refusals += u32::from(error.status().is_some());
                if self.refusals >= REFUSALS_BORNE {
                    self.set_broken(Some(error.clone()));
                }
            }
        }
    }

    /// An object that a list no longer shows may be gone, or may only have lost our label.
    fn doubt(&mut self, is_doubtful: impl Fn(&Cell) -> bool) {
        self.by_place.retain(|_, cell| {
            if is_doubtful(cell) && matches!(cell.seen, Seen::Present(_)) {
                cell.seen = Seen::Unknown;
                cell.ring(Ring::Seen, None);
                return !cell.bells.is_empty();
            }
            true
        });
    }

    fn set_broken(&mut self, error: Option<ApiError>) {
        if self.broken.is_some() != error.is_some() {
            self.broken = error;
            self.by_place.values().for_each(|cell| cell.ring(Ring::Forced, None));
        }
    }
}

impl Cell {
    /// Returns whether this was news.
    fn observe(&mut self, seen: Seen, resource_version: &str) -> bool {
        let version = ordinal(resource_version);
        // The answer to a write that removes our label, or the last finalizer, has the version of the event for it.
        let is_same_state =
            matches!((&self.seen, &seen), (Seen::Present(_), Seen::Present(_)) | (Seen::Left(_), Seen::Left(_)));
        let is_news = version.is_none_or(|version| version > self.version || version == self.version && !is_same_state);
        if is_news {
            (self.seen, self.version) = (seen, version.unwrap_or(1));
        }
        is_news
    }

    fn ring(&self, ring: Ring, except: Option<&Bell>) {
        self.bells.iter().filter(|bell| except.is_none_or(|except| !except.is(bell))).for_each(|bell| bell.ring(ring));
    }
}

impl Tracker {
    pub fn resource(&self) -> &Arc<Resource> {
        &self.watch.resource
    }

    pub fn scope(&self) -> &Scope {
        &self.watch.scope
    }

    /// Waits for the watch's first list, which spares a request for each object that is in it.
    pub async fn started(&self) {
        self.watch.state.started.wait().await;
    }

    pub fn seen(&self) -> Seen {
        self.with_cell(|cell| cell.seen.clone())
    }

    /// Why changes to this object would go unnoticed, if they would.
    pub fn broken(&self) -> Option<ApiError> {
        self.watch.state.cells.lock().broken.clone()
    }

    /// The object or its absence, if the watch can say.
    pub fn known(&self) -> Option<Option<Arc<Live>>> {
        match self.seen() {
            _ if self.broken().is_some() => None,
            Seen::Present(live) => Some(Some(live)),
            Seen::Absent => Some(None),
            Seen::Unknown | Seen::Left(_) => None,
        }
    }

    /// The object as the API server has it now.
    pub async fn refresh(&self, kube: &Kube) -> Result<Option<Arc<Live>>, ApiError> {
        let before = self.with_cell(|cell| cell.version);
        let path = self.resource().collection(&self.place.0).join(&self.place.1);
        let Some(text) = kube.read_object(&path).await? else {
            // Unless an event has come since. A watch for our label would not show someone else creating the object,
            // but every write says which version it expects, so that is found out in time.
            // A Job's last state stays, since nothing else says how it ended.
            let is_evidence = |cell: &Cell| self.resource().kind == JOB.1 && matches!(cell.seen, Seen::Left(_));
            self.with_cell(|cell| (cell.version == before && !is_evidence(cell)).then(|| cell.seen = Seen::Absent));
            return Ok(None);
        };
        Ok(Some(self.answered(&text)))
    }

    /// Takes in the object from the answer to a request, and returns it.
    pub fn answered(&self, text: &[u8]) -> Arc<Live> {
        let (live, version) = (Live::new(text), Head::of(text).unwrap_or_default().resource_version);
        self.with_cell(|cell| {
            if cell.observe(Seen::Present(live.clone()), &version) {
                cell.ring(Ring::Seen, Some(&self.bell));
            }
            // If the watch was quicker, its copy is the one to share.
            match &cell.seen {
                Seen::Present(known) if known.0 == live.0 => known.clone(),
                _ => live,
            }
        })
    }

    /// For when a request has shown that what we know is out of date.
    pub fn doubt(&self) {
        self.with_cell(|cell| cell.seen = Seen::Unknown);
    }

    fn with_cell<T>(&self, use_it: impl FnOnce(&mut Cell) -> T) -> T {
        use_it(self.watch.state.cells.lock().by_place.get_mut(&self.place).expect("a cell stays while it has a bell"))
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        let is_unwanted = self.with_cell(|cell| {
            cell.bells.iter().position(|bell| bell.is(&self.bell)).map(|index| cell.bells.swap_remove(index));
            cell.bells.is_empty() && !(self.watch.scope == Scope::Managed && matches!(cell.seen, Seen::Present(_)))
        });
        let mut cells = self.watch.state.cells.lock();
        if is_unwanted && cells.by_place.get(&self.place).is_some_and(|cell| cell.bells.is_empty()) {
            cells.by_place.remove(&self.place);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;
    use tokio::{
        io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
        net::TcpListener,
    };

    /// A client whose one request is answered as an API server does when the object `migrate` is gone.
    async fn answering_not_found() -> Kube {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async move {
            let (mut stream, _) = listener.accept().await.unwrap();
            let mut request = BufReader::new(&mut stream).lines();
            while request.next_line().await.unwrap().is_some_and(|line| !line.is_empty()) {}
            let status = json!({"reason": "NotFound", "details": {"name": "migrate"}}).to_string();
            let answer = format!("HTTP/1.1 404 Not Found\r\ncontent-length: {}\r\n\r\n{status}", status.len());
            stream.write_all(answer.as_bytes()).await.unwrap();
        });
        Kube::new(kube::Config::new(url.parse().unwrap()), "test").unwrap()
    }

    /// What is known of an object after its watch has shown it leave, and a read has then found nothing. A real API
    /// server gives this order only by chance.
    async fn seen_after_a_late_read(group: &str, kind: &str, plural: &str) -> Seen {
        let names = json!({"kind": kind, "plural": plural});
        let crd = json!({"spec": {"group": group, "names": names, "versions": [{"name": "v1", "served": true}]}});
        let watch = Arc::new(Watch {
            resource: Arc::new(Resource::of_crd(&crd).unwrap()),
            scope: Scope::Managed,
            state: Arc::default(),
            _stop: CancellationToken::new().drop_guard(),
        });
        let tracker = Tracker { watch, place: (String::new(), "migrate".into()), bell: Bell::new(&Arc::default()) };
        let last = json!({"metadata": {"name": "migrate", "resourceVersion": "7"}, "status": {"succeeded": 1}});
        {
            let mut cells = tracker.watch.state.cells.lock();
            cells.by_place.entry(tracker.place.clone()).or_default().bells.push(tracker.bell.clone());
            cells.watched(&Event::Left(&json::bytes(&last)), true);
        }
        assert!(tracker.refresh(&answering_not_found().await).await.unwrap().is_none());
        tracker.seen()
    }

    #[tokio::test]
    async fn a_jobs_last_state_survives_a_read_that_finds_it_gone() {
        let Seen::Left(last) = seen_after_a_late_read("batch", "Job", "jobs").await else {
            panic!("the Job's last state was forgotten");
        };
        assert_eq!(last.object().unwrap()["status"]["succeeded"], 1);
        assert!(matches!(seen_after_a_late_read("apps", "Deployment", "deployments").await, Seen::Absent));
    }
}
