//! `write_checkpoints`, through which the owner of a lease stores a lane's progress.

use super::prelude::*;

fn extend_lease(checkpoint: Checkpoint, ttl: Duration) -> Checkpoint {
    Checkpoint { lease_change: LeaseChange::Extend(ttl), ..checkpoint }
}

pub async fn every_progress_field_is_stored(fixture: Fixture) {
    let Leased { id, lease, mut lane } = fixture.create_leased_lane(3).await;
    for (number, reason) in (1..).zip([StopReason::Manual, StopReason::Failures, StopReason::Gone]) {
        let progress = Progress {
            front: 2,
            attempt_count: u32::MAX,
            failure_count: u32::MAX - 1,
            stop_reason: Some(reason),
            is_responsive: true,
            last_failed_at: Some(Micros(123_456_789)),
            failure_reported: number == 2,
        };
        let checkpoint = Checkpoint { progress: progress.clone(), ..build_success(&lease, number, &lane, 0) };
        lane = fixture.apply_checkpoint(checkpoint).await;
        assert_eq!((lane.progress.clone(), fixture.get_lane(&id).await), (progress, lane.clone()));
    }
}

pub async fn a_wait_is_measured_on_the_store_clock(fixture: Fixture) {
    let Leased { id, lease, lane } = fixture.create_leased_lane(1).await;
    fixture.clock.advance(SECOND);
    let not_before = fixture.apply_checkpoint(build_failure(&lease, 1, &lane, DAY)).await.not_before;
    assert_eq!(not_before, Some(fixture.get_time() + DAY));
    fixture.clock.advance(DAY - Duration::from_micros(1));
    assert_eq!(fixture.claim_due_lanes().await, []);
    fixture.clock.advance(Duration::from_micros(1));
    let Leased { lease, lane, .. } = fixture.lease_lane(&id).await;
    assert_eq!(fixture.apply_checkpoint(build_success(&lease, 1, &lane, 1)).await.not_before, None);
}

pub async fn a_replaced_lease_can_write_nothing(fixture: Fixture) {
    let Leased { id, lease: old, lane } = fixture.create_leased_lane(2).await;
    fixture.clock.advance(TTL);
    fixture.lease_lane(&id).await;
    let outbox = vec![OutboxItem { topic: Topic::Notices, encoded: "late".into() }];
    let late = Checkpoint { outbox, ..build_failure(&old, 1, &lane, DAY) };
    assert_eq!(fixture.try_checkpoint(late).await, CheckpointResult::Lost);
    assert_eq!((fixture.get_lane(&id).await, fixture.read_outbox(Topic::Notices).await), (lane, Vec::new()));
    assert!(fixture.read_log(&id).await[0].attempts.is_empty());
}

pub async fn an_expired_lease_is_valid_until_it_is_replaced(fixture: Fixture) {
    let Leased { lease, lane, .. } = fixture.create_leased_lane(2).await;
    fixture.clock.advance(DAY);
    fixture.apply_checkpoint(extend_lease(build_success(&lease, 1, &lane, 1), TTL)).await;
    assert_eq!(fixture.claim_due_lanes().await, []);
}

pub async fn a_released_lease_is_invalid(fixture: Fixture) {
    let Leased { id, lease, lane } = fixture.create_leased_lane(2).await;
    let lane = fixture.apply_checkpoint(build_release(&lease, 1, &lane, 1)).await;
    let reply = fixture.try_checkpoint(extend_lease(build_success(&lease, 2, &lane, 1), TTL)).await;
    assert_eq!(reply, CheckpointResult::Lost);
    assert_eq!(fixture.claim_due_lanes().await, [id]);
}

pub async fn only_an_extension_changes_the_lease_expiry(fixture: Fixture) {
    let Leased { lease, lane, .. } = fixture.create_leased_lane(3).await;
    fixture.clock.advance(SECOND);
    let lane = fixture.apply_checkpoint(build_success(&lease, 1, &lane, 1)).await;
    assert_eq!(fixture.claim_lanes(9).await.next_due_in, Some(TTL - SECOND));
    fixture.apply_checkpoint(extend_lease(build_success(&lease, 2, &lane, 0), DAY)).await;
    assert_eq!(fixture.claim_lanes(9).await.next_due_in, Some(DAY));
}

pub async fn a_repeated_checkpoint_has_no_second_effect(fixture: Fixture) {
    let Leased { id, lease, lane } = fixture.create_leased_lane(2).await;
    let outbox = vec![OutboxItem { topic: Topic::Notices, encoded: "once".into() }];
    let checkpoint = Checkpoint { outbox, ..build_success(&lease, 1, &lane, 1) };
    assert_eq!(fixture.apply_checkpoint(checkpoint.clone()).await, fixture.apply_checkpoint(checkpoint).await);
    assert_eq!(fixture.read_log(&id).await[0].attempts.len(), 1);
    assert_eq!(fixture.read_outbox(Topic::Notices).await.len(), 1);
}

