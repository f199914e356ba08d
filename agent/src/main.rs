use clap::Parser;

// The work is waiting for the API server. More threads would only cost memory on a large node.
#[tokio::main(worker_threads = 2)]
async fn main() -> std::process::ExitCode {
    let options = fairlead_agent::Options::parse();
    fairlead_shared::server::Logs::start();
    fairlead_shared::server::exit(fairlead_agent::run(options).await.map_err(Into::into))
}
