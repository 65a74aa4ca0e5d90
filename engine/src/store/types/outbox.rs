//! The transactional outbox: rows that commit with another write and are processed afterwards.

use std::time::Duration;

use bytes::Bytes;
use derive_new::new;

use crate::model::{EventId, EventType, Limits, OrgId};

/// A queue of the outbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Topic {
    /// Events for the engine to publish.
    Events,
    /// Notices for the host's unnamed consumer.
    Notices,
    /// Audit entries for the host's unnamed consumer.
    Audit,
    /// Notices or audit entries for the named consumer with this id.
    Consumer(u64),
}

impl Topic {
    /// Every topic except those of named consumers.
    pub const ALL: [Self; 3] = [Self::Events, Self::Notices, Self::Audit];
}

/// A row to insert in the outbox.
#[derive(Clone, Debug, PartialEq, Eq, new)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct OutboxItem {
    pub topic: Topic,
    pub encoded: Bytes,
}

/// A stored row of the outbox.
#[derive(Clone, Debug, PartialEq, Eq, new)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct OutboxRow {
    /// Increases in insertion order.
    pub id: u64,
    pub org: OrgId,
    /// The content. A [`Budget`](super::Budget) counts its length.
    pub encoded: Bytes,
}

/// A validated and encoded event, for a backend to insert in its outbox within the host's transaction.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StagedEvent {
    pub id: EventId,
    /// The content of a row of [`Topic::Events`].
    pub encoded: Bytes,
    /// Present if the publisher gave an idempotency key. A repeated call must insert no row, and return the first id.
    pub key: Option<OutboxKey>,
}

/// The idempotency key of a [`StagedEvent`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct OutboxKey {
    /// The SHA-256 digest of the key's UTF-8 text.
    pub digest: [u8; 32],
    /// The time until the key expires.
    pub ttl: Duration,
}

/// The validation rules and defaults for an event that enters the outbox without an engine.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PublishRules {
    /// The catalog's event types, if the host has a catalog.
    pub types: Option<Vec<EventType>>,
    /// The types whose events are marked admin-only.
    pub admin_only_types: Vec<EventType>,
    /// The default `api_version`.
    pub api_version: String,
    pub limits: Limits,
}
