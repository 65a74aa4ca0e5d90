//! Tests of behaviour that is specific to the Postgres store, with one module for each topic.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod connecting;
mod faults;
mod host;
mod nodes;
mod opening;
mod outbox;
mod outbox_keys;
mod plans;
mod privileges;
mod rewinds;
mod sql_rules;
