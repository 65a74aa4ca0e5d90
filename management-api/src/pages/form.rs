//! Reads and verifies submitted forms.

use axum::extract::{FromRequest, FromRequestParts, Request};
use hookwright::Org;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::layout::Layout;
use super::session::PortalSession;
use crate::params::Path;
use crate::problem::{ErrorCode, Problem};
use crate::state::SharedApi;

/// The edit form carries each value twice: as first rendered, and as submitted.
const MAX_FORM_BYTES: usize = 1 << 20;

/// A form with a valid CSRF token, from a session with write access, and the path parameters `P`.
pub(super) struct FormSubmission<P = IgnoredAny> {
    /// Has an idempotency key that is derived from the token, so submitting the form twice has one effect.
    pub(super) org: Org,
    pub(super) layout: Layout,
    pub(super) form: Form,
    pub(super) path: P,
}

impl<P: DeserializeOwned + Send> FromRequest<SharedApi> for FormSubmission<P> {
    type Rejection = Problem;

    async fn from_request(request: Request, api: &SharedApi) -> Result<Self, Problem> {
        let (mut head, body) = request.into_parts();
        let session = PortalSession::from_request_parts(&mut head, api).await?;
        if !session.layout.can_write {
            return Err(ErrorCode::Forbidden.with_detail("this link is read-only"));
        }
        let body = api.read_body(Some(session.org.id()), body, MAX_FORM_BYTES).await?;
        let form = Form(form_urlencoded::parse(&body.bytes).into_owned().collect());
        let (token, fetch_site) = (form.get_value("token"), head.headers.get("sec-fetch-site"));
        let is_cross_origin = fetch_site.is_some_and(|site| site != "same-origin" && site != "none");
        if is_cross_origin || !session.is_valid_csrf_token(api, token) {
            return Err(reject_stale_form());
        }
        // The first 64 characters of a token contain its random nonce.
        let key = format!("form {} {:.20}", &token[..token.len().min(64)], form.get_value("action"));
        let Path(path) = Path::from_request_parts(&mut head, api).await?;
        Ok(Self { org: session.org.idempotent(&key)?, layout: session.layout, form, path })
    }
}

pub(super) fn reject_stale_form() -> Problem {
    ErrorCode::Forbidden.with_detail("the form is out of date, so go back and reload its page")
}

/// The names and values of a form's inputs. A name can occur more than once.
#[derive(Default)]
pub(super) struct Form(Vec<(String, String)>);

impl Form {
    /// Replaces NUL in `value`, as the browser's HTML parser would.
    pub(super) fn add_value(&mut self, name: &str, value: &str) {
        self.0.push((name.into(), value.replace('\0', "\u{fffd}")));
    }

    fn get_values(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(input_name, _)| input_name == name).map(|(_, value)| value.as_str())
    }

    /// Returns the first value for `name`, trimmed, or an empty string.
    pub(super) fn get_value(&self, name: &str) -> &str {
        self.get_values(name).next().unwrap_or_default().trim()
    }

    pub(super) fn has_value(&self, name: &str, expected: &str) -> bool {
        self.get_values(name).any(|value| value == expected)
    }

    /// Returns the non-blank lines of all values for `name`, trimmed.
    pub(super) fn get_lines(&self, name: &str) -> Vec<String> {
        let lines = self.get_values(name).flat_map(str::lines).map(str::trim);
        lines.filter(|line| !line.is_empty()).map(Into::into).collect()
    }
}
