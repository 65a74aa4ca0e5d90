//! The real HTTP client, tested against servers on loopback.

use std::sync::atomic::AtomicUsize;

use hookwright::{Attempt, EndpointId, NewEndpoint, NewEvent, Org, Settings};
use hookwright_conformance::LocalReceiver;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;

use crate::fixture::*;

const OK_RESPONSE: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";

/// An endpoint of an engine that uses the real HTTP client.
struct LocalEndpoint {
    org: Org,
    id: EndpointId,
}

impl LocalEndpoint {
    async fn create(url: &str, configure: impl FnOnce(&mut Settings)) -> Self {
        let builder = create_builder(MemoryStore::new()).configure(|settings| settings.network.allow_local_receivers());
        let org = builder.configure(configure).start().await.unwrap().org(1);
        Self { id: org.create_endpoint(NewEndpoint::new(url, ["*"])).await.unwrap().id, org }
    }

    async fn send_test(&self) -> Attempt {
        self.org.test_endpoint(self.id).await.unwrap()
    }
}

async fn send_test_to(url: &str, configure: impl FnOnce(&mut Settings)) -> Attempt {
    LocalEndpoint::create(url, configure).await.send_test().await
}

struct Peer(BufReader<TcpStream>);

impl Peer {
    /// Reads a request and returns its head, or `None` if the connection was closed.
    async fn read_request(&mut self) -> Option<String> {
        let head = self.read_head().await?;
        self.read_body(&head).await.map(|()| head)
    }

    async fn read_head(&mut self) -> Option<String> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            self.0.read_line(&mut head).await.ok().filter(|&read| read > 0)?;
        }
        Some(head)
    }

    async fn read_body(&mut self, head: &str) -> Option<()> {
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "))?.parse().ok()?;
        self.0.read_exact(&mut vec![0; length]).await.ok().map(drop)
    }

    async fn send_bytes(&mut self, bytes: &[u8]) -> bool {
        self.0.write_all(bytes).await.is_ok()
    }
}

struct Server {
    url: String,
    connection_count: Arc<AtomicUsize>,
}

/// Starts a server that runs `serve` for each connection.
async fn start_server<F: Future<Output = ()> + Send + 'static>(serve: impl Fn(Peer) -> F + Send + 'static) -> Server {
    let (listener, counter) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(AtomicUsize::new(0)));
    let (url, connection_count) = (format!("http://{}/hooks?a=b", listener.local_addr().unwrap()), counter.clone());
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            counter.fetch_add(1, Relaxed);
            tokio::spawn(serve(Peer(BufReader::new(socket))));
        }
    });
    Server { url, connection_count }
}

/// On each connection, responds 200 to the first request, sends `last_bytes` after the second, and closes.
async fn start_closing_server(last_bytes: &'static [u8]) -> Server {
    let serve = move |mut peer: Peer| async move {
        for response in [OK_RESPONSE, last_bytes] {
            _ = peer.read_request().await.is_some() && peer.send_bytes(response).await;
        }
    };
    start_server(serve).await
}

#[tokio::test]
async fn tls_is_verified_against_the_extra_ca_even_with_a_bom_and_crlf() {
    let receiver = LocalReceiver::start(|_| async { 204 }).await;
    let url = receiver.get_url("hooks");
    assert!(send_test_to(&url, |_| {}).await.error.unwrap().starts_with("TLS handshake failed"));
    assert!(send_test_to(&url, |settings| receiver.configure_network(settings)).await.succeeded());

    let pem_file = tempfile::NamedTempFile::new().unwrap();
    let use_windows_encoding = |settings: &mut Settings| {
        receiver.configure_network(settings);
        let pem = std::fs::read_to_string(settings.network.extra_ca.replace(pem_file.path().into()).unwrap()).unwrap();
        std::fs::write(pem_file.path(), format!("\u{feff}{}\r\n", pem.replace('\n', "\r\n"))).unwrap();
    };
    assert!(send_test_to(&url, use_windows_encoding).await.succeeded());
}

