//! Authenticates page requests. [`PortalSession`] is the only way for a page handler to obtain an [`Org`].

use std::time::Duration;

use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect};
use hookwright::Org;
use serde::{Deserialize, Serialize};

use super::context::{ContextId, PortalPath};
use super::layout::{Layout, PageResult};
use super::links::{Grant, LinkAccess};
use crate::problem::{ErrorCode, Problem};
use crate::state::{Api, SharedApi};

/// It is sealed into each CSRF token, so changing it invalidates open forms.
const CSRF_TOKEN_PURPOSE: &str = "admin pages form";
const CSRF_TOKEN_LIFETIME: Duration = Duration::from_hours(24);

/// A request that is authenticated by a portal link's cookie, or as an administrator by the host's hook.
pub(super) struct PortalSession {
    pub(super) org: Org,
    pub(super) layout: Layout,
}

/// The content of a CSRF token: the organisation's id and the actor, serialised as an array.
#[derive(PartialEq, Serialize, Deserialize)]
struct CsrfClaims(String, Option<String>);

impl CsrfClaims {
    fn new(org: &Org) -> Self {
        Self(org.id().to_string(), org.actor().map(Into::into))
    }
}

impl PortalSession {
    pub(super) fn is_valid_csrf_token(&self, api: &Api, token: &str) -> bool {
        api.engine.open_token(CSRF_TOKEN_PURPOSE, token) == Some(CsrfClaims::new(&self.org))
    }
}

/// Accepts only a credential for the path's [`ContextId`]: the cookie of its link, or else the host's hook.
impl FromRequestParts<SharedApi> for PortalSession {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, api: &SharedApi) -> Result<Self, Problem> {
        let mut layout = Layout::new(api, request);
        let id = layout.path.context_id.as_ref().ok_or_else(|| ErrorCode::NotFound.with_detail("no such page"))?;
        let (org, access) = match api.find_grant(&request.headers, id) {
            Ok(Some(Grant { org, access, actor })) => {
                api.check_plan(&org).await?;
                (api.engine.org(org).acting_as(&actor), access)
            }
            // An expired cookie is reported only if the hook identifies no caller, or another organisation.
            cookie_result => match (api.authorize_admin(request).await, cookie_result.err()) {
                (Ok(org), _) if id.belongs_to(org.id()) => (org, LinkAccess::Full),
                (Ok(_) | Err(Problem { code: ErrorCode::Unauthenticated, .. }), Some(expired)) => return Err(expired),
                (Ok(org), None) => {
                    let detail = format!("you are signed in to organisation {}, and this page is another's", org.id());
                    return Err(ErrorCode::Forbidden.with_detail(detail));
                }
                (Err(error), _) => return Err(error),
            },
        };
        layout.csrf_token = api.engine.seal_token(CSRF_TOKEN_PURPOSE, &CsrfClaims::new(&org), CSRF_TOKEN_LIFETIME)?;
        (layout.org_id, layout.can_write) = (Some(org.id().clone()), access == LinkAccess::Full);
        Ok(Self { org, layout })
    }
}

/// Redirects a path without a [`ContextId`] to the same page of the organisation that the host's hook returns.
pub(super) async fn redirect_to_context(State(api): State<SharedApi>, request: Parts) -> PageResult {
    let (org, path) = (api.authorize_admin(&request).await?, PortalPath::parse(&request));
    let base = ContextId::from_org(org.id()).build_path(&path.root);
    let query = request.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    Ok(Redirect::to(&format!("{base}{}{query}", path.page)).into_response())
}
