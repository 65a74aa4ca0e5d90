//! The cases, one file per topic. [`suite!`](crate::suite) generates a test for every `pub async fn` in these files.
#![allow(missing_docs, reason = "a case's name is its documentation")]

pub mod append;
pub mod checkpoints;
pub mod claim;
pub mod durable;
pub mod endpoints;
pub mod engine;
pub mod erase;
pub mod feed;
pub mod lane_actions;
pub mod log;
pub mod model;
pub mod outbox;
pub mod prune;
pub mod races;
pub mod receipts;
pub mod registry;
pub mod requeue;
pub mod rewind;
pub mod shared;
pub mod transfer;

/// The imports that the cases share.
mod prelude {
    pub(super) use std::sync::Arc;
    pub(super) use std::time::Duration;

    pub(super) use hookwright::store::*;
    pub(super) use hookwright::test_kit::{ManualClock, Reply, TestKit};
    pub(super) use hookwright::{
        DeliveryStatus, Engine, EngineBuilder, Error, EventId, MasterKey, NewEndpoint, OrgId, StopReason,
    };
    pub(super) use parking_lot::Mutex;

    pub(super) use crate::faulty_store::{FaultyStore, StoreFault};
    pub(super) use crate::fixture::{assertions::*, builders::*, engine::*, store::*};
}
