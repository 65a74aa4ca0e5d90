//! An in-process TLS tunnel, for connections that must trust only `sslrootcert`.
//!
//! sqlx 0.9 always trusts the public roots as well as that file, and accepts neither a TLS configuration nor a socket.
//! So it connects in plain text to a loopback port, and the tunnel makes the TLS connection to the server.
//!
//! Other processes can reach that port, and must not use the client certificate. sqlx is therefore given a database
//! name that starts with a random token. The tunnel closes a connection without the token, and otherwise removes it.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, split};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::task::AbortOnDropHandle;

use super::parameters::CONNECT_TIMEOUT;
use crate::error::{OpenError, reject_parameter};

/// The protocol's `SSLRequest` message: its length and its code, 80877103.
const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];
/// The server's own limit for a startup message.
const MAX_STARTUP_BYTES: usize = 10_000;
const LENGTH_BYTES: usize = 4;
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Connection options, which are valid only while this value lives because they may point to its tunnel.
pub(crate) struct ConnectTarget {
    pub(crate) options: PgConnectOptions,
    _tunnel: Option<Tunnel>,
}

/// Accepts connections until it is dropped. An open connection lasts until either side closes it.
struct Tunnel {
    /// Keeps the port bound even if the task's runtime stops, so that no other process can receive sqlx's connections.
    _listener: Arc<TcpListener>,
    _accept_task: AbortOnDropHandle<()>,
}

struct Upstream {
    host: String,
    port: u16,
    server_name: ServerName<'static>,
    tls_connector: TlsConnector,
    token: String,
}

impl ConnectTarget {
    pub(super) fn new(options: PgConnectOptions) -> Self {
        Self { options, _tunnel: None }
    }

    /// Starts a tunnel to the server in `options`, and returns a target that connects through it.
    pub(super) async fn start_tunnel(
        options: PgConnectOptions,
        hostaddr: Option<IpAddr>,
        config: ClientConfig,
    ) -> Result<Self, OpenError> {
        let host = options.get_host().trim_matches(['[', ']']).to_owned();
        let upstream = Upstream {
            host: hostaddr.map_or_else(|| host.clone(), |address| address.to_string()),
            port: options.get_port(),
            server_name: host.try_into().map_err(|_| reject_parameter("host", "must be one DNS name or IP address"))?,
            tls_connector: Arc::new(config).into(),
            token: format!("{:032x}", rand::random::<u128>()),
        };
        let listener = Arc::new(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(sqlx::Error::Io)?);
        let address = listener.local_addr().map_err(sqlx::Error::Io)?;
        // The server reads an empty database name as none.
        let database = format!("{}{}", upstream.token, options.get_database().unwrap_or_default());
        let options =
            options.hostaddr(address.ip()).port(address.port()).database(&database).ssl_mode(PgSslMode::Disable);
        let accept_task = tokio::spawn(accept_connections(Arc::clone(&listener), Arc::new(upstream)));
        let tunnel = Tunnel { _listener: listener, _accept_task: AbortOnDropHandle::new(accept_task) };
        Ok(Self { options, _tunnel: Some(tunnel) })
    }
}

async fn accept_connections(listener: Arc<TcpListener>, upstream: Arc<Upstream>) {
    loop {
        match listener.accept().await {
            // sqlx sees a forwarding error as a closed connection, and reports it.
            Ok((client, _)) => drop(tokio::spawn(Arc::clone(&upstream).forward_connection(client))),
            Err(error) => {
                tracing::warn!(%error, "the TLS tunnel to Postgres failed to accept a connection");
                sleep(ACCEPT_RETRY_DELAY).await;
            }
        }
    }
}

