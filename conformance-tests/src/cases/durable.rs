//! The group `durable`: state that must persist when the store is closed and reopened.

use super::prelude::*;

pub async fn all_state_persists_after_reopening(fixture: Fixture) {
    fixture.store.bind_key("first".into()).await.unwrap();
    fixture.write_outbox(2, Topic::Notices, ["notice"]).await;
    let id = fixture.create_delivered_lane(4, 1).await;
    fixture.apply_action(&id, LaneAction::Skip(2)).await;
    let requeue = Requeue { lane: id.clone(), event_positions: vec![1], receipt: build_receipt() };
    expect_done(fixture.store.requeue_events(&requeue).await.unwrap());
    let read_all = async |fixture: &Fixture| {
        let receipt = fixture.store.get_receipt(&id.org, &requeue.receipt.key).await.unwrap();
        let set = fixture.get_endpoints(&id.org).await;
        let (feed, view) = (fixture.read_feed(&id.org).await, fixture.read_view(&id).await);
        (set, receipt, feed, view, fixture.read_log(&id).await, fixture.read_outbox(Topic::Notices).await)
    };
    let before = read_all(&fixture).await;
    let fixture = fixture.reopen_store().await;
    assert_eq!(read_all(&fixture).await, before);
    assert_eq!(fixture.store.bind_key("second".into()).await.unwrap(), "first");
}

pub async fn a_large_store_is_complete_after_reopening(fixture: Fixture) {
    let id = fixture.create_lane(1).await;
    for _ in 0..9 {
        fixture.enqueue_events(&id, 1000).await;
    }
    fixture.deliver_events(&id, 300).await;
    fixture.prune_after(DAY).await;
    let fixture = fixture.reopen_store().await;
    assert!(fixture.list_positions(&id.org).await.into_iter().eq(301..=9000));
    assert!(fixture.list_pending(&id).await == build_rows(301..=9000));
}

pub async fn a_wait_persists_after_reopening(fixture: Fixture) {
    let Leased { lease, lane, .. } = fixture.create_leased_lane(1).await;
    fixture.apply_checkpoint(build_failure(&lease, 1, &lane, DAY)).await;
    let fixture = fixture.reopen_store().await;
    assert_eq!(fixture.claim_lanes(9).await, ClaimResult { lanes: Vec::new(), next_due_in: Some(DAY) });
}

pub async fn a_leased_lane_is_due_within_the_ttl_after_reopening(fixture: Fixture) {
    let id = fixture.create_leased_lane(1).await.id;
    let fixture = fixture.reopen_store().await;
    fixture.clock.advance(TTL);
    assert_eq!(fixture.claim_due_lanes().await, [id]);
}

pub async fn counters_continue_after_pruning_and_reopening(fixture: Fixture) {
    fixture.write_outbox(2, Topic::Events, ["a"]).await;
    let first_row_id = expect_one(fixture.read_outbox(Topic::Events).await).id;
    let id = fixture.create_backlog(1, 2).await;
    fixture.store.delete_outbox_rows(Topic::Events, &[first_row_id]).await.unwrap();
    fixture.deliver_events(&id, 2).await;
    fixture.prune_after(DAY).await;
    let fixture = fixture.reopen_store().await;
    fixture.write_outbox(2, Topic::Events, ["b"]).await;
    assert!(expect_one(fixture.read_outbox(Topic::Events).await).id > first_row_id);
    fixture.enqueue_events(&id, 1).await;
    assert_eq!(fixture.list_pending(&id).await, [build_row(3, 3, 3)]);
}

pub async fn a_restarted_engine_resumes_without_duplicates(fixture: Fixture) {
    let kit = fixture.start_engine().await;
    let Subscriber { org, id } = create_subscriber(&kit).await;
    kit.reply(URL, [200, 500]);
    let first = org.idempotent("key").unwrap().publish_batch(vec![build_card_event(); 3]).await.unwrap();
    assert_eq!(drain_sequences(&kit).await, [1, 2]);
    kit.engine().shutdown().await.unwrap();

    let kit = fixture.reopen_store().await.start_engine().await;
    let org = kit.engine().org(1);
    assert_eq!(org.endpoint(id).await.unwrap().consecutive_failures, 1);
    assert_eq!(org.idempotent("key").unwrap().publish_batch(vec![build_card_event(); 3]).await.unwrap(), first);
    kit.advance(DAY).await.unwrap();
    assert_eq!(drain_sequences(&kit).await, [2, 3]);
}

pub async fn a_different_master_key_is_rejected(fixture: Fixture) {
    fixture.start_engine().await.engine().shutdown().await.unwrap();
    let fixture = fixture.reopen_store().await;
    let result = Engine::builder(fixture.store.clone(), MasterKey::generate()).start().await;
    assert!(matches!(result, Err(Error::WrongMasterKey)));
}

pub async fn an_erasure_continues_after_reopening(fixture: Fixture) {
    let org = fixture.populate_org(1).await.org;
    fixture.erase_org(&org).await;
    fixture.store.prune_events(DAY, None, 5).await.unwrap();
    let fixture = fixture.reopen_store().await;
    assert!(fixture.get_endpoints(&org).await.is_erasing);
    fixture.run_prune_pass(DAY).await;
    let fixture = fixture.reopen_store().await;
    fixture.assert_erased(&org).await;
    assert_eq!(fixture.get_version(&fixture.create_lane(1).await.org).await, 11);
}
