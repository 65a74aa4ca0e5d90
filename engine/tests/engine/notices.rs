//! Notices to the host, and events to the organisation, about failing endpoints.

use hookwright::{DeliveryId, FeedFilter, Notice, NoticeKind, Role, StopReason};
use serde_json::json;

use crate::fixture::*;

type Notices = Shared<Vec<Notice>>;

/// The hook appends to `notices`. Its first `failure_count` calls fail: the second by panicking, others with an error.
async fn create_fixture_with_hook(notices: &Notices, failure_count: usize) -> Fixture {
    let notices = Arc::clone(notices);
    let hook = move |notice| {
        notices.lock().push(notice);
        let call_count = notices.lock().len();
        assert!(call_count != 2 || call_count > failure_count, "deliberate panic in the hook");
        async move { if call_count <= failure_count { Err("the mail server is down".into()) } else { Ok(()) } }
    };
    Fixture::with_builder(|builder| builder.on_notice(hook)).await
}

#[tokio::test]
async fn the_host_is_notified_of_failure_exhaustion_recovery_and_a_stop() {
    let notices = Notices::default();
    let fixture = create_fixture_with_hook(&notices, 0).await;
    fixture.kit.reply(URL, [500; 9].into_iter().chain([200, 410]));
    let published = fixture.org.publish_batch(vec![build_card(); 3]).await.unwrap();
    fixture.kit.advance(DAY * 4).await.unwrap();
    let expected = [
        NoticeKind::Failing { failures: 3 },
        NoticeKind::Exhausted { delivery_id: DeliveryId(1), event_id: published[0].id },
        NoticeKind::Recovered,
        NoticeKind::Stopped { reason: StopReason::Gone },
    ];
    assert_eq!(notices.lock().iter().map(|notice| notice.kind).collect::<Vec<_>>(), expected);
    let (id, url) = (fixture.endpoint_id, "https://example.com");
    assert!(notices.lock().iter().all(|notice| notice.endpoint_id == id && notice.url == url));
}

#[tokio::test]
async fn a_hook_that_fails_or_panics_is_called_again_and_delays_no_event() {
    let notices = Notices::default();
    let fixture = create_fixture_with_hook(&notices, 2).await;
    fixture.kit.reply(URL, [410]);
    fixture.publish_and_drain(1).await;
    assert_eq!(count_feed_events(&fixture.org).await, 2);
    for _ in 0..4 {
        fixture.kit.advance(MINUTE).await.unwrap();
    }
    let notices = notices.lock();
    assert_eq!(*notices, vec![notices[0].clone(); 3]);
}

#[tokio::test]
async fn a_stop_event_is_published_once_and_not_enqueued_for_the_stopped_endpoint() {
    let fixture = Fixture::with_settings(|settings| settings.delivery.pause_after = 1).await;
    fixture.update_endpoint(|spec| spec.role = Role::Admin).await;
    fixture.kit.reply(URL, [500]);
    fixture.publish_events(1).await;
    fixture.kit.advance(DAY).await.unwrap();

    let filter = FeedFilter::default().mask("webhook.*".parse().unwrap());
    let feed = fixture.org.feed(filter).await.unwrap().data;
    assert_eq!((feed.len(), &feed[0].object), (1, &("webhook", fixture.endpoint_id.to_string()).into()));
    let (id, url) = (fixture.endpoint_id, "https://example.com");
    let expected = json!({"webhook_id": id, "url": url, "status": "paused", "reason": "failures"});
    assert_eq!(feed[0].parse_data::<serde_json::Value>().unwrap(), expected);
    assert_eq!(fixture.get_endpoint().await.backlog, 1);
}

#[tokio::test]
async fn a_success_after_a_resume_is_a_recovery_only_if_a_failure_was_reported() {
    let notices = Notices::default();
    let fixture = create_fixture_with_hook(&notices, 0).await;
    let resume_and_deliver = async || {
        fixture.org.resume_endpoint(fixture.endpoint_id).await.unwrap();
        fixture.publish_events(1).await;
        fixture.kit.advance(MINUTE * 10).await.unwrap();
        notices.lock().drain(..).map(|notice| notice.kind).collect::<Vec<_>>()
    };
    fixture.org.pause_endpoint(fixture.endpoint_id).await.unwrap();
    assert_eq!(resume_and_deliver().await, []);

    fixture.kit.reply(URL, [410, 500]);
    assert_eq!(resume_and_deliver().await, [NoticeKind::Stopped { reason: StopReason::Gone }]);
    assert_eq!(resume_and_deliver().await, [NoticeKind::Recovered]);

    fixture.kit.reply(URL, [500; 3]);
    assert_eq!(resume_and_deliver().await, [NoticeKind::Failing { failures: 3 }]);
    fixture.org.pause_endpoint(fixture.endpoint_id).await.unwrap();
    assert_eq!(resume_and_deliver().await, [NoticeKind::Recovered]);
    assert_eq!(resume_and_deliver().await, []);
}
