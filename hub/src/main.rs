use clap::Parser;

#[tokio::main]
async fn main() -> std::process::ExitCode {
    let options = fairlead_hub::Options::parse();
    fairlead_shared::server::init_logs();
    fairlead_shared::server::exit(fairlead_hub::run(options).await.map_err(Into::into))
}
