"""The SVM that tenants boot from goes by source address, so its verdict rests on the ACLs that were read back."""

import json
import random
import shutil

import pytest

import fabric
from fabric.model.ip import parse_prefix
from fabric.planes.storage.analysis.boot import _Holders
from tests.support import ontap, storage
from tests.support.gpus import both_ways, by_hand, leaks, quoted, refusal, twin
from tests.support.site import Site, rules, summary
from tests.support.storage import BOOTING, edit_record, export

NO_ONE = "(unassigned hosts)"
OPERATOR = " clients=192.0.2.7 ro=sys rw=sys root=sys protocols=nfs"


def build(folder, platform="eos", booting=BOOTING):
    site = storage.filer(folder, platform)
    site.write("tenants/acme.yaml", f"hosts: h[1-2]\n{booting}")
    site.write("tenants/globex.yaml", f"hosts: h[3-4]\n{booting}")
    site.push()
    return site


@pytest.fixture(scope="module")
def _pushed(tmp_path_factory):
    return build(tmp_path_factory.mktemp("boot")).root


@pytest.fixture
def site(_pushed, tmp_path):
    return Site(shutil.copytree(_pushed, tmp_path / "site"))


def lane(site, tenant, family=4, network="pxe"):
    return site.network(tenant, network).prefixes[family]


def give_each_a_root(site, family=4):
    by_hand(site, "nas1", *(export("infra", name, lane(site, name, family)) for name in ("acme", "globex")))


def acl_of(site, port, family=4):
    section = site.configs()["leaf1"].split(f"interface {port}\n")[1].split("!")[0]
    word = "ip" if family == 4 else "ipv6"
    return next(line.split()[2] for line in section.splitlines() if line.split()[:2] == [word, "access-group"])


def unguard(site, port="Ethernet1", family=4):
    word = "ip" if family == 4 else "ipv6"
    site.configure("leaf1", f"interface {port}", f"no {word} access-group {acl_of(site, port, family)} in")


def on_storage(site):
    return {leak for leak in leaks(site.verify()) if leak[2] == "storage"}


@pytest.mark.parametrize(
    "platform", ["eos", *(pytest.param(name, marks=pytest.mark.slow) for name in ("linux", "nvue", "nxos"))]
)
def test_exports_of_their_own_pass_only_with_guards(tmp_path, platform):
    ipv4_only = BOOTING.replace("pxe: {", "pxe: {ipv6: none, ")
    site = build(tmp_path, platform, f"{ipv4_only}guards: false\n")
    give_each_a_root(site)
    assert leaks(site.verify()) == both_ways("storage")

    for tenant in ("acme", "globex"):
        site.edit(f"tenants/{tenant}.yaml", "guards: false\n", "")
    # As after an upgrade, the push that closes the leak also has something to give.
    by_hand(site, "nas1", "remove delegation svm_acme aggr1")
    site.push()

    assert site.verify().findings == []


@pytest.mark.slow
@pytest.mark.parametrize("family", [4, 6])
def test_one_port_with_no_guard_in_one_family_is_enough(site, family):
    give_each_a_root(site, family)
    unguard(site, "Ethernet2", 10 - family)
    assert on_storage(site) == set()

    unguard(site, "Ethernet2", family)

    report = site.verify()
    assert leaks(report) == both_ways("storage")
    assert f"h2:eth0 may forge the source {lane(site, 'globex', family)}"[:-5] in quoted(report)
    assert f"Ethernet2 has no IPv{family} ACL inbound" in quoted(report)
    answers = {host: json.loads(site.run("explain", host, "h3", "--json").stdout) for host in ("h1", "h2")}
    for host, found in answers.items():
        there = next(way for way in found["directions"] if way["plane"] == "storage")
        assert (there["answer"] == "can") == (host == "h2")
    site.push("acme")
    assert site.verify().findings == []


