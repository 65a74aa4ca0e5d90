//! The OpenAPI 3.1 document. [aide] generates `paths` from the handlers' types. This module adds `webhooks`, which
//! describes the delivery requests.

mod operation;

use std::sync::Arc;
use std::{panic, thread};

use aide::axum::ApiRouter;
use aide::generate;
use aide::openapi::OpenApi;
use axum::Router;
use axum::extract::OriginalUri;
use axum::routing::get;
use hookwright::{CatalogEntry, Engine, PayloadMode, Published};
pub(crate) use operation::describe_operation;
use serde_json::{Value, json};

use crate::response::JsonResponse;
use crate::state::SharedApi;

const DOCUMENT_PATH: &str = "/openapi.json";

/// Runs `create_routes` on a new thread. aide collects schemas in a thread-local context and resets it when a document
/// is finished, which on the caller's thread would corrupt a document that the host is generating with aide.
pub(crate) fn run_in_new_context<R: Send>(create_routes: impl FnOnce() -> R + Send) -> R {
    let run = || {
        generate::strip_query_null_types(false);
        generate::in_context(|context| context.schema = operation::create_settings().for_serialize().into_generator());
        create_routes()
    };
    thread::scope(|scope| scope.spawn(run).join()).unwrap_or_else(|payload| panic::resume_unwind(payload))
}

/// Generates the document for `routes`, and adds the route that serves it.
pub(crate) fn add_document_route(routes: ApiRouter<SharedApi>, engine: &Engine) -> Router<SharedApi> {
    let header_prefix = &engine.settings().delivery.header_prefix;
    let mut webhooks = json!({"*": {"post": describe_delivery(None, header_prefix)}});
    for entry in engine.catalog() {
        webhooks[entry.kind.as_str()] = json!({"post": describe_delivery(Some(entry), header_prefix)});
    }
    let mut generated = OpenApi::default();
    let router = routes.finish_api_with(&mut generated, |api| api.title("Webhooks").version(env!("CARGO_PKG_VERSION")));

    let mut document = json!(generated);
    document["webhooks"] = webhooks;
    document["components"]["securitySchemes"] = json!({"key": {"type": "http", "scheme": "bearer"}});
    for entry in engine.catalog() {
        document["components"]["schemas"][entry.kind.as_str()] = build_data_schema(entry);
    }
    // aide omits empty lists. An explicit empty `security` marks an operation as public.
    let paths = document["paths"].as_object_mut().into_iter().flat_map(|paths| paths.values_mut());
    for operation in paths.filter_map(Value::as_object_mut).flat_map(|methods| methods.values_mut()) {
        for key in ["parameters", "security"] {
            operation[key] = operation.get(key).cloned().unwrap_or(json!([]));
        }
    }
    let document = Arc::new(document);
    let get_document = move |OriginalUri(uri): OriginalUri| async move {
        let mut document = Value::clone(&document);
        let prefix = uri.path().strip_suffix(DOCUMENT_PATH).filter(|prefix| !prefix.is_empty());
        document["servers"] = json!([{"url": prefix.unwrap_or("/")}]);
        JsonResponse::<200, _>(document)
    };
    router.route(DOCUMENT_PATH, get(get_document))
}

/// Returns the entry's schema, with its local `$ref`s rewritten to point at its location in the document.
fn build_data_schema(entry: &CatalogEntry) -> Value {
    fn rebase_references(value: &mut Value, base: &str) {
        match value {
            Value::Object(fields) if !fields.contains_key("$id") => {
                if let Some(Value::String(target)) = fields.get_mut("$ref")
                    && (target == "#" || target.starts_with("#/"))
                {
                    target.replace_range(..1, base);
                }
                fields.values_mut().for_each(|value| rebase_references(value, base));
            }
            Value::Array(items) => items.iter_mut().for_each(|value| rebase_references(value, base)),
            _ => {}
        }
    }

    let mut schema = entry.schema.clone().unwrap_or_else(|| json!({"type": "object"}));
    rebase_references(&mut schema, &format!("#/components/schemas/{}", entry.kind));
    if let (Some(fields), Some(example)) = (schema.as_object_mut(), &entry.example) {
        fields.insert("examples".into(), json!([example]));
    }
    schema
}

/// Describes the delivery request for the event type of `entry`, or for any type if it is `None`.
fn describe_delivery(entry: Option<&CatalogEntry>, header_prefix: &str) -> Value {
    let mut fields = json!({
        "sequence": {"type": "integer", "description": "The endpoint's sequence number, or 0 for a test."},
        "payload": generate::in_context(|context| context.schema.subschema_for::<PayloadMode>()),
        "data": {"type": "object", "description": "Absent if the payload is thin."},
        "test": {"type": "boolean"},
    });
    if let Some(CatalogEntry { kind, .. }) = entry {
        fields["type"] = json!({"const": kind});
        fields["data"]["$ref"] = format!("#/components/schemas/{kind}").into();
    }
    let delivery_schema = json!({"type": "object", "properties": fields, "required": ["sequence", "payload", "test"]});
    let event_schema = generate::in_context(|context| context.schema.subschema_for::<Published>());
    let schema = json!({"allOf": [event_schema, delivery_schema]});

    // A leading `-` marks the headers that are sent only if `header_prefix` is set.
    let headers = [
        ("webhook-id", "The event's id."),
        ("webhook-timestamp", "The attempt's time, in Unix seconds."),
        ("webhook-signature", "For each valid secret, `v1,` and the base64 HMAC-SHA256 of `id.timestamp.body`."),
        ("-Signature", "`t=` and the timestamp, then per secret `,v1=` and the hex HMAC-SHA256 of `timestamp.body`."),
        ("-Event-Id", "The event's id."),
        ("-Event", "The event's type."),
        ("-Delivery", "The delivery's id."),
        ("-Attempt", "1 for a delivery's first attempt."),
        ("-Sequence", "The body's `sequence`."),
    ];
    let mut parameters = Vec::new();
    for (name, text) in headers.into_iter().filter(|(name, _)| !header_prefix.is_empty() || !name.starts_with('-')) {
        let name = if name.starts_with('-') { format!("{header_prefix}{name}") } else { name.into() };
        let schema = json!({"type": "string"});
        parameters.push(json!({"name": name, "in": "header", "required": true, "description": text, "schema": schema}));
    }
    json!({
        "summary": entry.map_or("An event of any type.", |entry| &entry.description),
        "parameters": parameters,
        "requestBody": {"required": true, "content": {"application/json": {"schema": schema}}},
        "responses": {
            "2XX": {"description": "The event has been stored."},
            "410": {"description": "The endpoint is gone, and is disabled."},
            "default": {"description": "The delivery is retried. `Retry-After` is honoured on 429 and 503."},
        },
    })
}
