//! Appending a batch in one statement. If it is rejected, the offending items are removed and the rest is retried.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

use hookwright::EndpointId;
use hookwright::store::{
    Append, AppendResult, DeliveryRow, Micros, QueuedDelivery, Receipt, RoutedEvent, StoreError, StoreResult,
    StoredReceipt, Watermark, WriteResult,
};
use sqlx::postgres::PgRow;

use crate::arguments::{Query, format_call, to_array, to_bigint, to_ranges, to_subscript};
use crate::database::Database;
use crate::rows::Columns;

static APPEND_CALL: LazyLock<String> = LazyLock::new(|| format_call("*", "hookwright.append_batch", 26));

/// The result of each of the caller's appends, once it is known.
type Results = [Option<WriteResult<AppendResult>>];

/// The appends without a result, as the arrays that `append_batch` takes. They refer to each other by index.
#[derive(Default)]
struct Batch<'a> {
    items: Vec<Item<'a>>,
    /// In lock order.
    orgs: Vec<Org<'a>>,
    events: Vec<Event<'a>>,
    /// Each receipt, with its item.
    receipts: Vec<(Item<'a>, &'a Receipt)>,
    /// Each outbox id, with its item's `append_index`.
    outbox_ids: Vec<(u64, usize)>,
    /// Each endpoint with the index of an event that it receives, in lock order and then in event order.
    targets: Vec<(EndpointId, usize)>,
    /// Each lane's range of `targets`.
    lanes: Vec<Range<usize>>,
}

#[derive(Clone, Copy)]
struct Item<'a> {
    append: &'a Append,
    /// Its index in the caller's appends and in their results.
    append_index: usize,
    org_index: usize,
}

struct Org<'a> {
    id: &'a str,
    set_version: u64,
    event_count: u64,
    latest_created_at: Option<i64>,
}

struct Event<'a> {
    routed: &'a RoutedEvent,
    key: EventKey,
    org_index: usize,
    /// Its 1-based number among its organisation's events in the batch.
    rank: u64,
}

/// Identifies `appends[append_index].events[event_index]`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct EventKey {
    append_index: usize,
    event_index: usize,
}

impl Database {
    /// No two of `appends` may have the same event id or receipt key.
    pub(crate) async fn append_events(
        &self,
        appends: &[Append],
        watermark: Option<&Watermark>,
    ) -> StoreResult<Vec<WriteResult<AppendResult>>> {
        let (mut results, mut duplicates) = (vec![None; appends.len()], HashSet::new());
        // An empty batch makes one call too, which checks the watermark.
        loop {
            let batch = Batch::new(appends, &results, &duplicates);
            let call = (self.build_query(&APPEND_CALL).bind(self.get_test_time()))
                .bind(watermark.map(|watermark| watermark.org.as_str()))
                .bind(watermark.map(|watermark| to_bigint(watermark.position)))
                .bind(watermark.map(|watermark| watermark.event_id.to_bytes()));
            let row = self.run_append(batch.bind_arrays(call)).await?;
            if row.get_value("is_stored")? {
                batch.decode_success(&row, &mut results)?;
            } else if !batch.decode_rejection(&row, &mut results, &mut duplicates)? {
                return Err(StoreError::corrupt("append_batch rejected a batch without reporting a cause"));
            }
            if results.iter().all(Option::is_some) {
                return Ok(results.into_iter().flatten().collect());
            }
        }
    }
}

impl<'a> Batch<'a> {
    /// Omits `duplicates`, the events that are already stored.
    fn new(appends: &'a [Append], results: &Results, duplicates: &HashSet<EventKey>) -> Self {
        let get_org_key = |&index: &usize| (appends[index].org.as_str(), appends[index].set_version);
        let mut pending: Vec<_> = (0..appends.len()).filter(|&index| results[index].is_none()).collect();
        pending.sort_by_key(get_org_key);

        let mut batch = Self::default();
        for chunk in pending.chunk_by(|a, b| get_org_key(a) == get_org_key(b)) {
            let ((id, set_version), org_index) = (get_org_key(&chunk[0]), batch.orgs.len());
            let mut org = Org { id, set_version, event_count: 0, latest_created_at: None };
            for &append_index in chunk {
                let item = Item { append: &appends[append_index], append_index, org_index };
                batch.items.push(item);
                batch.receipts.extend(item.append.receipt.as_ref().map(|receipt| (item, receipt)));
                batch.outbox_ids.extend(item.append.outbox_ids.iter().map(|&id| (id, append_index)));
                let events = item.iter_event_keys().zip(&item.append.events);
                for (key, routed) in events.filter(|(key, _)| !duplicates.contains(key)) {
                    org.event_count += 1;
                    org.latest_created_at = org.latest_created_at.max(Some(routed.event.created_at.0));
                    batch.targets.extend(routed.targets.iter().map(|&endpoint| (endpoint, batch.events.len())));
                    batch.events.push(Event { routed, key, org_index, rank: org.event_count });
                }
            }
            batch.orgs.push(org);
        }
        batch.targets.sort_unstable();
        batch.lanes = to_ranges(batch.targets.chunk_by(|a, b| a.0 == b.0).map(<[_]>::len));
        batch
    }

