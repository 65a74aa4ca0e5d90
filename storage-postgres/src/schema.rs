//! Creating and migrating the store's schema. Its version is stored in it, separately from the host's migrations.

use sha2::{Digest, Sha256};
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::FORMAT_VERSION;
use crate::error::{OpenError, get_sql_state};

/// The table changes. The one at index `n` migrates format `n` to `n + 1`.
const MIGRATIONS: [&str; FORMAT_VERSION as usize] =
    [include_str!("../sql/migrations/1_tables.sql"), "", "", include_str!("../sql/migrations/4_registry.sql")];

/// The current definition of every function. They are installed whenever their checksum is not the stored one.
const FUNCTIONS: &str = concat!(
    include_str!("../sql/functions/drop_obsolete.sql"),
    include_str!("../sql/functions/session.sql"),
    include_str!("../sql/functions/rows.sql"),
    include_str!("../sql/functions/endpoints.sql"),
    include_str!("../sql/functions/rewind.sql"),
    include_str!("../sql/functions/registry.sql"),
    include_str!("../sql/functions/append.sql"),
    include_str!("../sql/functions/feed.sql"),
    include_str!("../sql/functions/queue.sql"),
    include_str!("../sql/functions/prune.sql"),
    include_str!("../sql/functions/publish.sql"),
);

const INSUFFICIENT_PRIVILEGE: &str = "42501";

#[derive(Clone)]
pub(crate) struct Schema {
    name: String,
    /// The quoted name, followed by a dot.
    qualifier: String,
}

impl Schema {
    pub(crate) fn new(name: &str) -> Result<Self, OpenError> {
        let is_valid = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        if !is_valid || !(1..=63).contains(&name.len()) {
            return Err(OpenError::SchemaName);
        }
        Ok(Self { name: name.into(), qualifier: format!("\"{name}\".") })
    }

    pub(crate) fn get_name(&self) -> &str {
        &self.name
    }

    /// Replaces the default schema in `text` with this one. `new` validates the name, so it can't inject SQL.
    pub(crate) fn qualify_sql(&self, text: &str) -> AssertSqlSafe<String> {
        AssertSqlSafe(text.replace("hookwright.", &self.qualifier))
    }

    /// An advisory lock serialises nodes that start together, so only the first migrates. An up-to-date schema is only
    /// read, so the role needs no privilege to alter it.
    pub(crate) async fn migrate(&self, connection: &mut PgConnection, create: bool) -> Result<(), OpenError> {
        let mut transaction = connection.begin().await?;
        match self.run_migration(&mut transaction, create).await {
            Ok(()) => Ok(transaction.commit().await?),
            Err(error) => {
                // A dropped transaction would hold the lock until its connection is next used.
                _ = transaction.rollback().await;
                Err(error)
            }
        }
    }

    async fn run_migration(&self, transaction: &mut PgConnection, create: bool) -> Result<(), OpenError> {
        let lock = "select pg_advisory_xact_lock(hashtextextended('hookwright schema ' || $1, 0))";
        sqlx::query(lock).persistent(false).bind(&self.name).execute(&mut *transaction).await?;

        // The system catalogs are read directly, since a cached lookup could predate the lock.
        let select = "select count(*) > 0, count(relname) > 0 from pg_namespace
            left join pg_class on relnamespace = pg_namespace.oid and relname = 'about' where nspname = $1";
        let (exists, is_store): (bool, bool) =
            sqlx::query_as(select).persistent(false).bind(&self.name).fetch_one(&mut *transaction).await?;
        let (mut found, mut checksum) = (0, None);
        if is_store {
            // Formats before 4 have no column for the checksum.
            let select =
                self.qualify_sql("select format, to_jsonb(about) ->> 'functions_checksum' from hookwright.about");
            let about: (i32, Option<String>) =
                sqlx::query_as(select).persistent(false).fetch_one(&mut *transaction).await?;
            (found, checksum) = (about.0.cast_unsigned(), about.1);
        } else if !create {
            return Err(OpenError::Missing(self.name.clone()));
        }

        if found == FORMAT_VERSION && checksum == Some(compute_functions_checksum()) {
            return Ok(());
        }
        let steps = self.build_migration(found)?;
        let script = if exists { steps } else { format!("create schema \"{}\";\n{steps}", self.name) };
        match sqlx::raw_sql(AssertSqlSafe(script)).execute(transaction).await {
            Err(source) if get_sql_state(&source).as_deref() == Some(INSUFFICIENT_PRIVILEGE) => {
                Err(OpenError::NotMigrated { schema: self.name.clone(), found, source })
            }
            result => Ok(result.map(drop)?),
        }
    }

    /// Returns a migration script for an administrator. It fails without effect unless the format is `version`.
    pub(crate) fn build_admin_script(&self, version: u32) -> Result<String, OpenError> {
        let steps = self.build_migration(version)?;
        let check = format!("require(format = {version}, 'format', 'is not {version}')");
        let start = match version {
            0 => format!("create schema if not exists \"{}\";", self.name),
            _ => self.qualify_sql(&format!("select hookwright.{check} from hookwright.about;")).0,
        };
        Ok(format!("begin;\n{start}\n\n{steps}commit;\n"))
    }

    /// Returns the table changes after format `version`, followed by the functions.
    fn build_migration(&self, version: u32) -> Result<String, OpenError> {
        let newer_error = || OpenError::Newer { schema: self.name.clone(), found: version };
        let steps = MIGRATIONS.get(version as usize..).ok_or_else(newer_error)?;
        let checksum = compute_functions_checksum();
        let set_format = format!(
            "\ninsert into hookwright.about (format, functions_checksum) values ({FORMAT_VERSION}, '{checksum}')\n\
             on conflict (only_row) do update set (format, functions_checksum) = (excluded.format, excluded.functions_checksum);\n"
        );
        Ok(self.qualify_sql(&(steps.concat() + FUNCTIONS + &set_format)).0)
    }
}

fn compute_functions_checksum() -> String {
    hex::encode(Sha256::digest(FUNCTIONS))
}
