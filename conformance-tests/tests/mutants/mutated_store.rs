//! A decorator that introduces one deliberate bug into the memory store.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use hookwright::store::*;
use hookwright::{EventId, Mask, OrgId};
use hookwright_conformance::StoreDecorator;
use hookwright_memory::MemoryStore;
use parking_lot::Mutex;

use crate::Mutation::{self, *};

pub(crate) struct MutatedStore {
    inner: MemoryStore,
    mutation: Mutation,
    latest_tokens: Mutex<HashMap<LaneId, u64>>,
    lanes: Mutex<Vec<LaneId>>,
    checkpoint_count: Mutex<u64>,
}

impl MutatedStore {
    pub(crate) fn new(inner: MemoryStore, mutation: Mutation) -> Self {
        let (latest_tokens, lanes, checkpoint_count) = Default::default();
        Self { inner, mutation, latest_tokens, lanes, checkpoint_count }
    }

    async fn get_lane(&self, id: &LaneId) -> StoreResult<Option<Lane>> {
        Ok(self.inner.find_deliveries(id, &[]).await?.map(|page| page.lane))
    }
}

fn build_unique_receipt() -> Receipt {
    Receipt { key: rand::random(), response: Bytes::new(), ttl: Duration::ZERO, outbox: Vec::new() }
}

#[async_trait]
impl StoreDecorator for MutatedStore {
    fn get_inner(&self) -> &dyn Store {
        &self.inner
    }

    async fn append_events(
        &self,
        items: &[Append],
        watermark: Option<&Watermark>,
    ) -> StoreResult<Vec<WriteResult<AppendResult>>> {
        let mut items = items.to_vec();
        for item in &mut items {
            match self.mutation {
                ShufflesABatch => item.events.sort_by_key(|routed| routed.event.id),
                IgnoresTheSetVersion => item.set_version = self.inner.get_endpoints(&item.org).await?.version,
                IgnoresOutboxIds => item.outbox_ids.clear(),
                DropsAppendReceipts => item.receipt = None,
                _ => {}
            }
            for event in item.events.iter_mut().map(|routed| Arc::make_mut(&mut routed.event)) {
                match self.mutation {
                    ReplacesInvalidUtf8 => event.data = String::from_utf8_lossy(&event.data).into_owned().into(),
                    StoresDuplicateEvents => event.id = EventId::from_bytes(rand::random()),
                    _ => {}
                }
            }
        }
        self.inner.append_events(&items, watermark.filter(|_| self.mutation != IgnoresTheWatermark)).await
    }

    async fn read_feed(&self, org: &OrgId, query: &FeedQuery) -> StoreResult<FeedPage> {
        let mut query = query.clone();
        match (self.mutation, query.mask.as_prefix()) {
            (SkipsAFeedPosition, _) if query.after > 0 => query.after += 1,
            (IgnoresMaskSegmentBoundaries, Some(prefix)) => {
                let mut page = self.inner.read_feed(org, &FeedQuery { mask: Mask::ALL, ..query.clone() }).await?;
                page.events.retain(|event| event.row.kind.as_str().starts_with(prefix.trim_end_matches('.')));
                return Ok(page);
            }
            _ => {}
        }
        self.inner.read_feed(org, &query).await
    }

    async fn prune_events(&self, retention: Duration, from: Option<Bytes>, limit: usize) -> StoreResult<Option<Bytes>> {
        let lanes = if self.mutation == PrunesAPinnedEvent { self.lanes.lock().clone() } else { Vec::new() };
        for lane in lanes {
            for position in self.get_lane(&lane).await?.into_iter().flat_map(|lane| lane.get_pending_range()) {
                let (action, receipt) = (LaneAction::Skip(position), build_unique_receipt());
                self.inner.control_lane(&Control { lane: lane.clone(), action, receipt }).await?;
            }
        }
        let retention = if self.mutation == PrunesTooEarly { retention.mul_f64(0.99) } else { retention };
        Ok(self.inner.prune_events(retention, from, limit).await?.filter(|_| self.mutation != EndsAPassAfterOneStep))
    }

    async fn read_outbox(&self, topic: Topic, excluded_orgs: &[OrgId], budget: Budget) -> StoreResult<Vec<OutboxRow>> {
        let excluded_orgs = if self.mutation == IgnoresExcludedOrgs { &[] } else { excluded_orgs };
        self.inner.read_outbox(topic, excluded_orgs, budget).await
    }

