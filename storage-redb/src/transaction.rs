//! A common interface to the tables of redb's write and read transactions.

use std::borrow::Borrow;

use hookwright::store::{StoreError, StoreResult};
use redb::{
    AccessGuard, Key, KeyRange, Range, ReadOnlyTable, ReadTransaction, ReadableTable, TableDefinition, WriteTransaction,
};

use crate::error::convert_error;

#[derive(Clone, Copy)]
pub(crate) enum Transaction<'a> {
    Write(&'a WriteTransaction),
    Read(&'a ReadTransaction),
}

pub(crate) enum Table<'a, K: Key + 'static> {
    Write(redb::Table<'a, K, &'static [u8]>),
    Read(ReadOnlyTable<K, &'static [u8]>),
}

impl<'a> Transaction<'a> {
    pub(crate) fn open_table<K: Key>(self, definition: TableDefinition<K, &'static [u8]>) -> StoreResult<Table<'a, K>> {
        match self {
            Self::Write(transaction) => transaction.open_table(definition).map(Table::Write),
            Self::Read(transaction) => transaction.open_table(definition).map(Table::Read),
        }
        .map_err(convert_error)
    }
}

impl<'a, K: Key> Table<'a, K> {
    pub(crate) fn get<'k>(
        &self,
        key: impl Borrow<K::SelfType<'k>>,
    ) -> StoreResult<Option<AccessGuard<'_, &'static [u8]>>> {
        match self {
            Self::Write(table) => table.get(key),
            Self::Read(table) => table.get(key),
        }
        .map_err(convert_error)
    }

    pub(crate) fn read_range(&self, keys: impl KeyRange<K>) -> StoreResult<Range<'_, K, &'static [u8]>> {
        match self {
            Self::Write(table) => table.range(keys),
            Self::Read(table) => table.range(keys),
        }
        .map_err(convert_error)
    }

    pub(crate) fn as_writable(&mut self) -> StoreResult<&mut redb::Table<'a, K, &'static [u8]>> {
        match self {
            Self::Write(table) => Ok(table),
            Self::Read(_) => Err(StoreError::corrupt("a snapshot is read-only")),
        }
    }
}
