//! The conformance suite on redb.

mod harness;

hookwright_conformance::suite!(harness::RedbHarness, also[durable]);
