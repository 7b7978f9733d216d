"""An inventory behind the API, in this process. Jobs run when a test says so."""

import subprocess

import pytest

import fabric

API = "/api/v1"


class Served:
    def __init__(self, site, **settings):
        from fastapi.testclient import TestClient

        from fabric.service import app, git
        from fabric.service.settings import Settings
        from fabric.service.state import Service
        from fabric.service.worker import Worker

        git.ensure_repository(site.root)
        self.site, self.service = site, Service(site.root, Settings(**settings))
        self.store, self.worker, self.app = self.service.store, Worker(self.service), app.create(self.service)
        self.client, self.secret = TestClient(self.app), self.token("operator", "control-plane")

    def token(self, role, name="", tenant=None, **more):
        from fabric.store import tokens

        return tokens.create(self.store, role, name, tenant, **more)[1]

    def call(self, method, path, secret=None, headers=(), **more):
        headers = {"Authorization": f"Bearer {secret or self.secret}", **dict(headers)}
        return self.client.request(method, path if path.startswith("/") else f"{API}/{path}", headers=headers, **more)

    def get(self, path, secret=None, **params):
        reply = self.call("GET", path, secret, params=params or None)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def job(self, method, path, secret=None, **more):
        """Send a change, run it, and return its job."""
        reply = self.call(method, path, secret, **more)
        assert reply.status_code == 202, reply.text
        self.worker.drain()
        return self.get(reply.headers["Location"])

    def git(self, *words):
        return subprocess.run(["git", *words], cwd=self.site.root, capture_output=True, text=True, check=True).stdout

    def tree(self):
        """The commit, what differs from it, and the devices' configs."""
        return self.git("rev-parse", "HEAD"), self.git("status", "--porcelain"), self.site.marked_configs()


def remove(site, name):
    """Remove a tenant as the command line does, with no word to the server."""
    (site.root / f"tenants/{name}.yaml").unlink()
    assert fabric.push(fabric.plan(site.load(), [name], remove=True)).ok


@pytest.fixture
def served(cloud):
    """The demo with its three tenants deployed. gpu10 is free."""
    return Served(cloud)
