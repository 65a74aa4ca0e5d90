//! Error responses, as `application/problem+json` (RFC 9457).

use std::borrow::Cow;
use std::fmt::Display;

use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use hookwright::Error;
use schemars::JsonSchema;
use serde::Serialize;

pub(crate) const MEDIA_TYPE: &str = "application/problem+json";
/// A detail may quote the request, which can be large.
const MAX_DETAIL_BYTES: usize = 600;

/// The machine-readable kind of an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[schemars(rename = "Code")]
pub(crate) enum ErrorCode {
    #[serde(rename = "request.malformed")]
    Malformed,
    #[serde(rename = "auth.unauthenticated")]
    Unauthenticated,
    #[serde(rename = "auth.forbidden")]
    Forbidden,
    #[serde(rename = "webhooks.feature_disabled")]
    FeatureDisabled,
    #[serde(rename = "not_found")]
    NotFound,
    #[serde(rename = "request.method_not_allowed")]
    MethodNotAllowed,
    #[serde(rename = "request.timeout")]
    Timeout,
    #[serde(rename = "webhooks.limit_reached")]
    LimitReached,
    #[serde(rename = "conflict")]
    Conflict,
    #[serde(rename = "request.too_large")]
    TooLarge,
    #[serde(rename = "request.invalid")]
    Invalid,
    #[serde(rename = "webhooks.url_refused")]
    UrlRefused,
    #[serde(rename = "idempotency.key_reused")]
    KeyReused,
    #[serde(rename = "internal")]
    Internal,
    #[serde(rename = "unavailable")]
    Unavailable,
}

/// The reason that a request was rejected or failed.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct Problem {
    /// The reason phrase of the HTTP status.
    title: &'static str,
    /// The HTTP status code.
    status: u16,
    pub(crate) code: ErrorCode,
    /// A human-readable description of the error. For invalid input, it names the field.
    pub(crate) detail: Cow<'static, str>,
}

impl ErrorCode {
    pub(crate) fn get_status(self) -> StatusCode {
        match self {
            Self::Malformed => StatusCode::BAD_REQUEST,
            Self::Unauthenticated => StatusCode::UNAUTHORIZED,
            Self::Forbidden | Self::FeatureDisabled => StatusCode::FORBIDDEN,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Self::Timeout => StatusCode::REQUEST_TIMEOUT,
            Self::LimitReached | Self::Conflict => StatusCode::CONFLICT,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Invalid | Self::UrlRefused | Self::KeyReused => StatusCode::UNPROCESSABLE_ENTITY,
            Self::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            Self::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    pub(crate) fn with_detail(self, detail: impl Into<Cow<'static, str>>) -> Problem {
        let (status, mut detail) = (self.get_status(), detail.into());
        if detail.len() > MAX_DETAIL_BYTES {
            detail = format!("{}…", &detail[..detail.floor_char_boundary(MAX_DETAIL_BYTES)]).into();
        }
        Problem { title: status.canonical_reason().unwrap_or_default(), status: status.as_u16(), code: self, detail }
    }
}

/// An engine error's own message is safe to show. Its causes, which may hold SQL or paths, go only to the log.
impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::Invalid { .. } => ErrorCode::Invalid,
            Error::TooLarge { .. } => ErrorCode::TooLarge,
            Error::UrlRefused(_) => ErrorCode::UrlRefused,
            Error::NotFound(_) => ErrorCode::NotFound,
            Error::TooManyEndpoints { .. } => ErrorCode::LimitReached,
            Error::Conflict(_) => ErrorCode::Conflict,
            Error::IdempotencyKeyReused => ErrorCode::KeyReused,
            Error::Unavailable(_) | Error::ShutDown => ErrorCode::Unavailable,
            _ => ErrorCode::Internal,
        };
        if code.get_status().is_server_error() {
            tracing::warn!(?error, "a request failed");
        }
        code.with_detail(error.to_string())
    }
}

impl<E: Display> From<serde_path_to_error::Error<E>> for Problem {
    fn from(error: serde_path_to_error::Error<E>) -> Self {
        let field = if error.path().iter().len() == 0 { "request".into() } else { error.path().to_string() };
        // The engine's own errors already start with this prefix.
        let (prefix, reason) = (format!("invalid {field}: "), error.inner().to_string());
        ErrorCode::Invalid.with_detail(format!("{prefix}{}", reason.strip_prefix(&prefix).unwrap_or(&reason)))
    }
}

/// The response also carries the problem as an extension, from which the admin pages render an HTML error page.
impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let extra_header = match self.code {
            ErrorCode::Unauthenticated => Some([(WWW_AUTHENTICATE, "Bearer")]),
            ErrorCode::Unavailable => Some([(RETRY_AFTER, "5")]),
            _ => None,
        };
        let headers = [(CONTENT_TYPE, MEDIA_TYPE), (CACHE_CONTROL, "no-store")];
        (self.code.get_status(), headers, extra_header, Extension(self.clone()), Json(self)).into_response()
    }
}

/// A fallback handler that responds with status 404 in the API's error format.
pub async fn not_found() -> Response {
    ErrorCode::NotFound.with_detail("no such path").into_response()
}

pub(crate) async fn reject_method() -> Problem {
    ErrorCode::MethodNotAllowed.with_detail("this path takes the methods in the Allow header")
}
