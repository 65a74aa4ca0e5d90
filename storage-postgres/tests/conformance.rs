//! The conformance suite on Postgres.

mod harness;

hookwright_conformance::suite!(harness::Postgres, also[durable, shared]);
