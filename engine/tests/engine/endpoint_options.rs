//! An endpoint's custom headers and rate limit.

use hookwright::{Error, Headers, Role};

use crate::fixture::*;

#[tokio::test]
async fn custom_headers_are_sent_survive_a_rotation_and_are_omitted_from_debug_output() {
    let fixture = Fixture::new().await;
    let headers = Headers::from([("Authorization", "Bearer hunter2")]);
    let updated = fixture.update_endpoint(|spec| spec.headers = Some(headers.clone())).await;
    let rotated = fixture.org.rotate_secret(fixture.endpoint_id, None).await.unwrap();
    assert_eq!(fixture.publish_and_drain(1).await[0].header("authorization"), Some("Bearer hunter2"));
    assert_eq!(rotated.header_names, ["Authorization"]);
    assert!(!format!("{headers:?} {updated:?} {rotated:?}").contains("hunter2"));
}

#[tokio::test]
async fn custom_headers_reach_another_origin_only_if_they_are_given_again() {
    let fixture = Fixture::new().await;
    fixture.update_endpoint(|spec| spec.headers = Some([("X-Key", "old")].into())).await;
    for url in ["https://example.org/hooks", "https://example.com:8443/hooks"] {
        let error = fixture.org.update_endpoint(fixture.endpoint_id, |spec| spec.url = url.into()).await.unwrap_err();
        assert!(matches!(&error, Error::Invalid { field, .. } if field == "headers"), "{error}");
    }
    fixture.update_endpoint(|spec| spec.url = "https://example.com/other".into()).await;
    let (url, headers) = ("https://example.org/hooks", Headers::from([("X-Key", "new")]));
    fixture.update_endpoint(|spec| (spec.url, spec.headers) = (url.into(), Some(headers.clone()))).await;
    assert_eq!(fixture.publish_and_drain(1).await[0].header("x-key"), Some("new"));
}

#[tokio::test]
async fn a_reserved_malformed_or_duplicate_header_is_rejected_by_name() {
    let org = Fixture::new().await.org;
    let reserved_names = "WEBHOOK-Signature x-Kb-EVENT Content-Type HOST Transfer-Encoding connection User-Agent";
    let reserved = reserved_names.split(' ').map(|name| (name, "hunter2"));
    let invalid_values = ["hunter2\r\nX-Other: 1", "hunter2\n", "hunter2\0", "hunter2æ"].map(|value| ("X-Key", value));
    for (name, value) in reserved.chain(invalid_values).chain([("X Key", "1"), ("x-duplicate", "1")]) {
        let endpoint = build_endpoint().with(|spec| spec.headers = Some([(name, value), ("X-Duplicate", "2")].into()));
        let error = org.create_endpoint(endpoint).await.unwrap_err();
        let Error::Invalid { field, reason, .. } = &error else { panic!("{error}") };
        assert!(field == "headers" && reason.contains(name), "{error}");
        assert!(!error.to_string().contains("hunter2"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_spaces_deliveries_without_failing_any() {
    for rate in [1, 20, 700] {
        let fixture = Fixture::new().await;
        fixture.update_endpoint(|spec| spec.rate_limit = Some(rate)).await;
        let start_time = Instant::now();
        fixture.publish_events(1000).await;
        sleep(SECOND * 400 / rate - start_time.elapsed()).await;
        let request_count = fixture.kit.take_requests().len();
        assert!((399..=402).contains(&request_count), "{request_count} at {rate} per second");
        assert_eq!(fixture.get_endpoint().await.consecutive_failures, 0);
    }
}

#[tokio::test]
async fn echoed_secrets_are_removed_from_stored_and_test_responses() {
    let fixture = Fixture::new().await;
    let headers = Headers::from([("Authorization", "Bearer 5f1c9a7e42b07d3e")]);
    fixture.update_endpoint(|spec| spec.headers = Some(headers.clone())).await;
    let body = format!("token=5f1c9a7e42b07d3e&secret={}", fixture.secret.expose());
    fixture.kit.always_reply(URL, Reply::status(200).body(body));
    fixture.publish_and_drain(1).await;
    let logged = fixture.get_delivery(1).await.attempts.remove(0);
    for attempt in [logged, fixture.org.test_endpoint(fixture.endpoint_id).await.unwrap()] {
        assert_eq!(attempt.response_body.unwrap(), "token=[redacted]&secret=[redacted]");
    }
}

#[tokio::test(start_paused = true)]
async fn skipped_deliveries_do_not_consume_the_rate_limit() {
    let fixture = Fixture::new().await;
    fixture.update_endpoint(|spec| (spec.role, spec.rate_limit) = (Role::Admin, Some(1))).await;
    fixture.org.pause_endpoint(fixture.endpoint_id).await.unwrap();
    fixture.org.publish_batch(vec![build_card().admin_only(); 100].into_iter().chain([build_card()])).await.unwrap();
    fixture.update_endpoint(|spec| spec.role = Role::Member).await;
    fixture.org.resume_endpoint(fixture.endpoint_id).await.unwrap();
    sleep(SECOND / 2).await;
    assert_eq!(take_sequences(&fixture.kit), [101]);
}
