//! Publishing in the host's transaction, from Rust and from SQL.

use hookwright::{CatalogEntry, Error, FeedFilter, NewEndpoint, NewEvent, Role};
use hookwright_test_cluster::get_database_url;

use crate::host::{Host, Node, build_event};

#[tokio::test(flavor = "multi_thread")]
async fn only_committed_events_are_delivered_and_in_order() {
    let mut host = Host::new(&get_database_url()).await;
    let Node { store, engine } = host.start_node(|builder| builder).await;
    let mut rolled_back = host.pool.begin().await.unwrap();
    store.publish_in(&mut rolled_back, &engine.org(1), build_event("rolled back")).await.unwrap();
    rolled_back.rollback().await.unwrap();

    let (mut transaction, mut ids) = (host.pool.begin().await.unwrap(), Vec::new());
    let reserved = NewEvent::new("webhook.ping", ("a", "b"), &serde_json::json!({})).unwrap();
    assert!(matches!(store.publish_in(&mut transaction, &engine.org(1), reserved).await, Err(Error::Invalid { .. })));
    for _ in 0..600 {
        ids.push(store.publish_in(&mut transaction, &engine.org(1), build_event("c1")).await.unwrap().to_string());
        ids.push(host.publish_by_sql(&mut *transaction, "'1', 'card.updated', 'card', 'c1', '{}'").await.unwrap());
    }
    transaction.commit().await.unwrap();
    for id in ids {
        assert_eq!(host.receive_event().await.id, id);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_open_transaction_blocks_no_publisher_and_its_row_is_relayed_after_later_ones() {
    let mut host = Host::new(&get_database_url()).await;
    let Node { store, engine } = host.start_node(|builder| builder).await;
    let org = engine.org(1);
    let mut slow = host.pool.begin().await.unwrap();
    store.publish_in(&mut slow, &org, build_event("slow")).await.unwrap();

    store.publish_in(&mut host.pool.acquire().await.unwrap(), &org, build_event("quick")).await.unwrap();
    assert_eq!(host.receive_event().await.object.id, "quick");
    org.publish(build_event("direct")).await.unwrap();
    assert_eq!(host.receive_event().await.object.id, "direct");

    slow.commit().await.unwrap();
    let last = host.receive_event().await;
    assert_eq!((last.object.id.as_str(), last.sequence), ("slow", 3));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_sql_function_carries_every_field_and_works_in_a_trigger() {
    let mut host = Host::new(&get_database_url()).await;
    let engine = host.start_node(|builder| builder).await.engine;
    let filtered = NewEndpoint::new(host.receiver.get_url("admin"), ["*"]).with(|spec| {
        (spec.role, spec.data_profile) = (Role::Admin, Some("eu".into()));
        (spec.collections, spec.tags) = (vec!["faq".into()], vec!["v\"ip\n".into()]);
    });
    let endpoint_id = engine.org(1).create_endpoint(filtered).await.unwrap().id;

    let data = "{\"z\": 1e2,\n\"a\":\"\\u0000æ\"}";
    let arguments = format!(
        "'1', 'card.updated', 'ca\"rd', e'c\\n1', $$ {data} $$, '2026-10-24 12:00:03.123456+02', '2.0', 'faq', \
         array[e'v\"ip\\n'], array['eu'], true"
    );
    let id = host.publish_by_sql(&host.pool, &arguments).await.unwrap();
    let event = host.receive_event().await;
    assert_eq!((event.id, event.object, event.api_version), (id, ("ca\"rd", "c\n1").into(), "2.0".into()));
    assert_eq!(event.created_at.to_string(), "2026-10-24T10:00:03.123456Z");
    assert_eq!(event.data.unwrap().get(), data);
    engine.org(1).delete_endpoint(endpoint_id).await.unwrap();

    let trigger = "create table hookwright.cards (id text, title text);
        create function hookwright.publish_card() returns trigger language plpgsql as $$ begin
            perform hookwright.publish('1', 'card.created', 'card', new.id, to_json(new));
            return new;
        end $$;
        create trigger publish_card after insert on hookwright.cards for each row execute function hookwright.publish_card();
        insert into hookwright.cards values ('c2', 'Refunds')";
    host.run_script(trigger).await;
    let event = host.receive_event().await;
    assert_eq!((event.sequence, event.data.unwrap().get()), (1, r#"{"id":"c2","title":"Refunds"}"#));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_sql_function_rejects_the_same_input_as_the_engine_and_names_the_field() {
    let mut host = Host::new(&get_database_url()).await;
    let engine =
        host.start_node(|builder| builder.catalog([CatalogEntry::new("a.b", "Listed.").unwrap()])).await.engine;
    let build_nested = |levels| format!(r#"'{{"s":"[[\"{{\\","a":{}1{}}}'"#, "[".repeat(levels), "]".repeat(levels));
    let build_sized = |bytes: usize| format!(r#"('{{"a":"' || repeat('x', {}) || '"}}')::json"#, bytes - 8);
    let invalid_calls = [
        ("org_id", "'', 'a.b', 'o', 'i', '{}'".into()),
        ("org_id", "'æ', 'a.b', 'o', 'i', '{}'".into()),
        ("type", "'1', 'a', 'o', 'i', '{}'".into()),
        ("type", "'1', e'a.b\\n', 'o', 'i', '{}'".into()),
        ("type", "'1', 'a.unlisted', 'o', 'i', '{}'".into()),
        ("type", "'1', 'webhook.ping', 'o', 'i', '{}'".into()),
        ("object_type", "'1', 'a.b', '', 'i', '{}'".into()),
        ("object_id", "'1', 'a.b', 'o', null, '{}'".into()),
        ("data", "'1', 'a.b', 'o', 'i', '[]'".into()),
        ("data", "'1', 'a.b', 'o', 'i', null".into()),
        ("data", format!("'1', 'a.b', 'o', 'i', {}", build_nested(64))),
        ("data", format!("'1', 'a.b', 'o', 'i', {}", build_sized((1 << 20) + 1))),
        ("created_at", "'1', 'a.b', 'o', 'i', '{}', created_at => 'infinity'".into()),
        ("collection", "'1', 'a.b', 'o', 'i', '{}', collection => repeat('æ', 129)".into()),
        ("tags", "'1', 'a.b', 'o', 'i', '{}', tags => array[null]".into()),
        ("tags", "'1', 'a.b', 'o', 'i', '{}', tags => array[['a']]".into()),
        ("data_profiles", "'1', 'a.b', 'o', 'i', '{}', data_profiles => array_fill('p'::text, array[101])".into()),
        ("admin_only", "'1', 'a.b', 'o', 'i', '{}', admin_only => null".into()),
    ];
    for (field, arguments) in invalid_calls {
        let error = host.publish_by_sql(&host.pool, &arguments).await.expect_err(&arguments);
        let cause = error.as_database_error().unwrap();
        assert_eq!(cause.code().unwrap(), "22023", "{error}");
        assert!(cause.message().starts_with(&format!("invalid {field}:")), "{error}");
    }
    let time_limits = ["'0001-01-01 00:00Z BC'", "'9999-12-30 00:00Z'"];
    for (data, time) in [build_nested(63), build_sized(1 << 20)].into_iter().zip(time_limits) {
        let id = host.publish_by_sql(&host.pool, &format!("'1', 'a.b', 'o', 'i', {data}, {time}")).await.unwrap();
        assert_eq!(host.receive_event().await.id, id);
    }
    assert_eq!(engine.org(1).feed(FeedFilter::default()).await.unwrap().data.len(), 2);
}
