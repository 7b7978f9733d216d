"""The pages, without a browser: the login, forms from other sites, roles, and each state that a page can be in."""

import re
from datetime import timedelta

import pytest

from fabric.service.pages import site
from fabric.store import jobs, tokens, verdicts
from fabric.store.database import now
from tests.support.pages import Browser, text_of
from tests.support.reports import LEAK, insert
from tests.support.served import Served, remove

MARKUP = "<img src=x onerror=alert(1)>\"'{{7*7}}"
PATHS = [path.format(number=1, name="globex") for path in site.PAGES if path != "/login" and ":" not in path]


def plan(served, name="hooli", file="hosts: gpu10\n"):
    job = served.job("POST", "plans", json={"files": {name: file}})
    assert job["state"] == "waiting", job
    return f"/ui/jobs/{job['id']}"


def test_nothing_but_the_login_answers_a_stranger(served):
    stranger = Browser(served)

    for path in (*PATHS, "/ui/nothing"):
        for reply in (stranger.client.get(path), stranger.client.post(path)):
            assert (reply.status_code, reply.headers["Location"][:6], reply.text) == (303, "/login", "")

    assert "Token" in stranger.read("/login")


def test_a_login_leads_back_to_the_page_and_ends_with_its_token(served):
    secret, browser = served.token("viewer"), Browser(served)
    login = browser.client.get("/ui/tenants?q=acme").headers["Location"]

    wrong, right = browser.send(login, "/login", token="fabctl_wrong"), browser.send(login, "/login", token=secret)

    assert (wrong.status_code, "fabctl_wrong" in wrong.text) == (401, False)
    assert right.headers["Location"] == "/ui/tenants?q=acme"
    assert "HttpOnly" in right.headers["Set-Cookie"]
    assert secret not in right.headers["Set-Cookie"]
    assert "acme" in browser.read("/ui/tenants")
    tokens.revoke(served.store, tokens.find(served.store, secret).id)
    assert browser.client.get("/").headers["Location"] == "/login?ended=1"


@pytest.mark.slow
def test_a_login_leads_to_no_other_site_and_a_logout_ends_it_on_the_server(served):
    browser = Browser(served)
    for elsewhere in ("//example.invalid/ui/", "https://example.invalid", "/\\example.invalid", "/ui/\r\nX: y"):
        assert browser.send("/login", "/login", token=served.secret, next=elsewhere).headers["Location"] == "/"
    cookies = dict(browser.client.cookies)

    browser.send("/", "/logout")

    browser.client.cookies = cookies
    assert browser.client.get("/").status_code == 303


def test_behind_tls_cookies_are_for_this_host_alone(demo):
    cookie = Browser(Served(demo, secure=True)).client.get("/login").headers["Set-Cookie"]

    assert (cookie.startswith("__Host-"), "Secure" in cookie) == (True, True)


def test_no_form_from_elsewhere_is_carried_out(served):
    browser, other = Browser(served, "admin"), Browser(served, "admin")
    own, foreign = (each.fields("/", "/logout")["csrf"] for each in (browser, other))
    fields = {"hosts": "gpu01", "confirmed": "yes", "token": served.secret}

    for path in (*PATHS, "/login"):
        for csrf, site_header in (("", "same-origin"), (foreign, "same-origin"), (own, "same-site"), ("é", "none")):
            reply = browser.client.post(path, data=fields | {"csrf": csrf}, headers={"Sec-Fetch-Site": site_header})
            assert reply.status_code == 403, path

    assert jobs.counts(served.store) == {}


