//! [`DeliveryQueue`] on Postgres.

use hookwright::EndpointId;
use hookwright::store::{
    BusyLane, Checkpoint, CheckpointResult, Claim, ClaimResult, ClaimedLane, DeliveryQueue, DeliveryRow, LaneId,
    LaneRead, LaneView, Lease, LogPage, LogQuery, MAX_REPLY_BYTES, Micros, PendingDelivery, StoreError, StoreResult,
    Watcher, async_trait,
};

use crate::arguments::{split_at_duplicates, to_array, to_bigint};
use crate::log::LogFilter;
use crate::rows::{Columns, parse_org_id};
use crate::store::PostgresStore;

#[async_trait]
impl DeliveryQueue for PostgresStore {
    /// The lanes are read after the commit, so that no lock is held while their events are transferred.
    async fn claim_lanes(&self, claim: &Claim) -> StoreResult<ClaimResult> {
        let call = self.database.build_query("select * from hookwright.claim_lanes($1, $2, $3)");
        let call = call.bind(self.database.get_test_time()).bind(to_bigint(claim.max_lanes));
        let row = self.database.fetch_row(call.bind(Micros::count_in_duration(claim.ttl))).await?;
        let (orgs, endpoints) = (row.get_array::<String>("org_ids")?, row.get_array::<[u8; 16]>("endpoints")?);
        let mut leases = Vec::new();
        for ((org, endpoint), token) in orgs.iter().zip(endpoints).zip(row.get_numbers("tokens")?) {
            let lane = LaneId { org: parse_org_id(org)?, endpoint: EndpointId::from_bytes(endpoint) };
            leases.push(Lease::new(lane, token));
        }
        let reads = to_array(&leases, |lease| LaneRead::new(lease.lane.clone(), 0, claim.prefetch));
        let views = match self.read_lanes(&reads).await {
            Ok(views) => views,
            Err(_) => self.read_lanes_separately(&reads).await?,
        };
        let lanes = leases.into_iter().zip(views).filter_map(|(lease, view)| Some(ClaimedLane::new(lease, view?)));
        Ok(ClaimResult::new(lanes.collect(), row.get_time("next_due_in")?.map(|delay| delay.duration_since(Micros(0)))))
    }

    async fn read_lanes(&self, reads: &[LaneRead]) -> StoreResult<Vec<Option<LaneView>>> {
        let mut views = vec![None; reads.len()];
        if reads.is_empty() {
            return Ok(views);
        }
        let call = "select read_number::bigint - 1 as read_index, config, delivery_position, delivery_sequence, (state).*, (event).*
            from hookwright.read_lanes($1, $2, $3, $4, $5, $6)";
        let call = (self.database.build_query(call))
            .bind(to_array(reads, |read| read.lane.org.as_str()))
            .bind(to_array(reads, |read| read.lane.endpoint.to_bytes()))
            .bind(to_array(reads, |read| to_bigint(read.from)))
            .bind(to_array(reads, |read| to_bigint(read.budget.items)))
            .bind(to_array(reads, |read| to_bigint(read.budget.bytes)))
            .bind(to_bigint(MAX_REPLY_BYTES));
        for row in self.database.fetch_rows(call).await? {
            match &mut views[row.get_number::<usize>("read_index")?] {
                view @ None => *view = Some(LaneView::new(row.get_lane()?, row.get_bytes("config")?, Vec::new())),
                Some(view) => {
                    let (position, event) = (row.get_number("delivery_position")?, row.get_event()?);
                    let delivery = DeliveryRow::new(position, row.get_number("delivery_sequence")?, event.position);
                    view.deliveries.push(PendingDelivery::new(delivery, event.row));
                }
            }
        }
        Ok(views)
    }

    async fn write_checkpoints(&self, checkpoints: &[Checkpoint]) -> StoreResult<Vec<CheckpointResult>> {
        let mut results = Vec::with_capacity(checkpoints.len());
        for chunk in split_at_duplicates(checkpoints, |checkpoint| [checkpoint.lease.lane.endpoint]) {
            results.extend(self.database.write_checkpoints(chunk).await?);
        }
        Ok(results)
    }

    async fn list_deliveries(&self, lane: &LaneId, query: &LogQuery) -> StoreResult<Option<LogPage>> {
        self.database.read_log(lane, LogFilter::Page(query)).await
    }

    async fn find_deliveries(&self, lane: &LaneId, event_positions: &[u64]) -> StoreResult<Option<LogPage>> {
        self.database.read_log(lane, LogFilter::EventPositions(event_positions)).await
    }

    async fn list_busy_lanes(&self, after: Option<&LaneId>, limit: usize) -> StoreResult<Vec<BusyLane>> {
        let select = "
            select *, case when stopped is null and front < back then (select hookwright.get_time($1)) - due_at end as due_for
            from hookwright.lanes
            where (stopped is not null or failures > 0 or front < back) and (org_id, endpoint) > ($2, $3)
            order by org_id, endpoint limit $4";
        let (org, endpoint) = after.map(|after| (after.org.as_str(), after.endpoint.to_bytes())).unwrap_or_default();
        let select = self.database.build_uncached_query(select).bind(self.database.get_test_time());
        let rows = self.database.fetch_rows(select.bind(org).bind(endpoint).bind(to_bigint(limit))).await?;
        let lanes = rows.iter().map(|row| {
            let id = LaneId { org: parse_org_id(row.get_value("org_id")?)?, endpoint: row.get_endpoint_id()? };
            let due_for = row.get_time("due_for")?.unwrap_or_default().duration_since(Micros(0));
            Ok(BusyLane::new(id, row.get_lane()?, due_for))
        });
        lanes.collect()
    }

    fn send_hint(&self, endpoints: Vec<EndpointId>) {
        self.notifier.queue_hint(endpoints);
    }

    async fn watch_hints(&self, watcher: Watcher<'_>) {
        self.notifier.watch_hints(watcher).await;
    }
}

impl PostgresStore {
    /// Retries a claim's reads one by one, so that a dead connection or a corrupt lane doesn't block every leased lane.
    async fn read_lanes_separately(&self, reads: &[LaneRead]) -> StoreResult<Vec<Option<LaneView>>> {
        let mut views = Vec::new();
        for read in reads {
            match self.read_lanes(std::slice::from_ref(read)).await {
                Err(error @ StoreError::Corrupt(_)) => {
                    tracing::error!(lane = ?read.lane, ?error, "a lane can't be read");
                    views.push(None);
                }
                view => views.extend(view?),
            }
        }
        Ok(views)
    }
}
