"""Ways past a tenant's groups that leave fabctl's own lines as they are."""

import pytest

from fabric.model import facts as f
from fabric.model import packets as p
from fabric.model.device import Capture
from fabric.planes.ethernet.analysis import enforcement, headers
from fabric.planes.ethernet.analysis.enforcement import Contracts, PortPolicy
from fabric.platforms import get
from fabric.platforms.nxos import contracts
from fabric.verifier import verdict
from tests.support.fabrics import indented
from tests.support.groups import grouped_site
from tests.support.site import summary

TRAIN, SERVE = "acme/train", "acme/serve"
ANYTHING = headers.whole(4)


@pytest.fixture(scope="module")
def fabric_of(tmp_path_factory):
    """For a platform, the design and the configs after a push."""
    known = {}

    def push(platform):
        if platform not in known:
            site = grouped_site(tmp_path_factory.mktemp(platform), platform)
            site.push_once()
            known[platform] = site.load(), site.configs()
        return known[platform]

    return push


def judged(fabric_of, platform, lines, leaves=("leaf2",)):
    """The verdict by meaning alone, with some lines added to the configs of `leaves`."""
    design, configs = fabric_of(platform)
    ending = "end\n" if platform == "eos" else ""
    texts = configs | {leaf: configs[leaf].removesuffix(ending) + indented(lines) + ending for leaf in leaves}
    devices = [get(platform).parse(name, name, Capture(text, modelled=True)) for name, text in texts.items()]
    assert [device.unparsed for device in devices] == [[]] * len(devices)
    return verdict.verify(design, devices, diff=False)


def member(design, network, host):
    (found,) = (net for net in design.tenants["acme"].networks if net.name == network)
    return found, next(one for one in found.members if one.nic.host == host)


def test_a_bond_member_that_falls_back_has_no_guards(fabric_of):
    front, gpu2 = member(fabric_of("eos")[0], "front", "gpu2")
    (cable,) = gpu2.nic.cables
    fallback = f"interface {cable.bond} > port-channel lacp fallback individual"
    own_config = f"interface {cable.port} > switchport access vlan {front.vlans['leaf2']}"
    guarded = own_config + "; ip access-group NONE in; ipv6 access-group NONE in"
    guarded += "; ip access-group NONE out; ipv6 access-group NONE out"
    acls = ["ip access-list NONE > deny ip any any", "ipv6 access-list NONE > deny ipv6 any any"]

    found = summary(judged(fabric_of, "eos", [fallback, own_config]))

    assert {("policy", TRAIN, SERVE, "ipv4"), ("policy", TRAIN, TRAIN, "ipv6")} <= found
    assert "policy" not in str(summary(judged(fabric_of, "eos", [fallback, guarded, *acls])))
    assert summary(judged(fabric_of, "eos", [own_config])) == set()


@pytest.mark.parametrize(("action", "opens"), [("permit", True), ("deny", False)])
def test_on_nvue_a_permit_on_the_vlan_interface_may_come_before_the_ports_acl(fabric_of, action, opens):
    front, _ = member(fabric_of("nvue")[0], "front", "gpu4")
    settings = ["acl X type ipv4", f"acl X rule 1 action {action}", "acl X rule 1 match ip protocol udp"]
    settings.append(f"interface vlan{front.vlans['leaf2']} acl X inbound")

    report = judged(fabric_of, "nvue", [f"nv set {setting}" for setting in settings])

    assert (("policy", SERVE, TRAIN, "ipv4") in summary(report)) == opens
    assert ("a permit of X on vlan" in str(report.findings)) == opens


@pytest.mark.slow
def test_a_selector_on_the_senders_switch_may_put_the_receiver_in_its_group(fabric_of):
    design = fabric_of("nxos")[0]
    _, gpu1 = member(design, "front", "gpu1")
    serve = next(group.tag for group in design.tenants["acme"].policy.groups if group.name == "serve")
    selector = f"match external-subnets vrf acme ipv4 {gpu1.addresses[4]}/32"

    report = judged(fabric_of, "nxos", [f"security-group {serve} name fabctl-{serve} > {selector}"])

    assert ("policy", SERVE, TRAIN, "ipv4") in summary(report)
    assert selector in str(report.findings)


def test_groups_are_not_enforced_once_another_routing_template_replaces_theirs(fabric_of):
    report = judged(fabric_of, "nxos", ["system routing template-lpm-heavy"])

    assert contracts.TEMPLATE in fabric_of("nxos")[1]["leaf2"]
    assert ("policy", SERVE, TRAIN, "ipv4") in summary(report)


def test_a_deny_is_relied_on_between_groups_and_not_inside_one():
    denying = Contracts(True, frozenset([f.Contract("acme", None, None, p.everything(4), permit=False)]))

    assert denying.passing(101, 102, 4, must=False) == []
    assert denying.passing(101, 101, 4, must=False) == [ANYTHING]
    assert denying.passing(101, 101, 4, must=True) == []


@pytest.mark.parametrize("vrf_carries_tags", [True, False])
def test_a_host_can_lose_its_tag_by_sending_to_its_own_vlan_through_the_gateway(vrf_carries_tags):
    untagged = (ANYTHING._replace(tag=(0, 0)),)
    sender = PortPolicy((ANYTHING,), (ANYTHING,), mark=101, carried=(True, vrf_carries_tags))
    receiver = PortPolicy(untagged, untagged, mark=102)

    passed = enforcement.between(sender, receiver, 4, bridged=True, must=False)

    assert passed == ([] if vrf_carries_tags else [ANYTHING])


def test_an_inbound_rule_for_another_tag_passes_nothing():
    others = (ANYTHING._replace(tag=(102, 102)),)
    sender, receiver = PortPolicy(others, others, mark=101), PortPolicy((ANYTHING,), (ANYTHING,))

    assert enforcement.between(sender, receiver, 4, bridged=True, must=True) == []


@pytest.mark.parametrize(
    ("binding", "acl", "plane"),
    [
        ("ipv6 access-group A in", "ipv6 access-list A > permit ipv6 any fd00:dead::/64", "ipv6"),
        ("ip access-group A out", "ip access-list A > deny ip any any", "ipv4"),
    ],
)
def test_an_acl_that_is_not_relied_on_to_isolate_still_cuts_a_tenant_off(fabric_of, binding, acl, plane):
    front, _ = member(fabric_of("eos")[0], "front", "gpu4")

    report = judged(fabric_of, "eos", [f"interface Vlan{front.vlans['leaf2']} > {binding}", acl], ("leaf1", "leaf2"))

    assert summary(report) == {("missing", "acme", "acme", plane)}
