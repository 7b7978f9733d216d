"""Storage arrays on twins: the verdict on each fault, and what a push does about it."""

import copy
import json
import shutil
from collections import Counter
from contextlib import suppress

import pytest

import fabric
from fabric import platforms
from fabric.deploy import saved
from fabric.model.device import Capture
from fabric.platforms.base import RejectedCommand
from tests.support import ontap, storage
from tests.support.gpus import both_ways, by_hand, errors, leaks, quoted, refusal, twin
from tests.support.site import Site, rules, summary
from tests.support.storage import BOOTING, NFS, edit_record, export, tables

NO_ONE = "(unassigned hosts)"
OPEN = ("policy", "acme", "acme", "storage")


@pytest.fixture
def fresh(tmp_path):
    return storage.filer(tmp_path)


@pytest.fixture(scope="module")
def _pushed(tmp_path_factory):
    site = storage.filer(tmp_path_factory.mktemp("filer"))
    site.push()
    return site.root


@pytest.fixture
def site(_pushed, tmp_path):
    return Site(shutil.copytree(_pushed, tmp_path / "site"))


@pytest.fixture(scope="module")
def _booting(tmp_path_factory):
    site = storage.filer(tmp_path_factory.mktemp("booting"))
    site.write("tenants/acme.yaml", f"hosts: h[1-2]\n{BOOTING}")
    site.write("tenants/globex.yaml", f"hosts: h[3-4]\n{BOOTING}")
    site.push()
    return site.root


@pytest.fixture
def booting(_booting, tmp_path):
    return Site(shutil.copytree(_booting, tmp_path / "site"))


def tag(site, tenant, network="nfs"):
    return site.network(tenant, network).vlans["leaf1"]


def prefix(site, tenant, network="nfs"):
    return site.network(tenant, network).prefixes[4]


def trunk(site):
    return site.configs()["leaf1"].split("interface Ethernet10\n")[1].split("!")[0]


def names(site, path):
    return sorted(row["name"] for row in tables(site)[f"/{path}"])


def explained(site, one, other):
    """The verdict, and for each sender the answer on storage."""
    found = json.loads(site.run("explain", one, other, "--json").stdout)
    ways = (x for x in found["directions"] if x["plane"] == "storage")
    return found["verdict"], {x["from"]: (x["answer"], x["verdict"]) for x in ways}


def add_volume(site, svm="svm_acme"):
    edit_record(site, ontap.VOLUMES, None, {"name": "models", "svm": {"name": svm}, "is_svm_root": False})


def tables_after(plan, stage):
    return json.loads(plan.stages[stage]["nas1"].config_after)


def is_mended(site, *tenants):
    site.push(*tenants)
    return site.verify().findings == []


def test_each_tenant_gets_an_svm_of_its_own_on_its_lane(site):
    held, lane = tables(site), site.network("acme", "nfs")

    assert names(site, ontap.SPACES) == ["Default", "svm_acme_ips", "svm_globex_ips"]
    lifs = [x for x in held[f"/{ontap.LIFS}"] if x["svm"]["name"] == "svm_acme"]
    assert {x["location"]["home_port"]["name"] for x in lifs} == {f"e0c-{tag(site, 'acme')}"}
    assert {x["ip"]["address"] for x in lifs} == {str(a) for x in lane.members[2:] for a in x.addresses.values()}
    policies = {x["name"]: x["rules"] for x in held[f"/{ontap.POLICIES}"] if x["svm"]["name"] == "svm_acme"}
    assert {name: [(x["clients"][0]["match"], *x["rw_rule"]) for x in each] for name, each in policies.items()} == {
        "default": [(str(x), "never") for x in lane.prefixes.values()],
        "data": [(str(x), "sys") for x in lane.prefixes.values()],
    }
    assert len(lane.prefixes) == len(held[f"/{ontap.ACCOUNTS}"]) == 2
    assert f"allowed vlan {tag(site, 'acme')},{tag(site, 'globex')}\n" in trunk(site)
    report = site.verify()
    assert (report.findings, report.planes["storage"], site.plan().changed) == ([], "pass", [])


