//! Rewind detection and fencing. A case can't make a store lose writes, so it refers to writes that never happened.

use super::prelude::*;

const UNKNOWN_ID: EventId = EventId::from_bytes([9; 16]);

async fn is_watermark_lost(fixture: &Fixture, watermark: &Watermark) -> bool {
    match fixture.store.append_events(&[], Some(watermark)).await {
        Ok(_) => false,
        Err(StoreError::Rewound) => true,
        Err(error) => panic!("{error:?}"),
    }
}

async fn apply_fence(fixture: &Fixture, rewind_count: u64) -> bool {
    fixture.store.apply_fence(&Fence { rewind_count, claim_delay: Duration::ZERO }).await.unwrap()
}

pub async fn an_append_with_a_lost_watermark_writes_nothing(fixture: Fixture) {
    let (id, other_org) = (fixture.create_lane(1).await, OrgId::from(2));
    let watermark = fixture.enqueue_events(&id, 3).await.watermark.unwrap();
    let expected = Watermark { org: id.org.clone(), position: 3, event_id: fixture.read_feed(&id.org).await[2].row.id };
    assert_eq!(watermark, expected);

    let items = [fixture.build_unrouted(&other_org).await];
    for lost in [
        Watermark { position: 4, ..watermark.clone() },
        Watermark { event_id: UNKNOWN_ID, ..watermark.clone() },
        Watermark { org: 3.into(), ..watermark.clone() },
    ] {
        assert!(matches!(fixture.store.append_events(&items, Some(&lost)).await, Err(StoreError::Rewound)), "{lost:?}");
        assert!(is_watermark_lost(&fixture, &lost).await);
    }
    assert_eq!(fixture.list_positions(&other_org).await, EMPTY);
    expect_done(expect_one(fixture.store.append_events(&items, Some(&watermark)).await.unwrap()));
}

pub async fn a_pruned_or_erased_watermark_is_not_lost(fixture: Fixture) {
    let org = OrgId::from(1);
    let watermark = fixture.publish_unrouted(&org, 3).await.watermark.unwrap();
    fixture.prune_after(DAY).await;
    assert!(!is_watermark_lost(&fixture, &watermark).await);
    fixture.erase_org(&org).await;
    fixture.run_prune_pass(SECOND).await;
    assert!(!is_watermark_lost(&fixture, &watermark).await);
    fixture.publish_unrouted(&org, 5).await;
    assert!(!is_watermark_lost(&fixture, &watermark).await);
}

pub async fn a_checkpoint_of_an_unknown_delivery_writes_nothing(fixture: Fixture) {
    let Leased { id, lease, lane } = fixture.create_leased_lane(2).await;
    let feed = fixture.read_feed(&id.org).await;
    let build_checkpoint = |event_ids: &[EventId]| Checkpoint {
        attempted: (1..).zip(event_ids).map(|(position, &event_id)| AttemptedDelivery { position, event_id }).collect(),
        ..build_success(&lease, 1, &lane, event_ids.len() as u64)
    };
    let [first, second] = [feed[0].row.id, feed[1].row.id];
    assert_eq!(fixture.try_checkpoint(build_checkpoint(&[first, UNKNOWN_ID])).await, CheckpointResult::Rewound);
    assert_eq!(fixture.try_checkpoint(build_checkpoint(&[first, second, UNKNOWN_ID])).await, CheckpointResult::Rewound);
    assert_eq!(fixture.get_lane(&id).await, lane);
    assert_eq!(fixture.apply_checkpoint(build_checkpoint(&[first, second])).await.progress.front, 3);
}

pub async fn a_checkpoint_of_a_skipped_and_pruned_delivery_is_no_rewind(fixture: Fixture) {
    let Leased { id, lease, .. } = fixture.create_leased_lane(1).await;
    let event_id = fixture.read_feed(&id.org).await[0].row.id;
    let lane = fixture.apply_action(&id, LaneAction::Skip(1)).await;
    fixture.prune_after(DAY).await;
    let attempted = vec![AttemptedDelivery { position: 1, event_id }];
    fixture.apply_checkpoint(Checkpoint { attempted, ..build_success(&lease, 1, &lane, 0) }).await;
}

