//! Hookwright's HTTP API, as an [axum] router that a host nests under any prefix. It only translates between HTTP
//! and engine calls: the engine enforces every rule.
//!
//! ```
//! use hookwright::{Engine, Role};
//! use hookwright_api::{Api, Caller, Scope};
//!
//! # async fn find_customer(_: &axum::http::HeaderMap) -> Option<u64> { None }
//! fn build_router(engine: Engine) -> axum::Router {
//!     let api = Api::new(engine, async |request| {
//!         let customer = find_customer(&request.headers).await;
//!         Ok(customer.map(|org| Caller::for_org(org, Role::Admin, [Scope::ManageWebhooks])))
//!     });
//!     axum::Router::new().nest("/hooks", api.management())
//! }
//! ```

mod access;
mod body;
mod caller;
mod openapi;
#[cfg(feature = "pages")]
mod pages;
mod params;
mod problem;
mod response;
mod routes;
mod spec_patch;
mod state;

use std::sync::Arc;

use aide::axum::ApiRouter;
pub use axum;
use axum::Router;
pub use caller::{Caller, Scope};
#[cfg(feature = "pages")]
pub use pages::{links::LinkAccess, theme::Pages};
pub use problem::not_found;
pub use state::Api;
use state::SharedApi;

impl Api {
    /// Routes for customers: `/v1/webhooks` and `/v1/webhook-events`, with `/healthz`, `/readyz` and `/openapi.json`.
    pub fn management<S: Clone + Send + Sync + 'static>(&self) -> Router<S> {
        self.build_management_router(ApiRouter::new)
    }

    /// Routes for the host's own services: `/v1/events`.
    pub fn publishing<S>(&self) -> Router<S> {
        self.build_router(|| routes::events::create_routes().into())
    }

    /// Routes for operators: `/v1/operator`, and `/metrics` if [enabled](Self::metrics).
    pub fn operator<S>(&self) -> Router<S> {
        self.build_router(|| routes::operator::create_routes(self).into())
    }

    /// The management, publishing and operator routes.
    pub fn all<S: Clone + Send + Sync + 'static>(&self) -> Router<S> {
        self.build_management_router(|| routes::events::create_routes().merge(routes::operator::create_routes(self)))
    }

    /// Combines the management routes and the extra routes with their OpenAPI document and the admin pages.
    fn build_management_router<S: Clone + Send + Sync + 'static>(
        &self,
        create_extra_routes: impl FnOnce() -> ApiRouter<SharedApi> + Send,
    ) -> Router<S> {
        let router = self.build_router(|| {
            let routes = routes::create_management_routes().merge(create_extra_routes());
            #[cfg(feature = "pages")]
            let routes = if self.pages.is_some() { routes.merge(pages::links::create_routes()) } else { routes };
            openapi::add_document_route(routes, &self.engine)
        });
        #[cfg(feature = "pages")]
        if self.pages.is_some() {
            return router.merge(pages::build_router(Arc::new(self.clone())));
        }
        router
    }

    fn build_router<S>(&self, create_routes: impl FnOnce() -> Router<SharedApi> + Send) -> Router<S> {
        let router = openapi::run_in_new_context(create_routes);
        router.method_not_allowed_fallback(problem::reject_method).with_state(Arc::new(self.clone()))
    }
}
