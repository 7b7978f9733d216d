"""A BGP peer in a tenant's VRF may send any route target: on each platform, in each family, however it is named."""

import pytest

from fabric import platforms
from fabric.model.device import Capture
from fabric.platforms.nvue import live
from fabric.verifier import verdict
from tests.support import cumulus, cumulus_state

PEER = {4: "10.1.0.9", 6: "fd00:1::9"}
RANGE = {4: "10.1.0.0/24", 6: "fd00:1::/64"}
TENANTS = {"red": 1, "blue": 2}
REDISTRIBUTE = " address-family ipv4 unicast\n  redistribute connected\n exit-address-family\n"
PLATFORMS = pytest.mark.parametrize("platform", ["eos", "nxos", "linux", "nvue"])
FAMILIES = pytest.mark.parametrize("family", [4, 6])
NAMINGS = pytest.mark.parametrize("naming", ["address", "group", "range"])


def tenants(section):
    return "".join(section.format(vrf=vrf, n=number) for vrf, number in TENANTS.items())


def eos(naming, family, filtered, policy):
    who = PEER[family] if naming == "address" else "PEERS"
    session = {
        "address": f"neighbor {who} remote-as 64999",
        "group": f"neighbor {PEER[family]} peer group PEERS",
        "range": f"bgp listen range {RANGE[family]} peer-group PEERS remote-as 64999",
    }[naming]
    families = "".join(
        f"      address-family ipv{number}\n         {'' if number == family else 'no '}neighbor {who} activate\n"
        + f"         neighbor {who} route-map IN in\n" * (number == filtered)
        for number in (4, 6)
    )
    return (
        tenants(
            "vrf instance {vrf}\nip routing vrf {vrf}\nipv6 unicast-routing vrf {vrf}\ninterface Ethernet{n}\n"
            "   no switchport\n   vrf {vrf}\n   ip address 10.{n}.0.1/24\n   ipv6 address fd00:{n}::1/64\n"
        )
        + "interface Loopback1\n   ip address 192.0.2.1/32\ninterface Vxlan1\n   vxlan source-interface Loopback1\n"
        + tenants("   vxlan vrf {vrf} vni 500{n}\n")
        + policy.replace("LIST", "ip extcommunity-list TAKEN")
        + "router bgp 65001\n   neighbor PEERS peer group\n   neighbor PEERS remote-as 64999\n"
        + tenants(
            "   vrf {vrf}\n      rd 1:{n}\n      route-target import evpn {n}:{n}\n"
            "      route-target export evpn {n}:{n}\n      redistribute connected\nSESSION-{vrf}"
        )
        .replace("SESSION-red", f"      {session}\n{families}")
        .replace("SESSION-blue", "")
        + "end\n"
    )


def nxos(naming, family, filtered, policy):
    settings = ["remote-as 64999", f"address-family ipv{family} unicast", *["  route-map IN in"] * (filtered == family)]
    template = "  template peer PEERS\n" + "".join(f"    {line}\n" for line in settings)
    session = f"    neighbor {RANGE[family] if naming == 'range' else PEER[family]}\n"
    session += "".join(f"      {line}\n" for line in (settings if naming == "address" else ["inherit peer PEERS"]))
    targets = "    route-target both {n}:{n} evpn\n"
    return (
        "nv overlay evpn\nfeature bgp\nfeature nv overlay\n"
        + policy.replace("LIST", "ip extcommunity-list standard TAKEN")
        + tenants(
            "vrf context {vrf}\n  vni 500{n} l3\n  rd 1:{n}\n"
            f"  address-family ipv4 unicast\n{targets}  address-family ipv6 unicast\n{targets}"
            "interface Ethernet1/{n}\n  no switchport\n  vrf member {vrf}\n  ip address 10.{n}.0.1/24\n"
            "  ipv6 address fd00:{n}::1/64\n  no shutdown\n"
        )
        + "interface loopback1\n  ip address 192.0.2.1/32\ninterface nve1\n  no shutdown\n"
        + "  host-reachability protocol bgp\n  source-interface loopback1\n"
        + tenants("  member vni 500{n} associate-vrf\n")
        + f"router bgp 65001\n{template}  vrf red\n{session}"
    )


def frr_session(naming, family, filtered):
    who = PEER[family] if naming == "address" else "PEERS"
    rows = [" no bgp default ipv4-unicast", *[" neighbor PEERS peer-group"] * (naming != "address")]
    rows.append(f" neighbor {who} remote-as 64999")
    rows += [f" neighbor {PEER[family]} peer-group PEERS"] * (naming == "group")
    rows += [f" bgp listen range {RANGE[family]} peer-group PEERS"] * (naming == "range")
    rows += [f" address-family ipv{family} unicast", f"  neighbor {who} activate"]
    rows += [f"  neighbor {who} route-map IN in"] * (filtered == family)
    return "".join(f"{row}\n" for row in (*rows, " exit-address-family"))


