//! The URLs of endpoints and of the egress proxy, parsed once into the components that a request needs.

use std::str::FromStr;
use std::sync::Arc;

use base64::prelude::*;
use http::uri::PathAndQuery;
use http::{HeaderValue, Uri};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use url::{Host, ParseError, Position, Url};

use crate::error::{Error, Result};

/// An `http` or `https` URL without credentials. The address guard decides whether it may be connected to.
#[derive(Clone, Debug)]
pub(crate) struct EndpointUrl {
    /// The normalised URL. An IP address in any notation has been converted to the canonical one.
    pub(crate) normalized: String,
    pub(crate) is_https: bool,
    pub(crate) host: Host,
    pub(crate) port: u16,
    /// Scheme, host and port: the key of the connection pool.
    pub(crate) origin: Arc<str>,
    pub(crate) host_header: HeaderValue,
    pub(crate) path_and_query: Uri,
}

impl EndpointUrl {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let mut url = Url::parse(text).map_err(|error| match error {
            ParseError::RelativeUrlWithoutBase => create_error("must start with https://"),
            error => create_error(error),
        })?;
        url.set_fragment(None);
        let ("http" | "https", Some(host), Some(port)) = (url.scheme(), url.host(), url.port_or_known_default()) else {
            return Err(Error::UrlRefused("its scheme must be https".into()));
        };
        if !url.username().is_empty() || url.password().is_some() {
            return Err(Error::UrlRefused("it must not carry a user name or password".into()));
        }
        Ok(Self {
            is_https: url.scheme() == "https",
            host: host.to_owned(),
            port,
            origin: url[..Position::AfterPort].into(),
            host_header: url[Position::BeforeHost..Position::AfterPort].parse().map_err(create_error)?,
            path_and_query: url[Position::BeforePath..].parse::<PathAndQuery>().map_err(create_error)?.into(),
            normalized: url.into(),
        })
    }

    /// Parses a URL for registration. Percent-encoding can lengthen it, so `max_bytes` also applies afterwards.
    pub(crate) fn parse_with_limit(text: &str, max_bytes: usize) -> Result<Self> {
        let url = (text.len() <= max_bytes).then(|| Self::parse(text)).transpose()?;
        url.filter(|url| url.normalized.len() <= max_bytes)
            .ok_or_else(|| create_error(format_args!("is longer than {max_bytes} bytes")))
    }
}

fn create_error(reason: impl ToString) -> Error {
    Error::invalid("url", reason)
}

/// An HTTP CONNECT proxy, parsed from `http://[user:password@]host:port`. `Debug` omits the credentials.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Proxy {
    pub(crate) url: EndpointUrl,
    pub(crate) credentials: Option<HeaderValue>,
}

impl FromStr for Proxy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let create_proxy_error = || Error::invalid("proxy", "must be http://host:port, optionally with user:password@");
        let url = Url::parse(text).ok().filter(|url| url.scheme() == "http").ok_or_else(create_proxy_error)?;
        let credentials = url.password().map(|password| format!("{}:{password}", url.username())).map(|user_info| {
            let encoded = BASE64_STANDARD.encode(percent_decode_str(&user_info).collect::<Vec<_>>());
            let mut value = HeaderValue::try_from(format!("Basic {encoded}")).map_err(|_| create_proxy_error())?;
            value.set_sensitive(true);
            Result::<_>::Ok(value)
        });
        let url = EndpointUrl::parse(&format!("http://{}", &url[Position::BeforeHost..Position::AfterPort]))?;
        Ok(Self { url, credentials: credentials.transpose()? })
    }
}

impl TryFrom<String> for Proxy {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}
