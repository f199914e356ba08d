//! The test bed: real Kubernetes control planes on loopback, and the means to run programs against them.
//!
//! A [`ControlPlane`] is a real API server and controller manager; only the node is simulated. Every child process
//! and every file belongs to one run, which is cleared away however the test binary ends.
//!
//! Methods panic with a message that says what failed, so that tests read as their claims. Those named `try_*` return
//! the failure instead.

pub mod admission;
mod background;
pub mod chaos;
mod clock;
mod control_plane;
mod fleet;
mod node;
mod poll;
mod port;
mod process;
mod programs;
mod relay;
mod run;
mod servers;

pub use clock::Clock;
pub use control_plane::{ControlPlane, Request, Snapshot, shared_member};
pub use fleet::{Agent, Caller, HUB_USER, Hub, Workspace, install_crds, shared_hub};
pub use node::{NODE_NAME, RELEASE_ANNOTATION};
pub use poll::{Observation, consistently, eventually, eventually_within};
pub use port::Port;
pub use process::{Process, output};
pub use programs::{command, in_checkout, program, tool};
pub use relay::Relay;
pub use run::{run_dir, scratch_dir};
pub use servers::{ChartServer, GitServer, ImageServer, Login, PASSWORD, SshServer, WorkTree};

/// For servers on loopback, whatever proxy the environment names.
pub fn http_client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().expect("make an HTTP client")
}
