//! Storing events and queueing their deliveries.

use super::prelude::*;

pub async fn an_event_is_stored_byte_for_byte(fixture: Fixture) {
    let all_byte_values: Bytes = (0..=255).collect::<Vec<u8>>().into();
    let original = EventRow {
        object: ("nul\0 'quote' \\", "æ\u{1f980}%_\0").into(),
        created_at: Micros(-62_167_219_200_000_000),
        details: all_byte_values.clone(),
        data: all_byte_values.repeat(4096).into(),
        ..build_event("Card_2.note.added")
    };
    let id = fixture.create_lane(1).await;
    fixture.publish_events(&id.org, vec![original.clone()], &[&id]).await;
    assert!(*expect_one(fixture.read_feed(&id.org).await).row == original, "`read_feed` returned a modified event");
    let found = fixture.store.get_event(&id.org, original.id).await.unwrap().unwrap();
    assert!(*found.row == original, "`get_event` returned a modified event");
    assert!(*expect_one(fixture.read_view(&id).await.deliveries).event == original, "the lane has a modified event");
}

pub async fn feed_positions_start_at_one_in_each_organisation(fixture: Fixture) {
    for org in [1, 2, 1] {
        fixture.publish_unrouted(org, 2).await;
    }
    assert_eq!(fixture.list_positions(&1.into()).await, [1, 2, 3, 4]);
    assert_eq!(fixture.list_positions(&2.into()).await, [1, 2]);
}

pub async fn a_large_batch_keeps_its_order(fixture: Fixture) {
    let (id, batch) = (fixture.create_lane(1).await, build_events(1000));
    let ids: Vec<_> = batch.iter().map(|event| event.id).collect();
    fixture.publish_events(&id.org, batch, &[&id]).await;
    let (feed, view) = (fixture.read_feed(&id.org).await, fixture.read_view(&id).await);
    assert!(feed.iter().map(|event| event.row.id).eq(ids.clone()), "wrong order in the feed");
    assert!(view.deliveries.iter().map(|pending| pending.event.id).eq(ids), "wrong order in the lane");
}

pub async fn each_lane_numbers_its_own_deliveries(fixture: Fixture) {
    let (a, b) = (fixture.create_lane(1).await, generate_lane_id(1));
    fixture.apply_change(&b, build_create(Lane::new(100, None))).await;
    for targets in [&[&a][..], &[&a, &b], &[], &[&b]] {
        fixture.publish_events(&a.org, build_events(1), targets).await;
    }
    assert_eq!(fixture.list_pending(&a).await, build_rows([1, 2]));
    assert_eq!(fixture.list_pending(&b).await, [build_row(1, 100, 2), build_row(2, 101, 4)]);
}

pub async fn the_reply_describes_each_new_delivery(fixture: Fixture) {
    let id = fixture.create_backlog(1, 1).await;
    fixture.apply_change(&id, build_update("new", false)).await;
    let mut append = fixture.build_append(&id.org, build_events(3), &[&id]).await;
    append.events[1].targets.clear();
    let build_queued =
        |index, delivery| QueuedDelivery { index, endpoint: id.endpoint, delivery, epoch: 1, is_ready: true };
    let expected = [build_queued(0, build_row(2, 2, 2)), build_queued(2, build_row(3, 3, 4))];
    assert_eq!(expect_done(fixture.try_append(&append).await).queued, expected);
}

pub async fn an_append_routed_by_a_stale_set_is_a_conflict(fixture: Fixture) {
    let id = fixture.create_lane(1).await;
    let stale = fixture.build_lane_append(&id).await;
    fixture.create_lane(1).await;
    assert_eq!(fixture.try_append(&stale).await, WriteResult::Conflict);
    assert_eq!(fixture.list_positions(&id.org).await, EMPTY);
    assert_eq!(fixture.get_lane(&id).await.back, 1);
}

