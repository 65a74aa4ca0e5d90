//! The stored form of notices and audit entries, which wait in the outbox for the host's hooks.

use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Encoding;
use crate::error::Result;
use crate::model::{AuditEntry, EndpointId, EventId, ManagementCall, Notice, NoticeKind, OrgId};

#[derive(Serialize, Deserialize)]
struct StoredNotice {
    id: EventId,
    at: Timestamp,
    org_id: OrgId,
    endpoint_id: EndpointId,
    url: String,
    kind: NoticeKind,
}

#[derive(Serialize, Deserialize)]
struct StoredAuditEntry {
    id: EventId,
    at: Timestamp,
    org_id: OrgId,
    actor: Option<String>,
    endpoint_id: Option<EndpointId>,
    call: ManagementCall,
}

#[derive(Deserialize)]
struct StoredTimestamp {
    at: Timestamp,
}

pub(crate) fn encode_notice(Notice { id, at, org_id, endpoint_id, url, kind }: Notice) -> Result<Bytes> {
    Ok(Encoding::NOTIFICATION.encode_json(&StoredNotice { id, at, org_id, endpoint_id, url, kind })?.into())
}

pub(crate) fn decode_notice(bytes: &[u8]) -> Result<Notice> {
    let StoredNotice { id, at, org_id, endpoint_id, url, kind } = Encoding::NOTIFICATION.decode_json(bytes)?;
    Ok(Notice { id, at, org_id, endpoint_id, url, kind })
}

pub(crate) fn encode_audit_entry(AuditEntry { id, at, org_id, actor, endpoint_id, call }: AuditEntry) -> Result<Bytes> {
    Ok(Encoding::NOTIFICATION.encode_json(&StoredAuditEntry { id, at, org_id, actor, endpoint_id, call })?.into())
}

pub(crate) fn decode_audit_entry(bytes: &[u8]) -> Result<AuditEntry> {
    let StoredAuditEntry { id, at, org_id, actor, endpoint_id, call } = Encoding::NOTIFICATION.decode_json(bytes)?;
    Ok(AuditEntry { id, at, org_id, actor, endpoint_id, call })
}

/// Decodes only the time of an encoded notice or audit entry.
pub(crate) fn decode_timestamp(bytes: &[u8]) -> Result<Timestamp> {
    Encoding::NOTIFICATION.decode_json(bytes).map(|StoredTimestamp { at }| at)
}
