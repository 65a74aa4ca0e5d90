//! The trait for lanes: leasing them, reading them and writing their checkpoints.

use crate::model::EndpointId;
use crate::store::{
    BusyLane, Checkpoint, CheckpointResult, Claim, ClaimResult, LaneId, LaneRead, LaneView, LogPage, LogQuery,
    StoreResult, async_trait,
};

/// Stores each endpoint's lane.
#[async_trait]
pub trait DeliveryQueue: Send + Sync + 'static {
    /// Leases due lanes, the longest due first. Each gets a token that it has never had, which invalidates any earlier
    /// lease. The cost depends on the number of due lanes, never on backlog or history.
    async fn claim_lanes(&self, claim: &Claim) -> StoreResult<ClaimResult>;

    /// Returns a snapshot of each lane, or `None` for a deleted one. It needs no lease, and sees every write that
    /// returned before the call.
    async fn read_lanes(&self, reads: &[LaneRead]) -> StoreResult<Vec<Option<LaneView>>>;

    /// The only write of a lease's owner. For each checkpoint, the first rule that matches applies:
    ///
    /// 1. If the lane is deleted, or the lease was released or replaced, the result is [`CheckpointResult::Lost`]. An
    ///    expired lease is valid until it is replaced.
    /// 2. If `number` is not above the last one applied under this lease, it is [`CheckpointResult::Done`], with no effect.
    /// 3. If the lane's epoch is below `expected_epoch`, its front is below `expected_front`, or it lacks one of the
    ///    [`attempted`](Checkpoint::attempted) deliveries at or after its front, it is [`CheckpointResult::Rewound`].
    /// 4. If the lane's epoch is not `expected_epoch`, it is [`CheckpointResult::Changed`].
    /// 5. Otherwise the whole checkpoint is applied. The lane's `back`, `next_sequence` and epochs don't change.
    async fn write_checkpoints(&self, checkpoints: &[Checkpoint]) -> StoreResult<Vec<CheckpointResult>>;

    /// Returns a page of a lane's deliveries, or `None` if the lane is deleted. [`LogQuery::build_page`] builds one.
    async fn list_deliveries(&self, lane: &LaneId, query: &LogQuery) -> StoreResult<Option<LogPage>>;

    /// Returns all of a lane's deliveries of the events at `event_positions`, in any order, as one page. It returns
    /// `None` if the lane is deleted.
    async fn find_deliveries(&self, lane: &LaneId, event_positions: &[u64]) -> StoreResult<Option<LogPage>>;

    /// Returns the first `limit` lanes after `after` that [are not idle](crate::store::Lane::is_idle), ordered by id.
    async fn list_busy_lanes(&self, after: Option<&LaneId>, limit: usize) -> StoreResult<Vec<BusyLane>>;

    /// Notifies the [watchers](Self::watch_hints) on other nodes that the lanes of `endpoints` have changed. It must not
    /// block. A hint only reduces latency and may be lost, so a single-node store needs none.
    fn send_hint(&self, _endpoints: Vec<EndpointId>) {}

    /// Calls `watcher` with each hint from another node, until the future is dropped.
    async fn watch_hints(&self, _watcher: Watcher<'_>) {
        std::future::pending().await
    }
}

/// A callback that receives the endpoints of a [hint](DeliveryQueue::send_hint).
pub type Watcher<'a> = &'a (dyn Fn(&[EndpointId]) + Sync);
