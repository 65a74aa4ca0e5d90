//! Receipts make a write idempotent, whether it is repeated immediately or after newer writes.

use super::prelude::*;

pub async fn a_repeated_append_returns_the_first_receipt(fixture: Fixture) {
    let first = build_receipt();
    expect_done(fixture.try_keyed_append(1, &first).await);
    assert_repeat(&fixture.try_keyed_append(1, &Receipt { key: first.key, ..build_receipt() }).await, &first);
    assert_eq!(fixture.list_positions(&1.into()).await, [1]);
    assert_eq!(fixture.store.get_receipt(&1.into(), &first.key).await.unwrap().unwrap().response, first.response);
}

pub async fn the_receipt_is_checked_before_the_version(fixture: Fixture) {
    let append = Append { receipt: Some(build_receipt()), ..fixture.build_unrouted(1).await };
    expect_done(fixture.try_append(&append).await);
    fixture.create_lane(1).await;
    assert_repeat(&fixture.try_append(&append).await, append.receipt.as_ref().unwrap());
}

pub async fn a_conflict_stores_no_receipt(fixture: Fixture) {
    let (id, receipt) = (fixture.create_lane(1).await, build_receipt());
    let append = Append { set_version: 9, receipt: Some(receipt.clone()), ..fixture.build_unrouted(1).await };
    assert_eq!(fixture.try_append(&append).await, WriteResult::Conflict);
    let write =
        EndpointWrite { id: id.clone(), expected_version: 9, change: EndpointChange::Delete, receipt: receipt.clone() };
    assert_eq!(fixture.store.write_endpoint(&write).await.unwrap(), WriteResult::Conflict);
    let control = Control { lane: id, action: LaneAction::Skip(1), receipt: receipt.clone() };
    assert_eq!(fixture.store.control_lane(&control).await.unwrap(), WriteResult::Conflict);
    let requeue = Requeue { lane: generate_lane_id(1), event_positions: vec![1], receipt: receipt.clone() };
    assert_eq!(fixture.store.requeue_events(&requeue).await.unwrap(), WriteResult::Conflict);
    assert_eq!(fixture.store.get_receipt(&1.into(), &receipt.key).await.unwrap(), None);
}

pub async fn a_receipt_is_scoped_to_its_organisation(fixture: Fixture) {
    let receipt = build_receipt();
    expect_done(fixture.try_keyed_append(1, &receipt).await);
    assert_eq!(fixture.store.get_receipt(&2.into(), &receipt.key).await.unwrap(), None);
    expect_done(fixture.try_keyed_append(2, &receipt).await);
}

pub async fn an_expired_key_can_be_used_again(fixture: Fixture) {
    let (org, first) = (OrgId::from(1), build_receipt());
    expect_done(fixture.try_keyed_append(1, &first).await);
    fixture.prune_after(DAY - SECOND).await;
    assert!(fixture.store.get_receipt(&org, &first.key).await.unwrap().is_some(), "the receipt expired before its ttl");
    fixture.clock.advance(SECOND);
    assert_eq!(fixture.store.get_receipt(&org, &first.key).await.unwrap(), None);

    let second = Receipt { key: first.key, ..build_receipt() };
    expect_done(fixture.try_keyed_append(1, &second).await);
    fixture.run_prune_pass(SECOND).await;
    assert_repeat(&fixture.try_keyed_append(1, &first).await, &second);
}

pub async fn a_repeated_endpoint_write_does_not_revert_a_newer_one(fixture: Fixture) {
    let (id, mut writes) = (generate_lane_id(1), Vec::new());
    let create = build_create(Lane::new(1, None));
    for change in [create, build_update("a", false), build_update("b", false), EndpointChange::Delete] {
        writes.push(fixture.build_write(&id, change).await);
        expect_done(fixture.store.write_endpoint(writes.last().unwrap()).await.unwrap());
        let before = fixture.get_endpoints(&id.org).await;
        for write in &writes {
            assert_repeat(&fixture.store.write_endpoint(write).await.unwrap(), &write.receipt);
        }
        assert_eq!(fixture.get_endpoints(&id.org).await, before);
    }
}

pub async fn a_repeated_pause_does_not_revert_a_resume(fixture: Fixture) {
    let id = fixture.create_lane(1).await;
    let pause = Control { lane: id.clone(), action: LaneAction::Pause, receipt: build_receipt() };
    expect_done(fixture.store.control_lane(&pause).await.unwrap());
    let resumed = fixture.apply_action(&id, LaneAction::Resume).await;
    assert_repeat(&fixture.store.control_lane(&pause).await.unwrap(), &pause.receipt);
    assert_eq!(fixture.get_lane(&id).await, resumed);
}

pub async fn a_repeated_requeue_returns_the_first_positions(fixture: Fixture) {
    let id = fixture.create_backlog(1, 2).await;
    let requeue = Requeue { lane: id.clone(), event_positions: vec![1, 2], receipt: build_receipt() };
    assert_eq!(fixture.store.requeue_events(&requeue).await.unwrap(), WriteResult::Done(3..5));
    let stored = StoredReceipt { response: requeue.receipt.response.clone(), queued: 3..5 };
    assert_eq!(fixture.store.requeue_events(&requeue).await.unwrap(), WriteResult::Repeat(stored.clone()));
    assert_eq!(fixture.get_lane(&id).await.back, 5);
    fixture.apply_change(&id, EndpointChange::Delete).await;
    assert_eq!(fixture.store.requeue_events(&requeue).await.unwrap(), WriteResult::Repeat(stored));
}

pub async fn all_writes_share_one_receipt_key_space(fixture: Fixture) {
    let (id, receipt) = (fixture.create_lane(1).await, build_receipt());
    expect_done(fixture.try_keyed_append(1, &receipt).await);
    let control = Control { lane: id, action: LaneAction::Pause, receipt: receipt.clone() };
    assert_repeat(&fixture.store.control_lane(&control).await.unwrap(), &receipt);
}

pub async fn an_audit_entry_commits_once_with_its_write(fixture: Fixture) {
    let id = fixture.create_backlog(1, 1).await;
    let build_audit_receipt = |entry: &'static str| Receipt {
        outbox: vec![OutboxItem { topic: Topic::Audit, encoded: entry.into() }],
        ..build_receipt()
    };
    let mut write = fixture.build_write(&id, build_update("new", false)).await;
    write.receipt = build_audit_receipt("update");
    let build_control = |action| Control { lane: id.clone(), action, receipt: build_audit_receipt("control") };
    let [pause, invalid_skip] = [LaneAction::Pause, LaneAction::Skip(9)].map(build_control);
    let requeue = Requeue { lane: id.clone(), event_positions: vec![1], receipt: build_audit_receipt("requeue") };
    for _ in 0..2 {
        fixture.store.write_endpoint(&write).await.unwrap();
        fixture.store.control_lane(&pause).await.unwrap();
        fixture.store.control_lane(&invalid_skip).await.unwrap();
        fixture.store.requeue_events(&requeue).await.unwrap();
    }
    let entries = Vec::from_iter(fixture.read_outbox(Topic::Audit).await.into_iter().map(|row| (row.org, row.encoded)));
    assert_eq!(entries, ["update", "control", "requeue"].map(|entry| (id.org.clone(), entry.into())));
}
