//! Hookwright's store on PostgreSQL 15 or later: any number of nodes, and publishing inside the host's transaction.
//!
//! ```no_run
//! # use hookwright::{Engine, MasterKey, NewEvent};
//! # async fn host(pool: sqlx::PgPool, key: MasterKey, event: NewEvent) -> Result<(), Box<dyn std::error::Error>> {
//! let store = hookwright_postgres::PostgresStore::on_pool(pool.clone()).await?;
//! let engine = Engine::builder(store.clone(), key).start().await?;
//!
//! let mut transaction = pool.begin().await?;
//! sqlx::query("update cards set title = 'Refunds' where id = 'c1'").execute(&mut *transaction).await?;
//! store.publish_in(&mut transaction, &engine.org(1), event).await?;
//! transaction.commit().await?;
//! # Ok(()) }
//! ```

mod append;
mod arguments;
mod checkpoints;
mod connection;
mod connection_guard;
mod database;
mod endpoints;
mod error;
mod events;
mod feed;
mod log;
mod management_writes;
mod notify;
mod open;
mod outbox;
mod queue;
mod rows;
mod schema;
mod store;
mod transfer;

pub use error::OpenError;
pub use open::PostgresOptions;
pub use sqlx;
pub use store::PostgresStore;

/// The version of the schema that this crate writes.
pub const FORMAT_VERSION: u32 = 4;
