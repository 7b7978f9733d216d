"""Checks on a schedule and from cron: what is recorded, how it ages, and who is told."""

import hashlib
import hmac
import json
import subprocess
import sys
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from prometheus_client.parser import text_string_to_metric_families

from fabric.service import webhook
from fabric.store import database, verdicts
from tests.service.test_access import LEAK
from tests.support.served import Served


@pytest.fixture
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if server.status == 204:
                server.calls.append((body, self.headers["X-Fabctl-Signature"]))
            self.send_response(server.status)
            self.end_headers()
            server.called.set()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.status, server.called = [], 204, threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/hook"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def an_hour_passes(patch):
    patch.setattr(verdicts, "now", lambda: database.now() + timedelta(hours=1))


def metrics(served):
    """The verdicts that are 1."""
    found = {}
    for family in text_string_to_metric_families(served.call("GET", "/metrics").text):
        for _, labels, value, *_ in family.samples:
            if value and "verdict" in labels:
                found[labels.get("tenant") or labels.get("plane") or "fabric"] = labels["verdict"]
    return found


def test_each_tenants_recorded_verdict_is_that_of_its_own_report(served):
    assert (served.get("verdict")["verdict"], metrics(served)) == ("unproven", {"fabric": "unproven"})
    served.worker.check()
    for device, line in (("leaf1", LEAK), ("leaf2", "frobnicate all")):
        served.site.edit(f".fabctl/twins/{device}.cfg", "router bgp", f"{line}\nrouter bgp")
        served.worker.check()
        for name in ("acme", "initech"):
            recorded, report = served.get("verdict", tenant=name), served.site.verify(name)
            assert (recorded["verdict"], recorded["planes"]) == (report.verdict, report.planes)
    assert {"fabric": "fail", "acme": "fail", "initech": "unproven"}.items() <= metrics(served).items()
    served.worker.check()

    checks = served.get("checks")["items"]
    assert [check["snapshot"] == checks[0]["snapshot"] for check in checks] == [True, True, False, False]
    finding = served.get("checks/2")["report"]["findings"][0]
    assert LEAK in [line["text"] for line in finding["evidence"]]


def test_a_push_from_the_command_line_makes_a_check_due(demo):
    idle, told = Served(demo), Served(demo)
    assert idle.worker.due() == "schedule"
    idle.worker.check()
    told.worker.check()
    assert idle.worker.due() is None

    demo.push_once("acme")

    assert told.worker.due() == "journal"


def test_an_old_pass_is_no_pass(served):
    served.worker.check()
    assert set(metrics(served).values()) == {"pass"}

    with pytest.MonkeyPatch.context() as patch:
        an_hour_passes(patch)

        for verdict in (served.get("verdict"), served.get("verdict", tenant="acme")):
            assert (verdict["stale"], {verdict["verdict"], *verdict["planes"].values()}) == (True, {"unproven"})
        assert {tenant["verdict"] for tenant in served.get("tenants")["items"]} == {"unproven"}
        assert set(metrics(served).values()) == {"unproven"}


def test_a_check_that_cannot_be_made_ends_the_pass(served):
    served.worker.check()
    served.site.write("tenants/globex.yaml", "hosts: gpu99\n")

    served.worker.check()

    assert "gpu99" in served.get("verdict")["error"]
    assert set(metrics(served).values()) == {"unproven"}


def test_each_change_of_verdict_calls_the_webhook_once_and_in_order(cloud, receiver):
    served = Served(cloud, webhook=receiver.url, webhook_secret="shared")
    with served.worker.in_the_background():
        assert receiver.called.wait(120)
    receiver.status = 500
    served.worker.check()
    cloud.configure("leaf1", LEAK)
    served.worker.check()
    cloud.configure("leaf1", f"no {LEAK}")
    served.worker.check()
    assert not webhook.announce(served.store, served.service.settings)
    receiver.status = 204

    with pytest.MonkeyPatch.context() as patch:
        an_hour_passes(patch)
        assert webhook.announce(served.store, served.service.settings)

    bodies = [json.loads(body) for body, _ in receiver.calls]
    assert [(body["previous"], body["verdict"], body["stale"], body["failing"]) for body in bodies] == [
        (None, "pass", False, []),
        ("pass", "fail", False, ["acme", "globex"]),
        ("fail", "pass", False, []),
        ("pass", "unproven", True, []),
    ]
    body, signature = receiver.calls[0]
    assert signature == "sha256=" + hmac.new(b"shared", body, hashlib.sha256).hexdigest()


def test_cron_records_with_no_server(either_database, cloud, receiver, monkeypatch, parse_once):
    monkeypatch.setenv("FABCTL_WEBHOOK_URL", receiver.url)
    snapshot = cloud.root / "snapshot"
    cloud.run("collect", "--out", snapshot)
    manifest = json.loads(cloud.read("snapshot/manifest.json"))
    for device in manifest["devices"].values():
        device["time"] = (database.now() - timedelta(hours=1)).isoformat()
    cloud.write("snapshot/manifest.json", json.dumps(manifest))
    store = database.open_store(cloud.root)

    assert cloud.run("verify", "--record", "--snapshot", snapshot).exit_code == 0
    assert verdicts.latest(store).is_stale
    cloud.configure("leaf1", LEAK)
    assert cloud.run("verify", "--record", "--max-age", 60).exit_code == 1

    last = verdicts.latest(store)
    assert (last.id, last.verdict, last.expires - last.time) == (2, "fail", timedelta(seconds=60))
    assert [json.loads(body)["verdict"] for body, _ in receiver.calls] == ["unproven", "fail"]
    for words in (["--snapshot", snapshot], ["--tenant", "initech"]):
        assert cloud.run("verify", "--record", *words).exit_code == 2
    assert verdicts.latest(store) == last


@pytest.mark.slow
def test_other_commands_load_none_of_the_servers_libraries(demo):
    code = (
        "import sys; from fabric.cli.main import cli\n"
        "try: cli(['push', '--tenant', 'acme'])\n"
        "finally: print({'fastapi', 'uvicorn', 'sqlalchemy', 'alembic', 'psycopg'} & sys.modules.keys())"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=demo.root, capture_output=True, text=True)

    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "set()")
