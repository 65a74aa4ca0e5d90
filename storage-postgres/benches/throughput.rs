//! The shared benchmark on Postgres.

#[path = "../tests/harness/mod.rs"]
mod harness;

fn main() {
    hookwright_conformance::benchmark::main::<harness::Postgres>();
}
