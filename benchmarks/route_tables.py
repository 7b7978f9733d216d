"""Write a snapshot of a starter fabric with its routing tables, as EOS prints them in JSON.

Each tenant's VRF has a route for each of its NICs, in both families. The default VRF has every switch's loopbacks.
"""

import argparse
import json
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

import fabric
from fabric.collect import snapshot
from fabric.collect.parsing import parse_all
from fabric.compiler import configs
from fabric.model import facts as f
from fabric.model.device import Capture
from fabric.model.ip import BITS, Ip

FILES = {4: "show_ip_route_vrf_all_json.txt", 6: "show_ipv6_route_vrf_all_json.txt"}
PROGRAMMED = {"kernelProgrammed": True, "hardwareProgrammed": True, "routeAction": "forward", "routeLeaked": False}
TABLE = {"allRoutesProgrammedKernel": True, "allRoutesProgrammedHardware": True, "routingDisabled": False}


def learned(*vias):
    return PROGRAMMED | {"directlyConnected": False, "routeType": "eBGP", "preference": 200, "metric": 0, "vias": vias}


def connected(interface):
    return PROGRAMMED | {"directlyConnected": True, "routeType": "connected", "vias": [{"interface": interface}]}


def tunnelled(vtep, vni):
    mac = f"02:1c:{vtep.value.to_bytes(4).hex(':')}"
    return learned({"vtepAddr": str(vtep), "nexthopAddr": "", "routerMac": mac, "vni": vni})


class Switch:
    """What a switch's config says of its addresses."""

    def __init__(self, device):
        vrf_of = {fact.interface: fact.vrf for fact in device.facts if isinstance(fact, f.InVrf)}
        self.vnis = {fact.vrf: fact.vni for fact in device.facts if isinstance(fact, f.VrfVni)}
        source = next((fact.interface for fact in device.facts if isinstance(fact, f.VtepSource)), None)
        self.subnets, self.loopbacks, self.uplinks, self.vtep = defaultdict(dict), [], [], None
        for fact in (fact for fact in device.facts if isinstance(fact, f.Address)):
            vrf, subnet = vrf_of.get(fact.interface, f.DEFAULT_VRF), fact.address.subnet(fact.length)
            self.subnets[vrf][subnet] = fact.interface
            if fact.interface == source:
                self.vtep = fact.address
            if fact.interface.startswith("Loopback"):
                self.loopbacks.append(subnet)
            elif vrf == f.DEFAULT_VRF:
                far_end = Ip(fact.address.family, fact.address.value ^ 1)
                self.uplinks.append((subnet, {"interface": fact.interface, "nexthopAddr": str(far_end)}))


class Tables:
    """The routes of a healthy fabric with all its hosts up."""

    def __init__(self, design, devices):
        self.switches = {device.name: Switch(device) for device in devices if device.kind == "switch"}
        self._announced, self._ends = defaultdict(list), defaultdict(list)
        for name, switch in self.switches.items():
            for vrf, vni in switch.vnis.items():
                self._announced[vrf] += ((name, subnet, tunnelled(switch.vtep, vni)) for subnet in switch.subnets[vrf])
            for subnet, _ in switch.uplinks:
                self._ends[subnet].append(name)
        for tenant in design.tenants.values():
            for network in (network for network in tenant.networks if not network.routed):
                for member in network.members:
                    name = member.nic.carriers[0].device
                    route = tunnelled(self.switches[name].vtep, tenant.evpn.vni)
                    hosts = (address.subnet(BITS[family]) for family, address in member.addresses.items())
                    self._announced[tenant.vrf] += ((name, host, route) for host in hosts)

    def of(self, name):
        """A switch's routes, by VRF and prefix."""
        switch = self.switches[name]
        tables = {f.DEFAULT_VRF: self._underlay(name)}
        for vrf in switch.vnis:
            tables[vrf] = {prefix: route for origin, prefix, route in self._announced[vrf] if origin != name}
        for vrf, subnets in switch.subnets.items():
            tables[vrf] |= {subnet: connected(interface) for subnet, interface in subnets.items()}
        return tables

    def _underlay(self, name):
        switch, routes = self.switches[name], {}
        if switch.vtep:
            over_all = learned(*(via for _, via in switch.uplinks))
            for leaf in (other for other in self.switches.values() if other.vtep):
                routes |= dict.fromkeys(leaf.loopbacks, over_all)
        for subnet, via in switch.uplinks:
            for neighbor in (end for end in self._ends[subnet] if end != name):
                routes |= dict.fromkeys(self.switches[neighbor].loopbacks, learned(via))
        return routes


def printed(tables, one_in=1):
    """The two files of a switch. With `one_in`, only so few of the routes are in them."""
    show = {}
    for family, file in FILES.items():
        vrfs = {}
        for vrf, routes in tables.items():
            prefixes = sorted(prefix for prefix in routes if prefix.family == family)[::one_in]
            vrfs[vrf] = TABLE | {"routes": {str(prefix): routes[prefix] for prefix in prefixes}}
        show[file] = json.dumps({"vrfs": vrfs})
    return show


def rendered(design):
    """What reading the devices would give if they held just the intent, without live state."""
    time, devices = datetime.now(UTC).isoformat(timespec="seconds"), design.inventory.devices
    texts = configs.render(design).items()
    return [snapshot.Reading(name, devices[name].platform, Capture(text), time=time) for name, text in texts]


def write(inventory, out, one_in=1):
    """Return the number of routes."""
    design = fabric.load(inventory)
    readings, counts = rendered(design), []
    tables = Tables(design, parse_all(readings))

    def with_tables(reading):
        if not one_in or reading.name not in tables.switches:
            return reading
        show = printed(tables.of(reading.name), one_in)
        counts.extend(text.count('"routeType"') for text in show.values())
        return snapshot.Reading(
            reading.name, reading.platform, Capture(reading.capture.config, show), time=reading.time
        )

    snapshot.write(out, map(with_tables, readings))
    return sum(counts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inventory", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--one-in", type=int, default=1, help="Keep only one route in so many. 0 writes no tables.")
    print(write(**vars(parser.parse_args())))
