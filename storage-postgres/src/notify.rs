//! Waking other nodes with `NOTIFY`.
//!
//! A commit that notifies holds a cluster-wide lock, so hints are batched and sent in their own transactions. The
//! channel is the schema's name. A payload is the sender's id followed by endpoint ids, separated by spaces.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use hookwright::EndpointId;
use hookwright::store::Watcher;
use parking_lot::Mutex;
use sqlx::postgres::{PgListener, PgPoolOptions};
use tokio::time::{sleep, timeout};

use crate::connection::CONNECT_TIMEOUT;
use crate::database::Database;

/// A payload must be under 8,000 bytes.
const IDS_PER_PAYLOAD: usize = 200;
const MIN_SEND_INTERVAL: Duration = Duration::from_millis(1);
const SEND_TIMEOUT: Duration = Duration::from_secs(2);
const RECONNECT_DELAY: Duration = Duration::from_millis(500);
/// A connection that has received nothing for this long may be half-open, and is replaced.
const LISTEN_IDLE_TIMEOUT: Duration = Duration::from_mins(5);

pub(crate) struct Notifier {
    database: Arc<Database>,
    is_enabled: bool,
    sender_id: String,
    pending: Mutex<HashSet<EndpointId>>,
    send_lock: tokio::sync::Mutex<()>,
}

impl Notifier {
    pub(crate) fn new(database: Arc<Database>, is_enabled: bool) -> Self {
        let sender_id = format!("{:x}", rand::random::<u64>());
        Self { database, is_enabled, sender_id, pending: Mutex::default(), send_lock: Default::default() }
    }

    pub(crate) fn queue_hint(self: &Arc<Self>, endpoints: Vec<EndpointId>) {
        if !self.is_enabled {
            return;
        }
        let mut pending = self.pending.lock();
        if pending.is_empty() {
            let notifier = Arc::clone(self);
            tokio::spawn(async move { notifier.flush_hints().await });
        }
        pending.extend(endpoints);
    }

    /// Sends the pending hints. A failed send is not retried, because polling finds the same lanes.
    pub(crate) async fn flush_hints(&self) {
        let _guard = self.send_lock.lock().await;
        let ids: Vec<_> = self.pending.lock().drain().map(|id| id.to_string()).collect();
        if ids.is_empty() {
            return;
        }
        let payloads: Vec<_> =
            ids.chunks(IDS_PER_PAYLOAD).map(|ids| format!("{} {}", self.sender_id, ids.join(" "))).collect();
        let notify = self.database.build_query("select pg_notify($1, payload) from unnest($2) payload");
        let notify = notify.bind(self.database.schema.get_name()).bind(payloads);
        _ = timeout(SEND_TIMEOUT, self.database.fetch_rows(notify)).await;
        sleep(MIN_SEND_INTERVAL).await;
    }

    pub(crate) async fn watch_hints(&self, watcher: Watcher<'_>) {
        if !self.is_enabled {
            return;
        }
        loop {
            if let Err(error) = self.receive_notifications(watcher).await {
                tracing::debug!(%error, "LISTEN failed; this node polls until it reconnects");
                sleep(RECONNECT_DELAY).await;
            }
        }
    }

    /// Listens on a dedicated connection, so that it doesn't occupy one of the pool's.
    async fn receive_notifications(&self, watcher: Watcher<'_>) -> sqlx::Result<()> {
        let options = self.database.pool.connect_options().as_ref().clone();
        let pool = PgPoolOptions::new().max_connections(1).acquire_timeout(CONNECT_TIMEOUT).connect_lazy_with(options);
        let mut listener = PgListener::connect_with(&pool).await?;
        // By default it reconnects with no delay between attempts.
        listener.eager_reconnect(false);
        listener.listen(self.database.schema.get_name()).await?;
        while let Ok(notification) = timeout(LISTEN_IDLE_TIMEOUT, listener.try_recv()).await {
            let notification = notification?.ok_or(sqlx::Error::Io(ErrorKind::ConnectionReset.into()))?;
            let mut ids = notification.payload().split(' ');
            if ids.next() != Some(&self.sender_id) {
                watcher(&ids.filter_map(|id| id.parse().ok()).collect::<Vec<_>>());
            }
        }
        Ok(())
    }
}
