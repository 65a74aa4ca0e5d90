//! Partial updates of an [`EndpointSpec`]. Fields are copied by their JSON names, so none is listed here.

use hookwright::EndpointSpec;
use serde::de::value::Error;
use serde::de::{DeserializeOwned, Error as _, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};
use serde_json::json;

/// New values for some of an endpoint's fields.
pub(crate) struct SpecPatch {
    pub(crate) values: EndpointSpec,
    /// The fields to copy from `values`. `headers` is always copied, since `None` keeps the stored headers.
    pub(crate) field_names: Vec<&'static str>,
}

impl SpecPatch {
    /// Selects the fields in which `values` differs from `initial`.
    #[cfg(feature = "pages")]
    pub(crate) fn from_difference(initial: &EndpointSpec, values: EndpointSpec) -> Self {
        let (before, after) = (json!(initial), json!(values));
        let names = get_field_names::<EndpointSpec>().iter().copied();
        Self { values, field_names: names.filter(|name| before[name] != after[name]).collect() }
    }

    pub(crate) fn apply_to(&self, spec: &mut EndpointSpec) {
        let (stored, values) = (json!(spec), json!(self.values));
        let fields = get_field_names::<EndpointSpec>().iter().filter_map(|&name| {
            let source = if self.field_names.contains(&name) { &values } else { &stored };
            Some((name, source.get(name)?.clone()))
        });
        *spec = serde_json::from_value(fields.collect()).expect("each field was serialised from an EndpointSpec");
        spec.headers.clone_from(&self.values.headers);
    }
}

type FieldNames = &'static [&'static str];

/// Returns the field names of a struct that derives `Deserialize`, in declaration order.
pub(crate) fn get_field_names<T: DeserializeOwned>() -> FieldNames {
    let mut names = FieldNames::default();
    T::deserialize(FieldNameRecorder(&mut names)).ok();
    names
}

/// Records the field names that are passed to `deserialize_struct`, and always fails.
struct FieldNameRecorder<'a>(&'a mut FieldNames);

impl<'de> Deserializer<'de> for FieldNameRecorder<'_> {
    type Error = Error;

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, names: FieldNames, visitor: V) -> Result<V::Value, Error> {
        *self.0 = names;
        self.deserialize_any(visitor)
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(Error::custom("this deserializer has no input"))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}
