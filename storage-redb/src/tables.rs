//! The store's state within one transaction, and the lookups and updates that several traits use.

use std::ops::Range;

use hookwright::store::{
    Bytes, DeliveryRow, Lane, LaneId, LeaseTable, Micros, OutboxRow, SavedLease, StoreResult, StoredLaneV2,
    StoredReceipt, TerminalFailure, Topic,
};
use hookwright::{EndpointId, OrgId};
use itertools::Itertools;

use crate::journal::Journal;
use crate::keys::{self, Key};
use crate::keyspace::{Entry, Keyspace};
use crate::payloads::{PAYLOAD_TABLE, Payloads};
use crate::rows::{DeliveryRef, LogEntry, OrgRow, OutboxEntry, ReceiptRow};
use crate::transaction::Transaction;

pub(crate) struct Tables<'a> {
    pub(crate) rows: Keyspace<'a>,
    /// Changes only together with `rows`, so `rows` determines whether there is anything to commit.
    pub(crate) payloads: Payloads<'a>,
    pub(crate) leases: &'a mut LeaseTable,
    pub(crate) undo_log: &'a mut LeaseUndoLog,
    pub(crate) now: Micros,
}

/// The earlier state of the leases that a transaction has changed. Leases are in memory, so redb can't roll them back.
#[derive(Default)]
pub(crate) struct LeaseUndoLog {
    /// [`Journal::next_row`] before the transaction.
    pub(crate) next_row: u64,
    pub(crate) checkpoints: Vec<SavedLease>,
    pub(crate) claims: Vec<SavedLease>,
}

impl LeaseUndoLog {
    /// Returns the leases to restore after a failure. If the journal's `next_row` has advanced, the failed commit is
    /// durable, and its checkpoints must not be applied again. Claims are always undone, as no caller received them.
    pub(crate) fn list_leases(&self, next_row: u64) -> Vec<SavedLease> {
        self.checkpoints.iter().filter(|_| next_row == self.next_row).chain(&self.claims).cloned().collect()
    }
}

impl<'a> Tables<'a> {
    pub(crate) fn open(
        transaction: Transaction<'a>,
        journal: &'a mut Journal,
        leases: &'a mut LeaseTable,
        undo_log: &'a mut LeaseUndoLog,
        now: Micros,
    ) -> StoreResult<Self> {
        let rows = Keyspace::open(transaction, journal)?;
        Ok(Self { rows, payloads: Payloads(transaction.open_table(PAYLOAD_TABLE)?), leases, undo_log, now })
    }

    /// Consumes the tables, so that the transaction can end, and returns whether there is anything to commit.
    pub(crate) fn write_journal(self) -> StoreResult<bool> {
        self.rows.write_journal()
    }

    pub(crate) fn get_counter(&self, key: &[u8]) -> StoreResult<u64> {
        Ok(self.rows.get(key)?.unwrap_or_default())
    }

    /// Sets the counter at `key` to `minimum`, unless it is already higher.
    pub(crate) fn advance_counter(&mut self, key: &[u8], minimum: u64) -> StoreResult<()> {
        self.rows.put(key.into(), &self.get_counter(key)?.max(minimum))
    }

    pub(crate) fn allocate_serial(&mut self) -> StoreResult<u64> {
        let serial = self.get_counter(keys::LAST_SERIAL)? + 1;
        self.rows.put(keys::LAST_SERIAL.into(), &serial).map(|()| serial)
    }

    /// Returns the stored row of `org`, or the initial row if `org` is unknown.
    pub(crate) fn get_org(&self, org: &OrgId) -> StoreResult<OrgRow> {
        let stored = self.rows.get(&keys::encode_org(org))?;
        stored.map_or_else(|| Ok(OrgRow::new(0, self.get_counter(keys::POSITION_FLOOR)?)), Ok)
    }

