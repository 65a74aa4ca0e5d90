"""The admin pages in headless Chromium. If SCREENSHOTS is set, a screenshot of each page is saved in that directory."""

import os
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from conftest import BIN_DIRECTORY, TOKEN, start_receiver, start_server

OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-proxy-server"]
expect.set_options(timeout=15_000)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE_FLAGS)
        permissions = ["clipboard-read", "clipboard-write"]
        page = browser.new_context(viewport={"width": 1180, "height": 640}, permissions=permissions).new_page()
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Security Policy" in message.text and errors.append(message.text))
        yield page
        assert errors == []


@pytest.fixture
def receiver_url():
    with start_receiver(lambda path, _: 500 if path == "/broken" else 200) as port:
        yield f"http://127.0.0.1:{port}"


def check_layout(page, name):
    """Asserts that `page` doesn't scroll horizontally at phone or desktop width. `name` labels the screenshots."""
    for variant, width, scheme in (("phone", 390, "dark"), ("desktop", 1180, "light")):
        page.set_viewport_size({"width": width, "height": 640})
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, name
        if directory := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{directory}/{name}-{variant}.png", full_page=True, caret="initial")


def test_an_endpoints_lifecycle(tmp_path, page, receiver_url):
    def click_button(name):
        page.get_by_role("button", name=name, exact=True).click()

    def click_link(name):
        page.get_by_role("link", name=name, exact=True).first.click()

    def expect_text(text):
        expect(page.get_by_text(text).first).to_be_visible()

    fast_retries = {"HOOKWRIGHT_DELIVERY__RETRY_SCHEDULE": '["50ms", "50ms", "1h"]'}
    with start_server(tmp_path, fast_retries | {"HOOKWRIGHT_DELIVERY__PAUSE_AFTER": "3"}) as server:
        page.goto(server.call_api("/v1/portal-links", {})["url"])
        assert re.fullmatch(f"{server.url}/portal/context/[0-9a-f-]+", page.url)
        expect_text("No endpoints yet")
        check_layout(page, "empty")

        click_link("Add an endpoint")
        page.get_by_label("URL").fill(f"{receiver_url}/broken")
        page.get_by_label("Description").fill("Billing <i>sync</i>")
        page.get_by_label("Masks").fill("card*")
        page.get_by_label("Headers").fill("X-Key: hunter2")
        page.get_by_label("URL").press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("card*")
        expect(page.get_by_label("Masks")).to_be_focused()
        expect(page.get_by_label("Description")).to_have_value("Billing <i>sync</i>")
        check_layout(page, "form")
        page.get_by_label("Masks").fill("card.*")
        click_button("Save")
        click_button("Copy")
        expect_text("Copied")
        secret = page.evaluate("navigator.clipboard.readText()")
        assert secret == page.locator("#secret").inner_text()
        check_layout(page, "secret")

        click_link("I have saved it")
        click_button("Send a test")
        expect_text("HTTP 500")
        expect_text("<b>response body</b>")
        assert secret not in page.content()
        server.publish_event(), server.publish_event()
        expect_text("paused after 3 failed attempts in a row")
        check_layout(page, "paused")

        click_link("Edit")
        assert "hunter2" not in page.content()
        page.get_by_label("URL").fill(f"{receiver_url}/fixed")
        click_button("Save")
        click_button("Resume")
        expect(page.locator("#log .succeeded")).to_have_count(2)

        page.locator("#log a").last.click()
        expect_text("Attempt 4")
        expect_text("Æblegrød")
        check_layout(page, "delivery")
        click_button("Redeliver")
        expect(page.locator("h1 .succeeded")).to_be_visible()
        assert "/deliveries/3" in page.url

        click_link("Billing <i>sync</i>")
        click_button("Rotate")
        assert page.locator("#secret").inner_text() != secret
        click_link("I have saved it")
        expect_text("The previous secret signs too, until")
        click_button("Revoke the previous secret")
        expect_text("One secret signs each delivery")

        click_button("Pause")
        page.get_by_label("Events since").fill("2020-01-01T00:00")
        click_button("Send them again")
        expect_text("2 events are queued again")
        click_link("pending")
        page.locator("#log a").last.click()
        click_button("Skip")
        expect_text("The delivery is skipped")

        click_link("Events")
        page.get_by_label("Type", exact=True).fill("webhook.*")
        click_button("Search")
        expect(page.locator("tbody tr")).to_have_count(1)
        check_layout(page, "feed")
        click_link("webhook.endpoint_disabled")
        expect_text("didn't ask for this type")
        check_layout(page, "event")
        click_link("Event types")
        page.get_by_text("Schema").first.click()
        expect_text('"required"')
        check_layout(page, "catalog")

        click_link("Endpoints")
        click_link("Billing <i>sync</i>")
        page.get_by_label("for good").check()
        click_button("Delete the endpoint")
        expect_text("No endpoints yet")


