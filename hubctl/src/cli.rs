//! The commands.

use clap::{CommandFactory, FromArgMatches};

use crate::{apply, connect, delete, output, render, status, token};

/// Delivers Kubernetes configuration to a fleet of clusters, and shows how it stands.
#[derive(clap::Parser)]
#[command(name = "hubctl", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connect: connect::Options,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Deliver a file or directory, as a Bundle of its name
    Apply(apply::Options),
    /// Show how every Bundle stands, or one on each of its clusters
    Status(status::Options),
    /// Delete a Bundle, and so remove its objects from every cluster
    Delete(delete::Options),
    /// Print the YAML that a cluster would get, without a hub
    Render(render::Options),
    /// Manage the tokens that agents join with
    #[command(subcommand)]
    Token(token::Command),
    /// Print Fairlead's CustomResourceDefinitions
    #[command(after_help = "Example:\n  hubctl crds | kubectl apply --server-side -f -")]
    Crds,
}

pub async fn run() -> anyhow::Result<()> {
    let Cli { command, connect } = Cli::from_arg_matches(&with_variables(Cli::command()).get_matches())?;
    match command {
        Command::Apply(options) => apply::run(options, &connect).await,
        Command::Status(options) => status::run(options, &connect.open().await?).await,
        Command::Delete(options) => delete::run(options, &connect.open().await?).await,
        Command::Render(options) => render::run(&options),
        Command::Token(command) => token::run(command, &connect.open().await?).await,
        Command::Crds => output::documents(fairlead_shared::api::crds().iter().map(|crd| (None, crd))),
    }
}

/// Lets each `--some-flag` be given as `FAIRLEAD_SOME_FLAG` too.
fn with_variables(command: clap::Command) -> clap::Command {
    command.mut_subcommands(with_variables).mut_args(|argument| match argument.get_long() {
        Some(flag) => {
            let variable = format!("FAIRLEAD_{}", flag.to_uppercase().replace('-', "_"));
            argument.env(variable)
        }
        None => argument,
    })
}