pub async fn a_checkpoint_from_a_later_front_or_epoch_writes_nothing(fixture: Fixture) {
    let Leased { id, lease, lane } = fixture.create_leased_lane(3).await;
    let progress = Progress { front: 2, ..lane.progress.clone() };
    for later in [Lane { epoch: 1, ..lane.clone() }, Lane { progress, ..lane.clone() }] {
        assert_eq!(fixture.try_checkpoint(build_success(&lease, 1, &later, 1)).await, CheckpointResult::Rewound);
    }
    assert_eq!(fixture.get_lane(&id).await, lane);
}

pub async fn a_fence_advances_every_counter_once(fixture: Fixture) {
    let (id, without_endpoints) = (fixture.create_backlog(1, 2).await, OrgId::from(2));
    fixture.publish_unrouted(&without_endpoints, 5).await;
    let (lane, stale_append) = (fixture.get_lane(&id).await, fixture.build_lane_append(&id).await);
    assert_eq!([apply_fence(&fixture, 1).await, apply_fence(&fixture, 1).await], [true, false]);
    let (epoch, next_sequence) = (lane.epoch + REWIND_JUMP, lane.next_sequence + REWIND_JUMP);
    assert_eq!(fixture.get_lane(&id).await, Lane { epoch, next_sequence, ..lane });
    assert_eq!(fixture.try_append(&stale_append).await, WriteResult::Conflict);
    assert_eq!(fixture.get_version(&id.org).await, 1 + REWIND_JUMP);
    assert_eq!(fixture.get_version(&without_endpoints).await, 0);

    fixture.enqueue_events(&id, 1).await;
    let expected = [build_row(1, 1, 1), build_row(2, 2, 2), build_row(3, 3 + REWIND_JUMP, 3 + REWIND_JUMP)];
    assert_eq!(fixture.list_pending(&id).await, expected);
    assert_eq!(fixture.list_positions(&id.org).await, [1, 2, 3 + REWIND_JUMP]);
    let new = fixture.create_backlog(3, 1).await;
    assert_eq!(fixture.list_positions(&new.org).await, [6 + REWIND_JUMP]);
    assert_eq!(fixture.get_version(&new.org).await, 2 + REWIND_JUMP);
}

pub async fn a_fence_also_advances_counters_for_lost_fences(fixture: Fixture) {
    let id = fixture.create_lane(1).await;
    assert_eq!([apply_fence(&fixture, 3).await, apply_fence(&fixture, 2).await], [true, false]);
    assert_eq!(fixture.get_lane(&id).await.next_sequence, 1 + 3 * REWIND_JUMP);
    assert_eq!(fixture.store.update_registry(&[]).await.unwrap().rewind_count, 3);
}

pub async fn a_fence_revokes_leases_and_delays_claims(fixture: Fixture) {
    let Leased { lease, lane, .. } = fixture.create_leased_lane(1).await;
    let idle = fixture.create_lane(2).await;
    assert!(fixture.store.apply_fence(&Fence { rewind_count: 1, claim_delay: SECOND * 5 }).await.unwrap());
    assert_eq!(fixture.try_checkpoint(build_success(&lease, 1, &lane, 1)).await, CheckpointResult::Lost);
    fixture.enqueue_events(&idle, 1).await;
    fixture.clock.advance(SECOND * 4);
    assert_eq!(fixture.claim_due_lanes().await, []);
    fixture.clock.advance(SECOND);
    let claimed = fixture.claim_lanes(9).await.lanes;
    assert_eq!(claimed.len(), 2);
    let has_jumped = claimed.iter().all(|claimed| claimed.lease.token > lease.token + 1000);
    assert!(has_jumped, "a new token must exceed any token that the rewind may have lost");
}
