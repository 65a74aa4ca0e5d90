//! Calls a host's callback with a timeout, and catches its panics.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time;

/// Any error from one of the host's hooks.
pub type HookError = Box<dyn std::error::Error + Send + Sync>;

/// An async callback that the host has registered.
#[derive(Clone)]
pub struct Hook<In, Out = ()> {
    function: Arc<dyn Fn(In) -> BoxFuture<'static, Result<Out, HookError>> + Send + Sync>,
    timeout: Duration,
}

impl<In, Out> Hook<In, Out> {
    /// Wraps `function`, and limits each call to `timeout`.
    pub fn new<F>(timeout: Duration, function: impl Fn(In) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Out, HookError>> + Send + 'static,
    {
        Self { function: Arc::new(move |input| function(input).boxed()), timeout }
    }

    /// Calls the function. A panic or a timeout is returned as an error.
    pub async fn call(&self, input: In) -> Result<Out, HookError> {
        let call = AssertUnwindSafe(async { (self.function)(input).await }).catch_unwind();
        let result = time::timeout(self.timeout, call).await.map_err(|_| "the host's hook timed out")?;
        result.map_err(|_| "the host's hook panicked")?
    }
}
