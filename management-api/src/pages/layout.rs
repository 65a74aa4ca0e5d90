//! What all pages share: the variables of `layout.html`, the error page and the security headers.

use askama::Template;
use axum::extract::{Request, State};
use axum::http::HeaderValue;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};
use hookwright::OrgId;

use super::context::PortalPath;
use super::text;
use crate::problem::{ErrorCode, Problem};
use crate::state::{Api, SharedApi};

/// The result of a page handler. [`finish_response`] renders the error as HTML.
pub(super) type PageResult = Result<Response, Problem>;

#[derive(Default)]
pub(super) struct Layout {
    pub(super) path: PortalPath,
    /// The organisation that the page shows and acts on. An error page has none.
    pub(super) org_id: Option<OrgId>,
    pub(super) site_name: String,
    pub(super) can_write: bool,
    /// Proves that a submitted form was rendered for the same organisation and actor. It is unique to each response.
    pub(super) csrf_token: String,
}

impl Layout {
    pub(super) fn new(api: &Api, request: &Parts) -> Self {
        Self { path: PortalPath::parse(request), site_name: api.get_theme().name.clone(), ..Self::default() }
    }

    /// Redirects to `page_path`, which shows the notice that [`text::describe_action`] returns for `action`.
    pub(super) fn redirect(&self, page_path: &str, action: &str) -> PageResult {
        Ok(Redirect::to(&format!("{}{page_path}?done={action}", self.path.base)).into_response())
    }
}

pub(super) fn render_page(page: &impl Template) -> PageResult {
    Ok(Html(page.render().map_err(|_| ErrorCode::Internal.with_detail("rendering the page failed"))?).into_response())
}

#[derive(Template)]
#[template(path = "error.html")]
struct ErrorPage {
    layout: Layout,
    problem: Problem,
}

/// Middleware that replaces a [`Problem`] response with an error page, and sets the security and cache headers.
pub(super) async fn finish_response(api: State<SharedApi>, head: Parts, request: Request, next: Next) -> Response {
    let mut response = next.run(request).await;
    if let Some(problem) = response.extensions_mut().remove() {
        let page = ErrorPage { layout: Layout::new(&api, &head), problem };
        response = (response.status(), render_page(&page)).into_response();
    }
    let headers = response.headers_mut();
    headers.insert(CONTENT_SECURITY_POLICY, api.get_theme().build_security_policy());
    headers.insert(REFERRER_POLICY, HeaderValue::from_static("no-referrer"));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}
