//! The inputs of the endpoint form. One entry in [`SECTIONS`] renders a field, fills it in and parses it.

use hookwright::{CatalogEntry, Endpoint, EndpointSpec, Error, Headers, PayloadMode, Role};

use self::Control::*;
use super::form::Form;
use super::text;

/// The form in display order, which is also the order of parsing.
#[rustfmt::skip]
pub(super) const SECTIONS: &[Section] = &[
    Section { title: "", rows: &[
        &[Input::new("url", "URL", Text(|spec| &mut spec.url))],
        &[Input::new("description", "Description", Text(|spec| &mut spec.description))],
    ] },
    Section { title: "Events", rows: &[
        &[Input::new("events", "Masks, one a line, such as card.* or * for everything", EventMasks)],
        &[
            Input::new("collections", "Only these collections, one a line", List(|spec| &mut spec.collections)),
            Input::new("tags", "Only these tags, one a line", List(|spec| &mut spec.tags)),
        ],
    ] },
    Section { title: "What it may see", rows: &[
        &[Input::new("admin", "Events that only administrators see", Checkbox {
            is_checked: |spec| spec.role == Role::Admin,
            set_checked: |spec| spec.role = Role::Admin,
        })],
        &[Input::new("restricted", "No collection but those below", Checkbox {
            is_checked: |spec| spec.allowed_collections.is_some(),
            set_checked: |spec| spec.allowed_collections = Some(Vec::new()),
        })],
        &[
            // A non-empty list applies even if `restricted` is unchecked, so that forgetting it can't widen access.
            Input::new("allowed_collections", "Allowed collections, one a line",
                OptionalList(|spec| &mut spec.allowed_collections)),
            Input::new("data_profile", "Data profile", OptionalText(|spec| &mut spec.data_profile)),
        ],
    ] },
    Section { title: "Delivery", rows: &[
        &[Input::new("thin", "Thin payloads, without the event's data", Checkbox {
            is_checked: |spec| spec.payload == PayloadMode::Thin,
            set_checked: |spec| spec.payload = PayloadMode::Thin,
        })],
        &[Input::new("rate_limit", "Most deliveries a second", OptionalNumber(|spec| &mut spec.rate_limit))],
        &[Input::new("headers", "Headers, one a line, as Name: value. They are not shown again", CustomHeaders)],
    ] },
];

pub(super) struct Section {
    pub(super) title: &'static str,
    /// The inputs of a row are displayed side by side.
    pub(super) rows: &'static [&'static [Input]],
}

pub(super) struct Input {
    /// A validation error is displayed at the input whose name equals the error's field.
    pub(super) name: &'static str,
    pub(super) label: &'static str,
    pub(super) control: Control,
}

/// The kind of an input, with the accessor for its field of [`EndpointSpec`].
pub(super) enum Control {
    Text(fn(&mut EndpointSpec) -> &mut String),
    OptionalText(fn(&mut EndpointSpec) -> &mut Option<String>),
    OptionalNumber(fn(&mut EndpointSpec) -> &mut Option<u32>),
    List(fn(&mut EndpointSpec) -> &mut Vec<String>),
    /// If the input is blank, the field keeps its value.
    OptionalList(fn(&mut EndpointSpec) -> &mut Option<Vec<String>>),
    /// If the box is unchecked, the field keeps its default.
    Checkbox {
        is_checked: fn(&EndpointSpec) -> bool,
        set_checked: fn(&mut EndpointSpec),
    },
    /// A checkbox named `type` for each catalog entry, and a list of the other masks.
    EventMasks,
    /// A write-only list, and a checkbox named `no_headers` that removes the stored headers.
    CustomHeaders,
}

impl Input {
    const fn new(name: &'static str, label: &'static str, control: Control) -> Self {
        Self { name, label, control }
    }
}

fn list_inputs() -> impl Iterator<Item = &'static Input> {
    SECTIONS.iter().flat_map(|section| section.rows).copied().flatten()
}

/// Returns the values exactly as a browser submits them if none is edited. That loses information, such as a line break
/// in a description, so edits are detected by comparing with these values and not with the stored ones.
pub(super) fn build_form(mut endpoint: Endpoint, catalog: &[&CatalogEntry]) -> Form {
    // An `<input>` drops line breaks, and a `<textarea>` turns a lone CR into one.
    let format_line = |text: &str| text.replace(['\r', '\n'], " ");
    let format_lines = |items: &[String]| items.join("\n").replace('\r', "\n");
    let (mut form, spec) = (Form::default(), &mut endpoint.spec);
    for input in list_inputs() {
        let value = match input.control {
            Text(field) => format_line(field(spec)),
            OptionalText(field) => format_line(field(spec).as_deref().unwrap_or_default()),
            OptionalNumber(field) => field(spec).map(|number| number.to_string()).unwrap_or_default(),
            List(field) => format_lines(field(spec)),
            OptionalList(field) => format_lines(field(spec).as_deref().unwrap_or_default()),
            Checkbox { is_checked, .. } if is_checked(spec) => "on".into(),
            Checkbox { .. } | CustomHeaders => continue,
            EventMasks => {
                let mut masks = spec.events.clone();
                for kind in catalog.iter().map(|entry| entry.kind.as_str()) {
                    if masks.extract_if(.., |mask| mask == kind).count() > 0 {
                        form.add_value("type", kind);
                    }
                }
                format_lines(&masks)
            }
        };
        form.add_value(input.name, &value);
    }
    form.add_value("header_names", &endpoint.header_names.join(", "));
    form
}

pub(super) fn parse_spec(form: &Form) -> Result<EndpointSpec, Error> {
    let mut spec = EndpointSpec::default();
    for &Input { name, ref control, .. } in list_inputs() {
        let (value, lines) = (form.get_value(name), form.get_lines(name));
        match control {
            Text(field) => *field(&mut spec) = value.into(),
            OptionalText(field) => *field(&mut spec) = text::parse_optional(value),
            OptionalNumber(field) => {
                let number = text::parse_optional(value).map(|text| text.parse()).transpose();
                *field(&mut spec) = number.map_err(|_| Error::invalid(name, "must be a whole number"))?;
            }
            List(field) => *field(&mut spec) = lines,
            OptionalList(field) if !lines.is_empty() => *field(&mut spec) = Some(lines),
            Checkbox { set_checked, .. } if form.has_value(name, "on") => set_checked(&mut spec),
            EventMasks => spec.events = [form.get_lines("type"), lines].concat(),
            CustomHeaders if !lines.is_empty() || form.has_value("no_headers", "on") => {
                let pairs =
                    lines.iter().map(|line| line.split_once(':').map(|(name, value)| (name.trim(), value.trim())));
                let reject_line = || Error::invalid(name, "each line must be a name, a colon and a value");
                spec.headers = Some(pairs.collect::<Option<Headers>>().ok_or_else(reject_line)?);
            }
            OptionalList(_) | Checkbox { .. } | CustomHeaders => {}
        }
    }
    Ok(spec)
}
