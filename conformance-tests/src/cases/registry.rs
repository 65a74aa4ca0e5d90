//! The registry, and the store-wide settings and consumers that the engine keeps in it.

use super::prelude::*;

fn build_change(key: &str, value: Option<&'static [u8]>) -> RegistryChange {
    RegistryChange { key: key.into(), value: value.map(Into::into) }
}

pub async fn entries_are_replaced_deleted_and_aged(fixture: Fixture) {
    assert_eq!(fixture.store.update_registry(&[]).await.unwrap(), Registry::default());
    let first = [build_change("b", Some(b"1")), build_change("a/x", Some(b"\0\xff")), build_change("B", Some(b""))];
    fixture.store.update_registry(&first).await.unwrap();
    fixture.clock.advance(DAY);
    let second = [build_change("b", Some(b"2")), build_change("B", None), build_change("unknown", None)];
    let registry = fixture.store.update_registry(&second).await.unwrap();
    let expected = [
        RegistryEntry { key: "a/x".into(), value: Bytes::from_static(b"\0\xff"), age: DAY },
        RegistryEntry { key: "b".into(), value: "2".into(), age: Duration::ZERO },
    ];
    assert_eq!(registry.entries, expected);
    assert_eq!(fixture.store.update_registry(&[]).await.unwrap(), registry);
}

pub async fn a_node_without_a_retention_setting_uses_the_stored_retention(fixture: Fixture) {
    let configured = fixture.start_with_retention(DAY * 365).await;
    configured.engine().org(1).publish(build_card_event()).await.unwrap();
    let unconfigured = fixture.start_engine().await;
    // The first node sends no heartbeat on the manual clock, so it counts as stopped.
    for (days, expected_count) in [(100, 1), (200, 1), (66, 0)] {
        unconfigured.advance(DAY * days).await.unwrap();
        assert_eq!(count_events(&unconfigured).await, expected_count);
    }
}

pub async fn every_consumer_receives_every_notice_and_audit_entry(fixture: Fixture) {
    fn record_calls<T>(
        calls: &Arc<Mutex<Vec<&'static str>>>,
        name: &'static str,
    ) -> impl Fn(T) -> std::future::Ready<Result<(), hookwright::HookError>> + use<T> {
        let calls = Arc::clone(calls);
        move |_| std::future::ready(Ok(()).inspect(|()| calls.lock().push(name)))
    }

    let calls = Arc::default();
    let add_log_hooks = |builder: EngineBuilder| {
        builder.on_notice_as("log", record_calls(&calls, "log")).on_audit_as("log", record_calls(&calls, "log audit"))
    };
    let first_node = fixture.start_engine_with(add_log_hooks).await;
    let Subscriber { org, .. } = create_subscriber(&first_node).await;
    first_node.reply(URL, [410]);
    org.publish(build_card_event()).await.unwrap();
    first_node.run_until_idle().await.unwrap();

    let [mail, chat] = ["mail", "chat"].map(|name| record_calls(&calls, name));
    let trail = record_calls(&calls, "trail");
    let second_node = fixture.start_engine_with(|node| node.on_notice(mail).on_notice(chat).on_audit(trail)).await;
    second_node.run_until_idle().await.unwrap();
    calls.lock().sort_unstable();
    assert_eq!(*calls.lock(), ["chat", "log", "log audit", "mail", "trail"]);
}
