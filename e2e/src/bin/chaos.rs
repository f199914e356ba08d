//! `make chaos`: a long run of faults. Its arguments are the seed and how many.

use std::time::Instant;

#[tokio::main]
async fn main() {
    let number = |position| std::env::args().nth(position)?.parse::<u64>().ok();
    let (seed, faults) = number(1).zip(number(2).filter(|faults| *faults > 0)).expect("usage: chaos SEED FAULTS");
    let (began, mut outcome) = (Instant::now(), fairlead_e2e::chaos::run(seed, faults as usize).await);
    println!("Seed {seed}: passed {faults} faults in {:.0?}\n\n| Fault | Times |\n|---|---|", began.elapsed());
    outcome.faults.iter().for_each(|(fault, times)| println!("| {fault} | {times} |"));
    outcome.recoveries.sort();
    let (rounds, times) = (outcome.recoveries.len(), &outcome.recoveries);
    println!("\n{} objects kept their UIDs in {} comparisons.", outcome.objects, outcome.comparisons);
    println!("{rounds} recoveries took {:.1?} at the median and {:.1?} at most.", times[rounds / 2], times[rounds - 1]);
}
