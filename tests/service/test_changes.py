"""Changes through the API: from the request to the commit, the devices and the verdict."""

import pytest

from fabric.deploy import journal
from fabric.deploy.sessions import Sessions
from fabric.service.settings import MAX_BODY_BYTES
from fabric.store import database
from tests.support.served import Served
from tests.support.site import Site

HOOLI = {"hosts": "gpu10"}
JSON = {"Content-Type": "application/json"}


def faults(reply, status):
    assert reply.status_code == status, reply.text
    return reply.json()["errors"]


@pytest.mark.slow
def test_a_tenants_life(either_database, served):
    job = served.job("PUT", "tenants/hooli?note=order+17", json=HOOLI)

    assert (job["state"], job["result"]["verdict"]) == ("done", "pass"), job
    assert served.git("show", "-s", "--format=%an|%B", job["result"]["commit"]).startswith(
        "control-plane|Add hooli\n\norder 17"
    )
    assert served.git("status", "--porcelain") == ""
    tenant = served.get("tenants/hooli")
    assert (tenant["file"], tenant["verdict"], tenant["allocated"]["provisional"]) == ("hosts: gpu10\n", "pass", False)
    (last,) = served.get("pushes", limit=1)["items"]
    assert (last["tenants"], last["runs"][0]["by"]) == (["hooli"], "control-plane")
    assert job["result"]["commit"].startswith(last["runs"][0]["revision"])
    auditor = served.token("auditor", tenant="hooli")

    assert served.job("DELETE", "tenants/hooli")["state"] == "done"

    assert not any("hooli" in config for config in served.site.configs().values())
    assert served.call("GET", "tenants/hooli").status_code == 404
    assert served.call("GET", "verdict", auditor).status_code == 401
    assert [host["name"] for host in served.get("hosts", state="unsanitised")["items"]] == ["gpu10"]
    done = {"hosts": ["gpu10"], "done": ["memory", "firmware", "drives"]}
    assert served.job("POST", "sanitising", json=done)["state"] == "done"
    host = served.get("hosts/gpu10")
    assert (host["state"], host["sanitised"]["drives"]["by"]) == ("free", "control-plane")
    assert served.git("status", "--porcelain") == ""


BAD = [
    ("PUT", "tenants/hooli", {"json": {"hosts": "gpu99"}}, 422, "hosts"),
    ("PUT", "tenants/hooli", {"json": {"hosts": "gpu01"}}, 422, "hosts"),
    (
        "PUT",
        "tenants/hooli",
        {"json": {**HOOLI, "networks": {"frontend": {"mtu": "big"}}}},
        422,
        "networks.frontend.mtu",
    ),
    ("PUT", "tenants/hooli", {"json": {**HOOLI, "password": "x"}}, 422, "password"),
    ("PUT", "tenants/hooli", {"json": ["gpu10"]}, 422, "body"),
    ("PUT", "tenants/hooli", {"content": "hosts: [gpu10"}, 422, "body"),
    ("PUT", "tenants/hooli", {"content": b"\xff\xfe"}, 422, "body"),
    ("PUT", "tenants/hooli", {"content": ""}, 422, "body"),
    ("PUT", "tenants/hooli", {"content": "[" * 5000, "headers": {"Content-Type": "application/json"}}, 422, "body"),
    ("PUT", "tenants/hooli", {"content": b"#" * (MAX_BODY_BYTES + 1)}, 413, "body"),
    ("PUT", "tenants/hooli", {"content": iter([b"#" * MAX_BODY_BYTES, b"#"])}, 413, "body"),
    ("PUT", "tenants/default", {"json": HOOLI}, 422, "name"),
    ("PUT", "tenants/ACME", {"json": HOOLI}, 422, "body"),
    ("PUT", "tenants/a%20b", {"json": HOOLI}, 422, "name"),
    ("PUT", "tenants/acme", {"json": HOOLI, "headers": {"If-Match": '"old"'}}, 412, "If-Match"),
    ("PUT", "tenants/acme", {"json": HOOLI, "headers": {"If-None-Match": "*"}}, 412, "If-None-Match"),
    ("PUT", "tenants/hooli", {"json": HOOLI, "headers": {"If-Match": "*"}}, 412, "If-Match"),
    ("DELETE", "tenants/hooli", {}, 404, "name"),
    ("POST", "pushes", {"json": {"files": {"../fabric": "x: y"}}}, 422, "files.../fabric.[key]"),
    ("POST", "pushes", {"json": {}}, 422, "tenants"),
    ("POST", "pushes", {"content": '{"all": false, "all": true}', "headers": JSON}, 422, "body"),
    ("PUT", "tenants/Provider", {"json": HOOLI}, 422, "name"),
    ("PUT", "tenants/staging", {"json": HOOLI}, 422, "name"),
    ("POST", "pushes", {"json": {"tenants": ["acne"]}}, 422, "tenants"),
    ("POST", "quarantine", {"json": {"hosts": ["gpu99"]}}, 422, "hosts"),
    ("POST", "quarantine/lift", {"json": {"hosts": ["gpu01"]}}, 422, "hosts"),
    ("POST", "sanitising", {"json": {"hosts": ["gpu01"], "done": ["memory"]}}, 422, "hosts"),
    ("POST", "rollback", {}, 409, "rollback"),
    ("GET", "tenants?limit=0", {}, 422, "limit"),
    ("GET", "history?since=2999-01-01", {}, 422, "since"),
]


