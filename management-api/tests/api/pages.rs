//! The admin pages: authentication, CSRF protection, HTML escaping and the endpoint form.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::Router;
use hookwright::test_kit::Reply;
use hookwright::{CatalogEntry, NewEndpoint, OrgId};
use hookwright_api::{Api, Pages};
use serde_json::{Value, json};

use crate::client::{Client, TestResponse, URL, build_event};

const MARKUP: &str = r#"</textarea></title>"'><script>alert(1)</script>"#;

fn build_router_with_pages(api: &Api) -> Router {
    api.clone().pages(Pages::default().name(MARKUP)).all()
}

/// A browser tab that has opened a link.
struct Browser<'a> {
    client: &'a Client,
    cookie: String,
    /// The path that the link redirected to. It replaces `/portal` in each request.
    context_path: String,
}

impl<'a> Browser<'a> {
    async fn open(client: &'a Client, org_id: &str, request: Value) -> Self {
        let headers = [("host", "app.test"), ("caller", "operator"), ("x-org-id", org_id)];
        let link = client.send("POST /v1/portal-links", &headers, request.to_string()).await.assert_status(201);
        let path = link["url"].as_str().unwrap().strip_prefix("http://app.test/eu/hooks").unwrap();
        let redirect = client.send(&format!("GET {path}"), &[("caller", "anonymous"), ("host", "app.test")], "").await;
        let context_path = get_redirect_path(&redirect);
        let (cookie, attributes) = redirect.headers["set-cookie"].to_str().unwrap().split_once(';').unwrap();
        assert_eq!(attributes, format!(" Path=/eu/hooks{context_path}; HttpOnly; SameSite=Lax"));
        Self { client, cookie: cookie.into(), context_path }
    }

    async fn send(&self, route: &str, form: &str) -> TestResponse {
        self.send_with_headers(route, &[("caller", "anonymous"), ("cookie", &self.cookie)], form).await
    }

    async fn send_with_headers(&self, route: &str, headers: &[(&str, &str)], form: &str) -> TestResponse {
        let route = route.replacen(" /portal", &format!(" {}", self.context_path), 1);
        self.client.send(&route, headers, form.to_owned()).await
    }

    async fn fetch_token(&self) -> String {
        get_hidden_input(&self.send("GET /portal/new", "").await.assert_status(200), "token")
    }
}

fn get_redirect_path(response: &TestResponse) -> String {
    assert_eq!(response.status, 303, "{response:?}");
    response.headers["location"].to_str().unwrap().strip_prefix("/eu/hooks").unwrap().into()
}

/// Gets a page as a caller that the host's hook authenticates, and follows the redirect.
async fn get_page(client: &Client, path: &str, headers: &[(&str, &str)]) -> TestResponse {
    let response = client.send(&format!("GET {path}"), headers, "").await;
    if response.status != 303 {
        return response;
    }
    client.send(&format!("GET {}", get_redirect_path(&response)), headers, "").await
}

async fn fetch_hook_token(client: &Client, org_id: &str) -> String {
    let page = get_page(client, "/portal/new", &[("caller", "operator"), ("x-org-id", org_id)]).await;
    get_hidden_input(&page.assert_status(200), "token")
}

