//! The domain types: organisations, events, endpoints and deliveries. This module does no I/O.

mod audit;
mod catalog;
mod delivery;
mod display;
mod endpoint;
mod event;
mod event_data;
mod event_type;
mod headers;
mod ids;
#[cfg(feature = "json-schema")]
mod json_schema;
mod lane;
mod limits;
mod notice;
mod org;
mod page;
mod text;
mod url;

pub use audit::{AuditEntry, ManagementCall};
pub(crate) use catalog::Catalog;
pub use catalog::CatalogEntry;
pub use delivery::{Attempt, Delivery, DeliveryId, DeliveryStatus};
pub use endpoint::{Endpoint, EndpointSpec, EndpointStatus, PayloadMode, Role, StopReason};
pub use event::{Audience, Event, NewEvent, Object, Published};
pub use event_data::EventData;
pub(crate) use event_type::{ENDPOINT_DISABLED, PING};
pub use event_type::{EventType, Mask};
pub use headers::Headers;
pub use ids::{EndpointId, EventId};
#[cfg(feature = "json-schema")]
use json_schema::DateTime;
pub use lane::{DeliveryRow, FailedDelivery, Lane, LaneAction, LaneId, Progress, TerminalFailure};
pub use limits::Limits;
pub use notice::{Notice, NoticeKind};
pub use org::OrgId;
pub(crate) use page::resolve_page_size;
pub use page::{Cursor, Page};
pub(crate) use text::check_text;
pub(crate) use url::EndpointUrl;
pub use url::Proxy;
