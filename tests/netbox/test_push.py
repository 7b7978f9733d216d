"""`fabctl netbox push`. Each test has a name and route targets of its own, as a real NetBox serves them all."""

import pytest

import fabric
from fabric.errors import InputError
from fabric.intent import lock
from fabric.netbox import records
from fabric.netbox.client import Client
from fabric.netbox.push import KINDS
from tests.netbox import sites
from tests.netbox.server import add, admin, find

CABLING = "host,nic,role,device,port\na1,eth0,front,leaf1,Ethernet1\nb1,eth0,front,leaf1,Ethernet2\n"


def settle(site):
    """Write the lock as `fabctl push` would."""
    lock.write(site.root, lock.Lock(fabric.load(site.root).lock.held))


def inventory(site, asn, **tenants):
    devices = "devices:\n  leaf1: {platform: eos, asn: 65101, router_id: 10.1.0.1}\n"
    site.write("fabric.yaml", f"{devices}pools: {{route_target_asn: {asn}}}\n")
    site.write("cabling.csv", CABLING)
    for name, text in tenants.items():
        site.write(f"tenants/{name}.yaml", text)
    settle(site)


def push(site, name, *words, status=0):
    result = site.run("netbox", "push", "--name", name, *words)
    assert result.exit_code == status, result.output
    return result


def test_a_tenants_life(netbox, empty):
    networks = "networks:\n  front: {ipv4: 10.1.0.0/24, ipv6: 'fd00:1::/64', more_prefixes: 10.2.0.0/24}\n"
    inventory(empty, 65001, initech=f"hosts: a1\nrd: '65001:7'\n{networks}")
    netbox.arrange(sites.named, "tenancy/tenants", "initech")

    planned = push(empty, "life", "--dry-run").stdout
    assert netbox.writes == []
    assert push(empty, "life").stdout == planned

    (vrf,) = netbox.get(records.VRFS, "name,rd,tenant,import_targets,export_targets", tag="fabctl-life")
    assert (vrf["name"], vrf["rd"], vrf["tenant"]["slug"]) == ("initech", "65001:7", "initech")
    assert [target["name"] for target in vrf["import_targets"] + vrf["export_targets"]] == ["65001:10000"] * 2
    prefixes = netbox.get(records.PREFIXES, "prefix,vrf,vlan", tag="fabctl-life")
    assert {(item["prefix"], item["vrf"]["name"], item["vlan"]["vid"]) for item in prefixes} == {
        (prefix, "initech", 100) for prefix in ("10.1.0.0/24", "10.2.0.0/24", "fd00:1::/64")
    }
    vnis = netbox.get(records.L2VPNS, "name,identifier", tag="fabctl-life")
    assert vnis == [
        {"name": "life/initech/vrf", "identifier": 10000},
        {"name": "life/initech/front", "identifier": 10001},
    ]
    (tie,) = netbox.get(records.TERMINATIONS, "l2vpn,assigned_object_type,assigned_object", tag="fabctl-life")
    assert (tie["l2vpn"]["identifier"], tie["assigned_object"]["name"]) == (10001, "initech/front")

    written = len(netbox.writes)
    assert push(empty, "life").stdout == ""
    empty.edit("tenants/initech.yaml", "front: {", "front: {vlan: 200, ")
    assert "has settled their IDs: initech." in push(empty, "life").stderr
    assert len(netbox.writes) == written

    settle(empty)
    assert "change prefix 10.2.0.0/24 in initech\n" in push(empty, "life").stdout
    assert netbox.get(records.VLANS, "vid", tag="fabctl-life") == [{"vid": 200}]

    (empty.root / "tenants/initech.yaml").unlink()
    assert push(empty, "life").stdout == ""
    settle(empty)
    push(empty, "life")
    for path in (records.TARGETS, records.VRFS, records.VLANS, records.PREFIXES, records.L2VPNS):
        assert netbox.get(path, "id", tag="fabctl-life") == []


