//! The shared benchmark on redb.

#[path = "../tests/harness/mod.rs"]
mod harness;

fn main() {
    hookwright_conformance::benchmark::main::<harness::RedbHarness>();
}