impl Upstream {
    async fn forward_connection(self: Arc<Self>, mut client: TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        let startup_body = timeout(CONNECT_TIMEOUT, self.read_startup_body(&mut client)).await??;
        let server = match timeout(CONNECT_TIMEOUT, self.connect_server(&startup_body)).await? {
            Ok(server) => server,
            Err(error) => return client.write_all(&encode_error_response(&error)?).await,
        };
        let ((mut from_client, mut to_client), (mut from_server, mut to_server)) = (client.split(), split(server));
        // The protocol has no half-close, and waiting for an unresponsive server to close would leak the socket.
        tokio::select! {
            result = copy(&mut from_client, &mut to_server) => result.map(drop),
            result = copy(&mut from_server, &mut to_client) => result.map(drop),
        }
    }

    /// Returns the client's startup message without its length and the token.
    async fn read_startup_body(&self, client: &mut TcpStream) -> io::Result<Vec<u8>> {
        let length = usize::try_from(client.read_u32().await?).map_err(io::Error::other)?;
        if !(LENGTH_BYTES..=MAX_STARTUP_BYTES).contains(&length) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut body = vec![0; length - LENGTH_BYTES];
        client.read_exact(&mut body).await?;
        let token = self.token.as_bytes();
        let index =
            body.windows(token.len()).position(|window| window == token).ok_or(io::ErrorKind::PermissionDenied)?;
        body.drain(index..index + token.len());
        Ok(body)
    }

    async fn connect_server(&self, startup_body: &[u8]) -> io::Result<TlsStream<TcpStream>> {
        let mut socket = TcpStream::connect((self.host.as_str(), self.port)).await?;
        socket.set_nodelay(true)?;
        socket.write_all(&SSL_REQUEST).await?;
        // The read is unbuffered, so plain text that follows this byte fails the handshake.
        if socket.read_u8().await? != b'S' {
            return Err(io::Error::other("the server does not support TLS"));
        }
        let mut server = self.tls_connector.connect(self.server_name.clone(), socket).await?;
        server.write_all(&prepend_length(startup_body)?).await?;
        server.flush().await?;
        Ok(server)
    }
}

/// Encodes an `ErrorResponse` with SQLSTATE 08001 (unable to connect), so that sqlx's error states the cause.
fn encode_error_response(error: &io::Error) -> io::Result<Vec<u8>> {
    let fields = format!("SFATAL\0VFATAL\0C08001\0Mthe TLS connection failed: {error}\0\0");
    Ok([b"E".to_vec(), prepend_length(fields.as_bytes())?].concat())
}

fn prepend_length(body: &[u8]) -> io::Result<Vec<u8>> {
    let length = u32::try_from(LENGTH_BYTES + body.len()).map_err(io::Error::other)?;
    Ok([&length.to_be_bytes(), body].concat())
}

#[cfg(test)]
mod tests {
    use hookwright::internal::format_error_chain;
    use sqlx::ConnectOptions;

    use super::*;

    #[tokio::test]
    async fn only_a_connection_with_the_token_reaches_the_server() {
        let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let options =
            PgConnectOptions::new_without_pgpass().host("127.0.0.1").port(server.local_addr().unwrap().port());
        let config = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let config = config.with_safe_default_protocol_versions().unwrap();
        let config = config.with_root_certificates(rustls::RootCertStore::empty()).with_no_client_auth();
        let ConnectTarget { options, _tunnel } = ConnectTarget::start_tunnel(options, None, config).await.unwrap();

        let without_token = options.clone().database("postgres");
        tokio::select! {
            _ = server.accept() => panic!("a connection without the token was forwarded"),
            result = without_token.connect() => assert!(matches!(result, Err(sqlx::Error::Io(_)))),
        }
        let decline_tls = async {
            let (mut socket, _) = server.accept().await.unwrap();
            assert_eq!(socket.read_u64().await.unwrap().to_be_bytes(), SSL_REQUEST);
            socket.write_all(b"N").await.unwrap();
        };
        let error = format_error_chain(&tokio::join!(options.connect(), decline_tls).0.unwrap_err());
        assert!(error.contains("does not support TLS"), "{error}");
    }
}
