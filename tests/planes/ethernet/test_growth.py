"""A network that is full gains a prefix, and no running host changes its address."""

import json

import pytest

from fabric import platforms
from fabric.errors import InputError
from tests.support import cloud
from tests.support.site import Site


def addresses(site):
    found = {}
    for network in site.tenant("acme").networks:
        for member in network.members:
            found[member.nic.label] = [(own, network.gateway(own)) for own in member.addresses.values()]
    return found


def site_of(folder, platform, hosts, rails, network):
    port, site = platforms.get(platform).numbered_port, Site(folder)
    leaves = [f"leaf{number}" for number in range(rails)]
    devices = [
        f"  {leaf}: {{asn: {65101 + number}, router_id: 10.1.0.{number + 1}}}" for number, leaf in enumerate(leaves)
    ]
    rows = ["host,nic,role,device,port,mac"]
    for number, leaf in enumerate(leaves, 1):
        rows.append(f"spine,{port(number)},uplink,{leaf},{port(60)},")
        for host in range(1, hosts + 1):
            rows.append(f"gpu{host},eth{number},net,{leaf},{port(host)},0200.0000.{number:02}{host:02}")
    spine = "  spine: {role: spine, asn: 65000, router_id: 10.0.0.1}"
    site.write("fabric.yaml", "\n".join((f"platform: {platform}", "driver: twin", "devices:", spine, *devices, "")))
    site.write("cabling.csv", "\n".join(rows))
    site.write("tenants/acme.yaml", f"hosts: gpu[1-2]\nnetworks:\n  net: {network}\n")
    site.push()
    return site


def grow(site, hosts):
    before = addresses(site)
    site.edit("tenants/acme.yaml", "gpu[1-2]", f"gpu[1-{hosts}]")
    site.push("acme")
    assert before.items() < addresses(site).items()
    assert site.verify().verdict == "pass"
    return site.network("acme", "net")


@pytest.mark.slow
def test_eight_rails_take_a_17th_server(tmp_path):
    network = grow(site_of(tmp_path, "eos", 17, 8, "{attach: routed}"), 17)

    assert [prefix.length for prefix in network.subnets(4)] == [24, 24]


@pytest.mark.parametrize("platform", cloud.PLATFORMS)
@pytest.mark.parametrize("keys", ["", ", host_bgp: {asn: 64600, accept: 198.51.100.0/28}"], ids=["plain", "bgp"])
def test_a_vlan_gains_a_subnet(tmp_path, platform, keys):
    site = site_of(tmp_path, platform, 5, 2, f"{{ipv4: /{28 if keys else 29}{keys}}}")
    if keys:
        site.edit("tenants/acme.yaml", "ipv4: /28", "ipv4: /26")

    network = grow(site, 5)

    assert len(network.subnets(4)) == 2
    (link,) = json.loads(site.run("addresses", "--format", "kea").stdout)["Dhcp4"]["shared-networks"]
    reserved = {entry["ip-address"] for subnet in link["subnet4"] for entry in subnet["reservations"]}
    assert reserved == {str(member.addresses[4]) for member in network.members}


def test_a_pinned_prefix_grows_only_by_another_pin(tmp_path):
    site = site_of(tmp_path, "eos", 4, 2, "{ipv4: 10.9.0.0/29}")
    site.edit("tenants/acme.yaml", "gpu[1-2]", "gpu[1-4]")
    with pytest.raises(InputError, match="more_prefixes"):
        site.load()

    site.write(
        "tenants/acme.yaml", "hosts: gpu[1-2]\nnetworks:\n  net: {ipv4: 10.9.0.0/29, more_prefixes: 10.8.0.0/28}\n"
    )

    assert list(map(str, grow(site, 4).subnets(4))) == ["10.9.0.0/29", "10.8.0.0/28"]


@pytest.mark.parametrize(("mac", "words"), [("0200.0000", "is not a MAC"), ("0200.0000.0101", "has the MAC of")])
def test_a_wrong_mac_is_an_error_only_for_the_reservations(tmp_path, mac, words):
    site = site_of(tmp_path, "eos", 2, 1, "{}")
    site.edit("cabling.csv", "0200.0000.0102", mac)

    result = site.run("addresses", "--format", "kea6")

    assert (result.exit_code, site.run("validate").exit_code) == (2, 0)
    assert "cabling.csv:4" in result.stderr and words in result.stderr


def test_hosts_that_speak_bgp_leave_room_for_a_further_leaf(tmp_path):
    site = site_of(tmp_path, "linux", 15, 1, "{ipv4: /28, host_bgp: {asn: 64600, accept: [198.51.100.0/28]}}")
    grow(site, 15)
    assert site.plan().changed == []
    site.append("fabric.yaml", "  further: {asn: 65200, router_id: 10.1.0.9}\n")
    site.append("cabling.csv", "\nspine,swp9,uplink,further,swp60,\ngpu16,eth1,net,further,swp1,\n")
    before = addresses(site)

    site.edit("tenants/acme.yaml", "gpu[1-15]", "gpu[1-16]")

    assert before.items() < addresses(site).items()


def test_no_network_gets_a_prefix_that_hosts_may_announce(tmp_path):
    site = cloud.site(tmp_path, "eos")
    taken = site.network("globex", "api").prefixes[4]

    site.edit("tenants/acme.yaml", "198.51.100.0/28", str(taken))

    assert site.network("globex", "api").prefixes[4] != taken