def test_roles_hold_as_in_the_api(served):
    served.worker.check()
    plan(served)
    same = {
        "/ui/checks": "checks",
        "/ui/checks/1": "checks/1",
        "/ui/jobs": "jobs",
        "/ui/jobs/1": "plans/1",
        "/ui/quarantine": "hosts",
        "/ui/explain": "hosts",
        "/ui/tenants/globex": "verdict?tenant=globex",
        "/ui/tenants/acme/evidence": "tenants/acme/evidence",
        "/ui/tenants/globex/evidence": "tenants/globex/evidence",
    }
    for role, tenant in (("viewer", None), ("auditor", None), ("auditor", "acme")):
        browser = Browser(served, role, tenant=tenant)
        for page, route in same.items():
            assert browser.client.get(page).status_code == served.call("GET", route, browser.secret).status_code, page
        fields = browser.fields("/ui/tenants/acme", "/logout") | {"hosts": "gpu01", "host": "gpu01", "confirmed": "1"}
        for path in ("checks", "jobs/1/approve", "jobs/1/cancel", "quarantine", "quarantine/lift"):
            assert browser.client.post(f"/ui/{path}", data=fields).status_code == 403
    assert jobs.counts(served.store) == {"waiting": 1}


def test_a_tenants_auditor_learns_of_no_other(served):
    insert(served.site, "leaf1", LEAK)
    served.worker.check()
    browser = Browser(served, "auditor", tenant="acme")
    paths = [*PATHS, "/ui/tenants/acme", "/ui/tenants/acme/evidence", "/ui/tenants/globe", "/ui/findings?tenant=acme"]

    seen = "".join(browser.client.get(path, follow_redirects=True).text for path in paths)
    served.site.write("tenants/globex.yaml", "hosts: [")
    served.service.refresh()
    seen += "".join(browser.client.get(path, follow_redirects=True).text for path in paths)

    assert "Findings: " in browser.read("/ui/tenants/acme")
    assert not re.search("globex|initech|gpu05|leaf1", seen)


@pytest.mark.slow
def test_a_login_ends_with_its_tenant(served):
    served.worker.check()
    browser = Browser(served, "auditor", tenant="acme")

    remove(served.site, "acme")
    served.worker.check()

    assert browser.client.get("/ui/tenants/acme").status_code == 303


def test_the_overview_from_waiting_to_a_pass_that_grows_old(served, monkeypatch):
    browser = Browser(served, "viewer")
    assert "unproven Waiting for the first check" in browser.read("/")
    assert "Waiting for a check" in browser.read("/ui/explain?from=gpu01&to=gpu05", 503)
    served.worker.check()
    assert "pass All tenants are connected and apart" in browser.read("/")
    later = now() + timedelta(minutes=16)

    monkeypatch.setattr(verdicts, "now", lambda: later)

    for path in ("/", "/ui/findings", "/ui/tenants", "/ui/tenants/acme", "/ui/explain?from=gpu01&to=gpu05"):
        html = browser.client.get(path).text
        now_shown = re.sub(r'(?s)<section id="over-time">.*?</section>|<details class="finding.*', "", html)
        assert not re.search('class="(badge )?(pass|apart)"', now_shown), path
        assert "unproven" in text_of(html)


@pytest.mark.slow
def test_a_leak_is_shown_with_its_path_and_lines(served):
    insert(served.site, "leaf1", LEAK)
    served.worker.check()
    browser = Browser(served, "viewer")

    for path in ("/", "/ui/findings?tenant=globex", "/ui/explain?from=gpu01&to=gpu05"):
        assert re.search(rf"configs/leaf1.cfg:\d+ {LEAK}", browser.read(path)), path
    assert "None of them names initech" in browser.read("/ui/findings?tenant=initech")
    assert 'class="leak" title="acme → globex' in browser.client.get("/").text
    assert re.search("acme fail.*globex fail.*initech pass", browser.read("/ui/tenants"))
    assert "globex" not in browser.read("/ui/tenants?q=GPU08")
    assert f"L3 VNI {served.site.tenant('acme').evpn.vni}" in browser.read("/ui/tenants/acme")
    assert "did you mean 'gpu01'" in browser.read("/ui/explain?from=gpu1&to=gpu05", 422)


