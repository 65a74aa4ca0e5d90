//! The handle that sends calls to the writer thread and awaits their replies.

use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use hookwright::store::{StoreError, StoreResult};
use parking_lot::Mutex;
use redb::{Database, ReadableDatabase};
use tokio::sync::{oneshot, watch};

use crate::error::convert_error;
use crate::snapshot::Snapshot;
use crate::tables::Tables;
use crate::writer_thread::{Call, Writer, WriterStatus};

pub(crate) struct WriterHandle {
    call_sender: Mutex<Option<mpsc::Sender<Call>>>,
    pub(crate) status: Arc<WriterStatus>,
    /// The thread drops the sender after it has closed the file.
    exit_receiver: watch::Receiver<()>,
    thread: Option<JoinHandle<()>>,
}

impl WriterHandle {
    pub(crate) fn spawn_thread(writer: Writer) -> std::io::Result<Self> {
        let ((call_sender, call_receiver), (exit_sender, exit_receiver)) = (mpsc::channel(), watch::channel(()));
        let status = Arc::clone(&writer.status);
        let thread = thread::Builder::new().name("hookwright-redb".into()).spawn(move || {
            writer.serve_calls(&call_receiver);
            drop(exit_sender);
        })?;
        Ok(Self { call_sender: Mutex::new(Some(call_sender)), status, exit_receiver, thread: Some(thread) })
    }

    /// The snapshot is of the last commit, so it contains every write that has returned.
    pub(crate) async fn create_snapshot(&self) -> StoreResult<Snapshot> {
        let call = self.run_call(|database, tables| Ok((database.begin_read().map_err(convert_error)?, tables.now)));
        let (transaction, now) = call.await?;
        Snapshot::load(transaction, now).await
    }

    pub(crate) async fn run_call<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Database, &mut Tables<'_>) -> StoreResult<T> + Send + 'static,
    ) -> StoreResult<T> {
        let (reply_sender, reply_receiver) = oneshot::channel();
        let call: Call = Box::new(move |database, tables| match call(database, tables) {
            Ok(value) => Ok(Box::new(move || _ = reply_sender.send(Ok(value)))),
            Err(error) => {
                _ = reply_sender.send(Err(error.clone()));
                Err(error)
            }
        });
        let closed_error = || StoreError::unavailable("the file has been closed");
        self.call_sender.lock().as_ref().and_then(|sender| sender.send(call).ok()).ok_or_else(closed_error)?;
        reply_receiver.await.map_err(|_| self.status.last_error.lock().clone().unwrap_or_else(closed_error))?
    }

    pub(crate) async fn stop_thread(&self) {
        self.call_sender.lock().take();
        _ = self.exit_receiver.clone().changed().await;
    }
}

/// Joins the thread, so that the file can be reopened immediately.
impl Drop for WriterHandle {
    fn drop(&mut self) {
        self.call_sender.lock().take();
        _ = self.thread.take().map(JoinHandle::join);
    }
}
