//! Pruning removes expired events, except pinned ones: those that have a pending delivery.

use super::prelude::*;

/// Advances the clock by `elapsed`, prunes with a retention of one day, and returns the remaining feed positions.
async fn list_retained(fixture: &Fixture, org: &OrgId, elapsed: Duration) -> Vec<u64> {
    fixture.clock.advance(elapsed);
    fixture.run_prune_pass(DAY).await;
    fixture.list_positions(org).await
}

pub async fn retention_counts_from_publication(fixture: Fixture) {
    let org = OrgId::from(1);
    fixture.publish_events(&org, vec![build_event_at(fixture.get_time() + DAY * 99)], &[]).await;
    fixture.clock.advance(SECOND);
    fixture.publish_events(&org, vec![build_event_at(Micros(0))], &[]).await;
    assert_eq!(list_retained(&fixture, &org, DAY - SECOND * 2).await, [1, 2]);
    assert_eq!(list_retained(&fixture, &org, SECOND).await, [2]);
}

pub async fn an_event_is_pruned_with_its_finished_deliveries(fixture: Fixture) {
    let Leased { id, lease, lane } = fixture.create_leased_lane(3).await;
    let first = fixture.read_feed(&id.org).await[0].row.id;
    let failed = vec![build_exhausted(2), build_skipped(3)];
    fixture.apply_checkpoint(Checkpoint { failed, ..build_success(&lease, 1, &lane, 3) }).await;
    fixture.prune_after(DAY).await;
    assert_eq!(fixture.store.get_event(&id.org, first).await.unwrap(), None);
    for status in [None, Some(DeliveryStatus::Exhausted), Some(DeliveryStatus::Skipped)] {
        assert_eq!(fixture.query_log(&id, status).await, []);
    }
}

pub async fn an_event_with_a_pending_delivery_is_retained(fixture: Fixture) {
    let (delivered, paused) = (fixture.create_lane(1).await, fixture.create_lane(1).await);
    fixture.apply_action(&paused, LaneAction::Pause).await;
    fixture.publish_events(&paused.org, build_events(2), &[&delivered, &paused]).await;
    fixture.deliver_events(&delivered, 2).await;
    fixture.apply_action(&paused, LaneAction::Skip(1)).await;
    fixture.prune_after(DAY * 365).await;
    assert_eq!(fixture.list_positions(&paused.org).await, [2]);
    assert_eq!(fixture.list_pending(&paused).await, [build_row(2, 2, 2)]);
}

pub async fn a_disabled_lane_pins_its_events(fixture: Fixture) {
    let id = fixture.create_backlog(1, 2).await;
    fixture.disable_lane(&id).await;
    fixture.prune_after(DAY).await;
    assert_eq!(fixture.read_view(&id).await.deliveries.len(), 2);
}

pub async fn a_requeued_event_is_retained(fixture: Fixture) {
    let id = fixture.create_delivered_lane(3, 3).await;
    expect_done(fixture.try_requeue(&id, &[2]).await);
    fixture.prune_after(DAY).await;
    assert_eq!(fixture.list_positions(&id.org).await, [2]);
}

pub async fn a_pass_moves_past_a_large_pinned_backlog(fixture: Fixture) {
    let id = fixture.create_backlog(1, 200).await;
    for org in 0..4 {
        fixture.publish_unrouted(org, 20).await;
    }
    fixture.prune_after(DAY).await;
    assert_eq!(fixture.list_positions(&id.org).await, Vec::from_iter(1..=200));
    for org in [0, 2, 3] {
        assert_eq!(fixture.list_positions(&org.into()).await, EMPTY);
    }
}

pub async fn a_later_pass_removes_events_that_are_no_longer_pinned(fixture: Fixture) {
    let id = fixture.create_backlog(1, 2).await;
    fixture.prune_after(DAY).await;
    fixture.deliver_events(&id, 1).await;
    fixture.run_prune_pass(SECOND).await;
    assert_eq!(fixture.list_positions(&id.org).await, [2]);
}

pub async fn a_deleted_lane_pins_nothing(fixture: Fixture) {
    let id = fixture.create_backlog(1, 2).await;
    fixture.apply_change(&id, EndpointChange::Delete).await;
    fixture.prune_after(DAY).await;
    assert_eq!(fixture.list_positions(&id.org).await, EMPTY);
}

pub async fn one_step_removes_a_bounded_number_of_events(fixture: Fixture) {
    fixture.publish_unrouted(1, 100).await;
    fixture.clock.advance(DAY);
    assert!(fixture.store.prune_events(SECOND, None, 10).await.unwrap().is_some());
    assert!(fixture.list_positions(&1.into()).await.len() >= 80);
}

pub async fn counters_continue_after_all_events_are_pruned(fixture: Fixture) {
    let id = fixture.create_delivered_lane(2, 2).await;
    fixture.prune_after(DAY).await;
    fixture.enqueue_events(&id, 1).await;
    assert_eq!(fixture.list_pending(&id).await, [build_row(3, 3, 3)]);
}

pub async fn retention_of_an_exhausted_or_skipped_delivery_counts_from_its_end(fixture: Fixture) {
    let id = fixture.create_backlog(1, 4).await;
    fixture.clock.advance(DAY * 10);
    fixture.apply_action(&id, LaneAction::Skip(1)).await;
    let Leased { lease, lane, .. } = fixture.lease_lane(&id).await;
    let failed = vec![build_exhausted(2), build_skipped(4)];
    fixture.apply_checkpoint(Checkpoint { failed, ..build_success(&lease, 1, &lane, 3) }).await;
    assert_eq!(list_retained(&fixture, &id.org, DAY - SECOND).await, [1, 2, 4]);
    assert_eq!(list_retained(&fixture, &id.org, SECOND).await, EMPTY);
}
