//! Opens TCP and TLS connections to addresses that the guard has validated. It does no DNS lookup.

use std::future::{Ready, ready};
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use async_trait::async_trait;
use http::Uri;
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioIo;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tower_service::Service;

use super::{RequestError, RequestResult};
use crate::error::{Error, Result};
use crate::model::EndpointUrl;

pub(super) type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;

#[async_trait]
pub(crate) trait Connector: Send + Sync + 'static {
    /// Connects to one of `addresses`. `timeout` applies to all of them together.
    async fn connect(&self, addresses: Vec<SocketAddr>, timeout: Duration) -> RequestResult<TcpStream>;
}

/// Tries the addresses of each IP family in order, and the two families concurrently (Happy Eyeballs).
pub(crate) struct TcpConnector;

#[async_trait]
impl Connector for TcpConnector {
    async fn connect(&self, addresses: Vec<SocketAddr>, timeout: Duration) -> RequestResult<TcpStream> {
        // `EADDRNOTAVAIL` means local port exhaustion. For IPv6 it can also mean that this host has no address.
        let port_exhaustion_code = addresses.iter().all(SocketAddr::is_ipv4).then_some(libc::EADDRNOTAVAIL);
        let mut connector = HttpConnector::new_with_resolver(OneShotService(Some(addresses.into_iter())));
        connector.set_nodelay(true);
        connector.set_connect_timeout(Some(timeout));
        // With a placeholder host and no port, `HttpConnector` uses the resolver's socket addresses unchanged.
        let result = connector.call(Uri::from_static("http://checked")).await.map(TokioIo::into_inner);
        result.map_err(|error| RequestError::classify("connection failed", &error, port_exhaustion_code.as_slice()))
    }
}

/// Performs the TLS handshake if `url` is `https`. Otherwise returns the plain stream.
pub(super) async fn start_tls(socket: TcpStream, url: &EndpointUrl, tls: Arc<ClientConfig>) -> RequestResult<Stream> {
    let origin = url.origin.parse().map_err(|error| RequestError::from_error("invalid host name", &error))?;
    let mut connector = HttpsConnector::from((OneShotService(Some(TokioIo::new(socket))), tls));
    connector.call(origin).await.map_err(|error| RequestError::from_error("TLS handshake failed", &*error))
}

/// Passes the crypto provider explicitly: a host may link several, and the engine installs no global default.
pub(super) fn create_tls_config(extra_ca: Option<&Path>) -> Result<ClientConfig> {
    let mut roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() };
    if let Some(path) = extra_ca {
        add_pem_file(&mut roots, path)
            .map_err(|error| Error::invalid("network.extra_ca", format!("{}: {error}", path.display())))?;
    }
    let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions().map_err(|error| Error::invalid("network", error))?;
    let mut config = builder.with_root_certificates(roots).with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".into()];
    Ok(config)
}

fn add_pem_file(roots: &mut RootCertStore, path: &Path) -> Result<(), Box<dyn std::error::Error>> {
    let text = std::fs::read_to_string(path)?;
    let initial_count = roots.len();
    for certificate in CertificateDer::pem_slice_iter(text.trim_start_matches('\u{feff}').as_bytes()) {
        roots.add(certificate?)?;
    }
    if roots.len() == initial_count { Err("contains no PEM certificate".into()) } else { Ok(()) }
}

/// A `Service` that ignores its request and returns a prepared value, once.
#[derive(Clone)]
struct OneShotService<T>(Option<T>);

impl<Request, T> Service<Request> for OneShotService<T> {
    type Response = T;
    type Error = io::Error;
    type Future = Ready<io::Result<T>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Request) -> Self::Future {
        ready(self.0.take().ok_or_else(|| io::Error::other("the service was called twice")))
    }
}
