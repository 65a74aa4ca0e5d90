//! The Postgres store's harness, for the conformance suite and the benchmark.

use std::sync::Arc;

use hookwright::store::{Clock, Store, async_trait};
use hookwright_conformance::Harness;
use hookwright_postgres::PostgresStore;
use hookwright_test_cluster::{TestSchema, get_database_url};
use sqlx::{Connection, PgConnection};

pub(crate) struct Postgres(TestSchema);

#[async_trait]
impl Harness for Postgres {
    async fn create() -> Self {
        Self(TestSchema::default())
    }

    async fn open(&self, clock: Option<Arc<dyn Clock>>) -> Arc<dyn Store> {
        let options =
            clock.into_iter().fold(PostgresStore::options().schema(&self.0.0), |options, clock| options.clock(clock));
        Arc::new(options.connect(&get_database_url()).await.expect("the store should open"))
    }

    /// Counts transaction ids, which only writing transactions consume.
    async fn count_commits(&self) -> Option<u64> {
        self.fetch_number("select pg_snapshot_xmax(pg_current_snapshot())::text::bigint where $1 is not null").await
    }

    async fn measure_disk_bytes(&self) -> Option<u64> {
        let size = "select sum(pg_total_relation_size(oid))::bigint from pg_class where relnamespace = $1::regnamespace and relkind = 'r'";
        self.fetch_number(size).await
    }
}

impl Postgres {
    async fn fetch_number(&self, query: &'static str) -> Option<u64> {
        let mut connection = PgConnection::connect(&get_database_url()).await.ok()?;
        sqlx::query_scalar(query).bind(&self.0.0).fetch_one(&mut connection).await.ok().map(i64::cast_unsigned)
    }
}
