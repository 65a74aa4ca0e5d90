//! The pool of idle connections, keyed by origin. It also enforces `network.max_sockets`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use super::connection::Connection;

const MAX_IDLE_TIME: Duration = Duration::from_secs(30);
/// A busy connection is also replaced at this age, so that DNS changes take effect.
const MAX_AGE: Duration = Duration::from_mins(10);

pub(super) struct Pool {
    /// The idle connections of each origin, most recently used last. No list is empty.
    idle: Mutex<HashMap<Arc<str>, Vec<Connection>>>,
    socket_permits: Arc<Semaphore>,
}

impl Pool {
    pub(super) fn new(max_sockets: usize) -> Self {
        Self { idle: Mutex::default(), socket_permits: Arc::new(Semaphore::new(max_sockets)) }
    }

    pub(super) fn take_idle(&self, origin: &str) -> Option<Connection> {
        std::iter::from_fn(|| self.pop_idle(origin))
            .find_map(|mut connection| connection.is_usable().then_some(connection))
    }

    pub(super) fn put_idle(&self, origin: &Arc<str>, mut connection: Connection) {
        let now = Instant::now();
        if !connection.is_closed() && now < connection.opened_at + MAX_AGE {
            connection.idle_since = now;
            self.idle.lock().entry(Arc::clone(origin)).or_default().push(connection);
        }
    }

    /// Acquires a permit for a new socket, closing an idle connection if necessary. The engine runs at most
    /// `max_sockets` requests concurrently, so a permit or an idle connection always becomes available.
    pub(super) async fn acquire_socket_permit(&self) -> OwnedSemaphorePermit {
        loop {
            if let Ok(permit) = Arc::clone(&self.socket_permits).try_acquire_owned() {
                return permit;
            }
            let origin = self.idle.lock().keys().next().cloned();
            if origin.and_then(|origin| self.pop_idle(&origin)).is_none() {
                tokio::task::yield_now().await;
            }
        }
    }

    /// Closes the connections that have been idle for [`MAX_IDLE_TIME`], or that the peer has closed.
    pub(super) fn close_expired(&self) {
        let now = Instant::now();
        self.idle.lock().retain(|_, connections| {
            connections.retain_mut(|idle| now < idle.idle_since + MAX_IDLE_TIME && idle.is_usable());
            !connections.is_empty()
        });
    }

    pub(super) fn clear(&self) {
        self.idle.lock().clear();
    }

    fn pop_idle(&self, origin: &str) -> Option<Connection> {
        let mut idle = self.idle.lock();
        let connections = idle.get_mut(origin)?;
        let connection = connections.pop()?;
        if connections.is_empty() {
            idle.remove(origin);
        }
        Some(connection)
    }
}