def test_bad_input_names_the_field_and_the_remedy_and_changes_nothing(served):
    before = served.tree()
    for method, path, more, status, field in BAD:
        first = faults(served.call(method, path, **more), status)[0]
        assert (first["field"], bool(first["remedy"])) == (field, True), (path, first)
    assert (served.get("jobs")["items"], served.tree()) == ([], before)


def test_a_clients_file_cannot_name_the_servers_other_secrets(served):
    keys = {**HOOLI, "networks": {"frontend": {"host_bgp": {"asn": 64600, "accept": ["198.51.100.0/28"]}}}}
    keys["networks"]["frontend"]["host_bgp"]["password_env"] = "PGPASSWORD"

    (fault,) = faults(served.call("PUT", "tenants/hooli", json=keys), 422)

    assert fault["field"] == "networks.frontend.host_bgp.password_env"
    keys["networks"]["frontend"]["host_bgp"]["password_env"] = "HOOLI_BGP_PASSWORD"
    assert served.call("PUT", "tenants/hooli", json=keys).status_code == 202


def test_a_clients_text_stays_text(served):
    odd = "$(touch x) `touch x` {{ 7*7 }} --amend"
    text = f"# kept\r\nhosts: gpu[08-09]\r\ndescription: '{odd}'\r\n"
    etag = served.call("GET", "tenants/initech").headers["ETag"]

    job = served.job("PUT", "tenants/initech", content=text, params={"note": odd}, headers={"If-Match": etag})

    assert (job["state"], served.site.read("tenants/initech.yaml")) == ("done", text.replace("\r", ""))
    assert served.get("tenants/initech")["intent"]["description"] == odd
    assert odd in served.git("show", "-s", job["result"]["commit"])
    assert served.git("status", "--porcelain") == ""
    assert served.call("DELETE", "tenants/initech", headers={"If-Match": etag}).status_code == 412


def test_a_labs_tenants_are_committed_where_their_files_are(evpn):
    lab = Site(evpn.root / ".fabctl/lab")
    lab.write("fabric.yaml", evpn.read("fabric.yaml"))
    for name in ("tenants", "cabling.csv"):
        (lab.root / name).symlink_to(f"../../{name}")
    served = Served(lab)

    job = served.job("PUT", "tenants/globex", json={"hosts": "gpu3"})

    assert (job["state"], served.git("status", "--porcelain")) == ("done", ""), job["reasons"]
    assert served.git("show", "--name-only", "--format=") == "tenants/globex.yaml\n"


def test_a_host_that_is_not_sanitised_is_not_given(served):
    files = {"initech": {"hosts": "gpu08"}, "hooli": {"hosts": "gpu[09-10]"}}

    job = served.job("POST", "pushes", json={"files": files})

    assert (job["state"], job["result"]["withheld"]) == ("incomplete", ["gpu09"])
    assert (served.get("hosts/gpu09")["state"], served.git("status", "--porcelain")) == ("unsanitised", "")


def test_a_request_that_is_sent_again_gets_the_same_job(either_database, served):
    headers = {"Idempotency-Key": "order-17", "If-None-Match": "*"}
    first = served.call("PUT", "tenants/hooli", json=HOOLI, headers=headers).json()

    assert served.call("PUT", "tenants/hooli", json=HOOLI, headers=headers).json() == first
    assert faults(served.call("DELETE", "tenants/acme", headers=headers), 422)[0]["field"] == "Idempotency-Key"
    # What is accepted and not yet pushed counts.
    assert "gpu10" in faults(served.call("PUT", "tenants/other", json=HOOLI), 422)[0]["cause"]
    assert "job 1" in faults(served.call("PUT", "tenants/hooli", json=HOOLI), 409)[0]["cause"]
    assert served.call("POST", "jobs/1/cancel").json()["state"] == "cancelled"
    assert served.call("PUT", "tenants/other", json=HOOLI).status_code == 202


