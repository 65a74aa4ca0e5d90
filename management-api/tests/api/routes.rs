//! Each route calls the matching engine method, and the OpenAPI document describes the routes.

use hookwright::CatalogEntry;
use hookwright_api::Api;
use serde_json::{Value, json};

use crate::client::{Client, URL, build_event};

#[tokio::test]
async fn an_endpoint_is_created_updated_and_deleted() {
    let client = Client::start().await;
    let fields =
        json!({"url": URL, "events": ["card.*"], "data_profile": "eu", "allowed_collections": [], "paused": true});
    let mut created = client.send_json("POST /v1/webhooks", fields).await.assert_status(201);
    let path = format!("/v1/webhooks/{}", created["id"].as_str().unwrap());
    let secret = created.as_object_mut().unwrap().remove("secret").unwrap();
    let expected_page = json!({"data": [created], "next_cursor": null, "has_more": false});
    assert_eq!(client.get_json("/v1/webhooks").await, expected_page);

    let change = json!({"allowed_collections": null});
    let changed = client.send_json(&format!("PATCH {path}"), change).await.assert_status(200);
    assert_eq!([&changed["allowed_collections"], &changed["data_profile"]], [&Value::Null, &json!("eu")]);
    let post = async |action| client.send_empty(&format!("POST {path}/{action}")).await.assert_status(200);
    assert_ne!(post("rotate-secret").await["secret"], secret);
    assert_eq!(post("revoke-previous-secret").await["previous_secret_expires_at"], Value::Null);
    assert_eq!(post("resume").await["status"], "active");
    assert_eq!(post("pause").await["status_reason"], "manual");
    assert_eq!(post("test").await["success"], true);

    client.send_empty(&format!("PUT {path}")).await.assert_problem(405, "request.method_not_allowed");
    client.send_empty(&format!("DELETE {path}")).await.assert_status(204);
    for path in [&path, "/v1/webhooks/malformed"] {
        client.send_empty(&format!("GET {path}")).await.assert_problem(404, "not_found");
    }
}

#[tokio::test]
async fn deliveries_are_listed_skipped_redelivered_and_replayed() {
    let client = Client::start().await;
    let path = client.create_endpoint().await;
    client.kit.reply(URL, [500]);
    let batch = json!({"events": [build_event(), build_event()]});
    let published = client.send_json("POST /v1/events/batch", batch).await.assert_status(202);
    client.kit.run_until_idle().await.unwrap();
    let post = async |action| client.send_empty(&format!("POST {path}/{action}")).await;

    assert_eq!(client.get_json(&format!("{path}/deliveries/1")).await["attempts"][0]["status_code"], 500);
    post("deliveries/2/skip").await.assert_problem(409, "conflict");
    assert_eq!(post("deliveries/1/skip").await.assert_status(200)["status"], "skipped");
    assert_eq!(post("deliveries/1/redeliver").await.assert_status(202)["id"], 3);
    let replayed = client.send_json(&format!("POST {path}/replay"), json!({"since": "2000-01-01T00:00:00Z"})).await;
    assert_eq!(replayed.assert_status(202), json!({"queued": 2, "next_cursor": null}));
    let skipped = client.get_json(&format!("{path}/deliveries?status=skipped")).await;
    let event_id = skipped["data"][0]["event_id"].as_str().unwrap();
    let event = client.get_json(&format!("/v1/webhook-events/{event_id}")).await;
    assert_eq!([&event["id"], &event["data"]], [&published["data"][0]["id"], &build_event()["data"]]);
}

#[tokio::test]
async fn an_idempotency_key_returns_the_first_response() {
    let client = Client::start().await;
    let create = |events| {
        let body = json!({"url": URL, "events": [events]});
        client.send("POST /v1/webhooks", &[("idempotency-key", "k")], body.to_string())
    };
    assert_eq!(create("*").await.assert_status(201), create("*").await.assert_status(201));
    create("a.*").await.assert_problem(422, "idempotency.key_reused");
}

