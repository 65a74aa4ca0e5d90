//! Hookwright's in-memory store, for tests and for events that may be lost when the process ends.
//!
//! It is also the reference backend: plain maps behind one lock, with one file for each trait.

mod endpoints;
mod events;
mod management_writes;
mod queue;
mod state;
mod transfer;

use std::fmt;
use std::sync::Arc;

use hookwright::store::{Clock, Micros, SystemClock};
use parking_lot::Mutex;
use state::State;

/// A store that keeps everything in memory. Clones share it, so several engines can use one.
///
/// ```
/// # use hookwright::{Engine, MasterKey};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> hookwright::Result<()> {
/// let engine = Engine::builder(hookwright_memory::MemoryStore::new(), MasterKey::generate()).start().await?;
/// # engine.shutdown().await }
/// ```
#[derive(Clone)]
pub struct MemoryStore {
    state: Arc<Mutex<State>>,
    clock: Arc<dyn Clock>,
}

impl MemoryStore {
    /// Creates an empty store.
    pub fn new() -> Self {
        Self::with_clock(Arc::new(SystemClock))
    }

    /// Creates an empty store whose waits, leases and retention follow `clock`.
    pub fn with_clock(clock: Arc<dyn Clock>) -> Self {
        Self { state: Arc::default(), clock }
    }

    /// Returns an independent copy of the store that uses the same clock.
    pub fn create_backup(&self) -> Self {
        Self { state: Arc::new(Mutex::new(self.state.lock().clone())), clock: Arc::clone(&self.clock) }
    }

    /// Replaces the contents with those of `backup`, leases included, while engines keep running on the store. It lets
    /// a test simulate a failover to a lagging replica.
    pub fn restore_backup(&self, backup: &Self) {
        let state = backup.state.lock().clone();
        *self.state.lock() = state;
    }

    fn get_time(&self) -> Micros {
        self.clock.now().into()
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").finish_non_exhaustive()
    }
}
