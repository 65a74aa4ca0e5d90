//! Formats the engine's values for display, and parses form input.

use hookwright::{Attempt, Endpoint, Error, StopReason, Timestamp, Withheld};
use serde::Serialize;

pub(super) fn format_time(time: &Timestamp) -> String {
    format!("{time:.0}").replace('T', " ").replace('Z', " UTC")
}

/// Returns the trimmed `text`, or `None` if it is blank.
pub(super) fn parse_optional(text: &str) -> Option<String> {
    Some(text.trim()).filter(|text| !text.is_empty()).map(Into::into)
}

/// Parses the value of a `datetime-local` input as UTC.
pub(super) fn parse_time(field: &str, text: &str) -> Result<Timestamp, Error> {
    format!("{text}Z").parse().map_err(|_| Error::invalid(field, "must be a date and a time"))
}

/// Indents JSON without parsing its numbers, which preserves their exact text.
pub(super) fn format_json(value: &impl Serialize) -> String {
    jsonformat::format(&serde_json::to_string(value).unwrap_or_default(), jsonformat::Indentation::TwoSpace)
}

pub(super) fn format_sentence(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).chain(['.']).collect()
}

/// The label is also a CSS class name.
pub(super) fn get_status_label(endpoint: &Endpoint) -> &'static str {
    match endpoint.status_reason {
        None if endpoint.consecutive_failures > 0 => "failing",
        None => "active",
        Some(StopReason::Gone) => "disabled",
        Some(_) => "paused",
    }
}

pub(super) fn describe_stop_reason(endpoint: &Endpoint) -> Option<String> {
    Some(match endpoint.status_reason? {
        StopReason::Manual => "This endpoint was paused manually. Its events are kept until you resume it.".into(),
        StopReason::Failures => format!(
            "It was paused after {} failed attempts in a row. Its events are kept, so fix the receiver or the URL, and resume.",
            endpoint.consecutive_failures
        ),
        StopReason::Gone => {
            "The receiver returned 410 Gone, so no new events are queued. Resume it, and replay what it missed.".into()
        }
    })
}

pub(super) fn format_response_status(attempt: &Attempt) -> String {
    attempt.status_code.map_or_else(|| "No response".into(), |status| format!("HTTP {status}"))
}

pub(super) fn describe_withheld(rule: &Withheld) -> &'static str {
    match rule {
        Withheld::Role => "Only endpoints with the admin role may see it.",
        Withheld::AllowedCollections => "Its collection is not among those that the endpoint may see.",
        Withheld::DataProfile => "The endpoint lacks its data profile.",
        Withheld::Events => "The endpoint didn't ask for this type.",
        Withheld::Collections => "The endpoint asked for other collections.",
        Withheld::Tags => "The endpoint asked for other tags.",
        Withheld::OwnNotice => "It is a notice about this endpoint.",
        Withheld::CreatedLater => "The endpoint was created later. A replay would send it.",
        Withheld::NotQueued => "The endpoint was disabled or had other rules then. A replay would send it.",
        _ => "The endpoint may not see it.",
    }
}

/// Returns the notice for the `done` query parameter: the name of an action, or the number of replayed events.
pub(super) fn describe_action(action: &Option<String>) -> Option<String> {
    let message = match action.as_deref()? {
        "saved" => "The endpoint is saved.",
        "paused" => "The endpoint is paused.",
        "resumed" => "The endpoint is resumed, and its backlog is being sent.",
        "revoked" => "The previous secret is revoked.",
        "deleted" => "The endpoint is deleted.",
        "redelivered" => "The delivery is queued.",
        "skipped" => "The delivery is skipped.",
        count => return Some(format!("{} events are queued again.", count.parse::<u64>().ok()?)),
    };
    Some(message.into())
}
