//! Attempt outcomes, and the retries, pauses and disabling that they cause.

use hookwright::{DeliveryStatus, EndpointStatus, NewEndpoint, StopReason};

use crate::fixture::*;

#[tokio::test]
async fn nine_attempts_follow_the_three_day_schedule() {
    let fixture = Fixture::new().await;
    fixture.kit.always_reply(URL, 500);
    fixture.publish_events(1).await;
    fixture.kit.advance(DAY * 4).await.unwrap();

    let requests = fixture.kit.take_requests();
    assert_eq!(requests.len(), 9);
    for (pair, minutes) in requests.windows(2).zip([1, 5, 30, 120, 300, 600, 1440, 1440]) {
        let ratio = pair[1].at.duration_since(pair[0].at).as_secs_f64() / f64::from(minutes * 60);
        assert!((0.8..=1.2001).contains(&ratio), "{ratio} of {minutes} min");
    }
    for (request, number) in requests.iter().zip(1..) {
        assert_eq!(request.header("x-kb-attempt"), Some(&*number.to_string()));
        assert_eq!(request.header("webhook-timestamp"), Some(&*request.at.as_second().to_string()));
        assert_eq!(request.body, requests[0].body);
    }
    assert_eq!(fixture.get_delivery(1).await.status, DeliveryStatus::Exhausted);
}

#[tokio::test]
async fn every_outcome_other_than_2xx_is_a_failure_and_blocks_later_deliveries() {
    let fixture = Fixture::new().await;
    let body = [&b"\0\xff"[..], &[b'x'; 2000]].concat();
    let replies = [Reply::status(302), Reply::status(404).body(body), Reply::timeout(), Reply::closed(), 299.into()];
    fixture.kit.reply(URL, replies);
    fixture.publish_events(2).await;
    assert_eq!(fixture.drain_sequences_for(DAY).await, [1, 1, 1, 1, 1, 2]);

    let attempts = fixture.get_delivery(1).await.attempts;
    let outcomes: Vec<_> = attempts.iter().map(|attempt| (attempt.status_code, attempt.error.is_some())).collect();
    assert_eq!(outcomes, [(Some(302), false), (Some(404), false), (None, true), (None, true), (Some(299), false)]);
    assert_eq!(attempts[1].response_body, Some(format!("\0\u{fffd}{}", "x".repeat(1022))));
    assert_eq!(fixture.get_endpoint().await.consecutive_failures, 0);
}

#[tokio::test]
async fn no_attempt_starts_before_retry_after() {
    let fixture = Fixture::new().await;
    fixture.kit.reply(URL, [Reply::status(503).retry_after("3600")]);
    let first = fixture.publish_and_drain(1).await.remove(0);
    assert_eq!(fixture.get_delivery(1).await.next_attempt_at, Some(first.at + MINUTE * 60));
    // Neither a new event nor resuming an endpoint that is already active shortens the delay.
    fixture.publish_events(1).await;
    fixture.org.resume_endpoint(fixture.endpoint_id).await.unwrap();
    assert_eq!(fixture.drain_sequences_for(MINUTE * 60 - SECOND).await, NO_SEQUENCES);
    assert_eq!(fixture.drain_sequences_for(SECOND).await, [1, 2]);
}

#[tokio::test]
async fn ten_failures_across_deliveries_pause_the_endpoint_and_a_resume_sends_the_backlog() {
    let fixture = Fixture::new().await;
    fixture.kit.reply(URL, [500; 10]);
    fixture.publish_events(2).await;
    assert_eq!(fixture.drain_sequences_for(DAY * 10).await, [1, 1, 1, 1, 1, 1, 1, 1, 1, 2]);
    fixture.publish_events(1).await;
    let paused = fixture.get_endpoint().await;
    assert_eq!((paused.status, paused.status_reason), (EndpointStatus::Paused, Some(StopReason::Failures)));
    assert_eq!((paused.consecutive_failures, paused.backlog), (10, 2));

    assert_eq!(fixture.org.resume_endpoint(fixture.endpoint_id).await.unwrap().consecutive_failures, 0);
    assert_eq!(fixture.drain_sequences().await, [2, 3]);
    assert_eq!(fixture.get_delivery(2).await.attempts[1].number, 2);
}

#[tokio::test]
async fn a_410_disables_the_endpoint_retains_its_backlog_and_stops_enqueueing() {
    let fixture = Fixture::new().await;
    fixture.kit.reply(URL, [410]);
    fixture.publish_events(2).await;
    assert_eq!(fixture.drain_sequences_for(DAY).await, [1]);
    fixture.publish_events(5).await;
    let endpoint = fixture.get_endpoint().await;
    assert_eq!((endpoint.status, endpoint.backlog), (EndpointStatus::Disabled, 2));
    fixture.org.resume_endpoint(fixture.endpoint_id).await.unwrap();
    fixture.publish_events(1).await;
    assert_eq!(fixture.drain_sequences().await, [1, 2, 3]);
}

#[tokio::test]
async fn an_unresponsive_endpoint_blocks_no_other() {
    let fixture = Fixture::new().await;
    fixture.org.create_endpoint(NewEndpoint::new("https://example.com/other", ["*"])).await.unwrap();
    let (reply, _hold) = Reply::status(200).held();
    fixture.kit.reply(URL, [reply]);
    let requests = fixture.publish_and_drain(3).await;
    assert_eq!((requests.len(), requests.iter().filter(|request| request.url == URL).count()), (4, 1));
}

#[tokio::test]
async fn a_lease_that_expires_during_an_attempt_does_not_cause_a_concurrent_attempt() {
    let fixture = Fixture::new().await;
    let hold = fixture.hold_first_attempt(2, 200).await;
    assert_eq!(fixture.drain_sequences_for(MINUTE * 2).await, NO_SEQUENCES);
    drop(hold);
    assert_eq!(fixture.drain_sequences().await, [1, 2]);
}

#[tokio::test]
async fn all_endpoints_are_served_when_they_exceed_max_busy_endpoints() {
    let fixture = Fixture::with_settings(|settings| settings.delivery.max_busy_endpoints = 2).await;
    for _ in 0..9 {
        create_endpoint(&fixture.org).await;
    }
    assert_eq!(fixture.publish_and_drain(3).await.len(), 30);
}

#[tokio::test]
async fn a_host_that_resolves_to_a_private_address_or_not_at_all_is_retried() {
    let fixture = Fixture::new().await;
    fixture.kit.resolve("example.com", ["10.0.0.1".parse().unwrap()]);
    fixture.publish_events(1).await;
    assert_eq!(fixture.drain_sequences().await, NO_SEQUENCES);
    fixture.kit.resolve("example.com", []);
    assert_eq!(fixture.drain_sequences_for(MINUTE * 2).await, NO_SEQUENCES);
    fixture.kit.resolve("example.com", ["93.184.216.34".parse().unwrap()]);
    assert_eq!(fixture.drain_sequences_for(DAY).await, [1]);
    let attempts = fixture.get_delivery(1).await.attempts;
    let errors: Vec<_> = attempts.into_iter().filter_map(|attempt| attempt.error).collect();
    assert!(errors[0].contains("private") && errors[1].contains("DNS"), "{errors:?}");
}