@pytest.mark.parametrize("platform", ["eos", "linux", "nvue", "nxos"])
@pytest.mark.slow
def test_a_push_changes_only_its_own_tags_on_the_arrays_ports(tmp_path, platform):
    site = storage.filer(tmp_path, platform)
    # On NX-OS a storage lane is for one group.
    site.append(
        "tenants/acme.yaml", "groups: {train: h1, serve: h2}\n" if platform != "nxos" else "groups: {train: 'h[1-2]'}\n"
    )

    site.push("acme")
    assert (site.verify("acme").findings, names(site, ontap.SVMS)) == ([], ["infra", "svm_acme"])
    site.push("globex")
    (site.root / "tenants/acme.yaml").unlink()
    site.push("acme")

    assert (site.verify().findings, names(site, ontap.SVMS)) == ([], ["infra", "svm_globex"])


def test_a_bystanders_edit_that_is_not_pushed_costs_it_nothing(site):
    kept = tag(site, "globex")
    site.write("tenants/globex.yaml", "hosts: h[3-4]\n")
    site.edit("tenants/acme.yaml", "storage: nas1\n", "")

    site.push("acme")

    assert (f"allowed vlan {kept}\n" in trunk(site), names(site, ontap.SVMS)) == (True, ["infra", "svm_globex"])
    assert is_mended(site, "globex") and "shutdown" in trunk(site)


def test_an_svm_that_two_tenants_share(site):
    port = {"name": f"e0c-{tag(site, 'globex')}", "node.name": "n1"}
    lan = {"name": f"fabctl_{site.network('acme', 'nfs').evpn.vni}", "ipspace": {"name": "svm_acme_ips"}}
    edit_record(site, ontap.PORTS, port, {"broadcast_domain": lan})
    by_hand(site, "nas1", f"add interface svm_acme more 10.9.9.9/24 n1 {port['name']} fabctl up")

    report = site.verify()

    assert (leaks(report), report.planes["storage"], report.planes["l2"]) == (both_ways("storage"), "fail", "pass")
    assert f"the storage network nfs of globex: port n1/{port['name']} is in" in quoted(report)
    assert is_mended(site, "acme", "globex")


def test_an_interface_on_another_tenants_lane_though_it_is_down(site):
    lif = next(x["name"] for x in tables(site)[f"/{ontap.LIFS}"] if x["svm"]["name"] == "svm_acme")
    home = {"home_node": {"name": "n1"}, "home_port": {"name": f"e0c-{tag(site, 'globex')}"}}
    edit_record(site, ontap.LIFS, {"name": lif}, {"location": home, "enabled": False})

    assert ("globex", "acme", "storage") in leaks(site.verify("globex"))
    assert is_mended(site, "acme")


def test_an_interface_that_has_moved_or_may_move(site):
    lif = next(x for x in tables(site)[f"/{ontap.LIFS}"] if x["svm"]["name"] == "svm_acme")
    away = {"node": {"name": "n2"}, "port": {"name": f"e0c-{tag(site, 'globex')}"}}
    edit_record(site, ontap.LIFS, {"name": lif["name"]}, {"location": lif["location"] | away})
    assert leaks(site.verify()) == both_ways("storage")

    edit_record(site, ontap.LIFS, {"name": lif["name"]}, lif)
    lan = {"name": f"fabctl_{site.network('acme', 'nfs').evpn.vni}", "ipspace": {"name": "svm_acme_ips"}}
    spare = {"name": "e0d", "node": {"name": "n1"}, "type": "physical", "broadcast_domain": lan}
    edit_record(site, ontap.PORTS, None, spare)
    report = site.verify()
    assert (report.verdict, "n1/e0d is not in the cabling" in quoted(report, "external")) == ("unproven", True)


def test_names_prove_nothing(site):
    swapped = site.configs()["nas1"].replace("svm_acme", "\0").replace("svm_globex", "svm_acme")
    site.write(twin("nas1"), swapped.replace("\0", "svm_globex"))

    assert leaks(site.verify()) == both_ways("storage")


@pytest.mark.parametrize("owner", [{"svm": {"name": "infra"}}, {}], ids=["the boot SVM", "the cluster"])
def test_what_is_no_tenants_listens_on_a_lane(site, owner):
    lif = next(x for x in tables(site)[f"/{ontap.LIFS}"] if x.pop("svm")["name"] == "svm_acme")
    edit_record(site, ontap.LIFS, None, lif | owner)

    assert leaks(site.verify()) == {("acme", NO_ONE, "storage")}