    pub(crate) fn put_org(&mut self, org: &OrgId, row: &OrgRow) -> StoreResult<()> {
        self.rows.put(keys::encode_org(org), row)
    }

    pub(crate) fn is_erasing(&self, org: &OrgId) -> StoreResult<bool> {
        self.rows.contains(&keys::encode_erasure_marker(org))
    }

    pub(crate) fn get_lane(&self, id: &LaneId) -> StoreResult<Option<Lane>> {
        Ok(self.rows.get::<StoredLaneV2>(&keys::encode_lane(id))?.map(Lane::from))
    }

    pub(crate) fn scan_lanes(&self, range: Range<Key>) -> StoreResult<impl Iterator<Item = StoreResult<Entry<Lane>>>> {
        Ok(self.rows.scan::<StoredLaneV2>(range)?.map_ok(|Entry { key, value }| Entry { key, value: value.into() }))
    }

    pub(crate) fn put_lane(&mut self, id: &LaneId, lane: &Lane) -> StoreResult<()> {
        self.leases.schedule_lane(id, lane, self.now);
        self.rows.put(keys::encode_lane(id), &StoredLaneV2::from(lane))
    }

    pub(crate) fn put_delivery(
        &mut self,
        endpoint: EndpointId,
        DeliveryRow { position, sequence, event_position, .. }: DeliveryRow,
        attempts: Vec<Bytes>,
    ) -> StoreResult<DeliveryRef> {
        let entry = LogEntry { sequence, event_position, failure: None, attempts };
        self.rows.put(keys::encode_delivery(endpoint, position), &entry).map(|()| DeliveryRef { endpoint, position })
    }

    pub(crate) fn require_log_entry(&self, id: &LaneId, position: u64) -> StoreResult<LogEntry> {
        self.rows.require(&keys::encode_delivery(id.endpoint, position))
    }

    /// Applies `update` to the delivery at `position`. Returns `false` if the delivery has been pruned.
    pub(crate) fn update_log_entry(
        &mut self,
        endpoint: EndpointId,
        position: u64,
        update: impl FnOnce(&mut LogEntry),
    ) -> StoreResult<bool> {
        let key = keys::encode_delivery(endpoint, position);
        let Some(mut entry) = self.rows.get(&key)? else { return Ok(false) };
        update(&mut entry);
        self.rows.put(key, &entry).map(|()| true)
    }

    pub(crate) fn mark_failed(&mut self, id: EndpointId, position: u64, failure: TerminalFailure) -> StoreResult<()> {
        if self.update_log_entry(id, position, |entry| entry.failure = Some(failure))? {
            self.rows.put(keys::encode_failure(id, failure, position), &self.now)?;
        }
        Ok(())
    }

    pub(crate) fn get_receipt(&self, org: &OrgId, key: &[u8; 32]) -> StoreResult<Option<StoredReceipt>> {
        let row = self.rows.get::<ReceiptRow>(&keys::encode_receipt(org, key))?;
        Ok(row.filter(|row| self.now < row.expires_at).map(|row| StoredReceipt::new(row.response, row.queued)))
    }

    pub(crate) fn push_outbox_row(&mut self, topic: Topic, org: &OrgId, encoded: Bytes) -> StoreResult<()> {
        let key = keys::encode_outbox_row(topic, self.allocate_serial()?);
        self.rows.put(key, &OutboxEntry { org: org.clone(), encoded })
    }

    pub(crate) fn scan_outbox(
        &self,
        topic: Topic,
        after: u64,
    ) -> StoreResult<impl Iterator<Item = StoreResult<OutboxRow>>> {
        let range = keys::encode_outbox_row(topic, after.saturating_add(1))..keys::encode_outbox_row(topic, u64::MAX);
        Ok(self.rows.scan(range)?.map(|entry| {
            let Entry { key, value: OutboxEntry { org, encoded } } = entry?;
            Ok(OutboxRow::new(keys::decode_number(&key)?, org, encoded))
        }))
    }
}
