//! Converting the engine's values to statement arguments.

use std::collections::HashSet;
use std::hash::Hash;
use std::ops::Range;

use hookwright::StopReason;
use hookwright::store::{TerminalFailure, Topic};

pub(crate) type Query = sqlx::query::Query<'static, sqlx::Postgres, sqlx::postgres::PgArguments>;

/// Saturates at `i64::MAX`. Only a value that means "unbounded" is ever larger.
pub(crate) fn to_bigint(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// Converts a 0-based index to a 1-based SQL array subscript.
pub(crate) fn to_subscript(index: usize) -> i32 {
    (index + 1).try_into().unwrap_or(i32::MAX)
}

/// Returns `select columns from function($1, …)`, with `parameter_count` parameters.
pub(crate) fn format_call(columns: &str, function: &str, parameter_count: usize) -> String {
    let parameters: Vec<_> = (1..=parameter_count).map(|number| format!("${number}")).collect();
    format!("select {columns} from {function}({})", parameters.join(", "))
}

/// Returns the consecutive ranges, starting at 0, that have these `lengths`.
pub(crate) fn to_ranges(lengths: impl Iterator<Item = usize>) -> Vec<Range<usize>> {
    lengths.scan(0, |next, length| Some(std::mem::replace(next, *next + length)..*next)).collect()
}

/// Collects one field of each item, to bind as an array.
pub(crate) fn to_array<'a, T, U>(items: &'a [T], get_field: impl FnMut(&'a T) -> U) -> Vec<U> {
    items.iter().map(get_field).collect()
}

/// Splits `items` into chunks without duplicate keys, because a statement doesn't see its own writes.
pub(crate) fn split_at_duplicates<'a, T, K: Eq + Hash, I: IntoIterator<Item = K>>(
    items: &'a [T],
    get_keys: impl Fn(&'a T) -> I,
) -> Vec<&'a [T]> {
    let (mut chunks, mut start, mut seen) = (Vec::new(), 0, HashSet::new());
    for (index, item) in items.iter().enumerate() {
        if get_keys(item).into_iter().any(|key| seen.contains(&key)) {
            chunks.push(&items[start..index]);
            start = index;
            seen.clear();
        }
        seen.extend(get_keys(item));
    }
    chunks.extend(items.get(start..).filter(|rest| !rest.is_empty()));
    chunks
}

pub(crate) fn format_stop_reason(reason: StopReason) -> &'static str {
    match reason {
        StopReason::Manual => "manual",
        StopReason::Failures => "failures",
        StopReason::Gone => "gone",
    }
}

pub(crate) fn format_failure(failure: TerminalFailure) -> &'static str {
    match failure {
        TerminalFailure::Exhausted => "exhausted",
        TerminalFailure::Skipped => "skipped",
    }
}

pub(crate) fn format_topic(topic: Topic) -> String {
    match topic {
        Topic::Events => "events".into(),
        Topic::Notices => "notices".into(),
        Topic::Audit => "audit".into(),
        Topic::Consumer(id) => format!("consumer {id:016x}"),
    }
}