@pytest.mark.parametrize(
    ("policy", "client"),
    [("data", "0.0.0.0/0"), ("default", "::/0"), ("own", "::/0"), ("own", "10.0.0.0/255.0.0.0"), ("own", "{globex}")],
)
def test_an_export_that_is_open_beyond_its_tenant(site, policy, client):
    own = prefix(site, "acme")
    by_hand(site, "nas1", export("svm_acme", policy, f"{own},{client.format(globex=prefix(site, 'globex'))}"))

    report = site.verify()

    assert (OPEN in summary(report), report.planes["storage"]) == (True, "fail")
    assert is_mended(site, "acme")
    assert (policy, str(own)) in {
        (x["name"], y["clients"][0]["match"]) for x in tables(site)[f"/{ontap.POLICIES}"] for y in x["rules"]
    }


@pytest.mark.parametrize("policy", ["data", "own"])
def test_closing_an_export_costs_its_tenant_no_mount_and_gives_it_no_right(site, policy):
    own, rw = str(prefix(site, "acme")), "sys" if policy == "data" else "never"
    later = f" clients={own} ro=sys rw=sys root=none protocols=nfs"
    by_hand(site, "nas1", export("svm_acme", policy, "0.0.0.0/0", rw=rw) + later * (policy == "own"))

    policies = tables_after(site.plan("acme"), 0)[f"/{ontap.POLICIES}"]

    first = next(x["rules"][0] for x in policies if (x["name"], x["svm"]["name"]) == (policy, "svm_acme"))
    assert ({"match": own} in first["clients"], first["rw_rule"]) == (True, [rw])


def test_another_svm_in_a_tenants_ipspace(site):
    by_hand(site, "nas1", "add svm other svm_acme_ips")

    assert "shares its IPspace with other" in quoted(site.verify(), "policy")


def test_a_host_in_anothers_lane_reaches_its_storage(site):
    site.configure("leaf1", "interface Ethernet3", f"switchport trunk allowed vlan add {tag(site, 'acme', 'front')}")
    assert site.verify().planes["storage"] == "pass"

    site.configure("leaf1", "interface Ethernet3", f"switchport trunk allowed vlan add {tag(site, 'acme')}")

    report = site.verify()
    assert {x for x in leaks(report) if x[2] == "storage"} == {("globex", "acme", "storage")}
    assert "svm_acme listens there" in quoted(report)
    assert explained(site, "h3", "h1") == ("fail", {"h3": ("can", "fail"), "h1": ("can", "fail")})
    assert is_mended(site, "globex")


def test_a_tenant_may_have_policies_of_its_own_and_may_refuse_anyone(site):
    by_hand(
        site,
        "nas1",
        export("svm_acme", "own", prefix(site, "acme")) + " clients=::/0 ro=never rw=never root= protocols=any",
    )

    assert (site.verify().findings, site.plan().changed) == ([], [])


def test_a_lane_that_a_switch_routes(site):
    site.configure("leaf2", f"interface Vlan{tag(site, 'acme')}", "vrf acme", "ip address 10.7.0.1/24")

    assert OPEN in summary(site.verify())
    assert is_mended(site, "acme")


@pytest.mark.parametrize("route", ["0.0.0.0/0 10.128.1.1", "::/0 fe80::1"])
def test_a_lane_that_its_svm_routes(site, route):
    by_hand(site, "nas1", f"add route svm_acme {route}")

    assert "must stay unrouted" in quoted(site.verify(), "policy")
    assert is_mended(site, "acme")


@pytest.mark.parametrize(
    ("line", "other"),
    [
        ("switchport trunk allowed vlan add {front}", NO_ONE),
        ("switchport trunk native vlan {nfs}", NO_ONE),
        ("switchport vlan translation {theirs} {nfs}", "globex"),
    ],
)
def test_a_wrong_tag_on_the_arrays_port(site, line, other):
    tags = {"front": tag(site, "acme", "front"), "nfs": tag(site, "acme"), "theirs": tag(site, "globex")}
    site.configure("leaf1", "interface Ethernet10", "no switchport trunk native vlan tag", line.format(**tags))

    assert both_ways("l2", "acme", other) <= leaks(site.verify())
    assert is_mended(site, "acme")


@pytest.mark.parametrize(
    ("commands", "said"),
    [
        (["add stop svm_acme"], "does not serve NFS"),
        (["remove admin svm_acme"], "has no administrator"),
        (["remove export svm_acme data"], "data of svm_acme on nas1 keeps fd00:"),
    ],
)
def test_what_is_lacking_is_missing(site, commands, said):
    by_hand(site, "nas1", *commands)

    assert said in quoted(site.verify(), "missing")
    assert is_mended(site, "acme")