@pytest.mark.parametrize(
    ("entry", "leaking"),
    [
        ("permit udp {globex} any eq 2049", True),
        ("permit tcp any any", True),
        ("permit icmp any any", False),
        ("permit ip 198.51.100.0/24 any", False),
    ],
)
def test_a_hole_in_a_guard_counts_as_far_as_it_goes(site, entry, leaking):
    give_each_a_root(site)
    hole = f"1 {entry.format(globex=lane(site, 'globex'))}"
    site.configure("leaf1", f"ip access-list {acl_of(site, 'Ethernet1')}", hole)

    assert bool(on_storage(site)) == leaking
    assert not leaking or hole in quoted(site.verify())


def test_what_only_one_may_read_is_its_own_too(site):
    by_hand(site, "nas1", export("infra", "keys", lane(site, "globex"), rw="never"))
    unguard(site)

    assert on_storage(site) == {("acme", "globex", "storage")}


def test_what_all_may_read_needs_no_guard(site):
    by_hand(site, "nas1", export("infra", "images", lane(site, "acme"), lane(site, "globex"), rw="never"))
    unguard(site)

    assert on_storage(site) == set()


@pytest.mark.parametrize(
    "theirs",
    [
        "ro=sys rw=never root=sys protocols=nfs",
        """ro=sys rw=never root=none protocols=nfs 'settings={"anonymous_user": "0"}'""",
    ],
)
def test_being_root_is_more_than_reading(site, theirs):
    by_hand(site, "nas1", export("infra", "images", lane(site, "acme"), rw="never") + f" clients=192.0.2.7 {theirs}")
    assert site.verify().findings == []

    unguard(site)

    assert on_storage(site) == {("acme", NO_ONE, "storage")}


def test_whoever_poses_as_the_operator_writes_what_all_boot_from(site):
    by_hand(site, "nas1", export("infra", "images", lane(site, "acme"), lane(site, "globex"), rw="never") + OPERATOR)
    unguard(site)

    assert on_storage(site) == {("acme", "globex", "storage"), ("acme", NO_ONE, "storage")}


def test_a_rule_that_shuts_a_lane_out_does_not_hold_for_the_tenants_other_prefixes(site):
    shut_out = f"clients={lane(site, 'acme')} ro=never rw=never root=none protocols=nfs"
    by_hand(
        site, "nas1", f"add export infra keys {shut_out} clients=10.0.0.0/8 ro=sys rw=never root=none protocols=nfs"
    )

    assert on_storage(site) == {("acme", "globex", "storage")}


def test_guards_pass_link_local_sources(site):
    by_hand(site, "nas1", export("infra", "scratch", "fe80::/10"))

    assert on_storage(site) >= both_ways("storage")


def test_no_push_lets_a_tenant_send_from_what_the_operator_writes_from(site):
    by_hand(site, "nas1", export("infra", "images", lane(site, "globex"), rw="never") + OPERATOR)
    site.edit("tenants/acme.yaml", "front: {", "front: {ipv4: 192.0.2.0/24, ")

    assert "This would open a path: acme can reach the storage of globex" in refusal(site, "acme")


def test_no_host_may_pose_as_a_router_to_it(site):
    unguard(site, family=6)

    report = site.verify()

    assert ("policy", "acme", "acme", "storage") in summary(report)
    assert "h1:eth0 has no guard against posing as a router" in quoted(report, "policy")


@pytest.mark.parametrize(("policy", "leaking"), [("globex", True), (None, True), ("acme", False)])
def test_a_cache_shows_its_origins_files_under_its_own_policy(site, policy, leaking):
    give_each_a_root(site)
    for kind, name in (("origin", "acme"), ("cache", policy)):
        volume = {"name": kind, "svm": {"name": "infra"}, "flexcache_endpoint_type": kind}
        edit_record(site, ontap.VOLUMES, None, volume | ({"nas": {"export_policy": {"name": name}}} if name else {}))

    assert on_storage(site) == (both_ways("storage") if leaking else set())


