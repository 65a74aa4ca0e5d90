//! Integration tests of the engine's public API, on the memory store. Each module covers one topic.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod consumers;
mod endpoint_options;
mod fixture;
mod idempotency;
mod input;
mod large_events;
mod lifecycle;
mod maintenance;
mod management;
mod monitoring;
mod network;
mod notices;
mod operations;
mod outbox;
mod retries;
mod rewinds;
mod routing;
mod runtimes;
mod signatures;
mod slow_store;
mod transfer;
