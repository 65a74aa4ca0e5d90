//! Row keys: a tag byte for the kind of row, followed by fields whose byte order is the order of their values.
//!
//! Numbers are big-endian. An organisation's id is terminated by a zero byte, which no id contains. An `encode_`
//! function returns a key, and its comment names the row's value. A `select_` function returns a range of keys.

use std::ops::Range;

use hookwright::store::{LaneId, Micros, StoreError, StoreResult, TerminalFailure, Topic};
use hookwright::{EndpointId, EventId, OrgId};

pub(crate) type Key = Vec<u8>;

/// The master-key check.
pub(crate) const KEY_CHECK: &[u8] = b"k";
/// The last serial number that was assigned to an event or an outbox row.
pub(crate) const LAST_SERIAL: &[u8] = b"n";
/// The highest endpoint set version that an erased organisation had, or that a fence has set.
pub(crate) const VERSION_FLOOR: &[u8] = b"v";
/// The feed position after which a new organisation's feed starts.
pub(crate) const POSITION_FLOOR: &[u8] = b"p";
/// The number of rewinds that the store has been fenced for.
pub(crate) const REWIND_COUNT: &[u8] = b"w";

pub(crate) const ERASURE_TAG: u8 = b'e';
pub(crate) const FAILURE_TAG: u8 = b'g';
pub(crate) const OUTBOX_TAG: u8 = b'b';
pub(crate) const REGISTRY_TAG: u8 = b's';

fn build_key(tag: u8, fields: &[&[u8]]) -> Key {
    let mut key = Vec::with_capacity(1 + fields.iter().map(|field| field.len()).sum::<usize>());
    key.push(tag);
    fields.iter().for_each(|field| key.extend_from_slice(field));
    key
}

fn build_org_key(tag: u8, org: &OrgId, suffix: &[u8]) -> Key {
    build_key(tag, &[org.as_str().as_bytes(), &[0], suffix])
}

fn select_after(tag: u8, last_key: Option<Key>) -> Range<Key> {
    last_key.map_or(vec![tag], |key| [key, vec![0]].concat())..vec![tag + 1]
}

pub(crate) fn select_all(tag: u8) -> Range<Key> {
    select_after(tag, None)
}

/// A `RegistryRow`.
pub(crate) fn encode_registry_entry(name: &str) -> Key {
    build_key(REGISTRY_TAG, &[name.as_bytes()])
}

/// An empty value, present while `org` is being erased.
pub(crate) fn encode_erasure_marker(org: &OrgId) -> Key {
    build_org_key(ERASURE_TAG, org, &[])
}

/// An `OrgRow`.
pub(crate) fn encode_org(org: &OrgId) -> Key {
    build_org_key(b'o', org, &[])
}

pub(crate) fn select_orgs_after(org: Option<&OrgId>) -> Range<Key> {
    select_after(b'o', org.map(encode_org))
}

/// An endpoint's configuration.
pub(crate) fn encode_config(id: &LaneId) -> Key {
    build_org_key(b'c', &id.org, &id.endpoint.to_bytes())
}

/// A `StoredLaneV2`.
pub(crate) fn encode_lane(id: &LaneId) -> Key {
    build_org_key(b'l', &id.org, &id.endpoint.to_bytes())
}

pub(crate) fn select_lanes_after(id: Option<&LaneId>) -> Range<Key> {
    select_after(b'l', id.map(encode_lane))
}

pub(crate) fn select_org_lanes(org: &OrgId) -> Range<Key> {
    build_org_key(b'l', org, &[])..build_org_key(b'l', org, &[u8::MAX; 17])
}

/// A `FeedRow`.
pub(crate) fn encode_feed_row(org: &OrgId, position: u64) -> Key {
    build_org_key(b'f', org, &position.to_be_bytes())
}

pub(crate) fn select_feed_after(org: &OrgId, position: u64) -> Range<Key> {
    encode_feed_row(org, position.saturating_add(1))..encode_feed_row(org, u64::MAX)
}

/// An event's feed position. `id` is the first field because recent ids are adjacent, and so share pages.
pub(crate) fn encode_event_id(org: &OrgId, id: EventId) -> Key {
    build_key(b'i', &[&id.to_bytes(), org.as_str().as_bytes()])
}

/// An `AgeRow`.
pub(crate) fn encode_age_row(published_at: Micros, serial: u64) -> Key {
    build_key(b'a', &[&published_at.0.max(0).to_be_bytes(), &serial.to_be_bytes()])
}

/// A `LogEntry`.
pub(crate) fn encode_delivery(endpoint: EndpointId, position: u64) -> Key {
    build_key(b'd', &[&endpoint.to_bytes(), &position.to_be_bytes()])
}

/// The time at which a delivery ended with `failure`.
pub(crate) fn encode_failure(endpoint: EndpointId, failure: TerminalFailure, position: u64) -> Key {
    let failure_tag = match failure {
        TerminalFailure::Exhausted => b"e",
        TerminalFailure::Skipped => b"s",
    };
    build_key(FAILURE_TAG, &[&endpoint.to_bytes(), failure_tag, &position.to_be_bytes()])
}

/// A `ReceiptRow`.
pub(crate) fn encode_receipt(org: &OrgId, receipt_key: &[u8; 32]) -> Key {
    build_org_key(b'r', org, receipt_key)
}

pub(crate) fn select_receipts_after(org: &OrgId, receipt_key: Option<[u8; 32]>) -> Range<Key> {
    let start = receipt_key.map_or(Vec::new(), |key| [&key[..], &[0]].concat());
    build_org_key(b'r', org, &start)..build_org_key(b'r', org, &[u8::MAX; 34])
}

/// `row_key`, which is the key of a `ReceiptRow` that expires at `expires_at`.
pub(crate) fn encode_expiry(expires_at: Micros, row_key: &[u8]) -> Key {
    build_key(b'x', &[&expires_at.0.max(0).to_be_bytes(), row_key])
}

/// An `OutboxEntry`.
pub(crate) fn encode_outbox_row(topic: Topic, id: u64) -> Key {
    let id = &id.to_be_bytes();
    match topic {
        Topic::Events => build_key(OUTBOX_TAG, &[b"e", id]),
        Topic::Notices => build_key(OUTBOX_TAG, &[b"n", id]),
        Topic::Audit => build_key(OUTBOX_TAG, &[b"a", id]),
        Topic::Consumer(consumer_id) => build_key(OUTBOX_TAG, &[b"c", &consumer_id.to_be_bytes(), id]),
    }
}

/// Decodes a `key` whose only field is an organisation's id.
pub(crate) fn decode_org_id(key: &[u8]) -> StoreResult<OrgId> {
    let [_, org @ .., 0] = key else { return Err(StoreError::corrupt("a key has no terminated organisation id")) };
    String::from_utf8_lossy(org).parse().map_err(StoreError::corrupt)
}

pub(crate) fn decode_lane_id(key: &[u8]) -> StoreResult<LaneId> {
    let endpoint: [u8; 16] = decode_suffix(key)?;
    Ok(LaneId { org: decode_org_id(&key[..key.len() - endpoint.len()])?, endpoint: EndpointId::from_bytes(endpoint) })
}

/// Decodes the last field of `key` as a number.
pub(crate) fn decode_number(key: &[u8]) -> StoreResult<u64> {
    decode_suffix(key).map(u64::from_be_bytes)
}

pub(crate) fn decode_suffix<const N: usize>(key: &[u8]) -> StoreResult<[u8; N]> {
    key.last_chunk().copied().ok_or_else(|| StoreError::corrupt("a key is shorter than its last field"))
}