#[tokio::test]
async fn the_catalog_is_paged_and_its_schemas_are_in_the_document() {
    let schema = json!({"$defs": {"id": {"type": "string"}}, "properties": {"id": {"$ref": "#/$defs/id"}}});
    let entry =
        CatalogEntry::new("card.updated", "Changed.").unwrap().schema(schema.clone()).example(json!({"id": "c1"}));
    let client = Client::start_with_catalog(Some(entry), Api::all).await;
    let first = client.get_json("/v1/webhooks/catalog?limit=2").await;
    let cursor = first["next_cursor"].as_str().unwrap();
    let second = client.get_json(&format!("/v1/webhooks/catalog?cursor={cursor}")).await;
    assert_eq!([&first["data"][0]["schema"], &second["data"][0]["type"]], [&schema, &json!("webhook.ping")]);
    assert_eq!(second["has_more"], false);

    let document = client.get_json("/openapi.json").await;
    assert_eq!(document["servers"][0]["url"], "/eu/hooks");
    assert_eq!(document["webhooks"]["card.updated"]["post"]["summary"], "Changed.");
    let text = document.to_string();
    let references: Vec<_> = text.split(r##""$ref":"#"##).skip(1).filter_map(|rest| rest.split('"').next()).collect();
    assert!(references.contains(&"/components/schemas/card.updated/$defs/id"));
    assert!(references.iter().all(|reference| document.pointer(reference).is_some()), "{references:?}");
}

#[tokio::test]
async fn building_a_router_preserves_the_schemas_that_the_host_has_collected_with_aide() {
    aide::generate::in_context(|context| context.schema.subschema_for::<hookwright::Role>());
    Client::start().await;
    aide::generate::in_context(|context| assert!(context.schema.definitions().keys().eq(["Role"])));
}

#[tokio::test]
async fn headers_are_replaced_kept_or_cleared_and_never_returned() {
    let client = Client::start().await;
    let path = client.create_endpoint().await;
    let changes = [json!({"headers": {"X-Key": "hunter2"}}), json!({"rate_limit": 5}), json!({"headers": null})];
    for (change, names) in changes.into_iter().zip([json!(["X-Key"]), json!(["X-Key"]), json!([])]) {
        let endpoint = client.send_json(&format!("PATCH {path}"), change).await.assert_status(200);
        assert!(endpoint["header_names"] == names && !endpoint.to_string().contains("hunter2"), "{endpoint}");
    }
}

#[tokio::test]
async fn only_an_operator_can_list_failing_endpoints_retry_and_erase() {
    let client = Client::start().await;
    client.create_endpoint().await;
    client.kit.reply(URL, [500]);
    let event = client.send_json("POST /v1/events", build_event()).await.assert_status(202);
    client.kit.run_until_idle().await.unwrap();
    let path = format!("/v1/webhook-events/{}/deliveries", event["id"].as_str().unwrap());
    let row = &client.get_json(&path).await["data"][0];
    assert_eq!([&row["deliveries"][0]["status"], &row["withheld"]], [&json!("pending"), &Value::Null]);

    let send_as_operator = async |route: &str, body: &'static str| {
        client.send(route, &[], body).await.assert_problem(403, "auth.forbidden");
        let with_org_id = [("caller", "operator"), ("x-org-id", "1")];
        client.send(route, &with_org_id, body).await.assert_problem(400, "request.malformed");
        client.send(route, &[("caller", "operator")], body).await
    };
    let failing = send_as_operator("GET /v1/operator/endpoints?status=failing", "").await.assert_status(200);
    assert_eq!(failing["data"][0]["org_id"], 1);
    let retried = send_as_operator("POST /v1/operator/retry-now", r#"{"since": "2000-01-01T00:00:00Z"}"#).await;
    assert_eq!(retried.assert_status(200), json!({"retried": 1, "resumed": 0}));
    send_as_operator("DELETE /v1/operator/orgs/1", "").await.assert_status(202);
    assert_eq!(client.get_json("/v1/webhooks").await["data"], json!([]));

    client.send("GET /readyz", &[("caller", "anonymous")], "").await.assert_status(200);
    client.kit.engine().shutdown().await.unwrap();
    client.send("GET /readyz", &[], "").await.assert_problem(503, "unavailable");
}
