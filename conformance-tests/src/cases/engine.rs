//! The whole engine, running on the store.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use futures_util::future::{join_all, try_join_all};
use hookwright::{
    DeliveryFilter, DeliveryId, EndpointStatus, EventData, NewEvent, NoticeKind, Replay, Role, Timestamp,
};

use super::prelude::*;

pub async fn a_long_backlog_is_delivered_once_in_order(fixture: Fixture) {
    let kit = fixture.start_engine().await;
    let Subscriber { org, id } = create_subscriber(&kit).await;
    org.pause_endpoint(id).await.unwrap();
    org.publish_batch(vec![build_card_event(); 1000]).await.unwrap();
    org.resume_endpoint(id).await.unwrap();
    org.publish_batch(vec![build_card_event(); 200]).await.unwrap();
    assert_eq!(drain_sequences(&kit).await, Vec::from_iter(1..=1200));
    assert_eq!(org.endpoint(id).await.unwrap().backlog, 0);
}

pub async fn data_is_delivered_byte_for_byte(fixture: Fixture) {
    let text = "{\"z\":1,\n \"a\":1e2,\"big\":123456789012345678901234567890,\"nul\":\"\\u0000æ\"}";
    let kit = fixture.start_engine().await;
    let Subscriber { org, id } = create_subscriber(&kit).await;
    org.pause_endpoint(id).await.unwrap();
    let event = NewEvent::with_data("card.updated", ("card", "c1"), EventData::from_json(text).unwrap()).unwrap();
    let published = org.publish(event).await.unwrap();
    org.resume_endpoint(id).await.unwrap();
    kit.run_until_idle().await.unwrap();
    assert_eq!(expect_one(kit.take_requests()).event.data.unwrap().get(), text);
    assert_eq!(org.event(published.id).await.unwrap().data.get(), text);
}

pub async fn nine_attempts_exhaust_a_delivery_and_unblock_the_next(fixture: Fixture) {
    let kit = fixture.start_engine().await;
    let Subscriber { org, id } = create_subscriber(&kit).await;
    kit.reply(URL, [500; 9]);
    org.publish_batch([build_card_event(), build_card_event()]).await.unwrap();
    kit.advance(DAY * 4).await.unwrap();
    assert_eq!(drain_sequences(&kit).await, [1, 1, 1, 1, 1, 1, 1, 1, 1, 2]);
    let exhausted = org.deliveries(id, DeliveryFilter::default().status(DeliveryStatus::Exhausted)).await.unwrap();
    assert!(expect_one(exhausted.data).attempts.iter().map(|attempt| attempt.number).eq(1..=9));
}

pub async fn disabling_an_endpoint_emits_one_event_and_one_notice(fixture: Fixture) {
    let (sender, notices) = std::sync::mpsc::channel();
    let hook = move |notice: hookwright::Notice| std::future::ready(sender.send(notice.kind).map_err(Into::into));
    let kit = fixture.start_engine_with(|builder| builder.on_notice(hook)).await;
    let Subscriber { org, id } = create_subscriber(&kit).await;
    let admin = NewEndpoint::new("https://example.com/admin", ["webhook.*"]).with(|spec| spec.role = Role::Admin);
    org.create_endpoint(admin).await.unwrap();
    kit.reply(URL, [410]);
    org.publish(build_card_event()).await.unwrap();
    kit.advance(DAY).await.unwrap();

    let kinds: Vec<_> = kit.take_requests().into_iter().map(|request| request.event.kind).collect();
    assert_eq!(kinds, ["card.updated", "webhook.endpoint_disabled"]);
    assert_eq!(Vec::from_iter(notices.try_iter()), [NoticeKind::Stopped { reason: StopReason::Gone }]);
    assert_eq!(count_events(&kit).await, 2);
    assert_eq!(org.endpoint(id).await.unwrap().status, EndpointStatus::Disabled);
}

pub async fn redelivery_and_replay_keep_sequence_numbers(fixture: Fixture) {
    let kit = fixture.start_engine().await;
    kit.engine().org(1).publish(build_card_event()).await.unwrap();
    let Subscriber { org, id } = create_subscriber(&kit).await;
    org.publish_batch([build_card_event(), build_card_event()]).await.unwrap();
    assert_eq!(drain_sequences(&kit).await, [1, 2]);
    assert_eq!(org.redeliver(id, DeliveryId(1)).await.unwrap().id, DeliveryId(3));
    assert_eq!(org.replay(id, Replay::since(Timestamp::UNIX_EPOCH)).await.unwrap().queued, 3);
    assert_eq!(drain_sequences(&kit).await, [1, 3, 1, 2]);
}

pub async fn concurrent_creates_respect_the_endpoint_limit(fixture: Fixture) {
    let kit = fixture.start_engine_with(|builder| builder.configure(|settings| settings.limits.endpoints = 5)).await;
    let org = kit.engine().org(1);
    let results = join_all((0..12).map(|_| org.create_endpoint(NewEndpoint::new(URL, ["*"])))).await;
    let rejected = results.iter().filter(|result| matches!(result, Err(Error::TooManyEndpoints { limit: 5, .. })));
    assert_eq!(rejected.count(), 7);
    assert_eq!(org.endpoints().await.unwrap().len(), 5);
}

pub async fn concurrent_publishes_with_one_key_return_the_same_result(fixture: Fixture) {
    let kit = fixture.start_engine().await;
    let org = create_subscriber(&kit).await.org.idempotent("key").unwrap();
    let results = try_join_all((0..10).map(|_| org.publish(build_card_event()))).await.unwrap();
    assert!(results.iter().all(|result| *result == results[0]));
    assert_eq!(drain_sequences(&kit).await, [1]);
}

