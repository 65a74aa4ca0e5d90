//! Random sequences of calls, compared after each call with a simple reference model.

use std::collections::BTreeMap;

use hookwright::DeliveryStatus::{Exhausted, Pending, Skipped, Succeeded};
use hookwright::store::LaneAction::{Pause, Resume, Skip, TryNow};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::prelude::*;

const RETENTION: Duration = Duration::from_secs(100);

pub async fn random_calls_match_the_reference_model(fixture: Fixture) {
    for seed in 0..4 {
        let mut model = Model { org: seed.into(), feed: BTreeMap::new(), last_position: 0, lanes: Vec::new() };
        let mut rng = StdRng::seed_from_u64(seed);
        for step in 0..150 {
            model.run_step(&fixture, &mut rng).await;
            model.assert_matches_store(&fixture, &format!("seed {seed}, step {step}")).await;
        }
        for lane in model.lanes {
            fixture.apply_change(&lane.id, EndpointChange::Delete).await;
        }
    }
}

/// The expected state of one organisation.
struct Model {
    org: OrgId,
    /// The publication time of each event, by feed position.
    feed: BTreeMap<u64, Micros>,
    last_position: u64,
    lanes: Vec<ModelLane>,
}

struct ModelLane {
    id: LaneId,
    lane: Lane,
    log: Vec<ModelDelivery>,
    /// The last time that a delivery of each event was exhausted or skipped, by feed position.
    failed_at: BTreeMap<u64, Micros>,
    /// The current lease and its expiry time.
    lease: Option<(Lease, Micros)>,
    checkpoint_count: u64,
}

#[derive(Debug, PartialEq)]
struct ModelDelivery {
    row: DeliveryRow,
    status: DeliveryStatus,
    attempt_count: usize,
}

impl Model {
    async fn run_step(&mut self, fixture: &Fixture, rng: &mut StdRng) {
        if self.lanes.len() < 3 {
            let (id, lane) = (fixture.create_lane(&self.org).await, Lane::new(1, None));
            let (log, failed_at) = Default::default();
            return self.lanes.push(ModelLane { id, lane, log, failed_at, lease: None, checkpoint_count: 0 });
        }
        let index = rng.random_range(0..self.lanes.len());
        match rng.random_range(0..40) {
            0 => fixture.apply_change(&self.lanes.remove(index).id, EndpointChange::Delete).await,
            1..10 => self.run_append(fixture, rng).await,
            10..17 => self.run_claim(fixture).await,
            17..26 => self.lanes[index].run_checkpoint(fixture, rng).await,
            26..31 => self.lanes[index].run_action(fixture, rng).await,
            31..34 => self.run_requeue(fixture, index, rng).await,
            34..37 => fixture.clock.advance(SECOND * rng.random_range(1..60)),
            _ => self.run_prune(fixture).await,
        }
    }

    async fn run_append(&mut self, fixture: &Fixture, rng: &mut StdRng) {
        let mut targets: Vec<_> = self.lanes.iter_mut().filter(|_| rng.random_bool(0.6)).collect();
        let target_ids: Vec<_> = targets.iter().map(|lane| &lane.id).collect();
        fixture.publish_events(&self.org, build_events(1), &target_ids).await;
        self.last_position += 1;
        self.feed.insert(self.last_position, fixture.get_time());
        targets.retain(|target| target.lane.is_open());
        targets.iter_mut().for_each(|target| target.push_delivery(self.last_position));
    }

    async fn run_claim(&mut self, fixture: &Fixture) {
        let (now, mut claimed) = (Some(fixture.get_time()), fixture.claim_lanes(99).await.lanes);
        for lane in &mut self.lanes {
            let lease_expires_at = lane.lease.as_ref().map(|(_, expires_at)| *expires_at);
            let is_due = lane.lane.has_work() && lane.lane.not_before <= now && lease_expires_at <= now;
            let found = claimed.iter().position(|ClaimedLane { lease, .. }| lease.lane == lane.id);
            assert_eq!(found.is_some(), is_due, "claimed (left) differs from due (right) for {:?}", lane.lane);
            if let Some(found) = found {
                lane.lease = Some((claimed.remove(found).lease, fixture.get_time() + TTL));
            }
        }
        assert_eq!(claimed, []);
    }

    async fn run_requeue(&mut self, fixture: &Fixture, index: usize, rng: &mut StdRng) {
        let (lane, event) = (&mut self.lanes[index], rng.random_range(1..=self.last_position + 1));
        let (first, is_open) = (lane.lane.back, lane.lane.is_open());
        if is_open && self.feed.contains_key(&event) {
            lane.push_delivery(event);
        }
        let expected = if is_open { WriteResult::Done(first..lane.lane.back) } else { WriteResult::Conflict };
        assert_eq!(fixture.try_requeue(&lane.id, &[event]).await, expected);
    }

