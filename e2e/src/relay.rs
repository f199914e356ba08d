//! A network that a test can break: a TCP relay between two loopback ports, which counts what it carries.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::background::Task;
use crate::port::Port;

/// Relays until dropped.
pub struct Relay {
    link: Arc<Link>,
    _task: Task,
    port: Port,
}

#[derive(Default)]
struct Link {
    state: watch::Sender<State>,
    connections: AtomicU64,
    to_server: AtomicU64,
    to_client: AtomicU64,
}

#[derive(Clone, Copy, Default)]
struct State {
    flow: Flow,
    /// Lets a connection notice a cut that was restored before it next ran.
    cuts: u64,
    delay: Duration,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Flow {
    #[default]
    Open,
    Stalled,
    Cut,
}

impl Relay {
    /// Starts a relay to the server on loopback port `server`, which need not be listening yet.
    pub fn to(server: u16) -> Self {
        Self::to_each(vec![server])
    }

    /// As a load balancer with no health checks: each connection goes to the next of these.
    pub fn to_each(servers: Vec<u16>) -> Self {
        let port = Port::reserve();
        let listener = std::net::TcpListener::bind(port.addr()).expect("listen on a reserved port");
        listener.set_nonblocking(true).expect("make the listener non-blocking");
        let link = Arc::<Link>::default();
        let task = Task::spawn(link.clone().serve(listener, servers));
        Self { link, _task: task, port }
    }

    /// Where clients connect.
    pub fn addr(&self) -> SocketAddr {
        self.port.addr()
    }

    /// Closes every connection, and each new one as it arrives.
    pub fn cut(&self) {
        self.link.state.send_modify(|state| *state = State { flow: Flow::Cut, cuts: state.cuts + 1, ..*state });
    }

    /// Keeps connections open but passes nothing on, not even a close: only a timeout can tell.
    pub fn stall(&self) {
        self.link.state.send_modify(|state| state.flow = Flow::Stalled);
    }

    /// Holds up everything that it reads for this long.
    pub fn delay(&self, delay: Duration) {
        self.link.state.send_modify(|state| state.delay = delay);
    }

    /// Ends a cut, a stall or a delay. What a stall held back is delivered.
    pub fn restore(&self) {
        self.link.state.send_modify(|state| (state.flow, state.delay) = Default::default());
    }

    /// How often clients have connected, also during a cut.
    pub fn connections(&self) -> u64 {
        self.link.connections.load(Ordering::Relaxed)
    }

    pub fn bytes_to_server(&self) -> u64 {
        self.link.to_server.load(Ordering::Relaxed)
    }

    pub fn bytes_to_client(&self) -> u64 {
        self.link.to_client.load(Ordering::Relaxed)
    }
}

impl Link {
    async fn serve(self: Arc<Self>, listener: std::net::TcpListener, servers: Vec<u16>) {
        let listener = TcpListener::from_std(listener).expect("register the listener");
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                Some(_) = connections.join_next() => {}
                accepted = listener.accept() => {
                    let Ok((client, _)) = accepted else { continue };
                    let turn = self.connections.fetch_add(1, Ordering::Relaxed) as usize;
                    let server = (Ipv4Addr::LOCALHOST, servers[turn % servers.len()]).into();
                    connections.spawn(self.clone().carry_until_cut(client, server));
                }
            }
        }
    }

    async fn carry_until_cut(self: Arc<Self>, client: TcpStream, server: SocketAddr) {
        let mut state = self.state.subscribe();
        let cuts = state.borrow().cuts;
        tokio::select! {
            biased;
            _ = state.wait_for(|state| state.flow == Flow::Cut || state.cuts != cuts) => {}
            _ = self.carry(client, server) => {}
        }
    }

    async fn carry(&self, mut client: TcpStream, server: SocketAddr) -> io::Result<()> {
        self.open().await;
        let mut server = TcpStream::connect(server).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
        tokio::try_join!(
            self.copy(from_client, to_server, &self.to_server),
            self.copy(from_server, to_client, &self.to_client)
        )?;
        Ok(())
    }

    async fn copy(&self, mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, count: &AtomicU64) -> io::Result<()> {
        let mut buffer = vec![0; 64 * 1024];
        loop {
            let read = from.read(&mut buffer).await;
            let delay = self.state.borrow().delay;
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            self.open().await;
            let bytes = &buffer[..read?];
            if bytes.is_empty() {
                return to.shutdown().await;
            }
            // Counted first, so that whoever has received the bytes finds them in the count.
            count.fetch_add(bytes.len() as u64, Ordering::Relaxed);
            to.write_all(bytes).await?;
        }
    }

    async fn open(&self) {
        self.state.subscribe().wait_for(|state| state.flow == Flow::Open).await.expect("the link holds the sender");
    }
}
