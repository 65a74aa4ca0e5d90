//! Bodies and parameters that are malformed, invalid, too large or too slow.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axum::body::Body;
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use crate::client::{Client, URL, build_event};

#[tokio::test]
async fn an_error_names_the_invalid_field_or_parameter() {
    let client = Client::start().await;
    let (path, mut misspelt, mut with_array) = (client.create_endpoint().await, build_event(), build_event());
    misspelt["object"]["ib"] = "c1".into();
    with_array["object"] = json!(["card", "c1"]);
    let cases = [
        ("POST /v1/webhooks".into(), json!({"events": ["*"]}), "`url`"),
        ("POST /v1/webhooks".into(), json!({"url": URL, "events": ["*"], "secret": "hunter2"}), "invalid secret"),
        ("POST /v1/webhooks".into(), json!([URL, ["*"]]), "an object"),
        (format!("PATCH {path}"), json!({"url": null}), "invalid url"),
        (format!("PATCH {path}"), json!({"paused": true}), "invalid paused: unknown field"),
        (format!("PATCH {path}"), json!({"tags": ["a", 1]}), "invalid tags[1]"),
        (format!("POST {path}/pause"), json!({"until": 1}), "`until`"),
        (format!("POST {path}/rotate-secret"), json!({"overlap_hours": u32::MAX}), "invalid overlap_hours"),
        (format!("POST {path}/replay"), json!({"since": "yesterday"}), "invalid since"),
        ("POST /v1/events/batch".into(), json!({"events": [build_event(), misspelt]}), "events[1].object"),
        ("POST /v1/events".into(), with_array, "invalid object"),
        ("GET /v1/webhook-events?typ=a.b".into(), Value::Null, "`typ`"),
        ("GET /v1/webhook-events?type=a*".into(), Value::Null, "invalid type"),
        ("GET /v1/webhook-events?cursor=9".into(), Value::Null, "invalid cursor"),
        (format!("GET {path}/deliveries?limit=0"), Value::Null, "invalid limit"),
    ];
    for (route, body, expected) in cases {
        let response = client.send_json(&route, body).await;
        let detail = response.assert_problem(422, "request.invalid");
        assert!(detail.contains(expected) && !detail.contains("hunter2"), "{route}: {detail}");
    }
}

#[tokio::test]
async fn invalid_json_is_rejected_and_a_byte_order_mark_or_empty_parameter_is_accepted() {
    let client = Client::start().await;
    for body in [&b"{\"type\": 1, "[..], b"\xff", b"{} {}"] {
        client.send("POST /v1/events", &[], body.to_vec()).await.assert_problem(400, "request.malformed");
    }
    let body = format!("\u{feff}\r\n{:#}\r\n", build_event()).replace('\n', "\r\n");
    client.send("POST /v1/events", &[], body).await.assert_status(202);
    client.get_json("/v1/webhook-events?type=&created_since=&limit=&cursor=").await;
}

#[tokio::test]
async fn reading_stops_when_a_body_exceeds_its_limit() {
    let (client, chunk_count) = (Client::start().await, Arc::new(AtomicUsize::new(0)));
    let counter = Arc::clone(&chunk_count);
    let chunks = stream::repeat(Ok::<_, Infallible>(vec![b' '; 1024]));
    let body = Body::from_stream(chunks.inspect(move |_| _ = counter.fetch_add(1, Relaxed)));
    client.send("POST /v1/events", &[], body).await.assert_problem(413, "request.too_large");
    assert!(chunk_count.load(Relaxed) < 1300);

    let arrays = "[".repeat(200_000) + &"]".repeat(200_000);
    let deeply_nested = format!(r#"{{"type":"a.b","object":{{"type":"a","id":"b"}},"data":{{"a":{arrays}}}}}"#);
    client.send("POST /v1/events", &[], deeply_nested).await.assert_problem(413, "request.too_large");
}

#[tokio::test(start_paused = true)]
async fn slow_bodies_time_out_and_are_rejected_when_the_quota_is_full() {
    let client = Client::start().await;
    let build_stalled_body = || Body::from_stream(stream::pending::<Result<Vec<u8>, Infallible>>());
    let responses = join_all((0..8).map(|_| client.send("POST /v1/events/batch", &[], build_stalled_body()))).await;
    responses[0].assert_problem(408, "request.timeout");
    responses[7].assert_problem(503, "unavailable");
    client.send_json("POST /v1/events", build_event()).await.assert_status(202);
}
