//! Signs an attempt and builds its headers: the Standard Webhooks set, and the set with `delivery.header_prefix`.

use base64::prelude::*;
use http::header::{CONTENT_TYPE, InvalidHeaderValue, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue};

use super::Secret;
use crate::error::{Error, Result};
use crate::model::{EventId, EventType};

pub(crate) const WEBHOOK_ID: HeaderName = HeaderName::from_static("webhook-id");
pub(crate) const WEBHOOK_TIMESTAMP: HeaderName = HeaderName::from_static("webhook-timestamp");
pub(crate) const WEBHOOK_SIGNATURE: HeaderName = HeaderName::from_static("webhook-signature");

/// The names of the headers that start with `delivery.header_prefix`.
#[derive(Clone, Debug)]
pub(crate) struct PrefixedHeaderNames {
    pub(crate) signature: HeaderName,
    event_id: HeaderName,
    event: HeaderName,
    delivery: HeaderName,
    attempt: HeaderName,
    sequence: HeaderName,
}

impl PrefixedHeaderNames {
    /// Returns `None` if `prefix` is empty, which disables the prefixed headers.
    pub(crate) fn new(prefix: &str) -> Result<Option<Self>> {
        if prefix.is_empty() {
            return Ok(None);
        }
        let parse_name =
            |suffix| format!("{prefix}-{suffix}").parse().map_err(|error| Error::invalid("header_prefix", error));
        Ok(Some(Self {
            signature: parse_name("signature")?,
            event_id: parse_name("event-id")?,
            event: parse_name("event")?,
            delivery: parse_name("delivery")?,
            attempt: parse_name("attempt")?,
            sequence: parse_name("sequence")?,
        }))
    }
}

/// The values that identify one attempt in its headers.
pub(crate) struct AttemptMetadata<'a> {
    pub(crate) event_id: EventId,
    pub(crate) kind: &'a EventType,
    pub(crate) delivery_id: u64,
    pub(crate) sequence: u64,
    pub(crate) attempt_number: u32,
    pub(crate) unix_seconds: i64,
}

/// Builds the headers of an attempt, with one signature per secret in each of the two formats.
pub(crate) fn build_signed_headers<'a>(
    prefixed_names: Option<&PrefixedHeaderNames>,
    attempt: &AttemptMetadata<'_>,
    secrets: impl Iterator<Item = &'a Secret> + Clone,
    body: &[u8],
) -> Result<HeaderMap, InvalidHeaderValue> {
    let (id, timestamp) = (attempt.event_id.to_string(), attempt.unix_seconds.to_string());
    let mut standard_signature = String::with_capacity(96);
    for secret in secrets.clone() {
        standard_signature.push_str(if standard_signature.is_empty() { "v1," } else { " v1," });
        BASE64_STANDARD.encode_string(secret.compute_standard_mac(&id, &timestamp, body), &mut standard_signature);
    }

    let mut headers = HeaderMap::with_capacity(14);
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert(USER_AGENT, HeaderValue::from_static(concat!("Hookwright/", env!("CARGO_PKG_VERSION"))));
    headers.insert(WEBHOOK_ID, id.parse()?);
    headers.insert(WEBHOOK_TIMESTAMP, timestamp.parse()?);
    headers.insert(WEBHOOK_SIGNATURE, standard_signature.parse()?);

    if let Some(names) = prefixed_names {
        let mut signature = String::with_capacity(160) + "t=" + &timestamp;
        for secret in secrets {
            signature = signature + ",v1=" + &hex::encode(secret.compute_prefixed_mac(&timestamp, body));
        }
        headers.insert(&names.signature, signature.parse()?);
        headers.insert(&names.event_id, id.parse()?);
        headers.insert(&names.event, attempt.kind.as_str().parse()?);
        headers.insert(&names.delivery, attempt.delivery_id.into());
        headers.insert(&names.attempt, attempt.attempt_number.into());
        headers.insert(&names.sequence, attempt.sequence.into());
    }
    Ok(headers)
}
