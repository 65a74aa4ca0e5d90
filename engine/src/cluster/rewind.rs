//! Detects a rewind: the store has lost committed writes, as after a failover or a restored backup.
//!
//! A report includes the rewind count that the node knew when the call began. All nodes and calls that detect one
//! rewind therefore request the same fence, which the store applies once.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::store::{Append, AppendResult, Store, StoreError, StoreResult, Watermark, WriteResult};

pub(crate) struct RewindDetector {
    state: Mutex<State>,
    heartbeat_requested: Arc<Notify>,
}

#[derive(Clone, Default)]
struct State {
    rewind_count: u64,
    needs_fence: bool,
    watermark: Option<Watermark>,
}

impl RewindDetector {
    pub(crate) fn new(heartbeat_requested: Arc<Notify>) -> Self {
        Self { state: Mutex::default(), heartbeat_requested }
    }

    pub(crate) fn get_rewind_count(&self) -> u64 {
        self.state.lock().rewind_count
    }

    /// Reports a rewind that was seen by a call or a lease that began at `rewind_count`.
    pub(crate) fn report_rewind(&self, rewind_count: u64) {
        let mut state = self.state.lock();
        if state.rewind_count == rewind_count && !std::mem::replace(&mut state.needs_fence, true) {
            self.heartbeat_requested.notify_one();
        }
    }

    /// Awaits the store call `call`, and reports a rewind if it fails with [`StoreError::Rewound`].
    pub(crate) async fn observe_call<T>(&self, call: impl Future<Output = StoreResult<T>>) -> StoreResult<T> {
        let rewind_count = self.get_rewind_count();
        let result = call.await;
        if matches!(result, Err(StoreError::Rewound)) {
            self.report_rewind(rewind_count);
        }
        result
    }

    /// Appends `items` with this node's watermark, and advances the watermark. Fails while a fence is pending.
    pub(crate) async fn append(
        &self,
        store: &dyn Store,
        items: &[Append],
    ) -> StoreResult<Vec<WriteResult<AppendResult>>> {
        let State { rewind_count, needs_fence, watermark } = self.state.lock().clone();
        if needs_fence {
            return Err(StoreError::Rewound);
        }
        let replies = self.observe_call(store.append_events(items, watermark.as_ref())).await?;
        let newest = replies.iter().rev().find_map(|reply| match reply {
            WriteResult::Done(appended) => appended.watermark.as_ref(),
            WriteResult::Repeat(_) | WriteResult::Conflict => None,
        });
        let mut state = self.state.lock();
        if newest.is_some() && state.rewind_count == rewind_count {
            state.watermark = newest.cloned();
        }
        Ok(replies)
    }

    /// The rewind count that the store must be fenced to, if a rewind has been reported.
    pub(super) fn get_pending_fence(&self) -> Option<u64> {
        let state = self.state.lock();
        state.needs_fence.then_some(state.rewind_count + 1)
    }

    /// Records the store's `rewind_count`, and returns whether it is higher than the one that this node knew.
    pub(super) fn advance_rewind_count(&self, rewind_count: u64) -> bool {
        let mut state = self.state.lock();
        let is_higher = rewind_count > state.rewind_count;
        if is_higher {
            *state = State { rewind_count, needs_fence: false, watermark: None };
        }
        is_higher
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_from_before_a_fence_requests_no_second_fence() {
        let detector = RewindDetector::new(Arc::default());
        detector.report_rewind(0);
        assert_eq!(detector.get_pending_fence(), Some(1));
        assert!(detector.advance_rewind_count(1) && !detector.advance_rewind_count(1));
        detector.report_rewind(0);
        assert_eq!(detector.get_pending_fence(), None);
        detector.report_rewind(1);
        assert_eq!(detector.get_pending_fence(), Some(2));
    }
}
