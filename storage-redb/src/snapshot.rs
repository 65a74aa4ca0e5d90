//! A read transaction that serves store calls concurrently with the writer thread.

use std::sync::Arc;

use hookwright::store::{Micros, StoreError, StoreResult};
use parking_lot::Mutex;
use redb::ReadTransaction;
use tokio::task::spawn_blocking;

use crate::journal::Journal;
use crate::tables::Tables;
use crate::transaction::Transaction;

/// While a snapshot exists, redb can't free the pages that later commits replace.
pub(crate) struct Snapshot {
    transaction: ReadTransaction,
    journal: Mutex<Journal>,
    created_at: Micros,
}

impl Snapshot {
    pub(crate) async fn load(transaction: ReadTransaction, created_at: Micros) -> StoreResult<Self> {
        let load_journal = move || {
            let journal = Mutex::new(Journal::load(Transaction::Read(&transaction))?);
            Ok(Self { transaction, journal, created_at })
        };
        spawn_blocking(load_journal).await.map_err(StoreError::unavailable)?
    }

    pub(crate) async fn run_call<T: Send + 'static>(
        self: Arc<Self>,
        call: impl FnOnce(&mut Tables<'_>) -> StoreResult<T> + Send + 'static,
    ) -> StoreResult<T> {
        let run_blocking = move || {
            let (mut journal, (mut leases, mut undo_log)) = (self.journal.lock(), Default::default());
            let transaction = Transaction::Read(&self.transaction);
            let mut tables = Tables::open(transaction, &mut journal, &mut leases, &mut undo_log, self.created_at)?;
            let reply = call(&mut tables)?;
            tables.write_journal().map(|_| reply)
        };
        spawn_blocking(run_blocking).await.map_err(StoreError::unavailable)?
    }
}
