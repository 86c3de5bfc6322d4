//! Drives whole reconciles through seeded random histories, on a cluster that is only a model.
//!
//! `history` says what can happen, `world` makes it happen, `api` is the cluster as the operator sees it, and
//! `invariants` must hold after every step. `ASSAY_SEED` chooses other histories.

mod api;
mod history;
mod invariants;
mod pods;
mod world;

use std::{cell::RefCell, collections::BTreeSet};

use assay_crds::outcome::Reason;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use world::World;

const THREADS: u64 = 4;
const HISTORIES_OF_A_THREAD: u32 = 500;

#[test]
fn no_history_loses_a_target_passes_without_evidence_changes_a_result_or_leaves_a_pod() {
    let seed: u64 = std::env::var("ASSAY_SEED").map_or(1, |seed| seed.parse().unwrap());
    let is_quick = std::env::var_os("ASSAY_QUICK").is_some();
    let histories = HISTORIES_OF_A_THREAD / if is_quick { 5 } else { 1 };
    let threads: Vec<_> =
        (0..THREADS).map(|thread| std::thread::spawn(move || explore(seed * THREADS + thread, histories))).collect();
    let reached: BTreeSet<Reason> = threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect();

    // Otherwise the histories would be too tame to show anything.
    use Reason::*;
    let ends = [PassedOnFallback, BudgetMissed, WrongResult, Cancelled, RunTimedOut, NotRecorded, ReportMissing];
    let faults = [NodeNotFound, PodAltered, PodLost, PodRejected, PodTimedOut, MemberLost, Unschedulable];
    let missed = Vec::from_iter(ends.into_iter().chain(faults).filter(|reason| !reached.contains(reason)));
    // A quick run may miss the rarest.
    assert!(missed.len() <= 2 * usize::from(is_quick), "no history reached {missed:?}");
}

/// Gives the reasons that nodes ended in.
fn explore(seed: u64, histories: u32) -> BTreeSet<Reason> {
    let config =
        Config { cases: histories, rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() };
    let reached = RefCell::new(BTreeSet::new());
    let result = TestRunner::new(config).run(&history::any(), |history| {
        let mut world = World::new(&history.setup);
        history.events.iter().for_each(|event| world.step(event));
        world.settle();
        reached.borrow_mut().extend(world.reasons());
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
    reached.into_inner()
}
