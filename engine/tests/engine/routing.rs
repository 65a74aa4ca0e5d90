//! Which endpoints receive an event, and the request body that they receive.

use hookwright::{
    CatalogEntry, DeliveryId, DeliveryStatus, EventData, NewEndpoint, NewEvent, OrgId, PayloadMode, Role,
};

use crate::fixture::*;

#[tokio::test]
async fn the_body_has_a_fixed_key_order_and_omits_the_audience() {
    let fixture = Fixture::new().await;
    let data = EventData::from_json(r#"{"b": 1e2,"a":1}"#).unwrap();
    let event = NewEvent::with_data("card.updated", ("card", "c\"1"), data).unwrap();
    let event = event.created_at("2026-10-24T12:00:03.1234567+02:00".parse().unwrap());
    let id = fixture.org.publish(event.api_version("1.60.0").collection("faq").tags(["vip"])).await.unwrap().id;
    let body_prefix = format!(
        r#"{{"id":"{id}","type":"card.updated","created_at":"2026-10-24T10:00:03.123456Z","org_id":1,"api_version":"1.60.0","sequence":1,"object":{{"type":"card","id":"c\"1"}}"#
    );
    let expected = format!(r#"{body_prefix},"payload":"full","data":{{"b": 1e2,"a":1}},"test":false}}"#);
    assert_eq!(fixture.drain_requests().await[0].body, expected);

    fixture.update_endpoint(|spec| spec.payload = PayloadMode::Thin).await;
    fixture.org.redeliver(fixture.endpoint_id, DeliveryId(1)).await.unwrap();
    assert_eq!(fixture.drain_requests().await[0].body, format!(r#"{body_prefix},"payload":"thin","test":false}}"#));
}

#[tokio::test]
async fn an_endpoint_receives_only_events_that_its_organisation_publishes_after_its_creation() {
    let fixture = Fixture::new().await;
    let org = fixture.kit.engine().org(OrgId::new("acme").unwrap());
    org.publish(build_card()).await.unwrap();
    org.create_endpoint(NewEndpoint::new("https://example.com/acme", ["card.*"])).await.unwrap();
    let published = org.publish_batch([build_event("note.added"), build_card()]).await.unwrap();
    let requests = fixture.drain_requests().await;
    assert_eq!(requests.len(), 1);
    assert_eq!((&requests[0].event.id, requests[0].event.sequence), (&published[1].id.to_string(), 1));
}

#[tokio::test]
async fn the_catalog_can_make_a_type_admin_only() {
    let catalog = [CatalogEntry::new("user.created", "A user joined.").unwrap().admin_only()];
    let fixture = Fixture::with_builder(|builder| builder.catalog(catalog)).await;
    let admin = NewEndpoint::new("https://example.com/admin", ["user.*"]).with(|spec| spec.role = Role::Admin);
    fixture.org.create_endpoint(admin).await.unwrap();
    fixture.org.publish(build_event("user.created")).await.unwrap();
    assert!(fixture.drain_requests().await.iter().map(|request| &request.url).eq(["https://example.com/admin"]));
    let listed: Vec<_> = fixture.kit.engine().catalog().map(|entry| entry.kind.as_str()).collect();
    assert_eq!(listed, ["user.created", "webhook.endpoint_disabled", "webhook.ping"]);
}

#[tokio::test]
async fn reduced_access_skips_queued_deliveries_but_a_reduced_subscription_does_not() {
    let fixture = Fixture::new().await;
    fixture.org.pause_endpoint(fixture.endpoint_id).await.unwrap();
    fixture.org.publish_batch([build_card().collection("hr"), build_card().collection("faq")]).await.unwrap();
    fixture.update_endpoint(|spec| spec.allowed_collections = Some(vec!["faq".into()])).await;
    fixture.update_endpoint(|spec| spec.events = vec!["note.*".into()]).await;
    fixture.org.resume_endpoint(fixture.endpoint_id).await.unwrap();
    assert_eq!(fixture.drain_sequences().await, [2]);
    let skipped = fixture.get_delivery(1).await;
    assert_eq!((skipped.status, skipped.attempts.len()), (DeliveryStatus::Skipped, 0));
}

#[tokio::test]
async fn the_visibility_rule_can_only_restrict_and_is_evaluated_again_before_an_attempt() {
    let is_visible = Arc::new(AtomicBool::new(true));
    let rule_result = Arc::clone(&is_visible);
    let fixture = Fixture::with_builder(|builder| builder.visibility(move |_| rule_result.load(Relaxed))).await;
    fixture.kit.reply(URL, [500]);
    fixture.org.publish_batch([build_card().admin_only(), build_card()]).await.unwrap();
    assert_eq!(fixture.drain_sequences().await, [1]);
    is_visible.store(false, Relaxed);
    fixture.publish_events(1).await;
    assert_eq!(fixture.drain_sequences_for(DAY).await, NO_SEQUENCES);
    assert_eq!(fixture.get_delivery(1).await.status, DeliveryStatus::Skipped);
    assert_eq!(fixture.get_endpoint().await.backlog, 0);
}

#[tokio::test]
async fn a_visibility_rule_that_panics_neither_leaks_nor_loses_an_event() {
    let should_panic = Arc::new(AtomicBool::new(true));
    let panic_flag = Arc::clone(&should_panic);
    let rule = move |candidate: &hookwright::Candidate<'_>| {
        assert!(!panic_flag.load(Relaxed), "deliberate panic in the rule");
        candidate.kind.as_str() == "card.updated"
    };
    let fixture = Fixture::with_builder(|builder| builder.visibility(rule)).await;
    fixture.org.publish_batch([build_event("secret.made"), build_card()]).await.unwrap();
    assert_eq!(fixture.drain_sequences_for(SECOND * 2).await, NO_SEQUENCES);
    assert_eq!(fixture.get_endpoint().await.consecutive_failures, 0);
    should_panic.store(false, Relaxed);
    assert_eq!(fixture.drain_sequences_for(SECOND * 2).await, [2]);
}
