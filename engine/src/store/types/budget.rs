//! Limits on the size of a read.

use super::{Row, StoreResult};

/// The limit on event data in the result of one claim or lane read. Lanes past it get no deliveries, and the engine
/// reads them again.
pub const MAX_REPLY_BYTES: usize = 16 << 20;

/// A limit on the rows that one call returns.
///
/// Rows are taken while both `items` and `bytes` are above zero, so such a budget yields one row of any size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct Budget {
    /// The remaining number of rows.
    pub items: usize,
    /// The remaining bytes of row data.
    pub bytes: usize,
}

impl Budget {
    /// Whether another row may be taken.
    pub fn has_capacity(&self) -> bool {
        self.items > 0 && self.bytes > 0
    }

    /// Subtracts a row of `size` bytes, and returns whether there was capacity for it.
    pub fn take_row(&mut self, size: usize) -> bool {
        let had_capacity = self.has_capacity();
        *self = Self { items: self.items.saturating_sub(1), bytes: self.bytes.saturating_sub(size) };
        had_capacity
    }

    /// Like [`take_row`](Self::take_row), and also subtracts from `reply_bytes`, the remainder of [`MAX_REPLY_BYTES`].
    pub fn take_row_within(&mut self, size: usize, reply_bytes: &mut usize) -> bool {
        let is_taken = *reply_bytes > 0 && self.take_row(size);
        *reply_bytes = reply_bytes.saturating_sub(if is_taken { size } else { 0 });
        is_taken
    }

    /// Collects the first `rows` of a [`Listing`](super::Listing) that fit in the budget.
    pub fn collect_rows(mut self, rows: impl Iterator<Item = StoreResult<Row>>) -> StoreResult<Vec<Row>> {
        rows.take_while(|row| match row {
            Ok(Row::Receipt { receipt, .. }) => self.take_row(receipt.response.len()),
            Ok(Row::Outbox { row, .. }) => self.take_row(row.encoded.len()),
            _ => self.take_row(0),
        })
        .collect()
    }
}