    async fn run_prune(&mut self, fixture: &Fixture) {
        fixture.run_prune_pass(RETENTION).await;
        let list_deliveries = || self.lanes.iter().flat_map(|lane| &lane.log);
        let is_pinned =
            |event| list_deliveries().any(|entry| entry.row.event_position == event && entry.status == Pending);
        let is_recent = |time: &Micros| fixture.get_time() < *time + RETENTION;
        let is_retained = |event| self.lanes.iter().any(|lane| lane.failed_at.get(&event).is_some_and(is_recent));
        self.feed.retain(|&event, published_at| is_recent(published_at) || is_pinned(event) || is_retained(event));
        for lane in &mut self.lanes {
            lane.log.retain(|entry| self.feed.contains_key(&entry.row.event_position));
        }
    }

    async fn assert_matches_store(&self, fixture: &Fixture, context: &str) {
        let expected_positions = Vec::from_iter(self.feed.keys().copied());
        assert_eq!(fixture.list_positions(&self.org).await, expected_positions, "the feed differs at {context}");
        let query = LogQuery { positions: 0..u64::MAX, status: None, limit: 1000, scan_limit: 2000 };
        let convert_row =
            |row: &LogRow| ModelDelivery { row: row.delivery, status: row.status, attempt_count: row.attempts.len() };
        for lane in &self.lanes {
            let page = fixture.store.list_deliveries(&lane.id, &query).await.unwrap().unwrap();
            let log: Vec<_> = page.rows.iter().rev().map(convert_row).collect();
            assert_eq!((page.lane, &log), (lane.lane.clone(), &lane.log), "a lane differs at {context}");
        }
    }
}

impl ModelLane {
    fn push_delivery(&mut self, event: u64) {
        let sequence = self.log.iter().find(|entry| entry.row.event_position == event).map(|entry| entry.row.sequence);
        let row = self.lane.push_delivery(event, sequence);
        self.log.push(ModelDelivery { row, status: Pending, attempt_count: 0 });
    }

    fn get_front(&mut self) -> &mut ModelDelivery {
        self.log.iter_mut().find(|entry| entry.status == Pending).unwrap()
    }

    fn set_front_status(&mut self, status: DeliveryStatus, now: Micros) {
        let event = self.get_front().row.event_position;
        self.get_front().status = status;
        self.failed_at.extend(TerminalFailure::from_status(status).map(|_| (event, now)));
    }

    async fn run_action(&mut self, fixture: &Fixture, rng: &mut StdRng) {
        let position = self.lane.progress.front + u64::from(rng.random_bool(0.2));
        let action = *[Pause, Resume, Resume, Skip(position), TryNow(position)].choose(rng).unwrap();
        let after = self.lane.clone().apply_action(action);
        let expected = after.clone().map_or(WriteResult::Conflict, WriteResult::Done);
        assert_eq!(fixture.try_action(&self.id, action).await, expected);
        if after.is_some() && action == Skip(position) {
            self.set_front_status(Skipped, fixture.get_time());
        }
        self.lane = after.unwrap_or(self.lane.clone());
    }

    async fn run_checkpoint(&mut self, fixture: &Fixture, rng: &mut StdRng) {
        let has_pending = !self.lane.get_pending_range().is_empty();
        let Some((lease, expires_at)) = self.lease.clone().filter(|_| has_pending) else { return };
        self.checkpoint_count += 1;
        let success = build_success(&lease, self.checkpoint_count, &self.lane, 1);
        let failure = build_failure(&lease, self.checkpoint_count, &self.lane, SECOND * 20);
        let disabled = Progress { stop_reason: Some(StopReason::Gone), ..failure.progress };
        let (mut checkpoint, status) = match rng.random_range(0..10) {
            0 => {
                let stale = Checkpoint { expected_epoch: self.lane.epoch ^ 1, ..success };
                let expected = if stale.expected_epoch < self.lane.epoch {
                    CheckpointResult::Changed(self.lane.clone())
                } else {
                    CheckpointResult::Rewound
                };
                return assert_eq!(fixture.try_checkpoint(stale).await, expected);
            }
            1 => (Checkpoint { progress: disabled, ..failure }, Pending),
            2 | 3 => (failure, Pending),
            4 => (Checkpoint { failed: vec![build_exhausted(self.lane.progress.front)], ..success }, Exhausted),
            _ => (success, Succeeded),
        };
        checkpoint.lease_change =
            *[LeaseChange::Keep, LeaseChange::Extend(TTL), LeaseChange::Release].choose(rng).unwrap();
        self.lease = match checkpoint.lease_change {
            LeaseChange::Keep => Some((lease, expires_at)),
            LeaseChange::Extend(ttl) => Some((lease, fixture.get_time() + ttl)),
            LeaseChange::Release => None,
        };
        self.get_front().attempt_count += 1;
        self.set_front_status(status, fixture.get_time());
        let not_before = checkpoint.wait.map(|wait| fixture.get_time() + wait);
        self.lane = Lane { progress: checkpoint.progress.clone(), not_before, ..self.lane };
        assert_eq!(fixture.try_checkpoint(checkpoint.clone()).await, CheckpointResult::Done(self.lane.clone()));
        if rng.random_bool(0.3) {
            let expected =
                if self.lease.is_some() { CheckpointResult::Done(self.lane.clone()) } else { CheckpointResult::Lost };
            assert_eq!(fixture.try_checkpoint(checkpoint).await, expected);
        }
    }
}
