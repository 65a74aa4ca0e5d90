//! Listing and loading rows, and the export, import and rekey that are built on them.

use std::io::Cursor;

use hookwright::transfer::{export, import};

use super::prelude::*;

/// Exports the store, and imports the export into a new store.
async fn copy_store(fixture: &Fixture) -> Fixture {
    let (key, mut file, copy) = (MasterKey::from(KEY_BYTES), Vec::new(), fixture.create_separate_store().await);
    let exported = export(&*fixture.store, &key, &mut file, |_, _| {}).await.unwrap();
    assert_eq!(import(&*copy.store, &key, Cursor::new(file), |_, _| {}).await.unwrap(), exported);
    copy
}

pub async fn listings_are_ordered_and_paginated(fixture: Fixture) {
    for org in [2, 10, 1] {
        fixture.write_outbox(org, Topic::Notices, ["a", "b"]).await;
    }
    let list_rows =
        async |listing, items| fixture.store.list_rows(&listing, Budget { items, ..LARGE_BUDGET }).await.unwrap();
    let build_org = |id: u64| Row::Org { id: id.into(), set_version: 2, last_position: 1 };
    assert_eq!(list_rows(Listing::Orgs { after: None }, 2).await, [build_org(1), build_org(10)]);
    assert_eq!(list_rows(Listing::Orgs { after: Some(1.into()) }, 9).await, [build_org(10), build_org(2)]);

    let rows = fixture.read_outbox(Topic::Notices).await;
    let expected = Vec::from_iter(rows[1..4].iter().cloned().map(|row| Row::Outbox { topic: Topic::Notices, row }));
    assert_eq!(list_rows(Listing::Outbox { topic: Topic::Notices, after: rows[0].id }, 3).await, expected);

    let receipts = list_rows(Listing::Receipts { org: 1.into(), after: None }, 9).await;
    let [Row::Receipt { key: first, .. }, Row::Receipt { key: second, .. }] = receipts[..] else {
        panic!("{receipts:?}")
    };
    assert!(first < second);
    assert_eq!(list_rows(Listing::Receipts { org: 1.into(), after: Some(first) }, 9).await, receipts[1..]);
    fixture.clock.advance(DAY);
    assert_eq!(list_rows(Listing::Receipts { org: 1.into(), after: None }, 9).await, []);
}

pub async fn a_loaded_receipt_overwrites_its_key_but_creates_no_organisation(fixture: Fixture) {
    let (live, erasing) = (fixture.create_lane(1).await.org, fixture.create_lane(2).await.org);
    fixture.erase_org(&erasing).await;
    let build_stored = |response: &'static str| StoredReceipt { response: response.into(), queued: 3..5 };
    for (org, expected) in [(live, Some(build_stored("second"))), (erasing, None), (3.into(), None)] {
        let expires_at = fixture.get_time() + DAY;
        let build_receipt_row =
            |response| Row::Receipt { org: org.clone(), key: [1; 32], expires_at, receipt: build_stored(response) };
        fixture.store.load_rows(&["first", "second"].map(build_receipt_row)).await.unwrap();
        assert_eq!(fixture.store.get_receipt(&org, &[1; 32]).await.unwrap(), expected);
    }
}

pub async fn export_and_import_preserve_the_contents(fixture: Fixture) {
    let (id, erased) = (fixture.populate_org(1).await, fixture.populate_org(2).await);
    fixture.erase_org(&erased.org).await;
    expect_done(fixture.try_requeue(&id, &[5, 4]).await);
    let backdated = (0..700).map(|index| build_event_at(Micros(index * 7919 % 700)));
    fixture.publish_events(&id.org, backdated.collect(), &[]).await;

    let read_all = async |fixture: &Fixture| {
        let recent = FeedQuery { created: Micros(650)..Micros::MAX, ..build_feed_query() };
        let filtered_feed = fixture.query_feed(&id.org, recent).await;
        let listing = Listing::Receipts { org: id.org.clone(), after: None };
        let receipts = fixture.store.list_rows(&listing, LARGE_BUDGET).await.unwrap();
        let outbox_payloads =
            fixture.read_outbox(Topic::Events).await.into_iter().filter(|row| row.org == id.org).map(|row| row.encoded);
        let logs = (fixture.read_log(&id).await, fixture.query_log(&id, Some(DeliveryStatus::Exhausted)).await);
        let endpoints = fixture.get_endpoints(&id.org).await;
        let feed = fixture.read_feed(&id.org).await;
        (endpoints, feed, filtered_feed, logs, receipts, outbox_payloads.collect::<Vec<_>>())
    };
    let copy = copy_store(&fixture).await;
    assert!(read_all(&copy).await == read_all(&fixture).await);
    copy.assert_erased(&erased.org).await;
}

