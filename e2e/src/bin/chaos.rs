//! `make chaos`: a long run of faults. Its arguments are the seed and how many.

use std::time::Instant;

use fairlead_e2e::chaos::Totals;

#[tokio::main]
async fn main() {
    let number = |position| std::env::args().nth(position)?.parse::<u64>().ok();
    let (seed, faults) = number(1).zip(number(2).filter(|faults| *faults > 0)).expect("usage: chaos SEED FAULTS");
    let (began, mut outcome) = (Instant::now(), fairlead_e2e::chaos::run(seed, faults as usize).await);
    println!("Seed {seed}: passed {faults} faults in {:.0?}\n\n| Fault | Times |\n|---|---|", began.elapsed());
    outcome.faults.iter().for_each(|(fault, times)| println!("| {fault} | {times} |"));
    outcome.recoveries.sort();
    let (rounds, times) = (outcome.recoveries.len(), &outcome.recoveries);
    let Totals { objects, comparisons, ready_works, rolled_out_bundles, texts } = outcome.totals;
    println!("\n{objects} objects kept their UIDs in {comparisons} comparisons.");
    println!("{ready_works} statuses of Works said Ready and {rolled_out_bundles} of Bundles RolledOut, all truly.");
    println!("{texts} stored objects, logs and outputs of hubctl had no password in them.");
    println!("{rounds} recoveries took {:.1?} at the median and {:.1?} at most.", times[rounds / 2], times[rounds - 1]);
}
