//! Mock receivers and a mock DNS resolver.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::IpAddr;

use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::ManualClock;
use crate::clock::Clock;
use crate::model::EndpointUrl;
use crate::network::{
    AddressGuard, MAX_STORED_BODY_BYTES, RequestBuilder, RequestError, RequestParts, Resolver, Response, Transport,
};
use crate::receiver::ReceivedEvent;

/// The default address of every host name. No connection is ever made to it.
const PUBLIC_ADDRESS: [u8; 4] = [93, 184, 216, 34];

/// A mock receiver's reply to one request.
#[derive(Clone, Debug)]
pub struct Reply {
    kind: ReplyKind,
    retry_after: Option<HeaderValue>,
    date: Option<HeaderValue>,
    body: Vec<u8>,
    hold_token: Option<CancellationToken>,
}

#[derive(Clone, Copy, Debug)]
enum ReplyKind {
    Status(u16),
    Timeout,
    Closed,
}

/// Keeps a request in flight until it is dropped.
#[derive(Debug)]
#[must_use = "the reply is sent as soon as this is dropped"]
pub struct Hold {
    _release_guard: DropGuard,
}

impl Reply {
    /// A response with this status.
    pub fn status(status: u16) -> Self {
        Self::from_kind(ReplyKind::Status(status))
    }

    /// A timeout, which is reported immediately.
    pub fn timeout() -> Self {
        Self::from_kind(ReplyKind::Timeout)
    }

    /// A closed connection.
    pub fn closed() -> Self {
        Self::from_kind(ReplyKind::Closed)
    }

    /// Adds a `Retry-After` header.
    ///
    /// # Panics
    /// If `value` is not a valid header value.
    #[must_use]
    pub fn retry_after(self, value: &str) -> Self {
        Self { retry_after: Some(value.parse().expect("Retry-After should be a header value")), ..self }
    }

    /// Adds a `Date` header.
    ///
    /// # Panics
    /// If `value` is not a valid header value.
    #[must_use]
    pub fn date(self, value: &str) -> Self {
        Self { date: Some(value.parse().expect("Date should be a header value")), ..self }
    }

    /// Adds a body.
    #[must_use]
    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Delays the reply until the [`Hold`] is dropped, so that a test can act while an attempt is in flight.
    pub fn held(self) -> (Self, Hold) {
        let hold_token = CancellationToken::new();
        (Self { hold_token: Some(hold_token.clone()), ..self }, Hold { _release_guard: hold_token.drop_guard() })
    }

    fn from_kind(kind: ReplyKind) -> Self {
        Self { kind, retry_after: None, date: None, body: Vec::new(), hold_token: None }
    }

    pub(super) async fn into_response(self) -> Result<Response, RequestError> {
        let Self { kind, retry_after, date, mut body, hold_token } = self;
        if let Some(hold_token) = hold_token {
            hold_token.cancelled().await;
        }
        body.truncate(MAX_STORED_BODY_BYTES);
        match kind {
            ReplyKind::Status(status) => Ok(Response { status, retry_after, date, body }),
            ReplyKind::Timeout => Err(RequestError::Timeout),
            ReplyKind::Closed => Err(RequestError::Network("request failed: connection closed".into())),
        }
    }
}

impl From<u16> for Reply {
    fn from(status: u16) -> Self {
        Self::status(status)
    }
}

/// A request that the engine made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The endpoint's URL.
    pub url: String,
    /// The time of the request, on the kit's clock.
    pub at: Timestamp,
    /// The request headers.
    pub headers: HeaderMap,
    /// The request body.
    pub body: Bytes,
    /// The parsed request body.
    pub event: ReceivedEvent,
}

impl Request {
    pub(super) fn new(url: &EndpointUrl, build_parts: RequestBuilder<'_>, at: Timestamp) -> Result<Self, RequestError> {
        let RequestParts { headers, body } = build_parts()?;
        let event = serde_json::from_slice(&body).map_err(|error| RequestError::Local(error.to_string()))?;
        Ok(Self { url: url.normalized.clone(), at, headers, body, event })
    }

    /// Returns the value of the header `name`.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

#[derive(Default)]
pub(super) struct MockResolver(pub(super) Mutex<HashMap<String, Vec<IpAddr>>>);

#[async_trait]
impl Resolver for MockResolver {
    async fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        let default_address = if name == "localhost" { [127, 0, 0, 1] } else { PUBLIC_ADDRESS };
        Ok(self.0.lock().get(name).cloned().unwrap_or_else(|| vec![default_address.into()]))
    }
}

pub(super) struct MockReceivers {
    pub(super) guard: AddressGuard,
    pub(super) clock: ManualClock,
    pub(super) scripts: Mutex<HashMap<String, Script>>,
    pub(super) requests: Mutex<Vec<Request>>,
    /// The tokens of the held replies that deliveries have reached. A token is cancelled when its [`Hold`] is dropped.
    pub(super) hold_tokens: watch::Sender<Vec<CancellationToken>>,
}

#[derive(Default)]
pub(super) struct Script {
    pub(super) replies: VecDeque<Reply>,
    pub(super) default_reply: Option<Reply>,
}

impl MockReceivers {
    fn take_next_reply(&self, url: &str) -> Reply {
        let mut scripts = self.scripts.lock();
        let reply = scripts.get_mut(url).and_then(|script| script.replies.pop_front().or(script.default_reply.clone()));
        reply.unwrap_or_else(|| Reply::status(200))
    }
}

#[async_trait]
impl Transport for MockReceivers {
    async fn post(&self, url: &EndpointUrl, build_parts: RequestBuilder<'_>) -> Result<Response, RequestError> {
        self.guard.resolve_and_validate(url).await?;
        let request = Request::new(url, build_parts, self.clock.now())?;
        let reply = self.take_next_reply(&url.normalized);
        let hold_token = reply.hold_token.clone().filter(|_| !request.event.test);
        self.requests.lock().push(request);
        if let Some(hold_token) = hold_token {
            self.hold_tokens.send_modify(|hold_tokens| hold_tokens.push(hold_token));
        }
        reply.into_response().await
    }
}
