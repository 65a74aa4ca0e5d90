//! Queueing events of the feed again.

use super::prelude::*;

pub async fn a_requeued_event_keeps_its_sequence_number(fixture: Fixture) {
    let id = fixture.create_delivered_lane(3, 3).await;
    assert_eq!(fixture.try_requeue(&id, &[3, 1]).await, WriteResult::Done(4..6));
    fixture.enqueue_events(&id, 1).await;
    assert_eq!(fixture.list_pending(&id).await, [build_row(4, 3, 3), build_row(5, 1, 1), build_row(6, 4, 4)]);
}

pub async fn an_event_new_to_the_lane_is_assigned_a_sequence_number_once(fixture: Fixture) {
    let (_other, id) = (fixture.create_backlog(1, 2).await, fixture.create_backlog(1, 1).await);
    expect_done(fixture.try_requeue(&id, &[2, 3, 1]).await);
    expect_done(fixture.try_requeue(&id, &[2]).await);
    let expected = [build_row(1, 1, 3), build_row(2, 2, 2), build_row(3, 1, 3), build_row(4, 3, 1), build_row(5, 2, 2)];
    assert_eq!(fixture.list_pending(&id).await, expected);
}

pub async fn a_requeue_makes_the_lane_due(fixture: Fixture) {
    let id = fixture.create_delivered_lane(1, 1).await;
    assert_eq!(fixture.try_requeue(&id, &[]).await, WriteResult::Done(2..2));
    assert_eq!(fixture.claim_due_lanes().await, []);
    expect_done(fixture.try_requeue(&id, &[1]).await);
    assert_eq!(fixture.claim_due_lanes().await, [id]);
}

pub async fn pruned_events_are_ignored(fixture: Fixture) {
    let id = fixture.create_delivered_lane(2, 1).await;
    fixture.prune_after(DAY).await;
    assert_eq!(fixture.try_requeue(&id, &[1, 2, 99]).await, WriteResult::Done(3..4));
    assert_eq!(fixture.list_pending(&id).await, [build_row(2, 2, 2), build_row(3, 2, 2)]);
}

pub async fn a_disabled_lane_rejects_a_requeue_and_a_paused_lane_accepts_it(fixture: Fixture) {
    let id = fixture.create_backlog(1, 1).await;
    fixture.disable_lane(&id).await;
    assert_eq!(fixture.try_requeue(&id, &[1]).await, WriteResult::Conflict);
    fixture.apply_action(&id, LaneAction::Pause).await;
    assert_eq!(fixture.try_requeue(&id, &[1]).await, WriteResult::Done(2..3));
}
