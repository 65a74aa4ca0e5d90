//! Group commit: items that arrive during a store call form the next batch. An idle batcher calls without delay.

use std::slice;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::{Backoff, call_with_timeout};
use crate::error::{Error, Result, format_error_chain};
use crate::limits::byte_quota::QuotaPermit;
use crate::store::StoreResult;

const MAX_ITEMS: usize = 1024;

/// A store method that takes a batch.
pub(crate) trait BatchCall: Send + Sync + 'static {
    type Item: Send + Sync;
    type Reply: Send;
    const NAME: &str;

    fn call_store(&self, items: &[Self::Item]) -> impl Future<Output = StoreResult<Vec<Self::Reply>>> + Send;
}

/// The queue is unbounded, so callers must limit the items that they submit.
pub(crate) struct Batcher<C: BatchCall> {
    queue: mpsc::UnboundedSender<Job<C>>,
    outage: Arc<Outage>,
}

/// The error of the last call, if the store was unavailable.
type Outage = Mutex<Option<Error>>;

struct Job<C: BatchCall> {
    item: C::Item,
    waiter: Waiter<C>,
}

struct Waiter<C: BatchCall> {
    reply: oneshot::Sender<Result<C::Reply, Failed<C>>>,
    /// Queued with the item, so that callers whose futures are dropped can't exceed the queue's limit.
    permit: Option<QuotaPermit>,
}

/// Returns the item and its permit to the caller, for a retry.
struct Failed<C: BatchCall> {
    item: C::Item,
    permit: Option<QuotaPermit>,
    error: Error,
}

impl<C: BatchCall> Batcher<C> {
    /// Returns a batcher and its worker, which the caller must spawn.
    pub(crate) fn new(call: C) -> (Self, impl Future<Output = ()> + Send + use<C>) {
        let ((queue, jobs), outage) = (mpsc::unbounded_channel(), Arc::default());
        (Self { queue, outage: Arc::clone(&outage) }, run_worker(call, jobs, outage))
    }

    pub(crate) async fn submit_item(
        &self,
        mut item: C::Item,
        mut permit: Option<QuotaPermit>,
        mut backoff: Backoff,
    ) -> Result<C::Reply> {
        // If `backoff` expired while the caller waited for `permit` during an outage, fail without another timeout.
        if let Some(error) = backoff.has_expired().then(|| self.outage.lock().clone()).flatten() {
            return Err(error);
        }
        loop {
            let (reply, receiver) = oneshot::channel();
            self.queue.send(Job { item, waiter: Waiter { reply, permit } }).map_err(|_| Error::ShutDown)?;
            match receiver.await.map_err(|_| Error::ShutDown)? {
                Ok(reply) => return Ok(reply),
                Err(failed) => {
                    (item, permit) = (failed.item, failed.permit);
                    backoff.wait_before_retry(failed.error).await?;
                }
            }
        }
    }
}

impl<C: BatchCall> Job<C> {
    fn send_result(self, result: Result<C::Reply>) {
        let Self { item, waiter: Waiter { reply, permit } } = self;
        // The caller may have stopped waiting.
        let _ = reply.send(result.map_err(|error| Failed { item, permit, error }));
    }
}

async fn run_worker<C: BatchCall>(call: C, mut queue: mpsc::UnboundedReceiver<Job<C>>, outage: Arc<Outage>) {
    let mut jobs = Vec::new();
    while queue.recv_many(&mut jobs, MAX_ITEMS).await > 0 {
        let (items, waiters): (Vec<_>, Vec<_>) = jobs.drain(..).map(|job| (job.item, job.waiter)).unzip();
        let result = call_batch(&call, &items).await;
        *outage.lock() = result.as_ref().err().filter(|error| matches!(error, Error::Unavailable(_))).cloned();
        let batch = items.into_iter().zip(waiters).map(|(item, waiter)| Job { item, waiter });
        match result {
            Ok(replies) => batch.zip(replies).for_each(|(job, reply)| job.send_result(Ok(reply))),
            // One corrupt item must not fail the others, so each is retried alone.
            Err(Error::Corrupt(_)) if batch.len() > 1 => {
                for job in batch {
                    let result = call_batch(&call, slice::from_ref(&job.item)).await;
                    job.send_result(result.map(|mut replies| replies.swap_remove(0)));
                }
            }
            // The queued jobs fail too, or each further batch would wait for its own timeout on an unresponsive store.
            Err(error @ Error::Unavailable(_)) => {
                let queued = (0..queue.len()).map_while(|_| queue.try_recv().ok());
                batch.chain(queued).for_each(|job| job.send_result(Err(error.clone())));
            }
            Err(error) => batch.for_each(|job| job.send_result(Err(error.clone()))),
        }
    }
}

async fn call_batch<C: BatchCall>(call: &C, items: &[C::Item]) -> Result<Vec<C::Reply>> {
    let log_error = |error: &Error| tracing::warn!(error = format_error_chain(error), "{} failed", C::NAME);
    let replies = call_with_timeout(call.call_store(items)).await.inspect_err(log_error)?;
    if replies.len() != items.len() {
        let message = format!("{} returned {} replies for {} items", C::NAME, replies.len(), items.len());
        return Err(Error::corrupt(message));
    }
    Ok(replies)
}
