//! Routes events, commits them in shared batches, and passes the deliveries to their lanes.

mod routes;

use std::sync::Arc;

use metrics::Counter;
pub(crate) use routes::Route;
use routes::RouteCache;
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::cluster::RewindDetector;
use crate::dispatch::Dispatcher;
use crate::encoding::PreparedEvent;
use crate::error::Result;
use crate::limits::byte_quota::ByteQuota;
use crate::metrics::register_published_counter;
use crate::model::OrgId;
use crate::policy::RoutingRules;
use crate::store::{Append, AppendResult, Receipt, Store, StoreResult, WriteResult};
use crate::store_client::{Backoff, BatchCall, Batcher};

/// The approximate memory that a queued event uses in addition to its data.
const OVERHEAD_BYTES: usize = 512;

pub(crate) struct Publisher {
    store: Arc<dyn Store>,
    rules: Arc<RoutingRules>,
    published_count: Counter,
    routes: RouteCache,
    queue: ByteQuota,
    appends: Batcher<Appender>,
}

impl Publisher {
    /// Spawns the batcher's worker in `tasks`.
    pub(crate) fn new(appender: Appender, rules: Arc<RoutingRules>, queue_bytes: u32, tasks: &mut JoinSet<()>) -> Self {
        let (store, published_count) = (Arc::clone(&appender.store), register_published_counter());
        let (appends, worker) = Batcher::new(appender);
        tasks.spawn(worker);
        Self { store, rules, published_count, routes: RouteCache::new(), queue: ByteQuota::new(queue_bytes), appends }
    }

    pub(crate) fn clear_routes(&self) {
        self.routes.clear();
    }

    /// Stores `events` atomically, provided that the rows `outbox_ids` are still in the outbox. After a conflict, the
    /// next call reads the organisation's endpoints again.
    pub(crate) async fn append(
        &self,
        org: &OrgId,
        events: &[PreparedEvent],
        receipt: Option<Receipt>,
        outbox_ids: Vec<u64>,
    ) -> Result<WriteResult<()>> {
        let backoff = Backoff::with_deadline();
        let byte_count = events.iter().map(|event| OVERHEAD_BYTES + event.row.data.len()).sum();
        let routes = self.routes.get_or_load(org, &*self.store).await?;
        let permit = self.queue.acquire(Some(org), byte_count).await;
        let event_count = events.len() as u64;
        let events = events.iter().map(|event| routes.route_event(org, event, &self.rules)).collect();
        let append = Append { org: org.clone(), set_version: routes.version, events, receipt, outbox_ids };
        let written = self.appends.submit_item(append, Some(permit), backoff).await;
        match written {
            Ok(WriteResult::Done(_)) => self.published_count.increment(event_count),
            Ok(WriteResult::Repeat(_)) => {}
            // No watermark covers routes until an append with them commits, so a rewind could undo them undetected.
            Ok(WriteResult::Conflict) | Err(_) => self.routes.invalidate_version(org, routes.version),
        }
        Ok(written?.map(drop))
    }
}

/// Commits a batch of appends, and passes the new deliveries to the dispatcher.
pub(crate) struct Appender {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) rewinds: Arc<RewindDetector>,
    pub(crate) dispatcher: Arc<Dispatcher>,
}

impl BatchCall for Appender {
    type Item = Append;
    type Reply = WriteResult<AppendResult>;
    const NAME: &str = "storing events";

    /// The dispatcher is notified here, in commit order, even if a publisher's future has been dropped.
    async fn call_store(&self, appends: &[Append]) -> StoreResult<Vec<WriteResult<AppendResult>>> {
        let sent_at = Instant::now();
        let replies = self.rewinds.append(&*self.store, appends).await?;
        let committed = appends.iter().zip(&replies).filter_map(|(append, reply)| match reply {
            WriteResult::Done(appended) => Some((append, appended)),
            WriteResult::Repeat(_) | WriteResult::Conflict => None,
        });
        self.dispatcher.registry.on_appends(committed, sent_at, self.dispatcher.get_buffer_bytes());
        Ok(replies)
    }
}
