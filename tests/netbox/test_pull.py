"""`fabctl netbox pull` of the site that `sites.ams1` builds. Where the two must differ, the inventory is edited."""

import random
from types import SimpleNamespace

import pytest

from fabric.netbox import client, dcim
from fabric.netbox.pull import draft_of
from tests.netbox import sites

FABRIC = """\
format: 1
devices:
  leaf1: {platform: eos, asn: 65101, router_id: 10.1.0.1, address: 192.0.2.11}
  leaf2: {platform: eos, asn: 65102, router_id: 10.1.0.2}
  rack1: {platform: nvos}
  sm1: {platform: opensm}
  spine1: {platform: eos, role: spine, asn: 65000, router_id: 10.0.0.1}
"""
CABLING = """\
host,nic,role,device,port,bond,mac,guid
gpu01,bond0,frontend,leaf1,Ethernet1,Port-Channel1,02:00:00:00:01:ab,
gpu01,bond0,frontend,leaf2,Ethernet1,Port-Channel1,02:00:00:00:01:ab,
gpu01,gpu0,nvlink,rack1,3,,,0x02fabc3000010100
gpu01,ib0,compute,ibleaf1,17,,,0x0002c90300a1b2c3
gpu02,eth0,frontend,leaf1,Ethernet2,,,
gpu03,eth0,frontend,leaf2,Ethernet3,,,
gpu04,eth0,frontend,leaf1,Ethernet4,,,
'mar-01,eth0,frontend,leaf2,Ethernet4,,,
spine1,Ethernet1,uplink,leaf1,Ethernet49,,,
spine1,Ethernet2,uplink,leaf2,Ethernet49,,,
"""
FILES = {
    "fabric.yaml": FABRIC,
    "cabling.csv": CABLING,
    "tenants/acme.yaml": "hosts: gpu[01-02]\n",
    "tenants/globex.yaml": "hosts: gpu03,mar-01\n",
}


@pytest.fixture
def pulled(ams1, empty):
    for file, text in FILES.items():
        empty.write(file, text)
    return empty


def pull(site, *words, status=0):
    result = site.run("netbox", "pull", "--site", "ams1", "--role", "eth*=frontend", *words)
    assert result.exit_code == status, result.output
    return result


def files(site):
    paths = [path for path in site.root.rglob("*") if path.is_file() and ".fabctl" not in path.parts]
    return {path.relative_to(site.root).as_posix(): path.read_bytes().decode() for path in paths}


def change(server, path, label, **fields):
    """Alter one device, or one interface as `device:name`, in NetBox's replies."""

    def tamper(request, body):
        for item in body["results"] if f"/{path}/" in request else ():
            if label == (f"{item['device']['name']}:{item['name']}" if "device" in item else item["name"]):
                item.update(fields)

    server.tamper = tamper


def test_a_first_pull_writes_an_inventory_that_can_be_pushed(ams1, empty):
    result = pull(empty)

    assert files(empty) == FILES
    assert "--- /dev/null\n+++ b/tenants/acme.yaml\n@@ -0,0 +1 @@\n+hosts: gpu[01-02]\n" in result.stdout
    assert "'=1+1' is not a safe name" in result.stderr
    assert "far end NetBox does not show: leaf1:Ethernet5" in result.stderr
    assert ams1.writes == []
    empty.append("fabric.yaml", "driver: twin\n")
    empty.push()
    assert empty.verify().verdict == "pass"


def test_a_second_pull_changes_nothing(pulled):
    result = pull(pulled, "--prune")

    assert (result.stdout, files(pulled)) == ("", FILES)


def test_a_dry_run_only_shows_the_diff(ams1, empty):
    assert "+gpu02,eth0,frontend,leaf1,Ethernet2" in pull(empty, "--dry-run").stdout
    assert list(files(empty)) == ["fabric.yaml"]


def test_a_nic_with_no_role_is_left_out(ams1, empty):
    result = empty.run("netbox", "pull", "--site", "ams1")

    assert empty.load().inventory.cabling.hosts.keys() == {"gpu01"}
    assert "give --role: gpu02:eth0, gpu03:eth0, gpu04:eth0 and mar-01:eth0" in result.stderr