    fn bind_arrays(&self, query: Query) -> Query {
        let Self { orgs, events, receipts, outbox_ids, targets, lanes, .. } = self;
        (query.bind(to_array(outbox_ids, |(id, _)| to_bigint(*id))))
            .bind(to_array(orgs, |org| org.id))
            .bind(to_array(orgs, |org| to_bigint(org.set_version)))
            .bind(to_array(orgs, |org| to_bigint(org.event_count)))
            .bind(to_array(orgs, |org| org.latest_created_at))
            .bind(to_array(receipts, |(item, _)| to_subscript(item.org_index)))
            .bind(to_array(receipts, |(_, receipt)| receipt.key))
            .bind(to_array(receipts, |(_, receipt)| &receipt.response[..]))
            .bind(to_array(receipts, |(_, receipt)| Micros::count_in_duration(receipt.ttl)))
            .bind(to_array(events, |event| to_subscript(event.org_index)))
            .bind(to_array(events, |event| to_bigint(event.rank)))
            .bind(to_array(events, |event| event.routed.event.id.to_bytes()))
            .bind(to_array(events, |event| event.routed.event.kind.as_str()))
            .bind(to_array(events, |event| event.routed.event.object.kind.as_bytes()))
            .bind(to_array(events, |event| event.routed.event.object.id.as_bytes()))
            .bind(to_array(events, |event| event.routed.event.created_at.0))
            .bind(to_array(events, |event| &event.routed.event.details[..]))
            .bind(to_array(events, |event| &event.routed.event.data[..]))
            .bind(to_array(lanes, |lane| targets[lane.start].0.to_bytes()))
            .bind(to_array(lanes, |lane| to_subscript(lane.start)))
            .bind(to_array(lanes, |lane| to_bigint(lane.len())))
            .bind(to_array(targets, |(_, event)| to_subscript(*event)))
    }

    fn decode_success(&self, row: &PgRow, results: &mut Results) -> StoreResult<()> {
        let (last_positions, backs) = (row.get_numbers("last_positions")?, row.get_numbers("backs")?);
        let (sequences, epochs) = (row.get_numbers("next_sequences")?, row.get_numbers("epochs")?);
        let ready_flags = row.get_array::<bool>("ready_flags")?;
        let get_position = |event: &Event<'_>| last_positions[event.org_index] + event.rank;

        let mut queued = vec![Vec::new(); results.len()];
        for (index, lane_index) in row.get_indexes("open_lanes")?.into_iter().enumerate() {
            for (offset, &(endpoint, target)) in (0..).zip(&self.targets[self.lanes[lane_index].clone()]) {
                let Event { key, .. } = self.events[target];
                let position = get_position(&self.events[target]);
                let row = DeliveryRow::new(backs[index] + offset, sequences[index] + offset, position);
                let delivery = QueuedDelivery::new(key.event_index, endpoint, row, epochs[index], ready_flags[index]);
                queued[key.append_index].push(delivery);
            }
        }
        let mut last_events = vec![None; results.len()];
        self.events.iter().for_each(|event| last_events[event.key.append_index] = Some(event));
        for &Item { append, append_index, .. } in &self.items {
            let mut queued = std::mem::take(&mut queued[append_index]);
            queued.sort_by_key(|queued| queued.index);
            let watermark = last_events[append_index]
                .map(|event| Watermark::new(append.org.clone(), get_position(event), event.routed.event.id));
            results[append_index] = Some(WriteResult::Done(AppendResult::new(queued, watermark)));
        }
        Ok(())
    }

    /// Adds to `duplicates`, sets the result of each item with nothing to store, and returns whether it did either.
    fn decode_rejection(
        &self,
        row: &PgRow,
        results: &mut Results,
        duplicates: &mut HashSet<EventKey>,
    ) -> StoreResult<bool> {
        let (starts, ends) = (row.get_numbers("queued_starts")?, row.get_numbers("queued_ends")?);
        let repeats = row.get_indexes("repeated_receipts")?.into_iter().zip(row.get_array::<Vec<u8>>("responses")?);
        for (index, (receipt_index, response)) in repeats.enumerate() {
            let receipt = StoredReceipt::new(response.into(), starts[index]..ends[index]);
            results[self.receipts[receipt_index].0.append_index] = Some(WriteResult::Repeat(receipt));
        }
        let current_orgs: HashSet<_> = row.get_indexes("current_orgs")?.into_iter().collect();
        for item in self.items.iter().filter(|item| !current_orgs.contains(&item.org_index)) {
            results[item.append_index].get_or_insert(WriteResult::Conflict);
        }
        for index in row.get_indexes("missing_outbox_rows")? {
            results[self.outbox_ids[index].1].get_or_insert(WriteResult::Conflict);
        }
        let new_duplicates = row.get_indexes("duplicate_events")?;
        duplicates.extend(new_duplicates.iter().map(|&index| self.events[index].key));
        for item in &self.items {
            if item.append.receipt.is_none() && item.iter_event_keys().all(|key| duplicates.contains(&key)) {
                results[item.append_index].get_or_insert(WriteResult::Done(AppendResult::default()));
            }
        }
        Ok(!new_duplicates.is_empty() || self.items.iter().any(|item| results[item.append_index].is_some()))
    }
}

impl Item<'_> {
    fn iter_event_keys(&self) -> impl Iterator<Item = EventKey> {
        (0..self.append.events.len()).map(|event_index| EventKey { append_index: self.append_index, event_index })
    }
}
