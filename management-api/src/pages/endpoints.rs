//! The endpoint list, the endpoint page and its actions.

use std::time::Duration;

use futures_util::future::try_join_all;
use hookwright::{
    Attempt, Cursor, Delivery, DeliveryFilter, DeliveryStatus, Endpoint, EndpointId, EndpointWithSecret, Org, Page,
    Result,
};

use super::prelude::*;

const RECENT_ATTEMPT_COUNT: usize = 30;

#[derive(Default, Deserialize)]
pub(super) struct PageQuery {
    /// The action that redirected to this page.
    pub(super) done: Option<String>,
    status: Option<DeliveryStatus>,
    cursor: Option<Cursor>,
}

/// An endpoint and its recent attempts, oldest first.
struct EndpointSummary {
    endpoint: Endpoint,
    attempts: Vec<Attempt>,
}

impl EndpointSummary {
    async fn load(org: &Org, endpoint: Endpoint) -> Result<Self> {
        Ok(Self { attempts: org.recent_attempts(endpoint.id, RECENT_ATTEMPT_COUNT).await?, endpoint })
    }

    fn format_success_rate(&self) -> String {
        let success_count = self.attempts.iter().filter(|attempt| attempt.succeeded()).count();
        let percent = (success_count * 100).checked_div(self.attempts.len());
        percent.map_or_else(|| "–".into(), |percent| format!("{percent} %"))
    }
}

#[derive(Template)]
#[template(path = "endpoints.html")]
struct ListPage {
    layout: Layout,
    notice: Option<String>,
    summaries: Vec<EndpointSummary>,
}

#[derive(Template)]
#[template(path = "endpoint.html")]
struct EndpointPage {
    layout: Layout,
    notice: Option<String>,
    summary: EndpointSummary,
    status: String,
    deliveries: Page<Delivery>,
    test_attempt: Option<Attempt>,
}

#[derive(Template)]
#[template(path = "secret.html")]
pub(super) struct SecretPage {
    pub(super) layout: Layout,
    pub(super) endpoint: EndpointWithSecret,
}

pub(super) async fn list_endpoints(session: PortalSession, Query(query): Query<PageQuery>) -> PageResult {
    let PortalSession { org, layout } = session;
    let loads = org.endpoints().await?.into_iter().map(|endpoint| EndpointSummary::load(&org, endpoint));
    render_page(&ListPage { layout, notice: text::describe_action(&query.done), summaries: try_join_all(loads).await? })
}

pub(super) async fn show_endpoint(
    session: PortalSession,
    path: Path<EndpointPath>,
    query: Query<PageQuery>,
) -> PageResult {
    render_page(&load_endpoint_page(session, path.0.webhook_id, query.0).await?)
}

async fn load_endpoint_page(session: PortalSession, id: EndpointId, query: PageQuery) -> Result<EndpointPage> {
    let PortalSession { org, layout } = session;
    let mut filter = DeliveryFilter::default().limit(25).cursor(query.cursor);
    filter.status = query.status;
    let summary = EndpointSummary::load(&org, org.endpoint(id).await?).await?;
    let (deliveries, notice) = (org.deliveries(id, filter).await?, text::describe_action(&query.done));
    let status = query.status.map(|status| status.to_string()).unwrap_or_default();
    Ok(EndpointPage { layout, notice, summary, status, deliveries, test_attempt: None })
}

pub(super) async fn run_endpoint_action(submission: FormSubmission<EndpointPath>) -> PageResult {
    let FormSubmission { org, layout, form, path: EndpointPath { webhook_id: id } } = submission;
    let action = match form.get_value("action") {
        "pause" => org.pause_endpoint(id).await.map(|_| "paused")?,
        "resume" => org.resume_endpoint(id).await.map(|_| "resumed")?,
        "revoke" => org.revoke_previous_secret(id).await.map(|_| "revoked")?,
        "delete" => return org.delete_endpoint(id).await.map(|()| layout.redirect("", "deleted"))?,
        "test" => {
            let test_attempt = Some(org.test_endpoint(id).await?);
            let page = load_endpoint_page(PortalSession { org, layout }, id, PageQuery::default()).await?;
            return render_page(&EndpointPage { test_attempt, ..page });
        }
        "rotate" => {
            let hours = form.get_value("overlap_hours").parse::<u32>();
            let hours = hours.map_err(|_| ErrorCode::Invalid.with_detail("the overlap must be 0 to 168 hours"))?;
            let endpoint = org.rotate_secret(id, Some(Duration::from_hours(hours.into()))).await?;
            return render_page(&SecretPage { layout, endpoint });
        }
        _ => return Err(ErrorCode::Invalid.with_detail("no such action")),
    };
    layout.redirect(&layout.path.page, action)
}
