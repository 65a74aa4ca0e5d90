//! Builds and signs the HTTP request of one attempt, posts it, and interprets the response.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::{HeaderMap, HeaderValue};
use tokio::time::Instant;

use crate::clock::Clock;
use crate::crypto::{AttemptMetadata, MasterKey, PrefixedHeaderNames, build_signed_headers};
use crate::encoding::{EndpointConfig, PreparedEvent, Secrets, build_body};
use crate::error::{Error, Result};
use crate::metrics::AttemptMetrics;
use crate::model::{Attempt, EndpointSpec, EndpointUrl};
use crate::network::{RequestError, RequestParts, Response, Transport};
use crate::policy::{Outcome, Redactor, parse_retry_after};
use crate::store::{Bytes, DeliveryRow, LaneId};

/// An endpoint's `config`, decoded and with its secrets decrypted.
pub(crate) struct Target {
    lane_id: LaneId,
    pub(super) config: Bytes,
    pub(super) spec: EndpointSpec,
    url: EndpointUrl,
    secrets: Secrets,
    custom_headers: HeaderMap,
    /// Built for the first response that has a body.
    redactor: OnceLock<Redactor>,
}

impl Target {
    /// The minimum time between the starts of two attempts, if the endpoint has a `rate_limit`.
    pub(crate) fn get_min_interval(&self) -> Option<Duration> {
        Duration::from_secs(1).checked_div(self.spec.rate_limit?)
    }

    fn redact_secrets(&self, response_body: Vec<u8>) -> Vec<u8> {
        if response_body.is_empty() {
            return response_body;
        }
        self.redactor.get_or_init(|| Redactor::new(self.secrets.expose_all())).redact(response_body)
    }
}

pub(crate) struct SentAttempt {
    pub(crate) attempt: Attempt,
    pub(crate) outcome: Outcome,
}

pub(crate) struct AttemptSender {
    pub(crate) transport: Arc<dyn Transport>,
    pub(crate) key: MasterKey,
    pub(crate) prefixed_names: Option<PrefixedHeaderNames>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) metrics: AttemptMetrics,
}

impl AttemptSender {
    pub(crate) fn open_target(&self, lane_id: &LaneId, config: &Bytes) -> Result<Target> {
        let decoded = EndpointConfig::decode(config)?;
        let secrets = decoded.open_secrets(lane_id.endpoint, &self.key)?;
        Ok(Target {
            lane_id: lane_id.clone(),
            config: config.clone(),
            url: EndpointUrl::parse(&decoded.spec.url)?,
            custom_headers: secrets.headers.to_header_map()?,
            redactor: OnceLock::new(),
            secrets,
            spec: decoded.spec,
        })
    }

    /// Sends attempt `number` of `delivery`. An `Err` is a local error; a receiver's failure is an [`Outcome`].
    pub(crate) async fn send_request(
        &self,
        target: &Target,
        event: &PreparedEvent,
        delivery: DeliveryRow,
        number: u32,
    ) -> Result<SentAttempt> {
        let (started_at, start_instant) = (self.clock.now(), Instant::now());
        let metadata = AttemptMetadata {
            event_id: event.row.id,
            kind: &event.row.kind,
            delivery_id: delivery.position,
            sequence: delivery.sequence,
            attempt_number: number,
            unix_seconds: started_at.as_second(),
        };
        let build_request = || {
            let body = build_body(&target.lane_id.org, event, delivery.sequence, target.spec.payload)
                .map_err(|error| RequestError::Local(error.to_string()))?;
            let secrets = target.secrets.iter_valid_at(started_at.into());
            let mut headers = build_signed_headers(self.prefixed_names.as_ref(), &metadata, secrets, &body)
                .map_err(|error| RequestError::Local(error.to_string()))?;
            for (name, value) in &target.custom_headers {
                headers.entry(name).or_insert_with(|| value.clone());
            }
            Ok(RequestParts { headers, body: body.into() })
        };
        let result = self.transport.post(&target.url, &build_request).await;

        let duration = start_instant.elapsed();
        self.metrics.duration.record(duration);
        let duration_ms = duration.as_millis().try_into().unwrap_or(u64::MAX);
        let attempt = Attempt { number, started_at, duration_ms, status_code: None, error: None, response_body: None };
        let Response { status, retry_after, date, body } = match result {
            Ok(response) => response,
            Err(error @ RequestError::Local(_)) => return Err(Error::from_local_failure(error)),
            Err(error) => {
                let attempt = Attempt { error: Some(error.to_string()), ..attempt };
                return Ok(SentAttempt { attempt, outcome: Outcome::NoResponse });
            }
        };
        let date = date.as_ref().map(HeaderValue::as_bytes);
        let retry_after = retry_after.and_then(|header| parse_retry_after(header.as_bytes(), date, self.clock.now()));
        let response_body = Some(String::from_utf8_lossy(&target.redact_secrets(body)).into_owned());
        let attempt = Attempt { status_code: Some(status), response_body, ..attempt };
        Ok(SentAttempt { attempt, outcome: Outcome::Response { status, retry_after } })
    }
}
