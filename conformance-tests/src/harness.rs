//! The trait through which the suite and the benchmark create and open a backend's store.

use std::sync::Arc;

use hookwright::store::{Clock, Store, async_trait};

/// Owns the storage of one store, such as a temporary file or a schema. Each case has its own, and cases run in
/// parallel.
#[async_trait]
pub trait Harness: Send + Sync + 'static {
    /// Creates empty storage, which is removed when the harness is dropped.
    async fn create() -> Self
    where
        Self: Sized;

    /// Opens the store, which must read the time from `clock` if that is `Some`.
    ///
    /// It is called once, except in the group `durable`, which reopens the store after closing it, and in `shared`,
    /// which has several handles open concurrently.
    async fn open(&self, clock: Option<Arc<dyn Clock>>) -> Arc<dyn Store>;

    /// Returns the number of commits so far, or `None` if the backend can't count them. Used by the benchmark.
    async fn count_commits(&self) -> Option<u64> {
        None
    }

    /// Returns the store's size on disk in bytes, or `None` if it has none. Used by the benchmark.
    async fn measure_disk_bytes(&self) -> Option<u64> {
        None
    }
}
