//! hubctl: Fairlead's command line. It talks only to the management cluster's API server, with the user's own rights.

mod apply;
mod approve;
mod cli;
mod cluster;
mod connect;
mod delete;
mod history;
mod join;
mod labels;
mod output;
mod render;
mod request;
mod status;
mod steer;
mod sync;
mod token;
mod wait;
mod why;

use std::process::ExitCode;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match cli::run().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if output::is_closed(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::tell(&format!("error: {}", fairlead_shared::text::causes(&*error)));
            ExitCode::FAILURE
        }
    }
}
