//! Erasing an organisation.

use super::prelude::*;

pub async fn an_erasure_deletes_endpoints_immediately_and_rejects_stale_appends(fixture: Fixture) {
    let Leased { id, lease, lane } = fixture.create_leased_lane(2).await;
    let stale_append = fixture.build_lane_append(&id).await;
    assert!(!fixture.store.erase_org(&id.org, 0).await.unwrap());
    fixture.erase_org(&id.org).await;
    let expected = EndpointSet { version: 2, is_erasing: true, endpoints: Vec::new() };
    assert_eq!(fixture.get_endpoints(&id.org).await, expected);
    assert_eq!(fixture.try_checkpoint(build_success(&lease, 1, &lane, 1)).await, CheckpointResult::Lost);
    assert_eq!(fixture.try_append(&stale_append).await, WriteResult::Conflict);
    fixture.clock.advance(DAY);
    assert_eq!(fixture.claim_due_lanes().await, []);
}

pub async fn pruning_completes_an_erasure_in_steps_and_preserves_other_organisations(fixture: Fixture) {
    let (erased, other) = (fixture.populate_org(1).await, fixture.populate_org(10).await);
    let read_other_org = async || {
        (fixture.read_feed(&other.org).await, fixture.read_log(&other).await, fixture.get_endpoints(&other.org).await)
    };
    let before = read_other_org().await;
    fixture.erase_org(&erased.org).await;
    assert!(fixture.store.prune_events(DAY, None, 5).await.unwrap().is_some());
    assert!(fixture.list_positions(&erased.org).await.len() >= 20, "one step far exceeded its budget of 5");
    fixture.run_prune_pass(DAY).await;
    fixture.assert_erased(&erased.org).await;
    assert_eq!((read_other_org().await, fixture.read_outbox(Topic::Audit).await.len()), (before, 10));
}

pub async fn a_set_created_after_an_erasure_reuses_no_version(fixture: Fixture) {
    let old = fixture.create_lane(1).await;
    let stale_append = fixture.build_lane_append(&old).await;
    let other_org_append = fixture.build_unrouted(2).await;
    fixture.erase_org(&old.org).await;
    fixture.run_prune_pass(DAY).await;
    let replies = fixture.store.append_events(&[stale_append.clone(), other_org_append], None).await.unwrap();
    assert_eq!(replies[0], WriteResult::Conflict);
    assert!(!fixture.store.erase_org(&old.org, 1).await.unwrap());
    fixture.assert_erased(&old.org).await;

    let new = fixture.create_backlog(1, 1).await;
    assert_eq!(fixture.get_version(&new.org).await, 3);
    assert_eq!(fixture.try_append(&stale_append).await, WriteResult::Conflict);
    assert_eq!(fixture.list_pending(&new).await, [build_row(1, 1, 1)]);
}

pub async fn the_engine_hides_an_erased_organisation_before_its_rows_are_pruned(fixture: Fixture) {
    let kit = fixture.start_engine().await;
    let Subscriber { org, id } = create_subscriber(&kit).await;
    org.pause_endpoint(id).await.unwrap();
    let (keyed, event) = (org.idempotent("key").unwrap(), build_card_event());
    let published = keyed.publish(event.clone()).await.unwrap();
    kit.advance(SECOND).await.unwrap();

    let delay_pruning = |method| (method == "prune_events").then_some(StoreFault::Delayed(DAY));
    let erasing_kit = fixture.with_store(FaultyStore::new(fixture.store.clone(), delay_pruning)).start_engine().await;
    erasing_kit.engine().org(1).erase().await.unwrap();
    assert!(org.endpoints().await.unwrap().is_empty());
    assert_eq!(count_events(&kit).await, 0);
    assert!(matches!(org.event(published.id).await, Err(Error::NotFound(_))));
    let errors = [
        keyed.publish(event).await.err(),
        org.publish(build_card_event()).await.err(),
        org.create_endpoint(NewEndpoint::new(URL, ["*"])).await.err(),
    ];
    assert!(errors.iter().all(|error| matches!(error, Some(Error::Conflict(_)))), "{errors:?}");

    kit.advance(SECOND).await.unwrap();
    fixture.assert_erased(org.id()).await;
    create_subscriber(&kit).await.org.publish(build_card_event()).await.unwrap();
    kit.run_until_idle().await.unwrap();
    assert_eq!(drain_sequences(&kit).await.len() + drain_sequences(&erasing_kit).await.len(), 1);
}

pub async fn a_cursor_from_before_an_erasure_skips_no_later_event(fixture: Fixture) {
    let org = OrgId::from(1);
    fixture.publish_unrouted(&org, 5).await;
    fixture.erase_org(&org).await;
    fixture.run_prune_pass(DAY).await;
    fixture.publish_unrouted(&org, 2).await;
    assert_eq!(fixture.query_positions(&org, FeedQuery { after: 5, ..build_feed_query() }).await, [6, 7]);
}

pub async fn outbox_rows_read_before_an_erasure_cannot_be_appended(fixture: Fixture) {
    let org = OrgId::from(1);
    let row = OutboxRow { id: 0, org: org.clone(), encoded: "event".into() };
    fixture.store.load_rows(&[Row::Outbox { topic: Topic::Events, row }]).await.unwrap();
    let outbox_ids = vec![expect_one(fixture.read_outbox(Topic::Events).await).id];
    let late_append = Append { outbox_ids, ..fixture.build_unrouted(&org).await };
    fixture.erase_org(&org).await;
    fixture.run_prune_pass(DAY).await;
    assert_eq!(fixture.try_append(&late_append).await, WriteResult::Conflict);
    fixture.assert_erased(&org).await;
}
