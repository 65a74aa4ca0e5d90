//! The tests and the benchmark that every Hookwright store shares.
//!
//! A backend writes a [`Harness`] and calls [`suite!`] in a test file, which generates one `#[test]` for each case. A
//! case's name is the behaviour that it requires of the store.
//!
//! ```
//! use std::sync::{Arc, OnceLock};
//!
//! use hookwright::store::{Clock, Store, SystemClock, async_trait};
//! use hookwright_conformance::{Harness, suite};
//! use hookwright_memory::MemoryStore;
//!
//! struct Memory(OnceLock<MemoryStore>);
//!
//! #[async_trait]
//! impl Harness for Memory {
//!     async fn create() -> Self {
//!         Self(OnceLock::new())
//!     }
//!
//!     async fn open(&self, clock: Option<Arc<dyn Clock>>) -> Arc<dyn Store> {
//!         let clock = clock.unwrap_or(Arc::new(SystemClock));
//!         Arc::new(self.0.get_or_init(|| MemoryStore::with_clock(clock)).clone())
//!     }
//! }
//!
//! suite!(Memory, also [shared]);
//! # fn main() {}
//! ```
#![allow(clippy::unwrap_used, reason = "a case fails by panicking")]

pub mod benchmark;
#[doc(hidden)]
pub mod cases;
mod faulty_store;
mod fixture;
mod harness;
mod receiver;
mod suite;

#[doc(hidden)]
pub use faulty_store::StoreDecorator;
pub use faulty_store::{FaultyStore, StoreFault};
#[doc(hidden)]
pub use fixture::Fixture;
pub use harness::Harness;
#[doc(hidden)]
pub use receiver::{LocalReceiver, ReceivedRequest};
#[doc(hidden)]
pub use suite::run_case;
