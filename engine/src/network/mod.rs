//! Sends requests to receivers: the address guard, DNS, TLS and the connection pool.

mod client;
mod connection;
mod connector;
mod guard;
mod pool;
mod proxy;
mod resolver;
mod tracked_stream;
mod transport;

pub(crate) use client::Client;
pub(crate) use connector::TcpConnector;
pub(crate) use guard::AddressGuard;
pub(crate) use proxy::ProxyConnector;
pub(crate) use resolver::{Resolver, SystemResolver};
use transport::RequestResult;
pub(crate) use transport::{MAX_STORED_BODY_BYTES, RequestBuilder, RequestError, RequestParts, Response, Transport};
