//! A real HTTPS receiver on loopback.

use std::convert::Infallible;
use std::fmt;
use std::io::Write;
use std::sync::Arc;

use bytes::Bytes;
use hookwright::Settings;
use http_body_util::{BodyExt, Empty};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::TokioIo;
use tempfile::NamedTempFile;
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::{ServerConfig, crypto};

/// An HTTPS server on loopback with a self-signed certificate. It stops on drop.
#[derive(Debug)]
pub struct LocalReceiver {
    port: u16,
    certificate: NamedTempFile,
    _server: JoinSet<()>,
}

/// A request received by a [`LocalReceiver`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReceivedRequest {
    /// The URL's path, without the leading slash.
    pub path: String,
    /// The headers.
    pub headers: HeaderMap,
    /// The body.
    pub body: Bytes,
}

impl ReceivedRequest {
    /// Parses the value of `header` as an integer.
    ///
    /// # Panics
    /// If the header is missing or is not an integer.
    pub fn parse_header(&self, header: &str) -> u64 {
        self.headers[header].to_str().unwrap().parse().unwrap()
    }
}

impl LocalReceiver {
    /// Starts a receiver that responds to each request with the HTTP status that `handler` returns.
    ///
    /// # Panics
    /// If binding the socket or writing the certificate file fails.
    pub async fn start<F>(handler: impl Fn(ReceivedRequest) -> F + Clone + Send + Sync + 'static) -> Self
    where
        F: Future<Output = u16> + Send + 'static,
    {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into(), "localhost".into()]).unwrap();
        let mut certificate = NamedTempFile::new().unwrap();
        certificate.write_all(identity.cert.pem().as_bytes()).unwrap();
        let config = ServerConfig::builder_with_provider(Arc::new(crypto::aws_lc_rs::default_provider()));
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = config.with_single_cert(vec![identity.cert.der().clone()], identity.signing_key.into()).unwrap();

        // Hundreds of simultaneous connections overflow the default backlog, and a dropped SYN is resent after 1 s.
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let listener = socket.listen(4096).unwrap();
        let (port, mut server) = (listener.local_addr().unwrap().port(), JoinSet::new());
        server.spawn(accept_connections(listener, Arc::new(config).into(), handler));
        Self { port, certificate, _server: server }
    }

    /// Returns the URL of `path` on this receiver.
    pub fn get_url(&self, path: impl fmt::Display) -> String {
        format!("https://127.0.0.1:{}/{path}", self.port)
    }

    /// Changes `settings` to allow loopback addresses and to trust this receiver's certificate.
    pub fn configure_network(&self, settings: &mut Settings) {
        settings.network.allow_local_receivers();
        settings.network.extra_ca = Some(self.certificate.path().into());
    }
}

async fn accept_connections<F: Future<Output = u16> + Send + 'static>(
    listener: TcpListener,
    tls: TlsAcceptor,
    handler: impl Fn(ReceivedRequest) -> F + Clone + Send + Sync + 'static,
) {
    let mut connections = JoinSet::new();
    loop {
        let (socket, _) = listener.accept().await.unwrap();
        socket.set_nodelay(true).unwrap();
        let (tls, handler) = (tls.clone(), handler.clone());
        while connections.try_join_next().is_some() {}
        connections.spawn(async move {
            let Ok(stream) = tls.accept(socket).await else { return };
            let service = service_fn(|request| handle_request(request, &handler));
            _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
        });
    }
}

async fn handle_request<F: Future<Output = u16>>(
    request: Request<Incoming>,
    handler: &impl Fn(ReceivedRequest) -> F,
) -> Result<Response<Empty<Bytes>>, Infallible> {
    let (head, body) = request.into_parts();
    let path = head.uri.path()[1..].into();
    let status = match body.collect().await {
        Ok(body) => handler(ReceivedRequest { path, headers: head.headers, body: body.to_bytes() }).await,
        Err(_) => 400,
    };
    Ok(Response::builder().status(status).body(Empty::new()).unwrap())
}
