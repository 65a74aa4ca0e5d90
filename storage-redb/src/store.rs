//! The public store handle and its options.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use hookwright::store::{Clock, StoreResult, SystemClock};

use crate::error::OpenError;
use crate::file::DatabaseSource;
use crate::snapshot::Snapshot;
use crate::tables::Tables;
use crate::writer_handle::WriterHandle;
use crate::writer_thread::Writer;

/// A store in one file, which only one process can have open. Clones share it.
///
/// Every write is durable before it returns, and concurrent writes share one commit.
#[derive(Clone)]
pub struct RedbStore(pub(crate) Executor);

/// Runs a store's calls.
#[derive(Clone)]
pub(crate) enum Executor {
    Writer(Arc<WriterHandle>),
    Snapshot(Arc<Snapshot>),
}

/// Options for opening a [`RedbStore`].
#[derive(Clone)]
#[must_use]
pub struct RedbOptions {
    cache_bytes: usize,
    clock: Arc<dyn Clock>,
}

impl RedbStore {
    /// Opens the file at `path`, or creates it with owner-only permissions. It blocks while it verifies the whole file.
    ///
    /// # Errors
    /// The file is locked, corrupt, not a store or of a newer format, or an I/O operation fails.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, OpenError> {
        Self::options().open(path)
    }

    /// Returns the default options.
    pub fn options() -> RedbOptions {
        RedbOptions { cache_bytes: 16 << 20, clock: Arc::new(SystemClock) }
    }

    /// Returns the number of commits since the file was opened.
    #[doc(hidden)]
    pub fn commits(&self) -> u64 {
        if let Executor::Writer(writer) = &self.0 { writer.status.commit_count.load(Relaxed) } else { 0 }
    }

    pub(crate) async fn run_call<T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut Tables<'_>) -> StoreResult<T> + Send + 'static,
    ) -> StoreResult<T> {
        match &self.0 {
            Executor::Writer(writer) => writer.run_call(|_, tables| call(tables)).await,
            Executor::Snapshot(snapshot) => Arc::clone(snapshot).run_call(call).await,
        }
    }
}

impl RedbOptions {
    /// Sets the size of the page cache. Default: 16 MiB.
    pub fn cache_bytes(self, cache_bytes: usize) -> Self {
        Self { cache_bytes, ..self }
    }

    /// Sets the clock for retry delays, leases and retention.
    pub fn clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock, ..self }
    }

    /// Opens the file at `path` with these options.
    pub fn open(self, path: impl AsRef<Path>) -> Result<RedbStore, OpenError> {
        self.open_source(std::path::absolute(&path).map_err(|error| OpenError::from_cause(path.as_ref(), error))?)
    }

    pub(crate) fn open_source(self, source: impl DatabaseSource) -> Result<RedbStore, OpenError> {
        let path = source.get_path().to_owned();
        let writer = Writer::open(Box::new(source), self.cache_bytes, self.clock)?;
        let handle = WriterHandle::spawn_thread(writer).map_err(|error| OpenError::from_cause(&path, error))?;
        Ok(RedbStore(Executor::Writer(Arc::new(handle))))
    }
}

impl fmt::Debug for RedbStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedbStore").finish_non_exhaustive()
    }
}

impl fmt::Debug for RedbOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedbOptions").field("cache_bytes", &self.cache_bytes).finish_non_exhaustive()
    }
}
