//! A server that is locked, corrupt, slow or unreachable, and a write that conflicts.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use hookwright::Error;
use hookwright::store::{Append, Budget, DeliveryQueue, EndpointRepo, EventStore, Listing, Store};
use hookwright_test_cluster::{Cluster, TcpProxy, get_database_url};
use sqlx::postgres::PgPoolOptions;
use tokio::time::{sleep, timeout};

use crate::host::{Host, build_event};

const SECOND: Duration = Duration::from_secs(1);

/// Polls until `select {condition}` returns true.
async fn wait_until(host: &Host, condition: impl AsRef<str>) {
    let select = format!("select {}", condition.as_ref());
    while !sqlx::query_scalar::<_, bool>(host.qualify_sql(&select)).fetch_one(&host.pool).await.unwrap() {
        sleep(SECOND / 20).await;
    }
}

#[tokio::test]
async fn a_statement_cancelled_while_waiting_for_a_lock_releases_its_connection() {
    let cluster = Cluster::start();
    let host = Host::new(&cluster.get_url()).await;
    let store = host.build_options().connect(&cluster.get_url()).await.unwrap();
    let mut transaction = host.pool.begin().await.unwrap();
    sqlx::raw_sql(host.qualify_sql("lock hookwright.orgs")).execute(&mut *transaction).await.unwrap();

    let wait_for_waiters = |count| wait_until(&host, format!("count(*) = {count} from pg_locks where not granted"));
    let org = 1.into();
    tokio::select! { _ = store.get_endpoints(&org) => panic!("get_endpoints should wait for the lock"), () = wait_for_waiters(1) => {} }
    timeout(SECOND * 60, wait_for_waiters(0)).await.unwrap();
}

#[tokio::test]
async fn corruption_is_not_reported_as_unavailability() {
    let host = Host::new(&get_database_url()).await;
    let engine = host.start_node(|builder| builder).await.engine;
    let script = "create function hookwright.raise_corruption() returns trigger language plpgsql as $$ begin raise data_corrupted; end $$;
        create trigger raise_corruption before insert on hookwright.events execute function hookwright.raise_corruption()";
    host.run_script(script).await;
    assert!(matches!(engine.org(1).publish(build_event("c1")).await, Err(Error::Corrupt(_))));
}

#[tokio::test]
async fn listening_delays_reconnects_while_connections_are_reset() {
    let cluster = Cluster::start();
    let (host, proxy) = (Host::new(&cluster.get_url()).await, TcpProxy::start(&cluster, Duration::ZERO));
    let url = proxy.rewrite_url(&cluster.get_url());
    let listen = async { host.build_options().connect(&url).await.unwrap().watch_hints(&|_| {}).await };

    let count_attempts = async {
        wait_until(&host, "count(*) > 0 from pg_stat_activity where query like 'LISTEN%' and state = 'idle'").await;
        proxy.reject_connections(SECOND * 3).await
    };
    let attempt_count = tokio::select! { () = listen => unreachable!(), count = count_attempts => count };
    assert!((1..10).contains(&attempt_count), "{attempt_count}");
}

#[tokio::test]
async fn a_connection_that_hangs_while_being_released_frees_its_pool_slot() {
    static SHOULD_HANG: AtomicBool = AtomicBool::new(false);
    let hang_once = || async { if SHOULD_HANG.swap(false, Relaxed) { std::future::pending().await } else { Ok(true) } };
    let pool = PgPoolOptions::new().max_connections(1).after_release(move |_, _| Box::pin(hang_once()));
    let (host, pool) = (Host::new(&get_database_url()).await, pool.connect(&get_database_url()).await.unwrap());
    let store = host.build_options().on_pool(pool).await.unwrap();
    for should_hang in [false, true, false, false] {
        store.get_endpoints(&1.into()).await.unwrap();
        SHOULD_HANG.fetch_or(should_hang, Relaxed);
    }
    assert!(!SHOULD_HANG.load(Relaxed));
}

#[tokio::test]
async fn after_a_network_partition_only_one_call_waits_for_a_dead_connection() {
    let cluster = Cluster::start();
    let (host, proxy) = (Host::new(&cluster.get_url()).await, TcpProxy::start(&cluster, Duration::ZERO));
    let store = host.build_options().connect(&proxy.rewrite_url(&cluster.get_url())).await.unwrap();
    let org = 1.into();
    let append = [Append { org: 2.into(), set_version: 0, events: Vec::new(), receipt: None, outbox_ids: Vec::new() }];
    store.append_events(&append, None).await.unwrap();
    tokio::try_join!(store.get_endpoints(&org), store.get_endpoints(&org), store.get_endpoints(&org)).unwrap();
    sleep(SECOND).await;
    proxy.blackhole_connections();
    sleep(SECOND / 10).await;
    timeout(SECOND * 6, store.get_endpoints(&org)).await.unwrap_err();
    timeout(SECOND * 20, store.append_events(&append, None)).await.unwrap().unwrap();
    timeout(SECOND * 20, store.get_endpoints(&org)).await.unwrap().unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_takes_seconds_to_connect_to_supports_delivery_and_listen() {
    let cluster = Cluster::start();
    let proxy = TcpProxy::start(&cluster, SECOND * 3);
    let deliver_through_proxy = async |url: String, application_name: &str| {
        let mut host = Host::new(&url).await;
        let url = format!("{}&application_name={application_name}", proxy.rewrite_url(&url));
        let engine = host.connect_node(&url, |builder| builder).await.engine;
        host.create_endpoint(&engine.org(1)).await;
        engine.org(1).publish(build_event("c1")).await.unwrap();
        assert_eq!(host.receive_event().await.sequence, 1);

        let is_listening = format!("query like 'LISTEN%' and application_name = '{application_name}'");
        wait_until(&host, format!("count(*) > 0 from pg_stat_activity where {is_listening}")).await;
        engine.shutdown().await.unwrap();
    };
    let plain = deliver_through_proxy(cluster.get_url(), "plain");
    let tls = deliver_through_proxy(cluster.get_tls_url(), "tls");
    timeout(Duration::from_mins(2), async { tokio::join!(plain, tls) }).await.unwrap();
}

#[tokio::test]
async fn a_conflict_for_an_unknown_organisation_leaves_no_row() {
    let host = Host::new(&get_database_url()).await;
    let store = host.open_store().await;
    assert!(!store.erase_org(&1.into(), 5).await.unwrap());
    assert_eq!(store.list_rows(&Listing::Orgs { after: None }, Budget { items: 1, bytes: 1 }).await.unwrap(), []);
}