#[tokio::test]
async fn a_connection_is_reused_and_a_redirect_is_not_followed() {
    const REDIRECT: &[u8] =
        b"HTTP/1.1 307 Elsewhere\r\nlocation: /other\r\ntransfer-encoding: chunked\r\n\r\n2\r\nno\r\n0\r\n\r\n";
    let serve = async |mut peer: Peer| {
        while let Some(head) = peer.read_request().await {
            assert!(head.starts_with("POST /hooks?a=b HTTP/1.1\r\n") && head.contains("host: 127.0.0.1:"), "{head}");
            peer.send_bytes(REDIRECT).await;
        }
    };
    let server = start_server(serve).await;
    let endpoint = LocalEndpoint::create(&server.url, |_| {}).await;
    for _ in 0..3 {
        let attempt = endpoint.send_test().await;
        assert_eq!((attempt.status_code, attempt.response_body.as_deref()), (Some(307), Some("no")));
    }
    assert_eq!(server.connection_count.load(Relaxed), 1);
}

#[tokio::test]
async fn a_reused_connection_that_closes_before_the_response_is_not_a_failure() {
    let server = start_closing_server(b"").await;
    let endpoint = LocalEndpoint::create(&server.url, |_| {}).await;
    for _ in 0..3 {
        assert!(endpoint.send_test().await.succeeded());
    }
    assert_eq!(server.connection_count.load(Relaxed), 3);
}

#[tokio::test]
async fn a_connection_that_closes_during_a_response_or_on_first_use_is_a_failure() {
    let endpoint = LocalEndpoint::create(&start_closing_server(b"HTTP/1.1 2").await.url, |_| {}).await;
    assert!(endpoint.send_test().await.succeeded());
    assert!(endpoint.send_test().await.error.is_some());

    let server = start_server(async |mut peer: Peer| _ = peer.read_request().await).await;
    assert!(send_test_to(&server.url, |_| {}).await.error.is_some());
    assert_eq!(server.connection_count.load(Relaxed), 1);
}

#[tokio::test]
async fn an_unresponsive_server_times_out_also_during_the_tls_handshake() {
    let url = start_server(async |mut peer: Peer| _ = peer.0.read_to_end(&mut Vec::new()).await).await.url;
    for url in [url.clone(), url.replace("http", "https")] {
        let attempt = send_test_to(&url, |settings| settings.delivery.timeout = SECOND / 10).await;
        assert!(attempt.error.unwrap().starts_with("timeout"));
    }
}

#[tokio::test]
async fn an_endless_stalled_or_truncated_response_body_does_not_change_the_outcome() {
    const HEAD: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-length: 99999999999\r\n\r\nx";
    for (mode, stored_length) in [("endless", 1024), ("stalled", 1), ("truncated", 1)] {
        let serve = move |mut peer: Peer| async move {
            _ = peer.read_request().await.is_some() && peer.send_bytes(HEAD).await;
            while mode == "endless" && peer.send_bytes(&[b'x'; 4096]).await {}
            _ = mode == "stalled" && peer.read_request().await.is_some();
        };
        let attempt = send_test_to(&start_server(serve).await.url, |_| {}).await;
        assert_eq!(attempt.status_code, Some(200), "{mode}");
        assert_eq!(attempt.response_body, Some("x".repeat(stored_length)), "{mode}");
    }
}

#[tokio::test]
async fn unresponsive_endpoints_leave_sockets_for_a_healthy_one() {
    let (sender, mut paths) = mpsc::unbounded_channel();
    let receiver = LocalReceiver::start(move |request| {
        _ = sender.send(request.path.clone());
        async move { if request.path == "healthy" { 200 } else { std::future::pending().await } }
    })
    .await;
    let configure = |settings: &mut Settings| {
        receiver.configure_network(settings);
        (settings.network.max_sockets, settings.delivery.timeout, settings.delivery.lease) = (Some(4), DAY, DAY * 2);
    };
    let org = LocalEndpoint::create(&receiver.get_url("healthy"), configure).await.org;
    org.publish(build_card()).await.unwrap();
    assert_eq!(paths.recv().await.unwrap(), "healthy");

    for _ in 0..10 {
        org.create_endpoint(NewEndpoint::new(receiver.get_url("unresponsive"), ["*"])).await.unwrap();
    }
    org.publish_batch(vec![build_card(); 50]).await.unwrap();
    let (mut healthy_count, mut unresponsive_count) = (0, 0);
    while healthy_count < 50 {
        let path = tokio::time::timeout(MINUTE, paths.recv()).await.unwrap().unwrap();
        *if path == "healthy" { &mut healthy_count } else { &mut unresponsive_count } += 1;
    }
    assert!(unresponsive_count <= 3, "{unresponsive_count}");
}

