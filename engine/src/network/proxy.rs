//! Connects through an HTTP CONNECT proxy. The proxy gets an IP address that the guard validated, never a host name.

use std::net::SocketAddr;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{Request, StatusCode};
use http_body_util::Empty;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time;

use super::connector::Connector;
use super::{AddressGuard, RequestError, RequestResult, TcpConnector};
use crate::error::DynError;
use crate::settings::Proxy;

pub(crate) struct ProxyConnector {
    pub(crate) proxy: Proxy,
    pub(crate) guard: AddressGuard,
}

#[async_trait]
impl Connector for ProxyConnector {
    async fn connect(&self, addresses: Vec<SocketAddr>, timeout: Duration) -> RequestResult<TcpStream> {
        let (tunnel_timeout, mut result) = (timeout / addresses.len().max(1) as u32, Err(RequestError::Timeout));
        for address in addresses {
            // An unreachable proxy is a local failure. `timeout / 2` reports it before the attempt's own deadline.
            let connect = async { TcpConnector.connect(self.guard.resolve(&self.proxy.url).await?, timeout / 2).await };
            let socket = time::timeout(timeout / 2, connect).await.unwrap_or(Err(RequestError::Timeout));
            let socket = socket.map_err(|error| RequestError::Local(format!("the proxy can't be reached: {error}")))?;
            let tunnel = time::timeout(tunnel_timeout, self.open_tunnel(socket, address));
            result = tunnel.await.unwrap_or(Err(RequestError::Timeout));
            if matches!(result, Ok(_) | Err(RequestError::Local(_))) {
                break;
            }
        }
        result
    }
}

impl ProxyConnector {
    async fn open_tunnel(&self, socket: TcpStream, address: SocketAddr) -> RequestResult<TcpStream> {
        let convert_error = |error: &DynError| RequestError::from_error("connection through the proxy failed", error);
        let mut request = Request::connect(address.to_string()).header(HOST, address.to_string());
        if let Some(credentials) = &self.proxy.credentials {
            request = request.header(PROXY_AUTHORIZATION, credentials);
        }
        let request = request.body(Empty::<Bytes>::new()).map_err(|error| convert_error(&error))?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(socket)).await.map_err(|error| convert_error(&error))?;

        let response_status = async move { sender.send_request(request).await.map(|response| response.status()) };
        let (status, parts) = tokio::join!(response_status, connection.without_shutdown());
        match status.map_err(|error| convert_error(&error))? {
            status if status.is_success() => Ok(parts.map_err(|error| convert_error(&error))?.io.into_inner()),
            StatusCode::UNAUTHORIZED | StatusCode::PROXY_AUTHENTICATION_REQUIRED => {
                Err(RequestError::Local("the proxy refused its credentials".into()))
            }
            status => Err(RequestError::Network(format!("connection through the proxy failed: {status}"))),
        }
    }
}