@pytest.mark.slow
def test_a_plan_is_reviewed_and_approved_by_a_second_person(cloud):
    served = Served(cloud, approval=True)
    page = plan(served)
    author, second = Browser(served, "operator", "control-plane"), Browser(served, "operator")
    assert "1 plan to review" in second.read("/")
    assert re.search(r"\+hosts: gpu10.*vrf instance hooli", second.read(page))
    assert "a second person must approve" in author.read(page)
    fields = second.fields(page, f"{page}/approve") | author.fields(page, f"{page}/cancel")
    assert author.client.post(f"{page}/approve", data=fields).status_code == 403
    assert second.send(page, f"{page}/approve", plan="another").status_code == 409

    second.send(page, f"{page}/approve")

    assert "It waits for its turn" in second.read(page)
    served.worker.drain()
    assert "It has ended" in second.read(page)
    assert "pass It is connected" in second.read("/ui/tenants/hooli")


@pytest.mark.slow
def test_a_rejected_plan_changes_nothing_and_its_text_stays_text(served):
    before, browser = served.tree(), Browser(served, "operator")
    page = plan(served, file=f"hosts: gpu10  # {MARKUP}\n")

    browser.send(page, f"{page}/cancel")

    served.worker.drain()
    assert (served.tree(), "It was cancelled" in browser.read(page)) == (before, True)
    assert ("<img" in browser.client.get(page).text, MARKUP in browser.read(page)) == (False, True)


@pytest.mark.slow
def test_quarantine_asks_first_works_with_a_broken_inventory_and_is_lifted(served):
    browser, page = Browser(served, "operator"), "/ui/quarantine"
    assert browser.send(page, page, hosts="gpu99").status_code == 422
    file = served.site.read("tenants/globex.yaml")
    served.site.write("tenants/globex.yaml", "hosts: [")
    served.service.refresh()

    question = browser.send(page, page, hosts="gpu[01-02]", reason=MARKUP)
    assert ("Cut off 2 hosts?" in question.text, jobs.counts(served.store)) == (True, {})
    for _ in range(2):
        browser.client.post(page, data=browser.fields_in(question.text, page))
    served.worker.drain()

    assert jobs.counts(served.store) == {"done": 1}
    assert "The inventory has errors" in browser.read("/")
    assert MARKUP in browser.read(page)
    assert "<img" not in question.text + "".join(browser.client.get(path).text for path in (page, "/ui/jobs"))
    served.site.write("tenants/globex.yaml", file)
    browser.send(page, f"{page}/lift", host="gpu01")
    served.worker.drain()
    assert list(served.site.load().lock.quarantined) == ["gpu02"]


@pytest.mark.parametrize("value", [MARKUP, "9" * 30, "\x00"])
@pytest.mark.slow
def test_odd_input_gets_a_page_that_says_so(served, value):
    served.worker.check()
    browser = Browser(served, "admin")
    asks = {
        "/": ["span"],
        "/ui/findings": ["tenant", "page", "at"],
        "/ui/checks": ["before"],
        "/ui/tenants": ["q", "verdict"],
        "/ui/tenants/acme/evidence": ["since", "known_hash", "as"],
        "/ui/explain": ["from"],
        "/login": ["next"],
    }
    replies = [browser.get_below(path, value) for path in ("/ui", "/ui/checks", "/ui/jobs", "/ui/tenants")]
    for path, names in asks.items():
        replies += (browser.client.get(path, params={"to": "gpu01", name: value}) for name in names)

    for reply in replies:
        assert (reply.status_code < 500, "<img" in reply.text) == (True, False), reply.url
        assert reply.headers["Content-Security-Policy"].startswith("default-src 'none'; style-src 'sha256-")


@pytest.mark.slow
def test_a_store_that_fails_gives_a_page_and_no_verdict(served):
    served.worker.check()
    browser = Browser(served, "viewer")
    with served.store.write() as connection:
        connection.exec_driver_sql("UPDATE documents SET content = x'00'")

    assert "This page says nothing of the verdict" in browser.read("/", 503)
