//! Portal links: expiring URLs that grant access to one organisation's admin pages.

use std::time::Duration;

use aide::OperationInput;
use axum::extract::FromRequestParts;
use axum::http::HeaderMap;
use axum::http::header::{COOKIE, HOST, SET_COOKIE};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect};
use hookwright::{Engine, Error, Org, OrgId};

use super::context::{ContextId, PortalPath, ROOT};
use super::layout::PageResult;
use super::theme::parse_origin;
use crate::problem::ErrorCode;
use crate::routes::prelude::*;

const LINK_TOKEN_PURPOSE: &str = "admin pages link";
const COOKIE_NAME: &str = "hookwright_portal";
const DEFAULT_LIFETIME_SECONDS: u32 = 3600;
const MAX_LIFETIME_SECONDS: u32 = 86_400;

/// The access that a portal link grants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum LinkAccess {
    /// The pages can be viewed, but no form can be submitted.
    ReadOnly,
    /// The same access to the pages as an administrator has.
    Full,
}

/// The sealed content of a link's token.
#[derive(Serialize, Deserialize)]
pub(super) struct Grant {
    pub(super) org: OrgId,
    pub(super) access: LinkAccess,
    pub(super) actor: String,
}

impl Grant {
    fn from_token(engine: &Engine, token: &str) -> Result<Self, Problem> {
        let grant = engine.open_token(LINK_TOKEN_PURPOSE, token);
        grant.ok_or_else(|| ErrorCode::Unauthenticated.with_detail("this link has expired, so ask for a new one"))
    }

    fn compute_context_id(&self) -> ContextId {
        ContextId::from_link(&self.org, self.access == LinkAccess::Full, &self.actor)
    }
}

pub(crate) fn create_routes() -> ApiRouter<SharedApi> {
    let create = describe_operation("createPortalLink", "Create a link to the admin pages", &[]);
    ApiRouter::new().api_route("/v1/portal-links", post_with(create_link, create))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct LinkRequest {
    /// The lifetime in seconds of the link and of the session that it starts. Default: 3600.
    #[schemars(range(min = 1, max = MAX_LIFETIME_SECONDS))]
    expires_in: Option<u32>,
    /// Whether the link grants only read access.
    #[serde(default)]
    read_only: bool,
}

impl BodyLimit for LinkRequest {}

#[derive(Serialize, JsonSchema)]
struct Link {
    url: String,
}

/// The origin and [root path](PortalPath::root) at which a browser reaches the admin pages.
pub(super) struct PortalLocation {
    origin: String,
    root: String,
}

impl OperationInput for PortalLocation {}

impl FromRequestParts<SharedApi> for PortalLocation {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, api: &SharedApi) -> Result<Self, Problem> {
        let get_header = |name| request.headers.get(name).and_then(|value| value.to_str().ok());
        let scheme = get_header("x-forwarded-proto").filter(|&scheme| scheme == "https").unwrap_or("http");
        let host = get_header(HOST.as_str()).or(request.uri.authority().map(|authority| authority.as_str()));
        let parse_host = || parse_origin("Host", &format!("{scheme}://{}", host.unwrap_or_default()));
        let origin = api.get_theme().origin.clone().map_or_else(parse_host, Ok)?;
        Ok(Self { origin, root: PortalPath::parse(request).root })
    }
}

async fn create_link(
    State(api): State<SharedApi>,
    auth: AdminAuth,
    PortalLocation { origin, root }: PortalLocation,
    json: JsonBody<LinkRequest>,
) -> ApiResult<201, Link> {
    let seconds = json.body.expires_in.unwrap_or(DEFAULT_LIFETIME_SECONDS);
    if !(1..=MAX_LIFETIME_SECONDS).contains(&seconds) {
        return Err(Error::invalid("expires_in", format_args!("must be from 1 to {MAX_LIFETIME_SECONDS}")).into());
    }
    let access = if json.body.read_only { LinkAccess::ReadOnly } else { LinkAccess::Full };
    let path = api.portal_link_path(&auth.org, Duration::from_secs(seconds.into()), access)?;
    Ok(JsonResponse(Link { url: format!("{origin}{}{path}", root.strip_suffix(ROOT).unwrap_or_default()) }))
}

#[derive(Deserialize)]
pub(super) struct LinkQuery {
    token: String,
}

/// Stores the token in a cookie and redirects, which removes it from the address bar. The cookie's path contains the
/// link's [`ContextId`], so it doesn't replace the cookie of a link with a different grant.
pub(super) async fn open_link(api: State<SharedApi>, location: PortalLocation, query: Query<LinkQuery>) -> PageResult {
    let token = query.0.token;
    let base = Grant::from_token(&api.engine, &token)?.compute_context_id().build_path(&location.root);
    let attributes = match (&api.get_theme().framed_by, location.origin.starts_with("https:")) {
        (Some(_), _) => "SameSite=None; Secure; Partitioned",
        (None, true) => "SameSite=Lax; Secure",
        (None, false) => "SameSite=Lax",
    };
    let cookie = format!("{COOKIE_NAME}={token}; Path={}; HttpOnly; {attributes}", base.replace(';', "%3B"));
    Ok(([(SET_COOKIE, cookie)], Redirect::to(&base)).into_response())
}

impl Api {
    /// Creates a link to the [admin pages](Self::pages) of `org`, as a path to append to the router's prefix.
    ///
    /// # Errors
    /// If sealing the token fails.
    pub fn portal_link_path(&self, org: &Org, lifetime: Duration, access: LinkAccess) -> hookwright::Result<String> {
        let actor = format!("a link from {}", org.actor().unwrap_or("the host"));
        let grant = Grant { org: org.id().clone(), access, actor };
        Ok(format!("{ROOT}/enter?token={}", self.engine.seal_token(LINK_TOKEN_PURPOSE, &grant, lifetime)?))
    }

    /// Returns the grant of the request's cookie for `context_id`. If none matches, an expired cookie is an error.
    pub(super) fn find_grant(&self, headers: &HeaderMap, context_id: &ContextId) -> Result<Option<Grant>, Problem> {
        let cookie_headers = headers.get_all(COOKIE).iter().filter_map(|value| value.to_str().ok());
        let cookies = cookie_headers.flat_map(|value| value.split(';'));
        let mut result = Ok(None);
        for token in cookies.filter_map(|cookie| cookie.trim().strip_prefix(COOKIE_NAME)?.strip_prefix('=')) {
            match Grant::from_token(&self.engine, token) {
                Ok(grant) if grant.compute_context_id() == *context_id => return Ok(Some(grant)),
                Ok(_) => {}
                Err(error) => result = Err(error),
            }
        }
        result
    }
}