/// Starts a server that responds to one request per connection with `parts`, `delay` apart. Returns its URL.
async fn start_slow_server(parts: Vec<Vec<u8>>, delay: Duration) -> String {
    let serve = move |mut peer: Peer| {
        let parts = parts.clone();
        async move {
            peer.read_request().await;
            for part in parts {
                peer.send_bytes(&part).await;
                sleep(delay).await;
            }
        }
    };
    start_server(serve).await.url
}

#[tokio::test]
async fn a_slow_response_head_times_out_and_a_slow_response_body_does_not() {
    let split_bytes = |text: &[u8]| text.iter().map(|&byte| vec![byte]).collect::<Vec<_>>();
    let head = b"HTTP/1.1 200 OK\r\ncontent-length: 500\r\n\r\n";
    let slow_head = start_slow_server(split_bytes(head), SECOND / 10).await;
    let slow_body = start_slow_server([vec![head.into()], split_bytes(&[b'x'; 500])].concat(), SECOND / 10).await;
    let send_test = async |url| send_test_to(url, |settings| settings.delivery.timeout = SECOND * 2).await;
    let (slow_head, slow_body) = tokio::join!(send_test(&slow_head), send_test(&slow_body));
    assert!(slow_head.error.unwrap().starts_with("timeout"));
    assert!(slow_body.succeeded() && slow_body.response_body.unwrap().len() < 500);
}

#[tokio::test]
async fn a_malformed_2xx_is_a_success_and_an_oversized_head_is_a_failure() {
    let send_with_response = async |headers: &[u8], body: &[u8]| {
        let response = [b"HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 \xff\r\n", headers, b"\r\n", body].concat();
        send_test_to(&start_slow_server(vec![response], Duration::ZERO).await, |_| {}).await
    };
    for headers in [&b"a: b\r\n".repeat(200)[..], b"a: folded\r\n line\r\n", b"no colon\r\n", b"a: \xff\xfe\r\n"] {
        assert_eq!(send_with_response(headers, b"\0\xff!").await.response_body.as_deref(), Some("\0\u{fffd}!"));
    }
    assert!(send_with_response(&[b"a: ", &vec![b'b'; 10 << 20][..], b"\r\n"].concat(), b"").await.error.is_some());
}

#[tokio::test]
async fn a_receiver_that_responds_before_reading_still_gets_the_whole_body() {
    let closing_response = b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";
    for response in [OK_RESPONSE, b"HTTP/1.1 204 No Content\r\n\r\n", closing_response] {
        let (sender, mut bodies) = mpsc::unbounded_channel();
        let serve = move |mut peer: Peer| {
            let sender = sender.clone();
            async move {
                let head = peer.read_head().await.unwrap();
                peer.send_bytes(response).await;
                sleep(SECOND / 10).await;
                sender.send(peer.read_body(&head).await).unwrap();
            }
        };
        // The body must be larger than the socket buffers.
        let configure = |settings: &mut Settings| settings.limits.data_bytes = 32 << 20;
        let org = LocalEndpoint::create(&start_server(serve).await.url, configure).await.org;
        let data = serde_json::json!({"text": "x".repeat(16 << 20)});
        org.publish(NewEvent::new("card.updated", ("card", "c1"), &data).unwrap()).await.unwrap();
        assert_eq!(tokio::time::timeout(MINUTE, bodies.recv()).await.unwrap().unwrap(), Some(()));
    }
}

#[tokio::test]
async fn a_connection_that_was_closed_while_idle_is_not_a_failure() {
    let url = start_slow_server(vec![OK_RESPONSE.into()], Duration::ZERO).await;
    let endpoint = LocalEndpoint::create(&url, |_| {}).await;
    for delay in [0, 1, 50] {
        sleep(Duration::from_millis(delay)).await;
        assert!(endpoint.send_test().await.succeeded());
    }
}
