//! The trait for endpoints and store-wide operations.

use std::sync::Arc;

use crate::model::OrgId;
use crate::store::{
    AppliedWrite, Budget, Bytes, EndpointSet, Fence, Listing, ManagementWrite, Registry, RegistryChange, Row, Store,
    StoreResult, WriteResult, async_trait,
};

/// Stores each organisation's endpoints, and runs the store-wide operations.
#[async_trait]
pub trait EndpointRepo: Send + Sync + 'static {
    /// Stores `check` as the master-key check unless one is stored, and returns the stored check.
    async fn bind_key(&self, check: Bytes) -> StoreResult<Bytes>;

    /// Returns the endpoints of `org` from one snapshot. An unknown organisation has none, at version 0.
    async fn get_endpoints(&self, org: &OrgId) -> StoreResult<EndpointSet>;

    /// Runs a management write in one transaction, without deciding anything about it:
    ///
    /// 1. Lock and read what [`ManagementWrite::get_scope`] names, so that no other write or pruning changes it.
    /// 2. Pass that state to [`ManagementWrite::build_plan`].
    /// 3. Apply the plan's mutations in order, commit, and return the plan's result. A plan without mutations must
    ///    leave no row behind.
    async fn apply_management_write(&self, write: &ManagementWrite) -> StoreResult<WriteResult<AppliedWrite>>;

    /// Returns the first rows of `listing`. [`Budget::collect_rows`] applies `budget`.
    async fn list_rows(&self, listing: &Listing, budget: Budget) -> StoreResult<Vec<Row>>;

    /// Writes `rows` in order, in one transaction. While an engine runs, only a key check, receipts and outbox rows are
    /// loaded. No other row is loaded twice.
    async fn load_rows(&self, rows: &[Row]) -> StoreResult<()>;

    /// Applies `changes`, whose keys are distinct, and returns the registry after them. Without changes it only reads.
    /// With changes it fails if the store is read-only.
    async fn update_registry(&self, changes: &[RegistryChange]) -> StoreResult<Registry>;

    /// Makes a rewound store safe to use, in one transaction, and returns `true`. If [`Fence::get_jump`] returns `None`,
    /// it does nothing and returns `false`. Otherwise:
    ///
    /// 1. Each organisation's last position increases by the jump, and so does each endpoint set's version unless it is 0.
    /// 2. The position floor becomes the jump plus the maximum of itself and the last positions before step 1, and the
    ///    version floor likewise. This covers organisations that the store has lost entirely.
    /// 3. Each lane is [advanced](Fence::advance_lane). Its lease ends, none of its earlier tokens is issued again, and it
    ///    can't be claimed for [`Fence::claim_delay`].
    async fn apply_fence(&self, fence: &Fence) -> StoreResult<bool>;

    /// Returns a read-only view of the whole store, with every write that returned before the call and none that began
    /// after it. It doesn't block writes.
    ///
    /// The engine calls only `list_rows`, `get_endpoints`, `read_feed`, `find_deliveries` and `update_registry` without
    /// changes on it.
    async fn create_snapshot(&self) -> StoreResult<Arc<dyn Store>>;

    /// Closes the file or the connections that this handle opened. It is the engine's last call.
    async fn close(&self) {}
}
