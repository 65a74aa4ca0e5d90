//! [`Api`]: the engine, hooks and settings that all handlers share.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use axum::http::request::Parts;
use hookwright::internal::{ByteQuota, Hook};
use hookwright::{Engine, HookError, OrgId};

use crate::caller::Caller;
#[cfg(feature = "pages")]
use crate::pages::theme::Pages;

/// Limit on the total size of the request bodies in memory. Further requests wait.
const BODY_QUOTA_BYTES: u32 = 64 << 20;
const HOOK_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) type RenderMetrics = Arc<dyn Fn() -> String + Send + Sync>;

/// Builds the routers.
///
/// The routers time out slow request bodies. The HTTP server should time out slow request headers.
#[derive(Clone)]
pub struct Api {
    pub(crate) engine: Engine,
    pub(crate) authenticate: Hook<Parts, Option<Caller>>,
    pub(crate) has_webhooks: Option<Hook<OrgId, bool>>,
    pub(crate) render_metrics: Option<RenderMetrics>,
    #[cfg(feature = "pages")]
    pub(crate) pages: Option<Pages>,
    pub(crate) body_quota: Arc<ByteQuota>,
}

pub(crate) type SharedApi = Arc<Api>;

impl Api {
    /// `authenticate` identifies the caller from a request's head. `None` results in status 401, and an error in 503.
    pub fn new<F>(engine: Engine, authenticate: impl Fn(Parts) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Option<Caller>, HookError>> + Send + 'static,
    {
        Self {
            engine,
            authenticate: Hook::new(HOOK_TIMEOUT, authenticate),
            has_webhooks: None,
            render_metrics: None,
            #[cfg(feature = "pages")]
            pages: None,
            body_quota: Arc::new(ByteQuota::new(BODY_QUOTA_BYTES)),
        }
    }

    /// Sets the hook that checks, before each management call, that an organisation's plan includes webhooks. By
    /// default, every plan does.
    #[must_use]
    pub fn plan_gate<F>(self, has_webhooks: impl Fn(OrgId) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<bool, HookError>> + Send + 'static,
    {
        Self { has_webhooks: Some(Hook::new(HOOK_TIMEOUT, has_webhooks)), ..self }
    }

    /// Adds `/metrics` to the operator routes. It updates the store's gauges, then responds with `render`'s output.
    #[must_use]
    pub fn metrics(self, render: impl Fn() -> String + Send + Sync + 'static) -> Self {
        Self { render_metrics: Some(Arc::new(render)), ..self }
    }

    /// Adds the admin pages under `/portal`, and `/v1/portal-links`, to the [management routes](Self::management).
    #[cfg(feature = "pages")]
    #[must_use]
    pub fn pages(self, pages: Pages) -> Self {
        Self { pages: Some(pages), ..self }
    }

    /// Returns the settings of the admin pages.
    #[cfg(feature = "pages")]
    pub(crate) fn get_theme(&self) -> &Pages {
        static DEFAULT_THEME: std::sync::LazyLock<Pages> = std::sync::LazyLock::new(Pages::default);
        self.pages.as_ref().unwrap_or(&DEFAULT_THEME)
    }
}

impl fmt::Debug for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Api").finish_non_exhaustive()
    }
}
