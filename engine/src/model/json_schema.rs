//! The JSON Schemas of the types that serialise as a string or a number.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use super::{Cursor, EndpointId, EventId, EventType, OrgId};

/// Provides the schema of `Timestamp` fields, through `#[schemars(with)]`.
pub(super) struct DateTime;

macro_rules! impl_json_schema {
    ($($name:ident $schema:tt)*) => {$(
        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn inline_schema() -> bool {
                true
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )*};
}

impl_json_schema! {
    DateTime {"type": "string", "format": "date-time"}
    Cursor {"type": "string", "pattern": "^cur_[0-9]+$"}
    EndpointId {"type": "string", "pattern": "^wh_[0-9a-f]{32}$"}
    EventId {"type": "string", "pattern": "^evt_[0-9a-f]{32}$"}
    EventType {"type": "string", "pattern": "^[A-Za-z0-9_]+(\\.[A-Za-z0-9_]+)+$", "maxLength": 128}
    OrgId {"type": ["integer", "string"]}
}
