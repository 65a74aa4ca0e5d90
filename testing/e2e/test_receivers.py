"""Each example receiver, against the real program."""

import base64
import hmac
import json
import os
import subprocess
import time
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.request import Request

import pytest

from conftest import BIN_DIRECTORY, REPOSITORY_ROOT, TOKEN, find_free_port, open_url

EXAMPLES = REPOSITORY_ROOT / "examples/receivers"
KEY = b"\xfb\xff" * 16
SECRET = "whsec_" + base64.urlsafe_b64encode(KEY).decode().rstrip("=")


@pytest.fixture(params=["rust", "node", "python", "go"])
def command(request, tmp_path):
    if request.param == "go":
        subprocess.run(["go", "build", "-buildvcs=false", "-o", tmp_path / "go"], cwd=EXAMPLES / "go", check=True)
    return {
        "rust": [BIN_DIRECTORY / "receiver"],
        "node": ["node", EXAMPLES / "node/receiver.mjs"],
        "python": ["python3", EXAMPLES / "python/receiver.py"],
        "go": [tmp_path / "go"],
    }[request.param]


@pytest.fixture
def receiver(command, server, tmp_path):
    port = find_free_port()
    variables = {"WEBHOOK_SECRET": f"whsec_{'A' * 32},{SECRET}", "PORT": str(port), "STORE": str(tmp_path / "events")}
    variables |= {"API_URL": server.url, "API_KEY": TOKEN, "no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}

    @contextmanager
    def run_receiver():
        """Yields the lines printed while reconciling (`reconciled`) and after (`lines`). Ends with SIGKILL."""
        with subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE, text=True) as process:
            try:
                lines = map(str.strip, process.stdout)
                yield SimpleNamespace(reconciled=list(iter(lines.__next__, "reconciled")), lines=lines)
            finally:
                process.kill()

    run_receiver.url = f"http://127.0.0.1:{port}/"
    return run_receiver


def test_events_are_stored_deduplicated_and_reconciled(server, receiver, tmp_path):
    missed = [server.publish_event(created_at="2026-01-01T00:00:00Z") for _ in range(60)]
    path = server.create_endpoint(receiver.url, secret=SECRET)

    with receiver() as output:
        assert output.reconciled == [f"applied {event}" for event in missed]
        newer, older = (server.publish_event(created_at=f"2026-01-01T00:00:00.00000{micros}Z") for micros in (2, 1))
        assert [next(output.lines), next(output.lines)] == [f"applied {newer}", f"stale {older}"]

        server.call_api(f"{path}/rotate-secret", {})
        assert server.call_api(f"{path}/test", {})["success"]
        assert next(output.lines).startswith("test ")
        server.call_api(f"{path}/replay", {"since": "2026-01-01T00:00:00.000002Z"})
        assert next(output.lines) == f"duplicate {newer}"
        server.call_api(f"{path}/pause", {})

    with open(tmp_path / "events", "a") as store:
        store.write('\n{"id": "truncated')
    late = server.publish_event(created_at="2026-01-01T00:00:00Z")
    duplicates = [f"duplicate {event}" for event in [*missed, newer, older]]
    for outcome in ("stale", "duplicate"):
        with receiver() as output:
            assert output.reconciled == [*duplicates, f"{outcome} {late}"]


def test_either_signature_is_accepted_and_invalid_requests_get_401(receiver):
    event = {"id": "evt_1", "type": "new.kind", "created_at": "2026-01-01T00:00:00Z"}
    body = json.dumps(event | {"object": {"type": "a", "id": "b"}, "unknown": 1}).encode()

    def build_signed_headers(clock_skew):
        now = int(time.time()) + clock_skew
        standard = base64.b64encode(hmac.digest(KEY, f"evt_1.{now}.".encode() + body, "sha256")).decode()
        prefixed = hmac.digest(SECRET.encode(), f"{now}.".encode() + body, "sha256").hex()
        return [
            {"webhook-id": "evt_1", "webhook-timestamp": str(now), "webhook-signature": f"v1,AAAA v1,{standard}"},
            {"x-kb-signature": f"t={now},v1=00,v1={prefixed}"},
        ]

    def get_status(headers, body):
        try:
            return open_url(Request(receiver.url, body, headers), timeout=30).status
        except HTTPError as error:
            return error.code

    with receiver():
        assert [get_status(headers, body) for headers in build_signed_headers(0)] == [204, 204]
        assert [get_status(headers, body + b" ") for headers in build_signed_headers(0)] == [401, 401]
        invalid_headers = [*build_signed_headers(-400), *build_signed_headers(400), {}]
        assert [get_status(headers, body) for headers in invalid_headers] == [401] * 5
