//! One HTTP/1.1 connection. The task that sends a request also polls the connection, which avoids a task switch.

use std::future::{poll_fn, ready};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http::Request;
use http::header::{DATE, RETRY_AFTER};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, timeout_at};

use super::connector::Stream;
use super::tracked_stream::{StreamProgress, TrackedStream};
use super::{MAX_STORED_BODY_BYTES, RequestError, RequestResult, Response};

/// Limits on draining a response body so that the connection can be reused. Beyond them it is closed.
const MAX_DRAINED_BYTES: usize = 64 << 10;
const MAX_DRAIN_TIME: Duration = Duration::from_secs(1);
const MAX_HEADERS: usize = 256;

type HttpRequest = Request<Full<Bytes>>;

pub(super) struct Connection {
    sender: SendRequest<Full<Bytes>>,
    driver: Driver,
    progress: Arc<StreamProgress>,
    pub(super) opened_at: Instant,
    pub(super) idle_since: Instant,
    _socket_permit: OwnedSemaphorePermit,
}

/// hyper's connection future, which performs the I/O. `None` once the connection is closed.
struct Driver(Option<Pin<Box<dyn Future<Output = hyper::Result<()>> + Send>>>);

impl Connection {
    pub(super) async fn open(stream: Stream, permit: OwnedSemaphorePermit) -> RequestResult<Self> {
        let progress = Arc::<StreamProgress>::default();
        // Parse leniently: a malformed header must not turn a 2xx response into a failure and a duplicate delivery.
        let mut http = Builder::new();
        http.ignore_invalid_headers_in_responses(true).allow_obsolete_multiline_headers_in_responses(true);
        http.max_headers(MAX_HEADERS);
        let stream = TokioIo::new(TrackedStream { inner: TokioIo::new(stream), progress: Arc::clone(&progress) });
        let (sender, driver) =
            http.handshake(stream).await.map_err(|error| RequestError::from_error("connection failed", &error))?;
        let (driver, now) = (Driver(Some(Box::pin(driver))), Instant::now());
        Ok(Self { sender, driver, progress, opened_at: now, idle_since: now, _socket_permit: permit })
    }

    /// Whether a request can be sent. Polls the driver first, to detect that the peer closed the idle connection.
    pub(super) fn is_usable(&mut self) -> bool {
        // With Tokio's cooperative budget exhausted, a healthy connection would appear not to be ready.
        tokio::task::unconstrained(self.driver.poll_with(ready(()))).now_or_never();
        !self.is_closed() && self.sender.is_ready()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.driver.0.is_none()
    }

    /// Whether any byte of the response to the last request was received.
    pub(super) fn has_response_started(&self) -> bool {
        self.progress.has_read.load(Relaxed)
    }

    pub(super) async fn send_request(&mut self, request: HttpRequest, deadline: Instant) -> RequestResult<Response> {
        self.progress.has_read.store(false, Relaxed);
        let head = self.driver.poll_with(self.sender.send_request(request));
        let head = timeout_at(deadline, head).await.map_err(|_| RequestError::Timeout)?;
        let (mut head, mut body) =
            head.map_err(|error| RequestError::from_error("request failed", &error))?.into_parts();

        let mut body_prefix = Vec::new();
        let is_drained = body.is_end_stream() || {
            let drain_deadline = deadline.min(Instant::now() + MAX_DRAIN_TIME);
            timeout_at(drain_deadline, self.driver.poll_with(drain_body(&mut body, &mut body_prefix))).await == Ok(true)
        };
        // A receiver may respond before it reads the request body. A 2xx is never retried, so send the rest now.
        if head.status.is_success() && self.is_sending() {
            _ = timeout_at(deadline, self.finish_sending()).await;
        }
        if !is_drained || self.is_sending() {
            self.driver.0 = None;
        }
        let (retry_after, date) = (head.headers.remove(RETRY_AFTER), head.headers.remove(DATE));
        Ok(Response { status: head.status.as_u16(), retry_after, date, body: body_prefix })
    }

    fn is_sending(&self) -> bool {
        !self.is_closed() && self.progress.has_unflushed_writes.load(Relaxed)
    }

    async fn finish_sending(&mut self) {
        let poll = |context: &mut Context<'_>| {
            self.driver.poll(context);
            if self.is_sending() { Poll::Pending } else { Poll::Ready(()) }
        };
        poll_fn(poll).await;
    }
}

impl Driver {
    /// Discards a connection error, because hyper also returns it from the request's future.
    fn poll(&mut self, context: &mut Context<'_>) {
        self.0.take_if(|driver| driver.as_mut().poll(context).is_ready());
    }

    /// Polls the driver, then `future`, which progresses only when the driver does and so gets a no-op waker. With the
    /// task's waker, the task would repeatedly wake itself.
    async fn poll_with<T>(&mut self, future: impl Future<Output = T>) -> T {
        let mut future = pin!(tokio::task::unconstrained(future));
        poll_fn(|context| {
            self.poll(context);
            future.as_mut().poll(&mut Context::from_waker(Waker::noop()))
        })
        .await
    }
}

/// Appends up to [`MAX_STORED_BODY_BYTES`] of `body` to `body_prefix`. Returns whether `body` was read to its end.
async fn drain_body(body: &mut Incoming, body_prefix: &mut Vec<u8>) -> bool {
    let mut drained_bytes = 0;
    while let Some(frame) = body.frame().await {
        let Ok(frame) = frame else { return false };
        let data = frame.into_data().unwrap_or_default();
        body_prefix.extend_from_slice(&data[..data.len().min(MAX_STORED_BODY_BYTES - body_prefix.len())]);
        drained_bytes += data.len();
        if drained_bytes > MAX_DRAINED_BYTES {
            return false;
        }
    }
    true
}
