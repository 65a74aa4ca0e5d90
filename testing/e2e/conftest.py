"""Starts the built program and receivers on loopback. HOOKWRIGHT_BIN is the directory of the built binaries."""

import json
import os
import socket
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pytest

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
BIN_DIRECTORY = Path(os.environ.get("HOOKWRIGHT_BIN", REPOSITORY_ROOT / "target/debug"))
TOKEN = "end-to-end-token-0123456789"
OPERATOR_TOKEN = "end-to-end-operator-0123456789"
CONFIG = f"""
listen = "127.0.0.1:0"
store = "memory:"

[[keys]]
token = "{TOKEN}"
org_id = 1
role = "admin"
scopes = ["webhooks:manage", "events:publish"]

[[keys]]
token = "{OPERATOR_TOKEN}"
scopes = ["engine:operate"]
"""
open_url = build_opener(ProxyHandler({})).open


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@dataclass
class ApiClient:
    url: str
    org_id: str | None = None

    def select_org(self, org_id):
        return replace(self, org_id=org_id)

    def build_headers(self):
        return {"authorization": f"Bearer {TOKEN}"} | ({"x-org-id": self.org_id} if self.org_id else {})

    def call_api(self, path, body=None, method=None):
        """The default `method` is GET without a `body`, and POST with one."""
        data = None if body is None else json.dumps(body, ensure_ascii=False).encode()
        with open_url(Request(self.url + path, data, self.build_headers(), method=method), timeout=30) as response:
            return json.load(response)

    def create_endpoint(self, url, **fields):
        """Returns the API path of the new endpoint."""
        return "/v1/webhooks/" + self.call_api("/v1/webhooks", {"url": url, "events": ["*"]} | fields)["id"]

    def publish_event(self, **fields):
        event = {"type": "card.updated", "object": {"type": "card", "id": "c1"}, "data": {"title": "Æblegrød"}}
        return self.call_api("/v1/events", event | fields)["id"]


@contextmanager
def start_server(directory, variables):
    (directory / "hookwright.toml").write_text(CONFIG)
    command = [BIN_DIRECTORY / "hookwright", "serve", "--config", "hookwright.toml", "--allow-local-receivers"]
    with subprocess.Popen(command, cwd=directory, env=variables, stderr=subprocess.PIPE, text=True) as process:
        try:
            log = (print(line, end="") or line for line in process.stderr)
            address = next(json.loads(line)["address"] for line in log if '"address"' in line)
            threading.Thread(target=list, args=[log], daemon=True).start()
            yield ApiClient(f"http://{address}")
        finally:
            process.terminate()
            assert process.wait() == 0


@contextmanager
def start_receiver(get_status, tls_context=None):
    """Yields the port of an HTTP server that responds to each POST with the status `get_status(path, body)`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status = get_status(self.path, self.rfile.read(int(self.headers["content-length"])))
            self.send_response_only(status)
            self.end_headers()
            if status != 204:
                self.wfile.write(b"<b>response body</b>")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls_context:
            server.socket = tls_context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.fixture
def server(tmp_path):
    with start_server(tmp_path, {}) as server:
        yield server
