"""Hand-made routes, sessions and relays that share more than the files say. The analysis alone must find each."""

import pytest

from fabric.model.ip import parse_ip
from fabric.planes.ethernet.checks.ways_out import gateway_before
from tests.mutation.mutants import Fabric
from tests.support import cloud
from tests.support.site import EOS

ACME, GLOBEX = "tenants/acme.yaml", "tenants/globex.yaml"


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    return Fabric(cloud.site(tmp_path_factory.mktemp("cloud"), "eos").root)


def errors(fabric, switch, *commands):
    report = fabric.verify({switch: EOS.apply(fabric.configs[switch], commands)})
    return [f"{finding.rule}: {finding.message}" for finding in report.findings if finding.severity == "error"]


def values(design):
    """A VLAN, a subnet and a host of each network, by names such as `acme_front_vlan`."""
    found = {}
    for tenant in design.tenants.values():
        for network in (own for own in tenant.networks if own.members):
            name = f"{tenant.name}_{network.name}"
            found[f"{name}_vlan"] = network.vlans.get("leaf1")
            found[f"{name}_host"] = network.members[0].addresses[4]
            found[f"{name}_gateway"] = network.gateway(network.members[0].addresses[4])
    return found


def session(vrf, address):
    lines = f"router bgp 65101;vrf {vrf};neighbor {address} remote-as 64999;address-family ipv4"
    return f"{lines};neighbor {address} activate;neighbor {address} route-map fabctl.acme.internet.in4 in"


BEYOND = {
    "a user draws another's answers": (
        "interface Vlan{acme_front_vlan};ip address virtual {globex_front_gateway}/25 secondary",
        "leak: models can deliver IPv4 packets to acme",
    ),
    "a peer draws a service's traffic": (
        "interface Vlan{acme_front_vlan};ip address virtual {models_front_gateway}/25 secondary",
        "leak: globex can deliver IPv4 packets to acme",
    ),
    "a peer shares one more prefix": (
        "interface Vlan{globex_api_vlan};ip address virtual 192.168.9.1/24 secondary;"
        "ip prefix-list fabctl.acme.partners;seq 30 permit 192.168.9.0/24",
        "leak: acme can deliver IPv4 packets to globex",
    ),
    "a static gateway speaks BGP": (
        session("globex", "{globex_internet_host}") + ";neighbor {globex_internet_host} route-map open out;"
        "ip prefix-list open;seq 10 permit 192.168.0.0/16;route-map open permit 10;match ip address prefix-list open",
        "which `announce` does not have",
    ),
    "an unknown router hears of a peer": (session("acme", "{acme_front_host}"), "of globex"),
    "a session runs through a gateway": (
        session("acme", "172.20.0.9") + ";neighbor 172.20.0.9 route-map fabctl.acme.k8s.out4 out",
        "policy: acme: the BGP session of office",
    ),
    "a route leads through a gateway": ("ip route vrf acme 192.0.2.0/24 172.20.0.9", "routes 192.0.2.0/24 to office"),
    "a range listens through a gateway": (
        "router bgp 65101;neighbor FAR peer group;address-family ipv4;neighbor FAR activate;"
        "neighbor FAR route-map fabctl.acme.k8s.out4 in;neighbor FAR route-map fabctl.acme.internet.out4 out;exit;"
        "vrf acme;bgp listen range 172.20.0.0/24 peer-group FAR remote-as 64512",
        "policy: acme: the BGP session of office with 172.20.0.0/24",
    ),
    "the default's gateway gets another's packets": (
        "ip route vrf acme 172.20.5.0/24 {acme_internet_host}",
        "routes 172.20.5.0/24 to internet",
    ),
    "a gateway gets the tenant's own packets": (
        "ip route vrf globex 198.51.100.16/29 {globex_internet_host}",
        "routes 198.51.100.16/29 to internet",
    ),
    "a relay gets to a gateway that does not serve it": (
        "interface Vlan{acme_k8s_vlan};ip helper-address 172.20.0.9",
        "leaf1 relays DHCP from k8s to 172.20.0.9 of office",
    ),
    "a gateway relays to a network that it does not serve": (
        "interface Ethernet21.{globex_internet_vlan};ip helper-address {globex_api_host}",
        "policy: globex: leaf1 relays DHCP from internet",
    ),
    "a relay passes a guard": (
        "interface Vlan{acme_k8s_vlan};ip helper-address {globex_api_host}",
        "policy: acme to globex: leaf1 relays DHCP from k8s",
    ),
    "a relay passes a service's ports": (
        "interface Vlan{acme_front_vlan};ip helper-address {models_front_host}",
        "policy: acme to models: leaf1 relays DHCP from front",
    ),
    "a service relays to its user": (
        "interface Vlan{models_front_vlan};ip helper-address {acme_front_host}",
        "policy: models to acme: leaf1 relays DHCP",
    ),
}


