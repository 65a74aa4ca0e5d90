//! The program under limits on memory and open files.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use hookwright_conformance::LocalReceiver;
use serde_json::{Value, json};

use crate::process::{
    ONE_MINUTE, Process, TOKEN, build_event, build_serve_command, derive_command, send_request, trust_receiver,
    wait_until,
};

/// Starts the server of `command` under `limit`, which is given as the arguments of `ulimit`.
fn start_with_ulimit(command: &Command, limit: &str) -> Process {
    let mut shell = derive_command(command, "/bin/sh");
    shell.args(["-c", &format!("ulimit {limit} && exec \"$@\""), "sh"]);
    Process::start_server(shell.arg(command.get_program()).args(command.get_args()))
}

/// A listener that nothing reads from is an unresponsive receiver: the kernel accepts connections up to its backlog.
fn get_url(listener: &TcpListener) -> String {
    format!("http://{}/", listener.local_addr().unwrap())
}

fn build_event_of_size(text_length: usize) -> Value {
    json!({"type": "card.updated", "object": {"type": "card", "id": "c1"}, "data": {"text": "x".repeat(text_length)}})
}

/// Runs `task` for each index in `0..count`, on 16 threads.
fn run_in_parallel(count: usize, task: impl Fn(usize) + Sync) {
    let next_index = AtomicUsize::new(0);
    let take_index = || Some(next_index.fetch_add(1, Relaxed)).filter(|&index| index < count);
    thread::scope(|scope| (0..16).for_each(|_| _ = scope.spawn(|| std::iter::from_fn(take_index).for_each(&task))));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_healthy_endpoint_is_served_beside_5000_unresponsive_ones_within_1024_open_files() {
    let (request_sender, mut requests) = tokio::sync::mpsc::unbounded_channel();
    let handler = move |request| std::future::ready(request_sender.send(request).map_or(500, |()| 200));
    let receiver = LocalReceiver::start(handler).await;
    let (directory, unresponsive) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let mut command = build_serve_command(directory.path(), "memory:");
    trust_receiver(&mut command, &receiver);
    // No attempt times out during the test, so the healthy endpoint can't depend on another's socket being released.
    command.env("HOOKWRIGHT_DELIVERY__TIMEOUT", "1h").env("HOOKWRIGHT_DELIVERY__LEASE", "2h");
    let server = start_with_ulimit(&command, "-n 1024");
    let healthy_path = server.create_endpoint(&receiver.get_url("healthy"), json!({}));
    let mut publish_and_receive = async || {
        server.post("/v1/events", build_event());
        tokio::time::timeout(ONE_MINUTE, requests.recv()).await.unwrap().unwrap()
    };
    publish_and_receive().await;

    run_in_parallel(250, |org| {
        let post = |path, body| server.call_api("POST", path, Some(&format!("unresponsive {org}")), body);
        (0..20).for_each(|_| _ = post("/v1/webhooks", json!({"url": get_url(&unresponsive), "events": ["*"]})));
        post("/v1/events", build_event());
    });
    for sequence in 2..=50 {
        let request = publish_and_receive().await;
        assert_eq!((request.parse_header("x-kb-sequence"), request.parse_header("x-kb-attempt")), (sequence, 1));
    }
    assert_eq!(server.get(&healthy_path)["consecutive_failures"], 0);
    assert_eq!(server.call_api("GET", "/v1/operator/endpoints", None, Value::Null)["data"], json!([]));
}

#[cfg(target_os = "linux")]
#[test]
fn a_thousand_unresponsive_endpoints_with_a_1_mb_event_use_under_256_mib() {
    let (directory, unresponsive) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let mut command = build_serve_command(directory.path(), "redb:hooks.redb");
    command.env("HOOKWRIGHT_DELIVERY__TIMEOUT", "1h").env("HOOKWRIGHT_DELIVERY__LEASE", "2h");
    let server = Process::start_server(command.env("HOOKWRIGHT_LIMITS__ENDPOINTS", "1000"));
    run_in_parallel(1000, |_| _ = server.create_endpoint(&get_url(&unresponsive), json!({})));
    server.post("/v1/events", build_event_of_size(1_000_000));

    // Accepts connections without responding, until none arrives for 5 s.
    let (connection_sender, connections) = std::sync::mpsc::channel();
    thread::spawn(move || unresponsive.incoming().try_for_each(|connection| connection_sender.send(connection)));
    let mut open_connections = vec![connections.recv_timeout(ONE_MINUTE).unwrap()];
    open_connections.extend(std::iter::from_fn(|| connections.recv_timeout(Duration::from_secs(5)).ok()));
    let peak_mib = server.read_peak_memory_mib();
    assert!(peak_mib < 256, "{peak_mib} MiB with {} requests in flight", open_connections.len());
}

/// Returns the response's status code. The server may respond and stop reading before the whole request is written.
fn send_raw_request(server: &Process, target: &str, headers: &str, body: &[u8], chunked: bool) -> u16 {
    let mut socket = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    let framing = match chunked {
        true => format!("transfer-encoding: chunked\r\n\r\n{:x}", body.len()),
        false => format!("content-length: {}\r\n", body.len()),
    };
    let head = format!("{target} HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {TOKEN}\r\n{headers}{framing}\r\n");
    let (mut writer, mut status) = (socket.try_clone().unwrap(), [0; 12]);
    thread::scope(|scope| {
        let parts = [head.as_bytes(), body, if chunked { b"\r\n0\r\n\r\n" } else { b"" }];
        scope.spawn(move || parts.iter().try_for_each(|part| writer.write_all(part)));
        socket.read_exact(&mut status).unwrap();
        _ = socket.shutdown(std::net::Shutdown::Both);
    });
    str::from_utf8(&status[9..]).unwrap().parse().unwrap()
}

#[test]
fn input_of_ten_times_each_limit_is_rejected_under_a_memory_limit() {
    let directory = tempfile::tempdir().unwrap();
    let server = start_with_ulimit(&build_serve_command(directory.path(), "redb:hooks.redb"), "-d 262144");
    let set_field = |mut base: Value, field: &str, value: Value| {
        base[field] = value;
        base.to_string()
    };
    let build_endpoint = |field, value| set_field(json!({"url": "http://127.0.0.1:1/", "events": ["*"]}), field, value);
    let deeply_nested = set_field(build_event(), "data", json!({"a": "DEEP"}))
        .replace("\"DEEP\"", &("[".repeat(640) + &"]".repeat(640)));
    let headers: HashMap<_, _> = (0..200).map(|index| (format!("x-{index}"), "v")).collect();
    let large_events = vec![build_event_of_size(1_000_000).to_string(); 84].join(",");
    let body_cases = [
        ("/v1/events", build_event_of_size(10 << 20).to_string(), 413),
        ("/v1/events", deeply_nested, 413),
        ("/v1/events", set_field(build_event(), "type", json!(format!("a.{}", "b".repeat(1280)))), 422),
        ("/v1/events", set_field(build_event(), "tags", json!(vec!["t"; 1000])), 422),
        ("/v1/events/batch", json!({"events": vec![build_event(); 10_000]}).to_string(), 413),
        ("/v1/events/batch", format!("{{\"events\":[{large_events}]}}"), 413),
        ("/v1/webhooks", build_endpoint("url", json!(format!("http://127.0.0.1:1/{}", "a".repeat(20_480)))), 422),
        ("/v1/webhooks", build_endpoint("events", json!(vec!["*"; 1000])), 422),
        ("/v1/webhooks", build_endpoint("secret", json!(format!("whsec_{}", "A".repeat(856)))), 422),
        ("/v1/webhooks", build_endpoint("headers", json!(headers)), 422),
    ];
    for ((path, body, expected), chunked) in body_cases.iter().flat_map(|case| [(case, false), (case, true)]) {
        let status = send_raw_request(&server, &format!("POST {path}"), "x-org-id: 1\r\n", body.as_bytes(), chunked);
        assert_eq!(status, *expected, "{path} {body:.100}");
    }
    let header_cases = [
        ("POST /v1/events", format!("x-org-id: {}\r\n", "1".repeat(1280)), 400),
        ("POST /v1/events", format!("x-org-id: 1\r\nidempotency-key: {}\r\n", "k".repeat(2560)), 422),
        ("POST /v1/events", format!("x-org-id: 1\r\nx-filler: {}\r\n", "f".repeat(4 << 20)), 431),
        ("GET /v1/webhook-events?limit=2000", "x-org-id: 1\r\n".into(), 422),
    ];
    for (target, headers, expected) in header_cases {
        let status = send_raw_request(&server, target, &headers, build_event().to_string().as_bytes(), false);
        assert_eq!(status, expected, "{headers:.60}");
    }
    assert_eq!(server.get("/v1/webhook-events")["data"], json!([]));
    server.post("/v1/events", build_event());
}

#[test]
fn one_organisations_flood_gets_503_while_another_can_publish() {
    let directory = tempfile::tempdir().unwrap();
    let server = start_with_ulimit(&build_serve_command(directory.path(), "redb:hooks.redb"), "-d 262144");
    let headers = format!("host: x\r\nauthorization: Bearer {TOKEN}\r\nx-org-id: 2\r\ncontent-length: 8000000");
    let head = format!("POST /v1/events/batch HTTP/1.1\r\n{headers}\r\n\r\n");
    let statuses = Arc::new(Mutex::new(Vec::new()));
    for _ in 0..100 {
        let mut socket = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
        let (mut writer, statuses) = (socket.try_clone().unwrap(), Arc::clone(&statuses));
        let mut incomplete_request = std::io::Cursor::new(head.clone()).chain(std::io::repeat(b' ').take(7_999_999));
        thread::spawn(move || std::io::copy(&mut incomplete_request, &mut writer));
        thread::spawn(move || {
            let mut status = [0; 12];
            socket.read_exact(&mut status).map(|()| statuses.lock().unwrap().push(status))
        });
    }
    let (url, mut published_count) = (format!("{}/v1/events", server.url), 0);
    wait_until("90 responses to the flood", || {
        send_request("POST", &url, &[("x-org-id", "1")], &build_event_of_size(100_000), ONE_MINUTE).unwrap();
        published_count += usize::from(statuses.lock().unwrap().is_empty());
        thread::sleep(Duration::from_millis(100));
        statuses.lock().unwrap().len() >= 90
    });
    assert!(published_count >= 5, "only {published_count} events were published before the first 503");
    assert!(statuses.lock().unwrap().iter().all(|status| status == b"HTTP/1.1 503"));
}
