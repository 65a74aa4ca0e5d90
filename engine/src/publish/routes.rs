//! Caches each organisation's endpoints for routing. A stale entry is harmless: the store rejects its version.

use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::sync::Cache;

use crate::encoding::{EndpointConfig, PreparedEvent};
use crate::error::{Error, Result};
use crate::model::{EndpointId, EndpointSpec, Mask, OrgId};
use crate::policy::{RoutingRules, Withheld};
use crate::store::{EndpointRow, RoutedEvent, Store};
use crate::store_client::{apply_timeout, call_with_retry};

/// The approximate number of cached organisations plus cached endpoints.
const CAPACITY: u64 = 50_000;

pub(crate) struct Route {
    pub(crate) id: EndpointId,
    spec: EndpointSpec,
    masks: Vec<Mask>,
}

impl Route {
    pub(crate) fn new(row: &EndpointRow) -> Result<Self> {
        let spec = EndpointConfig::decode(&row.config)?.spec;
        Ok(Self { id: row.id, masks: spec.parse_masks()?, spec })
    }

    /// Returns the rule that withholds `event` from this endpoint, if any.
    pub(crate) fn find_withheld_reason(
        &self,
        org: &OrgId,
        event: &PreparedEvent,
        rules: &RoutingRules,
    ) -> Option<Withheld> {
        rules.find_withheld_reason(&event.to_candidate(org, self.id, &self.spec), &self.masks)
    }
}

pub(super) struct Routes {
    pub(super) version: u64,
    endpoints: Vec<Route>,
}

impl Routes {
    pub(super) fn route_event(&self, org: &OrgId, event: &PreparedEvent, rules: &RoutingRules) -> RoutedEvent {
        let targets = self.endpoints.iter().filter(|route| route.find_withheld_reason(org, event, rules).is_none());
        RoutedEvent { event: Arc::clone(&event.row), targets: targets.map(|route| route.id).collect() }
    }
}

pub(super) struct RouteCache(Cache<OrgId, Arc<Routes>, EndpointWeighter>);

impl RouteCache {
    pub(super) fn new() -> Self {
        Self(Cache::with_weighter(CAPACITY as usize / 2, CAPACITY, EndpointWeighter))
    }

    /// Concurrent cache misses for `org` share one store read.
    pub(super) async fn get_or_load(&self, org: &OrgId, store: &dyn Store) -> Result<Arc<Routes>> {
        if let Some(routes) = self.0.get(org) {
            return Ok(routes);
        }
        let read = async {
            let set = call_with_retry(|| store.get_endpoints(org)).await?;
            if set.is_erasing {
                return Err(Error::ERASURE_IN_PROGRESS);
            }
            let endpoints = set.endpoints.iter().map(Route::new).collect::<Result<_>>()?;
            Ok(Arc::new(Routes { version: set.version, endpoints }))
        };
        // If the read fails, the next waiting caller starts another, so each caller needs its own timeout.
        Box::pin(apply_timeout(self.0.get_or_insert_async(org, read))).await?
    }

    pub(super) fn clear(&self) {
        self.0.clear();
    }

    pub(super) fn invalidate_version(&self, org: &OrgId, version: u64) {
        self.0.remove_if(org, |routes| routes.version == version);
    }
}

#[derive(Clone)]
struct EndpointWeighter;

impl Weighter<OrgId, Arc<Routes>> for EndpointWeighter {
    fn weight(&self, _: &OrgId, routes: &Arc<Routes>) -> u64 {
        1 + routes.endpoints.len() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clock::Micros;
    use crate::entropy::Entropy;
    use crate::model::{Catalog, EventId, NewEvent};

    #[test]
    fn an_event_is_routed_to_the_endpoints_with_a_matching_mask() {
        let entropy = Entropy::from_seed(1);
        let rules = RoutingRules { catalog: Catalog::new(vec![]).unwrap(), visibility_rule: None };
        let endpoints = ["card.*", "user.*", "*"].map(|mask| {
            let spec = EndpointSpec { events: vec![mask.into()], ..EndpointSpec::default() };
            Route { id: EndpointId::generate(Micros(0), &entropy), masks: spec.parse_masks().unwrap(), spec }
        });
        let expected = [endpoints[0].id, endpoints[2].id];
        let event = NewEvent::new("card.updated", ("card", "c1"), &serde_json::json!({})).unwrap();
        let event = PreparedEvent::new(EventId::generate(Micros(0), &entropy), event, Micros(0), "1").unwrap();
        let routes = Routes { version: 1, endpoints: endpoints.into() };
        assert_eq!(routes.route_event(&1.into(), &event, &rules).targets, expected);
    }

    #[test]
    fn a_conflict_on_an_older_version_keeps_the_cached_routes() {
        let (cache, org) = (RouteCache::new(), OrgId::from(1));
        cache.0.insert(org.clone(), Arc::new(Routes { version: 2, endpoints: vec![] }));
        for (version, is_cached) in [(1, true), (2, false)] {
            cache.invalidate_version(&org, version);
            assert_eq!(cache.0.contains_key(&org), is_cached);
        }
    }
}