pub async fn lost_replies_cause_no_second_effect(fixture: Fixture) {
    let call_counts = Mutex::new(std::collections::HashMap::<_, u32>::new());
    let drop_alternate_replies = move |method| {
        let is_write = ["append_events", "write_checkpoints", "apply_management_write"].contains(&method);
        let count = *call_counts.lock().entry(method).and_modify(|count| *count += 1).or_default();
        (is_write && count % 2 == 0).then_some(StoreFault::ReplyLost)
    };
    let fixture = fixture.with_store(FaultyStore::new(Arc::clone(&fixture.store), drop_alternate_replies));
    let kit = fixture.start_engine().await;
    let Subscriber { org, id } = create_subscriber(&kit).await;
    let rotated = org.rotate_secret(id, None).await.unwrap();
    kit.reply(URL, [500]);
    org.publish_batch([build_card_event(), build_card_event()]).await.unwrap();
    assert_eq!(drain_sequences(&kit).await, [1]);
    assert_eq!(org.skip_delivery(id, DeliveryId(1)).await.unwrap().attempts.len(), 1);
    assert_eq!(org.redeliver(id, DeliveryId(1)).await.unwrap().id, DeliveryId(3));
    kit.run_until_idle().await.unwrap();

    let verifier = hookwright::receiver::Verifier::new(rotated.secret);
    let verified = kit.take_requests().into_iter().map(|request| verifier.verify(&request.headers, &request.body));
    assert_eq!(verified.map(|event| event.unwrap().sequence).collect::<Vec<_>>(), [2, 1]);
    assert_eq!((fixture.get_version(org.id()).await, org.endpoints().await.unwrap().len()), (2, 1));
}

pub async fn an_outage_of_the_store_charges_no_failure(fixture: Fixture) {
    let rejection_count = Arc::new(AtomicU32::new(0));
    let remaining = Arc::clone(&rejection_count);
    let reject_checkpoints = move |method| {
        (method == "write_checkpoints" && remaining.try_update(Relaxed, Relaxed, |count| count.checked_sub(1)).is_ok())
            .then_some(StoreFault::Refused)
    };
    let kit = fixture.with_store(FaultyStore::new(Arc::clone(&fixture.store), reject_checkpoints)).start_engine().await;
    let Subscriber { org, id } = create_subscriber(&kit).await;
    rejection_count.store(4, Relaxed);
    org.publish_batch(vec![build_card_event(); 100]).await.unwrap();
    assert_eq!(drain_sequences(&kit).await, Vec::from_iter(1..=100));
    let endpoint = org.endpoint(id).await.unwrap();
    assert_eq!((rejection_count.load(Relaxed), endpoint.consecutive_failures, endpoint.backlog), (0, 0, 0));
}

pub async fn an_engine_clock_that_is_ahead_does_not_shorten_retry_after(fixture: Fixture) {
    assert_retry_after_uses_store_clock(&fixture, fixture.get_time() + SECOND * 60).await;
}

pub async fn an_engine_clock_that_is_behind_does_not_extend_retry_after(fixture: Fixture) {
    assert_retry_after_uses_store_clock(&fixture, fixture.get_time() - SECOND * 60).await;
}

async fn assert_retry_after_uses_store_clock(fixture: &Fixture, engine_time: Micros) {
    let builder = Engine::builder(Arc::clone(&fixture.store), MasterKey::generate());
    let kit = TestKit::start_with(builder, ManualClock::at(engine_time.into())).await.unwrap();
    kit.reply(URL, [Reply::status(429).retry_after("600")]);
    create_subscriber(&kit).await.org.publish(build_card_event()).await.unwrap();
    assert_eq!(drain_sequences(&kit).await, [1]);
    fixture.clock.advance(Duration::from_secs(599));
    assert_eq!(drain_sequences(&kit).await, EMPTY);
    fixture.clock.advance(SECOND);
    assert_eq!(drain_sequences(&kit).await, [1]);
}

pub async fn an_undecodable_outbox_row_blocks_only_its_organisation(fixture: Fixture) {
    let [first, second, other] = fixture.stage_events(3).await.try_into().unwrap();
    fixture.write_outbox(1, Topic::Events, [first.encoded, "invalid".into(), second.encoded]).await;
    fixture.write_outbox(2, Topic::Events, [other.encoded]).await;
    let kit = fixture.start_engine().await;
    kit.run_until_idle().await.unwrap();
    assert_eq!(fixture.list_positions(&1.into()).await, [1, 2]);
    assert_eq!(fixture.list_positions(&2.into()).await, [1, 2]);
    assert_eq!(fixture.read_outbox(Topic::Events).await.len(), 2);
}

pub async fn old_events_are_pruned_but_a_paused_backlog_is_not(fixture: Fixture) {
    let kit = fixture.start_engine().await;
    let Subscriber { org, id } = create_subscriber(&kit).await;
    let delivered = org.publish(build_card_event()).await.unwrap();
    kit.run_until_idle().await.unwrap();
    org.pause_endpoint(id).await.unwrap();
    org.publish(build_card_event()).await.unwrap();
    kit.advance(DAY * 31).await.unwrap();
    assert!(matches!(org.event(delivered.id).await, Err(Error::NotFound(_))));
    org.resume_endpoint(id).await.unwrap();
    assert_eq!(drain_sequences(&kit).await, [1, 2]);
}
