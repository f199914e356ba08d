use clap::Parser;

#[tokio::main]
async fn main() -> std::process::ExitCode {
    let options = fairlead_hub::Options::parse();
    let logs = fairlead_shared::server::Logs::start();
    fairlead_shared::server::exit(fairlead_hub::run(options, logs).await.map_err(Into::into))
}
