//! A test client for an API on the engine's test kit. The router is nested under a prefix with a path parameter.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Request};
use hookwright::test_kit::{ManualClock, TestKit};
use hookwright::{CatalogEntry, Engine, HookError, MasterKey, Role};
use hookwright_api::{Api, Caller, Scope};
use hookwright_memory::MemoryStore;
use serde_json::{Value, json};
use tower_service::Service;

pub(crate) const URL: &str = "https://example.com/hooks";

pub(crate) struct Client {
    pub(crate) kit: TestKit,
    router: Router,
}

#[derive(Debug)]
pub(crate) struct TestResponse {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Value,
}

/// The authentication hook. The `caller` header selects its result.
async fn authenticate(request: Parts) -> Result<Option<Caller>, HookError> {
    let all_scopes = [Scope::ManageWebhooks, Scope::PublishEvents, Scope::OperateEngine];
    Ok(match request.headers.get("caller").map_or("admin", |caller| caller.to_str().unwrap()) {
        "admin" => Some(Caller::for_org(1, Role::Admin, all_scopes).actor("the admin")),
        "member" => Some(Caller::for_org(1, Role::Member, all_scopes)),
        "unscoped" => Some(Caller::for_org(1, Role::Admin, [])),
        "operator" => Some(Caller::operator(Role::Admin, all_scopes)),
        "failing" => return Err("select * from sessions failed".into()),
        "panicking" => panic!("a bug in the hook"),
        "hanging" => std::future::pending().await,
        _ => None,
    })
}

impl Client {
    pub(crate) async fn start() -> Self {
        Self::start_with_router(Api::all).await
    }

    pub(crate) async fn start_with_router(build_router: fn(&Api) -> Router) -> Self {
        Self::start_with_catalog(None, build_router).await
    }

    pub(crate) async fn start_with_catalog(entry: Option<CatalogEntry>, build_router: fn(&Api) -> Router) -> Self {
        let clock = ManualClock::default();
        let builder = Engine::builder(MemoryStore::with_clock(Arc::new(clock.clone())), MasterKey::generate());
        let builder = if let Some(entry) = entry { builder.catalog([entry]) } else { builder };
        Self::from_kit(TestKit::start_with(builder, clock).await.unwrap(), build_router)
    }

    pub(crate) fn from_kit(kit: TestKit, build_router: fn(&Api) -> Router) -> Self {
        let api = Api::new(kit.engine().clone(), authenticate).plan_gate(async |org| Ok(org != 7.into()));
        Self { kit, router: Router::new().nest("/{region}/hooks", build_router(&api)) }
    }

    /// `route` is a method and a path, separated by a space.
    pub(crate) async fn send(&self, route: &str, headers: &[(&str, &str)], body: impl Into<Body>) -> TestResponse {
        let (method, path) = route.split_once(' ').unwrap();
        let request = Request::builder().method(method).uri(format!("/eu/hooks{path}"));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let (head, body) = self.router.clone().call(request.body(body.into()).unwrap()).await.unwrap().into_parts();
        let bytes = axum::body::to_bytes(body, usize::MAX).await.unwrap();
        let body = serde_json::from_slice(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
        TestResponse { status: head.status.as_u16(), headers: head.headers, body }
    }

    pub(crate) async fn send_json(&self, route: &str, body: Value) -> TestResponse {
        self.send(route, &[], body.to_string()).await
    }

    pub(crate) async fn send_empty(&self, route: &str) -> TestResponse {
        self.send(route, &[], "").await
    }

    pub(crate) async fn get_json(&self, path: &str) -> Value {
        self.send_empty(&format!("GET {path}")).await.assert_status(200)
    }

    /// Creates an endpoint, and returns its path.
    pub(crate) async fn create_endpoint(&self) -> String {
        let response = self.send_json("POST /v1/webhooks", json!({"url": URL, "events": ["*"]})).await;
        format!("/v1/webhooks/{}", response.assert_status(201)["id"].as_str().unwrap())
    }
}

impl TestResponse {
    /// Returns the body.
    #[track_caller]
    pub(crate) fn assert_status(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{self:?}");
        self.body
    }

    /// Returns the problem's `detail`.
    #[track_caller]
    pub(crate) fn assert_problem(&self, status: u16, code: &str) -> &str {
        assert_eq!((self.status, self.body["code"].as_str()), (status, Some(code)), "{self:?}");
        assert_eq!(self.headers["content-type"], "application/problem+json");
        self.body["detail"].as_str().unwrap()
    }
}

pub(crate) fn build_event() -> Value {
    json!({"type": "card.updated", "object": {"type": "card", "id": "c1"}, "data": {"title": "Refunds"}})
}