@pytest.mark.parametrize(
    ("path", "which", "change", "said"),
    [
        *(
            (ontap.SVMS, {"name": "svm_acme"}, {x: {"enabled": True}}, "serves")
            for x in ("cifs", "s3", "iscsi", "nvme", "fcp")
        ),
        (ontap.LIFS, {"svm.name": "svm_acme"}, {"services": ["data_nfs", "data_nvme_tcp"]}, "service data_nvme_tcp"),
        (ontap.SVMS, {"name": "infra"}, {"subtype": "dp_destination"}, "subtype"),
        (ontap.PEERS, None, {"svm": {"name": "svm_acme"}, "peer": {"svm": {"name": "svm_globex"}}}, "is a peer"),
        (ontap.VOLUMES, None, {"name": "v", "svm": {"name": "infra"}, "clone": {"parent_svm": {"name": "x"}}}, "clone"),
        (ontap.LIFS, None, {"name": "v", "vip": True, "ip": {"address": "10.0.0.9", "netmask": "32"}}, "virtual IP"),
    ],
)
def test_what_is_not_understood_is_no_pass(site, path, which, change, said):
    edit_record(site, path, which, change)

    report = site.verify()

    assert (report.planes["storage"], said in quoted(report, "unparsed")) == ("unproven", True)


