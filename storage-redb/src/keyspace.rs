//! An ordered map of small rows, optimised for commits that change many non-adjacent keys.
//!
//! A commit to a copy-on-write B-tree rewrites a page for each such key, and a batch changes several for each
//! organisation. Changes are therefore written to the [`Journal`], and a read checks the journal before the tree.

use std::ops::Range;

use hookwright::store::{StoreError, StoreResult};
use itertools::EitherOrBoth::{Both, Left, Right};
use itertools::Itertools;
use redb::{AccessGuard, TableDefinition};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::convert_error;
use crate::journal::{Change, Journal};
use crate::keys::Key;
use crate::transaction::{Table, Transaction};

const ROW_TABLE: TableDefinition<&[u8], &[u8]> = TableDefinition::new("rows");

pub(crate) struct Entry<T> {
    pub(crate) key: Key,
    pub(crate) value: T,
}

/// The map within one transaction. If the transaction has changes and doesn't commit, `journal` must be reloaded.
pub(crate) struct Keyspace<'a> {
    transaction: Transaction<'a>,
    tree: Table<'a, &'static [u8]>,
    journal: &'a mut Journal,
    changes: Vec<u8>,
}

impl<'a> Keyspace<'a> {
    pub(crate) fn open(transaction: Transaction<'a>, journal: &'a mut Journal) -> StoreResult<Self> {
        Ok(Self { transaction, tree: transaction.open_table(ROW_TABLE)?, journal, changes: Vec::new() })
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, key: &[u8]) -> StoreResult<Option<T>> {
        match self.journal.overlay.get(key) {
            Some(value) => value.as_deref().map(decode_value).transpose(),
            None => self.tree.get(key)?.map(|value| decode_value(value.value())).transpose(),
        }
    }

    /// Returns a row that another row refers to, so that its absence is corruption.
    pub(crate) fn require<T: DeserializeOwned>(&self, key: &[u8]) -> StoreResult<T> {
        self.get(key)?.ok_or_else(|| StoreError::corrupt("a referenced row is missing"))
    }

    pub(crate) fn contains(&self, key: &[u8]) -> StoreResult<bool> {
        Ok(self.get::<()>(key)?.is_some())
    }

    pub(crate) fn put(&mut self, key: Key, value: &impl Serialize) -> StoreResult<()> {
        let value = postcard::to_extend(value, Vec::with_capacity(128)).map_err(StoreError::corrupt)?;
        self.record_change(key, Some(value.into()))
    }

    pub(crate) fn delete(&mut self, key: Key) -> StoreResult<()> {
        self.record_change(key, None)
    }

    fn record_change(&mut self, key: Key, value: Option<Box<[u8]>>) -> StoreResult<()> {
        let change = Change { key: &key, value: value.as_deref() };
        postcard::to_io(&change, &mut self.changes).map_err(StoreError::corrupt)?;
        self.journal.overlay.insert(key, value);
        Ok(())
    }

    /// Iterates over the rows in `range`, in ascending key order.
    pub(crate) fn scan<T: DeserializeOwned>(
        &self,
        range: Range<Key>,
    ) -> StoreResult<impl Iterator<Item = StoreResult<Entry<T>>>> {
        let stored = self.tree.read_range(&*range.start..&*range.end)?;
        Ok(merge_rows(self.journal.overlay.range(range), stored, false))
    }

    pub(crate) fn scan_reverse<T: DeserializeOwned>(
        &self,
        range: Range<Key>,
    ) -> StoreResult<impl Iterator<Item = StoreResult<Entry<T>>>> {
        let stored = self.tree.read_range(&*range.start..&*range.end)?;
        Ok(merge_rows(self.journal.overlay.range(range).rev(), stored.rev(), true))
    }

    /// Collects the first `limit` rows in `range`, so that the caller can change the map while it iterates over them.
    pub(crate) fn list<T: DeserializeOwned>(&self, range: Range<Key>, limit: usize) -> StoreResult<Vec<Entry<T>>> {
        self.scan(range)?.take(limit).collect()
    }

