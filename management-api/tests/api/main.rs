//! Tests that call the routers as a host's HTTP server does. Each module covers one topic.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod access;
mod client;
mod input;
mod pages;
mod routes;