def linux(naming, family, filtered, policy):
    stanzas = "auto lo\niface lo inet loopback\n    address 192.0.2.1/32\n" + tenants(
        "auto {vrf}\niface {vrf}\n    vrf-table 100{n}\n"
        "auto swp{n}\niface swp{n}\n    vrf {vrf}\n    address 10.{n}.0.1/24\n    address fd00:{n}::1/64\n"
        "auto vni500{n}\niface vni500{n}\n    vxlan-id 500{n}\n    vxlan-local-tunnelip 192.0.2.1\n"
        "auto br{n}\niface br{n}\n    bridge-ports vni500{n}\n    vrf {vrf}\n"
    )
    evpn = (
        "router bgp 65001 vrf {vrf}\nSESSION-{vrf} address-family l2vpn evpn\n  advertise ipv4 unicast\n"
        "  advertise ipv6 unicast\n  route-target both {n}:{n}\n exit-address-family\nexit\n"
    )
    return (
        f"{stanzas}frr version 8.4.4\n"
        + tenants("vrf {vrf}\n vni 500{n}\nexit-vrf\n")
        + "router bgp 65001\n address-family l2vpn evpn\n  advertise-all-vni\n exit-address-family\nexit\n"
        + tenants(evpn).replace("SESSION-red", frr_session(naming, family, filtered)).replace("SESSION-blue", "")
        + policy.replace("LIST", "bgp extcommunity-list standard TAKEN")
        + "end\n"
    )


def nvue(naming, family, filtered, policy):
    bgp = "vrf red router bgp"
    who = f"neighbor {PEER[family]}" if naming == "address" else "peer-group PEERS"
    rows = [f"{bgp} {who} remote-as 64999"]
    rows += [f"{bgp} neighbor {PEER[family]} peer-group PEERS"] * (naming == "group")
    rows += [f"{bgp} dynamic-neighbor listen-range {RANGE[family]} peer-group PEERS"] * (naming == "range")
    for number in (4, 6):
        settings = f"{bgp} {who} address-family ipv{number}-unicast"
        rows.append(f"{settings} enable {'on' if number == family else 'off'}")
        rows += [f"{settings} policy inbound route-map IN"] * (number == filtered)
    for vrf, number in TENANTS.items():
        rows.append(f"vrf {vrf} router bgp route-import from-evpn route-target {number}:{number}")
        rows.append(f"vrf {vrf} router bgp route-export to-evpn route-target {number}:{number}")
    return cumulus.configs(leaf1="\n".join([*rows, policy]))["leaf1"]


def denying(platform, *entries):
    """The route map IN, which denies what matches a list and permits the rest. An entry is an action and targets."""
    if platform != "nvue":
        rows = [f"LIST {action} {' '.join(f'rt {target}' for target in targets)}" for action, *targets in entries]
        return "\n".join([*rows, "route-map IN deny 10", " match extcommunity TAKEN", "route-map IN permit 20", ""])
    rows = []
    for number, (action, *targets) in enumerate(entries, 1):
        rule = f"router policy ext-community-list TAKEN rule {number}"
        rows += [f"{rule} action {action}", *(f"{rule} ext-community rt {target}" for target in targets)]
    rule = "router policy route-map IN rule"
    return "\n".join(
        [*rows, f"{rule} 10 action deny", f"{rule} 10 match ext-community-list TAKEN", f"{rule} 20 action permit"]
    )


def may_forge(platform, config):
    device = platforms.parser(platform).parse("leaf", "leaf.cfg", Capture(config, modelled=True))
    assert (device.unparsed, device.gaps) == ([], [])
    found = [finding for finding in verdict.audit([device], {}).findings if "tenant's route target" in finding.message]
    assert all((finding.rule, finding.sender) == ("external", "red") for finding in found)
    return bool(found)


def config_of(platform, policy, naming="address", family=4, filtered=4):
    return {"eos": eos, "nxos": nxos, "linux": linux, "nvue": nvue}[platform](naming, family, filtered, policy)


@PLATFORMS
@FAMILIES
@NAMINGS
def test_a_peer_may_forge_until_its_own_family_denies_the_others_targets(platform, family, naming):
    policy = denying(platform, ("permit", "2:2"))

    assert may_forge(platform, config_of(platform, policy, naming, family, filtered=None))
    assert may_forge(platform, config_of(platform, policy, naming, family, filtered=10 - family))
    assert not may_forge(platform, config_of(platform, policy, naming, family, filtered=family))