    pub(crate) fn count_changed_bytes(&self) -> usize {
        self.changes.len()
    }

    /// Appends the changes to the journal, and returns whether there were any.
    pub(crate) fn write_journal(mut self) -> StoreResult<bool> {
        if self.changes.is_empty() {
            return Ok(false);
        }
        self.journal.append_row(&self.changes, self.tree.as_writable()?, self.transaction).map(|()| true)
    }
}

fn merge_rows<'a, T: DeserializeOwned>(
    changed: impl Iterator<Item = (&'a Key, &'a Option<Box<[u8]>>)>,
    stored: impl Iterator<Item = redb::Result<(AccessGuard<'a, &'static [u8]>, AccessGuard<'a, &'static [u8]>)>>,
    is_descending: bool,
) -> impl Iterator<Item = StoreResult<Entry<T>>> {
    let merged = changed.merge_join_by(stored, move |(changed, _), stored| match stored {
        Ok((stored, _)) if is_descending => stored.value().cmp(changed),
        Ok((stored, _)) => changed[..].cmp(stored.value()),
        Err(_) => std::cmp::Ordering::Greater,
    });
    let decode_entry = |key: &[u8], value: &[u8]| Ok(Entry { key: key.into(), value: decode_value(value)? });
    merged.filter_map(move |either| match either {
        Left((key, value)) | Both((key, value), _) => Some(decode_entry(key, value.as_ref()?)),
        Right(Ok((key, value))) => Some(decode_entry(key.value(), value.value())),
        Right(Err(error)) => Some(Err(convert_error(error))),
    })
}

fn decode_value<T: DeserializeOwned>(bytes: &[u8]) -> StoreResult<T> {
    postcard::from_bytes(bytes).map_err(StoreError::corrupt)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};
    use redb::Database;
    use redb::backends::InMemoryBackend;

    use super::*;
    use crate::journal::FLUSH_THRESHOLD_BYTES;

    #[test]
    fn the_map_is_complete_at_every_flush_step_and_the_journal_size_is_bounded() {
        let database = Database::builder().create_with_backend(InMemoryBackend::new()).unwrap();
        let (mut journal, mut expected, mut rng) = (Journal::default(), BTreeMap::new(), StdRng::seed_from_u64(1));
        let (mut interrupted_flushes, mut max_journal_bytes) = (0, 0);
        for commit in 0..1000_u32 {
            let transaction = database.begin_write().unwrap();
            if commit >= 800 || rng.random_bool(0.02) {
                interrupted_flushes += u32::from(journal.flush.is_some());
                journal = Journal::load(Transaction::Write(&transaction)).unwrap();
            }
            let mut map = Keyspace::open(Transaction::Write(&transaction), &mut journal).unwrap();
            let actual = map.scan::<u32>(vec![0]..vec![9]).unwrap().map(Result::unwrap);
            assert_eq!(BTreeMap::from_iter(actual.map(|row| (row.key, row.value))), expected, "commit {commit}");
            for _ in 0..rng.random_range(1..20) {
                let key = vec![rng.random_range(0..4_u8); rng.random_range(1..60)];
                if rng.random_bool(0.3) {
                    expected.remove(&key);
                    map.delete(key).unwrap();
                } else {
                    expected.insert(key.clone(), commit);
                    map.put(key, &commit).unwrap();
                }
            }
            map.write_journal().unwrap();
            let loaded = Journal::load(Transaction::Write(&transaction)).unwrap();
            assert_eq!(loaded.next_row, u64::from(commit) + 1);
            max_journal_bytes = loaded.bytes_since_flush.max(max_journal_bytes);
            transaction.commit().unwrap();
        }
        assert!(interrupted_flushes >= 3, "{interrupted_flushes}");
        assert!(max_journal_bytes < 3 * FLUSH_THRESHOLD_BYTES, "{max_journal_bytes}");
    }
}
