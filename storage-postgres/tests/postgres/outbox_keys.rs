//! Idempotency keys in the outbox.

use std::time::Duration;

use hookwright::{Error, NewEvent};
use hookwright_test_cluster::get_database_url;
use tokio::time::{sleep, timeout};

use crate::host::{Host, Node, build_event};

fn format_arguments(org: u32, object_id: &str) -> String {
    format!("'{org}', 'card.updated', 'card', '{object_id}', '{{}}', idempotency_key => 'order æ'")
}

#[tokio::test(flavor = "multi_thread")]
async fn rust_and_sql_share_keys_and_reject_a_different_event() {
    let mut host = Host::new(&get_database_url()).await;
    let Node { store, engine } = host.start_node(|builder| builder).await;
    let (keyed, mut transaction) = (engine.org(1).idempotent("order æ").unwrap(), host.pool.begin().await.unwrap());
    let id = store.publish_in(&mut transaction, &keyed, build_event("c1")).await.unwrap();
    let result = store.publish_in(&mut transaction, &keyed, build_event("c2")).await;
    assert!(matches!(result, Err(Error::IdempotencyKeyReused)));
    assert_eq!(store.publish_in(&mut transaction, &keyed, build_event("c1")).await.unwrap(), id);
    transaction.commit().await.unwrap();
    assert_eq!(host.receive_event().await.id, id.to_string());

    assert_eq!(host.publish_by_sql(&host.pool, &format_arguments(1, "c1")).await.unwrap(), id.to_string());
    assert_ne!(host.publish_by_sql(&host.pool, &format_arguments(2, "c1")).await.unwrap(), id.to_string());
    let error = host.publish_by_sql(&host.pool, &format_arguments(1, "c2")).await.unwrap_err();
    assert!(error.to_string().contains("invalid idempotency_key: was used for a different event"), "{error}");

    let with_nul = NewEvent::new("card.updated", ("card", "\0\\u0000"), &serde_json::json!({"text": "\0"})).unwrap();
    let (keyed, mut connection) = (engine.org(1).idempotent("nul").unwrap(), host.pool.acquire().await.unwrap());
    let id = store.publish_in(&mut connection, &keyed, with_nul).await.unwrap();
    assert_eq!(host.receive_event().await.id, id.to_string(), "a repeated call inserted an outbox row");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_concurrent_repeat_gets_the_first_id_only_if_the_first_call_commits() {
    let host = Host::new(&get_database_url()).await;
    let _node = host.start_node(|builder| builder).await;
    for (org, commits) in [(1, true), (2, false)] {
        let (mut first, arguments) = (host.pool.begin().await.unwrap(), format_arguments(org, "c1"));
        let first_id = host.publish_by_sql(&mut *first, &arguments).await.unwrap();
        let mut repeat = std::pin::pin!(host.publish_by_sql(&host.pool, &arguments));
        timeout(Duration::from_millis(200), &mut repeat).await.unwrap_err();
        if commits { first.commit().await } else { first.rollback().await }.unwrap();
        assert_eq!(repeat.await.unwrap() == first_id, commits);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_is_reusable_after_its_window_or_an_erasure() {
    let window = Duration::from_millis(50);
    let host = Host::new(&get_database_url()).await;
    let _node =
        host.start_node(|builder| builder.configure(|settings| settings.limits.idempotency_window = window)).await;
    host.publish_by_sql(&host.pool, &format_arguments(1, "c1")).await.unwrap();
    sleep(window).await;
    host.publish_by_sql(&host.pool, &format_arguments(1, "c2")).await.unwrap();

    let host = Host::new(&get_database_url()).await;
    let engine = host.start_node(|builder| builder).await.engine;
    host.publish_by_sql(&host.pool, &format_arguments(1, "c1")).await.unwrap();
    engine.org(1).erase().await.unwrap();
    let reuse_key = async {
        while host.publish_by_sql(&host.pool, &format_arguments(1, "c2")).await.is_err() {
            sleep(window).await;
        }
    };
    timeout(Duration::from_mins(1), reuse_key).await.unwrap();
}