@pytest.fixture
def operator_server(tmp_path):
    """A server on which TOKEN may manage every organisation."""
    keys = f"[{{token = '{TOKEN}', role = 'admin', scopes = ['webhooks:manage']}}]"
    with start_server(tmp_path, {"HOOKWRIGHT_KEYS": keys}) as server:
        yield server


def test_each_tab_keeps_the_organisation_and_access_of_its_link(operator_server, page, receiver_url):
    server, tabs = operator_server, [page, page.context.new_page(), page.context.new_page()]
    links = [("acme", False), ("globex", False), ("acme", True)]
    for tab, (org_id, read_only) in zip(tabs, links, strict=True):
        tab.goto(server.select_org(org_id).call_api("/v1/portal-links", {"read_only": read_only})["url"])
    for org_id in ("acme", "globex"):
        server.select_org(org_id).create_endpoint(receiver_url, description=f"{org_id} billing")

    for tab, (org_id, read_only) in zip(tabs, links, strict=True):
        expect(tab.locator("#endpoints h2 a").first).to_have_text(f"{org_id} billing")  # Needs the live refresh.
        tab.get_by_role("link", name="Endpoints", exact=True).click()
        expect(tab.locator("#organisation strong")).to_have_text(org_id)
        expect(tab.get_by_role("link", name="Add an endpoint")).to_have_count(0 if read_only else 1)
        if not read_only:
            tab.get_by_role("link", name="Add an endpoint").click()
            tab.get_by_label("URL").fill(f"{receiver_url}/{org_id}")
            tab.get_by_label("Masks").fill("*")
            tab.get_by_role("button", name="Save").click()
            expect(tab.locator("#secret")).to_be_visible()
    for org_id in ("acme", "globex"):
        urls = [endpoint["url"] for endpoint in server.select_org(org_id).call_api("/v1/webhooks")["data"]]
        assert len(urls) == 2 and f"{receiver_url}/{org_id}" in urls


def test_a_tab_stops_when_the_hook_names_another_organisation(operator_server, page, receiver_url):
    server, form_tab = operator_server, page.context.new_page()
    server.select_org("globex").create_endpoint(receiver_url, description="globex billing")
    page.context.set_extra_http_headers(server.select_org("acme").build_headers())
    page.goto(f"{server.url}/portal")
    form_tab.goto(f"{server.url}/portal/new")
    expect(page.get_by_text("This page no longer updates")).to_be_hidden()

    page.context.set_extra_http_headers(server.select_org("globex").build_headers())
    expect(page.get_by_text("This page no longer updates")).to_be_visible()
    expect(page.get_by_text("No endpoints yet")).to_be_visible()
    form_tab.get_by_label("URL").fill(receiver_url)
    form_tab.get_by_label("Masks").fill("*")
    form_tab.get_by_role("button", name="Save").click()
    expect(form_tab.get_by_text("You are signed in to organisation globex")).to_be_visible()
    assert len(server.select_org("globex").call_api("/v1/webhooks")["data"]) == 1


def test_a_save_changes_only_the_edited_fields(operator_server, page, receiver_url):
    server, lossy_text = operator_server.select_org("acme"), " a\r\nb\rc\nd\0e\t\u0085&amp;\"' "
    lossy_list = [lossy_text, " ", "x"]
    fields = {"description": lossy_text, "data_profile": lossy_text, "role": "admin"}
    fields |= {"tags": lossy_list, "collections": lossy_list, "allowed_collections": lossy_list}
    fields["events"] = ["card.*", "webhook.endpoint_disabled", "*"]
    path = server.create_endpoint(receiver_url, **fields)
    page.goto(server.call_api("/v1/portal-links", {})["url"])
    page.locator("#endpoints h2 a").click()
    page.get_by_role("link", name="Edit", exact=True).click()
    expect(page.get_by_label("only administrators")).to_be_checked()
    expected = server.call_api(path, {"role": "member"}, "PATCH") | {"rate_limit": 5}

    page.get_by_label("Most deliveries").fill("five")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("whole number")
    page.get_by_label("Most deliveries").fill("5")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#summary")).to_be_visible()
    assert server.call_api(path) == expected


def test_the_demo_serves_the_admin_pages(page):
    with subprocess.Popen([BIN_DIRECTORY / "hookwright", "demo", "--pages"], stdout=subprocess.PIPE, text=True) as demo:
        try:
            page.goto(next(match[0] for line in demo.stdout if (match := re.search(r"http://\S+", line))))
            expect(page.get_by_role("link", name="billing")).to_be_visible()
            check_layout(page, "demo")
            page.get_by_role("link", name="billing").click()
            expect(page.locator("#log tbody tr").first).to_be_visible()
            check_layout(page, "endpoint")
        finally:
            demo.terminate()
    assert demo.returncode == 0
