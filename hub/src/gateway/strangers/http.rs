//! The hub's plain HTTP ports, where every caller is a stranger.

use std::{io, net::SocketAddr};

use axum::{
    Router,
    http::{HeaderValue, header::CONNECTION},
    middleware::map_response,
    response::Response,
};
use prometheus_client::metrics::counter::Counter;
use tokio::{net::TcpListener, sync::mpsc};
use tonic::transport::server::Connected;

use super::{Connection, Strangers};

/// Probes, scrapes and webhooks are few, and each is over in a moment.
const MOST_CONNECTIONS: usize = 640;

pub async fn serve_http(listener: TcpListener, routes: Router, closed: Counter) -> io::Result<()> {
    let address = listener.local_addr()?;
    let (sender, connections) = mpsc::channel(1);
    let pass_on = move |connection| {
        let sender = sender.clone();
        async move { _ = sender.send(connection).await }
    };
    // A connection that was kept for the next request could reach its deadline in the middle of that.
    let routes = routes.layer(map_response(async |mut response: Response| {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        response
    }));
    tokio::select! {
        () = Strangers::new(MOST_CONNECTIONS, closed).run(listener, pass_on) => Ok(()),
        failure = axum::serve(Seated { address, connections }, routes).into_future() => failure,
    }
}

struct Seated {
    address: SocketAddr,
    connections: mpsc::Receiver<Connection>,
}

impl axum::serve::Listener for Seated {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Connection, SocketAddr) {
        let Some(connection) = self.connections.recv().await else { return std::future::pending().await };
        let address = connection.connect_info().address;
        (connection, address)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.address)
    }
}