#[tokio::test]
async fn markup_is_escaped_on_every_page() {
    let entry = CatalogEntry::new("card.updated", MARKUP).unwrap().example(json!({MARKUP: MARKUP}));
    let client = Client::start_with_catalog(Some(entry), build_router_with_pages).await;
    let fields = json!({"url": format!("{URL}/'&lt;"), "events": ["*"], "description": MARKUP, "data_profile": MARKUP, "tags": [MARKUP]});
    let endpoint = client.send_json("POST /v1/webhooks", fields).await.assert_status(201);
    client.kit.always_reply(endpoint["url"].as_str().unwrap(), Reply::status(500).body(MARKUP));
    let event = json!({"type": "card.updated", "object": {"type": MARKUP, "id": MARKUP}, "data": {MARKUP: MARKUP}});
    let event = client.send_json("POST /v1/events", event).await.assert_status(202);
    let event_id = event["id"].as_str().unwrap();
    client.kit.run_until_idle().await.unwrap();

    let browser = Browser::open(&client, "1", json!({})).await;
    let (token, encoded) = (browser.fetch_token().await, serde_urlencoded::to_string([("", MARKUP)]).unwrap());
    let endpoint = format!("/portal/endpoints/{}", endpoint["id"].as_str().unwrap());
    let portal_paths = ["", "/feed", "/catalog", &format!("/feed?type{encoded}"), &format!("/feed/{event_id}")];
    let endpoint_paths = ["", "/edit", "/deliveries/1", &format!("?status{encoded}")];
    let mut routes = Vec::from(portal_paths.map(|path| (format!("GET /portal{path}"), String::new())));
    routes.extend(endpoint_paths.map(|path| (format!("GET {endpoint}{path}"), String::new())));
    routes.push((format!("POST {endpoint}"), format!("token={token}&action=test")));
    routes.push(("POST /portal/new".into(), format!("token={token}&url{encoded}&tags{encoded}")));
    for (route, form) in routes {
        let response = browser.send(&route, &form).await;
        let page = response.body.as_str().unwrap();
        let policy = response.headers["content-security-policy"].to_str().unwrap();
        assert!(!page.contains("<script>") && page.matches("alert(1)").count() > 2, "{route}: {page}");
        assert!(policy.starts_with("default-src 'none'") && policy.ends_with("frame-ancestors 'none'"));
    }
}

#[tokio::test]
async fn a_link_opens_its_own_organisations_pages_and_nothing_else_until_it_expires() {
    let client = Client::start_with_router(build_router_with_pages).await;
    let endpoint = client.kit.engine().org(2).create_endpoint(NewEndpoint::new(URL, ["*"])).await.unwrap();
    let endpoint = format!("/portal/endpoints/{}", endpoint.id);
    let headers = [("caller", "operator"), ("x-org-id", "2")];
    let event = client.send("POST /v1/events", &headers, build_event().to_string()).await.assert_status(202);
    let browser = Browser::open(&client, "1", json!({"expires_in": 60})).await;
    let event_path = format!("/portal/feed/{}", event["id"].as_str().unwrap());
    for path in [&endpoint, &format!("{endpoint}/edit"), &format!("{endpoint}/deliveries/1"), &event_path] {
        browser.send(&format!("GET {path}"), "").await.assert_status(404);
    }
    let token = browser.fetch_token().await;
    browser.send(&format!("POST {endpoint}"), &format!("token={token}&action=delete")).await.assert_status(404);
    for route in ["GET /v1/webhooks", "POST /v1/portal-links"] {
        browser.send(route, "").await.assert_status(401);
    }
    let with_csrf_token_as_cookie = Browser { cookie: format!("hookwright_portal={token}"), ..browser };
    with_csrf_token_as_cookie.send("GET /portal", "").await.assert_status(401);

    let browser = Browser::open(&client, "1", json!({"expires_in": 60})).await;
    client.kit.clock().advance(Duration::from_mins(1));
    assert!(browser.send("GET /portal", "").await.assert_status(401).as_str().unwrap().contains("link has expired"));
    let link = format!("GET /portal/enter?token={}", browser.cookie.split_once('=').unwrap().1);
    client.send(&link, &[("host", "app.test")], "").await.assert_status(401);
}

