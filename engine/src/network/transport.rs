//! The interface through which an attempt sends its request, and the request's possible results.

use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue};

use crate::error::{DynError, format_error_chain, iter_error_chain};
use crate::model::EndpointUrl;

/// The maximum number of bytes of a response body that the delivery log stores.
pub(crate) const MAX_STORED_BODY_BYTES: usize = 1024;

/// OS error codes that mean that this host has run out of file descriptors or memory.
const RESOURCE_EXHAUSTION_CODES: [i32; 4] = [libc::EMFILE, libc::ENFILE, libc::ENOBUFS, libc::ENOMEM];

/// Sends POST requests. The test kit's implementations use no network.
#[async_trait]
pub(crate) trait Transport: Send + Sync + 'static {
    async fn post(&self, url: &EndpointUrl, build_parts: RequestBuilder<'_>) -> RequestResult<Response>;
}

/// Builds a request's headers and body. Rebuilding them for a rare resend is cheaper than cloning them every time.
pub(crate) type RequestBuilder<'a> = &'a (dyn Fn() -> RequestResult<RequestParts> + Sync);

#[derive(Default)]
pub(crate) struct RequestParts {
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

#[derive(Debug)]
pub(crate) struct Response {
    pub(crate) status: u16,
    pub(crate) retry_after: Option<HeaderValue>,
    pub(crate) date: Option<HeaderValue>,
    /// Truncated to [`MAX_STORED_BODY_BYTES`].
    pub(crate) body: Vec<u8>,
}

pub(super) type RequestResult<T> = Result<T, RequestError>;

/// The reason why a request got no response. The messages are shown to the endpoint's owner.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RequestError {
    #[error("timeout: no response in time")]
    Timeout,
    #[error("url refused: {0}")]
    Refused(String),
    #[error("{0}")]
    Network(String),
    /// A local failure, such as socket exhaustion or an unreachable proxy. It doesn't count against the endpoint.
    #[error("{0}")]
    Local(String),
}

impl RequestError {
    /// Calls [`classify`](Self::classify) with no additional error codes.
    pub(super) fn from_error(context: &str, error: &DynError) -> Self {
        Self::classify(context, error, &[])
    }

    /// Returns a local failure if the chain of `error` has an OS error code in [`RESOURCE_EXHAUSTION_CODES`] or
    /// `extra_local_codes`, and otherwise a network failure. The message starts with `context`.
    pub(super) fn classify(context: &str, error: &DynError, extra_local_codes: &[i32]) -> Self {
        let is_local = iter_error_chain(error)
            .filter_map(|cause| cause.downcast_ref::<std::io::Error>()?.raw_os_error())
            .any(|code| RESOURCE_EXHAUSTION_CODES.contains(&code) || extra_local_codes.contains(&code));
        let message = format!("{context}: {}", format_error_chain(error));
        if is_local { Self::Local(message) } else { Self::Network(message) }
    }
}
