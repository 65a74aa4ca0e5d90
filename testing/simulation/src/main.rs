//! The simulation's command line.

use std::collections::BTreeMap;
use std::process::ExitCode;

use clap::Parser;
use hookwright_simulation::Run;

/// Runs the engine with seeded fault injection, and stops at the first seed that violates an invariant
#[derive(Parser)]
struct Args {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// The number of seeds
    #[arg(long, default_value_t = 1000)]
    seeds: u64,
    /// Print the scenario and the full history of each seed
    #[arg(long)]
    show: bool,
}

fn main() -> ExitCode {
    let (Args { from, seeds, show }, mut totals) = (Args::parse(), BTreeMap::<_, u64>::new());
    for seed in from..from.saturating_add(seeds) {
        let run = Run::from_seed(seed);
        if show {
            println!("{run:#?}");
        }
        if let Err(violation) = run.check_invariants() {
            println!("seed {seed} violated an invariant: {violation}");
            return ExitCode::FAILURE;
        }
        run.get_counters().iter().for_each(|(name, count)| *totals.entry(*name).or_default() += count);
    }
    println!("{seeds} seeds satisfied every invariant");
    totals.iter().for_each(|(name, count)| println!("{count:>12} {name}"));
    ExitCode::SUCCESS
}
