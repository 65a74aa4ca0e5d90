//! The handle that implements the store traits.

use std::fmt;
use std::sync::Arc;

use crate::database::Database;
use crate::notify::Notifier;

/// A store in one schema of a PostgreSQL database. Clones share its connections.
#[derive(Clone)]
pub struct PostgresStore {
    pub(crate) database: Arc<Database>,
    pub(crate) notifier: Arc<Notifier>,
}

impl PostgresStore {
    pub(crate) fn new(database: Database, uses_notify: bool) -> Self {
        let database = Arc::new(database);
        Self { notifier: Arc::new(Notifier::new(Arc::clone(&database), uses_notify)), database }
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore").field("schema", &self.database.schema.get_name()).finish_non_exhaustive()
    }
}
