//! Management calls on endpoints and deliveries, including while an attempt is in flight.

use hookwright::{
    Clock, DeliveryFilter, DeliveryId, DeliveryStatus, EndpointStatus, Error, FeedFilter, PayloadMode, Replay,
    Resource, StopReason, Timestamp,
};

use crate::fixture::*;

#[tokio::test]
async fn a_pause_applies_from_the_next_attempt_and_the_attempt_in_flight_does_not_undo_it() {
    for (status, backlog) in [(200, 2), (410, 3)] {
        let fixture = Fixture::new().await;
        let hold = fixture.hold_first_attempt(3, status).await;
        fixture.org.pause_endpoint(fixture.endpoint_id).await.unwrap();
        drop(hold);
        assert_eq!(fixture.drain_sequences_for(DAY).await, NO_SEQUENCES);
        let endpoint = fixture.get_endpoint().await;
        assert_eq!((endpoint.status_reason, endpoint.backlog), (Some(StopReason::Manual), backlog));
        assert_eq!(count_feed_events(&fixture.org).await, 3);
    }
}

#[tokio::test]
async fn a_skip_is_final_regardless_of_the_result_of_the_attempt_in_flight() {
    for status in [200, 500] {
        let fixture = Fixture::new().await;
        let hold = fixture.hold_first_attempt(3, status).await;
        fixture.org.skip_delivery(fixture.endpoint_id, DeliveryId(1)).await.unwrap();
        drop(hold);
        assert_eq!(fixture.drain_sequences().await, [2, 3]);
        let skipped = fixture.get_delivery(1).await;
        assert_eq!((skipped.status, skipped.attempts[0].status_code), (DeliveryStatus::Skipped, Some(status)));
    }
}

#[tokio::test]
async fn a_failure_at_the_old_url_is_only_logged() {
    let fixture = Fixture::new().await;
    let hold = fixture.hold_first_attempt(3, 410).await;
    let new_url = "https://example.com/new";
    fixture.update_endpoint(|spec| (spec.url, spec.payload) = (new_url.into(), PayloadMode::Thin)).await;
    drop(hold);
    let requests = fixture.drain_requests().await;
    assert_eq!(requests.len(), 3);
    assert!(requests.iter().all(|request| request.url.ends_with("/new") && request.event.data.is_none()));
    assert_eq!(requests[0].header("x-kb-attempt"), Some("2"));
}

#[tokio::test]
async fn a_deleted_endpoint_receives_no_further_requests() {
    let fixture = Fixture::new().await;
    let hold = fixture.hold_first_attempt(3, 200).await;
    fixture.org.delete_endpoint(fixture.endpoint_id).await.unwrap();
    drop(hold);
    fixture.publish_events(1).await;
    assert_eq!(fixture.drain_sequences_for(DAY).await, NO_SEQUENCES);
    assert!(matches!(fixture.org.delete_endpoint(fixture.endpoint_id).await, Err(Error::NotFound(Resource::Endpoint))));
}

#[tokio::test]
async fn the_effect_of_a_redelivery_depends_on_the_position_in_the_queue() {
    let fixture = Fixture::new().await;
    let (org, id) = (&fixture.org, fixture.endpoint_id);
    fixture.kit.reply(URL, [200, 500]);
    let first = fixture.publish_and_drain(3).await.remove(0);

    assert!(matches!(org.redeliver(id, DeliveryId(3)).await, Err(Error::Conflict(_))));
    assert!(matches!(org.skip_delivery(id, DeliveryId(3)).await, Err(Error::Conflict(_))));
    assert!(matches!(org.redeliver(id, DeliveryId(4)).await, Err(Error::NotFound(Resource::Delivery))));
    let redelivery = org.redeliver(id, DeliveryId(1)).await.unwrap();
    assert_eq!((redelivery.id.0, redelivery.sequence, redelivery.status), (4, 1, DeliveryStatus::Pending));
    assert_eq!(fixture.drain_sequences().await, NO_SEQUENCES);

    assert_eq!(org.redeliver(id, DeliveryId(2)).await.unwrap().id, DeliveryId(2));
    let requests = fixture.drain_requests().await;
    let delivery_ids: Vec<_> = requests.iter().map(|request| request.header("x-kb-delivery").unwrap()).collect();
    assert_eq!((delivery_ids, requests[0].header("x-kb-attempt")), (vec!["2", "3", "4"], Some("2")));
    assert_eq!(requests[2].body, first.body);
}

#[tokio::test]
async fn a_replay_selects_by_time_range_and_current_rules_and_is_paginated() {
    let fixture = Fixture::with_settings(|settings| settings.limits.replay_events = 2).await;
    let to_time = |second| Timestamp::from_second(second).unwrap();
    let events = [("card.a", 9), ("card.b", 10), ("note.c", 11), ("card.d", 19), ("card.e", 20), ("card.f", 12)];
    let events = events.map(|(kind, second)| build_event(kind).created_at(to_time(second)));
    fixture.org.publish_batch(events).await.unwrap();
    fixture.drain_requests().await;
    fixture.update_endpoint(|spec| spec.events = vec!["card.*".into()]).await;

    let replay = Replay::since(to_time(10)).until(to_time(20));
    let first = fixture.org.replay(fixture.endpoint_id, replay.clone()).await.unwrap();
    let second = fixture.org.replay(fixture.endpoint_id, replay.cursor(first.next_cursor)).await.unwrap();
    assert_eq!((first.queued, second.queued, second.next_cursor), (2, 1, None));
    assert_eq!(fixture.drain_sequences().await, [2, 4, 6]);
}

