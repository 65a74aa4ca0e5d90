//! The redb store's harness, for the conformance suite and the benchmark.

use std::sync::Arc;

use hookwright::store::{Clock, Store, SystemClock, async_trait};
use hookwright_conformance::Harness;
use hookwright_redb::RedbStore;
use parking_lot::Mutex;
use tempfile::TempDir;

pub(crate) struct RedbHarness {
    last_opened: Mutex<Option<RedbStore>>,
    directory: TempDir,
}

#[async_trait]
impl Harness for RedbHarness {
    /// The directory is under `target`, because the system's temporary directory may be in memory.
    async fn create() -> Self {
        let directory = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).expect("creating a temporary directory");
        Self { last_opened: Mutex::default(), directory }
    }

    async fn open(&self, clock: Option<Arc<dyn Clock>>) -> Arc<dyn Store> {
        let options = RedbStore::options().clock(clock.unwrap_or(Arc::new(SystemClock)));
        let store = options.open(self.directory.path().join("hooks.redb")).expect("the file should open");
        Arc::new(self.last_opened.lock().insert(store).clone())
    }

    /// Counts allocated blocks, because the file is sparse and its length grows in large steps.
    #[cfg(unix)]
    async fn measure_disk_bytes(&self) -> Option<u64> {
        Some(std::os::unix::fs::MetadataExt::blocks(&self.directory.path().join("hooks.redb").metadata().ok()?) * 512)
    }

    async fn count_commits(&self) -> Option<u64> {
        self.last_opened.lock().as_ref().map(RedbStore::commits)
    }
}
