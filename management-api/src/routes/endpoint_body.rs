//! The request bodies that create and update an endpoint. Their fields and schemas are derived from [`EndpointSpec`].

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::marker::PhantomData;

use hookwright::{EndpointSpec, Headers, NewEndpoint};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{DeserializeOwned, Error, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::body::{BodyLimit, FromJson, JsonBody};
use crate::problem::Problem;
use crate::spec_patch::{SpecPatch, get_field_names};

/// A JSON object with the fields of [`EndpointSpec`] and of `Extra`, and no others.
pub(super) struct EndpointBody<Extra> {
    spec: EndpointSpec,
    extra: Extra,
    /// The fields that are present in the object.
    field_names: Vec<&'static str>,
}

pub(super) type CreationBody = JsonBody<EndpointBody<EndpointCreation>>;
pub(super) type UpdateBody = JsonBody<EndpointBody<EndpointChanges>>;

/// An endpoint to create.
#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "`url` and `events` are declared here only to make them required")]
pub(super) struct EndpointCreation {
    #[schemars(example = "https://example.com/hooks")]
    url: String,
    #[schemars(length(min = 1), example = ["*"])]
    events: Vec<String>,
    headers: Option<Headers>,
    /// A secret that the receiver already has: `whsec_` and the base64 of 24 to 64 bytes.
    secret: Option<String>,
    /// The sequence number of the endpoint's first event. Default: 1.
    #[schemars(range(min = 1))]
    first_sequence: Option<u64>,
    /// Whether the endpoint starts paused.
    #[serde(default)]
    paused: bool,
}

/// The fields to update. Omitted fields keep their values.
#[derive(Deserialize, JsonSchema)]
pub(super) struct EndpointChanges {
    /// Replaces all of the endpoint's custom headers.
    headers: Option<Headers>,
}

impl EndpointBody<EndpointCreation> {
    pub(super) fn into_new_endpoint(self) -> hookwright::Result<NewEndpoint> {
        let mut endpoint = NewEndpoint::from(self.spec).with(|spec| spec.headers = self.extra.headers);
        endpoint.secret = self.extra.secret.as_deref().map(str::parse).transpose()?;
        endpoint.first_sequence = self.extra.first_sequence.unwrap_or(endpoint.first_sequence);
        endpoint.paused = self.extra.paused;
        Ok(endpoint)
    }
}

impl EndpointBody<EndpointChanges> {
    pub(super) fn into_patch(mut self) -> SpecPatch {
        self.spec.headers = self.field_names.contains(&"headers").then(|| self.extra.headers.unwrap_or_default());
        SpecPatch { values: self.spec, field_names: self.field_names }
    }
}

impl<Extra> BodyLimit for EndpointBody<Extra> {}

/// Parses the text once for each part. With `#[serde(flatten)]`, an error would not name its field.
impl<Extra: DeserializeOwned> FromJson for EndpointBody<Extra> {
    fn from_json(text: &str) -> Result<Self, Problem> {
        let fields = BTreeMap::<FieldName<PhantomData<Extra>>, IgnoredAny>::from_json(text)?;
        let field_names = fields.into_keys().map(|name| name.0).collect();
        Ok(Self { spec: EndpointSpec::from_json(text)?, extra: Extra::from_json(text)?, field_names })
    }
}

/// A key of an [`EndpointBody`]. `Marker` is `PhantomData<Extra>`, which is `Ord` for any `Extra`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct FieldName<Marker>(&'static str, Marker);

impl<'de, Extra: DeserializeOwned> Deserialize<'de> for FieldName<PhantomData<Extra>> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (name, spec_names) = (String::deserialize(deserializer)?, get_field_names::<EndpointSpec>());
        let extra_names = get_field_names::<Extra>().iter().filter(|name| !spec_names.contains(name));
        let names: Vec<_> = spec_names.iter().chain(extra_names).copied().collect();
        let reject = || Error::custom(format!("unknown field `{name}`, expected one of `{}`", names.join("`, `")));
        names.iter().find(|known| **known == name).map(|name| Self(name, PhantomData)).ok_or_else(reject)
    }
}

impl<Extra: JsonSchema> JsonSchema for EndpointBody<Extra> {
    fn schema_name() -> Cow<'static, str> {
        Extra::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let (mut schema, spec_schema) = (Extra::json_schema(generator), EndpointSpec::json_schema(generator));
        // Defaults don't apply to an update, which is the body without required fields.
        let is_update = schema.get("required").is_none();
        schema.insert("additionalProperties".into(), false.into());
        for (name, property) in spec_schema.as_value()["properties"].as_object().into_iter().flatten() {
            let mut property = property.as_object().cloned().unwrap_or_default();
            property.retain(|keyword, _| !is_update || keyword != "default");
            if let Some(Value::Object(properties)) = schema.get_mut("properties") {
                properties.entry(name).or_insert(property.into());
            }
        }
        schema
    }
}
