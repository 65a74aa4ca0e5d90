//! Structured logs on standard error, including notices and audit entries.

use std::io::{IsTerminal, stderr};

use hookwright::{AuditEntry, HookError, Notice};
use serde::Serialize;
use serde_json::Value;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum LogFormat {
    Text,
    Json,
}

pub(super) fn install_log_subscriber(filter: Targets, format: Option<LogFormat>) {
    let (layer, is_terminal) = (tracing_subscriber::fmt::layer().with_writer(stderr), stderr().is_terminal());
    let layer = match format.unwrap_or(if is_terminal { LogFormat::Text } else { LogFormat::Json }) {
        LogFormat::Text => layer.with_ansi(is_terminal).boxed(),
        LogFormat::Json => layer.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(filter).with(layer).init();
}

pub(super) async fn log_notice(notice: Notice) -> Result<(), HookError> {
    let LoggedVariant { name, details } = serialize_variant(notice.kind)?;
    tracing::warn!(target: "hookwright::serve", org = %notice.org_id, endpoint = %notice.endpoint_id, notice = name, details, "endpoint notice");
    Ok(())
}

pub(super) async fn log_audit_entry(entry: AuditEntry) -> Result<(), HookError> {
    let AuditEntry { org_id, actor, endpoint_id, call, .. } = entry;
    let LoggedVariant { name: call, details } = serialize_variant(call)?;
    let endpoint = endpoint_id.map(tracing::field::display);
    tracing::info!(target: "hookwright::audit", org = %org_id, actor, endpoint, call, details, "management call");
    Ok(())
}

/// An enum variant's serialized name, and its fields as JSON if it has any.
struct LoggedVariant {
    name: Option<String>,
    details: Option<String>,
}

fn serialize_variant(variant: impl Serialize) -> serde_json::Result<LoggedVariant> {
    let (name, details) = match serde_json::to_value(variant)? {
        Value::Object(tagged) => tagged.into_iter().next().map(|(name, fields)| (name, fields.to_string())).unzip(),
        name => (name.as_str().map(Into::into), None),
    };
    Ok(LoggedVariant { name, details })
}

#[cfg(test)]
mod tests {
    use hookwright::NoticeKind;

    use super::*;

    #[test]
    fn a_notice_is_logged_as_a_name_and_json_details() {
        let LoggedVariant { name, details } = serialize_variant(NoticeKind::Recovered).unwrap();
        assert_eq!((name.as_deref(), details), (Some("recovered"), None));
        let LoggedVariant { name, details } = serialize_variant(NoticeKind::Failing { failures: 3 }).unwrap();
        assert_eq!((name.as_deref(), details.as_deref()), (Some("failing"), Some(r#"{"failures":3}"#)));
    }
}
