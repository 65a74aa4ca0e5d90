//! Connecting and migrating.

use hookwright::internal::format_error_chain;
use hookwright::store::EndpointRepo;
use hookwright_postgres::{FORMAT_VERSION, OpenError, PostgresStore};
use hookwright_test_cluster::{Cluster, TestSchema, get_database_url};
use sqlx::migrate::{Migration, MigrationType, Migrator};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{AssertSqlSafe, PgPool, SqlSafeStr};

use crate::host::{Host, Node, build_event};

#[tokio::test]
async fn nodes_that_start_together_migrate_once() {
    let (schema, url) = (TestSchema::default(), get_database_url());
    let connects = (0..6).map(|_| PostgresStore::options().schema(&schema.0).connect(&url));
    for store in futures_util::future::try_join_all(connects).await.unwrap() {
        assert_eq!(store.bind_key("check".into()).await.unwrap(), "check");
    }
}

#[tokio::test]
async fn a_newer_format_is_rejected_by_name() {
    let host = Host::new(&get_database_url()).await;
    host.open_store().await;
    host.run_script("update hookwright.about set format = format + 1").await;
    let newer = FORMAT_VERSION + 1;
    let error = host.build_options().on_pool(host.pool.clone()).await.unwrap_err();
    assert!(matches!(&error, OpenError::Newer { schema, found } if *schema == host.schema.0 && *found == newer));
    assert!(matches!(host.build_options().migration_sql(newer), Err(OpenError::Newer { .. })));
}

#[tokio::test]
async fn without_create_a_missing_store_is_an_error_and_is_not_created() {
    let host = Host::new(&get_database_url()).await;
    let open_store = async |create| host.build_options().create(create).on_pool(host.pool.clone()).await;
    for _ in 0..2 {
        assert!(matches!(open_store(false).await, Err(OpenError::Missing(schema)) if schema == host.schema.0));
    }
    open_store(true).await.unwrap();
    open_store(false).await.unwrap();
}

#[tokio::test]
async fn a_prepared_statement_collision_suggests_the_pgbouncer_setting() {
    let (host, pool) = (Host::new(&get_database_url()).await, PgPoolOptions::new().max_connections(1));
    let pool = pool.connect(&get_database_url()).await.unwrap();
    let store = host.build_options().on_pool(pool.clone()).await.unwrap();
    let colliding_statements: String = (1..20).map(|n| format!("prepare sqlx_s_{n} as select;")).collect();
    sqlx::raw_sql(AssertSqlSafe(colliding_statements)).execute(&pool).await.unwrap();
    let error = store.get_endpoints(&1.into()).await.unwrap_err();
    assert!(format_error_chain(&error).contains("set `pgbouncer`"), "{error:?}");
}

#[tokio::test]
async fn every_function_that_disables_sequential_scans_disables_jit() {
    let host = Host::new(&get_database_url()).await;
    host.open_store().await;
    let select = "select proname::text, 'jit=off' = any (proconfig) from pg_proc
        where pronamespace = $1::regnamespace and 'enable_seqscan=off' = any (proconfig)";
    let functions: Vec<(String, bool)> =
        sqlx::query_as(select).bind(&host.schema.0).fetch_all(&host.pool).await.unwrap();
    assert!(functions.len() > 5 && functions.iter().all(|(_, is_off)| *is_off), "{functions:?}");
}

#[tokio::test]
async fn an_invalid_schema_name_or_isolation_level_is_rejected() {
    let (schema, url) = (TestSchema::default(), get_database_url());
    for name in ["", "a\"; drop table x; --", "Mixed", &"a".repeat(64)] {
        let result = PostgresStore::options().schema(name).connect(&url).await;
        assert!(matches!(result, Err(OpenError::SchemaName)), "{name}");
    }
    let options = url.parse::<PgConnectOptions>().unwrap().options([("default_transaction_isolation", "serializable")]);
    let serializable = PostgresStore::options().schema(&schema.0).on_pool(PgPool::connect_lazy_with(options)).await;
    assert!(matches!(serializable, Err(OpenError::Unsupported(_))));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_owner_can_run_the_migrations_for_a_role_that_may_only_use_the_tables() {
    let cluster = Cluster::start();
    let mut host = Host::new(&cluster.get_url()).await;
    let manual = include_str!("../../../docs/postgres.md");
    let grants = manual.split("```sql").find(|block| block.contains("to app;")).unwrap().split("```").next().unwrap();
    let grants = grants.replace("schema hookwright", &format!("schema {}", host.schema.0));
    let app_url = cluster.get_url().replace("postgres@", "app@");
    host.run_script("create role app login").await;
    let error = host.build_options().connect(&app_url).await.unwrap_err();
    assert!(error.to_string().contains("`hookwright migrations --from 0`"), "{error}");
    host.run_script(&format!("{} {grants}", host.build_options().migration_sql(0).unwrap())).await;
    assert!(!host.build_options().migration_sql(FORMAT_VERSION).unwrap().contains("create table"));

    let Node { store, engine } = host.connect_node(&app_url, |builder| builder).await;
    host.create_endpoint(&engine.org(1)).await;
    store.publish_in(&mut host.pool.acquire().await.unwrap(), &engine.org(1), build_event("c1")).await.unwrap();
    assert_eq!(host.receive_event().await.sequence, 1);
    engine.org(1).erase().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn the_store_works_over_tls_alongside_host_migrations_and_leaves_the_pool_open() {
    let cluster = Cluster::start();
    let mut host = Host::new(&cluster.get_tls_url()).await;
    let build_migration = |version, sql: &'static str| {
        Migration::new(version, "step".into(), MigrationType::Simple, sql.into_sql_str(), false)
    };
    let migrations =
        [build_migration(1, "create table events (own text)"), build_migration(2, "create table lanes (own text)")];
    Migrator::with_migrations(migrations[..1].to_vec()).run(&host.pool).await.unwrap();

    let engine = host.start_node(|builder| builder).await.engine;
    engine.org(1).publish(build_event("c1")).await.unwrap();
    assert_eq!(host.receive_event().await.sequence, 1);
    engine.shutdown().await.unwrap();

    Migrator::with_migrations(migrations.to_vec()).run(&host.pool).await.unwrap();
    let select = "select bool_and(ssl), (select count(*) from pg_tables where schemaname = 'public') from pg_stat_ssl";
    assert_eq!(sqlx::query_as::<_, (bool, i64)>(select).fetch_one(&host.pool).await.unwrap(), (true, 3));
}