def test_comments_notes_spellings_and_other_keys_stay(pulled):
    fabric = FABRIC.replace("  leaf2: {platform: eos, asn: 65102, router_id: 10.1.0.2}\n", "").replace(
        "devices:\n",
        "platform: eos\ndevices:\n  # Row B\n  leaf2:\n      asn: 65999   # renumbered\n      acl_budget: 900\n",
    )
    pulled.write("fabric.yaml", fabric + "pools: {route_target_asn: 65001}\n")
    pulled.write("tenants/acme.yaml", "# Ticket 7\nhosts: gpu[01-03]  # rack 1\nroute_target: 65000:10\n")
    pulled.write("tenants/globex.yaml", "hosts:\n- mar-01  # login\n")
    sheet = (
        CABLING.replace(",", ";").replace("guid\n", "guid;Note\n# Rack 1\n").replace("Ethernet1;Port-Ch", "et1;Port-Ch")
    )
    sheet = sheet.replace("0x0002c90300a1b2c3", "0002:c903:00a1:b2c3").replace("02:00:00:00:01:ab", "0200.0000.01AB")
    sheet = "Cabling of Zürich\n" + sheet.replace("frontend;leaf1;Ethernet2;;;", 'lan;leaf2;Ethernet9;;;;"a;\nb"')
    (pulled.root / "cabling.csv").write_bytes(sheet.replace("\n", "\r\n").encode("cp1252"))

    pull(pulled)

    assert files(pulled) == {
        "fabric.yaml": fabric.replace("65999", "65102").replace("900\n", "900\n      router_id: 10.1.0.2\n")
        + "pools: {route_target_asn: 65001}\n",
        "cabling.csv": "\ufeff" + sheet.replace("leaf2;Ethernet9", "leaf1;Ethernet2").replace("\n", "\r\n"),
        "tenants/acme.yaml": "# Ticket 7\nhosts: gpu[01-02]  # rack 1\nroute_target: 65000:10\n",
        "tenants/globex.yaml": "hosts:\n- mar-01  # login\n- gpu03\n",
    }


@pytest.mark.parametrize(
    ("file", "right", "wrong"),
    [
        ("cabling.csv", "a1b2c3", "a1b2ff"),
        ("cabling.csv", "01:ab", "01:ff"),
        ("cabling.csv", "ibleaf1,17", "ibleaf1,18"),
        ("cabling.csv", "rack1,3", "rack1,4"),
        ("cabling.csv", "gpu02,eth0", "gpu02,ens1"),
        ("cabling.csv", "leaf2,Ethernet1,Port-Channel1", "leaf2,Ethernet1,Port-Channel7"),
        ("cabling.csv", "gpu01,ib0,compute", "gpu01,ib0,storage"),
        ("cabling.csv", "leaf1,Ethernet2,,", "leaf1,Ethernet9,Port-Channel9,"),
        ("cabling.csv", "leaf2,Ethernet49", "leaf2,Ethernet50"),
        ("fabric.yaml", "192.0.2.11", "192.0.2.99"),
        ("fabric.yaml", "leaf2: {platform: eos", "leaf2: {platform: ios"),
        ("fabric.yaml", "role: spine", "role: access"),
    ],
)
def test_what_netbox_has_otherwise_is_corrected_in_place(pulled, file, right, wrong):
    pulled.edit(file, right, wrong)

    pull(pulled)

    assert files(pulled) == FILES


def test_two_hosts_whose_cables_were_swapped(pulled):
    pulled.edit("cabling.csv", "gpu02,eth0,frontend,leaf1,Ethernet2", "gpu02,eth0,frontend,leaf2,Ethernet3")
    pulled.edit("cabling.csv", "gpu03,eth0,frontend,leaf2,Ethernet3", "gpu03,eth0,frontend,leaf1,Ethernet2")

    pull(pulled)

    assert files(pulled) == FILES


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("fabric.yaml", "192.0.2.11", "leaf1.example.com"),
        ("cabling.csv", "gpu02,eth0,frontend,leaf1,Ethernet2,", "gpu02,bond0,frontend,leaf1,Ethernet2,Po2"),
        ("cabling.csv", "Ethernet3,,", "Ethernet3,,02:00:00:00:00:03"),
        ("cabling.csv", "spine1,Ethernet1,uplink,leaf1,Ethernet49", "LEAF1,Et49,core,spine1,Et1"),
        ("cabling.csv", "gpu01,gpu0", "gpu01,gpu1,nvlink,rack1,3,,,0x02fabc3000010101\ngpu01,gpu0"),
    ],
)
def test_what_netbox_does_not_contradict_stays(pulled, file, old, new):
    pulled.edit(file, old, new)

    assert pull(pulled).stdout == ""


def test_a_token_that_does_not_see_a_host_does_not_remove_it(pulled, ams1):
    ams1.log_in("limited", ams1.arrange(sites.token_that_misses, "gpu02"))

    result = pull(pulled, "--prune")

    assert files(pulled) == FILES
    assert "Kept rows that NetBox does not show: gpu02:eth0." in result.stderr


