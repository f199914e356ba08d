//! hubctl: Fairlead's command line. It works through the management cluster's API server, with the user's own rights.
//!
//! Commands that show the fleet read it into one [`fleet::Fleet`], and differ only in how they lay that out.

mod apply;
mod approve;
mod cli;
mod cluster;
mod connect;
mod dashboard;
mod delete;
mod doctor;
mod drift;
mod exit;
mod fleet;
mod get;
mod history;
mod import;
mod join;
mod labels;
mod output;
mod plan;
mod presence;
mod proposal;
mod render;
mod request;
mod status;
mod steer;
mod sync;
mod token;
mod wait;
mod why;

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::process::ExitCode {
    exit::code(cli::run().await)
}
