//! The memory store's harness, for the conformance suite and the benchmark.

use std::sync::{Arc, OnceLock};

use hookwright::store::{Clock, Store, async_trait};
use hookwright_conformance::Harness;
use hookwright_memory::MemoryStore;

pub(crate) struct MemoryHarness(OnceLock<MemoryStore>);

#[async_trait]
impl Harness for MemoryHarness {
    async fn create() -> Self {
        Self(OnceLock::new())
    }

    async fn open(&self, clock: Option<Arc<dyn Clock>>) -> Arc<dyn Store> {
        Arc::new(self.0.get_or_init(|| clock.map_or_else(MemoryStore::new, MemoryStore::with_clock)).clone())
    }
}
