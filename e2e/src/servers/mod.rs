//! What a hub fetches from: real servers of charts, git repositories and images, on loopback, behind TLS and a login.

mod charts;
mod front;
mod git;
mod images;

pub use self::{
    charts::ChartServer,
    front::PASSWORD,
    git::{GitServer, SshServer, WorkTree},
    images::{ImageServer, Login},
};
