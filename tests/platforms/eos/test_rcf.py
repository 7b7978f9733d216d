"""Routing control functions and gateways between EVPN domains, judged by the verdict that they lead to."""

import pytest

from fabric.model import facts as f
from fabric.model.device import Capture
from tests.support.fabrics import audit, configs
from tests.support.site import EOS

LISTS = [
    "ip prefix-list RED seq 10 permit 10.1.0.0/24 le 32",
    "ipv6 prefix-list RED seq 10 permit fd00:1::/64 le 128",
    "ip prefix-list OWN seq 10 permit 10.2.0.0/24 le 32",
    "ip extcommunity-list OF-RED permit rt 1:1",
    "ip extcommunity-list OF-BLUE permit rt 2:2",
    "ip extcommunity-list SITE permit soo 9:9",
]
RED4, RED6 = "prefix match prefix_list_v4 RED", "prefix match prefix_list_v6 RED"
IMPORTS_RED = "router bgp 65001 > vrf blue > route-target import evpn 1:1; route-target import evpn rcf F()"
EXPORTS = "router bgp 65001 > vrf red > route-target export evpn rcf F()"


def fabric(binding, body, more=""):
    texts = configs(leaf1=[*LISTS, binding])
    code = f"function F() {{ # why\n{body}\n}}\n{more}"
    general = f"router general\n   control-functions\n      code unit U\n{code}\n      EOF\nend\n"
    return texts | {"leaf1": texts["leaf1"].removesuffix("end\n") + general}


def outcome(texts):
    """The families in which red's routes get into blue, or else the findings' rules. A snapshot gives the same."""

    def judged(texts):
        findings = audit(texts).findings
        leaks = {finding.plane for finding in findings if finding.rule in ("leak", "foreign-route")}
        return " ".join(sorted(leaks or {finding.rule for finding in findings}))

    found = judged(texts)
    assert judged({name: EOS.scrub(text) for name, text in texts.items()}) == found
    return found


@pytest.mark.parametrize(
    ("body", "leaks"),
    [
        ("return true;", "ipv4 ipv6"),
        ("return false;", ""),
        ("med = 10;", ""),
        ("return prefix match prefix_list_v4 OWN;", ""),
        (f"if {RED4} {{ return false; }} return true;", "ipv6"),
        (f"if {RED4} or {RED6} {{ return false; }} else {{ return true; }}", ""),
        (f"if {RED4} {{ return false; }} else if {RED6} {{ return false; }} return true;", ""),
        (f"@SEQ_10 {{ if {RED6} {{ exit false; }} }} return true;", "ipv4"),
        ("return prefix is 10.1.0.0/24;", "ipv4"),
        ("if ext_community match ext_community_list OF-RED { return false; } return true;", "open-join"),
        ("return community has_any {7:7, 8:8};", ""),
        ("community add {7:7}; return community has_any {7:7};", "ipv4 ipv6"),
        # What a route map cannot say may go either way.
        ("if as_path.length > 3 { return false; } return true;", "ipv4 ipv6"),
        (f"if ({RED4} or {RED6}) and med is 5 {{ return false; }} return true;", "ipv4 ipv6"),
        # Neither `unknown` nor its negation is true.
        ("if not prefix match prefix_list_v4 OWN { return false; } return true;", "ipv6"),
        ("if not SILENT() { return false; } return true;", "ipv4 ipv6"),
        ("return not SILENT();", ""),
        ("if LEAVES() { return false; } return false;", "ipv4 ipv6"),
        ("return not LEAVES();", "ipv4 ipv6"),
    ],
)
def test_an_import_function_is_relied_on_as_far_as_it_is_followed(body, leaks):
    others = "function SILENT() { }\nfunction LEAVES() { exit true; }"

    assert outcome(fabric(IMPORTS_RED, body, others)) == leaks


@pytest.mark.parametrize(
    "binding",
    [
        EXPORTS,
        "router bgp 65001 > vrf red > redistribute connected rcf F()",
        "router bgp 65001 > address-family evpn > neighbor 100.64.1.0 rcf out F()",
    ],
)
@pytest.mark.parametrize(
    ("action", "found"),
    [
        ("ext_community add ext_community_list OF-BLUE;", "ipv4 ipv6"),
        ("ext_community add ext_community_list SITE; community add {1:2}; local_preference += 5;", ""),
        ("ext_community add ext_community_list MISSING;", "external"),
        ("next_hop = 10.2.0.9;", "external"),
        ("F();", "external"),
        ("G();", "external"),
    ],
)
def test_what_a_function_sets_is_followed_or_is_a_blind_spot(binding, action, found):
    assert outcome(fabric(binding, f"{action} return true;")) == found


def test_a_function_with_too_many_ways_is_a_blind_spot_unless_they_only_set_preferences():
    def many(action):
        return "".join(f"if med is {number} {{ {action} }}\n" for number in range(40)) + "return true;"

    assert outcome(fabric(EXPORTS, many("community add {1:1};"))) == "external"
    assert outcome(fabric(EXPORTS, many("weight = 1;"))) == ""


@pytest.mark.parametrize("body", ["if true { return true;", "return true", 'return "s3cret";', "(" * 5000])
def test_code_that_is_not_understood_is_unparsed_and_masked(body):
    texts = fabric(EXPORTS, body)

    assert outcome(texts) == "external unparsed"
    assert "function" not in EOS.scrub(texts["leaf1"]).replace("control-functions", "")


def test_a_snapshot_keeps_the_code_without_its_comments_and_a_push_leaves_it_alone():
    config = fabric(EXPORTS, "return true;")["leaf1"]

    assert "function F() {\nreturn true;" in EOS.scrub(config)
    assert "function F() { # why\nreturn true;\n}\n\n      EOF\n" in EOS.apply(config, ["vlan 77"])


def test_a_function_beside_a_route_map_on_one_session_is_unparsed():
    both = "router bgp 65001 > address-family evpn > neighbor 100.64.1.0 route-map M in; neighbor 100.64.1.0 rcf in F()"

    assert outcome(fabric(both, "return true;")) == "unparsed"


@pytest.mark.parametrize(("remote_target", "leaks"), [("7:20", False), ("7:10", True)])
def test_a_gateway_joins_the_vlans_that_share_a_target_in_the_remote_domain(remote_target, leaks):
    def gateway(leaf, vlan, target):
        return [
            f"router bgp 6500{leaf} > vlan {vlan} > route-target import export evpn domain remote {target}",
            f"router bgp 6500{leaf} > address-family evpn > neighbor 100.64.{leaf}.0 domain remote; "
            "evpn ethernet-segment domain all > designated-forwarder election algorithm preference 9",
        ]

    report = audit(configs(leaf1=gateway(1, 10, "7:10"), leaf2=gateway(2, 20, remote_target)))

    assert report.verdict == ("fail" if leaks else "pass")


def test_the_default_for_sending_communities_counts_for_the_overlay():
    config = configs()["leaf1"].replace("neighbor 100.64.1.0 send-community", "neighbor default send-community")
    facts = EOS.parse("leaf1", "leaf1", Capture(config)).facts

    assert [fact.sends_targets for fact in facts if isinstance(fact, f.Neighbor)] == [True]
