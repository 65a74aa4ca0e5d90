//! Routing: an endpoint receives an event if the event is visible to it and matches its subscription.

use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::Serialize;

use crate::model::{
    Audience, Catalog, ENDPOINT_DISABLED, EndpointId, EndpointSpec, EventType, Mask, Object, OrgId, Role,
};

/// The input of the host's [visibility rule](crate::EngineBuilder::visibility): an event and a candidate endpoint.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Candidate<'a> {
    /// The organisation of the event and the endpoint.
    pub org_id: &'a OrgId,
    /// The endpoint's id.
    pub endpoint_id: EndpointId,
    /// The endpoint's configuration.
    pub endpoint: &'a EndpointSpec,
    /// The event's type.
    pub kind: &'a EventType,
    /// The object that the event refers to.
    pub object: &'a Object,
    /// The event's routing attributes.
    pub audience: &'a Audience,
}

/// The reason why an event is not delivered to an endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Withheld {
    /// The event is admin-only, and the endpoint's role is member.
    Role,
    /// The event's collection is not in the endpoint's `allowed_collections`.
    AllowedCollections,
    /// The event's `data_profiles` is not empty and doesn't contain the endpoint's `data_profile`.
    DataProfile,
    /// The host's visibility rule returned `false`.
    VisibilityRule,
    /// None of the endpoint's masks matches the event's type.
    Events,
    /// The endpoint's `collections` filter doesn't match the event.
    Collections,
    /// The endpoint's `tags` filter doesn't match the event.
    Tags,
    /// The event is the `webhook.endpoint_disabled` event about this endpoint.
    OwnNotice,
    /// The endpoint was created after the event was published. A replay would send it.
    CreatedLater,
    /// When the event was published, the endpoint was disabled or had other rules. A replay would send it.
    NotQueued,
}

pub(crate) type VisibilityRule = Box<dyn Fn(&Candidate<'_>) -> bool + Send + Sync>;

#[derive(Debug, thiserror::Error)]
#[error("the host's visibility rule panicked")]
pub(crate) struct RulePanicked;

pub(crate) struct RoutingRules {
    pub(crate) catalog: Catalog,
    pub(crate) visibility_rule: Option<VisibilityRule>,
}

impl RoutingRules {
    /// Returns the reason not to enqueue the event for the endpoint, if there is one.
    ///
    /// If the host's rule panics, the event is enqueued. It can't leak, as the rule runs again before each attempt.
    pub(crate) fn find_withheld_reason(&self, candidate: &Candidate<'_>, masks: &[Mask]) -> Option<Withheld> {
        find_subscription_mismatch(candidate, masks).or_else(|| self.find_hidden_reason(candidate).unwrap_or(None))
    }

    /// Returns the access rule that hides the event from the endpoint, if there is one.
    pub(crate) fn find_hidden_reason(&self, candidate: &Candidate<'_>) -> Result<Option<Withheld>, RulePanicked> {
        let Candidate { endpoint, kind, audience, .. } = candidate;
        if endpoint.role != Role::Admin && (audience.admin_only || self.catalog.is_admin_only(kind)) {
            return Ok(Some(Withheld::Role));
        }
        if let (Some(allowed), Some(collection)) = (&endpoint.allowed_collections, &audience.collection)
            && !allowed.contains(collection)
        {
            return Ok(Some(Withheld::AllowedCollections));
        }
        if !matches_filter(&audience.data_profiles, endpoint.data_profile.as_slice()) {
            return Ok(Some(Withheld::DataProfile));
        }
        let Some(rule) = &self.visibility_rule else { return Ok(None) };
        let is_visible = catch_unwind(AssertUnwindSafe(|| rule(candidate))).map_err(|_| RulePanicked)?;
        Ok((!is_visible).then_some(Withheld::VisibilityRule))
    }
}

/// Returns the reason why the event doesn't match the endpoint's subscription, if there is one.
fn find_subscription_mismatch(candidate: &Candidate<'_>, masks: &[Mask]) -> Option<Withheld> {
    let Candidate { endpoint, kind, audience, .. } = *candidate;
    let filters_apply = audience.collection.is_some() || !audience.tags.is_empty();
    if !masks.iter().any(|mask| mask.matches(kind)) {
        Some(Withheld::Events)
    } else if filters_apply && !matches_filter(&endpoint.collections, audience.collection.as_slice()) {
        Some(Withheld::Collections)
    } else if filters_apply && !matches_filter(&endpoint.tags, &audience.tags) {
        Some(Withheld::Tags)
    } else if *kind == ENDPOINT_DISABLED && candidate.object.id == candidate.endpoint_id.to_string() {
        Some(Withheld::OwnNotice)
    } else {
        None
    }
}

/// An empty `filter` matches any `values`.
fn matches_filter(filter: &[String], values: &[String]) -> bool {
    filter.is_empty() || values.iter().any(|value| filter.contains(value))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn route_event(endpoint: Value, audience: Value) -> Option<Withheld> {
        let endpoint = serde_json::from_value(endpoint).unwrap();
        let audience = serde_json::from_value(audience).unwrap();
        let candidate = Candidate {
            org_id: &1.into(),
            endpoint_id: EndpointId::from_bytes([0; 16]),
            endpoint: &endpoint,
            kind: &"card.updated".parse().unwrap(),
            object: &("card", "c1").into(),
            audience: &audience,
        };
        let rules = RoutingRules { catalog: Catalog::new(Vec::new()).unwrap(), visibility_rule: None };
        rules.find_withheld_reason(&candidate, &[Mask::ALL])
    }

    #[test]
    fn admin_only_events_need_the_admin_role() {
        assert_eq!(route_event(json!({}), json!({"admin_only": true})), Some(Withheld::Role));
        assert_eq!(route_event(json!({"role": "admin"}), json!({"admin_only": true})), None);
    }

    #[test]
    fn an_empty_list_of_allowed_collections_allows_none() {
        let (empty, faq) = (json!({"allowed_collections": []}), json!({"allowed_collections": ["faq"]}));
        assert_eq!(route_event(empty.clone(), json!({"collection": "faq"})), Some(Withheld::AllowedCollections));
        assert_eq!(route_event(empty, json!({})), None);
        assert_eq!(route_event(faq, json!({"collection": "faq"})), None);
    }

    #[test]
    fn listed_data_profiles_exclude_endpoints_without_one_of_them() {
        let event = json!({"data_profiles": ["eu"]});
        assert_eq!(route_event(json!({}), event.clone()), Some(Withheld::DataProfile));
        assert_eq!(route_event(json!({"data_profile": "us"}), event.clone()), Some(Withheld::DataProfile));
        assert_eq!(route_event(json!({"data_profile": "eu"}), event), None);
        assert_eq!(route_event(json!({"data_profile": "us"}), json!({})), None);
    }

    #[test]
    fn filters_apply_only_to_events_with_a_collection_or_a_tag() {
        let filters = json!({"collections": ["faq"], "tags": ["vip", "new"]});
        assert_eq!(route_event(filters.clone(), json!({})), None);
        assert_eq!(route_event(filters.clone(), json!({"collection": "faq"})), Some(Withheld::Tags));
        assert_eq!(route_event(filters.clone(), json!({"tags": ["vip"]})), Some(Withheld::Collections));
        assert_eq!(route_event(filters, json!({"collection": "faq", "tags": ["old", "new"]})), None);
    }
}
