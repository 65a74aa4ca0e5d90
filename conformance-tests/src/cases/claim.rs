//! Claiming due lanes, and reading lanes.

use super::prelude::*;

pub async fn only_an_active_lane_with_pending_deliveries_is_claimed(fixture: Fixture) {
    let (_empty, paused, busy) =
        (fixture.create_lane(1).await, fixture.create_backlog(1, 1).await, fixture.create_backlog(1, 1).await);
    fixture.apply_action(&paused, LaneAction::Pause).await;
    assert_eq!(fixture.claim_due_lanes().await, [busy]);
}

pub async fn a_claim_returns_the_lane_from_its_front(fixture: Fixture) {
    let id = fixture.create_delivered_lane(5, 1).await;
    let claim = Claim { max_lanes: 1, ttl: TTL, prefetch: Budget { items: 2, ..LARGE_BUDGET } };
    let ClaimedLane { view, .. } = expect_one(fixture.store.claim_lanes(&claim).await.unwrap().lanes);
    assert_eq!(get_pending(&view), build_rows([2, 3]));
    assert_eq!((view.lane, view.config), (fixture.get_lane(&id).await, "config".into()));
}

pub async fn a_leased_lane_is_not_claimed_until_the_lease_expires(fixture: Fixture) {
    let id = fixture.create_leased_lane(1).await.id;
    fixture.clock.advance(TTL - SECOND);
    assert_eq!(fixture.claim_due_lanes().await, []);
    fixture.clock.advance(SECOND);
    assert_eq!(fixture.claim_due_lanes().await, [id]);
}

pub async fn every_lease_has_a_new_token(fixture: Fixture) {
    let (id, mut tokens) = (fixture.create_backlog(1, 1).await, Vec::new());
    for round in 0..6 {
        let Leased { lease, lane, .. } = fixture.lease_lane(&id).await;
        assert!(!tokens.contains(&lease.token), "token {} was issued twice", lease.token);
        tokens.push(lease.token);
        if round % 2 == 0 {
            fixture.apply_checkpoint(build_release(&lease, 1, &lane, 1)).await;
            fixture.enqueue_events(&id, 1).await;
        }
        fixture.clock.advance(TTL);
    }
}

pub async fn lanes_are_claimed_in_order_of_due_time(fixture: Fixture) {
    let lanes = [fixture.create_lane(2).await, fixture.create_lane(3).await, fixture.create_lane(1).await];
    for id in &lanes {
        fixture.enqueue_events(id, 1).await;
        fixture.clock.advance(SECOND);
    }
    // An append to a lane that is already due must not change the claim order.
    fixture.enqueue_events(&lanes[0], 1).await;
    for id in lanes {
        assert_eq!(expect_one(fixture.claim_lanes(1).await.lanes).lease.lane, id);
    }
}

pub async fn a_released_lane_is_claimed_after_lanes_that_were_already_due(fixture: Fixture) {
    let Leased { lease, lane, .. } = fixture.create_leased_lane(5).await;
    fixture.clock.advance(SECOND);
    let waiting = fixture.create_backlog(2, 1).await;
    fixture.clock.advance(SECOND);
    fixture.apply_checkpoint(build_release(&lease, 1, &lane, 1)).await;
    assert_eq!(expect_one(fixture.claim_lanes(1).await.lanes).lease.lane, waiting);
}

pub async fn a_claim_respects_its_lane_limit(fixture: Fixture) {
    for org in 0..3 {
        fixture.create_backlog(org, 1).await;
    }
    let expected = ClaimResult { lanes: Vec::new(), next_due_in: Some(Duration::ZERO) };
    assert_eq!(fixture.claim_lanes(0).await, expected);
    assert_eq!(fixture.claim_lanes(2).await.lanes.len(), 2);
    assert_eq!(fixture.claim_due_lanes().await.len(), 1);
}

pub async fn a_claim_returns_the_time_until_the_next_lane_is_due(fixture: Fixture) {
    assert_eq!(fixture.claim_lanes(9).await.next_due_in, None);
    let id = fixture.create_backlog(1, 1).await;
    let claimed = fixture.claim_lanes(9).await;
    assert_eq!(claimed.next_due_in, Some(TTL));
    let ClaimedLane { lease, view } = expect_one(claimed.lanes);
    fixture.apply_checkpoint(build_failure(&lease, 1, &view.lane, DAY)).await;
    fixture.clock.advance(SECOND);
    assert_eq!(fixture.claim_lanes(9).await.next_due_in, Some(DAY - SECOND));
    fixture.apply_action(&id, LaneAction::Pause).await;
    assert_eq!(fixture.claim_lanes(9).await.next_due_in, None);
}