def test_no_part_of_an_answer_removes_or_moves_anything(pulled, ams1):
    replies, chance = {}, random.Random(0)
    ams1.tamper = lambda request, body: replies.update({request.split("/")[3]: body["results"]})
    pull(pulled)

    def some(path, fields, **filters):
        share = chance.choice((0.6, 0.9, 1))
        return [item for item in replies[path.removeprefix("dcim/")] if chance.random() < share]

    for _ in range(40):
        shown = dcim.read(SimpleNamespace(read=some), ())
        draft = draft_of(pulled.root, shown, [("*", "frontend")], prune=True)
        assert (list(draft.diff()), draft.problems) == ([], [])


def test_only_prune_removes_what_netbox_shows_to_be_gone(pulled):
    planned, unknown = "gpu04,eth1,rdma,leaf1,Ethernet5,,,\n", "gpu09,eth0,frontend,leaf1,Ethernet9,,,\n"
    pulled.append("cabling.csv", planned + "gpu04,eth2,rdma,leaf1,Ethernet6,,,\n" + unknown)
    pulled.write("tenants/acme.yaml", "hosts: gpu[01-02,04,09]\n")

    kept = pull(pulled)
    pull(pulled, "--prune")

    assert kept.stdout == ""
    assert "--prune removes them: gpu04:eth2." in kept.stderr and "--prune frees them: gpu04." in kept.stderr
    assert pulled.read("cabling.csv") == CABLING + planned + unknown
    assert pulled.read("tenants/acme.yaml") == "hosts: gpu[01-02,09]\n"


def test_a_host_leaves_its_tenant_with_its_last_cable_and_not_for_lack_of_a_row(pulled, ams1):
    pulled.edit("cabling.csv", "gpu02,eth0,frontend,leaf1,Ethernet2", "gpu02,eth9,frontend,leaf1,Ethernet6")
    change(ams1, "interfaces", "gpu02:eth0", cable=None, connected_endpoints=None)
    pull(pulled, "--prune")
    assert (pulled.read("tenants/acme.yaml"), "gpu02" in pulled.read("cabling.csv")) == ("hosts: gpu01\n", False)

    pulled.write("tenants/acme.yaml", FILES["tenants/acme.yaml"])
    assert pull(pulled, "--prune", status=2).stdout == ""


@pytest.mark.parametrize("port", ["Ethernet3", "Ethernet5"], ids=["a host", "a host that is left out"])
def test_another_host_on_the_port_of_one_that_is_not_shown_is_an_error(pulled, port):
    pulled.edit("cabling.csv", "gpu03,eth0,frontend,leaf2,Ethernet3", f"old03,eth0,frontend,leaf2,{port}")
    before = files(pulled)

    result = pull(pulled, "--prune", status=2)

    assert f"cabling.csv:7: the sheet has old03:eth0 on leaf2:{port}, and NetBox has" in result.stderr
    assert files(pulled) == before


def test_a_guid_that_netbox_has_twice_is_refused(pulled, ams1):
    pulled.append("cabling.csv", "gpu03,ib0,compute,ibleaf1,18,,,0x0002c90300a1b2ff\n")
    change(ams1, "interfaces", "gpu01:ib0", wwn="00:02:C9:03:00:A1:B2:FF")
    before = files(pulled)

    assert "0x0002c90300a1b2ff" in pull(pulled, status=2).stderr
    assert files(pulled) == before


def test_a_result_with_errors_is_written_only_on_request(pulled):
    pulled.write("tenants/acme.yaml", "hosts: gpu01\n")
    pulled.write("tenants/old.yaml", "hosts:\n  - gpu02\ndescription: leaving\n")

    assert "old has no hosts" in pull(pulled, status=2).stderr
    assert pulled.read("tenants/acme.yaml") == "hosts: gpu01\n"
    pull(pulled, "--allow-errors", status=2)
    assert files(pulled) == FILES | {"tenants/old.yaml": "hosts: []\ndescription: leaving\n"}


def test_two_devices_with_one_name_are_refused(pulled):
    result = pulled.run("netbox", "pull")

    assert (result.exit_code, files(pulled)) == (2, FILES)
    assert "several devices are called gpu03" in result.stderr


@pytest.mark.parametrize("slug", ["default", "../fabric", "a" * 33])
def test_a_tenant_whose_slug_cannot_name_a_file_is_refused(pulled, ams1, slug):
    change(ams1, "devices", "gpu02", tenant={"slug": slug})

    assert "the tenant of gpu02 cannot be fabctl's" in pull(pulled, status=2).stderr
    assert files(pulled) == FILES


