//! A host that mounts the HTTP API under `/hooks`, behind its own sessions and plans.
//!
//! ```sh
//! cargo run --bin mounted -- 127.0.0.1:3000
//! curl -H 'X-Session: owner-of-org-1' http://127.0.0.1:3000/hooks/v1/webhooks
//! ```

use anyhow::{Context, Result};
use axum::Router;
use axum::http::request::Parts;
use axum::routing::get;
use hookwright::{Engine, HookError, MasterKey, OrgId, Role};
use hookwright_api::{Api, Caller, Scope};
use hookwright_memory::MemoryStore;

/// The `match` substitutes for a lookup in the host's session table.
async fn authenticate(request: Parts) -> Result<Option<Caller>, HookError> {
    let session = request.headers.get("x-session").and_then(|value| value.to_str().ok()).unwrap_or_default();
    let (org, role) = match session {
        "owner-of-org-1" => (1, Role::Admin),
        "member-of-org-1" => (1, Role::Member),
        "owner-of-org-2" => (2, Role::Admin),
        _ => return Ok(None),
    };
    Ok(Some(Caller::for_org(org, role, [Scope::ManageWebhooks]).actor(session)))
}

/// Organisation 2 is on the free plan, which doesn't include webhooks.
async fn has_webhooks(org: OrgId) -> Result<bool, HookError> {
    Ok(org != 2.into())
}

#[tokio::main]
async fn main() -> Result<()> {
    let address = std::env::args().nth(1).context("usage: mounted LISTEN_ADDRESS")?;
    let engine = Engine::builder(MemoryStore::new(), MasterKey::generate()).start().await?;
    // This host publishes through the Rust API, so it mounts no publishing routes.
    let hooks = Api::new(engine.clone(), authenticate).plan_gate(has_webhooks).management();
    let app = Router::new().route("/", get("the host's own pages")).nest("/hooks", hooks);

    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("http://{}/hooks", listener.local_addr()?);
    axum::serve(listener, app).with_graceful_shutdown(async { _ = tokio::signal::ctrl_c().await }).await?;
    Ok(engine.shutdown().await?)
}
