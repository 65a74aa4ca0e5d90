//! Authentication and authorisation. These extractors are the only way for an API handler to obtain an [`Org`].

use axum::extract::FromRequestParts;
use axum::http::Method;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, ORIGIN};
use axum::http::request::Parts;
use hookwright::internal::Hook;
use hookwright::{Operator, Org, OrgId, Role};

use crate::caller::{Caller, Scope};
use crate::problem::ErrorCode::{FeatureDisabled, Forbidden, Malformed, Unauthenticated, Unavailable};
use crate::problem::Problem;
use crate::state::{Api, SharedApi};

/// Requires the admin role, the scope `webhooks:manage`, and an organisation whose plan includes webhooks.
pub(crate) struct AdminAuth {
    pub(crate) org: Org,
}

/// Requires the scope `events:publish`.
pub(crate) struct PublisherAuth {
    pub(crate) org: Org,
}

/// Request extension that names the organisation whose memory quota the request body counts against.
#[derive(Clone)]
pub(crate) struct TargetOrg(pub(crate) OrgId);

/// Requires the scope `engine:operate` and a caller that belongs to no organisation.
pub(crate) struct OperatorAuth {
    pub(crate) operator: Operator,
}

impl FromRequestParts<SharedApi> for OperatorAuth {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, api: &SharedApi) -> Result<Self, Problem> {
        check_csrf(request)?;
        let caller = api.identify_caller(request).await?;
        if caller.org.is_some() || !caller.scopes.contains(&Scope::OperateEngine) {
            return Err(Forbidden.with_detail("this call needs an operator's key with the scope engine:operate"));
        }
        // Ignoring the header would affect every organisation when the caller expects only one to be affected.
        if request.headers.contains_key("X-Org-Id") {
            return Err(Malformed.with_detail("this call is across organisations, and takes no X-Org-Id"));
        }
        let operator = caller.actor.iter().fold(api.engine.operator(), |operator, actor| operator.acting_as(actor));
        Ok(Self { operator })
    }
}

impl FromRequestParts<SharedApi> for AdminAuth {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, api: &SharedApi) -> Result<Self, Problem> {
        prepare_request(api.authorize_admin(request).await?, request).map(|org| Self { org })
    }
}

impl FromRequestParts<SharedApi> for PublisherAuth {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, api: &SharedApi) -> Result<Self, Problem> {
        let caller = api.identify_caller(request).await?;
        if !caller.scopes.contains(&Scope::PublishEvents) {
            return Err(Forbidden.with_detail("this call needs the scope events:publish"));
        }
        prepare_request(api.resolve_org(&caller, request)?, request).map(|org| Self { org })
    }
}

impl Api {
    pub(crate) async fn authorize_admin(&self, request: &Parts) -> Result<Org, Problem> {
        let caller = self.identify_caller(request).await?;
        if caller.role != Role::Admin || !caller.scopes.contains(&Scope::ManageWebhooks) {
            return Err(Forbidden.with_detail("this call needs the role admin and the scope webhooks:manage"));
        }
        let org = self.resolve_org(&caller, request)?;
        self.check_plan(org.id()).await?;
        Ok(caller.actor.iter().fold(org, |org, actor| org.acting_as(actor)))
    }

    async fn identify_caller(&self, request: &Parts) -> Result<Caller, Problem> {
        let detail = match request.headers.get(AUTHORIZATION).map(|value| value.as_bytes().contains(&b' ')) {
            Some(false) => "Authorization needs a scheme and a token, as in Bearer TOKEN",
            _ => "the request has no valid credentials",
        };
        call_hook(&self.authenticate, request.clone()).await?.ok_or_else(|| Unauthenticated.with_detail(detail))
    }

    pub(crate) async fn check_plan(&self, org: &OrgId) -> Result<(), Problem> {
        match &self.has_webhooks {
            Some(hook) if !call_hook(hook, org.clone()).await? => {
                Err(FeatureDisabled.with_detail("the organisation's plan doesn't include webhooks"))
            }
            _ => Ok(()),
        }
    }

    fn resolve_org(&self, caller: &Caller, request: &Parts) -> Result<Org, Problem> {
        let reject_id = |_| Malformed.with_detail("X-Org-Id must be 1 to 128 printable ASCII bytes");
        let header_org = get_single_header(request, "X-Org-Id")?.map(OrgId::new).transpose().map_err(reject_id)?;
        match (&caller.org, header_org) {
            (Some(caller_org), Some(header_org)) if *caller_org != header_org => {
                Err(Forbidden.with_detail("X-Org-Id names another organisation than the key's"))
            }
            (Some(caller_org), _) => Ok(self.engine.org(caller_org)),
            (None, Some(header_org)) => Ok(self.engine.org(header_org)),
            (None, None) => Err(Malformed.with_detail("an operator's key must name an organisation in X-Org-Id")),
        }
    }
}

/// Rejects possible cross-site request forgery. Any site can make a browser send a `POST` with the user's cookies, but
/// it cannot set a JSON content type or a bearer token without a CORS preflight.
fn check_csrf(request: &Parts) -> Result<(), Problem> {
    let has_prefix = |name, prefix: &str| {
        let value = request.headers.get(name).and_then(|value| value.as_bytes().get(..prefix.len()));
        value.is_some_and(|value| value.eq_ignore_ascii_case(prefix.as_bytes()))
    };
    let is_browser_post = request.method == Method::POST && request.headers.contains_key(ORIGIN);
    if is_browser_post && !has_prefix(CONTENT_TYPE, "application/json") && !has_prefix(AUTHORIZATION, "Bearer ") {
        return Err(Forbidden.with_detail("a browser must send Content-Type: application/json, or a bearer token"));
    }
    Ok(())
}

/// Applies the CSRF check, the body quota and the `Idempotency-Key` header to an authorised request.
fn prepare_request(org: Org, request: &mut Parts) -> Result<Org, Problem> {
    check_csrf(request)?;
    request.extensions.insert(TargetOrg(org.id().clone()));
    match get_single_header(request, "Idempotency-Key")? {
        Some(key) if request.method == Method::POST => Ok(org.idempotent(key)?),
        _ => Ok(org),
    }
}

/// Rejects a repeated header, since a proxy may have used a different value.
fn get_single_header<'a>(request: &'a Parts, name: &'static str) -> Result<Option<&'a str>, Problem> {
    let mut values = request.headers.get_all(name).iter().map(|value| str::from_utf8(value.as_bytes()));
    match (values.next().transpose(), values.next()) {
        (Ok(value), None) => Ok(value),
        _ => Err(Malformed.with_detail(format!("{name} must be given once, as text"))),
    }
}

/// Logs a hook's error and omits it from the response, since it may contain the host's internal details.
async fn call_hook<In, Out>(hook: &Hook<In, Out>, input: In) -> Result<Out, Problem> {
    let output = hook.call(input).await.inspect_err(|error| tracing::error!(%error, "a host hook failed"));
    output.map_err(|_| Unavailable.with_detail("the access check is temporarily unavailable"))
}
