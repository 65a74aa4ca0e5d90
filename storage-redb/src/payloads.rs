//! Event payloads, keyed by serial number. They bypass the journal, so each is written only once.
//!
//! redb rounds a large value up to a power of two of pages, which can double its size. A payload is therefore split
//! into chunks that fill their pages exactly, and a remainder. A key's top byte is the chunk's index counted from the
//! end, so the remainders are adjacent and share pages.

use hookwright::store::{Bytes, StoreError, StoreResult};
use redb::TableDefinition;
use serde::{Deserialize, Serialize};

use crate::error::convert_error;
use crate::transaction::Table;

pub(crate) const PAYLOAD_TABLE: TableDefinition<u64, &[u8]> = TableDefinition::new("data");
const PAGE_BYTES: usize = 4096;
/// The size of a leaf page with one row, excluding the row's value.
const LEAF_OVERHEAD_BYTES: usize = 16;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct PayloadRef {
    pub(crate) serial: u64,
    chunk_count: u8,
}

impl PayloadRef {
    fn list_keys(self) -> impl Iterator<Item = u64> {
        (0..self.chunk_count).rev().map(move |index| u64::from(index) << 56 | self.serial)
    }
}

pub(crate) struct Payloads<'a>(pub(crate) Table<'a, u64>);

impl Payloads<'_> {
    pub(crate) fn put(&mut self, serial: u64, mut data: &[u8]) -> StoreResult<PayloadRef> {
        let mut chunks = Vec::new();
        while let Some(order) = ((data.len() + LEAF_OVERHEAD_BYTES) / PAGE_BYTES).checked_ilog2() {
            chunks.extend(data.split_off(..(PAGE_BYTES << order) - LEAF_OVERHEAD_BYTES));
        }
        chunks.push(data);
        let payload = PayloadRef { serial, chunk_count: chunks.len() as u8 };
        for (key, chunk) in payload.list_keys().zip(chunks) {
            self.0.as_writable()?.insert(key, chunk).map_err(convert_error)?;
        }
        Ok(payload)
    }

    pub(crate) fn get(&self, payload: PayloadRef) -> StoreResult<Bytes> {
        let get_chunk = |key| self.0.get(key)?.ok_or_else(|| StoreError::corrupt("a payload's chunk is missing"));
        let chunks: Vec<_> = payload.list_keys().map(get_chunk).collect::<StoreResult<_>>()?;
        Ok(chunks.iter().map(|chunk| chunk.value()).collect::<Vec<_>>().concat().into())
    }

    pub(crate) fn delete(&mut self, payload: PayloadRef) -> StoreResult<()> {
        payload.list_keys().try_for_each(|key| self.0.as_writable()?.remove(key).map(drop).map_err(convert_error))
    }
}
