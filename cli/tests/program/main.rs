//! Tests that run the built program as a child process, with one module for each topic.
#![cfg(unix)]
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod bootstrap;
mod chaos;
mod developer_commands;
mod erasure;
mod maintenance;
mod postgres_url;
mod process;
mod resource_limits;
mod store_migration;
