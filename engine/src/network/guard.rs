//! The address guard, which prevents server-side request forgery: endpoint URLs must not reach private networks.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use ipnet::IpNet;
use url::Host;

use super::{RequestError, RequestResult, Resolver};
use crate::model::EndpointUrl;
use crate::policy::is_public;
use crate::settings::NetworkSettings;

#[derive(Clone)]
pub(crate) struct AddressGuard {
    allowed_networks: Arc<[IpNet]>,
    allow_http: bool,
    resolver: Arc<dyn Resolver>,
}

impl AddressGuard {
    pub(crate) fn new(settings: &NetworkSettings, resolver: Arc<dyn Resolver>) -> Self {
        Self { allowed_networks: settings.allow.as_slice().into(), allow_http: settings.allow_http, resolver }
    }

    /// Resolves `url` and validates its scheme and addresses. If any address is not allowed, the URL is refused.
    pub(crate) async fn resolve_and_validate(&self, url: &EndpointUrl) -> RequestResult<Vec<SocketAddr>> {
        if !url.is_https && !self.allow_http {
            return Err(RequestError::Refused("its scheme must be https".into()));
        }
        let addresses = self.resolve(url).await?;
        // The message omits the address, which would let customers map the host's internal DNS names.
        if !addresses.iter().all(|address| self.is_allowed(address.ip())) {
            return Err(RequestError::Refused("it resolves to a private, loopback or reserved address".into()));
        }
        Ok(addresses)
    }

    /// Resolves `url` without validating the addresses.
    pub(super) async fn resolve(&self, url: &EndpointUrl) -> RequestResult<Vec<SocketAddr>> {
        let convert_error = |error| RequestError::from_error("DNS lookup failed", &error);
        let addresses = match &url.host {
            Host::Ipv4(address) => vec![(*address).into()],
            Host::Ipv6(address) => vec![(*address).into()],
            Host::Domain(name) => self.resolver.resolve(name).await.map_err(convert_error)?,
        };
        if addresses.is_empty() {
            return Err(RequestError::Network("DNS lookup failed: the host has no address".into()));
        }
        Ok(addresses.into_iter().map(|address| SocketAddr::new(address, url.port)).collect())
    }

    fn is_allowed(&self, address: IpAddr) -> bool {
        is_public(address) || self.allowed_networks.iter().any(|network| network.contains(&address))
    }
}
