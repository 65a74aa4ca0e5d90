//! Query plans that are cached while the tables are small.

use std::time::Duration;

use hookwright::store::{
    AttemptedDelivery, Budget, Checkpoint, Claim, ClaimedLane, DeliveryQueue, EndpointRepo, EventStore, FailedDelivery,
    LeaseChange, Progress, Store, TerminalFailure,
};
use hookwright::{DeliveryFilter, DeliveryId, Engine, FeedFilter, Replay, Timestamp};
use hookwright_postgres::PostgresStore;
use hookwright_test_cluster::Cluster;
use sqlx::postgres::PgPoolOptions;

use crate::host::{Host, Node, build_event, disable_delivery};

const ANALYZE: &str = "vacuum analyze hookwright.orgs, hookwright.lanes, hookwright.configs, hookwright.events,
    hookwright.deliveries, hookwright.attempts, hookwright.receipts, hookwright.outbox";

/// Wide keys give an index so many pages that a full scan is measurable even if it fetches no row.
const GROW_TABLES: &str = "
    insert into hookwright.orgs (id) select 'other' || n from generate_series(1, 5000) n;
    insert into hookwright.lanes (org, org_id, endpoint)
    select key, id, uuid_send(gen_random_uuid()) from hookwright.orgs where id <> '1';
    insert into hookwright.configs select key, '' from hookwright.lanes where org_id <> '1';
    insert into hookwright.events select 1, n, 1e18, 0, 0, int4send(n) || wide, 'a.b', '', '', '', ''
    from generate_series(1001, 11000) n, convert_to(repeat(' ', 400), 'UTF8') wide;
    insert into hookwright.deliveries select 1, n, n, 1, n from generate_series(1001, 6000) n;
    insert into hookwright.attempts (lane, position, encoded) select 1, n, '' from generate_series(1001, 6000) n;
    insert into hookwright.receipts select 1, 1e18, 0, 0, int4send(n) || wide, ''
    from generate_series(1, 10000) n, convert_to(repeat(' ', 400), 'UTF8') wide";

/// An engine on one connection, so that every call reuses the cached plans of earlier calls.
struct Fixture {
    store: PostgresStore,
    engine: Engine,
    host: Host,
}

impl Fixture {
    /// Caches the plans of `run_calls` while the tables hold `backlog` events, then counts its reads on large tables.
    async fn assert_no_scan(backlog: u32, run_calls: impl AsyncFn(&Self)) {
        // Another test's transaction would stop the vacuum from removing dead rows.
        let cluster = Cluster::start();
        let mut host = Host::new(&cluster.get_url()).await;
        host.pool = PgPoolOptions::new().max_connections(1).connect(&cluster.get_url()).await.unwrap();
        let Node { store, engine } = host.start_node(disable_delivery).await;
        let fixture = Self { store, engine, host };
        for n in 0..backlog {
            fixture.engine.org(1).idempotent(&n.to_string()).unwrap().publish(build_event("c0")).await.unwrap();
        }

        run_calls(&fixture).await;
        fixture.host.run_script(ANALYZE).await;
        // By default, Postgres may switch to a cached generic plan at the sixth call.
        for _ in 0..7 {
            run_calls(&fixture).await;
        }
        fixture.host.run_script(GROW_TABLES).await;

        let before = fixture.count_reads().await;
        run_calls(&fixture).await;
        let read_count = fixture.count_reads().await - before;
        assert!((1..1000).contains(&read_count), "{read_count} rows and index pages were read");
    }

    async fn count_reads(&self) -> i64 {
        self.host.run_script("select pg_stat_force_next_flush()").await;
        let sum = "select sum(idx_tup_fetch + seq_tup_read + idx_blks_hit + idx_blks_read)::bigint
            from pg_stat_user_tables t join pg_statio_user_tables using (relid) where t.schemaname::text = $1";
        sqlx::query_scalar(sum).bind(&self.host.schema.0).fetch_one(&self.host.pool).await.unwrap()
    }

    async fn publish_and_exhaust(&self) {
        self.engine.org(1).publish(build_event("c1")).await.unwrap();
        let claim = Claim { max_lanes: 1, ttl: Duration::from_mins(1), prefetch: Budget { items: 1, bytes: 1 } };
        let ClaimedLane { lease, view } = self.store.claim_lanes(&claim).await.unwrap().lanes.remove(0);
        let position = view.lane.progress.front;
        let checkpoint = Checkpoint {
            lease,
            number: 1,
            expected_epoch: 0,
            expected_front: position,
            attempted: vec![AttemptedDelivery { position, event_id: view.deliveries[0].event.id }],
            progress: Progress { front: position + 1, ..view.lane.progress },
            wait: None,
            attempts: Vec::new(),
            failed: vec![FailedDelivery { position, failure: TerminalFailure::Exhausted }],
            outbox: Vec::new(),
            lease_change: LeaseChange::Release,
        };
        self.store.write_checkpoints(&[checkpoint]).await.unwrap();
    }
}

#[tokio::test]
async fn delivering_does_not_scan_tables_that_have_grown() {
    Fixture::assert_no_scan(0, Fixture::publish_and_exhaust).await;
}

#[tokio::test]
async fn pruning_does_not_scan_tables_that_have_grown() {
    let run_calls = async |fixture: &Fixture| {
        fixture.publish_and_exhaust().await;
        fixture.store.prune_events(Duration::ZERO, None, 100).await.unwrap();
    };
    Fixture::assert_no_scan(0, run_calls).await;
}

#[tokio::test]
async fn managing_and_erasing_do_not_scan_tables_that_have_grown() {
    let run_calls = async |Fixture { engine, store, host, .. }: &Fixture| {
        let org = engine.org(2);
        let id = host.create_endpoint(&org).await;
        let keyed = org.idempotent("a key").unwrap();
        let event = keyed.publish(build_event("c1")).await.unwrap().id;
        keyed.publish(build_event("c1")).await.unwrap();
        org.update_endpoint(id, |spec| spec.description = "new".into()).await.unwrap();
        org.skip_delivery(id, DeliveryId(1)).await.unwrap();
        org.redeliver(id, DeliveryId(1)).await.unwrap();
        org.replay(id, Replay::since(Timestamp::UNIX_EPOCH)).await.unwrap();
        org.pause_endpoint(id).await.unwrap();
        org.endpoints().await.unwrap();
        org.feed(FeedFilter::default()).await.unwrap();
        org.deliveries(id, DeliveryFilter::default()).await.unwrap();
        org.event_deliveries(event).await.unwrap();
        org.delete_endpoint(id).await.unwrap();

        let version = store.get_endpoints(org.id()).await.unwrap().version;
        assert!(store.erase_org(org.id(), version).await.unwrap());
        while store.prune_events(Duration::from_hours(1), None, 100).await.unwrap().is_some() {}
    };
    for backlog in [0, 1] {
        Fixture::assert_no_scan(backlog, run_calls).await;
    }
}