@pytest.mark.parametrize("client", ["@lab", ".example.com", "h1", "10.128.1.0/255.0.255.0"])
def test_a_name_in_a_rule_blocks_a_push_until_it_is_vouched_for(site, client):
    by_hand(site, "nas1", export("svm_acme", "own", client))
    assert rules(site.verify()) == {"unparsed"}
    by_hand(site, "nas1", "add stop svm_acme")
    assert "cannot judge" in refusal(site, "acme")

    site.append("fabric.yaml", "vouch: [{pattern: 'export policy own of SVM svm_acme admits .*', reason: ours}]\n")

    assert is_mended(site, "acme") and client in site.configs()["nas1"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"/svm/peers": [', '"/svm/other": ['),
        ('"Default"', '"x"'),
        ('"format": 1', '"format": 2'),
        ("\n]}", ""),
        ('"e0c-', '"e0x-'),
    ],
)
def test_an_answer_that_is_not_whole(site, old, new):
    site.write(twin("nas1"), site.configs()["nas1"].replace(old, new))

    assert "unreadable" in rules(site.verify())
    assert "nas1 may have to change" in refusal(site, "acme")


def _mutants(value):
    """The value with one part, at any depth, gone or of another type."""
    yield from (None, [], "x", 7, {"x": 1})
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        rest = copy.copy(value)
        del rest[key]
        yield rest
        for mutant in _mutants(value[key]):
            (changed := copy.copy(value))[key] = mutant
            yield changed


@pytest.mark.slow
def test_no_field_of_the_wrong_shape_breaks_the_reader_or_the_twin(site):
    by_hand(site, "nas1", "add route svm_acme ::/0 fe80::1")
    held, platform, outcomes = tables(site), platforms.any_kind("ontap"), Counter()
    for path in (path for path in held if path != "format" and held[path]):
        for mutant in _mutants(held[path][-1]):
            config = json.dumps(held | {path: [*held[path][:-1], mutant]})
            device = platform.parse("nas1", "nas1.cfg", Capture(config))
            outcomes[bool(device.gaps)] += 1
            with suppress(RejectedCommand):
                platform.apply(config, platform.change(device.facts, {}))

    assert min(outcomes[True], outcomes[False]) > 100


@pytest.mark.slow
def test_tenants_boot_from_one_svm_where_the_intent_says_so(booting):
    acme, globex = prefix(booting, "acme", "pxe"), prefix(booting, "globex", "pxe")
    images = (
        export("infra", "images", acme, globex, rw="never") + " clients=192.0.2.7 ro=sys rw=sys root=sys protocols=nfs"
    )
    by_hand(booting, "nas1", images, export("infra", "scratch", acme))
    assert (booting.verify().findings, booting.plan().changed) == ([], [])

    booting.edit("tenants/globex.yaml", "{array: nas1, boot: pxe}", "{array: nas1, networks: nfs}")
    assert ("globex", NO_ONE, "l2") in leaks(booting.verify())
    assert is_mended(booting, "globex")
    assert len([x for x in tables(booting)[f"/{ontap.LIFS}"] if x["svm"]["name"] == "infra"]) == 4


def test_what_one_may_write_to_the_boot_svm_no_other_may_read(booting):
    acme, globex = prefix(booting, "acme", "pxe"), prefix(booting, "globex", "pxe")
    by_hand(booting, "nas1", export("infra", "images", acme) + f" clients={globex} ro=sys rw=never root= protocols=nfs")
    assert leaks(booting.verify()) == {("acme", "globex", "storage")}

    assert explained(booting, "h1", "h3") == ("fail", {"h1": ("can", "fail"), "h3": ("cannot", "pass")})


@pytest.mark.parametrize(
    "command",
    [
        export("infra", "images", "::/0", rw="never"),
        export("infra", "images", "0.0.0.0/1", "128.0.0.0/1", rw="never"),
        "add route infra ::/0 fe80::1",
    ],
)
def test_the_boot_svm_is_neither_open_nor_routed(booting, command):
    by_hand(booting, "nas1", command)

    assert summary(booting.verify()) == {OPEN, ("policy", "globex", "globex", "storage")}


def test_the_boot_svm_takes_no_logins_from_a_lane(booting):
    edit_record(booting, ontap.LIFS, {"svm.name": "infra"}, {"services": ["data_nfs", "management_ssh"]})

    assert leaks(booting.verify()) == {("acme", NO_ONE, "storage")}
    assert explained(booting, "h1", "nas1")[0] == "fail"


def test_removal_keeps_data_and_gives_it_to_no_later_tenant(site):
    add_volume(site)
    written = site.read("tenants/acme.yaml")
    (site.root / "tenants/acme.yaml").unlink()

    result = site.run("push", "--tenant", "acme", "--remove")

    assert result.exit_code == 0
    assert all(x in result.stdout for x in ("but for its data", "KEPT", "with 1 volume: models"))
    assert {x["svm"]["name"] for x in tables(site)[f"/{ontap.LIFS}"]} == {"svm_globex"}
    assert [x["locked"] for x in tables(site)[f"/{ontap.ACCOUNTS}"]] == [True, False]
    assert "models" in names(site, ontap.VOLUMES)
    assert ([x.rule for x in site.verify().findings], site.plan().changed, refusal(site)) == (["left-over"], [], "")
    for later, text in (("acme", written), ("initech", f"hosts: h5\n{NFS}storage: {{array: nas1, svm: svm_acme}}")):
        site.write(f"tenants/{later}.yaml", text)
        assert "marked as left over" in refusal(site, later)
        (site.root / f"tenants/{later}.yaml").unlink()


def test_storage_that_is_dropped_by_mistake_comes_back_as_the_refusal_says(site):
    add_volume(site)
    site.edit("tenants/acme.yaml", "storage: nas1", "# storage")
    assert "KEPT" in site.run("push", "--tenant", "acme").stdout
    site.edit("tenants/acme.yaml", "# storage", "storage: nas1")
    assert "clear the SVM's comment and write `svm: svm_acme`" in refusal(site, "acme")

    edit_record(site, ontap.SVMS, {"name": "svm_acme"}, {"comment": ""})
    site.edit("tenants/acme.yaml", "storage: nas1", "storage: {array: nas1, svm: svm_acme}")

    assert is_mended(site, "acme") and "models" in names(site, ontap.VOLUMES)


def test_an_svm_that_was_renamed_keeps_what_the_operator_gave_it(site):
    add_volume(site)
    site.write(twin("nas1"), site.configs()["nas1"].replace('"svm_acme"', '"archive"'))
    edit_record(site, ontap.PORTS, None, {"name": "e0d", "node": {"name": "n1"}, "type": "physical"})
    port = "add domain svm_acme_ips copy 1500", "add port n1 e0d 7 svm_acme_ips copy"
    by_hand(site, "nas1", *port, "add interface archive copy 192.0.2.9/24 n1 e0d-7 fabctl up")
    written = site.read("tenants/acme.yaml")
    (site.root / "tenants/acme.yaml").unlink()

    site.push("acme")

    assert [x["name"] for x in tables(site)[f"/{ontap.LIFS}"] if x["svm"]["name"] == "archive"] == ["copy"]
    site.write("tenants/acme.yaml", written)
    assert "its IPspace svm_acme_ips is in use, by archive and copy" in refusal(site, "acme")


def test_a_removal_is_not_clear_while_the_boot_svm_exports_to_its_addresses(booting):
    by_hand(booting, "nas1", export("infra", "scratch", prefix(booting, "acme", "pxe")))
    (booting.root / "tenants/acme.yaml").unlink()

    assert "which another would inherit" in fabric.push(booting.plan("acme")).remains[0].cause

    by_hand(booting, "nas1", "remove export infra scratch")
    assert is_mended(booting, "acme") and not booting.load().departed


@pytest.mark.parametrize("tenants", [["acme"], []])
def test_no_push_cuts_off_what_others_serve_over_the_arrays_ports(site, tenants):
    port = "add domain Default vms 1500", "add port n1 e0c 77 Default vms"
    by_hand(site, "nas1", *port, "add interface infra vms 192.0.2.9/24 n1 e0c-77 default-data-files up")
    assert refusal(site, *tenants) == ""

    site.configure("leaf1", "vlan 77", "interface Ethernet10", "switchport trunk allowed vlan add 77")

    assert "This would cut off infra on nas1" in refusal(site, *tenants)


def test_two_tenants_change_their_vlans_in_one_push(site):
    site.edit("tenants/acme.yaml", "kind: storage", "kind: storage, vlan: 500")
    site.edit("tenants/globex.yaml", "kind: storage", "kind: storage, vlan: 501")
    site.push()
    site.edit("tenants/acme.yaml", "500", "502")

    plan = site.plan("acme")

    assert not [x for x in tables_after(plan, 0)[f"/{ontap.LIFS}"] if x["svm"]["name"] == "svm_acme"]
    assert is_mended(site, "acme") and "allowed vlan 501-502\n" in trunk(site)


@pytest.mark.slow
def test_an_svm_is_taken_over_only_by_name_and_from_no_one(site):
    add_volume(site)
    site.edit("tenants/acme.yaml", "storage: nas1", "storage: {array: nas1, svm: second}")
    site.push("acme")
    by_hand(site, "nas1", "remove retirement svm_acme")

    site.edit("tenants/globex.yaml", "storage: nas1", "storage: {array: nas1, svm: svm_acme}")
    assert "the lock has it as that of acme" in refusal(site, "globex")
    site.edit("tenants/globex.yaml", "{array: nas1, svm: svm_acme}", "nas1")
    site.edit("tenants/acme.yaml", ", svm: second", "")
    assert "it exists, and the lock does not give it" in refusal(site, "acme")
    site.edit("tenants/acme.yaml", "array: nas1", "array: nas1, svm: svm_acme")
    assert is_mended(site, "acme")


def test_a_vlan_port_that_is_anothers_is_not_taken(fresh):
    by_hand(fresh, "nas1", "add domain Default theirs 1500", f"add port n1 e0c {tag(fresh, 'acme')} Default theirs")

    assert "it is not fabctl's" in refusal(fresh, "acme")


def test_hosts_move_and_go_into_quarantine_with_no_change_to_the_array(site):
    before = site.configs()["nas1"]
    site.edit("tenants/acme.yaml", "h[1-2]", "h1")
    site.edit("tenants/globex.yaml", "h[3-4]", "h[2-4]")

    assert is_mended(site, "acme", "globex")
    assert "QUARANTINED" in site.run("quarantine", "h3").stdout
    assert (site.verify().verdict, site.configs()["nas1"], site.run("quarantine", "nas1").exit_code) == (
        "pass",
        before,
        2,
    )


@pytest.mark.slow
def test_explain_says_who_shares_an_svm(booting):
    joined, apart = ("can", "pass"), ("cannot", "pass")
    booting.append("tenants/acme.yaml", "groups: {train: h1, serve: h2}\n")
    booting.push("acme")

    assert explained(booting, "h1", "h2") == ("pass", {"h1": joined, "h2": joined})
    assert explained(booting, "h1", "h3") == ("pass", {"h1": apart, "h3": apart})
    assert explained(booting, "h1", "nas1") == ("pass", {"h1": joined, "nas1": joined})
    assert explained(booting, "h5", "nas1") == ("pass", {"h5": apart, "nas1": apart})
    booting.configure("leaf1", "interface Ethernet1", f"switchport trunk allowed vlan remove {tag(booting, 'acme')}")
    assert explained(booting, "h1", "h2")[1]["h1"] == ("cannot", "fail")
    booting.write(twin("nas1"), "{")
    assert explained(booting, "h3", "h5")[1]["h3"] == ("unproven", "unproven")


def test_show_says_where_to_mount(booting):
    lanes = json.loads(booting.run("show", "--json").stdout)["tenants"]["acme"]["storage"]

    assert [(x["network"], x["svm"], x["boot"]) for x in lanes] == [("nfs", "svm_acme", False), ("pxe", "infra", True)]
    held = {x["ip"]["address"] for x in tables(booting)[f"/{ontap.LIFS}"] if x["svm"]["name"] == "svm_acme"}
    assert {*lanes[0]["ipv4"], *lanes[0]["ipv6"]} == held
    assert "infra (shared, to boot)" in booting.run("show", "--tenant", "acme").stdout


def test_each_format_has_the_plane_and_a_tenants_own_report_names_no_other(site):
    site.edit("tenants/globex.yaml", "storage: nas1", "storage: {array: nas1, svm: vault}")
    site.push("globex")
    theirs, port = site.network("globex", "nfs"), f"e0c-{tag(site, 'acme')}"
    home = {"home_node": {"name": "n1"}, "home_port": {"name": port}}
    edit_record(site, ontap.LIFS, {"svm.name": "vault"}, {"location": home})
    add_volume(site, "vault")
    by_hand(site, "nas1", export("svm_acme", "own", theirs.prefixes[4]))
    files = {flag: site.root / f"report.{flag}" for flag in ("html", "junit", "prometheus")}
    flags = [word for flag, file in files.items() for word in (f"--{flag}", file)]

    said = site.run("verify", "--tenant", "acme", "--hand-over", "--full", *flags).stdout

    texts = [said, *(file.read_text() for file in files.values())]
    secrets = "globex", "vault", "models", str(theirs.evpn.vni), f"e0c-{tag(site, 'globex')}", "10.128.3."
    assert [word for word in secrets for text in texts if word in text] == []
    assert str(theirs.prefixes[4]) == "10.128.3.0/24" and all("storage" in text.lower() for text in texts)
    assert ("storage fail" in said, f"port n1/{port} is in" in said, "of svm_acme on nas1" in said) == (True,) * 3


def test_a_saved_plan_outlasts_a_new_volume_but_no_new_export(site):
    site.edit("tenants/acme.yaml", "kind: storage", "kind: storage, ipv6: none")
    assert site.run("plan", "--tenant", "acme", "--out", file := site.root / "plan.json").exit_code == 0
    add_volume(site)
    by_hand(site, "nas1", export("svm_acme", "own", prefix(site, "globex")))
    assert site.run("push", "--plan", file).exit_code == 1

    by_hand(site, "nas1", "remove export svm_acme own")

    assert (site.run("push", "--plan", file).exit_code, site.verify().findings) == (0, [])


def test_a_bond_to_two_leaves(fresh):
    fresh.edit("fabric.yaml", "asn: 65101,", "asn: 65101, mlag_peer: leaf2,")
    fresh.edit("fabric.yaml", "asn: 65102,", "asn: 65101, mlag_peer: leaf1,")
    rows = [x for x in fresh.read("cabling.csv").splitlines()[1:] if not x.startswith("nas1")]
    rows += (f"nas1,n1/a0a,array,leaf{n},Ethernet10,Port-Channel10" for n in (1, 2))
    fresh.write("cabling.csv", "\n".join(["host,nic,role,device,port,bond", *rows]) + "\n")

    assert is_mended(fresh) and f"a0a-{tag(fresh, 'acme')}" in names(fresh, ontap.PORTS)
    fresh.configure(
        "leaf2",
        "interface Port-Channel10",
        f"switchport trunk native vlan {tag(fresh, 'acme')}",
        "no switchport trunk native vlan tag",
    )
    assert fresh.verify().verdict == "fail"


def test_an_audit_doubts_one_svm_on_two_tags_of_a_port(site):
    lan = f"fabctl_{site.network('acme', 'nfs').evpn.vni}"
    by_hand(site, "nas1", f"add port n1 e0c 7 svm_acme_ips {lan}")
    site.write("flat/nas1.cfg", site.configs()["nas1"])

    assert rules(fabric.audit(site.root / "flat")) == {"shared-port"}


def test_an_audit_takes_svms_for_tenants(site):
    def audited():
        site.write("flat/nas1.cfg", site.configs()["nas1"])
        return fabric.audit(site.root / "flat")

    report = audited()
    assert (report.verdict, report.tenants, [*report.planes]) == (
        "pass",
        ["svm:svm_acme", "svm:svm_globex"],
        ["storage"],
    )
    by_hand(site, "nas1", "add route svm_acme 0.0.0.0/0 10.128.1.1")
    assert rules(audited()) == {"external"}
    by_hand(site, "nas1", export("svm_acme", "own", "::/0"))
    assert rules(audited()) == {"external", "policy"}
    lif = next(x for x in tables(site)[f"/{ontap.LIFS}"] if x["svm"]["name"] == "svm_acme")
    edit_record(site, ontap.LIFS, None, lif | {"svm": {"name": "svm_globex"}})
    assert (leaks(report := audited()), "shared-port" in rules(report)) == (both_ways("storage", *report.tenants), True)


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("tenants/acme.yaml", "nas1", "nas2", "5: there is no array 'nas2'"),
        ("tenants/acme.yaml", "nas1", "{array: nas1, svm: 'a b'}", "5: storage.svm: 'a b' is not the name"),
        ("tenants/acme.yaml", "nas1", "{array: nas1, svm: infra}", "5: the SVM infra of nas1 is already for booting"),
        ("tenants/globex.yaml", "nas1", "{array: nas1, svm: svm_acme}", "5: the SVM svm_acme of nas1 is already"),
        ("tenants/globex.yaml", "nas1", "{array: nas1, svm: svm_acme_ips}", "5: the SVM svm_acme_ips of nas1 is"),
        ("tenants/globex.yaml", "nas1", "{array: nas1, svm: svm-acme}", "5: the variable FABCTL_SVM_PASSWORD_SVM_ACME"),
        ("tenants/acme.yaml", "nas1", "{array: nas1, networks: front}", "5: acme has no tagged storage network"),
        ("tenants/acme.yaml", "nas1", "{array: nas1, networks: nfs, boot: nfs}", "5: nfs cannot lead to two"),
        ("tenants/acme.yaml", NFS, "", "2: acme has no storage network"),
        ("tenants/acme.yaml", "storage}", "storage, ipv4: none, ipv6: none}", "5: nfs has no addresses"),
        ("tenants/acme.yaml", "h[1-2]", "[h1, nas1]", "1: nas1 is an array"),
        ("cabling.csv", "n1/e0c", "e0c", "7: 'e0c' is no port of an array"),
        ("cabling.csv", "n1/e0c,array", "n1/e0c,storage", "7: nas1 is an array"),
        ("cabling.csv", "h5,eth0,frontend", "h5,eth0,array", "6: h5 has the role array"),
        ("fabric.yaml", "asn: 65101,", "asn: 65101, boot_svm: x,", "6: boot_svm means nothing to leaf1"),
    ],
)
def test_one_mistake_gives_one_error_at_its_line(fresh, file, old, new, cause):
    fresh.edit(file, old, new)

    assert [error.startswith(f"{file}:{cause}") for error in errors(fresh)] == [True], errors(fresh)


def test_no_boot_lane_takes_the_subnet_that_another_was_allocated(booting):
    booting.edit("tenants/acme.yaml", "pxe: {", f"pxe: {{ipv4: {prefix(booting, 'globex', 'pxe')}, ")

    assert "on another VLAN too" in refusal(booting, "acme")


def test_boot_lanes_may_not_overlap(fresh):
    pinned = BOOTING.replace("pxe: {", "pxe: {ipv4: 192.168.0.0/24, ")
    fresh.write("tenants/acme.yaml", f"hosts: h1\n{pinned}")
    fresh.write("tenants/globex.yaml", f"hosts: h3\n{pinned}")

    assert ["both boot from one SVM" in error for error in errors(fresh)] == [True]


def test_a_plan_of_format_1_may_call_a_storage_network_a_lane(site):
    by_hand(site, "nas1", "add route svm_acme ::/0 fe80::1")
    plan = site.plan("acme")
    text = saved.of(plan, 1).text()
    assert "storage networks must stay unrouted" in text

    old = saved.SavedPlan.model_validate_json(text.replace("storage networks", "storage lanes"))

    assert list(saved.departures(old, plan)) == []