#[tokio::test]
async fn a_replay_of_failures_selects_only_deliveries_that_are_still_exhausted() {
    let fixture = Fixture::with_settings(|settings| settings.delivery.retry_schedule.clear()).await;
    fixture.kit.reply(URL, [500, 200, 500]);
    fixture.publish_and_drain(3).await;
    let failures = Replay::since(Timestamp::UNIX_EPOCH).only_failed();
    assert_eq!(fixture.org.replay(fixture.endpoint_id, failures.clone()).await.unwrap().queued, 2);
    assert_eq!(fixture.drain_sequences().await, [1, 3]);
    assert_eq!(fixture.org.replay(fixture.endpoint_id, failures).await.unwrap().queued, 0);
}

#[tokio::test]
async fn a_test_delivery_bypasses_the_queue_and_is_not_stored() {
    let fixture = Fixture::new().await;
    fixture.org.pause_endpoint(fixture.endpoint_id).await.unwrap();
    fixture.kit.reply(URL, [Reply::status(410).body("gone")]);
    let attempt = fixture.org.test_endpoint(fixture.endpoint_id).await.unwrap();
    assert_eq!((attempt.succeeded(), attempt.response_body.as_deref()), (false, Some("gone")));

    let ping = fixture.drain_requests().await.remove(0).event;
    assert_eq!((ping.kind.as_str(), ping.sequence, ping.test), ("webhook.ping", 0, true));
    assert_eq!(fixture.get_endpoint().await.status, EndpointStatus::Paused);
    assert_eq!(count_feed_events(&fixture.org).await, 0);
    assert!(fixture.org.deliveries(fixture.endpoint_id, DeliveryFilter::default()).await.unwrap().data.is_empty());
}

#[tokio::test]
async fn the_feed_and_the_delivery_log_are_paginated() {
    let fixture = Fixture::new().await;
    fixture.org.publish(build_card().created_at(Timestamp::UNIX_EPOCH)).await.unwrap();
    let published = fixture.org.publish_batch([build_card(), build_event("note.added"), build_card()]).await.unwrap();
    let now = fixture.kit.clock().now();
    let filter = FeedFilter::default().mask("card.*".parse().unwrap()).created_since(now).limit(1);
    let first = fixture.org.feed(filter.clone()).await.unwrap();
    let second = fixture.org.feed(filter.cursor(first.next_cursor)).await.unwrap();
    assert_eq!([&first.data[0].published, &second.data[0].published], [&published[0], &published[2]]);
    assert_eq!((first.has_more, second.has_more, second.next_cursor.is_some()), (true, false, true));

    let list_deliveries = async |filter| fixture.org.deliveries(fixture.endpoint_id, filter).await.unwrap();
    let newest = list_deliveries(DeliveryFilter::default().limit(3)).await;
    let oldest = list_deliveries(DeliveryFilter::default().cursor(newest.next_cursor)).await;
    assert!(newest.data.iter().chain(&oldest.data).map(|delivery| delivery.id.0).eq([4, 3, 2, 1]));
}

#[tokio::test]
async fn another_organisations_ids_are_not_found() {
    let fixture = Fixture::new().await;
    let (other_org, id) = (fixture.kit.engine().org(2), fixture.endpoint_id);
    let event_id = fixture.org.publish(build_card()).await.unwrap().id;
    let errors = [
        other_org.event(event_id).await.err(),
        other_org.endpoint(id).await.err(),
        other_org.update_endpoint(id, |_| {}).await.err(),
        other_org.delete_endpoint(id).await.err(),
        other_org.rotate_secret(id, None).await.err(),
        other_org.pause_endpoint(id).await.err(),
        other_org.test_endpoint(id).await.err(),
        other_org.deliveries(id, DeliveryFilter::default()).await.err(),
        other_org.redeliver(id, DeliveryId(1)).await.err(),
        other_org.skip_delivery(id, DeliveryId(1)).await.err(),
        other_org.replay(id, Replay::since(Timestamp::UNIX_EPOCH)).await.err(),
    ];
    assert!(errors.iter().all(|error| matches!(error, Some(Error::NotFound(_)))), "{errors:?}");
}

#[tokio::test]
async fn an_endpoint_can_be_migrated_with_its_secret_and_sequence_number() {
    let fixture = Fixture::new().await;
    let org = fixture.kit.engine().org(2);
    let endpoint = build_endpoint().secret(fixture.secret.clone()).first_sequence(1042).paused();
    let created = org.create_endpoint(endpoint).await.unwrap();
    org.publish(build_card()).await.unwrap();
    assert_eq!((fixture.drain_sequences().await, &created.secret), (vec![], &fixture.secret));
    org.resume_endpoint(created.id).await.unwrap();
    assert_eq!(fixture.drain_sequences().await, [1042]);
}