    async fn claim_lanes(&self, claim: &Claim) -> StoreResult<ClaimResult> {
        let claim = match self.mutation {
            HalvesTheLeaseTtl => Claim { ttl: claim.ttl / 2, ..*claim },
            ExceedsTheClaimLimit => Claim { max_lanes: claim.max_lanes + 1, ..*claim },
            _ => *claim,
        };
        let claimed = self.inner.claim_lanes(&claim).await?;
        let tokens = claimed.lanes.iter().map(|ClaimedLane { lease, .. }| (lease.lane.clone(), lease.token));
        self.latest_tokens.lock().extend(tokens);
        Ok(claimed)
    }

    async fn read_lanes(&self, reads: &[LaneRead]) -> StoreResult<Vec<Option<LaneView>>> {
        let mut reads = reads.to_vec();
        if self.mutation == IgnoresTheReadBudget {
            reads.iter_mut().for_each(|read| read.budget.bytes = usize::MAX);
        }
        self.inner.read_lanes(&reads).await
    }

    async fn write_checkpoints(&self, checkpoints: &[Checkpoint]) -> StoreResult<Vec<CheckpointResult>> {
        let mut checkpoints = checkpoints.to_vec();
        for checkpoint in &mut checkpoints {
            *self.checkpoint_count.lock() += 1;
            let id = &checkpoint.lease.lane;
            match (self.mutation, checkpoint.lease_change) {
                (IgnoresTheFencingToken, _) => checkpoint.lease.token = self.latest_tokens.lock()[id],
                (AppliesACheckpointTwice, _) => checkpoint.number = *self.checkpoint_count.lock(),
                (IgnoresTheEpoch, _) => {
                    checkpoint.expected_epoch = self.get_lane(id).await?.map_or(0, |lane| lane.epoch)
                }
                (IgnoresAttemptedDeliveries, _) => checkpoint.attempted.clear(),
                (IgnoresTheExpectedFront, _) => checkpoint.expected_front = 0,
                (DropsWaits, _) => checkpoint.wait = None,
                (DropsNotices, _) => checkpoint.outbox.retain(|item| item.topic != Topic::Notices),
                (DropsTerminalFailures, _) => checkpoint.failed.clear(),
                (NeverExtendsALease, LeaseChange::Extend(_)) | (NeverReleases, LeaseChange::Release) => {
                    checkpoint.lease_change = LeaseChange::Keep
                }
                _ => {}
            }
        }
        self.inner.write_checkpoints(&checkpoints).await
    }

    async fn bind_key(&self, check: Bytes) -> StoreResult<Bytes> {
        if self.mutation == RebindsTheKey { Ok(check) } else { self.inner.bind_key(check).await }
    }

    async fn apply_management_write(&self, write: &ManagementWrite) -> StoreResult<WriteResult<AppliedWrite>> {
        let mut write = write.clone();
        self.lanes.lock().extend(write.get_scope().lane.cloned());
        match (self.mutation, &mut write) {
            (AppliesAnActionTwice, ManagementWrite::Control(control)) => control.receipt = build_unique_receipt(),
            (IgnoresTheExpectedVersion, ManagementWrite::Endpoint(write)) => {
                write.expected_version = self.inner.get_endpoints(&write.id.org).await?.version;
            }
            _ => {}
        }
        self.inner.apply_management_write(&write).await
    }

    async fn update_registry(&self, changes: &[RegistryChange]) -> StoreResult<Registry> {
        let is_applied =
            |change: &&RegistryChange| self.mutation != NeverDeletesRegistryEntries || change.value.is_some();
        self.inner.update_registry(&changes.iter().filter(is_applied).cloned().collect::<Vec<_>>()).await
    }

    async fn apply_fence(&self, fence: &Fence) -> StoreResult<bool> {
        let fence = match self.mutation {
            IgnoresTheClaimDelay => Fence { claim_delay: Duration::ZERO, ..*fence },
            FencesTwice => Fence { rewind_count: self.inner.update_registry(&[]).await?.rewind_count + 1, ..*fence },
            _ => *fence,
        };
        self.inner.apply_fence(&fence).await
    }

    async fn create_snapshot(&self) -> StoreResult<Arc<dyn Store>> {
        if self.mutation == SnapshotFollowsWrites {
            Ok(Arc::new(self.inner.clone()))
        } else {
            self.inner.create_snapshot().await
        }
    }

    async fn load_rows(&self, rows: &[Row]) -> StoreResult<()> {
        let is_loaded = |row: &&Row| self.mutation != LoadsNoReceipts || !matches!(row, Row::Receipt { .. });
        self.inner.load_rows(&rows.iter().filter(is_loaded).cloned().collect::<Vec<_>>()).await
    }
}
