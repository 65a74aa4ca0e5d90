//! The admin pages, rendered on the server under `/portal`.

mod assets;
mod context;
mod deliveries;
mod endpoint_fields;
mod endpoint_form;
mod endpoints;
mod feed;
mod form;
mod layout;
pub(crate) mod links;
mod prelude;
mod session;
mod text;
pub(crate) mod theme;

use axum::Router;
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};
use context::{CONTEXT_PREFIX, ROOT};
use deliveries::{run_delivery_action, show_delivery};
use endpoint_form::{create_endpoint, show_create_form, show_edit_form, update_endpoint};

use crate::state::SharedApi;

pub(crate) fn build_router<S>(api: SharedApi) -> Router<S> {
    let routes = [
        ("", get(endpoints::list_endpoints)),
        ("/", get(endpoints::list_endpoints)),
        ("/new", get(show_create_form).post(create_endpoint)),
        ("/endpoints/{webhook_id}", get(endpoints::show_endpoint).post(endpoints::run_endpoint_action)),
        ("/endpoints/{webhook_id}/edit", get(show_edit_form).post(update_endpoint)),
        ("/endpoints/{webhook_id}/replay", post(deliveries::replay_events)),
        ("/endpoints/{webhook_id}/deliveries/{delivery_id}", get(show_delivery).post(run_delivery_action)),
        ("/feed", get(feed::list_events)),
        ("/feed/{event_id}", get(feed::show_event)),
        ("/catalog", get(feed::show_catalog)),
    ];
    let mut router = Router::new()
        .route(&format!("{ROOT}/enter"), get(links::open_link))
        .route(&format!("{ROOT}/assets/{{name}}"), get(assets::get_asset));
    for (path, handler) in routes {
        router = router.route(&format!("{ROOT}{CONTEXT_PREFIX}{{portal_context_id}}{path}"), handler);
        router = router.route(&format!("{ROOT}{path}"), get(session::redirect_to_context));
    }
    router.route_layer(from_fn_with_state(api.clone(), layout::finish_response)).with_state(api)
}
