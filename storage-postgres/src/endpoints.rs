//! [`EndpointRepo`] on Postgres.

use std::sync::Arc;

use hookwright::OrgId;
use hookwright::store::{
    AppliedWrite, Budget, Bytes, EndpointRepo, EndpointRow, EndpointSet, Fence, Listing, ManagementWrite, Micros,
    Registry, RegistryChange, RegistryEntry, Row, Store, StoreError, StoreResult, WriteResult, async_trait,
};
use tokio_util::task::AbortOnDropHandle;

use crate::arguments::to_bigint;
use crate::management_writes::run_management_write;
use crate::rows::Columns;
use crate::store::PostgresStore;

/// A fence rewrites every organisation and lane, which may take longer than the session's statement timeout.
const BEGIN_FENCE: &str =
    "begin; set local statement_timeout = 0; set local idle_in_transaction_session_timeout = '10s'";

#[async_trait]
impl EndpointRepo for PostgresStore {
    async fn bind_key(&self, check: Bytes) -> StoreResult<Bytes> {
        let update = "update hookwright.about set key_check = coalesce(key_check, $1) returning key_check, hookwright.set_synchronous_commit()";
        self.database.fetch_row(self.database.build_query(update).bind(&check[..])).await?.get_bytes("key_check")
    }

    async fn get_endpoints(&self, org: &OrgId) -> StoreResult<EndpointSet> {
        let select = "select set_version, erasing, config, (state).* from hookwright.list_endpoints($1)";
        let mut set = EndpointSet::default();
        for row in self.database.fetch_rows(self.database.build_query(select).bind(org.as_str())).await? {
            (set.version, set.is_erasing) = (row.get_number("set_version")?, row.get_value("erasing")?);
            if row.get_value::<Option<i64>>("key")?.is_some() {
                set.endpoints.push(EndpointRow::new(row.get_endpoint_id()?, row.get_bytes("config")?, row.get_lane()?));
            }
        }
        Ok(set)
    }

    /// Runs in a separate task, so that a caller that stops polling can't hold the locks.
    async fn apply_management_write(&self, write: &ManagementWrite) -> StoreResult<WriteResult<AppliedWrite>> {
        let task = tokio::spawn(run_management_write(Arc::clone(&self.database), write.clone()));
        AbortOnDropHandle::new(task).await.map_err(StoreError::unavailable)?
    }

    async fn list_rows(&self, listing: &Listing, budget: Budget) -> StoreResult<Vec<Row>> {
        self.database.list_rows(listing, budget).await
    }

    async fn load_rows(&self, rows: &[Row]) -> StoreResult<()> {
        self.database.load_rows(rows).await
    }

    async fn update_registry(&self, changes: &[RegistryChange]) -> StoreResult<Registry> {
        let mut registry = Registry::default();
        for row in self.database.fetch_rows(self.database.build_registry_update(changes)).await? {
            registry.rewind_count = row.get_number("rewind_count")?;
            registry.position_floor = row.get_number("position_floor")?;
            if let Some(key) = row.get_value("entry_key")? {
                let age = Micros(row.get_value("age")?).duration_since(Micros(0));
                registry.entries.push(RegistryEntry::new(key, row.get_bytes("entry_value")?, age));
            }
        }
        Ok(registry)
    }

    async fn apply_fence(&self, fence: &Fence) -> StoreResult<bool> {
        let mut transaction = self.database.begin_transaction(BEGIN_FENCE).await?;
        let lock = self.database.build_query("select rewind_count from hookwright.about for update");
        let Some(jump) = fence.get_jump(transaction.fetch_row(lock).await?.get_number("rewind_count")?) else {
            return transaction.end_transaction("rollback").await.map(|()| false);
        };
        let call = self.database.build_query("select hookwright.apply_fence($1, $2, $3, $4)");
        let call = call.bind(self.database.get_test_time()).bind(to_bigint(fence.rewind_count)).bind(to_bigint(jump));
        transaction.fetch_rows(call.bind(Micros::count_in_duration(fence.claim_delay))).await?;
        transaction.end_transaction("commit").await.map(|()| true)
    }

    /// The snapshot occupies one connection, and delays vacuuming, until it is dropped.
    async fn create_snapshot(&self) -> StoreResult<Arc<dyn Store>> {
        Ok(Arc::new(Self::new(self.database.begin_snapshot("0").await?, false)))
    }

    async fn close(&self) {
        self.notifier.flush_hints().await;
        self.database.close_pool().await;
    }
}
