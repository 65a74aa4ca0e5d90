"""The HTTP API against its own OpenAPI document."""

import subprocess
import sys
from pathlib import Path

import pytest
from openapi_spec_validator import validate

from conftest import OPERATOR_TOKEN, TOKEN, find_free_port

TEST_DIRECTORY = Path(__file__).parent


def test_the_document_is_valid(server):
    document = server.call_api("/openapi.json")
    validate(document)
    assert "webhook.ping" in document["webhooks"]


@pytest.mark.parametrize(("token", "filter_mode"), [(TOKEN, "exclude"), (OPERATOR_TOKEN, "include")])
def test_schemathesis_finds_no_failure(server, tmp_path, monkeypatch, token, filter_mode):
    monkeypatch.setenv("SCHEMATHESIS_HOOKS", str(TEST_DIRECTORY / "schemathesis_hooks.py"))
    url = f"http://127.0.0.1:{find_free_port()}/"
    monkeypatch.setenv("RECEIVER_URL", url)
    monkeypatch.setenv("WEBHOOK_ID", server.create_endpoint(url).removeprefix("/v1/webhooks/"))
    server.publish_event()
    command = [Path(sys.executable).with_name("schemathesis")]
    command += ["--config-file", TEST_DIRECTORY / "schemathesis.toml", "run"]
    command += [f"{server.url}/openapi.json", "-H", f"Authorization: Bearer {token}"]
    command += [f"--{filter_mode}-path-regex", "^/(v1/operator|metrics)"]
    assert subprocess.run(command, cwd=tmp_path, check=False).returncode == 0