@pytest.mark.parametrize("name", ["=cmd|x", "+1", "@a", "a,b", "a\nb", "a: b", "\x1b[2J", None])
def test_a_name_that_is_not_safe_reaches_no_file_and_no_terminal(ams1, empty, name):
    change(ams1, "devices", "gpu02", name=name)

    result = pull(empty)

    assert empty.read("cabling.csv") == CABLING.replace("gpu02,eth0,frontend,leaf1,Ethernet2,,,\n", "")
    assert "is not a safe name" in result.stderr and "\x1b" not in result.output


def test_a_custom_field_stays_one_value(pulled, ams1):
    change(ams1, "devices", "leaf2", custom_fields={"fabctl_asn": "1, driver: twin"})

    assert 'asn: "1, driver: twin"' in pull(pulled, status=2).stdout


def test_a_switch_that_fabctl_cannot_drive_does_not_become_a_host(ams1, empty):
    change(ams1, "devices", "spine1", platform={"slug": "cisco-ios-xr"})

    result = pull(empty, "--role", "*=frontend")

    assert "spine1" not in empty.read("cabling.csv") + empty.read("fabric.yaml")
    assert "not in fabric.yaml: spine1:Ethernet1 and spine1:Ethernet2" in result.stderr


def test_a_gateway_and_a_shared_server_get_no_tenant(pulled):
    pulled.edit("cabling.csv", "gpu03,eth0,frontend", "gpu03,eth0,gateway")
    pulled.append("fabric.yaml", "  gpu02: {platform: gpu-host}\nposture: enterprise\n")
    pulled.write("tenants/acme.yaml", "hosts: gpu01\n")
    pulled.write("tenants/globex.yaml", "hosts: mar-01\ngpus: {gpu02: 0-3}\n")

    assert pull(pulled).stdout == ""


def test_the_providers_hosts_need_no_tenant_and_its_file_is_checked(pulled):
    pulled.write("provider.yaml", "hosts: gpu[02,04]\n")
    pulled.write("tenants/acme.yaml", "hosts: gpu01\n")

    pull(pulled, "--prune")
    assert files(pulled) == FILES | {"provider.yaml": "hosts: gpu04\n"}

    pulled.append("provider.yaml", "staging: nowhere\n")
    assert "provider.yaml:2" in pull(pulled, status=2).stderr


def test_pages_are_joined(ams1, empty, monkeypatch):
    monkeypatch.setattr(client, "PAGE", 12)

    pull(empty)

    assert files(empty) == FILES
    assert sum("/interfaces/" in request for request in ams1.requests) == 3


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda body: body["results"].clear(), "is not whole"),
        (lambda body: body.update(count=body["count"] - 1), "is not whole"),
        (lambda body: body["results"].reverse(), "out of order"),
        (lambda body: body["results"][0].pop("lag") and None, "has no field 'lag'"),
        (lambda body: body["results"][0].update(device=None), "not as NetBox 4 gives it"),
        (lambda body: body.update(count=None), "is not NetBox's"),
        (lambda body: (200, '{"count": 30, "results": [{"id": 1'), "cut short"),
        (lambda body: (200, "null"), "is not NetBox's"),
        (lambda body: (502, "Bad Gateway"), "status 502"),
        (lambda body: (302, ""), "redirect"),
    ],
)
def test_a_broken_answer_changes_nothing(pulled, ams1, damage, cause):
    ams1.tamper = lambda request, body: damage(body) if "/interfaces/" in request else None

    assert cause in pull(pulled, "--prune", status=2).stderr
    assert files(pulled) == FILES


def test_a_list_that_shrinks_between_its_pages_changes_nothing(pulled, ams1, monkeypatch):
    def lose_one(request, body):
        if "/interfaces/" in request and "id__gt=0" not in request:
            body["count"] -= 1

    monkeypatch.setattr(client, "PAGE", 12)
    ams1.tamper = lose_one

    assert "is not whole" in pull(pulled, "--prune", status=2).stderr


def test_a_mistyped_site(pulled):
    assert "did you mean 'ams1'" in pull(pulled, "--site", "ams-1", status=2).stderr


def test_a_wrong_token(pulled, ams1):
    ams1.log_in("nobody", None)

    assert "whose user may view dcim/sites" in pull(pulled, status=2).stderr


def test_the_token_reaches_no_log_and_no_file(ams1, empty):
    secret = ams1.token.partition(".")[2]
    shown = pull(empty, "--debug").output
    ams1.tamper = lambda request, body: (400, f'{{"detail": "bad header Bearer {ams1.token}"}}')
    shown += pull(empty, "--debug", status=2).output

    assert "GET /api/dcim/devices/" in shown and "bad header" in shown
    assert secret not in shown + "".join(files(empty).values())
