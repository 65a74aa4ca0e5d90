//! The crate's error type. Its variants are distinguished by how the caller should react.

use std::sync::Arc;

/// The underlying cause of an error. It is reference-counted because one failed commit fails a whole batch.
pub type Cause = Arc<dyn std::error::Error + Send + Sync>;

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

type BoxError = Box<dyn std::error::Error + Send + Sync>;
/// An error that may have a chain of sources.
pub(crate) type DynError = dyn std::error::Error + 'static;

/// The error of an engine call. A failed request to a receiver is not an error: see [`Attempt`](crate::Attempt).
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument or a setting is invalid. Nothing was stored.
    #[error("invalid {field}: {reason}")]
    #[non_exhaustive]
    Invalid {
        /// The path of the invalid field, such as `url`, `events[3].type` or `delivery.jitter`.
        field: String,
        /// The constraint that the value violates.
        reason: String,
    },
    /// An event's data or a batch exceeds its limit. Nothing was stored.
    #[error("{field} is too large: the limit is {limit} {unit}")]
    #[non_exhaustive]
    TooLarge {
        /// The path of the field, such as `data` or `events`.
        field: String,
        /// The maximum allowed value.
        limit: usize,
        /// The unit of `limit`, such as `bytes`.
        unit: &'static str,
    },
    /// The URL is well formed, but its scheme, credentials or address are not allowed.
    #[error("url refused: {0}")]
    UrlRefused(String),
    /// The organisation has no such endpoint, delivery or event.
    #[error("no such {0}")]
    NotFound(Resource),
    /// The organisation has reached `limits.endpoints`.
    #[error("an organisation may have at most {limit} endpoints")]
    #[non_exhaustive]
    TooManyEndpoints {
        /// The maximum number of endpoints.
        limit: usize,
    },
    /// The call is not valid in the current state of the endpoint, delivery or organisation.
    #[error("{0}")]
    Conflict(&'static str),
    /// The idempotency key was already used for a different request.
    #[error("this idempotency key was used for a different request")]
    IdempotencyKeyReused,
    /// The store's secrets are sealed with a different master key.
    #[error("the master key is not the one that this store's secrets are sealed with")]
    WrongMasterKey,
    /// An [import](crate::transfer::import) into the store was interrupted.
    #[error("an import into this store didn't finish: remove the store, and import again")]
    UnfinishedImport,
    /// The store is unreachable, or a local failure prevents sending, such as socket exhaustion or an unreachable
    /// proxy. The call may have taken effect: retry it with the same idempotency key.
    #[error("{}", if .0.is::<LocalError>() { "the sender has a fault of its own" } else { "the store is unavailable" })]
    Unavailable(#[source] Cause),
    /// The store contains data that can't be decoded. A retry will fail too.
    #[error("the store holds data that can't be read")]
    Corrupt(#[source] Cause),
    /// The engine has been shut down.
    #[error("the engine has been shut down")]
    ShutDown,
    /// The shutdown timed out. No event is lost, but the most recent deliveries may be sent again.
    #[error("the shutdown deadline passed with work still in progress")]
    DeadlinePassed,
}

/// Marks the cause of an [`Error::Unavailable`] as a failure of this node, not of the store.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct LocalError(BoxError);

/// The type of resource in an [`Error::NotFound`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Resource {
    /// An endpoint.
    Endpoint,
    /// A delivery.
    Delivery,
    /// An event.
    Event,
}

impl Error {
    pub(crate) const ERASURE_IN_PROGRESS: Self = Self::Conflict("the organisation is being erased");

    /// Creates [`Self::Invalid`], so that a host can report its own validation errors in the same form.
    pub fn invalid(field: impl Into<String>, reason: impl ToString) -> Self {
        Self::Invalid { field: field.into(), reason: reason.to_string() }
    }

    pub(crate) fn corrupt(cause: impl Into<BoxError>) -> Self {
        Self::Corrupt(cause.into().into())
    }

    pub(crate) fn from_local_failure(cause: impl Into<BoxError>) -> Self {
        Self::Unavailable(Arc::new(LocalError(cause.into())))
    }

    pub(crate) fn too_large(field: &str, limit: usize, unit: &'static str) -> Self {
        Self::TooLarge { field: field.into(), limit, unit }
    }

    /// Prefixes the field path with `parent`: `type` with the parent `events[3]` becomes `events[3].type`.
    #[doc(hidden)]
    #[must_use]
    pub fn prefix_field(mut self, parent: &str) -> Self {
        if let Self::Invalid { field, .. } | Self::TooLarge { field, .. } = &mut self {
            *field = format!("{parent}.{field}");
        }
        self
    }
}

/// Formats `error` and its sources on one line. A source is omitted if the preceding message already ends with it.
pub fn format_error_chain(error: &(dyn std::error::Error + 'static)) -> String {
    let mut messages: Vec<_> = iter_error_chain(error).map(ToString::to_string).collect();
    messages.dedup_by(|cause, previous| previous.ends_with(cause.as_str()));
    messages.join(": ")
}

pub(crate) fn iter_error_chain(error: &DynError) -> impl Iterator<Item = &DynError> {
    std::iter::successors(Some(error), |error| error.source())
}