@pytest.mark.parametrize(("commands", "told"), BEYOND.values(), ids=BEYOND)
def test_it_is_found_that(healthy, commands, told):
    found = errors(healthy, "leaf1", *commands.format(**values(healthy.design)).split(";"))

    assert any(told in error for error in found), found


def test_a_static_route_to_a_gateway_stays_within_what_it_accepts(healthy):
    assert errors(healthy, "leaf2", "ip route vrf acme 172.20.5.0/24 169.254.10.1") == []
    assert errors(healthy, "leaf2", "ip route vrf acme 192.0.2.0/24 169.254.10.1") == [
        "policy: acme: leaf2 routes 192.0.2.0/24 to office, whose `accept` does not list it."
    ]


def test_a_relay_may_go_where_its_network_may(healthy):
    front = f"interface Vlan{values(healthy.design)['acme_front_vlan']}"

    assert errors(healthy, "leaf1", front, "ip helper-address 172.20.0.9") == []


@pytest.mark.slow
def test_a_declared_relay_of_nvue_excuses_no_other_interface_or_server(tmp_path):
    fabric = Fabric(cloud.site(tmp_path, "nvue").root)
    config, known = fabric.configs["leaf1"], values(fabric.design)
    (port,) = (line for line in config.split("\n") if "downstream-interface" in line)
    more = [
        port.replace(f"vlan{known['acme_front_vlan']}", f"vlan{known['acme_k8s_vlan']}"),
        f"nv set service dhcp-relay boot server-group {port.split()[-1]} server {known['globex_front_host']}",
    ]

    for line in more:
        (finding,) = fabric.verify({"leaf1": f"{config}{line}\n"}).findings
        assert "relays DHCP from one VRF into another" in finding.message


def test_a_gateway_may_not_announce_what_the_hosts_do(tmp_path):
    site = cloud.site(tmp_path, "eos")
    site.edit(GLOBEX, "198.51.100.16/28", "203.0.113.0/28")
    site.edit(ACME, "accept: default", "accept: [198.51.0.0/16]")
    fabric = Fabric(site.root)
    (deny,) = (line for line in fabric.configs["leaf1"].split("\n") if "deny 198.51.100.0/28" in line)

    found = errors(fabric, "leaf1", "ip prefix-list fabctl.acme.internet.in4", f"no seq {deny.split()[1]}")

    assert "accepts routes inside 198.51.100.0/28" in found[0]


def test_an_address_lies_behind_the_gateway_with_the_longest_match(healthy):
    acme = healthy.design.tenants["acme"]

    found = [gateway_before(acme, parse_ip(text)) for text in ("172.20.0.1", "192.0.2.1", "198.51.100.1")]

    assert [gateway and gateway.name for gateway in found] == ["office", "internet", None]


def test_packets_for_a_prefix_that_no_host_announces_do_not_fall_to_a_gateway_that_is_not_theirs(healthy):
    (binding,) = (
        line
        for line in healthy.configs["leaf1"].split("\n")
        if "globex" in line and "out4 out" in line and "access-group" in line
    )
    link = f"interface Ethernet21.{values(healthy.design)['globex_internet_vlan']}"

    (found,) = errors(healthy, "leaf1", link, f"no {binding.strip()}")

    assert "fw:eth0 can be sent packets from more than the networks that internet serves" in found


def verdict_of(site):
    return [finding.message for finding in Fabric(site.root).verify({}, diff=True).findings]


def test_groups_and_two_static_gateways_with_one_route_pass(tmp_path):
    site = cloud.site(tmp_path, "linux")
    site.edit(GLOBEX, ", host_bgp: {asn: 64601, accept: [198.51.100.16/28]}", "")
    site.edit(GLOBEX, "peers:", "  spare: {hosts: dx, accept: default, announce: [front]}\ngroups: {a: gpu3}\npeers:")

    assert verdict_of(site) == []
