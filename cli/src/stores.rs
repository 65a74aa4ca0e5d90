//! Opening the store that the configuration names.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use hookwright::store::Store;
use hookwright_memory::MemoryStore;
use serde::Deserialize;

/// Doesn't implement `Debug`, because a Postgres URL may contain a password.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum StoreAddress {
    Memory,
    Redb(PathBuf),
    Postgres(String),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(not(feature = "postgres"), allow(dead_code, reason = "every build accepts the same configuration"))]
pub(crate) struct PostgresSettings {
    schema: Option<String>,
    max_connections: Option<u32>,
    notify: Option<bool>,
    pgbouncer: bool,
    #[serde(skip)]
    pub(crate) must_exist: bool,
}

impl TryFrom<String> for StoreAddress {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.split_once(':') {
            Some(("memory", "")) => Ok(Self::Memory),
            Some(("redb", path)) if !path.is_empty() => Ok(Self::Redb(path.into())),
            Some(("postgres" | "postgresql", _)) => Ok(Self::Postgres(text)),
            _ => Err("must be memory:, redb: and a path, or a postgres:// URL"),
        }
    }
}

impl StoreAddress {
    #[cfg_attr(not(feature = "postgres"), allow(unused_variables, reason = "only Postgres reads `postgres`"))]
    pub(crate) async fn open(&self, postgres: &PostgresSettings) -> Result<Arc<dyn Store>> {
        match self {
            Self::Memory => Ok(Arc::new(MemoryStore::new())),
            #[cfg(feature = "redb")]
            Self::Redb(path) => Ok(Arc::new(hookwright_redb::RedbStore::open(path)?)),
            #[cfg(not(feature = "redb"))]
            Self::Redb(_) => anyhow::bail!("this program was built without the feature redb"),
            #[cfg(feature = "postgres")]
            Self::Postgres(url) => Ok(Arc::new(postgres.build_options().connect(url).await?)),
            #[cfg(not(feature = "postgres"))]
            Self::Postgres(_url) => anyhow::bail!("this program was built without the feature postgres"),
        }
    }
}

impl PostgresSettings {
    #[cfg(feature = "postgres")]
    pub(crate) fn build_options(&self) -> hookwright_postgres::PostgresOptions {
        use hookwright_postgres::PostgresOptions as Options;

        let options = self.schema.iter().fold(Options::default(), Options::schema);
        let options = self.max_connections.into_iter().fold(options, Options::max_connections);
        self.notify.into_iter().fold(options, Options::notify).pgbouncer(self.pgbouncer).create(!self.must_exist)
    }
}
