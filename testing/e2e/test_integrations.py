"""The program with third-party software: promtool, a CONNECT proxy and PgBouncer."""

import json
import os
import queue
import shutil
import socket
import ssl
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request

import pytest

from conftest import BIN_DIRECTORY, OPERATOR_TOKEN, find_free_port, open_url, start_receiver, start_server

# Neither Postgres nor PgBouncer runs as root.
UNPRIVILEGED = {"user": 65534, "group": 65534} if os.geteuid() == 0 else {}
# Makes the program trust the certificate that the fixture `receiver_url` writes.
CA_SETTING = {"HOOKWRIGHT_NETWORK__EXTRA_CA": "cert"}


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


@contextmanager
def start_daemon(command, port, **options):
    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, **options) as process:
        try:
            wait_until(is_listening)
            yield
        finally:
            process.terminate()


@pytest.fixture
def events():
    return queue.Queue()


@pytest.fixture
def receiver_url(tmp_path, events):
    """The URL of an HTTPS receiver that puts each event in `events`."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert"
    command += " -subj /CN=test -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    tls_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls_context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with start_receiver(lambda _, body: events.put(json.loads(body)) or 204, tls_context) as port:
        yield f"https://localhost:{port}/"


def fetch_metrics(server):
    request = Request(f"{server.url}/metrics", headers={"authorization": f"Bearer {OPERATOR_TOKEN}"})
    return open_url(request).read().decode()


def test_promtool_accepts_the_metrics(tmp_path, receiver_url):
    with start_server(tmp_path, CA_SETTING) as server:
        for paused in (False, True):
            server.create_endpoint(receiver_url, paused=paused)
        server.publish_event()
        wait_until(lambda: "hookwright_backlog_deliveries 1\n" in fetch_metrics(server))
        text = fetch_metrics(server)
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    expected = ['attempts_total{outcome="succeeded"} 1', 'stopped_endpoints{reason="manual"} 1']
    expected += ["published_events_total 1", "delivery_lag_seconds_count 1", "outbox_lag_seconds 0"]
    expected += ['attempt_duration_seconds_bucket{le="+Inf"} 1']
    assert {f"hookwright_{line}" for line in expected} <= set(text.splitlines())


def test_deliveries_use_the_proxy_and_its_errors_are_not_endpoint_failures(tmp_path, receiver_url, events):
    port = find_free_port()
    (tmp_path / "proxy.conf").write_text(f'Listen 127.0.0.1\nPort {port}\nBasicAuth me correct\nLogFile "proxy.log"\n')
    proxy = start_daemon(["tinyproxy", "-d", "-c", "proxy.conf"], port, cwd=tmp_path)

    def start_server_with_proxy(password):
        proxy_url = f"http://me:{password}@127.0.0.1:{port}"
        return start_server(tmp_path, CA_SETTING | {"HOOKWRIGHT_NETWORK__PROXY": proxy_url})

    def publish_and_wait_for_proxy_error(server):
        path = server.create_endpoint(receiver_url)
        server.publish_event()
        wait_until(lambda: 'outcome="own_fault"} 0' not in fetch_metrics(server))
        return path

    with ExitStack() as stack:
        authorized = stack.enter_context(start_server_with_proxy("correct"))
        unauthorized = stack.enter_context(start_server_with_proxy("incorrect"))
        path = publish_and_wait_for_proxy_error(authorized)
        stack.enter_context(proxy)
        assert events.get(timeout=60)["sequence"] == 1
        (attempt,) = wait_until(lambda: authorized.call_api(f"{path}/deliveries/1")["attempts"])
        assert (attempt["number"], attempt["status_code"]) == (1, 204)
        path = publish_and_wait_for_proxy_error(unauthorized)
        assert unauthorized.call_api(path)["consecutive_failures"] == 0
        with pytest.raises(HTTPError) as error:
            unauthorized.call_api(f"{path}/test", {})
        assert json.load(error.value)["detail"] == "the sender has a fault of its own"
    log = (tmp_path / "proxy.log").read_text()
    assert "CONNECT 127.0.0.1:" in log
    assert "CONNECT localhost" not in log


def find_postgres_program(name):
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return Path(initdb).resolve().with_name(name)


@pytest.fixture
def pgbouncer_url():
    """The URL of a temporary Postgres, through PgBouncer in transaction mode with two server connections."""
    executable = shutil.which("pgbouncer", path=os.environ["PATH"] + ":/usr/sbin")
    database_port, port = find_free_port(), find_free_port()
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        if UNPRIVILEGED:
            shutil.chown(directory, **UNPRIVILEGED)
        options = {"cwd": directory, **UNPRIVILEGED}
        initdb = [find_postgres_program("initdb"), "-D", "data", "-U", "postgres", "-A", "trust", "-N"]
        subprocess.run(initdb, check=True, **options)
        postgres = [find_postgres_program("postgres"), "-D", "data", "-p", str(database_port), "-h", "127.0.0.1"]
        stack.enter_context(start_daemon([*postgres, "-k", ""], database_port, **options))
        is_ready = [find_postgres_program("pg_isready"), "-h", "127.0.0.1", "-p", str(database_port)]
        wait_until(lambda: subprocess.run(is_ready, check=False).returncode == 0)
        settings = f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
        settings += "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        database = f"host=127.0.0.1 port={database_port} user=postgres"
        Path(directory, "ini").write_text(f"[databases]\n* = {database}\n[pgbouncer]\n{settings}")
        stack.enter_context(start_daemon([executable, "-q", "ini"], port, **options))
        yield f"postgres://postgres@127.0.0.1:{port}/postgres"


def test_publishing_the_outbox_and_order_work_through_pgbouncer(tmp_path, receiver_url, events, pgbouncer_url):
    settings = CA_SETTING | {"HOOKWRIGHT_STORE": pgbouncer_url, "HOOKWRIGHT_POSTGRES__PGBOUNCER": "true"}
    settings |= {"HOOKWRIGHT_MASTER_KEY": "A" * 43 + "="}

    def run_sql(text):
        command = [find_postgres_program("psql"), pgbouncer_url, "-qAt", "-v", "ON_ERROR_STOP=1"]
        return subprocess.check_output(command, input=text, text=True).split()

    run_sql(subprocess.check_output([BIN_DIRECTORY / "hookwright", "migrations"], text=True))
    with start_server(tmp_path, settings) as first, start_server(tmp_path, settings) as second:
        path = first.create_endpoint(receiver_url)
        published = [node.publish_event() for node in (first, second) * 50]
        published += run_sql("select hookwright.publish('1', 'a.b', 'a', n::text, '{}') from generate_series(1, 50) n")
        assert [events.get(timeout=60)["id"] for _ in published] == published
        assert [event["id"] for event in second.call_api("/v1/webhook-events?limit=200")["data"]] == published
        assert second.call_api(f"{path}/deliveries/1/redeliver", {})["id"] == 151
        assert events.get(timeout=60)["id"] == published[0]
