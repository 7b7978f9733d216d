"""A real NetBox where TEST_NETBOX_URL names one, and otherwise the replies that one gave to the same test."""

import io
import json
import os
import zlib
from pathlib import Path
from urllib.parse import unquote

import requests
from requests.adapters import HTTPAdapter

URL, TOKEN = os.environ.get("TEST_NETBOX_URL"), os.environ.get("TEST_NETBOX_TOKEN")
REPLIES = Path(__file__).parent / "replies"
_REAL_SEND = HTTPAdapter.send
# To keep the recordings small. fabctl reads none of these.
_UNRECORDED = ("url", "display_url", "display", "next", "previous", "label", "color", "_depth", "_occupied")


def admin(method, path, body=None, query=None):
    """Change the real NetBox behind fabctl's back. Nothing of this is recorded."""
    headers = {"Authorization": f"Bearer {TOKEN}"}
    request = requests.Request(method, f"{URL}/api/{path}/", headers, json=body, params=query)
    reply = _REAL_SEND(HTTPAdapter(), request.prepare(), timeout=300)
    assert reply.ok, reply.text
    return reply.json() if reply.content else None


def add(path, **fields):
    return admin("POST", path, fields)["id"]


def find(path, **fields):
    listed = admin("GET", path, query={"limit": 0, "ordering": "id"})["results"]
    return next(item for item in listed if fields.items() <= item.items())


def _trimmed(value):
    if isinstance(value, dict):
        return {name: _trimmed(item) for name, item in value.items() if name not in _UNRECORDED}
    return [_trimmed(item) for item in value] if isinstance(value, list) else value


class NetBox:
    """Stands between requests and the network. A request that was not recorded, body and all, fails the test."""

    def __init__(self, name, monkeypatch, recorded):
        self.url = URL or "http://127.0.0.1:9"
        self.file = REPLIES / f"{name}.jsonl"
        self.tape = recorded if URL else [json.loads(line) for line in self.file.read_text().splitlines()]
        self.requests = []
        # Takes the request and the reply's JSON. It may change that, or return another status and text.
        self.tamper = lambda request, body: None
        self._monkeypatch = monkeypatch
        monkeypatch.setattr(HTTPAdapter, "send", lambda adapter, request, **options: self._send(request, options))
        monkeypatch.setenv("FABCTL_NETBOX_URL", self.url)
        self.log_in("admin", TOKEN)

    def arrange(self, change, *arguments):
        """Run what changes a real NetBox. A recording already shows its effect."""
        return change(*arguments) if URL else None

    def log_in(self, user, token):
        self.user, self.token = user, token or "nbt_0123456789ab.thisisnotarealtoken"
        self._monkeypatch.setenv("FABCTL_NETBOX_TOKEN", self.token)

    def get(self, path, fields, **filters):
        """List objects, for a test to see what NetBox holds."""
        headers = {"Authorization": f"Bearer {self.token}"}
        query = {"fields": fields, "ordering": "id", "limit": 0, **filters}
        with requests.Session() as session:
            session.trust_env = False
            return session.get(f"{self.url}/api/{path}/", params=query, headers=headers).json()["results"]

    @property
    def writes(self):
        return [request for request in self.requests if not request.startswith("GET")]

    def _send(self, request, options):
        assert request.url.startswith(f"{self.url}/api/")
        assert request.headers["Authorization"] == f"Bearer {self.token}"
        asked = f"{request.method} {unquote(request.path_url)}"
        asked += f" body:{zlib.crc32(request.body):08x}" if request.body else ""
        key = [self.user, len(self.writes), self.requests.count(asked) if self.file.stem != "site" else 0, asked]
        self.requests.append(asked)
        status, body = self._ask(key, request, options) if URL else self._replay(key)
        status, text = self.tamper(asked, body) or (status, json.dumps(body))
        reply = requests.Response()
        reply.status_code, reply.request, reply.url, reply.raw = status, request, request.url, io.BytesIO(text.encode())
        reply.headers.update({"Content-Type": "application/json", "Location": "http://127.0.0.1:1/"})
        return reply

    def _ask(self, key, request, options):
        reply = _REAL_SEND(HTTPAdapter(), request, **options)
        body = reply.json() if reply.content else None
        kept = [{"id": item["id"]} for item in body] if reply.ok and isinstance(body, list) else _trimmed(body)
        if all(entry[0] != key for entry in self.tape):
            self.tape.append([key, reply.status_code, kept])
        return reply.status_code, body

    def _replay(self, key):
        for recorded, status, body in self.tape:
            if recorded == key:
                return status, json.loads(json.dumps(body))
        raise AssertionError(f"{self.file.name} has no {key}; record it with `make netbox-test RECORD=1`")

    def save(self):
        if URL and os.environ.get("TEST_NETBOX_RECORD"):
            REPLIES.mkdir(exist_ok=True)
            self.file.write_text("".join(json.dumps(entry, separators=(",", ":")) + "\n" for entry in self.tape))
