//! Bounds the connections of callers that the hub does not know.
//!
//! Anyone can finish a handshake, so a connection is a stranger's except while a call on it has shown a right to be
//! here. The [`lobby`] decides about strangers. This file accepts their connections and carries those decisions out.

mod connection;
mod http;
mod lobby;
#[cfg(test)]
mod properties;

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Notify,
    time::sleep,
};
use tokio_util::sync::CancellationToken;

use self::lobby::{Decision, Id, Limits, Lobby};
pub use self::{connection::Connection, http::serve_http};

const MOST_BYTES: usize = 64 << 20;
const TICK: Duration = Duration::from_millis(100);

pub struct Strangers {
    state: Mutex<State>,
    /// Wakes the clock, which stands still while there are no strangers.
    arrived: Notify,
    closed: Counter,
}

struct State {
    lobby: Lobby,
    next: Id,
    /// Of each open connection that has not been told to close.
    signals: HashMap<Id, Arc<Signals>>,
}

#[derive(Default)]
struct Signals {
    seated: Notify,
    close: CancellationToken,
    /// How many of its calls are known to have a right to be here. It changes only under the lock of the state.
    known_calls: AtomicUsize,
}

/// The far end of one connection.
#[derive(Clone)]
pub struct Peer {
    pub address: SocketAddr,
    id: Id,
    signals: Arc<Signals>,
    strangers: Arc<Strangers>,
}

/// Keeps a connection out of the strangers' limits for as long as it lives.
pub struct KnownCall(Peer);

impl Strangers {
    /// They get at most a quarter of the hub's file descriptors. `closed` counts the connections that are ended here.
    pub fn new(most_connections: usize, closed: Counter) -> Arc<Self> {
        let connections = file_limit().map_or(most_connections, |files| most_connections.min(files / 4));
        let seats = connections.div_ceil(5);
        let lobby = Lobby::new(Limits { waiting: connections - seats, seats, bytes: MOST_BYTES });
        let state = State { lobby, next: 0, signals: HashMap::new() };
        Arc::new(Self { state: Mutex::new(state), arrived: Notify::new(), closed })
    }

    /// Accepts connections for ever. Each that gets a seat is passed to `serve`, in a task of its own.
    pub async fn run<F>(
        self: Arc<Self>,
        listener: TcpListener,
        serve: impl Fn(Connection) -> F + Clone + Send + 'static,
    ) where
        F: Future<Output = ()> + Send + 'static,
    {
        let strangers = self.clone();
        let accepting = async move {
            loop {
                let (stream, address) = accept(&listener).await;
                let connection = Connection::new(stream, strangers.enter(address));
                let serve = serve.clone();
                tokio::spawn(async move {
                    if connection.gets_seat().await {
                        // Boxed, so that a connection that only waits does not carry the room for a handshake.
                        Box::pin(serve(connection)).await;
                    }
                });
                // The tasks that have been told to close must get to do so, however fast new connections come.
                tokio::task::yield_now().await;
            }
        };
        tokio::join!(accepting, self.keep_time());
    }

    async fn keep_time(&self) {
        loop {
            if self.state.lock().lobby.is_empty() {
                self.arrived.notified().await;
            }
            sleep(TICK).await;
            self.change(|_| ());
        }
    }

    fn enter(self: &Arc<Self>, address: SocketAddr) -> Peer {
        let signals = Arc::<Signals>::default();
        let id = self.change(|state| {
            state.next += 1;
            state.signals.insert(state.next, signals.clone());
            state.lobby.arrive(state.next, address.ip().into(), Instant::now());
            state.next
        });
        self.arrived.notify_one();
        Peer { address, id, signals, strangers: self.clone() }
    }

    /// Makes a change, and carries out what follows from it.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let result = change(&mut state);
        for decision in state.lobby.decide(Instant::now()) {
            match decision {
                Decision::Seat(id) => {
                    if let Some(signals) = state.signals.get(&id) {
                        signals.seated.notify_one();
                    }
                }
                Decision::Close(id) => {
                    if let Some(signals) = state.signals.remove(&id) {
                        signals.close.cancel();
                        self.closed.inc();
                    }
                }
            }
        }
        result
    }
}

impl Peer {
    pub fn known_call(&self) -> KnownCall {
        self.strangers.change(|state| {
            self.signals.known_calls.fetch_add(1, Ordering::Relaxed);
            state.lobby.leave(self.id);
        });
        KnownCall(self.clone())
    }

    /// For another replica, which keeps its connection between calls.
    pub fn trust_for_good(&self) {
        let _call = self.known_call();
        self.strangers.change(|_| self.signals.known_calls.fetch_add(1, Ordering::Relaxed));
    }
}

impl Drop for KnownCall {
    fn drop(&mut self) {
        let Peer { address, id, signals, strangers } = &self.0;
        strangers.change(|state| {
            let was_last = signals.known_calls.fetch_sub(1, Ordering::Relaxed) == 1;
            if was_last && state.signals.contains_key(id) {
                state.lobby.come_back(*id, address.ip().into(), Instant::now());
                strangers.arrived.notify_one();
            }
        });
    }
}

async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok((stream, address)) if stream.set_nodelay(true).is_ok() => return (stream, address),
            // The caller has hung up already, which must not hold up the next.
            Ok(_) => {}
            Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => {}
            // Usually out of file descriptors, which trying again at once cannot mend.
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(TICK).await;
            }
        }
    }
}

/// How many files this process may have open, where Linux says so.
fn file_limit() -> Option<usize> {
    let limits = std::fs::read_to_string("/proc/self/limits").ok()?;
    let line = limits.lines().find_map(|line| line.strip_prefix("Max open files"))?;
    line.split_whitespace().next()?.parse().ok()
}
