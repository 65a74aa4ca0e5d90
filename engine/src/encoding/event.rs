//! An event's row, and the details inside it that only the engine reads.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Encoding;
use crate::error::{Error, Result};
use crate::model::{Audience, EndpointId, EndpointSpec, Event, EventId, NewEvent, OrgId, Published};
use crate::policy::Candidate;
use crate::store::{EventRow, Micros};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct EventDetails {
    pub(crate) api_version: String,
    #[serde(with = "StoredAudience")]
    pub(crate) audience: Audience,
}

/// A new field in [`Audience`] fails to compile here. It needs a new version of [`Encoding::EVENT_DETAILS`].
#[derive(Serialize, Deserialize)]
#[serde(remote = "Audience", default = "Audience::default")]
pub(super) struct StoredAudience {
    collection: Option<String>,
    tags: Vec<String>,
    data_profiles: Vec<String>,
    admin_only: bool,
}

/// An event's row with its decoded details, as needed to store, route or send it.
#[derive(Debug)]
pub(crate) struct PreparedEvent {
    pub(crate) row: Arc<EventRow>,
    pub(crate) details: EventDetails,
}

impl PreparedEvent {
    /// `now` and `api_version` are the defaults for fields that the publisher omitted.
    pub(crate) fn new(id: EventId, event: NewEvent, now: Micros, api_version: &str) -> Result<Self> {
        let api_version = event.api_version.unwrap_or_else(|| api_version.into());
        let details = EventDetails { api_version, audience: event.audience };
        let created_at = event.created_at.map_or(now, Micros::from);
        let encoded_details = Encoding::EVENT_DETAILS.encode_postcard(&details)?;
        let row = EventRow::new(id, event.kind, event.object, created_at, encoded_details, event.data.into_bytes());
        Ok(Self { row: Arc::new(row), details })
    }

    pub(crate) fn decode(row: Arc<EventRow>) -> Result<Self> {
        Ok(Self { details: Encoding::EVENT_DETAILS.decode_postcard(&row.details)?, row })
    }

    pub(crate) fn to_candidate<'a>(&'a self, org: &'a OrgId, id: EndpointId, spec: &'a EndpointSpec) -> Candidate<'a> {
        let Self { row, details: EventDetails { audience, .. } } = self;
        Candidate { org_id: org, endpoint_id: id, endpoint: spec, kind: &row.kind, object: &row.object, audience }
    }

    pub(crate) fn to_published(&self, org: &OrgId) -> Published {
        Published {
            id: self.row.id,
            kind: self.row.kind.clone(),
            created_at: self.row.created_at.into(),
            org_id: org.clone(),
            api_version: self.details.api_version.clone(),
            object: self.row.object.clone(),
        }
    }

    pub(crate) fn to_event(&self, org: &OrgId) -> Result<Event> {
        let data: Box<RawValue> = serde_json::from_slice(&self.row.data).map_err(Error::corrupt)?;
        Ok(Event { published: self.to_published(org), data })
    }
}
