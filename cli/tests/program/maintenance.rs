//! The maintenance commands `migrate`, `fence` and an `export` that is interrupted.

use std::fs;

use hookwright::store::REWIND_JUMP;
use hookwright_test_cluster::{TestSchema, get_database_url};
use serde_json::json;
use sqlx::{AssertSqlSafe, PgPool};

use crate::process::{
    PROGRAM, Process, assert_failure, build_event, build_serve_command, derive_command, run_subcommand,
};

#[test]
fn fence_moves_the_feed_past_the_cursors_from_before_a_restore() {
    let directory = tempfile::tempdir().unwrap();
    let mut command = build_serve_command(directory.path(), "redb:hooks.redb");
    assert_failure(&command, &["fence"], "doesn't exist");
    run_subcommand(&command, &["migrate"]);
    run_subcommand(&command, &["fence"]);

    let server = Process::start_server(&mut command);
    assert_eq!(server.call_api("POST", "/v1/operator/fence", None, json!({})), json!({"jump": REWIND_JUMP}));
    server.post("/v1/events", build_event());
    assert_eq!(server.get("/v1/webhook-events")["next_cursor"], format!("cur_{}", 2 * REWIND_JUMP + 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_interrupted_export_leaves_no_file() {
    let (directory, schema) = (tempfile::tempdir().unwrap(), TestSchema::default());
    let pool = PgPool::connect(&get_database_url()).await.unwrap();
    let mut command = build_serve_command(directory.path(), &get_database_url());
    run_subcommand(command.env("HOOKWRIGHT_POSTGRES__SCHEMA", &schema.0), &["migrate"]);

    // SIGKILL leaves no file only on Linux, which has unnamed temporary files.
    for signal in ["INT", "TERM"].into_iter().chain(cfg!(target_os = "linux").then_some("KILL")) {
        let mut lock = pool.begin().await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(format!("lock {}.outbox", schema.0))).execute(&mut *lock).await.unwrap();
        let mut export = Process::start(derive_command(&command, PROGRAM).args(["export", "all"]));
        let waiters_sql = "select count(*) from pg_locks where not granted and relation = ($1 || '.outbox')::regclass";
        while sqlx::query_scalar::<_, i64>(waiters_sql).bind(&schema.0).fetch_one(&pool).await.unwrap() == 0 {
            assert!(export.child.try_wait().unwrap().is_none(), "the export ended early");
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        export.send_signal(signal);
        assert!(!export.child.wait().unwrap().success());
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 0, "{signal}");
        lock.rollback().await.unwrap();
    }
}