pub async fn a_read_starts_at_the_requested_position_or_the_front(fixture: Fixture) {
    let id = fixture.create_delivered_lane(4, 2).await;
    for (from, expected) in [(1, build_rows([3, 4])), (4, build_rows([4])), (5, vec![]), (99, vec![])] {
        let pending = get_pending(&fixture.try_read_view(&id, from, LARGE_BUDGET).await.unwrap());
        assert_eq!(pending, expected, "from {from}");
    }
}

pub async fn a_read_respects_its_budget_but_returns_one_oversized_event(fixture: Fixture) {
    let id = fixture.create_backlog(1, 5).await;
    for (items, bytes, expected) in [(0, 99, 0), (9, 0, 0), (9, 1, 1), (9, 11, 2), (3, 99, 3)] {
        let view = fixture.try_read_view(&id, 1, Budget { items, bytes }).await.unwrap();
        assert_eq!((view.deliveries.len(), view.lane.back), (expected, 6), "{items} items, {bytes} bytes");
    }
}

pub async fn a_reply_omits_deliveries_after_reaching_its_byte_limit(fixture: Fixture) {
    let lanes = [fixture.create_lane(1).await, fixture.create_lane(1).await, fixture.create_lane(1).await];
    let large_event = EventRow { data: vec![b'x'; MAX_REPLY_BYTES / 2].into(), ..build_event("card.updated") };
    fixture.publish_events(&lanes[0].org, vec![large_event], &lanes.each_ref()).await;
    let read =
        fixture.store.read_lanes(&lanes.map(|lane| LaneRead { lane, from: 0, budget: LARGE_BUDGET })).await.unwrap();
    let claimed = fixture.claim_lanes(3).await.lanes.into_iter().map(|ClaimedLane { view, .. }| Some(view)).collect();
    for views in [read, claimed] {
        assert_eq!(views.iter().flatten().map(|view| view.deliveries.len()).collect::<Vec<_>>(), [1, 1, 0]);
    }
}

pub async fn read_results_are_in_request_order(fixture: Fixture) {
    let (a, b) = (fixture.create_backlog(2, 1).await, fixture.create_backlog(1, 2).await);
    let reads = [a.clone(), generate_lane_id(1), b, a].map(|lane| LaneRead { lane, from: 0, budget: LARGE_BUDGET });
    let views = fixture.store.read_lanes(&reads).await.unwrap();
    let lengths: Vec<_> = views.iter().map(|view| view.as_ref().map(|view| view.deliveries.len())).collect();
    assert_eq!(lengths, [Some(1), None, Some(2), Some(1)]);
}

pub async fn busy_lanes_are_listed_in_id_order_with_their_due_duration(fixture: Fixture) {
    let Leased { id: failing, lease, lane } = fixture.lease_lane(&fixture.create_backlog(10, 1).await).await;
    fixture.apply_checkpoint(build_failure(&lease, 1, &lane, DAY)).await;
    fixture.apply_action(&failing, LaneAction::Skip(1)).await;
    let (_idle, paused) = (fixture.create_lane(1).await, fixture.create_lane(1).await);
    let due = [fixture.create_backlog(1, 1).await, fixture.create_backlog(2, 1).await];
    fixture.apply_action(&paused, LaneAction::Pause).await;
    fixture.clock.advance(SECOND);

    let mut expected = Vec::new();
    for (id, seconds) in [(&failing, 0), (&paused, 0), (&due[0], 1), (&due[1], 1)] {
        expected.push(BusyLane { id: id.clone(), lane: fixture.get_lane(id).await, due_for: SECOND * seconds });
    }
    expected.sort_by_key(|busy| busy.id.clone());
    assert_eq!(fixture.store.list_busy_lanes(None, 9).await.unwrap(), expected);
    assert_eq!(fixture.store.list_busy_lanes(Some(&expected[0].id), 2).await.unwrap(), expected[1..3]);
}
