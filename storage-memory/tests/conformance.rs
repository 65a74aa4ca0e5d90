//! The conformance suite on the memory store.

mod harness;

hookwright_conformance::suite!(harness::MemoryHarness, also[shared]);
