//! A small set of seeds that runs with the test suite.

use std::collections::BTreeSet;

use hookwright_simulation::Run;

#[test]
fn every_invariant_holds_under_every_kind_of_fault() {
    let mut counter_names = BTreeSet::<&str>::new();
    for seed in 0..300 {
        let run = Run::from_seed(seed);
        assert_eq!(run.check_invariants(), Ok(()), "see: cargo run --bin simulate -- --from {seed} --seeds 1 --show");
        counter_names.extend(run.get_counters().keys());
    }
    let node_faults = ["crashes", "freezes past the lease", "clock jumps"];
    let store_faults = ["store calls that took effect late", "hints lost", "rewinds of the store", "fences"];
    for fault in node_faults.into_iter().chain(store_faults) {
        assert!(counter_names.contains(fault), "no seed had {fault}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..30 {
        assert!(Run::from_seed(seed) == Run::from_seed(seed), "two runs of seed {seed} differ");
    }
}
