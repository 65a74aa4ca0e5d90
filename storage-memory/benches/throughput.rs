//! The shared benchmark on the memory store.

#[path = "../tests/harness/mod.rs"]
mod harness;

fn main() {
    hookwright_conformance::benchmark::main::<harness::MemoryHarness>();
}
