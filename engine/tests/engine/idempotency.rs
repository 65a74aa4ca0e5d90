//! Idempotency keys.

use hookwright::{DeliveryId, Error, NewEndpoint, Org, Replay, Timestamp};

use crate::fixture::*;

#[tokio::test]
async fn a_repeated_call_returns_the_first_result_and_takes_effect_once() {
    let fixture = Fixture::new().await;
    let with_key = |key| fixture.org.idempotent(key).unwrap();
    let make_calls = async || {
        let published = with_key("publish").publish(build_card()).await.unwrap();
        fixture.kit.run_until_idle().await.unwrap();
        (
            published,
            with_key("create").create_endpoint(NewEndpoint::new(URL, ["note.*"])).await.unwrap(),
            with_key("rotate").rotate_secret(fixture.endpoint_id, None).await.unwrap(),
            with_key("redeliver").redeliver(fixture.endpoint_id, DeliveryId(1)).await.unwrap(),
            with_key("replay").replay(fixture.endpoint_id, Replay::since(Timestamp::UNIX_EPOCH)).await.unwrap(),
        )
    };
    let first = make_calls().await;
    fixture.kit.advance(DAY - SECOND).await.unwrap();
    assert_eq!(make_calls().await, first);
    assert_eq!(fixture.drain_sequences().await, [1, 1, 1]);
    assert_eq!(fixture.org.endpoints().await.unwrap().len(), 2);
}

#[tokio::test]
async fn a_key_is_scoped_to_one_request_and_one_organisation_and_expires_after_a_day() {
    let fixture = Fixture::new().await;
    let keyed = fixture.org.idempotent("key").unwrap();
    let first = keyed.publish(build_card()).await.unwrap();
    assert!(matches!(keyed.publish(build_card().admin_only()).await, Err(Error::IdempotencyKeyReused)));
    assert!(matches!(keyed.publish_batch([build_card()]).await, Err(Error::IdempotencyKeyReused)));
    keyed.rotate_secret(fixture.endpoint_id, None).await.unwrap();
    assert!(matches!(keyed.create_endpoint(build_endpoint()).await, Err(Error::IdempotencyKeyReused)));
    let other_org = fixture.kit.engine().org(2).idempotent("key").unwrap();
    assert_ne!(other_org.publish(build_card()).await.unwrap().id, first.id);
    fixture.kit.advance(DAY).await.unwrap();
    assert_ne!(keyed.publish(build_card()).await.unwrap().id, first.id);
}

#[tokio::test]
async fn a_repeated_call_returns_the_first_result_even_if_it_is_now_invalid() {
    let fixture = Fixture::with_settings(|settings| settings.limits.endpoints = 2).await;
    let keyed = fixture.org.idempotent("key").unwrap();
    let first = keyed.create_endpoint(build_endpoint()).await.unwrap();
    fixture.kit.resolve("example.com", []);
    assert_eq!(keyed.create_endpoint(build_endpoint()).await.unwrap(), first);
}

#[tokio::test]
async fn a_rejected_call_does_not_consume_its_key() {
    let keyed = Fixture::new().await.org.idempotent("key").unwrap();
    assert!(matches!(keyed.publish(build_event("webhook.ping")).await, Err(Error::Invalid { .. })));
    keyed.publish(build_card()).await.unwrap();
}

#[tokio::test]
async fn publish_and_management_calls_have_separate_key_namespaces() {
    let fixture = Fixture::new().await;
    let (org_a, org_b) = (fixture.org.idempotent("a").unwrap(), fixture.org.idempotent("b").unwrap());
    let rotate = async |org: &Org| org.rotate_secret(fixture.endpoint_id, None).await.unwrap();
    let publish = async |org: &Org| org.publish(build_card()).await.unwrap();
    let (rotated_a, published_a) = (rotate(&org_a).await, publish(&org_a).await);
    let (published_b, rotated_b) = (publish(&org_b).await, rotate(&org_b).await);
    assert_eq!((rotate(&org_a).await, publish(&org_a).await), (rotated_a, published_a));
    assert_eq!((rotate(&org_b).await, publish(&org_b).await), (rotated_b, published_b));
}