@pytest.mark.parametrize(("svm", "space"), [("infra", "Default"), ("svm_acme", "svm_acme_ips")])
def test_no_svm_on_a_lane_shares_its_ipspace_with_the_cluster(site, svm, space):
    lan = {"name": "mgmt", "ipspace": {"name": space}}
    edit_record(
        site, ontap.PORTS, None, {"name": "e0M", "node": {"name": "n1"}, "type": "physical", "broadcast_domain": lan}
    )
    home = {"home_node": {"name": "n1"}, "home_port": {"name": "e0M"}}
    lif = {"name": "mgmt", "ip": {"address": "192.0.2.10", "netmask": "24"}, "location": home, "enabled": True}
    edit_record(site, ontap.LIFS, None, lif | {"services": ["management_https"]})

    assert f"{svm} on nas1 shares its IPspace with the cluster" in quoted(site.verify(), "policy")
    site.write("flat/nas1.cfg", site.configs()["nas1"])
    assert f"share the IPspace {space}" in " ".join(
        finding.message for finding in fabric.audit(site.root / "flat").findings
    )


def test_the_boot_svm_shares_its_ipspace_with_no_other(site):
    by_hand(site, "nas1", "add svm backup Default")

    assert "infra on nas1 shares its IPspace with backup" in quoted(site.verify("acme"), "policy")
    site.write("tenants/initech.yaml", f"hosts: h5\n{BOOTING}")
    assert "so it gets no boot network" in refusal(site, "initech")


@pytest.mark.slow
def test_a_boot_svm_in_a_shared_ipspace_blocks_no_guard_and_can_be_replaced(tmp_path, monkeypatch, request):
    site = storage.with_loopback(storage.filer(tmp_path), monkeypatch, request)
    site.write("tenants/acme.yaml", f"hosts: h[1-2]\n{BOOTING}")
    site.push("acme")
    site.server.post(ontap.SPACES, {"name": "own"})
    for name, space in (("backup", "boot"), ("images", "own")):
        site.server.post(ontap.SVMS, {"name": name, "ipspace": {"name": space}, "nfs": {"enabled": True}})
    unguard(site)
    site.push("acme")
    assert summary(site.verify("acme")) == {("policy", "acme", "acme", "storage")}

    site.edit("fabric.yaml", "boot_svm: infra", "boot_svm: images")
    site.push("acme")

    assert (site.verify("acme").findings, site.server.find(ontap.LIFS, {"svm.name": "infra"})) == ([], [])


def test_a_port_whose_broadcast_domain_is_not_listed_hides_where_an_interface_may_go(site):
    held = storage.tables(site)
    del held[f"/{ontap.PORTS}"][-1]["broadcast_domain"]
    site.write(twin("nas1"), json.dumps(held))

    assert "unreadable" in rules(site.verify())


def test_a_rule_that_shuts_out_one_version_of_nfs_keeps_its_clients_out(site):
    own = lane(site, "acme", network="nfs")
    rule = (
        f"clients={own} ro=never rw=never root=none protocols=nfs4 clients={own} ro=sys rw=sys root=sys protocols=nfs"
    )
    by_hand(site, "nas1", f"add export svm_acme data {rule}")

    assert f"keeps {own} out" in quoted(site.verify(), "missing")


def test_the_index_of_addresses_agrees_with_looking_at_each():
    chance = random.Random(1)
    for _ in range(200):
        held = [
            (1 << chance.randrange(4), chance.choice((4, 6)), tuple(sorted(chance.choices(range(32), k=2))))
            for _ in range(6)
        ]
        length = chance.randrange(27, 33)
        asked = parse_prefix(f"0.0.0.{chance.randrange(32) >> 32 - length << 32 - length}/{length}")

        wanted = {
            bit for bit, family, (first, last) in held if family == 4 and first <= asked.last and asked.first <= last
        }

        assert _Holders(held).of([asked]) == sum(wanted)


def test_a_tenant_that_boots_over_ipv6_cannot_turn_its_guards_off(site):
    site.append("tenants/acme.yaml", "guards: false\n")

    assert "take `guards: false` out of its file" in refusal(site, "acme")


def test_a_tenants_own_report_names_neither_whom_it_could_pose_as_nor_their_addresses(site):
    give_each_a_root(site)
    unguard(site, "Ethernet1")
    unguard(site, "Ethernet3")

    said = site.run("verify", "--tenant", "acme", "--hand-over", "--full").stdout

    secrets = "globex", "h3", str(lane(site, "globex"))[:-4]
    assert ("storage fail" in said, [word for word in secrets if word in said]) == (True, [])