def test_what_is_not_fabctls_is_not_touched(netbox, empty):
    def look_alikes():
        target = add(records.TARGETS, name="65002:10000", description="theirs")
        vrf = add(records.VRFS, name="hooli", rd="65002:7", description="theirs", import_targets=[target])
        add(records.VLANS, name="hooli/front", vid=100, description="theirs")
        add(records.PREFIXES, prefix="10.128.0.0/24", vrf=vrf, description="theirs")

    def put_to_use():
        site = sites.Builder("push")
        site.device("other1")
        vlan = find(records.VLANS, description="hooli: front on leaf1")["id"]
        site.interface("other1:eth0", mode="access", untagged_vlan=vlan)
        site.interface("other1:eth1", vrf=find(records.VRFS, description="hooli: L3 VNI 10000")["id"])
        add(records.VRFS, name="watcher", import_targets=[find(records.TARGETS, name="65002:10001")["id"]])

    def theirs():
        paths = (records.TARGETS, records.VRFS, records.VLANS, records.PREFIXES)
        return [netbox.get(path, "id,last_updated,tags", description="theirs") for path in paths]

    def ignore_the_filter(request, body):
        if request.startswith(f"GET /api/{records.VLANS}/") and "tag=" in request:
            body["results"].insert(0, {**body["results"][0], "id": before[2][0]["id"], "tags": []})
            body["count"] += 1

    netbox.arrange(look_alikes)
    before = theirs()
    inventory(empty, 65002, hooli="hosts: a1\nrd: '65002:7'\nnetworks: {front: {}, back: {nics: front, tagged: true}}")
    push(empty, "others")
    netbox.arrange(put_to_use)
    (empty.root / "tenants/hooli.yaml").unlink()
    settle(empty)

    assert push(empty, "another").stdout == "add tag fabctl-another\n"
    netbox.tamper = ignore_the_filter
    kept = [line.partition(",")[0] for line in push(empty, "others").stdout.splitlines() if line.startswith("keep")]

    assert kept == ["keep VLAN hooli/front 100", "keep VRF hooli", "keep route target 65002:10001"]
    assert theirs() == before and all(before)


def test_a_push_that_was_cut_short_is_finished_and_drift_is_undone(netbox, empty):
    def edit_by_hand():
        number = find(records.L2VPNS, name="cut/umbrella/front")["id"]
        admin("PATCH", f"{records.L2VPNS}/{number}", {"identifier": 5, "comments": "ticket 7"})

    inventory(empty, 65003, umbrella="hosts: a1\n")
    netbox.tamper = lambda request, body: (504, "") if request.startswith(f"POST /api/{records.VLANS}") else None
    assert "add VRF umbrella" in push(empty, "cut", status=2).stdout

    netbox.tamper = lambda request, body: None
    assert push(empty, "cut").stdout.startswith("add prefix")
    netbox.arrange(edit_by_hand)

    assert push(empty, "cut").stdout == "change L2VPN umbrella/front\n"
    assert netbox.get(records.L2VPNS, "comments", tag="fabctl-cut", identifier=10001) == [{"comments": "ticket 7"}]


def test_netbox_knows_each_filter_that_looks_for_references(netbox):
    """It would ignore one that it does not know. One that it knows refuses an id that is no number."""
    client = Client(netbox.url)
    for kind in KINDS:
        for path, name in kind.users:
            with pytest.raises(InputError, match=f"status 400 .*{name}"):
                client.count(path, **{name: "x"})


def test_a_network_with_two_vlan_ids_has_a_vlan_for_each(empty):
    inventory(empty, 65000, acme="hosts: a1\n")
    empty.edit("fabric.yaml", "pools", "  leaf2: {platform: eos, asn: 65102, router_id: 10.1.0.2}\npools")
    empty.append("cabling.csv", "a1,eth1,front,leaf2,Ethernet1\n")
    tenant = empty.load().tenants["acme"]
    tenant.networks[0].vlans["leaf2"] = 300

    found = {(record.path, record.label): record.fields for record in records.of(tenant, "fabctl-x")}

    assert found[records.VLANS, "acme/front 300"]["description"] == "acme: front on leaf2"
    assert [label for path, label in found if path == records.TERMINATIONS] == ["acme/front 100", "acme/front 300"]
    assert found[records.PREFIXES, "10.128.0.0/24 in acme"]["vlan"] is None
