//! Tests of the pure lane types. Times are milliseconds after the claim. The lease is 30 s and the timeout is 10 s.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::time::Instant;

use super::scheduler::{LaneLimits, Scheduler, SendAction, SendAction::*, StoreAction, StoreAction::*};
use super::{freshness::*, lease::*, prefetch_buffer::*, state::*};
use crate::clock::Micros;
use crate::delivery::{AttemptInput, FinishedAttempt};
use crate::limits::resource_pool::ResourcePool;
use crate::model::{EndpointId, EventId};
use crate::policy::{AttemptResult, Outcome};
use crate::settings::DeliverySettings;
use crate::store::{LeaseChange::*, *};

static CLAIMED_AT: LazyLock<Instant> = LazyLock::new(Instant::now);
static SETTINGS: LazyLock<DeliverySettings> =
    LazyLock::new(|| DeliverySettings { max_unrecorded: 4, ..DeliverySettings::default() });
const LIMITS: LaneLimits =
    LaneLimits { idle_timeout: Duration::from_secs(1), time_slice: None, buffer_bytes: MIN_BUFFER_BYTES };
const EVENT_ID: EventId = EventId::from_bytes([1; 16]);
const SUCCESS: Outcome = Outcome::Response { status: 200, retry_after: None };

fn to_instant(milliseconds: u64) -> Instant {
    *CLAIMED_AT + Duration::from_millis(milliseconds)
}

fn create_pending(position: u64, data_bytes: usize) -> PendingDelivery {
    let (kind, object, data) = ("card.updated".parse().unwrap(), ("card", "1").into(), vec![0; data_bytes].into());
    let event = EventRow { id: EVENT_ID, kind, object, created_at: Micros(0), details: Bytes::new(), data };
    PendingDelivery::new(DeliveryRow::new(position, position, position), Arc::new(event))
}

fn create_lane(epoch: u64, front: u64, back: u64) -> Lane {
    let mut lane = Lane::new(1, None);
    (lane.epoch, lane.progress.front, lane.back) = (epoch, front, back);
    lane
}

/// Returns the scheduler of a lane at epoch 1 whose deliveries, from position 1, have the given data sizes.
fn claim_lane(data_sizes: &[usize]) -> Scheduler {
    let lease = Lease { lane: LaneId { org: 1.into(), endpoint: EndpointId::from_bytes([1; 16]) }, token: 1 };
    let deliveries = (1..).zip(data_sizes).map(|(position, &size)| create_pending(position, size)).collect();
    let view = LaneView { lane: create_lane(1, 1, data_sizes.len() as u64 + 1), config: Bytes::new(), deliveries };
    let buffer = PrefetchBuffer::new(ResourcePool::new(40_000));
    let lease = LeaseState::new(lease, to_instant(0), SETTINGS.lease);
    Scheduler::new(LaneState::new(lease, view, buffer, MIN_BUFFER_BYTES))
}

impl Scheduler {
    fn poll_at(&mut self, now: u64) -> (SendAction, StoreAction) {
        (self.poll_send(to_instant(now), true, &SETTINGS), self.poll_store(to_instant(now), LIMITS, &SETTINGS))
    }

    /// Starts and finishes the next attempt at 0 ms. The next checkpoint tick is at 100 ms.
    fn run_attempt(&mut self, outcome: Outcome) -> AttemptInput {
        let StartAttempt(input) = self.poll_at(0).0 else { panic!("no attempt started") };
        let position = input.pending.delivery.position;
        let result =
            AttemptResult { position, event_id: EVENT_ID, epoch: 1, ended_at: Micros(0), outcome, jitter_factor: 0.0 };
        self.on_attempt_finished(FinishedAttempt { result, log_entry: None }, to_instant(0), to_instant(100));
        input
    }

    /// Starts a checkpoint, and returns its number and the positions that it covers.
    fn start_checkpoint(&mut self) -> (u64, Vec<u64>) {
        let LaneState { checkpoints, lease, lane, .. } = &mut self.state;
        let checkpoint = checkpoints.start_checkpoint(&lease.granted, lane, Keep, &SETTINGS).checkpoint;
        (checkpoint.number, checkpoint.attempted.iter().map(|delivery| delivery.position).collect())
    }

    fn reply_at(&mut self, now: u64, change: LeaseChange, result: CheckpointResult) {
        self.state.on_checkpoint_reply(CheckpointReply { result, sent_at: to_instant(now) }, change, to_instant(now));
    }

    fn expect_read(&self, from: u64, free_bytes: usize) -> StoreAction {
        Read(LaneRead { lane: self.state.lease.granted.lane.clone(), from, budget: to_read_budget(free_bytes) })
    }
}

fn expect_attempt(position: u64, number: u32) -> SendAction {
    let pending = create_pending(position, 0);
    StartAttempt(AttemptInput { pending, config: Bytes::new(), epoch: 1, number, follows_hidden: false })
}

