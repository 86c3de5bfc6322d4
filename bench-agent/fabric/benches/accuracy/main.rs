//! Rounds and accuracy on simulated fabrics, beside two baselines. It fails if an aim of `docs/fabric.md` is missed.
//! An argument chooses one size.

mod baselines;
mod fabric;
mod score;

use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

use assay_fabric::{Evidence, next_round};
use fabric::{Fabric, Fault};
use score::{Score, score};

fn main() -> ExitCode {
    let mut are_met = true;
    println!("Each cell: right, a healthy node blamed, mean rounds (most).\n");
    println!("| nodes | fault | runs | ours | all pairs | retesting the ends |\n|---|---|---|---|---|---|");
    let only: Option<usize> = std::env::args().find_map(|word| word.parse().ok());
    let sizes = [(8, 2000), (32, 1000), (128, 400), (1024, 100)];
    for (size, runs) in sizes.into_iter().filter(|(size, _)| only.is_none_or(|only| only == *size)) {
        let faults =
            [Fault::None, Fault::Slow(1), Fault::Slow(2), Fault::Slow(3), Fault::Cut, Fault::DeadPair, Fault::Flaky];
        for fault in faults {
            let ours = score(size, fault, runs, score::ours);
            // Half a million tests each.
            let all_pairs = score(size, fault, if size > 128 { 2 } else { runs / 10 }, baselines::all_pairs);
            let retest = score(size, fault, runs, baselines::retest_the_ends);
            let mark = if ours.meets_its_aims(fault) { "" } else { " MISSED" };
            println!(
                "| {size} | {fault:?} | {runs} | {}{mark} | {} | {} |",
                cell(&ours),
                cell(&all_pairs),
                cell(&retest)
            );
            are_met &= mark.is_empty();
        }
    }
    let slowest = [Fault::Slow(3), Fault::Cut].map(slowest_planning).into_iter().max().unwrap_or_default();
    println!("\nPlanning a round for 5,000 nodes took {slowest:.0?} at the most.");
    if are_met && slowest < Duration::from_secs(1) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn cell(Score { right, blames_healthy, mean_rounds, most_rounds }: &Score) -> String {
    format!("{:.1}%, {:.1}%, {mean_rounds:.1} ({most_rounds})", 100.0 * right, 100.0 * blames_healthy)
}

fn slowest_planning(fault: Fault) -> Duration {
    let fabric = Fabric::new(5000, fault, false, 1);
    let mut survey = fabric.joined();
    let mut slowest = Duration::ZERO;
    for rounds in 0.. {
        let start = Instant::now();
        let round = next_round(&Evidence::of(&survey), rounds);
        slowest = slowest.max(start.elapsed());
        let Some(round) = round else { break };
        fabric.play(&mut survey, &round, rounds + 1);
    }
    slowest
}
