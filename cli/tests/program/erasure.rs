//! Erasing an organisation across a crash.

use std::time::Duration;

use hookwright_test_cluster::{TestSchema, get_database_url};
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, PgPool};

use crate::process::{ONE_MINUTE, Process, build_event, build_serve_command};

/// Counts the rows of all tables in `schema` except `registry`, which has a row for each node.
async fn count_rows(pool: &PgPool, schema: &str) -> i64 {
    let list_tables = "select tablename::text from pg_tables where schemaname = $1 and tablename <> 'registry'";
    let tables: Vec<String> = sqlx::query_scalar(list_tables).bind(schema).fetch_all(pool).await.unwrap();
    let counts: Vec<_> = tables.iter().map(|table| format!("(select count(*) from {schema}.{table})")).collect();
    sqlx::query_scalar(AssertSqlSafe(format!("select {}", counts.join(" + ")))).fetch_one(pool).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_killed_erasure_resumes_blocks_no_other_organisation_and_leaves_no_row() {
    let (directory, schema) = (tempfile::tempdir().unwrap(), TestSchema::default());
    let pool = PgPool::connect(&get_database_url()).await.unwrap();
    let mut command = build_serve_command(directory.path(), &get_database_url());
    let server = Process::start_server(command.env("HOOKWRIGHT_POSTGRES__SCHEMA", &schema.0));
    let initial_row_count = count_rows(&pool, &schema.0).await;
    server.create_endpoint(&server.url, json!({}));
    for _ in 0..5 {
        server.post("/v1/events/batch", json!({"events": vec![build_event(); 1000]}));
    }

    // A row lock on the middle event blocks the erasure there until the server is killed.
    let mut lock = pool.begin().await.unwrap();
    let lock_event = format!("select from {}.events where position = 2500 for update", schema.0);
    sqlx::query(AssertSqlSafe(lock_event)).execute(&mut *lock).await.unwrap();
    server.call_api("DELETE", "/v1/operator/orgs/1", None, Value::Null);
    let wait_for_row_count = async |max_row_count| {
        while count_rows(&pool, &schema.0).await > max_row_count {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(ONE_MINUTE, wait_for_row_count(7000)).await.unwrap();
    server.call_api("POST", "/v1/events", Some("2"), build_event());
    drop(server);
    lock.rollback().await.unwrap();
    assert!(count_rows(&pool, &schema.0).await > 4000);

    let server = Process::start_server(&mut command);
    // Two rows remain: organisation 2 and its event.
    tokio::time::timeout(ONE_MINUTE, wait_for_row_count(initial_row_count + 2)).await.unwrap();
    let feed = server.call_api("GET", "/v1/webhook-events", Some("2"), Value::Null);
    assert_eq!(feed["data"].as_array().unwrap().len(), 1);
}
