//! A TCP connection that tells the lobby what it receives, and fails as soon as the lobby closes it.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::atomic::Ordering,
    task::{Context, Poll, ready},
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};
use tokio_util::sync::WaitForCancellationFutureOwned;
use tonic::transport::server::Connected;

use super::Peer;

pub struct Connection {
    stream: TcpStream,
    peer: Peer,
    closed: Pin<Box<WaitForCancellationFutureOwned>>,
}

impl Connection {
    pub(super) fn new(stream: TcpStream, peer: Peer) -> Self {
        let closed = Box::pin(peer.signals.close.clone().cancelled_owned());
        Self { stream, peer, closed }
    }

    /// Waits until the caller has sent something and has a seat. False if either side closes the connection first.
    pub(super) async fn gets_seat(&self) -> bool {
        let Peer { id, signals, strangers, .. } = &self.peer;
        let waiting = async {
            if !matches!(self.stream.peek(&mut [0]).await, Ok(1)) {
                return false;
            }
            strangers.change(|state| state.lobby.speak(*id));
            signals.seated.notified().await;
            true
        };
        signals.close.run_until_cancelled(waiting).await.unwrap_or(false)
    }

    /// The stream, unless the lobby has closed it. The task is woken when that happens.
    fn open(&mut self, context: &mut Context<'_>) -> io::Result<Pin<&mut TcpStream>> {
        if self.peer.signals.close.is_cancelled() || self.closed.as_mut().poll(context).is_ready() {
            return Err(io::Error::new(io::ErrorKind::ConnectionAborted, "the caller did not show who it is in time"));
        }
        Ok(Pin::new(&mut self.stream))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.peer.strangers.change(|state| {
            state.signals.remove(&self.peer.id);
            state.lobby.leave(self.peer.id);
        });
    }
}

impl Connected for Connection {
    type ConnectInfo = Peer;

    fn connect_info(&self) -> Peer {
        self.peer.clone()
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(self.open(context)?.poll_read(context, buffer))?;
        let Peer { id, signals, strangers, .. } = &self.peer;
        if signals.known_calls.load(Ordering::Relaxed) == 0 {
            strangers.change(|state| state.lobby.receive(*id, buffer.filled().len() - before));
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.open(context)?.poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.open(context)?.poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.open(context)?.poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
