//! The stored form of an attempt.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Encoding;
use crate::clock::Micros;
use crate::error::Result;
use crate::model::Attempt;

#[derive(Serialize, Deserialize)]
struct StoredAttempt<'a> {
    number: u32,
    started_at: Micros,
    duration_ms: u64,
    status_code: Option<u16>,
    error: Option<&'a str>,
    response_body: Option<&'a str>,
}

pub(crate) fn encode_attempt(attempt: &Attempt) -> Result<Bytes> {
    Encoding::ATTEMPT.encode_postcard(&StoredAttempt {
        number: attempt.number,
        started_at: attempt.started_at.into(),
        duration_ms: attempt.duration_ms,
        status_code: attempt.status_code,
        error: attempt.error.as_deref(),
        response_body: attempt.response_body.as_deref(),
    })
}

pub(crate) fn decode_attempt(bytes: &[u8]) -> Result<Attempt> {
    let StoredAttempt { number, started_at, duration_ms, status_code, error, response_body } =
        Encoding::ATTEMPT.decode_postcard(bytes)?;
    let (error, response_body) = (error.map(Into::into), response_body.map(Into::into));
    Ok(Attempt { number, started_at: started_at.into(), duration_ms, status_code, error, response_body })
}
