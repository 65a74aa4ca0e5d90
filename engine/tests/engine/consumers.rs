//! Consumers of notices and audit entries that are slow, blocked, offline, or on other nodes.

use std::future::pending;
use std::sync::atomic::AtomicU32;

use futures_util::FutureExt;
use hookwright::store::{Budget, EventStore, Topic};
use hookwright::{Error, ManagementCall};

use crate::fixture::*;

#[tokio::test(start_paused = true)]
async fn a_slow_hook_call_delays_no_other_organisation() {
    let notified_orgs = Shared::<Vec<String>>::default();
    let recorded = Arc::clone(&notified_orgs);
    let hook = move |notice: hookwright::Notice| {
        let recorded = Arc::clone(&recorded);
        async move {
            sleep(if notice.org_id.as_str() == "1" { SECOND * 20 } else { SECOND / 100 }).await;
            recorded.lock().push(notice.org_id.to_string());
            Ok(())
        }
    };
    let kit = start_node(MemoryStore::new(), |builder| builder.on_notice(hook)).await;
    kit.always_reply(URL, 410);
    for org in [1, 2, 3].map(|id| kit.engine().org(id)) {
        create_endpoint(&org).await;
        org.publish(build_card()).await.unwrap();
        sleep(SECOND).await;
    }
    assert_eq!(*notified_orgs.lock(), ["2", "3"]);
    sleep(MINUTE).await;
    assert_eq!(*notified_orgs.lock(), ["2", "3", "1"]);
}

#[tokio::test(start_paused = true)]
async fn shutdown_waits_for_a_hook_call_and_the_call_is_not_repeated() {
    let (audit_log, store) = (AuditLog::default(), MemoryStore::new());
    let recorded = Arc::clone(&audit_log);
    let slow_hook = move |entry| {
        recorded.lock().push(entry);
        sleep(SECOND * 3).map(Ok)
    };
    let kit = start_node(store.clone(), |builder| builder.on_audit(slow_hook)).await;
    create_endpoint(&kit.engine().org(1)).await;
    sleep(SECOND * 2).await;
    kit.engine().shutdown().await.unwrap();
    let restarted = start_node(store, |builder| record_audit(builder, "", &audit_log)).await;
    restarted.run_until_idle().await.unwrap();
    assert_eq!(audit_log.lock().len(), 1);
}

#[tokio::test]
async fn an_erasure_on_another_node_loses_no_audit_entry() {
    let (audit_logs, store) = ([AuditLog::default(), AuditLog::default()], MemoryStore::new());
    let add_consumers = |builder| record_audit(record_audit(builder, "", &audit_logs[0]), "siem", &audit_logs[1]);
    let start_consumers = || start_node(store.clone(), add_consumers);
    start_consumers().await.engine().shutdown().await.unwrap();

    let without_hooks = start_default_node(store.clone()).await;
    let org = without_hooks.engine().org(1);
    org.test_endpoint(create_endpoint(&org).await).await.unwrap();
    org.erase().await.unwrap();
    without_hooks.advance(SECOND).await.unwrap();

    start_consumers().await.run_until_idle().await.unwrap();
    for audit_log in audit_logs {
        let expected = [ManagementCall::CreateEndpoint, ManagementCall::TestEndpoint, ManagementCall::Erase];
        assert_eq!(audit_log.lock().iter().map(|entry| entry.call).collect::<Vec<_>>(), expected);
        assert!(audit_log.lock().iter().all(|entry| entry.org_id == *org.id()));
    }
}

#[tokio::test]
async fn rows_are_retained_for_an_offline_consumer_for_30_days_and_then_discarded() {
    for (downtime, expected_count) in [(DAY * 29, 1), (DAY * 31, 0)] {
        let (audit_log, clock) = (AuditLog::default(), ManualClock::default());
        let store = MemoryStore::with_clock(Arc::new(clock.clone()));
        let create_node = || create_builder(store.clone()).configure(|settings| settings.feed.retention = DAY);
        let start_consumer = || start_kit(record_audit(create_node(), "siem", &audit_log), &clock);
        start_consumer().await.engine().shutdown().await.unwrap();

        let without_hooks = start_kit(create_node(), &clock).await;
        create_endpoint(&without_hooks.engine().org(1)).await;
        without_hooks.advance(downtime).await.unwrap();
        assert_eq!(store.read_outbox(Topic::Audit, &[], Budget { items: 1, bytes: 1 }).await.unwrap(), []);
        start_consumer().await.run_until_idle().await.unwrap();
        assert_eq!(audit_log.lock().len(), expected_count);
    }
}

#[tokio::test]
async fn a_malformed_consumer_name_fails_startup() {
    let builder = create_builder(MemoryStore::new()).on_notice_as("a b", async |_| Ok(()));
    assert!(matches!(builder.start().await, Err(Error::Invalid { field, .. }) if field == "consumer name"));
}

#[tokio::test(start_paused = true)]
async fn hooks_that_never_return_block_neither_deliveries_nor_shutdown_and_are_called_again() {
    let call_count = Arc::new(AtomicU32::new(0));
    let counter = Arc::clone(&call_count);
    let blocked_hook = move |_| {
        counter.fetch_add(1, Relaxed);
        pending()
    };
    let fixture = Fixture::with_builder(|builder| builder.on_notice(blocked_hook).on_audit(|_| pending())).await;
    fixture.kit.reply(URL, [410]);
    fixture.publish_events(2).await;
    sleep(SECOND).await;
    fixture.org.resume_endpoint(fixture.endpoint_id).await.unwrap();
    sleep(SECOND).await;
    assert_eq!((fixture.kit.take_requests().len(), call_count.load(Relaxed)), (3, 1));

    sleep(MINUTE).await;
    fixture.kit.clock().advance(MINUTE);
    sleep(SECOND * 2).await;
    assert_eq!(call_count.load(Relaxed), 2);
    fixture.kit.engine().shutdown_within(SECOND).await.unwrap();
}
