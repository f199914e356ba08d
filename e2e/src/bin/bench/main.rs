//! `make bench`: Fairlead's times beside their floor, which is the same objects written straight to the same API server
//! by a bare client, 16 at a time, in the same run.

mod fleet;
mod measure;
mod member;

use fairlead_e2e::Hub;

#[tokio::main]
async fn main() {
    let hub = Hub::start().await;
    println!("| Work | Floor | Fairlead | Ratio | Also |\n|---|---|---|---|---|");
    member::run(&hub).await;
    fleet::run(&hub).await;
}
