//! The body of a delivery.

use jiff::Timestamp;
use serde::Serialize;

use super::PreparedEvent;
use crate::error::{Error, Result};
use crate::model::{EventId, EventType, Object, OrgId, PayloadMode};

/// The fields that precede `data`, in order.
#[derive(Serialize)]
struct Envelope<'a> {
    id: EventId,
    #[serde(rename = "type")]
    kind: &'a EventType,
    created_at: Timestamp,
    org_id: &'a OrgId,
    api_version: &'a str,
    sequence: u64,
    object: &'a Object,
    payload: PayloadMode,
}

/// Builds the JSON body, copying the event's data without parsing it. A `sequence` of 0 marks a test delivery.
pub(crate) fn build_body(org: &OrgId, event: &PreparedEvent, sequence: u64, payload: PayloadMode) -> Result<Vec<u8>> {
    let PreparedEvent { row, details } = event;
    let envelope = Envelope {
        id: row.id,
        kind: &row.kind,
        created_at: row.created_at.into(),
        org_id: org,
        api_version: &details.api_version,
        sequence,
        object: &row.object,
        payload,
    };
    let data = (payload == PayloadMode::Full).then_some(&row.data[..]);

    let mut body = Vec::with_capacity(320 + data.map_or(0, <[u8]>::len));
    serde_json::to_writer(&mut body, &envelope).map_err(Error::corrupt)?;
    body.pop(); // the closing brace
    if let Some(data) = data {
        body.extend_from_slice(br#","data":"#);
        body.extend_from_slice(data);
    }
    body.extend_from_slice(if sequence == 0 { br#","test":true}"# } else { br#","test":false}"# });
    Ok(body)
}
