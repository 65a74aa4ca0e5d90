//! [`Pages`]: the host's theme and origin settings for the admin pages.

use axum::body::Bytes;
use axum::http::{HeaderValue, Uri};
use hookwright::Error;

const SECURITY_POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors";

/// The theme and origin settings of the admin pages.
///
/// ```
/// let pages = hookwright_api::Pages::default().name("Acme").accent([0, 90, 160]).origin("https://app.example.com")?;
/// # Ok::<(), hookwright::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Pages {
    pub(super) name: String,
    pub(super) accent: [u8; 3],
    pub(super) logo: Option<Asset>,
    pub(super) origin: Option<String>,
    pub(super) framed_by: Option<String>,
}

#[derive(Clone, Debug)]
pub(super) struct Asset {
    pub(super) media_type: &'static str,
    pub(super) content: Bytes,
}

impl Default for Pages {
    fn default() -> Self {
        Self { name: "Webhooks".into(), accent: [0x4f, 0x46, 0xe5], logo: None, origin: None, framed_by: None }
    }
}

impl Pages {
    /// Sets the name in the header and the title. Default: `Webhooks`.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Sets the colour of buttons and links, as red, green and blue. White text should be readable on it.
    pub fn accent(self, accent: [u8; 3]) -> Self {
        Self { accent, ..self }
    }

    /// Sets the logo, with its media type, such as `image/svg+xml`.
    pub fn logo(self, media_type: &'static str, image: impl Into<Bytes>) -> Self {
        Self { logo: Some(Asset { media_type, content: image.into() }), ..self }
    }

    /// Sets the origin of portal links, such as `https://app.example.com`. By default, it is taken from the `Host` and
    /// `X-Forwarded-Proto` headers of the request that creates the link.
    ///
    /// # Errors
    /// [`Error::Invalid`] unless `origin` is an `http` or `https` origin, with no path.
    pub fn origin(self, origin: &str) -> Result<Self, Error> {
        Ok(Self { origin: Some(parse_origin("origin", origin)?), ..self })
    }

    /// Allows `origin` to embed the pages in a frame. By default, no origin may.
    ///
    /// # Errors
    /// [`Error::Invalid`] unless `origin` is an `http` or `https` origin, with no path.
    pub fn framed_by(self, origin: &str) -> Result<Self, Error> {
        Ok(Self { framed_by: Some(parse_origin("framed_by", origin)?), ..self })
    }

    pub(super) fn build_security_policy(&self) -> HeaderValue {
        let policy = format!("{SECURITY_POLICY} {}", self.framed_by.as_deref().unwrap_or("'none'"));
        policy.try_into().unwrap_or(HeaderValue::from_static("default-src 'none'; frame-ancestors 'none'"))
    }
}

pub(super) fn parse_origin(field: &str, text: &str) -> Result<String, Error> {
    let origin = text.trim_end_matches('/');
    let has_safe_characters = origin.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.:/[]_".contains(&byte));
    let is_origin = |uri: Uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.path() == "/";
    if has_safe_characters && origin.parse().is_ok_and(is_origin) {
        return Ok(origin.into());
    }
    Err(Error::invalid(field, "must be an origin, such as https://app.example.com"))
}
