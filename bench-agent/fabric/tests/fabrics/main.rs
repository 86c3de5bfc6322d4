//! Planning and judging, on fabrics whose faults are known.

mod accounts;
mod evidence;
#[path = "../../benches/accuracy/fabric.rs"]
mod fabric;
mod findings;
mod messages;
mod rounds;
mod scenes;
#[path = "../../benches/accuracy/score.rs"]
mod score;

use fabric::Fault;

/// The first runs of the benchmark's cases.
#[test]
fn simulated_fabrics_meet_their_aims() {
    for (size, runs) in [(8, 100), (32, 30), (128, 4), (1024, 2)] {
        let faults = [Fault::None, Fault::Slow(1), Fault::Cut, Fault::Slow(2), Fault::DeadPair, Fault::Flaky];
        for fault in faults.into_iter().take(if size > 128 { 3 } else { 6 }) {
            let score = score::score(size, fault, runs, score::ours);
            assert!(score.meets_its_aims(fault) && score.most_rounds <= 24, "{size} nodes, {fault:?}: {score:?}");
        }
    }
}
