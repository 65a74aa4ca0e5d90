//! The thread that owns the file. It runs the queued calls in one transaction, and replies to them after the commit, so
//! no caller observes a write that isn't durable.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use hookwright::store::{Clock, Lane, LeaseTable, StoreError, StoreResult, StoredLaneV2};
use parking_lot::Mutex;
use redb::{Database, ReadableDatabase};

use crate::error::{OpenError, convert_error};
use crate::file::{DatabaseSource, open_database, reopen_database, replace_format_version};
use crate::journal::Journal;
use crate::keys;
use crate::keyspace::Entry;
use crate::tables::{LeaseUndoLog, Tables};
use crate::transaction::Transaction::Write;

const MAX_CALLS_PER_COMMIT: usize = 256;
/// The minimum time between a failure and reopening the file. Calls fail immediately during it.
const REOPEN_DELAY: Duration = Duration::from_millis(250);
/// redb doesn't validate the pages that it reads, and may panic on a corrupt one.
const PANIC_MESSAGE: &str = "a page of the file can't be read";

/// Runs a store call, and returns the reply to send after the commit. A call that fails has already sent its error.
pub(crate) type Call = Box<dyn FnOnce(&Database, &mut Tables<'_>) -> StoreResult<Reply> + Send>;
type Reply = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(crate) struct WriterStatus {
    pub(crate) commit_count: AtomicU64,
    /// The error for calls that are dropped without a reply.
    pub(crate) last_error: Mutex<Option<StoreError>>,
}

pub(crate) struct Writer {
    source: Box<dyn DatabaseSource>,
    cache_bytes: usize,
    clock: Arc<dyn Clock>,
    file: Option<OpenFile>,
    leases: LeaseTable,
    undo_log: LeaseUndoLog,
    pub(crate) status: Arc<WriterStatus>,
}

struct OpenFile {
    database: Database,
    journal: Journal,
}

impl Writer {
    pub(crate) fn open(
        source: Box<dyn DatabaseSource>,
        cache_bytes: usize,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, OpenError> {
        let (path, (leases, undo_log, status)) = (source.get_path().to_owned(), Default::default());
        let mut writer = Self { source, cache_bytes, clock, file: None, leases, undo_log, status };
        let result = catch_unwind(AssertUnwindSafe(|| {
            let database = open_database(&*writer.source, writer.cache_bytes)?;
            writer.load_state(database).map_err(|error| OpenError::from_cause(&path, error))
        }));
        writer.file = Some(result.map_err(|_| OpenError::Damaged { path, source: PANIC_MESSAGE.into() })??);
        Ok(writer)
    }

    pub(crate) fn serve_calls(mut self, receiver: &mpsc::Receiver<Call>) {
        let (path, mut failed_at) = (self.source.get_path().display().to_string(), Instant::now());
        let mut incoming = receiver.iter().peekable();
        // After a failure, the file is reopened only when a call arrives.
        while self.file.is_some() || incoming.peek().is_some() {
            if self.file.is_none() && failed_at.elapsed() < REOPEN_DELAY {
                incoming.next();
                continue;
            }
            // `calls` is lazy: it blocks for the first call after the transaction has begun, which reduces latency.
            let mut calls = incoming.by_ref().take(1).chain(receiver.try_iter()).take(MAX_CALLS_PER_COMMIT);
            // Dropping a reply wakes its caller, so after a failure `replies` must live until `last_error` is set.
            let mut replies = Vec::new();
            let result = catch_unwind(AssertUnwindSafe(|| self.run_batch(&mut calls, &mut replies)));
            match result.unwrap_or_else(|_| Err(StoreError::unavailable(PANIC_MESSAGE))) {
                Ok(0) => break,
                Ok(_) => {}
                Err(error) => {
                    tracing::error!(path, ?error, "a transaction failed, and the store's file will be reopened");
                    let error =
                        if let StoreError::Corrupt(cause) = error { StoreError::Unavailable(cause) } else { error };
                    (*self.status.last_error.lock(), failed_at) = (Some(error), Instant::now());
                }
            }
        }
        if let Some(Err(error)) = self.file.map(|file| file.database.close()) {
            tracing::error!(path, %error, "closing the file failed; it will be repaired when it is next opened");
        }
    }

    /// Returns the number of calls. After an error redb fails every operation, so `file` is retained only on success.
    fn run_batch(&mut self, calls: &mut dyn Iterator<Item = Call>, replies: &mut Vec<Reply>) -> StoreResult<usize> {
        let mut file = match self.file.take() {
            Some(file) => file,
            None => {
                let database = reopen_database(&*self.source, self.cache_bytes);
                self.load_state(database.map_err(StoreError::unavailable)?)?
            }
        };
        let mut call_count = 0;
        self.run_transaction(&mut file, &mut calls.inspect(|_| call_count += 1), replies)?;
        self.undo_log = LeaseUndoLog::default();
        replies.drain(..).for_each(|send_reply| send_reply());
        self.file = Some(file);
        Ok(call_count)
    }

    /// Loads the journal, migrates an older format and schedules the lanes. Its commit makes durable whatever a failed
    /// commit has written.
    fn load_state(&mut self, database: Database) -> StoreResult<OpenFile> {
        let transaction = database.begin_write().map_err(convert_error)?;
        let (mut journal, now) = (Journal::load(Write(&transaction))?, self.clock.now().into());
        self.leases.restore_leases(self.undo_log.list_leases(journal.next_row));
        let mut tables = Tables::open(Write(&transaction), &mut journal, &mut self.leases, &mut self.undo_log, now)?;
        if replace_format_version(&transaction).map_err(convert_error)? == Some(1) {
            // Format 1 didn't store the time of a terminal failure, so its retention counts from this migration.
            let failures = tables.rows.list::<()>(keys::select_all(keys::FAILURE_TAG), usize::MAX)?;
            failures.into_iter().try_for_each(|entry| tables.rows.put(entry.key, &now))?;
        }
        // The file lock guarantees that no other process holds a lease, so no lane has to wait for one to expire.
        for entry in tables.rows.scan::<StoredLaneV2>(keys::select_lanes_after(None))? {
            let Entry { key, value } = entry?;
            if let Some(lane) = Some(value.into()).filter(Lane::has_work) {
                tables.leases.schedule_lane(&keys::decode_lane_id(&key)?, &lane, now);
            }
        }
        tables.write_journal()?;
        transaction.commit().map_err(convert_error)?;
        self.undo_log = LeaseUndoLog::default();
        Ok(OpenFile { database, journal })
    }

    fn run_transaction(
        &mut self,
        OpenFile { database, journal }: &mut OpenFile,
        calls: &mut dyn Iterator<Item = Call>,
        replies: &mut Vec<Reply>,
    ) -> StoreResult<()> {
        self.undo_log.next_row = journal.next_row;
        // Without an open read transaction, redb ends a commit with a second pass that frees the replaced pages.
        // `_reader` defers them to the next commit, which frees them in its only pass.
        let _reader = database.begin_read().map_err(convert_error)?;
        let (transaction, now) = (database.begin_write().map_err(convert_error)?, Default::default());
        let mut tables = Tables::open(Write(&transaction), journal, &mut self.leases, &mut self.undo_log, now)?;
        for call in calls {
            tables.now = self.clock.now().into();
            let bytes_before = tables.rows.count_changed_bytes();
            match call(database, &mut tables) {
                Ok(reply) => replies.push(reply),
                Err(StoreError::Corrupt(_) | StoreError::Rewound)
                    if tables.rows.count_changed_bytes() == bytes_before => {}
                Err(error) => return Err(error),
            }
        }
        if !tables.write_journal()? {
            return transaction.abort().map_err(convert_error);
        }
        self.status.commit_count.fetch_add(1, Relaxed);
        transaction.commit().map_err(convert_error)
    }
}
