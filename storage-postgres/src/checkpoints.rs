//! Writing a batch of checkpoints in one statement.

use std::iter::repeat;
use std::sync::LazyLock;

use hookwright::store::{Checkpoint, CheckpointResult, LeaseChange, Micros, StoreResult};

use crate::arguments::{
    format_call, format_failure, format_stop_reason, format_topic, to_array, to_bigint, to_ranges, to_subscript,
};
use crate::database::Database;
use crate::rows::Columns;

static WRITE_CALL: LazyLock<String> =
    LazyLock::new(|| format_call("outcome, (state).*", "hookwright.write_checkpoints", 30));

impl Database {
    /// No two of `checkpoints` may have the same lane.
    pub(crate) async fn write_checkpoints(&self, checkpoints: &[Checkpoint]) -> StoreResult<Vec<CheckpointResult>> {
        let mut order: Vec<_> = (0..checkpoints.len()).collect();
        order.sort_unstable_by_key(|&index| checkpoints[index].lease.lane.endpoint);
        let sorted = &to_array(&order, |&index| &checkpoints[index]);
        let attempts = Flattened::new(sorted, |checkpoint| &checkpoint.attempts);
        let failed = Flattened::new(sorted, |checkpoint| &checkpoint.failed);
        let outbox = Flattened::new(sorted, |checkpoint| &checkpoint.outbox);
        let attempted: Vec<_> = sorted.iter().flat_map(|checkpoint| &checkpoint.attempted).collect();
        let attempted_ranges = to_ranges(sorted.iter().map(|checkpoint| checkpoint.attempted.len()));

        let get_extension =
            |change| if let LeaseChange::Extend(ttl) = change { Some(Micros::count_in_duration(ttl)) } else { None };
        let query = (self.build_query(&WRITE_CALL).bind(self.get_test_time()))
            .bind(to_array(sorted, |checkpoint| checkpoint.lease.lane.org.as_str()))
            .bind(to_array(sorted, |checkpoint| checkpoint.lease.lane.endpoint.to_bytes()))
            .bind(to_array(sorted, |checkpoint| to_bigint(checkpoint.lease.token)))
            .bind(to_array(sorted, |checkpoint| to_bigint(checkpoint.number)))
            .bind(to_array(sorted, |checkpoint| to_bigint(checkpoint.expected_epoch)))
            .bind(to_array(sorted, |checkpoint| to_bigint(checkpoint.expected_front)))
            .bind(to_array(&attempted_ranges, |range| to_subscript(range.start)))
            .bind(to_array(&attempted_ranges, |range| to_subscript(range.end) - 1))
            .bind(to_array(&attempted, |delivery| to_bigint(delivery.position)))
            .bind(to_array(&attempted, |delivery| delivery.event_id.to_bytes()).concat())
            .bind(to_array(sorted, |checkpoint| to_bigint(checkpoint.progress.front)))
            .bind(to_array(sorted, |checkpoint| to_bigint(checkpoint.progress.attempt_count)))
            .bind(to_array(sorted, |checkpoint| to_bigint(checkpoint.progress.failure_count)))
            .bind(to_array(sorted, |checkpoint| checkpoint.progress.stop_reason.map(format_stop_reason)))
            .bind(to_array(sorted, |checkpoint| checkpoint.progress.is_responsive))
            .bind(to_array(sorted, |checkpoint| checkpoint.progress.last_failed_at.map(|time| time.0)))
            .bind(to_array(sorted, |checkpoint| checkpoint.progress.failure_reported))
            .bind(to_array(sorted, |checkpoint| checkpoint.wait.map(Micros::count_in_duration)))
            .bind(to_array(sorted, |checkpoint| get_extension(checkpoint.lease_change)))
            .bind(to_array(sorted, |checkpoint| checkpoint.lease_change == LeaseChange::Release))
            .bind(attempts.checkpoint_subscripts)
            .bind(to_array(&attempts.items, |attempt| to_bigint(attempt.position)))
            .bind(to_array(&attempts.items, |attempt| &attempt.encoded[..]))
            .bind(failed.checkpoint_subscripts)
            .bind(to_array(&failed.items, |delivery| to_bigint(delivery.position)))
            .bind(to_array(&failed.items, |delivery| format_failure(delivery.failure)))
            .bind(outbox.checkpoint_subscripts)
            .bind(to_array(&outbox.items, |item| format_topic(item.topic)))
            .bind(to_array(&outbox.items, |item| &item.encoded[..]));

        let mut results = vec![CheckpointResult::Lost; checkpoints.len()];
        for (index, row) in order.into_iter().zip(self.fetch_rows(query).await?) {
            results[index] = match row.get_value("outcome")? {
                "lost" => CheckpointResult::Lost,
                "rewound" => CheckpointResult::Rewound,
                "changed" => CheckpointResult::Changed(row.get_lane()?),
                _ => CheckpointResult::Done(row.get_lane()?),
            };
        }
        Ok(results)
    }
}

/// The concatenation of one list of every checkpoint, with the subscript of each item's checkpoint.
struct Flattened<'a, T> {
    checkpoint_subscripts: Vec<i32>,
    items: Vec<&'a T>,
}

impl<'a, T> Flattened<'a, T> {
    fn new(checkpoints: &[&'a Checkpoint], get_list: impl Fn(&'a Checkpoint) -> &'a Vec<T>) -> Self {
        let lists = (1..).zip(checkpoints).map(|(subscript, checkpoint)| repeat(subscript).zip(get_list(checkpoint)));
        let (checkpoint_subscripts, items) = lists.flatten().unzip();
        Self { checkpoint_subscripts, items }
    }
}
