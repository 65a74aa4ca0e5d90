//! The benchmark: the whole engine on a backend, through the Rust API, to a verifying receiver over loopback TLS.
//!
//! A backend runs it from a `benches/` target with `harness = false` whose `main` calls [`main`].

mod large_store;
mod soak;
mod testbed;
mod workloads;

use workloads::WORKLOADS;

use crate::harness::Harness;

/// Runs the workloads named on the command line (by default, all) and prints a table of results. Two long benchmarks
/// run only when named: `crowded` uses a store with millions of rows, and `soak` runs ten minutes with short retention.
///
/// # Panics
/// If a delivery is missing, duplicated or out of order, or has an invalid signature.
pub fn main<H: Harness>() {
    let names: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    match &names.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["crowded"] => runtime.block_on(large_store::run_benchmark::<H>()),
        ["soak"] => runtime.block_on(soak::run_benchmark::<H>()),
        names => {
            let valid_names = WORKLOADS.map(|workload| workload.name);
            let is_valid = names.iter().all(|name| valid_names.contains(name));
            assert!(is_valid, "expected crowded, soak, or any of {valid_names:?}");
            let selected = WORKLOADS.into_iter().filter(|workload| names.is_empty() || names.contains(&workload.name));
            runtime.block_on(workloads::run_benchmark::<H>(selected));
        }
    }
}
