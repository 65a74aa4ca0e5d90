//! The pages that create and edit an endpoint.

use axum::http::StatusCode;
use hookwright::{CatalogEntry, EndpointSpec, Error, NewEndpoint};
use serde_json::json;

use super::endpoint_fields::{Control, SECTIONS, build_form, parse_spec};
use super::endpoints::SecretPage;
use super::prelude::*;
use crate::spec_patch::SpecPatch;

/// The hidden input that holds the edit form's initial values, in JSON. It is not sealed, since a user who alters it
/// only chooses which fields to save.
const INITIAL_INPUT: &str = "initial";

#[derive(Template)]
#[template(path = "endpoint_form.html")]
struct EndpointFormPage<'a> {
    layout: Layout,
    form: Form,
    catalog: Vec<&'a CatalogEntry>,
    /// The name of the input that `error_message` is displayed at, or `form`. Empty if there is no error.
    error_field: String,
    error_message: String,
}

impl<'a> EndpointFormPage<'a> {
    fn new(api: &'a Api, layout: Layout, form: Form) -> Self {
        let catalog = api.engine.catalog().filter(|entry| entry.kind != "webhook.ping").collect();
        Self { layout, form, catalog, error_field: String::new(), error_message: String::new() }
    }

    /// Renders the form again with the submitted values, and with `error` beside its field.
    fn render_error(mut self, error: Error) -> PageResult {
        (self.error_field, self.error_message) = match error {
            Error::Invalid { field, reason, .. } => (field, text::format_sentence(&reason)),
            Error::UrlRefused(reason) => ("url".into(), format!("This URL is refused: {reason}.")),
            Error::TooManyEndpoints { .. } | Error::IdempotencyKeyReused => {
                ("form".into(), text::format_sentence(&error.to_string()))
            }
            other => return Err(other.into()),
        };
        Ok((StatusCode::UNPROCESSABLE_ENTITY, render_page(&self)?).into_response())
    }

    fn is_new(&self) -> bool {
        self.layout.path.page == "/new"
    }
}

pub(super) async fn show_create_form(State(api): State<SharedApi>, session: PortalSession) -> PageResult {
    render_page(&EndpointFormPage::new(&api, session.layout, Form::default()))
}

pub(super) async fn show_edit_form(
    State(api): State<SharedApi>,
    session: PortalSession,
    Path(path): Path<EndpointPath>,
) -> PageResult {
    let mut page = EndpointFormPage::new(&api, session.layout, Form::default());
    page.form = build_form(session.org.endpoint(path.webhook_id).await?, &page.catalog);
    page.form.add_value(INITIAL_INPUT, &json!(parse_spec(&page.form)?).to_string());
    render_page(&page)
}

pub(super) async fn create_endpoint(api: State<SharedApi>, submission: FormSubmission) -> PageResult {
    let FormSubmission { org, layout, form, .. } = submission;
    match async { org.create_endpoint(NewEndpoint::from(parse_spec(&form)?)).await }.await {
        Ok(endpoint) => render_page(&SecretPage { layout, endpoint }),
        Err(error) => EndpointFormPage::new(&api, layout, form).render_error(error),
    }
}

/// Saves only the edited fields, which preserves concurrent changes to the others.
pub(super) async fn update_endpoint(api: State<SharedApi>, submission: FormSubmission<EndpointPath>) -> PageResult {
    let FormSubmission { org, layout, form, path: EndpointPath { webhook_id: id } } = submission;
    let initial: EndpointSpec = serde_json::from_str(form.get_value(INITIAL_INPUT)).map_err(|_| reject_stale_form())?;
    let save = async {
        let patch = SpecPatch::from_difference(&initial, parse_spec(&form)?);
        org.update_endpoint(id, |spec| patch.apply_to(spec)).await
    };
    match save.await {
        Ok(_) => layout.redirect(&format!("/endpoints/{id}"), "saved"),
        Err(error) => EndpointFormPage::new(&api, layout, form).render_error(error),
    }
}
