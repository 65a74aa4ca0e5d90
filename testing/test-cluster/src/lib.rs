//! A PostgreSQL server for the workspace's tests. If PostgreSQL is not installed, tests fail rather than skip.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod cluster;
mod proxy;

use std::sync::LazyLock;

pub use cluster::Cluster;
pub use proxy::TcpProxy;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

/// Returns `DATABASE_URL`, or else the URL of a shared cluster that runs until this process exits.
pub fn get_database_url() -> String {
    static CLUSTER: LazyLock<Cluster> = LazyLock::new(Cluster::start);
    std::env::var("DATABASE_URL").unwrap_or_else(|_| CLUSTER.get_url())
}

/// A random schema name in the database of [`get_database_url`]. Dropping the value drops the schema.
#[derive(Debug)]
pub struct TestSchema(pub String);

impl Default for TestSchema {
    fn default() -> Self {
        Self(format!("test_{:x}", rand::random::<u64>()))
    }
}

impl Drop for TestSchema {
    fn drop(&mut self) {
        let statement = format!("set lock_timeout = '5s'; drop schema if exists {} cascade", self.0);
        let drop_schema = async {
            let mut connection = PgConnection::connect(&get_database_url()).await?;
            sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut connection).await
        };
        // `block_on` panics inside another runtime, and the test's runtime may be shutting down, so use a new thread.
        let build_runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        if let Ok(Err(error)) = std::thread::spawn(move || build_runtime().block_on(drop_schema)).join() {
            eprintln!("can't drop the schema {}: {error}", self.0);
        }
    }
}
