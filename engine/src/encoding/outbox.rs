//! The stored form of an event in the outbox: the version byte, one line of JSON, and the data. A SQL function can write it.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Encoding;
use super::event::StoredAudience;
use crate::error::{Error, Result};
use crate::model::{Audience, EventData, EventId, EventType, NewEvent, Object};
use crate::store::{Micros, OutboxItem, Topic};

#[derive(Serialize, Deserialize)]
struct StoredHeader {
    id: EventId,
    #[serde(rename = "type")]
    kind: EventType,
    object: Object,
    created_at: Micros,
    api_version: Option<String>,
    #[serde(with = "StoredAudience")]
    audience: Audience,
}

/// An event that was read from the outbox.
pub(crate) struct OutboxEvent {
    pub(crate) id: EventId,
    pub(crate) event: NewEvent,
}

pub(crate) fn encode_outbox_event(id: EventId, event: NewEvent, now: Micros) -> Result<OutboxItem> {
    let NewEvent { kind, object, data, created_at, api_version, audience } = event;
    let created_at = created_at.map_or(now, Micros::from);
    let header =
        Encoding::OUTBOX_EVENT.encode_json(&StoredHeader { id, kind, object, created_at, api_version, audience })?;
    Ok(OutboxItem { topic: Topic::Events, encoded: [&header, &b"\n"[..], data.as_bytes()].concat().into() })
}

pub(crate) fn decode_outbox_event(bytes: &Bytes) -> Result<OutboxEvent> {
    let line_end = memchr::memchr(b'\n', bytes).ok_or_else(|| Error::corrupt("an event in the outbox has no data"))?;
    let StoredHeader { id, kind, object, created_at, api_version, audience } =
        Encoding::OUTBOX_EVENT.decode_json(&bytes[..line_end])?;
    // Any database client can write this row, and its data is copied into a signed body, so it is validated again.
    let data = EventData::from_json(str::from_utf8(&bytes[line_end + 1..]).map_err(Error::corrupt)?)
        .map_err(Error::corrupt)?;
    let event = NewEvent { kind, object, data, created_at: Some(created_at.into()), api_version, audience };
    Ok(OutboxEvent { id, event })
}