pub async fn an_import_preserves_waits_counters_and_retention_times(fixture: Fixture) {
    let recent = fixture.create_lane(1).await;
    let id = fixture.populate_org(2).await;
    fixture.clock.advance(DAY / 2);
    fixture.publish_unrouted(&recent.org, 1).await;

    let copy = copy_store(&fixture).await;
    assert_eq!(copy.claim_lanes(9).await, ClaimResult { lanes: Vec::new(), next_due_in: Some(DAY / 2) });
    copy.clock.advance(DAY / 2);
    copy.run_prune_pass(DAY).await;
    copy.enqueue_events(&id, 1).await;
    assert_eq!(copy.list_positions(&id.org).await, [6, 7, 34, 35]);
    assert_eq!(copy.list_positions(&recent.org).await, [1]);
    let pending = get_pending(&expect_one(copy.claim_lanes(9).await.lanes).view);
    assert_eq!(pending, [build_row(30, 30, 34), build_row(31, 31, 35)]);
}

pub async fn after_a_rekey_the_new_key_alone_opens_all_sealed_values(fixture: Fixture) {
    let (old, new) = (MasterKey::from(KEY_BYTES), MasterKey::from([8; 32]));
    let start_with_key = async |key: MasterKey| {
        TestKit::start_with(Engine::builder(fixture.store.clone(), key), fixture.clock.clone()).await
    };
    let before = start_with_key(old.clone()).await.unwrap();
    let Subscriber { org, id } = create_subscriber(&before).await;
    let rotated = org.idempotent("rotate").unwrap().rotate_secret(id, None).await.unwrap();
    let published = org.idempotent("publish").unwrap().publish(build_card_event()).await.unwrap();
    assert!(start_with_key(new.clone()).await.is_err());

    let between = start_with_key(new.clone().with_previous(old.clone())).await.unwrap();
    let rekey =
        async || between.engine().operator().rekey().await.map(|counts| (counts.endpoints, counts.receipts)).unwrap();
    assert_eq!((rekey().await, rekey().await), ((1, 3), (0, 0)));

    let after = start_with_key(new).await.unwrap();
    let org = after.engine().org(1);
    assert_eq!(org.idempotent("rotate").unwrap().rotate_secret(id, None).await.unwrap(), rotated);
    assert_eq!(org.idempotent("publish").unwrap().publish(build_card_event()).await.unwrap(), published);
    org.test_endpoint(id).await.unwrap();
    let ping = after.take_requests().into_iter().find(|request| request.event.test).unwrap();
    hookwright::receiver::Verifier::new(rotated.secret).verify(&ping.headers, &ping.body).unwrap();
    assert!(start_with_key(old).await.is_err());
}

pub async fn a_snapshot_shows_no_later_write(fixture: Fixture) {
    fixture.write_outbox(2, Topic::Events, ["a"]).await;
    let id = fixture.create_backlog(1, 3).await;
    let read_all = async |store: &dyn Store| {
        let orgs = store.list_rows(&Listing::Orgs { after: None }, LARGE_BUDGET).await.unwrap();
        let outbox = store.list_rows(&Listing::Outbox { topic: Topic::Events, after: 0 }, LARGE_BUDGET).await.unwrap();
        let feed = store.read_feed(&id.org, &build_feed_query()).await.unwrap();
        let log = store.find_deliveries(&id, &[1, 2, 3, 4]).await.unwrap();
        let endpoints = store.get_endpoints(&id.org).await.unwrap();
        (orgs, outbox, feed, log, endpoints, store.update_registry(&[]).await.unwrap())
    };
    let expected = read_all(&*fixture.store).await;
    let snapshot = fixture.store.create_snapshot().await.unwrap();

    fixture.deliver_events(&id, 3).await;
    fixture.write_outbox(3, Topic::Events, ["b"]).await;
    fixture.store.update_registry(&[RegistryChange { key: "key".into(), value: Some("value".into()) }]).await.unwrap();
    fixture.prune_after(DAY / 2).await;
    fixture.enqueue_events(&id, 1).await;
    assert!(read_all(&*snapshot).await == expected);
}

pub async fn an_export_during_writes_is_one_snapshot(fixture: Fixture) {
    let id = fixture.create_backlog(1, 1200).await;
    let write = async {
        loop {
            fixture.enqueue_events(&id, 1).await;
            fixture.deliver_events(&id, 1).await;
            tokio::task::yield_now().await;
        }
    };
    let copy = tokio::select! { copy = copy_store(&fixture) => copy, () = write => unreachable!() };
    let event_count = copy.read_feed(&id.org).await.len() as u64;
    copy.enqueue_events(&id, 1).await;
    assert_eq!(copy.list_positions(&id.org).await, Vec::from_iter(1..=event_count + 1));
    assert_eq!(copy.get_lane(&id).await.back, event_count + 2);
}

pub async fn an_import_keeps_the_retention_and_the_cursors_of_erased_organisations(fixture: Fixture) {
    let erased = fixture.create_backlog(2, 7).await;
    let source = fixture.start_with_retention(DAY * 365).await;
    source.engine().org(1).publish(build_card_event()).await.unwrap();
    fixture.erase_org(&erased.org).await;

    let copy = copy_store(&fixture).await;
    let kit = copy.start_engine().await;
    kit.advance(DAY * 100).await.unwrap();
    assert_eq!(count_events(&kit).await, 1);
    copy.publish_unrouted(&erased.org, 1).await;
    assert_eq!(copy.list_positions(&erased.org).await, [8]);
}
