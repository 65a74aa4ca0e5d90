//! The delivery page, and the redeliver, skip and replay actions.

use hookwright::{Cursor, Delivery, DeliveryStatus, Endpoint, Replay};

use super::endpoints::PageQuery;
use super::prelude::*;

#[derive(Template)]
#[template(path = "delivery.html")]
struct DeliveryPage {
    layout: Layout,
    notice: Option<String>,
    endpoint: Endpoint,
    delivery: Delivery,
    event: String,
}

pub(super) async fn show_delivery(
    PortalSession { org, layout }: PortalSession,
    Path(DeliveryPath { webhook_id, delivery_id }): Path<DeliveryPath>,
    Query(query): Query<PageQuery>,
) -> PageResult {
    let (endpoint, delivery) = (org.endpoint(webhook_id).await?, org.delivery(webhook_id, delivery_id).await?);
    let event = text::format_json(&org.event(delivery.event_id).await?);
    render_page(&DeliveryPage { layout, notice: text::describe_action(&query.done), endpoint, delivery, event })
}

pub(super) async fn run_delivery_action(submission: FormSubmission<DeliveryPath>) -> PageResult {
    let FormSubmission { org, layout, form, path: DeliveryPath { webhook_id, delivery_id } } = submission;
    let (delivery, action) = match form.get_value("action") {
        "redeliver" => (org.redeliver(webhook_id, delivery_id).await?, "redelivered"),
        "skip" => (org.skip_delivery(webhook_id, delivery_id).await?, "skipped"),
        _ => return Err(ErrorCode::Invalid.with_detail("no such action")),
    };
    layout.redirect(&format!("/endpoints/{webhook_id}/deliveries/{}", delivery.id), action)
}

pub(super) async fn replay_events(submission: FormSubmission<EndpointPath>) -> PageResult {
    let FormSubmission { org, layout, form, path } = submission;
    let (id, mut replay) = (path.webhook_id, Replay::since(text::parse_time("time", form.get_value("since"))?));
    replay.only_failed = form.has_value("only_failed", "on");
    replay.cursor = text::parse_optional(form.get_value("cursor")).as_deref().map(str::parse).transpose()?;
    let replayed = org.replay(id, replay).await?;
    match replayed.next_cursor {
        None => layout.redirect(&format!("/endpoints/{id}"), &replayed.queued.to_string()),
        Some(cursor) => render_page(&ReplayPage { layout, form, queued: replayed.queued, cursor }),
    }
}

/// Shown when a replay has reached its limit, to continue from `cursor`.
#[derive(Template)]
#[template(path = "replay.html")]
struct ReplayPage {
    layout: Layout,
    form: Form,
    queued: u64,
    cursor: Cursor,
}
