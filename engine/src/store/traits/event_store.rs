//! The trait for events, receipts and the outbox.

use std::time::Duration;

use crate::model::{EventId, OrgId};
use crate::store::{
    Append, AppendResult, Budget, Bytes, FeedPage, FeedQuery, OutboxRow, PublishRules, StoreResult, StoredEvent,
    StoredReceipt, Topic, Watermark, WriteResult, async_trait,
};

/// Stores each organisation's events and receipts, and the outbox.
#[async_trait]
pub trait EventStore: Send + Sync + 'static {
    /// Stores events and queues their deliveries.
    ///
    /// If `watermark` [is lost](Watermark::is_lost), it fails with [`Rewound`](crate::store::StoreError::Rewound), even
    /// if `items` is empty. Otherwise, for each item:
    ///
    /// 1. If [`Append::get_rejection`] returns a result, that is the item's result, and nothing is written.
    /// 2. Events whose id the organisation already has are omitted.
    /// 3. Each other event gets the next feed position, and is [pushed](crate::store::Lane::push_delivery) on each
    ///    target lane that [is open](crate::store::Lane::is_open). The lane's `not_before` and lease don't change. A new
    ///    organisation's first position is the [position floor](crate::store::Registry::position_floor) plus one.
    ///
    /// Positions become visible in order: after a reader has seen one, no lower one appears.
    async fn append_events(
        &self,
        items: &[Append],
        watermark: Option<&Watermark>,
    ) -> StoreResult<Vec<WriteResult<AppendResult>>>;

    /// Returns a page of the feed, oldest first. [`FeedScan`](crate::store::FeedScan) builds one from rows.
    async fn read_feed(&self, org: &OrgId, query: &FeedQuery) -> StoreResult<FeedPage>;

    /// Returns the event with `id`.
    async fn get_event(&self, org: &OrgId, id: EventId) -> StoreResult<Option<StoredEvent>>;

    /// Returns the unexpired receipt with `key`.
    async fn get_receipt(&self, org: &OrgId, key: &[u8; 32]) -> StoreResult<Option<StoredReceipt>>;

    /// Runs one step of a pruning pass, examining about `limit` events, and returns the cursor for the next step. A
    /// `cursor` of `None` starts a pass, and a result of `None` ends it.
    ///
    /// A pass deletes expired receipts, and events that were published at least `retention` ago, with their deliveries
    /// and attempts. It **never** deletes an event with a delivery that is pending, or that failed terminally less than
    /// `retention` ago, and it continues past such events. The deliveries of a deleted lane don't retain their events.
    ///
    /// While an organisation is [being erased](crate::store::Mutation::BeginErasure), each step deletes its events,
    /// deliveries, receipts and outbox rows instead, and the pass doesn't end. The last step deletes the organisation,
    /// and raises the position floor and the version floor to at least its last position and its set's version.
    async fn prune_events(
        &self,
        retention: Duration,
        cursor: Option<Bytes>,
        limit: usize,
    ) -> StoreResult<Option<Bytes>>;

    /// Returns the committed rows of `topic`, lowest id first, except those of `excluded_orgs`. It takes no lock. It has
    /// no cursor, because a row may commit after one with a higher id.
    async fn read_outbox(&self, topic: Topic, excluded_orgs: &[OrgId], budget: Budget) -> StoreResult<Vec<OutboxRow>>;

    /// Deletes the outbox rows with `ids`, ignoring unknown ids. An id is never reused.
    async fn delete_outbox_rows(&self, topic: Topic, ids: &[u64]) -> StoreResult<()>;

    /// Called every few seconds by each delivering node. A store whose outbox accepts events without an engine applies
    /// `rules` to them, and returns `true` so that the engine polls the outbox often.
    async fn declare_rules(&self, _rules: &PublishRules) -> StoreResult<bool> {
        Ok(false)
    }
}
