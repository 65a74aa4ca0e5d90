//! Signing, secret rotation and verification, including interoperability with the official Standard Webhooks library.

use hookwright::receiver::{Verifier, VerifyError};
use hookwright::store::EndpointRepo;
use hookwright::{Clock, NewEndpoint, Secret};
use http::HeaderMap;
use standardwebhooks::Webhook;

use crate::fixture::*;

/// Whether `request` verifies with `secret` using only the Standard Webhooks signature, and only the prefixed one.
fn verify_formats(secret: &Secret, request: &Request) -> [bool; 2] {
    let verifier = Verifier::new(secret.clone()).clock(Arc::new(ManualClock::at(request.at)));
    ["x-kb-signature", "webhook-signature"].map(|removed_name| {
        let mut headers = request.headers.clone();
        headers.remove(removed_name);
        verifier.verify(&headers, &request.body).is_ok()
    })
}

#[tokio::test]
async fn the_official_library_verifies_a_delivery_with_either_secret_during_an_overlap() {
    let fixture = Fixture::new().await;
    let rotated = fixture.org.rotate_secret(fixture.endpoint_id, None).await.unwrap();
    let request = fixture.publish_and_drain(1).await.remove(0);
    for secret in [&fixture.secret, &rotated.secret] {
        let official = Webhook::new(secret.expose()).unwrap();
        official.verify(&request.body, &request.headers).unwrap();
        official.verify(b"{}", &request.headers).unwrap_err();
    }
    let official = Webhook::new(rotated.secret.expose()).unwrap();
    let first = official.sign(&request.event.id, request.at.as_second(), &request.body).unwrap();
    assert!(request.header("webhook-signature").unwrap().starts_with(&format!("{first} v1,")));
}

#[test]
fn the_verifier_accepts_the_official_librarys_signatures_within_five_minutes() {
    let (secret, clock) = ("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", ManualClock::default());
    let body = br#"{"id":"m","type":"new.kind","created_at":"2026-01-01T00:00:00Z","org_id":"acme","api_version":"9",
        "sequence":7,"object":{"type":"a","id":"b","more":1},"payload":"thin","test":false,"unknown":[]}"#;
    let other: Secret = format!("whsec_{}", "A".repeat(32)).parse().unwrap();
    let verifier = Verifier::new(other).or_secret(secret.parse().unwrap()).clock(Arc::new(clock.clone()));
    let sign = |offset: i64, body: &[u8]| {
        let time = clock.now().as_second() + offset;
        let signature = format!("v2,x v1,AAAA {}", Webhook::new(secret).unwrap().sign("m", time, body).unwrap());
        let headers =
            [("webhook-id", "m".into()), ("webhook-timestamp", time.to_string()), ("webhook-signature", signature)];
        headers.into_iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect::<HeaderMap>()
    };
    for offset in [-300, 0, 300] {
        assert_eq!(verifier.verify(&sign(offset, body), body).unwrap().sequence, 7);
    }
    for offset in [-301, 301] {
        assert!(matches!(verifier.verify(&sign(offset, body), body), Err(VerifyError::Stale)));
    }
    assert!(matches!(verifier.verify(&sign(0, b"{}"), body), Err(VerifyError::BadSignature)));
    assert!(matches!(verifier.verify(&sign(0, b"{}"), b"{}"), Err(VerifyError::NotAnEvent(_))));
    assert!(matches!(verifier.verify(&HeaderMap::new(), body), Err(VerifyError::Unsigned)));
}

#[tokio::test]
async fn an_overlap_ends_on_expiry_on_revocation_or_on_the_next_rotation() {
    let fixture = Fixture::new().await;
    let rotate = async || fixture.org.rotate_secret(fixture.endpoint_id, None).await.unwrap().secret;
    let (second, third) = (rotate().await, rotate().await);
    let request = fixture.publish_and_drain(1).await.remove(0);
    let results = [&fixture.secret, &second, &third].map(|secret| verify_formats(secret, &request));
    assert_eq!(results, [[false; 2], [true; 2], [true; 2]]);
    assert_eq!(fixture.get_endpoint().await.previous_secret_expires_at, Some(request.at + DAY));

    fixture.kit.advance(DAY).await.unwrap();
    assert_eq!(verify_formats(&second, &fixture.publish_and_drain(1).await.remove(0)), [false; 2]);

    let fourth = rotate().await;
    fixture.org.revoke_previous_secret(fixture.endpoint_id).await.unwrap();
    let request = fixture.publish_and_drain(1).await.remove(0);
    assert_eq!([&third, &fourth].map(|secret| verify_formats(secret, &request)), [[false; 2], [true; 2]]);
}

#[tokio::test]
async fn a_retry_is_signed_with_the_secret_that_is_current_at_the_retry() {
    let fixture = Fixture::new().await;
    fixture.kit.reply(URL, [500]);
    fixture.publish_and_drain(1).await;
    let rotated = fixture.org.rotate_secret(fixture.endpoint_id, Some(SECOND)).await.unwrap();
    fixture.kit.advance(DAY).await.unwrap();
    let retry = fixture.kit.take_requests().remove(0);
    let results = [&fixture.secret, &rotated.secret].map(|secret| verify_formats(secret, &retry));
    assert_eq!(results, [[false; 2], [true; 2]]);
}

#[tokio::test]
async fn the_prefixed_headers_can_be_renamed_or_disabled() {
    for (prefix, expected_count) in [("X-Acme", 6), ("", 0)] {
        let fixture = Fixture::with_settings(|settings| settings.delivery.header_prefix = prefix.into()).await;
        let headers = fixture.publish_and_drain(1).await.remove(0).headers;
        let count = |prefix| headers.keys().filter(|name| name.as_str().starts_with(prefix)).count();
        assert_eq!((count("webhook-"), count("x-acme-"), count("x-kb-")), (3, expected_count, 0));
    }
}

#[tokio::test]
async fn a_secret_is_in_neither_the_store_nor_debug_output() {
    let store = MemoryStore::new();
    let builder = create_builder(store.clone());
    let engine = builder.configure(|settings| settings.network.allow_local_receivers()).start().await.unwrap();
    let created = engine.org(1).create_endpoint(NewEndpoint::new("http://127.0.0.1/", ["*"])).await.unwrap();
    let dump = format!("{created:?} {:?}", store.get_endpoints(&1.into()).await.unwrap());
    assert!(dump.contains("127.0.0.1") && !dump.contains(&created.secret.expose()[6..20]), "{dump}");
}