pub async fn duplicate_events_are_ignored(fixture: Fixture) {
    let (id, batch) = (fixture.create_lane(1).await, build_events(3));
    fixture.publish_events(&id.org, batch[..2].to_vec(), &[&id]).await;
    assert_eq!(expect_one(fixture.publish_events(&id.org, batch.clone(), &[&id]).await.queued).index, 2);
    assert_eq!(fixture.publish_events(&id.org, batch, &[&id]).await.queued, []);
    assert_eq!(fixture.list_pending(&id).await, build_rows([1, 2, 3]));
}

pub async fn an_event_id_is_scoped_to_its_organisation(fixture: Fixture) {
    let batch = build_events(1);
    fixture.publish_events(&1.into(), batch.clone(), &[]).await;
    assert_eq!(fixture.store.get_event(&2.into(), batch[0].id).await.unwrap(), None);
    fixture.publish_events(&2.into(), batch, &[]).await;
    assert_eq!(fixture.list_positions(&2.into()).await, [1]);
}

pub async fn a_batch_item_observes_the_writes_of_earlier_items(fixture: Fixture) {
    let (id, key) = (fixture.create_lane(1).await, build_receipt());
    let unkeyed = fixture.build_lane_append(&id).await;
    let keyed = Append { receipt: Some(key.clone()), ..fixture.build_lane_append(&id).await };
    let same_key = Append { receipt: Some(key.clone()), ..fixture.build_lane_append(&id).await };
    let replies = fixture.store.append_events(&[unkeyed.clone(), keyed, unkeyed, same_key], None).await.unwrap();
    assert_eq!(expect_one(expect_done(replies[1].clone()).queued).delivery.position, 2);
    assert_eq!(replies[2], WriteResult::Done(AppendResult::default()));
    assert_repeat(&replies[3], &key);
    assert_eq!(fixture.list_positions(&id.org).await, [1, 2]);
}

pub async fn a_conflict_does_not_affect_other_batch_items(fixture: Fixture) {
    let (a, b) = (fixture.create_lane(2).await, fixture.create_lane(1).await);
    let stale = Append { set_version: 0, ..fixture.build_lane_append(&b).await };
    let items = [fixture.build_lane_append(&a).await, stale, fixture.build_lane_append(&b).await];
    let replies = fixture.store.append_events(&items, None).await.unwrap().into_iter();
    let replies: Vec<_> = replies.map(|reply| reply.map(|appended| expect_one(appended.queued).endpoint)).collect();
    assert_eq!(replies, [WriteResult::Done(a.endpoint), WriteResult::Conflict, WriteResult::Done(b.endpoint)]);
    assert_eq!(fixture.list_positions(&b.org).await, [1]);
}

pub async fn rejected_and_duplicate_batch_items_consume_no_position(fixture: Fixture) {
    let (disabled, other) = (fixture.create_backlog(2, 1).await, fixture.create_lane(1).await);
    let (key, duplicate) = (build_receipt(), build_event("card.updated"));
    fixture.disable_lane(&disabled).await;
    let id = fixture.create_lane(2).await;
    let build_item = async |events| fixture.build_append(&id.org, events, &[&disabled, &id]).await;
    let first = Append { receipt: Some(key.clone()), ..build_item(vec![duplicate.clone()]).await };
    expect_done(fixture.try_append(&first).await);

    let items = [
        build_item(build_events(1)).await,
        Append { receipt: Some(key.clone()), set_version: 0, ..build_item(build_events(2)).await },
        fixture.build_lane_append(&other).await,
        Append { receipt: Some(build_receipt()), set_version: 0, ..build_item(build_events(1)).await },
        Append { receipt: Some(build_receipt()), ..build_item(vec![duplicate, build_event("card.updated")]).await },
    ];
    let replies = fixture.store.append_events(&items, None).await.unwrap();
    assert_repeat(&replies[1], &key);
    assert_eq!(replies[3], WriteResult::Conflict);
    let queued = [0, 2, 4].map(|item| expect_one(expect_done(replies[item].clone()).queued));
    let placements = queued.map(|new| (new.index, new.delivery.position, new.delivery.event_position));
    assert_eq!(placements, [(0, 2, 3), (0, 1, 1), (1, 3, 4)]);
    assert_eq!(fixture.list_pending(&id).await, [build_row(1, 1, 2), build_row(2, 2, 3), build_row(3, 3, 4)]);
    assert_eq!(fixture.list_pending(&other).await, [build_row(1, 1, 1)]);
    let has_receipt = async |item: &Append| {
        fixture.store.get_receipt(&id.org, &item.receipt.as_ref().unwrap().key).await.unwrap().is_some()
    };
    assert_eq!((has_receipt(&items[3]).await, has_receipt(&items[4]).await), (false, true));
}

