//! Admits API calls, and stops the engine's tasks in order at shutdown.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::background::BackgroundTasks;
use crate::cluster::Membership;
use crate::dispatch::Dispatcher;
use crate::error::{Error, Result};
use crate::store::Store;

/// The time that the default deadline allows for the checkpoint after the last attempt.
const FINAL_CHECKPOINT_TIMEOUT: Duration = Duration::from_secs(5);
const STORE_CLOSE_TIMEOUT: Duration = Duration::from_secs(5);
const DEREGISTRATION_TIMEOUT: Duration = Duration::from_secs(1);

/// The tasks and resources that shutdown stops and closes.
pub(super) struct Supervisor {
    pub(super) store: Arc<dyn Store>,
    pub(super) membership: Arc<Membership>,
    /// `None` in maintenance mode, in which the node is not in the registry either.
    pub(super) background: Option<Arc<BackgroundTasks>>,
    pub(super) dispatcher: Arc<Dispatcher>,
    pub(super) delivery_runtime: Handle,
    pub(super) delivery_timeout: Duration,
    pub(super) services: JoinSet<()>,
}

/// The handle to the supervisor task. Dropping it starts the shutdown.
pub(super) struct Lifetime {
    calls: TaskTracker,
    store_closed: CancellationToken,
    stop_sender: mpsc::Sender<Option<Duration>>,
    stopped: Shared<BoxFuture<'static, Result<()>>>,
}

impl Lifetime {
    pub(super) fn spawn_supervisor(supervisor: Supervisor) -> Self {
        let (calls, (stop_sender, stop_receiver)) = (TaskTracker::new(), mpsc::channel(1));
        let store_closed = CancellationToken::new();
        let supervisor = tokio::spawn(run_supervisor(supervisor, calls.clone(), store_closed.clone(), stop_receiver));
        let stopped = supervisor.map(|joined| joined.unwrap_or(Err(Error::ShutDown))).boxed().shared();
        Self { calls, store_closed, stop_sender, stopped }
    }

    /// Fails once shutdown has started. Shutdown waits until the returned token is dropped.
    pub(super) fn admit_call(&self) -> Result<TaskTrackerToken> {
        let token = self.calls.token();
        if self.calls.is_closed() { Err(Error::ShutDown) } else { Ok(token) }
    }

    /// Fails a call that is still running after the shutdown deadline.
    pub(super) fn check_store_is_open(&self) -> Result<()> {
        if self.store_closed.is_cancelled() { Err(Error::ShutDown) } else { Ok(()) }
    }

    /// The first caller's `deadline` applies, and all callers get the same result.
    pub(super) async fn shut_down(&self, deadline: Option<Duration>) -> Result<()> {
        self.calls.close();
        let _ = self.stop_sender.try_send(deadline);
        self.stopped.clone().await
    }
}

async fn run_supervisor(
    supervisor: Supervisor,
    calls: TaskTracker,
    store_closed: CancellationToken,
    mut stop_receiver: mpsc::Receiver<Option<Duration>>,
) -> Result<()> {
    let Supervisor { store, membership, background, dispatcher, delivery_timeout, mut services, .. } = supervisor;
    let mut background_tasks = background.as_ref().map(BackgroundTasks::spawn).unwrap_or_default();
    let mut dispatch_task = JoinSet::new();
    dispatch_task.spawn_on(Arc::clone(&dispatcher).run(), &supervisor.delivery_runtime);

    let deadline = stop_receiver.recv().await.flatten().unwrap_or(delivery_timeout + FINAL_CHECKPOINT_TIMEOUT);
    calls.close();
    dispatcher.stop();
    background.iter().for_each(|background| background.stop());
    // A hook that times out doesn't fail the shutdown, since its row stays in the outbox.
    let hooks = timeout(deadline / 2, async { while background_tasks.join_next().await.is_some() {} });
    let finished = timeout(deadline, async { tokio::join!(calls.wait(), dispatch_task.join_next()) });
    let (finished, _) = tokio::join!(biased; finished, hooks);

    background_tasks.shutdown().await;
    dispatch_task.shutdown().await;
    dispatcher.abort_lane_tasks().await;
    services.shutdown().await;
    store_closed.cancel();
    if background.is_some() && finished.is_ok() {
        _ = timeout(DEREGISTRATION_TIMEOUT, membership.deregister_node()).await;
    }
    let closed = timeout(STORE_CLOSE_TIMEOUT, store.close()).await;
    finished.and(closed).map_err(|_| Error::DeadlinePassed)
}
