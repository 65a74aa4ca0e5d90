//! The store contract. A backend implements [`EventStore`], [`DeliveryQueue`] and [`EndpointRepo`].
//!
//! Hosts don't need this module. The `hookwright-conformance` crate tests every obligation stated here.
//!
//! # Rules for every method
//!
//! 1. **Atomicity and durability.** Each item of a batch is atomic, and durable before the call returns. Results are in
//!    the order of the items, and an item sees the effects of the items before it.
//! 2. **Idempotency.** After [`StoreError::Unavailable`], any item may have committed or may still commit. The engine
//!    retries the call unchanged, so every write detects a retry: by its [`Receipt`], its event ids or its
//!    [checkpoint number](Checkpoint::number).
//! 3. **One clock.** The engine passes delays as durations, and the store adds them to its own time.
//! 4. **Due lanes.** A lane is due when it [has work](Lane::has_work), its [`not_before`](Lane::not_before) has passed and
//!    it has no unexpired lease. Every write to a lane updates this under the lane's lock.
//! 5. **Monotonic counters.** Feed positions, lane positions and sequence numbers are never reset, and never recomputed
//!    from the remaining rows. A store that detects lost writes returns [`StoreError::Rewound`].
//! 6. **Opaque bytes.** The engine encodes, versions and seals every [`Bytes`] value. A store returns it unchanged.
//! 7. **Tenant isolation.** A lane, event or receipt is found only under the organisation that owns it.
//! 8. **Cancellation safety.** The engine may drop a call's future at any await point. That must not leave a lock held.
//!
//! # How the contract grows
//!
//! Structs are `#[non_exhaustive]`: a backend reads their fields and builds them with `new`, whose parameters don't
//! change. A new field has a default that keeps the present behaviour. A new obligation is a provided method, or a
//! variant of [`Mutation`], [`Row`] or [`Listing`], for which an older backend returns [`StoreError::unsupported`]. Only the
//! feature that needs the obligation then fails on that backend.

#![allow(missing_docs, reason = "a field has no comment if its name and type say everything")]

mod support;
mod traits;
mod types;

pub use async_trait::async_trait;
pub use bytes::Bytes;
pub use support::*;
pub use traits::*;
pub use types::*;

pub use crate::clock::{Clock, Micros, SystemClock};
pub use crate::model::{DeliveryRow, FailedDelivery, Lane, LaneAction, LaneId, Progress, TerminalFailure};
