//! An embeddable webhook delivery engine. A host publishes events, and its customers get them signed, strictly in
//! order per endpoint, retried for three days, and never lost.
//!
//! ```no_run
//! use hookwright::{Engine, MasterKey, NewEndpoint, NewEvent};
//! use hookwright_memory::MemoryStore;
//!
//! # #[tokio::main] async fn main() -> hookwright::Result<()> {
//! let engine = Engine::builder(MemoryStore::new(), MasterKey::generate()).start().await?;
//! let org = engine.org(1);
//! let created = org.create_endpoint(NewEndpoint::new("https://example.com/hooks", ["card.*"])).await?;
//! org.publish(NewEvent::new("card.updated", ("card", "c1"), &serde_json::json!({"title": "Refunds"}))?).await?;
//! engine.shutdown().await?;
//! # Ok(()) }
//! ```
//!
//! | To | See |
//! |---|---|
//! | start and stop an engine | [`Engine`], [`EngineBuilder`], [`Settings`] |
//! | publish events and manage endpoints | [`Org`] |
//! | watch, recover and rekey across organisations | [`Operator`] |
//! | back up, or move to another store | [`transfer`] |
//! | verify deliveries as a receiver | [`receiver`] |
//! | test a host without network or waiting | `test_kit`, with the feature `test-kit` |
//! | write a backend | [`store`] |
//!
//! The stores are in the crates `hookwright-memory`, `hookwright-redb` and `hookwright-postgres`.

mod api;
mod background;
mod clock;
mod cluster;
mod crypto;
mod delivery;
mod dispatch;
mod encoding;
mod entropy;
mod error;
mod event_factory;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod hook;
mod limits;
mod metrics;
mod model;
mod network;
mod policy;
#[cfg(test)]
mod property_tests;
mod publish;
pub mod receiver;
pub mod settings;
pub mod store;
mod store_client;
#[cfg(feature = "test-kit")]
pub mod test_kit;
pub mod transfer;

pub use api::{
    DeliveryFilter, EndpointProblem, EndpointWithSecret, Engine, EngineBuilder, EventDeliveries, FeedFilter,
    NewEndpoint, Operator, Org, ProblemEndpoint, ProblemFilter, Rekeyed, Replay, Replayed, Retried, Stats,
};
pub use clock::{Clock, SystemClock};
pub use crypto::{MasterKey, Secret};
pub use error::{Cause, Error, Resource, Result};
pub use hook::HookError;
pub use jiff::Timestamp;
pub use model::{
    Attempt, Audience, AuditEntry, CatalogEntry, Cursor, Delivery, DeliveryId, DeliveryStatus, Endpoint, EndpointId,
    EndpointSpec, EndpointStatus, Event, EventData, EventId, EventType, Headers, ManagementCall, Mask, NewEvent,
    Notice, NoticeKind, Object, OrgId, Page, PayloadMode, Published, Role, StopReason,
};
pub use policy::{Candidate, Withheld};
pub use serde_json::value::RawValue;
pub use settings::Settings;

/// For `hookwright-api` and the program, which are released with this crate. It may change in any version.
#[doc(hidden)]
pub mod internal {
    pub use crate::error::format_error_chain;
    pub use crate::hook::Hook;
    pub use crate::limits::byte_quota::{ByteQuota, QuotaPermit};
}