pub async fn a_repeated_checkpoint_does_not_revert_a_newer_one(fixture: Fixture) {
    let Leased { id, lease, lane } = fixture.create_leased_lane(3).await;
    let first = build_success(&lease, 1, &lane, 1);
    let lane = fixture.apply_checkpoint(first.clone()).await;
    let lane = fixture.apply_checkpoint(build_success(&lease, 2, &lane, 2)).await;
    assert_eq!(fixture.try_checkpoint(first).await, CheckpointResult::Done(lane));
    assert_eq!(fixture.get_lane(&id).await.progress.front, 4);
}

pub async fn a_repeat_is_recognised_before_the_epoch_is_checked(fixture: Fixture) {
    let Leased { id, lease, lane } = fixture.create_leased_lane(2).await;
    fixture.apply_checkpoint(build_success(&lease, 1, &lane, 1)).await;
    let paused = fixture.apply_action(&id, LaneAction::Pause).await;
    assert_eq!(fixture.try_checkpoint(build_success(&lease, 1, &lane, 1)).await, CheckpointResult::Done(paused));
}

pub async fn checkpoint_numbers_restart_with_each_lease(fixture: Fixture) {
    let Leased { id, lease, lane } = fixture.create_leased_lane(3).await;
    fixture.apply_checkpoint(build_success(&lease, 7, &lane, 1)).await;
    fixture.clock.advance(TTL);
    let Leased { lease, lane, .. } = fixture.lease_lane(&id).await;
    assert_eq!(fixture.apply_checkpoint(build_success(&lease, 1, &lane, 1)).await.progress.front, 3);
}

pub async fn a_checkpoint_from_an_old_epoch_writes_nothing(fixture: Fixture) {
    let Leased { id, lease, lane } = fixture.create_leased_lane(2).await;
    fixture.apply_change(&id, build_update("new", false)).await;
    let changed = fixture.get_lane(&id).await;
    let reply = fixture.try_checkpoint(build_failure(&lease, 1, &lane, DAY)).await;
    assert_eq!(reply, CheckpointResult::Changed(changed.clone()));
    assert!(fixture.read_log(&id).await[0].attempts.is_empty());
    assert_eq!(fixture.apply_checkpoint(build_success(&lease, 2, &changed, 1)).await.progress.front, 2);
}

pub async fn a_release_preserves_deliveries_appended_during_the_lease(fixture: Fixture) {
    let Leased { id, lease, lane } = fixture.create_leased_lane(1).await;
    fixture.enqueue_events(&id, 1).await;
    let lane = fixture.apply_checkpoint(build_release(&lease, 1, &lane, 1)).await;
    assert_eq!((lane.back, lane.next_sequence), (3, 3));
    assert_eq!(fixture.claim_due_lanes().await, [id]);
}

pub async fn checkpoints_in_a_batch_are_validated_individually(fixture: Fixture) {
    let (a, b) = (fixture.create_lane(2).await, fixture.create_lane(1).await);
    fixture.enqueue_events(&a, 3).await;
    let Leased { lease: lease_a, lane: lane_a, .. } = fixture.lease_lane(&a).await;
    fixture.enqueue_events(&b, 1).await;
    let Leased { lease: lease_b, lane: lane_b, .. } = fixture.lease_lane(&b).await;
    let first = build_success(&lease_a, 1, &lane_a, 1);
    let second = build_success(&lease_a, 2, &Lane { progress: first.progress.clone(), ..lane_a }, 1);
    let invalid_lease = Lease { token: lease_b.token + 100, ..lease_b.clone() };
    let invalid = build_success(&invalid_lease, 1, &lane_b, 1);
    let checkpoints = [first.clone(), invalid, second, first, build_success(&lease_b, 1, &lane_b, 1)];
    let get_front = |reply| if let CheckpointResult::Done(lane) = reply { Some(lane.progress.front) } else { None };
    let replies = fixture.store.write_checkpoints(&checkpoints).await.unwrap();
    assert_eq!(replies.into_iter().map(get_front).collect::<Vec<_>>(), [Some(2), None, Some(3), Some(3), Some(2)]);
    assert_eq!(fixture.read_log(&a).await.iter().map(|row| row.attempts.len()).collect::<Vec<_>>(), [1, 1, 0]);
}

pub async fn an_attempt_at_a_pruned_delivery_is_dropped(fixture: Fixture) {
    let Leased { id, lease, .. } = fixture.create_leased_lane(1).await;
    let lane = fixture.apply_action(&id, LaneAction::Skip(1)).await;
    fixture.prune_after(DAY).await;
    let attempts = vec![AttemptRow { position: 1, encoded: "late".into() }];
    fixture.apply_checkpoint(Checkpoint { attempts, ..build_success(&lease, 1, &lane, 0) }).await;
    assert_eq!(fixture.read_log(&id).await, []);
}
