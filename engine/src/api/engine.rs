//! The handle to a running engine.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::node::Node;
use super::org::Org;
use crate::error::Result;
use crate::model::{CatalogEntry, Cursor, OrgId, Page};
use crate::settings::Settings;

/// A running engine. Clones are cheap and share it.
///
/// When the last clone and the last [`Org`] are dropped, the engine shuts down in the background. Call
/// [`shutdown`](Self::shutdown) to wait for that.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Node>);

impl Engine {
    /// Returns the handle to one organisation. Organisations exist implicitly, and are not created.
    pub fn org(&self, id: impl Into<OrgId>) -> Org {
        Org { node: Arc::clone(&self.0), id: id.into(), idempotency_key: None, actor: None }
    }

    /// Returns the host's event types and the built-in ones, sorted by name.
    pub fn catalog(&self) -> impl Iterator<Item = &CatalogEntry> {
        self.0.events.rules.catalog.iter_entries()
    }

    /// Returns one page of [`catalog`](Self::catalog).
    ///
    /// # Errors
    /// [`Invalid`](crate::Error::Invalid) unless `limit` is from 1 to 200.
    #[doc(hidden)]
    pub fn catalog_page(&self, limit: Option<usize>, cursor: Option<Cursor>) -> Result<Page<CatalogEntry>> {
        Page::paginate((0..).zip(self.catalog().cloned()), limit, cursor)
    }

    /// Returns the engine's settings.
    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// Like [`shutdown_within`](Self::shutdown_within), with a deadline 5 s longer than the delivery timeout.
    pub async fn shutdown(&self) -> Result<()> {
        self.0.lifetime.shut_down(None).await
    }

    /// Rejects new calls, waits up to `deadline` for the calls and attempts in flight, records them, and closes the
    /// store. Queued deliveries are sent by another node, or after the next start.
    ///
    /// # Errors
    /// [`DeadlinePassed`](crate::Error::DeadlinePassed) if work was cancelled. The engine has stopped in that case too.
    pub async fn shutdown_within(&self, deadline: Duration) -> Result<()> {
        self.0.lifetime.shut_down(Some(deadline)).await
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").finish_non_exhaustive()
    }
}
