//! Loopback ports that stay ours while the server on them restarts.
//!
//! They come from below the ephemeral range, where no outgoing connection lands. The lock on a TCP port is the UDP
//! port of the same number: other tests and other runs see it, and the kernel releases it however we end.

use std::fmt;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::atomic::{AtomicU32, Ordering};

use tokio::net::TcpSocket;

const FIRST: u16 = 20_000;
const COUNT: u32 = 10_000;

/// A port that is reserved until dropped. It displays as `127.0.0.1:N`.
#[derive(Debug)]
pub struct Port {
    addr: SocketAddr,
    _lock: UdpSocket,
}

impl Port {
    pub fn reserve() -> Self {
        // Runs start far apart and never step back, so a leftover client does not meet a stranger on a released port.
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let start = std::process::id().wrapping_mul(997) % COUNT;
        (0..COUNT)
            .map(|_| FIRST + ((start + NEXT.fetch_add(1, Ordering::Relaxed)) % COUNT) as u16)
            .find_map(|number| Self::claim((Ipv4Addr::LOCALHOST, number).into()).ok())
            .unwrap_or_else(|| panic!("none of the {COUNT} loopback ports from {FIRST} is free"))
    }

    fn claim(addr: SocketAddr) -> io::Result<Self> {
        let lock = UdpSocket::bind(addr)?;
        // The probe does not listen: a child that another thread is forking could hold a listener open for a moment.
        let probe = TcpSocket::new_v4()?;
        probe.set_reuseaddr(true)?;
        probe.bind(addr)?;
        Ok(Self { addr, _lock: lock })
    }

    pub fn number(&self) -> u16 {
        self.addr.port()
    }

    pub fn addr(&self) -> SocketAddr {
        self.addr
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.addr.fmt(f)
    }
}
