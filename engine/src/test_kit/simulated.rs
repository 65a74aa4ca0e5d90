//! An engine for deterministic simulations, which use Tokio's paused clock and a seed.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::timeout;

use super::receivers::MockResolver;
use super::{Reply, Request};
use crate::api::{Dependencies, Engine, EngineBuilder};
use crate::clock::Clock;
use crate::entropy::Entropy;
use crate::error::Result;
use crate::model::EndpointUrl;
use crate::network::{AddressGuard, RequestBuilder, RequestError, Response, Transport};

/// Starts an engine that passes its requests to `respond`, subject to the delivery timeout, and derives its ids,
/// secrets and jitter from `seed`. It is deterministic on a current-thread runtime with paused time.
pub async fn start_simulated<F>(
    builder: EngineBuilder,
    seed: u64,
    respond: impl Fn(Request) -> F + Send + Sync + 'static,
) -> Result<Engine>
where
    F: Future<Output = Reply> + Send,
{
    builder.settings.check()?;
    let guard = AddressGuard::new(&builder.settings.network, Arc::new(MockResolver::default()));
    let (clock, timeout) = (builder.clock.clone(), builder.settings.delivery.timeout);
    let transport = Arc::new(SimulatedTransport { respond, clock, timeout });
    let dependencies = Dependencies { guard, transport, entropy: Entropy::from_seed(seed) };
    builder.start_engine(dependencies, Default::default()).await
}

struct SimulatedTransport<A> {
    respond: A,
    clock: Arc<dyn Clock>,
    timeout: Duration,
}

#[async_trait]
impl<A, F> Transport for SimulatedTransport<A>
where
    A: Fn(Request) -> F + Send + Sync + 'static,
    F: Future<Output = Reply> + Send,
{
    async fn post(&self, url: &EndpointUrl, build_parts: RequestBuilder<'_>) -> Result<Response, RequestError> {
        let request = Request::new(url, build_parts, self.clock.now())?;
        let response = async { (self.respond)(request).await.into_response().await };
        timeout(self.timeout, response).await.unwrap_or(Err(RequestError::Timeout))
    }
}