@pytest.mark.parametrize("platform", ["eos", "linux"])
@FAMILIES
@NAMINGS
def test_stripping_the_targets_is_enough_if_every_clause_does(platform, family, naming):
    stripping = "route-map IN permit 10\n match community SOME\n set extcommunity none\n"

    assert not may_forge(platform, config_of(platform, stripping, naming, family, family))
    assert may_forge(platform, config_of(platform, f"{stripping}route-map IN permit 20\n", naming, family, family))


@PLATFORMS
@pytest.mark.parametrize(
    "entries",
    [[("permit", "1:1")], [("permit", "2:2", "7:7")], [("deny", "7:7"), ("permit", "2:2")], [("deny", "2:2")]],
    ids=["another target", "only two together", "behind an exception", "not matched"],
)
def test_a_list_that_a_peer_can_get_round_is_no_remedy(platform, entries):
    assert may_forge(platform, config_of(platform, denying(platform, *entries)))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("route-map IN deny 10\n", "route-map IN permit 5\n match community SOME\nroute-map IN deny 10\n"),
        (" match extcommunity TAKEN\n", " match extcommunity TAKEN\n match community SOME\n"),
        (" match extcommunity TAKEN\n", " match extcommunity TAKEN\n continue\n"),
        ("match extcommunity TAKEN", "match extcommunity UNDEFINED"),
    ],
)
def test_a_deny_that_a_route_can_miss_is_no_remedy(old, new):
    assert may_forge("eos", config_of("eos", denying("eos", ("permit", "2:2")).replace(old, new)))


def test_no_list_covers_an_import_under_any_as():
    config = config_of("nvue", denying("nvue", ("permit", "2:2"), ("permit", "65001:5002")))

    assert may_forge("nvue", config.replace("from-evpn route-target 2:2", "from-evpn route-target auto"))


def frr_differences(config, session):
    """FRR runs `session` in place of the config's own."""
    show = cumulus_state.show(config)
    others = cumulus_state.frr_config(config, sessions=False)
    show["frr.conf"] = others.replace("router bgp 65001 vrf red\n", f"router bgp 65001 vrf red\n{session}")
    show = live.without_free_text(show)
    assert "S3CRET" not in str(show)
    return [line.text for line in cumulus.parse(config, **show).unparsed]


@FAMILIES
@NAMINGS
def test_on_nvue_the_session_and_its_filter_must_be_what_frr_runs(family, naming):
    config = config_of("nvue", denying("nvue", ("permit", "2:2")), naming, family, family)
    session = frr_session(naming, family, family)
    assert frr_differences(config, session) == []

    (unfiltered,) = frr_differences(config, frr_session(naming, family, None))
    (by_hand,) = frr_differences(cumulus.configs()["leaf1"], session)

    assert "lacks the inbound route map IN" in unfiltered and "which the config does not say" in by_hand


@pytest.mark.parametrize(
    "shutdown", ["neighbor PEERS shutdown message S3CRET", "neighbor 10.1.0.9 shutdown", "bgp shutdown"]
)
def test_on_nvue_a_session_that_frr_has_shut_is_no_difference(shutdown):
    assert frr_differences(cumulus.configs()["leaf1"], f"{frr_session('group', 4, None)} {shutdown}\n") == []


@pytest.mark.parametrize(
    ("platform", "matches", "trusted"),
    [("eos", [], False), ("eos", ["ip"], True), ("nxos", ["ip"], False), ("nxos", ["ip", "ipv6"], True)],
)
def test_a_report_says_where_a_prefix_list_is_taken_to_keep_to_its_family(platform, matches, trusted):
    clauses = (f"route-map IN permit {10 + n}\n match {ip} address prefix-list P\n" for n, ip in enumerate(matches))
    device = platforms.parser(platform).parse("leaf", "leaf.cfg", Capture(config_of(platform, "".join(clauses))))

    assert ("prefix-lists" in [assumption.kind for assumption in verdict.audit([device], {}).assumptions]) == trusted


def test_on_linux_a_foreign_route_is_traced_to_the_import_and_not_to_the_vni():
    def leaf(number):
        config = config_of("linux", "", filtered=None).replace(frr_session("address", 4, None), "")
        config = config.replace("192.0.2.1", f"192.0.2.{number}").replace(".0.1/24", f".{number}.1/24")
        if number == 1:
            config = config.replace("both 1:1\n", "both 1:1\n  route-target import 2:2\n")
        else:
            config = config.replace("vrf blue\n address", f"vrf blue\n{REDISTRIBUTE} address")
        return platforms.parser("linux").parse(f"leaf{number}", "leaf.cfg", Capture(config, modelled=True))

    found = [finding for finding in verdict.audit([leaf(1), leaf(2)], {}).findings if finding.rule == "foreign-route"]

    assert found and all("route target" in finding.remedy for finding in found)
    assert all("route-target import 2:2" in [item.text for item in finding.evidence] for finding in found)
