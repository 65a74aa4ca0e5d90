//! Decoding result rows into the engine's values.

use std::sync::Arc;

use hookwright::store::{
    Bytes, EventRow, Lane, Micros, OutboxRow, StoreError, StoreResult, StoredEvent, StoredReceipt, TerminalFailure,
};
use hookwright::{EndpointId, EventId, EventType, OrgId, StopReason};
use sqlx::postgres::{PgHasArrayType, PgRow};
use sqlx::{Decode, Postgres, Row, Type};

use crate::arguments::{format_failure, format_stop_reason};
use crate::error::classify_error;

/// Reads columns by name.
pub(crate) trait Columns {
    fn get_value<'a, T: Decode<'a, Postgres> + Type<Postgres>>(&'a self, column: &str) -> StoreResult<T>;

    fn get_number<T: TryFrom<i64>>(&self, column: &str) -> StoreResult<T> {
        self.get_value::<i64>(column)?.try_into().map_err(|_| StoreError::corrupt(format!("{column} is out of range")))
    }

    /// Reads null as empty, since `array_agg` returns null for no rows.
    fn get_array<T: for<'a> Decode<'a, Postgres> + Type<Postgres> + PgHasArrayType>(
        &self,
        column: &str,
    ) -> StoreResult<Vec<T>> {
        Ok(self.get_value::<Option<Vec<T>>>(column)?.unwrap_or_default())
    }

    fn get_numbers(&self, column: &str) -> StoreResult<Vec<u64>> {
        Ok(self.get_array(column)?.into_iter().map(i64::cast_unsigned).collect())
    }

    /// Converts 1-based SQL array subscripts to 0-based indexes.
    fn get_indexes(&self, column: &str) -> StoreResult<Vec<usize>> {
        Ok(self.get_array::<i32>(column)?.into_iter().map(|subscript| subscript as usize - 1).collect())
    }

    fn get_bytes(&self, column: &str) -> StoreResult<Bytes> {
        self.get_value(column).map(Bytes::copy_from_slice)
    }

    fn get_time(&self, column: &str) -> StoreResult<Option<Micros>> {
        Ok(self.get_value::<Option<i64>>(column)?.map(Micros))
    }

    fn get_lane(&self) -> StoreResult<Lane> {
        let reasons = [StopReason::Manual, StopReason::Failures, StopReason::Gone];
        let stop_reason = parse_variant(self.get_value("stopped")?, &reasons, format_stop_reason)?;
        let mut lane = Lane::new(self.get_number("next_sequence")?, stop_reason);
        lane.epoch = self.get_number("epoch")?;
        lane.min_failure_epoch = self.get_number("pardon_epoch")?;
        lane.not_before = self.get_time("not_before")?;
        lane.back = self.get_number("back")?;
        lane.progress.front = self.get_number("front")?;
        lane.progress.attempt_count = self.get_number("attempts")?;
        lane.progress.failure_count = self.get_number("failures")?;
        lane.progress.is_responsive = self.get_value("answered")?;
        lane.progress.last_failed_at = self.get_time("last_failed_at")?;
        lane.progress.failure_reported = self.get_value("failure_reported")?;
        Ok(lane)
    }

    fn get_event_type(&self) -> StoreResult<EventType> {
        self.get_value::<String>("kind")?.try_into().map_err(StoreError::corrupt)
    }

    fn get_event(&self) -> StoreResult<StoredEvent> {
        let get_text = |column| String::from_utf8(self.get_value(column)?).map_err(StoreError::corrupt);
        let (id, created_at) = (EventId::from_bytes(self.get_value("id")?), Micros(self.get_value("created_at")?));
        let object = (get_text("object_kind")?, get_text("object_id")?).into();
        let (details, data) = (self.get_bytes("details")?, self.get_bytes("data")?);
        let row = Arc::new(EventRow::new(id, self.get_event_type()?, object, created_at, details, data));
        Ok(StoredEvent::new(self.get_number("position")?, Micros(self.get_value("published_at")?), row))
    }

    fn get_failure(&self) -> StoreResult<Option<TerminalFailure>> {
        let failures = [TerminalFailure::Exhausted, TerminalFailure::Skipped];
        parse_variant(self.get_value("gave_up")?, &failures, format_failure)
    }

    fn get_receipt(&self) -> StoreResult<StoredReceipt> {
        let queued = self.get_number("queued_from")?..self.get_number("queued_to")?;
        Ok(StoredReceipt::new(self.get_bytes("answer")?, queued))
    }

    fn get_outbox_row(&self) -> StoreResult<OutboxRow> {
        Ok(OutboxRow::new(self.get_number("id")?, parse_org_id(self.get_value("org_id")?)?, self.get_bytes("encoded")?))
    }

    fn get_endpoint_id(&self) -> StoreResult<EndpointId> {
        self.get_value("endpoint").map(EndpointId::from_bytes)
    }
}

impl Columns for PgRow {
    fn get_value<'a, T: Decode<'a, Postgres> + Type<Postgres>>(&'a self, column: &str) -> StoreResult<T> {
        self.try_get(column).map_err(classify_error)
    }
}

pub(crate) fn parse_org_id(text: &str) -> StoreResult<OrgId> {
    text.parse().map_err(StoreError::corrupt)
}

fn parse_variant<T: Copy>(text: Option<&str>, variants: &[T], format: fn(T) -> &'static str) -> StoreResult<Option<T>> {
    let Some(text) = text else { return Ok(None) };
    let variant = variants.iter().copied().find(|&variant| format(variant) == text);
    variant.map(Some).ok_or_else(|| StoreError::corrupt(format!("unknown status {text:?}")))
}
