"""Who gets in, and what each role learns."""

import re
from datetime import timedelta

import pytest

from fabric.errors import InputError
from fabric.service.server import Listener
from fabric.store import tokens
from tests.support.served import remove

LEAK = "ipv6 route vrf acme fd00:20::/64 egress-vrf globex fd00:20::2"


def operations(served, name="globex"):
    for path, methods in served.app.openapi()["paths"].items():
        for method in methods:
            number = "0123abcd" if "tokens" in path else "1"
            yield method.upper(), path.format(name=name, id=number)


def test_nobody_gets_in_without_a_valid_token(either_database, served):
    expired, revoked = served.token("admin", days=-1), served.token("admin", "left")
    assert served.call("GET", "verdict", revoked).status_code == 200
    number = re.search(r"(\w+) +left", served.site.run("token", "list").stdout)[1]
    assert served.site.run("token", "revoke", number).exit_code == 0

    asked = [*operations(served), ("GET", "/docs"), ("GET", "/api/v1/nothing")]
    answered = [path for method, path in asked if served.client.request(method, path).status_code != 401]

    assert (answered, served.client.get("/openapi.json").status_code) == (["/healthz"], 200)
    refusals = [served.call("GET", "verdict", secret) for secret in (expired, revoked, "fabctl_unknown")]
    assert {(reply.status_code, reply.text) for reply in refusals} == {(401, refusals[0].text)}


def test_a_token_is_printed_once_and_only_its_hash_is_stored(served):
    made = served.site.run("token", "create", "--role", "auditor", "--tenant", "acme")
    secret = made.stdout.strip()

    assert served.get("verdict", secret)["tenant"] == "acme"
    stored = b"".join(path.read_bytes() for path in (served.site.root / ".fabctl").glob("fabctl.db*"))
    assert b"auditor" in stored
    assert secret not in made.stderr + served.site.run("token", "list").stdout + stored.decode("latin-1")
    for words in (["operator", "--tenant", "acme"], ["auditor", "--tenant", "acne"], ["viewer", "--name", "a <b>"]):
        assert served.site.run("token", "create", "--role", *words).exit_code == 2


def test_only_operators_change_and_no_admin_makes_a_second_person(served):
    bodies = {"sanitising": {"hosts": ["gpu01"], "done": ["memory"]}, "tokens": {"role": "viewer"}}
    bodies |= {"quarantine": {"hosts": ["gpu01"]}, "lift": {"hosts": ["gpu01"]}}
    for secret in (served.token("viewer"), served.token("auditor")):
        for method, path in operations(served):
            if method != "GET":
                reply = served.call(method, path, secret, json=bodies.get(path.rpartition("/")[2], {}))
                assert reply.status_code == 403, path
    admin = served.token("admin")

    assert served.call("GET", "tokens").status_code == 403
    assert served.call("POST", "tokens", admin, json={"role": "operator"}).status_code == 422
    issued = served.call("POST", "tokens", admin, json={"role": "auditor", "tenant": "acme"}).json()
    assert served.call("GET", "verdict", issued["secret"]).status_code == 200
    assert served.call("DELETE", f"tokens/{issued['token']['id']}", admin).status_code == 204
    assert served.call("GET", "verdict", issued["secret"]).status_code == 401


def test_a_tenants_auditor_learns_nothing_of_another(served):
    served.job("POST", "quarantine", json={"hosts": ["gpu08"], "reason": "initech"})
    served.site.configure("leaf1", LEAK)
    served.worker.check()
    secret = served.token("auditor", tenant="acme")

    def answers(name):
        for method, path in operations(served, name):
            for query in ({}, {"tenant": name}) if method == "GET" else ({},):
                reply = served.call(method, path, secret, params=query, json={})
                yield path, reply.status_code, reply.text

    own = list(answers("acme"))
    served.site.write("tenants/globex.yaml", "hosts: gpu99\n")
    served.service.refresh()
    assert served.get("verdict", secret)["rules"] == ["drift", "leak"]
    served.worker.check()
    existing, missing = (list(answers(name)) for name in ("globex", "nobody"))

    assert {"/metrics", "/api/v1/history", "/api/v1/tenants"} <= {path for path, status, _ in own if status == 200}
    for path, _, text in (*own, *existing):
        assert not re.search(r"globex|initech|gpu0[5-9]|gpu99|fd00:20|fabctl_jobs", text), (path, text)
    assert [row[1:] for row in existing if row[1] != 200] == [row[1:] for row in missing if row[1] != 200]
    assert [row[1] for row in existing] == [row[1] for row in missing]


def test_an_auditor_sees_no_earlier_tenant_of_the_same_name(served):
    earlier = served.token("auditor", tenant="initech")
    served.worker.check()
    text = served.site.read("tenants/initech.yaml")
    remove(served.site, "initech")
    served.worker.check()
    served.site.write("tenants/initech.yaml", text)
    served.worker.check()

    def verdicts(secret):
        return [period["verdict"] for period in served.get("history", secret, tenant="initech")["items"]]

    # The new one is not pushed yet.
    assert verdicts(None) == ["gap", "pass", "gap", "fail"]
    assert verdicts(served.token("auditor", tenant="initech")) == ["gap", "fail"]
    assert served.call("GET", "verdict", earlier).status_code == 401


def test_a_login_ends_with_its_token(served):
    token = served.service.authenticate(served.secret)
    lasting, over = (tokens.log_in(served.store, token, timedelta(hours=hours)) for hours in (1, -1))
    assert (tokens.logged_in(served.store, lasting), tokens.logged_in(served.store, over)) == (token, None)

    tokens.revoke(served.store, token.id)

    assert tokens.logged_in(served.store, lasting) is None


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1"])
def test_off_loopback_needs_tls(host, tmp_path):
    """No socket is opened."""
    (tmp_path / "cert.pem").write_text("not a certificate")
    with pytest.raises(InputError, match="not loopback, so it needs TLS"):
        Listener(host, 8080).check()
    with pytest.raises(InputError, match="cannot load it"):
        Listener(host, 8080, tmp_path / "cert.pem").check()
    assert Listener(host, 8080, behind_proxy=True).check()[1] == host
