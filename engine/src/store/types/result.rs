//! Errors, write results, and the receipts that make writes idempotent.

use std::error::Error as StdError;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use derive_new::new;

use super::OutboxItem;
use crate::error::{Cause, Error};

/// A result whose error is [`StoreError`].
pub type StoreResult<T> = Result<T, StoreError>;

/// The reason that a store call failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// A transient failure. The engine retries the call.
    #[error("the store is unavailable")]
    Unavailable(#[source] Cause),
    /// Stored data can't be read, or an item can never be stored. The engine retries a batch's items one by one.
    #[error("the store holds data that can't be read")]
    Corrupt(#[source] Cause),
    /// The store has lost writes that it acknowledged, and this call wrote nothing. The engine
    /// [fences](crate::store::EndpointRepo::apply_fence) the store, and retries the call.
    #[error("the store has lost acknowledged writes, and is not fenced yet")]
    Rewound,
}

impl StoreError {
    /// Creates [`Self::Unavailable`] from an error or a message.
    pub fn unavailable(cause: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        Self::Unavailable(cause.into().into())
    }

    /// Creates [`Self::Corrupt`] from an error or a message.
    pub fn corrupt(cause: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        Self::Corrupt(cause.into().into())
    }

    /// Creates the error for a variant of the enum `T` that is newer than the backend. The engine doesn't retry it.
    pub fn unsupported<T>() -> Self {
        Self::corrupt(format!("the backend doesn't support this variant of {}", std::any::type_name::<T>()))
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Unavailable(cause) => Self::Unavailable(cause),
            StoreError::Corrupt(cause) => Self::Corrupt(cause),
            StoreError::Rewound => Self::Unavailable(Arc::new(error)),
        }
    }
}

/// The result of a conditional write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WriteResult<T> {
    /// The write and its receipt were committed.
    Done(T),
    /// The organisation has an unexpired receipt with the same key. Nothing was written.
    Repeat(StoredReceipt),
    /// A precondition failed. Nothing was written, including the receipt.
    Conflict,
}

impl<T> WriteResult<T> {
    /// Maps the value of [`Self::Done`].
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> WriteResult<U> {
        let Ok(result) = self.try_map(|value| Ok::<_, std::convert::Infallible>(convert(value)));
        result
    }

    pub(crate) fn try_map<U, E>(self, convert: impl FnOnce(T) -> Result<U, E>) -> Result<WriteResult<U>, E> {
        Ok(match self {
            Self::Done(value) => WriteResult::Done(convert(value)?),
            Self::Repeat(receipt) => WriteResult::Repeat(receipt),
            Self::Conflict => WriteResult::Conflict,
        })
    }
}

/// An idempotency record that commits with a write. Its key is checked before any other precondition.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct Receipt {
    /// Unique among the organisation's unexpired receipts.
    pub key: [u8; 32],
    /// The response to return for a repeated call.
    pub response: Bytes,
    /// The time until the receipt expires. It then counts as absent, and its key can be reused.
    pub ttl: Duration,
    /// Outbox rows of the same organisation to commit with it. An append has none.
    pub outbox: Vec<OutboxItem>,
}

/// A committed receipt.
#[derive(Clone, Debug, PartialEq, Eq, new)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct StoredReceipt {
    /// The committed [`Receipt::response`].
    pub response: Bytes,
    /// The lane positions that a [`Requeue`](super::Requeue) assigned. Empty for every other write.
    pub queued: Range<u64>,
}
