//! The batched store calls of the lane tasks.

use std::sync::Arc;

use tokio::time::Instant;

use super::lane::state::{CheckpointReply, ReadReply};
use crate::cluster::{RewindDetector, ViewFreshness};
use crate::store::{Checkpoint, LaneRead, Store, StoreResult};
use crate::store_client::BatchCall;

/// The store, and the two monitors to which the dispatcher reports the results and latency of its calls.
#[derive(Clone)]
pub(crate) struct LaneStore {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) rewinds: Arc<RewindDetector>,
    pub(crate) freshness: Arc<ViewFreshness>,
}

pub(super) struct CheckpointCall(pub(super) LaneStore);

impl BatchCall for CheckpointCall {
    type Item = Checkpoint;
    type Reply = CheckpointReply;
    const NAME: &str = "recording attempts";

    async fn call_store(&self, checkpoints: &[Checkpoint]) -> StoreResult<Vec<CheckpointReply>> {
        let sent_at = Instant::now();
        let replies = self.0.rewinds.observe_call(self.0.store.write_checkpoints(checkpoints)).await?;
        Ok(replies.into_iter().map(|result| CheckpointReply { result, sent_at }).collect())
    }
}

pub(super) struct ReadCall(pub(super) LaneStore);

impl BatchCall for ReadCall {
    type Item = LaneRead;
    type Reply = ReadReply;
    const NAME: &str = "reading lanes";

    async fn call_store(&self, reads: &[LaneRead]) -> StoreResult<Vec<ReadReply>> {
        let sent_at = Instant::now();
        let views = self.0.rewinds.observe_call(self.0.store.read_lanes(reads)).await?;
        let fresh_until = self.0.freshness.observe_read(sent_at, Instant::now());
        Ok(views.into_iter().map(|view| ReadReply { view, fresh_until }).collect())
    }
}