#[tokio::test]
async fn a_forged_form_and_a_write_through_a_read_only_link_are_rejected() {
    let client = Client::start_with_router(build_router_with_pages).await;
    let (api_path, browser) = (client.create_endpoint().await, Browser::open(&client, "1", json!({})).await);
    let route = format!("POST {}", api_path.replace("/v1/webhooks", "/portal/endpoints"));
    for token in ["", "guess", &fetch_hook_token(&client, "2").await] {
        browser.send(&route, &format!("action=pause&token={token}")).await.assert_status(403);
    }
    let valid_form = format!("action=pause&token={}", browser.fetch_token().await);
    let cross_site_headers = [("cookie", browser.cookie.as_str()), ("sec-fetch-site", "cross-site")];
    browser.send_with_headers(&route, &cross_site_headers, &valid_form).await.assert_status(403);

    let read_only_tab = Browser::open(&client, "1", json!({"read_only": true})).await;
    let routes = ["", "/edit", "/replay", "/deliveries/1"].map(|suffix| format!("{route}{suffix}"));
    for route in routes.iter().map(String::as_str).chain(["POST /portal/new"]) {
        let form = format!("action=pause&token={}", read_only_tab.fetch_token().await);
        read_only_tab.send(route, &form).await.assert_status(403);
    }
    assert_eq!(client.get_json(&api_path).await["status"], "active");
    browser.send(&route, &valid_form).await.assert_status(303);
    assert_eq!(client.get_json(&api_path).await["status"], "paused");
}

#[tokio::test]
async fn the_hosts_hook_authorises_only_administrators_with_the_plan_and_the_theme_applies() {
    let build_themed_router = |api: &Api| {
        let pages = Pages::default().accent([1, 2, 3]).logo("image/png", "the logo").framed_by("https://app.test/");
        api.clone().pages(pages.unwrap()).management()
    };
    let client = Client::start_with_router(build_themed_router).await;
    let cases = [("admin", "1", 200), ("member", "1", 403), ("anonymous", "1", 401), ("operator", "7", 403)];
    for (caller, org, status) in cases {
        let response = get_page(&client, "/portal", &[("caller", caller), ("x-org-id", org)]).await;
        let policy = response.headers["content-security-policy"].to_str().unwrap();
        assert!(policy.ends_with("frame-ancestors https://app.test"));
        response.assert_status(status);
    }
    assert!(client.get_json("/portal/assets/style.css").await.as_str().unwrap().contains("--accent: rgb(1 2 3)"));
    assert_eq!(client.get_json("/portal/assets/logo").await, "the logo");
    assert!(Pages::default().framed_by("https://a.test; script-src *").is_err());
}

#[tokio::test]
async fn each_tab_acts_on_the_organisation_and_with_the_access_of_its_own_link() {
    let client = Client::start_with_router(build_router_with_pages).await;
    let mut tabs = [
        Browser::open(&client, "1", json!({})).await,
        Browser::open(&client, "../a;b", json!({})).await,
        Browser::open(&client, "1", json!({"read_only": true})).await,
    ];
    // Another organisation's cookie, or the same organisation's with other access, doesn't open the tab's page.
    for other in &tabs[1..] {
        let headers = [("caller", "anonymous"), ("cookie", &other.cookie)];
        tabs[0].send_with_headers("GET /portal", &headers, "").await.assert_status(401);
    }
    let all_cookies = tabs.each_ref().map(|tab| tab.cookie.as_str()).join("; ");
    for (tab, (org_id, expected_status)) in tabs.iter_mut().zip([("1", 200), ("../a;b", 200), ("1", 403)]) {
        tab.cookie.clone_from(&all_cookies);
        let form = format!("token={}&url={URL}&events=*", tab.fetch_token().await);
        tab.send("POST /portal/new", &form).await.assert_status(expected_status);
        assert_eq!(client.kit.engine().org(org_id.parse::<OrgId>().unwrap()).endpoints().await.unwrap().len(), 1);

        let page = tab.send("GET /portal", "").await.assert_status(200);
        let page = page.as_str().unwrap();
        assert!(page.contains(&format!("Organisation <strong>{org_id}</strong>")), "{page}");
        for path in page.split("\"/eu/hooks").skip(1) {
            assert!(path.starts_with(&tab.context_path) || path.starts_with("/portal/assets/"), "{path}");
        }
    }
}