pub async fn a_paused_lane_accepts_new_deliveries(fixture: Fixture) {
    let id = fixture.create_lane(1).await;
    fixture.apply_action(&id, LaneAction::Pause).await;
    assert!(!expect_one(fixture.enqueue_events(&id, 1).await.queued).is_ready);
    assert_eq!(fixture.list_pending(&id).await, [build_row(1, 1, 1)]);
}

pub async fn a_disabled_lane_accepts_no_delivery_until_it_is_resumed(fixture: Fixture) {
    let id = fixture.create_backlog(1, 1).await;
    fixture.disable_lane(&id).await;
    assert_eq!(fixture.enqueue_events(&id, 1).await.queued, []);
    fixture.apply_action(&id, LaneAction::Resume).await;
    fixture.enqueue_events(&id, 1).await;
    assert_eq!(fixture.list_pending(&id).await, [build_row(1, 1, 1), build_row(2, 2, 3)]);
}

pub async fn an_append_preserves_the_wait_of_an_empty_lane(fixture: Fixture) {
    let Leased { id, lease, lane } = fixture.create_leased_lane(1).await;
    fixture.apply_checkpoint(Checkpoint { wait: Some(DAY), ..build_release(&lease, 1, &lane, 1) }).await;
    assert!(!expect_one(fixture.enqueue_events(&id, 1).await.queued).is_ready);
    assert_eq!(fixture.claim_due_lanes().await, []);
    fixture.clock.advance(DAY);
    assert_eq!(fixture.claim_due_lanes().await, [id]);
}

pub async fn an_append_preserves_the_lease(fixture: Fixture) {
    let Leased { id, lease, lane } = fixture.create_leased_lane(1).await;
    let lane = fixture.apply_checkpoint(build_success(&lease, 1, &lane, 1)).await;
    fixture.enqueue_events(&id, 1).await;
    assert_eq!(fixture.claim_due_lanes().await, []);
    assert_eq!(fixture.apply_checkpoint(build_success(&lease, 2, &lane, 1)).await.progress.front, 3);
}

pub async fn empty_batches_have_no_effect(fixture: Fixture) {
    assert_eq!(fixture.store.append_events(&[], None).await.unwrap(), []);
    assert_eq!(fixture.store.read_lanes(&[]).await.unwrap(), []);
    assert_eq!(fixture.store.write_checkpoints(&[]).await.unwrap(), []);
    fixture.store.delete_outbox_rows(Topic::Events, &[]).await.unwrap();
    assert_eq!(fixture.publish_events(&1.into(), Vec::new(), &[]).await.queued, []);
}

pub async fn published_at_comes_from_the_store_clock(fixture: Fixture) {
    let (event, org, published_at) = (build_event("a.b"), OrgId::from(1), fixture.get_time());
    fixture.publish_events(&org, vec![event.clone()], &[]).await;
    fixture.clock.advance(DAY);
    let expected = StoredEvent { position: 1, published_at, row: event.into() };
    assert_eq!(fixture.store.get_event(&org, expected.row.id).await.unwrap().as_ref(), Some(&expected));
    assert_eq!(fixture.read_feed(&org).await, [expected]);
}
