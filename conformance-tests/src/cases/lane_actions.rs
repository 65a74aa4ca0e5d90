//! The lane actions `Pause`, `Resume`, `Skip` and `TryNow`.

use LaneAction::{Pause, Resume, Skip, TryNow};

use super::prelude::*;

/// Creates a lane with three deliveries. The first has failed, and its retry is due in one day.
async fn create_retrying_lane(fixture: &Fixture) -> LaneId {
    let Leased { id, lease, lane } = fixture.create_leased_lane(3).await;
    let lane = fixture.apply_checkpoint(build_failure(&lease, 1, &lane, DAY)).await;
    assert_eq!(fixture.get_lane(&id).await, lane);
    id
}

pub async fn each_action_returns_the_updated_lane(fixture: Fixture) {
    let id = create_retrying_lane(&fixture).await;
    let mut lane = fixture.get_lane(&id).await;
    for action in [Resume, Pause, Pause, TryNow(1), Resume, Skip(1)] {
        lane = lane.apply_action(action).unwrap();
        assert_eq!(fixture.try_action(&id, action).await, WriteResult::Done(lane.clone()), "{action:?}");
        assert_eq!(fixture.get_lane(&id).await, lane, "{action:?}");
    }
}

pub async fn a_resumed_lane_is_due_immediately(fixture: Fixture) {
    let id = create_retrying_lane(&fixture).await;
    fixture.apply_action(&id, Pause).await;
    fixture.apply_action(&id, Resume).await;
    assert_eq!(fixture.claim_due_lanes().await, [id]);
}

pub async fn try_now_makes_the_lane_due(fixture: Fixture) {
    let id = create_retrying_lane(&fixture).await;
    fixture.apply_action(&id, TryNow(1)).await;
    assert_eq!(fixture.lease_lane(&id).await.lane.progress.attempt_count, 1);
}

pub async fn a_skip_marks_the_front_delivery_and_unblocks_the_lane(fixture: Fixture) {
    let id = create_retrying_lane(&fixture).await;
    fixture.apply_action(&id, Skip(1)).await;
    let skipped = expect_one(fixture.query_log(&id, Some(DeliveryStatus::Skipped)).await);
    assert_eq!((skipped.delivery.position, skipped.attempts), (1, vec!["failed".into()]));
    assert_eq!(fixture.lease_lane(&id).await.lane.progress.front, 2);
}

pub async fn an_action_on_a_position_other_than_the_front_is_a_conflict(fixture: Fixture) {
    let id = create_retrying_lane(&fixture).await;
    let lane = fixture.get_lane(&id).await;
    for action in [Skip(2), Skip(9), TryNow(2)] {
        assert_eq!(fixture.try_action(&id, action).await, WriteResult::Conflict, "{action:?}");
    }
    assert_eq!(fixture.get_lane(&id).await, lane);
    assert_eq!(fixture.query_log(&id, Some(DeliveryStatus::Skipped)).await, []);
}

pub async fn an_action_preserves_the_lease(fixture: Fixture) {
    let Leased { id, lease, .. } = fixture.create_leased_lane(3).await;
    for (number, action) in (1..).zip([Pause, Resume, TryNow(1), Skip(1)]) {
        let lane = fixture.apply_action(&id, action).await;
        assert_eq!(fixture.claim_due_lanes().await, [], "{action:?}");
        fixture.apply_checkpoint(build_success(&lease, number, &lane, 0)).await;
    }
}