#[tokio::test]
async fn a_page_is_rejected_once_the_hook_returns_another_organisation() {
    let client = Client::start_with_router(build_router_with_pages).await;
    let [first, second] = ["1", "2"].map(|org_id| [("caller", "operator"), ("x-org-id", org_id)]);
    let search_path = get_redirect_path(&client.send("GET /portal/feed?type=a.b", &first, "").await);
    let context_path = search_path.strip_suffix("/feed?type=a.b").unwrap();
    let form = format!("token={}&url={URL}&events=*", fetch_hook_token(&client, "1").await);
    for (headers, expected_status) in [(second, 403), (first, 200)] {
        for (method, path) in [("GET", ""), ("GET", "/feed"), ("GET", "/new"), ("POST", "/new")] {
            let route = format!("{method} {context_path}{path}");
            client.send(&route, &headers, form.clone()).await.assert_status(expected_status);
        }
    }
    assert!(client.kit.engine().org(2).endpoints().await.unwrap().is_empty());
}

#[tokio::test]
async fn after_a_link_expires_the_hook_opens_its_page_only_for_the_same_organisation() {
    let client = Client::start_with_router(build_router_with_pages).await;
    let tab = Browser::open(&client, "1", json!({"expires_in": 60})).await;
    client.kit.clock().advance(Duration::from_mins(1));
    for (org_id, expected_status) in [("1", 200), ("2", 401)] {
        let headers = [("caller", "operator"), ("x-org-id", org_id), ("cookie", &tab.cookie)];
        tab.send_with_headers("GET /portal", &headers, "").await.assert_status(expected_status);
    }
}

fn get_hidden_input(page: &Value, name: &str) -> String {
    let (_, rest) = page.as_str().unwrap().split_once(&format!(r#"name="{name}" value=""#)).unwrap();
    rest.split('"').next().unwrap().replace("&#34;", "\"")
}

#[tokio::test]
async fn a_save_changes_only_the_edited_field_also_after_a_validation_error() {
    let client = Client::start_with_router(build_router_with_pages).await;
    let browser = Browser::open(&client, "1", json!({})).await;
    let concurrent_change = json!({
        "url": format!("{URL}/api"), "description": "api", "events": ["api.*"], "payload": "thin", "role": "admin",
        "data_profile": "api", "allowed_collections": ["api"], "collections": ["api"], "tags": ["api"], "rate_limit": 9,
    });
    let edits = [
        ("url", "https://example.com/form", "url", json!("https://example.com/form")),
        ("description", "form", "description", json!("form")),
        ("events", "form.*", "events", json!(["form.*"])),
        ("thin", "on", "payload", json!("thin")),
        ("admin", "on", "role", json!("admin")),
        ("data_profile", "form", "data_profile", json!("form")),
        ("restricted", "on", "allowed_collections", json!([])),
        ("collections", "a\r\nb", "collections", json!(["a", "b"])),
        ("tags", "form", "tags", json!(["form"])),
        ("rate_limit", "3", "rate_limit", json!(3)),
    ];
    for (input_name, input_value, field, expected_value) in edits {
        let api_path = client.create_endpoint().await;
        let edit_path = format!("{}/edit", api_path.replace("/v1/webhooks", "/portal/endpoints"));
        let submit = async |page: &Value, headers: &str| {
            let [token, initial] = ["token", "initial"].map(|name| get_hidden_input(page, name));
            let mut form = BTreeMap::from([("token", &*token), ("initial", &initial), ("url", URL), ("events", "*")]);
            form.extend([(input_name, input_value), ("headers", headers)]);
            browser.send(&format!("POST {edit_path}"), &serde_urlencoded::to_string(form).unwrap()).await
        };
        let page = browser.send(&format!("GET {edit_path}"), "").await.assert_status(200);
        let mut change = concurrent_change.clone();
        // A two-valued field is left out of the concurrent change, which would otherwise mask the edit.
        change.as_object_mut().unwrap().retain(|name, value| name != field || *value != expected_value);
        let mut expected = client.send_json(&format!("PATCH {api_path}"), change).await.assert_status(200);
        expected[field] = expected_value;

        let page = submit(&page, "no colon").await.assert_status(422);
        submit(&page, "").await.assert_status(303);
        assert_eq!(client.get_json(&api_path).await, expected);

        let without_initial = format!("token={}&url={URL}&events=*", browser.fetch_token().await);
        browser.send(&format!("POST {edit_path}"), &without_initial).await.assert_status(403);
    }
}
