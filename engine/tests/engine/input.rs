//! Invalid input returns a typed error that names the field.

use hookwright::{CatalogEntry, Error, EventData, FeedFilter, NewEndpoint, NewEvent, Replay, Settings, Timestamp};

use crate::fixture::*;

#[track_caller]
fn assert_invalid<T: std::fmt::Debug>(result: Result<T, Error>, expected: &str) {
    assert!(matches!(&result, Err(Error::Invalid { field, .. }) if field == expected), "{expected}: {result:?}");
}

fn parse_event(json: &str) -> NewEvent {
    NewEvent::with_data("card.updated", ("card", "c1"), EventData::from_json(json).unwrap()).unwrap()
}

#[tokio::test]
async fn a_url_must_be_https_without_credentials_and_resolve_to_public_addresses() {
    let fixture = Fixture::new().await;
    fixture.kit.resolve("mixed.test", ["93.184.216.34".parse().unwrap(), "192.168.0.1".parse().unwrap()]);
    fixture.kit.resolve("nowhere.test", []);
    let urls = "http://example.com ftp://example.com https://me:pw@example.com https://localhost https://0x7f.1 \
        https://[::1] https://169.254.169.254 https://mixed.test https://nowhere.test";
    for url in urls.split_whitespace() {
        let created = fixture.org.create_endpoint(NewEndpoint::new(url, ["*"])).await.map(drop);
        let updated = fixture.org.update_endpoint(fixture.endpoint_id, |spec| spec.url = url.into()).await.map(drop);
        for result in [created, updated] {
            assert!(matches!(result, Err(Error::UrlRefused(_))), "{url}: {result:?}");
        }
    }
    for url in ["", "example.com", "https://", &format!("https://example.com/{}", "a".repeat(2048))] {
        assert_invalid(fixture.org.create_endpoint(NewEndpoint::new(url, ["*"])).await, "url");
    }
}

#[tokio::test]
async fn a_validation_error_names_the_invalid_field() {
    let catalog = [CatalogEntry::new("card.updated", "Changed.").unwrap()];
    let fixture = Fixture::with_builder(|builder| builder.catalog(catalog)).await;
    let (org, id) = (&fixture.org, fixture.endpoint_id);
    for masks in [&[][..], &["card*"], &["note.*"], &["*"; 101]] {
        assert_invalid(org.create_endpoint(NewEndpoint::new(URL, masks.iter().copied())).await, "events");
    }
    assert_invalid(org.create_endpoint(build_endpoint().with(|spec| spec.tags = vec![String::new()])).await, "tags");
    assert_invalid(org.create_endpoint(build_endpoint().first_sequence(0)).await, "first_sequence");
    assert_invalid("whsec_short".parse::<hookwright::Secret>(), "secret");
    assert_invalid(NewEvent::new("card", ("card", "c1"), &()), "data");
    assert_invalid(NewEvent::new("card", ("card", "c1"), &serde_json::json!({})), "type");
    assert_invalid(org.publish(build_event("note.added")).await, "type");
    assert_invalid(org.publish(build_event("webhook.ping")).await, "type");
    assert_invalid(org.rotate_secret(id, Some(DAY * 8)).await, "overlap_hours");
    assert_invalid(org.feed(FeedFilter::default().limit(201)).await, "limit");
    assert_invalid(org.replay(id, Replay::since(Timestamp::MAX).until(Timestamp::MIN)).await, "until");
    assert_invalid(org.idempotent(""), "idempotency key");
}

#[tokio::test]
async fn one_invalid_event_rejects_the_whole_batch() {
    let org = Fixture::new().await.org;
    assert_invalid(org.publish_batch([build_card(), build_card().collection("")]).await, "events[1].collection");
    assert_eq!(count_feed_events(&org).await, 0);
}

#[tokio::test]
async fn a_size_at_its_limit_is_accepted_and_a_larger_one_is_rejected() {
    let org = Fixture::new().await.org;
    let with_size = |bytes: usize| parse_event(&format!(r#"{{"a":"{}"}}"#, "x".repeat(bytes - 8)));
    let with_depth = |depth: usize| parse_event(&format!("{}1{}", r#"{"a":"#.repeat(depth), "}".repeat(depth)));
    let cases = [
        (vec![with_size(1 << 20)], vec![with_size((1 << 20) + 1)], "events[0].data"),
        (vec![with_depth(64)], vec![with_depth(65)], "events[0].data"),
        (vec![with_depth(64)], vec![with_depth(100_000)], "events[0].data"),
        (vec![build_card(); 1000], vec![build_card(); 1001], "events"),
        (vec![with_size(1 << 20); 8], vec![with_size(1 << 20); 9], "events"),
    ];
    for (at_limit, over_limit, expected) in cases {
        org.publish_batch(at_limit).await.unwrap();
        assert!(matches!(org.publish_batch(over_limit).await, Err(Error::TooLarge { field, .. }) if field == expected));
    }
    assert!(matches!(org.publish_batch(std::iter::repeat(build_card())).await, Err(Error::TooLarge { .. })));
}

#[tokio::test]
async fn an_invalid_setting_fails_startup() {
    type Configure = fn(&mut Settings);
    let cases: [(Configure, _); 6] = [
        (|settings| settings.delivery.jitter = f64::NAN, "delivery.jitter"),
        (|settings| settings.delivery.lease = settings.delivery.timeout, "delivery.lease"),
        (|settings| settings.delivery.max_unrecorded = 0, "delivery.max_unrecorded"),
        (|settings| settings.delivery.header_prefix = "X KB".into(), "delivery.header_prefix"),
        (|settings| settings.feed.retention = Duration::MAX, "feed.retention"),
        (|settings| settings.network.extra_ca = Some("no-such-file.pem".into()), "network.extra_ca"),
    ];
    for (configure, expected) in cases {
        assert_invalid(create_builder(MemoryStore::new()).configure(configure).start().await, expected);
    }
}
