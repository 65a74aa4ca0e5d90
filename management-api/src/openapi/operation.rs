//! Tells aide what each extractor and response type contributes to an OpenAPI operation.

use std::collections::BTreeSet;
use std::mem;

use aide::generate::{GenContext, in_context};
use aide::openapi::{MediaType, Operation, ReferenceOr, Response, StatusCode};
use aide::operation::{ParamLocation, add_parameters, parameters_from_schema};
use aide::transform::TransformOperation;
use aide::{OperationInput, OperationOutput};
use axum::Json;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, json_schema};
use serde_json::{Value, json};

use crate::access::{AdminAuth, OperatorAuth, PublisherAuth};
use crate::body::JsonBody;
use crate::params::{Path, Query};
use crate::problem::ErrorCode::{self, *};
use crate::problem::{MEDIA_TYPE, Problem};
use crate::response::{JsonResponse, MetricsResponse};

/// Sets an operation's id and summary, and adds `errors` to those that its extractors declare. [`KeyReused`] also adds
/// the `Idempotency-Key` header.
pub(crate) fn describe_operation(
    id: &str,
    summary: &str,
    errors: &[ErrorCode],
) -> impl FnOnce(TransformOperation<'_>) -> TransformOperation<'_> {
    move |mut operation| {
        in_context(|context| add_errors(context, operation.inner_mut(), errors));
        if errors.contains(&KeyReused) {
            let description = "For 24 hours, repeating the request returns the first response.";
            in_context(|context| add_header(context, operation.inner_mut(), "Idempotency-Key", description, 256));
        }
        operation.id(id).summary(summary)
    }
}

pub(super) fn create_settings() -> SchemaSettings {
    SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into())
}

/// Runs `describe` with a generator of request schemas. aide has only one generator, which is configured for responses,
/// where an `Option` field is always present.
fn use_request_generator<R>(context: &mut GenContext, describe: impl FnOnce(&mut GenContext) -> R) -> R {
    let response_generator = mem::replace(&mut context.schema, create_settings().into_generator());
    let result = describe(context);
    for (name, schema) in mem::replace(&mut context.schema, response_generator).take_definitions(true) {
        context.schema.definitions_mut().entry(name).or_insert(schema);
    }
    result
}

/// Adds a response for the status of each code. Its description lists all of the operation's codes with that status.
fn add_errors(context: &mut GenContext, operation: &mut Operation, codes: &[ErrorCode]) {
    for code in codes {
        let responses = &mut operation.responses.get_or_insert_default().responses;
        let status = StatusCode::Code(code.get_status().as_u16());
        let previous = responses.get(&status).and_then(ReferenceOr::as_item);
        let name = json!(code).to_string().replace('"', "`");
        let names = previous.iter().flat_map(|response| response.description.split(", ")).chain([&*name]);
        let description = Vec::from_iter(BTreeSet::from_iter(names)).join(", ");
        let json_response = Json::<Problem>::operation_response(context, &mut Operation::default()).unwrap_or_default();
        let content = json_response.content.into_values().map(|content| (MEDIA_TYPE.into(), content)).collect();
        responses.insert(status, ReferenceOr::Item(Response { description, content, ..Response::default() }));
    }
}

fn add_header(context: &mut GenContext, operation: &mut Operation, name: &str, description: &str, max_length: usize) {
    let schema = json!({"description": description, "type": "string", "minLength": 1, "maxLength": max_length});
    let parameters =
        parameters_from_schema(context, json_schema!({"properties": {name: schema}}), ParamLocation::Header);
    add_parameters(context, operation, parameters);
}

fn require_scope(context: &mut GenContext, operation: &mut Operation, scope: &str) {
    operation.security.push([("key".into(), vec![scope.into()])].into());
    add_errors(context, operation, &[Malformed, Unauthenticated, Forbidden, Invalid, Unavailable]);
}

fn require_org_scope(context: &mut GenContext, operation: &mut Operation, scope: &str) {
    require_scope(context, operation, scope);
    add_header(context, operation, "X-Org-Id", "The organisation's id. Required with an operator's key.", 128);
}

impl OperationInput for AdminAuth {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        require_org_scope(context, operation, "webhooks:manage");
        add_errors(context, operation, &[FeatureDisabled]);
    }
}

impl OperationInput for PublisherAuth {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        require_org_scope(context, operation, "events:publish");
    }
}

impl OperationInput for OperatorAuth {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        require_scope(context, operation, "engine:operate");
    }
}

impl<T: JsonSchema> OperationInput for Path<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        let schema = use_request_generator(context, |context| T::json_schema(&mut context.schema));
        let parameters = parameters_from_schema(context, schema, ParamLocation::Path);
        add_parameters(context, operation, parameters);
        add_errors(context, operation, &[NotFound]);
    }
}

impl<T: JsonSchema> OperationInput for Query<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        let mut schema = use_request_generator(context, |context| T::json_schema(&mut context.schema));
        for (_, property) in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
            let empty_value = json!({"const": "", "description": "Equivalent to omitting the parameter."});
            *property = json!({"description": property["description"], "anyOf": [property, empty_value]});
        }
        let parameters = parameters_from_schema(context, schema, ParamLocation::Query);
        add_parameters(context, operation, parameters);
    }
}

impl<T: JsonSchema> OperationInput for JsonBody<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        use_request_generator(context, |context| {
            Json::<T>::operation_input(context, operation);
            if let Some(ReferenceOr::Item(body)) = &mut operation.request_body {
                body.required = T::json_schema(&mut context.schema).get("required").is_some();
            }
        });
        add_errors(context, operation, &[Timeout, TooLarge]);
    }
}

impl<const STATUS: u16, T: JsonSchema> OperationOutput for JsonResponse<STATUS, T> {
    type Inner = T;

    fn inferred_responses(context: &mut GenContext, operation: &mut Operation) -> Vec<(Option<StatusCode>, Response)> {
        let response = Json::<T>::operation_response(context, operation).filter(|_| STATUS != 204).unwrap_or_default();
        vec![(Some(StatusCode::Code(STATUS)), Response { description: "Success".into(), ..response })]
    }
}

impl OperationOutput for MetricsResponse {
    type Inner = String;

    fn inferred_responses(_: &mut GenContext, _: &mut Operation) -> Vec<(Option<StatusCode>, Response)> {
        let content = [("text/plain".into(), MediaType::default())].into();
        vec![(Some(StatusCode::Code(200)), Response { description: "Success".into(), content, ..Response::default() })]
    }
}

/// Error responses are declared by the extractors and by [`describe_operation`].
impl OperationOutput for Problem {
    type Inner = Self;
}