#[test]
fn an_attempt_needs_a_socket_a_fresh_view_and_a_lease_that_outlasts_its_timeout() {
    let mut lane = claim_lane(&[0]);
    assert_eq!(lane.poll_send(to_instant(0), false, &SETTINGS), AcquireSocket { is_responsive: false });
    assert_eq!(lane.poll_at(19_999), (WaitForStore, lane.expect_read(2, MIN_BUFFER_BYTES - 512)));
    lane.state.freshness.observe_epoch(1, to_instant(21_000));
    assert_eq!(lane.poll_at(20_000), (WaitForStore, Checkpoint(Extend(SETTINGS.lease))));
    lane.reply_at(20_000, Extend(SETTINGS.lease), CheckpointResult::Done(create_lane(1, 1, 2)));
    lane.state.lane.progress.attempt_count = 2;
    assert_eq!(lane.poll_at(20_000), (expect_attempt(1, 3), WaitUntil(Some(to_instant(30_000)))));
}

#[test]
fn a_lane_is_released_when_idle_after_a_failure_or_after_its_time_slice() {
    assert_eq!(claim_lane(&[]).poll_at(999), (WaitForWork, WaitUntil(Some(to_instant(1000)))));
    assert_eq!(claim_lane(&[]).poll_at(1000), (WaitForWork, Checkpoint(Release)));
    let mut lane = claim_lane(&[0, 0]);
    lane.run_attempt(Outcome::NoResponse);
    assert_eq!(lane.poll_at(0), (SendAction::Exit, Checkpoint(Release)));

    let (mut lane, limits) = (claim_lane(&[0, 0]), LaneLimits { time_slice: Some(Duration::ZERO), ..LIMITS });
    assert_eq!(lane.poll_at(0).0, expect_attempt(1, 1));
    assert_eq!(lane.poll_store(to_instant(0), limits, &SETTINGS), WaitUntil(None), "the attempt is still in flight");
    assert_eq!(lane.poll_at(0), (SendAction::Exit, Checkpoint(Release)));
}

#[test]
fn attempts_count_against_max_unrecorded_until_a_checkpoint_confirms_them() {
    let mut lane = claim_lane(&[0; 5]);
    lane.run_attempt(Outcome::Hidden);
    assert_eq!(lane.poll_store(to_instant(0), LIMITS, &SETTINGS), WaitUntil(Some(to_instant(100))));
    assert_eq!(lane.start_checkpoint(), (1, vec![1]));
    assert_eq!([SUCCESS; 3].map(|outcome| lane.run_attempt(outcome).follows_hidden), [true, false, false]);
    assert_eq!(lane.poll_at(0), (WaitForWork, Checkpoint(Keep)));
    lane.reply_at(0, Keep, CheckpointResult::Done(create_lane(1, 2, 6)));
    assert_eq!((lane.poll_at(0).0, lane.start_checkpoint()), (expect_attempt(5, 1), (2, vec![2, 3, 4])));
    lane.reply_at(0, Keep, CheckpointResult::Changed(create_lane(2, 2, 6)));
    assert_eq!(lane.start_checkpoint(), (3, vec![2, 3, 4]));
}

#[test]
fn a_fence_ends_the_lease_and_a_lower_counter_means_a_rewind() {
    for (stored_lane, expected) in [
        (create_lane(2, 1, 2), LeasePhase::Held),
        (create_lane(REWIND_JUMP, 1, 1), LeasePhase::Ended),
        (create_lane(0, 1, 2), LeasePhase::Rewound),
        (create_lane(1, 0, 2), LeasePhase::Rewound),
        (create_lane(1, 1, 1), LeasePhase::Rewound),
    ] {
        let mut lane = claim_lane(&[0]);
        lane.reply_at(0, Keep, CheckpointResult::Done(stored_lane));
        assert_eq!(lane.state.lease.get_phase(), expected);
    }
}

#[test]
fn a_read_clears_only_the_invalidations_that_preceded_its_start() {
    for (epoch_during_read, expected) in [(1, [true, false]), (3, [false, false])] {
        let mut freshness = Freshness::new(1, to_instant(900));
        freshness.invalidate_view();
        freshness.start_read();
        freshness.observe_epoch(epoch_during_read, to_instant(0));
        freshness.finish_read(2);
        assert_eq!([899, 900].map(|now| freshness.is_fresh(to_instant(now))), expected);
    }
}

#[test]
fn a_large_event_waits_for_shared_memory_unless_it_is_skipped() {
    let mut lane = claim_lane(&[0, 0, 20_000, 0]);
    lane.state.freshness.on_hint();
    assert_eq!(lane.poll_at(0), (expect_attempt(1, 1), lane.expect_read(3, 0)));
    lane.reply_at(0, Keep, CheckpointResult::Done(create_lane(1, 3, 5)));
    assert_eq!(lane.poll_at(0).0, AcquireMemory { position: 3, byte_count: 20_512, is_responsive: false });
    lane.reply_at(0, Keep, CheckpointResult::Done(create_lane(1, 4, 5)));
    assert_eq!(lane.poll_at(0), (WaitForWork, lane.expect_read(4, MIN_BUFFER_BYTES)));
}
