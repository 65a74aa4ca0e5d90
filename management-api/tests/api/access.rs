//! Authentication, authorisation, and the details that an error response must not reveal.

use hookwright::test_kit::{ManualClock, TestKit};
use hookwright::{Engine, MasterKey};
use hookwright_api::Api;
use hookwright_conformance::{FaultyStore, StoreFault};
use hookwright_memory::MemoryStore;

use crate::client::{Client, build_event};

#[tokio::test]
async fn every_documented_route_checks_the_caller_and_the_plan_before_anything_else() {
    let client = Client::start().await;
    let document = client.get_json("/openapi.json").await;
    let mut routes = Vec::new();
    for (path, operations) in document["paths"].as_object().unwrap().iter().filter(|(path, _)| path.contains("/v1/")) {
        let methods = operations.as_object().unwrap().keys();
        routes.extend(methods.map(|method| format!("{} {}", method.to_uppercase(), path.replace(['{', '}'], ""))));
    }
    assert!(routes.len() >= 20);
    for route in routes {
        let send = async |headers: &[(&str, &str)]| client.send(&route, headers, "not JSON").await;
        send(&[("caller", "anonymous")]).await.assert_problem(401, "auth.unauthenticated");
        send(&[("caller", "unscoped")]).await.assert_problem(403, "auth.forbidden");
        send(&[("x-org-id", "2")]).await.assert_problem(403, "auth.forbidden");
        if route.starts_with("POST") {
            let send_cross_site = async |header| send(&[("origin", "https://other.test"), header]).await;
            let forged = send_cross_site(("content-type", "text/plain")).await;
            assert!(forged.assert_problem(403, "auth.forbidden").contains("browser"));
            for unforgeable in [("content-type", "application/json; charset=utf-8"), ("authorization", "bearer x")] {
                assert!(!send_cross_site(unforgeable).await.body.to_string().contains("browser"));
            }
        }
        if route.contains("/v1/operator/") {
            continue;
        }
        send(&[("caller", "operator")]).await.assert_problem(400, "request.malformed");
        let repeated_header = [("caller", "operator"), ("x-org-id", "1"), ("x-org-id", "2")];
        send(&repeated_header).await.assert_problem(400, "request.malformed");
        if !route.contains("/v1/events") {
            send(&[("caller", "member")]).await.assert_problem(403, "auth.forbidden");
            send(&[("caller", "operator"), ("x-org-id", "7")]).await.assert_problem(403, "webhooks.feature_disabled");
        }
    }
}

#[tokio::test]
async fn publishing_needs_neither_the_admin_role_nor_the_plan_and_is_mounted_separately() {
    let publishing = Client::start_with_router(Api::publishing).await;
    for headers in [&[("caller", "member")][..], &[("caller", "operator"), ("x-org-id", "7")]] {
        publishing.send("POST /v1/events", headers, build_event().to_string()).await.assert_status(202);
    }
    publishing.send_empty("GET /v1/webhooks").await.assert_status(404);
    let management = Client::start_with_router(Api::management).await;
    management.send_json("POST /v1/events", build_event()).await.assert_status(404);
}

#[tokio::test(start_paused = true)]
async fn a_failing_hook_or_store_is_503_and_reveals_no_details() {
    let store =
        FaultyStore::new(MemoryStore::new(), |method| (method == "get_endpoints").then_some(StoreFault::Refused));
    let kit = TestKit::start_with(Engine::builder(store, MasterKey::generate()), ManualClock::default()).await.unwrap();
    let client = Client::from_kit(kit, Api::all);
    for caller in ["failing", "panicking", "hanging", "admin"] {
        let response = client.send("GET /v1/webhooks", &[("caller", caller)], "").await;
        let detail = response.assert_problem(503, "unavailable");
        let expected = ["the access check is temporarily unavailable", "the store is unavailable"];
        assert!(expected.contains(&detail), "{detail}");
        assert!(response.headers.contains_key("retry-after"));
    }
}

#[tokio::test]
async fn a_token_without_a_scheme_has_its_own_error_message() {
    let client = Client::start().await;
    let send =
        async |value| client.send("GET /v1/webhooks", &[("caller", "anonymous"), ("authorization", value)], "").await;
    assert!(send("a-token").await.assert_problem(401, "auth.unauthenticated").contains("Bearer"));
    assert!(send("Bearer a-token").await.assert_problem(401, "auth.unauthenticated").contains("no valid credentials"));
}
