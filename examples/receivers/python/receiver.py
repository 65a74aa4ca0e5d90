"""A complete receiver in Python. ../README.md describes its behaviour and how to run it."""

import base64
import contextlib
import hmac
import json
import os
import sys
import threading
import time
from collections.abc import Callable
from datetime import datetime
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urlencode
from urllib.request import Request, urlopen

TOLERANCE_SECONDS = 300
MAX_BODY_BYTES = 2 << 20
SECRETS = os.environ["WEBHOOK_SECRET"].split(",")

Event = dict[str, Any]


def verify_signature(timestamp: str, fields: list[str], sign: Callable[[str], str]) -> bool:
    if not timestamp.isdecimal() or abs(time.time() - float(timestamp)) > TOLERANCE_SECONDS:
        return False
    signatures = [sign(secret).encode() for secret in SECRETS]
    return any(hmac.compare_digest(expected, field.encode()) for expected in signatures for field in fields)


def has_standard_signature(headers: Message, body: bytes) -> bool:
    timestamp = headers.get("webhook-timestamp", "")

    def sign(secret: str) -> str:
        key = base64.urlsafe_b64decode(secret.removeprefix("whsec_") + "==")
        signed = f"{headers['webhook-id']}.{timestamp}.".encode() + body
        return "v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode()

    return verify_signature(timestamp, headers.get("webhook-signature", "").split(), sign)


def has_prefixed_signature(headers: Message, body: bytes) -> bool:
    fields = headers.get("x-kb-signature", "").split(",")
    timestamp = next((field.removeprefix("t=") for field in fields if field.startswith("t=")), "")

    def sign(secret: str) -> str:
        return "v1=" + hmac.digest(secret.encode(), f"{timestamp}.".encode() + body, "sha256").hex()

    return verify_signature(timestamp, fields, sign)


class Store:
    """Substitutes for a database: an append-only file of events, and in-memory indexes of it."""

    def __init__(self, path: str) -> None:
        self.lock = threading.Lock()
        self.seen_ids: set[str] = set()
        self.changed_at: dict[tuple[str, str], datetime] = {}
        self.file = open(path, "a+b")  # noqa: SIM115 (it stays open)
        self.file.seek(0)
        for line in self.file:
            # A line truncated by a crash was never acknowledged, so its event is redelivered.
            with contextlib.suppress(ValueError):
                self.apply_event(json.loads(line))

    def ingest_event(self, event: Event) -> None:
        """Skips test events and duplicates. Syncs any other event to disk before it returns."""
        with self.lock:
            if event.get("test"):
                outcome = "test"
            elif event["id"] in self.seen_ids:
                outcome = "duplicate"
            else:
                self.file.write(b"\n" + json.dumps(event).encode())
                self.file.flush()
                os.fsync(self.file.fileno())
                outcome = self.apply_event(event)
            print(outcome, event["id"], flush=True)

    def apply_event(self, event: Event) -> str:
        self.seen_ids.add(event["id"])
        object_key = (event["object"]["type"], event["object"]["id"])
        created_at = datetime.fromisoformat(event["created_at"])
        if created_at < self.changed_at.get(object_key, created_at):
            return "stale"
        self.changed_at[object_key] = created_at
        return "applied"


store = Store(os.environ["STORE"])


class Handler(BaseHTTPRequestHandler):
    timeout = 30

    def do_POST(self) -> None:
        self.send_response_only(self.handle_delivery())
        self.end_headers()

    def handle_delivery(self) -> int:
        length = int(self.headers.get("content-length", 0))
        if not 0 <= length <= MAX_BODY_BYTES:
            return 413
        body = self.rfile.read(length)
        if not (has_standard_signature(self.headers, body) or has_prefixed_signature(self.headers, body)):
            return 401
        store.ingest_event(json.loads(body))
        return 204


def reconcile_feed(cursor: str) -> str:
    """Ingests the feed's events after `cursor`, and returns the next cursor."""
    while True:
        url = f"{os.environ['API_URL']}/v1/webhook-events?{urlencode({'cursor': cursor})}"
        request = Request(url, headers={"authorization": f"Bearer {os.environ['API_KEY']}"})
        with urlopen(request, timeout=30) as response:
            page = json.load(response)
        for event in page["data"]:
            store.ingest_event(event)
        cursor = str(page["next_cursor"])
        if not page["has_more"]:
            return cursor


def main() -> None:
    server = ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    cursor = ""
    while True:
        try:
            cursor = reconcile_feed(cursor)
            print("reconciled", flush=True)
        except (OSError, ValueError) as error:
            print("reconciling failed:", error, file=sys.stderr)
        time.sleep(3600)


if __name__ == "__main__":
    main()
