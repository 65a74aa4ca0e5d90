//! Creating, changing and deleting endpoints, and binding the master key.

use super::prelude::*;

pub async fn the_first_key_check_is_never_replaced(fixture: Fixture) {
    assert_eq!(fixture.store.bind_key("first".into()).await.unwrap(), "first");
    assert_eq!(fixture.store.bind_key("second".into()).await.unwrap(), "first");
}

pub async fn an_unknown_organisation_is_empty_at_version_zero(fixture: Fixture) {
    fixture.create_lane(1).await;
    assert_eq!(fixture.get_endpoints(&2.into()).await, EndpointSet::default());
}

pub async fn a_created_endpoint_is_read_back_unchanged(fixture: Fixture) {
    let (id, lane) = (generate_lane_id(1), Lane::new(1 << 52, Some(StopReason::Manual)));
    let config: Bytes = (0..=255).collect::<Vec<u8>>().into();
    fixture.apply_change(&id, EndpointChange::Create { config: config.clone(), lane: lane.clone() }).await;
    let endpoints = vec![EndpointRow { id: id.endpoint, config, lane }];
    assert_eq!(fixture.get_endpoints(&id.org).await, EndpointSet { version: 1, is_erasing: false, endpoints });
}

pub async fn a_write_from_a_stale_set_is_a_conflict(fixture: Fixture) {
    let id = fixture.create_lane(1).await;
    let before = fixture.get_endpoints(&id.org).await;
    let (new_id, create) = (generate_lane_id(1), build_create(Lane::new(1, None)));
    for (id, change) in [(&new_id, create), (&id, build_update("new", false)), (&id, EndpointChange::Delete)] {
        let write = EndpointWrite { expected_version: 0, ..fixture.build_write(id, change).await };
        assert_eq!(fixture.store.write_endpoint(&write).await.unwrap(), WriteResult::Conflict);
    }
    assert_eq!(fixture.get_endpoints(&id.org).await, before);
}

pub async fn the_version_of_a_set_never_decreases(fixture: Fixture) {
    let id = fixture.create_lane(1).await;
    fixture.apply_change(&id, build_update("new", false)).await;
    fixture.apply_change(&id, EndpointChange::Delete).await;
    fixture.prune_after(DAY * 2).await;
    assert_eq!(fixture.get_endpoints(&id.org).await, EndpointSet { version: 3, ..EndpointSet::default() });
}

pub async fn an_update_increments_the_epoch_and_preserves_other_lane_fields(fixture: Fixture) {
    let Leased { id, lease, lane } = fixture.create_leased_lane(2).await;
    let lane = fixture.apply_checkpoint(build_failure(&lease, 1, &lane, DAY)).await;
    fixture.apply_change(&id, build_update("new", false)).await;
    let view = fixture.read_view(&id).await;
    assert_eq!((view.lane, view.config), (Lane { epoch: 1, ..lane }, "new".into()));
    assert_eq!(fixture.claim_due_lanes().await, []);
}

pub async fn only_an_update_with_the_flag_moves_the_failure_exemption_epoch(fixture: Fixture) {
    let id = fixture.create_lane(1).await;
    fixture.apply_change(&id, build_update("a", true)).await;
    fixture.apply_change(&id, build_update("b", false)).await;
    let lane = fixture.get_lane(&id).await;
    assert_eq!((lane.epoch, lane.min_failure_epoch), (2, 1));
}

pub async fn no_method_finds_a_deleted_lane(fixture: Fixture) {
    let Leased { id, lease, lane } = fixture.create_leased_lane(2).await;
    fixture.apply_change(&id, EndpointChange::Delete).await;
    assert_eq!(fixture.try_read_view(&id, 0, LARGE_BUDGET).await, None);
    assert_eq!(fixture.try_checkpoint(build_success(&lease, 1, &lane, 1)).await, CheckpointResult::Lost);
    assert_eq!(fixture.try_action(&id, LaneAction::Pause).await, WriteResult::Conflict);
    assert_eq!(fixture.try_requeue(&id, &[1]).await, WriteResult::Conflict);
    assert_eq!(fixture.store.find_deliveries(&id, &[1]).await.unwrap(), None);
    fixture.clock.advance(DAY);
    assert_eq!(fixture.claim_lanes(10).await, ClaimResult::default());
    assert_eq!(fixture.list_positions(&id.org).await, [1, 2]);
}

pub async fn a_lane_is_found_only_under_its_organisation(fixture: Fixture) {
    let Leased { id, lease, lane } = fixture.create_leased_lane(1).await;
    fixture.publish_unrouted(2, 1).await;
    let foreign = LaneId { org: 2.into(), ..id.clone() };
    let query = LogQuery { positions: 0..9, status: None, limit: 9, scan_limit: 99 };
    assert_eq!(fixture.try_read_view(&foreign, 0, LARGE_BUDGET).await, None);
    assert_eq!(fixture.store.list_deliveries(&foreign, &query).await.unwrap(), None);
    assert_eq!(fixture.store.find_deliveries(&foreign, &[1]).await.unwrap(), None);
    assert_eq!(fixture.try_action(&foreign, LaneAction::Pause).await, WriteResult::Conflict);
    assert_eq!(fixture.try_requeue(&foreign, &[1]).await, WriteResult::Conflict);
    let reply = fixture.try_checkpoint(build_success(&Lease { lane: foreign.clone(), ..lease }, 1, &lane, 1)).await;
    assert_eq!(reply, CheckpointResult::Lost);
    let delete = fixture.build_write(&foreign, EndpointChange::Delete).await;
    assert_eq!(fixture.store.write_endpoint(&delete).await.unwrap(), WriteResult::Conflict);
    assert_eq!(fixture.get_lane(&id).await, lane);
}

pub async fn organisations_with_similar_ids_are_isolated(fixture: Fixture) {
    let longest_id = "x".repeat(128);
    let orgs = ["a", "A", "a ", "ab", "a%", "a_", "1", "01", "'; --", "\\", "\"{,}\"", "NULL", &longest_id];
    let orgs = orgs.map(|text| OrgId::new(text).unwrap());
    for org in &orgs {
        fixture.create_backlog(org, 1).await;
    }
    for org in &orgs {
        assert_eq!(fixture.get_endpoints(org).await.endpoints.len(), 1, "{org}");
        assert_eq!(fixture.list_positions(org).await, [1], "{org}");
    }
    let claimed: Vec<_> = fixture.claim_due_lanes().await.into_iter().map(|id| id.org).collect();
    assert!(orgs.iter().all(|org| claimed.contains(org)), "{claimed:?}");
}
