//! The three traits that a backend implements, and [`Store`], which combines them.

mod delivery_queue;
mod endpoint_repo;
mod event_store;

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
pub use delivery_queue::{DeliveryQueue, Watcher};
pub use endpoint_repo::EndpointRepo;
pub use event_store::EventStore;

use super::support::ManagementWrite;
use super::types::{Control, EndpointWrite, Requeue, StoreError, StoreResult, WriteResult};
use crate::model::{Lane, OrgId};

/// A backend: any type that implements all three traits. The methods here are typed forms of
/// [`EndpointRepo::apply_management_write`].
#[async_trait]
pub trait Store: EventStore + DeliveryQueue + EndpointRepo {
    /// Applies [`ManagementWrite::Endpoint`].
    async fn write_endpoint(&self, write: &EndpointWrite) -> StoreResult<WriteResult<()>> {
        Ok(self.apply_management_write(&ManagementWrite::Endpoint(write.clone())).await?.map(drop))
    }

    /// Applies [`ManagementWrite::Control`], and returns the lane after it.
    async fn control_lane(&self, control: &Control) -> StoreResult<WriteResult<Lane>> {
        let result = self.apply_management_write(&ManagementWrite::Control(control.clone())).await?;
        result.try_map(|applied| applied.lane.ok_or_else(|| StoreError::corrupt("a control returned no lane")))
    }

    /// Applies [`ManagementWrite::Requeue`], and returns the lane positions of the new deliveries.
    async fn requeue_events(&self, requeue: &Requeue) -> StoreResult<WriteResult<Range<u64>>> {
        let result = self.apply_management_write(&ManagementWrite::Requeue(requeue.clone())).await?;
        Ok(result.map(|applied| applied.queued))
    }

    /// Applies [`ManagementWrite::Erase`], and returns `false` on a conflict.
    async fn erase_org(&self, org: &OrgId, expected_version: u64) -> StoreResult<bool> {
        let write = ManagementWrite::Erase { org: org.clone(), expected_version };
        Ok(self.apply_management_write(&write).await? != WriteResult::Conflict)
    }
}

impl<T: EventStore + DeliveryQueue + EndpointRepo> Store for T {}

/// A store, or an `Arc<dyn Store>` that was selected at run time.
pub trait IntoStore {
    /// Converts it to a shared trait object.
    fn into_store(self) -> Arc<dyn Store>;
}

impl<S: Store> IntoStore for S {
    fn into_store(self) -> Arc<dyn Store> {
        Arc::new(self)
    }
}

impl IntoStore for Arc<dyn Store> {
    fn into_store(self) -> Arc<dyn Store> {
        self
    }
}
