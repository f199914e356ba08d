//! Fairlead's real programs on the test bed: a [`Hub`] on its management cluster, a [`Workspace`] there to run `hubctl`
//! in, and an [`Agent`] for each cluster of that workspace.
//!
//! Agents keep their state in namespaces of their own, so many can share one member.

mod agent;
mod caller;
mod hub;
mod workspace;

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

pub use self::{
    agent::Agent,
    caller::Caller,
    hub::{HUB_USER, Hub, install_crds, shared_hub},
    workspace::Workspace,
};
use crate::Port;

/// The body of a successful answer from an admin endpoint.
async fn admin(port: &Port, path: &str) -> Option<String> {
    let (mut connection, mut answer) = (TcpStream::connect(port.addr()).await.ok()?, String::new());
    connection.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.ok()?;
    connection.read_to_string(&mut answer).await.ok()?;
    let (head, body) = answer.split_once("\r\n\r\n")?;
    head.contains(" 200 ").then(|| body.to_owned())
}

/// The sum of the series whose name and labels begin with `series`.
async fn metric(port: &Port, series: &str) -> u64 {
    let metrics = admin(port, "/metrics").await.expect("metrics are served");
    let lines = metrics.lines().filter(|line| line.starts_with(series));
    lines.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum::<f64>() as u64
}
