//! The feed, event and catalog pages.

use hookwright::{CatalogEntry, Cursor, Endpoint, Event, EventDeliveries, FeedFilter, Page};

use super::prelude::*;

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Search {
    #[serde(rename = "type")]
    kind: String,
    object_type: String,
    object_id: String,
    since: String,
    cursor: Option<Cursor>,
}

#[derive(Template)]
#[template(path = "feed.html")]
struct FeedPage {
    layout: Layout,
    search: Search,
    /// The events, or the error message for an invalid search.
    result: Result<Page<Event>, String>,
}

impl FeedPage {
    fn build_next_query(&self, page: &Page<Event>) -> String {
        serde_urlencoded::to_string(Search { cursor: page.next_cursor, ..self.search.clone() }).unwrap_or_default()
    }
}

impl Search {
    fn build_filter(&self) -> hookwright::Result<FeedFilter> {
        let inputs = [&self.kind, &self.object_type, &self.object_id, &self.since];
        let [mask, object_type, object_id, since] = inputs.map(|input| text::parse_optional(input));
        let mut filter = FeedFilter::default().mask(mask.as_deref().unwrap_or("*").parse()?).cursor(self.cursor);
        (filter.object_kind, filter.object_id) = (object_type, object_id);
        filter.created_since = since.map(|since| text::parse_time("time", &since)).transpose()?;
        Ok(filter)
    }
}

pub(super) async fn list_events(session: PortalSession, Query(search): Query<Search>) -> PageResult {
    let result = match search.build_filter() {
        Ok(filter) => Ok(session.org.feed(filter).await?),
        Err(error) => Err(text::format_sentence(&error.to_string())),
    };
    render_page(&FeedPage { layout: session.layout, search, result })
}

#[derive(Template)]
#[template(path = "event.html")]
struct EventPage {
    layout: Layout,
    event: Event,
    deliveries_by_endpoint: Vec<EventDeliveries>,
    endpoints: Vec<Endpoint>,
}

pub(super) async fn show_event(session: PortalSession, Path(path): Path<EventPath>) -> PageResult {
    let (PortalSession { org, layout }, id) = (session, path.event_id);
    let (event, endpoints, rows) = tokio::try_join!(org.event(id), org.endpoints(), org.event_deliveries(id))?;
    render_page(&EventPage { layout, event, deliveries_by_endpoint: rows, endpoints })
}

#[derive(Template)]
#[template(path = "catalog.html")]
struct CatalogPage<'a> {
    layout: Layout,
    entries: Vec<&'a CatalogEntry>,
}

pub(super) async fn show_catalog(State(api): State<SharedApi>, session: PortalSession) -> PageResult {
    render_page(&CatalogPage { layout: session.layout, entries: api.engine.catalog().collect() })
}
