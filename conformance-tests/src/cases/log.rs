//! Listing a lane's deliveries.

use DeliveryStatus::{Exhausted, Pending, Skipped, Succeeded};

use super::prelude::*;

/// Creates a lane with 12 deliveries: 2 and 7 exhausted, 4 skipped, and 10 to 12 pending.
async fn create_mixed_log(fixture: &Fixture) -> LaneId {
    let Leased { id, lease, lane } = fixture.create_leased_lane(12).await;
    let failed = vec![build_exhausted(2), build_skipped(4), build_exhausted(7)];
    fixture.apply_checkpoint(Checkpoint { failed, ..build_success(&lease, 1, &lane, 9) }).await;
    id
}

fn get_row_positions(rows: &[LogRow]) -> Vec<u64> {
    rows.iter().map(|row| row.delivery.position).collect()
}

pub async fn the_log_is_newest_first(fixture: Fixture) {
    let id = create_mixed_log(&fixture).await;
    assert_eq!(get_row_positions(&fixture.query_log(&id, None).await), Vec::from_iter((1..=12).rev()));
}

pub async fn the_log_filters_by_status(fixture: Fixture) {
    let id = create_mixed_log(&fixture).await;
    let expected =
        [(Pending, &[12, 11, 10][..]), (Succeeded, &[9, 8, 6, 5, 3, 1]), (Exhausted, &[7, 2]), (Skipped, &[4])];
    for (status, expected) in expected {
        let rows = fixture.query_log(&id, Some(status)).await;
        assert_eq!(get_row_positions(&rows), expected, "{status:?}");
        assert!(rows.iter().all(|row| row.status == status));
    }
}

pub async fn the_log_filters_by_position_range(fixture: Fixture) {
    let id = create_mixed_log(&fixture).await;
    for (positions, expected) in [(7..8, &[7][..]), (11..99, &[12, 11]), (0..1, &[]), (u64::MAX..u64::MAX, &[])] {
        let query = LogQuery { positions, status: None, limit: 5, scan_limit: 50 };
        let page = fixture.store.list_deliveries(&id, &query).await.unwrap().unwrap();
        let actual = (get_row_positions(&page.rows), page.next, page.lane);
        assert_eq!(actual, (expected.to_vec(), None, fixture.get_lane(&id).await));
    }
}

pub async fn a_log_row_has_the_id_and_type_of_its_event(fixture: Fixture) {
    let (id, event) = (fixture.create_lane(1).await, build_event("note.added"));
    fixture.publish_unrouted(&id.org, 1).await;
    fixture.publish_events(&id.org, vec![event.clone()], &[&id]).await;
    let delivery = build_row(1, 1, 2);
    let expected = LogRow { delivery, event_id: event.id, event_type: event.kind, status: Pending, attempts: vec![] };
    assert_eq!(fixture.read_log(&id).await, [expected]);
}

pub async fn attempts_are_stored_in_order_byte_for_byte(fixture: Fixture) {
    let id = fixture.create_backlog(1, 1).await;
    let attempts: [Bytes; 4] = ["z".into(), vec![0, 255, 0].into(), "a".into(), "a".into()];
    for pair in attempts.chunks(2) {
        let Leased { lease, lane, .. } = fixture.lease_lane(&id).await;
        let attempts = pair.iter().map(|encoded| AttemptRow { position: 1, encoded: encoded.clone() }).collect();
        fixture.apply_checkpoint(Checkpoint { attempts, ..build_failure(&lease, 1, &lane, SECOND) }).await;
        fixture.clock.advance(SECOND);
    }
    assert_eq!(expect_one(fixture.read_log(&id).await).attempts, attempts);
}

pub async fn deliveries_are_found_by_feed_position(fixture: Fixture) {
    let (id, other) = (create_mixed_log(&fixture).await, fixture.create_lane(1).await);
    expect_done(fixture.try_requeue(&id, &[7]).await);
    expect_done(fixture.try_requeue(&other, &[7]).await);
    let LogPage { lane, mut rows, .. } = fixture.store.find_deliveries(&id, &[7, 1, 99]).await.unwrap().unwrap();
    rows.sort_by_key(|row| row.delivery.position);
    let found: Vec<_> = rows.iter().map(|row| (row.delivery.position, row.status, row.attempts.len())).collect();
    assert_eq!(found, [(1, Succeeded, 1), (7, Exhausted, 1), (13, Pending, 0)]);
    assert_eq!(lane, fixture.get_lane(&id).await);
}
