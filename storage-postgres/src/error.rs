//! The errors of opening a store, and the mapping of database errors to [`StoreError`].

use std::borrow::Cow;
use std::fmt::Display;

use hookwright::store::StoreError;
use sqlx::Error::{ColumnDecode, Decode};

use crate::FORMAT_VERSION;

/// SQLSTATE prefixes for invalid data, a violated constraint, an exceeded limit and corruption. A retry would fail too.
const PERMANENT_STATES: [&str; 5] = ["22", "23", "54", "XX001", "XX002"];
/// The SQLSTATE that `hookwright.check_timeline` and `hookwright.check_watermark` raise.
const REWOUND_STATE: &str = "HW001";
/// SQLSTATEs for a prepared statement that already exists, doesn't exist, or takes other parameters.
const MISMATCH_STATES: [&str; 3] = ["42P05", "26000", "08P01"];

/// The reason that a store couldn't be opened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    /// The schema's name is empty, too long, or contains a disallowed character.
    #[error("the schema's name must be 1 to 63 lowercase letters, digits and _")]
    SchemaName,
    /// A later version has migrated the schema.
    #[error("the schema {schema} is in format {found}, and this version reads up to format {FORMAT_VERSION}")]
    Newer {
        /// The schema.
        schema: String,
        /// Its format's version.
        found: u32,
    },
    /// There is no store, and [`create`](crate::PostgresOptions::create) is off.
    #[error("the database has no store in the schema {0}")]
    Missing(String),
    /// The role lacks the privileges to create or migrate the schema. See [`crate::PostgresOptions::migration_sql`].
    #[error(
        "this role can't migrate the schema {schema}: run the output of `hookwright migrations --from {found}` as its owner"
    )]
    #[non_exhaustive]
    NotMigrated {
        /// The schema.
        schema: String,
        /// Its format's version, or 0 if it has no store.
        found: u32,
        /// The database's permission error.
        source: sqlx::Error,
    },
    /// The server is too old, or has a setting that would break the store's guarantees.
    #[error("{0}")]
    Unsupported(&'static str),
    /// A connection parameter, from the URL, a `PG*` variable or `~/.postgresql`, is invalid or can't be honoured.
    #[error("the Postgres connection parameter {name} {reason}")]
    #[non_exhaustive]
    Parameter {
        /// Its name in libpq, or its position in the URL's query if it is unknown.
        name: String,
        /// The reason for the rejection. It never quotes the value.
        reason: String,
    },
    /// The URL is malformed, or the database is unreachable or returned an error.
    #[error("the database can't be opened")]
    Database(#[from] sqlx::Error),
}

#[derive(Debug, thiserror::Error)]
#[error("the server's prepared statements don't match this connection's: if it uses PgBouncer, set `pgbouncer`")]
struct StatementMismatch(#[source] sqlx::Error);

/// `reason` must not quote the value: in a mistyped URL, any value can contain a password.
pub(crate) fn reject_parameter(name: impl Display, reason: impl Display) -> OpenError {
    OpenError::Parameter { name: name.to_string(), reason: reason.to_string() }
}

pub(crate) fn classify_error(error: sqlx::Error) -> StoreError {
    let state = get_sql_state(&error).unwrap_or_default();
    let has_state = |prefixes: &[&str]| prefixes.iter().any(|prefix| state.starts_with(prefix));
    if state == REWOUND_STATE {
        StoreError::Rewound
    } else if has_state(&PERMANENT_STATES) || matches!(error, ColumnDecode { .. } | Decode(_)) {
        StoreError::corrupt(error)
    } else if has_state(&MISMATCH_STATES) && error.to_string().contains("prepared statement") {
        StoreError::unavailable(StatementMismatch(error))
    } else {
        StoreError::unavailable(error)
    }
}

pub(crate) fn get_sql_state(error: &sqlx::Error) -> Option<Cow<'_, str>> {
    error.as_database_error()?.code()
}
