//! Opening the store.

use std::fmt;
use std::sync::Arc;

use hookwright::Clock;
use sqlx::postgres::PgPoolOptions;
use sqlx::{Connection, Executor, PgConnection, PgPool, Row};

use crate::connection::{CONNECT_TIMEOUT, Connector};
use crate::database::{Database, IDLE_TIMEOUT};
use crate::error::OpenError;
use crate::schema::Schema;
use crate::store::PostgresStore;

/// Makes the server end statements that the engine has cancelled, and sessions of dead nodes. Either could hold locks.
const SESSION_SETTINGS: &str = "set statement_timeout = '15s'; set tcp_user_timeout = '15s';
    set tcp_keepalives_idle = '10s'; set tcp_keepalives_interval = '5s'";

impl PostgresStore {
    /// Connects with a dedicated pool, and creates or migrates the schema `hookwright`.
    pub async fn connect(url: &str) -> Result<Self, OpenError> {
        Self::options().connect(url).await
    }

    /// Like [`connect`](Self::connect), on the host's pool, which it never closes.
    pub async fn on_pool(pool: PgPool) -> Result<Self, OpenError> {
        Self::options().on_pool(pool).await
    }

    /// Returns the default options.
    pub fn options() -> PostgresOptions {
        PostgresOptions::default()
    }
}

/// Options for opening a [`PostgresStore`].
#[derive(Clone)]
#[must_use]
pub struct PostgresOptions {
    schema: String,
    create: bool,
    max_connections: u32,
    notify: bool,
    pgbouncer: bool,
    clock: Option<Arc<dyn Clock>>,
}

impl Default for PostgresOptions {
    fn default() -> Self {
        let schema = "hookwright".into();
        Self { schema, create: true, max_connections: 8, notify: true, pgbouncer: false, clock: None }
    }
}

impl PostgresOptions {
    /// Sets the schema, which must contain only the store. Default: `hookwright`.
    pub fn schema(self, schema: impl Into<String>) -> Self {
        Self { schema: schema.into(), ..self }
    }

    /// Sets whether a store is created if the schema has none. Turn it off where a mistyped name must not yield an
    /// empty store, as in an export. Default: `true`.
    pub fn create(self, create: bool) -> Self {
        Self { create, ..self }
    }

    /// Sets the size of the pool that [`connect`](Self::connect) creates. Default: 8.
    pub fn max_connections(self, max_connections: u32) -> Self {
        Self { max_connections: max_connections.max(1), ..self }
    }

    /// Sets whether nodes wake each other with `NOTIFY`, for which a delivering node keeps one more connection. Without
    /// it, an event that is published on another node can wait up to a second. Default: `true`.
    pub fn notify(self, notify: bool) -> Self {
        Self { notify, ..self }
    }

    /// Sets whether the connections go through PgBouncer in transaction mode. The store then names no prepared
    /// statement, runs each statement in a transaction, and doesn't [notify](Self::notify). Default: `false`.
    pub fn pgbouncer(self, pgbouncer: bool) -> Self {
        Self { pgbouncer, ..self }
    }

    /// Returns the SQL that migrates the schema from format `version` to this crate's, to run under another role. A new
    /// schema is at version 0. For the current format it only installs the functions.
    ///
    /// # Errors
    /// [`OpenError::SchemaName`], or [`OpenError::Newer`] if `version` is above this crate's.
    pub fn migration_sql(&self, version: u32) -> Result<String, OpenError> {
        Schema::new(&self.schema)?.build_admin_script(version)
    }

    /// Replaces the server's clock, for tests.
    pub fn clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock: Some(clock), ..self }
    }

    /// Like [`PostgresStore::connect`].
    pub async fn connect(self, url: &str) -> Result<PostgresStore, OpenError> {
        let connector = Arc::new(Connector::new(url).await?);
        // A pool would retry a refused connection until its timeout, and then omit the cause.
        let mut connection = connector.connect().await?;
        let schema = self.prepare_schema(&mut connection).await?;
        connection.close().await?;
        let (options, uses_pgbouncer) = (connector.target.options.clone(), self.pgbouncer);
        // The acquire timeout also cancels a connection that is being established.
        let pool = PgPoolOptions::new().max_connections(self.max_connections).acquire_timeout(CONNECT_TIMEOUT);
        // The callback owns the connector, which must live as long as the pool.
        let pool = pool.test_before_acquire(false).idle_timeout(IDLE_TIMEOUT).after_connect(move |connection, _| {
            let connector = Arc::clone(&connector);
            Box::pin(async move {
                connector.check_session(connection).await?;
                if uses_pgbouncer { Ok(()) } else { connection.execute(SESSION_SETTINGS).await.map(drop) }
            })
        });
        Ok(self.build_store(pool.connect_lazy_with(options), true, schema))
    }

    /// Like [`PostgresStore::on_pool`].
    pub async fn on_pool(self, pool: PgPool) -> Result<PostgresStore, OpenError> {
        let schema = self.prepare_schema(&mut *pool.acquire().await?).await?;
        Ok(self.build_store(pool, false, schema))
    }

    async fn prepare_schema(&self, connection: &mut PgConnection) -> Result<Schema, OpenError> {
        let schema = Schema::new(&self.schema)?;
        let settings =
            "select current_setting('server_version_num')::int, current_setting('default_transaction_isolation')";
        let row = sqlx::raw_sql(settings).fetch_one(&mut *connection).await?;
        let (version, isolation): (i32, String) = (row.try_get(0)?, row.try_get(1)?);
        if version < 150_000 {
            return Err(OpenError::Unsupported("the store needs PostgreSQL 15 or later"));
        }
        // The functions lock a row and then read what its previous lock owner committed.
        if isolation != "read committed" {
            let reason = "the store's connections need default_transaction_isolation = read committed";
            return Err(OpenError::Unsupported(reason));
        }
        schema.migrate(connection, self.create).await?;
        Ok(schema)
    }

    fn build_store(self, pool: PgPool, owns_pool: bool, schema: Schema) -> PostgresStore {
        let database = Database::new(pool, owns_pool, self.pgbouncer, schema, self.clock);
        PostgresStore::new(database, self.notify && !self.pgbouncer)
    }
}

impl fmt::Debug for PostgresOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresOptions").field("schema", &self.schema).finish_non_exhaustive()
    }
}
