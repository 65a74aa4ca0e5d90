//! The handle for operations across organisations.

use futures_util::{Stream, TryStreamExt, stream};
use jiff::Timestamp;
use serde::Serialize;

use super::{Engine, Org};
use crate::error::Result;
use crate::model::{ManagementCall, OrgId};
use crate::store::{BusyLane, LaneAction, LaneId, WriteResult};
use crate::store_client::call_with_retry;

const LANES_PER_READ: usize = 5000;

/// Operations across organisations. Don't expose them to customers.
///
/// ```
/// # use hookwright::{test_kit::TestKit, *};
/// # #[tokio::main] async fn main() -> Result<()> {
/// # let kit = TestKit::start(hookwright_memory::MemoryStore::with_clock).await?;
/// # let engine = kit.engine();
/// engine.org(1).create_endpoint(NewEndpoint::new("https://example.com/hooks", ["*"]).paused()).await?;
///
/// let operator = engine.operator().acting_as("on call");
/// assert_eq!(operator.stats().await?.paused_by_hand, 1);
/// let paused = operator.problem_endpoints(ProblemFilter::default().problem(EndpointProblem::Paused)).await?;
/// assert_eq!(paused.data[0].org_id, OrgId::from(1));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Operator {
    pub(super) engine: Engine,
    actor: Option<String>,
}

/// The result of retrying all failing endpoints.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Retried {
    /// The number of endpoints whose retry delay was cancelled.
    pub retried: u64,
    /// The number of endpoints that were resumed.
    pub resumed: u64,
}

impl Engine {
    /// Returns the handle for operations across organisations.
    pub fn operator(&self) -> Operator {
        Operator { engine: self.clone(), actor: None }
    }
}

impl Operator {
    /// Returns a handle whose calls record `actor`, a user or API key, in the [audit
    /// trail](crate::EngineBuilder::on_audit).
    #[must_use]
    pub fn acting_as(&self, actor: &str) -> Self {
        Self { actor: Some(actor.into()), ..self.clone() }
    }

    /// Returns the handle to one organisation, with this handle's actor.
    pub fn org(&self, id: impl Into<OrgId>) -> Org {
        Org { actor: self.actor.as_deref().map(Into::into), ..self.engine.org(id) }
    }

    /// Makes one write to the store, for a readiness probe, and sets the gauge `store_up`.
    ///
    /// # Errors
    /// [`Unavailable`](crate::Error::Unavailable) if the store refuses the write or takes over 2 s, or
    /// [`ShutDown`](crate::Error::ShutDown).
    pub async fn check_ready(&self) -> Result<()> {
        let _call = self.engine.0.lifetime.admit_call()?;
        self.engine.0.membership.probe_store().await
    }

    /// Ends all leases, and advances all sequence numbers and feed positions by 10,000,000, past those that receivers
    /// and feed readers may have seen. Call it before anything is published, after restoring a backup while no node was
    /// running to detect the rewind.
    /// Calling it again advances the numbers again, which is harmless.
    pub async fn fence(&self) -> Result<()> {
        let _call = self.engine.0.lifetime.admit_call()?;
        self.engine.0.membership.force_fence().await
    }

    /// Recovers from an outage on the sender's side: cancels the retry delays, and resumes the endpoints paused for
    /// failures, that began at or after `since`. Endpoints that were paused manually or returned 410 are unchanged.
    /// The call is idempotent.
    pub async fn retry_now(&self, since: Timestamp) -> Result<Retried> {
        let _call = self.engine.0.lifetime.admit_call()?;
        let (action, mut counts) = (LaneAction::Recover(since.into()), Retried::default());
        let mut lanes = std::pin::pin!(self.list_busy_lanes(None));
        while let Some(BusyLane { id, lane, .. }) = lanes.try_next().await? {
            if lane.clone().apply_action(action).is_some() {
                let org = self.org(id.org);
                let scope = org.create_unkeyed_scope(ManagementCall::RetryNow);
                let count = if lane.progress.stop_reason.is_some() { &mut counts.resumed } else { &mut counts.retried };
                *count += u64::from(org.write_control(id.endpoint, action, &(), scope).await? != WriteResult::Conflict);
            }
        }
        Ok(counts)
    }

    pub(super) fn list_busy_lanes(&self, after: Option<LaneId>) -> impl Stream<Item = Result<BusyLane>> {
        let read = move |after: Option<Option<LaneId>>| async move {
            let Some(after) = after else { return Ok(None) };
            self.engine.0.lifetime.check_store_is_open()?;
            let lanes = call_with_retry(|| self.engine.0.store.list_busy_lanes(after.as_ref(), LANES_PER_READ)).await?;
            let next = lanes.get(LANES_PER_READ - 1).map(|last| Some(last.id.clone()));
            Result::<_>::Ok(Some((stream::iter(lanes.into_iter().map(Ok)), next)))
        };
        stream::try_unfold(Some(after), read).try_flatten()
    }
}
