//! The HTTP client. It never follows redirects, and connects only to addresses that the guard has just validated.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http::header::HOST;
use http::{Method, Request};
use http_body_util::Full;
use rustls::ClientConfig;
use tokio::time::{Instant, timeout_at};

use super::connection::Connection;
use super::connector::{Connector, create_tls_config, start_tls};
use super::pool::Pool;
use super::{AddressGuard, RequestBuilder, RequestError, RequestParts, RequestResult, Response, Transport};
use crate::error::Result;
use crate::model::EndpointUrl;
use crate::settings::Settings;

const IDLE_CHECK_INTERVAL: Duration = Duration::from_secs(5);

pub(crate) struct Client {
    guard: AddressGuard,
    connector: Box<dyn Connector>,
    tls: Arc<ClientConfig>,
    pool: Pool,
    timeout: Duration,
}

impl Client {
    pub(crate) fn new(settings: &Settings, guard: AddressGuard, connector: impl Connector) -> Result<Self> {
        Ok(Self {
            guard,
            connector: Box::new(connector),
            tls: Arc::new(create_tls_config(settings.network.extra_ca.as_deref())?),
            pool: Pool::new(settings.network.get_max_sockets()),
            timeout: settings.delivery.timeout,
        })
    }

    /// Periodically closes expired idle connections. Dropping the future closes all idle connections.
    pub(crate) async fn run_idle_cleanup(self: Arc<Self>) {
        let client = scopeguard::guard(self, |client| client.pool.clear());
        loop {
            tokio::time::sleep(IDLE_CHECK_INTERVAL).await;
            client.pool.close_expired();
        }
    }

    async fn connect(&self, url: &EndpointUrl) -> RequestResult<Connection> {
        let permit = self.pool.acquire_socket_permit().await;
        let socket = self.connector.connect(self.guard.resolve_and_validate(url).await?, self.timeout).await?;
        Connection::open(start_tls(socket, url, Arc::clone(&self.tls)).await?, permit).await
    }
}

#[async_trait]
impl Transport for Client {
    async fn post(&self, url: &EndpointUrl, build_parts: RequestBuilder<'_>) -> RequestResult<Response> {
        let deadline = Instant::now() + self.timeout;
        let build_request = || {
            let RequestParts { mut headers, body } = build_parts()?;
            headers.insert(HOST, url.host_header.clone());
            let mut request = Request::new(Full::new(body));
            (*request.method_mut(), *request.uri_mut()) = (Method::POST, url.path_and_query.clone());
            *request.headers_mut() = headers;
            Ok(request)
        };

        if let Some(mut connection) = self.pool.take_idle(&url.origin) {
            match connection.send_request(build_request()?, deadline).await {
                // Keep-alive race: the receiver closed the idle connection. Retry on a new one, without failing.
                Err(RequestError::Network(_)) if !connection.has_response_started() => {}
                result => return result.inspect(|_| self.pool.put_idle(&url.origin, connection)),
            }
        }
        let connecting = Box::pin(timeout_at(deadline, self.connect(url)));
        let mut connection = connecting.await.map_err(|_| RequestError::Timeout)??;
        let response = connection.send_request(build_request()?, deadline).await;
        response.inspect(|_| self.pool.put_idle(&url.origin, connection))
    }
}

#[cfg(test)]
mod tests {
    use std::io;
    use std::net::{IpAddr, SocketAddr};

    use parking_lot::Mutex;
    use tokio::net::TcpStream;

    use super::*;
    use crate::network::Resolver;

    /// Returns one scripted answer per lookup: a list of addresses, or `pending`, which never completes.
    struct ScriptedResolver(Mutex<Vec<&'static str>>);

    #[async_trait]
    impl Resolver for ScriptedResolver {
        async fn resolve(&self, _: &str) -> io::Result<Vec<IpAddr>> {
            let answer = self.0.lock().remove(0);
            if answer == "pending" {
                std::future::pending::<()>().await;
            }
            Ok(answer.split_whitespace().map(|address| address.parse().unwrap()).collect())
        }
    }

    /// Records the addresses and fails with `EMFILE`, without opening a socket.
    #[derive(Clone, Default)]
    struct RecordingConnector(Arc<Mutex<Vec<String>>>);

    #[async_trait]
    impl Connector for RecordingConnector {
        async fn connect(&self, addresses: Vec<SocketAddr>, _: Duration) -> RequestResult<TcpStream> {
            self.0.lock().extend(addresses.iter().map(ToString::to_string));
            Err(RequestError::from_error("connection failed", &io::Error::from_raw_os_error(libc::EMFILE)))
        }
    }

    struct PostResults {
        errors: Vec<RequestError>,
        connected_to: Vec<String>,
    }

    async fn post_all(urls: &[&str], dns_answers: &[&'static str]) -> PostResults {
        let (settings, connector) = (Settings::default(), RecordingConnector::default());
        let guard = AddressGuard::new(&settings.network, Arc::new(ScriptedResolver(Mutex::new(dns_answers.to_vec()))));
        let client = Client::new(&settings, guard, connector.clone()).unwrap();
        let post = async |url: &&str| {
            client.post(&EndpointUrl::parse(url).unwrap(), &|| Ok(Default::default())).await.unwrap_err()
        };
        let errors = futures_util::future::join_all(urls.iter().map(post)).await;
        PostResults { errors, connected_to: connector.0.lock().clone() }
    }

    #[tokio::test]
    async fn a_host_that_later_resolves_to_a_private_address_is_not_connected_to() {
        let PostResults { errors, connected_to } =
            post_all(&["https://hooks.test:8443/"; 3], &["93.184.216.34", "10.0.0.1", "93.184.216.34 ::1"]).await;
        assert_eq!(connected_to, ["93.184.216.34:8443"]);
        assert!(matches!(errors[1..], [RequestError::Refused(_), RequestError::Refused(_)]), "{errors:?}");
        assert!(!errors[1].to_string().contains("10.0.0.1"));
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_dns_lookup_times_out_only_its_own_attempt() {
        let (urls, start_time) = (["https://slow.test/", "https://slow.test/", "https://quick.test/"], Instant::now());
        let PostResults { errors, connected_to } = post_all(&urls, &["pending", "pending", "93.184.216.34"]).await;
        assert!(matches!(errors[..2], [RequestError::Timeout, RequestError::Timeout]), "{errors:?}");
        assert_eq!((connected_to.len(), start_time.elapsed().as_secs()), (1, 10));
    }

    #[tokio::test]
    async fn a_private_address_in_any_notation_is_not_connected_to() {
        let hosts =
            ["127.0.0.1", "2130706433", "0x7f.1", "127.1", "%31%32%37.0.0.1", "[::1]", "[::ffff:10.0.0.1]", "0"];
        let urls = hosts.map(|host| format!("https://{host}/"));
        let PostResults { errors, connected_to } = post_all(&urls.each_ref().map(String::as_str), &[]).await;
        assert!(errors.iter().all(|error| matches!(error, RequestError::Refused(_))), "{errors:?}");
        assert_eq!(connected_to, [""; 0]);
    }

    #[tokio::test]
    async fn socket_exhaustion_is_a_local_failure() {
        let errors = post_all(&["https://hooks.test/"], &["93.184.216.34"]).await.errors;
        assert!(matches!(errors[..], [RequestError::Local(_)]), "{errors:?}");
    }
}
