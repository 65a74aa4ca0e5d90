//! A write-ahead journal of the changes that are not in the B-tree yet: a sorted overlay in memory, and one appended
//! row for each commit on disk.
//!
//! When the journal is long, a flush moves the changes to the tree in key order, so that adjacent keys share page
//! writes. Each commit runs one step of the flush, so no call waits for all of it. Journal rows are deleted only when
//! the flush ends, and replaying them over a partially flushed tree gives the same map.

use std::collections::BTreeMap;

use hookwright::store::{StoreError, StoreResult};
use redb::{Table, TableDefinition};
use serde::{Deserialize, Serialize};

use crate::error::convert_error;
use crate::keys::Key;
use crate::transaction::Transaction;

const JOURNAL_TABLE: TableDefinition<u64, &[u8]> = TableDefinition::new("journal");

/// A flush starts when the journal has grown by this many bytes since the previous flush started.
pub(crate) const FLUSH_THRESHOLD_BYTES: usize = if cfg!(test) { 16 << 10 } else { 2 << 20 };
/// A commit flushes this multiple of the bytes that it adds, so that the flush ends.
const FLUSH_RATIO: usize = 2;
/// The minimum size of a flush step, which is enough to fill a few pages.
const MIN_STEP_BYTES: usize = FLUSH_THRESHOLD_BYTES / 128;

type Tree<'a> = Table<'a, &'static [u8], &'static [u8]>;

/// An element of a journal row. Its fields and their order are part of the file format.
#[derive(Serialize, Deserialize)]
pub(crate) struct Change<'a> {
    pub(crate) key: &'a [u8],
    /// `None` deletes the key.
    pub(crate) value: Option<&'a [u8]>,
}

#[derive(Default)]
pub(crate) struct Journal {
    /// The latest [`Change::value`] of each key.
    pub(crate) overlay: BTreeMap<Key, Option<Box<[u8]>>>,
    /// The number of the next journal row. Each commit with changes increments it.
    pub(crate) next_row: u64,
    pub(crate) bytes_since_flush: usize,
    pub(crate) flush: Option<Flush>,
}

pub(crate) struct Flush {
    /// When the flush ends, the tree contains all journal rows below this number.
    end_row: u64,
    next_key: Key,
}

impl Journal {
    pub(crate) fn load(transaction: Transaction<'_>) -> StoreResult<Self> {
        let mut journal = Self::default();
        for row in transaction.open_table(JOURNAL_TABLE)?.read_range(..)? {
            let (number, changes) = row.map_err(convert_error)?;
            let mut changes = changes.value();
            journal.next_row = number.value() + 1;
            journal.bytes_since_flush += changes.len();
            while !changes.is_empty() {
                let (Change { key, value }, rest) = postcard::take_from_bytes(changes).map_err(StoreError::corrupt)?;
                journal.overlay.insert(key.into(), value.map(Into::into));
                changes = rest;
            }
        }
        Ok(journal)
    }

    /// Appends a row of encoded `changes`, which the overlay already contains, and runs one step of the flush.
    pub(crate) fn append_row(
        &mut self,
        changes: &[u8],
        tree: &mut Tree<'_>,
        transaction: Transaction<'_>,
    ) -> StoreResult<()> {
        // Opening the file restarts the flush, so a host with only short runs would never complete an incremental one.
        let is_overdue = self.bytes_since_flush >= 2 * FLUSH_THRESHOLD_BYTES;
        let step_bytes = if is_overdue { usize::MAX } else { (changes.len() * FLUSH_RATIO).max(MIN_STEP_BYTES) };
        if self.flush.is_none() && self.bytes_since_flush >= FLUSH_THRESHOLD_BYTES {
            (self.flush, self.bytes_since_flush) = (Some(Flush { end_row: self.next_row, next_key: Key::new() }), 0);
        }
        let mut table = transaction.open_table(JOURNAL_TABLE)?;
        let rows = table.as_writable()?;
        rows.insert(self.next_row, changes).map_err(convert_error)?;
        self.next_row += 1;
        self.bytes_since_flush += changes.len();

        let Some(Flush { end_row, next_key }) = self.flush.take() else { return Ok(()) };
        match self.run_flush_step(next_key, step_bytes, tree)? {
            Some(next_key) => self.flush = Some(Flush { end_row, next_key }),
            None => rows.retain_in(..end_row, |_, _| false).map_err(convert_error)?,
        }
        Ok(())
    }

    /// Moves about `step_bytes` of changes to `tree`. Returns the `start` of the next step, or `None` at the end.
    fn run_flush_step(&mut self, start: Key, mut step_bytes: usize, tree: &mut Tree<'_>) -> StoreResult<Option<Key>> {
        for (key, value) in self.overlay.extract_if(start.., |_, _| true) {
            match &value {
                Some(value) => tree.insert(&*key, &**value).map_err(convert_error)?,
                None => tree.remove(&*key).map_err(convert_error)?,
            };
            step_bytes = step_bytes.saturating_sub(key.len() + value.map_or(0, |value| value.len()));
            if step_bytes == 0 {
                return Ok(Some(key));
            }
        }
        Ok(None)
    }
}
