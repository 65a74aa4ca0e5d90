//! For receivers: verifies a delivery's signature and parses its event. It needs no engine and no async runtime.
//!
//! ```
//! use hookwright::receiver::{HeaderMap, Verifier};
//!
//! fn handle(verifier: &Verifier, headers: &HeaderMap, body: &[u8]) -> u16 {
//!     match verifier.verify(headers, body) {
//!         Ok(event) => {
//!             println!("{} has sequence number {}", event.kind, event.sequence);
//!             204
//!         }
//!         Err(_) => 401,
//!     }
//! }
//!
//! let verifier = Verifier::new("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw".parse()?);
//! assert_eq!(handle(&verifier, &HeaderMap::new(), b"{}"), 401);
//! # Ok::<(), hookwright::Error>(())
//! ```

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::*;
pub use http::HeaderMap;
use http::HeaderName;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;
use subtle::ConstantTimeEq;

use crate::clock::{Clock, SystemClock};
use crate::crypto::{PrefixedHeaderNames, Secret, WEBHOOK_ID, WEBHOOK_SIGNATURE, WEBHOOK_TIMESTAMP};
use crate::model::{Object, OrgId, PayloadMode};
use crate::settings::DEFAULT_HEADER_PREFIX;

/// Verifies deliveries against an endpoint's secrets.
#[derive(Clone)]
pub struct Verifier {
    secrets: Vec<Secret>,
    prefixed_names: Option<PrefixedHeaderNames>,
    tolerance: Duration,
    clock: Arc<dyn Clock>,
}

/// The reason why a delivery was rejected.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum VerifyError {
    /// The request has no complete set of signature headers in either format.
    #[error("the request has no signature headers")]
    Unsigned,
    /// No signature matches any secret.
    #[error("no signature matches: the secret is wrong, or the body was changed")]
    BadSignature,
    /// The signature is valid, but its timestamp differs from the current time by more than the tolerance.
    #[error("the signature's timestamp is outside the tolerance")]
    Stale,
    /// The signature is valid, but the body is not an event.
    #[error("the body is not an event")]
    NotAnEvent(#[source] serde_json::Error),
}

/// The event in a delivery. Unknown fields are ignored.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct ReceivedEvent {
    /// The event's id. It is the same in every retry and redelivery, so use it to detect duplicates.
    pub id: String,
    /// The event type. Receivers should expect types that they don't know.
    #[serde(rename = "type")]
    pub kind: String,
    /// The time of the change.
    pub created_at: Timestamp,
    /// The organisation that the event belongs to.
    pub org_id: OrgId,
    /// The schema version of `data`.
    pub api_version: String,
    /// The event's sequence number for this endpoint, or 0 for a test delivery.
    pub sequence: u64,
    /// The object that the event refers to.
    pub object: Object,
    /// The payload mode, which determines whether `data` is present.
    pub payload: PayloadMode,
    /// The data, exactly as published.
    pub data: Option<Box<RawValue>>,
    /// Whether this is a test delivery.
    pub test: bool,
}

impl ReceivedEvent {
    /// Deserialises the data as `T`. Returns `None` for a thin payload, which has no data.
    pub fn parse_data<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<Option<T>> {
        self.data.as_ref().map(|data| serde_json::from_str(data.get())).transpose()
    }
}

impl Verifier {
    /// Creates a verifier for `secret`, with a timestamp tolerance of 5 minutes.
    pub fn new(secret: Secret) -> Self {
        let prefixed_names = PrefixedHeaderNames::new(DEFAULT_HEADER_PREFIX).unwrap_or_default();
        Self { secrets: vec![secret], prefixed_names, tolerance: Duration::from_mins(5), clock: Arc::new(SystemClock) }
    }

    /// Also accepts signatures made with `secret`, such as during a rotation.
    #[must_use]
    pub fn or_secret(mut self, secret: Secret) -> Self {
        self.secrets.push(secret);
        self
    }

    /// Sets the prefix of the `<prefix>-signature` header, the sender's `delivery.header_prefix`. Default: `X-KB`.
    ///
    /// # Errors
    /// [`Error::Invalid`](crate::Error::Invalid) if `prefix` is not valid in an HTTP header name.
    pub fn header_prefix(self, prefix: &str) -> crate::Result<Self> {
        Ok(Self { prefixed_names: PrefixedHeaderNames::new(prefix)?, ..self })
    }

    /// Sets the maximum difference, in either direction, between a signature's timestamp and the current time.
    #[must_use]
    pub fn tolerance(self, tolerance: Duration) -> Self {
        Self { tolerance, ..self }
    }

    /// Sets the clock that timestamps are compared with.
    #[must_use]
    pub fn clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock, ..self }
    }

    /// Verifies a delivery and parses its event. `body` must be the raw request body.
    pub fn verify(&self, headers: &HeaderMap, body: &[u8]) -> Result<ReceivedEvent, VerifyError> {
        self.verify_signature(headers, body)?;
        serde_json::from_slice(body).map_err(VerifyError::NotAnEvent)
    }

    /// Verifies a delivery without parsing `body`. One valid signature in either format is sufficient.
    pub fn verify_signature(&self, headers: &HeaderMap, body: &[u8]) -> Result<(), VerifyError> {
        match self.verify_standard(headers, body) {
            Some(Ok(())) => Ok(()),
            Some(Err(error)) => self.verify_prefixed(headers, body).and_then(Result::ok).ok_or(error),
            None => self.verify_prefixed(headers, body).unwrap_or(Err(VerifyError::Unsigned)),
        }
    }

    /// Returns `None` if a header of this format is missing, as does `verify_prefixed`.
    fn verify_standard(&self, headers: &HeaderMap, body: &[u8]) -> Option<Result<(), VerifyError>> {
        let (id, timestamp) = (get_header(headers, &WEBHOOK_ID)?, get_header(headers, &WEBHOOK_TIMESTAMP)?);
        let received = get_header(headers, &WEBHOOK_SIGNATURE)?.split(' ');
        let received = received.filter_map(|signature| BASE64_STANDARD.decode(signature.strip_prefix("v1,")?).ok());
        Some(self.verify_macs(timestamp, received, |secret| secret.compute_standard_mac(id, timestamp, body)))
    }

    fn verify_prefixed(&self, headers: &HeaderMap, body: &[u8]) -> Option<Result<(), VerifyError>> {
        let fields = get_header(headers, &self.prefixed_names.as_ref()?.signature)?.split(',').map(str::trim);
        let timestamp = fields.clone().find_map(|field| field.strip_prefix("t="))?;
        let received = fields.filter_map(|field| hex::decode(field.strip_prefix("v1=")?).ok());
        Some(self.verify_macs(timestamp, received, |secret| secret.compute_prefixed_mac(timestamp, body)))
    }

    fn verify_macs(
        &self,
        timestamp: &str,
        mut received: impl Iterator<Item = Vec<u8>>,
        compute_mac: impl Fn(&Secret) -> [u8; 32],
    ) -> Result<(), VerifyError> {
        let expected: Vec<_> = self.secrets.iter().map(compute_mac).collect();
        if !received.any(|received| expected.iter().any(|expected| expected.ct_eq(&received).into())) {
            return Err(VerifyError::BadSignature);
        }
        let offset = timestamp.parse().map(|signed_at| self.clock.now().as_second().abs_diff(signed_at));
        if offset.is_ok_and(|offset| offset <= self.tolerance.as_secs()) { Ok(()) } else { Err(VerifyError::Stale) }
    }
}

impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verifier").field("tolerance", &self.tolerance).finish_non_exhaustive()
    }
}

fn get_header<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
