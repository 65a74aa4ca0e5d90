//! The handle to one organisation.

use std::fmt;
use std::sync::Arc;

use tokio_util::task::task_tracker::TaskTrackerToken;

use super::node::Node;
use crate::clock::Micros;
use crate::error::{Error, Resource, Result};
use crate::model::{EndpointId, OrgId};
use crate::store::{EndpointRow, EndpointSet, LaneId, StoreResult};
use crate::store_client::call_with_retry;

/// One organisation's events and endpoints. Another organisation's ids are not found through it.
///
/// ```
/// # use hookwright::{test_kit::TestKit, *};
/// # #[tokio::main] async fn main() -> Result<()> {
/// # let kit = TestKit::start(hookwright_memory::MemoryStore::with_clock).await?;
/// # let engine = kit.engine();
/// let org = engine.org(1);
/// let id = org.create_endpoint(NewEndpoint::new("https://example.com/hooks", ["card.*"])).await?.id;
/// org.update_endpoint(id, |spec| spec.payload = PayloadMode::Thin).await?;
///
/// let event = NewEvent::new("card.updated", ("card", "c1"), &serde_json::json!({"title": "Refunds"}))?;
/// let first = org.idempotent("card c1, version 4")?.publish(event.clone()).await?;
/// assert_eq!(org.idempotent("card c1, version 4")?.publish(event).await?, first);
/// # kit.run_until_idle().await?;
///
/// let feed = org.feed(FeedFilter::default().object(("card", "c1"))).await?;
/// assert_eq!(feed.data[0].parse_data::<serde_json::Value>().unwrap()["title"], "Refunds");
///
/// let delivery = org.deliveries(id, DeliveryFilter::default()).await?.data.remove(0);
/// assert_eq!(delivery.status, DeliveryStatus::Succeeded);
/// assert_eq!(org.redeliver(id, delivery.id).await?.sequence, delivery.sequence);
/// assert_eq!(org.replay(id, Replay::since(first.created_at)).await?.queued, 1);
/// # Ok(()) }
/// ```
///
/// # Errors
/// In addition to the errors that it documents, any method may fail with [`Error::Unavailable`] after the store has
/// been down for 10 s, with [`Error::Corrupt`], or with [`Error::ShutDown`]. Any method that takes an id may fail with
/// [`Error::NotFound`].
#[derive(Clone)]
pub struct Org {
    pub(super) node: Arc<Node>,
    pub(super) id: OrgId,
    /// The SHA-256 digest of the caller's key.
    pub(super) idempotency_key: Option<[u8; 32]>,
    pub(super) actor: Option<Arc<str>>,
}

/// An endpoint's row, and the version of the endpoint set that it was read from.
pub(super) struct VersionedEndpoint {
    pub(super) row: EndpointRow,
    pub(super) set_version: u64,
}

impl Org {
    /// Returns the organisation's id.
    pub fn id(&self) -> &OrgId {
        &self.id
    }

    /// Erases the organisation: its endpoints, events, deliveries and idempotency keys.
    ///
    /// When this returns, the API no longer shows them and nothing more is sent. The rows are deleted in the
    /// background, in steps that survive a restart. Until then, publishing and creating endpoints fail with
    /// [`Error::Conflict`]. Afterwards the id can be reused.
    pub async fn erase(&self) -> Result<()> {
        let _call = self.admit_call()?;
        let audit_topics = self.list_audit_topics().await?;
        self.preserve_audit_entries(&audit_topics).await?;
        loop {
            let set = self.read_endpoint_set().await?;
            let _guards: Vec<_> = set.endpoints.iter().map(|row| self.invalidate_on_drop(row.id)).collect();
            if set.is_erasing || self.call_store(|| self.node.store.erase_org(&self.id, set.version)).await? {
                break;
            }
        }
        self.node.background.prune_requested.notify_one();
        self.store_erasure_entry(&audit_topics).await?;
        self.node.membership.wait_for_slow_nodes().await
    }

    /// Whether an erasure is in progress, so that the remaining rows must not be returned.
    pub(super) async fn is_being_erased(&self) -> Result<bool> {
        Ok(self.read_endpoint_set().await?.is_erasing)
    }

    pub(super) fn get_time(&self) -> Micros {
        self.node.events.get_time()
    }

    pub(super) fn get_lane_id(&self, endpoint: EndpointId) -> LaneId {
        LaneId { org: self.id.clone(), endpoint }
    }

    /// Returns a guard to hold during a write. Dropping it invalidates the dispatcher's view of `endpoint`, so that
    /// happens even if the write fails or its future is dropped.
    pub(super) fn invalidate_on_drop(&self, endpoint: EndpointId) -> impl Drop {
        scopeguard::guard((), move |()| self.node.dispatcher.registry.invalidate_view(endpoint))
    }

    /// Every public method calls this once, first. Shutdown waits until the token is dropped.
    pub(super) fn admit_call(&self) -> Result<TaskTrackerToken> {
        self.node.lifetime.admit_call()
    }

    /// Calls the store, with retries, on behalf of an [admitted](Self::admit_call) API call.
    pub(super) async fn call_store<T, F: Future<Output = StoreResult<T>>>(&self, call: impl FnMut() -> F) -> Result<T> {
        self.node.lifetime.check_store_is_open()?;
        call_with_retry(call).await
    }

    pub(super) async fn read_endpoint_set(&self) -> Result<EndpointSet> {
        self.call_store(|| self.node.store.get_endpoints(&self.id)).await
    }

    pub(super) async fn read_endpoint_row(&self, id: EndpointId) -> Result<VersionedEndpoint> {
        let EndpointSet { version, endpoints, .. } = self.read_endpoint_set().await?;
        let row = endpoints.into_iter().find(|row| row.id == id).ok_or(Error::NotFound(Resource::Endpoint))?;
        Ok(VersionedEndpoint { row, set_version: version })
    }
}

impl fmt::Debug for Org {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Org").field(&self.id).finish()
    }
}