def test_a_second_person_approves(cloud):
    served = Served(cloud, approval=True)
    before, second = served.tree(), served.token("operator", "on-call")

    job = served.job("PUT", "tenants/hooli", json=HOOLI)

    assert (job["state"], served.tree()) == ("waiting", before)
    assert "vrf instance hooli" in str(served.get("plans/1")["plan"]["give"])
    for not_a_second in (served.secret, served.token("admin", "Control-Plane"), served.token("viewer")):
        assert served.call("POST", "plans/1/approve", not_a_second).status_code == 403
    # Quarantine waits for nobody, and leaves a plan that it does not touch as good as it was.
    assert served.job("POST", "quarantine", json={"hosts": ["gpu01"], "reason": "odd traffic"})["state"] == "done"
    assert served.get("hosts/gpu01")["quarantine"]["by"] == "control-plane"
    assert served.job("POST", "quarantine/lift", json={"hosts": ["gpu01"]})["state"] == "waiting"
    assert served.job("POST", "plans/3/approve", second)["state"] == "done"

    job = served.job("POST", "plans/1/approve", second)

    assert (job["state"], job["approver"], served.get("verdict")["verdict"]) == ("done", "on-call", "pass"), job
    assert "Approved-by: on-call" in served.git("show", "-s", job["result"]["commit"])
    assert served.call("POST", "jobs/1/cancel").status_code == 409


def test_an_approved_plan_is_refused_once_it_would_do_something_else(served):
    served.job("POST", "plans", json={"files": {"hooli": HOOLI}})
    served.job("POST", "quarantine", json={"hosts": ["gpu10"]})
    before = served.tree()

    job = served.job("POST", "plans/1/approve")

    assert (job["state"], served.tree()) == ("refused", before)
    assert "since the plan was saved" in job["reasons"][0]["cause"]


def test_a_change_that_is_not_made_leaves_the_work_tree_as_it_was(served, monkeypatch, parse_once):
    before = served.tree()
    hook = served.site.root / ".git/hooks/pre-commit"
    served.site.write(hook, "#!/bin/sh\necho frozen until Monday; exit 1\n")
    hook.chmod(0o755)

    job = served.job("PUT", "tenants/hooli", json=HOOLI)

    assert (job["state"], served.tree()) == ("refused", before)
    assert "frozen until Monday" in job["reasons"][0]["cause"]

    def failing(work, name, *rest, **more):
        monkeypatch.setattr(Sessions, "confirm", confirm)
        raise OSError("the session ended")

    hook.unlink()
    confirm, configs = Sessions.confirm, served.site.configs()
    monkeypatch.setattr(Sessions, "confirm", failing)

    job = served.job("DELETE", "tenants/initech")

    assert (job["state"], served.site.configs(), served.git("status", "--porcelain")) == ("undone", configs, "")
    assert (served.git("diff", before[0].strip(), "--", "tenants"), job["result"]["verdict"]) == ("", "pass")


def test_jobs_wait_for_the_command_line_and_respect_its_edits(served):
    served.call("PUT", "tenants/initech", json={"hosts": "gpu08"})
    with journal.alone(served.site.root):
        served.worker.drain()
        assert served.get("jobs/1")["progress"]["step"] == "Waiting for another push"
    served.site.append("tenants/initech.yaml", "description: edited by hand\n")

    served.worker.drain()

    assert "edited after the request" in served.get("jobs/1")["reasons"][0]["cause"]
    assert "edited by hand" in served.site.read("tenants/initech.yaml")


def test_a_tenant_that_was_never_pushed_is_removed_with_its_file(demo):
    served = Served(demo)

    job = served.job("DELETE", "tenants/acme")

    assert (job["state"], job["result"]["verdict"], served.git("status", "--porcelain")) == ("done", "pass", ""), job


def test_quarantine_goes_first_and_works_while_the_intent_has_errors(served):
    served.call("PUT", "tenants/hooli", json=HOOLI)
    served.site.write("tenants/globex.yaml", "hosts: [")
    served.service.refresh()
    assert (
        faults(served.call("PUT", "tenants/initech", json={"hosts": "gpu08"}), 409)[0]["file"] == "tenants/globex.yaml"
    )
    served.call("POST", "quarantine", json={"hosts": ["gpu01"]})

    served.worker.run_next_job()

    assert [job["state"] for job in served.get("jobs")["items"]] == ["done", "queued"]


@pytest.mark.parametrize(
    ("path", "key", "count"),
    [("hosts", "name", 10), ("tenants", "name", 3), ("checks", "id", 3), ("history", "start", 4)],
)
def test_pages_hold_each_item_once(served, path, key, count):
    text = served.site.read("tenants/acme.yaml")
    for written in (text, "hosts: [", text) if key != "name" else ():
        served.site.write("tenants/acme.yaml", written)
        served.worker.check()
    fixed = {"until": database.now().isoformat()}
    page = served.get(path, limit=2, **fixed)
    seen = page["items"]
    while page["next"]:
        page = served.get(path, limit=2, cursor=page["next"], **fixed)
        seen += page["items"]
    assert (seen, len({item[key] for item in seen})) == (served.get(path, **fixed)["items"], count)
