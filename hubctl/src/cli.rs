//! The commands.

use clap::{CommandFactory, FromArgMatches};

use crate::{
    apply, approve, cluster, connect, dashboard, delete, doctor, drift, exit, get, history, import, join, output, plan,
    render, status, steer, sync, token, why,
};

/// Delivers Kubernetes configuration to a fleet of clusters, and shows how it stands.
#[derive(clap::Parser)]
#[command(name = "hubctl", version, after_help = exit::CODES)]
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
    /// Show what applying a directory would change, and change nothing
    Plan(plan::Options),
    /// Show how the fleet stands, or one Bundle or cluster, worst first
    Status(status::Options),
    /// List clusters, groups, Bundles, Works, GitRepos or ImageScans
    Get(get::Options),
    /// Show what differs where, who changed it and when
    Drift(drift::Options),
    /// Serve a live, read-only page of the fleet on this machine
    Dashboard(dashboard::Options),
    /// Say why a cluster is not Ready at a Bundle's latest revision, and what would move it on
    Why(why::Options),
    /// Look at a GitRepo's repository now
    Sync(sync::Options),
    /// List a Bundle's revisions
    History(history::Options),
    /// Return a Bundle to an earlier revision
    Rollback(history::RollbackOptions),
    /// Let something go ahead that waits for a person
    Approve(approve::Options),
    /// Hold new revisions of a Bundle, on a cluster, or from a GitRepo
    Pause(steer::PauseOptions),
    /// End a pause
    Resume(steer::PauseOptions),
    /// Try a Bundle's latest revision again: its failed Jobs and hooks, and its halted or rolled-back rollout
    Retry(steer::RetryOptions),
    /// Suspend the repair of a Bundle's drift on one cluster
    Hold(steer::HoldOptions),
    /// Delete a Bundle, and so remove its objects from every cluster; or delete a GitRepo
    Delete(delete::Options),
    /// Print the YAML that a cluster would get
    Render(render::Options),
    /// Install the agent on a member, and wait until it has joined
    Join(join::Options),
    /// Take a cluster out of the fleet, deal with its orphans, or save its facts
    #[command(subcommand)]
    Cluster(cluster::Command),
    /// Manage the tokens that agents join with
    #[command(subcommand)]
    Token(token::Command),
    /// Find the usual faults in a set-up, and say how to mend them
    Doctor(doctor::Options),
    /// Turn another system's objects into Fairlead's
    #[command(subcommand)]
    Import(import::Command),
    /// Print a script that completes these commands in a shell
    #[command(after_help = "Example:\n  source <(hubctl completion bash)")]
    Completion { shell: clap_complete::Shell },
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
        Command::Why(options) => why::run(options, &connect.open().await?).await,
        Command::Sync(options) => sync::run(options, &connect.open().await?).await,
        Command::History(options) => history::run(options, &connect.open().await?).await,
        Command::Rollback(options) => history::roll_back(options, &connect.open().await?).await,
        Command::Approve(options) => approve::run(options, &connect.open().await?).await,
        Command::Pause(options) => steer::pause(options, &connect.open().await?, true).await,
        Command::Resume(options) => steer::pause(options, &connect.open().await?, false).await,
        Command::Retry(options) => steer::retry(options, &connect.open().await?).await,
        Command::Hold(options) => steer::hold(options, &connect.open().await?).await,
        Command::Render(options) => render::run(&options, &connect).await,
        Command::Plan(options) => plan::run(options, &connect.open().await?).await,
        Command::Get(options) => get::run(options, &connect.open().await?).await,
        Command::Drift(options) => drift::run(options, &connect.open().await?).await,
        Command::Dashboard(options) => dashboard::run(options, connect.open().await?).await,
        Command::Doctor(options) => doctor::run(options, &connect.open().await?).await,
        Command::Import(command) => import::run(command, &connect).await,
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "hubctl", &mut script);
            output::print(&String::from_utf8(script)?)
        }
        Command::Join(options) => join::run(options, &connect).await,
        Command::Cluster(command) => cluster::run(command, &connect.open().await?).await,
        Command::Token(command) => token::run(command, &connect.open().await?).await,
        Command::Crds => output::documents(fairlead_shared::api::crds().iter().map(|crd| (None, crd))),
    }
}

/// Lets each `--some-flag` be given as `FAIRLEAD_SOME_FLAG` too, unless it names a variable of its own.
fn with_variables(command: clap::Command) -> clap::Command {
    command.mut_subcommands(with_variables).mut_args(|argument| {
        match argument.get_long().filter(|_| argument.get_env().is_none()) {
            Some(flag) => {
                let variable = format!("FAIRLEAD_{}", flag.to_uppercase().replace('-', "_"));
                argument.env(variable)
            }
            None => argument,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_an_example_that_parses() {
        let mut commands = Vec::from_iter(Cli::command().get_subcommands().cloned());
        while let Some(command) = commands.pop() {
            commands.extend(command.get_subcommands().cloned());
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            let examples: Vec<_> = help.lines().filter_map(|line| line.split_once("hubctl ")).map(|it| it.1).collect();
            assert!(!examples.is_empty() || command.has_subcommands(), "{} has no example", command.get_name());
            for example in examples {
                let words = example.split(['#', '|', '>', ')']).next().unwrap().split_whitespace();
                Cli::command().try_get_matches_from(["hubctl"].into_iter().chain(words)).expect(example);
            }
        }
    }
}
